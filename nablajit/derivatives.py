"""A run's Greeks and their errors, worked out from its batch sums, and the warning when those cannot be trusted."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arguments import Input, dotted
from .errors import warn
from .frontend.tracer import Path
from .ir.nodes import BATCHES
from .runtime.launch import Floats
from .runtime.totals import Totals

_MOST_KEPT_NUMBERS = 1 << 13
# Normal batch means give about 85 carriers. A Greek with no variance gives 1 to 10, however many paths there are.
_FEWEST_CARRIERS = 16
_FEWEST_SCRAMBLES = 6  # with Sobol points, even a plain call's error comes mostly from each batch's farthest path


class Derivatives:
    """See `Run.derivatives`. A small run's batch sums are kept, so that it pays only for the numbers that are read."""

    def __init__(self, totals: Totals, per_path: frozenset[str], certain: bool, sources: list[Input]) -> None:
        self.totals: Totals | None = totals
        self.per_path, self.certain, self.sources = per_path, certain, sources
        self.known: dict[tuple[Path, ...], Any] = {}
        self.judged = totals.paths <= BATCHES

    def __call__(self, error: int, *sources: Input) -> Floats:
        if self.totals and len(sources) == 1:
            numbers = self.totals.greek(sources[0].parameter, sources[0].size, self.per_path, bool(error))
            if error and not self.judged:
                self.judge(self.totals)
        else:
            numbers = self.known[tuple(source.path for source in sources)][error]
        return np.zeros_like(numbers) if error and self.certain else numbers

    def settle(self) -> None:
        """Do now whatever a run is large enough not to notice."""
        totals = self.totals
        assert totals
        if totals.paths >= _FEWEST_CARRIERS * BATCHES:
            self.judge(totals)
        if totals.launch.sums.size + totals.launch.inputs.numbers.size > _MOST_KEPT_NUMBERS:
            self.known |= {(each.path,): (self(0, each), self(1, each)) for each in self.sources}
            self.totals = None

    def judge(self, totals: Totals) -> None:
        self.judged, fewest = (
            True,
            min(_FEWEST_SCRAMBLES if totals.scrambled else _FEWEST_CARRIERS, totals.paths / BATCHES),
        )
        shared = [each for each in self.sources if each.parameter not in self.per_path]
        if names := [dotted(each.path) for each in shared if totals.carriers(each.parameter, each.size) < fewest]:
            warn(
                f"The error bars of the Greeks by {', '.join(names)} cannot be trusted: a few paths carry them.\n"
                "  If they come from a rare event, more paths will help. If a slope has no bound, as that of sqrt(v) "
                "where v reaches 0, they will not: use a smoother scheme, or a bump."
            )
