"""Starts a reverse trip by reading what was stored for it, so that a GPU waits for all those loads at once.

Its compiler cannot move them itself, past the sums and branches that lie between.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.nodes import Block, Function, Instruction, Role, Value, results_of
from ...ir.rewriter import Rewriter
from ..analysis.invariance import written_buffers
from ..registry import ir_pass

_MOST_LOADS = 8  # each holds a register until it is used


@ir_pass
def load_early(function: Function) -> Function:
    return _Reorderer().run(function)


class _Reorderer(Rewriter):
    def visit_block(self, block: Block) -> None:
        late: set[Value] = set(written_buffers(block))
        loads: Block = []
        for statement in block:
            if not isinstance(statement, Instruction) or not late.isdisjoint(statement.operands):
                late.update(results_of(statement))
            elif statement.op is ops.LOAD and statement.buffer.role is Role.TAPE and len(loads) < _MOST_LOADS:
                loads.append(statement)
                late.update(results_of(statement))
            elif not statement.op.pure:
                late.update(results_of(statement))
        needed = Flow(block, control=False).upstream(results_of(load)[0] for load in loads) if loads else set()
        super().visit_block(sorted(block, key=lambda statement: needed.isdisjoint(results_of(statement))))
