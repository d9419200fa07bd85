"""Scrambled Sobol points: their values, their errors, and the draws that they leave to Philox."""

import math

import numpy as np
import pytest
from scipy import stats
from support import assert_greeks, assert_matches_python, replayed, sampled, slopes_of

import nablajit as nabla
from nablajit import quant

MARKET = {"spot": 100, "strike": 100, "vol": 0.2, "rate": 0.03}


@nabla.jit(sampler="sobol")
def geometric(spot, strike, vol, rate, steps):
    x = total = 0.0
    for _ in range(steps):
        x += (rate - vol**2 / 2) / steps + vol * math.sqrt(1 / steps) * nabla.normal()
        total += x
    return math.exp(-rate) * max(spot * math.exp(total / steps) - strike, 0)


def geometric_price(spot, strike, vol, rate, steps):
    mean = math.log(spot / strike) + (rate - vol**2 / 2) * (steps + 1) / (2 * steps)
    spread = vol * math.sqrt((steps + 1) * (2 * steps + 1) / 6) / steps
    above = math.exp(mean + spread**2 / 2) * stats.norm.cdf(mean / spread + spread) - stats.norm.cdf(mean / spread)
    return math.exp(-rate) * strike * above


@pytest.mark.parametrize("paths", [4096, 5000])
@pytest.mark.parametrize("steps", [1, 33, 504])
@pytest.mark.quick(steps=[1, 33])
def test_errors_are_honest_over_many_seeds(steps, paths):
    results = [geometric(**MARKET, steps=steps, paths=paths, seed=seed) for seed in range(200)]
    expected = slopes_of(lambda **market: geometric_price(**market, steps=steps), MARKET)
    scores = [[(each.value - geometric_price(**MARKET, steps=steps)) / each.stderr for each in results]]
    scores += [[(each.greeks[name] - expected[name]) / each.greeks_stderr[name] for each in results] for name in MARKET]
    # Both bounds are four standard errors of 200 normal scores.
    assert abs(np.mean(scores, axis=1)).max() < 0.28 and abs(np.std(scores, axis=1) - 1).max() < 0.2


def test_the_bridge_removes_most_of_the_variance(fast_target):
    ours, plain = (
        geometric(**MARKET, steps=252, paths=2**18, sampler=each, target=fast_target) for each in ("sobol", "philox")
    )
    assert (plain.stderr / ours.stderr) ** 2 > 200


@nabla.jit(sampler="sobol")
def two_ways(vol, dates, inner):
    """Factors as arrays and as scalars, in nested loops."""
    x, y = np.zeros(3), 0.0
    for _ in range(dates):
        for _ in range(inner):
            x += vol * nabla.normal(3)
            y += vol * nabla.normal()
    return np.sin(x).sum() + math.sin(y)


def test_each_factor_has_a_bridge_of_its_own():
    ours, plain = (two_ways(0.1, 8, 8, paths=2**18, sampler=each) for each in ("sobol", "philox"))
    assert abs(ours.value) < 4 * ours.stderr and (plain.stderr / ours.stderr) ** 2 > 1000


def test_a_batch_is_a_scrambled_net():
    """Its first 256 points put one in each cell of a 16 by 16 grid, as Sobol's first two dimensions do."""
    points = nabla.jit(lambda: nabla.uniform(2), sampler="sobol").sample(paths=256 * 256)
    for batch in points[0::256], points[77::256]:
        assert len(np.unique(np.floor(16 * batch) @ [16, 1])) == 256
    assert stats.kstest(points[:256, 0], "uniform").pvalue > 1e-4


def test_bridged_normals_are_independent():
    draws = nabla.jit(lambda: np.array([nabla.normal() for _ in range(11)]), sampler="sobol").sample(paths=2**16)
    np.testing.assert_allclose(np.cov(draws.T), np.eye(11), atol=4 * math.sqrt(2 / 2**16))


def irregular(mean, size, steps):
    total = 0.0
    for _ in range(steps):
        total += size * nabla.normal()
        for _ in range(nabla.poisson(mean)):
            total += size * nabla.normal()
        if nabla.uniform() < 0.1:
            break
    return total**2


def test_draws_that_depend_on_the_path_stay_right():
    payoff, inputs = nabla.jit(irregular, sampler="sobol"), {"mean": 0.7, "size": 0.5, "steps": 5}
    result = payoff(**inputs, paths=200_000, greeks=["size"])
    assert abs(result.value - 1.7 * 0.25 * (1 - 0.9**5) / 0.1) < 4 * result.stderr
    assert_matches_python(payoff, inputs, modes=())


def test_a_replay_has_the_same_point(target):
    assert_matches_python(geometric, MARKET | {"steps": 7}, target=target)
    far = 2**39 + 12345
    found = geometric.sample(**MARKET | {"strike": 0}, steps=7, paths=1, first_path=far, target=target)
    assert found[0] == pytest.approx(geometric.replay(**MARKET | {"strike": 0}, steps=7, path=far), rel=1e-10)


@pytest.mark.quick(gpu="vulkan-fp64")
def test_every_target_has_the_same_points(gpu):
    payoff, inputs = nabla.jit(irregular, sampler="sobol"), {"mean": 0.7, "size": 0.5, "steps": 3}
    tolerance = 1e-10 if gpu["precision"] == "fp64" else 1e-4
    np.testing.assert_allclose(sampled(payoff, inputs, 40, **gpu), replayed(payoff, inputs, 40), tolerance, tolerance)
    found, expected = (geometric(**MARKET, steps=9, paths=20_000, **options) for options in (gpu, {}))
    assert found.value == pytest.approx(expected.value, rel=tolerance)
    assert found.greeks["vol"] == pytest.approx(expected.greeks["vol"], rel=10 * tolerance)


def test_strict_bits():
    slow, fast = (geometric(**MARKET, steps=5, paths=600, strict=True, target=each) for each in ("cpu", "cpu-jit"))
    assert (slow.value, slow.greeks) == (fast.value, fast.greeks)


def test_jumps_and_gammas(fast_target):
    def digital(spot, vol):
        x = 0.0
        for _ in range(4):
            x += vol * nabla.normal() / 2
        return 1.0 if spot * math.exp(x) > 100 else 0.0

    def price(spot, vol):
        return stats.norm.cdf(math.log(spot / 100) / vol)

    inputs = {"spot": 110, "vol": 0.2}
    assert_greeks(nabla.jit(digital)(**inputs, sampler="sobol", target=fast_target), slopes_of(price, inputs))
    found = geometric(**MARKET, steps=1, gammas=["spot"], target=fast_target).gammas["spot"]["spot"]
    assert found == pytest.approx(stats.norm.pdf(0.25) / 20, rel=0.005)


def test_a_library_product_gains_too():
    inputs = quant.BlackScholes(0.2), quant.EquityMarket(100, 0.03), 100, 1
    ours, plain = (quant.asian(*inputs, dates=32, sampler=each, paths=2**17) for each in ("sobol", "philox"))
    assert abs(ours.value - plain.value) < 4 * plain.stderr and (plain.stderr / ours.stderr) ** 2 > 100


def test_limits():
    with pytest.raises(ValueError, match="21,201 dimensions"):
        geometric(**MARKET, steps=21_202, paths=10)
    with pytest.raises(ValueError, match=r"2\*\*40"):
        geometric(**MARKET, steps=2, first_path=2**40 - 5, paths=10)
