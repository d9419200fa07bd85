"""Every GPU target, in each precision, against the reference interpreter."""

import math

import language_cases
import numpy as np
import pytest
import test_derivatives
import test_errors
from conftest import usable
from support import flat, scalar_greeks
from test_maths import EDGES, FUNCTIONS, call_of, on_each_path
from workloads import CASES

import nablajit as nabla


def assert_agrees(payoff, inputs, gpu, greeks=True, **options):
    found, expected = (payoff(**inputs, **options, **where, pathwise=True) for where in (gpu, {"target": "cpu"}))
    assert found.device == f"{gpu['target']}:0"
    tolerance = 1e-10 if gpu["precision"] == "fp64" else 1e-4

    def compare(pick, slack=lambda each: 0):
        a, b = flat(found, pick), flat(expected, pick)
        assert (abs(a - b) <= tolerance * np.maximum(abs(b), 1) + flat(expected, slack)).all(), (a, b)

    compare(lambda each: each.value, lambda each: 0 * each.value)
    for name in scalar_greeks(expected) if greeks else ():
        compare(
            lambda each: each.greeks[name], lambda each: np.nan_to_num(each.greeks_stderr[name]) * (tolerance > 1e-10)
        )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(gpu=["opencl-fp64", "wgpu-fp32"], name="asian")
@pytest.mark.quick(gpu="vulkan-fp32", name="localvol")
def test_workloads(name, gpu):
    assert_agrees(*CASES[name], gpu, paths=255 if name in ("asian", "heston") else 24, first_path=2**32 + 5)


@pytest.mark.parametrize(("paths", "first_path"), [(1, 0), (255, 2**32 - 100), (1_000_003, 2**63 + 77)])
@pytest.mark.quick(gpu=["vulkan-fp32", "wgpu-fp32"], paths=255)
def test_path_counts(paths, first_path, gpu):
    payoff, inputs = CASES["european"]
    settings = {"paths": paths, "first_path": first_path, "seed": 2**40 + 3}
    assert_agrees(payoff, inputs, gpu, greeks=paths > 1 or gpu["precision"] == "fp64", **settings)
    result, samples = payoff(**inputs, **settings, **gpu), payoff.sample(**inputs, **settings, **gpu)
    np.testing.assert_allclose(samples[-9:], payoff.sample(**inputs, **settings)[-9:], atol=1e-3)
    assert result.value == payoff(**inputs, **settings, **gpu).value == pytest.approx(samples.mean(), rel=1e-6)
    assert paths == 1 or result.stderr == pytest.approx(samples.std(ddof=1) / math.sqrt(paths), rel=1e-5)


@pytest.mark.parametrize("function", language_cases.CASES, ids=lambda function: function.__name__)
@pytest.mark.quick(gpu=["vulkan-fp32", "wgpu-fp32"], function=language_cases.SAMPLE)
def test_the_language(function, gpu):
    assert_agrees(nabla.jit(function), {"x": 1.37, "y": 0.61, "n": 5}, gpu, paths=12)


@pytest.mark.quick(gpu="wgpu-fp32")
def test_a_zero_that_meets_an_infinity(gpu):
    payoff = nabla.jit(test_derivatives.zero_adjoint_meets_infinite_slope)
    assert_agrees(payoff, {"x": 1.5, "y": 0.6}, gpu, paths=12)


@pytest.mark.slow
def test_more_small_arrays_than_a_thread_can_keep(gpu):
    lines = [f"    a{k + 1} = np.cumsum(a{k}[::-1]) * (x / 60)" for k in range(40)]
    source = "\n".join(["def f(x):", "    a0 = nabla.normal(120)", *lines, "    return a40[7]"])
    assert_agrees(nabla.jit(source), {"x": 0.8}, gpu, paths=12)


@pytest.mark.quick(gpu="wgpu-fp32")
def test_checkpoints(gpu, monkeypatch):
    monkeypatch.setattr(
        "nablajit.runtime.compiling.build.Build.tape_bytes", lambda build: build.profile.store_budget + 1
    )
    inputs = {"start": 0.3, "vols": np.array([0.2, 0.3, 0.4]), "steps": 150}
    assert_agrees(nabla.jit(test_derivatives.long_path.__wrapped__), inputs, gpu, paths=5)


