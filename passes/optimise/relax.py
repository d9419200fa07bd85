"""Trades the last bit for speed, unless `strict`: fused multiply-adds, reciprocals and small powers.

A rounding may change only where that cannot move a decision on more than a vanishing share of paths.
So `min(s, spot) / spot >= 1`, which is an exact tie on many paths, keeps its exact division, and so does
`s / spot >= peak / spot`. Fusing here, and not in each target's compiler, also gives a value the same bits when an
adjoint computes it again.
"""

from __future__ import annotations

from collections import Counter

from ...ir import functions, ops
from ...ir.dataflow import Flow, random_values
from ...ir.nodes import Block, Function, Instruction, Value, instructions, literal, operands_of, walk
from ...ir.op import match
from ..analysis.decisions import decisions
from ..analysis.ties import tied_values
from ..registry import ir_pass
from .fold import Folder

# A value is diffuse if no one number has a positive probability. These keep an operand so, or else
# are exact (a product with zero).
_SPREADING = {ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FAST_DIV, ops.NEG, ops.FMA, functions.EXP}
_ROOTS = {ops.SQRT, functions.POW}
_NEVER_NEGATIVE = {ops.MAX, ops.ABS, ops.SQRT, functions.EXP}


@ir_pass
def relax(function: Function, divisions_only: bool = False) -> Function:
    return _Relaxer(function, divisions_only).run(function)


class Rounder(Folder):
    """The base of the passes that change roundings. `faster` gives an instruction's new result, or None."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.random = random_values(function)
        fragile = [each for each in decisions(function) if not each.continuous]
        fragile = [each for each in fragile if literal(each.operands[-1]) != 2**31]  # the check ahead of `int`
        flow = Flow(
            function.body, control=False, follows=lambda each, position: each.op is not ops.LINK or not position
        )
        self.deciding = flow.upstream(operand for decision in fragile for operand in decision.operands)
        # Nor may an exact 0 turn slightly negative under a root.
        flow = Flow(function.body, control=False, follows=lambda each, _: each.op not in _NEVER_NEGATIVE)
        self.deciding |= flow.upstream(each.operands[0] for each in instructions(function.body) if each.op in _ROOTS)
        leading = (each for each in instructions(function.body) if each.result in self.deciding)
        self.tied = tied_values(function, [*fragile, *leading])
        self.uses = Counter(operand for statement in walk(function.body) for operand in operands_of(statement))
        self.diffuse: set[Value | None] = set()
        for instruction in instructions(function.body):
            spreads = instruction.op in _SPREADING and not self.diffuse.isdisjoint(instruction.operands)
            if spreads or instruction.op in ops.ALL_DRAWS:
                self.diffuse.add(instruction.result)
        self.neighbours: set[object] = set()

    def visit_block(self, block: Block) -> None:
        outer = self.neighbours
        self.neighbours = set(block)
        super().visit_block(block)
        self.neighbours = outer

    def may_round(self, result: Value, source: Value) -> bool:
        is_harmless = result not in self.deciding or (source in self.diffuse and result not in self.tied)
        return source in self.random and is_harmless

    def is_private(self, value: Value) -> bool:
        """Whether it is made in this block for one use alone."""
        return self.uses[value] == 1 and value.definition in self.neighbours

    def visit_instruction(self, instruction: Instruction) -> None:
        result = instruction.result
        faster = self.faster(instruction, result) if result and result.type.is_real else None
        if result and faster:
            self.bind([result], [faster])
        else:
            super().visit_instruction(instruction)

    def faster(self, instruction: Instruction, result: Value) -> Value | None:
        raise NotImplementedError


class _Relaxer(Rounder):
    def __init__(self, function: Function, divisions_only: bool) -> None:
        super().__init__(function)
        self.divisions_only = divisions_only

    def faster(self, instruction: Instruction, result: Value) -> Value | None:
        op = instruction.op
        operands = self.get_all(instruction.operands)
        if op is ops.DIV and self.may_round(result, result):
            shared = instruction.operands[1] not in self.random and not self.divisions_only
            return operands[0] * (1 / operands[1]) if shared else ops.FAST_DIV(*operands)
        if self.divisions_only:
            return None
        if op is functions.POW and self.may_round(result, result):
            return _small_power(*operands)
        if op is ops.ADD or op is ops.SUB:
            for position in (1, 0):
                product = instruction.operands[position]
                factors = self.get_all(match(product, ops.MUL))
                if factors and self.is_private(product) and self.may_round(result, product):
                    return self.fused(op is ops.SUB, position, match(product, ops.MUL), operands[1 - position])
        return None

    def fused(self, subtracting: bool, position: int, factors: tuple[Value, ...], other: Value) -> Value:
        # A sign goes on the factor that all paths share, where set-up pays for it.
        first, second = self.get_all(sorted(factors, key=lambda factor: factor in self.random))
        if subtracting:
            return ops.FMA(-first, second, other) if position else ops.FMA(first, second, -other)
        return ops.FMA(first, second, other)


def _small_power(base: Value, exponent: Value) -> Value | None:
    match literal(exponent):
        case 0.5:
            return ops.SQRT(base)
        case 3:
            return base * base * base
        case 4:
            return (base * base) * (base * base)
    return None
