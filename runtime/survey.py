"""A few paths on the host, in fp64, from which a call learns the scales of its payoff."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from ..passes.survey import FIELDS
from .launch import Floats
from .program import Job, Program

_PATHS, _SEED = 2048, 0x6A756D70


class Survey:
    """What `passes/survey.py` reports. Each of its `FIELDS` is an array of [boundary, path].

    It runs the same paths for every call, unless the payoff reads `own_paths` by their number.
    """

    def __init__(self, surveyor: Program, own_paths: bool, job: Job) -> None:
        surveyor.build().executables  # noqa: B018  (compiled before the clock starts)
        self.started, outputs = time.perf_counter(), surveyor.outputs
        fixed = replace(job, seed=_SEED, first_path=0, paths=_PATHS)
        rows = surveyor.sample(replace(job, paths=min(job.paths, _PATHS)) if own_paths else fixed)
        self.sound, self.values = rows[:, outputs] == 1, rows[:, :outputs]
        fields = np.where(self.sound, rows[:, outputs + 1 :].T, np.nan)
        fields = fields.reshape(len(fields) // len(FIELDS), len(FIELDS), len(rows)).transpose(1, 0, 2).copy()
        self.first, self.closest, self.variable, self.move, on, level = fields
        self.on, self.level = on == 1, level == 1

    @property
    def scales(self) -> Floats:
        """A typical spread for each output."""
        values = self.values[self.sound] if self.sound.any() else np.zeros((1, self.values.shape[1]))
        spreads = abs(values - values.mean(axis=0)).mean(axis=0) + 1e-9 * abs(values).max(axis=0)
        return np.where(spreads > 0, spreads, 1.0)
