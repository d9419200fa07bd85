"""Runs many scenarios of one program in each launch. See `passes/scenarios.py`.

What `Attempt` decides for a call is decided here for each scenario, so its bits do not depend on those beside it.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, F32, F64, Buffer, Function, Space, local_buffers
from ...ir.site import StoreFull
from ...passes.staging import rows as scenarios
from ...passes.staging.rows import PathsForEach, decides_on_maths, moved_by, setup_for_each
from ...passes.staging.totals import SHIFT, VALUES
from ...targets.layout import Layout
from ..compiling.build import Build
from ..launch import Floats, Inputs, Launch
from .program import NO_SUMS, Job, Program
from .summary import Condenser, Summary

Rows = NDArray[np.intp]
MOST_PATHS = 1 << 22  # a scenario with more fills any device by itself
_MOST_ROUNDS = 64
_AMPLE_UNITS = 1024  # scenarios times blocks, to fill a GPU
_MOST_BYTES = 1 << 27


class Joined:
    """A build's kernels for many scenarios. `varied` names the arguments that differ between them."""

    def __init__(self, build: Build, varied: frozenset[str]) -> None:
        plan, (setup, path, *_) = build.plan, build.parts
        varied = moved_by(plan.setup, varied) | {SHIFT}
        self.varied, self.host_reads = varied, build.host_reads
        self.pulls_back_later = bool(plan.pullback) and (not build.profile.fp64 or decides_on_maths(plan.setup))
        join = PathsForEach(
            varied, F64 if build.profile.fp64 else F32, None if self.pulls_back_later else plan.pullback
        )
        each_setup, each_path = setup_for_each(plan.setup, varied), join(plan.path)
        self.layout = Layout(each_setup, each_path)
        self.setup = replace(setup, function=each_setup, layout=self.layout)
        self.path = replace(path, layout=self.layout, surround=join)
        self.sums = [each.name for each in each_path.buffers(Space.OWN)]
        self.originals = {each.name: each for part in build.parts for each in part.function.parameters}


def can_join(program: Program, varied: frozenset[str], paths: int) -> bool:
    build = program.build()
    if paths > MOST_PATHS or program.rules or program.recipe.strict or not build.profile.expand_draws:
        return False
    if program.recipe.sampler == "sobol" and not varied.isdisjoint(program.bridges.parameters):
        return False
    if varied in build.joined:
        return True
    moved = moved_by(build.plan.setup, varied)
    return not any(_is_fixed_to_one(part.function, moved) for part in build.parts)


def _is_fixed_to_one(function: Function, moved: frozenset[str]) -> bool:
    lengths = (buffer.length.name for buffer in local_buffers(function.body))
    return bool(function.buffers(Space.OWN)) or not moved.isdisjoint(lengths)


@dataclass
class Piece:
    """Some scenarios, by their numbers. With no summary, each needs a call of its own, which will likely fail."""

    rows: Rows
    summary: Summary | None = None


