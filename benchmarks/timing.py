"""Timing calls on a noisy machine."""

import math
import time
from collections.abc import Callable

from variant import Estimate, Run


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_in_turn(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The shortest time of each call, taken in turn so that a busy spell slows them alike."""
    return [min(times) for times in zip(*([seconds_of(call) for call in calls] for _ in range(rounds)))]


def timed(run: Run, paths: int) -> tuple[Estimate, float]:
    start = time.perf_counter()
    estimate = run(paths)
    return estimate, time.perf_counter() - start


def sized(run: Run, seconds: float, paths: int = 1024) -> tuple[Estimate, float]:
    """The first run, of ever more paths, that lasts about `seconds` or longer."""
    while True:
        estimate, took = timed(run, paths)
        if took >= 0.8 * seconds:  # again, in case a stall or a late compilation made it so
            took = min(took, timed(run, paths)[1])
        if took >= 0.8 * seconds:
            return estimate, took
        paths = 1024 * math.ceil(estimate.paths * min(1.1 * seconds / took, 64) / 1024)
