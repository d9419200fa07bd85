"""Indexing, operators and calls, as a payoff's own expressions have them: with dates and labels, and then all else."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import attributes, calls, control, indexing, operators, stand_ins
from ..inputs import outside
from ..inputs.reads import Read
from ..inputs.structure import is_pandas
from ..stand_ins import StandIn, as_stand_in, as_traced
from ..trace import PlainUse, refuse, require, trace
from ..values import lists, scalars
from ..values.objects import Array, Box, Intrinsic, Known, Marker, Maybe, Partial, Record, Unmergeable, is_scalar
from .dates import making, sequences, values
from .dates import members as date_members
from .dates import reading as date_reading
from .labels import constants, contents, lookup, members, texts
from .labels import reading as label_reading
from .labels.axes import OF_AN_INDEX, axes_of, labelled, note_use
from .labels.pairing import check_product, paired
from .labels.tables import all_axes

USE_NUMPY = "Work it out first, or in nabla.host, or use NumPy's functions on its .to_numpy()."
_COUNT_DAYS = 'Turn them into numbers first: (dates - today) / np.timedelta64(1, "D"), or (day - today).days.'
_MOST_PICKED = 64
_DATED = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_KEEPING_LABELS = ("abs", "clip", "round", "around", "cumsum", "cumprod")  # of functions, as methods do
_METHODS_KEEPING_LABELS = (*_KEEPING_LABELS, "copy", "astype")


def is_dated_or_labelled(thing: object) -> bool:
    return date_reading.holds_dates(thing) or (is_pandas(thing) and hasattr(thing, "ndim"))


def read_dated_or_labelled(read: Read, integer: bool) -> Any:
    if is_pandas(read.target) and hasattr(read.target, "ndim"):
        return label_reading.read_labelled(read, integer)
    return date_reading.read_dates(read)


def read_labels(read: Read) -> Any:
    """A text or a list of texts that a call looks up, so that another compiles nothing."""
    kind = type(read.target)
    read.guards.append(lambda found: type(found) is kind)
    source = lookup.step(read, contents.as_texts)
    return as_traced(texts.Label(Known(source), 0) if kind is str else texts.TextList(**vars(texts.of_read(source))))


def adopted(thing: Any) -> Any:
    """A dict's key as a payoff holds it, which for a date is not as Python does."""
    if type(thing) is tuple and any(isinstance(each, _DATED) for each in thing):
        return tuple(map(adopted, thing))
    return as_traced(values.constant(thing)) if isinstance(thing, _DATED) else thing


def plain_text(thing: Any) -> Any:
    """A text from a column as a string, which is then compiled in."""
    found = as_stand_in(thing)
    return found.as_key() if isinstance(found, texts.Text) else thing


def _is_dict(thing: Any) -> bool:
    return isinstance(thing, Record | Box) and lists.record_of(thing).cls is None


def _key_position(mapping: Any, key: Any) -> Any:
    """Where a date or a column's text is among a dict's keys, or -1. None for any other, which must be known now."""
    key = as_stand_in(key)
    if type(key) not in (values.Dated, texts.Text, texts.Label) or not _is_dict(mapping):
        return None
    return key.position_among(tuple(lists.record_of(mapping).fields))


def _number_at(mapping: Any, key: Any) -> tuple[Any, Callable[[], Any]] | None:
    """In a dict of numbers, a key that a loop changes is searched for: whether it is there, and its number."""
    position = _key_position(mapping, key)
    numbers = tuple(lists.record_of(mapping).fields.values()) if position is not None else ()
    if type(as_stand_in(key)) is texts.Label and _are_small_records(numbers):
        return scalars.holds("ge", position, 0), partial(_record_at, numbers, position)
    if not numbers or not all(map(is_scalar, numbers)):
        return None
    return scalars.holds("ge", position, 0), lambda: indexing.get_item(numbers, position)


def _are_small_records(things: tuple[Any, ...]) -> bool:
    """Whether they hold only the same few numbers, so that one can be picked at little cost."""
    if len(things) > _MOST_PICKED or not all(type(each) is Record for each in things):
        return False
    forms = {(each.cls and each.cls.read.target, *each.fields) for each in things}
    fields = (field for each in things for field in outside.every_field(each).values())
    return len(forms) == 1 and all(is_scalar(each) or isinstance(each, str) for each in fields)


