"""The conditional mean, by regression over a population. The host solves its equations."""

from __future__ import annotations

from typing import Any

import numpy as np

from .basis import basis_tables
from .primitives import (
    add,
    count,
    fitted_to,
    linearised,
    meet,
    meet_again,
    numbers,
    observed,
    result,
    shaped,
    with_slope,
)


def expect(y: Any, given: Any) -> Any:
    """Return the conditional mean of `y` in this path's state, by a regression over its population.

    See `mean` for populations. Greeks flow through the regression.

    Args:
        y: A number or an array, such as the discounted cash flows that are still to come.
        given: The state: a number, or a tuple or array of up to 16. Give a skewed one by its logarithm.
    """
    targets, state = numbers(y, "expect"), numbers(given, "expect")
    size, states = count(targets), count(state)
    cells, reach, parents, factors = basis_tables(states)
    scaled = _standardised(state)
    cell = 0
    for axis in range(states if cells > 1 else 0):
        place = int((1 + scaled[axis] / (reach + abs(scaled[axis]))) * (cells / 2))
        cell = cell * cells + min(max(place, 0), cells - 1)
    terms = len(parents)
    monomials = np.ones(terms)
    for term in range(1, terms):
        monomials[term] = monomials[parents[term]] * scaled[factors[term]]

    # A cell sums the products of its monomials with each other, and then with the targets.
    pairs = terms * (terms + 1) // 2
    width = pairs + size * terms
    coefficients = cells**states * size * terms
    fit = observed("regression", cells**states * width, coefficients, states)
    for term in range(terms):
        for other in range(terms):  # a loop of one length, which can be unrolled
            if other <= term:
                add(fit, cell * width + term * (term + 1) // 2 + other, monomials[term] * monomials[other])
        for target in range(size):
            add(fit, cell * width + pairs + target * terms + term, monomials[term] * targets[target])
    position = meet(fit)

    # The coefficients move so as to keep the misses orthogonal to the monomials.
    slopes = linearised("regression", coefficients, states)
    found = np.zeros(size)
    for target in range(size):
        fitted = 0.0
        for term in range(terms):
            fitted += monomials[term] * result(fit, position, _place(cell, cells**states, target * terms + term))
        for term in range(terms):
            place = _place(cell, cells**states, target * terms + term)
            add(slopes, position + place, monomials[term] * (targets[target] - fitted))
        found[target] = fitted
    meet_again(slopes, position)
    for target in range(size):
        for term in range(terms):
            found[target] = with_slope(found[target], slopes, (cell * size + target) * terms + term, monomials[term])
        found[target] = fitted_to(found[target], targets[target])
    return shaped(found, np.shape(y))


def _place(cell: Any, cells: int, coefficient: Any) -> Any:
    """Among a fit's results. Paths that run together read one coefficient of many cells, so those lie together."""
    return coefficient * cells + cell


def _standardised(state: Any) -> Any:
    """Each number less its mean, over its standard deviation. One that is the same on every path gives 0."""
    size = count(state)
    centres = observed("mean", size, size)
    for axis in range(size):
        add(centres, axis, state[axis])
    position = meet(centres)
    scales = observed("scale", size, size)
    for axis in range(size):
        add(scales, axis, (state[axis] - result(centres, position, axis)) ** 2)
    later = meet(scales)

    slopes = linearised("mean", 2 * size)
    for axis in range(size):
        add(slopes, position + axis, state[axis])
        add(slopes, later + axis, (state[axis] - result(centres, position, axis)) ** 2)
    meet_again(slopes, position)
    scaled = np.zeros(size)
    for axis in range(size):
        centre = with_slope(result(centres, position, axis), slopes, axis)
        scale = result(scales, later, axis)
        scaled[axis] = (state[axis] - centre) * with_slope(scale, slopes, size + axis, -0.5 * scale * scale * scale)
    return scaled
