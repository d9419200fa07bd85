"""The Greeks and gammas of a table's rows, and the warning when their error bars cannot be trusted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import listed, warn
from ..frontend.tracer import Path
from ..ir.nodes import BATCHES
from ..runtime.engine.hooks import Warnings
from ..runtime.engine.residuals import merged
from ..runtime.engine.sums import Sums
from ..runtime.launch import Floats
from .arguments import Input, dotted
from .residuals import VALUE, Key, Residuals

_MOST_KEPT_NUMBERS = 1 << 18
_NAMED_INPUTS = 8
# Normal batch means give about 85 carriers. A Greek with no variance gives 1 to 10, however many paths there are.
_FEWEST_CARRIERS = 16
_FEWEST_STRATIFIED = 6  # with Sobol points, even a plain call's error comes mostly from each batch's farthest path


def is_judged_at_once(paths: int) -> bool:
    """Whether to warn of error bars in the call. A smaller run would notice the cost, so it waits until one is read."""
    return paths >= _FEWEST_CARRIERS * BATCHES


def _distrust(names: Sequence[str]) -> str:
    return (
        f"The error bars of the Greeks by {', '.join(names)} cannot be trusted: a few paths carry them.\n"
        "  If they come from a rare event, more paths will help. If a slope has no bound, as that of sqrt(v) "
        "where v reaches 0, they will not: use a smoother scheme, or a bump."
    )


def _incomplete(paths: Sequence[Path]) -> str:
    return (
        f"The Greeks by {listed(map(dotted, paths), _NAMED_INPUTS)} are incomplete: a result that went into "
        "them depends on such an input, but has no Greek for it, which counts as 0.\n"
        "  Give every call the same greeks=. To hold a result fixed, use its .value."
    )


class Derivatives:
    """Works out numbers from a run's sums as they are asked for. Each is [row, output * element of each input]."""

    def __init__(self, sums: Sums, sources: list[Input], is_certain: bool, kept_batches: int) -> None:
        self.sums = sums
        self.sources = sources
        self.is_certain = is_certain
        self.kept_batches = kept_batches
        self.gammas: dict[Key, Floats] = {}  # the estimates, their errors, and then their residuals

    def numbers(self, error: bool, *sources: Input) -> Floats:
        if len(sources) == 1:
            numbers = self.sums.greek(sources[0].parameter, sources[0].size, error, sources[0].start)
        else:
            numbers = self.gammas[tuple(source.path for source in sources)][int(error)]
        return np.zeros_like(numbers) if error and self.is_certain else numbers

    def every_number(self) -> dict[Key, tuple[Floats, Floats]]:
        greeks: dict[Key, tuple[Floats, Floats]] = {
            (each.path,): (self.numbers(False, each), self.numbers(True, each)) for each in self.sources
        }
        gammas = {
            key: (both[0], np.zeros_like(both[1]) if self.is_certain else both[1]) for key, both in self.gammas.items()
        }
        return {**greeks, **gammas}

    def residuals(self) -> Residuals:
        sums = self.sums
        kept = self.kept_batches if sums.batches is None or self.gammas or not self.is_worth_keeping else BATCHES
        if self.is_certain:
            return Residuals(np.zeros(kept, bool), {}, set())
        every = sums.residuals(kept)
        known: dict[Key, Floats] = {VALUE: every[..., sums.slots.greek_slots :]}
        for each in self.sources:
            if (own := sums.greek_residuals(every, each.parameter, each.size, each.start)) is not None:
                known[each.path,] = own
        by_path = {each.path for each in self.sources if sums.is_by_path(each.parameter)}
        known |= {key: layers[2:] for key, layers in self.gammas.items() if key[-1] not in by_path}
        return Residuals(merged(sums.batch_sizes[0], kept) > 0, known, by_path)

    def doubts(self) -> Warnings:
        sums = self.sums
        # With one path or population in each batch, or none, there is nothing to judge by.
        if sums.paths <= BATCHES * (sums.slots.population or 1):
            return {}
        fewest = min(_FEWEST_STRATIFIED if sums.slots.stratified else _FEWEST_CARRIERS, sums.paths / BATCHES)
        names: defaultdict[int, list[str]] = defaultdict(list)
        # The records of a list are judged together, and the first stands for them.
        for source in list({each.parameter: each for each in self.sources[::-1]}.values())[::-1]:
            for row in np.flatnonzero(sums.carriers(source.parameter) < fewest).tolist():
                names[row].append(dotted(source.path))
        doubts: Warnings = {}
        for row in sorted(names):
            doubts.setdefault(_distrust(names[row]), []).append(row)
        return doubts

    @property
    def is_worth_keeping(self) -> bool:
        """Whether a result should hold these sums, and so pay only for the numbers that are read."""
        return self.sums.batches is not None and self.sums.batches.size + self.sums.outputs.size <= _MOST_KEPT_NUMBERS


@dataclass
class Numbers:
    """A result's derivatives, all worked out. The `doubts` are warnings that wait until an error bar is read."""

    numbers: dict[Key, tuple[Floats, Floats]]
    doubts: list[str]
    residuals: Residuals | None  # a result that was stored in format 1 has none
    incomplete: Sequence[Path] = ()  # the inputs whose Greeks lack the part of one of the results that were combined
    has_been_read: bool = False

    def __call__(self, error: bool, *sources: Input) -> Floats:
        if self.incomplete and not self.has_been_read:  # no sooner, since often only the value is wanted
            warn(_incomplete(self.incomplete))
        self.has_been_read = True
        while error and self.doubts:
            warn(self.doubts.pop(0))
        return self.numbers[tuple(source.path for source in sources)][int(error)]

    def one(self, error: bool, source: Input, output: int) -> float:
        return self(error, source).item(output)

    def settled(self) -> Numbers:
        return self


class PendingNumbers:
    """Stands for the `Numbers` of a small call, until an error bar is read."""

    found: Numbers | None = None

    def __init__(self, derivatives: Derivatives, is_judged: bool) -> None:
        self.derivatives = derivatives
        self.is_judged = is_judged

    def __call__(self, error: bool, *sources: Input) -> Floats:
        return self.settled()(error, *sources) if error else self.derivatives.numbers(error, *sources)

    def one(self, error: bool, source: Input, output: int) -> float:
        """One output's Greek by a number, or its error."""
        sums = self.derivatives.sums
        if not error and sums.few_means and source.start is None and (span := sums.slots.of_greek(source.parameter)):
            return float(sums.few_means[span.start + output])
        return self(error, source).item(output)

    def settled(self) -> Numbers:
        if self.found is None:
            derivatives = self.derivatives
            doubts = [] if self.is_judged else [*derivatives.doubts()]
            self.found = Numbers(derivatives.every_number(), doubts, derivatives.residuals())
        return self.found
