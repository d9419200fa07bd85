"""Finds a payoff's roundings, and what it does with each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from .....ir import functions, ops
from .....ir.dataflow import Flow, Node, random_values
from .....ir.nodes import BOOL, INT, Buffer, Function, Instruction, Loop, Space, Value, instructions, literal, walk
from .....ir.op import match
from .....passes.analysis.decisions import QUOTIENTS, is_whole
from .....passes.optimise.widen import ON_ANY_NUMBER, takes_reals
from ..boundaries import LINEAR_INVERSES

# From a rounding's result to a value that follows it in a straight line: each step, with the operand that it follows.
Chain: TypeAlias = tuple[tuple[Instruction, int], ...]

_ORDER_TESTS = (ops.LT, ops.LE)


@dataclass(frozen=True)
class Lattice:
    """The evenly spaced values that something takes. `roundings` are those that it may come from."""

    chain: Chain
    roundings: frozenset[Instruction]

    @property
    def formula(self) -> list[object]:
        return [(step.op, place, step.operands[:place], step.operands[place + 1 :]) for step, place in self.chain]


def _passes_on(instruction: Instruction, position: int) -> bool:
    """Whether an operand's steps show in the result. Those of a rounding's operand do not."""
    op = instruction.op
    if op in (ops.LOAD, ops.STORE):
        return position != 1
    if op is ops.CONVERT and instruction.result and instruction.result.type is INT:
        return is_whole(instruction.operands[0])
    return (op in ON_ANY_NUMBER or op in LINEAR_INVERSES) and instruction.operands[position].type is not BOOL


class Uses:
    def __init__(self, function: Function, roundings: Collection[Instruction]) -> None:
        self.function = function
        self.roundings = roundings
        self.random = random_values(function)
        self.stepped = Flow(function.body, control=False, follows=_passes_on)
        self.data = Flow(function.body, False, lambda each, place: each.operands[place].type is not BOOL)
        self.copies = Flow(function.body, control=False, follows=self.copies_number)
        self.control = Flow(function.body, control=True)
        self.useful = self.control.upstream(function.buffers(Space.OUTPUT))
        self.readers: defaultdict[Node, list[Instruction]] = defaultdict(list)
        for each in instructions(function.body):
            for operand in each.operands:
                self.readers[operand].append(each)
        self.lattices: dict[Value, Lattice | None] = {}
        tests = (each for each in instructions(function.body) if each.op in _ORDER_TESTS and self.may_jump(each))
        # The tests of a lattice against a level that no draw moves, each with the lattice's place.
        self.snapped = {each: found for each in tests if (found := self.tested_lattice(each))}

    def may_jump(self, test: Instruction) -> bool:
        return not test.continuous and test.result in self.useful

    def copies_number(self, instruction: Instruction, position: int) -> bool:
        if instruction.op in (ops.MIN, ops.MAX):  # a fixed bound may lie between two steps
            return all(each in self.random for each in instruction.operands)
        return instruction.op in (ops.SELECT, ops.LOAD, ops.STORE) and _passes_on(instruction, position)

    def integers(self, roundings: Iterable[Instruction]) -> set[Node]:
        """The integers that come from some roundings, and that are reals without those."""
        reached = self.stepped.downstream(each.result for each in roundings if each.result)
        return {each for each in reached if isinstance(each, Value) and each.type is INT}

    def can_be_left_out(self, rounding: Instruction) -> bool:
        """Whether the payoff still makes sense: the result is no index or count, and is tested for no equality."""
        assert rounding.result
        if rounding.op is ops.FMOD and rounding.result not in self.random:
            return False
        for value in self.stepped.downstream([rounding.result]):
            for reader in self.readers[value]:
                # Python's `%` asks whether the remainder is zero only to give it its sign.
                if reader.op in (ops.EQ, ops.NE) and not match(value, ops.FMOD):  # type: ignore[arg-type]
                    return False
        integers = self.integers([rounding])
        if any(isinstance(each, Loop) and each.count in integers for each in walk(self.function.body)):
            return False
        return all(takes_reals(reader, integers) for value in integers for reader in self.readers[value])

    def loose_tests(self, rounding: Instruction) -> bool:
        """Whether it reaches a test that cannot be told on which step it turns."""
        reached = self.data.downstream(filter(None, [rounding.result]))
        return any(
            each.op in (*_ORDER_TESTS, ops.EQ, ops.NE) and self.may_jump(each) and each not in self.snapped
            for value in reached
            for each in self.readers[value]
        )

    def meets_itself(self, rounding: Instruction) -> bool:
        """Whether one of its results may be set against another, or be rounded again, as a path's state is."""
        reached = self.data.downstream(filter(None, [rounding.result]))
        return not reached.isdisjoint(rounding.operands) or any(
            each.op not in (ops.ADD, ops.MIN, ops.MAX, ops.SELECT, ops.STORE, *ops.FITS.values())
            and each.result in self.useful
            and len({operand for operand in each.operands if operand in reached and operand.type is not BOOL}) > 1
            for value in reached
            for each in self.readers[value]
        )

    def tested_lattice(self, test: Instruction) -> tuple[Lattice, int] | None:
        drawn = [place for place, each in enumerate(test.operands) if each in self.random]
        lattice = self.lattice_of(test.operands[drawn[0]]) if len(drawn) == 1 else None
        return (lattice, drawn[0]) if lattice else None

    def lattice_of(self, value: Value) -> Lattice | None:
        if value not in self.lattices:
            self.lattices[value] = None  # one that comes back to itself through arithmetic has none
            self.lattices[value] = self.find_lattice(value)
        return self.lattices[value]

    def find_lattice(self, value: Value) -> Lattice | None:
        step = value.definition
        if not self.is_source(value):
            sources = self.copies.upstream([value]) & self.random
            found = [self.lattice_of(each) for each in sources if isinstance(each, Value) and self.is_source(each)]
            lattices = [each for each in found if each and self.is_always_known(each.chain)]
            if not found or len(lattices) < len(found) or any(each.formula != lattices[0].formula for each in lattices):
                return None
            return Lattice(lattices[0].chain, frozenset().union(*(each.roundings for each in lattices)))
        assert isinstance(step, Instruction)
        if step in self.roundings:
            return None if step.op is ops.FMOD else Lattice((), frozenset([step]))
        drawn = [place for place, each in enumerate(step.operands) if each in self.random]
        if len(drawn) != 1 or not _passes_on(step, drawn[0]) or not (inner := self.lattice_of(step.operands[drawn[0]])):
            return None
        if step.op is ops.CONVERT:
            return inner
        is_linear = step.op not in (ops.MIN, ops.MAX) and drawn[0] < len(LINEAR_INVERSES.get(step.op, ()))
        return Lattice((*inner.chain, (step, drawn[0])), inner.roundings) if is_linear else None

    def is_source(self, value: Value) -> bool:
        """Whether a value is worked out, and is not a copy of others."""
        step = value.definition
        if not isinstance(step, Instruction) or isinstance(value, Buffer):
            return False
        return not any(self.copies_number(step, place) for place in range(len(step.operands)))

    def is_always_known(self, chain: Chain) -> bool:
        """Whether a chain can be made again wherever a copy of its result goes."""
        others = (each for step, place in chain for index, each in enumerate(step.operands) if index != place)
        return all(literal(each) is not None or each.definition in (None, *self.function.body) for each in others)


def in_steps(rounding: Instruction, operands: list[Value]) -> Value:
    """Append what a rounding rounds, in a unit of one step."""
    return operands[0] / operands[1] if rounding.op in QUOTIENTS else operands[0]


def unrounded(rounding: Instruction, operands: list[Value]) -> Value:
    """Append the line through the middle of a rounding's steps."""
    op = rounding.op
    if op is ops.FMOD:
        return ops.COPYSIGN(operands[1] / 2, operands[0])
    steps = in_steps(rounding, operands)
    if op in (functions.TRUNC, ops.CONVERT):  # whose step at zero is twice as wide
        return steps - ops.MIN(ops.MAX(steps, -0.5), 0.5)
    return steps + {ops.FLOOR: -0.5, ops.FLOOR_QUOTIENT: -0.5, functions.CEIL: 0.5}.get(op, 0.0)
