"""Finds the outputs that are undefined because the code was asked for one path, such as the error of its own mean.

They divide by a count less one. They are left out of the sums and given as NaN, so that the price still stands.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.nodes import INT, Block, Constant, If, Instruction, Loop, Value, instructions, walk
from ...ir.site import Site, describe
from ..trace import trace
from ..values import demands

_KEEP_UNDEFINED = (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.SQRT)
_PROBLEM = "This divides by zero, as the spread of one draw does. The outputs made from it are NaN, with Greeks of 0"
_ADVICE = "The others are right, and each has its own .stderr."


def _keeps_undefined(instruction: Instruction, position: int) -> bool:
    """Whether the result is surely not finite if that operand is not."""
    if instruction.op in (ops.DIV, ops.LOAD):
        return position == 0
    return instruction.op in _KEEP_UNDEFINED or (instruction.op in ops.WRITES and position == 2)


def _may_be_zero_count(divisor: Value) -> bool:
    if isinstance(divisor, Constant):
        return bool(divisor.number == 0)
    made = divisor.definition
    if not isinstance(made, Instruction):
        return False
    if made.op in (ops.CONVERT, ops.MAX):
        return any(not isinstance(each, Constant) and _may_be_zero_count(each) for each in made.operands)
    return made.op is ops.SUB and divisor.type is INT


def _divisions(block: Block) -> Iterator[Instruction]:
    """Those that no branch guards."""
    for statement in block:
        if isinstance(statement, Loop):
            yield from _divisions(statement.body)
        elif isinstance(statement, Instruction) and statement.op is ops.DIV:
            yield from [statement] if _may_be_zero_count(statement.operands[1]) else []


def undefined_among(outputs: Sequence[object]) -> dict[int, Site | None]:
    """By position, each with its division. There are none if that would leave no output."""
    body = [*trace().prologue, *trace().block]
    divisions = list(_divisions(body)) if len(outputs) > 1 else []
    if not divisions:
        return {}
    draws = (each.result for each in instructions(body) if each.op.varies and each.result)
    drawn = Flow(body, control=True).downstream(draws)
    flow = Flow(body, control=False, follows=_keeps_undefined)
    for merge in (merge for statement in walk(body) if isinstance(statement, If) for merge in statement.merges):
        flow.sources.pop(merge.result, None)
    found: dict[int, Site | None] = {}
    for division in (each for each in divisions if each.operands[0] in drawn):
        assert division.result
        spoilt = flow.downstream([division.result])
        positions = [position for position, output in enumerate(outputs) if output in spoilt]
        if 0 < len(positions) < len(outputs) and demands.assume(lambda count: count == 0, division.operands[1]):
            found |= dict.fromkeys(positions, division.site)
    return found if len(found) < len(outputs) else {}


def warnings() -> list[str]:
    sites = dict.fromkeys(site for _, site in trace().undefined)
    return [describe(_PROBLEM, site, _ADVICE) for site in sites]
