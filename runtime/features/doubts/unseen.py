"""Warns of what no path of a run is likely to have met: a ramp, or the far side of an option's strike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....ir import ops
from ....ir.nodes import F64, Function, Instruction, Space, Value, constant, instructions, literal
from ....ir.site import describe
from ....passes.optimise.simplify import simplify
from ....passes.plan import Draft
from ....passes.registry import ir_pass
from ...compiling.program import Program
from ...engine.hooks import Feature, Warnings
from ...engine.request import Request
from ...launch import Flags, Floats
from ..jumps.boundaries import Boundary, Lookup
from ..probes.host import host_program, mean_and_spread, sample_on_host
from ..probes.tolerant import Reporter, Variable
from .ramps import TIGHT, RampFinder
from .ratios import Ramp

_PATHS = 512  # shared among the rows
_FEWEST_PATHS = 32  # of a row
_FEWEST_LANDINGS = 10  # on a ramp, from which an error bar means anything
_STEEP_SHARE = 1 / 100  # of the paths' spread. A wider ramp is missed only where few paths go at all.
_RAMP_REACH = 3  # standard deviations from the paths' mean
_STRIKE_REACH = 6.4  # standard deviations from the nearest path. Farther, an option is worth nothing to any digit.

_STEEP = (
    "The Greeks may be wrong. The payoff may jump here, or climb so steeply that too few paths land on the slope",
    "The value is right. Write the jump with a comparison, as in `1 if x > 0 else 0`, whose Greeks are estimated.",
)
_UNPAID = (
    "No path crosses this level, so a result is the same on every path. It and its Greeks may be wrong, although "
    "their errors are 0",
    "More paths will help.",
)


@dataclass(frozen=True)
class Measuring(Feature):
    """Makes a path report its distance from each ramp, or with `strikes` from each kink."""

    name = "doubts"
    inputs: frozenset[str]
    strikes: bool

    def before_split(self, whole: Function, draft: Draft) -> Function:
        finder = RampFinder(whole, self.inputs)
        if self.strikes:
            kinks = finder.kinks()
            ramps = [_at(kink) for kink in kinks]
            draft.notes["outputs"] = [_outputs_after(finder, kink) for kink in kinks]
        else:
            ramps = list(finder.ramps())
        draft.notes["sites"] = [each.instruction.site for each in ramps]
        return simplify(add_measures(whole, ramps))


def _at(kink: Boundary) -> Ramp:
    def measure(get: Lookup) -> tuple[Value, Value]:
        return get(kink.variable) - kink.threshold(get), constant(0, F64)

    return Ramp(kink.instruction, measure)


def _outputs_after(finder: RampFinder, kink: Boundary) -> list[int | None]:
    """The results that a kink reaches, by their places. None stands for those that a loop stores."""
    reached = finder.flow.downstream(filter(None, [kink.instruction.result]))
    stores = (each for each in instructions(finder.function.body) if each.op is ops.STORE)
    return [
        literal(each.operands[1])
        for each in stores
        if each.buffer.space is Space.OUTPUT and each.operands[2] in reached
    ]


@ir_pass
def add_measures(function: Function, ramps: Sequence[Ramp]) -> Function:
    """For each ramp, report the least width with the least distance from it; and the first and the last distance."""
    return _Measurer(function, ramps).report(function)


class _Measurer(Reporter):
    def __init__(self, function: Function, ramps: Sequence[Ramp]) -> None:
        super().__init__(function, 4 * len(ramps))
        self.records = [(each, [Variable(self, F64, "measure", math.nan) for _ in range(4)]) for each in ramps]
        self.variables = [each for _, record in self.records for each in record]

    def visit_instruction(self, instruction: Instruction) -> None:
        for ramp, (least_width, closest, first, last) in self.records:
            if ramp.instruction is instruction:
                distance, width = ramp.measure(self.get)
                is_closer = ops.EQ(width, least_width.get()) & (abs(distance) < abs(closest.get()))
                is_better = ~(least_width.get() <= width) | is_closer
                least_width.set(width, is_better)
                closest.set(distance, is_better)
                first.set(distance, ~ops.FINITE(first.get()))
                last.set(distance)
        super().visit_instruction(instruction)


def _measures(probe: Program, request: Request) -> Floats:
    """What `add_measures` reports, as [ramp, field, row, path]."""
    paths = max(_PATHS // request.table.rows, _FEWEST_PATHS)
    samples = sample_on_host(probe, request, request.table, paths).sums.samples()[:, :, probe.blueprint.outputs + 1 :]
    return samples.reshape(*samples.shape[:2], -1, 4).transpose(2, 3, 0, 1)


def _is_uneven(grid: Floats) -> bool:
    """Whether two neighbouring knots are close, in any row of [row, knot]."""
    return bool((abs(np.diff(grid)) <= TIGHT * np.ptp(grid, axis=1, keepdims=True)).any())


@np.errstate(all="ignore")
def steep_ramps(program: Program, request: Request, grids: Sequence[str | None]) -> Warnings:
    """`grids` has an entry for each ramp. Knots that are an input are cheaper to look at here than by a run."""
    table = request.table
    if all(name and not _is_uneven(table.column(name).reshape(table.rows, -1)) for name in grids):
        return {}
    probe = host_program(program, Measuring(program.recipe.inputs, strikes=False))
    found: Warnings = {}
    for site, (widths, distances, _, _) in zip(probe.build().outline.notes["sites"], _measures(probe, request)):
        width = np.fmin.reduce(widths, axis=1)
        distances = np.where(widths <= 2 * width[:, None], distances, math.nan)
        mean, spread = mean_and_spread(distances)
        density = (
            np.isfinite(distances).mean(axis=1) * np.exp(-np.square(mean / spread) / 2) / spread / math.sqrt(math.tau)
        )
        straddles = (distances < 0).any(axis=1) & (distances > 0).any(axis=1)
        is_near = straddles | ((width > 0) & (abs(mean) < _RAMP_REACH * spread))
        is_missed = (width < _STEEP_SHARE * spread) & (request.paths * width * density < _FEWEST_LANDINGS)
        if rows := np.flatnonzero(is_near & is_missed).tolist():
            found.setdefault(describe(_STEEP[0], site, _STEEP[1]), []).extend(rows)
    return found


@np.errstate(all="ignore")
def unpaid_options(program: Program, request: Request, is_flat: Flags) -> Warnings:
    """`is_flat` marks, as [row, output], the results that are the same on every path."""
    probe = host_program(program, Measuring(program.recipe.inputs, strikes=True))
    notes = probe.build().outline.notes
    feeds_flat = [is_flat[:, slice(None) if None in each else each].any(axis=1) for each in notes["outputs"]]
    if not np.any(feeds_flat):
        return {}
    found: Warnings = {}
    for site, is_suspect, (_, _, *ends) in zip(notes["sites"], feeds_flat, _measures(probe, request)):
        is_unpaid = np.zeros(len(is_flat), bool)
        for distances in ends:  # a loop over strikes has the farthest at one end
            is_one_sided = (distances < 0).any(axis=1) != (distances > 0).any(axis=1)
            gap = np.fmin.reduce(abs(distances), axis=1)
            is_unpaid |= is_one_sided & (gap < _STRIKE_REACH * mean_and_spread(distances)[1])
        if rows := np.flatnonzero(is_suspect & is_unpaid).tolist():
            found.setdefault(describe(_UNPAID[0], site, _UNPAID[1]), []).extend(rows)
    return found
