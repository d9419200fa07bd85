"""Finds a regression whose basis is too coarse for its state, from the sums that the fit has already.

Each cell's monomials could be fitted on their own. What that would add to the joined fit is a part of its bias. The
spread among groups of the population's paths tells it from noise.
"""

from __future__ import annotations

import numpy as np

from ....regression import inverse_of
from ...launch import Floats
from .fits import functions_for, pair_places

FEWEST_GROUPS, MOST_GROUPS = 8, 32
_CLEAR = 30  # times its noise, as variances: a cell's misfit that is no accident, though a run tests thousands
_MOST_MISFIT = 0.01  # of the variance that the state explains
_CROWDED = 0.4  # of the paths. Such a cell is also judged alone, since a long tail can hold nearly all the variance.
_LEAKED = 2  # times the noise of all the cells
_ROUNDING = 100  # times the least eigenvalue: the share of a fit's mean square that is rounding


def is_coarse(groups: Floats, coefficients: Floats, states: int, least_eigenvalue: float) -> bool:
    """Whether any of some fits of one pool is, for one population.

    `groups` are the terms as [fit, group, term], which add up to their means. `coefficients` are [fit, result].
    """
    cells, monomials, _ = functions_for(states)[0].shape
    fits, count, _ = groups.shape
    places = pair_places(monomials)
    # From here on, every array starts with [fit, cell]. A vector of monomials is a column, as [monomial, target].
    terms = groups.reshape(fits, count, cells, -1).swapaxes(1, 2)
    fit = coefficients.reshape(fits, cells, -1, monomials).swapaxes(2, 3)
    moments = terms[..., places[-1, -1] + 1 :].reshape(fits, cells, count, -1, monomials).transpose(0, 1, 4, 2, 3)
    own_products = terms[..., places].swapaxes(2, 3).reshape(fits, cells, -1, monomials)
    misses = moments - (own_products @ fit).reshape(moments.shape)  # then [monomial, group, target]
    products = terms.sum(axis=2)[..., places]
    inverse = inverse_of(products, least_eigenvalue)

    def squared(columns: Floats, weights: Floats) -> Floats:
        return np.asarray((weights @ columns * columns).sum(axis=2))

    # These are all parts of a mean over the population, as [fit, cell, target].
    whole_misses = misses.sum(axis=3)
    misfit = squared(whole_misses, inverse)
    misses -= whole_misses[:, :, :, None] / count
    noise = squared(misses.reshape(fits, cells, monomials, -1), inverse).reshape(fits, cells, count, -1).sum(axis=2)
    totals, squares = (products @ fit)[:, :, 0], squared(fit, products)
    misfit = np.where(misfit > _CLEAR * noise + _ROUNDING * least_eigenvalue * squares, misfit, 0)

    variance = abs(squares.sum(axis=1) - totals.sum(axis=1) ** 2)
    # A joined fit carries each cell's noise into its neighbours, which may have none of their own.
    if (misfit.sum(axis=1) > _MOST_MISFIT * variance + _LEAKED * noise.sum(axis=1)).any():
        return True
    shares = products[:, :, :1, 0]
    ranks = (inverse * products).sum(axis=(2, 3)).round()  # 1 where all of a cell's paths have one state
    crowded = (shares[..., 0] > _CROWDED) & (ranks > 1)
    within = abs(squares[crowded] - totals[crowded] ** 2 / shares[crowded])
    return bool((misfit[crowded] > _MOST_MISFIT * within).any())
