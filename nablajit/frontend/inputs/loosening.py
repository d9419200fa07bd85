"""Decides which flags and lengths stay parameters, so that a new value of one compiles nothing.

Compiled in, either makes faster code. So a flag stays only if it merely starts a variable, as "has knocked in" does.
An array's length stays only if the temporaries made from it are draw-free, as with a sum over a dividend schedule.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import Block, Buffer, If, Instruction, Loop, Space, Value, blocks_of, instructions, walk
from ..trace import Restart, trace


def settle(body: Block) -> None:
    """Start again if the finished trace shows that something should be compiled in, or need not be."""
    current = trace()
    hints = current.hints
    if current.loose_flags:
        used = {each for instruction in instructions(body) for each in instruction.operands}
        used.update(each.condition for each in walk(body) if isinstance(each, If))
        current.compile_in(
            {current.origins[flag].key for flag in current.loose_flags & used if flag in current.origins}
        )
    if hints.is_tight or not current.draws:
        return
    # An attempt that has found lengths to compile in already shows which of them need not be, which spares another.
    following = current.next_hints or hints
    undecided = following.compiled_in - following.exact - following.loosened
    candidates = {key: array for key, array in current.vectors.items() if key in undecided}
    loosened = {length: current.origins[length].key for length in current.loose if length in current.origins}
    loosened = {length: key for length, key in loosened.items() if key in hints.loosened and not current.next_hints}
    if not (candidates or loosened):
        return
    survey = _Survey(body)
    wanted = {key for key, array in candidates.items() if survey.is_only_summed(array)}
    unwanted = {key for length, key in loosened.items() if not survey.sizes_only_draw_free_loops(length)}
    if wanted or unwanted:
        following.loosened |= wanted
        following.exact |= unwanted
        following.compiled_in = (following.compiled_in - wanted) | unwanted
        raise Restart


class _Survey:
    def __init__(self, body: Block) -> None:
        self.flow = Flow(body, control=False)
        draws = (each.result for each in instructions(body) if each.op.varies and each.result)
        self.varying = self.flow.downstream(draws)
        self.loops = [each for each in walk(body) if isinstance(each, Loop)]
        self.loads: defaultdict[Node, list[tuple[Instruction, Loop | None]]] = defaultdict(list)
        for instruction, loop in _with_loops(body, None):
            if instruction.op is ops.LOAD:
                self.loads[instruction.buffer].append((instruction, loop))

    def is_draw_free(self, loop: Loop) -> bool:
        return not any(each.result in self.varying for each in instructions(loop.body))

    def is_only_summed(self, array: Buffer) -> bool:
        """Whether it, and each local array made from it, is only ever read from end to end by a draw-free loop."""
        family = [array]
        for buffer in family:
            for load, loop in self.loads[buffer]:
                if not loop or load.operands[1] is not loop.index or not self.is_draw_free(loop):
                    return False
                written = (each.buffer for each in instructions(loop.body) if each.op is ops.STORE)
                family += [each for each in written if each.space is Space.LOCAL and each not in family]
        return len(family) > 1

    def sizes_only_draw_free_loops(self, length: Value) -> bool:
        sized = self.flow.downstream([length])
        return all(self.is_draw_free(loop) for loop in self.loops if loop.count in sized)


def _with_loops(block: Block, loop: Loop | None) -> Iterator[tuple[Instruction, Loop | None]]:
    """Each instruction, with the innermost loop around it."""
    for statement in block:
        if isinstance(statement, Instruction):
            yield statement, loop
        for inner in blocks_of(statement):
            yield from _with_loops(inner, statement if isinstance(statement, Loop) else loop)
