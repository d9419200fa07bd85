"""A GPU's launches start small and grow, and how they are cut changes no bit."""

import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from support import numbers_of

import nablajit as nabla
from nablajit.runtime.backends import tiles
from nablajit.runtime.backends.pace import Pace
from nablajit.runtime.target import find_target

TILE_PATHS = 4096


def simulated(pace, at_once, tile_seconds, count):
    """The time of each launch on a GPU that runs so many tiles at once."""
    times = []
    while count:
        given = min(pace.tiles(TILE_PATHS), count)
        times.append(5e-5 + math.ceil(given / at_once) * tile_seconds)
        pace.learn(given, given * TILE_PATHS, times[-1])
        count -= given
    return times


@pytest.mark.parametrize("at_once", [16, 100, 2000])
@pytest.mark.parametrize("tile_seconds", [1e-5, 1e-3, 0.04, 0.15, 0.6])
def test_launches_are_short_and_still_fill_the_device(at_once, tile_seconds):
    times = simulated(Pace(16), at_once, tile_seconds, 200 * at_once)
    assert max(times) < max(0.2, min(4.1 * tile_seconds, 1.3))
    # Where a launch can fill the device only once, its last tiles may waste up to half of it.
    assert sum(times) < (1.3 if tile_seconds < 0.5 else 2) * 200 * tile_seconds + 1e-3


def test_the_pace_follows_a_change_of_speed():
    pace = Pace(16)
    simulated(pace, 500, 1e-3, 10**6)
    slower = simulated(pace, 500, 0.3, 10**6)
    assert max(slower[1:]) < 1 and sum(slower[1:]) < 1.3 * 2000 * 0.3
    assert len(simulated(pace, 500, 1e-3, 10**6)) < 30


def test_time_spent_on_the_host_does_not_slow_the_pace():
    pace = Pace(16)
    simulated(pace, 500, 1e-3, 10**6)
    before = pace.tiles(TILE_PATHS)
    pace.learn(before, before * TILE_PATHS, 5.0, is_exact=False)
    assert pace.tiles(TILE_PATHS) == before > 10_000


def walk(spot, steps: int):
    for _ in range(steps):
        spot *= 1 + 0.01 * nabla.normal()
    return spot


RUNS = {
    "call": lambda payoff, steps: numbers_of(payoff(100, steps, paths=70_000, first_path=77)),
    "sample": lambda payoff, steps: payoff.sample(100, steps, paths=40_000),
    "sweep": lambda payoff, steps: numbers_of(payoff.sweep({"steps": [1, 2, steps]}, 100, paths=3000)),
}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.quick(gpu="vulkan-fp32", name="call")
@pytest.mark.quick(gpu="cuda-fp32")
def test_a_kernel_starts_small_once_and_timing_changes_no_bit(name, gpu, monkeypatch):
    payoff, driver, launches = nabla.jit(walk, **gpu), find_target(gpu["target"]).driver(0), []

    def run_tiles(program, groups, buffers, scalars, original=driver.run_tiles):
        launches.append(scalars.tiles - scalars.first_tile)
        original(program, groups, buffers, scalars)

    def run(steps, ticks):
        launches.clear()
        monkeypatch.setattr(tiles, "time", SimpleNamespace(perf_counter=itertools.accumulate(ticks).__next__))
        return RUNS[name](payoff, steps)

    monkeypatch.setattr(driver, "run_tiles", run_tiles)
    quick = itertools.repeat(1e-7)
    cold = run(4, quick)
    assert launches[0] == driver.fewest_groups
    assert launches[0] < launches[1] <= 16 * launches[0] or launches[0] + launches[1] == 256  # a layer's last tiles
    np.testing.assert_array_equal(run(4, quick), cold)
    assert launches[0] >= 256
    run(5, quick)
    assert launches[0] >= 256
    generator = random.Random(0)
    for ticks in itertools.repeat(3.0), iter(lambda: 10 ** generator.uniform(-4, 0), None):
        np.testing.assert_array_equal(run(4, ticks), cold)
    run(16, quick)  # its paths are longer, by more than the kernel has seen
    assert launches[0] == driver.fewest_groups
