"""Lets several divisions in fp64 share their divisor's reciprocal, and corrects each quotient to the nearest number.

A GPU's own division has a branch for rare operands, of which 0 is one. No load can pass that, so a row of them waits
for memory again and again.
"""

from __future__ import annotations

from collections import Counter

from ...ir import ops
from ...ir.nodes import F64, Function, Instruction, Value, instructions
from ..optimise.fold import Folder
from ..registry import ir_pass

_FEWEST_SHARING = 4
# A divisor whose reciprocal might overflow is scaled up first, and so are its numerators.
_TINY, _SCALE = 2.0**-900, 2.0**200


@ir_pass
def share_divisors(function: Function) -> Function:
    """Returns `function` itself if no divisor is that common."""
    counts = Counter(each.operands[1] for each in instructions(function.body) if _divides(each))
    common = {divisor for divisor, count in counts.items() if count >= _FEWEST_SHARING}
    return _Sharer(common).run(function) if common else function


def _divides(instruction: Instruction) -> bool:
    return instruction.op in (ops.DIV, ops.FAST_DIV) and instruction.operands[0].type is F64


class _Sharer(Folder):
    def __init__(self, common: set[Value]) -> None:
        super().__init__()
        self.common = common

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.result and _divides(instruction) and instruction.operands[1] in self.common:
            self.bind([instruction.result], [_quotient(*self.get_all(instruction.operands))])
        else:
            super().visit_instruction(instruction)


def _quotient(numerator: Value, divisor: Value) -> Value:
    scale = ops.SELECT(abs(divisor) < _TINY, _SCALE, 1.0, type=F64)
    numerator, divisor = numerator * scale, divisor * scale
    reciprocal = 1 / divisor
    rough = numerator * reciprocal
    corrected = ops.FMA(ops.FMA(-divisor, rough, numerator), reciprocal, rough)
    return ops.SELECT(abs(corrected) > 0, corrected, rough)  # which is right for a zero, an infinity and a NaN
