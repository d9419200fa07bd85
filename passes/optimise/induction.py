"""Computes a counter that advances evenly from its loop's index, instead of carrying it.

The draw counter is one. Once it is a function of the index, all paths share it and nothing stores it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from ...ir import ops
from ...ir.nodes import FALSE, INT, TRUE, Carried, Constant, Function, If, Instruction, Loop, Value, constant, walk
from ...ir.op import match
from ..registry import ir_pass
from .fold import Folder

# A sum of multiples of values. The constant term is a multiple of ONE.
Terms: TypeAlias = dict[Value, int]
ONE = constant(1, INT)


@ir_pass
def solve_counters(function: Function) -> Function:
    """Returns `function` itself if it has no such counter."""
    steps = {carried: step for loop in walk(function.body) if isinstance(loop, Loop) for carried, step in _steps(loop)}
    return _Solver(steps).run(function) if steps else function


def linear_terms(value: Value, facts: dict[Value, Value] | None = None, within: set[object] | None = None) -> Terms:
    """An integer as a sum of multiples of other values, given the outcomes of some conditions.

    If `within` is given, only values that those statements define are taken apart.
    """
    known: dict[Value, Terms] = {}

    def combine(*parts: tuple[int, Value]) -> Terms:
        total: Counter[Value] = Counter()
        for factor, part in parts:
            total.update({term: factor * multiple for term, multiple in of(part).items()})
        return {term: multiple for term, multiple in total.items() if multiple}

    def either(value: Value, condition: Value, then: Value, otherwise: Value) -> Terms:
        if facts and condition in facts:
            return of(then if facts[condition] is TRUE else otherwise)
        return of(then) if of(then) == of(otherwise) else {value: 1}

    def derive(value: Value) -> Terms:
        definition = value.definition
        if isinstance(value, Constant):
            return {ONE: value.number} if value.number else {}
        if within is not None and definition not in within:
            return {value: 1}
        if isinstance(definition, If):
            merge = next(merge for merge in definition.merges if merge.result is value)
            return either(value, definition.condition, merge.then, merge.otherwise)
        if isinstance(definition, Instruction):
            op = definition.op
            operands = definition.operands
            if op is ops.ADD or op is ops.SUB:
                return combine((1, operands[0]), (1 if op is ops.ADD else -1, operands[1]))
            if op is ops.MUL and isinstance(operands[1], Constant):
                return combine((operands[1].number, operands[0]))
            if op is ops.SELECT:
                return either(value, *operands)
        return {value: 1}

    def of(value: Value) -> Terms:
        if value not in known:
            known[value] = {value: 1}
            if len(known) < 200 or isinstance(value, Constant):  # bounds the recursion
                known[value] = derive(value)
        return known[value]

    return of(value)


def total_of(terms: Terms) -> Value:
    total: Value = constant(0, INT)
    for term, multiple in terms.items():
        total = total + term * ((multiple + 2**31) % 2**32 - 2**31)
    return total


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
        strides = [total_of(_renamed(self.steps[carried], self)) for carried in solved]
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


def _renamed(terms: Terms, solver: _Solver) -> Terms:
    renamed: Counter[Value] = Counter()
    for term, multiple in terms.items():
        renamed[solver.get(term)] += multiple
    return dict(renamed)