def _record_at(records: tuple[Record, ...], position: Any) -> Record:
    def field(name: Any) -> Any:
        own = tuple(each.fields[name] for each in records)
        return indexing.get_item(own, position) if all(map(is_scalar, own)) else Unmergeable("a text that differs")

    return Record(records[0].cls, {name: field(name) for name in records[0].fields})


def labelled_attribute(thing: Any, name: str) -> Any:
    """`NotImplemented` unless it is one that a Series or a DataFrame has beside those of an array."""
    owner = as_stand_in(thing)
    return stand_ins.as_member(name, members.attribute(owner, name)) if all_axes(owner) else NotImplemented


def _is_list_of_texts(thing: Any) -> bool:
    """A list from outside is held as a tuple, which as an index would mean one label for each axis."""
    if not isinstance(thing, tuple) or not thing or not isinstance(thing[0], str):
        return False
    return any(each is thing and isinstance(read.target, list) for read, each in trace().wrapped.items())


def _with_lists(index: Any) -> Any:
    if _is_list_of_texts(index):
        return lists.make_list(index)
    return tuple(map(_with_lists, index)) if isinstance(index, tuple) else index


def get_item(thing: Any, index: Any) -> Any:
    owner = as_stand_in(thing)
    if all_axes(owner) or isinstance(owner, members.Indexer | constants.Constant):
        index = _with_lists(index)
    elif isinstance(index, slice):
        thing = _with_lists(thing) if _is_list_of_texts(thing) else thing
    if constants.is_constant(index) and not isinstance(owner, constants.Constant):
        index = as_stand_in(index).inner
    if all_axes(owner):
        return as_traced(members.get_item(owner, index))
    if isinstance(thing, Array) and lookup.is_label(index):
        refuse("This array has no labels: a Series or DataFrame keeps them through arithmetic only", lookup.NO_LABELS)
    if found := _number_at(thing, index):
        require(found[0], KeyError, "the key is not in the dict")
        return found[1]()
    return indexing.get_item(thing, index)


def set_item(thing: Any, index: Any, value: Any) -> None:
    owner = as_stand_in(thing)
    index = _with_lists(index) if all_axes(owner) or isinstance(owner, members.Indexer) else index
    members.set_item(owner, index, value) if all_axes(owner) else indexing.set_item(thing, index, value)


def contains(container: Any, item: Any) -> Any:
    owner = as_stand_in(container)
    if isinstance(item, Maybe) and isinstance(as_stand_in(item.value), StandIn):
        return control.choose(item.present, lambda: contains(container, item.value), lambda: contains(container, None))
    if any(all_axes(owner)) and (lookup.is_label(item) or not isinstance(owner, Array)):
        return members.contains(owner, item)
    if isinstance(container, Array) and lookup.is_label(item):
        require(container.shape[0] == 0 or scalars.holds("eq", container.shape[0], 0), TypeError, _ONLY_NUMBERS)
        return False
    if (position := _key_position(container, item)) is not None:
        return scalars.holds("ge", position, 0)
    note_use(container, PlainUse.MEMBERSHIP)
    is_key = _is_dict(container) or isinstance(container, str)
    return operators.contains(container, indexing.dict_key(item) if is_key and as_stand_in(item) is not item else item)


_ONLY_NUMBERS = "a text or a date is looked for in an array of numbers, which has no labels"


def binary(name: str, a: Any, b: Any) -> Any:
    """An arithmetic operator, or a comparison."""
    if constants.is_constant(a) or constants.is_constant(b):
        return constants.by_element(partial(binary, name), a, b)
    for position, maybe in enumerate((a, b)):
        if isinstance(maybe, Maybe) and any(as_stand_in(x) is not x for x in (a, b)) and name in ("eq", "ne"):
            other = (a, b)[1 - position]
            return control.choose(maybe.present, lambda: binary(name, maybe.value, other), lambda: name == "ne")
    special = f"__{_MIRRORED.get(name, 'r' + name)}__"
    if isinstance(a, Array) and isinstance(right := as_stand_in(b), StandIn) and hasattr(right, special):
        result = stand_ins.apply(getattr(right, special), a)
    else:
        result = (operators.compare if name in _MIRRORED else operators.binary)(name, a, b)
    if any(isinstance(each, values.Dates) and each.kind.holder == "Index" for each in map(as_stand_in, (a, b))):
        is_index = isinstance(result, Array) and name not in _MIRRORED and not any(map(axes_of, (a, b)))
        labelled(result, OF_AN_INDEX if is_index else ())
    if name != "matmul":
        return paired(result, a, b)
    check_product(a, b)
    return result


