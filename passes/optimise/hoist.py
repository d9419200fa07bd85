"""Moves loop invariants out of their loops, innermost first."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import ops
from ...ir.builder import Trip
from ...ir.nodes import Block, Function, Instruction, Loop, Operand, Statement, Value, constant, results_of
from ...ir.rewriter import Rewriter
from ..analysis.invariance import invariant_statements
from ..registry import ir_pass


@ir_pass
def hoist_invariants(function: Function, move_loads: bool = True) -> Function:
    """Loads from the front end are safe anywhere. Those of an adjoint are not: pass `move_loads=False`."""
    return _Hoister(move_loads).run(function)


class Omitter(Rewriter):
    """Copies all but the `omitted` statements."""

    def __init__(self, omitted: Sequence[Statement]) -> None:
        super().__init__()
        self.omitted = set(omitted)

    def visit_block(self, block: Block) -> None:
        super().visit_block([statement for statement in block if statement not in self.omitted])


class _Hoister(Rewriter):
    def __init__(self, move_loads: bool) -> None:
        super().__init__()
        self.move_loads = move_loads

    def loop(
        self, count: Operand, initial: Sequence[Value], trip: Trip, descending: bool = False, checkpointed: bool = False
    ) -> list[Value]:
        results = super().loop(count, initial, trip, descending, checkpointed)
        loop = self.block[-1]
        assert isinstance(loop, Loop)
        changing = [loop.index, *(carried.parameter for carried in loop.carried)]
        moved = invariant_statements(loop.body, changing, per_path=False, move_loads=self.move_loads)
        if not moved:
            return results
        self.block.pop()
        before = Rewriter()
        rest = Omitter(moved)
        before.block = rest.block = self.block
        before.values = rest.values
        for statement in moved:
            _copy_guarded(before, statement, loop.count)
        rest.visit_block([loop])
        return rest.get_all(results)


def _copy_guarded(copier: Rewriter, statement: Statement, count: Value) -> None:
    """Copy a statement so that it has no effect if its loop makes no trips."""
    copier.stand_in_for(statement)
    if isinstance(statement, Instruction) and statement.result:
        copier.visit_instruction(statement)
        return
    entered = copier.emit(ops.LT, 0, count)
    if isinstance(statement, Instruction) and statement.op is ops.CHECK:
        passed = copier.emit(ops.SELECT, entered, copier.get(statement.operands[0]), True)
        copier.perform(ops.CHECK, (passed,), statement.fault)
        return
    results = results_of(statement)

    def run() -> list[Value]:
        copier.visit_block([statement])
        return copier.get_all(results)

    copier.bind(results, copier.branch(entered, run, lambda: [constant(0, value.type) for value in results]))
