"""Launches a row as its populations: it has their logs filled, and then runs the payoff's own kernel on each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from ....errors import NumericalError
from ....frontend.inputs.structure import Resident
from ....ir import pools
from ....ir.interpreter import PathFailed
from ....ir.nodes import BATCHES, Space
from ....ir.pools import Pool
from ....passes.plan import Each
from ....passes.staging.totals import SHIFT, VALUES
from ...compiling.build import Build
from ...compiling.program import Program
from ...engine.failure import CheckFailure, Refusal
from ...engine.launcher import Launcher
from ...engine.many_rows import ManyRowsLauncher, can_launch_together
from ...engine.one_row import OneRowLauncher
from ...engine.request import OFFSET, Request, Rows, Table
from ...engine.sums import Sums
from ...launch import Arguments, Inputs, Launch
from ...target import Executable
from .flight import Flight
from .flights import Flights
from .manifest import Logs


def stream_of(first_path: int) -> int:
    return (first_path + 2**31) % 2**32 - 2**31


class PopulationLauncher(OneRowLauncher):
    """In the sums that it yields, population `j` is in batch `j % BATCHES`."""

    needs_all_paths = True

    def __init__(self, program: Program, known: tuple[Pool, ...]) -> None:
        super().__init__(program)
        self.pools = known
        self.wanting: dict[int, dict[str, int]] = {}  # by row: see `Logs`
        self.coarse: dict[int, set[str]] = {}  # likewise
        self.latest: Logs | None = None

    def executables(self, build: Build, request: Request) -> list[Executable]:
        return []

    def ranges(self, build: Build, request: Request, table: Table, row: int) -> Iterator[tuple[Request, Table]]:
        for flight, logs in self.filled(build, request, table, row):
            own = _table_for(flight, logs, table.row(row))
            for population in range(flight.populations):
                first_path = flight.first_path + population * flight.size
                yield _request_for(flight, request, first_path), Table(own.without(OFFSET).row(population))

    def filled(self, build: Build, request: Request, table: Table, row: int) -> Iterator[tuple[Flight, Logs]]:
        arguments = {**table.row(row), **build.capacities}
        first_path = request.first_path + int(arguments.pop(OFFSET, 0))
        flights = Flights(build, self.pools, request, arguments)
        planned = list(flights.plan(first_path))
        if request.courier is None:  # compiled here, before the clock starts
            flights.compile(self.program, planned)
        with closing(flights.results(planned)) as results:
            for flight in planned:
                started = time.perf_counter()
                try:
                    logs = next(results)
                except PathFailed as error:
                    if flight.logs is None:  # it failed on a worker, and what it had filled is needed here
                        with suppress(PathFailed):
                            flight.run(flights.parts)
                    raise _failure(row, error, build, flight) from None
                except NumericalError as error:
                    raise Refusal(row, error) from None
                finally:
                    self.seconds += time.perf_counter() - started
                self.wanting.setdefault(row, {}).update(logs.wanting)
                self.coarse.setdefault(row, set()).update(logs.coarse)
                self.latest = logs
                yield flight, logs

    def launch_row(
        self, build: Build, executables: list[Executable], request: Request, table: Table, rows: Rows, done: int
    ) -> Sums:
        row = rows[done]
        arguments = table.without(OFFSET).row(row)
        totals = _Totals(self, build, request, arguments)
        for flight, logs in self.filled(build, request, table, row):
            try:
                for sums in self.launch_populations(build, request, flight, _table_for(flight, logs, arguments)):
                    totals.add(sums)
            except CheckFailure as failure:
                failure.row = row
                raise
            if request.progress:
                request.progress(done * request.paths + totals.paths, len(rows) * request.paths)
        return totals.sums()

    def launch_populations(self, build: Build, request: Request, flight: Flight, table: Table) -> list[Sums]:
        own = replace(_request_for(flight, request, flight.first_path), table=table)
        if flight.populations > 1 and can_launch_together(build, own, table):
            try:
                return self.launch_by(ManyRowsLauncher(self.program), build, own)
            except CheckFailure as failure:  # they run again one by one, which finds the path
                if failure.error.check.fault and failure.error.check.fault.capacity:
                    raise
        return self.launch_by(OneRowLauncher(self.program), build, own)

    def launch_by(self, launcher: Launcher, build: Build, request: Request) -> list[Sums]:
        table = request.table
        launcher.meanwhile = self.meanwhile
        try:
            return [
                sums for _, sums in launcher.launch(launcher.adapt(build, table), request, table, range(table.rows))
            ]
        finally:
            self.seconds += launcher.seconds


def _request_for(flight: Flight, request: Request, first_path: int) -> Request:
    return Request(request.table, request.seed, first_path, flight.size, request.threads, None, request.courier)


def _table_for(flight: Flight, logs: Logs, arguments: Arguments) -> Table:
    """A row for each population."""
    count = flight.populations
    own = logs.of(slice(None))
    columns = {name: np.asarray(own.pop(name)) for name in (pools.RESULTS, pools.SLOPES)}
    columns |= {name: Resident.of(columns[name], "", home) for name, home in logs.homes.items()}
    columns[OFFSET] = np.arange(count, dtype=np.uint64) * np.uint64(flight.size)
    columns[pools.STREAM] = np.array([stream_of(flight.first_path + each * flight.size) for each in range(count)])
    if SHIFT in arguments:
        columns[SHIFT] = np.tile(arguments[SHIFT], (count, 1))
    return Table({name: each for name, each in {**arguments, **own}.items() if name not in columns}, columns, count)


def _failure(row: int, error: PathFailed, build: Build, flight: Flight) -> CheckFailure:
    """The same failure in the payoff's own kernel, which meets it before it needs more of the logs."""
    assert flight.logs
    path = flight.path_of(error.path)
    population = error.path % flight.populations
    first_path = flight.first_path + population * flight.size
    arguments = {**flight.arguments, **flight.logs.of(population), pools.STREAM: stream_of(first_path)}
    inputs = Inputs(build.layout, arguments)
    sums, outputs = np.zeros((inputs.sizes[Space.SUM], BATCHES)), np.zeros(inputs.sizes[Space.OUTPUT])
    launch = Launch(inputs, sums, outputs, flight.seed, first_path, flight.size)
    each = Each.PATH if flight.is_set_up else Each.ROW
    return CheckFailure(row, PathFailed(error.check, path), each, build, arguments, launch)


