"""Finds the statements of a block that can run once, ahead of all its repetitions.

A loop's body repeats for each trip, and a function's body for each path, so moving invariants out of
a loop and splitting set-up from path are one analysis.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...ir import ops
from ...ir.nodes import Block, Buffer, Instruction, Statement, Value, blocks_of, free_values, instructions, results_of


def written_buffers(block: Block) -> list[Buffer]:
    return list(dict.fromkeys(write.buffer for write in instructions(block) if write.op in ops.WRITES))


def invariant_statements(block: Block, changing: Iterable[Value], per_path: bool, move_loads: bool) -> list[Statement]:
    """The statements, in order, that depend on nothing `changing` (nor on the path, if `per_path`).

    They include pure instructions from inside branches and loops that must stay, and loads too if
    `move_loads`. A buffer moves only together with all that writes it.
    """
    reads = {statement: free_values([statement]) for statement in block}
    writes = {statement: written_buffers([statement]) for statement in block}
    own = {value for statement in block for value in results_of(statement)}
    variant = {*changing, *(buffer for buffers in writes.values() for buffer in buffers if buffer not in own)}

    def anchored(instruction: Instruction) -> bool:
        return (per_path and instruction.op.varies) or (instruction.op in (ops.LOAD, ops.ADD_OUTER) and not move_loads)

    def lift(statement: Statement, found: list[Statement]) -> None:
        inner = set()
        for instruction in (each for part in blocks_of(statement) for each in instructions(part)):
            movable = (instruction.op.pure or instruction.op is ops.LOAD) and not anchored(instruction)
            if movable and all(value in inner or is_outer(value, statement) for value in instruction.operands):
                inner.add(instruction.result)
                found.append(instruction)

    def is_outer(value: Value, statement: Statement) -> bool:
        return value not in variant and (value.definition is None or value in visible[statement])

    visible = {statement: set(values) for statement, values in reads.items() if blocks_of(statement)}
    fixed = {statement for statement in block if any(map(anchored, instructions([statement])))}
    while True:
        known = len(variant)
        found: list[Statement] = []
        read_by_variant: set[Value] = set()
        for statement in block:
            stays = statement in fixed or not variant.isdisjoint((*reads[statement], *results_of(statement)))
            if stays or not read_by_variant.isdisjoint(writes[statement]):
                variant.update(results_of(statement), writes[statement])
                read_by_variant.update(reads[statement])
                lift(statement, found)
            else:
                found.append(statement)
        if len(variant) == known:
            return found
