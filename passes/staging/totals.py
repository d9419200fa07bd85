"""Makes a path add its results, and their squares, to the sums of its batch."""

from __future__ import annotations

from ...ir import ops
from ...ir.nodes import F64, INT, Buffer, Function, Instruction, Space, Type, constant
from ...ir.rewriter import Rewriter
from ..registry import ir_pass

SHIFT = "total.shift"
VALUES = "total.values"
SQUARES = "total.squares"
COUNT = "total.count"


@ir_pass
def sum_outputs(function: Function, wide: Type = F64) -> Function:
    """Results are summed less `SHIFT`, which the runtime sets to their mean if the squares would cancel.

    Paths are counted by the same route, so that the runtime can tell if a driver has lost some.
    """
    (output,) = function.buffers(Space.OUTPUT)
    summer = _Summer(output, wide)
    parameters = [parameter for parameter in function.parameters if parameter is not output]
    count = Buffer(F64, COUNT, Space.SUM, constant(1, INT))
    summer.add_at(count, 0, constant(1, wide))
    return Function(
        function.name, [*parameters, summer.shift, summer.sums, summer.squares, count], summer.run(function).body
    )


class _Summer(Rewriter):
    def __init__(self, output: Buffer, wide: Type) -> None:
        super().__init__()
        self.output = output
        self.wide = wide
        self.shift = Buffer(F64, SHIFT, Space.INPUT, output.length)
        self.sums = Buffer(F64, VALUES, Space.SUM, output.length)
        self.squares = Buffer(F64, SQUARES, Space.SUM, output.length)

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.op is not ops.STORE or instruction.buffer is not self.output:
            super().visit_instruction(instruction)
            return
        self.site = None
        index, value = self.get_all(instruction.operands[1:])
        exact = F64 if value.type is F64 else self.wide
        centred = self.convert(self.convert(value, exact) - ops.LOAD(self.shift, index, type=exact), self.wide)
        self.add_at(self.sums, index, centred)
        self.add_at(self.squares, index, centred * centred)
