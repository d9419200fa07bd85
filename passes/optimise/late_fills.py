"""Moves the filling of a local array into the first loop that uses it, where each trip has a row of its own.

The reverse pass clears an array of adjoints and then adds to each element. With this pass, it writes each one once.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.intervals import Intervals
from ...ir.nodes import (
    TRUE,
    Block,
    Constant,
    Function,
    Instruction,
    Loop,
    Space,
    Statement,
    Value,
    blocks_of,
    free_values,
    literal,
    walk,
)
from ..analysis.footprints import footprints
from ..analysis.linear import ONE, linear_terms
from ..registry import ir_pass
from .hoist import Omitter
from .simplify import tidy

_LONGEST_ROW = 32  # its stores are written out


@ir_pass
def fill_late(function: Function) -> Function:
    """Returns `function` itself if no fill can move."""
    blocks = (function.body, *(inner for each in walk(function.body) for inner in blocks_of(each)))
    moves = [move for block in blocks for move in _moves(block)]
    return tidy(_Filler(moves).run(function)) if moves else function


class _Move:
    """In trip `i` of the loop, the row is the elements `stride * i + offset`, for each of the `offsets`."""

    def __init__(self, fill: Instruction, loop: Loop, stride: int) -> None:
        self.fill = fill
        self.loop = loop
        self.stride = stride
        first = 0 if stride > 0 else literal(loop.count) * -stride + stride
        self.offsets = range(first, first + abs(stride))


def _fills_of(statement: Statement) -> list[Instruction]:
    """The stores of a loop that does nothing but fill whole arrays with constants."""
    if not isinstance(statement, Loop) or statement.proceed is not TRUE or not isinstance(statement.count, Constant):
        return []
    stores = [
        each
        for each in statement.body
        if isinstance(each, Instruction) and each.op is ops.STORE and each.buffer.space is Space.LOCAL
        if each.operands[1] is statement.index and isinstance(each.operands[2], Constant)
        if each.buffer.static_size == statement.count.number
    ]
    return stores if len({each.buffer for each in stores}) == len(statement.body) else []


def _moves(block: Block) -> list[_Move]:
    found = []
    waiting: dict[Value, Instruction] = {}  # by their buffers, the fills that nothing has used yet
    for statement in block:
        touched = set(free_values([statement])) if waiting else set()
        used = [waiting.pop(each) for each in list(waiting) if each in touched]
        if fills := _fills_of(statement):
            waiting |= {each.buffer: each for each in fills}
        elif used and isinstance(statement, Loop) and statement.proceed is TRUE and not statement.checkpointed:
            known = footprints(statement, Intervals())
            for fill in used:
                stride, base, low, high = known[fill.buffer]
                is_whole = abs(stride) * (literal(statement.count) or 0) == fill.buffer.static_size
                if is_whole and not base and abs(stride) <= _LONGEST_ROW:
                    move = _Move(fill, statement, stride)
                    found += [move] if low in move.offsets and high in move.offsets else []
    return found


class _Filler(Omitter):
    def __init__(self, moves: list[_Move]) -> None:
        super().__init__([each.fill for each in moves])
        self.moves = moves

    def visit_block(self, block: Block) -> None:
        # For each array that this block fills a row of, the offsets that it has not written yet.
        unwritten = {move: list(move.offsets) for move in self.moves if move.loop.body is block}
        if not unwritten:
            super().visit_block(block)
            return
        for statement in block:
            touched = set(free_values([statement]))
            rows = [(move, offsets) for move, offsets in unwritten.items() if move.fill.buffer in touched]
            if not any(self.reads_the_fill(statement, *row) for row in rows):
                super().visit_block([statement])
        for move, offsets in unwritten.items():
            self.write_row(move, offsets)

    def reads_the_fill(self, statement: Statement, move: _Move, unwritten: list[int]) -> bool:
        """Prepare for a statement that touches a row. If all it does is to load the constant, put that in its place."""
        if isinstance(statement, Instruction) and statement.op in (ops.LOAD, ops.STORE):
            terms = linear_terms(statement.operands[1])
            if terms.keys() <= {ONE, move.loop.index}:
                is_unwritten = (offset := terms.get(ONE, 0)) in unwritten
                if is_unwritten and statement.result:
                    self.values[statement.result] = move.fill.operands[2]
                    return True
                if is_unwritten:
                    unwritten.remove(offset)
                return False
        self.write_row(move, unwritten)
        return False

    def write_row(self, move: _Move, unwritten: list[int]) -> None:
        buffer, _, number = self.get_all(move.fill.operands)
        self.stand_in_for(move.fill)
        while unwritten:
            self.perform(ops.STORE, (buffer, self.get(move.loop.index) * move.stride + unwritten.pop(), number))
