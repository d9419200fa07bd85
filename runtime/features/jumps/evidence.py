"""What a run saw in a window: how large its jumps are, how they vary with distance, and how well they are known."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ....ir.nodes import BATCHES, Type
from ...launch import Flags, Floats
from .buffers import BINS, Evidence
from .windows import MOST_BLIND, Coverage, Window

HARMLESS_MISFIT = 0.005  # of the mean size of the jumps
_FAILING_SHARE = 1 / 1000  # of reruns may fail, which biases the estimate by no more than that
_FEWEST_JUMPS = 10  # from which an error bar means anything
# If a jump shrinks in proportion to the distance, the middle eighth of a window holds 1/64 of it, and not 1/8.
_FADING_INNER_SHARE = 1 / 24
_FEWEST_FADING_JUMPS = 200  # from which those two can be told apart
# Paths rest on a boundary if at least so many are on it, and so many times more than chance would put there.
_FEWEST_RESTING = 3
_RESTING_EXCESS = 80  # against the near misses in a stretch as wide as the slack
# Even a perfectly stratified batch has a jump more or less at the window's ends. A smaller error than this is luck.
_LEAST_BATCH_ERROR = 0.4
_FEWEST_BATCH_JUMPS = 2  # with fewer jumps in a batch, stratified paths look like independent ones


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
    def relative_error(self) -> Floats:
        """The standard error of the jumps' size, as a share of that size. It is infinite if none is known."""
        size = self.means[:, Evidence.OUTER]
        least = size * _LEAST_BATCH_ERROR * math.sqrt(BATCHES) / np.maximum(self.count(Evidence.CHANGED), 1)
        error = np.maximum(self.errors[:, Evidence.OUTER], least)
        share: Floats = np.divide(error, size, out=np.full(len(size), math.inf), where=error > 0)
        return share

    @property
    def convergence(self) -> Floats:
        """The power of the number of jumps by which the error falls: 1/2, or up to 1 if the paths are stratified."""
        share, error = self.means[:, Evidence.CHANGED], self.errors[:, Evidence.CHANGED]
        variance_if_independent = share * (1 - share) / self.paths
        gain = np.divide(variance_if_independent, error * error, out=np.full(len(share), math.inf), where=error > 0)
        in_a_batch = np.maximum(share * self.paths / BATCHES, _FEWEST_BATCH_JUMPS)
        power: Floats = (1 + np.log(gain.clip(1, in_a_batch)) / np.log(in_a_batch)) / 2
        return power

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
        sizes[math.sqrt(BINS) * sizes < HARMLESS_MISFIT * self.size[:, None]] = 0
        errors = np.sqrt(variances @ (powers * powers))
        bends: Floats = np.divide(sizes, errors, out=np.zeros_like(sizes), where=errors > 0).max(axis=1)
        return bends
