"""Times Sobol beside Philox:  python benchmarks/sobol.py [TARGET [PRECISION]]"""

import sys
from functools import partial

import numpy as np
from timing import best_in_turn
from workloads import CASES

TARGET, PRECISION = [*sys.argv[1:], "cpu-jit"][0], [*sys.argv[2:], "fp64"][0]
payoff, ASIAN = CASES["asian"]
asian = payoff.options(target=TARGET, precision=PRECISION)


def sobol():
    for paths in 10**6, 10**7:
        calls = [partial(asian, **ASIAN, paths=paths, sampler=each) for each in ("sobol", "philox")]
        ours, plain = (call() for call in calls)
        slower = np.divide(*best_in_turn(calls, 3 if TARGET == "cpu-jit" else 20))
        gains = [(plain.stderr / ours.stderr) ** 2, (plain.greeks_stderr["spot"] / ours.greeks_stderr["spot"]) ** 2]
        print(
            f"Sobol, {paths:,} paths: {slower:.2f} times as long, and {gains[0] / slower:.0f} times sooner to an error"
        )
        print(f"  The variance of the price falls {gains[0]:.0f} times, and that of delta {gains[1]:.0f}")
        if TARGET == "cpu-jit":
            break


if __name__ == "__main__":
    print(TARGET, PRECISION)
    sobol()
