"""Finds ratios whose two parts vanish together at a kink, and which so jump: `x / abs(x)` and its kin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ....ir import functions, ops
from ....ir.dataflow import Flow, Node
from ....ir.nodes import F64, Buffer, Function, Instruction, Value, constant, instructions, literal
from ....ir.op import match
from ..jumps.boundaries import CLAMPS, Lookup

_ZERO: Value = constant(0, F64)
_DEEPEST = 3  # steps from a numerator to the kink, from a difference to its terms, or through copies of an array
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.FMA)


class Ramp(NamedTuple):
    """`measure` appends the distance from the ramp and its width, just before the `instruction`."""

    instruction: Instruction
    measure: Callable[[Lookup], tuple[Value, Value]]
    grid: str | None = None  # the input that holds its knots, if it has one


class _Size(NamedTuple):
    """A value that grows as the size of a `variable` does, such as `abs(x)`."""

    instruction: Instruction  # that reads the variable
    variable: Value
    width: Value = _ZERO  # the small number that keeps it from 0
    is_squared: bool = False  # whether that is under a root


class RatioFinder:
    def __init__(self, function: Function, random: Collection[Node], flow: Flow) -> None:
        self.random = random
        self.flow = flow
        self.stored: defaultdict[Value, list[Value]] = defaultdict(list)
        for each in instructions(function.body):
            if each.op is ops.STORE:
                self.stored[each.buffer].append(each.operands[2])

    def source(self, value: Value) -> Instruction | None:
        """What works a value out, be it for each element of an array."""
        source = self.origin(value).definition
        return source if isinstance(source, Instruction) else None

    def origin(self, value: Value) -> Value:
        for _ in range(_DEEPEST):
            stored = [each for buffer in match(value, ops.LOAD)[:1] for each in self.stored[buffer]]
            value = stored[0] if len(stored) == 1 else value
        return value

    def terms(self, values: Iterable[Value], depth: int = _DEEPEST) -> set[Value]:
        """What a difference is made of, in whatever order and with whatever sign."""
        found = set()
        for value in values:
            source = self.source(value)
            if source and source.op is ops.NEG:
                found |= self.terms(source.operands, depth)
            elif source and source.op in _ARITHMETIC and depth and value in self.random:
                found |= self.terms(source.operands, depth - 1)
            elif literal(value) != 0:
                origin = self.origin(value)
                read = match(origin, ops.LOAD)
                # Each loop over an array has its own index, so the array stands for its element.
                found.add(read[0] if read and literal(read[1]) is None else origin)
        return found

    def users(self, instruction: Instruction) -> list[Instruction]:
        results = (each for each in self.flow.users[instruction.result or instruction] if isinstance(each, Value))
        return [each.definition for each in results if isinstance(each.definition, Instruction)]

    def near_numerator(self, division: Instruction) -> set[Value]:
        near = {division.operands[0]}
        if division.operands[0] not in self.random:  # a reciprocal
            near = {each for user in self.users(division) for each in user.operands if each is not division.result}
        for _ in range(_DEEPEST):
            near |= {each for source in map(self.source, near) if source for each in source.operands}
        return {each for each in near if each in self.random and not isinstance(each, Buffer)}

    def drawn_and_fixed(self, source: Instruction) -> tuple[Value, Value] | None:
        drawn = [each for each in source.operands if each in self.random]
        is_pair = len(drawn) == 1 and len(source.operands) == 2
        return (drawn[0], source.operands[source.operands[0] is drawn[0]]) if is_pair else None

    def size(self, value: Value) -> _Size | None:
        if not (source := self.source(value)):
            return None
        op = source.op
        parts = self.drawn_and_fixed(source)
        if op is ops.ABS:
            return _Size(source, source.operands[0])
        if op is ops.SQRT or (op is functions.POW and literal(source.operands[1]) == 0.5):
            return self.root(source.operands[0])
        if parts and op in (ops.ADD, ops.MAX) and (inner := self.size(parts[0])):
            return inner._replace(width=parts[1], is_squared=False)
        return _Size(source, *parts) if parts and op in (*CLAMPS, functions.HYPOT) else None

    def root(self, square: Value) -> _Size | None:
        source = self.source(square)
        width = _ZERO
        if source and source.op is ops.ADD and (parts := self.drawn_and_fixed(source)):
            source = self.source(parts[0])
            width = parts[1]
        if not source or source.op not in (ops.MUL, ops.FMA) or len({*map(self.origin, source.operands[:2])}) > 1:
            return None
        width = source.operands[2] if source.op is ops.FMA else width
        return None if width in self.random else _Size(source, source.operands[0], width, True)

    def ramp(self, division: Instruction) -> Ramp | None:
        if division.op not in (ops.DIV, ops.FAST_DIV) or (denominator := division.operands[1]) not in self.random:
            return None
        near = self.near_numerator(division)
        size = self.size(denominator)
        if size and self.terms([size.variable]) in (self.terms([each]) for each in near):
            return self.ramp_at(size, division)
        kinks = (each for each in map(self.source, near) if each and each.op in (*CLAMPS, ops.ABS))
        is_bounded = any(each.op in (functions.ATAN, functions.TANH) for each in self.users(division))  # at its pole
        if is_bounded or self.terms([denominator]) in (self.terms(each.operands) for each in kinks):
            return Ramp(division, lambda get: (get(denominator), _ZERO))
        return None

    def ramp_at(self, size: _Size, division: Instruction) -> Ramp | None:
        def measure(get: Lookup) -> tuple[Value, Value]:
            width = abs(get(size.width))
            return get(size.variable), ops.SQRT(width) if size.is_squared else width

        if not size.width.definition:
            return Ramp(size.instruction, measure)
        direct = {division.operands[1]}
        for _ in range(_DEEPEST):  # otherwise they lie in the loops of different arrays
            direct |= {each for value in direct for each in getattr(value.definition, "operands", ())}
        return Ramp(division, measure) if {size.variable, size.width} <= direct else None
