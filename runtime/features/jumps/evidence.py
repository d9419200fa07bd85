"""Judges each window by what a run saw in it: whether to narrow it, to change its shape, or to warn."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ....ir.nodes import Type
from ...launch import Floats
from .rewrite import BINS, Evidence
from .windows import MOST_BLIND, Shape, Window

_CHANCE_MISFIT = 50  # a chi-square on 12 degrees of freedom passes this once in a million
_HARMLESS_MISFIT = 0.005  # of the mean size of the jumps
_MILD_MISFIT = 0.05
_MOST_NARROWINGS = 10
_FEWEST_JUMPS = 10

UNEVALUABLE = "the payoff fails, or is not finite, when this decision is reversed near its boundary"
UNEVEN = (
    "its jump does not settle to one value as paths near the boundary. Is the same level tested in another form, "
    "or is there a second level or a singularity right beside it?"
)
COARSE = "near its boundary, paths differ by little more than their rounding errors. In fp32, try fp64"
FEW = "too few paths come near its boundary. More paths will help"


def _residuals(count: int, degree: int) -> Floats:
    """The matrix that takes numbers on an even grid to what a polynomial fit leaves over."""
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, count), degree + 1))[0]
    return np.eye(count) - basis @ basis.T  # type: ignore[no-any-return]


_ACROSS, _SIDES = _residuals(BINS, 3), np.kron(np.eye(2), _residuals(BINS // 2, 2))


@dataclass(frozen=True)
class Seen:
    """One boundary's `Evidence`, as means over `paths` paths."""

    means: Floats
    errors: Floats
    paths: int

    def count(self, slot: Evidence) -> int:
        return round(float(self.means[slot]) * self.paths)

    @property
    def size(self) -> float:
        return float(self.means[Evidence.INNER] + self.means[Evidence.OUTER])

    @property
    def is_sparse(self) -> bool:
        return 0 < self.count(Evidence.CHANGED) < _FEWEST_JUMPS

    @property
    def fades(self) -> bool:
        """Whether the jump shrinks towards the boundary. The middle eighth then holds 1/64 of it, not 1/8."""
        return self.count(Evidence.CHANGED) >= 200 and self.means[Evidence.INNER] < self.size / 24

    def misfit(self, window: Window, real: Type) -> tuple[float, float]:
        """How far the jumps, by distance, are from the polynomial that the kernel assumes: in size and chi-square."""
        shape, jumps = window.shape, self.means[:BINS].copy()
        jumps[BINS // 2 - 1 : BINS // 2 + 1] /= 1 - BINS / 2 * np.minimum(window.blind_shares(real), MOST_BLIND)
        residuals = (_ACROSS if shape is Shape.ACROSS else _SIDES) @ jumps
        # A bin that few paths reach shows too little of its own variance.
        variances = self.errors[:BINS].reshape(2, -1) ** 2
        pooled = variances.mean() if shape is Shape.ACROSS else variances.mean(axis=1, keepdims=True)
        variances = np.maximum(variances, pooled).ravel()
        chi_square = (residuals**2 / np.where(variances > 0, variances, math.inf)).sum()
        return math.sqrt(BINS * (residuals**2).sum()), float(chi_square)


@dataclass(frozen=True)
class Watch:
    """A window, and what earlier runs of this call found in it."""

    window: Window
    narrowings: int = 0
    largest: float = 0.0  # the most jump seen for each unit of width
    trouble: str = ""

    def revised(self, seen: Seen, real: Type, final: bool) -> Watch:
        """Itself if the run can stand. Only a `final` run, of all the paths, gives up."""
        window = self.window
        if self.trouble:
            return self
        met = seen.count(Evidence.ON) + seen.count(Evidence.CHANGED)
        if met and window.shape is not Shape.NONE and window.blind_shares(real).min() > MOST_BLIND:
            return replace(self, trouble=COARSE)
        if window.shape is not Shape.ONTO and self.has_resting_paths(seen, real):
            return replace(self, window=replace(window, shape=Shape.ONTO))
        tried = sum(map(seen.count, (Evidence.UNCHANGED, Evidence.CHANGED)))
        failing = [seen.count(slot) > tried / 1000 for slot in (Evidence.FAILED_BELOW, Evidence.FAILED_ABOVE)]
        if any(failing):
            return self.avoiding(failing)
        misfit, chi_square = seen.misfit(window, real)
        width = window.below + window.above
        largest = max(self.largest, seen.size / width)
        if not chi_square > _CHANCE_MISFIT or misfit < _HARMLESS_MISFIT * largest * width:
            return self
        if misfit < _MILD_MISFIT * largest * width and not self.narrowings:
            return Watch(window.narrowed(2), 1, largest)
        # A narrower window holds fewer paths. If they could not show this misfit again, it would only be hidden.
        if (chi_square < 8 * _CHANCE_MISFIT and self.narrowings > 1) or self.narrowings == _MOST_NARROWINGS:
            return replace(self, trouble=UNEVEN) if final else self
        return Watch(window.narrowed(4), self.narrowings + 1, largest)

    def has_resting_paths(self, seen: Seen, real: Type) -> bool:
        by_chance = seen.means[Evidence.NEAR] * 4 * self.window.slack(real) / sum(self.window.reach(real))
        return seen.count(Evidence.ON) >= 3 and seen.means[Evidence.ON] > 20 * by_chance

    def avoiding(self, failing: list[bool]) -> Watch:
        """Failures far from the boundary go with a narrower window, and those on one side with the other side."""
        window = self.window
        below, above = (0.0 if fails else width for fails, width in zip(failing, (window.below, window.above)))
        if window.shape is not Shape.ONTO and below + above:
            return replace(self, window=replace(window, below=below, above=above, shape=Shape.SIDES))
        if self.narrowings < 2:
            return replace(self, window=window.narrowed(4), narrowings=self.narrowings + 1)
        return replace(self, trouble=UNEVALUABLE)
