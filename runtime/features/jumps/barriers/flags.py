"""Brings the tests of a barrier next to the flag that they set, out of arrays of flags and chains of `or`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from .....ir import ops
from .....ir.dataflow import Flow, Node, random_values
from .....ir.nodes import (
    BOOL,
    Buffer,
    Constant,
    Function,
    Instruction,
    Space,
    Value,
    instructions,
    literal,
    results_of,
)
from .....ir.op import Op
from .....ir.rewriter import Rewriter
from .....passes.registry import ir_pass

_LOGIC = (ops.AND, ops.OR, ops.NOT)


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
        # A fixed element may be read besides, as `max` starts with the first.
        if [each.op for each in own if each.op is not ops.LOAD or literal(each.operands[1]) is None]
        == [ops.STORE, ops.LOAD]
        and own[0].op is ops.STORE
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
