"""Times the first call of a book of swaps and of a term sheet, then calls that change their terms, and a new process.

python benchmarks/changes.py
"""

import os
import statistics
import tempfile
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from desk_programs import CASES
from latency import TIMED, in_new_process
from timing import seconds_of

import nablajit as nabla
from nablajit import quant

PROCESSES = 15
IMPORT_AND_CALL = TIMED.format(
    "import warnings; warnings.simplefilter('ignore')",
    "from desk_programs import CASES; payoff, inputs, _ = CASES['term_sheet']; payoff(**inputs, paths=1000)",
)


@dataclass
class Swap:
    notional: float
    fixed: float
    payments: np.ndarray

    def value(self, model, state):
        times = self.payments[self.payments > state.time]
        if len(times) == 0:
            return 0.0
        bonds = model.bond(state, times)
        return self.notional * (1 - bonds[-1] - self.fixed * bonds.sum())


@nabla.jit(greeks=["model.zero_rates", "model.vol"])
def swap_book(model, trades, dates):
    state, total = model.start(), 0.0
    for t in dates:
        state = model.step(state, t - state.time)
        total += state.discount * max(sum(trade.value(model, state) for trade in trades), 0)
    return total / len(dates)


def book(count):
    rng = np.random.default_rng(count)
    trades = [Swap(rng.normal(), rng.uniform(0.02, 0.04), np.arange(1.0, rng.integers(3, 12))) for _ in range(count)]
    model = quant.HullWhite(0.05, 0.01, [1, 2, 3, 5, 7, 10], [0.025, 0.027, 0.029, 0.031, 0.033, 0.035])
    return partial(swap_book, model, trades, np.arange(1, 121) / 12.1)


def calls():
    term_sheet, inputs, _ = CASES["term_sheet"]
    note, equities = inputs["note"], inputs["equities"]
    stock = equities["SPX"]
    paid = replace(stock, dividend_times=stock.dividend_times[1:], dividends=stock.dividends[1:])
    rolled = replace(note, days=note.days[1:] - note.days[0], observed=note.observed - 1)
    return {
        "1,000 swaps": book(1000),
        "another book, of 700": book(700),
        "term_sheet": partial(term_sheet, **inputs),
        "a day later": partial(term_sheet, **inputs | {"note": rolled}),
        "a dividend fewer": partial(term_sheet, **inputs | {"equities": equities | {"SPX": paid}}),
        "knocked in": partial(term_sheet, **inputs | {"note": replace(note, knocked=True)}),
    }


def new_processes():
    """The seconds that each takes to import NumPy and nablajit, and to get term_sheet's Greeks from the disk cache."""
    with tempfile.TemporaryDirectory() as bytecode, tempfile.TemporaryDirectory() as cache:
        in_new_process(IMPORT_AND_CALL, bytecode, cache)  # fills both
        return sorted(in_new_process(IMPORT_AND_CALL, bytecode, cache) for _ in range(PROCESSES))


if __name__ == "__main__":
    warnings.simplefilter("ignore", nabla.NablaWarning)  # two paths are too few for a jump
    with tempfile.TemporaryDirectory() as os.environ["NABLAJIT_CACHE_DIR"]:
        for name, call in calls().items():
            print(f"{name}: {seconds_of(partial(call, paths=2, threads=1)):.2f} s", flush=True)
    seconds = new_processes()
    print(f"a new process: {statistics.median(seconds):.2f} s, from {seconds[0]:.2f} to {seconds[-1]:.2f}")
