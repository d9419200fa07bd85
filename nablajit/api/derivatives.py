"""A run's Greeks and their errors, worked out from its batch sums, and the warning when those cannot be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import warn
from ..frontend.tracer import Path
from ..ir.nodes import BATCHES
from ..runtime.engine.totals import Totals
from ..runtime.launch import Floats
from .arguments import Input, dotted

_MOST_KEPT_NUMBERS = 1 << 13
# Normal batch means give about 85 carriers. A Greek with no variance gives 1 to 10, however many paths there are.
_FEWEST_CARRIERS = 16
_FEWEST_SCRAMBLES = 6  # with Sobol points, even a plain call's error comes mostly from each batch's farthest path


def fewest_carriers(paths: int, scrambled: bool) -> float:
    """With one path in each batch, or none, there is nothing to judge by."""
    return min(_FEWEST_SCRAMBLES if scrambled else _FEWEST_CARRIERS, paths / BATCHES) if paths > BATCHES else 0


def is_judged_at_once(paths: int) -> bool:
    """A smaller run would notice the cost, so it waits until an error bar is read."""
    return paths >= _FEWEST_CARRIERS * BATCHES


def distrust(names: Sequence[str]) -> str:
    return (
        f"The error bars of the Greeks by {', '.join(names)} cannot be trusted: a few paths carry them.\n"
        "  If they come from a rare event, more paths will help. If a slope has no bound, as that of sqrt(v) "
        "where v reaches 0, they will not: use a smoother scheme, or a bump."
    )


@dataclass
class Known:
    """See `Run.derivatives`. The `doubts` are warnings that wait until an error bar is read."""

    numbers: dict[tuple[Path, ...], Any]
    doubts: list[str]

    def __call__(self, error: int, *sources: Input) -> Floats:
        while error and self.doubts:
            warn(self.doubts.pop(0))
        return self.numbers[tuple(source.path for source in sources)][error]  # type: ignore[no-any-return]

    def settled(self) -> Known:
        return self


class Derivatives:
    """See `Run.derivatives`. A small run's batch sums are kept, so that it pays only for the numbers that are read."""

    def __init__(self, totals: Totals, per_path: frozenset[str], certain: bool, sources: list[Input]) -> None:
        self.totals, self.per_path, self.certain, self.sources = totals, per_path, certain, sources
        self.known: dict[tuple[Path, ...], Any] = {}
        self.doubts: list[str] | None = None  # until it is judged

    def __call__(self, error: int, *sources: Input) -> Floats:
        while error and self.judged():
            warn(self.judged().pop(0))
        return self.numbers(error, *sources)

    def numbers(self, error: int, *sources: Input) -> Floats:
        if len(sources) == 1:
            numbers = self.totals.greek(sources[0].parameter, sources[0].size, self.per_path, bool(error))
        else:
            numbers = self.known[tuple(source.path for source in sources)][error]
        return np.zeros_like(numbers) if error and self.certain else numbers

    def settled(self) -> Known:
        """With every number worked out, and no batch sums."""
        numbers = {
            key: (each[0], np.zeros_like(each[1]) if self.certain else each[1]) for key, each in self.known.items()
        }
        numbers |= {(each.path,): (self.numbers(0, each), self.numbers(1, each)) for each in self.sources}
        return Known(numbers, list(self.judged()))

    @property
    def is_large(self) -> bool:
        return self.totals.launch.sums.size + self.totals.launch.inputs.numbers.size > _MOST_KEPT_NUMBERS

    def judged(self) -> list[str]:
        if self.doubts is None:
            totals, fewest = self.totals, fewest_carriers(self.totals.paths, self.totals.scrambled)
            shared = [each for each in self.sources if fewest and each.parameter not in self.per_path]
            names = [dotted(each.path) for each in shared if totals.carriers(each.parameter, each.size) < fewest]
            self.doubts = [distrust(names)] if names else []
        return self.doubts
