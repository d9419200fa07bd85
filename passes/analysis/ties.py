"""Finds the arithmetic on which an exact tie between two random numbers can rest.

A path is at its peak with a positive probability, and `s / spot >= peak / spot` then compares a number with its copy.
Both sides must be rounded alike. So the random reals are sorted into families, whose members may all be functions of
one number. A value is of the family of what it copies, and of its one random operand. Two that mix several in the same
way, as `s * df` and `peak * df` do, are twins, and of one family too. A tie needs two sides of the same family.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable

from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.nodes import Function, If, Instruction, Loop, Space, Value, instructions, walk
from .decisions import COMPARISONS

_CANCELLING = (*COMPARISONS, ops.SUB, ops.ADD, ops.DIV, ops.FAST_DIV)
_COPYING = (ops.MIN, ops.MAX, ops.SELECT, ops.LOAD, ops.STORE, ops.REMEMBER)
_ANNOTATING = (ops.LINK, ops.FITTED)  # their value is their first operand


def tied_values(function: Function, deciding: Iterable[Instruction]) -> set[Value]:
    """`deciding` are the decisions, and the instructions that lead to them."""
    cancellations = [each for each in deciding if each.op in _CANCELLING and each.operands[0].type.is_real]
    if not cancellations:
        return set()
    families = _Families(function)
    tied: set[Value] = set()
    waiting = set()
    for cancellation in cancellations:
        sides = cancellation.operands
        if all(each in families.random for each in sides) and len(families.of_all(sides)) == 1:
            tied.add(_outcome(cancellation))
            waiting |= families.of_all(sides)
    members = defaultdict(list)
    for each in (*families.functions, *families.twins):
        members[families.of(_outcome(each))].append(each)
    while waiting:
        for member in members.pop(waiting.pop(), ()):
            tied.add(_outcome(member))
            waiting |= families.of_all(families.random_operands(member))
    return tied


def _outcome(instruction: Instruction) -> Value:
    return instruction.result or instruction.buffer


class _Families:
    def __init__(self, function: Function) -> None:
        self.random = _random_reals(function)
        self.parents: dict[Value, Value] = {}
        self.functions: list[Instruction] = []  # of one random number
        self.totals: set[Value] = set()  # the running sums that start afresh in a loop
        mixtures: list[Instruction] = []
        for statement in walk(function.body):
            if isinstance(statement, Loop):
                for each in statement.carried:
                    self.join([each.parameter, each.initial, each.next, each.result])
                self.totals.update(each.parameter for each in statement.carried if each.initial not in self.random)
            elif isinstance(statement, If):
                for merge in statement.merges:
                    self.join([merge.result, merge.then, merge.otherwise])
            elif operands := self.random_operands(statement):
                if statement.op in _COPYING:
                    self.join([_outcome(statement), *operands])
                elif statement.op is ops.ADD_AT or len(set(operands)) > 1:
                    mixtures.append(statement)
                elif statement.result:
                    self.join([statement.result, *operands])
                    self.functions.append(statement)
        self.twins = self.find_twins([each for each in mixtures if _outcome(each) in self.random])

    def random_operands(self, instruction: Instruction) -> list[Value]:
        read = instruction.operands[2:] if instruction.op in ops.WRITES else instruction.operands
        return [each for each in (read[:1] if instruction.op in _ANNOTATING else read) if each in self.random]

    def of(self, value: Value) -> Value:
        """The member that stands for its family."""
        while (parent := self.parents.get(value)) is not None:
            further = self.parents[value] = self.parents.get(parent, parent)  # which shortens the next search
            value = further
        return value

    def of_all(self, values: Iterable[Value]) -> set[Value]:
        return set(map(self.of, values))

    def join(self, values: Iterable[Value]) -> bool:
        """Returns whether any were apart."""
        families = list(dict.fromkeys(self.of(each) for each in values if each in self.random))
        self.parents |= dict.fromkeys(families[:-1], families[-1]) if families else {}
        return len(families) > 1

    def signature(self, mixture: Instruction) -> Hashable:
        """What twins have in common. Two running sums are twins if their terms are of one family."""
        operands = self.random_operands(mixture)
        terms = [each for each in operands if each not in self.totals] if mixture.op is ops.ADD else []
        return mixture.op, frozenset(self.of_all(terms or operands))

    def find_twins(self, mixtures: list[Instruction]) -> list[Instruction]:
        while True:
            alike: defaultdict[Hashable, list[Instruction]] = defaultdict(list)
            joins = 0
            for each in mixtures:
                found = alike[self.signature(each)]
                found.append(each)
                joins += self.join(map(_outcome, (found[0], each)))
            if not joins:
                return [each for found in alike.values() if len(found) > 1 for each in found]


def _random_reals(function: Function) -> Container[object]:
    """Those that are worked out from a draw. One that a draw only picks, as from a table, is left out."""
    reals = Flow(function.body, control=False, follows=lambda each, position: each.operands[position].type.is_real)
    draws = (each.result for each in instructions(function.body) if each.op in ops.ALL_DRAWS and each.result)
    reached = reals.downstream([*draws, *function.buffers(Space.SUM)])
    return {each for each in reached if isinstance(each, Value) and each.type.is_real}
