"""Guesses how often each statement runs, for the choices that are made by cost."""

from __future__ import annotations

from ...ir.intervals import Intervals
from ...ir.nodes import MOST_WHILE_TRIPS, Block, Loop, Statement, blocks_of, literal

_USUAL_TRIPS = 64  # of a loop whose count comes with the call


def typical_trips(loop: Loop, ranges: Intervals, unknown: int = _USUAL_TRIPS) -> float:
    most = ranges.of(loop.count)[1]
    if most >= MOST_WHILE_TRIPS:
        return unknown
    return max(most if literal(loop.count) is not None else most / 2, 1)


def frequencies(block: Block) -> dict[Statement, float]:
    """For each statement at any depth, about how often it runs for one run of the block."""
    ranges = Intervals()
    found: dict[Statement, float] = {}

    def visit(block: Block, times: float) -> None:
        for statement in block:
            found[statement] = times
            for inner in blocks_of(statement):
                visit(inner, times * typical_trips(statement, ranges) if isinstance(statement, Loop) else times)

    visit(block, 1)
    return found
