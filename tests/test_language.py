"""Compiled values and Greeks, held against plain Python."""

import math

import numpy as np
import pytest
import scipy.interpolate
import scipy.special
import scipy.stats
from language_cases import CASES, NUMPY_TOURS, SAMPLE
from support import assert_matches_python

import nablajit as nabla


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
@pytest.mark.quick(target="cpu", function=[each for each in CASES if each not in NUMPY_TOURS])
@pytest.mark.quick(function=SAMPLE)
def test_matches_python(function, target):
    assert_matches_python(nabla.jit(function), {"x": 1.37, "y": 0.61, "n": 5}, target=target)


@pytest.mark.parametrize(
    "constant",
    ["math.log(math.factorial(200))", "math.log10(10**400)", "math.log(10**400, 3)", "float(2**1023) / 1e308"],
)
def test_integer_constants_past_the_range_of_reals(constant):
    assert nabla.jit(f"def f(x): return min({constant}, x)")(1e4).value == pytest.approx(
        eval(constant, {"math": math}), rel=1e-14
    )


def test_interp2_is_bilinear_and_flat_outside():
    xs, ys, table = [0, 1, 3], [10, 20], np.array([[1.0, 2], [3, 5], [7, 4]])
    points = np.array([[0.5, 12], [2.5, 19], [-4, 15], [9, 99], [1, 20]])
    expected = scipy.interpolate.RegularGridInterpolator((xs, ys), table)(np.clip(points, [0, 10], [3, 20]))
    compiled = nabla.jit(lambda x, y: nabla.interp2(x, y, xs, ys, table))
    np.testing.assert_allclose(compiled(*points.T, greeks=False).value, expected)
    np.testing.assert_allclose(nabla.interp2(*points.T, xs, ys, table), expected)


def test_large_arrays_stay_loops():
    @nabla.jit
    def payoff(x, size):
        return np.mean(np.maximum(np.cumsum(x * nabla.normal(size)), 0))

    short, long = (payoff.inspect(0.5, size).ir().count("\n") for size in (500, 50_000))
    assert short == long
