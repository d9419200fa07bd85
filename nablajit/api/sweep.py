"""`.sweep`: sorts the scenarios into groups that share a kernel, runs each group, and stacks the results."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import DeviceError, amend, warn
from ..ir.nodes import F64
from ..passes.autodiff.adjoint import derivative_name
from ..runtime.distributed.workers import in_order
from ..runtime.engine.program import Failure
from ..runtime.engine.summary import Summary
from ..runtime.engine.sweep import Piece, Rows, Sweep, can_join
from ..runtime.launch import Floats
from .arguments import dotted, leaves
from .call import Call
from .derivatives import Known, distrust, fewest_carriers, is_judged_at_once
from .result import Run
from .scenarios import Scenarios

_NAMED_ROWS = 8
_TASKS = 64  # for an executor, where there are that many scenarios


@dataclass
class _Group:
    """Rows that differ only in the numbers of `columns`, by their parameters."""

    call: Call  # of the first
    rows: Rows
    columns: Mapping[str, Floats]


def sweep(first: Call, base: Mapping[str, Any], scenarios: Scenarios) -> Run:
    """`first` is the call for the first row."""
    return _Sweeper(first, base, scenarios).run()


@contextmanager
def in_row(row: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        amend(error, f"This is in row {row} of the sweep.", "\n  ")
        vars(error)["row"] = row
        raise


class _Sweeper:
    def __init__(self, first: Call, base: Mapping[str, Any], scenarios: Scenarios) -> None:
        self.first, self.base, self.scenarios = first, base, scenarios
        self.job, self.seconds, self.done = first.job(once_if_certain=True), 0.0, 0
        self.inputs, self.sources = first.greek_inputs(first.compiled())
        self.twice = first.selected("gammas")
        self.outputs = first.traced.function.output_size
        self.values, self.errors = np.zeros((2, scenarios.count, self.outputs))
        keys = [(*by, each) for by in ((), *((by,) for by in leaves(self.twice))) for each in self.sources]
        self.numbers = {
            tuple(each.path for each in key): np.zeros(
                (2, scenarios.count, self.outputs * key[-1].size * (key[0].size if key[1:] else 1))
            )
            for key in keys
        }
        self.warnings: defaultdict[str, list[int]] = defaultdict(list)
        self.doubts: defaultdict[str, list[int]] = defaultdict(list)  # see `Known`

    def call(self, row: int) -> Call:
        with in_row(row):
            return Call(self.first.payoff, self.scenarios.arguments(self.base, row), self.first.options)

    def groups(self) -> list[_Group]:
        first, scenarios, inputs = self.first, self.scenarios, self.first.traced.inputs
        reals = all(path in inputs and inputs[path][1] is F64 for path in scenarios.paths.values())
        if reals and not first.traced.reads.conditions and scenarios.changes_nothing_else(self.base):
            columns = {inputs[path][0]: scenarios.columns[name] for name, path in scenarios.paths.items()}
            if all(isinstance(column, np.ndarray) for column in columns.values()):
                return [_Group(first, np.arange(scenarios.count), columns)]
        alike: defaultdict[object, dict[int, Call]] = defaultdict(dict)
        for row in range(scenarios.count):
            call = self.call(row)
            shapes = (each.shape for each in call.parameters.values() if isinstance(each, np.ndarray))
            alike[call.specialisation, *shapes][row] = call
        return [self.group(calls) for calls in alike.values()]

    def group(self, calls: Mapping[int, Call]) -> _Group:
        row, call = next(iter(calls.items()))
        ours, theirs = (
            [(each.path, each.shape) for each in own.greek_inputs(own.compiled())[1]] for own in (call, self.first)
        )
        if ours != theirs or call.traced.outputs != self.first.traced.outputs:
            raise ValueError(f"Rows 0 and {row} of the sweep differ in the shapes of their results or Greeks")
        swept = {call.traced.inputs[path][0] for path in self.scenarios.paths.values() if path in call.traced.inputs}
        columns = {}
        for name, given in call.parameters.items():
            entries = [each.parameters[name] for each in calls.values()]
            if name in swept or not all(each is given or np.array_equal(each, given) for each in entries):
                columns[name] = np.array(entries)
        return _Group(call, np.array(list(calls)), columns)

    def run(self) -> Run:
        alone = [row for group in self.groups() for row in self.run_together(group).tolist()]
        for row in sorted(alone):  # so an error is that of the first row with one
            self.run_alone(row)
        for message in _with_rows(self.warnings):
            warn(message)
        derivatives = Known(self.numbers, _with_rows(self.doubts))
        job, facts = self.job, (self.first.compiled().device, self.first.options["precision"], self.seconds)
        return Run(
            job.paths,
            job.seed,
            *facts,
            self.values,
            self.errors,
            self.inputs,
            self.twice,
            derivatives,
            self.scenarios.labels,
        )

    def report(self, rows: float) -> None:
        if self.first.progress:
            self.first.progress(int((self.done + rows) * self.job.paths), self.scenarios.count * self.job.paths)

    def run_together(self, group: _Group) -> Rows:
        """Returns the rows that need calls of their own."""
        compiled, job = group.call.compiled(), replace(group.call.job(once_if_certain=True), progress=None)
        if compiled.jumps or self.twice or not can_join(compiled.ready(job), frozenset(group.columns), job.paths):
            return group.rows
        runner, alone = Sweep(compiled.program, job, group.columns, len(group.rows)), np.ones(len(group.rows), bool)
        runner.compile()
        started = time.perf_counter()
        try:
            for rows, pieces in self.launched(runner):
                for piece in pieces:
                    alone[piece.rows] = piece.summary is None
                    if piece.summary:
                        self.keep(group, group.rows[piece.rows], piece.summary)
                self.done += len(rows) - int(alone[rows].sum())
                self.report(0)
        except DeviceError:  # a launch of one scenario needs less of the device, or will say what is wrong
            pass
        self.seconds += time.perf_counter() - started
        return group.rows[alone]

    def launched(self, runner: Sweep) -> Iterator[tuple[Rows, list[Piece]]]:
        if self.job.executor is None:
            for rows in runner.chunks(1):
                yield (
                    rows,
                    runner.run(
                        rows, self.first.progress and (lambda done, whole: self.report(len(rows) * done / whole))
                    ),
                )
            return
        chunks, waiters = runner.chunks(_TASKS), ThreadPoolExecutor(_TASKS, "nablajit")
        try:
            with in_order(waiters, runner.run, chunks, _TASKS) as results:
                yield from zip(chunks, results)
        finally:
            waiters.shutdown(wait=False)

    def keep(self, group: _Group, rows: Rows, summary: Summary) -> None:
        call, sound = group.call, summary.is_finite
        self.values[rows], self.errors[rows] = summary.values, 0 if call.is_certain else summary.errors
        fewest, doubted = fewest_carriers(self.job.paths, call.options["sampler"] == "sobol"), defaultdict(list)
        for source in call.greek_inputs(call.compiled())[1]:
            means, errors, carriers = summary.greek(derivative_name(source.parameter or ""), source.size)
            numbers = self.numbers[source.path,]
            numbers[0][rows], numbers[1][rows] = means, 0 if call.is_certain else errors
            for row in rows[sound & (carriers < fewest)].tolist():
                doubted[row].append(dotted(source.path))
        for row, names in doubted.items():
            (self.warnings if is_judged_at_once(self.job.paths) else self.doubts)[distrust(names)].append(row)

    def run_alone(self, row: int) -> None:
        call = self.call(row)
        call.progress = self.first.progress and (lambda done, whole: self.report(done / whole))
        with in_row(row):
            try:
                run = call.run(lambda message: self.warnings[message].append(row))
            except Failure as failure:
                raise call.explained(failure) from None
        self.values[row], self.errors[row], self.seconds = run.values, run.errors, self.seconds + run.seconds
        known = run.derivatives.settled()
        for key, numbers in self.numbers.items():
            numbers[:, row] = known.numbers[key]
        for message in known.doubts:
            self.doubts[message].append(row)
        self.done += 1


def _with_rows(messages: Mapping[str, list[int]]) -> list[str]:
    def listed(rows: list[int]) -> str:
        more = f" and {len(rows) - _NAMED_ROWS} more" * (len(rows) > _NAMED_ROWS)
        return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_NAMED_ROWS]))}{more}"

    return [f"{message}\n  This is in {listed(sorted(set(rows)))} of the sweep." for message, rows in messages.items()]
