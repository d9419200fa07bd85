"""Computes each value once: repeated pure ops, loads and checks reuse the first that dominates them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from ...ir import ops
from ...ir.builder import Builder, Trip
from ...ir.nodes import TRUE, Block, Buffer, Constant, Function, Instruction, Operand, Space, Type, Value
from ...ir.op import Op
from ...ir.rewriter import Rewriter
from ...ir.site import Fault
from ..registry import ir_pass

COMMUTATIVE = {ops.ADD, ops.MUL, ops.EQ, ops.NE, ops.AND, ops.OR, ops.XOR, ops.ORDERED, ops.ADD_FITS, ops.MUL_FITS}


@ir_pass
def share_subexpressions(function: Function) -> Function:
    return Sharer().run(function)


class Sharer(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.available: dict[Hashable, Value] = {}
        # A load is reused only within one version of its buffer, and between the same two loop edges.
        self.versions: Counter[Value] = Counter()
        self.loop_edges = 0

    @contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        known = len(self.available)
        try:
            with Builder.region(self, block) as inner:
                yield inner
        finally:
            while len(self.available) > known:
                self.available.popitem()

    def key(self, op: Op, operands: tuple[Value, ...], type: Type) -> Hashable:
        if op is ops.LOAD:
            buffer = operands[0]
            assert isinstance(buffer, Buffer)
            if buffer.space is not Space.INPUT:
                return op, operands, type, self.versions[buffer], self.loop_edges
        return op, frozenset(operands) if op in COMMUTATIVE else operands, type

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        if op in COMMUTATIVE and isinstance(operands[0], Constant):
            operands = operands[::-1]
        key = self.key(op, operands, type)
        value = self.available.get(key)
        if value is None:
            value = self.available[key] = super().make(op, operands, type)
        elif not self.continuous and isinstance(value.definition, Instruction):
            value.definition.continuous = False  # the payoff may jump at this use of it
        return value

    def perform(self, op: Op, operands: tuple[Value, ...], fault: Fault | None = None) -> None:
        if op is ops.CHECK:
            if (op, operands) in self.available:
                return
            self.available[op, operands] = TRUE
        else:
            self.versions[operands[0]] += 1
            if op is ops.STORE:
                self.available[self.key(ops.LOAD, operands[:2], operands[2].type)] = operands[2]
        super().perform(op, operands, fault)

    def loop(
        self, count: Operand, initial: Sequence[Value], trip: Trip, descending: bool = False, checkpointed: bool = False
    ) -> list[Value]:
        self.loop_edges += 1
        return super().loop(count, initial, trip, descending, checkpointed)
