"""Makes a path report how it passes each boundary. The runtime sets the windows of `rewrite.py` from that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ir import ops
from ....ir.nodes import BOOL, F64, INT, Buffer, Function, Instruction, Space, Value, constant, literal
from ....passes.registry import ir_pass
from ..probes.tolerant import Reporter, Variable
from .boundaries import Boundary
from .rewrite import RELATIVE

# What a path reports of each boundary. NaN stands for none, and a flag is 1.
FIELDS = (
    "first",  # the distance at the first test
    "closest",  # the least distance that is not on the boundary; the next three are of that test
    "variable",
    "move",  # the variable's, since it was last tested
    "spacing",  # from the last threshold, if the variable has not moved
    "least",  # of the variable
    "most",
    "on",  # whether the variable was ever on its threshold
    "level",  # whether the operand was ever on its level, as `max(x, 0)` can be without that
)
_ROUNDING = 1e-12  # of a variable: a smaller distance is on the boundary
_ELEMENTS = 64  # of an array, whose moves are followed apart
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


class _Surveyor(Reporter):
    def __init__(self, function: Function, boundaries: Sequence[Boundary]) -> None:
        super().__init__(function, len(FIELDS) * len(boundaries))
        self.boundaries = boundaries
        self.relative = Buffer(BOOL, RELATIVE, Space.INPUT, constant(len(boundaries), INT))
        self.numbers = {boundary.instruction: number for number, boundary in enumerate(boundaries)}
        fields = (*FIELDS, "last_variable", "last_distance")
        self.records = {each: {field: Variable(self, F64, field, math.nan) for field in fields} for each in boundaries}
        self.elements = {each: self.allocate(F64, _ELEMENTS) for each in boundaries if _element(each.variable)}
        for distances in self.elements.values():
            self.fill(distances, _ELEMENTS, math.nan)
        self.variables = [record[field] for record in self.records.values() for field in FIELDS]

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
            place = self.get(index) & _ELEMENTS - 1
            own = ops.LOAD(self.elements[boundary], place)
            earlier = ops.SELECT(ops.FINITE(own), own, last)
            self.store(self.elements[boundary], place, variable)
        on = _is_level(variable, boundary.threshold(self.get))
        closer = ~on & ops.FINITE(distance) & ~(abs(record["closest"].get()) <= abs(distance))
        spacing = ops.SELECT(ops.EQ(variable, last), distance - record["last_distance"].get(), math.nan)
        record["first"].set(distance, ops.NE(last, last))
        record["closest"].set(distance, closer)
        record["variable"].set(variable, closer)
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
