"""Identities that hold for every float, NaN, infinities and signed zeros included: so never x * 0 or x + 0.

A rule takes an op's operands, with any constant of a commutative op last, and returns a simpler
value or None.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ...ir import functions, ops
from ...ir.nodes import BOOL, FALSE, INT, TRUE, Constant, Loop, Operand, Value, constant, literal
from ...ir.op import Op, match

Rule: TypeAlias = Callable[..., Operand | None]


def _add(a: Value, b: Value) -> Operand | None:
    if a.type.is_real:
        if b is constant(-0.0, a.type) or (literal(b) == 0 and ops.is_uniform(a)):  # which is never a zero
            return a
    elif literal(b) == 0:
        return a
    elif (inner := match(a, ops.ADD)) and isinstance(inner[1], Constant):
        # An integer sum keeps its constant outermost, where the draws and promotion look for it.
        return inner[0] + (inner[1] + b) if isinstance(b, Constant) else (inner[0] + b) + inner[1]
    elif (inner := match(b, ops.ADD)) and isinstance(inner[1], Constant):
        return (a + inner[0]) + inner[1]
    elif isinstance(b, Constant) and (inner := match(a, ops.SUB)) and isinstance(inner[0], Constant):
        return (inner[0] + b) - inner[1]
    if negated := match(b, ops.NEG):
        return a - negated[0]
    return None


def _subtract(a: Value, b: Value) -> Operand | None:
    if b is constant(0, a.type):
        return a
    if a.type is INT:
        if a is b:
            return 0
        if isinstance(b, Constant):
            return a + -b
        if b in (terms := match(a, ops.ADD)):
            return terms[1 - terms.index(b)]
        # So that the lengths of `x[k + 1 :]` and `y[1 : n - k]` are one value, and their loops can be joined.
        if terms and isinstance(terms[1], Constant):
            return (terms[0] - b) + terms[1]
        if (terms := match(b, ops.ADD)) and isinstance(terms[1], Constant):
            return (a - terms[0]) - terms[1]
    if negated := match(b, ops.NEG):
        return a + negated[0]
    return None


def _multiply(a: Value, b: Value) -> Operand | None:
    if literal(b) == 1:
        return a
    if literal(b) == -1:
        return -a
    return 0 if literal(b) == 0 and not a.type.is_real else None


def _divide(a: Value, b: Value) -> Operand | None:
    if isinstance(b, Constant) and abs(math.frexp(b.number)[0]) == 0.5 and 2.0**-100 < abs(b.number) < 2.0**100:
        return ops.MUL(a, 1 / b.number)
    return None


def _multiply_add(a: Value, b: Value, c: Value) -> Operand | None:
    for factor, other in ((a, b), (b, a)):
        if literal(factor) in (1, -1):
            return c + other * factor
    return None


def _and(a: Value, b: Value) -> Operand | None:
    if a is b or b is TRUE:
        return a
    return b if literal(b) == 0 or a in match(b, ops.AND) else a if b in match(a, ops.AND) else None


def _or(a: Value, b: Value) -> Operand | None:
    return a if a is b or literal(b) == 0 else b if b is TRUE else None


def _select(condition: Value, a: Value, b: Value) -> Operand | None:
    if isinstance(condition, Constant):
        return a if condition.number else b
    if a is b:
        return a
    if opposite := match(condition, ops.NOT):
        return ops.SELECT(opposite[0], b, a)
    if a is constant(0, INT) and isinstance(loop := b.definition, Loop) and b is loop.index:
        # Broadcasting stretches an axis of length 1, and then the only index of a loop of that length is 0.
        return b if match(condition, ops.EQ) == (loop.count, constant(1, INT)) else None
    if a.type is BOOL:
        if isinstance(a, Constant):
            return condition | b if a is TRUE else ~condition & b
        if isinstance(b, Constant):
            return condition & a if b is FALSE else ~condition | a
    return None


def _ordered(a: Value, b: Value) -> Operand | None:
    return ops.ORDERED(a, a) if isinstance(b, Constant) and not math.isnan(b.number) else None


def _undo(op: Op) -> Rule:
    return lambda x: next(iter(match(x, op)), None)


RULES: dict[Op, Rule] = {
    ops.ADD: _add,
    ops.SUB: _subtract,
    ops.MUL: _multiply,
    ops.DIV: _divide,
    ops.FAST_DIV: _divide,
    ops.FMA: _multiply_add,
    ops.NEG: _undo(ops.NEG),
    ops.NOT: _undo(ops.NOT),
    ops.AND: _and,
    ops.OR: _or,
    ops.XOR: lambda a, b: a if literal(b) == 0 else None,
    ops.SELECT: _select,
    ops.ORDERED: _ordered,
    ops.MIN: lambda a, b: a if a is b else None,
    ops.MAX: lambda a, b: a if a is b else None,
    ops.FLOOR_DIVIDE: lambda a, b: a if literal(b) == 1 else None,
    functions.POW: lambda x, y: x if literal(y) == 1 else x * x if literal(y) == 2 else None,
}
