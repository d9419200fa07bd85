"""Second derivatives, as central differences of the Greeks on common draws. These are right through kinks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.engine.program import Estimate, Job
from ..runtime.engine.totals import Mix
from ..runtime.features.jumps.survey import Survey
from ..runtime.launch import Floats
from .arguments import Input
from .specialisation import Compiled

# Steps, as shares of an input's size, which counts as at least `_LEAST_SIZE`.
_LONGEST_STEP, _SHORTEST_STEP, _LEAST_SIZE = 0.04, 1e-5, 0.25
_MOST_MOVE = 0.08  # of a path's value by the first step, as a share of the values' spread
_MOST_BIAS = 0.001


class Gammas:
    def __init__(self, compiled: Compiled, survey: Callable[[Job], Survey], job: Job, base: Estimate) -> None:
        self.compiled, self.survey, self.job, self.base = compiled, survey, job, base
        self.centre = base.survey or survey(job)
        values = self.centre.values[self.centre.sound]
        # An output that is the same on every path has no noise to trade against a step's bias.
        (totals,) = base.totals
        self.certain = (values == values[:1]).all(axis=0) & ~(totals.errors > 1e-12 * abs(totals.values))
        self.seconds = 0.0
        self.warnings: list[str] = []

    def by(self, source: Input, inputs: Sequence[Input]) -> list[Floats]:
        """For each of `inputs`, the slope of its Greek by `source`, and its error: see `Run.derivatives`."""
        columns = [list(self.by_element(source.parameter, element, inputs)) for element in range(source.size)]
        return [np.stack(each, axis=2).reshape(2, -1) for each in zip(*columns)]

    def by_element(self, parameter: str | None, element: int, inputs: Sequence[Input]) -> Iterator[Floats]:
        """For each of `inputs`: [estimate or error, output, element]."""
        own = abs(float(np.ravel(self.job.arguments[parameter])[element])) if parameter else math.inf
        runs: list[tuple[Any, Mix]] = []
        doubt: Mix = ()
        if parameter and math.isfinite(2 * own):  # nothing bends at a level that is switched off
            if self.compiled.program.rules and not self.certain.any():
                # Each run fits its own exercise rule. That noise calls for a long step, and no batch shows it.
                step = self.first_step(parameter, element, own, 4 * _MOST_MOVE)
                long, short = (self.difference(parameter, element, each, self.job.paths) for each in (step, step / 2))
                runs, doubt = [(~self.certain, short)], _less(long, short)
            elif not self.certain.all():
                runs.append((~self.certain, self.converged(parameter, element, own, inputs)))
            if self.certain.any():
                step = _power_of_two(_SHORTEST_STEP * max(own, 1e-3))
                runs.append((self.certain, self.difference(parameter, element, step, min(self.job.paths, 2))))
        for each in inputs:
            numbers = np.zeros((2, len(self.certain), each.size))
            for rows, mix in runs:
                numbers[:, rows] = self.greek(each, mix)[:, rows]
            if doubt:
                numbers[1] = np.hypot(numbers[1], self.greek(each, doubt)[0])
            yield numbers

    def greek(self, source: Input, mix: Mix) -> Floats:
        per_path = self.compiled.program.recipe.per_path
        numbers = [mix[0][1].greek(source.parameter, source.size, per_path, error, mix) for error in (False, True)]
        return np.reshape(numbers, (2, -1, source.size))

    def first_step(self, parameter: str, element: int, own: float, most_move: float) -> float:
        def moved(step: float) -> Survey:
            return self.survey(self.bumped(parameter, element, step))

        return first_step(self.centre, moved, max(own, _LEAST_SIZE), ~self.certain, most_move)

    def converged(self, parameter: str, element: int, own: float, inputs: Sequence[Input]) -> Mix:
        """Halve the step until that changes no gamma by more than noise, or by enough to matter."""
        step = self.first_step(parameter, element, own, _MOST_MOVE)
        short = self.difference(parameter, element, step, self.job.paths)
        while True:
            step, long = step / 2, short
            short = self.difference(parameter, element, step, self.job.paths)
            if not any(self.is_biased(each, long, short, step) for each in inputs):
                return short
            if step < _SHORTEST_STEP * min(own or 1, _LEAST_SIZE):
                self.warnings.append("The gammas may be wrong: they do not settle as their step shrinks.")
                return short

    def is_biased(self, source: Input, long: Mix, short: Mix, step: float) -> bool:
        # The bias goes as the step squared, so the shorter one's is a third of their difference.
        change, error = self.greek(source, _less(long, short))
        size = abs(self.greek(source, [(1, self.base.totals[0])])[0])
        rounding = 100 * float(np.finfo(self.compiled.program.recipe.real.scalar).eps) * (size + size.max()) / step
        allowed = 4 * error + 3 * _MOST_BIAS * abs(self.greek(source, short)[0]) + rounding
        return bool((abs(change) > allowed)[~self.certain].any())

    def bumped(self, parameter: str, element: int, step: float) -> Job:
        numbers = np.array(self.job.arguments[parameter], dtype=np.float64)
        numbers.flat[element] += step
        return replace(
            self.job, arguments={**self.job.arguments, parameter: numbers if numbers.ndim else float(numbers)}
        )

    def difference(self, parameter: str, element: int, step: float, paths: int) -> Mix:
        jobs = [replace(self.bumped(parameter, element, sign * step), paths=paths) for sign in (1, -1)]
        estimate = self.compiled.total(jobs, self.base)
        self.seconds += estimate.seconds
        self.warnings += estimate.warnings if paths == self.job.paths else []
        return list(zip((0.5 / step, -0.5 / step), estimate.totals))


def _less(first: Mix, second: Mix) -> Mix:
    return [*first, *((-weight, run) for weight, run in second)]


def first_step(
    centre: Survey,
    moved: Callable[[float], Survey],
    size: float,
    outputs: Any = slice(None),
    most_move: float = _MOST_MOVE,
) -> float:
    """The longest step that moves the paths' values by a small share of their spread, and makes none fail."""
    step = _power_of_two(_LONGEST_STEP * size)
    while step > _SHORTEST_STEP * size:
        sides = [moved(sign * step) for sign in (1, -1)]
        if any((centre.sound & ~side.sound).any() for side in sides):
            step /= 16
            continue
        moves = sum(abs(side.values - centre.values)[centre.sound].sum(axis=0) for side in sides) / 2
        move = float((moves / max(centre.sound.sum(), 1) / centre.scales)[outputs].max())
        if move <= most_move:
            return step
        step = _power_of_two(step * most_move / move)
    return _power_of_two(_SHORTEST_STEP * size)


def _power_of_two(step: float) -> float:
    """Rounded down to one, a step adds exactly, and seldom changes with the survey's rounding errors."""
    return float(2.0 ** math.floor(math.log2(step)))
