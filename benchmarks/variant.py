"""What every contender offers the benchmark.

A contender is a module with `variants(case) -> {description: build}`. `build()` compiles one way of computing the case
and returns a `Run`. The fastest variant stands for the contender, and a case that it cannot do has none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

STEPS = 252
REALS = {"fp64": np.float64, "fp32": np.float32}


@dataclass(frozen=True)
class Case:
    workload: str
    precision: str
    greeks: bool
    device: str  # "cpu" or "gpu" for a peer, and a device's id for nablajit


@dataclass
class Estimate:
    """The means of "price" and of the Greeks by input name. An array's Greeks are summed."""

    paths: int  # those that were really run, which a batch may round up
    means: dict[str, float]
    errors: dict[str, float] = field(default_factory=dict)
    biases: dict[str, float] = field(default_factory=dict)  # the most that a peer's smoothing may add


Run = Callable[[int], Estimate]
Variants = dict[str, Callable[[], Run]]
