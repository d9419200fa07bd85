"""A random number and its copy must stay equal under fast arithmetic, as they do in plain Python."""

import math

import numpy as np
import pytest

import nablajit as nabla

INPUTS = {"spot": 97.0, "vol": 0.1, "size": 1.7}
PATHS = 256


def days_at_the_peak(test):
    def payoff(spot, vol, size):
        s = peak = spot
        days = 0
        for _ in range(20):
            s *= math.exp(vol * nabla.normal())
            peak = max(peak, s)
            days += test(s, peak, spot, size)
        return days

    return payoff


def ends_at_its_best(spot, vol, size):
    s, best = spot, 0.0
    for _ in range(20):
        s *= math.exp(vol * nabla.normal())
        best = max(best, s / spot)
    return s / spot >= best


def discounted(spot, vol, size):
    s, peak, discount, days = spot, spot, 1.0, 0
    for _ in range(20):
        s *= math.exp(vol * nabla.normal())
        discount *= math.exp(0.01 * nabla.normal())
        peak = max(peak, s)
        days += s * discount - peak * discount >= 0
    return days


def stored(spot, vol, size):
    path, s, days = np.zeros(20), spot, 0
    for day in range(20):
        s *= math.exp(vol * nabla.normal())
        path[day] = s
        days += size * s - size * path.max() >= 0
    return days


def best_of(spot, vol, size):
    prices = spot * np.exp(vol * nabla.normal(4))
    return (prices / prices.max() >= 1).sum() + 2 * (prices / spot == prices.max() / spot).sum()


def under_a_root(spot, vol, size):
    x, peak, days = 0.0, 0.0, 0
    for _ in range(20):
        x += size / 100 + vol * nabla.normal()
        if x > peak:
            peak = x
        days += math.sqrt(size * peak - size * x) == 0
    return days


def of_a_logarithm(spot, vol, size):
    x = peak = 0.0
    for _ in range(20):
        x += size / 100 + vol * nabla.normal()
        peak = max(peak, spot * math.exp(x) / size)
    return spot * math.exp(x) / size >= peak


PAYOFFS = {
    "ratio": days_at_the_peak(lambda s, peak, spot, size: s / peak >= 1),
    "performance": days_at_the_peak(lambda s, peak, spot, size: s / spot >= peak / spot),
    "amounts": days_at_the_peak(lambda s, peak, spot, size: size * s - size * peak >= 0),
    "shifted": days_at_the_peak(lambda s, peak, spot, size: size * s + 1 >= size * peak + 1),
    "returns": days_at_the_peak(lambda s, peak, spot, size: size * (s / spot - 1) - size * (peak / spot - 1) >= 0),
    "logarithms": days_at_the_peak(lambda s, peak, spot, size: math.log(s / spot) >= math.log(peak / spot)),
    **{each.__name__: each for each in (ends_at_its_best, discounted, stored, best_of, under_a_root, of_a_logarithm)},
}


@pytest.mark.parametrize("name", PAYOFFS)
@pytest.mark.quick(fast_target="cpu-jit")
def test_a_tie_with_a_copy(name, fast_target):
    payoff = nabla.jit(PAYOFFS[name], greeks=False, paths=PATHS, target=fast_target)
    expected = np.mean([payoff.replay(**INPUTS, path=path) for path in range(PATHS)])
    assert expected > 0.1
    assert payoff(**INPUTS).value == pytest.approx(expected, abs=1e-12)
    # In fp32, two different numbers can round to the same one.
    assert payoff(**INPUTS, precision="fp32").value == pytest.approx(expected, abs=1.5 / PATHS)
