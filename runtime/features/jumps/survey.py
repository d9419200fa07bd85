"""A few paths on the host, in fp64, from which a run learns the scales of its payoff."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....ir.nodes import Function
from ....ir.pools import pools_of
from ....lazy import lazy
from ....passes.optimise.simplify import simplify
from ....passes.plan import Draft
from ...compiling.program import Program
from ...engine.hooks import Feature
from ...engine.request import Request, Table
from ...launch import Arguments, Flags, Floats
from ..probes.host import host_program, sample_on_host
from .barriers.extremes import use_extremes
from .boundaries import Boundary, Kind, Traits, find_boundaries, traits_of
from .buffers import RELATIVE
from .guards import guard_tests_of_fits
from .rounding.rewrite import leave_out_roundings
from .survey_rewrite import FIELDS, add_survey

_PATHS = 2048  # enough to place a window within a few percent, and to meet an event of one in 700 three times
# A line tests levels of mixed sizes if its variable spans this ratio on more than this share of the paths.
_MIXED_RATIO = 3
_MIXED_SHARE = 1 / 4
_LEAST_SPREAD = 1e-9  # of an output's size. A smaller one may be rounding.


@dataclass(frozen=True)
class Surveying(Feature):
    """Makes a path report on the boundaries that `inputs` move."""

    name = "jumps"
    inputs: frozenset[str]
    fine: frozenset[int]  # see `leave_out_roundings`

    def before_split(self, whole: Function, draft: Draft) -> Function:
        prepared, boundaries = self.prepared(whole, draft)
        draft.notes["boundaries"] = traits_of(boundaries)
        return simplify(add_survey(prepared, boundaries))

    def prepared(self, whole: Function, draft: Draft) -> tuple[Function, list[Boundary]]:
        """The payoff in the form whose jumps are estimated, and its boundaries. The survey and the run share both."""

        def prepare() -> tuple[Function, list[Boundary]]:
            made = use_extremes(leave_out_roundings(whole, self.inputs, self.fine), self.inputs)
            made = guard_tests_of_fits(made)
            return made, find_boundaries(made, self.inputs)

        return draft.keep((self, whole), prepare)


class Survey:
    """What `survey_rewrite.py` reports. Each of its `FIELDS` is an array of [boundary, path]."""

    def __init__(self, samples: Floats, outputs: int, relative: Flags, has_means: bool = False) -> None:
        """`has_means` says that an output may be one that all the paths of a population share."""
        self.has_means = has_means
        self.relative = relative
        self.values = samples[:, :outputs]
        self.sound = samples[:, outputs] == 1
        samples[np.flatnonzero(~self.sound), outputs + 1 :] = np.nan
        fields = samples[:, outputs + 1 :].reshape(len(samples), len(relative), len(FIELDS)).T
        self.first, self.closest, self.variable, self.magnitude, self.move, self.spacing, *others = fields
        self.least, self.most, on, level = others
        self.on = on == 1
        self.level = level == 1

    @lazy
    def scales(self) -> Floats:
        """A typical spread for each output."""
        values = self.values[self.sound] if self.sound.any() else np.zeros((1, self.values.shape[1]))
        spreads = abs(values - values.mean(axis=0)).mean(axis=0) + _LEAST_SPREAD * abs(values).max(axis=0)
        if self.has_means:
            spreads = np.where((values == values[0]).all(axis=0), abs(values[0]), spreads)
        return np.where(spreads > 0, spreads, 1.0)


class Surveyor:
    """Takes surveys for one request."""

    def __init__(self, program: Program, surveying: Surveying, request: Request) -> None:
        self.program = host_program(program, surveying)
        self.real = program.recipe.real  # of the run that its surveys are for
        self.inputs = surveying.inputs
        self.request = request
        self.boundaries = boundaries_of(self.program)
        self.seconds = 0.0

    def survey(self, arguments: Arguments) -> Survey:
        boundaries = self.boundaries
        survey = self.run(Table(arguments), _PATHS, np.zeros(len(boundaries), bool))
        # One line that tests assets of very different prices needs a window in proportion to each.
        positive = (survey.least > 0).any(axis=1) & ~(survey.least <= 0).any(axis=1)
        spanning = (survey.most / _MIXED_RATIO > survey.least).sum(axis=1)
        mixed = spanning > _MIXED_SHARE * (survey.least > 0).sum(axis=1)
        shifting = [each.shifts and each.scalable and each.is_candidate for each in boundaries]
        if (positive & mixed)[shifting].any():
            return self.run(Table(arguments), _PATHS, positive & np.array([each.scalable for each in boundaries]))
        return survey

    def run(self, table: Table, paths: int, relative: Flags) -> Survey:
        """Survey every row of a table. The paths of one row follow those of the last."""
        outcome = sample_on_host(self.program, self.request, table.with_shared({RELATIVE: relative}), paths)
        self.seconds += outcome.seconds
        samples = outcome.sums.samples()
        blueprint = self.program.blueprint
        has_means = bool(pools_of(blueprint.traced))
        return Survey(samples.reshape(-1, samples.shape[2]), blueprint.outputs, relative, has_means)


def boundaries_of(surveying: Program) -> list[Traits]:
    return [Traits(Kind(kind), *others) for kind, *others in surveying.build().outline.notes["boundaries"]]
