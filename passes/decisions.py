"""Finds the instructions at which a small change in a real can make the result jump."""

from __future__ import annotations

from collections.abc import Collection

from ..ir import functions, ops
from ..ir.dataflow import Flow, random_values
from ..ir.nodes import Function, Instruction, Space, instructions
from .activity import smooth_flow

_STEPS = {ops.LT, ops.LE, ops.EQ, ops.NE, ops.FLOOR, ops.RINT, ops.FMOD, ops.COPYSIGN}
_STEPS |= {functions.CEIL, functions.TRUNC, functions.SIGN}


def decisions(function: Function) -> list[Instruction]:
    """The comparisons and roundings of reals."""
    return [
        instruction
        for instruction in instructions(function.body)
        if instruction.result
        and (instruction.op in _STEPS or (instruction.op is ops.CONVERT and not instruction.result.type.is_real))
        and instruction.operands[0].type.is_real
    ]


def jumps(function: Function, inputs: Collection[str]) -> list[Instruction]:
    """The user's decisions that depend on both a draw and a differentiated input, and reach a result."""
    random = random_values(function)
    moved = smooth_flow(function.body).downstream(value for value in function.parameters if value.name in inputs)
    useful = Flow(function.body, control=True).upstream(function.buffers(Space.OUTPUT))
    return [
        decision
        for decision in decisions(function)
        if decision.result in useful
        and not random.isdisjoint(decision.operands)
        and not moved.isdisjoint(decision.operands)
        and not (decision.site and decision.site.continuous)
    ]
