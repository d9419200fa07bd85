"""Second derivatives, as central differences of the Greeks on common draws. These are right through kinks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .arguments import Input
from .runtime.jumps import Estimate
from .runtime.launch import Floats
from .runtime.program import Job
from .runtime.survey import Survey
from .runtime.totals import Totals
from .specialisation import Compiled

# Steps, as shares of an input's size, which counts as at least `_LEAST_SIZE`.
_LONGEST_STEP, _SHORTEST_STEP, _LEAST_SIZE = 0.02, 1e-5, 0.25
_MOST_MOVE = 0.04  # of a path's value by one step, as a share of the values' spread

_MOST_BEND = 0.02  # the Greeks' second difference over a step, as a share of their first

Numbers = tuple[Floats, Floats]  # estimates, and their standard errors


class Gammas:
    def __init__(self, compiled: Compiled, survey: Callable[[Job], Survey], job: Job, base: Estimate) -> None:
        self.compiled, self.survey, self.job, self.base = compiled, survey, job, base
        self.centre = survey(job)
        values = self.centre.values[self.centre.sound]
        # An output that is the same on every path has no noise to trade against a step's bias.
        self.certain = (values == values[:1]).all(axis=0) & ~(
            base.totals[0].errors > 1e-12 * abs(base.totals[0].values)
        )
        self.seconds = 0.0
        self.warnings: list[str] = []

    def by(self, source: Input, inputs: Sequence[Input]) -> list[Numbers]:
        """For each of `inputs`, the slope of its Greek by `source`: flat, as [output, source's element, element]."""
        columns = [list(self.by_element(source.parameter, element, inputs)) for element in range(source.size)]
        return [
            (
                np.stack([means for means, _ in each], axis=1).ravel(),
                np.stack([errors for _, errors in each], axis=1).ravel(),
            )
            for each in zip(*columns)
        ]

    def by_element(self, parameter: str | None, element: int, inputs: Sequence[Input]) -> Iterator[Numbers]:
        runs = []
        if parameter:
            own = abs(float(np.ravel(self.job.arguments[parameter])[element]))
            if not self.certain.all():
                step = self.choose_step(parameter, element, max(own, _LEAST_SIZE))
                sides = self.run(parameter, element, step, self.job.paths)
                # An input can be small because it is near zero, as a rate is, or because that is its scale.
                if 0 < _LONGEST_STEP * own < step and self.bends(sides, inputs):
                    step = _power_of_two(_LONGEST_STEP * own)
                    sides = self.run(parameter, element, step, self.job.paths)
                runs.append((~self.certain, step, sides))
            if self.certain.any():
                step = _power_of_two(_SHORTEST_STEP * max(own, 1e-3))
                runs.append((self.certain, step, self.run(parameter, element, step, min(self.job.paths, 2))))
        for each in inputs:
            means, errors = np.zeros((2, len(self.certain), each.size))
            for rows, step, (up, down) in runs:
                means[rows], errors[rows] = (part[rows] / (2 * step) for part in self.difference(each, up, down))
            yield means, errors

    def difference(self, source: Input, first: Totals, second: Totals) -> Numbers:
        means, errors = first.greek(source.parameter, source.size, self.compiled.program.recipe.per_path, less=second)
        return means.reshape(-1, source.size), errors.reshape(-1, source.size)

    def bends(self, sides: list[Totals], inputs: Sequence[Input]) -> bool:
        """Whether some Greek clearly curves over the step."""
        for each in inputs:
            (up, up_error), (down, down_error) = (self.difference(each, side, self.base.totals[0]) for side in sides)
            if (abs(up + down) > _MOST_BEND * abs(up - down) + 4 * np.hypot(up_error, down_error)).any():
                return True
        return False

    def bumped(self, parameter: str, element: int, step: float) -> Job:
        numbers = np.array(self.job.arguments[parameter], dtype=np.float64)
        numbers.flat[element] += step
        return replace(
            self.job, arguments={**self.job.arguments, parameter: numbers if numbers.ndim else float(numbers)}
        )

    def run(self, parameter: str, element: int, step: float, paths: int) -> list[Totals]:
        jobs = [replace(self.bumped(parameter, element, sign * step), paths=paths) for sign in (1, -1)]
        estimate = self.compiled.total(jobs, self.base)
        self.seconds += estimate.seconds
        self.warnings += estimate.warnings if paths == self.job.paths else []
        return estimate.totals

    def choose_step(self, parameter: str, element: int, size: float) -> float:
        """The longest step that moves the paths' values by a small share of their spread, and makes none fail."""
        step, centre = _power_of_two(_LONGEST_STEP * size), self.centre
        while step > _SHORTEST_STEP * size:
            sides = [self.survey(self.bumped(parameter, element, sign * step)) for sign in (1, -1)]
            if any((centre.sound & ~side.sound).any() for side in sides):
                step /= 16
                continue
            moves = sum(abs(side.values - centre.values)[centre.sound].sum(axis=0) for side in sides) / 2
            move = float((moves / max(centre.sound.sum(), 1) / centre.scales)[~self.certain].max())
            if move <= _MOST_MOVE:
                return step
            step = _power_of_two(step * _MOST_MOVE / move)
        return _power_of_two(_SHORTEST_STEP * size)


def _power_of_two(step: float) -> float:
    """Rounded down to one, a step adds exactly, and seldom changes with the survey's rounding errors."""
    return float(2.0 ** math.floor(math.log2(step)))