@pytest.mark.slow
def test_every_function_at_its_edges(gpu):
    single = gpu["precision"] == "fp32"
    # GPUs may flush subnormal numbers, so in fp32 there are none here.
    edges = (
        [0.0, -0.0, 1, -1, 0.5, 2, -3, 1e-30, 88.5, 89, -110, 1e30, -1e30, math.inf, -math.inf, math.nan]
        if single
        else EDGES
    )
    xs, ys = (grid.ravel() for grid in np.meshgrid(edges, edges))
    calls = [call_of(op, "x", "ys[nabla.path_index()]") for op in FUNCTIONS]
    calls += [
        each.format("x", "ys[nabla.path_index()]") for each in ("min({}, {})", "max({}, {})", "{} / {}", "abs({})")
    ]
    classify = "(r if math.isfinite(r) else 0, math.isnan(r), math.isinf(r) * math.copysign(1, r))"
    payoff = on_each_path(f"np.array([{classify} for r in np.array([{', '.join(calls)}])])")
    found = payoff.sample(xs, ys, paths=len(xs), **gpu)
    expected = payoff.sample(xs, ys, paths=len(xs), target="cpu", precision=gpu["precision"], strict=True)
    for position, call in enumerate(calls):
        tolerance = 1e-4 if single else 1e-10
        np.testing.assert_allclose(
            found[:, position], expected[:, position], rtol=tolerance, atol=tolerance, err_msg=call
        )


@pytest.mark.quick(gpu=["vulkan-fp64", "wgpu-fp32"])
def test_integers_at_their_edges(gpu):
    edges = [1, -1, 2, 7, -7, 46340, -46340, 2**30 - 1, -(2**30)]
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))

    @nabla.jit
    def payoff(xs: list[int], ys: list[int]):
        x, y = xs[nabla.path_index()], ys[nabla.path_index()]
        return [each % 9973 for each in (x + y, x - y, x // y, x % y, x % 46341 * (y % -46340), x >> 3, x & y, abs(x))]

    np.testing.assert_array_equal(
        payoff.sample(a, b, paths=len(a), **gpu), payoff.sample(a, b, paths=len(a), target="cpu")
    )


@pytest.mark.parametrize("body", [list(test_errors.FAILURES)[position] for position in (1, 3, 8, 11, 12, 14)])
@pytest.mark.quick(gpu=["opencl-fp64", "vulkan-fp64", "wgpu-fp32"], body="return x / (z <= 2)")
@pytest.mark.quick(
    gpu=["vulkan-fp64", "wgpu-fp32"], body=[body for body in test_errors.FAILURES if "raise ValueError" in body]
)
def test_failures(body, gpu):
    error, message = test_errors.FAILURES[body]
    payoff = test_errors.from_body("z = abs(nabla.normal())\n" + body)
    with pytest.raises(error, match=message) as expected:
        payoff(2.0, paths=3000, first_path=300, target="cpu", pathwise=True)
    with pytest.raises(error, match=message) as found:
        payoff(2.0, paths=3000, first_path=300, pathwise=True, **gpu)
    assert str(found.value).split("path ")[1][:3] == str(expected.value).split("path ")[1][:3]


@pytest.mark.quick(gpu=["vulkan-fp32", "wgpu-fp32"])
def test_dates_and_totals_keep_fp64(gpu):
    @nabla.jit
    def payoff(period, steps=400):
        time, due, paid = 0, period, 0
        for step in range(steps):
            time += 0.001
            if time >= due:
                due += period
                paid += step + math.floor(time / period) + (math.sqrt(time) % 0.1 < 0.05) + (math.exp(-time) > 0.8)
        return paid + nabla.uniform(), 1000 + 0.001 * nabla.normal(), time

    found, expected = (payoff(0.01, paths=2000, greeks=False, **where) for where in (gpu, {}))
    assert found[0].value == pytest.approx(expected[0].value, abs=0.01)
    assert found[1].stderr == pytest.approx(expected[1].stderr, rel=0.01)
    assert abs(found[1].value - expected[1].value) < 0.1 * expected[1].stderr
    assert found[2].value == pytest.approx(expected[2].value, rel=1e-13)


@pytest.mark.quick(gpu=["vulkan-fp64", "vulkan-fp32", "wgpu-fp32"])
def test_scenarios_and_their_greeks(gpu):
    scenarios = np.random.default_rng(0).normal(size=(700, 3))
    payoff = nabla.jit(lambda rows, weights: np.dot(rows[nabla.path_index()], weights) ** 2)
    assert_agrees(payoff, {"rows": scenarios, "weights": np.array([1.0, 2, 3])}, gpu, paths=700)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name="european")
def test_strict_opencl_samples_have_the_bits_of_the_interpreter(name):
    gpu = {"target": usable("opencl", fp64=True)}
    payoff, inputs = CASES[name]
    settings = dict(inputs, paths=300, first_path=2**40 + 5, strict=True)
    np.testing.assert_array_equal(payoff.sample(**settings, **gpu), payoff.sample(**settings, target="cpu"))


@pytest.mark.quick(gpu=["opencl-fp32", "vulkan-fp32", "wgpu-fp32"])
def test_a_replay_reproduces_a_numerical_error(gpu):
    test_errors.assert_replay_reproduces(**gpu)
