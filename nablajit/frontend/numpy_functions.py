"""The NumPy that a payoff can use. What needs an algorithm is written in the payoff language, in `library.py`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..ir import functions, ops
from ..ir.nodes import BOOL, F64, INT, Type
from . import arrays, calls, demands, indexing, library, lists, operators, python_functions, scalars
from .objects import Array, Intrinsic, Known, List, Scalar, Size, describe_kind, is_scalar
from .registry import METHODS, register
from .scalars import binary, holds, minus, plus
from .trace import fail, refuse, require, trace

_METHODS = METHODS["array"]
_TYPES = {
    float: F64,
    np.float64: F64,
    "float64": F64,
    int: INT,
    np.int64: INT,
    np.int32: INT,
    bool: BOOL,
    np.bool_: BOOL,
}


def _also_method(*spellings: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function that arrays also have as a method."""

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        _METHODS[spellings[0].__name__] = build
        return register(*spellings)(build)

    return decorate


def _type(dtype: Any, default: Type | None = None) -> Any:
    if dtype is None:
        return default
    key = dtype.target if isinstance(dtype, Intrinsic) else dtype.read.target if isinstance(dtype, Known) else dtype
    if key not in _TYPES:
        refuse(
            f"{describe_kind(dtype)} cannot be the type of an array in a payoff",
            "Use float, int or bool, and precision=.",
        )
    return _TYPES[key]


def _vector(thing: Any) -> Array:
    array = _array(thing)
    if len(array.shape) != 1:
        refuse(f"A one-dimensional array is needed here, and this is {describe_kind(array)}")
    return array


def _array(thing: Any) -> Array:
    return replace(arrays.as_array((thing,) if is_scalar(thing) else thing), kind="array")


# Element by element


def _elementwise(function: Callable[..., Scalar], *things: Any) -> Any:
    return python_functions.from_numpy(arrays.elementwise(function, *things))


def _register_unary(function: Callable[[Any], Scalar], *spellings: object) -> None:
    register(*spellings)(lambda x, /: _elementwise(function, x))


def _register_binary(function: Callable[[Any, Any], Scalar], *spellings: object) -> None:
    register(*spellings)(lambda a, b, /: _elementwise(function, a, b))


for _name, _spelling in {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power, "mod": np.mod},
    **{"floordiv": np.floor_divide, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}.items():
    _register_binary(partial(lambda name, a, b: operators.on_elements(name, a, b), _name), _spelling)

_register_binary(partial(scalars.extreme, ops.MAX), np.maximum)
_register_binary(partial(scalars.extreme, ops.MIN), np.minimum)
_register_binary(lambda a, b: binary("and_", scalars.is_true(a), scalars.is_true(b)), np.logical_and)
_register_binary(lambda a, b: binary("or_", scalars.is_true(a), scalars.is_true(b)), np.logical_or)
_register_unary(lambda x: scalars.negation(scalars.is_true(x)), np.logical_not)
_register_unary(scalars.absolute, np.abs, np.fabs)
_register_unary(scalars.negative, np.negative)
_register_unary(lambda x: binary("mul", x, x), np.square)
_register_unary(lambda x: python_functions.is_nan(x), np.isnan)
_register_unary(lambda x: python_functions.is_infinite(x), np.isinf)


@register(np.where)
def _where(condition: Any, a: Any, b: Any, /) -> Any:
    return _elementwise(lambda flag, x, y: scalars.choose(scalars.is_true(flag), *_promoted(x, y)), condition, a, b)


