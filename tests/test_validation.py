"""`.validate()` passes what is right, and fails what is planted wrong. And the warning about error bars."""

import json
import math
from typing import NamedTuple

import numpy as np
import pytest
from workloads import CASES

import nablajit as nabla
from nablajit.ir import functions
from nablajit.runtime.backends.cpu import CPU_JIT

european, MARKET = CASES["european"]
heston, HESTON = CASES["heston"]


def failed(report):
    checks = report.to_dict()["checks"]
    assert report.passed == bool(report) == all(check["outcome"] != "failed" for check in checks)
    return [(check["section"], check["subject"]) for check in checks if check["outcome"] == "failed"]


@pytest.fixture
def plant():
    """Changes a field of an op for one test."""
    changed = []

    def change(op, field, value):
        changed.append((op, field, getattr(op, field)))
        object.__setattr__(op, field, value)

    yield change
    for op, field, value in changed:
        object.__setattr__(op, field, value)


def test_a_report_covers_every_device_and_every_greek():
    report = european.validate(**MARKET)
    found = json.loads(report.to_json())
    assert report.passed and found == report.to_dict() and found["versions"]["numpy"] == np.__version__
    subjects = [check["subject"] for check in found["checks"]]
    for device in nabla.devices()[1:]:
        assert sum(subject.startswith(device.id) for subject in subjects) == 2
        assert all(device.driver in text for text in (report.html(), " ".join(str(report).split())))
    assert {f"d value/d {name}" for name in MARKET} <= set(subjects)
    assert {each.target for each in nabla.devices()} | set(found["unusable_targets"]) >= {"cuda", "rocm", "wgpu"}
    assert str(report).startswith("Validation of european: PASSED")


class Legs(NamedTuple):
    digital: float
    strip: np.ndarray


def jumps_and_outputs(spot, level, strikes, unused=3.0):
    s = spot * math.exp(0.2 * nabla.normal())
    return Legs(1 if s > level else 0, np.maximum(s - strikes, 0))


def at_edges(mean, rho, cap):
    return nabla.poisson(mean) + min(math.sqrt(1 - rho**2) * nabla.normal(), cap)


def own_rows(rows, weights):
    return np.tanh(np.dot(rows[nabla.path_index()], weights))


@pytest.mark.parametrize(
    ("function", "arguments", "paths"),
    [
        (jumps_and_outputs, (100, 105, np.array([90.0, 100.0])), 50_000),
        (at_edges, (0.0, 0.5, math.inf), 50_000),
        (own_rows, (np.random.default_rng(0).normal(size=(700, 2)), [0.3, 0.4]), 700),
        (lambda x: max(x, 2.0) ** 2, (2.0,), None),
        (CASES["localvol"][0].__wrapped__, (*CASES["localvol"][1].values(), 36), 5000),
    ],
    ids=["jumps", "edges", "rows", "kink", "surface"],
)
@pytest.mark.quick(function=[jumps_and_outputs, at_edges])
def test_what_is_right_passes(function, arguments, paths, only_the_cpu):
    assert failed(nabla.jit(function).validate(*arguments, paths=paths)) == []


def test_a_planted_wrong_derivative_fails(plant, only_the_cpu):
    plant(functions.TANH, "partials", (lambda x, result: 1.001 * (1 - result * result),))
    payoff = nabla.jit(lambda x, y, table: math.tanh(x + table[37] + nabla.normal()) + y * table.sum())
    found = failed(payoff.validate(0.3, 0.01, np.full(100, 0.1), paths=5000))
    assert found == [("bumps", "d value/d x"), *(("bumps", f"d value/d table, random direction {k}") for k in "1234")]


def test_a_missing_jump_term_fails(only_the_cpu):
    report = nabla.jit(lambda level: float(nabla.normal() > level)).validate(0.5, pathwise=True)
    assert failed(report) == [("bumps", "d value/d level")] and "pathwise=True leaves out" in report.to_json()
    assert "FAILED" in str(report) and 'class="failed"' in report.html()


def test_a_planted_wrong_target_fails(monkeypatch, only_the_cpu):
    def wrong_load(kernel, options, device, load=CPU_JIT.load):
        kernel.source = kernel.source.replace("0x3FE8000000000000", "0x3FE8000010000000")  # 0.75, out by 4e-8
        return load(kernel, options, device)

    monkeypatch.setattr(CPU_JIT, "load", wrong_load)
    report = nabla.jit(lambda x: (x + nabla.uniform()) * 0.75).validate(1.0, paths=1000)
    assert failed(report) == [("targets", "cpu-jit:0 fp64: value"), ("targets", "cpu-jit:0 fp64: d value/d x")]


def test_a_planted_difference_from_python_fails(plant, only_the_cpu):
    plant(functions.ATAN, "evaluate", np.tanh)
    assert failed(nabla.jit(lambda: math.atan(nabla.normal())).validate(paths=99))[0][0] == "python"


@pytest.mark.parametrize("seed", range(3))
def test_a_broken_feller_condition_warns(seed, fast_target):
    settings = HESTON | {"paths": 50_000, "seed": seed, "target": fast_target}
    with pytest.warns(nabla.NablaWarning, match="a few paths carry") as caught:
        heston(**settings | {"xi": 0.5})
    assert "xi" in str(caught[0].message) and "spot" not in str(caught[0].message) and caught[0].filename == __file__
    assert heston(**settings).greeks_stderr["xi"] > 0  # and with xi=0.2 any warning is an error


def test_a_small_run_warns_when_its_error_bars_are_read():
    result = nabla.jit(lambda x: x * (nabla.path_index() == 7))(1.0, paths=1000)
    assert result.greeks["x"] == 0.001
    with pytest.warns(nabla.NablaWarning, match="Greeks by x cannot be trusted"):
        assert result.greeks_stderr["x"] > 0