class _Totals:
    """Puts the sums of a row's populations together."""

    def __init__(self, launcher: OneRowLauncher, build: Build, request: Request, arguments: Arguments) -> None:
        inputs = Inputs(build.layout, {**arguments, **build.capacities}, ())
        self.slots = replace(launcher.slots_of(build, inputs), stratified=True, population=request.population or 0)
        self.is_sampling = build.recipe.sampling
        self.shift = arguments[SHIFT][None] if SHIFT in arguments else None
        self.batches = np.zeros((1, inputs.sizes[Space.SUM], BATCHES))
        self.squared_errors = np.zeros(inputs.sizes[Space.SUM])
        self.outputs = [np.zeros(0 if self.is_sampling else inputs.sizes[Space.OUTPUT])]
        self.paths = self.populations = 0
        # What a feature sums is judged path by path, as it would be in any run.
        self.by_paths = [name for name in self.slots.sums if name not in (VALUES, *self.slots.derivatives)]

    @np.errstate(all="ignore")
    def add(self, part: Sums) -> None:
        count = len(part.means)
        batches = (self.populations + np.arange(count)) % BATCHES
        for name, span in part.slots.sums.items():
            self.batches[0, self.slots.sums[name]][:, batches] += part.means[:, span].T * part.paths
            if name in self.by_paths:
                self.squared_errors[self.slots.sums[name]] += np.square(part.errors[:, span] * part.paths).sum(axis=0)
        if self.is_sampling:
            self.outputs.append(part.outputs.ravel())
        elif part.outputs.size:
            self.outputs[0] += part.outputs.sum(axis=0)
        self.populations += count
        self.paths += count * part.paths

    def sums(self) -> Sums:
        sums = Sums.of_batches(self.slots, self.paths, 0, self.batches, self.shift, np.concatenate(self.outputs)[None])
        for span in (self.slots.sums[name] for name in self.by_paths):
            sums.errors[0, span] = np.sqrt(self.squared_errors[span]) / self.paths
        return sums
