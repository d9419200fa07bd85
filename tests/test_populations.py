"""`nabla.mean`, `quantile` and `expect`: what they compute, and how they go with every other feature."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import norm
from support import assert_close, final, flat, numbers_of

import nablajit as nabla

SMALL = {"paths": 4096, "population": 1024}


def everything(x, y, steps=3):
    """It has each of the three in a loop, and no jump."""
    state, total = x * nabla.normal(), 0.0
    for step in range(steps):
        later = state + y * nabla.normal()
        fit = nabla.expect(np.array([later**2, math.sin(later)]), given=state)
        if step != 1:
            later -= 0.5 * nabla.mean(later * later)
        total += fit[0] * fit[1] + later * nabla.quantile(later, 0.7)
        state = later
    return total, nabla.mean(np.array([total, state]))


payoff = nabla.jit(everything, **SMALL)


def test_the_mean_and_the_quantile_are_numpys_over_consecutive_paths():
    def draws(level):
        x = nabla.normal(2)
        return x, nabla.mean(x), nabla.quantile(x, level), nabla.quantile(x[0], np.array([0, 0.5, 1]))

    x, means, quantiles, extremes = nabla.jit(draws).sample(0.9, paths=2500, population=700, first_path=5)
    for paths in slice(700), slice(700, 1400), slice(1400, 2500):  # the last takes what is left over
        np.testing.assert_allclose(means[paths] - x[paths].mean(axis=0), 0, atol=1e-14)
        np.testing.assert_allclose(quantiles[paths] - np.quantile(x[paths], 0.9, axis=0), 0, atol=1e-14)
        np.testing.assert_allclose(extremes[paths] - np.quantile(x[paths, 0], [0, 0.5, 1]), 0, atol=1e-14)


@pytest.mark.parametrize("sampler", ["philox", "sobol"])
@pytest.mark.slow
def test_plain_python_gives_each_path_the_same(sampler):
    options = {"sampler": sampler, "first_path": 300, "paths": 4000}
    totals, means = payoff.sample(0.8, 0.5, **options)
    for path in 0, 1023, 1024, 3999:
        expected = flat(payoff.replay(0.8, 0.5, path=300 + path, **options))
        np.testing.assert_allclose([totals[path], *means[path]], expected, rtol=1e-9)
    result = payoff(0.8, 0.5, **options)[0]
    assert result.value == pytest.approx(totals.mean())
    np.testing.assert_allclose(result.batches.value.mean(), totals.mean())


@pytest.mark.parametrize("states", [1, 2, 3, 6, 16])
@pytest.mark.slow
def test_greeks_are_the_slopes_of_the_value(states):
    def smooth(x, y):
        state = x * nabla.normal(states) + y
        fit = nabla.expect(np.sin(state.sum()) + y * nabla.normal(), given=state)
        return fit * fit * nabla.mean(state[0] ** 2)

    compiled = nabla.jit(smooth, paths=6000, population=3000)
    for name, (dx, dy) in {"x": (1e-7, 0), "y": (0, 1e-7)}.items():
        up, down = (compiled(0.7 + sign * dx, 0.3 + sign * dy, greeks=False).value for sign in (1, -1))
        assert compiled(0.7, 0.3).greeks[name] == pytest.approx((up - down) / 2e-7, rel=1e-5)


def assert_agrees_with_the_cpu(**options):
    tolerance = 2e-3 if options.get("precision") == "fp32" else 1e-8
    found, expected = (numbers_of(payoff(0.8, 0.5, **each))[:, 0] for each in (options, {}))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.slow
def test_on_a_gpu(gpu):
    assert_agrees_with_the_cpu(**gpu)


@pytest.mark.parametrize("options", [{"target": "cpu"}, {"precision": "fp32"}, {"strict": True}, {"mode": "tangent"}])
@pytest.mark.slow
def test_with_other_options(options):
    assert_agrees_with_the_cpu(**options)


@pytest.mark.parametrize("population", [1024, 8192])
@pytest.mark.slow
def test_the_same_bits_with_any_threads_or_executor(population):
    with ThreadPoolExecutor(3) as pool:
        choices = {"threads": 1}, {"threads": 5}, {"executor": pool}
        first, *others = (numbers_of(payoff(0.8, 0.5, paths=42_000, population=population, **each)) for each in choices)
    np.testing.assert_array_equal(others, [first, first])


@pytest.mark.slow
def test_sweeps_vjp_and_each_paths_greeks():
    single = payoff(0.9, 0.5, first_path=4096)
    sweep = payoff.sweep({"x": [0.8, 0.9]}, y=0.5, independent=True)
    assert sweep[0].greeks["y"][1] == pytest.approx(single[0].greeks["y"])
    assert sweep[0].stderr[1] == pytest.approx(single[0].stderr) and len(sweep[0].sum().batches.value) == 4
    weighted = payoff.vjp((2, [0, -1]), 0.9, 0.5, first_path=4096)
    assert weighted.greeks["x"] == pytest.approx(2 * single[0].greeks["x"] - single[1].greeks["x"][1])
    _, greeks = payoff.sample_greeks(0.9, 0.5, first_path=4096)
    assert greeks["x"][0].mean() == pytest.approx(single[0].greeks["x"])


@nabla.jit
def variance(vol):
    x = math.exp(vol * nabla.normal())
    return (x - nabla.mean(x)) ** 2, nabla.mean(x) ** 2


def test_gammas(fast_target):
    exact = lambda vol: np.array([math.exp(2 * vol**2) - math.exp(vol**2), math.exp(vol**2)])  # noqa: E731
    bends = (exact(0.301) - 2 * exact(0.3) + exact(0.299)) / 1e-6
    for result, bend in zip(variance(0.3, paths=2**18, gammas=["vol"], target=fast_target), bends):
        assert_close(result.gammas["vol"]["vol"], result.gammas_stderr["vol"]["vol"], bend)
        assert result.gammas_stderr["vol"]["vol"] < 0.02 * bend


@pytest.mark.parametrize("sampler", ["philox", "sobol"])
@pytest.mark.quick(sampler="philox")
def test_errors_match_the_spread_over_seeds(sampler):
    runs = np.array([numbers_of(variance(0.3, paths=2**15, seed=seed, sampler=sampler)) for seed in range(100)])
    ratios = np.sqrt(np.mean(runs[..., 1] ** 2, axis=0)) / runs[..., 0].std(axis=0, ddof=1)
    assert np.all(abs(ratios - 1) < 0.25), ratios


def test_one_population_has_no_errors_and_results_still_combine():
    alone = variance(0.3, paths=5000, population=5000)[0]
    assert math.isnan(alone.stderr) and math.isnan(alone.greeks_stderr["vol"]) and alone.value > 0
    base = pickle.loads(pickle.dumps(variance(0.3, paths=2**14)[0]))
    assert (variance(0.301, paths=2**14)[0] - base).stderr < base.stderr / 50
    with pytest.warns(nabla.NablaWarning, match="share draws but not their populations"):
        base - nabla.jit(lambda: nabla.normal() ** 2, paths=2**14)()
    assert variance(0.3, tolerance=5e-4, greeks=False)[1].stderr <= 5e-4


@pytest.mark.slow
def test_a_jump_before_the_calls_reaches_the_greeks_through_them(fast_target):
    def digital(spot):
        half = spot * math.exp(0.1 * nabla.normal())
        pays = 1.0 if half * math.exp(0.1 * nabla.normal()) > 100 else 0.0
        lifted = nabla.uniform() + (0.5 if half > 100 else 0)
        return nabla.mean(pays) ** 2, nabla.expect(pays, given=half) * half, nabla.quantile(lifted, 0.3)

    def exact(spot):
        level = math.log(spot / 100)
        high = norm.cdf(level / 0.1)
        lifted = 0.3 / (1 - high) if 0.5 * (1 - high) > 0.3 else 0.3 + 0.5 * high
        return np.array(
            [norm.cdf(level / 0.02**0.5) ** 2, spot * math.exp(0.005) * norm.cdf((level + 0.01) / 0.02**0.5), lifted]
        )

    results = nabla.jit(digital, paths=2**19, target=fast_target)(102.0)
    for result, value, delta in zip(results, exact(102), (exact(102.01) - exact(101.99)) / 0.02):
        assert_close(result.value, result.stderr, value)
        assert_close(result.greeks["spot"], result.greeks_stderr["spot"], delta)
        assert result.greeks_stderr["spot"] < 0.03 * delta


@pytest.mark.slow
def test_a_jump_at_a_mean_moves_later_means():
    def contagion(shift):
        """Those who fall below a level make the others likelier to fail."""
        x = shift + nabla.normal()
        fallen = nabla.mean(1.0 if x < 0 else 0.0)
        return nabla.mean(1.0 if nabla.normal() < fallen else 0.0)

    exact = lambda shift: norm.cdf(norm.cdf(-shift))  # noqa: E731
    result = nabla.jit(contagion, paths=2**19)(0.5)
    assert_close(result.greeks["shift"], result.greeks_stderr["shift"], (exact(0.501) - exact(0.499)) / 0.002)
    assert result.greeks_stderr["shift"] < 0.01


@pytest.mark.slow
def test_rounded_fixings():
    result = nabla.jit(lambda spot: nabla.mean(round(final(spot), 2)) ** 2, paths=2**16)(100.0)
    assert_close(result.greeks["spot"], result.greeks_stderr["spot"], 200)


def test_a_loop_that_runs_until_a_mean_settles():
    def shifted(target):
        x, shift, miss = nabla.normal(), 0.0, 1.0
        while abs(miss) > 1e-10:
            miss = nabla.mean(math.exp(x + shift)) / target - 1
            shift -= miss / (1 + miss)
        return shift

    result = nabla.jit(shifted, pathwise=True, **SMALL)(2.0)
    assert_close(result.value, result.stderr, math.log(2) - 0.5)
    assert result.greeks["target"] == pytest.approx(0.5)


@pytest.mark.parametrize("precision", ["fp64", "fp32"])
@pytest.mark.slow
def test_a_state_that_is_constant_repeated_collinear_or_a_flag(precision):
    def fits(spot):
        x, flag = nabla.normal(), nabla.uniform() < 0.3
        y = spot * (1 + x) + 2 * flag
        return (
            y, x, flag, nabla.expect(y, spot), nabla.expect(y, flag), nabla.expect(y, (x, flag)),
            nabla.expect(y - 2 * flag, (x, x)), nabla.expect(y, (x, 2 * x + 1, flag, spot)),
        )  # fmt: skip

    compiled = nabla.jit(fits, paths=3000, population=3000, precision=precision)
    y, x, flag, *found = compiled.sample(1.1)
    by_flag = np.where(flag, y[flag == 1].mean(), y[flag == 0].mean())
    for fit, expected in zip(found, [np.full(3000, y.mean()), by_flag, y, y - 2 * flag, y]):
        np.testing.assert_allclose(fit, expected, atol=1e-7 if precision == "fp64" else 3e-3)
    for result in tuple(compiled(1.1, pathwise=True))[3:]:
        assert result.greeks["spot"] == pytest.approx(1 + x.mean(), rel=1e-3)


@pytest.mark.slow
def test_the_quantile_of_an_atom_and_of_given_scenarios():
    exposure = nabla.jit(lambda x: nabla.quantile(max(x + nabla.normal(), 0), np.array([0.3, 0.7])), paths=2**16)(0.0)
    np.testing.assert_allclose(exposure.greeks["x"], [0, 1], atol=1e-9)
    assert exposure.value[0] == 0
    moves = np.random.default_rng(1).normal(size=2000)
    at_risk = nabla.jit(lambda size, moves: nabla.quantile(size * moves[nabla.path_index()], 0.95))
    result = at_risk(3.0, moves, paths=2000, population=2000)
    assert result.value == pytest.approx(3 * np.quantile(moves, 0.95)) and result.greeks[
        "moves"
    ].sum() == pytest.approx(3)


@pytest.mark.parametrize(
    "body",
    [
        "if nabla.normal() > x:\n        return nabla.mean(x)\n    return 0",
        "while nabla.normal() < 1:\n        x += nabla.mean(x)\n    return x",
        "return sum(nabla.quantile(x, 0.5) for _ in range(nabla.poisson(2)))",
    ],
)
def test_every_path_must_reach_a_call_equally_often(body):
    with pytest.raises(nabla.CompileError, match=r"the same number of times(.|\n)*nabla\.(mean|quantile)"):
        nabla.jit(f"def f(x):\n    {body}")(1.0)


@pytest.mark.parametrize(
    ("expression", "kind", "words"),
    [
        ("nabla.expect(x, nabla.normal(17))", nabla.CompileError, "up to 16"),
        ("nabla.mean('a')", nabla.CompileError, "number"),
        ("nabla.mean(x) * nabla.exercise(x, x)", nabla.CompileError, "nabla.expect"),
        ("nabla.quantile(nabla.normal(), 95)", ValueError, "between 0 and 1"),
        ("nabla.quantile(x, nabla.uniform())", ValueError, "same on every path"),
        ("nabla.mean(np.log(nabla.normal() + 3))", nabla.NumericalError, r"on path \d+, because log\(-"),
        ("nabla.mean([1.0, 2.0][int(3 * nabla.uniform())])", IndexError, "on path"),
    ],
)
def test_mistakes(expression, kind, words):
    with pytest.raises(kind, match=words):
        nabla.jit(f"def f(x):\n    return {expression}", greeks=False, **SMALL)(1.0)


@pytest.mark.slow
def test_a_state_too_small_for_the_greeks_in_fp32():
    tiny = nabla.jit("def f(x):\n    z = nabla.normal()\n    return nabla.expect(z * z, given=x * z) ** 2", **SMALL)
    with pytest.raises(nabla.NumericalError, match="a call across paths has overflowed"):
        tiny(1e-15, precision="fp32")


@nabla.jit(greeks=False, **SMALL)
def stepping_out(last):
    """The launch in which it fails has already moved its paths on, so they would not fail there again."""
    place, total = nabla.uniform(), 0.0
    for _ in range(5):
        total += nabla.mean([1.0, 2.0][int(place)] + total)
        place = place + 1 if place < last else place - 1
    return total


@pytest.mark.slow
def test_a_failure_after_a_meeting_on_a_gpu(gpu):
    assert math.isfinite(stepping_out(1.0, **gpu).value)
    with pytest.raises(IndexError, match=r"on path \d+(.|\n)*int\(place\)"):
        stepping_out(2.0, **gpu)


def test_a_population_that_is_too_small_or_too_large():
    with pytest.warns(nabla.NablaWarning, match=r"too small for this (regression|quantile)(.|\n)*nabla\.") as caught:
        payoff(0.8, 0.5, paths=320, population=None, greeks=False)
    assert len(caught) == 2

    def wide(x):
        path = x * nabla.normal(100_000)
        return nabla.mean(path[int(nabla.mean(path[0]) > 0)])

    with pytest.raises(nabla.DeviceError, match="population=4096"):
        nabla.jit(wide, greeks=False)(1.0)
    with pytest.raises(nabla.NablaError, match="outside a payoff"):
        nabla.mean(1.0)


@pytest.mark.slow
def test_it_can_be_inspected_and_validated():
    assert (
        "meet" in payoff.inspect(0.8, 0.5).ir("simplify")
        and "run_paths" in payoff.inspect(0.8, 0.5, target="cuda").source
    )
    assert variance.validate(0.3, paths=2**14).passed
