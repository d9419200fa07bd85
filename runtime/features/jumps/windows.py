"""The window around each boundary in which a test counts as a near miss, and its choice from a survey of paths."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from ....ir.nodes import Type
from ...launch import Floats
from .boundaries import Kind, Traits
from .buffers import GROUPS, SETTINGS, Setting
from .clearance import TIE, Clearance
from .survey import Survey

MOST_BLIND = 0.03  # of a window: see `Window.blind_shares`. Past this, the estimate would be biased by its gap.
_MOST_BLIND_ACROSS = 0.3  # up to which weights across a boundary still make up for that gap, roughly
_SLACK_ROUNDINGS = 16  # a test within so many roundings of the variable counts as on the boundary
_REFLECTION = 0.25  # a reversed test is put past the boundary by this share of its distance, to stay near it
_LOPSIDED = 8  # a window this many times as wide as its narrower side has less variance than one cut down to that side
_WIDTHS_IN_AN_OCTAVE = 4
_LARGEST_SETTING = 1e30  # which fp32 can hold
# The weight of a near miss, as a quadratic in its share of the way to the end of its side.
_ACROSS_WEIGHTS = (9, 0, -15)
_ONE_SIDED_WEIGHTS = (9, -36, 30)


class Coverage(Enum):
    ACROSS = "across"  # one weighting over both sides, which needs the jump to vary smoothly through the boundary
    SIDES = "sides"  # an estimate from each side, and their average
    ONTO = "onto"  # paths rest on the boundary, so those that reach it from each side add up
    NONE = "none"  # an equality that no path has met


@dataclass(frozen=True)
class Window:
    below: float
    above: float
    magnitude: float  # which sets the rounding error of its tests: see `Boundary.magnitude`
    group: int  # tests of one boundary share a window, and are reversed together
    coverage: Coverage = Coverage.ACROSS
    has_edge: bool = False
    odds: float = 1.0  # that one of its near misses is the one that a path picks

    def slack(self, real: Type) -> float:
        rounding = float(np.finfo(real.scalar).eps) * self.magnitude
        return max(TIE * max(self.below, self.above), _SLACK_ROUNDINGS * rounding)

    def reach(self, real: Type) -> tuple[float, float]:
        return (2 * self.slack(real),) * 2 if self.coverage is Coverage.NONE else (self.below, self.above)

    def narrowed(self, factor: float) -> Window:
        return replace(self, below=self.below / factor, above=self.above / factor)

    @property
    def bias_power(self) -> int:
        """The power of the width by which the bias grows: the first for which the `weights` are not exact."""
        return 4 if self.coverage is Coverage.ACROSS else 3

    def blind_shares(self, real: Type) -> Floats:
        """How much of each side is too close to the boundary to tell from it, and so holds no near misses."""
        return np.array([min(self.slack(real) / width, 1) if width else 1.0 for width in (self.below, self.above)])

    def weights(self, real: Type) -> Floats:
        """For each side, the weight of a near miss, as a quadratic in its share of the way to the window's end.

        It is exact for a density that is cubic across the boundary, or quadratic on each side.
        """
        widths = np.array([[self.below], [self.above]])
        powers = np.arange(1, 4)
        if self.coverage is Coverage.NONE:
            return np.zeros((2, 3))
        terms = np.array(_ACROSS_WEIGHTS if self.coverage is Coverage.ACROSS else _ONE_SIDED_WEIGHTS)
        most = _MOST_BLIND_ACROSS if self.coverage is Coverage.ACROSS else MOST_BLIND
        blind = np.minimum(self.blind_shares(real), most)[:, None]
        areas = widths * (terms * (1 - blind**powers) / powers).sum(axis=1, keepdims=True)
        totals = areas if self.coverage is Coverage.ONTO else areas.sum()
        return np.divide(terms, totals, out=np.zeros((2, 3)), where=widths > 0)  # type: ignore[no-any-return]


def window_arguments(boundaries: Sequence[Traits], windows: Sequence[Window], real: Type) -> dict[str, Floats]:
    settings = np.zeros((len(windows), Setting.SIZE))
    for row, boundary, window in zip(settings, boundaries, windows):
        reflection = 0 if window.coverage is Coverage.ONTO else _REFLECTION  # paths that rest are put on it
        row[: Setting.WEIGHTS_BELOW] = *window.reach(real), window.slack(real), window.odds, reflection
        row[Setting.WEIGHTS_BELOW :] = (window.weights(real) * [[-1], [1]]).ravel()
        if boundary.kind is Kind.COUNT:  # exact: the slope of a mean over Poisson counts is the change for one more
            row[Setting.WEIGHTS_BELOW :] = -1, 0, 0, -1, 0, 0
    return {
        SETTINGS: settings.clip(-_LARGEST_SETTING, _LARGEST_SETTING),
        GROUPS: np.array([2 * window.group + window.has_edge for window in windows]),
    }


def choose_windows(boundaries: Sequence[Traits], survey: Survey) -> list[Window]:
    windows = [Window(1.0, 1.0, 0.0, number) for number in range(len(boundaries))]
    clearances = {
        number: Clearance(number, boundaries, survey)
        for number, boundary in enumerate(boundaries)
        if boundary.kind is Kind.JUMP and boundary.leader is None
    }
    groups: list[set[int]] = []
    for number, clearance in clearances.items():
        tied = {number} | {
            other for other in clearance.ties if other in clearances or boundaries[other].kind is Kind.EDGE
        }
        groups = [group for group in groups if not group & tied] + [tied.union(*(g for g in groups if g & tied))]
    for group in groups:
        window = _shared_window([clearances[number] for number in sorted(group & clearances.keys())], boundaries)
        for number in group:
            windows[number] = replace(window, has_edge=not group <= clearances.keys())
    return windows


def _shared_window(clearances: list[Clearance], boundaries: Sequence[Traits]) -> Window:
    below, above = (_rounded(min(clearance.sides[side] for clearance in clearances)) for side in (0, 1))
    if math.isinf(below):  # no path of the survey came this way: the run will narrow it
        below = above = 1.0
    ties = {other for clearance in clearances for other in clearance.ties if boundaries[other].kind is not Kind.EDGE}
    magnitude = max(clearance.magnitude for clearance in clearances)
    window = Window(below, above, magnitude, clearances[0].number, Coverage.SIDES)
    narrower = min(below, above)
    if any(clearance.mirrored for clearance in clearances):
        window = replace(window, below=narrower, above=narrower)
    if any(clearance.rests for clearance in clearances):
        return replace(window, coverage=Coverage.ONTO)
    numbers = {clearance.number for clearance in clearances}
    if all(each.is_equality for number, each in enumerate(boundaries) if number in numbers or each.leader in numbers):
        return replace(window, coverage=Coverage.NONE)
    if window.below + window.above > _LOPSIDED * narrower:
        return window
    return replace(window, below=narrower, above=narrower, coverage=Coverage.SIDES if ties else Coverage.ACROSS)


def _rounded(width: float) -> float:
    """Round a width down to a coarse grid, so that rounding errors in the survey seldom change a window."""
    return (
        float(2.0 ** (np.floor(_WIDTHS_IN_AN_OCTAVE * np.log2(width)) / _WIDTHS_IN_AN_OCTAVE))
        if 0 < width < math.inf
        else width
    )


def on_grid(factor: float) -> float:
    """The nearest narrowing that keeps a width on that grid."""
    return float(2.0 ** (round(_WIDTHS_IN_AN_OCTAVE * math.log2(factor)) / _WIDTHS_IN_AN_OCTAVE))
