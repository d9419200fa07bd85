"""The range that an integer can take, which proves checks needless and bounds the size of arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeAlias

from . import ops
from .nodes import BOOL, INT, INT_MAX, INT_MIN, Constant, Instruction, Length, Loop, Value
from .op import Op

Interval: TypeAlias = tuple[int, int]
ANY: Interval = (INT_MIN, INT_MAX)

# The extremes of these ops lie at the corners of their operands' ranges.
CORNER_RULES: dict[Op, Callable[[int, int], int]] = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.MIN: min,
    ops.MAX: max,
}
_DEEPEST = 40


def corners(op: Op, a: Interval, b: Interval) -> Interval:
    """The range of an op's exact result, before it wraps around."""
    ends = [CORNER_RULES[op](x, y) for x in a for y in b]
    return min(ends), max(ends)


def fits(interval: Interval) -> bool:
    return interval[0] >= INT_MIN and interval[1] <= INT_MAX


class Intervals:
    """Finds ranges from definitions alone, so a range holds wherever its value can be computed."""

    def __init__(self) -> None:
        self.known: dict[Value, Interval] = {}

    def of(self, value: Value, depth: int = 0) -> Interval:
        if isinstance(value, Constant):
            return value.number, value.number
        if value not in self.known:
            if depth > _DEEPEST:
                return ANY
            interval = self.derive(value, depth + 1)
            self.known[value] = interval if fits(interval) else ANY
        return self.known[value]

    def derive(self, value: Value, depth: int) -> Interval:
        definition = value.definition
        if isinstance(definition, Loop) and value is definition.index:
            return 0, max(self.of(definition.count, depth)[1] - 1, 0)
        if not isinstance(definition, Instruction):
            return (0, INT_MAX) if isinstance(value, Length) else ANY
        op = definition.op
        if op is ops.CONVERT and definition.operands[0].type is BOOL:
            return 0, 1
        ranges = [self.of(operand, depth) for operand in definition.operands if operand.type is INT]
        if op in CORNER_RULES:
            return corners(op, *ranges)
        if op is ops.SELECT:
            return min(ranges[0][0], ranges[1][0]), max(ranges[0][1], ranges[1][1])
        if op is ops.NEG:
            return -ranges[0][1], -ranges[0][0]
        if op is ops.FLOOR_DIVIDE and ranges[1][0] > 0:
            ends = [x // y for x in ranges[0] for y in ranges[1]]
            return min(ends), max(ends)
        if op is ops.MODULO and ranges[1][0] > 0:
            return 0, ranges[1][1] - 1
        if op is ops.AND and ranges[1][0] >= 0:
            return 0, ranges[1][1]
        if op is ops.SHIFT_RIGHT and ranges[1][0] == ranges[1][1]:
            return ranges[0][0] >> ranges[1][0], ranges[0][1] >> ranges[1][0]
        return ANY
