"""Writes each decision as one random variable against a threshold.

`s > k`, `s / k > 1` and `max(s - k, 0) > 0` then all read `s` against `k`, which is how a run sees that
they share one boundary. Kinks and the edges of `sqrt` and `log` are listed too where they may be near one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from ....ir import functions, ops
from ....ir.dataflow import Flow, Node, random_values
from ....ir.nodes import Block, Function, Instruction, Value, blocks_of, instructions, looped_statements
from ....ir.op import Op
from ....ir.site import Site
from ....passes.analysis.decisions import COMPARISONS, QUOTIENTS, STEPS, jumps, path_decisions, zero_level

Lookup: TypeAlias = Callable[[Value], Value]

CLAMPS = (ops.MIN, ops.MAX)
_SUMS = (ops.ADD, ops.SUB, ops.FMA)
EDGES = (ops.SQRT, functions.LOG, functions.POW)
_LEAST_UNIT = 1e-30  # of a distance, whose reciprocal must be finite in fp32
_NUDGE = 1e-7  # of a number, which stands in for its rounding error

# From an op's result and its other operands, back to the operand at each position.
LINEAR_INVERSES: dict[Op, tuple[Callable[..., Value], ...]] = {
    ops.ADD: (lambda y, b: y - b,) * 2,
    ops.SUB: (lambda y, b: y + b, lambda y, a: a - y),
    ops.MUL: (lambda y, b: y / b,) * 2,
    ops.DIV: (lambda y, b: y * b,),
    ops.FAST_DIV: (lambda y, b: y * b,),
    ops.NEG: (lambda y: -y,),
    ops.FMA: (*(lambda y, b, c: (y - c) / b,) * 2, lambda y, a, b: y - a * b),
    **dict.fromkeys(CLAMPS, (lambda y, _: y,) * 2),
}
_INVERSES = LINEAR_INVERSES | {functions.EXP: (functions.LOG,), functions.LOG: (functions.EXP,)}


class Kind(StrEnum):
    JUMP = "jump"  # a decision that an input moves across a spread of paths
    COUNT = "count"  # a Poisson count whose mean an input moves
    CHOSEN = "chosen"  # a decision that an input moves, between values that the draws only choose among
    EDGE = "edge"  # of a function's domain
    NEIGHBOUR = "neighbour"  # a kink, or a decision that adds nothing to a Greek


class Traits(NamedTuple):
    """What a run needs to know of a `Boundary`, which it can have without the IR."""

    kind: Kind
    site: Site | None
    leader: int | None  # by its number
    is_candidate: bool
    fixed: bool
    shifts: bool
    scalable: bool
    repeats: bool
    is_uniform: bool  # whether its variable is a uniform draw
    is_coin: bool
    is_equality: bool  # whether no spread of paths can meet it


@dataclass(eq=False)
class Boundary:
    """Operand `position` of the instruction is a monotone function of `variable`, through `chain`."""

    instruction: Instruction
    position: int
    kind: Kind
    fixed: bool  # whether its level depends on no draw
    chain: list[tuple[Instruction, int]]  # from the operand back to the variable
    leader: Boundary | None = None  # an earlier test of the very same, which this one follows
    sticks: bool = False  # whether a loop can make the very same test again, as of a running minimum
    shifts: bool = False  # whether a loop tests it at several thresholds
    scalable: bool = False  # whether the run may measure its distance relative to its threshold

    @property
    def values(self) -> list[Value]:
        return [step.operands[position] for step, position in ((self.instruction, self.position), *self.chain)]

    @property
    def variable(self) -> Value:
        return self.values[-1]

    @property
    def is_candidate(self) -> bool:
        """Whether a path may pick it to rerun."""
        return self.kind in (Kind.JUMP, Kind.COUNT) and not self.leader

    @property
    def repeats(self) -> bool:
        """Whether it has a whole ladder of levels, as `floor` does."""
        return STEPS.get(self.instruction.op, (0, zero_level))[1] is not zero_level

    @property
    def is_coin(self) -> bool:
        """Whether it compares a uniform draw with a probability that depends on the path."""
        return not self.fixed and ops.is_uniform(self.variable)

    @property
    def is_clamped(self) -> bool:
        return any(step.op in CLAMPS for step, _ in self.chain)

    def level(self, get: Lookup) -> Value:
        """Append where the operand crosses."""
        op = self.instruction.op
        operands = [get(operand) for operand in self.instruction.operands]
        if op in COMPARISONS or op in CLAMPS:
            return operands[1 - self.position]
        return STEPS.get(op, (0, zero_level))[1](*operands[self.position :])

    def threshold(self, get: Lookup) -> Value:
        """Append where the variable crosses."""
        threshold = self.level(get)
        for step, position in self.chain:
            threshold = _undone(step, position, threshold, get)
        return threshold

    def magnitude(self, get: Lookup) -> Value:
        """Append the size of a variable that would round as coarsely as the chain does, where it crosses.

        That of `100 * exp(0.001 * z)` is 1000, however small `z` is.
        """
        crossing = self.level(get)
        magnitude = abs(crossing)
        for step, position in self.chain:
            nudged = _undone(step, position, crossing + _NUDGE * magnitude, get)
            crossing = _undone(step, position, crossing, get)
            magnitude = ops.MAX(abs(nudged - crossing) / _NUDGE, abs(crossing))
        source = self.variable.definition
        if isinstance(source, Instruction) and source.op in _SUMS:  # whose terms may cancel, as two prices do
            return ops.MAX(magnitude, abs(get(source.operands[-1])))
        return magnitude

    def distance(self, get: Lookup, relative: Value) -> Value:
        """Append the variable less its threshold, in a unit that suits all the tests that a loop makes here."""
        threshold = unit = self.threshold(get)
        if self.is_coin:
            unit = ops.MIN(threshold, 1 - threshold)
        elif self.scalable:
            unit = ops.SELECT(relative, threshold, 1.0)
        else:
            return get(self.variable) - threshold
        return (get(self.variable) - threshold) * (1 / ops.MAX(ops.STOP_GRADIENT(unit), _LEAST_UNIT))

    def operand_at(self, variable: Value, get: Lookup) -> Value:
        """Append what the operand would be at another value of the variable."""
        for step, position in reversed(self.chain):
            variable = step.op(
                *(variable if index == position else get(each) for index, each in enumerate(step.operands))
            )
        return variable


def _undone(step: Instruction, position: int, result: Value, get: Lookup) -> Value:
    """Append the operand at `position` that would give a step that result."""
    others = (get(operand) for index, operand in enumerate(step.operands) if index != position)
    return _INVERSES[step.op][position](result, *others)


def find_boundaries(function: Function, inputs: Collection[str]) -> list[Boundary]:
    """List the boundaries in the order of the function."""
    random = random_values(function)
    jumping, deciding = set(jumps(function, inputs)), set(path_decisions(function))
    order = {instruction.result: number for number, instruction in enumerate(instructions(function.body))}
    found = []
    for instruction in instructions(function.body):
        if instruction in jumping or instruction in deciding or _may_bend(instruction, random):
            found.append(boundary_of(instruction, instruction in jumping, random, order))
    copies = Flow(function.body, control=False, follows=is_copy)
    sources = (value for boundary in found if boundary.kind is Kind.JUMP for value in boundary.values)
    related = copies.downstream(copies.upstream(sources) & random)
    found = [each for each in found if each.instruction in jumping or not related.isdisjoint(each.values)]
    _shorten_chains(found, function, random)
    _describe_loops(found, function)
    _find_leaders(function.body, {each.instruction: each for each in found if each.kind is Kind.JUMP}, {})
    return found


def traits_of(boundaries: list[Boundary]) -> list[Traits]:
    return [
        Traits(
            each.kind,
            each.instruction.site,
            boundaries.index(each.leader) if each.leader else None,
            each.is_candidate,
            each.fixed,
            each.shifts,
            each.scalable,
            each.repeats,
            ops.is_uniform(each.variable),
            each.is_coin,
            each.instruction.op in (ops.EQ, ops.NE) and not each.is_clamped,
        )
        for each in boundaries
    ]


def _may_bend(instruction: Instruction, random: set[Node]) -> bool:
    op = instruction.op
    operands = instruction.operands
    if op in CLAMPS:
        return operands[0].type.is_real and (operands[0] in random) != (operands[1] in random)
    return (op in EDGES or op is ops.ABS) and operands[0].type.is_real and operands[0] in random


def boundary_of(instruction: Instruction, jumping: bool, random: set[Node], order: dict[Value | None, int]) -> Boundary:
    op = instruction.op
    operands = instruction.operands
    if op is ops.COUNT:
        return Boundary(instruction, 1, Kind.COUNT, True, [])
    position = STEPS.get(op, (0,))[0]
    fixed = True
    if op in COMPARISONS or op in CLAMPS:
        ranks = [(each in random, ops.is_uniform(each), order.get(each, -1)) for each in operands]
        position = ranks.index(max(ranks))
        fixed = operands[1 - position] not in random
    kind = Kind.EDGE if op in EDGES else Kind.NEIGHBOUR
    if jumping:
        kind = Kind.CHOSEN if random.isdisjoint(operands) else Kind.JUMP
    boundary = Boundary(instruction, position, kind, fixed, [])
    # Levels that repeat stay evenly spaced only through linear steps.
    inverses = LINEAR_INVERSES if boundary.repeats else _INVERSES
    while fixed and isinstance(step := boundary.variable.definition, Instruction):
        drawn = [index for index, operand in enumerate(step.operands) if operand in random]
        if len(drawn) != 1 or drawn[0] >= len(inverses.get(step.op, ())):
            break
        boundary.chain.append((step, drawn[0]))
    return boundary


def is_copy(instruction: Instruction, position: int) -> bool:
    passes_on = instruction.op in (*CLAMPS, ops.SELECT, ops.LOAD, ops.STORE)
    return passes_on and instruction.operands[position].type.is_real


def _shorten_chains(found: list[Boundary], function: Function, random: set[Node]) -> None:
    """Stop at a value that is kept, as `s` is by `low = min(low, s)`: a test of `low` can then tie with one of `s`."""

    def keeps(instruction: Instruction, position: int) -> bool:
        return is_copy(instruction, position) and (instruction.op not in CLAMPS or random >= {*instruction.operands})

    kept = Flow(function.body, control=False, follows=keeps).users
    sharers = Counter(value for boundary in found for value in boundary.values)
    for boundary in found:
        values = boundary.values
        last_meeting = [sharers[value] for value in values].index(max(sharers[value] for value in values))
        depth = next((depth for depth in range(last_meeting, len(values)) if kept.get(values[depth])), len(values))
        del boundary.chain[depth:]


def _describe_loops(found: list[Boundary], function: Function) -> None:
    looped = looped_statements(function.body)
    for boundary in found:
        steps = [(boundary.instruction, boundary.position), *boundary.chain]
        others = [each for step, position in steps for index, each in enumerate(step.operands) if index != position]
        source = boundary.variable.definition
        copied = not isinstance(source, Instruction) or is_copy(source, len(source.operands) - 1)
        boundary.shifts = not looped.isdisjoint(each.definition for each in others)
        boundary.sticks = copied and boundary.instruction in looped and not boundary.shifts
    if any(boundary.shifts and boundary.kind is Kind.JUMP for boundary in found):
        for boundary in found:
            uniform = ops.is_uniform(boundary.variable)
            boundary.scalable = boundary.kind is not Kind.COUNT and not boundary.repeats and not uniform


def _find_leaders(block: Block, boundaries: dict[Instruction, Boundary], seen: dict[Hashable, Boundary]) -> None:
    for statement in block:
        for inner in blocks_of(statement):
            _find_leaders(inner, boundaries, dict(seen))
        if isinstance(statement, Instruction) and (boundary := boundaries.get(statement)):
            key: Hashable = frozenset(statement.operands)
            if statement.op not in COMPARISONS:
                key = STEPS[statement.op][1], statement.operands if statement.op in QUOTIENTS else boundary.values[0]
            boundary.leader = seen.get(key)
            seen.setdefault(key, boundary)
