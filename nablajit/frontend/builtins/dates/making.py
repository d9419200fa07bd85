"""The dates and durations that a payoff makes for itself."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import calls, stand_ins
from ...trace import refuse, require
from ...values import arrays, demands, lists, scalars
from ...values.objects import List, is_scalar
from ..labels.axes import axes_of
from ..python_functions import make_range
from ..registry import METHODS, register
from . import arithmetic, members, operations, sequences, values
from .kinds import DAY, EPOCH, SECOND, Kind

_LENGTHS = {"days": DAY, "seconds": SECOND, "microseconds": 1000, "milliseconds": 10**6, "minutes": 60 * SECOND}
_LENGTHS |= {"hours": 3600 * SECOND, "weeks": 7 * DAY, "nanoseconds": 1}
_NOT_CONSTANT = object()


def _constant(thing: Any) -> Any:
    if isinstance(thing, tuple) or (isinstance(thing, List) and not thing.buffer):
        items = [_constant(each) for each in lists.items_of(thing)]
        return _NOT_CONSTANT if any(each is _NOT_CONSTANT for each in items) else items
    operations.require_fixed_text(thing)
    return thing if thing is None or isinstance(thing, int | float | str) else _NOT_CONSTANT


def _maker(real: Callable[..., Any], build: Callable[..., Any]) -> Callable[..., Any]:
    """On constants the library's own function runs, with every option that it has. `build` serves other arguments."""

    def make(*arguments: Any, **keywords: Any) -> Any:
        plain, named = _constant(arguments), _constant(tuple(keywords.values()))
        if plain is not _NOT_CONSTANT and named is not _NOT_CONSTANT:
            return stand_ins.as_traced(
                values.constant(operations.tried(lambda: real(*plain, **dict(zip(keywords, named)))))
            )
        return calls.call(stand_ins.as_method(getattr(real, "__name__", ""), build), arguments, keywords)

    return make


def _in_pandas(name: str) -> Callable[..., Any]:
    def real(*arguments: Any, **keywords: Any) -> Any:
        return getattr(sys.modules["pandas"], name)(*arguments, **keywords)

    real.__name__ = name
    return real


def _date(year: Any, month: Any, day: Any) -> Any:
    return members.from_fields(Kind("date"), year, month, day)


def _datetime(
    year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0, microsecond: Any = 0
) -> Any:
    return members.from_fields(Kind("datetime"), year, month, day, hour, minute, second, microsecond)


def _total(kind: Kind, counts: dict[str, Any]) -> Any:
    for name in counts.keys() - _LENGTHS.keys():
        refuse(f"A duration cannot be given in `{name}`", "Give it in days, or less.")
    terms = (arithmetic.of_count(operations.counted(count), _LENGTHS[name]) for name, count in counts.items())
    return values.make(kind, reduce(arithmetic.add, terms))


