"""Makes a path report how it passes each boundary. The runtime sets the windows of `rewrite.py` from that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ir import ops
from ....ir.builder import Builder
from ....ir.nodes import BOOL, F64, INT, TRUE, Buffer, Function, Instruction, Space, Value, constant, literal
from ....passes.registry import ir_pass
from ..probes.tolerant import Reporter, Variable
from .boundaries import Boundary
from .buffers import RELATIVE

# What a path reports of each boundary. NaN stands for none, and a flag is 1.
FIELDS = (
    "first",  # the distance at the first test
    "closest",  # the least distance that is not on the boundary; the next four are of that test
    "variable",
    "magnitude",  # see `Boundary.magnitude`
    "move",  # the variable's, since it was last tested
    "spacing",  # from the last threshold, if the variable has not moved
    "least",  # of the variable
    "most",
    "on",  # whether the variable was ever on its threshold
    "level",  # whether the operand was ever on its level, as `max(x, 0)` can be without that
)
_ROUNDING = 1e-12  # of a variable: a smaller distance is on the boundary
_ELEMENTS = 64  # of an array, whose moves are followed apart
_LAGGED_PAIRS = 16  # of tests, from which the typical move at one lag is taken
_MOST_TYPICAL_MOVES = 3  # a larger move is not one from the last date, but from an earlier one or another asset
_MOST_SEARCHED = 32  # values, in looking for the element that a variable comes from


@ir_pass
def add_survey(function: Function, boundaries: Sequence[Boundary]) -> Function:
    """The new output is the path's results, 1 if no check failed, and then the `FIELDS` of each boundary."""
    surveyor = _Surveyor(function, boundaries)
    return surveyor.report(function, surveyor.relative)


def _element(variable: Value) -> Value | None:
    """The index of the nearest element of a local array that a variable is computed from."""
    pending = [variable]
    for value in pending:
        if isinstance(source := value.definition, Instruction) and len(pending) < _MOST_SEARCHED:
            if source.op is ops.LOAD and source.buffer.space is Space.LOCAL and literal(source.operands[1]) is None:
                return source.operands[1]
            pending += source.operands
    return None


class _History:
    """The latest tests of an array's elements, which may be assets, dates or both."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.by_element, self.in_order = (builder.allocate(F64, _ELEMENTS) for _ in range(2))
        for buffer in (self.by_element, self.in_order):
            builder.fill(buffer, _ELEMENTS, math.nan)
        self.count = Variable(builder, INT, "tests", 0)

    def exchange(self, index: Value, variable: Value) -> Value:
        """Note an element's variable, and return the last one at its place."""
        earlier = ops.LOAD(self.by_element, index & _ELEMENTS - 1)
        self.builder.store(self.by_element, index & _ELEMENTS - 1, variable)
        return earlier

    def append(self, number: Value) -> None:
        self.builder.store(self.in_order, self.count.get() & _ELEMENTS - 1, number)
        self.count.set(self.count.get() + 1, ops.NE(number, self.recent(0)))

    def recent(self, age: Value | int) -> Value:
        return ops.LOAD(self.in_order, self.count.get() - 1 - age & _ELEMENTS - 1)

    def typical_move(self) -> Value:
        """The least root mean square of the moves at any one lag, which is then that from a date to the next."""
        known = ops.MIN(self.count.get(), _ELEMENTS - 1)
        least = Variable(self.builder, F64, "least_square", math.inf)

        def try_lag(trip: Value, _: object) -> tuple[list[Value], Value]:
            def add_pair(age: Value, total: Sequence[Value]) -> tuple[list[Value], Value]:
                move = self.recent(age) - self.recent(age + lag)
                return [total[0] + move * move], TRUE

            lag = trip + 1
            pairs = ops.MIN(known - lag, _LAGGED_PAIRS)
            (total,) = self.builder.loop(pairs, [constant(0, F64)], add_pair)
            square = total / self.builder.convert(pairs, F64)
            least.set(square, square < least.get())
            return [], TRUE

        self.builder.loop(known >> 1, [], try_lag)
        return ops.SQRT(least.get())


class _Surveyor(Reporter):
    def __init__(self, function: Function, boundaries: Sequence[Boundary]) -> None:
        super().__init__(function, len(FIELDS) * len(boundaries))
        self.boundaries = boundaries
        self.relative = Buffer(BOOL, RELATIVE, Space.INPUT, constant(len(boundaries), INT))
        self.numbers = {boundary.instruction: number for number, boundary in enumerate(boundaries)}
        fields = (*FIELDS, "last_variable", "last_distance")
        self.records = {each: {field: Variable(self, F64, field, math.nan) for field in fields} for each in boundaries}
        self.histories = {each: _History(self) for each in boundaries if _element(each.variable)}
        self.variables = [record[field] for record in self.records.values() for field in FIELDS]

    def run(self, function: Function) -> Function:
        copied = super().run(function)
        with self.activated():
            for boundary, history in self.histories.items():
                move = self.records[boundary]["move"]
                typical = history.typical_move()
                move.set(typical, abs(move.get()) > _MOST_TYPICAL_MOVES * typical)
        return copied

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction in self.numbers:
            self.observe(self.numbers[instruction])
        super().visit_instruction(instruction)

    def observe(self, number: int) -> None:
        boundary = self.boundaries[number]
        relative = ops.LOAD(self.relative, number)
        record = self.records[boundary]
        variable = self.get(boundary.variable)
        operand = self.get(boundary.values[0])

        def distance_of(moved: Value) -> Value:
            return boundary.distance(lambda each: moved if each is boundary.variable else self.get(each), relative)

        distance = distance_of(variable)
        last = record["last_variable"].get()
        earlier = last
        if index := _element(boundary.variable):
            history = self.histories[boundary]
            own = history.exchange(self.get(index), variable)
            earlier = ops.SELECT(ops.FINITE(own), own, last)
            history.append(distance - distance_of(constant(0, F64)))
        on = _is_level(variable, boundary.threshold(self.get))
        closer = ~on & ops.FINITE(distance) & ~(abs(record["closest"].get()) <= abs(distance))
        spacing = ops.SELECT(ops.EQ(variable, last), distance - record["last_distance"].get(), math.nan)
        record["first"].set(distance, ops.NE(last, last))
        record["closest"].set(distance, closer)
        record["variable"].set(variable, closer)
        record["magnitude"].set(boundary.magnitude(self.get), closer)
        record["move"].set(distance - distance_of(earlier), closer)
        record["spacing"].set(spacing, closer)
        record["least"].set(variable, ~(record["least"].get() <= variable))
        record["most"].set(variable, ~(variable <= record["most"].get()))
        record["on"].set(1.0, on)
        record["level"].set(1.0, on | _is_level(operand, boundary.level(self.get)))
        record["last_variable"].set(variable)
        record["last_distance"].set(distance)


def _is_level(value: Value, level: Value) -> Value:
    return ops.FINITE(value) & (abs(value - level) <= _ROUNDING * abs(value))
