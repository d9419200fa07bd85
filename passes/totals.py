"""Makes a path add its results, and their squares, to the sums of its batch."""

from __future__ import annotations

from ..ir import ops
from ..ir.nodes import F64, Buffer, Function, Instruction, Space
from ..ir.rewriter import Rewriter

SHIFT, VALUES, SQUARES = "total.shift", "total.values", "total.squares"


def sum_outputs(function: Function) -> Function:
    """Results are summed less `SHIFT`, which the runtime sets to their mean if the squares would cancel."""
    (output,) = function.buffers(Space.OUTPUT)
    summer = _Summer(output)
    parameters = [parameter for parameter in function.parameters if parameter is not output]
    return Function(function.name, [*parameters, summer.shift, summer.sums, summer.squares], summer.run(function).body)


class _Summer(Rewriter):
    def __init__(self, output: Buffer) -> None:
        super().__init__()
        self.output = output
        self.shift = Buffer(F64, SHIFT, Space.INPUT, output.length)
        self.sums = Buffer(F64, VALUES, Space.SUM, output.length)
        self.squares = Buffer(F64, SQUARES, Space.SUM, output.length)

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.op is not ops.STORE or instruction.buffer is not self.output:
            super().visit_instruction(instruction)
            return
        index, value = self.get_all(instruction.operands[1:])
        centred = self.convert(value, F64) - ops.LOAD(self.shift, index)
        self.add_at(self.sums, index, centred)
        self.add_at(self.squares, index, centred * centred)
