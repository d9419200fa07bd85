"""The table of maths functions. A new one is a single record: its reference, slope, spellings and expansion."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from .builder import as_value
from .maths import arithmetic, coefficients, exponential, gaussian, sampling, trigonometric
from .nodes import Value
from .op import Op, Partial
from .ops import COPYSIGN, EQ, FLOOR, SELECT, SQRT


def _libm(name: str, evaluate: Any, expand: Callable[..., Value], *partials: Partial, also: tuple[str, ...] = ()) -> Op:
    """A function that `math` and the C library both have."""
    function = getattr(math, name)
    spellings = (function, *also) if isinstance(evaluate, _Elementwise) else (function, evaluate, *also)
    return Op(name, "r" * len(partials) + ">r", evaluate, partials, spellings, expand, function, cost=20)


def _special(name: str, evaluate: Any, expand: Callable[..., Value], partial: Partial, *also: str) -> Op:
    """A function that nablajit itself exports."""
    return Op(name, "r>r", evaluate, (partial,), (f"nablajit:{name}", *also), expand, cost=30)


class _Elementwise:
    """A function of a Python float, applied to arrays of either precision."""

    def __init__(self, function: Callable[[float], float]) -> None:
        self.function = np.frompyfunc(function, 1, 1)

    def __call__(self, x: Any) -> Any:
        return np.asarray(self.function(x), dtype=x.dtype)[()]


def _quantile(p: float) -> float:
    if 0 < p < 1:
        return NormalDist().inv_cdf(p)
    return -math.inf if p == 0 else math.inf if p == 1 else math.nan


def _power_slope(x: Value, y: Value, _: Value) -> Value:
    # Where the slope at 0 would be infinite it is taken as 0, like that of sqrt.
    return SELECT((EQ(x, 0.0) & (y < 1)) | EQ(y, 0.0), 0.0, y * POW(x, y - 1))


def _over_length(part: Value, length: Value) -> Value:
    return SELECT(length > 0, part / length, 0.0)


def _erf_slope(x: Value) -> Value:
    return EXP(-x * x) * (2 / math.sqrt(math.pi))


def _in_double(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


EXP: Op = _libm("exp", np.exp, exponential.exp, lambda x, result: result)
EXP2: Op = _libm("exp2", np.exp2, lambda x: POW(2.0, x), lambda x, result: result * math.log(2))
EXPM1: Op = _libm("expm1", np.expm1, exponential.expm1, lambda x, _: EXP(x))
LOG: Op = _libm("log", np.log, exponential.log, lambda x, _: 1 / x)
LOG1P: Op = _libm("log1p", np.log1p, exponential.log1p, lambda x, _: 1 / (1 + x))
LOG2: Op = _libm(
    "log2", np.log2, lambda x: exponential.scaled_log(x, coefficients.LOG2_E), lambda x, _: (1 / math.log(2)) / x
)
LOG10: Op = _libm(
    "log10", np.log10, lambda x: exponential.scaled_log(x, coefficients.LOG10_E), lambda x, _: (1 / math.log(10)) / x
)
POW: Op = _libm(
    "pow", np.power, exponential.power, _power_slope, lambda x, y, result: SELECT(EQ(x, 0.0), 0.0, result * LOG(x))
)
CBRT: Op = _libm("cbrt", np.cbrt, exponential.cbrt, lambda x, root: SELECT(EQ(x, 0.0), 0.0, root / (3 * x)))
HYPOT: Op = Op(
    "hypot",
    "rr>r",
    np.hypot,
    (lambda x, y, length: _over_length(x, length), lambda x, y, length: _over_length(y, length)),
    (math.hypot, np.hypot),
    exponential.hypot,
    cost=20,
)

SIN: Op = _libm("sin", np.sin, trigonometric.sine, lambda x, _: COS(x))
COS: Op = _libm("cos", np.cos, lambda x: trigonometric.sine(x, 1), lambda x, _: -SIN(x))
TAN: Op = _libm("tan", np.tan, lambda x: SIN(x) / COS(x), lambda x, result: 1 + result * result)
ASIN: Op = _libm(
    "asin", np.arcsin, lambda x: ATAN2(x, trigonometric.complement(x)), lambda x, _: 1 / trigonometric.complement(x)
)
ACOS: Op = _libm(
    "acos", np.arccos, lambda x: ATAN2(trigonometric.complement(x), x), lambda x, _: -1 / trigonometric.complement(x)
)
ATAN: Op = _libm("atan", np.arctan, lambda x: ATAN2(x, 1.0), lambda x, _: 1 / (1 + x * x))
ATAN2: Op = _libm(
    "atan2", np.arctan2, trigonometric.atan2, lambda y, x, _: x / (x * x + y * y), lambda y, x, _: -y / (x * x + y * y)
)

SINH: Op = _libm("sinh", np.sinh, exponential.sinh, lambda x, _: COSH(x))
COSH: Op = _libm("cosh", np.cosh, exponential.cosh, lambda x, _: SINH(x))
TANH: Op = _libm("tanh", np.tanh, exponential.tanh, lambda x, result: 1 - result * result)
ASINH: Op = _libm("asinh", np.arcsinh, exponential.asinh, lambda x, _: 1 / HYPOT(x, 1.0))
ACOSH: Op = _libm("acosh", np.arccosh, exponential.acosh, lambda x, _: 1 / SQRT((x - 1) * (x + 1)))
ATANH: Op = _libm("atanh", np.arctanh, exponential.atanh, lambda x, _: 1 / ((1 - x) * (1 + x)))

ERF: Op = _libm("erf", _Elementwise(math.erf), gaussian.erf, lambda x, _: _erf_slope(x), also=("scipy.special:erf",))
ERFC: Op = _libm(
    "erfc", _Elementwise(math.erfc), gaussian.erfc, lambda x, _: -_erf_slope(x), also=("scipy.special:erfc",)
)
NORM_CDF: Op = _special(
    "norm_cdf",
    _Elementwise(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    gaussian.distribution,
    lambda x, _: NORM_PDF(x),
    "scipy.special:ndtr",
)
NORM_PDF: Op = _special(
    "norm_pdf",
    _in_double(lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
    gaussian.density,
    lambda x, density: -x * density,
)
NORM_PPF: Op = _special(
    "norm_ppf", _Elementwise(_quantile), gaussian.quantile, lambda p, x: 1 / NORM_PDF(x), "scipy.special:ndtri"
)
SIGMOID: Op = _special(
    "sigmoid",
    lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    lambda x: 1 / (1 + EXP(-x)),
    lambda x, result: result * (1 - result),
    "scipy.special:expit",
)
SOFTPLUS: Op = _special("softplus", lambda x: np.logaddexp(x, 0), exponential.softplus, lambda x, _: SIGMOID(x))

CEIL: Op = Op("ceil", "r>r", np.ceil, spellings=(np.ceil,), expand=lambda x: -FLOOR(-x))
TRUNC: Op = Op("trunc", "r>r", np.trunc, spellings=(np.trunc,), expand=lambda x: COPYSIGN(FLOOR(abs(x)), x))
SIGN: Op = Op(
    "sign",
    "r>r",
    np.sign,
    spellings=(np.sign,),
    expand=lambda x: SELECT(abs(x) > 0, COPYSIGN(as_value(1, x.type), x), abs(x)),
)
# What rounding takes from a product. It is one op, since its steps depend on the precision that the path ends up with.
PRODUCT_ERROR: Op = Op(
    "product_error",
    "rr>r",
    lambda a, b: arithmetic.split_product(a, b, a.dtype == np.float32)[1],
    expand=lambda a, b: arithmetic.exact_product(a, b)[1],
    cost=12,
)


def _draw_part(name: str, of_unit: Callable[[Any], Any], expand: Callable[[Value], Value]) -> Op:
    """A factor of the Box-Muller transform, from a random word as a real. That of an angle is signed."""
    return Op(
        name, "r>r", _in_double(lambda word: of_unit(np.minimum((word + 0.5) / 2**32, 1))), expand=expand, cost=20
    )


_draw_part("draw_radius", lambda unit: np.sqrt(-2 * np.log(unit)), sampling.radius)
_draw_part("draw_cosine", lambda unit: np.cos(2 * np.pi * unit), sampling.cosine)
_draw_part("draw_sine", lambda unit: np.sin(2 * np.pi * unit), sampling.sine)