class Sweep:
    """`job` is that of any one scenario, and `columns` has a row for each."""

    def __init__(self, program: Program, job: Job, columns: Mapping[str, Floats], count: int) -> None:
        self.program, self.job, self.columns, self.count = program, job, columns, count
        self.begin = job.first_path % BATCHES
        self.busy = min(self.begin + job.paths, BATCHES)
        rounds = -(-(self.begin + job.paths) // BATCHES)
        self.rounds = -(-rounds // min(rounds, max(-(-rounds // _MOST_ROUNDS), round(_AMPLE_UNITS / count))))
        self.blocks = -(-rounds // self.rounds)
        self.shared = {**job.arguments, **program.tables(job)}
        self.checkpoints = False

    def joined(self, careful: bool) -> tuple[Build, Joined]:
        build, varied = self.program.build(careful, self.checkpoints), frozenset(self.columns)
        if varied not in build.joined:
            build.joined[varied] = Joined(build, varied)
        return build, build.joined[varied]

    def compile(self) -> None:
        joined = self.joined(careful=False)[1]
        for part in joined.setup, joined.path:
            part.on(self.job.executor)

    def chunks(self, fewest: int) -> list[Rows]:
        """As many scenarios in each as memory allows. There are none if one alone is too large."""
        build, joined = self.joined(careful=False)
        inputs = Inputs(build.layout, {**self.shared, **build.capacities}, ())
        sizes = (_size(joined.originals[name], self.shared) for name in joined.varied if name in joined.originals)
        room = _MOST_BYTES // (8 * (inputs.sizes[Space.SUM] * self.blocks * self.busy + sum(sizes)))
        size = min(room, (1 << 30) // (self.blocks * BATCHES), -(-self.count // fewest))
        return [np.arange(start, min(start + size, self.count)) for start in range(0, self.count, size)] if size else []

    def run(self, rows: Rows, progress: Any = None) -> list[Piece]:
        return list(self.settle(rows, np.zeros((len(rows), self.program.outputs)), False, 2, progress))

    def settle(
        self, rows: Rows, shift: Floats, careful: bool, shifts_left: int, progress: Any = None
    ) -> Iterator[Piece]:
        """A later piece overrides an earlier one."""
        if not len(rows):
            return
        try:
            summary = self.launch(rows, shift, careful, progress)
        except PathFailed as error:  # an earlier scenario may fail too
            yield from self.settle(rows[: error.path], shift[: error.path], careful, shifts_left)
            yield Piece(rows[error.path :])
            return
        yield Piece(rows, summary)
        broken, cancelling = ~summary.is_finite, summary.is_finite & summary.cancels
        if careful or not self.program.recipe.inputs:
            yield Piece(rows[broken])
        else:
            yield from self.settle(rows[broken], shift[broken], True, shifts_left)
        if shifts_left:
            means = summary.values[cancelling].astype(np.float64 if self.program.build().profile.fp64 else np.float32)
            yield from self.settle(rows[cancelling], means, careful, shifts_left - 1)

    def launch(self, rows: Rows, shift: Floats, careful: bool, progress: Any) -> Summary:
        """Raises `PathFailed` with a position among the rows."""
        job, count = self.job, len(rows)
        while True:
            build, joined = self.joined(careful)
            inputs, condenser = self.prepare(build, joined, rows, shift)
            if not self.checkpoints and build.store_bytes(inputs) > build.profile.store_budget:
                self.checkpoints = True
                continue
            outputs, condense = (
                _untouched_zeros(inputs.sizes[Space.OUTPUT]),
                None if joined.pulls_back_later else condenser,
            )
            paths = count * self.blocks * BATCHES
            launch = Launch(inputs, NO_SUMS, outputs, job.seed, 0, paths, job.threads, progress, condense=condense)
            each = 1  # of the running kernel's paths, for a scenario
            try:
                joined.setup.executable(Launch(inputs, NO_SUMS, inputs.numbers, paths=count))
                each = self.blocks * BATCHES
                joined.path.on(job.executor)(launch)
                break
            except PathFailed as error:
                if error.check.fault and error.check.fault.exception is StoreFull:
                    build.grow(error, inputs)
                elif each > 1 and not build.recipe.wraps:
                    self.program.wraps = True
                else:
                    raise PathFailed(error.check, error.path // each) from None
        if joined.pulls_back_later:
            condenser, launch.outputs = self.pull_back(build, rows, condenser, launch.outputs)
            launch.condense = condenser
        return Summary(condenser, launch.condensed(), shift, build.profile.fp64, build.recipe.sampler == "sobol")

    def prepare(self, build: Build, joined: Joined, rows: Rows, shift: Floats) -> tuple[Inputs, Condenser]:
        job, count = self.job, len(rows)
        cells, origin = count * self.blocks * self.busy, np.array([job.first_path - self.begin], "<u8").view("<i4")
        arguments = {**self.shared, **build.capacities, SHIFT: shift}
        arguments |= {name: column[rows] for name, column in self.columns.items()}
        arguments |= {scenarios.SCENARIOS: count, scenarios.BLOCKS: self.blocks, scenarios.ROUNDS: self.rounds}
        arguments |= {scenarios.BUSY: self.busy, scenarios.CELLS: cells}
        arguments |= {scenarios.BEGIN: self.begin, scenarios.END: self.begin + job.paths}
        arguments |= {scenarios.ORIGIN_LOW: origin[0], scenarios.ORIGIN_HIGH: origin[1]}
        for name in joined.layout.places:
            if name.startswith(scenarios.SIZE):
                own = name.removeprefix(scenarios.SIZE)
                arguments[name] = _size(joined.originals[own], arguments) * (cells if own in joined.sums else count)
        inputs = Inputs(joined.layout, arguments, joined.host_reads)
        starts = {name: inputs.offset(name) // cells for name in joined.sums}
        slots = {name: slice(start, start + _size(joined.originals[name], arguments)) for name, start in starts.items()}
        shape = (inputs.sizes[Space.OUTPUT] // cells, count, self.blocks, self.busy)
        return inputs, Condenser(slots, shape, self.program.outputs, job.paths, self.begin)

    @np.errstate(all="ignore")
    def pull_back(self, build: Build, rows: Rows, given: Condenser, outputs: Floats) -> tuple[Condenser, Floats]:
        """On the host, with the kernel of a single call."""
        inputs = Inputs(build.layout, {**self.shared, **build.capacities}, build.host_reads)
        slots = {each.name: inputs.span(each) for part in build.parts for each in part.function.buffers(Space.SUM)}
        found = outputs.reshape(given.shape).sum(axis=2).transpose(1, 0, 2)
        sums = np.zeros((len(rows), inputs.sizes[Space.SUM], BATCHES))
        for name, span in given.slots.items():
            sums[:, slots[name], : self.busy] = found[:, span]
        places = [(inputs.offset(name), column.reshape(self.count, -1)) for name, column in self.columns.items()]
        pullback = build.parts[2].executable
        for row, own in zip(rows, sums):
            for start, column in places:
                inputs.numbers[start : start + column.shape[1]] = column[row]
            try:
                pullback(Launch(inputs, own, NO_SUMS, paths=BATCHES, threads=1))
            except PathFailed:
                own[slots[VALUES]] = np.nan
        return replace(given, slots=slots, shape=(sums.shape[1], len(rows), 1, BATCHES)), sums.transpose(1, 0, 2)


def _untouched_zeros(count: int) -> Floats:
    """A GPU that condenses the sums never uses them, and `np.zeros` can take as long as its whole kernel."""
    return np.frombuffer(mmap.mmap(-1, 8 * count, access=mmap.ACCESS_COPY))


def _size(parameter: Any, arguments: Mapping[str, Any]) -> int:
    if not isinstance(parameter, Buffer):
        return 1
    return parameter.static_size or int(arguments[parameter.length.name]) * parameter.width
