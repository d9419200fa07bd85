"""The engine: it launches a request's rows, and launches some again, until every row's sums can stand.

Each choice here follows from the request alone, so the same request always gives the same bits.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ...errors import InternalError
from ...ir.nodes import BATCHES
from ...passes.plan import Each
from ..compiling.build import Build
from ..compiling.program import Program
from .failure import CheckFailure, Failure, Refusal, standing_for
from .hooks import Feature, Monitor, Warnings, features_of
from .launcher import Launcher, LaunchingMonitor
from .many_rows import ManyRowsLauncher, can_launch_together
from .numerics import Numerics
from .one_row import OneRowLauncher
from .request import Request, Rows, Table
from .sums import Sums
from .table_sizes import with_lengths

_MOST_SAMPLES = 1 << 31


@dataclass(slots=True)
class Outcome:
    sums: Sums
    seconds: float  # without the time to compile
    warnings: Warnings
    monitors: dict[Feature, Monitor]
    program: Program  # with its features adapted
    build: Build  # the last that ran
    launcher: Launcher

    def bequest(self, rows: Rows) -> dict[object, object]:
        """The `Request.inherited` of a run in which each row is a small move of one of these `rows`."""
        return {feature: monitor.bequest(rows) for feature, monitor in self.monitors.items()}


def run(program: Program, request: Request) -> Outcome:
    """Run every row of a request. If any fails, raise the `Failure` of the first."""
    if program.recipe.sampling and (size := request.paths * program.blueprint.outputs) > _MOST_SAMPLES:
        raise ValueError(
            f".sample() returns up to {_MOST_SAMPLES:,} numbers, and this asks for {size:,}."
            " Take the paths in ranges, with first_path=."
        )
    if request.courier is None:  # a worker checks its own
        program.require_device()
    monitors: dict[Feature, Monitor] = {}
    for feature in features_of(program) if program.features else ():
        supplied = replace(request, table=_supplied(request.table, monitors.values()))
        adapted = feature.adapted(program, supplied)
        program = program.with_feature(feature, adapted)
        monitors[adapted] = adapted.start(program, supplied)
    loop = _RetryLoop(program, request, list(monitors.values()))
    sums = loop.finish()
    seconds = loop.launcher.seconds
    warnings: Warnings = {}
    for monitor in monitors.values():
        warnings |= monitor.warnings(sums)
        seconds += monitor.seconds
    return Outcome(sums, seconds, warnings, monitors, program, loop.build, loop.launcher)


def _supplied(table: Table, monitors: Iterable[Monitor]) -> Table:
    for monitor in monitors:
        table = monitor.supply(table)
    return table


class _RetryLoop:
    build: Build
    sums: Sums | None = None
    failure: Failure | None = None  # of the first row, and in it the first path, that is known to fail
    without_tables = False

    def __init__(self, program: Program, request: Request, monitors: Sequence[Monitor]) -> None:
        self.program = program
        self.request = request
        self.launching = request  # it has fewer paths in a trial, and in the search for the first path that fails
        self.numerics = Numerics(program, request.table.rows)
        self.monitors = monitors
        self.checkpoints = program.recipe.checkpoints
        self.is_reviewed = request.reviewed and not program.recipe.sampling
        self.launched: list[int] = []  # since the last review
        self.unjudged: list[int] = []  # since the monitors last saw them
        self.emptied: set[Build] = set()
        self.launcher = self.choose_launcher()
        if monitors or request.meanwhile:
            self.launcher.meanwhile = [*(each.meanwhile for each in monitors), *request.meanwhile]

    @property
    def is_alone(self) -> bool:
        """Whether a failure is that of the first row that fails, and holds its launch."""
        if self.launcher.needs_all_paths:
            return True
        return self.request.table.rows == 1 and not isinstance(self.launcher, ManyRowsLauncher)

    def choose_launcher(self) -> Launcher:
        for monitor in self.monitors:
            if isinstance(monitor, LaunchingMonitor):
                return monitor.make_launcher(self.program)
        if self.request.together:
            build, table = self.sized_build(self.table())
            if can_launch_together(build, self.request, table):
                return ManyRowsLauncher(self.program)
        return OneRowLauncher(self.program)

    def table(self) -> Table:
        table = _supplied(self.request.table, self.monitors) if self.monitors else self.request.table
        return table if self.numerics.shift is None else self.numerics.supply(table)

    def finish(self) -> Sums:
        if (
            self.request.paths > self.program.target.trial_above
            and self.is_reviewed
            and not self.launcher.needs_all_paths
        ):
            self.launching = replace(self.request, paths=BATCHES, progress=None)
        waiting: Rows = range(self.request.table.rows)
        while waiting:
            table = self.choose_build(self.table())
            try:
                for rows, sums in self.launcher.launch(self.build, self.launching, table, waiting):
                    self.keep(rows, sums)
                    self.launched += rows
                waiting = ()
            except CheckFailure as failure:
                finished = set(self.launched)
                waiting = self.recover(failure, [row for row in waiting if row not in finished])
            if not waiting:
                launched = self.launched
                self.launched = []
                waiting = self.review(launched)
        if self.failure:
            self.raise_failure(self.failure)
        assert self.sums
        return self.sums

    def sized_build(self, table: Table) -> tuple[Build, Table]:
        """The build for one row, and the table with the lengths that it asks for."""
        while True:
            build = self.program.build(self.numerics.guards_zeros, self.checkpoints, self.without_tables)
            if sized := with_lengths(build, table):
                return build, sized
            self.without_tables = True

    def choose_build(self, table: Table) -> Table:
        while True:
            single, sized = self.sized_build(table)
            self.build = self.launcher.adapt(single, sized)
            if not self.build.outline.can_checkpoint or self.build.tape_bytes() <= self.build.profile.store_budget:
                return sized
            # Earlier calls may have grown its tapes, and they must not decide which kernel this one gets.
            self.checkpoints += self.build in self.emptied
            self.emptied.add(self.build)
            self.build.empty_tapes()

    def keep(self, rows: Rows, sums: Sums) -> None:
        count = self.request.table.rows
        if len(rows) == count:
            self.sums = sums
        else:
            self.sums = self.sums or sums.blank(count, self.request.kept_batches)
            self.sums.put(rows, sums, self.request.group_size)

    def recover(self, failure: CheckFailure, waiting: list[int]) -> Rows:
        """Mend what made a check fail, or else narrow the run to what may fail before it. Return the rows to launch."""
        check = failure.error.check
        build = failure.build
        launch = failure.launch
        assert check.fault
        if check.fault.capacity:
            build.grow(check, failure.arguments)
        elif failure.each is Each.PATH and build.outline.assumes_indexes:
            self.program.negative_indexes = True
        elif failure.each is Each.BATCH and self.failure and self.failure.row == failure.row:
            return ()  # no earlier path fails
        elif failure.each is Each.BATCH and launch and not np.isfinite(launch.sums).all() and self.numerics.guard():
            waiting = [*self.launched, *waiting]
            self.launched = []
        elif not self.is_alone:
            return self.fail(failure, waiting)
        else:
            self.failure = failure
            if self.launcher.needs_all_paths:
                return ()
            earlier = failure.error.path - launch.first_path if launch and failure.each is Each.PATH else 0
            self.launching = replace(self.launching, paths=earlier)
            return waiting if earlier else ()
        return waiting

    def fail(self, failure: Failure, rows: Rows) -> Rows:
        """Record a row's failure, and return those of the `rows` that come before its group."""
        self.failure = failure
        return [row for row in rows if row < failure.row - failure.row % self.request.group_size]

    def review(self, rows: Rows) -> Rows:
        """Judge the rows that have been launched, and return those to launch again."""
        if self.failure:
            rows = self.fail(self.failure, rows)
        if not rows or not self.is_reviewed:
            return ()
        assert self.sums
        try:
            again = self.numerics.review(rows, self.sums)
        except Failure as failure:
            self.failure = failure
            return self.review(rows)
        if self.launching is not self.request:  # a trial has shown cheaply what would otherwise cost a second run
            self.launching = self.request
            self.sums = None
            return sorted(rows)
        if self.failure:
            return self.whole_groups(again)
        # The features judge only sums that are sound.
        self.unjudged += rows
        if not again and self.monitors:
            judged = sorted(set(self.unjudged))
            self.unjudged = []
            again = [row for monitor in self.monitors for row in monitor.review(judged, self.sums)]
        return again and self.whole_groups(again)

    def whole_groups(self, rows: Rows) -> Rows:
        size = self.request.group_size
        return [first + row for first in sorted({row - row % size for row in rows}) for row in range(size)]

    def raise_failure(self, failure: Failure) -> NoReturn:
        """A row that has failed among others runs once more alone, which finds its first path and the true cause."""
        if self.is_alone:
            raise failure
        table = Table(_supplied(self.request.table, self.monitors).row(failure.row))
        with standing_for([failure.row]):
            _RetryLoop(self.program, replace(self.request, table=table, together=False, contrasts=None), []).finish()
        if isinstance(failure, Refusal):
            raise failure
        raise InternalError(f"row {failure.row} failed among others, and not alone") from failure
