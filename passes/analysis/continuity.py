"""Proves that a payoff does not jump at a decision, so that its Greeks need nothing extra there.

It puts the decision on its boundary, takes it both ways, and compares all that leaves the enclosing loop
trip or function. Arithmetic is exact, modulo a large prime, and every other op is a random function of its
operands. So two results are equal only if they are the same formula.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable
from functools import cache

from ...ir import functions, ops
from ...ir.dataflow import Flow, random_values
from ...ir.nodes import (
    BOOL,
    Block,
    Buffer,
    Constant,
    Function,
    If,
    Instruction,
    Loop,
    Value,
    free_values,
    instructions,
    literal,
    results_of,
    walk,
)
from ...ir.op import Op, match
from ...ir.rewriter import Rewriter
from ..registry import ir_pass
from .decisions import COMPARISONS, ROUNDINGS, is_whole, path_decisions
from .invariance import written_buffers

_PRIME = 2**127 - 1
_MOST_WORK = 60_000  # statements times decisions; past it, the rest are left to the run
_MOST_UNKNOWNS_TRIED = 6

_ARITHMETIC: dict[Op, Callable[..., int]] = {
    ops.ADD: lambda a, b: a + b,
    ops.SUB: lambda a, b: a - b,
    ops.MUL: lambda a, b: a * b,
    ops.NEG: lambda a: -a,
    ops.NOT: lambda a: 1 - a,
    ops.SELECT: lambda condition, a, b: b + condition * (a - b),
}
_LOGIC: dict[Op, Callable[..., int]] = {ops.AND: lambda a, b: a * b, ops.OR: lambda a, b: a + b - a * b}
_ZERO_AT_ZERO = (ops.SQRT, ops.ABS, ops.COPYSIGN, functions.EXPM1, functions.LOG1P, functions.SIN, functions.TANH)


@ir_pass
def mark_continuous(function: Function) -> Function:
    """Set `Instruction.continuous` on each decision that is proved so."""
    candidates = [each for each in path_decisions(function) if not each.continuous]
    candidates = candidates[: _MOST_WORK // max(sum(1 for _ in walk(function.body)), 1)]
    if not candidates:
        return function
    prover = _Prover(function)
    return _Marker({decision for decision in candidates if prover.is_continuous(decision)}).run(function)


class _Marker(Rewriter):
    def __init__(self, proved: set[Instruction]) -> None:
        super().__init__()
        self.proved = proved

    def visit_instruction(self, instruction: Instruction) -> None:
        self.continuous |= instruction in self.proved
        super().visit_instruction(instruction)


class _Unknowns(dict[Hashable, int]):
    def __init__(self) -> None:
        self.generator = random.Random(0)
        self.written_by = cache(lambda branch: written_buffers([branch]))  # every evaluation asks

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, self.generator.randrange(_PRIME))


class _Prover:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.unknowns = _Unknowns()
        self.flow = Flow(function.body, control=False)
        self.random = random_values(function)
        self.anywhere = _Evaluation(function, self.unknowns, {})

    def is_continuous(self, decision: Instruction) -> bool:
        op = decision.op
        operand = decision.operands[0]
        whole = self.unknowns["whole"]
        if op in COMPARISONS:
            return self.agrees(decision, None, (0, 1))
        if op not in ROUNDINGS:
            return False
        levels = {ops.FLOOR: [whole], ops.RINT: [whole - _exactly(0.5)], functions.CEIL: [whole - 1]}
        # Truncation is `floor` above zero, and `ceil` below.
        truncation = [whole] if self.moves_above_zero(operand) else [whole, whole - 1]
        return all(self.agrees(decision, level, (whole - 1, whole)) for level in levels.get(op, truncation))

    def moves_above_zero(self, value: Value) -> bool:
        """Whether a value is not negative wherever it follows the draws."""
        if bounds := match(value, ops.MIN):
            return all(self.moves_above_zero(bound) for bound in bounds if bound in self.random)
        if bounds := match(value, ops.MAX):
            return any(isinstance(bound, Constant) and bound.number >= 0 for bound in bounds)
        return any(match(value, op) for op in (ops.ABS, ops.SQRT, ops.UNIFORM, functions.EXP))

    def agrees(self, decision: Instruction, level: int | None, outcomes: tuple[int, int]) -> bool:
        def distance(evaluation: _Evaluation) -> int:
            first, *others = map(evaluation.get, decision.operands)
            return (first - (others[0] if level is None else level)) % _PRIME

        loops = [each for each in walk(self.function.body) if isinstance(each, Loop) and decision in walk(each.body)]
        scope = loops[-1] if loops else None
        upstream = self.flow.upstream(decision.operands)
        keys = dict.fromkeys(key for value, key in reversed(self.anywhere.keys.items()) if value in upstream)
        # The boundary is found by solving for an unknown in which the distance is linear.
        for key in list(keys)[:_MOST_UNKNOWNS_TRIED]:
            start = self.unknowns[key]
            here = distance(self.anywhere)
            if slope := (distance(_Evaluation(self.function, self.unknowns, {key: start + 1})) - here) % _PRIME:
                pinned: dict[Hashable, int] = {key: (start - here * pow(slope, -1, _PRIME)) % _PRIME}
                sides = [
                    _Evaluation(self.function, self.unknowns, pinned | {decision.result: each}) for each in outcomes
                ]
                if not any(map(distance, sides)):
                    return sides[0].escapes[scope] == sides[1].escapes[scope]
        return False


def _exactly(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator * pow(denominator, -1, _PRIME) % _PRIME


class _Evaluation:
    """Runs both arms of each branch and one trip of each loop. A buffer's number stands for all its contents."""

    def __init__(self, function: Function, unknowns: _Unknowns, pinned: dict[Hashable, int]) -> None:
        self.unknowns = unknowns
        self.pinned = pinned
        self.numbers: dict[Value, int] = {}
        self.keys: dict[Value, Hashable] = {}  # of the reals that are unknowns
        self.escapes: dict[Loop | None, list[int]] = {}
        self.run(function.body)
        self.escapes[None] = [self.get(parameter) for parameter in function.parameters]

    def unknown(self, key: Hashable, value: Value | None = None) -> int:
        if value and value.type.is_real and not isinstance(value, Buffer | Constant):
            self.keys[value] = key
        return self.pinned[key] if key in self.pinned else self.unknowns[key]

    def get(self, value: Value) -> int:
        if value not in self.numbers:
            number = literal(value)
            known = number is not None and math.isfinite(number)
            self.numbers[value] = _exactly(float(number)) if known else self.unknown(value, value)
        return self.numbers[value]

    def run(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, If):
                self.run_if(statement)
            elif isinstance(statement, Loop):
                self.run_loop(statement)
            elif statement.op in ops.WRITES:
                contents, index, number = map(self.get, statement.operands)
                if statement.op is not ops.STORE or number != self.unknown((ops.LOAD, contents, index)):
                    self.numbers[statement.buffer] = self.unknown((statement.op, contents, index, number))
            elif statement.result and statement.op is not ops.ALLOCATE:
                result = statement.result
                self.numbers[result] = self.pinned.get(result, self.compute(statement, result)) % _PRIME

    def compute(self, instruction: Instruction, result: Value) -> int:
        op = instruction.op
        numbers = [self.get(operand) for operand in instruction.operands]
        if op in _ARITHMETIC or (op in _LOGIC and result.type is BOOL):
            return int((_ARITHMETIC | _LOGIC)[op](*numbers))
        if op is ops.DIV and numbers[1]:
            return numbers[0] * pow(numbers[1], -1, _PRIME)
        if op is ops.CONVERT and (result.type.is_real or is_whole(instruction.operands[0])):
            return numbers[0]
        if op in (ops.MIN, ops.MAX) and numbers[0] == numbers[1]:
            return numbers[0]
        if (op in _ZERO_AT_ZERO and numbers[0] == 0) or (op is functions.LOG and numbers[0] == 1):
            return 0
        # Two tests of reals that are level with each other can still go different ways.
        tests_reals = op in COMPARISONS and instruction.operands[0].type.is_real
        return self.unknown((instruction if tests_reals else op, *numbers), result)

    def run_if(self, statement: If) -> None:
        buffers = self.unknowns.written_by(statement)
        before = [self.get(buffer) for buffer in buffers]
        arms = []
        for block, taken in ((statement.then, True), (statement.otherwise, False)):
            self.numbers.update(zip(buffers, before))
            self.run(block)
            yielded = [merge.then if taken else merge.otherwise for merge in statement.merges]
            arms.append([self.get(value) for value in (*yielded, *buffers)])
        for value, then, otherwise in zip((*results_of(statement), *buffers), *arms):
            self.numbers[value] = _ARITHMETIC[ops.SELECT](self.get(statement.condition), then, otherwise) % _PRIME

    def run_loop(self, loop: Loop) -> None:
        own = {instruction.result for instruction in instructions(loop.body)}
        buffers = [buffer for buffer in written_buffers(loop.body) if buffer not in own]
        inputs = tuple(map(self.get, free_values([loop])))
        self.numbers.update((buffer, self.unknown((loop, buffer))) for buffer in buffers)
        self.run(loop.body)
        following = (carried.next for carried in loop.carried)
        self.escapes[loop] = [self.get(value) for value in (loop.proceed, *following, *buffers)]
        for value in (*results_of(loop), *buffers):
            self.numbers[value] = self.unknown((loop, value, inputs), value)
