"""Times a particle model and the CVA of examples/cva.py: Greeks beside the price, and beside the same method in JAX.

python benchmarks/across_paths.py [TARGET [PRECISION [MODEL...]]]

The models are particles and cva. Each contender compiles in a process of its own, and then they are timed in turn, on
one core if the target is a CPU. JAX leaves the jumps out, so its peer is the call with `pathwise=True`.
"""

import math
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import nablajit as nabla

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from cva import cva, market, netting_set

# The paths in a population, the populations, and how many of them JAX runs abreast.
CPU_SIZES = {"particles": (2**16, 8, 1), "cva": (2**13, 8, 1)}
GPU_SIZES = {"particles": (2**16, 16, 16), "cva": (2**15, 16, 4)}
OURS = {"particles": {"price": {"greeks": False}, "Greeks": {}}}
OURS["cva"] = OURS["particles"] | {"pathwise": {"pathwise": True}}
JAX_STYLES = ("scatter", "product")
INPUTS = {"particles": ["vol", "vol_of_vol"], "cva": ["market.swap_quotes", "market.vol", "market.hazard_rates"]}
POINTS = {"particles": [0.2, 0.5], "cva": [*market.swap_quotes, market.vol, *market.hazard_rates]}
SECONDS, FEWEST_ROUNDS = 3, 2  # for which each contender is timed
prepared = {}  # in a contender's process


def local_stochastic(vol, vol_of_vol, calibrates, steps=50):
    """A lognormal variance, and the leverage that makes the local vol flat. It returns the last spot."""
    step, log_spot, factor = 1 / steps, 0.0, 0.0
    for _ in range(steps):
        variance = math.exp(2 * factor)
        own = vol * math.sqrt(variance / max(nabla.expect(variance, log_spot), 0.01) if calibrates else variance)
        first, second = nabla.normal(2) * math.sqrt(step)
        log_spot += own * first - own * own * step / 2
        factor += vol_of_vol * (-0.5 * first + math.sqrt(0.75) * second) - factor * step
    return 100 * math.exp(log_spot)


@nabla.jit
def particles(vol, vol_of_vol):
    return max(local_stochastic(vol, vol_of_vol, True) - 100, 0)


def prepare(name, contender, target, precision):
    on_cpu = target.startswith("cpu")
    population, populations, abreast = (CPU_SIZES if on_cpu else GPU_SIZES)[name]
    if contender in JAX_STYLES:
        os.environ.update(JAX_PLATFORMS="cpu" if on_cpu else "cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
        if on_cpu:
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        from across_paths_jax import compiled

        point = np.array(POINTS[name], np.float32 if precision == "fp32" else np.float64)
        function = compiled(name, point, population, populations, abreast, contender)

        def run():
            found = function()
            return found.mean(axis=0), found.std(axis=0, ddof=1) / math.sqrt(populations)

    else:
        warnings.simplefilter("ignore", nabla.NablaWarning)
        options = {"target": target, "precision": precision, "population": population, **OURS[name][contender]}
        options |= {"threads": 1} if on_cpu else {}

        inputs = [] if contender == "price" else INPUTS[name]

        def run(paths=population * populations):
            if name == "cva":
                found = cva(market, **netting_set, paths=paths, **options)
            else:
                found = particles(*POINTS[name], paths=paths, **options)
            return (
                np.hstack([found.value, *(found.greeks[each] for each in inputs)]),
                np.hstack([found.stderr, *(found.greeks_stderr[each] for each in inputs)]),
            )

        run(population * (1 if on_cpu else 2))  # small, since all the contenders share a GPU's memory until their turn
    prepared.update(run=run, clock=time.process_time if on_cpu else time.perf_counter)


def measure():
    started = prepared["clock"]()
    estimate = prepared["run"]()
    return prepared["clock"]() - started, estimate


def compare(name, workers, ready):
    seconds, estimates = {}, {}
    for each in ready.values():
        each.exception()  # waits
    for contender, worker in workers.items():
        ready[contender].result()
        times = []
        while len(times) < FEWEST_ROUNDS or sum(times) < SECONDS:
            took, estimates[contender] = worker.submit(measure).result()
            times.append(took)
        seconds[contender] = min(times)
        worker.shutdown()
        print(f"{name}, {'JAX by ' * (contender in JAX_STYLES)}{contender}: {seconds[contender]:.3f} s", flush=True)
        if contender in OURS[name] and contender != "price":
            print(f"  {seconds[contender] / seconds['price']:.2f} times the price", flush=True)
    best = min(seconds.keys() & JAX_STYLES, key=seconds.get)
    for contender in list(OURS[name])[1:]:
        (ours, our_errors), (theirs, their_errors) = estimates[contender], estimates[best]
        gaps = abs(ours - theirs) / np.hypot(our_errors, their_errors)
        print(
            f"{name}, {contender}: {seconds[best] / seconds[contender]:.2f} times as fast as JAX by {best}. The values "
            f"are {ours[0]:.4f} and {theirs[0]:.4f}, and the worst of {len(gaps)} gaps is {gaps.max():.1f} errors.",
            flush=True,
        )


if __name__ == "__main__":
    target, precision, *names = [*sys.argv[1:], *["cpu-jit", "fp64"][len(sys.argv) - 1 :]]
    styles = JAX_STYLES[: 1 if target.startswith("cpu") else 2]  # products are far slower on a CPU
    started = {}
    for name in names or OURS:
        workers = {each: ProcessPoolExecutor(1, get_context("spawn")) for each in (*OURS[name], *styles)}
        ready = {each: worker.submit(prepare, name, each, target, precision) for each, worker in workers.items()}
        started[name] = workers, ready
    for name, (workers, ready) in started.items():
        compare(name, workers, ready)
