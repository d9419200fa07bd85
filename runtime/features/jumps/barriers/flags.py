"""Brings the tests of a barrier next to the flag that they set, out of arrays of flags and out of counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from .....ir import ops
from .....ir.dataflow import Flow, Node, random_values
from .....ir.nodes import (
    BOOL,
    TRUE,
    Buffer,
    Constant,
    Function,
    Instruction,
    Space,
    Value,
    constant,
    instructions,
    literal,
    results_of,
)
from .....ir.op import Op
from .....ir.rewriter import Rewriter
from .....passes.registry import ir_pass
from ..retyping import Retyper

_LOGIC = (ops.AND, ops.OR, ops.NOT)
_LARGEST_INCREMENT = 4  # of a count, which then cannot overflow within the limit on a path's steps
# The tests of a count against a literal, as (op, the count's position, the literal): whether true means above zero.
_ZERO_TESTS: dict[tuple[Op, int, float], bool] = {
    (ops.LT, 1, 0): True,
    (ops.LE, 1, 1): True,
    (ops.LE, 0, 0): False,
    (ops.LT, 0, 1): False,
    **{(op, position, 0): op is ops.NE for op in (ops.EQ, ops.NE) for position in (0, 1)},
}


@ir_pass
def defer_tests(function: Function, tests: Collection[Instruction]) -> Function:
    """Where an array of flags holds one of the `tests`, store its operands, and test them where the flag is read."""
    uses: defaultdict[Buffer, list[Instruction]] = defaultdict(list)
    for each in instructions(function.body):
        if each.op.signature.startswith("m") and each.buffer.type is BOOL and each.buffer.space is Space.LOCAL:
            uses[each.buffer].append(each)
    steps = {
        buffer: _logic_behind(own[0].operands[2], tests)
        for buffer, own in uses.items()
        if [each.op for each in own] == [ops.STORE, ops.LOAD]
    }
    chosen = {buffer: own for buffer, own in steps.items() if any(each in tests for each in own)}
    return _Deferrer(function, chosen).run(function) if chosen else function


def _logic_behind(flag: Value, tests: Collection[Instruction]) -> list[Instruction]:
    """The instructions that make a flag from tests and other flags, with its own last."""
    source = flag.definition
    if not isinstance(source, Instruction) or not (source in tests or source.op in _LOGIC):
        return []
    return [*(step for operand in source.operands for step in _logic_behind(operand, tests)), source]


class _Deferrer(Rewriter):
    def __init__(self, function: Function, chosen: dict[Buffer, list[Instruction]]) -> None:
        super().__init__()
        self.chosen = chosen
        self.lasting = {*function.parameters, *(value for each in function.body for value in results_of(each))}
        self.kept: dict[Buffer, dict[Value, Buffer]] = {}

    def visit_instruction(self, instruction: Instruction) -> None:
        buffer = instruction.result if instruction.op is ops.ALLOCATE else next(iter(instruction.operands), None)
        if not isinstance(buffer, Buffer) or buffer not in self.chosen:
            super().visit_instruction(instruction)
            return
        steps = self.chosen[buffer]
        if instruction.op is ops.ALLOCATE:
            operands = dict.fromkeys(each for step in steps for each in step.operands if each.definition not in steps)
            passing = [each for each in operands if each not in self.lasting and not isinstance(each, Constant)]
            self.kept[buffer] = {each: self.allocate_like(buffer, each.type) for each in passing}
        elif instruction.op is ops.STORE:
            for value, kept in self.kept[buffer].items():
                self.store(kept, self.get(instruction.operands[1]), self.get(value))
        else:
            index = self.get(instruction.operands[1])
            made = {value: ops.LOAD(kept, index) for value, kept in self.kept[buffer].items()}
            for step in steps:
                self.stand_in_for(step)
                flag = step.op(*(made.get(each) or self.get(each) for each in step.operands))
                made |= dict.fromkeys(results_of(step), flag)
            self.bind(results_of(instruction), [flag])


@ir_pass
def flag_counts(function: Function) -> Function:
    """Turn a count of flags into a flag, if all that is asked of it is whether it is zero."""
    tests = {each: found for each in instructions(function.body) if (found := _zero_test(each))}
    if not tests:
        return function
    sums = Flow(function.body, control=False, follows=_adds_up)
    readers: defaultdict[Node, list[Instruction]] = defaultdict(list)
    for each in instructions(function.body):
        for operand in each.operands:
            readers[operand].append(each)
    controls = Flow(function.body, control=True).users
    counts: set[Node] = set()
    for count, _ in tests.values():
        terms = sums.upstream(sums.downstream(sums.upstream([count])))
        is_private = all(
            each in tests or each.op is ops.ADD_FITS or each.result in terms for term in terms for each in readers[term]
        )
        is_limit = any(not isinstance(user, Value) for term in terms for user in controls.get(term, ()))
        if is_private and not is_limit and all(map(_is_count, terms)):
            counts |= terms
    return _Flagger(counts, tests).run(function) if counts else function


def _zero_test(instruction: Instruction) -> tuple[Value, bool] | None:
    for position, operand in enumerate(instruction.operands if len(instruction.operands) == 2 else ()):
        key = instruction.op, position, literal(instruction.operands[1 - position])
        if key in _ZERO_TESTS and operand.type is not BOOL and operand.definition:
            return operand, _ZERO_TESTS[key]
    return None


def _adds_up(instruction: Instruction, position: int) -> bool:
    return instruction.op in (ops.ADD, ops.SELECT, ops.CONVERT) and instruction.operands[position].type is not BOOL


def _is_count(value: Node) -> bool:
    """Whether a value is a small whole number or a sum, given that all its other terms are."""
    if not isinstance(value, Value) or not (source := value.definition):
        return False
    if isinstance(source, Instruction):
        if source.op not in (ops.ADD, ops.SELECT, ops.CONVERT):
            return False
        terms = list(source.operands)
    elif hasattr(source, "merges"):
        terms = [term for each in source.merges if each.result is value for term in (each.then, each.otherwise)]
    else:
        own = (each for each in source.carried if value in (each.parameter, each.result))
        terms = [term for each in own for term in (each.initial, each.next)]
    return bool(terms) and all(literal(term) in (None, *range(_LARGEST_INCREMENT + 1)) for term in terms)


class _Flagger(Retyper):
    def __init__(self, counts: set[Node], tests: dict[Instruction, tuple[Value, bool]]) -> None:
        super().__init__(counts)
        self.tests = tests

    def coerced(self, value: Value) -> Value:
        return value if value.type is BOOL else constant(literal(value), BOOL)

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        if instruction.result not in self.retyped and all(each not in self.retyped for each in instruction.operands):
            super().visit_instruction(instruction)
            return
        if instruction in self.tests:
            count, means_above = self.tests[instruction]
            flag = self.get(count) if means_above else ~self.get(count)
        elif op is ops.ADD_FITS:
            flag = TRUE
        else:
            flags = [self.coerced(self.get(each)) for each in instruction.operands]
            flag = flags[0] if op is ops.CONVERT else (ops.OR if op is ops.ADD else op)(*flags)
        self.bind(results_of(instruction), [flag])


@ir_pass
def join_tests(function: Function, tests: Collection[Instruction]) -> Function:
    """Turn `a < k or b < k` into `min(a, b) < k`, and its kin, as an unrolled `np.any` leaves them."""
    users = Flow(function.body, control=True).users
    lone = {each.result for each in tests if each.result and len(users[each.result]) == 1}
    joiner = _Joiner(lone, random_values(function))
    joined = joiner.run(function)
    return joined if joiner.has_joined else function


class _Test(NamedTuple):
    """A test of some variable against a level, and the outcome at which it fires."""

    op: Op
    level: Value
    level_place: int
    fires_on: bool


class _AnyOf(NamedTuple):
    """A flag that is `outcome` where any of some tests fires on its variable."""

    variables: dict[_Test, Value]
    outcome: bool

    def with_outcome(self, outcome: bool) -> _AnyOf | None:
        if outcome == self.outcome:
            return self
        (test, variable), *others = self.variables.items()
        return None if others else _AnyOf({test._replace(fires_on=not test.fires_on): variable}, outcome)

    def append(self) -> Value:
        flags = []
        for test, variable in self.variables.items():
            holds = test.op(variable, test.level) if test.level_place else test.op(test.level, variable)
            flags.append(holds if test.fires_on else ~holds)
        fired = reduce(ops.OR, flags)
        return fired if self.outcome else ~fired


class _Joiner(Rewriter):
    def __init__(self, lone: set[Value], random: set[Node]) -> None:
        super().__init__()
        self.lone = lone
        self.random = random
        self.forms: dict[Value, _AnyOf] = {}  # by the old flag
        self.has_joined = False

    def visit_instruction(self, instruction: Instruction) -> None:
        super().visit_instruction(instruction)
        op = instruction.op
        result = instruction.result
        forms = [self.forms[each] for each in instruction.operands if each in self.forms]
        if result and result in self.lone:
            operands = self.get_all(instruction.operands)
            for place in (each for each in (0, 1) if instruction.operands[each] not in self.random):
                self.forms[result] = _AnyOf({_Test(op, operands[place], place, True): operands[1 - place]}, True)
        elif result and op is ops.NOT and forms:
            self.forms[result] = _AnyOf(forms[0].variables, not forms[0].outcome)
        elif result and op in (ops.AND, ops.OR) and len(forms) == 2:
            first, second = (each.with_outcome(op is ops.OR) for each in forms)
            if first and second:
                self.join_forms(result, first, second)

    def join_forms(self, result: Value, first: _AnyOf, second: _AnyOf) -> None:
        variables = first.variables | second.variables
        shared = [test for test in first.variables if test in second.variables]
        for test in shared:
            extreme = ops.MIN if test.fires_on == (test.level_place == 1) else ops.MAX
            variables[test] = extreme(first.variables[test], second.variables[test])
        self.forms[result] = _AnyOf(variables, first.outcome)
        if shared:
            self.values[result] = self.forms[result].append()
            self.has_joined = True
