"""Judges each window by what a run saw in it: whether to narrow it, to change its coverage, or to warn."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ....ir.nodes import Type
from ...launch import Flags, Floats
from .buffers import BINS, Evidence
from .windows import MOST_BLIND, Coverage, Window

_CHANCE_MISFIT = 50  # a chi-square on 12 degrees of freedom passes this once in a million
_HARMLESS_MISFIT = 0.005  # of the mean size of the jumps
_MILD_MISFIT = 0.05  # a first misfit of less than this is a bend, which a window of half the width will fit
_MILD_NARROWING = 2
_NARROWING = 4  # for any other misfit, which may be a second boundary anywhere in the window
_MOST_NARROWINGS = 10  # by when a window holds a millionth of its near misses
# A narrowing cuts a chi-square by about its factor. Below this multiple of chance, the misfit would just be hidden.
_HIDDEN_MISFIT = 2 * _NARROWING
_FAILING_NARROWINGS = 2  # are tried, in case reruns fail only far from the boundary
_FAILING_SHARE = 1 / 1000  # of reruns may fail, which biases the estimate by no more than that
_FEWEST_JUMPS = 10  # from which an error bar means anything
# If a jump shrinks in proportion to the distance, the middle eighth of a window holds 1/64 of it, and not 1/8.
_FADING_INNER_SHARE = 1 / 24
_FEWEST_FADING_JUMPS = 200  # from which those two can be told apart
# Paths rest on a boundary if at least so many are on it, and so many times more than chance would put there.
_FEWEST_RESTING = 3
_RESTING_EXCESS = 80  # against the near misses in a stretch as wide as the slack

UNEVALUABLE = "the payoff fails, or is not finite, when this decision is reversed near its boundary"
UNEVEN = (
    "its jump does not settle to one value as paths near the boundary. Is the same level tested in another form, "
    "or is there a second level or a singularity right beside it?"
)
COARSE = "near its boundary, paths differ by little more than their rounding errors. In fp32, try fp64"
FEW = "too few paths come near its boundary. More paths will help"


def _polynomials(count: int, degree: int) -> Floats:
    """Orthonormal polynomials on an even grid, as [point, degree]."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, count), degree + 1, increasing=True))[0]


