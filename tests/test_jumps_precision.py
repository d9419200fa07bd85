"""In fp32, a price that hardly moves has the right jump term or a warning, however its test is written."""

import math

import numpy as np
import pytest
from scipy import stats

import nablajit as nabla

COARSE = "little more than their rounding errors"
DEVIATIONS = 0.3  # from the spot to the level


def moved(price, deviation):
    return price * math.exp(deviation * nabla.normal())


TESTS = {
    "plain": lambda spot, level, deviation: moved(spot, deviation) > level,
    "return": lambda spot, level, deviation: moved(spot, deviation) / level - 1 > 0,
    "logarithm": lambda spot, level, deviation: math.log(moved(spot, deviation) / level) > 0,
    "clamped": lambda spot, level, deviation: max(moved(spot, deviation) - level, 0) > 0,
    "spread": lambda spot, level, deviation: moved(spot, 0.6 * deviation) - moved(level, 0.8 * deviation) > 0,
}


def digital(spelling):
    test = TESTS[spelling]
    return nabla.jit(lambda spot, deviation: 1.0 * test(spot, 100 * math.exp(DEVIATIONS * deviation), deviation))


def delta(deviation):
    return stats.norm.pdf(DEVIATIONS) / (100 * deviation)


@pytest.mark.parametrize("spelling", TESTS)
def test_a_narrow_spread_is_right(spelling, fast_target):
    result = digital(spelling)(100, 3e-4, sampler="sobol", paths=2**22, precision="fp32", target=fast_target)
    assert result.greeks["spot"] == pytest.approx(delta(3e-4), rel=0.002)


@pytest.mark.filterwarnings("ignore:The error bars")
@pytest.mark.parametrize("spelling", TESTS)
def test_a_spread_that_is_lost_in_rounding_warns(spelling, fast_target):
    payoff = digital(spelling)
    for deviation in 1e-5, 1e-6, 1e-7:
        with pytest.warns(nabla.NablaWarning, match="The Greeks may be wrong"):
            payoff(100, deviation, paths=2**20, precision="fp32", target=fast_target)


def test_double_precision_is_the_cure(fast_target):
    with pytest.warns(nabla.NablaWarning, match=f"{COARSE}. In fp32, try fp64"):
        digital("plain")(100, 1e-5, paths=2**20, precision="fp32", target=fast_target)
    result = digital("plain")(100, 1e-5, paths=2**20, target=fast_target)
    assert abs(result.greeks["spot"] - delta(1e-5)) < 4 * result.greeks_stderr["spot"]


@pytest.mark.filterwarnings("ignore:The error bars")
def test_a_sweep_warns_of_those_rows_alone(fast_target):
    deviations = np.array([*np.geomspace(0.3, 1e-3, 11), 1e-7])
    with pytest.warns(nabla.NablaWarning, match=f"(?s){COARSE}.*in row 11 of"):
        result = digital("plain").sweep(
            {"deviation": deviations}, spot=100, paths=2**18, precision="fp32", target=fast_target
        )
    assert np.all((abs(result.greeks["spot"] - delta(deviations)) < 4 * result.greeks_stderr["spot"])[:11])
