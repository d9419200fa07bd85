"""The trigonometric functions and their inverses."""

from __future__ import annotations

import math

from ..nodes import INT, Value
from ..ops import CONVERT, COPYSIGN, EQ, FMA, MAX, MIN, RINT, SELECT, SQRT
from .arithmetic import by_type, polynomial
from .coefficients import ATAN, COS, HALF_PI, SIN


def sine(x: Value, quarter_turns: int = 0) -> Value:
    """sin(x + quarter_turns * pi / 2). NaN where x is too large to reduce exactly: never a wrong number."""
    k = RINT(x * (2 / math.pi))
    r = x
    for part in HALF_PI[x.type]:
        r = FMA(k, -part, r)
    z = r * r
    quadrant = CONVERT(k, type=INT) + quarter_turns
    result = SELECT(
        EQ(quadrant & 1, 0), FMA(r * z, polynomial(z, SIN[x.type]), r), FMA(z, polynomial(z, COS[x.type]), 1.0)
    )
    return SELECT(abs(x) < by_type(x, 1e5, 1e9), SELECT(EQ(quadrant & 2, 0), result, -result), math.nan)


def atan2(y: Value, x: Value) -> Value:
    larger, smaller = MAX(abs(x), abs(y)), MIN(abs(x), abs(y))
    ratio = SELECT(EQ(larger, 0.0), 0.0, SELECT(EQ(larger, smaller), 1.0, smaller / larger))
    z = ratio * ratio
    angle = FMA(ratio * z, polynomial(z, ATAN[x.type]), ratio)
    angle = SELECT(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return COPYSIGN(SELECT(COPYSIGN(1.0, x) < 0, math.pi - angle, angle), y)


def complement(x: Value) -> Value:
    """sqrt(1 - x**2), without cancellation near 1."""
    return SQRT((1 - x) * (1 + x))
