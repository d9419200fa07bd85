"""Tables for a terminal. Cells are text, never Rich's markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich.table import Column, Table
from rich.text import Text


def make_table(heads: Sequence[str], rows: Sequence[Iterable[object]]) -> Table:
    cells = [[Text(str(each)) for each in row] for row in rows]
    columns = [Column(head, overflow="fold") for head in heads or [""] * len(cells[0])]
    table = Table(*columns, box=None, show_header=bool(heads))
    for row in cells:
        table.add_row(*row)
    return table
