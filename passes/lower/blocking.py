"""Blocks a matrix product or a convolution in registers: several rows share one inner loop, and so its loads.

The outer loop is unrolled, and `fuse_loops` joins the copies of the inner one. Each row adds its terms in the same
order as before. A loop that adds to many sums is unrolled too, where a warp adds up several slots at once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ...ir import ops
from ...ir.dataflow import varying
from ...ir.nodes import (
    TRUE,
    Block,
    Buffer,
    Function,
    Instruction,
    Loop,
    Role,
    Space,
    Value,
    instructions,
    literal,
    operands_of,
    results_of,
    walk,
)
from ...ir.op import match
from ..analysis.footprints import is_access, split_index
from ..analysis.linear import linear_terms, total_of
from ..optimise.dead_stores import remove_dead_stores
from ..optimise.fold import Folder
from ..optimise.fuse import fuse_loops, join_loops
from ..optimise.promote import promote_buffers
from ..optimise.simplify import tidy
from ..registry import ir_pass

_MOST_STATEMENTS = 1600  # of an unrolled body
_MOST_RAGGED_ROWS = 16  # the ends of rows of rising length are written out, and those go as the square of this
_MOST_COST = 32  # of a trip of the inner loop. In a heavier one, the loads do not matter.
_SLOTS_TOGETHER = 8


@ir_pass
def block_products(function: Function, most_totals: int) -> Function:
    """Keep up to `most_totals` running totals in registers. Returns `function` itself if it has no such product."""
    loops = [each for each in walk(function.body) if isinstance(each, Loop) and each.proceed is TRUE]
    factors = {loop: factor for loop in loops if (factor := _rows_together(loop, most_totals)) > 1}
    if not factors:
        return function
    unrolled = promote_buffers(tidy(_Unroller(factors).run(function)))
    return _with_plain_indexes(remove_dead_stores(fuse_loops(unrolled)))


@ir_pass
def unroll_sums(function: Function) -> Function:
    """Unroll each innermost loop in which all paths add to one slot after another. See `add_together` in warp.cuh."""
    changing = varying(function)

    def steps_through_sums(loop: Loop) -> bool:
        adds = (each for each in loop.body if isinstance(each, Instruction) and each.op is ops.ADD_AT)
        return any(
            each.buffer.is_spread and each.operands[1] not in changing and loop.index in linear_terms(each.operands[1])
            for each in adds
        )

    loops = (each for each in walk(function.body) if isinstance(each, Loop) and each.proceed is TRUE)
    factors = {
        loop: factor
        for loop in loops
        if steps_through_sums(loop) and not _inner_loops(loop) and (factor := _factor(loop, _SLOTS_TOGETHER)) > 1
    }
    return _with_plain_indexes(_Unroller(factors).run(function)) if factors else function


def _inner_loops(loop: Loop) -> list[Loop]:
    return [each for each in walk(loop.body) if isinstance(each, Loop)]


def _factor(loop: Loop, most: int) -> int:
    """By how much to unroll. One that divides the count needs no second copy of the loop for the rest."""
    most = min(most, _MOST_STATEMENTS // sum(1 for _ in walk([loop])))
    count = literal(loop.count)
    if count is None or most < 2:
        return 1 << max(most, 1).bit_length() - 1
    return next((each for each in range(min(most, count), most // 2, -1) if count % each == 0), min(most, count))


def _rows_together(loop: Loop, most_totals: int) -> int:
    inner = _inner_loops(loop)
    if not inner or not all(each in loop.body and each.proceed is TRUE for each in inner):
        return 1
    if any(sum(each.op.cost for each in instructions(row.body)) > _MOST_COST for row in inner):
        return 1
    if any(each.op in (ops.ALLOCATE, ops.ADD_OUTER) for each in instructions(loop.body)):
        return 1
    inside = set(walk([loop]))

    def is_reused(access: Instruction, row: Loop) -> bool:
        """Whether every row of the outer loop would touch the same elements."""
        stride, _, rest = split_index(access.operands[1], loop, inside)
        is_own = access.buffer.space in (Space.LOCAL, Space.SUM) and access.buffer.definition not in inside
        return is_own and not stride and row.index in rest

    if not any(is_reused(each, row) for row in inner for each in instructions(row.body) if is_access(each)):
        return 1
    trial: Block = []
    with (unroller := _Unroller({})).activated(), unroller.region(trial):
        unroller.visit_round(loop, 2, loop.index, [carried.parameter for carried in loop.carried])
    join_loops(trial)
    if sum(isinstance(each, Loop) for each in trial) > len(inner):
        return 1
    most = most_totals // max(1, *(len(row.carried) for row in inner))
    is_ragged = any(row.count.definition in inside for row in inner)
    return _factor(loop, min(most, _MOST_RAGGED_ROWS) if is_ragged else most)


class _Unroller(Folder):
    def __init__(self, factors: dict[Loop, int]) -> None:
        super().__init__()
        self.factors = factors
        self.row: tuple[Loop, int] | None = None  # the loop whose trip is being copied, and its place in the round

    def visit_loop(self, loop: Loop) -> None:
        if loop in self.factors:
            self.unroll(loop, self.factors[loop])
        elif self.row:
            self.visit_row(loop, *self.row)
        else:
            super().visit_loop(loop)

    def unroll(self, loop: Loop, factor: int) -> None:
        count = ops.MAX(self.get(loop.count), 0)
        rounds = ops.FLOOR_DIVIDE(count, factor)
        done = rounds * factor

        def whole_rounds(state: list[Value]) -> list[Value]:
            return self.rebuild_loop(
                loop, state, lambda index, state: (self.visit_round(loop, factor, index * factor, state), TRUE), rounds
            )

        def rest(state: list[Value]) -> list[Value]:
            return self.rebuild_loop(
                loop, state, lambda index, state: self.visit_trip(loop, done + index, state), count - done
            )

        state = self.get_all(carried.initial for carried in loop.carried)
        self.bind(results_of(loop), whole_rounds(rest(state)) if loop.descending else rest(whole_rounds(state)))

    def visit_round(self, loop: Loop, factor: int, first: Value, state: list[Value]) -> list[Value]:
        for offset in range(factor)[:: -1 if loop.descending else 1]:
            self.row = loop, offset
            self.values[loop.index] = index = first + offset
            state = self.visit_trip(loop, index, state)[0]
        self.row = None
        return state

    def visit_row(self, loop: Loop, outer: Loop, offset: int) -> None:
        """Copy an inner loop. If each row is one trip longer than the last, all get the first one's length."""
        rises = linear_terms(loop.count).get(outer.index) == 1 and not loop.descending
        extra = offset if rises and self.ranges.of(loop.count)[0] >= 0 else 0
        count = total_of(linear_terms(self.get(loop.count) - extra))
        loop = replace(loop, body=_contracted(loop))
        state = self.get_all(carried.initial for carried in loop.carried)
        state = self.rebuild_loop(loop, state, lambda index, state: self.visit_trip(loop, index, state), count)
        for trip in range(extra):
            state = self.visit_trip(loop, count + trip, state)[0]
        self.bind(results_of(loop), state)


def _contracted(loop: Loop) -> Block:
    """The body, with multiply-adds where the reverse pass adds a product to an adjoint in memory."""
    uses = Counter(operand for statement in walk([loop]) for operand in operands_of(statement))

    def contracted(each: Instruction) -> Instruction:
        read = match(each.operands[0], ops.LOAD) if each.op is ops.ADD else ()
        is_adjoint = bool(read) and isinstance(read[0], Buffer) and read[0].role is Role.DERIVATIVE
        factors = match(each.operands[1], ops.MUL) if is_adjoint else ()
        if not factors or uses[each.operands[1]] > 1:
            return each
        return replace(each, op=ops.FMA, operands=(*factors, each.operands[0]))

    return [contracted(each) if isinstance(each, Instruction) else each for each in loop.body]


def _with_plain_indexes(function: Function) -> Function:
    return tidy(_Indexer().run(function))


class _Indexer(Folder):
    """Writes each index as a sum with its constant last, so that neighbouring elements share the rest."""

    def visit_instruction(self, instruction: Instruction) -> None:
        if is_access(instruction):
            self.visit_access(instruction, total_of(linear_terms(self.get(instruction.operands[1]))))
        else:
            super().visit_instruction(instruction)
