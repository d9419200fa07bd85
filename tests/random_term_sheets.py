"""Writes random notes with roundings, barriers, solver loops and classes, and holds their Greeks to large bumps.

To check many:  python tests/random_term_sheets.py FIRST LAST [TARGET]
"""

import math
import random
import sys
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import nablajit as nabla

INPUTS = {"spot": 100.37, "vol": 0.23, "low": 86.013, "high": 121.017}
PATHS = 40_000


@dataclass
class Model:
    vol: float
    variance: float = field(init=False)

    def __post_init__(self):
        self.variance = self.vol**2


class Cash(NamedTuple):
    coupons: float
    notional: float

    def __add__(self, other):
        return Cash(self.coupons + other.coupons, self.notional + other.notional)


def bisected(variance):
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if middle**2 < variance else (low, middle)
    return low


def polished(variance):
    vol = nabla.stop_gradient(bisected(variance))
    return vol - (vol**2 - variance) / (2 * vol)


def by_newton(variance):
    vol = 1.0
    while abs(vol**2 - variance) > 1e-13:
        vol -= (vol**2 - variance) / (2 * vol)
    return vol


VOLS = ["model.vol"] * 4 + [f"{name}(model.variance)" for name in ("bisected", "polished", "by_newton", "math.sqrt")]
FIXINGS = ["s"] * 4 + [
    "round(s, 2)",
    "np.round(s, 4)",
    "math.floor(s * 100) / 100",
    "int(s * 10) / 10",
    "s // 0.05 * 0.05",
    "round(s * 1e9) / 1e9",
]
TESTS = ["{0} < low", "{0} >= high", "({0} <= low) | ({0} > high)", "{0} / low < 1", "{0} < LEVEL"]
# What a date does with its test, and what then says whether there was a touch.
WATCHES = [
    ("if TEST: touched = True", "touched"),
    ("touched = touched or TEST", "touched"),
    ("if TEST: touched = True; break", "touched"),
    ("if i > 2 and (TEST): touched = True", "touched"),
    ("if not touched and (TEST): touched = True; when = i", "touched and when < 9"),
    ("if TEST: return 2.0", "False"),
    ("if TEST: return 0.3 * i", "False"),
    ("if TEST: return cash.coupons", "False"),
    ("count += TEST", "count > 0"),
    ("if TEST: count += 1", "count > 2"),
    ("alive *= not (TEST)", "alive == 0"),
    ("pass", "np.any(ALL)"),
    ("pass", "not np.all(~(ALL))"),
    ("pass", "np.sum(ALL) >= 1"),
    ("pass", "any(EACH for each in path)"),
    ("if TEST: break", "TEST"),
    ("if i > 2 and (TEST): break", "TEST"),
    ("alive = min(alive, 1.0 - (TEST))", "alive < 1"),
    ("if TEST and when == 0: when = i + 1", "when > 0"),
    ("pass", "np.mean(ALL) > 0"),
    ("pass", "np.max(np.where(ALL, 1.0, 0.0))"),
    ("pass", "len(path[ALL]) > 0"),
    ("pass", "np.sum(ALL) > 1"),
    ("pass", "np.cumsum(ALL)[-1] > 0"),
]
COUPONS = [
    "pass",
    "cash += Cash(0.1 * (close > 97.011), 0.0)",
    "if not touched: cash += Cash(0.1, 0.0)",
    "if i % 4 == 3 and close > 110.011: return 5.0",
]
ENDINGS = [
    "max(close - 100, 0)",
    "10.0 * (close > 101.011)",
    "min(close, 104.011) / 10",
    "round(max(105 - close, 0), 2)",
]
LOOPS = ["for i in range(DATES):"] * 2 + ["while (i := i + 1) < DATES:", "while not touched and (i := i + 1) < DATES:"]
RESULTS = ["END * (1 - (HIT))", "END if HIT else 3.0", "1.0 if HIT else END"]
TEMPLATE = """
def note(spot, model, low, high):
    s, close, vol = spot, spot, {vol}
    path, cash = np.zeros({dates}), Cash(0.0, 0.0)
    levels = low * np.linspace(0.97, 1.02, {dates})
    touched, count, when, alive, i = False, 0, 0, 1.0, -1
    {loop}
        s *= math.exp(vol * math.sqrt(1 / {dates}) * nabla.normal() - model.variance / 2 / {dates})
        close = path[i] = {fixing}
        {first}
        {second}
    return cash.coupons + ({result})
"""


def term_sheet(seed):
    pick = random.Random(seed).choice
    test, (watch, hit) = pick(TESTS), pick(WATCHES)
    each = test.replace("LEVEL", "levels[-1]")
    hit = hit.replace("ALL", test.format("path").replace("LEVEL", "levels")).replace("EACH", each.format("each"))
    watch = watch.replace("TEST", test.format("close").replace("LEVEL", "levels[i]"))
    first, second = (watch, pick(COUPONS))[:: pick([1, -1])]
    result = pick(RESULTS).replace("END", pick(ENDINGS)).replace("HIT", hit.replace("TEST", each.format("close")))
    dates = pick([4, 12, 30, 80])
    parts = {"vol": pick(VOLS), "loop": pick(LOOPS).replace("DATES", str(dates)), "fixing": pick(FIXINGS)}
    return TEMPLATE.format(first=first, second=second, result=result, dates=dates, **parts)


def arguments(spot, vol, low, high):
    return spot, Model(vol), low, high


def check_term_sheet(seed, target):
    """Every Greek is right, or the call has warned. Return whether it has."""
    source = term_sheet(seed)
    payoff = nabla.jit(source, target=target, paths=PATHS)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = payoff(*arguments(**INPUTS))
    assert abs(result.value - payoff(*arguments(**INPUTS), greeks=False).value) < 1e-12, source
    is_blamed = any("are wrong" in str(each.message) for each in caught)
    assert is_blamed <= ("bisected" in source), f"{source}{caught[0].message}"
    for name, step in {"spot": 1.0, "vol": 0.008, "low": 1.0, "high": 1.0}.items():
        up, down = (
            payoff.sample(*arguments(**INPUTS | {name: INPUTS[name] + each}), paths=3 * PATHS, seed=1)
            for each in (step, -step)
        )
        slopes = (up - down) / (2 * step)
        key = "model.vol" if name == "vol" else name
        error = math.hypot(result.greeks_stderr[key], slopes.std() / math.sqrt(len(slopes)))
        is_right = abs(result.greeks[key] - slopes.mean()) <= 5 * error + 0.01 * abs(slopes.mean()) + 1e-9
        assert is_right or caught, f"{source}by {name}: {result.greeks[key]} +- {error}, not {slopes.mean()}"
    return bool(caught)


if __name__ == "__main__":
    failed = warned = 0
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            warned += check_term_sheet(number, sys.argv[3] if sys.argv[3:] else "cpu-jit")
        except Exception as problem:
            failed += 1
            print(f"seed {number}: {type(problem).__name__}: {problem}", flush=True)
    print(f"{warned} warned, {failed} failed")
    sys.exit(bool(failed))
