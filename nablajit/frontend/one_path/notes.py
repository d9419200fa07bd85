"""Notes the operations by which a pricer may treat its paths together, for `verdict.py` to judge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ...ir.intervals import Intervals
from ...ir.nodes import F64, Constant, Value
from ...ir.site import Site
from ..trace import trace
from ..values import lists
from ..values.objects import Array, Intrinsic, List, Partial, Size, is_scalar


class Use(Enum):
    FIT = auto()  # to fewer rows than coefficients
    GRAM = auto()  # `x.T @ x` of one row
    SOLVE = auto()
    MEAN = auto()  # this and the next two are over an axis of length 1, or over an antithetic pair
    SPREAD = auto()
    STATISTIC = auto()
    ARITHMETIC = auto()  # of an array that has such an axis
    TOTAL = auto()  # this and the next leave no such axis: see `final_means.py`
    BENT_TOTAL = auto()  # a minimum or a maximum, or a mean with weights or a count that draws may decide
    TIDYING = auto()  # as for printing: rounding to some decimals, or replacing NaN
    DRAW = auto()  # from NumPy, SciPy or `random`
    LONE_DRAW = auto()  # the same, of an array with an axis of length 1
    DOUBLE_DRAW = auto()  # the same, with one of length 2


@dataclass(frozen=True)
class Note:
    use: Use
    sources: tuple[Value, ...]
    results: tuple[Value, ...]  # for arithmetic, the other operand
    site: Site | None
    is_of_pair: bool = False


_USES = {
    **dict.fromkeys(("mean", "nanmean", "average", "fmean"), Use.MEAN),
    **dict.fromkeys(("std", "var", "nanstd", "nanvar", "sem", "stdev", "pstdev", "pvariance"), Use.SPREAD),
    **dict.fromkeys(("median", "quantile", "percentile", "sort", "sorted", "cov", "corrcoef"), Use.STATISTIC),
    **dict.fromkeys(("skew", "kurtosis"), Use.STATISTIC),
    **dict.fromkeys(("polyfit", "lstsq", "pinv"), Use.FIT),
    **dict.fromkeys(("solve", "inv"), Use.SOLVE),
}
_TOTALS = ("mean", "nanmean", "average", "fmean", "sum", "nansum", "fsum", "count_nonzero")
_EXTREMES = ("min", "max", "amin", "amax", "nanmin", "nanmax")
_MOST_ROWS_OF_A_PATH = 2  # itself, and its antithetic twin
_DEFAULT_AXES = {"sem": 0, "skew": 0, "kurtosis": 0, "sorted": 0}


def _values_in(thing: Any) -> tuple[Value, ...]:
    if isinstance(thing, List) and not thing.buffer:
        thing = trace().state[thing.cell]
    if isinstance(thing, tuple):
        return tuple(value for item in thing for value in _values_in(item))
    held = thing.buffer if isinstance(thing, Array | List) else thing
    return (held,) if isinstance(held, Value) and not isinstance(held, Constant) else ()


def _largest(length: Size) -> int:
    return length if isinstance(length, int) else Intervals().of(length)[1]


def _largest_shape(thing: Any) -> tuple[int, ...]:
    """It compiles no length in."""
    if isinstance(thing, List):
        thing = lists.view(thing) if thing.buffer else trace().state[thing.cell]
    if isinstance(thing, tuple):
        return (len(thing), *(_largest_shape(thing[0]) if thing else ()))
    return tuple(map(_largest, thing.shape)) if isinstance(thing, Array) else ()


def _note(use: Use, source: Any, result: Any, is_of_pair: bool = False) -> None:
    trace().across_paths.append(Note(use, _values_in(source), _values_in(result), trace().site, is_of_pair))


def _lengths(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[int], list[int]]:
    """Those of the axes along which a function works, and those of the others."""
    shape = list(_largest_shape(arguments[0]))
    position = 2 if name in ("quantile", "percentile") else 1
    axis = keywords.get("axis", arguments[position] if len(arguments) > position else _DEFAULT_AXES.get(name))
    if name in ("cov", "corrcoef"):
        axis = 0 if keywords.get("rowvar") in (False, 0) else -1
    elif name == "sort":
        axis = None  # of a matrix, it is as likely to rank one asset
    if type(axis) is int and -len(shape) <= axis < len(shape):
        return [shape.pop(axis)], shape
    return shape, []


def _has_too_few_rows(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    shape = _largest_shape(arguments[0])
    if not shape or not 0 < shape[0] <= _MOST_ROWS_OF_A_PATH:
        return False
    if name != "polyfit":
        return len(shape) == 2 and shape[0] < shape[1]
    degree = arguments[2] if len(arguments) > 2 else keywords.get("deg")
    return shape[0] <= (degree if isinstance(degree, int) else 1)


def note_call(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> None:
    if isinstance(function, Partial):
        function, arguments = function.function, (*function.arguments, *arguments)
    if not isinstance(function, Intrinsic) or not arguments:
        return
    name, first = function.name, arguments[0]
    if name in ("dot", "matmul") and len(arguments) > 1:
        note_arithmetic("matmul", first, arguments[1], result)
    elif (use := _USES.get(name)) is Use.FIT:
        if _has_too_few_rows(name, arguments, keywords):
            _note(use, tuple(arguments[:2]), result)
    elif use is Use.SOLVE:
        _note(use, first, result)
    elif name == "nan_to_num" or (name in ("round", "around") and (len(arguments) > 1 or keywords)):
        _note(Use.TIDYING, first, result)
    elif use or name in _TOTALS or name in _EXTREMES:
        _note_statistic(name, arguments, keywords, result)


def _note_statistic(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> None:
    source = arguments[0]
    along, others = _lengths(name, arguments, keywords)
    is_of_pair = 2 in along and 2 not in others and 1 not in along + others
    is_of_one = set(along) == {1}
    if name in _USES and (is_of_one or (is_of_pair and len(along) == 1)):
        _note(_USES[name], source, source if result is None else result, is_of_pair)
    if name in _TOTALS and (is_of_pair or (1 in along and 1 not in others)):
        _note(Use.TOTAL, source, result, is_of_pair)
        if _USES.get(name) is Use.MEAN and isinstance(source, Array):
            _note(Use.BENT_TOTAL, (*source.shape, keywords.get("weights")), result, is_of_pair)
    # The largest of some counts is rather the length of a loop.
    if name in _EXTREMES and is_of_one and 1 not in others and any(each.type is F64 for each in _values_in(result)):
        _note(Use.BENT_TOTAL, source, result)


def note_draw(result: Any) -> None:
    shape = _largest_shape(result)
    for use, applies in (Use.DRAW, True), (Use.LONE_DRAW, 1 in shape), (Use.DOUBLE_DRAW, 2 in shape):
        if applies:
            _note(use, None, result)


def note_arithmetic(name: str, a: Any, b: Any, result: Any = None) -> None:
    if name == "matmul":
        is_gram = isinstance(a, Array) and isinstance(b, Array) and a.buffer is b.buffer and len(b.shape) == 2
        if is_gram and _largest(b.shape[0]) == 1 < _largest(b.shape[1]):
            _note(Use.GRAM, a, result)
        elif _largest_shape(a)[-1:] == (1,) and 1 not in _largest_shape(result):
            _note(Use.TOTAL, (a, b), result)
    elif name in ("add", "sub", "mul", "truediv"):
        for array, other in ((a, b), (b, a)):
            may_hold_paths = isinstance(array, Array) and (1 in array.shape or 2 in array.shape)
            if may_hold_paths and (is_scalar(other) or isinstance(other, Array)):
                _note(Use.ARITHMETIC, array, other)
