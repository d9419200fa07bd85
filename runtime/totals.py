"""From the sums of the batches to means and standard errors."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..ir.nodes import BATCHES, DERIVATIVE
from ..passes.totals import COUNT, SQUARES, VALUES
from .launch import Floats, Launch


@lru_cache(maxsize=16)
def _batch_sizes(paths: int, begin: int) -> tuple[Floats, Floats]:
    """The paths in each batch, and the weight of its squared deviation in the variance of a mean."""
    counts = paths // BATCHES + ((np.arange(BATCHES) - begin) % BATCHES < paths % BATCHES) * 1.0
    return counts, 1 / (np.maximum(counts, 1) * ((min(paths, BATCHES) - 1) * paths or math.nan))


class Totals:
    """`means` and `spreads` are the mean and the standard error of every slot."""

    @np.errstate(all="ignore")
    def __init__(self, launch: Launch, shift: list[float], seconds: float, fp64: bool) -> None:
        self.launch, self.seconds, self.paths, self.outputs = launch, seconds, launch.paths, len(shift)
        paths, places = launch.paths, launch.inputs.places
        self.means, self.spreads = self.estimate(launch.sums)
        counted = self.means[places[COUNT].position]
        if counted != 1:
            raise DeviceError(
                f"The device's sums hold {counted * paths:,.0f} paths, not {paths:,}. Its driver is at fault."
            )
        self.is_finite = math.isfinite(np.add.reduce(self.means) + (launch.outputs.size and launch.outputs.sum()))
        # With a mean that dwarfs the spread, the variance is the difference of two nearly equal numbers.
        ratio, floor = (1e8, 1e-26) if fp64 else (100, 1e-13)
        values, errors, self.cancels = [], [], False
        for origin, mean, square in zip(
            shift, *[self.part(self.means, name, 1).tolist() for name in (VALUES, SQUARES)]
        ):
            variance = max(square - mean * mean, 0)
            values.append(origin + mean)
            errors.append(math.sqrt(variance / (paths - 1)) if paths > 1 else math.nan)
            self.cancels |= paths > 1 and mean * mean > ratio * variance + floor * origin * origin
        self.values, self.errors = np.array(values), np.array(errors)

    def part(self, slots: Floats, name: str, size: int) -> Floats:
        start = self.launch.inputs.offset(name)
        return slots[start : start + self.outputs * size]

    def estimate(self, sums: Floats) -> tuple[Floats, Floats]:
        """The means of some rows of batch sums, and their standard errors, from how the batches differ."""
        counts, weights = _batch_sizes(self.paths, self.launch.begin)
        means = np.add.reduce(sums, 1) / self.paths
        deviations = means[:, None] * counts
        deviations -= sums
        deviations *= deviations
        return means, np.sqrt(np.vecdot(deviations, weights))

    def greek(
        self, parameter: str | None, size: int, per_path: Container[str], mix: Sequence[tuple[float, Totals]] = ()
    ) -> tuple[Floats, Floats]:
        """The derivatives by one parameter and their errors, flat, in the order [output, element].

        With a `mix` of runs on the same draws as this one, it is of their weighted sum.
        """
        name = f"{DERIVATIVE}{parameter or ''}"
        if name not in self.launch.inputs.places:
            return np.zeros(self.outputs * size), np.full(self.outputs * size, 0 if self.paths > 1 else np.nan)
        if not mix and parameter not in per_path:
            start = self.launch.inputs.offset(name)
            stop = start + self.outputs * size
            return self.means[start:stop], self.spreads[start:stop]
        memory = "outputs" if parameter in per_path else "sums"
        total: Any = sum(
            weight * run.part(getattr(run.launch, memory), name, size) for weight, run in mix or [(1, self)]
        )
        if parameter not in per_path:
            return self.estimate(total)
        # One path alone contributes to each element, so the error is as large as the Greek.
        return total / self.paths, abs(total) / self.paths if self.paths > 1 else total * np.nan
