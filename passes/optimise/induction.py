"""Computes a counter that advances evenly from its loop's index, instead of carrying it.

The draw counter is one. Once it is a function of the index, all paths share it and nothing stores it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir import ops
from ...ir.nodes import FALSE, INT, TRUE, Carried, Function, If, Loop, Value, walk
from ...ir.op import match
from ..analysis.linear import Terms, linear_terms, total_of
from ..registry import ir_pass
from .fold import Folder


@ir_pass
def solve_counters(function: Function) -> Function:
    """Returns `function` itself if it has no such counter."""
    steps = {carried: step for loop in walk(function.body) if isinstance(loop, Loop) for carried, step in _steps(loop)}
    return _Solver(steps).run(function) if steps else function


def _implied(condition: Value, outcome: Value, facts: dict[Value, Value]) -> dict[Value, Value]:
    """Add to `facts` what follows from a condition's outcome."""
    facts[condition] = outcome
    opposite = FALSE if outcome is TRUE else TRUE
    definition = condition.definition
    for operand in match(condition, ops.NOT):
        _implied(operand, opposite, facts)
    for operand in match(condition, ops.AND if outcome is TRUE else ops.OR):
        _implied(operand, outcome, facts)
    if isinstance(definition, If):
        merge = next(merge for merge in definition.merges if merge.result is condition)
        if opposite in (merge.then, merge.otherwise):
            taken = merge.otherwise is opposite
            _implied(definition.condition, TRUE if taken else FALSE, facts)
            _implied(merge.then if taken else merge.otherwise, outcome, facts)
    return facts


def _steps(loop: Loop) -> Iterator[tuple[Carried, Terms]]:
    counters = [carried for carried in loop.carried if carried.parameter.type is INT and not loop.descending]
    if not counters:
        return
    inside: set[object] = set(walk(loop.body))
    # The next trip exists only if this one proceeds, so a step that a `break` skips still counts as even.
    facts = _implied(loop.proceed, TRUE, {})
    for carried in counters:
        step = dict(linear_terms(carried.next, facts, inside))
        if step.pop(carried.parameter, 0) == 1 and not any(
            term.definition is loop or term.definition in inside for term in step
        ):
            yield carried, step


class _Solver(Folder):
    def __init__(self, steps: dict[Carried, Terms]) -> None:
        super().__init__()
        self.steps = steps

    def visit_loop(self, loop: Loop) -> None:
        solved = [carried for carried in loop.carried if carried in self.steps]
        strides = [total_of(self.steps[carried], self.get) for carried in solved]
        starts = self.get_all(carried.initial for carried in solved)
        # A loop that can stop early still carries the counter out, though nothing inside reads it.
        kept = [carried for carried in loop.carried if carried not in self.steps or loop.proceed is not TRUE]
        inner = replace(loop, carried=[carried for carried in kept if carried not in self.steps])

        def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
            self.bind([loop.index], [index])
            self.bind((carried.parameter for carried in solved), [a + b * index for a, b in zip(starts, strides)])
            own = [value for carried, value in zip(kept, state) if carried not in self.steps]
            proceed = self.visit_trip(inner, index, own)[1]
            return self.get_all(carried.next for carried in kept), proceed

        count = self.get(loop.count)
        initial = self.get_all(carried.initial for carried in kept)
        self.bind((carried.result for carried in kept), self.rebuild_loop(loop, initial, trip))
        if loop.proceed is TRUE:
            ends = [start + stride * ops.MAX(count, 0) for start, stride in zip(starts, strides)]
            self.bind((carried.result for carried in solved), ends)
