"""Cuts long loops into segments, so that the adjoint stores about the square root of what it would."""

from __future__ import annotations

from collections.abc import Collection

from ...ir import ops
from ...ir.dataflow import Node
from ...ir.nodes import F32, INT, Buffer, Function, Loop, Space, Value, body_inputs, literal, results_of, walk
from ...ir.rewriter import Rewriter
from ..analysis.activity import active_values
from ..analysis.invariance import written_buffers
from ..registry import ir_pass

SHORTEST_SEGMENT = 32


@ir_pass
def add_checkpoints(function: Function, inputs: Collection[str]) -> Function:
    return _Segmenter(active_values(function, inputs)).run(function)


class _Segmenter(Rewriter):
    def __init__(self, active: set[Node]) -> None:
        super().__init__()
        self.active = active

    def is_long(self, loop: Loop) -> bool:
        written = written_buffers(loop.body)
        if any(buffer.space is Space.OUTPUT for buffer in written):
            return False  # it cannot run twice
        count = literal(loop.count)
        return not self.active.isdisjoint([*results_of(loop), *written]) and (count is None or count > SHORTEST_SEGMENT)

    def visit_loop(self, loop: Loop) -> None:
        nested = any(isinstance(inner, Loop) and self.is_long(inner) for inner in walk(loop.body))
        initial = self.get_all(carried.initial for carried in loop.carried)
        count = self.get(loop.count)
        if not self.is_long(loop):
            results = self.loop(
                count, initial, lambda index, state: self.visit_trip(loop, index, state), checkpointed=nested
            )
            self.bind(results_of(loop), results)
            return
        # A checkpoint holds every buffer that the loop uses, so larger ones call for longer segments.
        buffers = [value for value in body_inputs(loop) if isinstance(value, Buffer) and value.space is Space.LOCAL]
        weight = 1 if nested else 1 + sum(buffer.static_size or 0 for buffer in buffers) / 8
        root = ops.SQRT(ops.CONVERT(ops.MAX(count, 0), type=F32) * weight)
        length = ops.MAX(ops.CONVERT(root * 0.25, type=INT), SHORTEST_SEGMENT // 4) * 4

        def segment(number: Value, state: list[Value]) -> tuple[list[Value], Value]:
            start = number * length

            def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
                following, proceed = self.visit_trip(loop, start + index, state[1:])
                return [proceed, *following], proceed

            proceed, *results = self.loop(
                ops.MIN(length, count - start), [count > 0, *state], trip, checkpointed=nested
            )
            return results, proceed if literal(loop.proceed) is None else loop.proceed

        segments = ops.FLOOR_DIVIDE(ops.MAX(count, 0) - 1, length) + 1
        self.bind(results_of(loop), self.loop(segments, initial, segment, checkpointed=True))
