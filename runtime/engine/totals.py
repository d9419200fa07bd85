"""From the sums of the batches to means and standard errors."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ...errors import DeviceError
from ...ir.nodes import BATCHES
from ...lazy import lazy
from ...passes.autodiff.adjoint import derivative_name
from ...passes.staging.totals import COUNT, SQUARES, VALUES
from ..launch import Floats, Launch

ROUNDING = 1e-6  # a smaller error, relative to its Greek, may be nothing else


@lru_cache(maxsize=16)
def batch_sizes(paths: int, begin: int) -> tuple[Floats, Floats]:
    """The paths in each batch, and the weight of its squared deviation in the variance of a mean."""
    counts = paths // BATCHES + ((np.arange(BATCHES) - begin) % BATCHES < paths % BATCHES) * 1.0
    return counts, 1 / (np.maximum(counts, 1) * ((min(paths, BATCHES) - 1) * paths or math.nan))


def require_count(share: float, paths: int) -> None:
    if share != 1:
        raise DeviceError(f"The device's sums hold {share * paths:,.0f} paths, not {paths:,}. Its driver is at fault.")


def cancels(mean: Any, variance: Any, shift: Any, fp64: bool) -> Any:
    """With a mean that dwarfs the spread, the variance is the difference of two nearly equal numbers."""
    ratio, floor = (1e8, 1e-26) if fp64 else (100, 1e-13)
    return mean * mean > ratio * variance + floor * shift * shift


class Totals:
    @np.errstate(all="ignore")
    def __init__(self, launch: Launch, shift: list[float], seconds: float, fp64: bool, scrambled: bool) -> None:
        """The paths of a `scrambled` batch are not independent, so only the batches tell a value's error."""
        self.launch, self.seconds, self.paths, self.outputs = launch, seconds, launch.paths, len(shift)
        self.scrambled = scrambled
        paths, places = launch.paths, launch.inputs.places
        self.means: Floats = np.add.reduce(launch.sums, 1) / paths  # of every slot
        means = self.means.tolist()
        require_count(means[places[COUNT].position], paths)
        self.is_finite = math.isfinite(sum(means) + (launch.outputs.size and launch.outputs.sum()))
        values, errors, self.cancels = [], [], False
        for origin, mean, square in zip(shift, means[places[VALUES].position :], means[places[SQUARES].position :]):
            variance = max(square - mean * mean, 0)
            values.append(origin + mean)
            errors.append(math.sqrt(variance / (paths - 1)) if paths > 1 else math.nan)
            self.cancels |= paths > 1 and cancels(mean, variance, origin, fp64)
        self.values, self.errors = np.array(values), np.array(errors)
        if scrambled:
            self.errors = self.part(self.spreads, VALUES, self.outputs)

    @lazy
    def spreads(self) -> Floats:
        """The standard error of every slot."""
        return self.standard_errors(self.launch.sums, self.means)

    @np.errstate(all="ignore")
    def standard_errors(self, sums: Floats, means: Floats) -> Floats:
        """Of some rows of batch sums, from how the batches differ."""
        counts, weights = batch_sizes(self.paths, self.launch.begin)
        deviations = means[:, None] * counts
        deviations -= sums
        deviations *= deviations
        return np.sqrt(np.vecdot(deviations, weights))  # type: ignore[no-any-return]

    def greek(self, parameter: str | None, size: int, per_path: Container[str], error: bool, mix: Mix = ()) -> Floats:
        """The derivatives by one parameter, or their standard errors, flat, in the order [output, element].

        With a `mix` of runs on the same draws as this one, it is of their weighted sum.
        """
        name, size = derivative_name(parameter or ""), self.outputs * size
        if name not in self.launch.inputs.places:
            return np.full(size, math.nan if error and self.paths == 1 else 0.0)
        if not mix and parameter not in per_path:
            return self.part(self.spreads if error else self.means, name, size)
        memory = "outputs" if parameter in per_path else "sums"
        total: Any = sum(
            weight * run.part(getattr(run.launch, memory), name, size) for weight, run in mix or [(1, self)]
        )
        means: Floats = (total if parameter in per_path else total.sum(axis=1)) / self.paths
        if not error:
            return means
        if parameter in per_path:  # one path alone contributes to each element, so the error is as large as the Greek
            return abs(means) if self.paths > 1 else means * np.nan
        return self.standard_errors(total, means)

    @np.errstate(all="ignore")
    def carriers(self, parameter: str | None, size: int) -> float:
        """In effect, how many batches carry the variance of a Greek: the least over the outputs.

        The elements of an array count together, as a far corner of a surface always rests on a few paths.
        """
        name = derivative_name(parameter or "")
        if name not in self.launch.inputs.places:
            return math.inf
        means = self.part(self.means, name, self.outputs * size).reshape(self.outputs, size, 1)
        counts, weights = batch_sizes(self.paths, self.launch.begin)
        deviations = self.part(self.launch.sums, name, means.size).reshape(self.outputs, size, -1) - means * counts
        shares = np.einsum("oeb,oeb->ob", deviations, deviations) * weights
        variances = shares.sum(axis=1, keepdims=True)
        noisy = variances[:, 0] > ROUNDING**2 * np.square(means).sum(axis=(1, 2))
        return float(np.min(1 / np.square(shares / variances).sum(axis=1), initial=math.inf, where=noisy))

    def part(self, slots: Floats, name: str, size: int) -> Floats:
        start = self.launch.inputs.offset(name)
        return slots[start : start + size]


Mix: TypeAlias = Sequence[tuple[float, Totals]]
