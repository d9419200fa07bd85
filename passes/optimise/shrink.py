"""Cuts a local array down to what one trip uses of it, where no element outlives its trip."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...ir import ops
from ...ir.intervals import Intervals
from ...ir.nodes import Block, Buffer, Function, Instruction, Loop, Value, blocks_of, instructions, walk
from ..analysis.footprints import Footprint, footprints, is_access, split_index
from ..analysis.linear import total_of
from ..registry import ir_pass
from .fold import Folder


@ir_pass
def shrink_buffers(function: Function) -> Function:
    """Returns `function` itself if it has no such array. A matrix loses one axis after another."""
    while True:
        chosen: dict[Loop, dict[Buffer, Footprint]] = {}
        uses = _uses(function.body)
        ranges = Intervals()
        for block in (function.body, *(inner for each in walk(function.body) for inner in blocks_of(each))):
            own = {each.result for each in block if isinstance(each, Instruction) and each.op is ops.ALLOCATE}
            for loop in (each for each in block if own and isinstance(each, Loop)):
                alone = [
                    buffer for buffer, count in _uses(loop.body).items() if buffer in own and count == uses[buffer]
                ]
                found = footprints(loop, ranges) if alone else {}
                if apart := {buffer: found[buffer] for buffer in alone if found[buffer].is_apart}:
                    chosen[loop] = apart
        if not chosen:
            return function
        function = _Shrinker(chosen).run(function)


def _uses(block: Block) -> Counter[Buffer]:
    return Counter(operand for each in instructions(block) for operand in each.operands if isinstance(operand, Buffer))


class _Shrinker(Folder):
    def __init__(self, chosen: dict[Loop, dict[Buffer, Footprint]]) -> None:
        super().__init__()
        self.homes = {buffer: loop for loop, buffers in chosen.items() for buffer in buffers}
        self.chosen = chosen
        self.inside = {loop: set(walk([loop])) for loop in chosen}
        self.loops = {loop.index: loop for loop in chosen}  # a folder visits a copy of each

    def visit_trip(self, loop: Loop, index: Value, state: Sequence[Value]) -> tuple[list[Value], Value]:
        for buffer, footprint in self.chosen[self.loops[loop.index]].items() if loop.index in self.loops else ():
            self.values[buffer] = self.allocate(buffer.type, footprint.high - footprint.low + 1, buffer.name)
        return super().visit_trip(loop, index, state)

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction.result in self.homes:
            return
        if not is_access(instruction) or instruction.buffer not in self.homes:
            super().visit_instruction(instruction)
            return
        loop = self.homes[instruction.buffer]
        inner = split_index(instruction.operands[1], loop, self.inside[loop])[2]
        index = total_of(inner, self.get) - self.chosen[loop][instruction.buffer].low
        self.visit_access(instruction, index)
