"""The window around each boundary in which a test counts as a near miss, and its choice from a survey of paths."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from statistics import NormalDist
from typing import Any

import numpy as np

from ..ir import ops
from ..ir.nodes import Type
from ..ir.op import match
from ..passes.boundaries import Boundary, Role
from ..passes.jumps import GROUPS, SETTINGS, Setting
from .launch import Floats
from .survey import Survey

_WIDTH = 0.4  # in standard deviations, of the distance or of its move
_CROWDED_SHARE = 0.02  # of near misses: fewer than this may have a neighbouring boundary in their window
_TIE = 1e-6  # of a window's width
_NORMAL = NormalDist()


class Shape(Enum):
    ACROSS = "across"  # one kernel over both sides, which needs the jump to vary smoothly through the boundary
    SIDES = "sides"  # an estimate from each side, and their average
    ONTO = "onto"  # paths rest on the boundary, so those that reach it from each side add up
    NONE = "none"  # an equality that no path has met


@dataclass(frozen=True)
class Window:
    below: float
    above: float
    size: float  # of the variable, which sets its rounding error
    group: int  # tests of one boundary share a window, and are reversed together
    shape: Shape = Shape.ACROSS
    has_edge: bool = False
    weight: float = 1.0  # the odds that one of its near misses is the one that a path picks

    def slack(self, real: Type) -> float:
        return max(_TIE * max(self.below, self.above), 16 * float(np.finfo(real.scalar).eps) * self.size)

    def reach(self, real: Type) -> tuple[float, float]:
        return (2 * self.slack(real),) * 2 if self.shape is Shape.NONE else (self.below, self.above)

    def narrowed(self, factor: float) -> Window:
        return replace(self, below=self.below / factor, above=self.above / factor)

    def kernel(self, width: float) -> Floats:
        """The weight of a near miss, as a quadratic in its distance over `width`. It is exact for a density
        that is cubic across the boundary, or quadratic on one side."""
        if not width or self.shape is Shape.NONE:
            return np.zeros(3)
        if self.shape is Shape.ACROSS:
            return np.array([9.0, 0, -15], np.float64) / (8 * width)
        return np.array([9, -36, 30], np.float64) / (width if self.shape is Shape.ONTO else self.below + self.above)


def window_arguments(boundaries: Sequence[Boundary], windows: Sequence[Window], real: Type) -> dict[str, Any]:
    settings = np.zeros((len(windows), Setting.SIZE))
    for row, boundary, window in zip(settings, boundaries, windows):
        row[: Setting.KERNEL_BELOW] = (
            *window.reach(real),
            window.slack(real),
            window.weight,
            window.shape is not Shape.ONTO,
        )
        row[Setting.REFLECTION] /= 4
        row[Setting.KERNEL_BELOW :] = *-window.kernel(window.below), *window.kernel(window.above)
        if boundary.role is Role.COUNT:  # exact: the slope of a mean over Poisson counts is the change for one more
            row[Setting.KERNEL_BELOW :] = -1, 0, 0, -1, 0, 0
    return {SETTINGS: settings, GROUPS: np.array([2 * window.group + window.has_edge for window in windows])}


def choose_windows(boundaries: Sequence[Boundary], survey: Survey) -> list[Window]:
    windows = [Window(1.0, 1.0, 0.0, number) for number in range(len(boundaries))]
    rooms = {
        number: _Room(number, boundaries, survey)
        for number, boundary in enumerate(boundaries)
        if boundary.role is Role.JUMP and not boundary.leader
    }
    groups: list[set[int]] = []
    for number, room in rooms.items():
        tied = {number} | {other for other in room.ties if other in rooms or boundaries[other].role is Role.EDGE}
        groups = [group for group in groups if not group & tied] + [tied.union(*(g for g in groups if g & tied))]
    for group in groups:
        window = _shared_window([rooms[number] for number in sorted(group & rooms.keys())], boundaries)
        for number in group:
            windows[number] = replace(window, has_edge=not group <= rooms.keys())
    return windows


def _shared_window(rooms: list[_Room], boundaries: Sequence[Boundary]) -> Window:
    below, above = (_rounded(min(room.sides[side] for room in rooms)) for side in (0, 1))
    if math.isinf(below):  # no path of the survey came this way: the run will narrow it
        below = above = 1.0
    ties = {other for room in rooms for other in room.ties if boundaries[other].role is not Role.EDGE}
    window = Window(below, above, max(room.size for room in rooms), rooms[0].number, Shape.SIDES)
    narrower = min(below, above)
    if any(room.mirrored for room in rooms):
        window = replace(window, below=narrower, above=narrower)
    if any(room.rests for room in rooms):
        return replace(window, shape=Shape.ONTO)
    tests = [each for each in boundaries if (each.leader or each) in [boundaries[room.number] for room in rooms]]
    if all(each.instruction.op in (ops.EQ, ops.NE) and not each.is_clamped for each in tests):
        return replace(window, shape=Shape.NONE)
    if window.below + window.above > 8 * narrower:  # one side then gives the smaller variance
        return window
    return replace(window, below=narrower, above=narrower, shape=Shape.SIDES if ties else Shape.ACROSS)


def _rounded(width: float) -> float:
    """Down to a coarse grid, so that rounding errors in the survey seldom change a window."""
    return float(2.0 ** (np.floor(4 * np.log2(width)) / 4)) if 0 < width < math.inf else width


def _reach_at(distances: Floats, rank: int) -> float:
    """The distance of that rank, or less if most of the way there is empty."""
    far, middle = float(distances[min(rank, len(distances) - 1)]), float(distances[rank // 2])
    return min(far, 3 * (far - middle)) if far > middle else far


def _even_reach(distances: Floats, total: int) -> float:
    """How far from the boundary the paths on one side lie about evenly, up to a sixth of them all."""
    reach = 0.0
    for rank in (max(total // parts, 64) for parts in (24, 12, 6)):
        if rank >= min(len(distances), total / 3):
            break
        eighth, half = distances[[rank // 8, rank // 2]] / distances[rank]
        if eighth > 0.125 + 1 / math.sqrt(rank) or abs(half - 0.5) > 0.05 + 1 / math.sqrt(rank):
            break
        reach = float(distances[rank])
    return reach


class _Room:
    """How far one boundary's window can reach to each side, and what lies on the boundary itself."""

    def __init__(self, number: int, boundaries: Sequence[Boundary], survey: Survey) -> None:
        self.number, boundary = number, boundaries[number]
        self.sides, self.size, self.mirrored = [math.inf, math.inf], 0.0, False
        self.ties: set[int] = set()
        self.rests = bool(survey.on[number].any())
        closest = survey.closest[number]
        tested = np.flatnonzero(np.isfinite(closest))
        if not len(tested):
            return
        nearest = tested[np.argsort(abs(closest[tested]), kind="stable")[: max(len(tested) // 8, 64)]]
        distances, variables = closest[nearest], survey.variable[number, nearest]
        self.size = float(np.median(abs(variables - distances)))
        moves = survey.move[number, nearest]
        moves = moves[np.isfinite(moves) & (moves != 0)]
        repeated = len(moves) > len(nearest) // 8
        if repeated:
            self.limit_both(_WIDTH * float(np.sqrt(np.mean(moves * moves))))
        self.fit_spread(survey.first[number], needed=not repeated)
        self.avoid_atoms(closest[tested])
        if math.isinf(max(self.sides)):
            self.limit_both(float(abs(distances[0])) / 2)
        if boundary.repeats:  # the spread mixes several levels, and some of them lie in the tails
            self.sides = [side / 2 for side in self.sides]
        if match(boundary.variable, ops.UNIFORM):
            self.avoid(np.concatenate([distances - variables, distances - variables + 1]), len(nearest))
        for other, neighbour in enumerate(boundaries):
            if other != number and not neighbour.leader and neighbour.role is not Role.COUNT:
                same = survey.variable[other, nearest] == variables
                self.meet(other, distances, survey.closest[other, nearest], same, boundary.fixed and neighbour.fixed)

    def limit_both(self, width: float) -> None:
        self.sides = [min(side, width) for side in self.sides]

    def fit_spread(self, first: Floats, needed: bool) -> None:
        """Reach as far as the same share of paths would in a normal distribution, and less in its tails."""
        ordered = np.sort(first[np.isfinite(first) & (abs(first) > 1e-11 * self.size)])
        count, under = len(ordered), int(np.searchsorted(ordered, 0))
        if count < 2 or ordered[0] == ordered[-1]:
            return
        sides = (-ordered[:under][::-1], ordered[under:])
        dense = [_even_reach(side, count) for side in sides]
        if min(under, count - under) >= 8:
            centre = _NORMAL.inv_cdf(under / count)
            step = _WIDTH / max(1, abs(centre) / 2)
            ranks = [abs(_NORMAL.cdf(centre + sign * step) * count - under) for sign in (-1, 1)]
            reach = [_reach_at(side, int(rank)) for side, rank in zip(sides, ranks)]
            # Unequal sides mean a skewed distribution, which bends sooner.
            reach[reach.index(min(reach))] *= max(math.sqrt(min(reach) / max(reach)), 1 / 3)
        elif any(dense):  # the paths stop at the boundary, or just past it
            reach = [
                0.0 if even else float(side[-1]) / 2 if len(side) else max(dense) for side, even in zip(sides, dense)
            ]
        elif needed or 0 < under < count:
            tail = np.unique(ordered if under < count / 2 else -ordered)
            reach = [0.8 * _WIDTH * float(tail[min(15, len(tail) - 1)] - tail[int(len(tail) > 15)])] * 2
        else:
            return
        self.sides = [min(side, max(pair)) for side, pair in zip(self.sides, zip(reach, dense))]

    def avoid_atoms(self, distances: Floats) -> None:
        """Keep clear of any value that the variable takes with positive probability, such as a starting spot."""
        grid = 1e-11 * (self.size or float(abs(distances).max()))
        values, counts = np.unique(np.rint(distances / grid) * grid, return_counts=True)
        self.avoid(values[counts >= 3] * 0.75, 1)

    def avoid(self, places: Floats, among: int) -> None:
        allowed = int(_CROWDED_SHARE * among)
        for side, sign in enumerate((-1, 1)):
            ahead = np.sort(sign * places[sign * places > 0])
            if len(ahead) > allowed:
                self.sides[side] = min(self.sides[side], float(ahead[allowed]))

    def meet(self, other: int, distances: Floats, others: Floats, same: Any, fixed: bool) -> None:
        """`same` marks the paths on which another boundary's closest test was of the same variable."""
        slack = _TIE * min(self.sides) + 1e-14 * self.size
        offsets = distances - others
        tied = (same & (abs(offsets) <= slack)) | (offsets == 0)
        mirrored = bool(np.count_nonzero(distances == -others) >= 2)
        if mirrored or np.count_nonzero(tied) >= max(2, _CROWDED_SHARE / 4 * len(distances)):
            self.ties.add(other)
            self.mirrored |= mirrored
        if fixed:
            self.avoid(offsets[same & ~tied], len(distances))