# What the weights are exact for: a cubic across the boundary, or a quadratic on each side. The next power is the
# first that biases the estimate.
_ACROSS = _polynomials(BINS, 4)
_SIDE = _polynomials(BINS // 2, 3)
_FITTED = {True: _ACROSS[:, :-1], False: np.kron(np.eye(2), _SIDE[:, :-1])}
_NEXT_POWERS = {True: _ACROSS[:, -1:], False: np.kron(np.eye(2), _SIDE[:, -1:])}


@dataclass(frozen=True)
class Seen:
    """One boundary's `Evidence` in some rows, as means over `paths` paths. Each answer has an entry for each row."""

    means: Floats  # [row, slot]
    errors: Floats
    paths: int

    def count(self, slot: Evidence) -> Floats:
        return np.rint(self.means[:, slot] * self.paths)

    @property
    def near(self) -> Floats:
        """The near misses of a path."""
        return self.means[:, Evidence.NEAR]

    @property
    def size(self) -> Floats:
        return self.means[:, Evidence.INNER] + self.means[:, Evidence.OUTER]

    @property
    def is_sparse(self) -> Flags:
        changed = self.count(Evidence.CHANGED)
        return (changed > 0) & (changed < _FEWEST_JUMPS)

    @property
    def fades(self) -> Flags:
        """Whether the jump shrinks towards the boundary."""
        is_thin = self.means[:, Evidence.INNER] < _FADING_INNER_SHARE * self.size
        return (self.count(Evidence.CHANGED) >= _FEWEST_FADING_JUMPS) & is_thin

    def is_coarse(self, window: Window, real: Type) -> Flags:
        is_blind = window.coverage is not Coverage.NONE and window.blind_shares(real).min() > MOST_BLIND
        return (self.count(Evidence.ON) + self.count(Evidence.CHANGED) > 0) & is_blind

    def has_resting_paths(self, window: Window, real: Type) -> Flags:
        """Whether paths rest on a boundary whose window does not provide for that."""
        in_slack = self.near * window.slack(real) / sum(window.reach(real))
        is_crowded = self.means[:, Evidence.ON] > _RESTING_EXCESS * in_slack
        return (self.count(Evidence.ON) >= _FEWEST_RESTING) & is_crowded & (window.coverage is not Coverage.ONTO)

    @property
    def failing(self) -> Flags:
        """Whether reruns fail below the boundary and above it, as [row, side]."""
        tried = self.count(Evidence.UNCHANGED) + self.count(Evidence.CHANGED)
        failed = np.array([self.count(slot) for slot in (Evidence.FAILED_BELOW, Evidence.FAILED_ABOVE)])
        return np.transpose(failed > _FAILING_SHARE * tried)

    def histogram(self, window: Window, real: Type) -> tuple[Floats, Floats]:
        """The jumps by distance, and the variance of each bin."""
        jumps = self.means[:, :BINS].copy("K")
        jumps[:, BINS // 2 - 1 : BINS // 2 + 1] /= 1 - BINS / 2 * np.minimum(window.blind_shares(real), MOST_BLIND)
        # A bin that few paths reach shows too little of its own variance.
        pools = 1 if window.coverage is Coverage.ACROSS else 2
        variances = np.square(self.errors[:, :BINS])
        for start in range(0, BINS, BINS // pools):
            pooled = variances[:, start : start + BINS // pools]
            np.maximum(pooled, pooled.sum(axis=1, keepdims=True) * (pools / BINS), out=pooled)
        return jumps, variances

    def misfit(self, window: Window, real: Type) -> tuple[Floats, Floats]:
        """How far the histogram is from the polynomial that the weights assume: in size, and as a chi-square."""
        jumps, variances = self.histogram(window, real)
        fitted = _FITTED[window.coverage is Coverage.ACROSS]
        squares = np.square(jumps - jumps @ fitted @ fitted.T)
        chi_square = np.vecdot(squares, np.divide(1, variances, out=variances, where=variances > 0))
        return np.sqrt(BINS * squares @ np.ones(BINS)), chi_square

    def bend(self, window: Window, real: Type) -> Floats:
        """The histogram's next power, in standard errors. It is the first sign of a window that is too wide."""
        jumps, variances = self.histogram(window, real)
        powers = _NEXT_POWERS[window.coverage is Coverage.ACROSS]
        sizes = abs(jumps @ powers)
        sizes[math.sqrt(BINS) * sizes < _HARMLESS_MISFIT * self.size[:, None]] = 0
        errors = np.sqrt(variances @ (powers * powers))
        bends: Floats = np.divide(sizes, errors, out=np.zeros_like(sizes), where=errors > 0).max(axis=1)
        return bends


@dataclass(frozen=True)
class Watch:
    """A window, and what earlier launches have found in it."""

    window: Window
    narrowings: int = 0
    largest: float = 0.0  # the most jump seen for each unit of width
    trouble: str = ""

    def fits(self, seen: Seen, real: Type) -> Flags:
        """Whether each row gives no cause to change the window or to warn."""
        window = self.window
        if self.trouble:
            return np.ones(len(seen.means), bool)
        faults = seen.is_coarse(window, real) | seen.has_resting_paths(window, real) | seen.failing.any(axis=1)
        misfit, chi_square = seen.misfit(window, real)
        size = np.maximum(self.largest * (window.below + window.above), seen.size)
        return ~faults & (~(chi_square > _CHANCE_MISFIT) | (misfit < _HARMLESS_MISFIT * size))

    def revised(self, seen: Seen, real: Type, final: bool) -> Watch:
        """The watch after one row's evidence. Only a `final` run, of all the paths, gives up on a misfit."""
        window = self.window
        if self.fits(seen, real).all():
            return self
        if seen.is_coarse(window, real).any():
            return replace(self, trouble=COARSE)
        if seen.has_resting_paths(window, real).any():
            return replace(self, window=replace(window, coverage=Coverage.ONTO))
        if seen.failing.any():
            return self.avoiding(seen.failing[0].tolist())
        (misfit,), (chi_square,) = seen.misfit(window, real)
        width = window.below + window.above
        largest = max(self.largest, seen.size.item() / width)
        if misfit < _MILD_MISFIT * largest * width and not self.narrowings:
            return Watch(window.narrowed(_MILD_NARROWING), 1, largest)
        would_hide = chi_square < _HIDDEN_MISFIT * _CHANCE_MISFIT and self.narrowings > 1
        if would_hide or self.narrowings == _MOST_NARROWINGS:
            return replace(self, trouble=UNEVEN) if final else self
        return Watch(window.narrowed(_NARROWING), self.narrowings + 1, largest)

    def avoiding(self, failing: list[bool]) -> Watch:
        """Failures far from the boundary go with a narrower window, and those on one side with the other side."""
        window = self.window
        below, above = (0.0 if fails else width for fails, width in zip(failing, (window.below, window.above)))
        if window.coverage is not Coverage.ONTO and below + above:
            return replace(self, window=replace(window, below=below, above=above, coverage=Coverage.SIDES))
        if self.narrowings < _FAILING_NARROWINGS:
            return replace(self, window=window.narrowed(_NARROWING), narrowings=self.narrowings + 1)
        return replace(self, trouble=UNEVALUABLE)
