"""Removes a store to a local array that nothing reads: another overwrites it first, or its element is done with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ...ir import ops
from ...ir.intervals import Intervals
from ...ir.nodes import Block, Buffer, Function, Instruction, Loop, Space, Statement, Value, blocks_of
from ..analysis.footprints import Effects, footprints
from ..analysis.linear import are_apart
from ..registry import ir_pass
from .hoist import Omitter

_MOST_COMPARED = 32  # later loads, with the index of one store


@ir_pass
def remove_dead_stores(function: Function) -> Function:
    dead = [*_overwritten(function.body), *_never_read(function.body, (), Intervals())]
    return Omitter(dead).run(function) if dead else function


def _overwritten(block: Block) -> list[Statement]:
    dead: list[Statement] = []
    overwritten: defaultdict[Value, set[Value]] = defaultdict(set)  # the indexes, by buffer
    for statement in reversed(block):
        if not isinstance(statement, Instruction):
            overwritten.clear()
            dead += (each for inner in blocks_of(statement) for each in _overwritten(inner))
        elif statement.op is ops.STORE and statement.buffer.space is Space.LOCAL:
            buffer, index, _ = statement.operands
            dead.extend([statement] if index in overwritten[buffer] else [])
            overwritten[buffer].add(index)
        else:
            for operand in statement.operands:
                overwritten.pop(operand, None)
    return dead


def _never_read(block: Block, finished: Collection[Value], ranges: Intervals) -> list[Statement]:
    """Nothing after the block reads what it stores in the `finished` buffers."""
    dead: list[Statement] = []
    allocated = (each.result for each in block if isinstance(each, Instruction) and isinstance(each.result, Buffer))
    # For each buffer of which all the later reads are known, their indexes.
    reads: dict[Value, list[Value]] = {buffer: [] for buffer in (*finished, *allocated)}
    for statement in reversed(block):
        if not isinstance(statement, Instruction):
            loaded = Effects.of(statement).loaded if reads else set()
            unread = {buffer for buffer, indexes in reads.items() if not indexes}
            if isinstance(statement, Loop) and unread & loaded:  # a later trip may read what an earlier one stores
                unread -= loaded - {each for each, own in footprints(statement, ranges).items() if own.is_apart}
            dead += (each for inner in blocks_of(statement) for each in _never_read(inner, unread, ranges))
            reads = {buffer: indexes for buffer, indexes in reads.items() if buffer not in loaded}
        elif statement.op is ops.STORE and statement.buffer in reads:
            later = reads[statement.buffer]
            if len(later) <= _MOST_COMPARED and all(are_apart(statement.operands[1], each) for each in later):
                dead.append(statement)
        elif statement.op is ops.LOAD and statement.buffer in reads:
            reads[statement.buffer].append(statement.operands[1])
        elif statement.op is ops.ADD_OUTER:
            reads = {buffer: indexes for buffer, indexes in reads.items() if buffer not in statement.operands}
    return dead
