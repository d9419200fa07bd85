"""Listing and choosing devices, resident arrays, plug-ins, and what a driver can get wrong."""

import gc
import math
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import missing, usable
from support import ROOT
from workloads import CASES

import nablajit as nabla
from nablajit.ir.interpreter import Interpreter
from nablajit.ir.maths import soft_double
from nablajit.ir.maths.soft_double import Bits
from nablajit.ir.nodes import F64, INT, WORD, Buffer, Function, Space, constant
from nablajit.ir.ops import CONVERT, LOAD, PATH_LOW
from nablajit.passes.lower.emulate_fp64 import _EMULATED
from nablajit.passes.optimise.fold import Folder
from nablajit.runtime.target import find_target

european, MARKET = CASES["european"]


def test_every_listed_device_computes():
    found = nabla.devices()
    assert [each.id for each in found[:2]] == ["cpu:0", "cpu-jit:0"]
    expected = european(**MARKET, paths=100).value
    for device in found:
        assert device.kind in ("cpu", "gpu") and device.name and device.driver and device.id.startswith(device.target)
        result = european(**MARKET, paths=100, target=device.id, precision="fp64" if device.fp64 else "fp32")
        assert (result.device, result.value) == (device.id, pytest.approx(expected, rel=1e-4))


def test_auto_prefers_a_gpu_and_never_a_software_driver(monkeypatch):
    monkeypatch.setenv("NABLAJIT_TARGET", "auto")
    gpus = [each.id for each in nabla.devices() if each.kind == "gpu" and each.fp64]
    assert european(**MARKET, paths=10).device == [*gpus, "cpu-jit:0"][0]


def test_what_is_missing_is_named(gpu_target):
    with pytest.raises(nabla.DeviceError, match=f'no "{gpu_target}:9".*"{gpu_target}:0"'):
        european(**MARKET, target=f"{gpu_target}:9", precision="fp32")


def test_a_target_without_fp64_says_so():
    with pytest.raises(nabla.DeviceError, match='precision="fp32"'):
        european(**MARKET, target=usable("wgpu"))


def run_script(text, **environment):
    script = "import sys, nablajit as nabla\n" + text
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, cwd=ROOT
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "module"), [("opencl", "pyopencl"), ("vulkan", "vulkan"), ("wgpu", "wgpu"), ("rocm", "cupy")]
)
@pytest.mark.quick(name="vulkan")
def test_a_missing_package_says_what_to_install(name, module):
    call = f"nabla.jit(lambda x: x)(1, target={name!r}, precision='fp32')"
    assert "Install" in run_script(f"sys.modules[{module!r}] = None\n{call}").partition("DeviceError")[2]


@nabla.jit(precision="fp32", paths=500)
def from_rows(rows, weights):
    return np.dot(rows[nabla.path_index()], weights) * np.sum(weights)


@pytest.mark.quick(gpu_target="vulkan")
def test_resident_arrays_are_not_sent_again(gpu_target, monkeypatch):
    rows, weights = np.random.default_rng(0).normal(size=(500, 4)), np.arange(4.0)
    resident, expected = nabla.array(rows, gpu_target), from_rows(rows, weights)
    assert (resident.device, resident.shape) == (f"{gpu_target}:0", (500, 4))
    result = from_rows(resident, nabla.array(weights, "cpu-jit").on(gpu_target))
    assert (result.device, result.value) == (resident.device, pytest.approx(expected.value, rel=1e-4))
    np.testing.assert_allclose(result.greeks["rows"], expected.greeks["rows"], rtol=1e-4)
    driver, sent = find_target(gpu_target).driver(0), []
    monkeypatch.setattr(
        driver, "write", lambda *given, write=driver.write: sent.append(given[2].nbytes) or write(*given)
    )
    assert from_rows(resident, weights).value == result.value and 0 < sum(sent) < rows.nbytes / 8
    np.testing.assert_array_equal(resident.numpy(), rows)
    assert from_rows.replay(resident, weights, path=3) == pytest.approx(rows[3] @ weights * 6)
    with pytest.raises(nabla.DeviceError, match=f'`rows` is on "{gpu_target}:0"'):
        from_rows(resident, weights, target="cpu-jit")
    with pytest.raises(nabla.NumericalError, match="input `rows`"):
        from_rows(nabla.array(rows * np.nan, gpu_target), weights)


def test_a_cupy_array_counts_as_resident(cuda):
    import cupy

    rows, weights = np.random.default_rng(0).normal(size=(500, 4)), np.arange(4.0)
    result = from_rows(cupy.asarray(rows), weights)
    assert (result.device, result.value) == ("cuda:0", pytest.approx(from_rows(rows, weights).value, rel=1e-4))


def test_calls_leave_no_buffer_behind(gpu_target, monkeypatch):
    settings = dict(MARKET, paths=3, target=gpu_target, precision="fp32")
    driver, alive = find_target(gpu_target).driver(0), []

    def allocate(size, original=driver.allocate):
        alive.append(buffer := original(size))
        return buffer

    european(**settings)  # the driver keeps its scratch memory
    monkeypatch.setattr(driver, "allocate", allocate)
    for _ in range(30):
        european(**settings)
    gc.collect()
    alive.append(object())  # nothing but the list refers to this one
    assert len(alive) > 100 and len(set(map(sys.getrefcount, alive))) == 1


