"""Turns a local buffer that is only ever indexed by constants into plain values."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import ops
from ...ir.nodes import (
    Buffer,
    Function,
    If,
    Instruction,
    Loop,
    Space,
    Statement,
    Value,
    constant,
    instructions,
    literal,
)
from ..registry import ir_pass
from .fold import Folder

LARGEST_PROMOTED = 256

Element = tuple[Buffer, int]


@ir_pass
def promote_buffers(function: Function) -> Function:
    """Returns `function` itself if it has no such buffer."""
    chosen: set[Value] = set()
    for instruction in instructions(function.body):
        if isinstance(instruction.result, Buffer):
            size = instruction.result.static_size
            if size is not None and size <= LARGEST_PROMOTED:
                chosen.add(instruction.result)
        elif instruction.op is ops.ADD_OUTER:
            chosen.difference_update(instruction.operands)
        elif instruction.op.signature.startswith("m") and literal(instruction.operands[1]) is None:
            chosen.discard(instruction.buffer)
    return _Promoter(chosen).run(function) if chosen else function


class _Promoter(Folder):
    def __init__(self, chosen: set[Value]) -> None:
        super().__init__()
        self.chosen = chosen
        self.contents: dict[Element, Value] = {}

    def read(self, elements: Sequence[Element]) -> list[Value]:
        return [self.contents.get(element) or constant(0, element[0].type) for element in elements]

    def write(self, elements: Sequence[Element], values: Sequence[Value]) -> None:
        for element, value in zip(elements, values, strict=True):
            self.contents[element] = value
            if value.definition and not value.name:
                value.name = element[0].name

    def written_in(self, statement: Statement) -> list[Element]:
        inside = list(instructions([statement]))
        outer = self.chosen.difference(instruction.result for instruction in inside)
        writes = (instruction for instruction in inside if instruction.op in ops.WRITES and instruction.buffer in outer)
        return list(dict.fromkeys((write.buffer, literal(write.operands[1])) for write in writes))

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.result in self.chosen:
            return
        if not instruction.operands or instruction.operands[0] not in self.chosen:
            super().visit_instruction(instruction)
            return
        assert instruction.buffer.space is Space.LOCAL
        element = [(instruction.buffer, literal(instruction.operands[1]))]
        if instruction.result:
            self.bind([instruction.result], self.read(element))
        else:
            value = self.get(instruction.operands[2])
            self.write(element, [self.read(element)[0] + value if instruction.op is ops.ADD_AT else value])

    def visit_if(self, statement: If) -> None:
        elements = self.written_in(statement)
        before = self.read(elements)

        def arm(taken: bool) -> list[Value]:
            self.write(elements, before)
            return [*self.visit_arm(statement, taken), *self.read(elements)]

        results = self.branch(self.get(statement.condition), lambda: arm(True), lambda: arm(False))
        self.bind((merge.result for merge in statement.merges), results[: len(statement.merges)])
        self.write(elements, results[len(statement.merges) :])

    def visit_loop(self, loop: Loop) -> None:
        elements = self.written_in(loop)
        own = len(loop.carried)

        def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
            self.write(elements, state[own:])
            following, proceed = self.visit_trip(loop, index, state[:own])
            return [*following, *self.read(elements)], proceed

        initial = [*self.get_all(carried.initial for carried in loop.carried), *self.read(elements)]
        results = self.rebuild_loop(loop, initial, trip)
        self.bind((carried.result for carried in loop.carried), results[:own])
        self.write(elements, results[own:])
