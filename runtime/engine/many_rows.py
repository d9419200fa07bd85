"""Launches many rows at once, and has their sums summarised where they lie: see `passes/staging/rows.py`."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, Buffer, Space
from ...passes.plan import Each, Extent
from ...passes.staging import rows as cells
from ...passes.staging import summary
from ...passes.staging.totals import SHIFT, VALUES
from ..compiling.build import Build
from ..distributed.task import Task
from ..launch import NO_SUMS, Floats, Inputs, Launch, sizes_of
from .failure import CheckFailure
from .launcher import Launcher
from .request import OFFSET, Request, Rows, Table, as_indexes
from .residuals import merged, residual_scale
from .sums import Slots, Sums, batch_sizes

_MOST_PATHS = 1 << 22  # a row with more fills any device by itself
_MOST_ROUNDS = 64  # in a block, which keeps a launch short, and a sum in fp32 accurate
_MOST_THREADS = 1 << 30  # of a launch
_STATE_PARTS = 4  # a launch's sums may take one such part of the room that a GPU has for a flight
_TASKS = 64  # for an executor, where there are that many groups of rows


class _Blocks:
    """How a row's paths are cut up. It depends on the request alone, so neither chunks nor workers change a bit."""

    def __init__(self, request: Request, build: Build) -> None:
        self.first_paths = request.first_paths()
        self.is_staggered = OFFSET in request.table.columns
        self.paths = request.paths
        self.end = int((self.first_paths % BATCHES).max()) + request.paths  # of the row that starts in the last batch
        self.busy = min(self.end, BATCHES)
        self.fields = summary.FIELDS + request.kept_batches  # of a slot's summary
        rounds = -(-self.end // BATCHES)
        wanted = max(-(-rounds // _MOST_ROUNDS), round(build.target.ample_blocks / request.table.rows))
        self.rounds = -(-rounds // min(rounds, wanted))
        self.count = -(-rounds // self.rounds)

    def positions(self, rows: Rows) -> dict[str, Any]:
        """The arguments that place the paths of some rows: see `Launch`."""
        firsts = self.first_paths[as_indexes(rows)]
        begins = firsts % BATCHES
        low, high = (firsts - begins).astype("<u8").view("<i4").reshape(-1, 2).T
        found = dict(zip(cells.POSITIONS, (begins, begins + self.paths, low, high)))
        return found if self.is_staggered else {name: each.item(0) for name, each in found.items()}

    def rows_that_fit(self, build: Build, table: Table, device_bytes: int = 0) -> int:
        """How many rows the target has room for in one launch. `build` is that for a single row.

        The sums of a row's later blocks never leave a GPU, so with them it may take as much as `device_bytes`.
        """
        arguments = {**table.without(OFFSET).row(0), **build.capacities}
        sizes = sizes_of(build.layout, arguments)
        shared = sum(np.size(each) for name, each in arguments.items() if name not in table.columns)
        block = sizes[Space.SUM] * self.busy
        written = block + sizes[Space.OUTPUT] * self.paths
        numbers = written + max(sizes[Space.INPUT] - shared, 0) + self.fields * sizes[Space.SUM]
        room = build.target.table_bytes // 8
        in_all = max(room, device_bytes // 8) // (numbers + block * (self.count - 1))
        return min(room // numbers, in_all, _MOST_THREADS // (self.count * BATCHES))


def can_launch_together(build: Build, request: Request, table: Table) -> bool:
    if request.paths > _MOST_PATHS or build.recipe.strict or not build.profile.expand_draws:
        return False  # under `strict`, a row is summed in the order of its single call
    if any(stage.function.buffers(Space.OWN) for stage in build.outline.stages):
        return False
    return _Blocks(request, build).rows_that_fit(build, table) >= request.group_size


class ManyRowsLauncher(Launcher):
    def adapt(self, build: Build, table: Table) -> Build:
        columns = {name for name, column in table.columns.items() if column.dtype != object}
        if OFFSET in columns:
            columns = columns - {OFFSET} | {*cells.POSITIONS}
        return build.for_rows(frozenset(columns if build.recipe.sampling else columns | {SHIFT}))

    def launch(self, build: Build, request: Request, table: Table, rows: Rows) -> Iterator[tuple[Rows, Sums]]:
        chunks = list(self.chunks(build, request, table, rows))
        parts = build.parts[1:]
        # All is compiled here, before the clock starts.
        if request.courier is None:
            needed = [part for part, paths in zip(parts, chunks[0].stage_paths()) if paths]
            self.program.executables(build, needed, request)
        remote = request.courier and self.on_workers(build, parts, request)
        (set_up,) = self.program.executables(build, build.parts[:1], request)
        done = 0

        def report(rows_running: int, paths: int, whole: int) -> None:
            if request.progress:
                request.progress(
                    (done * whole + paths * rows_running) * request.paths // whole, len(rows) * request.paths
                )

        def tasks() -> Iterator[Task]:
            for chunk in chunks:
                task = chunk.task()
                try:
                    set_up(Launch(task.inputs, NO_SUMS, task.inputs.numbers, paths=len(chunk.rows)))
                except PathFailed as error:
                    raise CheckFailure(chunk.rows[error.path], error, Each.ROW, build, chunk.capacities) from None
                yield task

        def run_here(tasks: Iterable[Task]) -> Generator[tuple[Floats, Floats]]:
            for chunk, task in zip(chunks, tasks):
                yield task.run(parts, request.progress and partial(report, len(chunk.rows)), self.meanwhile)

        with closing((remote or run_here)(tasks())) as results:
            for chunk in chunks:
                started = time.perf_counter()
                try:
                    _, numbers = next(results)
                    sums = chunk.sums(numbers)
                except PathFailed as error:
                    row = chunk.rows[error.path // (chunk.blocks.count * BATCHES)]
                    raise CheckFailure(row, error, Each.PATH, build, chunk.capacities) from None
                finally:
                    self.seconds += time.perf_counter() - started
                done += len(chunk.rows)
                report(0, 0, 1)
                yield chunk.rows, sums

    def chunks(self, build: Build, request: Request, table: Table, rows: Rows) -> Iterator[_Chunk]:
        """Cut the rows into equal chunks of whole groups, as few as the target has room for."""
        assert build.single
        blocks = _Blocks(request, build)
        size = request.group_size
        is_on_gpu = build.profile.keeps_outputs and request.courier is None
        device_bytes = build.target.state_bytes(build.parts[1].options, True) // _STATE_PARTS if is_on_gpu else 0
        fitting = max(blocks.rows_that_fit(build.single, table, device_bytes) // size, 1)
        for part, own in table.stackable_parts(rows):
            spans = _spans(build.outline.sums, own)
            slots = self.slots(spans, {})
            groups = len(part) // size
            count = max(-(-groups // fitting), _TASKS if request.courier else 1)
            step = size * -(-groups // count)
            for start in range(0, len(part), step):
                yield _Chunk(build, request, own, part[start : start + step], blocks, slots)


def _spans(sums: list[Buffer], table: Table) -> dict[Buffer, slice]:
    ends = list(accumulate((Extent.of(each).size(table.shared) for each in sums), initial=0))
    return {each: slice(start, stop) for each, start, stop in zip(sums, ends, ends[1:])}


class _Chunk:
    """The rows of one launch."""

    def __init__(self, build: Build, request: Request, table: Table, rows: Rows, blocks: _Blocks, slots: Slots) -> None:
        self.build = build
        self.request = request
        self.table = table
        self.rows = rows
        self.blocks = blocks
        self.slots = slots
        self.capacities = dict(build.capacities)
        self.kept = max((span.stop for span in slots.sums.values()), default=0)
        self.contrasts = np.zeros((0, 1)) if request.contrasts is None else request.contrasts
        self.lines = len(rows) + len(rows) // request.group_size * len(self.contrasts)
        self.first_residual_line = len(rows) if len(self.contrasts) else 0
        self.residuals = slots.greek_slots + slots.outputs, request.kept_batches, self.lines - self.first_residual_line
        self.first_batch = blocks.first_paths.item(rows[0]) % BATCHES
        self.residual_scale = residual_scale(
            merged(batch_sizes(request.paths, self.first_batch)[0], request.kept_batches)
        )
        # The Greeks by arrays, each with the size of one output's share.
        sizes = {name: (slots.sums[name].stop - slots.sums[name].start) // slots.outputs for name in slots.derivatives}
        self.arrays = {name: size for name, size in sizes.items() if size > 1}
        # A cell also holds the pullback's seeds, unless its own kernel has run the pullback.
        assert build.single
        pulls_back_later = any(part.each is Each.BATCH for part in build.parts)
        seeded = sum(Extent.of(each).size(table.shared) for each in build.single.outline.sums)
        self.cell_slots = seeded if pulls_back_later else self.kept

    def stage_paths(self) -> list[int]:
        """The paths of the kernel of each stage after set-up, in whole rounds."""
        rows = len(self.rows)
        blocks = self.blocks
        paths = {
            Each.PATH: rows * blocks.count * BATCHES,
            Each.SUM: rows * blocks.busy * self.cell_slots if blocks.count > 1 else 0,
            Each.BATCH: rows * BATCHES,
            Each.SLOT: self.lines * self.kept,
            Each.ARRAY: rows * len(self.arrays) * self.slots.outputs * summary.PARTS,
        }
        return [-(-paths[part.each] // BATCHES) * BATCHES for part in self.build.parts[1:]]

    def task(self) -> Task:
        build = self.build
        request = self.request
        blocks = self.blocks
        rows = len(self.rows)
        arguments = {
            **self.table.shared,
            **self.table.take(self.rows).columns,
            **self.capacities,
            **{name: rows * extent.size(self.table.shared) for name, extent in build.outline.table_lengths.items()},
            cells.ROWS: rows,
            cells.BLOCKS: blocks.count,
            cells.ROUNDS: blocks.rounds,
            cells.BUSY: blocks.busy,
            cells.SLOTS: self.cell_slots,
            **blocks.positions(self.rows),
        }
        block_slots = 0 if build.recipe.sampling else rows * blocks.busy * self.cell_slots
        if build.recipe.sampling:
            arguments[cells.SUMMARY_LENGTH] = 0
            size = arguments[cells.CELLS_LENGTH] = rows * request.paths * self.sample_width()
        else:
            arguments[cells.CELLS_LENGTH] = blocks.count * block_slots
            arguments |= self.summary_arguments()
            size = arguments[cells.SUMMARY_LENGTH]
        known = {name: each for name, each in arguments.items() if name in build.layout.places}
        inputs = Inputs(build.layout, known, build.outline.host_reads)
        task = Task(inputs, self.stage_paths(), 0, inputs.sizes[Space.OUTPUT], size, request.seed, 0, request.threads)
        task.handed_over = task.outputs - (blocks.count - 1) * block_slots  # the first block holds the sum of all
        return task

    def sample_width(self) -> int:
        assert self.build.single
        return self.build.single.layout.sizes[Space.OUTPUT]

    def summary_arguments(self) -> dict[str, Any]:
        rows = len(self.rows)
        contrasts, group_size = self.contrasts.shape
        group, contrast = np.divmod(np.arange(self.lines - rows), max(contrasts, 1))
        counts, weights = batch_sizes(self.request.paths, 0)
        outputs = np.arange(self.slots.outputs)
        starts = [self.slots.sums[name].start + size * outputs for name, size in self.arrays.items()]
        arrays = len(starts) * len(outputs)
        residuals_start = self.lines * self.kept * summary.FIELDS + rows * arrays * summary.PARTS
        return {
            summary.LINES: self.lines,
            summary.FIRST_ROWS: np.concatenate([np.arange(rows), group * group_size]),
            summary.ROW_COUNTS: np.repeat([1, group_size], [rows, self.lines - rows]),
            summary.WEIGHT_STARTS: np.concatenate([np.zeros(rows), 1 + contrast * group_size]),
            summary.WEIGHTS: np.append(1.0, self.contrasts),
            summary.WEIGHTS_LENGTH: 1 + self.contrasts.size,
            summary.KEPT: self.kept,
            summary.GREEK_SLOTS: self.slots.greek_slots,
            summary.VALUES_START: self.slots.sums[VALUES].start,
            summary.OUTPUTS: self.slots.outputs,
            summary.KEPT_BATCHES: self.request.kept_batches,
            summary.FIRST_RESIDUAL_LINE: self.first_residual_line,
            summary.RESIDUALS_START: residuals_start,
            summary.RESIDUAL_SCALE: np.array([0.0 if math.isnan(self.residual_scale) else self.residual_scale]),
            summary.SHARES: counts / self.request.paths,
            summary.VARIANCE_WEIGHTS: np.nan_to_num(weights / weights.max()),
            summary.ARRAYS: arrays,
            summary.ARRAY_STARTS: np.ravel(starts),
            summary.ARRAY_SIZES: np.repeat(list(self.arrays.values()), len(outputs)),
            cells.SUMMARY_LENGTH: residuals_start + math.prod(self.residuals),
        }

    @np.errstate(all="ignore")
    def sums(self, numbers: Floats) -> Sums:
        """Read what the last stage has written."""
        rows = len(self.rows)
        paths = self.request.paths
        begin = self.first_batch
        if self.build.recipe.sampling:
            sums = Sums(self.slots, paths, begin, np.zeros((rows, 0)), None, numbers.reshape(rows, -1))
            sums.errors = sums.means
            return sums
        ends = [self.lines * self.kept * summary.FIELDS, len(numbers) - math.prod(self.residuals)]
        fields, squares, residuals = numbers[: ends[0]], numbers[ends[0] : ends[1]], numbers[ends[1] :]
        if math.isnan(self.residual_scale):  # which not every GPU would pass on
            residuals[:] = math.nan
        fields = fields.reshape(summary.FIELDS, self.kept, self.lines).T
        unit = np.sqrt(batch_sizes(paths, begin)[1].max())

        def of_lines(lines: slice, slots: Slots, shift: Floats | None) -> Sums:
            means = fields[lines, :, summary.TOTAL]
            means /= paths  # in place, since fresh memory of this size is slow to get
            sums = Sums(slots, paths, begin, means, shift, np.zeros((len(means), 0)))
            sums.errors = fields[lines, :, summary.ERROR]
            sums.errors *= unit
            sums.summarised_carriers = {
                name: fields[lines, slots.sums[name], summary.CARRIERS] for name in slots.derivatives
            }
            return sums

        shift = self.table.columns[SHIFT][self.rows] if SHIFT in self.table.columns else None
        sums = of_lines(slice(rows), self.slots, shift)
        squares = squares.reshape(rows, len(self.arrays), self.slots.outputs, summary.PARTS).sum(axis=3)
        sums.summarised_carriers.update(zip(self.arrays, 1 / squares.transpose(1, 0, 2)))
        if self.lines > rows:
            sums.contrasts = of_lines(slice(rows, None), self.slots.of_contrasts(), None)
        (sums.contrasts or sums).summarised_residuals = residuals.reshape(self.residuals).transpose(1, 2, 0)
        return sums
