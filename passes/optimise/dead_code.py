"""Removes whatever cannot reach a result or a check, such as a buffer that is never read."""

from __future__ import annotations

from dataclasses import replace

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import Function, If, Instruction, Loop, Space, instructions
from ...ir.rewriter import Rewriter
from ..registry import ir_pass


@ir_pass
def remove_dead_code(function: Function) -> Function:
    return keep_only(function, live_nodes(function))


def live_nodes(function: Function) -> set[Node]:
    checks = [instruction for instruction in instructions(function.body) if instruction.op is ops.CHECK]
    results = function.buffers(Space.OUTPUT, Space.SUM, Space.OWN)
    return Flow(function.body, control=True).upstream([*checks, *results])


def keep_only(function: Function, live: set[Node]) -> Function:
    return _Pruner(live).run(function)


class _Pruner(Rewriter):
    def __init__(self, live: set[Node]) -> None:
        super().__init__()
        self.live = live

    def visit_instruction(self, instruction: Instruction) -> None:
        if (instruction if instruction.op is ops.CHECK else instruction.result or instruction.buffer) in self.live:
            super().visit_instruction(instruction)

    def visit_if(self, statement: If) -> None:
        merges = [merge for merge in statement.merges if merge.result in self.live]
        if merges or statement in self.live:
            super().visit_if(replace(statement, merges=merges))

    def visit_loop(self, loop: Loop) -> None:
        if loop in self.live or any(carried.result in self.live for carried in loop.carried):
            kept = [carried for carried in loop.carried if {carried.parameter, carried.result} & self.live]
            super().visit_loop(replace(loop, carried=kept))
