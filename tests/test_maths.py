"""nablajit's own maths against mpmath, and every function's slope against a bump."""

import math

import mpmath as mp
import numpy as np
import pytest

import nablajit as nabla
from nablajit.ir.op import OPS

mp.mp.dps = 50


def quantile(p):
    tail = min(p, 1 - p)
    return mp.sign(p - 0.5) * mp.findroot(lambda x: mp.log(mp.ncdf(-x) / tail), mp.sqrt(-2 * mp.log(tail)))


def logs(low, high):
    return lambda generator, exponent: np.exp(generator.uniform(max(low, -exponent), min(high, exponent), 150))


def span(low, high):
    return lambda generator, exponent: generator.uniform(max(low, -exponent), min(high, exponent), 150)


def tail(scale):
    return lambda generator, exponent: generator.uniform(-1, 1, 150) * math.sqrt(scale * (exponent - 5))


SMALL, WIDE, POSITIVE = logs(-30, 0), span(-999, 999), logs(-999, 999)
# function: (reference, bound in units in the last place, samplers)
BOUNDS = {
    "math.exp": (mp.exp, 1.5, [WIDE, span(-1, 1)]),
    "math.exp2": (lambda x: 2**x, 1, [WIDE]),
    "math.expm1": (mp.expm1, 4, [WIDE, span(-1, 1), SMALL]),
    "math.log": (mp.log, 2, [POSITIVE, span(0.5, 2)]),
    "math.log1p": (mp.log1p, 2, [POSITIVE, span(-1, 1)]),
    "math.log2": (lambda x: mp.log(x, 2), 1, [POSITIVE, span(0.5, 2)]),
    "math.log10": (mp.log10, 1, [POSITIVE, span(0.5, 2)]),
    "(lambda x: x ** 2.75)": (lambda x: x**2.75, 1, [logs(-30, 30)]),
    "(lambda x: 1.25 ** x)": (lambda x: 1.25**x, 2, [span(-90, 90)]),
    "math.cbrt": (mp.cbrt, 1.5, [POSITIVE]),
    "(lambda x: math.hypot(x, 3))": (lambda x: mp.hypot(x, 3), 2, [POSITIVE, span(-9, 9)]),
    "math.sin": (mp.sin, 2.5, [span(-9, 9), logs(-30, 11)]),
    "math.cos": (mp.cos, 2.5, [span(-9, 9), logs(-30, 11)]),
    "math.tan": (mp.tan, 4, [span(-9, 9)]),
    "math.asin": (mp.asin, 3, [span(-1, 1), SMALL]),
    "math.acos": (mp.acos, 3, [span(-1, 1)]),
    "math.atan": (mp.atan, 2, [span(-3, 3), POSITIVE]),
    "(lambda x: math.atan2(x, -0.75))": (lambda x: mp.atan2(x, -0.75), 2, [span(-3, 3)]),
    "math.sinh": (mp.sinh, 4, [WIDE, span(-2, 2), SMALL]),
    "math.cosh": (mp.cosh, 4, [WIDE, span(-2, 2)]),
    "math.tanh": (mp.tanh, 4, [span(-20, 20), span(-1, 1), SMALL]),
    "math.asinh": (mp.asinh, 3, [POSITIVE, span(-3, 3)]),
    "math.acosh": (mp.acosh, 3, [logs(0, 999), span(1, 2)]),
    "math.atanh": (mp.atanh, 3, [span(-1, 1), SMALL]),
    "math.erf": (mp.erf, 3, [span(-6, 6), SMALL]),
    "math.erfc": (mp.erfc, 6, [tail(1), span(-2, 2)]),
    "nabla.norm_cdf": (mp.ncdf, 6, [tail(2), span(-2, 2)]),
    "nabla.norm_pdf": (mp.npdf, 4, [tail(2)]),
    "nabla.norm_ppf": (quantile, 6, [span(0, 1), logs(-999, 0), logs(-25, -3)]),
    "nabla.sigmoid": (lambda x: 1 / (1 + mp.exp(-x)), 3, [WIDE, span(-5, 5)]),
    "nabla.softplus": (lambda x: mp.log1p(mp.exp(x)), 3, [WIDE, span(-5, 5)]),
}


def on_each_path(expression):
    return nabla.jit(f"def f(xs, ys=None):\n  x = xs[nabla.path_index()]\n  return {expression}")


