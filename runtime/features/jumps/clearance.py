"""How much room a survey shows around one boundary: how far the paths stay smoothly spread, and what is in the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from ....ir import ops
from ....ir.op import match
from ...launch import Floats
from .boundaries import Boundary, Role
from .survey import Survey

_WIDTH = 0.4  # in standard deviations, of the distance or of its move
_CROWDED_SHARE = 0.02  # of near misses: fewer than this may have a neighbouring boundary in their window
TIE = 1e-9  # of a window's width
_NORMAL = NormalDist()


def _reach_at(distances: Floats, rank: int) -> float:
    """The distance of that rank, or less if most of the way there is empty."""
    far, middle = float(distances[min(rank, len(distances) - 1)]), float(distances[rank // 2])
    return min(far, 3 * (far - middle)) if far > middle else far


def _even_reach(distances: Floats, total: int) -> float:
    """How far from the boundary the paths on one side lie about evenly, up to a sixth of them all."""
    reach = 0.0
    for rank in (max(total // parts, 64) for parts in (24, 12, 6)):
        if rank >= min(len(distances), total / 3):
            break
        eighth, half = distances[[rank // 8, rank // 2]] / distances[rank]
        if eighth > 0.125 + 1 / math.sqrt(rank) or abs(half - 0.5) > 0.05 + 1 / math.sqrt(rank):
            break
        reach = float(distances[rank])
    return reach


class Room:
    """How far one boundary's window can reach to each side, and what lies on the boundary itself."""

    def __init__(self, number: int, boundaries: Sequence[Boundary], survey: Survey) -> None:
        self.number, boundary = number, boundaries[number]
        self.sides, self.size, self.mirrored = [math.inf, math.inf], 0.0, False
        self.ties: set[int] = set()
        self.rests = bool(survey.on[number].any())
        closest = survey.closest[number]
        tested = np.flatnonzero(np.isfinite(closest))
        if not len(tested):
            return
        nearest = tested[np.argsort(abs(closest[tested]), kind="stable")[: max(len(tested) // 8, 64)]]
        distances, variables = closest[nearest], survey.variable[number, nearest]
        self.size = 1.0 if survey.relative[number] or boundary.is_coin else float(np.median(abs(variables)))
        if boundary.is_coin:  # its unit is as far as the draw's even density reaches
            self.limit_both(1.0)
        else:
            with np.errstate(all="ignore"):  # a level that is switched off may be as large as a number can be
                self.fit_paths(boundary, survey, closest[tested], nearest)
        for other, neighbour in enumerate(boundaries):
            if other != number and not neighbour.leader and neighbour.role is not Role.COUNT:
                same = survey.variable[other, nearest] == variables
                self.meet(other, distances, survey.closest[other, nearest], same, boundary.fixed and neighbour.fixed)

    def fit_paths(self, boundary: Boundary, survey: Survey, closest: Floats, nearest: Any) -> None:
        number = self.number
        moves, spacings = (abs(field[number, nearest]) for field in (survey.move, survey.spacing))
        moves, spacings = moves[(moves > 0) & (moves < math.inf)], spacings[spacings > 0]
        if len(moves) > len(nearest) // 8:
            self.limit_both(_WIDTH * float(np.sqrt(np.mean(moves * moves))))
            self.fit_spread(survey.first[number], needed=False)
        else:
            self.fit_spread(closest, needed=True)
        if len(spacings):
            self.limit_both(_WIDTH * float(np.median(spacings)))
        self.avoid_atoms(closest)
        if math.isinf(max(self.sides)):
            self.limit_both(min(float(abs(closest).min()), self.size or math.inf) / 2)
        if boundary.repeats:  # the spread mixes several levels, and some of them lie in the tails
            self.sides = [side / 2 for side in self.sides]
        if match(boundary.variable, ops.UNIFORM):
            zero = survey.closest[number, nearest] - survey.variable[number, nearest]
            self.avoid(np.concatenate([zero, zero + 1]), len(nearest))

    def limit_both(self, width: float) -> None:
        self.sides = [min(side, width) for side in self.sides]

    def fit_spread(self, first: Floats, needed: bool) -> None:
        """Reach as far as the same share of paths would in a normal distribution, and less in its tails."""
        ordered = np.sort(first[np.isfinite(first) & (abs(first) > 1e-11 * self.size)])
        count, under = len(ordered), int(np.searchsorted(ordered, 0))
        if count < 2 or ordered[0] == ordered[-1]:
            return
        sides = (-ordered[:under][::-1], ordered[under:])
        dense = [_even_reach(side, count) for side in sides]
        if min(under, count - under) >= 8:
            centre = _NORMAL.inv_cdf(under / count)
            step = _WIDTH / max(1, abs(centre) / 2)
            ranks = [abs(_NORMAL.cdf(centre + sign * step) * count - under) for sign in (-1, 1)]
            reach = [_reach_at(side, int(rank)) for side, rank in zip(sides, ranks)]
            # Unequal sides mean a skewed distribution, which bends sooner.
            reach[reach.index(min(reach))] *= max(math.sqrt(min(reach) / max(reach)), 1 / 3)
        elif any(dense):  # the paths stop at the boundary, or just past it
            reach = [
                0.0 if even else float(side[-1]) / 2 if len(side) else max(dense) for side, even in zip(sides, dense)
            ]
        elif needed or 0 < under < count:
            tail = np.unique(ordered if under < count / 2 else -ordered)
            reach = [0.8 * _WIDTH * float(tail[min(15, len(tail) - 1)] - tail[int(len(tail) > 15)])] * 2
        else:
            return
        self.sides = [min(side, max(pair)) for side, pair in zip(self.sides, zip(reach, dense))]

    def avoid_atoms(self, distances: Floats) -> None:
        """Keep clear of any value that the variable takes with positive probability, such as a starting spot."""
        grid = 1e-11 * (self.size or float(abs(distances).max()))
        values, counts = np.unique(np.rint(distances / grid) * grid, return_counts=True)
        self.avoid(values[counts >= 3] * 0.75, 1)

    def avoid(self, places: Floats, among: int) -> None:
        allowed = int(_CROWDED_SHARE * among)
        for side, sign in enumerate((-1, 1)):
            ahead = np.sort(sign * places[sign * places > 0])
            if len(ahead) > allowed:
                self.sides[side] = min(self.sides[side], float(ahead[allowed]))

    def meet(self, other: int, distances: Floats, others: Floats, same: Any, fixed: bool) -> None:
        """`same` marks the paths on which another boundary's closest test was of the same variable."""
        slack = TIE * min(self.sides) + 1e-14 * self.size
        offsets = distances - others
        tied = (same & (abs(offsets) <= slack)) | (offsets == 0)
        mirrored = bool(np.count_nonzero(distances == -others) >= 2)
        if mirrored or np.count_nonzero(tied) >= max(2, _CROWDED_SHARE / 4 * len(distances)):
            self.ties.add(other)
            self.mirrored |= mirrored
        if fixed:
            self.avoid(offsets[same & ~tied], len(distances))
