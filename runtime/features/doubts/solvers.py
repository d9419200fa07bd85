"""Warns where an input acts through decisions alone: in a bisection, a loop that has converged, or a special case.

Greeks hold every such decision as it fell. That is wrong if the least move of an input reverses one, while the results
follow the input in proportion. Three tests, each dearer and rarer than the last, look for that: whether decisions
reverse, whether the results follow, and whether their slopes differ from those that the Greeks have.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....ir.nodes import Function, literal
from ....ir.site import Site, describe
from ....passes.analysis.activity import smooth_flow
from ....passes.optimise.simplify import simplify
from ....passes.plan import Draft, Recipe
from ...compiling.program import Program, program_for
from ...engine.failure import Failure
from ...engine.hooks import Feature, Warnings
from ...engine.request import Request, Table
from ...engine.run import run
from ...launch import Flags, Floats
from ..jumps.rounding.rewrite import leave_out_roundings
from ..probes.host import host_program, host_request, sample_on_host
from .solver_rewrite import OF_DISTANCES, add_distances, add_signatures, find_suspects

_PATHS = 32
_SIGNED_PATHS = 8
# Moves, as shares of an input: the shortest that reverses a decision is used, and one so many times as long. The
# longest shows a solver whose tolerance is a part in a thousand.
_MOVES = (2.0**-19, 2.0**-14, 2.0**-9)
_LONGER = 4
_SIZE_OF_ZERO = 1  # so that the longest move passes a threshold such as `abs(kappa) < 1e-4`
_MOST_ROWS = 4  # of a table that are examined in full for one decision. Others in which it reverses go by those.
_STEADY = 0.5  # two slopes that differ by more than this share are those of a jump, which is no slope at all
_LEAST_GAP = 0.01  # between a bump's slope and the Greek's, as a share of the larger
_ROUNDING = 1e-12  # of a result

_PROBLEM = "The Greeks by `{}` are wrong. A small move of it reverses this decision, and acts on the result that way"
_ADVICE = (
    "If this is a special case, leave it out, and let the general formula serve. If it is a solver's test, "
    "end with one step of Newton's method: x = nabla.stop_gradient(x); x -= f(x) / slope(x)."
)


class _Suspect(NamedTuple):
    site: Site | None
    parameters: list[str]  # those that move it
    is_against_zero: bool


@dataclass(frozen=True)
class Signing(Feature):
    name = "doubts"
    inputs: frozenset[str]
    fine: frozenset[int]  # see `leave_out_roundings`

    def before_split(self, whole: Function, draft: Draft) -> Function:
        whole = leave_out_roundings(whole, self.inputs, self.fine)
        suspects = find_suspects(whole, self.inputs)
        flow = smooth_flow(whole.body)
        draft.notes["suspects"] = [
            _Suspect(
                each.site,
                [value.name for value in whole.parameters if value.name in self.inputs and value in sources],
                0 in map(literal, each.operands),
            )
            for each in suspects
            for sources in [flow.upstream(each.operands)]
        ]
        return simplify(add_signatures(whole, suspects))


@dataclass(frozen=True)
class Distancing(Signing):
    def before_split(self, whole: Function, draft: Draft) -> Function:
        return simplify(add_distances(leave_out_roundings(whole, self.inputs, self.fine), self.inputs))


def _direction(numbers: Floats, parameter: str, zeros_alone: bool) -> Floats:
    """How a parameter moves in each row: up, by unequal shares, so that two equal inputs come apart."""
    shares = np.random.default_rng(list(parameter.encode())).uniform(0.7, 1, numbers.shape[1:])
    sizes = np.where(numbers == 0, _SIZE_OF_ZERO, 0 if zeros_alone else abs(numbers))
    direction: Floats = np.where(np.isfinite(numbers), sizes, 0) * shares
    return direction


class Solvers:
    def __init__(self, program: Program, request: Request, fine: frozenset[int]) -> None:
        self.program = program
        self.request = request
        self.signer = host_program(program, Signing(program.recipe.inputs, fine))
        self.distancing = Distancing(program.recipe.inputs, fine)
        self.suspects = [_Suspect(*each) for each in self.signer.build().outline.notes["suspects"]]

    def moved(self, table: Table, parameters: list[str], share: float, zeros_alone: bool) -> Table:
        columns = {name: table.column(name) for name in parameters}
        return table.with_columns(
            {name: each + share * _direction(each, name, zeros_alone) for name, each in columns.items()}
        )

    def signatures(self, table: Table) -> Floats:
        """As [row, path, suspect], with NaN where a check fails."""
        reports = sample_on_host(self.signer, self.request, table, _SIGNED_PATHS).sums.samples()
        sound, signatures = np.split(reports[:, :, self.program.blueprint.outputs :], [1], axis=2)
        return np.where(sound == 1, signatures, np.nan)

    def reversed(self, table: Table, centre: Floats, parameters: list[str], share: float, zeros_alone: bool) -> Flags:
        """As [row, suspect]: whether a move to each side changes the outcomes on most paths.

        At an input of 0 a move up is enough, since `if dividend > 0` is a special case as `!= 0` is.
        """
        found = np.array([each.is_against_zero or not zeros_alone for each in self.suspects])
        for sign in (1,) if zeros_alone else (1, -1):
            if found.any():
                changes = abs(self.signatures(self.moved(table, parameters, sign * share, zeros_alone)) - centre) > 0
                found = found & (2 * changes.sum(axis=1) > np.count_nonzero(centre, axis=1))
        return np.broadcast_to(found, (table.rows, len(self.suspects)))

    def warnings(self, labels: Mapping[str, str]) -> Warnings:
        table = self.request.table
        parameters = sorted({name for each in self.suspects for name in each.parameters})
        if not parameters:
            return {}
        # With the same columns in every run, one kernel serves them all.
        centre = self.signatures(self.moved(table, parameters, 0, False))
        found: Warnings = {}
        has_zeros = any((table.column(name) == 0).any() for name in parameters)
        for zeros_alone in (False, True)[: 1 + has_zeros]:
            flags = self.reversed(table, centre, parameters, _MOVES[-1], zeros_alone)
            blamed: set[str] = set()
            for number in np.flatnonzero(flags.any(axis=0)).tolist():
                suspect = self.suspects[number]
                rows = np.flatnonzero(flags[:, number]).tolist()
                for name in (each for each in suspect.parameters if each not in blamed):
                    wrong = [row for row in rows[:_MOST_ROWS] if self.is_wrong(row, number, name, zeros_alone)]
                    if wrong:
                        blamed.add(name)
                        message = describe(_PROBLEM.format(labels[name]), suspect.site, _ADVICE)
                        found[message] = [*wrong, *rows[_MOST_ROWS:]]
        return found

    @np.errstate(all="ignore")
    def is_wrong(self, row: int, number: int, parameter: str, zeros_alone: bool) -> bool:
        table = Table(self.request.table.row(row))
        centre = self.signatures(table)
        if not self.reversed(table, centre, [parameter], _MOVES[-1], zeros_alone)[0, number]:
            return False
        for share in _MOVES:
            if not self.reversed(table, centre, [parameter], share, zeros_alone)[0, number]:
                continue
            verdicts = [
                self.compare(table.with_shared({OF_DISTANCES: each}), parameter, share, zeros_alone)
                for each in (False, True)
            ]
            if verdicts != [None, None]:
                return True in verdicts
        return False

    def compare(self, table: Table, parameter: str, share: float, zeros_alone: bool) -> bool | None:
        """Whether the Greeks miss the slopes of most paths. None if their results do not follow in proportion."""
        sampler = host_program(self.program, self.distancing)

        def results(move: float) -> Floats:
            moved = self.moved(table, [parameter], move, zeros_alone)
            return np.transpose(sample_on_host(sampler, self.request, moved, _PATHS).sums.samples()[0])

        centre = results(0)
        short, long = (
            np.array([(results(sign * move) - centre) / (sign * move) for sign in ((1,) if zeros_alone else (1, -1))])
            for move in (share, _LONGER * share)
        )
        rounding = _ROUNDING * abs(centre) / share
        changing = (abs(long) > rounding).any(axis=0)
        steady = changing & (abs(short - long) < _STEADY * abs(long)).all(axis=0)
        is_smooth = 2 * steady.sum(axis=1) > changing.sum(axis=1)
        if not is_smooth.any():
            return None
        greeks = self.slopes(table, parameter, zeros_alone)
        allowed = _LEAST_GAP * np.maximum(abs(long), abs(greeks)) + abs(short - long) + rounding
        wrong = steady & (abs(long - greeks) > allowed).all(axis=0)
        return bool((is_smooth & (2 * wrong.sum(axis=1) > changing.sum(axis=1))).any())

    def slopes(self, table: Table, parameter: str, zeros_alone: bool) -> Floats:
        """The slopes that the Greeks give, as [output, path]. Each of so few paths has a batch to itself."""
        own = self.program.recipe
        recipe = Recipe(own.inputs, own.per_path, strict=own.strict, features=(self.distancing,))
        program = program_for(self.program.blueprint, recipe, self.program.target.host)
        request = replace(host_request(program, self.request, table, _PATHS), reviewed=False)
        try:
            sums = run(program, request).sums
        except Failure:  # of the pullback, on slopes that are not finite
            return np.array(np.nan)
        batches = sums.slope_along(parameter, _direction(table.column(parameter), parameter, zeros_alone)[0]).batches
        assert batches is not None
        slopes: Floats = np.roll(batches[0], -sums.first_batch, axis=1)[:, : request.paths]
        return slopes