@pytest.mark.parametrize(("precision", "dtype", "exponent"), [("fp64", np.float64, 700), ("fp32", np.float32, 85)])
@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.quick(name=["math.exp", "math.log", "math.sin", "math.asin", "math.erfc", "nabla.norm_cdf"])
def test_error_bounds(name, precision, dtype, exponent):
    reference, bound, samplers = BOUNDS[name]
    generator = np.random.default_rng(0)
    xs = np.concatenate([sampler(generator, exponent) for sampler in samplers]).astype(dtype).astype(float)
    exact = [reference(mp.mpf(x)) for x in xs]
    for strict in (False, True):
        found = on_each_path(f"{name}(x)").sample(xs, paths=len(xs), precision=precision, strict=strict)
        assert (
            max(abs(value - truth) / float(np.spacing(dtype(abs(truth)))) for value, truth in zip(found, exact))
            <= bound
        )


EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    -3.0,
    5e-324,
    1e-310,
    709.7,
    710.0,
    -750.0,
    1e300,
    -1e300,
    math.inf,
    -math.inf,
    math.nan,
]
FUNCTIONS = {op: op.spellings[0] for op in OPS.values() if op.spellings and op.signature.endswith("r")}


def call_of(op, *arguments):
    spelling = FUNCTIONS[op]
    module = "nabla" if isinstance(spelling, str) else "math" if spelling in vars(math).values() else "np"
    return f"{module}.{op.name}({', '.join(arguments[: len(op.signature) - 2])})"


@pytest.mark.parametrize("op", FUNCTIONS, ids=repr)
@pytest.mark.quick(op=[OPS[name] for name in ("exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "pow")])
def test_edge_values(op, fast_target):
    xs, ys = (grid.ravel() for grid in np.meshgrid(EDGES, EDGES))
    value = call_of(op, "x", "ys[nabla.path_index()]")
    payoff = on_each_path(
        f"(r if math.isfinite(r := {value}) else 0, math.isnan(r), math.isinf(r) * math.copysign(1, r))"
    )
    finite, is_nan, infinite = payoff.sample(xs, ys, paths=len(xs), target=fast_target)
    with np.errstate(all="ignore"):
        expected = op.evaluate(*(xs, ys)[: len(op.signature) - 2])
        found = np.where(is_nan, np.nan, np.where(infinite, infinite * np.inf, finite))
    if op.name in ("sin", "cos", "tan"):
        expected = np.where(abs(xs) > 1e9, np.nan, expected)
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=4e-308)


def test_exact_cases_are_exact(fast_target):
    powers = np.arange(1.0, 16)
    payoff = on_each_path("(math.log10(10**x), math.log2(2**x), 3**x, (-2)**x, math.exp(0 * x), math.log(x / x))")
    found = payoff.sample(powers, paths=15, target=fast_target)
    np.testing.assert_array_equal(found, [powers, powers, 3**powers, (-2) ** powers, powers * 0 + 1, powers * 0])


@pytest.mark.parametrize("op", FUNCTIONS, ids=repr)
def test_slopes(op):
    x, y, step = 1.7 if op.name == "acosh" else 0.7, 0.4, 1e-6
    payoff = nabla.jit(f"def f(x, y):\n  return {call_of(op, 'x', 'y')}")
    greeks = payoff(x, y, target="cpu").greeks
    assert greeks["x"] == pytest.approx(
        (payoff.replay(x + step, y) - payoff.replay(x - step, y)) / (2 * step), abs=1e-8
    )
    assert greeks["y"] == pytest.approx(
        (payoff.replay(x, y + step) - payoff.replay(x, y - step)) / (2 * step), abs=1e-8
    )


def test_integer_ops_at_their_edges(fast_target):
    edges = [0, 1, -1, 2, -2, 7, -7, 46341, -46341, 65536, 2**31 - 1, -(2**31)]
    for symbol in ("+", "-", "*", "//", "%"):
        payoff = nabla.jit(
            f"def f(a: int, b: int):\n  zero = nabla.path_index()\n  return (a + zero) {symbol} (b + zero)"
        )
        for a, b in ((a, b) for a in edges for b in edges if b or symbol in "+-*"):
            exact = eval(f"({a}) {symbol} ({b})")
            if -(2**31) <= exact < 2**31:
                assert payoff.sample(a, b, paths=1, target=fast_target)[0] == exact
            else:
                with pytest.raises(OverflowError):
                    payoff.sample(a, b, paths=1, target=fast_target)
