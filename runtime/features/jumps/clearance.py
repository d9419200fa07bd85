"""What a survey shows around one boundary: how far the paths stay smoothly spread, and what is in the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from ...launch import Flags, Floats, Integers
from .boundaries import Kind, Traits
from .survey import Survey

# A window's reach, in standard deviations of the distance or of its move. The bias is then 0.03% of the jump term.
WIDTH = 0.4
# A normal density bends faster in its tails, so past this many standard deviations the reach shrinks in proportion.
_TAIL_STARTS = 2
# Levels that repeat share one window, and some of them lie in the tails.
_REPEATING_NARROWING = 2
# A skewed distribution bends sooner on its short side, which shrinks by the root of the sides' ratio, up to this.
_MOST_SKEW_NARROWING = 3
# A density that is this many times as high on one side may have a pole there, as that of a square has at 0. It is
# smooth only over a share of the way to that, on the other side too.
_POLE_RATIO = 2
_POLE_SHARE = 0.5

# The paths nearest to the boundary stand for its near misses: this part of all, and at least so many.
_NEAREST_PART = 8
_FEWEST_NEAREST = 64
_MOVING_PART = 8  # if this part of them have moved since an earlier test, it is the move that sets the scale
FEWEST_ON_EACH_SIDE = 8  # with fewer paths on one side, their ranks say too little of the density there
# Beyond all but a few paths, the scale is the gap from the second farthest to this one. In a normal tail that
# is 0.65 standard deviations, and the window is this share of what that gap would give at the centre.
_TAIL_RANK = 15
_TAIL_SHARE = 0.8
# The way to a rank counts as mostly empty if its first half takes up more than two thirds of it.
_EMPTY_RATIO = 3
# Paths are tested for lying evenly up to these parts of them all, and never past a third.
_EVEN_PARTS = (24, 12, 6)
_EVEN_LIMIT_PART = 3
_EVEN_SLACK = 0.05  # in the median's share of the way, besides its noise

_ATOM_PATHS = 3  # on one value, which is then taken to have a positive probability
ATOM_MARGIN = 0.75  # the share of the way to an atom that a window may reach, as paths crowd beside one
_CROWDED_SHARE = 0.02  # of near misses: fewer than this may have a neighbouring boundary in their window
_TIED_SHARE = _CROWDED_SHARE / 4  # of near misses, and at least two, that make two boundaries one
TIE = 1e-9  # of a window's width: two tests that differ by less are of one boundary
_TIE_ROUNDING = 1e-14  # the same, as a share of the variable
SAME_VALUE = 1e-11  # of the variable: two values that differ by less are one, reached by different roundings

_NORMAL = NormalDist()


def _reach_at(distances: Floats, rank: int) -> float:
    """The distance of that rank, or less if most of the way there is empty."""
    far = float(distances[min(rank, len(distances) - 1)])
    middle = float(distances[rank // 2])
    return min(far, _EMPTY_RATIO * (far - middle)) if far > middle else far


def _nears_a_pole(sides: Sequence[Floats], ranks: Sequence[float], reach: Sequence[float]) -> bool:
    """Whether the paths lie far thicker on the shorter side, and not because they take one value there."""
    short = reach.index(min(reach))
    near = sides[short][: int(ranks[short]) + _ATOM_PATHS]
    is_atom = (near[_ATOM_PATHS - 1 :] - near[: 1 - _ATOM_PATHS] <= SAME_VALUE * near[-1]).any()
    return not is_atom and ranks[short] * reach[1 - short] > _POLE_RATIO * ranks[1 - short] * reach[short]


def _even_reach(distances: Floats, total: int) -> float:
    """How far from the boundary the paths on one side lie about evenly."""
    reach = 0.0
    for rank in (max(total // parts, _FEWEST_NEAREST) for parts in _EVEN_PARTS):
        if rank >= min(len(distances), total / _EVEN_LIMIT_PART):
            break
        # If they do, the first eighth of them take an eighth of the way, and the first half a half.
        eighth, half = distances[[rank // 8, rank // 2]] / distances[rank]
        noise = 1 / math.sqrt(rank)
        if eighth > 1 / 8 + noise or abs(half - 1 / 2) > _EVEN_SLACK + noise:
            break
        reach = float(distances[rank])
    return reach


def _typical_magnitude(survey: Survey, number: int, paths: Integers) -> float:
    magnitudes = survey.magnitude[number, paths]
    if survey.relative[number]:
        magnitudes = magnitudes / survey.variable[number, paths]
    return float(np.median(np.nan_to_num(magnitudes, posinf=0)))


class Clearance:
    """How far one boundary's window can reach below and above it, and what lies on the boundary itself."""

    def __init__(self, number: int, boundaries: Sequence[Traits], survey: Survey) -> None:
        self.number = number
        self.sides = [math.inf, math.inf]
        self.size = 0.0  # of the variable
        self.magnitude = 0.0  # see `Boundary.magnitude`. Both are in the distance's unit.
        self.ties: set[int] = set()  # the other boundaries that are this one
        self.mirrored = False  # whether one of those measures its distance the other way
        self.rests = bool(survey.on[number].any())
        boundary = boundaries[number]
        closest = survey.closest[number]
        tested = np.flatnonzero(np.isfinite(closest))
        if not len(tested):
            return
        by_distance = tested[np.argsort(abs(closest[tested]), kind="stable")]
        nearest = by_distance[: max(len(tested) // _NEAREST_PART, _FEWEST_NEAREST)]
        distances = closest[nearest]
        variables = survey.variable[number, nearest]
        self.size = 1.0 if survey.relative[number] or boundary.is_coin else float(np.median(abs(variables)))
        self.magnitude = max(self.size, 0.0 if boundary.is_coin else _typical_magnitude(survey, number, nearest))
        if boundary.is_coin:  # its unit is as far as the draw's even density reaches
            self.limit_both(1.0)
        else:
            with np.errstate(all="ignore"):  # a level that is switched off may be as large as a number can be
                self.fit_paths(boundary, survey, closest[tested], nearest)
        same = survey.variable[:, nearest] == variables
        others = survey.closest[:, nearest]
        touches = (same | (abs(others) == abs(distances))).any(axis=1).tolist()
        for other, neighbour in enumerate(boundaries):
            if other != number and is_obstacle(neighbour):
                if touches[other]:
                    self.meet(other, distances, others[other], same[other], boundary.fixed and neighbour.fixed)
                if neighbour.site == boundary.site and neighbour.kind is Kind.JUMP and not survey.relative[number]:
                    self.fit_moves(survey.variable[other, nearest] - variables)  # as a short loop's other dates are

    def fit_paths(self, boundary: Traits, survey: Survey, closest: Floats, nearest: Integers) -> None:
        number = self.number
        spacings = abs(survey.spacing[number, nearest])
        spacings = spacings[spacings > 0]
        if self.fit_moves(survey.move[number, nearest]):
            self.fit_spread(survey.first[number], needed=False)
        else:
            self.fit_spread(closest, needed=True)
        if len(spacings):
            self.limit_both(WIDTH * float(np.median(spacings)))
        self.avoid_atoms(closest)
        if math.isinf(max(self.sides)):  # the paths show no spread, so stop half way to them
            self.limit_both(min(float(abs(closest).min()), self.size or math.inf) / 2)
        if boundary.repeats:
            self.sides = [side / _REPEATING_NARROWING for side in self.sides]
        if boundary.is_uniform:
            zero = survey.closest[number, nearest] - survey.variable[number, nearest]
            self.avoid(np.concatenate([zero, zero + 1]), len(nearest))

    @np.errstate(all="ignore")
    def fit_moves(self, moves: Floats) -> bool:
        """Keep within the variable's move from another test, if enough of the nearest paths have one."""
        made = moves[(moves != 0) & np.isfinite(moves)]
        if is_moving := len(made) > len(moves) // _MOVING_PART:
            self.limit_both(WIDTH * float(np.sqrt(np.mean(made * made))))
        return is_moving

    def limit_both(self, width: float) -> None:
        self.sides = [min(side, width) for side in self.sides]

    def fit_spread(self, first: Floats, needed: bool) -> None:
        """Reach as far as the same share of paths would in a normal distribution, and less in its tails."""
        ordered = np.sort(first[np.isfinite(first) & (abs(first) > SAME_VALUE * self.size)])
        count = len(ordered)
        under = int(np.searchsorted(ordered, 0))
        if count < 2 or ordered[0] == ordered[-1]:
            return
        sides = (-ordered[:under][::-1], ordered[under:])
        dense = [_even_reach(side, count) for side in sides]
        if min(under, count - under) >= FEWEST_ON_EACH_SIDE:
            centre = _NORMAL.inv_cdf(under / count)
            step = WIDTH / max(1, abs(centre) / _TAIL_STARTS)
            ranks = [abs(_NORMAL.cdf(centre + sign * step) * count - under) for sign in (-1, 1)]
            reach = [_reach_at(side, int(rank)) for side, rank in zip(sides, ranks)]
            if _nears_a_pole(sides, ranks, reach):
                self.limit_both(_POLE_SHARE * min(reach))
                return
            reach[reach.index(min(reach))] *= max(math.sqrt(min(reach) / max(reach)), 1 / _MOST_SKEW_NARROWING)
        elif any(dense):  # the paths stop at the boundary, or just past it: reach half way to the last stray one
            reach = [
                0.0 if even else float(side[-1]) / 2 if len(side) else max(dense) for side, even in zip(sides, dense)
            ]
        elif needed or 0 < under < count:
            tail = np.unique(ordered if under < count / 2 else -ordered)
            gap = float(tail[min(_TAIL_RANK, len(tail) - 1)] - tail[int(len(tail) > _TAIL_RANK)])
            reach = [_TAIL_SHARE * WIDTH * gap] * 2
        else:
            return
        self.sides = [min(side, max(pair)) for side, pair in zip(self.sides, zip(reach, dense))]

    def avoid_atoms(self, distances: Floats) -> None:
        """Keep clear of any value that the variable takes with positive probability, such as a starting spot."""
        grid = SAME_VALUE * (self.size or float(abs(distances).max()))
        values, counts = np.unique(np.rint(distances / grid) * grid, return_counts=True)
        self.avoid(values[counts >= _ATOM_PATHS] * ATOM_MARGIN, 1)

    def avoid(self, places: Floats, among: int) -> None:
        allowed = int(_CROWDED_SHARE * among)
        for side, sign in enumerate((-1, 1)):
            ahead = np.sort(sign * places[sign * places > 0])
            if len(ahead) > allowed:
                self.sides[side] = min(self.sides[side], float(ahead[allowed]))

    def meet(self, other: int, distances: Floats, others: Floats, same: Flags, fixed: bool) -> None:
        """Take note of another boundary, as a tie or an obstacle.

        `same` marks the paths on which another boundary's closest test was of the same variable.
        """
        slack = TIE * min(self.sides) + _TIE_ROUNDING * self.size
        offsets = distances - others
        tied = (same & (abs(offsets) <= slack)) | (offsets == 0)
        mirrored = bool(np.count_nonzero(distances == -others) >= 2)
        if mirrored or np.count_nonzero(tied) >= max(2, _TIED_SHARE * len(distances)):
            self.ties.add(other)
            self.mirrored |= mirrored
        if fixed:
            self.avoid(offsets[same & ~tied], len(distances))


def is_obstacle(boundary: Traits) -> bool:
    """Whether the windows of others must keep clear of it, or else be tied to it."""
    return boundary.leader is None and boundary.kind is not Kind.COUNT
