"""The means and standard errors of many scenarios, from their batch sums. `totals.py` does the same for one."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ...passes.staging.totals import COUNT, SQUARES, VALUES
from ..launch import Floats
from .totals import ROUNDING, batch_sizes, cancels, require_count


@dataclass(frozen=True)
class Condenser:
    """Takes sums as [slot, scenario, block, batch], on the host or on a GPU."""

    slots: dict[str, slice]
    shape: tuple[int, int, int, int]
    outputs: int
    paths: int
    begin: int

    @np.errstate(all="ignore")
    def __call__(self, flat: Any) -> Any:
        """[3, slot, scenario]: totals, variances of the means, and sums of the squares of the batches' shares of those.

        The elements of an array share out their variance together, and that is put at the first of them.
        """
        sums = flat.reshape(self.shape)
        sums = sums.sum(axis=2) if self.shape[2] > 1 else sums[:, :, 0]
        arrays: Any = np if isinstance(flat, np.ndarray) else import_module("cupy")
        counts, weights = arrays.asarray(np.array(batch_sizes(self.paths, self.begin))[:, : self.shape[3]])
        found = arrays.empty((3, *self.shape[:2]))
        sums.sum(axis=2, out=found[0])
        sums -= found[0, :, :, None] * (counts / self.paths)
        sums *= sums
        sums *= weights
        sums.sum(axis=2, out=found[1])
        for span in self.slots.values():
            if (size := (span.stop - span.start) // self.outputs) > 1:
                sums[span.start : span.stop : size] = (
                    sums[span].reshape(self.outputs, size, *sums.shape[1:]).sum(axis=1)
                )
        sums *= sums
        sums.sum(axis=2, out=found[2])
        return found


class Summary:
    """Every array has the scenario as its first axis."""

    @np.errstate(all="ignore")
    def __init__(self, condenser: Condenser, condensed: Floats, shift: Floats, fp64: bool, scrambled: bool) -> None:
        self.slots, self.outputs, paths = condenser.slots, condenser.outputs, condenser.paths
        totals, self.variances, self.fourths = condensed.transpose(0, 2, 1)
        self.means, self.paths = totals / paths, paths
        shares = self.means[:, self.slots[COUNT].start]
        require_count(shares[np.argmax(shares != 1)], paths)
        self.is_finite = np.isfinite(self.means).all(axis=1)
        means = self.means[:, self.slots[VALUES]]
        variances = np.maximum(self.means[:, self.slots[SQUARES]] - means * means, 0)
        self.cancels = cancels(means, variances, shift, fp64).any(axis=1) & (paths > 1)
        self.values = shift + means
        self.errors = np.sqrt(self.variances[:, self.slots[VALUES]] if scrambled else variances / (paths - 1 or np.nan))

    @np.errstate(all="ignore")
    def greek(self, name: str, size: int) -> tuple[Floats, Floats, Floats]:
        """Of one sum: its means and errors, as [scenario, output * element]; and what `Totals.carriers` gives."""
        count = len(self.means)
        if name not in self.slots:
            zeros = np.zeros((count, self.outputs * size))
            return zeros, zeros + (0 if self.paths > 1 else np.nan), np.full(count, np.inf)
        means, variances, fourths = (each[:, self.slots[name]] for each in (self.means, self.variances, self.fourths))
        variance, square = (each.reshape(count, -1, size).sum(axis=2) for each in (variances, means * means))
        carriers = np.where(variance > ROUNDING**2 * square, variance * variance / fourths[:, ::size], np.inf)
        return means, np.sqrt(variances), carriers.min(axis=1)
