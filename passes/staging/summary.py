"""The stages that reduce the batch sums of many rows to a few numbers each, where those sums already lie.

They read the `CELLS` of `rows.py` and fill `SUMMARY`. Nothing in them depends on the payoff. They work out what
`Sums` does with NumPy for one row, on numbers that are scaled so that fp32 neither overflows nor underflows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir import ops
from ...ir.nodes import BATCHES, F64, INT, TRUE, Buffer, Function, Operand, Space, Type, Value, constant
from ..registry import ir_pass
from .rows import BEGIN, BLOCKS, BUSY, ROWS, StageBuilder

# A line of the summary is a weighted sum of consecutive rows: a row itself, or a contrast between several.
LINES = "summary.lines"
FIRST_ROWS = "summary.first_rows"  # for each line
ROW_COUNTS = "summary.row_counts"  # for each line
WEIGHTS = "summary.weights"
WEIGHTS_LENGTH = "summary.weights_length"
WEIGHT_STARTS = "summary.weight_starts"  # for each line, in `WEIGHTS`
KEPT = "summary.kept"  # the slots that are summarised, which come first in a cell
GREEK_SLOTS = "summary.greek_slots"  # which come first of those. A contrast leaves the others at 0.
VALUES_START = "summary.values_start"  # among the slots
OUTPUTS = "summary.outputs"
KEPT_BATCHES = "summary.kept_batches"  # in the residuals
FIRST_RESIDUAL_LINE = "summary.first_residual_line"  # earlier lines have none
RESIDUALS_START = "summary.residuals_start"  # in the summary
RESIDUAL_SCALE = "summary.residual_scale"  # one number
# These two start at the batch of a row's first path.
SHARES = "summary.shares"  # for each batch, its share of the paths
VARIANCE_WEIGHTS = "summary.variance_weights"  # for each batch, relative to the largest
# A Greek by an array takes consecutive slots for each output.
ARRAYS = "summary.arrays"
ARRAY_STARTS = "summary.array_starts"
ARRAY_SIZES = "summary.array_sizes"

# The summary is [field, slot, line], then [row, array, part], and then the residuals, as
# [slot of a Greek or a value, kept batch, line]. NumPy is slow unless the longest axis is the last.
TOTAL, ERROR, CARRIERS, FIELDS = range(4)
PARTS = 32  # into which the batches of an array are cut, to give a GPU enough threads

_RUN = 16  # numbers are added in runs of this many, which keeps a sum in fp32 within two or three roundings


class _Summariser(StageBuilder):
    first_batch: Value  # of the row that a thread works on

    def __init__(self, real: Type, on_gpu: bool) -> None:
        super().__init__()
        self.real = real
        self.on_gpu = on_gpu

    def for_each(self, name: str, count: Callable[[], Value], run: Callable[[Value], None]) -> Function:
        """The stage that calls `run` with each number below `count`, in a launch of whole rounds of paths.

        Neighbouring numbers read neighbouring memory, so they go to paths that run side by side. On a CPU those are
        of consecutive batches, and on a GPU of the same batch.
        """

        def arm() -> tuple[()]:
            run(number)
            return ()

        with self.activated():
            limit = count()
            number = self.convert(ops.PATH_LOW(), INT)
            if self.on_gpu:
                rounds = ops.divide_sizes(limit + (BATCHES - 1), constant(BATCHES, INT))
                number = (number & BATCHES - 1) * rounds + self.convert(ops.POINT(), INT)
            self.branch(number < limit, arm)
        return self.function(name)

    def divided(self, number: Value, divisor: Value) -> tuple[Value, Value]:
        quotient = ops.divide_sizes(number, divisor)
        return quotient, number - quotient * divisor

    def integer(self, name: str, length: str, index: Value) -> Value:
        return ops.LOAD(self.array(name, INT, Space.INPUT, self.length(length)), index)

    def turn_to(self, row: Value, is_staggered: bool) -> None:
        self.first_batch = self.integer(BEGIN, ROWS, row) if is_staggered else self.length(BEGIN)

    def of_batch(self, name: str, batch: Value) -> Value:
        place = batch - self.first_batch & BATCHES - 1
        return ops.LOAD(self.array(name, F64, Space.INPUT, constant(BATCHES, INT)), place, type=self.real)

    def read(self, buffer: Buffer, index: Value) -> Value:
        return ops.LOAD(buffer, index, type=self.real)

    def field_place(self, field: int, line: Value, slot: Value) -> Value:
        return (self.length(KEPT) * field + slot) * self.length(LINES) + line

    def fold(self, count: Operand, size: int, step: Callable[..., Sequence[Value]]) -> list[Value]:
        """Append a loop over `size` reals that start at 0. `step` takes the index and them."""
        return self.loop(count, [constant(0, self.real)] * size, lambda index, state: (step(index, *state), TRUE))

    def inverse(self, size: Value) -> Value:
        return 1 / ops.MAX(size, 1e-290 if self.real is F64 else 1e-30)

    def deviation(self, number: Value, total: Value, batch: Value) -> Value:
        return number - total * self.of_batch(SHARES, batch)

    def share_of_variance(self, number: Value, total: Value, batch: Value, scale: Value) -> Value:
        deviation = self.deviation(number, total, batch) * scale
        return deviation * deviation * self.of_batch(VARIANCE_WEIGHTS, batch)

    def residual_store(self, line: Value, slot: Value) -> Callable[[Value, Value], None]:
        """What takes a kept batch and its residual for one slot of one line, and stores it if that slot has any."""
        greeks, outputs, first = map(self.length, (GREEK_SLOTS, OUTPUTS, FIRST_RESIDUAL_LINE))
        output = slot - self.length(VALUES_START)
        is_wanted = (line >= first) & ((slot < greeks) | ((output >= 0) & (output < outputs)))
        column = ops.SELECT(slot < greeks, slot, greeks + output)
        stride = self.length(LINES) - first
        place = self.length(RESIDUALS_START) + column * self.length(KEPT_BATCHES) * stride + line - first
        scale = self.read(self.array(RESIDUAL_SCALE, F64, Space.INPUT, constant(1, INT)), constant(0, INT))

        def store(batch: Value, residual: Value) -> None:
            def arm() -> tuple[()]:
                self.store(self.summary, place + batch * stride, residual * scale)
                return ()

            self.branch(is_wanted, arm)

        return store


@ir_pass
def add_blocks(real: Type, on_gpu: bool) -> Function:
    """Make a kernel in which each path adds up one slot of one batch of one row over the blocks, into the first."""
    stage = _Summariser(real, on_gpu)

    def add_slot(place: Value) -> None:
        stride = stage.cell_start(stage.length(ROWS), 0)
        (total,) = stage.fold(
            stage.length(BLOCKS), 1, lambda block, total: [total + stage.read(stage.cells, block * stride + place)]
        )
        stage.store(stage.cells, place, total)

    return stage.for_each("add_blocks", lambda: stage.cell_start(stage.length(ROWS), 0), add_slot)


@ir_pass
def summarise_slots(real: Type, on_gpu: bool, is_staggered: bool) -> Function:
    """Make a kernel in which each path gives the fields of one slot of one line.

    If `is_staggered`, each row starts in a batch of its own.
    """
    stage = _Summariser(real, on_gpu)

    def summarise(thread: Value) -> None:
        line, slot = stage.divided(thread, stage.length(KEPT))
        first, count, start = (stage.integer(name, LINES, line) for name in (FIRST_ROWS, ROW_COUNTS, WEIGHT_STARTS))
        stage.turn_to(first, is_staggered)
        weights = stage.array(WEIGHTS, F64, Space.INPUT, stage.length(WEIGHTS_LENGTH))
        is_wanted = (line < stage.length(ROWS)) | (slot < stage.length(GREEK_SLOTS))
        busy = ops.SELECT(is_wanted, stage.length(BUSY), 0)

        def batch_sum(batch: Value) -> Value:
            def add_row(row: Value, total: Value) -> list[Value]:
                number = stage.read(stage.cells, stage.cell_start(first + row, batch) + slot)
                return [total + stage.read(weights, start + row) * number]

            return stage.fold(count, 1, add_row)[0]

        def add_run(run: Value, total: Value, size: Value) -> list[Value]:
            def add_batch(step: Value, total: Value, size: Value) -> list[Value]:
                number = batch_sum(run * _RUN + step)
                return [total + number, size + abs(number)]

            own_total, own_size = stage.fold(ops.MIN(busy - run * _RUN, _RUN), 2, add_batch)
            return [total + own_total, size + own_size]

        total, size = stage.fold(ops.divide_sizes(busy + (_RUN - 1), constant(_RUN, INT)), 2, add_run)
        size = size * (1 / BATCHES)
        scale = stage.inverse(size)

        kept = stage.length(KEPT_BATCHES)
        store_residual = stage.residual_store(line, slot)

        def add_kept(first: Value, variance: Value, squares: Value) -> list[Value]:
            def add_share(step: Value, variance: Value, squares: Value, residual: Value) -> list[Value]:
                batch = first + step * kept
                number = batch_sum(batch)
                share = stage.share_of_variance(number, total, batch, scale)
                return [variance + share, squares + share * share, residual + stage.deviation(number, total, batch)]

            own_variance, own_squares, residual = stage.fold(
                ops.divide_sizes(busy + kept - 1 - first, kept), 3, add_share
            )
            store_residual(first, residual)
            return [variance + own_variance, squares + own_squares]

        variance, squares = stage.fold(kept, 2, add_kept)
        fields = {
            TOTAL: total,
            ERROR: size * ops.SQRT(variance),
            CARRIERS: variance * variance * stage.inverse(squares),
        }
        for field, number in fields.items():
            stage.store(stage.summary, stage.field_place(field, line, slot), number)

    return stage.for_each("summarise_slots", lambda: stage.length(LINES) * stage.length(KEPT), summarise)


@ir_pass
def summarise_arrays(real: Type, on_gpu: bool, is_staggered: bool) -> Function:
    """Make the kernel that counts the carriers of arrays.

    Each path adds up, over some batches, the square of a batch's share of the whole variance of one array.
    """
    stage = _Summariser(real, on_gpu)

    def summarise(thread: Value) -> None:
        kept = stage.length(KEPT)
        row, array = stage.divided(thread >> PARTS.bit_length() - 1, stage.length(ARRAYS))
        start, size = (stage.integer(name, ARRAYS, array) for name in (ARRAY_STARTS, ARRAY_SIZES))
        stage.turn_to(row, is_staggered)

        def field(element: Value, number: int) -> Value:
            return stage.read(stage.summary, stage.field_place(number, row, start + element))

        def squared(number: Value) -> Value:
            return number * number

        (largest,) = stage.fold(size, 1, lambda element, most: [ops.MAX(most, field(element, ERROR))])
        scale = stage.inverse(largest)
        (variance,) = stage.fold(size, 1, lambda element, total: [total + squared(field(element, ERROR) * scale)])
        first = (thread & PARTS - 1) * (BATCHES // PARTS)

        def add_batch(step: Value, squares: Value) -> list[Value]:
            def add_element(element: Value, share: Value) -> list[Value]:
                number = stage.read(stage.cells, stage.cell_start(row, first + step) + start + element)
                return [share + stage.share_of_variance(number, field(element, TOTAL), first + step, scale)]

            return [squares + squared(stage.fold(size, 1, add_element)[0] * stage.inverse(variance))]

        (squares,) = stage.fold(ops.MIN(stage.length(BUSY) - first, BATCHES // PARTS), 1, add_batch)
        stage.store(stage.summary, stage.length(LINES) * kept * FIELDS + thread, squares)

    return stage.for_each("summarise_arrays", lambda: stage.length(ROWS) * stage.length(ARRAYS) * PARTS, summarise)
