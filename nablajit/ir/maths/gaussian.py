"""The error function and the normal distribution."""

from __future__ import annotations

import math

from ..nodes import Value, active_builder
from ..ops import COPYSIGN, EQ, FMA, MIN, SELECT, SQRT
from .arithmetic import call, exact_product, polynomial
from .coefficients import ERF, ERFC, QUANTILE_CENTRE, QUANTILE_SHOULDER, QUANTILE_TAIL
from .exponential import log


def _bell(x: Value, scale: float) -> Value:
    """exp(-scale * x**2) for a scale that is a power of two. Rounding the square would cost x**2 ulps."""
    size = MIN(abs(x), 64.0)
    square, error = exact_product(size, size)
    bell = call("exp", square * -scale)
    return FMA(bell, error * -scale, bell)


def _scaled_erfc(size: Value) -> Value:
    """exp(size**2) * erfc(size), for a size that is not negative."""
    size = MIN(size, 28.0)
    return polynomial((size - 4) / (size + 4), ERFC[size.type]) / FMA(size, 2.0, 1.0)


def erfc(x: Value) -> Value:
    tail = _bell(x, 1) * _scaled_erfc(abs(x))
    return SELECT(x < 0, 2 - tail, tail)


def erf(x: Value) -> Value:
    return SELECT(abs(x) < 1, x * polynomial(x * x, ERF[x.type]), COPYSIGN(1 - _bell(x, 1) * _scaled_erfc(abs(x)), x))


def density(x: Value) -> Value:
    return _bell(x, 0.5) * (1 / math.sqrt(2 * math.pi))


def distribution(x: Value) -> Value:
    tail = _bell(x, 0.5) * (0.5 * _scaled_erfc(abs(x) * math.sqrt(0.5)))
    return SELECT(x > 0, 1 - tail, tail)


def quantile(p: Value) -> Value:
    """Three polynomials in w = -log(4p(1 - p)), a variable due to Giles (2011)."""
    w = -log(4 * p * (1 - p))

    def outer() -> list[Value]:
        root = SQRT(abs(w))
        shoulder = polynomial(root - 3.5, QUANTILE_SHOULDER[p.type])
        tail = SELECT(EQ(w, math.inf), w, root * polynomial(log(w) - 4.8, QUANTILE_TAIL[p.type]))
        return [SELECT(root < 4.5, shoulder, tail)]

    # A branch, since only one draw in a thousand needs the outer two.
    centre = polynomial(w - 3, QUANTILE_CENTRE[p.type])
    return (2 * p - 1) * active_builder.get().branch(w < 6, lambda: [centre], outer)[0]
