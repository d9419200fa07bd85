"""The window around each boundary in which a test counts as a near miss, and its choice from a survey of paths."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from ....ir import ops
from ....ir.nodes import Type
from ...launch import Floats
from .boundaries import Boundary, Role
from .clearance import TIE, Room
from .rewrite import GROUPS, SETTINGS, Setting
from .survey import Survey

MOST_BLIND = 0.03  # see `Window.blind_shares`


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
        return max(TIE * max(self.below, self.above), 16 * float(np.finfo(real.scalar).eps) * self.size)

    def reach(self, real: Type) -> tuple[float, float]:
        return (2 * self.slack(real),) * 2 if self.shape is Shape.NONE else (self.below, self.above)

    def narrowed(self, factor: float) -> Window:
        return replace(self, below=self.below / factor, above=self.above / factor)

    def blind_shares(self, real: Type) -> Floats:
        """How much of each side is too close to the boundary to tell from it, and so holds no near misses."""
        return np.array([min(self.slack(real) / width, 1) if width else 1.0 for width in (self.below, self.above)])

    def kernels(self, real: Type) -> Floats:
        """For each side, the weight of a near miss, as a quadratic in its share of the way to the window's end.

        It is exact for a density that is cubic across the boundary, or quadratic on each side.
        """
        widths, powers = np.array([[self.below], [self.above]]), np.arange(1, 4)
        if self.shape is Shape.NONE:
            return np.zeros((2, 3))
        terms = np.array([9, 0, -15] if self.shape is Shape.ACROSS else [9, -36, 30])
        blind = np.minimum(self.blind_shares(real), MOST_BLIND)[:, None]
        areas = widths * (terms * (1 - blind**powers) / powers).sum(axis=1, keepdims=True)
        totals = areas if self.shape is Shape.ONTO else areas.sum()
        return np.divide(terms, totals, out=np.zeros((2, 3)), where=widths > 0)  # type: ignore[no-any-return]


def window_arguments(boundaries: Sequence[Boundary], windows: Sequence[Window], real: Type) -> dict[str, Any]:
    settings = np.zeros((len(windows), Setting.SIZE))
    for row, boundary, window in zip(settings, boundaries, windows):
        # A reversed test is put just past the boundary, unless paths rest on it.
        reflection = 0 if window.shape is Shape.ONTO else 0.25
        row[: Setting.KERNEL_BELOW] = *window.reach(real), window.slack(real), window.weight, reflection
        row[Setting.KERNEL_BELOW :] = (window.kernels(real) * [[-1], [1]]).ravel()
        if boundary.role is Role.COUNT:  # exact: the slope of a mean over Poisson counts is the change for one more
            row[Setting.KERNEL_BELOW :] = -1, 0, 0, -1, 0, 0
    return {
        SETTINGS: settings.clip(-1e30, 1e30),
        GROUPS: np.array([2 * window.group + window.has_edge for window in windows]),
    }


def choose_windows(boundaries: Sequence[Boundary], survey: Survey) -> list[Window]:
    windows = [Window(1.0, 1.0, 0.0, number) for number in range(len(boundaries))]
    rooms = {
        number: Room(number, boundaries, survey)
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


def _shared_window(rooms: list[Room], boundaries: Sequence[Boundary]) -> Window:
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
