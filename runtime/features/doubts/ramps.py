"""Finds ramps: places where a payoff climbs over so short a stretch that no path may land on it.

Such a ramp is a jump that no comparison shows. Its Greek is carried by the paths on it, so with none it is 0 +- 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

from ....ir import functions, ops
from ....ir.dataflow import Flow, random_values
from ....ir.nodes import (
    F64,
    Block,
    Function,
    Instruction,
    Space,
    Value,
    blocks_of,
    constant,
    instructions,
    literal,
    walk,
)
from ....ir.op import match
from ....passes.analysis.activity import smooth_flow
from ..jumps.boundaries import CLAMPS, Boundary, Lookup, boundary_of

_SQUASHERS = (functions.TANH, functions.ATAN, functions.ERF, functions.NORM_CDF, functions.SIGMOID)
_SQUASHER_WIDTH = 2.0  # of its operand, over which such a function makes most of its climb
# A ramp that is written in literals is left alone unless two of them are this close, or it has a factor this large.
TIGHT = 1e-3
_STEEP = 10
_ROUNDING = 1e-13  # of a level: two kinks that are closer are one
_DEEPEST_NUMERATOR = 3  # steps from a ratio's numerator to the variable


@dataclass
class Ramp:
    """`measure` appends the distance from the ramp and its width, just before the `instruction`."""

    instruction: Instruction
    measure: Callable[[Lookup], tuple[Value, Value]]
    grid: str | None = None  # the input that holds its knots, if it has one


class RampFinder:
    def __init__(self, function: Function, inputs: Collection[str]) -> None:
        self.function = function
        self.random = random_values(function)
        self.moved = smooth_flow(function.body).downstream(each for each in function.parameters if each.name in inputs)
        self.flow = Flow(function.body, control=True)
        self.useful = self.flow.upstream(function.buffers(Space.OUTPUT))
        self.given = self.flow.downstream(each for each in function.parameters if each.type.is_real)
        self.order = {each.result: number for number, each in enumerate(instructions(function.body))}

    def is_live(self, instruction: Instruction) -> bool:
        """Whether a draw and an input both move it, and it reaches a result."""
        operands = instruction.operands
        is_moved = not self.moved.isdisjoint(operands) and not self.random.isdisjoint(operands)
        return is_moved and instruction.result in self.useful

    def boundary(self, instruction: Instruction) -> Boundary:
        return boundary_of(instruction, False, self.random, self.order)

    def kinks(self, block: Block) -> list[Boundary]:
        """Those of a block's own statements, against a level that no draw moves."""
        own = (each for each in block if isinstance(each, Instruction) and each.op in (*CLAMPS, ops.ABS))
        return [
            kink
            for kink in (self.boundary(each) for each in own if self.is_live(each) and not each.continuous)
            if kink.fixed
        ]

    def blocks(self) -> list[Block]:
        return [self.function.body, *(block for each in walk(self.function.body) for block in blocks_of(each))]

    def ramps(self) -> Iterator[Ramp]:
        for each in filter(self.is_live, instructions(self.function.body)):
            yield from filter(None, (self.ratio(each), self.nan_test(each), self.squasher(each), self.knot(each)))
        for block in self.blocks():
            kinks = sorted(self.kinks(block), key=lambda kink: self.order.get(kink.variable, -1))
            pairs = (pair for pair in pairwise(kinks) if pair[0].variable is pair[1].variable)
            yield from (_between(*pair) for pair in pairs if self.may_be_tight(*pair))

    def may_be_tight(self, *boundaries: Boundary) -> bool:
        steps = [step for each in boundaries for step in ((each.instruction, each.position), *each.chain)]
        # Those that all share move the ramp, and do not narrow it.
        shared = [step for step in steps if steps.count(step) > 1 or len(boundaries) == 1]
        scaling = (ops.MUL, ops.FMA, ops.DIV, ops.FAST_DIV)
        others = [
            (step.op, each)
            for step, place in steps
            for index, each in enumerate(step.operands)
            if index != place and (step.op in scaling or (step, place) not in shared)
        ]
        numbers = {literal(each) for _, each in others} - {None}
        return (
            any(each in self.given for _, each in others)
            or any(op in scaling[:2] and abs(literal(each) or 0) > _STEEP for op, each in others)
            or any(op in scaling[2:] and abs(literal(each) or 1) < 1 / _STEEP for op, each in others)
            or any(abs(a - b) < TIGHT * max(abs(a), 1) for a, b in combinations(numbers | {0}, 2))
        )

    def ratio(self, division: Instruction) -> Ramp | None:
        """`x / abs(x)`, `max(x, 0) / x` and their kin, perhaps with a small number that keeps them from 0 / 0."""
        if division.op not in (ops.DIV, ops.FAST_DIV):
            return None
        numerator, denominator = division.operands
        near = [numerator]
        for _ in range(_DEEPEST_NUMERATOR):
            near += [
                each
                for value in near
                if isinstance(value.definition, Instruction)
                for each in value.definition.operands
            ]
        width: Value = constant(0, F64)
        for operands in (match(denominator, ops.ADD), match(denominator, ops.MAX)):
            if len(drawn := [each for each in operands if each in self.random]) == 1:
                denominator = drawn[0]
                width = operands[operands[0] is denominator]
        variable = _inside_size(denominator)
        if variable is None and any(_is_kink_of(each, denominator) for each in near):
            variable = denominator
        return Ramp(division, lambda get: (get(variable), abs(get(width)))) if variable and variable in near else None

    def nan_test(self, test: Instruction) -> Ramp | None:
        if test.op is not ops.FINITE and not (test.op in (ops.EQ, ops.NE, ops.ORDERED) and len({*test.operands}) == 1):
            return None
        return Ramp(test, lambda get: (ops.SELECT(test.op(*map(get, test.operands)), 1.0, -1.0), constant(0, F64)))

    def squasher(self, instruction: Instruction) -> Ramp | None:
        """A sigmoid, also one that is written with `exp`."""
        is_logistic = instruction.op is functions.EXP and any(
            isinstance(user, Value) and constant(1, F64) in match(user, ops.ADD)
            for user in self.flow.users[instruction.result or instruction]
        )
        if (instruction.op not in _SQUASHERS and not is_logistic) or not self.may_be_tight(self.boundary(instruction)):
            return None
        return Ramp(instruction, lambda get: (get(instruction.operands[0]), constant(_SQUASHER_WIDTH, F64)))

    def knot(self, test: Instruction) -> Ramp | None:
        """A test in an interpolation's search for its cell. The ramp is the narrower cell beside the knot."""
        operands = (next(iter(match(each, ops.CONVERT)), each) for each in test.operands)
        loads = [each for each in operands if (read := match(each, ops.LOAD)) and read[0] not in self.random]
        if test.op not in (ops.LT, ops.LE) or not test.continuous or len(loads) != 1 or loads[0] not in self.random:
            return None
        (knot,) = loads
        assert isinstance(knot.definition, Instruction)
        grid = knot.definition.buffer
        index = knot.definition.operands[1]
        writes = (each for each in instructions(self.function.body) if each.op is ops.STORE and each.buffer is grid)
        written = [literal(each.operands[2]) for each in writes]
        if (
            written
            and None not in written
            and all(b - a > TIGHT * (max(written) - min(written)) for a, b in pairwise(written))
        ):
            return None

        def measure(get: Lookup) -> tuple[Value, Value]:
            gaps = []
            for neighbour in (get(index) - 1, get(index) + 1):
                exists = ops.WITHIN(neighbour, get(grid.length) * grid.width)
                gap = abs(ops.LOAD(get(grid), ops.SELECT(exists, neighbour, get(index))) - get(knot))
                gaps.append(ops.SELECT(exists, gap if gap.type is F64 else ops.CONVERT(gap, type=F64), math.inf))
            return get(test.operands[0]) - get(test.operands[1]), ops.MIN(*gaps)

        return Ramp(test, measure, grid.name if grid.space is Space.INPUT else None)


def _inside_size(value: Value) -> Value | None:
    """The x of `abs(x)` or `sqrt(x * x)`."""
    squares = (match(each, ops.MUL) for each in match(value, ops.SQRT))
    return next(iter([*match(value, ops.ABS), *(each[0] for each in squares if len({*each}) == 1)]), None)


def _is_kink_of(value: Value, variable: Value) -> bool:
    at_zero = any({*match(value, op)} == {variable, constant(0, F64)} for op in CLAMPS)
    return at_zero or _inside_size(value) is variable


def _between(first: Boundary, second: Boundary) -> Ramp:
    def measure(get: Lookup) -> tuple[Value, Value]:
        level = first.threshold(get)
        width = abs(second.threshold(get) - level)
        return get(first.variable) - level, ops.SELECT(width > _ROUNDING * abs(level), width, math.inf)

    return Ramp(second.instruction, measure)
