"""Holds the Greeks against differences of the value on the same draws.

Both come as sums over the same batches, so the standard error is that of their difference. For a continuous
payoff it is far smaller than the Greek's own, and a derivative that is out by one part in a thousand fails.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..api.arguments import Input, dotted
from ..api.call import Call
from ..api.gammas import first_step
from ..ir import ops
from ..ir.nodes import BATCHES, instructions
from ..passes.analysis.decisions import jumps
from ..passes.autodiff.adjoint import derivative_name
from ..passes.staging.totals import VALUES
from ..runtime.engine.program import Failure, Job
from ..runtime.engine.totals import Totals
from ..runtime.launch import Floats
from .check import BUMPS, Check, worst

_MOST_ERRORS = 5
_MOST_ELEMENTS, _DIRECTIONS = 6, 4  # a larger array is bumped as a whole, in random directions
_SHORT_STEP = 2.0**-17
_ROUNDING = 2e-7  # of a Greek. It counts as part of the standard error.
_JUMP_BIAS = 0.005  # of a Greek: the estimate's, and what extrapolation leaves of the bump's
_RULE_BIAS = 0.03  # of a Greek, which holds a fitted exercise rule fixed where a bump fits it again
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass
class _Estimate:
    """A mean for each output, with its sums by batch, which may be out by the same amount on each path."""

    means: Floats
    sums: Floats

    def __sub__(self, other: _Estimate) -> _Estimate:
        return _Estimate(self.means - other.means, self.sums - other.sums)

    def __mul__(self, factor: float) -> _Estimate:
        return _Estimate(self.means * factor, self.sums * factor)


class _Bumper:
    """Runs in fp64, since a short step would drown in the rounding of fp32."""

    def __init__(self, call: Call) -> None:
        program = call.compiled().program
        if not program.target.devices()[program.device].fp64:
            call = call.with_options(target="cpu-jit")
        self.call = call = call.with_options(precision="fp64")
        self.job, self.compiled = call.job(once_if_certain=True), call.compiled()
        (self.totals,) = self.compiled.total([self.job]).totals
        self.pricer = call.with_options(greeks=False).compiled().ready(self.job)
        self.centre = self.values(self.job)

    def values(self, job: Job) -> _Estimate:
        totals = self.pricer.total(job)
        return _Estimate(totals.values, totals.part(totals.launch.sums, VALUES, totals.outputs))

    def error(self, estimate: _Estimate) -> Floats:
        return np.nan_to_num(self.totals.standard_errors(estimate.sums, estimate.sums.sum(axis=1) / self.job.paths))

    def moved(self, parameter: str, change: Floats) -> Job:
        numbers = self.job.arguments[parameter] + change
        return replace(
            self.job, arguments={**self.job.arguments, parameter: numbers if np.ndim(numbers) else float(numbers)}
        )

    def greek(self, parameter: str, direction: Floats) -> _Estimate:
        sums = _batch_sums(self.totals, parameter, direction, parameter in self.compiled.program.recipe.per_path)
        return _Estimate(sums.sum(axis=1) / self.job.paths, sums)

    def slope(self, parameter: str, direction: Floats, step: float) -> _Estimate:
        """The difference to one side."""
        return (self.values(self.moved(parameter, step * direction)) - self.centre) * (1 / step)

    def difference(self, parameter: str, direction: Floats, step: float) -> tuple[_Estimate, Floats]:
        """Of second order; and half the gap between the slopes on the two sides, of which a Greek may be either."""
        sides = {}
        for side in (step, -step):
            try:
                sides[side] = self.slope(parameter, direction, side)
            except Failure:  # the input is at the edge of its domain
                if side < 0 and not sides:
                    raise
        (side, near), *rest = sides.items()
        gap = near - (rest[0][1] if rest else self.slope(parameter, direction, 2 * side))
        return near - gap * (0.5 if rest else -1), abs(gap.means) / 2

    def compare(self, subjects: list[str], parameter: str, direction: Floats, size: float) -> Check:
        function, greek = self.call.specialisation.simplified, self.greek(parameter, direction)
        exercises = self.call.traced.exercises
        if exercises or jumps(function, {parameter}):
            survey = self.call.specialisation.survey_of_values(self.compiled)
            step = first_step(survey(self.job), lambda step: survey(self.moved(parameter, step * direction)), size)
            long, bump = (self.difference(parameter, direction, each)[0] for each in (step, step / 2))
            slack = abs((long - bump).means) + (_RULE_BIAS if exercises else _JUMP_BIAS) * abs(greek.means)
        else:
            step = _SHORT_STEP * size
            bump, slack = self.difference(parameter, direction, step)
        typical = abs(self.centre.means) + self.error(self.centre) * self.job.paths**0.5
        rounding = _ROUNDING * abs(greek.means) + 200 * _EPSILON * typical / step
        error = self.error(greek - bump) + rounding
        allowed = _MOST_ERRORS * error + slack
        check = worst(BUMPS, subjects, greek.means, bump.means, allowed, error, f"step {step:.2g}")
        stopped = any(each.op is ops.STOP_GRADIENT for each in instructions(function.body))
        if check.outcome == "failed" and (stopped or self.call.options["pathwise"]):
            cause = "stop_gradient" if stopped else "pathwise=True"
            return replace(check, note=f"{check.note}. A bump sees what {cause} leaves out.")
        return check


def _batch_sums(totals: Totals, parameter: str, direction: Floats, per_path: bool) -> Floats:
    """Of the derivative in a direction: [output, batch]."""
    name, outputs, sums = derivative_name(parameter), totals.outputs, np.zeros((totals.outputs, BATCHES))
    if name not in totals.launch.inputs.places:
        return sums
    if not per_path:
        own = totals.part(totals.launch.sums, name, outputs * direction.size).reshape(outputs, -1, BATCHES)
        return direction.ravel() @ own
    own = totals.part(totals.launch.outputs, name, outputs * direction.size).reshape(outputs, len(direction), -1)
    np.add.at(sums.T, np.arange(len(direction)) % BATCHES, np.vecdot(own, direction.reshape(len(direction), -1)).T)
    return sums


def _directions(numbers: Floats) -> Iterator[tuple[str, Floats, float]]:
    """Each with its label, and the size of the input along it."""
    telling = abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    typical = float(np.median(telling)) if telling.size else 1.0
    sizes = np.where(np.isfinite(numbers), np.where(numbers != 0, abs(numbers), typical), 0)
    if numbers.size <= _MOST_ELEMENTS:
        for index, unit in zip(np.ndindex(numbers.shape), np.eye(numbers.size)):
            yield f"{list(index) if index else ''}", unit.reshape(numbers.shape), float(sizes[index])
        return
    generator = np.random.default_rng(0)
    for number in range(1, _DIRECTIONS + 1):
        signs = generator.choice([-1, 1], numbers.shape)
        yield f", random direction {number}", sizes * signs * generator.uniform(0.5, 1, numbers.shape), 1.0


def against_bumps(call: Call, sources: Sequence[Input], outputs: Sequence[str]) -> Iterator[Check]:
    if sources:
        bumper = _Bumper(call)
        yield from (check for source in sources for check in _bump_input(bumper, source, outputs))


def _bump_input(bumper: _Bumper, source: Input, outputs: Sequence[str]) -> Iterator[Check]:
    call, name = bumper.call, dotted(source.path)
    if source.parameter is None:
        yield Check(BUMPS, name, "passed", 0.0, 0.0, 0.0, note="the payoff never reads it")
        return
    for label, direction, size in _directions(np.asarray(call.parameters[source.parameter], np.float64)):
        if not size:
            yield Check(BUMPS, name + label, "skipped", note="an infinite input cannot be moved")
            continue
        try:
            subjects = [f"d {output}/d {name}{label}" for output in outputs]
            yield bumper.compare(subjects, source.parameter, direction, size)
        except Failure as failure:
            yield Check(BUMPS, name + label, "skipped", note=f"A bump to either side fails: {call.explained(failure)}")
