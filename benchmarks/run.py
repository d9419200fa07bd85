"""Times nablajit beside its peers, in one run:  python benchmarks/run.py [workload ...]

On one CPU core the peer is tuned JAX. On an NVIDIA GPU, if there is one, it is hand-written CUDA. Each
figure is the best of several warm runs, for the price and all Greeks, random numbers included.
"""

import math
import os
import platform
import sys
import tempfile
import time

# Before JAX loads: it sizes its thread pool from the cores that it may use.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["JAX_PLATFORMS"] = "cpu"

import jax_peer
import numpy as np
from workloads import CASES

import nablajit as nabla

PRECISIONS = {"fp64": np.float64, "fp32": np.float32}


def measure(name, **options):
    """Return (Mpath/s, the last result, seconds for the first call)."""
    payoff, inputs = CASES[name]
    payoff = nabla.jit(payoff.__wrapped__, seed=42, pathwise=True, **options)
    start = time.perf_counter()
    payoff(**inputs, paths=1024)
    first_call = time.perf_counter() - start
    result = payoff(**inputs, paths=1024)
    while result.seconds < 0.05:
        result = payoff(**inputs, paths=result.paths * 4)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = payoff(**inputs, paths=result.paths)
        times.append(time.perf_counter() - start)
    return result.paths / min(times) / 1e6, result, first_call


def against_jax(name, precision):
    model = getattr(jax_peer, name, None)
    if model is None:
        return None
    rate, price, _ = jax_peer.best(
        model, PRECISIONS[precision], ["reverse"] if name == "localvol" else ["reverse", "forward"]
    )
    return rate, price, 1 << 10


def against_hand_written(name, precision):
    import cuda_by_hand

    # The flat tape is never the fastest, and takes long to compile.
    kernels = [
        case[1:] for case in cuda_by_hand.cases() if case[0].startswith(f"{name} greeks") and "flat" not in case[0]
    ]
    runs = [cuda_by_hand.measure(*kernel, PRECISIONS[precision]) for kernel in kernels]
    return (*max(runs), 1 << 22) if runs else None


def report(names, target, peer_name, peer, **options):
    print(
        f"| {target} | precision | first call, s | price alone | with Greeks | {peer_name} | ratio |\n"
        + "|---" * 7
        + "|"
    )
    for name in names:
        for precision in PRECISIONS:
            rate, result, first_call = measure(name, target=target, precision=precision, **options)
            alone = measure(name, target=target, precision=precision, greeks=False, **options)[0]
            versus = "| |"
            if rival := peer(name, precision):
                peer_rate, peer_price, fewest_paths = rival
                error = result.stderr * math.sqrt(1 + result.paths / fewest_paths)
                if abs(peer_price - result.value) > 4 * error:
                    sys.exit(f"{name}: {peer_name} prices it at {peer_price}, and nablajit at {result.value}")
                versus = f"{peer_rate:.4g} | {rate / peer_rate:.2f} |"
            print(f"| {name} | {precision} | {first_call:.2f} | {alone:.4g} | {rate:.4g} | {versus}", flush=True)


def gpu_name():
    try:
        CASES["european"][0](**CASES["european"][1], paths=1, target="cuda")
    except nabla.DeviceError:
        return None
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


def main():
    from llvmlite.binding import get_host_cpu_name

    names = [name for name in sys.argv[1:] if name != "--gpu-only"] or ["asian"]
    if "--gpu-only" not in sys.argv:
        print(f"Million paths a second on one core of {get_host_cpu_name()} ({platform.machine()})\n")
        report(names, "cpu-jit", f"JAX {jax_peer.jax.__version__}", against_jax, threads=1)
    if gpu := gpu_name():
        print(f"\nMillion paths a second on {gpu}\n")
        report(names, "cuda", "by hand", against_hand_written)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NABLAJIT_CACHE_DIR"]:  # so that first calls are cold
        main()
