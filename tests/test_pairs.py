"""Every feature with every other, against closed forms."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.stats import norm

import nablajit as nabla

FEATURES = ["jumps", "gammas", "sobol", "exercise", "sweep", "executor", "fp32", "outputs"]
SPOTS = np.linspace(96, 104, 9)  # enough rows to share a survey and a step
STRIKE, VOL, RATE, HALF = 100, 0.2, 0.08, 0.5


def put(spot, exercises, jumps, outputs):
    """A put that may be exercised half way. With `jumps` it pays 5 more if it ends in the money."""
    for date in range(1, 3):
        spot *= math.exp((RATE - VOL**2 / 2) * HALF + VOL * math.sqrt(HALF) * nabla.normal())
        payout = math.exp(-RATE * HALF * date) * max(STRIKE - spot, 0)
        if exercises and date == 1 and nabla.exercise(payout, spot):
            return (payout, 2 * payout) if outputs else payout
    if jumps and spot < STRIKE:
        payout += 5 * math.exp(-RATE)
    return (payout, 2 * payout) if outputs else payout


def european(spot, years, bonus):
    below = (math.log(STRIKE / spot) - (RATE - VOL**2 / 2) * years) / (VOL * math.sqrt(years))
    return (STRIKE + bonus) * math.exp(-RATE * years) * norm.cdf(below) - spot * norm.cdf(below - VOL * years**0.5)


def price(spot, exercises, bonus):
    if not exercises:
        return european(spot, 1, bonus)

    def gain(level):
        return STRIKE - level - european(level, HALF, bonus)

    def weighted(z):
        return gain(spot * math.exp(drift + spread * z)) * norm.pdf(z)

    drift, spread = (RATE - VOL**2 / 2) * HALF, VOL * math.sqrt(HALF)
    boundary = (math.log(optimize.brentq(gain, 1, STRIKE) / spot) - drift) / spread if gain(1) > 0 else -12
    return european(spot, 1, bonus) + math.exp(-RATE * HALF) * integrate.quad(weighted, -12, boundary)[0]


@pytest.mark.parametrize("chosen", [*itertools.combinations(FEATURES, 2), tuple(FEATURES[:-1])], ids="-".join)
def test_features_in_pairs(chosen, fast_target):
    options = {"paths": 100_000, "target": fast_target, "gammas": ["spot"] if "gammas" in chosen else None}
    options |= {"sampler": "sobol" if "sobol" in chosen else "philox"}
    options |= {"precision": "fp32" if "fp32" in chosen else "fp64"}
    flags = {"exercises": "exercise" in chosen, "jumps": "jumps" in chosen, "outputs": "outputs" in chosen}
    if flags["exercises"] and flags["outputs"]:  # a second output would jump where the rule is indifferent
        with pytest.raises(nabla.CompileError, match="must return one number"):
            nabla.jit(put, **options)(100, **flags)
        return
    spots = SPOTS if "sweep" in chosen else SPOTS[:1]
    with ThreadPoolExecutor(2) as pool:
        payoff = nabla.jit(put, **options, executor=pool if "executor" in chosen else None)
        result = payoff.sweep({"spot": spots}, **flags) if "sweep" in chosen else payoff(spots[0], **flags)

    down, middle, up = np.array(
        [[price(spot + step, flags["exercises"], 5 * flags["jumps"]) for spot in spots] for step in (-0.1, 0, 0.1)]
    )
    # A fitted rule has the bias that docs/exercise.md states.
    slacks = (0.002, 0.02, 0.02) if flags["exercises"] else (0, 0.003, 0.003)
    for factor, each in enumerate(result if flags["outputs"] else [result], 1):
        found = [(each.value, each.stderr), (each.greeks["spot"], each.greeks_stderr["spot"])]
        found += [(each.gammas["spot"]["spot"], each.gammas_stderr["spot"]["spot"])] if "gammas" in chosen else []
        for (estimate, error), exact, slack in zip(
            found, (middle, (up - down) / 0.2, (up - 2 * middle + down) / 0.01), slacks
        ):
            assert np.all(abs(estimate - factor * exact) <= 4 * error + slack * abs(factor * exact))
            assert np.all(error < 0.25 * abs(factor * exact))
