"""`.sweep`: values each group of rows as a table, and stacks the results."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import listed, warn
from ..ir.nodes import BATCHES, F64
from ..runtime.engine.failure import Failure
from ..runtime.engine.hooks import Warnings
from ..runtime.engine.request import OFFSET, Table
from ..runtime.engine.residuals import merged
from ..runtime.engine.sums import batch_sizes
from ..runtime.launch import Floats, on_host
from .arguments import InputTree, leaves
from .call import Call
from .derivatives import Numbers
from .estimates import Estimates
from .groups import Group, Sorter, in_row
from .options import DEFAULT_PATHS
from .residuals import Key, Residuals
from .scenarios import Scenarios
from .stacking import drop_uneven_labels, union, widened
from .valuation import Valuation

_NAMED_ROWS = 8


def sweep(first: Call, base: Mapping[str, Any], scenarios: Scenarios, independent: bool) -> Estimates:
    """Value every scenario. `first` is the call for the first."""
    if first.options["tolerance"]:
        return first.to_tolerance(lambda call: sweep(call, base, scenarios, independent))
    return _Sweeper(first, base, scenarios, independent).run()


class _Sweeper:
    def __init__(self, first: Call, base: Mapping[str, Any], scenarios: Scenarios, independent: bool) -> None:
        self.first = first
        self.scenarios = scenarios
        self.paths = first.request().paths
        # How far each row's first path is from the last row's.
        self.stride = (first.options["paths"] or DEFAULT_PATHS) if independent else 0
        self.sorter = Sorter(first, base, scenarios)
        self.groups = self.sorter.groups()
        self.trees = [self.trees_of(group) for group in self.groups]
        read = (each for group in self.groups for each in group.calls[0].traced.inputs.items())
        integers = {path for path, (_, type) in read if type not in (F64, None)} if len(self.groups) > 1 else set()
        self.inputs, self.gamma_inputs = (union(trees, integers) for trees in zip(*self.trees))
        self.values, self.errors = np.zeros((2, scenarios.count, first.traced.function.output_size))
        self.numbers: dict[Key, tuple[Floats, Floats]] = {}
        for by in ((), *((each,) for each in leaves(self.gamma_inputs))):
            for sources in ((*by, each) for each in leaves(self.inputs)):
                shape = scenarios.count, self.values.shape[1] * math.prod(each.size for each in sources)
                self.numbers[tuple(each.path for each in sources)] = np.zeros(shape), np.zeros(shape)
        self.kept_batches = first.kept_batches(self.paths, list(leaves(self.inputs)), self.gamma_inputs)
        self.residuals = Residuals(np.zeros(self.kept_batches, bool), {}, set())
        if self.stride and not first.is_certain:
            start, paths = first.options["first_path"], scenarios.count * self.stride
            if start + paths > 2**64:
                raise ValueError("With independent=True, first_path + rows * paths must not pass 2**64")
            if not first.traced.pools:  # whose batches are populations
                self.residuals.occupied |= merged(batch_sizes(paths, start % BATCHES)[0], self.kept_batches) > 0
        self.warnings = self.sorter.warnings
        self.doubts: Warnings = {}  # see `Numbers`
        self.seconds = 0.0

    def trees_of(self, group: Group) -> tuple[InputTree, InputTree]:
        """The inputs that a group has Greeks by, and gammas by."""
        call = group.calls[0]
        if call.traced.outputs != self.first.traced.outputs:
            raise ValueError(f"Rows 0 and {group.rows[0]} of the sweep differ in the shapes of their results")
        greeks = union([each.greek_inputs(call.compiled())[0] for each in group.calls])
        gammas = union([each.selected("gammas") for each in group.calls])
        for tree in (greeks, gammas) if self.sorter.has_pandas else ():
            drop_uneven_labels(tree, group.arguments)
        return greeks, gammas

    def run(self) -> Estimates:
        first = self.first
        failure: Failure | None = None
        done = 0
        for group, trees in zip(self.groups, self.trees):
            if failure and failure.row < group.rows[0]:
                break
            try:
                self.keep(group, trees, self.value(group, trees, done))
            except Failure as failed:  # a later group may hold an earlier row that fails
                failed.row = int(group.rows[failed.row])
                failure = failure if failure and failure.row < failed.row else failed
            done += len(group.rows)
        if failure:
            error = self.sorter.call(failure.row).explained(failure)
            with in_row(failure.row):
                raise error from None
        for message in _with_rows(self.warnings):
            warn(message)
        request = first.request()
        end = request.first_path + max(self.stride * self.scenarios.count, request.paths)
        return Estimates(
            self.paths,
            first.options["seed"],
            self.groups[0].calls[0].compiled().device,
            first.options["precision"],
            self.seconds,
            self.values,
            self.errors,
            self.inputs,
            self.gamma_inputs,
            Numbers(self.numbers, _with_rows(self.doubts), self.residuals),
            ((request.seed, request.first_path, end, request.population or 0),),
            {path for group in self.groups for path in group.calls[0].traced.inputs},
            self.scenarios.labels,
            self.scenarios.row_labels,
        )

    def report(self, rows_before: int, rows: int, done: int, whole: int) -> None:
        assert self.first.progress
        self.first.progress(
            (rows_before * whole + rows * done) * self.paths // whole, self.scenarios.count * self.paths
        )

    def value(self, group: Group, trees: tuple[InputTree, InputTree], rows_before: int) -> Valuation:
        call = group.calls[0]
        table = group.table
        request = call.request()
        if request.courier:
            table = Table(on_host(table.shared), table.columns, table.rows)
        if self.stride and not call.is_certain:
            table = table.with_columns({OFFSET: group.rows.astype(np.uint64) * np.uint64(self.stride)})
        request = replace(
            request,
            table=table,
            progress=self.first.progress and partial(self.report, rows_before, table.rows),
            together=self.scenarios.count > 1,
            kept_batches=self.kept_batches,
        )
        return call.value(call.compiled(), request, list(leaves(trees[0])), trees[1], group.arguments)

    def keep(self, group: Group, trees: tuple[InputTree, InputTree], found: Valuation) -> None:
        rows = group.rows
        count, outputs = self.values.shape
        own, common = (
            {each.path: each for tree in both for each in leaves(tree)}
            for both in (trees, (self.inputs, self.gamma_inputs))
        )

        def stackable(key: Key, numbers: Floats) -> Floats:
            return widened(numbers, outputs, [own[path] for path in key], [common[path] for path in key])

        self.seconds += found.seconds
        self.values[rows] = found.values
        self.errors[rows] = found.errors
        for key, both in found.derivatives.every_number().items():
            for kept, numbers in zip(self.numbers.get(key, ()), both):
                kept[rows] = stackable(key, numbers)
        residuals = found.derivatives.residuals()
        residuals.known = {
            key: stackable(key, each) for key, each in residuals.known.items() if all(path in common for path in key)
        }
        self.residuals.put(rows, count, residuals)
        doubts = {} if found.is_judged else found.derivatives.doubts()
        for kept_messages, messages in ((self.warnings, found.warnings), (self.doubts, doubts)):
            for message, affected in messages.items():
                kept_messages.setdefault(message, []).extend(rows[affected].tolist())


def _with_rows(messages: Warnings) -> list[str]:
    def named(rows: list[int]) -> str:
        return f"row{'s' * (len(rows) > 1)} {listed(map(str, rows), _NAMED_ROWS)}"

    return [f"{message}\n  This is in {named(sorted(set(rows)))} of the sweep." for message, rows in messages.items()]