def _timedelta(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> Any:
    counts = (days, seconds, microseconds, milliseconds, minutes, hours, weeks)
    return _total(Kind("timedelta"), dict(zip(_LENGTHS, counts)))


def from_numbers(numbers: Any, dtype: Any) -> Any:
    """`numbers.astype(dtype)`, and `np.array(numbers, dtype)`, for a type of dates or durations."""
    if (plain := _constant(numbers)) is not _NOT_CONSTANT:
        return values.constant(operations.tried(lambda: np.array(plain, dtype)[()]))
    return members.from_counts(arrays.as_operand(numbers), dtype)


def _numpy_scalar(cls: Any, value: Any, unit: Any = "", /) -> Any:
    dtype = operations.tried(lambda: np.dtype(f"{cls.__name__}[{unit}]" if unit else cls))
    if is_scalar(value):
        return from_numbers(value, dtype)
    dated = sequences.dates_in(value)
    if dated.kind.is_pandas and not dated.kind.holder:  # NumPy reads it as Python's, with no nanoseconds
        dated = members.recast(
            dated, lambda each: each.to_pytimedelta() if dated.kind.is_duration else each.to_pydatetime()
        )
    return members.recast(dated, lambda each: cls(each, *[unit] * bool(unit)), unit)


def _to_pandas(real: Callable[..., Any], value: Any, /) -> Any:
    dated = sequences.dates_in(value)
    if dated.kind.holder == "Series":
        refuse(
            f"{real.__name__}() cannot take a Series in a payoff", "Convert the column first, or give its .to_numpy()."
        )
    return members.recast(dated, real)


def _timestamp(first: Any = None, /, *others: Any, **fields: Any) -> Any:
    if first is not None and not others and not fields:
        return _to_pandas(_in_pandas("Timestamp"), first)
    given = () if first is None else (first, *others)
    made = stand_ins.as_stand_in(calls.call(stand_ins.as_method("Timestamp", _datetime), given, fields))
    return replace(made, kind=Kind("Timestamp"))


def _pandas_duration(real: Callable[..., Any], value: Any = None, unit: Any = None, **counts: Any) -> Any:
    if value is None:
        operations.tried(lambda: real(**dict.fromkeys(counts, 1)))
        return _total(Kind("Timedelta"), counts)
    if counts or (values.is_dated(value) and unit):
        refuse(f"{real.__name__}() cannot be called like this in a payoff", "Give a number and its unit.")
    if values.is_dated(value):
        return _to_pandas(real, value)
    if axes_of(value):
        refuse(f"{real.__name__}() cannot take a Series in a payoff", "Give its .to_numpy().")
    numbers = arrays.as_operand(value)
    kind = operations.kind_of_outcome(operations.outcome(lambda each: real(each, unit), numbers))
    length = operations.tried(lambda: real(1, unit)).as_unit("ns").value
    return values.dates_by_element(kind, lambda count: arithmetic.of_count(count, length), operations.counted(numbers))


def _from_ordinal(kind: Kind, ordinal: Any, /) -> Any:
    ordinal = demands.integer(ordinal)
    for relation, end in (("ge", datetime.date.min), ("le", datetime.date.max)):
        require(scalars.holds(relation, ordinal, end.toordinal()), ValueError, "the ordinal is out of range")
    return values.make(kind, (scalars.binary("sub", ordinal, EPOCH), 0, 0))


def _needs_constants(*_: Any, **__: Any) -> Any:
    refuse("In a payoff, this needs arguments that are constants", "Make the dates first, and pass them as an input.")


@sequences.serves(np.arange)
def _arange(start: Any, stop: Any, step: Any = None) -> Any:
    ends = [sequences.dates_in(start), sequences.dates_in(stop)]
    given = ends if step is None else [*ends, step]  # NumPy warns of a step of 1 that has no unit
    step = 1 if step is None else step
    kind = operations.kind_of_outcome(operations.outcome(lambda a, *rest: np.append(np.arange(a, *rest), a), *given))
    if kind.unit != "D" or any(isinstance(x, values.Dated) and x.kind.unit != "D" for x in (*ends, step)):
        refuse("In a payoff, np.arange takes dates and steps in days only", 'Convert them: .astype("datetime64[D]").')
    days = make_range(ends[0].days, ends[1].days, step.days if isinstance(step, values.Dated) else step)
    return values.make(kind, [arrays.as_operand(days)])


register(datetime.date)(_maker(datetime.date, _date))
register(datetime.datetime)(_maker(datetime.datetime, _datetime))
register(datetime.timedelta)(_maker(datetime.timedelta, _timedelta))
for _cls in (np.datetime64, np.timedelta64):
    register(_cls)(_maker(_cls, partial(_numpy_scalar, _cls)))
register("pandas:Timestamp")(_maker(_in_pandas("Timestamp"), _timestamp))
for _name in ("to_datetime", "DatetimeIndex", "TimedeltaIndex"):
    register(f"pandas:{_name}")(_maker(_in_pandas(_name), partial(_to_pandas, _in_pandas(_name))))
for _name in ("Timedelta", "to_timedelta"):
    register(f"pandas:{_name}")(_maker(_in_pandas(_name), partial(_pandas_duration, _in_pandas(_name))))

for _name in ("date", "datetime", "Timestamp"):
    METHODS[_name] |= dict.fromkeys(("today", "now", "utcnow"), operations.refuse_clock)
    METHODS[_name]["fromordinal"] = partial(stand_ins.apply, _from_ordinal, Kind(_name))
METHODS["date"]["fromisoformat"] = _maker(datetime.date.fromisoformat, _needs_constants)
METHODS["datetime"]["fromisoformat"] = _maker(datetime.datetime.fromisoformat, _needs_constants)
METHODS["datetime"]["strptime"] = _maker(datetime.datetime.strptime, _needs_constants)
