"""Times Greeks through jumps, beside the price and bumps:  python benchmarks/jumps.py [TARGET [PRECISION]]"""

import sys
from functools import partial

import numpy as np
from discontinuous import KNOCK_OUT, KNOCK_OUTS
from timing import best_in_turn
from workloads import CASES

TARGET, PRECISION = [*sys.argv[1:], "cpu-jit"][0], [*sys.argv[2:], "fp64"][0]
OPTIONS = {"target": TARGET, "precision": PRECISION}
ERROR = 0.01
BUMPS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)  # as shares of the input


def paths_for(price, seconds):
    paths = 1 << 14
    while price(paths=paths).seconds < seconds:
        paths *= 2
    return paths


def bump_paths(price, name, greek, paths):
    """The fewest paths that bring a central bump's root-mean-square error within `ERROR`, over its sizes."""
    needs, centre = [], price(greeks=[name], paths=4 * paths).greeks[name]
    for share in BUMPS:
        step = share * KNOCK_OUT[name]
        ends = [partial(price, **{name: KNOCK_OUT[name] + sign * step}) for sign in (1, -1)]
        # A bump gives the Greek's mean over its step, which Simpson's rule finds with far less noise.
        bias = sum(end(greeks=[name], paths=4 * paths).greeks[name] - centre for end in ends) / 6
        if abs(bias) >= ERROR * abs(greek):
            break
        up, down = (end.func.sample(**end.keywords, paths=paths) for end in ends)
        needs.append(np.var((up - down) / (2 * step)) / ((ERROR * greek) ** 2 - bias**2))
    return min(needs)


def knock_outs():
    price = partial(KNOCK_OUTS[2], **KNOCK_OUT, **OPTIONS, greeks=False)
    paths = paths_for(price, 0.25)
    truth = price(greeks=True, paths=16 * paths).greeks
    needs = [bump_paths(price, name, greek, min(paths, 1 << 22)) for name, greek in truth.items()]
    print(f"Down-and-out call, 252 dates, {paths:,} paths. Seconds to an error of {ERROR:.0%} in all six Greeks:\n")
    print("| written with | Greeks over price | jumps | equal bumps | gain | tuned bumps | gain |\n" + "|---" * 7 + "|")
    for payoff in KNOCK_OUTS:
        call = partial(payoff, **KNOCK_OUT, **OPTIONS, paths=paths)
        alone, both = best_in_turn([partial(call, greeks=False), call], 6)
        sample = call(paths=min(paths, 1 << 20))  # a longer run has narrower windows than this error needs
        errors = sample.greeks_stderr
        ours = both * sample.paths / paths * max((errors[name] / (ERROR * greek)) ** 2 for name, greek in truth.items())
        equal, tuned = (2 * total * alone / paths for total in (len(needs) * max(needs), sum(needs)))
        cells = f"{both / alone:.2f} | {ours:.3g} | {equal:.3g} | {equal / ours:.1f} | {tuned:.3g} | {tuned / ours:.1f}"
        print(f"| {payoff.__name__.rpartition('_')[2]} | {cells} |", flush=True)


def workloads():
    print("\nTime by default over time with pathwise=True:")
    for name, (payoff, inputs) in CASES.items():
        call = partial(payoff, **inputs, **OPTIONS)
        paths = paths_for(call, 0.05)
        default, pathwise = best_in_turn([partial(call, paths=paths, pathwise=each) for each in (False, True)], 6)
        print(f"  {name} {default / pathwise:.2f}", flush=True)


if __name__ == "__main__":
    knock_outs()
    workloads()
