"""The benchmark workloads against their known answers, and the promises of reproducibility."""

import numpy as np
import pytest
from support import flat, load_data
from workloads import CASES

KNOWN = load_data("known_answers.json")
SETTINGS = {"paths": KNOWN["paths"], "seed": KNOWN["seed"], "pathwise": True}
SCALAR = ["european", "asian", "barrier", "heston"]


def summed(result, name, table="greeks"):
    greek = getattr(result, table)[name]
    return np.sum(greek) - (np.trace(greek) if name == "correlation" else 0)


def every_number(result):
    return np.concatenate([flat((result.value, result.stderr)), flat(result.greeks), flat(result.greeks_stderr)])


@pytest.mark.parametrize(
    ("name", "mode"),
    [*((name, "auto") for name in CASES), *((name, mode) for name in SCALAR for mode in ("adjoint", "tangent"))],
)
@pytest.mark.quick(name=[*SCALAR, "localvol"])
def test_known_answers(name, mode, target):
    payoff, inputs = CASES[name]
    result = payoff(**inputs, **SETTINGS, target=target, mode=mode)
    assert result.value == pytest.approx(KNOWN[name]["value"], rel=1e-12)
    assert result.stderr == pytest.approx(KNOWN[name]["stderr"], rel=1e-12)
    assert set(result.greeks) == set(KNOWN[name]["greeks"])
    for input_name, greek in KNOWN[name]["greeks"].items():
        assert summed(result, input_name) == pytest.approx(greek, rel=1e-5, abs=1e-5)
    assert (result.paths, result.seed, result.device, result.precision) == (200, 42, f"{target}:0", "fp64")


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name=["asian", "heston"])
@pytest.mark.quick(name="localvol", target="cpu-jit", strict=False)
def test_fp32_is_close(name, strict, target):
    payoff, inputs = CASES[name]
    result = payoff(**inputs, **SETTINGS, target=target, precision="fp32", strict=strict)
    assert result.value == pytest.approx(KNOWN[name]["value"], rel=1e-4)
    for input_name, greek in KNOWN[name]["greeks"].items():
        allowed = 1e-4 * max(1, abs(greek)) + np.linalg.norm(result.greeks_stderr[input_name])
        assert abs(summed(result, input_name) - greek) < allowed


@pytest.mark.parametrize("precision", ["fp64", "fp32"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name=["european", "asian", "heston"])
def test_strict_jit_has_the_bits_of_the_interpreter(name, precision):
    payoff, inputs = CASES[name]
    paths = 140_001 if name == "european" else 600
    settings = dict(inputs, paths=paths, first_path=77, strict=True, precision=precision, pathwise=True)
    compiled, interpreted = (every_number(payoff(**settings, target=target)) for target in ("cpu-jit", "cpu"))
    np.testing.assert_array_equal(compiled, interpreted)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name=["european", "asian", "heston"])
def test_strict_samples_have_the_same_bits_everywhere(name, fast_target):
    payoff, inputs = CASES[name]
    settings = dict(inputs, paths=300, first_path=2**40 + 5, seed=2**63 + 1, strict=True)
    np.testing.assert_array_equal(
        payoff.sample(**settings, target=fast_target), payoff.sample(**settings, target="cpu")
    )


@pytest.mark.parametrize(("name", "paths"), [("european", 3_000_017), ("asian", 140_000), ("localvol", 70_000)])
def test_any_thread_count_gives_the_same_bits(name, paths):
    payoff, inputs = CASES[name]
    runs = [every_number(payoff(**inputs, paths=paths, threads=threads, pathwise=True)) for threads in (1, 2, 7, 64)]
    for run in runs[1:]:
        np.testing.assert_array_equal(run, runs[0])


@pytest.mark.parametrize("paths", [1, 255, 1_000_003, 40_000_001])
@pytest.mark.quick(paths=[1, 255, 1_000_003])
def test_a_target_repeats_its_bits_and_agrees_with_its_samples(paths, fast_target):
    payoff, inputs = CASES["european"]
    settings = dict(inputs, paths=paths, first_path=2**32 - 100, target=fast_target)
    result, samples = payoff(**settings), payoff.sample(**settings)
    np.testing.assert_array_equal(every_number(result), every_number(payoff(**settings)))
    assert result.value == pytest.approx(samples.mean(), rel=1e-12)
    assert samples[-1] == pytest.approx(payoff.replay(**inputs, path=2**32 - 101 + paths), rel=1e-12)
    if paths > 1:
        assert result.stderr == pytest.approx(samples.std(ddof=1) / np.sqrt(paths), rel=1e-10)
    else:
        assert np.isnan(result.stderr) and np.isnan(result.greeks_stderr["spot"])


@pytest.mark.parametrize("name", CASES)
def test_cuda_agrees_with_the_cpu_on_many_paths(name, cuda):
    payoff, inputs = CASES[name]
    on_gpu, on_cpu = (
        every_number(payoff(**inputs, paths=300_007, pathwise=True, target=each)) for each in (cuda, "cpu-jit")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-10, atol=1e-10)
