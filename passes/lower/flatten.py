"""Turns a short branch into selects. It runs after the adjoint, which needs branches to stay branches."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import ops
from ...ir.nodes import Function, If, Instruction, Value
from ..optimise.fold import Folder
from ..registry import ir_pass

_MOST_COST = 16


@ir_pass
def flatten_branches(function: Function) -> Function:
    return _Flattener().run(function)


class _Flattener(Folder):
    def join(self, statement: If, then_values: Sequence[Value], otherwise_values: Sequence[Value]) -> list[Value]:
        both = [*statement.then, *statement.otherwise]
        simple = [each for each in both if isinstance(each, Instruction) and (each.op.pure or each.op is ops.CHECK)]
        if len(simple) < len(both) or sum(instruction.op.cost for instruction in simple) > _MOST_COST:
            return super().join(statement, then_values, otherwise_values)
        for instruction in simple:
            if instruction.op is ops.CHECK:
                skipped = ~statement.condition if instruction in statement.then else statement.condition
                instruction.operands = (skipped | instruction.operands[0],)
            self.block.append(instruction)
        return [ops.SELECT(statement.condition, *pair) for pair in zip(then_values, otherwise_values, strict=True)]
