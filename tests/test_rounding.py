import math

import numpy as np
import pytest
from scipy.stats import norm
from support import DIGITAL_DELTA, assert_greek, final

import nablajit as nabla

# Each spelling, with the least close that it rounds to 120 or more.
ROUNDINGS = {
    "whole": (lambda s: round(s), 119.5),
    "cents": (lambda s: round(s, 2), 119.995),
    "12 places": (lambda s: round(s, 12), 120),
    "np.round": (lambda s: np.round(s, 4), 120),
    "floor": (lambda s: math.floor(s * 100) / 100, 120),
    "int": (lambda s: int(s * 1000) / 1000, 120),
    "int past 32 bits": (lambda s: int(s * 1e12) / 1e12, 120),
    "//": (lambda s: s // 0.25 * 0.25, 120),
    "%": (lambda s: s - s % 0.01, 120),
    "ceil": (lambda s: np.ceil(s), 119),
}


@pytest.mark.parametrize("spelling", ROUNDINGS)
@pytest.mark.slow
def test_a_digital_on_a_rounded_fixing(spelling, fast_target):
    rounded, level = ROUNDINGS[spelling]
    digital = nabla.jit(lambda spot: 1.0 * (rounded(final(spot)) >= 120), target=fast_target)
    result = digital(100)
    assert_greek(result, "spot", norm.pdf(math.log(100 / level) / 0.2 - 0.1) / 20, 0.002, 0.005)
    assert result.value == digital(100, greeks=False).value


@pytest.mark.slow
def test_on_every_gpu_target(gpu):
    digital = nabla.jit(lambda spot: 1.0 * (round(final(spot), 2) >= 100) + final(spot) // 0.01 * 1e-4)
    assert_greek(digital(100, paths=200_000, **gpu), "spot", DIGITAL_DELTA + 0.01)


@pytest.mark.slow
def test_a_knock_out_on_rounded_closes(fast_target):
    @nabla.jit(target=fast_target, paths=200_000)
    def knock_out(spot):
        for _ in range(50):
            spot *= math.exp((0.1 - 0.045) * 0.004 + 0.3 * math.sqrt(0.004) * nabla.normal())
            if math.floor(spot * 100) / 100 < 4750:
                return 0.0
        return math.exp(-0.02) * max(round(spot, 2) - 5000, 0)

    assert_greek(knock_out(5000), "spot", 0.798, most_error=0.007)


def test_with_a_sweep_and_gammas():
    call = nabla.jit(lambda spot: max(round(final(spot), 2) - 100, 0), paths=100_000)
    spots = np.linspace(95, 105, 12)
    result = call.sweep({"spot": spots}, gammas=["spot"])
    distances = np.log(spots / 100) / 0.2 + 0.1
    assert_greek(result, "spot", norm.cdf(distances))
    gaps = result.gammas["spot"]["spot"] - norm.pdf(distances) / spots / 0.2
    assert np.all(abs(gaps) < 4 * result.gammas_stderr["spot"]["spot"])
    assert "link" in str(call.inspect(100).ir("jumps"))


@pytest.mark.slow
def test_whole_amounts_past_32_bits(fast_target):
    digital = nabla.jit(lambda spot, strike: 1.0 * (round(final(spot) * 1e8) >= round(strike * 1e8)))
    result = digital(100, 100, target=fast_target)
    assert_greek(result, "spot", DIGITAL_DELTA)
    assert_greek(result, "strike", -DIGITAL_DELTA)
    cents = nabla.jit(lambda notional: math.floor(final(notional) * 100) / 100, target=fast_target)
    assert cents.sample(1e9, paths=5) == pytest.approx([cents.replay(1e9, path=path) for path in range(5)], abs=0.011)


def test_a_rounded_input_keeps_its_slope():
    assert_greek(nabla.jit(lambda spot: final(round(spot, 2)))(100.123), "spot", 1)


@pytest.mark.slow
def test_a_payoff_of_the_rounding_error_warns():
    with pytest.warns(nabla.NablaWarning, match="very fine step"):
        nabla.jit(lambda spot: spot * (final(spot) * 100 % 1 < 0.3))(100, paths=10_000)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("precision", ["fp64", "fp32"])
@pytest.mark.quick(strict=False, precision="fp32")
def test_a_half_cent_rounds_by_its_exact_value(precision, strict, target):
    amounts = (np.arange(100, 400) + 0.5) / 100
    held = amounts.astype(np.float32 if precision == "fp32" else np.float64).tolist()
    payoff = nabla.jit(lambda amounts: round(float(amounts[nabla.path_index()]), 2))
    found = payoff.sample(amounts, paths=len(amounts), target=target, precision=precision, strict=strict)
    np.testing.assert_allclose(found, [round(each, 2) for each in held], rtol=1e-6)
