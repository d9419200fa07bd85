"""Moves stores to local arrays down past the loads that follow them, so that a GPU waits for those all at once.

Its compiler does that itself where it can tell two elements apart, which in the state of a flight it cannot.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.nodes import Block, Constant, Function, Instruction, Space, Statement
from ...ir.rewriter import Rewriter
from ..analysis.linear import are_apart
from ..registry import ir_pass

_STORES = (ops.STORE, ops.REMEMBER)
_MOST_HELD = 24  # numbers, each of which takes a register until it is stored
_MOST_STORES = 64  # which keeps the time to compile in proportion to the code


@ir_pass
def store_late(function: Function) -> Function:
    return _Reorderer().run(function)


class _Reorderer(Rewriter):
    def visit_block(self, block: Block) -> None:
        ordered: Block = []
        held: list[Instruction] = []
        for statement in block:
            if _is_full(held) or not all(_can_pass(store, statement) for store in held):
                ordered += held
                held = []
            if isinstance(statement, Instruction) and statement.op in _STORES and statement.buffer.space is Space.LOCAL:
                held.append(statement)
            else:
                ordered.append(statement)
        super().visit_block([*ordered, *held])


def _is_full(held: list[Instruction]) -> bool:
    return len(held) >= _MOST_STORES or sum(not isinstance(each.operands[2], Constant) for each in held) >= _MOST_HELD


def _can_pass(store: Instruction, statement: Statement) -> bool:
    if not isinstance(statement, Instruction) or statement.op is ops.MEET:
        return False
    if store.buffer not in statement.operands or statement.op in _STORES:  # stores keep their order
        return True
    return statement.op is ops.LOAD and are_apart(store.operands[1], statement.operands[1])
