"""Finds a regression whose basis is too coarse for its state, from the sums that the fit has already.

Each cell's monomials could be fitted on their own. What that would add to the joined fit is a part of its bias. The
spread among groups of the population's paths tells it from noise.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....regression import inverse_of
from ...launch import Flags, Floats
from .fits import functions_for, pair_places

FEWEST_GROUPS, MOST_GROUPS = 8, 32
_CLEAR = 30  # times its noise, as variances: a cell's misfit that is no accident, though a run tests thousands
_MOST_MISFIT = 0.01  # of the variance that the state explains
_CROWDED = 0.4  # of the paths. Such a cell is also judged alone, since a long tail can hold nearly all the variance.
_LEAKED = 2  # times the noise of all the cells
_ROUNDING = 100  # times the least eigenvalue: the share of a fit's mean square that is rounding


def is_coarse(groups: Sequence[Floats], coefficients: Floats, states: int, least_eigenvalue: float) -> bool:
    """Whether any of some fits of one pool is, for one population.

    `groups` are each fit's terms as [group, term], which add up to their means. `coefficients` are [fit, result].
    """
    cells, monomials, _ = functions_for(states)[0].shape
    fits, count = len(groups), len(groups[0])
    fit = coefficients.reshape(fits, -1, monomials, cells).swapaxes(1, 3)
    means = np.array([each.sum(axis=0) for each in groups])
    whole = _Cells(means.reshape(fits, cells, -1), fit, least_eigenvalue)
    # The noise takes far longer to find, and can only excuse a misfit.
    suspects = whole.are_coarse(np.zeros_like(whole.misfit))
    if not suspects.any():
        return False
    noise = np.full_like(whole.misfit, np.inf)
    for each in np.flatnonzero(suspects).tolist():
        misses = _misses(groups[each].reshape(count, cells, -1), fit[each])
        noise[each] = _squared(misses - misses.mean(axis=0), whole.inverse[each]).sum(axis=0)
    return bool(whole.are_coarse(noise).any())


# In what follows, a vector of monomials is a column, as [monomial, target].


def _misses(terms: Floats, fit: Floats) -> Floats:
    """The means of each monomial times what the fit leaves of each target. The last axis of `terms` is a cell's."""
    monomials = fit.shape[-2]
    places = pair_places(monomials)
    moments = terms[..., places[-1, -1] + 1 :].reshape(*terms.shape[:-1], -1, monomials).swapaxes(-1, -2)
    return np.asarray(moments - terms[..., places] @ fit)


def _squared(columns: Floats, weights: Floats) -> Floats:
    return np.asarray((weights @ columns * columns).sum(axis=-2))


class _Cells:
    """Some fits. Every array starts with [fit, cell], and holds parts of a mean over the population."""

    def __init__(self, terms: Floats, fit: Floats, least_eigenvalue: float) -> None:
        self.products = terms[..., pair_places(fit.shape[2])]
        self.inverse = inverse_of(self.products, least_eigenvalue)
        # These go on with the target.
        self.misfit = _squared(_misses(terms, fit), self.inverse)
        self.totals = (self.products @ fit)[:, :, 0]
        self.squares = _squared(fit, self.products)
        self.rounding = _ROUNDING * least_eigenvalue * self.squares

    def are_coarse(self, noise: Floats) -> Flags:
        """For each fit, given the share of each misfit that is `noise`."""
        misfit = np.where(self.misfit > _CLEAR * noise + self.rounding, self.misfit, 0)
        variance = abs(self.squares.sum(axis=1) - self.totals.sum(axis=1) ** 2)
        # A joined fit carries each cell's noise into its neighbours, which may have none of their own.
        in_all = misfit.sum(axis=1) > _MOST_MISFIT * variance + _LEAKED * noise.sum(axis=1)
        shares = self.products[:, :, :1, 0]
        ranks = (self.inverse * self.products).sum(axis=(2, 3)).round()  # 1 where all of a cell's paths have one state
        is_crowded = (shares > _CROWDED) & (ranks[..., None] > 1)
        within = abs(self.squares - self.totals**2 / np.maximum(shares, _CROWDED))
        in_one = is_crowded & (misfit > _MOST_MISFIT * within)
        return np.asarray(in_all.any(axis=1) | in_one.any(axis=(1, 2)))
