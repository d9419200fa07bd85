"""Decides which doubts a run calls for. Most payoffs have none, and pay only for looking that up."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ....ir.nodes import BATCHES
from ....ir.site import Site
from ....passes.analysis.stopping import find_stopping
from ....passes.autodiff.weighting import WEIGHTS
from ...compiling.program import Program
from ...engine.failure import Failure
from ...engine.hooks import Warnings, features_of
from ...engine.request import Request
from ...engine.run import Outcome, run
from .horizons import find_horizons, horizon_warning
from .ramps import RampFinder
from .solver_rewrite import find_suspects


class Examination:
    """What a program's payoff has that may need a look."""

    has_probed = False

    def __init__(self, program: Program) -> None:
        self.has_suspects, self.grids, self.stops, self.horizons = program.blueprint.remember(
            lambda: _find(program), "doubts", program.recipe.inputs
        )
        self.is_routine = bool(self.has_suspects or self.grids or self.horizons)  # for every run

    def run_with_foresight(self, program: Program, request: Request) -> Outcome:
        """Run a payoff that `stops`. Its probe needs no sums, and so can run while a GPU is busy."""
        from .foresight import unequal_ways

        probe = cache(partial(unequal_ways, program, request))

        def try_probe() -> None:
            with suppress(Failure):  # the run will meet it too, or else the call below
                probe()

        # The first time, the launch's clock would count the time to compile the probe.
        outcome = run(program, replace(request, meanwhile=[try_probe]) if self.has_probed else request)
        outcome.warnings |= probe()
        self.has_probed = True
        return outcome

    def warnings(self, request: Request, outcome: Outcome, labels: Callable[[], Mapping[str, str]]) -> Warnings:
        """`labels` gives the user's name for each parameter."""
        # In a very small run, it is no surprise that no path pays.
        is_flat = outcome.sums.is_flat & (request.paths > BATCHES)
        if request.table.has(WEIGHTS):  # nor that a sum is flat whose weights are all 0
            is_flat &= request.table.column(WEIGHTS).any(axis=1, keepdims=True)
        if not self.is_routine and not is_flat.any():
            return {}
        from ..jumps.feature import Jumps  # these are slow to import
        from .solvers import Solvers
        from .unseen import steep_ramps, unpaid_options

        program = outcome.program
        for feature in program.blueprint.features:
            request = replace(request, table=outcome.monitors[feature].supply(request.table))  # type: ignore[index]
        found = steep_ramps(program, request, self.grids)
        found |= {horizon_warning(labels()[name], site): [*range(request.table.rows)] for name, site in self.horizons}
        if np.any(is_flat):
            found |= unpaid_options(program, request, is_flat)
        if self.has_suspects:
            fine = next((each.fine for each in features_of(program) if isinstance(each, Jumps)), frozenset[int]())
            found |= Solvers(program, request, fine).warnings(labels())
        return found


def _find(program: Program) -> tuple[bool, list[str | None], bool, list[tuple[str, Site | None]]]:
    function = program.blueprint.simplified
    inputs = program.recipe.inputs
    grids = [each.grid for each in RampFinder(function, inputs).ramps()]
    return bool(find_suspects(function, inputs)), grids, bool(find_stopping(function)), find_horizons(function, inputs)