@pytest.mark.parametrize("name", ["vulkan", "wgpu"])
def test_a_driver_that_cuts_loops_short_gives_no_number(name):
    payoff = nabla.jit(lambda n: sum(math.floor(nabla.uniform()) + 1 for _ in range(n)), paths=2, precision="fp32")
    assert payoff(20_000, target=usable(name)).value == 20_000
    try:
        assert payoff(400_000, target=name).value == 400_000
    except nabla.DeviceError as error:
        assert "65,535" in str(error) and find_target(name).devices()[0].kind == "cpu"


def test_a_driver_that_loses_work_gives_no_number(gpu_target, monkeypatch):
    for method in ("run_tiles", "add_rows"):
        with monkeypatch.context() as patch, pytest.raises(nabla.DeviceError, match="paths"):
            patch.setattr(find_target(gpu_target).driver(0), method, lambda *_: None)
            european(**MARKET, paths=3, target=gpu_target, precision="fp32")


@pytest.mark.slow
def test_a_plug_in_adds_a_target(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "examples/plugin", source)
    done = subprocess.run(
        [sys.executable, "-m", "pip", "install", "--target", site, source], capture_output=True, text=True
    )
    if done.returncode:
        missing(f"pip could not build the example: {done.stderr}")
    script = """from nablajit_counting import COUNTING
payoff = nabla.jit("def f(x): return math.exp(x * nabla.normal())")
ours, theirs = (payoff(0.3, paths=9, target=each) for each in ("cpu", "counting"))
same = abs(ours.greeks["x"] - theirs.greeks["x"]) < 1e-12
print(nabla.devices()[-1].id, theirs.device, same, COUNTING.counts["sqrt"])"""
    assert "counting:0 counting:0 True 9" in run_script(script, PYTHONPATH=str(site))


def emulated(function, arity, xs, ys):
    """Run a function of word pairs on the interpreter, and return its result as NumPy's type."""
    builder = Folder()
    inputs = [Buffer(WORD, name, Space.INPUT, constant(2 * len(xs), INT)) for name in "xy"]
    output = Buffer(F64, "out", Space.OUTPUT, constant(2, INT))
    with builder.activated():
        index = CONVERT(PATH_LOW(), type=INT) * 2
        result = function(*(Bits(LOAD(each, index + 1), LOAD(each, index)) for each in inputs[:arity]))
        for position, part in enumerate((result.low, result.high) if isinstance(result, Bits) else (result,)):
            builder.store(output, position, builder.convert(part, F64))
    arguments = {"x": xs.view(np.uint32), "y": ys.view(np.uint32), "out": np.zeros((len(xs), 2))}
    Interpreter(arguments, 0, 0, len(xs)).run(Function("f", [*inputs, output], builder.block))
    return (
        arguments["out"].astype(np.uint32).view(np.float64)[:, 0]
        if isinstance(result, Bits)
        else arguments["out"][:, 0]
    )


def test_emulated_fp64_has_the_bits_of_ieee():
    generator = np.random.default_rng(0)
    edges = [
        0.0,
        -0.0,
        1,
        -1,
        0.1,
        0.5,
        1.5,
        2.5,
        -2.5,
        3,
        2.0**52,
        1e308,
        -1e308,
        1 - 2.0**-53,
        math.inf,
        -math.inf,
        math.nan,
    ]
    xs, ys = (
        np.concatenate(
            [
                grid.ravel(),
                generator.normal(size=4000) * 10.0 ** generator.integers(-9, 9, 4000),
                generator.integers(-99, 99, 999) / 10,
            ]
        )
        for grid in np.meshgrid(edges, edges)
    )
    for op, function in _EMULATED.items():
        if op.name not in ("select", "power_of_two", "exponent", "mantissa"):
            arity = len(op.signature) - 2
            with np.errstate(all="ignore"):
                expected = op.evaluate(*(xs, ys)[:arity]).astype(float)
            expected[abs(expected) < 2.3e-308] *= 0
            found = emulated(function, arity, xs, ys)
            np.testing.assert_array_equal(found, expected, err_msg=op.name)
            np.testing.assert_array_equal(
                np.signbit(found[found == 0]), np.signbit(expected[found == 0]), err_msg=op.name
            )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(emulated(soft_double.to_single, 1, xs, ys), xs.astype(np.float32))
    small = xs[abs(xs) < 2e9]
    round_trip = emulated(lambda x: soft_double.from_integer(soft_double.to_integer(x)), 1, small, small)
    np.testing.assert_array_equal(round_trip, np.trunc(small))


def test_a_swap_at_a_loops_counter(gpu):
    @nabla.jit
    def payoff(x):
        z = x * nabla.normal(3)
        for last in range(2, 0, -1):
            for i in range(last):
                if z[i] > z[i + 1]:
                    z[i], z[i + 1] = z[i + 1], z[i]
        return z

    expected = [payoff.replay(1.0, path=path) for path in range(16)]
    np.testing.assert_allclose(payoff.sample(1.0, paths=16, **gpu), expected, atol=1e-4)


def clamps(top: int):
    """NVIDIA's assembler fuses each of these, unless `part_clamps` stops it, and then compares wrongly."""
    drawn = int(5 * nabla.uniform()) - 1
    by_branches = drawn
    if by_branches > 2:
        by_branches = 2
    if by_branches < 0:
        by_branches = 0
    clamped = [max(min(drawn, 2), 0), max(min(drawn, top), 0), by_branches]
    return [7 if each == bound else 4 if each == 1 else 1 for each, bound in zip(clamped, (2, top, 2))]


@pytest.mark.slow
def test_a_clamped_integer_compares_as_in_python(gpu):
    payoff = nabla.jit(clamps)
    expected = [payoff.replay(2, path=path) for path in range(40)]
    np.testing.assert_array_equal(payoff.sample(2, paths=40, **gpu), expected)
