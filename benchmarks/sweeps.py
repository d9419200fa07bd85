"""Times 1,000 rows of 10,000 paths beside one run of 10^7.

python benchmarks/sweeps.py [TARGET [PRECISION [PAYOFF...]]]
"""

import math
import sys
import warnings
from functools import partial

import numpy as np
from discontinuous import KNOCK_OUT, KNOCK_OUTS
from timing import best_in_turn
from workloads import CASES

import nablajit as nabla

ROWS, PATHS = 1000, 10**4


@nabla.jit
def range_note(spot, low, high, vol, rate, maturity, days=252):
    """Pays for each day that closes inside a range."""
    dt, s, inside = maturity / days, spot, 0
    for _ in range(days):
        s *= math.exp((rate - vol**2 / 2) * dt + vol * math.sqrt(dt) * nabla.normal())
        if low < s < high:
            inside += 1
    return math.exp(-rate * maturity) * inside / days


PAYOFFS = {
    "asian": (*CASES["asian"], (90, 110)),
    "range note": (
        range_note,
        {"spot": 100, "low": 80, "high": 120, "vol": 0.2, "rate": 0.03, "maturity": 1},
        (90, 110),
    ),
    "knock-out": (KNOCK_OUTS[2], KNOCK_OUT | {"steps": 252}, (98, 118)),
}


def compare(name, target, precision, gammas):
    payoff, inputs, spots = PAYOFFS[name]
    payoff = payoff.options(target=target, precision=precision, gammas=gammas)
    ladder = {"spot": np.linspace(*spots, ROWS)}
    calls = [
        partial(payoff.sweep, ladder, **inputs, paths=PATHS),
        partial(payoff, **inputs | {"spot": np.mean(spots)}, paths=ROWS * PATHS),
    ]
    swept, single = best_in_turn(calls, 2 if target == "cpu-jit" else 10)
    label = f"{name}{' with gammas' * bool(gammas)}"
    print(f"{target} {precision}, {label}: {swept:.4f} s, {swept / single:.2f} times one run", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", nabla.NablaWarning)
    target, precision, *names = [*sys.argv[1:], *["cpu-jit", "fp64"][len(sys.argv) - 1 :]]
    for name in names or PAYOFFS:
        for gammas in None, ["spot"]:
            compare(name, target, precision, gammas)
