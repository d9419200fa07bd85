"""Finds code that treats its paths together, and so means something else when it is asked for one.

A regression on one row sees the future, matching the moments of one draw removes it, and one loss is no quantile. Each
computes what Python does, and none is the price. The operations are noted as they are traced, and judged at the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ...ir.dataflow import Flow, Node
from ...ir.intervals import Intervals
from ...ir.nodes import Block, Buffer, Constant, Value, instructions
from ...ir.site import Site, describe
from ..trace import trace
from ..values import lists
from ..values.objects import Array, Intrinsic, List, Partial, Size, is_scalar


class Use(Enum):
    FIT = auto()  # to fewer rows than coefficients
    GRAM = auto()  # `x.T @ x` of one row
    SOLVE = auto()
    MEAN = auto()  # this and the next two are over an axis of length 1
    SPREAD = auto()
    STATISTIC = auto()
    ARITHMETIC = auto()  # of an array that has such an axis


@dataclass(frozen=True)
class Note:
    use: Use
    sources: tuple[Value, ...]
    results: tuple[Value, ...]  # for arithmetic, the other operand
    site: Site | None


_USES = {
    **dict.fromkeys(("mean", "nanmean", "average", "fmean"), Use.MEAN),
    **dict.fromkeys(("std", "var", "nanstd", "nanvar", "sem", "stdev", "pstdev", "pvariance"), Use.SPREAD),
    **dict.fromkeys(("median", "quantile", "percentile", "sort", "sorted", "cov", "corrcoef"), Use.STATISTIC),
    **dict.fromkeys(("skew", "kurtosis"), Use.STATISTIC),
    **dict.fromkeys(("polyfit", "lstsq", "pinv"), Use.FIT),
    **dict.fromkeys(("solve", "inv"), Use.SOLVE),
}
_MOST_ROWS_OF_A_PATH = 2  # itself, and its antithetic twin
_DEFAULT_AXES = {"sem": 0, "skew": 0, "kurtosis": 0, "sorted": 0}
_TOGETHER = (
    "Code that treats its paths together is another model when it runs one at a time, so this may not be its value"
)
_EXPECT = "For a regression across paths, use nabla.expect; or for early exercise alone, nabla.exercise."
_FIT = f"This regression has fewer rows than coefficients. {_TOGETHER}", _EXPECT
_MESSAGES = {
    Use.FIT: _FIT,
    Use.GRAM: _FIT,
    Use.MEAN: (
        f"This mean of one draw is put back into its path. {_TOGETHER}",
        "For the mean across paths, use nabla.mean. Or leave the adjustment out.",
    ),
    Use.STATISTIC: (
        f"This statistic is of one draw. {_TOGETHER}",
        "Use nabla.quantile or nabla.mean. Or return that draw, and take it of .sample(...).",
    ),
    Use.SPREAD: (
        "This spread is of one draw, so it is 0, or NaN with ddof=1",
        "Return only the price: the result has its .stderr. For a spread across paths, use nabla.mean.",
    ),
}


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


def _note(use: Use, source: Any, result: Any) -> None:
    trace().across_paths.append(Note(use, _values_in(source), _values_in(result), trace().site))


def _is_of_one(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    shape = _largest_shape(arguments[0])
    position = 2 if name in ("quantile", "percentile") else 1
    axis = keywords.get("axis", arguments[position] if len(arguments) > position else _DEFAULT_AXES.get(name))
    if name in ("cov", "corrcoef"):
        axis = 0 if keywords.get("rowvar") in (False, 0) else -1
    elif name == "sort":
        axis = None  # of a matrix, it is as likely to rank one asset
    return bool(shape) and (shape[axis] if type(axis) is int and -len(shape) <= axis < len(shape) else max(shape)) == 1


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
    elif use is Use.SOLVE or (use and _is_of_one(name, arguments, keywords)):
        _note(use, first, first if result is None else result)


def note_arithmetic(name: str, a: Any, b: Any, result: Any = None) -> None:
    if name == "matmul":
        is_gram = isinstance(a, Array) and isinstance(b, Array) and a.buffer is b.buffer and len(b.shape) == 2
        if is_gram and _largest(b.shape[0]) == 1 < _largest(b.shape[1]):
            _note(Use.GRAM, a, result)
    elif name in ("add", "sub", "mul", "truediv"):
        for array, other in ((a, b), (b, a)):
            if isinstance(array, Array) and 1 in array.shape and (is_scalar(other) or isinstance(other, Array)):
                _note(Use.ARITHMETIC, array, other)


def warnings_for(body: Block, output: Buffer) -> Iterator[str]:
    """At most one for each kind, of those that draws feed and a result depends on."""
    notes = trace().across_paths
    suspects = [note for note in notes if note.use in _MESSAGES]
    if not suspects:
        return
    flow = Flow(body, control=True)
    draws = {each.result for each in instructions(body) if each.op.varies and each.result}
    drawn, needed = flow.downstream(draws), flow.upstream([output])
    without_means = Flow(body, control=True)
    for mean in (result for note in suspects if note.use is Use.MEAN for result in note.results):
        without_means.sources.pop(mean, None)

    def is_put_back(mean: Note) -> bool:
        kin: set[Node] = without_means.downstream(draws & flow.upstream(mean.sources))
        after = flow.downstream(mean.results)
        mixed = (note for note in notes if note.use is Use.ARITHMETIC)
        return any(kin.intersection(note.sources) and after.intersection(note.results) for note in mixed)

    def is_solved(gram: Note) -> bool:
        after = flow.downstream(gram.results)
        return any(note.use is Use.SOLVE and after.intersection(note.sources) for note in notes)

    found: set[Use] = set()
    for note in suspects:
        is_live = note.use not in found and drawn.intersection(note.sources) and needed.intersection(note.results)
        if is_live and {Use.MEAN: is_put_back, Use.GRAM: is_solved}.get(note.use, bool)(note):
            found.add(note.use)
            yield describe(_MESSAGES[note.use][0], note.site, _MESSAGES[note.use][1])
