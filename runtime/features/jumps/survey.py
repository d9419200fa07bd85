"""A few paths on the host, in fp64, from which a call learns the scales of its payoff."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine.program import Job, Program
from ...launch import Floats
from .rewrite import RELATIVE
from .survey_rewrite import FIELDS

_PATHS, _SEED = 2048, 0x6A756D70


class Survey:
    """What `passes/survey.py` reports. Each of its `FIELDS` is an array of [boundary, path].

    It runs the same paths for every call, unless the payoff reads `own_paths` by their number.
    """

    def __init__(self, surveyor: Program, own_paths: bool, job: Job) -> None:
        build = surveyor.build()
        surveyor.executables(build, job := replace(job, executor=None))  # compiled before the clock starts
        self.started, self.outputs, boundaries = time.perf_counter(), surveyor.outputs, build.plan.boundaries
        fixed = replace(job, seed=_SEED, first_path=0, paths=_PATHS, progress=None)
        job = replace(job, paths=min(job.paths, _PATHS)) if own_paths else fixed
        self.run(surveyor, job, np.zeros(len(boundaries), bool))
        # One line that tests assets of very different prices needs a window in proportion to each.
        positive = (self.least > 0).any(axis=1) & ~(self.least <= 0).any(axis=1)
        mixed = (self.most / 3 > self.least).sum(axis=1) > (self.least > 0).sum(axis=1) / 4
        shifting = [each.shifts and each.scalable and each.is_candidate for each in boundaries]
        if (positive & mixed)[shifting].any():
            self.run(surveyor, job, positive & np.array([each.scalable for each in boundaries]))

    def run(self, surveyor: Program, job: Job, relative: Any) -> None:
        rows, outputs = surveyor.sample(replace(job, arguments={**job.arguments, RELATIVE: relative})), self.outputs
        self.relative, self.sound, self.values = relative, rows[:, outputs] == 1, rows[:, :outputs]
        fields = np.where(self.sound, rows[:, outputs + 1 :].T, np.nan)
        fields = fields.reshape(len(relative), len(FIELDS), len(rows)).transpose(1, 0, 2).copy()
        self.first, self.closest, self.variable, self.move, self.spacing, self.least, self.most, on, level = fields
        self.on, self.level = on == 1, level == 1

    @property
    def scales(self) -> Floats:
        """A typical spread for each output."""
        values = self.values[self.sound] if self.sound.any() else np.zeros((1, self.values.shape[1]))
        spreads = abs(values - values.mean(axis=0)).mean(axis=0) + 1e-9 * abs(values).max(axis=0)
        return np.where(spreads > 0, spreads, 1.0)
