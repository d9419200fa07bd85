"""A random number and its copy must stay equal under fast arithmetic, as they do in plain Python."""

import itertools
import math

import numpy as np
import pytest
from conftest import usable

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


def basket_at_its_best(basket, assets):
    def payoff(spot, vol, size):
        prices, best = np.full(assets, spot), -math.inf
        for _ in range(20):
            prices *= np.exp(vol * nabla.normal(assets))
            best = max(best, basket(prices, spot, size))
        return basket(prices, spot, size) >= best

    return payoff


def converted_and_discounted(spot, vol, size):
    one, other, rate, discount = np.exp(vol * nabla.normal(4))
    return one * rate * discount - max(one, other) * rate * discount >= 0


def both_at_their_peaks(spot, vol, size):
    prices, peaks, days = np.full(2, spot), np.full(2, spot), 0
    for _ in range(20):
        prices *= np.exp(vol * nabla.normal(2))
        peaks = np.maximum(peaks, prices)
        days += 0.3 * prices[0] / spot + 0.7 * prices[1] / spot >= 0.3 * peaks[0] / spot + 0.7 * peaks[1] / spot
    return days


def ratchet(spot, vol, size):
    s = spot * math.exp(vol * nabla.normal())
    first, second = (size if nabla.uniform() < 0.5 else 1.1 for _ in range(2))
    return s * first - s * second >= 0


PAYOFFS = {
    "spread": basket_at_its_best(lambda prices, spot, size: prices[0] / spot - prices[1] / size, 2),
    "small basket": basket_at_its_best(lambda prices, spot, size: np.linspace(0.1, size, 3) @ prices, 3),
    "large basket": basket_at_its_best(lambda prices, spot, size: np.linspace(0.1, size, 40) @ prices, 40),
    **{each.__name__: each for each in (converted_and_discounted, both_at_their_peaks, ratchet)},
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


def test_equal_targets_have_equal_fits(fast_target):
    @nabla.jit(greeks=False, paths=2048, population=1024, target=fast_target)
    def unequal(spot, vol, size):
        state = nabla.normal()
        s = spot * math.exp(vol * (state + nabla.normal()))
        together = nabla.expect(np.full(5, s), given=state)
        apart = nabla.expect(size * s - spot, given=state), nabla.expect(size * min(s, 1e9) - spot, given=state)
        return (together != together[0]).sum() + int(apart[0] != apart[1])

    assert unequal(**INPUTS).value == 0


@pytest.mark.parametrize("device", ["shim", "cuda"])
@pytest.mark.slow
def test_divisions_that_share_a_reciprocal_keep_their_bits(device, request):
    @nabla.jit(greeks=False)
    def misses(numerators, divisors, quotients):
        path, count = nabla.path_index(), 0
        for column in (0, 1, 2, 3):
            found, expected = numerators[path, column] / divisors[path], quotients[path, column]
            if math.isnan(found) or math.isnan(expected):
                count += math.isnan(found) != math.isnan(expected)
            else:
                count += found != expected or math.copysign(1, found) != math.copysign(1, expected)
        return count

    edges = [0.0, -0.0, 1, -3, 49, 5e-324, 3e-310, -7e-290, 1e290, math.inf, -math.inf, math.nan]
    pairs = np.vstack([list(itertools.product(edges, repeat=2)), np.random.default_rng(0).lognormal(0, 30, (4000, 2))])
    with np.errstate(all="ignore"):
        numerators, divisors = pairs[:, :1] * [1, -3, 0.7, 1.1], pairs[:, 1]
        inputs = numerators, divisors, numerators / divisors[:, None]
    target = request.getfixturevalue("shim") if device == "shim" else usable(device)
    assert misses.inspect(*inputs, target=target).ir("lower").count(" div ") == 1
    assert misses(*inputs, paths=len(pairs), target=target).value == 0
