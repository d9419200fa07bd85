"""Finds the active values: those that depend smoothly on a differentiated input and reach a result."""

from __future__ import annotations

from collections.abc import Collection

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import Block, Function, Instruction, Space, Value


def is_smooth(instruction: Instruction, position: int) -> bool:
    op = instruction.op
    if not instruction.operands[position].type.is_real or (instruction.result and not instruction.result.type.is_real):
        return False
    return op is ops.LOAD or op in ops.WRITES or (position < len(op.partials) and op.partials[position] is not None)


def smooth_flow(block: Block) -> Flow:
    """The dependences along which a derivative travels."""
    return Flow(block, control=False, follows=is_smooth)


def active_values(function: Function, inputs: Collection[str]) -> set[Node]:
    """The values that carry a derivative.

    `inputs` names the differentiated parameters. A buffer is active if any element may be.
    """
    flow = smooth_flow(function.body)
    sources: list[Value] = [parameter for parameter in function.parameters if parameter.name in inputs]
    return flow.downstream(sources) & flow.upstream(function.buffers(Space.OUTPUT))
