"""Finds the adjoint of a shared matrix, which adds an outer product to its sums, and makes a matrix product of it.

Element by element, each term would cost a load and a store of a sum, or an atomic sum. So the vectors of several
steps are kept, and their product is added once. A warp also multiplies those of its 32 paths, in shared memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ...ir import ops
from ...ir.dataflow import Flow, varying
from ...ir.nodes import (
    INT,
    TRUE,
    Block,
    Buffer,
    Function,
    Instruction,
    Loop,
    Space,
    Value,
    blocks_of,
    constant,
    literal,
    walk,
)
from ...ir.op import match
from ..analysis.footprints import split_index
from ..analysis.invariance import written_buffers
from ..analysis.linear import ONE, Terms, total_of
from ..optimise.fold import Folder
from ..optimise.simplify import tidy
from ..registry import ir_pass

_FEWEST = 4  # rows, and columns
_KEPT_STEPS = 16  # a power of two. So many terms may be added in fp32.
_MOST_TILE_COLUMNS = 8


@dataclass(eq=False)
class _Product:
    """Two nested loops that add `left * right` to the slot `base + row_stride * row + column_stride * column`."""

    add: Instruction
    rows: Loop
    columns: Loop
    steps: Loop | None  # whose body holds `rows`, if the base is the same in all its trips
    left: Value  # does not depend on the column
    right: Value  # does not depend on the row
    making_right: Block
    base: Terms
    row_stride: Terms
    column_stride: int


@ir_pass
def gather_outer_products(function: Function, by_warp: bool, most_totals: int) -> Function:
    """Returns `function` itself if it has none. Without `by_warp`, a tile has up to `most_totals` elements."""
    changing = varying(function)
    found = [
        each
        for each in _find_products(function.body, None)
        if changing.isdisjoint([each.add.operands[1], each.rows.count, each.columns.count]) and (by_warp or each.steps)
    ]
    if not found:
        return function

    for each in found if by_warp else ():
        # Its threads keep one tile in registers. Paths that have made different numbers of steps cannot share any.
        is_small = all(0 < (literal(loop.count) or 0) <= most_totals for loop in (each.rows, each.columns))
        if is_small or (each.steps and each.steps.count in changing):
            each.steps = None
    return tidy((_ByWarp(found) if by_warp else _InTiles(found, most_totals)).run(function))


def _find_products(block: Block, around: Loop | None) -> Iterator[_Product]:
    for statement in block:
        if isinstance(statement, Loop) and statement.proceed is TRUE and (literal(statement.count) or 0) >= _FEWEST:
            for inner in (each for each in statement.body if isinstance(each, Loop) and each.proceed is TRUE):
                adds = (each for each in inner.body if isinstance(each, Instruction) and each.op is ops.ADD_AT)
                yield from filter(None, (_as_product(add, statement, inner, around) for add in adds))
        for part in blocks_of(statement):
            yield from _find_products(part, statement if isinstance(statement, Loop) else None)


def _as_product(add: Instruction, rows: Loop, columns: Loop, around: Loop | None) -> _Product | None:
    factors = match(add.operands[2], ops.MUL)
    # The length of a buffer must be a constant or a parameter.
    is_sized = columns.count.definition is None and not 0 <= (literal(columns.count) or -1) < _FEWEST
    if add.buffer.space is not Space.SUM or not factors or not is_sized:
        return None
    in_rows, in_columns = set(walk([rows])), set(walk([columns]))
    stride, base, rest = split_index(add.operands[1], rows, in_rows)
    base[ONE] = rest.pop(ONE, 0)
    column_stride = rest.pop(columns.index, 0)
    row_stride: Terms = {ONE: stride}
    for term in list(rest):  # a row whose length comes with the call
        if match(term, ops.MUL) in ((rows.index, columns.count), (columns.count, rows.index)):
            row_stride[columns.count] = rest.pop(term)
    if rest or not column_stride:
        return None
    left, right = sorted(factors, key=lambda factor: factor.definition in in_columns)
    behind = Flow(rows.body, control=True).upstream([right])
    sources = {each.definition for each in behind if isinstance(each, Value) and each is not columns.index} & in_rows
    is_plain = all(isinstance(each, Instruction) and each.op is not ops.ALLOCATE for each in sources)
    if left.definition in in_columns or not is_plain or not behind.isdisjoint(written_buffers([rows])):
        return None
    in_steps = set(walk([around])) if around else set()
    is_kept = around and around.descending and not any(term.definition in in_steps for term in base)
    making_right = [each for each in walk(rows.body) if each in sources]
    return _Product(
        add, rows, columns, around if is_kept else None, left, right, making_right, base, row_stride, column_stride
    )


class _Gatherer(Folder):
    """Stores the two vectors of each product, in place of adding their terms."""

    def __init__(self, products: Sequence[_Product]) -> None:
        super().__init__()
        self.products = products
        self.adds = {each.add for each in products}
        self.vectors: dict[_Product, tuple[Buffer, Buffer]] = {}

    def allocate_vectors(self, product: _Product, copies: int) -> None:
        left, right = (
            self.allocate(product.left.type, loop.count, name, copies)
            for loop, name in ((product.rows, "left"), (product.columns, "right"))
        )
        self.vectors[product] = left, right

    def copy_number(self, product: _Product) -> Value:
        return self.get(product.steps.index) & _KEPT_STEPS - 1 if product.steps else constant(0, INT)

    def finish(self, product: _Product) -> None:
        """The steps descend, so the last of those that are kept together is a multiple of their number."""
        copies: Value = constant(1, INT)
        if product.steps:
            copies = ops.MIN(self.get(product.steps.count) - self.get(product.steps.index), _KEPT_STEPS)

        def add_all() -> tuple[()]:
            self.add_product(product, copies, total_of(product.base, self.get), total_of(product.row_stride, self.get))
            return ()

        self.branch(ops.EQ(self.copy_number(product), 0), add_all)

    def add_product(self, product: _Product, copies: Value, base: Value, row_stride: Value) -> None:
        raise NotImplementedError

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction not in self.adds:
            super().visit_instruction(instruction)

    def visit_loop(self, loop: Loop) -> None:
        for each in self.products:
            if loop is (each.steps or each.rows):
                self.allocate_vectors(each, _KEPT_STEPS if each.steps else 1)
        own = [each for each in self.products if each.rows is loop]
        for each in own:
            self.store_right(each)
        for each in (each for each in self.products if each.columns is loop):
            place = self.copy_number(each) * each.rows.count + self.get(each.rows.index)
            self.store(self.vectors[each][0], place, self.get(each.left))
        super().visit_loop(loop)
        for each in own:
            self.stand_in_for(each.add)
            self.finish(each)

    def store_right(self, product: _Product) -> None:
        def store(column: Value) -> None:
            self.values[product.columns.index] = column
            self.visit_block(product.making_right)
            self.store(self.vectors[product][1], start + column, self.get(product.right))

        start = self.copy_number(product) * product.columns.count
        self.repeat(product.columns.count, store)


class _ByWarp(_Gatherer):
    def add_product(self, product: _Product, copies: Value, base: Value, row_stride: Value) -> None:
        strides = row_stride, constant(product.column_stride, INT)
        self.perform(ops.ADD_OUTER, (product.add.buffer, base, *strides, copies, *self.vectors[product]))


class _InTiles(_Gatherer):
    def __init__(self, products: Sequence[_Product], most_totals: int) -> None:
        super().__init__(products)
        self.tile_columns = min(most_totals, _MOST_TILE_COLUMNS)
        self.tile_rows = most_totals // self.tile_columns

    def add_product(self, product: _Product, copies: Value, base: Value, row_stride: Value) -> None:
        left, right = self.vectors[product]

        def add_tile(rows: list[Value], columns: list[Value]) -> None:
            def add_step(step: Value, totals: list[Value]) -> tuple[list[Value], Value]:
                lefts = [ops.LOAD(left, step * left.length + row) for row in rows]
                rights = [ops.LOAD(right, step * right.length + column) for column in columns]
                return [ops.FMA(*pair, total) for pair, total in zip(itertools.product(lefts, rights), totals)], TRUE

            totals = self.loop(copies, [constant(0, left.type)] * (len(rows) * len(columns)), add_step)
            for (row, column), total in zip(itertools.product(rows, columns), totals):
                self.add_at(product.add.buffer, base + row * row_stride + column * product.column_stride, total)

        self.for_tiles(
            right.length,
            self.tile_columns,
            lambda columns: self.for_tiles(left.length, self.tile_rows, lambda rows: add_tile(rows, columns)),
        )

    def for_tiles(self, count: Value, size: int, action: Callable[[list[Value]], None]) -> None:
        size = next((each for each in range(size, size // 2, -1) if (literal(count) or 1) % each == 0), size)
        tiles = ops.FLOOR_DIVIDE(count, size)
        self.repeat(tiles, lambda tile: action([tile * size + offset for offset in range(size)]))
        self.repeat(count - tiles * size, lambda index: action([tiles * size + index]))
