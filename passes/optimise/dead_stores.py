"""Removes a store to a local array that another overwrites before anything can read it."""

from __future__ import annotations

from collections import defaultdict

from ...ir import ops
from ...ir.nodes import Block, Function, Instruction, Space, Statement, Value, blocks_of
from ..registry import ir_pass
from .hoist import Omitter


@ir_pass
def remove_dead_stores(function: Function) -> Function:
    dead: list[Statement] = []

    def visit(block: Block) -> None:
        overwritten: defaultdict[Value, set[Value]] = defaultdict(set)  # the indexes, by buffer
        for statement in reversed(block):
            if not isinstance(statement, Instruction):
                overwritten.clear()
                for inner in blocks_of(statement):
                    visit(inner)
            elif statement.op is ops.STORE and statement.buffer.space is Space.LOCAL:
                buffer, index, _ = statement.operands
                dead.extend([statement] if index in overwritten[buffer] else [])
                overwritten[buffer].add(index)
            else:
                for operand in statement.operands:
                    overwritten.pop(operand, None)

    visit(function.body)
    return Omitter(dead).run(function) if dead else function
