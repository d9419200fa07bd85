"""From the sums of the batches to means and standard errors."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..ir.nodes import BATCHES
from ..passes.adjoint import derivative_name
from ..passes.totals import COUNT, SQUARES, VALUES
from .launch import Floats, Launch

_BATCH_NUMBERS = np.arange(BATCHES)


class Totals:
    def __init__(self, launch: Launch, shift: Floats, seconds: float, fp64: bool) -> None:
        self.launch, self.seconds = launch, seconds
        self.paths = paths = launch.paths
        self.outputs = len(shift)
        counted = launch.sums[launch.inputs.offset(COUNT)].sum()
        if counted != float(paths):
            raise DeviceError(f"The device's sums hold {counted:,.0f} paths, not {paths:,}. Its driver is at fault.")
        with np.errstate(all="ignore"):
            self.means = launch.sums.sum(axis=1) / paths
            centred, squares = (self.part(self.means, name, 1) for name in (VALUES, SQUARES))
            self.values = shift + centred
            variances = np.maximum(squares - centred * centred, 0)
            self.errors = np.sqrt(variances / (paths - 1)) if paths > 1 else np.full(self.outputs, np.nan)
            # With a mean that dwarfs the spread, the variance is the difference of two nearly equal numbers.
            ratio, floor = (1e8, 1e-26) if fp64 else (100, 1e-13)
            self.cancels = paths > 1 and bool((centred * centred > ratio * variances + floor * shift * shift).any())

    def part(self, slots: Floats, name: str, size: int) -> Floats:
        start = self.launch.inputs.offset(name)
        return slots[start : start + self.outputs * size]

    def estimate(self, sums: Floats) -> tuple[Floats, Floats]:
        """The means of some rows of batch sums, and their standard errors, from how the batches differ."""
        means = sums.sum(axis=1) / self.paths
        if self.paths == 1:
            return means, np.full(len(means), np.nan)
        deviations = sums - means[:, None] * self.counts
        scatter = (deviations * deviations / np.maximum(self.counts, 1)).sum(axis=1)
        return means, np.sqrt(scatter / ((min(self.paths, BATCHES) - 1) * self.paths))

    @cached_property
    def counts(self) -> Floats:
        return self.paths // BATCHES + ((_BATCH_NUMBERS - self.launch.begin) % BATCHES < self.paths % BATCHES) * 1.0

    @cached_property
    def spreads(self) -> Floats:
        """The standard error of every slot."""
        return self.estimate(self.launch.sums)[1]

    def greek(
        self, parameter: str | None, size: int, per_path: Container[str], mix: Sequence[tuple[float, Totals]] = ()
    ) -> tuple[Floats, Floats]:
        """The derivatives by one parameter and their errors, flat, in the order [output, element].

        With a `mix` of runs on the same draws as this one, it is of their weighted sum.
        """
        name = derivative_name(parameter or "")
        if name not in self.launch.inputs.places:
            return np.zeros(self.outputs * size), np.full(self.outputs * size, 0 if self.paths > 1 else np.nan)
        if not mix and parameter not in per_path:
            return self.part(self.means, name, size), self.part(self.spreads, name, size)
        memory = "outputs" if parameter in per_path else "sums"
        total: Any = sum(
            weight * run.part(getattr(run.launch, memory), name, size) for weight, run in mix or [(1, self)]
        )
        if parameter not in per_path:
            return self.estimate(total)
        # One path alone contributes to each element, so the error is as large as the Greek.
        return total / self.paths, abs(total) / self.paths if self.paths > 1 else total * np.nan
