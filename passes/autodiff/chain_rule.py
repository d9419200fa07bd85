"""One step of the chain rule, which the adjoint and the tangents share."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir import ops
from ...ir.builder import as_value
from ...ir.nodes import Constant, Instruction, Type, Value, constant
from ...ir.op import Gate


@dataclass(frozen=True)
class ChainRule:
    """Derivatives have type `real`, and None stands for a derivative known to be zero.

    A product of zero and infinity, or of zero and NaN, is NaN. That cannot vanish from a total, so the
    runtime sees it and runs again with `guards_zeros` set, where a zero on either side wins. Every
    derivative that was finite keeps its bits, and other payoffs pay nothing.
    """

    real: Type
    guards_zeros: bool = False

    @property
    def zero(self) -> Value:
        return constant(0, self.real)

    def partial(self, instruction: Instruction, position: int) -> Value | Gate | None:
        """Append the partial derivative of an instruction with respect to one operand."""
        rules = instruction.op.partials
        rule = rules[position] if rules else None
        if rule is None:
            return None
        slope = rule(*instruction.operands, instruction.result)
        if isinstance(slope, Gate):
            return slope
        slope = as_value(slope, self.real)
        return slope if slope.type is self.real else ops.CONVERT(slope, type=self.real)

    def accumulate(self, total: Value | None, derivative: Value, slope: Value | Gate) -> Value:
        """total + derivative * slope"""
        if isinstance(slope, Gate):
            arms = (derivative, self.zero) if slope.when else (self.zero, derivative)
            return add(total, ops.SELECT(slope.condition, *arms))
        product = derivative * slope if total is None else ops.FMA(derivative, slope, total)
        if not self.guards_zeros or (isinstance(slope, Constant) and 0 < abs(slope.number) < float("inf")):
            return product
        return ops.SELECT(ops.EQ(derivative, 0.0) | ops.EQ(slope, 0.0), total or self.zero, product)


def add(total: Value | None, term: Value) -> Value:
    return term if total is None else total + term
