"""Finds the draws that have the same number on every path, and which of their loops step through time.

A draw's values over its time loops form a series, over which a Brownian bridge can be laid. A wrong guess at
those loops costs only speed, since a bridge turns independent normals into independent normals.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ....ir import ops
from ....ir.dataflow import Flow, Node, varying
from ....ir.nodes import MOST_WHILE_TRIPS, Block, Function, If, Instruction, Loop, blocks_of, instructions, literal


@dataclass
class FixedDraw:
    draw: Instruction
    around: tuple[If | Loop, ...]  # from the outermost in
    factors: list[Loop]  # those of its loops of which each trip has a series of its own


def fixed_draws(function: Function) -> list[FixedDraw]:
    changing = varying(function)

    def search(block: Block, around: tuple[If | Loop, ...]) -> Iterator[FixedDraw]:
        for statement in block:
            if not isinstance(statement, Instruction):
                for inner in blocks_of(statement) if _is_bounded(statement, changing) else ():
                    yield from search(inner, (*around, statement))
            elif statement.op in ops.DRAWS and statement.operands[0] not in changing:
                loops = [each for each in around if isinstance(each, Loop)]
                factors = [loop for loop in loops if _is_over_factors(loop, statement)]
                yield FixedDraw(statement, around, factors[1:] if factors == loops else factors)

    return list(search(function.body, ()))


def _is_bounded(statement: If | Loop, changing: set[Node]) -> bool:
    if isinstance(statement, If):
        return True
    endless = literal(statement.count) == MOST_WHILE_TRIPS and statement.proceed in changing
    return statement.count not in changing and not endless


def _is_over_factors(loop: Loop, draw: Instruction) -> bool:
    """Whether each trip puts the draw into an element of its own, with no memory of earlier trips."""
    flow = Flow(loop.body, control=False)
    drawn, indexed = flow.downstream(filter(None, [draw.result])), flow.downstream([loop.index])
    writes = [each for each in instructions(loop.body) if each.op in ops.WRITES and each.operands[2] in drawn]
    apart = [each.buffer for each in writes if each.operands[1] in indexed]
    inside = set(instructions(loop.body))
    state: list[Node] = [carried.parameter for carried in loop.carried if carried.next in drawn]
    state += [each.buffer for each in writes if each.buffer not in apart and each.buffer.definition not in inside]
    return bool(apart) and flow.downstream(state).isdisjoint(apart)