def unary(name: str, thing: Any) -> Any:
    if constants.is_constant(thing):
        return constants.by_element(partial(unary, name), thing)
    return paired(operators.unary(name, thing), thing)


def call(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if isinstance(function, Partial) and isinstance(function.function, Intrinsic) and not function.function.target:
        return _call_method(function.function, (*function.arguments, *arguments), {**function.keywords, **keywords})
    if not isinstance(function, Intrinsic) or function.target is None:
        return calls.call(function, arguments, keywords)
    target = function.target
    given = (*arguments, *keywords.values())
    if function.name in _OF_TYPES and arguments and isinstance(found := as_stand_in(arguments[0]), StandIn):
        return calls.call(Intrinsic(function.name, partial(_OF_TYPES[function.name], found)), arguments[1:], keywords)
    if any(map(constants.is_constant, given)):
        return constants.call(function, tuple(arguments), dict(keywords))
    if target is str:
        return calls.call(function, list(map(plain_text, arguments)), keywords)
    result = calls.call(_on_dates(function, arguments, keywords) or function, arguments, keywords)
    is_elementwise = isinstance(target, np.ufunc) and target.signature is None and "out" not in keywords
    return paired(result, *given) if is_elementwise or function.name in _KEEPING_LABELS else result


def _is_instance(thing: StandIn, classes: Any, /) -> bool:
    wanted = classes if isinstance(classes, tuple) else (classes,)
    return issubclass(thing.python_type, tuple(map(operators.python_object, wanted)))


def _getattr(thing: StandIn, name: str, default: Any = Marker.UNBOUND, /) -> Any:
    is_there = default is Marker.UNBOUND or hasattr(thing.python_type, name)
    return attributes.get(as_traced(thing), name) if is_there else default


_OF_TYPES: dict[str, Callable[..., Any]] = {
    "isinstance": _is_instance,
    "hasattr": lambda thing, name, /: hasattr(thing.python_type, name),
    "getattr": _getattr,
    "type": lambda thing, /: outside.wrap(calls.fixed_read(thing.python_type)),
}


def _on_dates(function: Intrinsic, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Intrinsic | None:
    """The form of a function that takes dates, if it has one and is given any."""
    target = function.target
    build = next((each for key, each in sequences.FUNCTIONS.items() if key is target), None)
    module = "numpy" if isinstance(target, np.ufunc) else getattr(target, "__module__", None)  # NumPy 2.1's name none
    is_numpy = (module or "").startswith("numpy") and not isinstance(target, type)
    if build is None and is_numpy and any(isinstance(as_stand_in(each), values.Dated) for each in arguments):
        refuse(f"{function.name}() cannot take dates or durations in a payoff", _COUNT_DAYS)
    if build is None or (keywords and any(target is each for each in (min, max, sorted))):
        return None
    first = arguments[0] if arguments else None
    pieces = lists.items_of(first) if function.name in ("concatenate", "hstack") and values.is_listed(first) else ()
    if any(map(values.is_dated, (*arguments, *keywords.values(), *pieces))):
        return stand_ins.as_method(function.name, build)
    dtype = keywords.get("dtype", arguments[1] if len(arguments) > 1 else None)
    if build is sequences.as_array and (wanted := date_members.dated_type(dtype)):
        return stand_ins.as_method(function.name, lambda object, dtype: making.from_numbers(object, wanted))
    return None


def _call_method(method: Intrinsic, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
    owner, *others = arguments or (None,)
    if method.name == "get" and not keywords and len(others) in (1, 2) and (found := _number_at(owner, others[0])):
        return control.choose(*found, lambda: others[1] if others[1:] else None)
    if method.name == "astype" and len(others) == 1 and (wanted := date_members.dated_type(others[0])):
        if axes_of(owner):
            refuse("A Series cannot be converted to dates in a payoff", "Convert its .to_numpy().")
        return as_traced(making.from_numbers(owner, wanted))
    if method.name == "dot" and others:
        check_product(owner, others[0])
    result = calls.call(method, arguments, keywords)
    return paired(result, *arguments) if method.name in _METHODS_KEEPING_LABELS else result