def _promoted(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    type = scalars.widest(scalars.type_of(a), scalars.type_of(b))
    return scalars.cast(a, type), scalars.cast(b, type)


@_also_method(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result = _copy(a)
    for op, limit in ((ops.MAX, a_min if min is None else min), (ops.MIN, a_max if max is None else max)):
        if limit is not None:
            result = _elementwise(partial(scalars.extreme, op), result, limit)
    return result


@_also_method(np.round, np.around)
def _round(a: Any, decimals: Any = 0) -> Any:
    digits = demands.known(demands.integer(decimals), "The number of decimals")
    there, back = ("mul", "truediv") if digits >= 0 else ("truediv", "mul")
    scale = 10.0 ** abs(digits)
    return _elementwise(lambda x: binary(back, scalars.apply_real(ops.RINT, binary(there, x, scale)), scale), a)


# Making arrays


@register(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    filling = arrays.as_operand(fill_value)
    made = arrays.allocate(_type(dtype, arrays.element_type(filling)), python_functions.shape_from(shape))
    arrays.assign(made, filling)
    return made if made.shape else arrays.load(made, ())


@register(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    model, filling = arrays.as_operand(a), python_functions.number(fill_value)
    return arrays.build(arrays.shape_of(model), lambda _: filling, _type(dtype, arrays.element_type(model)))


register(np.zeros, np.empty)(lambda shape, dtype=None: _full(shape, 0.0, dtype))
register(np.ones)(lambda shape, dtype=None: _full(shape, 1.0, dtype))
register(np.zeros_like, np.empty_like)(lambda a, dtype=None: _full_like(a, 0, dtype))
register(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))
register(np.eye, np.identity)(
    lambda n: arrays.build(python_functions.shape_from((n, n)), lambda at: binary("eq", *at), F64)
)
_METHODS["fill"] = arrays.assign


@_also_method(np.copy, np.array)
def _copy(object: Any, dtype: Any = None) -> Any:
    source = arrays.as_operand(object)
    return arrays.build(arrays.shape_of(source), partial(arrays.element_at, source), _type(dtype))


_METHODS["astype"] = lambda a, dtype: _copy(a, dtype)


@register(np.asarray)
def _as_array(a: Any, dtype: Any = None) -> Any:
    if not isinstance(a, Array) or _type(dtype, a.buffer.type) is not a.buffer.type:
        return _copy(a, dtype)
    # A view of an input list is as good as a copy: writing to either gives the path a list of its own.
    return a if a.kind == "array" else replace(a, kind="array") if a.buffer in trace().origins else _copy(a)


@register(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    given = [python_functions.number(each) for each in (start, stop, step) if each is not None]
    start, stop, step = (0 if stop is None else start), (start if stop is None else stop), (1 if step is None else step)
    if not any(isinstance(each, float) or demands.is_fractional(each) for each in given):
        return _copy(python_functions.make_range(start, stop, step), dtype)
    count = scalars.to_integer(binary("truediv", binary("sub", stop, start), step), functions.CEIL)
    spacing = binary("sub", binary("add", start, step), start)  # as NumPy rounds it
    return arrays.build(
        (scalars.most(count, 0),), lambda at: binary("add", start, binary("mul", at[0], spacing)), _type(dtype, F64)
    )


@register(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    (count,) = python_functions.shape_from(num)
    closed = bool(demands.known(endpoint, "`endpoint`"))
    intervals = scalars.most(minus(count, int(closed)), 1)
    step = binary("truediv", binary("sub", python_functions.number(stop), python_functions.number(start)), intervals)

    def element(at: arrays.Shape) -> Scalar:
        inner = binary("add", binary("mul", at[0], step), start)
        return scalars.choose(closed and holds("eq", at[0], intervals), stop, inner)

    return arrays.build((count,), element, F64)


@register(np.concatenate, np.hstack)
def _concatenate(parts: Any, /) -> Array:
    pieces = [_vector(part) for part in lists.items_of(parts)]
    require(bool(pieces), ValueError, "need at least one array to concatenate")
    starts: list[Size] = [0]
    for piece in pieces:
        starts.append(plus(starts[-1], piece.shape[0]))
    made = arrays.allocate(scalars.widest(*map(arrays.element_type, pieces)), (starts[-1],))
    for piece, start in zip(pieces, starts):
        arrays.for_each(piece.shape, lambda at: arrays.store(made, (plus(start, at[0]),), arrays.load(piece, at)))
    return made


register(np.append)(lambda arr, values: _concatenate((arr, values)))
register(np.stack, np.vstack)(lambda rows, /: _copy(rows))


@register(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return operators.binary("mul", indexing.get_item(_vector(a), (slice(None), None)), _vector(b))


@register(np.diag)
def _diag(v: Any) -> Any:
    array = _array(v)
    if len(array.shape) == 1:
        return arrays.build(array.shape * 2, lambda at: scalars.choose(ops.EQ(*at), arrays.load(array, at[:1]), False))
    return arrays.build((scalars.least(*array.shape[:2]),), lambda at: arrays.load(array, at * 2))


# Views


@_also_method(np.transpose)
def _transpose(a: Any) -> Array:
    array = _as_array(a)
    return arrays.permute(array, range(len(array.shape))[::-1])


@register(np.flip)
def flip(m: Any) -> Any:
    array = _as_array(m)
    return indexing.get_item(array, (slice(None, None, -1),) * len(array.shape))


@_also_method(np.reshape)
def _reshape(a: Any, *shape: Any) -> Array:
    array: Array = _as_array(a)
    wanted = lists.items_of(shape[0]) if len(shape) == 1 and not is_scalar(shape[0]) else shape
    old, new = (
        [demands.known(demands.integer(n), "The shape of a reshaped array") for n in each]
        for each in (array.shape, wanted)
    )
    if new.count(-1) == 1 and math.prod(new):
        new[new.index(-1)] = math.prod(old) // -math.prod(new)
    if math.prod(new) != math.prod(old) or min(new, default=0) < 0:
        fail(ValueError, f"cannot reshape an array of size {math.prod(old)} into shape {tuple(new)}")
    if tuple(map(demands.settled, array.strides)) != arrays.strides_of(tuple(old)):
        refuse("Only a contiguous array can be reshaped", "Reshape a copy.")
    return replace(array, shape=tuple(new), strides=arrays.strides_of(tuple(new)))


_also_method(np.ravel)(lambda a: _reshape(a, -1))
_METHODS["flatten"] = lambda a: _reshape(_copy(a), -1)
_METHODS["tolist"] = lambda a: lists.collect(replace(_vector(a), kind="list"))
register(np.shape)(lambda a: arrays.shape_of(arrays.as_operand(a)))
register(np.ndim)(lambda a: len(arrays.shape_of(arrays.as_operand(a))))
register(np.size)(lambda a: arrays.size_of(arrays.shape_of(arrays.as_operand(a))))


# Reductions


def _reduction(combine: Callable[[Any, Any], Scalar], start: Callable[[Type], Scalar | None]) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = None) -> Any:
        array = _array(a)
        return arrays.reduce_array(array, axis, combine, start(array.buffer.type))

    return reduce


_sum = _also_method(np.sum)(
    _reduction(partial(binary, "add"), lambda type: arrays.neutral_sum(arrays.summed_type(type)))
)
_also_method(np.prod)(_reduction(partial(binary, "mul"), lambda type: 1.0 if type is F64 else 1))
_also_method(np.min, np.amin)(_reduction(partial(scalars.extreme, ops.MIN), lambda _: None))
_also_method(np.max, np.amax)(_reduction(partial(scalars.extreme, ops.MAX), lambda _: None))
_also_method(np.any)(_reduction(lambda found, x: binary("or_", found, scalars.is_true(x)), lambda _: False))
_also_method(np.all)(_reduction(lambda holds, x: binary("and_", holds, scalars.is_true(x)), lambda _: True))
register(np.count_nonzero)(_reduction(lambda count, x: binary("add", count, scalars.is_true(x)), lambda _: 0))


def _count(array: Array, axis: Any) -> Size:
    return arrays.size_of(array.shape) if axis is None else array.shape[arrays.axis_number(axis, len(array.shape))]


@_also_method(np.mean)
def _mean(a: Any, axis: Any = None) -> Any:
    array = _array(a)
    return operators.binary(
        "truediv", arrays.reduce_array(array, axis, partial(binary, "add"), -0.0), _count(array, axis)
    )


@register(np.average)
def _average(a: Any, *, weights: Any = None) -> Any:
    return _mean(a) if weights is None else binary("truediv", _dot(_vector(a), _vector(weights)), _sum(weights))


def _along(routine: Callable[..., Any], a: Any, axis: Any) -> Any:
    """Reduce each line along an axis, or else the flattened array, with a routine for one line."""
    array = _array(a)
    if axis is None and len(array.shape) > 1:
        array = _METHODS["flatten"](array)
    moved = arrays.move_axis_last(array, arrays.axis_number(axis or 0, len(array.shape)))
    return arrays.build(moved.shape[:-1], lambda at: routine(arrays.tail(moved, at)))


def _in_place_along(routine: Callable[..., Any], array: Array, axis: Any) -> None:
    """Each line is changed in memory, so a plain loop can run the routine."""
    moved = arrays.move_axis_last(array, arrays.axis_number(axis, len(array.shape)))
    arrays.for_each(moved.shape[:-1], lambda at: calls.call_library(routine, arrays.tail(moved, at)))


@_also_method(np.var)
def _variance(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return _along(lambda line: calls.call_library(library.variance, line, ddof), a, axis)


_also_method(np.std)(
    lambda a, axis=None, *, ddof=0: _elementwise(partial(scalars.apply_real, ops.SQRT), _variance(a, axis, ddof=ddof))
)
_also_method(np.argmax)(
    lambda a, axis=None: _along(lambda line: calls.call_library(library.position_of_best, line, 1), a, axis)
)
_also_method(np.argmin)(
    lambda a, axis=None: _along(lambda line: calls.call_library(library.position_of_best, line, -1), a, axis)
)
register(np.linalg.norm)(lambda x: scalars.apply_real(ops.SQRT, _sum(operators.binary("mul", _array(x), _array(x)))))


def _running(routine: Callable[..., Any]) -> Callable[..., Any]:
    def accumulate(a: Any, axis: Any = None) -> Array:
        array = _array(a)
        made = arrays.copy(array, arrays.summed_type(array.buffer.type))
        made = _reshape(made, -1) if axis is None and len(made.shape) > 1 else made
        _in_place_along(routine, made, axis or 0)
        return made

    return accumulate


_also_method(np.cumsum)(_running(library.running_sum))
_also_method(np.cumprod)(_running(library.running_product))
METHODS["maximum"]["accumulate"] = _running(library.running_maximum)
METHODS["minimum"]["accumulate"] = _running(library.running_minimum)


@register(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    parts = tuple(part for part in (prepend, a, append) if part is not None)
    array = _concatenate(parts) if len(parts) > 1 else _array(a)
    before = (slice(None),) * arrays.axis_number(axis, len(array.shape))
    for _ in range(demands.known(demands.integer(n), "The order of a difference")):
        later, earlier = (indexing.get_item(array, (*before, part)) for part in (slice(1, None), slice(None, -1)))
        array = operators.binary("ne" if array.buffer.type is BOOL else "sub", later, earlier)
    return array


# Linear algebra, sorting and look-ups


@_also_method(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if is_scalar(a) or is_scalar(b):
        return _elementwise(partial(binary, "mul"), a, b)
    return python_functions.from_numpy(operators.matrix_product(a, b))


register(np.matmul)(lambda a, b, /: operators.matrix_product(a, b))


@register(np.linalg.cholesky)
def _cholesky(a: Any, /) -> Any:
    matrix = _array(a)
    if len(matrix.shape) != 2:
        refuse(f"np.linalg.cholesky needs a matrix, and this is {describe_kind(matrix)}")
    return calls.call_library(library.cholesky, matrix)


def _sort_in_place(a: Array, axis: Any = -1) -> None:
    arrays.require_writable(a)
    length = a.shape[arrays.axis_number(axis, len(a.shape))]
    _in_place_along(library.sort_few if isinstance(length, int) and length <= 8 else library.sort_many, a, axis)


_METHODS["sort"] = _sort_in_place


@register(np.sort)
def sort(a: Any, axis: Any = -1) -> Array:
    made = arrays.copy(_array(a))
    _sort_in_place(made, axis)
    return made


def _sort_list(items: Any, *, reverse: Any = False) -> None:
    ordered = flip(sort(items)) if demands.known(reverse, "`reverse`") else sort(items)
    if isinstance(items, List) and not items.buffer:
        lists.replace_items(items, lists.items_of(replace(ordered, kind="list")))
    else:
        arrays.assign(arrays.as_array(items), ordered)


METHODS["list"]["sort"] = _sort_list


@register(sorted)
def _sorted(things: Any, /, *, reverse: Any = False) -> List:
    made = lists.collect(things)
    _sort_list(made, reverse=reverse)
    return made


@_also_method(np.searchsorted)
def _search_sorted(a: Any, v: Any, side: Any = "left") -> Any:
    grid = _vector(a)
    require(side in ("left", "right"), ValueError, "side must be 'left' or 'right'")
    calls.call_library(library.require_sorted, grid)
    return _elementwise(lambda x: calls.call_library(library.count_below, grid, x, side == "right"), v)


@register(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    grid, values = _vector(xp), _vector(fp)
    arrays.agree(grid.shape[0], values.shape[0], "fp and xp are not of the same length")
    calls.call_library(library.require_sorted, grid)
    return _elementwise(
        lambda point: scalars.cast(calls.call_library(library.interpolate, point, grid, values, left, right), F64), x
    )


@register("nablajit:interp2")
def _interp2(x: Any, y: Any, xs: Any, ys: Any, table: Any) -> Any:
    rows, columns, values = _vector(xs), _vector(ys), _array(table)
    calls.call_library(library.require_table, rows, columns, values)
    return _elementwise(lambda a, b: calls.call_library(library.interpolate_table, a, b, rows, columns, values), x, y)
