"""A window's bias stays within the error bar, however small that gets. So these tests allow nothing for it."""

import math

import numpy as np
import pytest
from scipy import stats
from support import slopes_of
from workloads import gbm_step

import nablajit as nabla
from nablajit.runtime.features.jumps import monitor

MARKET = {"spot": 85, "level": 105, "vol": 0.25}
RATE, MATURITY, STRIKE = 0.03, 1.5, 95


@nabla.jit
def gap_call(spot, level, vol):
    s = gbm_step(spot, vol, RATE, MATURITY)
    return s - STRIKE if s > level else 0


@nabla.jit
def stepped_gap_call(spot, level, vol, steps):
    s = spot
    for _ in range(steps):
        s = gbm_step(s, vol, RATE, MATURITY / steps)
    return s - STRIKE if s > level else 0


@nabla.jit
def shark_fin(spot, level, vol):
    s = gbm_step(spot, vol, RATE, MATURITY)
    return max(s - STRIKE, 0) if s < level else 2


@nabla.jit
def call_with_bonus(spot, level, vol):
    """Paths rest on this boundary, so its window has one side."""
    gain = max(gbm_step(spot, vol, RATE, MATURITY) - level, 0)
    return gain + 5 if gain > 0 else 0


def gap_price(spot, level, vol, strike=STRIKE):
    deviation = vol * math.sqrt(MATURITY)
    forward = spot * math.exp(RATE * MATURITY)
    d2 = np.log(forward / level) / deviation - deviation / 2
    return forward * stats.norm.cdf(d2 + deviation) - strike * stats.norm.cdf(d2)


def shark_fin_price(spot, level, vol):
    return gap_price(spot, STRIKE, vol) - gap_price(spot, level, vol, STRIKE + 2)


def call_with_bonus_price(spot, level, vol):
    return gap_price(spot, level, vol, level - 5)


def errors_off(result, price):
    return np.array(
        [(result.greeks[name] - slope) / result.greeks_stderr[name] for name, slope in slopes_of(price, MARKET).items()]
    )


@pytest.fixture
def full_runs(monkeypatch):
    """Gains an entry for each launch that is not a trial."""
    runs, review = [], monitor.JumpMonitor.review

    def counting(self, rows, sums):
        runs.extend([] if self.windows.is_trial else [rows])
        return review(self, rows, sums)

    monkeypatch.setattr(monitor.JumpMonitor, "review", counting)
    return runs


@pytest.mark.parametrize("precision", ["fp64", "fp32"])
@pytest.mark.parametrize(
    ("payoff", "price"),
    [(gap_call, gap_price), (shark_fin, shark_fin_price), (call_with_bonus, call_with_bonus_price)],
    ids=["gap", "shark_fin", "bonus"],
)
def test_sobol_points(payoff, price, precision, fast_target):
    result = payoff(**MARKET, sampler="sobol", paths=2**22, precision=precision, target=fast_target)
    assert abs(errors_off(result, price)).max() < 4
    assert result.greeks_stderr["level"] < 1e-4 * abs(result.greeks["level"])


@pytest.mark.slow
def test_sobol_points_on_every_target(gpu):
    assert abs(errors_off(gap_call(**MARKET, sampler="sobol", paths=2**20, **gpu), gap_price)).max() < 4


def test_pseudo_random_paths(fast_target):
    runs = [gap_call(**MARKET, paths=2**24, seed=seed, target=fast_target) for seed in range(16)]
    assert abs(np.mean([errors_off(run, gap_price) for run in runs], axis=0)).max() < 1.5


def test_the_trial_spares_a_second_run(full_runs):
    result = stepped_gap_call(**MARKET, steps=12, sampler="sobol", paths=2**20)
    assert abs(errors_off(result, gap_price)).max() < 4
    assert len(full_runs) == 1


def test_a_run_is_repeated_if_no_trial_foresaw_its_error(full_runs, monkeypatch):
    monkeypatch.setattr(monitor, "_TRIAL_ABOVE", math.inf)
    assert abs(errors_off(gap_call(**MARKET, sampler="sobol", paths=2**20), gap_price)).max() < 4
    assert len(full_runs) == 2


# In one dimension, a window's end can fall so that nearly every batch has the same count.
@pytest.mark.filterwarnings("ignore:The error bars of the Greeks by level")
def test_rows_that_share_a_window(fast_target):
    levels = np.linspace(102, 110, 20)
    result = gap_call.sweep({"level": levels}, spot=85, vol=0.25, sampler="sobol", paths=2**20, target=fast_target)
    slopes = (gap_price(85, levels + 1e-3, 0.25) - gap_price(85, levels - 1e-3, 0.25)) / 2e-3
    assert np.all(abs(result.greeks["level"] - slopes) < 4 * result.greeks_stderr["level"])
