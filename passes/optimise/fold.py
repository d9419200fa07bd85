"""Folds constants, applies algebra, settles comparisons from integer ranges, and removes decided control flow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...ir import intervals, ops
from ...ir.builder import Arm, Trip, as_value
from ...ir.nodes import BOOL, FALSE, INT, TRUE, Constant, Function, If, Loop, Operand, Type, Value, constant, literal
from ...ir.op import Op, match
from ...ir.site import Fault
from ..registry import ir_pass
from .algebra import RULES
from .common_subexpressions import COMMUTATIVE, Sharer

_CHECKED = {fits: op for op, fits in ops.FITS.items()}
_RANGED = {*_CHECKED, ops.LT, ops.LE, ops.EQ, ops.NE, ops.WITHIN, ops.MIN, ops.MAX, ops.ABS, ops.FLOOR_DIVIDE}


@ir_pass
def fold(function: Function) -> Function:
    return Folder().run(function)


class Folder(Sharer):
    """Simplifies each statement as it is appended. Passes that make new code build on this."""

    def __init__(self) -> None:
        super().__init__()
        self.ranges = intervals.Intervals()
        self.decided: dict[Value, Value] = {}

    def get(self, value: Value) -> Value:
        value = self.values.get(value, value)
        return self.decided.get(value, value)

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        if op.evaluate and all(isinstance(operand, Constant) for operand in operands):
            return constant(op.evaluate_scalar([value.type.scalar(literal(value)) for value in operands], type), type)
        if op in COMMUTATIVE and isinstance(operands[0], Constant):
            operands = operands[::-1]
        simpler: Operand | None = None
        if op is ops.CONVERT:
            simpler = operands[0] if operands[0].type is type else None
        elif op in _RANGED and operands[0].type is INT:
            simpler = self.by_range(op, *operands)
        if simpler is None and op in RULES:
            simpler = RULES[op](*operands)
        return super().make(op, operands, type) if simpler is None else as_value(simpler, type)

    def by_range(self, op: Op, a: Value, b: Value = FALSE) -> Operand | None:
        first, second = self.ranges.of(a), self.ranges.of(b)
        below = first[1] < second[0]
        at_most = first[1] <= second[0]
        above = first[0] > second[1]
        at_least = first[0] >= second[1]
        if op in _CHECKED:
            return True if intervals.fits(intervals.corners(_CHECKED[op], first, second)) else None
        if op is ops.WITHIN:
            counted = isinstance(a.definition, Loop) and a is a.definition.index and b is a.definition.count
            return True if counted or (below and self.is_natural(a)) else None
        if op is ops.ABS:
            return a if first[0] >= 0 else None
        if op is ops.FLOOR_DIVIDE:
            divisor = literal(b) or 0
            return a >> divisor.bit_length() - 1 if divisor > 1 and divisor.bit_count() == 1 else None
        if op is ops.MIN or op is ops.MAX:
            return None if not (at_most or at_least) else a if at_most == (op is ops.MIN) else b
        if op is ops.LT:
            return True if below else False if at_least or a is b or (second == (0, 0) and self.is_natural(a)) else None
        if op is ops.LE:
            return True if at_most or a is b else False if above else None
        return op is ops.NE if below or above else op is ops.EQ if a is b else None

    def is_natural(self, value: Value) -> bool:
        """Whether an integer is never negative, as `i - j` is not in a loop over `j` in `range(i + 1)`."""
        if self.ranges.of(value)[0] >= 0:
            return True
        parts = match(value, ops.SUB)
        loop = parts and parts[1].definition
        if not isinstance(loop, Loop) or parts[1] is not loop.index or self.ranges.of(parts[0])[0] < 0:
            return False
        return loop.count is parts[0] or match(loop.count, ops.ADD) == (parts[0], constant(1, INT))

    def perform(self, op: Op, operands: tuple[Value, ...], fault: Fault | None = None) -> None:
        if op is not ops.CHECK or self.decided.get(operands[0], operands[0]) is not TRUE:
            super().perform(op, operands, fault)

    def branch(self, condition: Value, then: Arm, otherwise: Arm = tuple) -> list[Value]:
        if opposite := match(condition, ops.NOT):
            return self.branch(opposite[0], otherwise, then)
        condition = self.decided.get(condition, condition)
        if isinstance(condition, Constant):
            return list(then() if condition.number else otherwise())

        def knowing(outcome: Value, arm: Arm) -> Callable[[], Sequence[Value]]:
            def run() -> Sequence[Value]:
                self.decided[condition] = outcome
                yielded = arm()
                del self.decided[condition]
                return yielded

            return run

        return super().branch(condition, knowing(TRUE, then), knowing(FALSE, otherwise))

    def join(self, statement: If, then_values: Sequence[Value], otherwise_values: Sequence[Value]) -> list[Value]:
        results = super().join(statement, then_values, otherwise_values)
        for position, (then, otherwise) in enumerate(zip(then_values, otherwise_values)):
            if then.type is BOOL and isinstance(then, Constant) and isinstance(otherwise, Constant):
                results[position] = ops.SELECT(statement.condition, then, otherwise)
        return results

    def loop(
        self, count: Operand, initial: Sequence[Value], trip: Trip, descending: bool = False, checkpointed: bool = False
    ) -> list[Value]:
        trips = literal(as_value(count, INT))
        if trips is not None and trips <= 1:
            return list(trip(constant(0, INT), list(initial))[0] if trips == 1 else initial)
        return super().loop(count, initial, trip, descending, checkpointed)

    def visit_loop(self, loop: Loop) -> None:
        changing = []
        for carried in loop.carried:
            if carried.next is carried.parameter or carried.next is carried.initial:
                self.values[carried.parameter] = self.values[carried.result] = self.get(carried.initial)
            else:
                changing.append(carried)
        super().visit_loop(replace(loop, carried=changing))
