"""What the engine's two ways of launching rows have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from ...ir.nodes import Buffer, Role
from ..compiling.build import Build, Part
from ..compiling.program import Program
from ..distributed.task import Task
from ..launch import Floats
from .hooks import Monitor, features_of
from .request import Request, Rows, Table
from .sums import Slots, Sums

# From tasks to the results of `Task.run`, in order.
TaskRunner: TypeAlias = Callable[[Iterable[Task]], Generator[tuple[Floats, Floats], None, None]]


class Launcher(ABC):
    """Launches rows once. Whether to launch them again is for the engine to say."""

    # Whether a row's paths depend on each other, so that a run of fewer shows nothing. Its rows run in order.
    needs_all_paths = False
    meanwhile: Sequence[Callable[[], object]] = ()  # see `Launch.meanwhile`

    def __init__(self, program: Program) -> None:
        self.program = program
        self.seconds = 0.0  # without the time to compile

    @abstractmethod
    def adapt(self, build: Build, table: Table) -> Build:
        """The build that this launcher runs in place of one for a single row."""

    @abstractmethod
    def launch(self, build: Build, request: Request, table: Table, rows: Rows) -> Iterator[tuple[Rows, Sums]]:
        """Run some whole groups of rows, and yield their sums piece by piece. A check raises a `CheckFailure`."""

    def ranges(self, build: Build, request: Request, table: Table, row: int) -> Iterator[tuple[Request, Table]]:
        """A row's paths as ranges that a plain launch can run, each with its table of one row."""
        yield request, table.take([row])

    def slots(self, sums: dict[Buffer, slice], own: dict[Buffer, slice]) -> Slots:
        return Slots(
            {buffer.name: span for buffer, span in sums.items()},
            [buffer.name for buffer in sums if buffer.role is Role.DERIVATIVE],
            {buffer.name: span for buffer, span in own.items()},
            self.program.blueprint.outputs,
            any(feature.stratifies for feature in features_of(self.program)),
        )

    def on_workers(self, build: Build, parts: Sequence[Part], request: Request) -> TaskRunner:
        from ..distributed.parcel import Parcel  # few calls need these
        from ..distributed.workers import run_on_workers

        assert request.courier
        parcel = build.blueprint.keep((Parcel, build), Parcel, parts)
        return partial(run_on_workers, request.courier, parcel)


class LaunchingMonitor(Monitor, ABC):
    """The monitor of a feature whose rows need a launcher of its own."""

    @abstractmethod
    def make_launcher(self, program: Program) -> Launcher: ...
