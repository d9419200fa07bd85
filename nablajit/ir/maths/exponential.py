"""Exponentials, logarithms, powers and the hyperbolic functions."""

from __future__ import annotations

import math

from ..nodes import Value
from ..ops import COPYSIGN, EQ, EXPONENT, FINITE, FLOOR, FMA, MANTISSA, MAX, MIN, NE, POWER_OF_TWO, RINT, SELECT, SQRT
from .arithmetic import by_type, call, exact_product, ordered_sum, polynomial
from .coefficients import EXP, LN_2, LOG, Table


def _clamp_exponent(x: Value) -> Value:
    # At these ends POWER_OF_TWO gives 0 and infinity.
    return MIN(MAX(x, by_type(x, -87.4, -708.4)), by_type(x, 89.4, 710.4))


def exp(x: Value) -> Value:
    """Results within a factor of 1.5 of the smallest normal number, or below it, become 0."""
    x = _clamp_exponent(x)
    k = RINT(x * (1 / math.log(2)))
    r = FMA(k, -LN_2[x.type][1], FMA(k, -LN_2[x.type][0], x))
    # 2 exp(r) * 2**(k - 1) reaches the largest numbers, where 2**k would overflow.
    return polynomial(r, [2 * term for term in (1, 1, *EXP[x.type])]) * POWER_OF_TWO(k - 1)


def exp_of_sum(high: Value, low: Value) -> Value:
    """exp(high + low) with one rounding that matters, so that a representable result is exact."""
    x = _clamp_exponent(high)
    k = RINT(x * (1 / math.log(2)))
    r, rest = ordered_sum(FMA(k, -LN_2[x.type][0], x), FMA(k, -LN_2[x.type][1], SELECT(EQ(x, high), low, 0.0)))
    head, error = ordered_sum(1.0, r)
    return (head + FMA(r * r, polynomial(r, EXP[x.type]), FMA(rest, head, error))) * 2 * POWER_OF_TWO(k - 1)


def expm1(x: Value) -> Value:
    return SELECT(abs(x) < 0.35, FMA(x * x, polynomial(x, EXP[x.type]), x), call("exp", x) - 1)


def _split(x: Value) -> tuple[Value, Value]:
    """The exponent of a positive number, and its mantissa less 1."""
    small = x < by_type(x, 2.0**-126, 2.0**-1022)
    scaled = SELECT(small, x * 2.0**54, x)
    return EXPONENT(scaled) - SELECT(small, 54.0, 0.0, type=x.type), MANTISSA(scaled) - 1


def _with_log_edges(x: Value, result: Value) -> Value:
    edge = SELECT(EQ(x, 0.0), -math.inf, SELECT(x > 0, x, math.nan))
    return SELECT((x > 0) & (x < math.inf), result, edge)


def _log_of_mantissa(f: Value) -> Value:
    s = f / (2 + f)
    z = s * s
    return FMA(s, FMA(z, polynomial(z, LOG[f.type]), -f), f)


def log(x: Value) -> Value:
    exponent, f = _split(x)
    high, low = LN_2[x.type]
    return _with_log_edges(x, FMA(exponent, high, FMA(exponent, low, _log_of_mantissa(f))))


def _log_as_sum(x: Value) -> tuple[Value, Value]:
    """log(x) of a positive finite number, with about six more bits than one number holds."""
    exponent, f = _split(x)
    s = f / (2 + f)
    product, error = exact_product(s, f)
    s_low = (((f - 2 * s) - product) - error) / (2 + f)
    z = s * s
    head, low = ordered_sum(exponent * LN_2[x.type][0], 2 * s)
    low = FMA(exponent, LN_2[x.type][1], FMA(2 * s_low, 1 + z, low))
    return ordered_sum(head, FMA(s * z, polynomial(z, LOG[x.type]), low))


def scaled_log(x: Value, factor: Table) -> Value:
    """log2 or log10, exact at the powers of the base."""
    high, low = _log_as_sum(x)
    product, error = exact_product(high, factor[x.type][0])
    return _with_log_edges(x, product + FMA(low, factor[x.type][0], FMA(high, factor[x.type][1], error)))


def log1p(x: Value) -> Value:
    u = 1 + x
    return log(u) + SELECT((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0.0)


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    high, low = _log_as_sum(size)
    exponent = MIN(MAX(y, -(2.0**70)), 2.0**70)
    product, error = exact_product(exponent, high)
    edge = SELECT(EQ(size > 1, y > 0), math.inf, 0.0, type=x.type)
    result = SELECT((size > 0) & (size < math.inf), exp_of_sum(product, FMA(exponent, low, error)), edge)
    whole = EQ(FLOOR(y), y)
    result = SELECT(whole & NE(FLOOR(y * 0.5), y * 0.5), COPYSIGN(result, x), result)
    undefined = ((x < 0) & FINITE(x) & ~whole) | NE(x, x) | NE(y, y)
    return SELECT(EQ(y, 0.0) | EQ(x, 1.0), 1.0, SELECT(undefined, math.nan, result))


def cbrt(x: Value) -> Value:
    size = abs(x)
    guess = call("exp", call("log", size) * (1 / 3))
    root = guess - (guess - size / (guess * guess)) * (1 / 3)
    return SELECT((size > 0) & (size < math.inf), COPYSIGN(root, x), x)


def hypot(x: Value, y: Value) -> Value:
    larger, smaller = MAX(abs(x), abs(y)), MIN(abs(x), abs(y))
    ratio = SELECT(EQ(larger, 0.0), 0.0, smaller / larger)
    return SELECT(EQ(abs(x), math.inf) | EQ(abs(y), math.inf), math.inf, larger * SQRT(FMA(ratio, ratio, 1.0)))


def _half_exp(size: Value) -> Value:
    root = call("exp", size * 0.5)
    return 0.5 * root * root


def sinh(x: Value) -> Value:
    t = expm1(abs(x))
    return COPYSIGN(SELECT(abs(x) < 20, 0.5 * (t + t / (t + 1)), _half_exp(abs(x))), x)


def cosh(x: Value) -> Value:
    growth = call("exp", abs(x))
    return SELECT(abs(x) < 20, 0.5 * (growth + 1 / growth), _half_exp(abs(x)))


def tanh(x: Value) -> Value:
    """By way of expm1(-2 |x|). That cannot overflow, so one polynomial serves for all of its range."""
    y = MAX(-2 * abs(x), -80.0)
    k = RINT(y * (1 / math.log(2)))
    r = FMA(k, -LN_2[x.type][1], FMA(k, -LN_2[x.type][0], y))
    scale = POWER_OF_TWO(k)
    t = FMA(scale, FMA(r * r, polynomial(r, EXP[x.type]), r), scale - 1)
    return COPYSIGN(t / (t + 2), x)


def _log1p_or_doubled(size: Value, argument: Value) -> Value:
    """log1p(argument), or log(2 * size) where squaring `size` could overflow."""
    large = size > 1e9
    return log1p(SELECT(large, size - 1, argument)) + SELECT(large, math.log(2), 0.0, type=size.type)


def asinh(x: Value) -> Value:
    return COPYSIGN(_log1p_or_doubled(abs(x), abs(x) + x * x / (1 + SQRT(FMA(x, x, 1.0)))), x)


def acosh(x: Value) -> Value:
    return SELECT(x >= 1, _log1p_or_doubled(x, (x - 1) + SQRT((x - 1) * (x + 1))), math.nan)


def atanh(x: Value) -> Value:
    return COPYSIGN(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)


def softplus(x: Value) -> Value:
    return MAX(x, 0.0) + log1p(call("exp", -abs(x)))
