"""Solves the regressions of `nabla.expect`, for all the populations of a flight at once."""

from __future__ import annotations

from functools import cache

import numpy as np

from ....frontend.builtins.populations.basis import basis_for
from ....ir.pools import Pool
from ....regression import inverse_of
from ...launch import Floats, Integers

# A bend at a knot costs as much as so many paths that miss by its size. So cells with few paths or none follow their
# neighbours, and those with many do not notice.
STIFFNESS = 1.0


@cache
def functions_for(states: int) -> tuple[Floats, Floats]:
    """The basis as [cell, monomial, function], and the cost of its bends as [function, function]."""
    basis = basis_for(states)
    if basis.cells == 1:
        count = len(basis.monomials)
        return np.eye(count)[None], np.zeros((count, count))
    shares = np.linspace(-1, 1, basis.cells + 1)[1:-1]
    inner = basis.reach * shares / (1 - abs(shares))
    edges = np.concatenate([[2 * inner[0]], inner, [2 * inner[-1]]])  # the outermost cells go on past theirs
    if states == 1:
        return _splines(edges)
    hats, cost = _hats(edges)
    same = np.eye(len(edges))
    products = np.einsum("aik,bjl->abijkl", hats, hats).reshape(basis.cells**2, 4, len(edges) ** 2)
    return products, np.kron(cost, same) + np.kron(same, cost)


def _hats(knots: Floats) -> tuple[Floats, Floats]:
    """Each is 1 at its own knot, 0 at the others, and straight between them."""
    widths = np.diff(knots)
    values = np.eye(len(knots))
    slopes = np.diff(values, axis=0) / widths[:, None]
    bends = np.diff(slopes, axis=0) * np.sqrt(widths[:-1] * widths[1:])[:, None]
    return np.stack([values[:-1] - knots[:-1, None] * slopes, slopes], axis=1), bends.T @ bends


def _splines(edges: Floats) -> tuple[Floats, Floats]:
    """Hats on the middles of the cells, with each corner rounded off by a parabola across its cell."""
    hats, cost = _hats((edges[:-1] + edges[1:]) / 2)
    entering = np.concatenate([hats[:1], hats])  # the line on which each cell starts. The outermost stay on theirs.
    leaving = np.concatenate([hats, hats[-1:]])
    curves = (leaving[:, 1] - entering[:, 1]) / (2 * np.diff(edges)[:, None])
    starts = edges[:-1, None]
    return np.stack([entering[:, 0] + curves * starts**2, entering[:, 1] - 2 * curves * starts, curves], axis=1), cost


def cells_of(pool: Pool) -> int:
    """A pool's terms are so many runs of equal length, and a path adds to one of them."""
    return int(basis_for(pool.states).cells ** pool.states) if pool.states else 1


def function_count(states: int) -> int:
    return len(functions_for(states)[1])


def _inverses(equations: Floats, least_eigenvalue: float) -> Floats:
    """The same as `inverse_of`, which is far slower, and is needed only where some functions may repeat others."""
    if len(equations) > 1 and (equations == equations[0]).all():  # as when the state is a constant
        return np.broadcast_to(_inverses(equations[:1], least_eigenvalue), equations.shape)
    diagonal = np.einsum("pii->pi", equations)
    try:
        inverses = np.asarray(np.linalg.inv(equations), np.float64)
    except np.linalg.LinAlgError:
        return inverse_of(equations, least_eigenvalue)
    # Scaled to a unit diagonal, no eigenvalue is above the number of functions, nor below one over this norm.
    norms = np.sqrt(np.einsum("pij,pi,pj->p", inverses * inverses, diagonal, diagonal))
    doubtful = ~(norms * diagonal.shape[1] * least_eigenvalue < 1)
    if doubtful.any():
        inverses[doubtful] = inverse_of(equations[doubtful], least_eigenvalue)
    return inverses


@cache
def pair_places(monomials: int) -> Integers:
    """As [monomial, monomial], where their product is among a cell's terms. Those with the targets follow them all."""
    larger, smaller = (choose.outer(range(monomials), range(monomials)) for choose in (np.maximum, np.minimum))
    return np.asarray(larger * (larger + 1) // 2 + smaller)


class Fit:
    """One regression. `means` are its pool's terms, as [population, term]."""

    def __init__(self, states: int, means: Floats, paths: int, least_eigenvalue: float) -> None:
        functions, cost = functions_for(states)
        self.cells, self.monomials, _ = functions.shape
        self.functions = functions.reshape(-1, functions.shape[2])
        terms, places = means.reshape(len(means), self.cells, -1), pair_places(self.monomials)
        products, moments = terms[..., places], terms[..., places[-1, -1] + 1 :]
        equations = self.functions.T @ (products @ functions).reshape(len(means), *self.functions.shape)
        self.inverse = _inverses(equations + cost * (STIFFNESS / paths), least_eigenvalue)
        self.coefficients = self.solve(moments)

    def solve(self, moments: Floats) -> Floats:
        """From the means of monomials times targets, as [population, cell * target * monomial], to coefficients.

        Those are [population, target * monomial * cell]. Order aside, the map is symmetric, and so its own adjoint.
        """
        count = len(moments)
        by_target = moments.reshape(count, self.cells, -1, self.monomials).swapaxes(1, 2)
        # Each target is a matrix of one row, since BLAS may round two equal rows of one matrix differently.
        weights = by_target.reshape(count, -1, 1, len(self.functions)) @ self.functions @ self.inverse[:, None]
        coefficients: Floats = (weights @ self.functions.T).reshape(by_target.shape).swapaxes(2, 3).reshape(count, -1)
        return coefficients
