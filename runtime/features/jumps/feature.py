"""Runs a payoff whose Greeks include its jumps: a survey sets the windows, and each run checks them."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....ir.site import describe
from ....lazy import lazy
from ...engine.program import Estimate, Job, Program
from ...engine.totals import Totals
from .boundaries import Boundary, Role
from .evidence import FEW, Seen, Watch
from .rewrite import EVIDENCE, RELATIVE, SCALES, Evidence
from .survey import Survey
from .windows import MOST_BLIND, choose_windows, window_arguments

_TRIAL_ABOVE, _FEWEST_TRIAL_PATHS = 1 << 15, 4096
_FADING_SHARE = 1 / 256  # of paths that still replay a decision at which no jump shows
_WIDEST_UP_TO = 10**7  # paths
_NUDGE = 1e-7

_ON_BOUNDARY = (
    "many paths sit exactly on its boundary, so the value itself jumps at these inputs and has no derivative. "
    "Move an input off the boundary"
)


class Jumps:
    """`program` has the jump terms, unless no decision can have one. `surveyor` runs on the host."""

    def __init__(self, program: Program, surveyor: Program, own_paths: bool) -> None:
        self.program, self.surveyor, self.own_paths = program, surveyor, own_paths

    @lazy
    def boundaries(self) -> list[Boundary]:
        return self.surveyor.build().plan.boundaries

    def survey(self, job: Job) -> Survey:
        return Survey(self.surveyor, self.own_paths, job)

    def total(self, jobs: Sequence[Job], start: Estimate | None = None) -> Estimate:
        """All the jobs share their windows, which begin as those of `start`."""
        survey = start.survey if start and start.survey else self.survey(jobs[0])
        troubles = dict.fromkeys(() if start else self.on_moving_boundaries(jobs[0], survey), _ON_BOUNDARY)
        # The bias goes as the fourth power of the width, so this keeps it a fixed share of the standard error.
        factor = max(jobs[0].paths / _WIDEST_UP_TO, 1) ** (1 / 9)
        windows = () if start else choose_windows(self.boundaries, survey)
        watches = start.watches if start else [Watch(window.narrowed(factor)) for window in windows]
        run = _Run(self, survey, watches, 0 if start else time.perf_counter() - survey.started)
        if start is None and jobs[0].paths >= _TRIAL_ABOVE and self.program.recipe.jumps:
            run.rehearse(replace(jobs[0], paths=max(jobs[0].paths // 64, _FEWEST_TRIAL_PATHS)))
        totals = run.settle(jobs, final=True)
        troubles = run.troubles(totals[0]) | troubles
        return Estimate(totals, run.seconds, [self.warning(*each) for each in troubles.items()], run.watches, survey)

    def warning(self, number: int, reason: str) -> str:
        site = self.boundaries[number].instruction.site
        problem = f"The Greeks may be wrong. What this decision's jump adds to them cannot be estimated: {reason}"
        return describe(problem, site, "The value is right. pathwise=True leaves jumps out, without this warning.")

    def on_moving_boundaries(self, job: Job, survey: Survey) -> list[int]:
        """The boundaries on which paths sit, and off which the least change of the inputs moves them with a jump."""
        resting = [
            number
            for number, boundary in enumerate(self.boundaries)
            if boundary.role in (Role.JUMP, Role.CHOSEN) and survey.level[number].any()
        ]
        found = set()
        for sign in (1, -1) if resting else ():
            generator, arguments = np.random.default_rng(0), dict(job.arguments)
            for name in sorted(self.surveyor.recipe.inputs & arguments.keys()):
                numbers = np.asarray(arguments[name])
                nudge = sign * _NUDGE * generator.uniform(1, 2, numbers.shape) * np.where(numbers, numbers, 0.01)
                arguments[name] = numbers + nudge
            nudged = self.survey(replace(job, arguments=arguments))
            jumped = nudged.sound & (abs(nudged.values - survey.values) > 1e-3 * survey.scales).any(axis=1)
            found |= {number for number in resting if np.count_nonzero(jumped & survey.level[number]) >= 2}
        return sorted(found)


class _Run:
    def __init__(self, jumps: Jumps, survey: Survey, watches: Sequence[Watch], seconds: float) -> None:
        self.program, self.boundaries, self.survey = jumps.program, jumps.boundaries, survey
        self.watches, self.seconds = list(watches), seconds
        estimated = self.program.recipe.jumps
        self.tests = [number for number, each in enumerate(self.boundaries) if estimated and each.is_candidate]
        self.decisions = [number for number in self.tests if self.boundaries[number].role is Role.JUMP]
        # Unequal factors, so that the jumps of two outputs do not cancel in the evidence.
        self.scales = (1 + np.arange(self.program.outputs) * (math.sqrt(5) - 1) / 2 % 1) / survey.scales

    def launch(self, job: Job) -> Totals:
        if self.tests:
            windows = window_arguments(
                self.boundaries, [each.window for each in self.watches], self.program.recipe.real
            )
            job = replace(
                job, arguments={**job.arguments, **windows, SCALES: self.scales, RELATIVE: self.survey.relative}
            )
        totals = self.program.total(job)
        self.seconds += totals.seconds
        return totals

    def seen(self, totals: Totals, number: int) -> Seen:
        start = totals.launch.inputs.offset(EVIDENCE) + number * Evidence.SIZE
        return Seen(
            totals.means[start : start + Evidence.SIZE], totals.spreads[start : start + Evidence.SIZE], totals.paths
        )

    def members(self, number: int) -> list[int]:
        group = self.watches[number].window.group
        return [other for other, watch in enumerate(self.watches) if watch.window.group == group]

    def revise(self, totals: Totals, final: bool) -> bool:
        """Returns whether any window has changed."""
        changed: set[int] = set()
        for number in self.decisions:
            old = self.watches[number]
            new = old if number in changed else old.revised(self.seen(totals, number), self.program.recipe.real, final)
            self.watches[number] = new
            for other in self.members(number) if new.window != old.window else ():
                self.watches[other] = new
                changed.add(other)
        return bool(changed)

    def settle(self, jobs: Sequence[Job], final: bool) -> list[Totals]:
        while True:
            totals = [self.launch(job) for job in jobs]
            if not any(self.revise(each, final) for each in totals):
                return totals

    def rehearse(self, job: Job) -> None:
        """Find on a few paths what would cost a second run, and share the replays out among the decisions."""
        (totals,) = self.settle([job], final=False)
        for number in self.tests:
            group = [other for other in self.members(number) if other in self.tests]
            if number != group[0]:
                continue
            seen = [self.seen(totals, other) for other in group]
            near, window = sum(each.means[Evidence.NEAR] for each in seen), self.watches[number].window
            if number in self.decisions and all(each.fades for each in seen):
                # A narrow window costs next to nothing, and would still count a jump that the trial has missed.
                most = min(MOST_BLIND / window.blind_shares(self.program.recipe.real).min(), 4096)
                factor = 2.0 ** max(math.floor(math.log2(min(near / _FADING_SHARE, most))), 0)
                window, near = window.narrowed(factor), near / factor
            window = replace(window, weight=2.0 ** -round(math.log2(max(near, 1))))
            for other in self.members(number):
                self.watches[other] = replace(self.watches[other], window=window)

    def troubles(self, totals: Totals) -> dict[int, str]:
        found = {number: self.watches[number].trouble for number in self.decisions}
        # With a value that rests on a few paths or none, a boundary that no path came near is no proof of no jump.
        unsure = bool((totals.errors >= abs(totals.values) / 4).all())
        for number in self.decisions if totals.paths > 1 else ():
            seen, window = self.seen(totals, number), self.watches[number].window
            in_reach = (abs(self.survey.closest[number]) < 16 * max(window.below, window.above)).any()
            if seen.is_sparse or (unsure and in_reach and not seen.means[Evidence.NEAR]):
                found[number] = found[number] or FEW
        return {number: trouble for number, trouble in found.items() if trouble}
