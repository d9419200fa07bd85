"""How cpu-jit scales with cores, paths, steps and inputs. Each figure is a ratio, with Greeks and in fp64."""

import math
import resource
from functools import partial

import numpy as np
from nablajit_contender import runner
from timing import best_in_turn, sized
from workloads import CASES

import nablajit as nabla

ROUNDS = 3


@nabla.jit
def call_book(spots, vols, strike):
    """Its work grows as its inputs do. That of the basket and the LIBOR model grows faster, by their nature."""
    z, total = nabla.normal(), 0
    for i in range(len(spots)):
        total += max(spots[i] * math.exp(vols[i] * (z - vols[i] / 2)) - strike, 0)
    return total


def book_of(size: int):
    inputs = {"spots": np.linspace(90, 110, size), "vols": np.linspace(0.1, 0.3, size), "strike": 100}
    return runner(call_book, inputs, target="cpu-jit", threads=1)


def workload(name: str, threads: int | None = 1, **changes):
    payoff, inputs = CASES[name]
    return runner(payoff, inputs | changes, target="cpu-jit", threads=threads)


def time_ratio(base, other, more_paths: int = 1, repeats: int = 10) -> float:
    """The base is repeated to last as long as the other. A shorter call would find a quiet moment more easily."""
    paths = sized(base, 0.1)[0].paths
    calls = [lambda: [base(paths) for _ in range(repeats)], partial(other, more_paths * paths)]
    base_seconds, other_seconds = best_in_turn(calls, ROUNDS)
    return other_seconds / (base_seconds / repeats)


def eight_cores() -> dict[str, dict[str, float]]:
    names = ("asian", "localvol")
    return {"cores": {name: time_ratio(workload(name, 8), workload(name), repeats=4) for name in names}}


def ten_times() -> dict[str, dict[str, float]]:
    base = {name: workload(name) for name in ("asian", "heston", "localvol")}
    finer = workload("localvol", surface=np.repeat(CASES["localvol"][1]["surface"], 10, axis=0))
    return {
        "paths": {name: time_ratio(base[name], base[name], more_paths=10) for name in ("asian", "localvol")},
        "steps": {name: time_ratio(run, workload(name, steps=2520)) for name, run in base.items()},
        "inputs": {"localvol": time_ratio(base["localvol"], finer), "calls": time_ratio(book_of(100), book_of(1000))},
    }


def memory(name: str) -> dict[str, dict[str, float]]:
    """It needs a new process, since a peak never falls."""
    run, peaks = workload(name, threads=None), []
    for paths in (500_000, 5_000_000):
        run(paths)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return {"memory": {name: peaks[1] / peaks[0]}}
