"""NumPy in a payoff: reductions, scans and linear algebra. Their algorithms are in `library.py`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...ir import ops
from ...ir.nodes import BOOL, F64, INT_MAX, INT_MIN, Role, Type
from .. import calls, indexing, operators
from ..trace import refuse
from ..values import arrays, demands, scalars
from ..values.numpy_scalars import from_numpy
from ..values.objects import Array, Scalar, Size, describe_kind, is_scalar
from ..values.scalars import binary
from . import library
from .numpy_functions import ARRAY_METHODS, also_method, concatenate, elementwise, full, reshape, to_array, to_vector
from .registry import METHODS, register


def _reduction(combine: Callable[[Any, Any], Scalar], start: Callable[[Type], Scalar | None]) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        array = to_array(a)
        result = from_numpy(arrays.reduce_array(array, axis, combine, start(array.buffer.type)))
        if not demands.known(keepdims, "`keepdims`"):
            return result
        rank = len(array.shape)
        if axis is None:
            return full((1,) * rank, result)
        return (
            indexing.get_item(to_array(result), (*[slice(None)] * arrays.axis_number(axis, rank), None))
            if rank > 1
            else to_array(result)
        )

    return reduce


_sum = also_method(np.sum)(
    _reduction(partial(binary, "add"), lambda type: arrays.neutral_sum(arrays.summed_type(type)))
)
also_method(np.prod)(_reduction(partial(binary, "mul"), lambda type: 1.0 if type is F64 else 1))
also_method(np.min, np.amin)(_reduction(partial(scalars.extreme, ops.MIN), lambda _: None))
also_method(np.max, np.amax)(_reduction(partial(scalars.extreme, ops.MAX), lambda _: None))
also_method(np.any)(_reduction(lambda found, x: binary("or_", found, scalars.is_true(x)), lambda _: False))
also_method(np.all)(_reduction(lambda holds, x: binary("and_", holds, scalars.is_true(x)), lambda _: True))
register(np.count_nonzero)(_reduction(lambda count, x: binary("add", count, scalars.is_true(x)), lambda _: 0))


def _count(array: Array, axis: Any) -> Size:
    return arrays.size_of(array.shape) if axis is None else array.shape[arrays.axis_number(axis, len(array.shape))]


@also_method(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    array = to_array(a)
    total = _reduction(partial(binary, "add"), lambda _: -0.0)(array, axis, keepdims=keepdims)
    return operators.binary("truediv", total, _count(array, axis))


@register(np.average)
def _average(a: Any, *, weights: Any = None) -> Any:
    return _mean(a) if weights is None else binary("truediv", _dot(to_vector(a), to_vector(weights)), _sum(weights))


def along(routine: Callable[..., Any], a: Any, axis: Any) -> Any:
    """Reduce each line along an axis, or else the flattened array, with a routine for one line."""
    array = to_array(a)
    if axis is None and len(array.shape) > 1:
        array = ARRAY_METHODS["flatten"](array)
    moved = arrays.move_axis_last(array, arrays.axis_number(axis or 0, len(array.shape)))
    return arrays.build(moved.shape[:-1], lambda at: routine(arrays.tail(moved, at)))


def in_place_along(routine: Callable[..., Any], array: Array, axis: Any) -> None:
    """Run a routine that changes a vector in place on each line of an array along one axis."""
    moved = arrays.move_axis_last(array, arrays.axis_number(axis, len(array.shape)))
    arrays.for_each(moved.shape[:-1], lambda at: calls.call_library(routine, arrays.tail(moved, at)))


@also_method(np.var)
def _variance(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return along(lambda line: calls.call_library(library.variance, line, ddof), a, axis)


also_method(np.std)(
    lambda a, axis=None, *, ddof=0: elementwise(partial(scalars.apply_real, ops.SQRT), _variance(a, axis, ddof=ddof))
)
also_method(np.argmax)(
    lambda a, axis=None: along(lambda line: calls.call_library(library.position_of_best, line, 1), a, axis)
)
also_method(np.argmin)(
    lambda a, axis=None: along(lambda line: calls.call_library(library.position_of_best, line, -1), a, axis)
)
register(np.linalg.norm)(
    lambda x: scalars.apply_real(ops.SQRT, _sum(operators.binary("mul", to_array(x), to_array(x))))
)


def _running(
    combine: Callable[[Any, Any], Scalar], start: Callable[[Type], Scalar], usual_axis: int | None = None
) -> Callable[..., Any]:
    """The running total is carried, and not read back from the array, so that its loop can be fused with others."""

    def accumulate(a: Any, axis: Any = usual_axis) -> Array:
        array = to_array(a)
        made = arrays.copy(array, arrays.summed_type(array.buffer.type))
        made = reshape(made, -1) if axis is None and len(made.shape) > 1 else made
        lines = arrays.move_axis_last(made, arrays.axis_number(axis or 0, len(made.shape)))

        def scan(at: arrays.Shape) -> None:
            def step(total: Scalar, index: Size) -> Scalar:
                total = combine(total, arrays.load(lines, (*at, index)))
                arrays.store(lines, (*at, index), total)
                return total

            arrays.fold(lines.shape[-1], start(made.buffer.type), step)

        arrays.for_each(lines.shape[:-1], scan)
        return made

    return accumulate


also_method(np.cumsum)(_running(partial(binary, "add"), arrays.neutral_sum))
also_method(np.cumprod)(_running(partial(binary, "mul"), lambda type: 1.0 if type is F64 else 1))
METHODS["maximum"]["accumulate"] = _running(
    partial(scalars.extreme, ops.MAX), lambda type: -math.inf if type is F64 else INT_MIN, 0
)
METHODS["minimum"]["accumulate"] = _running(
    partial(scalars.extreme, ops.MIN), lambda type: math.inf if type is F64 else INT_MAX, 0
)


@register(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    parts = tuple(part for part in (prepend, a, append) if part is not None)
    array = concatenate(tuple(map(to_vector, parts))) if len(parts) > 1 else to_array(a)
    before = (slice(None),) * arrays.axis_number(axis, len(array.shape))
    for _ in range(demands.known(demands.integer(n), "The order of a difference")):
        later, earlier = (indexing.get_item(array, (*before, part)) for part in (slice(1, None), slice(None, -1)))
        array = operators.binary("ne" if array.buffer.type is BOOL else "sub", later, earlier)
    return array


# Linear algebra


@also_method(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if is_scalar(a) or is_scalar(b):
        return elementwise(partial(binary, "mul"), a, b)
    return from_numpy(operators.matrix_product(a, b))


register(np.matmul)(lambda a, b, /: operators.matrix_product(a, b))


@register(np.linalg.cholesky)
def _cholesky(a: Any, /) -> Any:
    matrix = to_array(a)
    if len(matrix.shape) != 2:
        refuse(f"np.linalg.cholesky needs a matrix, and this is {describe_kind(matrix)}")
    factor = calls.call_library(library.cholesky, matrix)
    factor.buffer.role = Role.SETTLED
    if not isinstance(factor.shape[0], int) or factor.shape[0] > 16:
        return arrays.copy(factor)  # which the payoff may change
    # Copied element by element, its zeros are in plain view of the passes, which keep up to 16 x 16 in registers.
    triangle = arrays.allocate(F64, factor.shape)
    for at in np.ndindex(factor.shape):
        arrays.store(triangle, at, arrays.load(factor, at) if at[1] <= at[0] else 0.0)
    return triangle
