"""Polynomials, and sums and products that keep their rounding error."""

from __future__ import annotations

from collections.abc import Sequence

from ..builder import as_value
from ..nodes import F32, Operand, Value
from ..op import OPS
from ..ops import FMA


def call(name: str, *operands: Operand) -> Value:
    """Apply an op from the function table, so that a target may use its own instruction for it."""
    return OPS[name](*operands)


def by_type(x: Value, single: float, double: float) -> float:
    return single if x.type is F32 else double


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = as_value(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = FMA(total, x, coefficient)
    return total


def ordered_sum(larger: Operand, smaller: Value) -> tuple[Value, Value]:
    """A rounded sum and its exact error."""
    total = larger + smaller
    return total, smaller - (total - larger)


def exact_product(a: Value, b: Operand) -> tuple[Value, Value]:
    """A rounded product and its exact error (Dekker, 1971)."""

    def halves(x: Value) -> tuple[Value, Value]:
        scaled = x * by_type(x, 2**12 + 1, 2**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(as_value(b, a.type))
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
