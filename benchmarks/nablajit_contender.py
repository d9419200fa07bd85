"""nablajit as a contender, with default options, and as the reference that every contender must agree with."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from functools import cache, partial

import numpy as np
from catalogue import MAIN_TARGETS, SMALL, WORKLOADS
from timing import sized
from variant import Case, Estimate, Run, Variants

import nablajit as nabla

# A short run of a large workload doubts some error bars, which is no news here.
warnings.filterwarnings("ignore", "The error bars", nabla.NablaWarning)


def total(numbers) -> float:
    """Of an array of Greeks, or of a record of them."""
    if isinstance(numbers, Mapping):
        return sum(map(total, numbers.values()))
    if is_dataclass(numbers):
        return total(vars(numbers))
    return float(np.sum(numbers)) if isinstance(numbers, float | np.ndarray) else 0.0


def runner(payoff, inputs, **options) -> Run:
    """Compile `payoff` afresh, so that it shares no work with an earlier call."""
    payoff = nabla.jit(payoff.__wrapped__, **options)

    def run(paths: int) -> Estimate:
        result = payoff(**inputs, paths=paths)
        # The sum of an array's errors bounds the error of its sum.
        means, errors = (
            {name: total(numbers) for name, numbers in {"price": price, **greeks}.items()}
            for price, greeks in ((result.value, result.greeks), (result.stderr, result.greeks_stderr))
        )
        return Estimate(result.paths, means, errors)

    run(1024)
    return run


@cache
def start_driver(device: str) -> None:
    """Loading a compiler and opening a device are no part of a payoff's time to compile."""
    nabla.jit(lambda scale: scale * nabla.uniform())(1.0, paths=1024, target=device, precision="fp32")


def variants(case: Case) -> Variants:
    start_driver(case.device)
    workload = WORKLOADS[case.workload]
    if not (case.greeks or case.workload in SMALL or case.device.partition(":")[0] in MAIN_TARGETS.values()):
        return {}
    options = {"target": case.device, "precision": case.precision, "greeks": case.greeks and workload.greeks}
    return {"default options": partial(runner, workload.payoff, workload.inputs, **options)}


def reference(name: str) -> dict:
    """With a seed that no contender uses."""
    workload = WORKLOADS[name]
    run = runner(workload.payoff, workload.inputs, greeks=workload.greeks, target="cpu-jit", seed=7)
    return asdict(sized(run, 0.5, 1 << 16 if name in SMALL else 1 << 12)[0])


def devices() -> list[dict]:
    return [asdict(device) for device in nabla.devices()]
