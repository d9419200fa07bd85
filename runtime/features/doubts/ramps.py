"""Finds ramps: places where a payoff climbs over so short a stretch that no path may land on it.

Such a ramp is a jump that no comparison shows. Its Greek is carried by the paths on it, so with none it is 0 +- 0.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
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
)
from ....ir.op import match
from ....passes.analysis.activity import smooth_flow
from ..jumps.boundaries import CLAMPS, Boundary, Lookup, boundary_of
from .ratios import Ramp, RatioFinder

_TESTS = (ops.LT, ops.LE)
_SQUASHERS = (functions.TANH, functions.ATAN, functions.ERF, functions.NORM_CDF, functions.SIGMOID)
_GROWTHS = (functions.EXP, functions.EXPM1)
_SQUASHER_WIDTH = 2.0  # of its operand, over which such a function makes most of its climb
# A ramp that is written in literals is left alone unless two of them are this close, or it has a factor this large.
TIGHT = 1e-3
_STEEP = 10
_ROUNDING = 1e-13  # of a level: two kinks that are closer are one


class RampFinder:
    def __init__(self, function: Function, inputs: Collection[str]) -> None:
        self.function = function
        self.random = random_values(function)
        self.moved = smooth_flow(function.body).downstream(each for each in function.parameters if each.name in inputs)
        self.flow = Flow(function.body, control=True)
        self.useful = self.flow.upstream(function.buffers(Space.OUTPUT))
        self.given = self.flow.downstream(each for each in function.parameters if each.type.is_real)
        self.order = {each.result: number for number, each in enumerate(instructions(function.body))}
        # The workings of a library's distribution have the site of its draws, and see to their own jumps. So do those
        # of a call across paths, which have that of its meetings.
        self.inner = {each.site for each in instructions(function.body) if each.op in (*ops.DRAWS, ops.MEET)} - {None}

    def is_live(self, instruction: Instruction) -> bool:
        """Whether a draw and an input both move it, and it reaches a result."""
        operands = instruction.operands
        is_moved = not self.moved.isdisjoint(operands) and not self.random.isdisjoint(operands)
        return is_moved and instruction.result in self.useful and instruction.site not in self.inner

    def boundary(self, instruction: Instruction) -> Boundary:
        return boundary_of(instruction, False, self.random, self.order)

    def bend(self, instruction: Instruction) -> Boundary | None:
        """A kink or a test, if its level is one that no draw moves."""
        is_clamp = instruction.op in (*CLAMPS, ops.ABS) and not instruction.continuous
        is_test = instruction.op in _TESTS and instruction.operands[0].type.is_real
        boundary = self.boundary(instruction) if (is_clamp or is_test) and self.is_live(instruction) else None
        return boundary if boundary and boundary.fixed else None

    def kinks(self) -> list[Boundary]:
        bends = (self.bend(each) for each in instructions(self.function.body) if not _jumps(each))
        # A level on a bare uniform is no strike, but a step of an inversion, as in `nabla.poisson`.
        return [each for each in bends if each and not ops.is_uniform(each.variable)]

    def neighbours(self, block: Block, outer: dict[Value, Boundary]) -> Iterator[tuple[Boundary, Boundary]]:
        """Each bend with the last one of the same variable, unless the run's jumps see to both."""
        latest = dict(outer)
        for statement in block:
            for inner in blocks_of(statement):
                yield from self.neighbours(inner, latest)
            if isinstance(statement, Instruction) and (second := self.bend(statement)):
                first = latest.get(second.variable)
                pair = (first.instruction, statement) if first else ()
                if first and (not any(map(_jumps, pair)) or any(each.continuous for each in pair)):
                    yield first, second
                if not first or not _jumps(statement):
                    latest[second.variable] = second

    def ramps(self) -> Iterator[Ramp]:
        ratios = RatioFinder(self.function, self.random, self.flow)
        for each in filter(self.is_live, instructions(self.function.body)):
            yield from filter(None, (ratios.ramp(each), self.nan_test(each), self.squasher(each), self.knot(each)))
        yield from (_between(*pair) for pair in self.neighbours(self.function.body, {}) if self.may_be_tight(*pair))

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

    def nan_test(self, test: Instruction) -> Ramp | None:
        if test.op is not ops.FINITE and not (test.op in (ops.EQ, ops.NE, ops.ORDERED) and len({*test.operands}) == 1):
            return None
        return Ramp(test, lambda get: (ops.SELECT(test.op(*map(get, test.operands)), 1.0, -1.0), constant(0, F64)))

    def squasher(self, instruction: Instruction) -> Ramp | None:
        """A sigmoid, also one that is written with `exp`; or the `exp` of a kink, which levels off on both sides."""
        is_logistic = instruction.op is functions.EXP and any(
            isinstance(user, Value) and constant(1, F64) in match(user, ops.ADD)
            for user in self.flow.users[instruction.result or instruction]
        )
        boundary = self.boundary(instruction) if instruction.op in (*_SQUASHERS, *_GROWTHS) else None
        if not boundary or not self.may_be_tight(boundary):
            return None
        is_kinked = boundary.is_clamped or match(boundary.variable, ops.ABS)
        if instruction.op in _GROWTHS and not is_logistic and not is_kinked:
            return None
        return Ramp(instruction, lambda get: (get(instruction.operands[0]), constant(_SQUASHER_WIDTH, F64)))

    def knot(self, test: Instruction) -> Ramp | None:
        """A test in an interpolation's search for its cell. The ramp is the narrower cell beside the knot."""
        operands = (next(iter(match(each, ops.CONVERT)), each) for each in test.operands)
        loads = [each for each in operands if (read := match(each, ops.LOAD)) and read[0] not in self.random]
        if test.op not in _TESTS or not test.continuous or len(loads) != 1 or loads[0] not in self.random:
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


def _jumps(bend: Instruction) -> bool:
    return bend.op in _TESTS and not bend.continuous


def _between(first: Boundary, second: Boundary) -> Ramp:
    def measure(get: Lookup) -> tuple[Value, Value]:
        level = first.threshold(get)
        width = abs(second.threshold(get) - level)
        return get(first.variable) - level, ops.SELECT(width > _ROUNDING * abs(level), width, math.inf)

    return Ramp(second.instruction, measure)
