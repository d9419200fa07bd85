"""nablajit as a contender, with default options, and as the reference that every contender must agree with."""

from dataclasses import asdict
from functools import cache, partial

import numpy as np
from timing import sized
from variant import Case, Estimate, Run, Variants
from workloads import CASES

import nablajit as nabla


def runner(payoff, inputs, **options) -> Run:
    """Compile `payoff` afresh, so that it shares no work with an earlier call."""
    payoff = nabla.jit(payoff.__wrapped__, **options)

    def run(paths: int) -> Estimate:
        result = payoff(**inputs, paths=paths)
        # The sum of an array's errors bounds the error of its sum.
        means, errors = (
            {name: float(np.sum(numbers)) for name, numbers in {"price": price, **greeks}.items()}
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
    options = {"target": case.device, "precision": case.precision, "greeks": case.greeks}
    return {"default options": partial(runner, *CASES[case.workload], **options)}


def reference(workload: str) -> dict:
    """Pathwise, so that its spread over paths is the peers' too, and with a seed that no contender uses."""
    run = runner(*CASES[workload], target="cpu-jit", pathwise=True, seed=7)
    return asdict(sized(run, 0.5, 1 << 16)[0])


def devices() -> list[dict]:
    return [asdict(device) for device in nabla.devices()]
