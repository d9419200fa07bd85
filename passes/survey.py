"""Makes a path report how it passes each boundary. The runtime sets the windows of `jumps.py` from that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..ir import ops
from ..ir.nodes import F64, INT, Buffer, Function, Instruction, Space, Value, constant
from .boundaries import Boundary
from .rehearsal import Rehearsal, Variable

# For each boundary: the distance at its first test; at the closest test that is not on it, the distance, the
# variable, and the move since the test before; 1 if the variable was ever on its threshold; and 1 if the operand
# was ever on its level, as `max(x, 0)` can be without that. NaN stands for none.
FIELDS = ("first", "closest", "variable", "move", "on", "level")
ROUNDING = 1e-12  # of a variable: a smaller distance is on the boundary


def add_survey(function: Function, boundaries: Sequence[Boundary]) -> Function:
    """The new output is the path's results, 1 if no check failed, and then the `FIELDS` of each boundary."""
    (output,) = function.buffers(Space.OUTPUT)
    size = function.output_size
    report = Buffer(F64, output.name, Space.OUTPUT, constant(size + 1 + len(FIELDS) * len(boundaries), INT))
    surveyor = _Surveyor(function, boundaries, report)
    surveyor.run(function)
    numbers = [record[field].get() for record in surveyor.records.values() for field in FIELDS]
    for index, number in enumerate([surveyor.convert(surveyor.sound.get(), F64), *numbers], size):
        surveyor.store(report, index, number)
    return Function(function.name, [report if each is output else each for each in function.parameters], surveyor.block)


class _Surveyor(Rehearsal):
    def __init__(self, function: Function, boundaries: Sequence[Boundary], report: Buffer) -> None:
        super().__init__(function)
        self.report = report
        self.boundaries = {boundary.instruction: boundary for boundary in boundaries}
        self.records = {
            boundary: {field: Variable(self, F64, field, math.nan) for field in (*FIELDS, "previous")}
            for boundary in boundaries
        }

    def write_result(self, index: Value, value: Value) -> None:
        self.store(self.report, index, value)

    def visit_instruction(self, instruction: Instruction) -> None:
        if boundary := self.boundaries.get(instruction):
            record, distance, variable = (
                self.records[boundary],
                boundary.distance(self.get),
                self.get(boundary.variable),
            )
            first, on = record["first"].get(), abs(distance) <= ROUNDING * abs(variable)
            closer = ~on & ops.FINITE(distance) & ~(abs(record["closest"].get()) <= abs(distance))
            record["first"].set(distance, ops.NE(first, first))
            record["closest"].set(distance, closer)
            record["variable"].set(variable, closer)
            record["move"].set(distance - record["previous"].get(), closer)
            record["on"].set(1.0, on)
            operand = self.get(boundary.values[0])
            record["level"].set(1.0, on | (abs(operand - boundary.level(self.get)) <= ROUNDING * abs(operand)))
            record["previous"].set(distance)
        super().visit_instruction(instruction)
