"""Tells whether two values of a function are the same formula, with some of its values pinned.

Arithmetic is exact, modulo a large prime, and every other op is a random function of its operands. So two numbers are
equal only if their formulas are.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable
from functools import cache

from ...ir import functions, ops
from ...ir.nodes import (
    BOOL,
    INT_MAX,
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
)
from ...ir.op import Op
from .decisions import COMPARISONS, is_whole
from .invariance import written_buffers

PRIME = 2**127 - 1

_ARITHMETIC: dict[Op, Callable[..., int]] = {
    ops.ADD: lambda a, b: a + b,
    ops.SUB: lambda a, b: a - b,
    ops.MUL: lambda a, b: a * b,
    ops.FMA: lambda a, b, c: a * b + c,
    ops.NEG: lambda a: -a,
    ops.NOT: lambda a: 1 - a,
    ops.SELECT: lambda condition, a, b: b + condition * (a - b),
}
_LOGIC: dict[Op, Callable[..., int]] = {ops.AND: lambda a, b: a * b, ops.OR: lambda a, b: a + b - a * b}
_ZERO_AT_ZERO = (ops.SQRT, ops.ABS, ops.COPYSIGN, functions.EXPM1, functions.LOG1P, functions.SIN, functions.TANH)


class Unknowns(dict[Hashable, int]):
    def __init__(self) -> None:
        self.generator = random.Random(0)
        self.written_by = cache(lambda branch: written_buffers([branch]))  # every evaluation asks

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, self.generator.randrange(PRIME))


def exactly(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator * pow(denominator, -1, PRIME) % PRIME


def carried_buffers(loop: Loop) -> list[Buffer]:
    """The buffers from outside that a loop writes."""
    own = {instruction.result for instruction in instructions(loop.body)}
    return [buffer for buffer in written_buffers(loop.body) if buffer not in own]


def before_trip(loop: Loop, buffer: Buffer) -> Hashable:
    """The key that pins a buffer's contents at the start of a loop's trip."""
    return loop, buffer


def after_loop(loop: Loop, value: Value) -> Hashable:
    """The key that pins a result of a loop, or the contents that it leaves in a buffer."""
    return loop, "after", value


class Evaluation:
    """Runs both arms of each branch and one trip of each loop. A buffer's number stands for all its contents.

    `escapes` holds what leaves each loop's trip (`proceed`, the next values, the `carried_buffers`) and the function.
    Without `multiplying`, a product is as opaque as any op. Then 0 * x depends on x, as it does if x is not finite.
    """

    def __init__(
        self,
        function: Function,
        unknowns: Unknowns,
        pinned: dict[Hashable, int],
        multiplying: bool = True,
        on_boundary: bool = True,
    ) -> None:
        self.multiplying = multiplying
        self.on_boundary = on_boundary
        self.reach = 1  # whether the statement that is being run would be reached
        self.failures: dict[Instruction, int] = {}  # whether each check would be reached, and fail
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
            self.numbers[value] = exactly(float(number)) if known else self.unknown(value, value)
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
            elif statement.op is ops.CHECK:
                self.failures[statement] = self.reach * (1 - self.get(statement.operands[0])) % PRIME
            elif statement.result and statement.op is not ops.ALLOCATE:
                result = statement.result
                self.numbers[result] = self.pinned.get(result, self.compute(statement, result)) % PRIME

    def compute(self, instruction: Instruction, result: Value) -> int:
        op = instruction.op
        numbers = [self.get(operand) for operand in instruction.operands]
        if op in (ops.MUL, ops.FMA) and not self.multiplying:
            return self.unknown((op, *numbers), result)
        if op in _ARITHMETIC or (op in _LOGIC and result.type is BOOL):
            return int((_ARITHMETIC | _LOGIC)[op](*numbers))
        if op is ops.DIV and numbers[1]:
            return numbers[0] * pow(numbers[1], -1, PRIME)
        if op is ops.CONVERT and (
            result.type.is_real or instruction.operands[0].type is BOOL or is_whole(instruction.operands[0])
        ):
            return numbers[0]
        if op in (ops.MIN, ops.MAX) and numbers[0] == numbers[1]:
            return numbers[0]
        if (op in _ZERO_AT_ZERO and numbers[0] == 0) or (op is functions.LOG and numbers[0] == 1):
            return 0
        # On a boundary, two tests of reals that are level with each other can still go different ways.
        tests_reals = op in COMPARISONS and instruction.operands[0].type.is_real
        if op in COMPARISONS and op.evaluate and max(numbers) <= INT_MAX and not (tests_reals and self.on_boundary):
            return int(op.evaluate(*numbers))  # numbers this small are literals, as a flag that is kept in one is
        return self.unknown((instruction if tests_reals else op, *numbers), result)

    def run_if(self, statement: If) -> None:
        buffers = self.unknowns.written_by(statement)
        before = [self.get(buffer) for buffer in buffers]
        arms = []
        outer = self.reach
        condition = self.get(statement.condition)
        for block, taken in ((statement.then, True), (statement.otherwise, False)):
            self.numbers.update(zip(buffers, before))
            self.reach = outer * (condition if taken else 1 - condition) % PRIME
            self.run(block)
            yielded = [merge.then if taken else merge.otherwise for merge in statement.merges]
            arms.append([self.get(value) for value in (*yielded, *buffers)])
        self.reach = outer
        for value, then, otherwise in zip((*results_of(statement), *buffers), *arms):
            self.numbers[value] = self.pinned.get(value, _ARITHMETIC[ops.SELECT](condition, then, otherwise) % PRIME)

    def run_loop(self, loop: Loop) -> None:
        buffers = carried_buffers(loop)
        inputs = tuple(map(self.get, free_values([loop])))
        self.numbers.update((buffer, self.unknown(before_trip(loop, buffer))) for buffer in buffers)
        self.run(loop.body)
        following = (carried.next for carried in loop.carried)
        self.escapes[loop] = [self.get(value) for value in (loop.proceed, *following, *buffers)]
        for value in (*results_of(loop), *buffers):
            self.numbers[value] = self.pinned.get(after_loop(loop, value), self.unknown((loop, value, inputs), value))
