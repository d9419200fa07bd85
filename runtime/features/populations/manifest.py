"""What a flight is given, and the logs that it gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event

import numpy as np

from ....ir import pools
from ....ir.nodes import BATCHES
from ....ir.pools import Pool
from ....passes.autodiff.adjoint import derivative_name
from ....passes.plan import Extent
from ...launch import Arguments, Floats


def by_name(known: Sequence[Pool]) -> dict[str, Pool]:
    """Each pool by its own name, and by that of its adjoint."""
    return {name: each for each in known for name in (each.name, derivative_name(each.name))}


@dataclass
class Logs:
    results: Floats  # as [entry, population]
    slopes: Floats  # as [entry, output, population]
    filled: int = 0
    wanting: dict[str, int] = field(default_factory=dict)  # the pools that had too few paths, and how many they need
    coarse: set[str] = field(default_factory=set)  # the regressions whose basis cannot follow their target
    homes: dict[str, object] = field(default_factory=dict)  # by name, for the logs that are still on the device too

    def of(self, population: int | slice) -> dict[str, Floats | int]:
        """The arguments with which the payoff's kernel reads one population's logs, or a column for each of several."""
        entries = max(self.filled, 1)
        results = self.results[:entries].T[population]
        slopes = np.moveaxis(self.slopes[:entries], 2, 0)[population].reshape(*results.shape[:-1], -1)
        sizes = {pools.RESULTS_SIZE: entries, pools.SLOPES_SIZE: slopes.shape[-1]}
        return {pools.RESULTS: results, pools.SLOPES: slopes, **sizes}


@dataclass
class Manifest:
    """A flight needs nothing from the others, so any machine can run it. `logs` holds what a failed run had filled."""

    arguments: Arguments
    known: Sequence[Pool]
    meeting: Sequence[str]  # the names of the pools, by the numbers that the kernel reports
    ahead: Sequence[Sequence[int]]  # by piece, the numbers of the pools at which a launch from there may stop
    starts: Sequence[int]  # the pieces at which a launch can start
    integers: int  # that its paths share
    state: Mapping[str, Extent]
    outputs: int  # that have slopes
    seed: int
    first_path: int
    populations: int
    size: int
    threads: int | None
    is_examined: bool  # whether the regressions of its first population are tested for their fit
    stopping: Event | None = None
    logs: Logs | None = None
    is_set_up: bool = False
    is_here: bool = False  # whether the process that runs it will also run the payoff's own kernel
    spare: list[Floats] = field(default_factory=list)  # the state of earlier flights, since fresh pages are slow

    @property
    def paths(self) -> int:
        return -(-self.populations * self.size // BATCHES) * BATCHES

    @property
    def bytes_sent(self) -> int:
        return sum(np.size(each) * 8 for each in self.arguments.values())

    def path_of(self, position: int) -> int:
        """The number of the payoff's path that one of a launch has run."""
        member, population = divmod(position, self.populations)
        return self.first_path + population * self.size + min(member, self.size - 1)
