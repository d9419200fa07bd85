"""The engine's own review of a run: are its sums complete, finite and precise?"""

from __future__ import annotations

import math

import numpy as np

from ...errors import DeviceError, NumericalError
from ...passes.staging.totals import COUNT, SHIFT, SQUARES, VALUES
from ..compiling.program import Program
from ..launch import Floats
from .failure import Refusal
from .hooks import Monitor
from .request import Rows, Table
from .sums import Sums

# A variance is the difference of two nearly equal numbers when the squared mean is over this many times as large.
# Once a shift is made, what is left of the mean may be the shift's own rounding. Both are by whether sums are in fp64.
_CANCELLING_RATIO = {True: 1e8, False: 100}
_SHIFT_ROUNDING = {True: 1e-26, False: 1e-13}
_MOST_SHIFTS = 2  # of one row


class Numerics(Monitor):
    guards_zeros = False  # see `ChainRule`. It changes no finite bit, so the rows can share it.
    shift: Floats | None = None

    def __init__(self, program: Program, rows: int) -> None:
        self.program = program
        self.rows = rows
        self.shifted: list[int] = []  # each row, as often as it has been

    def guard(self) -> bool:
        """Turn to the kernel in which zero times anything is zero. Return whether that is a change."""
        if self.guards_zeros or not self.program.recipe.inputs:
            return False
        self.guards_zeros = True
        return True

    def supply(self, table: Table) -> Table:
        return table if self.shift is None else table.with_columns({SHIFT: self.shift.copy()})

    def review(self, rows: Rows, sums: Sums) -> Rows:
        return () if sums.few_means and self.is_plainly_sound(sums) else self.find_unsound(rows, sums)

    def is_plainly_sound(self, sums: Sums) -> bool:
        """Whether one row surely passes, from its `few_means`."""
        means = sums.few_means
        slots = sums.slots.sums
        if (
            sums.shift is not None
            or sums.outputs.size
            or means[slots[COUNT].start] != 1
            or not math.isfinite(sum(means))
        ):
            return False
        ratio = _CANCELLING_RATIO[self.program.profile.fp64]
        for mean, square in zip(means[slots[VALUES]], means[slots[SQUARES]]):
            if mean * mean > ratio * (square - mean * mean):
                return sums.paths == 1
        return True

    @np.errstate(all="ignore")
    def find_unsound(self, rows: Rows, sums: Sums) -> Rows:
        fp64 = self.program.profile.fp64
        shares = sums.means[:, sums.slots.sums[COUNT].start]
        means = sums.means[:, sums.slots.sums[VALUES]]
        allowed = _CANCELLING_RATIO[fp64] * sums.variances
        if sums.shift is not None:
            allowed += _SHIFT_ROUNDING[fp64] * sums.shift * sums.shift
        cancelling = means * means > allowed
        numbers = np.asarray(rows)
        for share in shares[numbers][shares[numbers] != 1]:
            raise DeviceError(
                f"The device's sums hold {share * sums.paths:,.0f} paths, not {sums.paths:,}. Its driver is at fault."
            )
        finite = np.isfinite(sums.means.sum(axis=1) + sums.outputs.sum(axis=1))
        broken: list[int] = numbers[~finite[numbers]].tolist()
        if broken and not self.guard():
            overflow = NumericalError("Every path's result is finite, but their total or its error overflows.")
            raise Refusal(min(broken), overflow)
        times = np.bincount(self.shifted, minlength=self.rows)
        shifting = numbers[(cancelling.any(axis=1) & finite & (times < _MOST_SHIFTS))[numbers]].tolist()
        if shifting and sums.paths > 1:
            self.shift = np.zeros_like(means) if self.shift is None else self.shift
            self.shift[shifting] = sums.values[shifting].astype(np.float64 if fp64 else np.float32)
            self.shifted += shifting
            return [*broken, *shifting]
        return broken
