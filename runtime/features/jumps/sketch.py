"""A survey of a few paths in every row of a table, which shows the rows that can share the windows of one of them.

All rows run the same draws, so even a few paths measure well how two rows differ. What they miss, such as a rare atom,
shows in the run's own evidence, which is held to a stricter test where the windows are borrowed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...engine.request import Table
from ...launch import Flags, Floats, Integers
from .boundaries import Kind, Traits
from .clearance import ATOM_MARGIN, FEWEST_ON_EACH_SIDE, SAME_VALUE, WIDTH, is_obstacle
from .survey import Survey, Surveyor
from .windows import Window

_PATHS = 16
# A borrowed window may be this many times too wide for a row's spread, which makes its bias five times as large.
_TOO_WIDE = 1.5
# And it may be this many times too narrow, which makes the error of the jump term larger by the root of that.
_TOO_NARROW = 2.5
_ROUGH = 4  # stands in for both, for a measure that is noisy or matters less
_FEWEST_FOR_A_SPREAD = 8  # paths, for it not to be noisy
_HARMLESS_ROUNDING = 4e-6  # of a spread. Rows whose tests round more finely than this count as alike.


class Sketch:
    @np.errstate(all="ignore")
    def __init__(self, surveyor: Surveyor, table: Table) -> None:
        boundaries = surveyor.boundaries
        self.rows = table.rows
        self.epsilon = float(np.finfo(surveyor.real.scalar).eps)
        self.survey = surveyor.run(table, _PATHS, np.zeros(len(boundaries), bool))
        self.surroundings = {
            number: _Surroundings(self, number, boundaries)
            for number, boundary in enumerate(boundaries)
            if boundary.kind is Kind.JUMP and boundary.leader is None
        }
        # Paths can sit exactly on these, which only a row's own survey would show, unless its levels are the same.
        chosen = [number for number, boundary in enumerate(boundaries) if boundary.kind is Kind.CHOSEN]
        levels = [self.field(self.survey.variable, each) - self.field(self.survey.closest, each) for each in chosen]
        self.levels = [(np.fmin.reduce(each, axis=0), np.fmax.reduce(each, axis=0)) for each in levels]
        deciding = [number for number, boundary in enumerate(boundaries) if boundary.kind in (Kind.JUMP, Kind.CHOSEN)]
        flags = (self.survey.on, self.survey.level)
        self.flags = [_on_any_path(self.field(flag, number)) for flag in flags for number in deciding]

    def field(self, field: Floats | Flags, number: int) -> Floats:
        """One boundary's share of a field of the survey, as [path, row]."""
        return np.ascontiguousarray(field[number].reshape(self.rows, -1).T)

    @np.errstate(all="ignore")
    def choose_lender(self, rows: Integers) -> int:
        """The row whose windows are likely to suit the most others."""
        surroundings = self.surroundings.values()
        crowding = np.fmin.reduce([each.crowding[rows] for each in surroundings], initial=math.inf)
        if np.min(crowding) < 1:  # a narrow window is safe for rows with more room, and a wide one never is
            return int(rows[np.argmin(crowding)])
        straddled = sum((each.straddles[rows] for each in surroundings), np.zeros(len(rows)))
        rows = rows[straddled == straddled.max()]
        widths = sum((np.nan_to_num(np.log(each.scale[rows]), neginf=0) for each in surroundings), np.zeros(len(rows)))
        return int(rows[np.argsort(widths, kind="stable")[len(rows) // 2]])

    @np.errstate(all="ignore")
    def can_borrow(self, rows: Integers, lender: int, survey: Survey, windows: Sequence[Window]) -> Flags:
        """Whether the `windows` that a lender has from its `survey` suit each of some rows."""
        suits = np.ones(len(rows), bool)
        for flag in self.flags:
            suits &= flag[rows] == flag[lender]
        for level in (end for ends in self.levels for end in ends):
            suits &= ~(abs(level[rows] - level[lender]) > SAME_VALUE * abs(level[lender]))
        for number, around in self.surroundings.items():
            suits &= around.suits(rows, lender, survey, windows[number])
        suits[rows == lender] = True
        return suits

    def comes_within(self, number: int, rows: Integers, distance: float) -> Flags:
        """Whether any path of each row comes that near to a boundary."""
        return _on_any_path(abs(self.field(self.survey.closest, number)[:, rows]) < distance)


def _on_any_path(flags: Floats | Flags) -> Flags:
    return np.asarray(flags.any(axis=0))


def _is_within(numbers: Floats, rows: Integers, lender: int, below: Floats | float, above: Floats | float) -> Flags:
    """Whether each row's number is within those factors of the lender's. One that is unknown may be."""
    own = numbers[rows]
    lent = numbers[lender]
    outside: Flags = (own * below < lent) | (own > lent * above)
    return ~outside


def _root_mean_square(numbers: Floats) -> Floats:
    """Over the paths that have a number, if two or more do."""
    known = np.isfinite(numbers)
    counts = known.sum(axis=0)
    return np.where(counts > 1, np.sqrt(np.square(np.where(known, numbers, 0)).sum(axis=0) / counts), np.nan)


class _Surroundings:
    """What the paths of each row show around one boundary. Every array has the row as its last axis."""

    def __init__(self, sketch: Sketch, number: int, boundaries: Sequence[Traits]) -> None:
        survey = sketch.survey
        self.number = number
        fields = (survey.first, survey.closest, survey.variable, survey.move, survey.spacing)
        first, closest, variable, move, spacing = (sketch.field(each, number) for each in fields)
        self.tested = np.isfinite(closest).sum(axis=0)
        self.straddles = _on_any_path(closest < 0) & _on_any_path(closest > 0)
        self.size = _root_mean_square(variable)
        self.spread = _root_mean_square(first - np.nansum(first, axis=0) / np.isfinite(first).sum(axis=0))
        self.spread[self.spread < SAME_VALUE * self.size] = 0
        self.move = _root_mean_square(move)
        self.spacing = _root_mean_square(spacing)
        self.scale = np.where(self.spread > 0, self.spread, self.move)
        magnitude = np.fmin.reduce(sketch.field(survey.magnitude, number), axis=0)
        self.coarseness = np.fmax(sketch.epsilon * magnitude / self.scale, _HARMLESS_ROUNDING)

        ordered = np.sort(closest, axis=0)
        rounding = SAME_VALUE * abs(variable)
        obstacles = [np.where(np.diff(ordered, axis=0) <= SAME_VALUE * self.size, ATOM_MARGIN * ordered[1:], np.nan)]
        if boundaries[number].is_uniform and not boundaries[number].is_coin:
            obstacles += [closest - variable, closest - variable + 1]
        self.ties = []
        for other, neighbour in enumerate(boundaries):
            if other != number and is_obstacle(neighbour):
                distances = sketch.field(survey.closest, other)
                same = sketch.field(survey.variable, other) == variable
                tied = abs(abs(closest) - abs(distances)) <= rounding
                self.ties.append(_on_any_path(tied))
                if boundaries[number].fixed and neighbour.fixed and same.any():
                    obstacles.append(np.where(same & ~tied, closest - distances, np.nan))
        places = np.concatenate(obstacles)
        # How far the nearest obstacle lies below the boundary, and above it.
        self.free = np.array([np.where(each > 0, each, math.inf).min(axis=0) for each in (-places, places)])
        self.crowding = self.free.min(axis=0) / (WIDTH * self.scale)  # below 1 if an obstacle narrows the window

    def suits(self, rows: Integers, lender: int, survey: Survey, window: Window) -> Flags:
        closest = survey.closest[self.number]
        is_sure = np.minimum(self.tested[rows], self.tested[lender]) >= _FEWEST_FOR_A_SPREAD
        too_wide, too_narrow = (np.where(is_sure, factor, _ROUGH) for factor in (_TOO_WIDE, _TOO_NARROW))
        suits = _is_within(self.spread, rows, lender, too_wide, too_narrow)
        # Which test of a path is its closest changes from row to row, so the moves are noisy.
        move_factors = (_ROUGH, _ROUGH) if self.spread[lender] > 0 else (too_wide, too_narrow)
        suits &= _is_within(self.move, rows, lender, *move_factors)
        suits &= _is_within(self.spacing, rows, lender, too_wide, too_narrow)
        suits &= _is_within(self.size, rows, lender, _ROUGH, _ROUGH)
        suits &= _is_within(self.coarseness, rows, lender, _ROUGH, _ROUGH)
        for tie in self.ties:
            suits &= tie[rows] == tie[lender]
        # The lender's survey must have seen as much of the boundary as these rows will.
        if min(np.count_nonzero(closest < 0), np.count_nonzero(closest > 0)) < FEWEST_ON_EACH_SIDE:
            suits &= ~self.straddles[rows] | self.straddles[lender]
        suits &= self.tested[rows] <= _ROUGH * _PATHS * np.isfinite(closest).mean() + self.tested[lender]
        unit = self.size[lender] if survey.relative[self.number] else 1.0
        for free, reach in zip(self.free, (window.below, window.above)):
            suits &= ~(free[rows] < min(unit * reach, free[lender]))
        if self.crowding[lender] < 1:
            suits &= np.minimum(self.crowding[rows], 1) <= _ROUGH * self.crowding[lender]
        return suits
