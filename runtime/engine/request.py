"""What the engine is asked to run: a table of arguments, and a range of paths for each of its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..launch import Arguments, Floats, Integers, Reporter

if TYPE_CHECKING:
    from ..distributed.couriers import Courier

Rows: TypeAlias = Sequence[int]  # the numbers of some rows of a table
Columns: TypeAlias = Mapping[str, NDArray[Any]]  # each has an entry for every row along its first axis

# The argument that says how many paths past the request's `first_path` a row starts. It is 0 if there is none.
OFFSET = "rows.offset"


def as_indexes(rows: Rows | Integers) -> Integers:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else np.asarray(rows, np.intp)


@dataclass(slots=True)
class Table:
    """The arguments of each row. A call is a table of one row, and a column overrides a shared argument.

    A column of objects holds entries that cannot be stacked, such as arrays of different lengths.
    """

    shared: Arguments
    columns: Columns = field(default_factory=dict)
    rows: int = 1

    def row(self, number: int) -> Arguments:
        if not self.columns:
            return self.shared
        return {**self.shared, **{name: column[number] for name, column in self.columns.items()}}

    def column(self, name: str) -> Floats:
        """An argument of every row, be it shared or not."""
        if name in self.columns:
            return np.asarray(self.columns[name], np.float64)
        shared = np.asarray(self.shared[name], np.float64)
        return np.broadcast_to(shared, (self.rows, *shared.shape))

    def has(self, name: str) -> bool:
        return name in self.shared or name in self.columns

    def take(self, rows: Rows | Integers) -> Table:
        if isinstance(rows, range) and rows == range(self.rows):
            return self  # a resident column stays so
        chosen = slice(rows.start, rows.stop) if isinstance(rows, range) else as_indexes(rows)  # a slice copies nothing
        return Table(self.shared, {name: column[chosen] for name, column in self.columns.items()}, len(rows))

    def with_shared(self, arguments: Arguments) -> Table:
        return Table({**self.shared, **arguments}, self.columns, self.rows)

    def with_columns(self, columns: Columns) -> Table:
        return Table(self.shared, {**self.columns, **columns}, self.rows)

    def without(self, name: str) -> Table:
        if not self.has(name):
            return self
        shared, columns = ({key: each[key] for key in each if key != name} for each in (self.shared, self.columns))
        return Table(shared, columns, self.rows)

    def stackable_parts(self, rows: Rows) -> Iterator[tuple[Rows, Table]]:
        """Sort rows by their entries in the columns of objects. Each part comes with a table that shares those."""
        objects = {name: column for name, column in self.columns.items() if column.dtype == object}
        if not objects:
            yield rows, self
            return
        stacked = {name: column for name, column in self.columns.items() if name not in objects}
        parts: defaultdict[object, list[int]] = defaultdict(list)
        for row in rows:
            entries = (column[row] for column in objects.values())
            parts[tuple(id(each) if isinstance(each, np.ndarray) else each for each in entries)].append(row)
        for part in parts.values():
            shared = {name: column[part[0]] for name, column in objects.items()}
            yield part, Table({**self.shared, **shared}, stacked, self.rows)


@dataclass(slots=True)
class Request:
    """Every row runs as many paths, and the same ones unless the table has an `OFFSET`."""

    table: Table
    seed: int
    first_path: int
    paths: int
    threads: int | None = None
    progress: Reporter | None = None
    courier: Courier | None = None  # takes the tasks to an executor
    # Whether it pays to compile kernels that run many rows in a launch, as it does for a sweep.
    together: bool = False
    # Weights, as [contrast, row of a group]. The rows then come in groups, and each weighted sum of the Greeks of a
    # group's rows is summarised too, with the error that it has on common draws. A group has one `OFFSET`.
    contrasts: Floats | None = None
    # By feature, what an earlier run on nearly the same rows has learnt: see `Outcome.bequest`.
    inherited: Mapping[object, Any] | None = None
    # If not, the rows are launched once, and their sums are taken as they come.
    reviewed: bool = True
    is_heeded: bool = True  # whether anyone will read its warnings
    meanwhile: Sequence[Callable[[], object]] = ()  # see `Monitor.meanwhile`
    # How many batches are left in the residuals of sums that are summarised. It is a power of two, and 1 for none.
    kept_batches: int = 1
    # The paths that see each other, if the payoff works across paths. A probe of such a payoff has none.
    population: int | None = None
    probed_population: int = 0  # in a probe, which has none: that of the run on whose behalf it is made

    def first_paths(self) -> NDArray[np.uint64]:
        """Of each row."""
        offsets = self.table.columns.get(OFFSET, self.table.shared.get(OFFSET, 0))
        return np.full(self.table.rows, self.first_path, np.uint64) + np.asarray(offsets, np.uint64)

    @property
    def group_size(self) -> int:
        return 1 if self.contrasts is None else self.contrasts.shape[1]
