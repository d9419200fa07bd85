"""Works out how long the tables of set-up must be for a request: see `passes/staging/tables.py`."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ...ir.interpreter import Interpreter
from ...ir.nodes import Function
from ...passes.plan import SIZES, table_length_name
from ..compiling.build import Build
from .request import Table


def with_lengths(build: Build, table: Table) -> Table | None:
    """The table with the lengths that its longest row needs, or None if those would take too much room."""
    sizing = build.outline.sizing
    if sizing is None:
        return table
    names = [each.name for each in sizing.parameters[:-1]]
    if table.columns.keys().isdisjoint(names):
        rows = [tuple(table.shared[name] for name in names)]
    else:
        rows = np.unique([table.column(name) for name in names], axis=1).T.tolist()
    share, *lengths = map(max, zip(*(_sizes(sizing, *row) for row in rows)))
    if not share <= 1:
        return None
    return table.with_shared({table_length_name(number): int(length) for number, length in enumerate(lengths)})


@lru_cache(maxsize=256)
def _sizes(sizing: Function, *numbers: float) -> list[float]:
    sizes = np.zeros((1, sizing.output_size))
    arguments = {parameter.name: number for parameter, number in zip(sizing.parameters, numbers)}
    Interpreter({**arguments, SIZES: sizes}, 0, 0, 1, libm=True).run(sizing)
    return sizes[0].tolist()  # type: ignore[no-any-return]
