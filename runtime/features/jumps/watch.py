"""Judges each window by what a run saw in it: whether to narrow it, to change its coverage, or to warn."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....ir.nodes import Type
from ...launch import Flags, Floats
from .evidence import HARMLESS_MISFIT, Seen
from .windows import Coverage, Window, on_grid

_CHANCE_MISFIT = 50  # a chi-square on 12 degrees of freedom passes this once in a million
_MILD_MISFIT = 0.05  # a first misfit of less than this is a bend, which a window of half the width will fit
_MILD_NARROWING = 2
_NARROWING = 4  # for any other misfit, which may be a second boundary anywhere in the window
_MOST_NARROWINGS = 10  # by when a window holds a millionth of its near misses
# A narrowing cuts a chi-square by about its factor. Below this multiple of chance, the misfit would just be hidden.
_HIDDEN_MISFIT = 2 * _NARROWING
_FAILING_NARROWINGS = 2  # are tried, in case reruns fail only far from the boundary
# A window that fits may yet have this bias. A digital's is a tenth of it or less, and a gap option's two thirds.
_UNSEEN_BIAS = 0.003
_NOISE_OF_WEIGHTS = 1.5  # the error of independent jumps once weighted, over that of their plain sum
_HARMLESS_EXCESS = 1.2  # a run stands if its window is no more than so many times too wide: a trial only forecasts
_MOST_BLIND_BY_CHOICE = 0.001  # of a window. In a narrower one, rounding would bring a bias of its own.

UNEVALUABLE = "the payoff fails, or is not finite, when this decision is reversed near its boundary"
UNEVEN = (
    "its jump does not settle to one value as paths near the boundary. Is the same level tested in another form, "
    "or is there a second level or a singularity right beside it?"
)
COARSE = "near its boundary, paths differ by little more than their rounding errors. In fp32, try fp64"
FEW = "too few paths come near its boundary. More paths will help"


@dataclass(frozen=True)
class Watch:
    """A window, and what earlier launches have found in it."""

    window: Window
    narrowings: int = 0
    largest: float = 0.0  # the most jump seen for each unit of width
    trouble: str = ""
    bias: float = _UNSEEN_BIAS  # that the window may have, as a share of its jumps' size

    def narrowed(self, factor: float) -> Watch:
        """The watch of a narrower window, where this one fits."""
        return replace(self, window=self.window.narrowed(factor), bias=self.bias / factor**self.window.bias_power)

    def excess_width(self, seen: Seen, real: Type, growth: float = 1) -> Floats:
        """For each row, the narrowing after which the bias is within the error of `growth` times as many paths."""
        if self.trouble or not (seen.relative_error < self.bias * growth).any():
            return np.ones(len(seen.means))
        convergence = seen.convergence
        error = seen.relative_error * _NOISE_OF_WEIGHTS ** (2 - 2 * convergence) / growth**convergence
        wanted: Floats = (self.bias / error) ** (1 / (self.window.bias_power + convergence))
        most = max(_MOST_BLIND_BY_CHOICE / self.window.blind_shares(real).min(), 1)
        return wanted.clip(1, most)

    def fits(self, seen: Seen, real: Type) -> Flags:
        """Whether each row gives no cause to change the window or to warn."""
        if self.trouble:
            return np.ones(len(seen.means), bool)
        return self.is_even(seen, real) & (self.excess_width(seen, real) < _HARMLESS_EXCESS)

    def is_even(self, seen: Seen, real: Type) -> Flags:
        """Whether each row's near misses lie as the window's weights assume."""
        window = self.window
        faults = seen.is_coarse(window, real) | seen.has_resting_paths(window, real) | seen.failing.any(axis=1)
        misfit, chi_square = seen.misfit(window, real)
        size = np.maximum(self.largest * (window.below + window.above), seen.size)
        return ~faults & (~(chi_square > _CHANCE_MISFIT) | (misfit < HARMLESS_MISFIT * size))

    def revised(self, seen: Seen, real: Type, final: bool) -> Watch:
        """The watch after one row's evidence. Only a `final` run, of all the paths, gives up on a misfit."""
        window = self.window
        if self.fits(seen, real).all():
            return self
        if self.is_even(seen, real).all():
            return self.narrowed(on_grid(self.excess_width(seen, real).item()))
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
