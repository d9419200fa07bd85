"""Integers as sums of multiples of other values, which shows how an index or a counter moves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

from ...ir import ops
from ...ir.nodes import INT, TRUE, Constant, If, Instruction, Value, constant

# A sum of multiples of values. The constant term is a multiple of ONE.
Terms: TypeAlias = dict[Value, int]
ONE = constant(1, INT)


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
            if op is ops.CONVERT and operands[0].type is INT:
                return of(operands[0])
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


def are_apart(one: Value, other: Value) -> bool:
    """Whether two integers differ by a constant that is not 0."""
    ours, theirs = linear_terms(one), linear_terms(other)
    return ours.pop(ONE, 0) != theirs.pop(ONE, 0) and ours == theirs


def total_of(terms: Terms, renamed: Callable[[Value], Value] = lambda term: term) -> Value:
    """Append the sum of some terms, each under its new name."""
    total: Value = constant(0, INT)
    for term, multiple in terms.items():
        total = total + renamed(term) * ((multiple + 2**31) % 2**32 - 2**31)
    return total
