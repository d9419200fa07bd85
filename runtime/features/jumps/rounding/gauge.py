"""Measures each rounding's step against the paths, to tell which are fine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .....ir import ops
from .....ir.nodes import F64, Function, Instruction
from .....ir.site import Site
from .....passes.analysis.decisions import find_roundings
from .....passes.optimise.simplify import simplify
from .....passes.plan import Draft
from .....passes.registry import ir_pass
from ....compiling.program import Program
from ....engine.hooks import Feature
from ....engine.request import Request
from ....launch import Floats
from ...probes.host import host_program, mean_and_spread, sample_on_host
from ...probes.tolerant import Reporter, Variable
from .rewrite import leave_out_roundings
from .uses import Uses, in_steps

_PATHS = 2048  # shared among the rows
_FEWEST_PATHS = 64  # of a row
# Leaving a rounding out takes a twelfth of its step squared from the variance, which is 0.1% with this many steps in a
# standard deviation. A test that cannot be put between two steps may be half a step out, so it needs far more.
_FINE_SPREAD = 8
_VERY_FINE_SPREAD = 400
_FINE_SIZE = 100  # steps, in a number that no draw moves. A bump of 1% then shows its slope.
# What is left may differ from the payoff by this share of its spread, and this of its size. More means that the payoff
# depends on the rounding's own error, as x - floor(x) does.
_MOST_CHANGE = 0.1
_MOST_SHIFT = 1e-3


class Traits(NamedTuple):
    """What a run needs to know of a rounding, which it can have without the IR."""

    site: Site | None
    can_be_left_out: bool
    is_random: bool
    has_loose_tests: bool
    meets_itself: bool


@dataclass(frozen=True)
class Gauging(Feature):
    """Makes a path report each rounding's operand in steps: its first and last, and the size of its moves."""

    name = "jumps"
    inputs: frozenset[str]
    fine: frozenset[int] = frozenset()  # with some, it reports only the results, without those roundings

    def before_split(self, whole: Function, draft: Draft) -> Function:
        if self.fine:
            return simplify(add_gauges(leave_out_roundings(whole, self.inputs, self.fine), []))
        roundings = find_roundings(whole, self.inputs)
        uses = Uses(whole, roundings)
        draft.notes["roundings"] = [
            Traits(
                each.site,
                uses.can_be_left_out(each),
                each.result in uses.random,
                uses.loose_tests(each),
                uses.meets_itself(each),
            )
            for each in roundings
        ]
        return simplify(add_gauges(whole, roundings))


@ir_pass
def add_gauges(function: Function, roundings: Sequence[Instruction]) -> Function:
    return _Gauger(function, roundings).report(function)


class _Gauger(Reporter):
    def __init__(self, function: Function, roundings: Sequence[Instruction]) -> None:
        super().__init__(function, 3 * len(roundings))
        self.records = {each: [Variable(self, F64, "gauge", math.nan) for _ in range(3)] for each in roundings}
        self.variables = [each for record in self.records.values() for each in record]

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction in self.records:
            first, last, move = self.records[instruction]
            steps = in_steps(instruction, self.get_all(instruction.operands))
            first.set(steps, ~ops.FINITE(first.get()))
            move.set(steps - last.get())
            last.set(steps)
        super().visit_instruction(instruction)


def roundings_of(program: Program) -> list[Traits]:
    gauging = host_program(program, Gauging(program.recipe.inputs))
    return [Traits(*each) for each in gauging.build().outline.notes["roundings"]]


@np.errstate(all="ignore")
def judge_roundings(program: Program, request: Request) -> tuple[frozenset[int], frozenset[int]]:
    """The roundings to leave out; and those that must stay, though their steps are too many for their jumps to show."""
    roundings = roundings_of(program)
    if not any(each.can_be_left_out or (each.is_random and each.has_loose_tests) for each in roundings):
        return frozenset(), frozenset()
    inputs = program.recipe.inputs
    outputs = program.blueprint.outputs
    paths = max(_PATHS // request.table.rows, _FEWEST_PATHS)
    samples = sample_on_host(host_program(program, Gauging(inputs)), request, request.table, paths).sums.samples()
    gauges = samples[:, :, outputs + 1 :].reshape(*samples.shape[:2], len(roundings), 3).transpose(2, 3, 0, 1)
    fine = frozenset(number for number, each in enumerate(roundings) if _is_fine(each, *gauges[number]))
    if any(roundings[number].is_random for number in fine):
        smooth = sample_on_host(host_program(program, Gauging(inputs, fine)), request, request.table, paths)
        fine = fine if _is_close(samples[:, :, : outputs + 1], smooth.sums.samples()) else frozenset()
    crowded = (
        number
        for number, each in enumerate(roundings)
        if number not in fine and each.has_loose_tests and (_spread(gauges[number, 1]) > _VERY_FINE_SPREAD).any()
    )
    return fine, frozenset(crowded)


def _spread(numbers: Floats) -> Floats:
    """For each row, the standard deviation of the numbers that its paths have; NaN if they have none or all agree."""
    spread = mean_and_spread(numbers)[1]
    return np.where(spread > 0, spread, math.nan)


def _is_fine(rounding: Traits, first: Floats, last: Floats, move: Floats) -> bool:
    """Whether it is fine in every row that reaches it. Each array is [row, path]."""
    if not rounding.can_be_left_out or not np.isfinite(last).any():
        return False
    spread = _spread(last)
    if not rounding.is_random or np.isnan(spread).all():
        return not (np.fmax.reduce(abs(last), axis=1) < _FINE_SIZE).any()
    least = np.fmin.reduce([spread, _spread(first), _spread(move)]) if rounding.meets_itself else spread
    return not (least < _FINE_SPREAD).any() and not (rounding.has_loose_tests and (spread < _VERY_FINE_SPREAD).any())


def _is_close(written: Floats, smooth: Floats) -> bool:
    """Each array is [row, path, result], with a last result of 1 where no check failed."""
    sound = written[:, :, -1:] == 1
    written = np.where(sound, written, 0)
    change = np.where(sound, abs(smooth - written), 0).sum(axis=(0, 1))
    spread = abs(written - written.mean(axis=1, keepdims=True)).sum(axis=(0, 1))
    allowed = _MOST_CHANGE * spread + _MOST_SHIFT * abs(written).sum(axis=(0, 1))
    return not change[-1] and bool((change <= allowed).all())
