"""The two ways in which a flight's kernel hands over a meeting's terms, and the report of where it has stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....ir import ops
from ....ir.intervals import Intervals
from ....ir.nodes import BATCHES, F64, INT, Buffer, Role, Space, Value, constant
from ....ir.pools import Pool
from ....passes.analysis.linear import Terms, linear_terms, total_of
from ....passes.plan import Extent
from ..probes.tolerant import Variable
from .fits import cells_of
from .state import State, halves

REPORT = "flight.report"  # the shared integers as a launch leaves them
TERMS = "flight.terms"
CELL = "flight.cell"  # to which a path's terms belong


def _divided(index: Value, width: int) -> tuple[Value, Value]:
    """The quotient and the remainder. Where the index shows them, a term's place is known without a division."""
    whole: Terms = {}
    rest: Terms = {}
    for term, multiple in linear_terms(index).items():
        if multiple % width:
            rest[term] = multiple
        else:
            whole[term] = multiple // width
    remainder = total_of(rest)
    low, high = Intervals().of(remainder)
    if low >= 0 and high < width:
        return total_of(whole), remainder
    quotient = ops.divide_sizes(index, constant(width, INT))
    return quotient, index - quotient * width


class SummedTerms:
    """Both are among the kernel's sums, and the report is in halves."""

    def __init__(self, state: State, pools: Mapping[Buffer, Pool], integers: int) -> None:
        self.builder = builder = state.builder
        self.wide = state.wide
        self.reported = builder.array(REPORT, F64, Space.SUM, constant(2 * integers, INT))
        self.terms = builder.array(TERMS, F64, Space.SUM, constant(max(each.terms for each in pools.values()), INT))
        self.terms.role = Role.PARTIAL

    def start(self, piece: Value, ahead: Sequence[Sequence[Buffer]]) -> None:
        """`ahead` has, for each piece, the pools at which a launch from there may stop."""

    def add(self, pool: Buffer, index: Value, term: Value) -> None:
        self.builder.add_at(self.terms, index, term)

    def finish(self, pool: Buffer) -> None:
        """The path has come to the pool's meeting."""

    def report(self, integers: Sequence[Value]) -> None:
        for slot, half in enumerate(half for each in integers for half in halves(self.builder, each, self.wide)):
            self.builder.add_at(self.reported, slot, half)


class StoredTerms:
    """Both are left in the state, as each path's cell and its terms for that cell. See `meetings.cuh`.

    A path adds to each observed term once. Its adjoints may come in several parts or none, so it gathers those first.
    """

    def __init__(self, state: State, pools: Mapping[Buffer, Pool], integers: int) -> None:
        self.builder = builder = state.builder
        self.state = state
        self.cells = {buffer: cells_of(pool) for buffer, pool in pools.items()}
        self.widths = {buffer: pool.terms // self.cells[buffer] for buffer, pool in pools.items()}
        self.adjoints = {buffer: self.widths[buffer] for buffer, pool in pools.items() if buffer.name != pool.name}
        self.reported = state.new_rows(REPORT, Extent(-(-integers // BATCHES), 1))
        self.stored_cell = state.new_rows(CELL, Extent(1, 1))
        self.terms = state.new_rows(TERMS, Extent(max(self.widths.values()), 1))
        self.cell = Variable(builder, INT, "cell", 0)
        self.gathered = builder.allocate(F64, max(self.adjoints.values(), default=1), "adjoints")

    def start(self, piece: Value, ahead: Sequence[Sequence[Buffer]]) -> None:
        count: Value = constant(0, INT)
        for number, pools in enumerate(ahead):
            if width := max(self.adjoints.get(each, 0) for each in pools):
                count = ops.SELECT(ops.EQ(piece, number), width, count, type=INT)
        self.builder.fill(self.gathered, count, 0.0)

    def add(self, pool: Buffer, index: Value, term: Value) -> None:
        if self.cells[pool] > 1:
            cell, index = _divided(index, self.widths[pool])
            self.cell.set(cell)
        if pool in self.adjoints:
            self.builder.add_at(self.gathered, index, self.builder.convert(term, F64))
        else:
            self.state.store(self.terms, index, term)

    def finish(self, pool: Buffer) -> None:
        if self.cells[pool] > 1:
            self.state.store(self.stored_cell, constant(0, INT), self.cell.get())
        if pool in self.adjoints:
            self.builder.repeat(
                self.widths[pool], lambda index: self.state.store(self.terms, index, ops.LOAD(self.gathered, index))
            )

    def report(self, integers: Sequence[Value]) -> None:
        for slot, each in enumerate(integers):
            self.builder.store(self.reported, slot, self.builder.convert(self.builder.convert(each, INT), F64))
