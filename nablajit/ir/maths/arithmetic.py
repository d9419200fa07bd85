"""Polynomials, and sums and products that keep their rounding error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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
    """A rounded product and its exact error."""
    return split_product(a, as_value(b, a.type), a.type is F32)


def split_product(a: Any, b: Any, is_single: bool) -> tuple[Any, Any]:
    """Dekker's method (1971), on two values or two arrays."""

    def halves(x: Any) -> tuple[Any, Any]:
        scaled = x * (2**12 + 1 if is_single else 2**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
