"""Finds the arithmetic on which an exact tie between two random numbers can rest.

A path is at its peak with a positive probability, and `s / spot >= peak / spot` then compares a number with its copy.
Both sides must be rounded alike. So each side is followed back, through copies and through functions of one random
number, to its origins. If the two sides have one in common, all that lies on the way is tied.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import Buffer, Function, Instruction, Value
from .decisions import COMPARISONS

_CANCELLING = (*COMPARISONS, ops.SUB, ops.ADD, ops.DIV, ops.FAST_DIV)
_CHOOSING = (ops.MIN, ops.MAX, ops.SELECT)


def tied_values(function: Function, deciding: Iterable[Instruction], random: Collection[Node]) -> set[Node]:
    """`deciding` are the decisions, and the instructions that lead to them."""
    meetings = [
        each
        for each in deciding
        if each.op in _CANCELLING and all(operand.type.is_real and operand in random for operand in each.operands)
    ]
    if not meetings:
        return set()
    tracer = _Tracer(function, random)
    tied: set[Node] = set()
    for meeting in meetings:
        one, other = map(tracer.marks, meeting.operands)
        if not one.keys().isdisjoint(other):
            common = (origin for mark in one.keys() & other.keys() for origin in (one[mark], other[mark]) if origin)
            origins = set(common)
            sides = [*meeting.operands, *(operand for each in origins for operand in each.operands)]
            tied.update(each for side in sides for each in tracer.way_back(side) if not tracer.mixing(each))
            tied.update(filter(None, (each.result for each in (meeting, *origins))))
    return tied


class _Tracer:
    def __init__(self, function: Function, random: Collection[Node]) -> None:
        self.random = random
        self.flow = Flow(function.body, control=False, follows=self.is_followed)
        self.ways: dict[Value, set[Node]] = {}
        self.found: dict[Value, dict[Hashable, Instruction | None]] = {}

    def is_random_real(self, value: Value) -> bool:
        return value.type.is_real and value in self.random

    def mixes(self, instruction: Instruction) -> bool:
        """Whether it makes a new number of several random ones."""
        is_arithmetic = instruction.op.pure and instruction.op not in _CHOOSING
        return is_arithmetic and len(set(filter(self.is_random_real, instruction.operands))) > 1

    def mixing(self, node: Node) -> Instruction | None:
        made = node.definition if isinstance(node, Value) else None
        return made if isinstance(made, Instruction) and self.mixes(made) else None

    def is_followed(self, instruction: Instruction, position: int) -> bool:
        return self.is_random_real(instruction.operands[position]) and not self.mixes(instruction)

    def way_back(self, value: Value) -> set[Node]:
        if value not in self.ways:
            self.ways[value] = self.flow.upstream([value])
        return self.ways[value]

    def origins(self, value: Value) -> list[Value]:
        """The draws, and the mixtures of random numbers, of which it may be a function."""
        ends = (each for each in self.way_back(value) if isinstance(each, Value) and not self.flow.sources.get(each))
        return [each for each in ends if self.is_random_real(each) and not isinstance(each, Buffer)]

    def marks(self, value: Value) -> dict[Hashable, Instruction | None]:
        """What two sides that can tie have in common: an origin, or the same mixture of one, as `s * df` and
        `peak * df` do. Each mark of a mixture comes with its instruction."""
        if value not in self.found:
            found: dict[Hashable, Instruction | None] = dict.fromkeys(self.origins(value))
            for mixture in filter(None, map(self.mixing, self.origins(value))):
                if len(mixture.operands) == 2:
                    for kept, other in (mixture.operands, mixture.operands[::-1]):
                        found |= {(mixture.op, kept, origin): mixture for origin in self.origins(other)}
            self.found[value] = found
        return self.found[value]
