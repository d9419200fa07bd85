"""The windows that some rows of a table share, and how the evidence of a launch changes them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....ir.nodes import Type
from ...engine.request import Rows
from ...engine.sums import Sums
from ...launch import Flags, Floats, Integers
from .boundaries import Kind, Traits
from .buffers import EVIDENCE, RELATIVE, SCALES, Evidence
from .evidence import Seen
from .survey import Survey
from .watch import Watch
from .windows import MOST_BLIND, Window, on_grid, window_arguments

# Of a borrowed window, in standard errors. One row in 2,000 passes it by chance, and the bias that stays below it is
# two and a half standard errors at the very most.
_MOST_BEND = 3.5
_BEND_BEYOND_LENDER = 1  # rows share their draws, and so the lender's chance bend
# Where a jump fades, its window narrows until it holds this share of the paths, but no fewer than so many.
_FADING_SHARE = 1 / 256
_FEWEST_FADING_PATHS = 128
_MOST_FADING_NARROWING = 4096
_GOLDEN = (math.sqrt(5) - 1) / 2


def seen_in(sums: Sums, rows: Rows | Integers, number: int) -> Seen:
    start = sums.slots.sums[EVIDENCE].start + number * Evidence.SIZE
    slots = slice(start, start + Evidence.SIZE)
    if len(rows) == len(sums.means):  # then they are in order, and need no copy
        return Seen(sums.means[:, slots], sums.errors[:, slots], sums.paths)
    return Seen(sums.means[rows, slots], sums.errors[rows, slots], sums.paths)


@dataclass(eq=False)
class Cohort:
    """Rows that share windows.

    The evidence of its `judges` changes them. Any other row that they do not fit must leave it.
    """

    boundaries: Sequence[Traits]
    real: Type
    survey: Survey
    watches: list[Watch]
    judges: Rows
    sat_on: Sequence[int] | None = None  # once known, the boundaries at which the value itself jumps at these inputs
    is_lent: bool = True  # whether its other rows are yet to show that they may borrow its windows

    def judged_by(self, judges: Rows) -> Cohort:
        return replace(self, watches=list(self.watches), judges=judges, sat_on=(), is_lent=False)

    @property
    def windows(self) -> list[Window]:
        return [each.window for each in self.watches]

    @property
    def tests(self) -> list[int]:
        return [number for number, each in enumerate(self.boundaries) if each.is_candidate]

    @property
    def decisions(self) -> list[int]:
        return [number for number in self.tests if self.boundaries[number].kind is Kind.JUMP]

    def tied_with(self, number: int) -> list[int]:
        group = self.watches[number].window.group
        return [other for other, watch in enumerate(self.watches) if watch.window.group == group]

    def arguments(self) -> dict[str, Floats | Flags]:
        # Unequal factors, so that the jumps of two outputs do not cancel in the evidence.
        factors = 1 + np.arange(len(self.survey.scales)) * _GOLDEN % 1
        windows = window_arguments(self.boundaries, self.windows, self.real)
        return {**windows, SCALES: factors / self.survey.scales, RELATIVE: self.survey.relative}

    def revise(self, sums: Sums, final: bool) -> bool:
        """Heed the first judge that asks for another window, and return whether there was one."""
        return any(self.heed(sums, row, final) for row in self.judges)

    def heed(self, sums: Sums, row: int, final: bool) -> bool:
        changed: set[int] = set()
        for number in self.decisions:
            old = self.watches[number]
            new = old if number in changed else old.revised(seen_in(sums, [row], number), self.real, final)
            self.watches[number] = new
            for other in self.tied_with(number) if new.window != old.window else ():
                self.watches[other] = new
                changed.add(other)
        return bool(changed)

    def fits(self, sums: Sums, rows: Integers) -> Flags:
        """Whether the windows fit each of some rows."""
        fits = np.ones(len(rows), bool)
        for number in self.decisions:
            watch = self.watches[number]
            seen = seen_in(sums, rows, number)
            fits &= watch.fits(seen, self.real)
            if self.is_lent and not watch.trouble:
                lent = seen_in(sums, self.judges, number).bend(watch.window, self.real).max()
                fits &= ~(seen.bend(watch.window, self.real) > max(_MOST_BEND, lent + _BEND_BEYOND_LENDER))
        return fits

    def prepare_full_run(self, trial: Sums, rows: Rows, paths: int) -> None:
        """From a trial of some `rows`, judge first, narrow the windows to suit a run of so many `paths`.

        Also make each decision about as likely to be picked as the others.
        """
        for number, tied in self.tied_tests():
            seen = [seen_in(trial, rows, other) for other in tied]
            near = sum(float(each.near[0]) for each in seen)
            watch = self.watches[number]
            if self.boundaries[number].kind is not Kind.JUMP:
                factor = 1.0
            elif all(each.fades.all() for each in seen):
                # A narrow window costs next to nothing, and would still count a jump that the trial has missed.
                most = min(MOST_BLIND / watch.window.blind_shares(self.real).min(), _MOST_FADING_NARROWING)
                wanted = near / max(_FADING_SHARE, _FEWEST_FADING_PATHS / paths)
                factor = 2.0 ** max(math.floor(math.log2(min(wanted, most))), 0)
            else:
                factor = on_grid(max(watch.excess_width(each, self.real, paths / trial.paths).max() for each in seen))
            watch = watch.narrowed(factor)
            window = replace(watch.window, odds=2.0 ** -round(math.log2(max(near / factor, 1))))
            for other in self.tied_with(number):
                self.watches[other] = replace(self.watches[other], window=window, bias=watch.bias)

    def tied_tests(self) -> Iterator[tuple[int, list[int]]]:
        """Each group of tests that share a window, after its first."""
        for number in self.tests:
            tied = [other for other in self.tied_with(number) if other in self.tests]
            if number == tied[0]:
                yield number, tied
