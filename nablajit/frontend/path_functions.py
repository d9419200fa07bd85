"""The draws and the path's number, as the compiler builds them. `intrinsics.py` has their plain Python."""

from __future__ import annotations

from typing import Any

from ..ir import ops
from ..ir.nodes import F64, INT, INT_MAX, Value
from . import arrays, intrinsics
from .objects import Scalar
from .registry import register
from .scalars import to_value
from .trace import require, trace


def _draw(kind: int, size: Any) -> Any:
    current = trace()
    current.draws += 1
    counter = current.counters[kind]

    def next_draw(_: arrays.Shape) -> Value:
        drawn = ops.LOAD(counter, 0)
        current.store(counter, 0, drawn + 1)
        return ops.DRAWS[kind](drawn, type=F64)

    return arrays.build(() if size is None else arrays.shape_from(size), next_draw)


register(intrinsics.normal)(lambda size=None: _draw(0, size))
register(intrinsics.uniform)(lambda size=None: _draw(1, size))


@register(intrinsics.poisson_count)
def _poisson_count(count: Scalar, mean: Scalar) -> Value:
    return ops.COUNT(to_value(count, INT), to_value(mean, F64))


@register(intrinsics.path_index)
def _path_index() -> Value:
    current = trace()
    if current.path_index is None:
        with current.region(current.prologue):
            low = ops.PATH_LOW()
            require(ops.EQ(ops.PATH_HIGH(), 0) & (low <= INT_MAX), OverflowError, "path_index() does not fit 32 bits")
            current.path_index = ops.CONVERT(low, type=INT)
    return current.path_index


@register(intrinsics.stop_gradient)
def _stop_gradient(x: Any) -> Any:
    def stop(element: Scalar) -> Scalar:
        return ops.STOP_GRADIENT(element) if isinstance(element, Value) and element.type is F64 else element

    return arrays.elementwise(stop, x)
