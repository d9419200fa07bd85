"""Holds back what a path adds to a table's sums for as long as it adds to the same slot.

A path stays in one cell of a surface for several steps, and on a GPU each addition to memory is dear.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.dataflow import varying
from ...ir.nodes import INT, TRUE, Function, Instruction, Value, instructions, looped_statements
from ...ir.rewriter import Rewriter
from ..optimise.promote import promote_buffers
from ..registry import ir_pass

_MOST_HELD = 16  # each takes two registers


@ir_pass
def hold_sums(function: Function, skips_zeros: bool) -> Function:
    """Returns `function` itself if it has no such sums. A target that `skips_zeros` needs no branch for that."""
    adds = [each for each in instructions(function.body) if each.op is ops.ADD_AT and each.buffer.is_spread]
    if adds:
        changing = varying(function)
        looped = looped_statements(function.body)
        adds = [each for each in adds if each in looped and each.operands[1] in changing]
    if not 0 < len(adds) <= _MOST_HELD:
        return function
    return promote_buffers(_Holder(adds, skips_zeros).run(function))


class _Holder(Rewriter):
    def __init__(self, adds: list[Instruction], skips_zeros: bool) -> None:
        super().__init__()
        self.skips_zeros = skips_zeros
        self.held = {
            add: (self.allocate(INT, 1, "slot"), self.allocate(add.operands[2].type, 1, "pending")) for add in adds
        }
        for slot, pending in self.held.values():
            self.store(slot, 0, 0)
            self.store(pending, 0, 0.0)

    def run(self, function: Function) -> Function:
        copied = super().run(function)
        with self.activated():
            for add in self.held:
                self.stand_in_for(add)
                self.release(add, TRUE)
        return copied

    def release(self, add: Instruction, is_due: Value) -> None:
        slot, pending = (ops.LOAD(each, 0) for each in self.held[add])

        def add_pending() -> tuple[()]:
            self.add_at(add.buffer, slot, pending)
            return ()

        if self.skips_zeros:
            self.add_at(add.buffer, slot, ops.SELECT(is_due, pending, 0.0))
        else:
            self.branch(is_due, add_pending)

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction not in self.held:
            super().visit_instruction(instruction)
            return
        slot, pending = self.held[instruction]
        index, term = self.get_all(instruction.operands[1:])
        has_moved = ops.NE(index, ops.LOAD(slot, 0))
        self.release(instruction, has_moved)
        self.store(pending, 0, ops.SELECT(has_moved, 0.0, ops.LOAD(pending, 0)) + term)
        self.store(slot, 0, index)
