"""Walks a call's arguments: to choose and shape their Greeks, and to copy them for plain Python."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from types import MethodType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from ..frontend.builtins.labels.contents import number_columns
from ..frontend.builtins.labels.plain import positional
from ..frontend.builtins.scipy_functions.views import doubt_of, has_view, viewed_parts
from ..frontend.inputs.classes import fields_of, is_ordinary, is_record_class
from ..frontend.inputs.columns import Each
from ..frontend.inputs.structure import (
    field_names,
    integer_names,
    is_array,
    is_number,
    is_on_device,
    is_pandas,
    rebuild,
    to_array,
)
from ..frontend.tracer import Inputs, Path
from ..ir.nodes import BOOL, F64, INT
from .options import suggestion

_DEEPEST = 64
_PLAIN_TYPES: dict[object, type] = {F64: float, INT: int, BOOL: bool}


@dataclass(slots=True)
class Input:
    """A number or array that has a Greek. It has no `parameter` if the payoff never reads it."""

    path: Path
    parameter: str | None
    shape: tuple[int, ...] = ()
    axes: tuple[Any, ...] = ()  # the labels of a Series or DataFrame
    name: Any = None  # of a Series
    start: int | None = None  # in the parameter, if that is a column of a list of records
    doubt: str = ""  # a warning that goes with its Greek

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(slots=True)
class Container:
    cls: type
    parts: InputTree


# The structure of some arguments, by their names or indexes, with None wherever there is no Greek.
InputTree: TypeAlias = dict[Any, Input | Container | None]


def element_indexes(source: Input) -> Iterator[tuple[Any, ...]]:
    """The labels of each element of an input, or else its position."""
    return product(*(source.axes or map(range, source.shape)))


def element_text(path: Path, index: tuple[Any, ...]) -> str:
    """Such as "market.vols[2, 0]"."""
    return dotted(path) + (f"[{', '.join(map(str, index))}]" if index else "")


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def is_beyond(thing: Any, within: tuple[Any, ...]) -> bool:
    """Whether a container is within itself, or too many others. It is then followed only as far as it is read."""
    return len(within) >= _DEEPEST or any(thing is outer for outer in within)


def _is_followed(thing: Any, within: tuple[Any, ...], inputs: Inputs, path: Path) -> bool:
    if is_ordinary(type(thing)):  # which may lead anywhere, so only one that the payoff reads is followed
        return path in inputs
    return not is_beyond(thing, within) or _is_read(path, inputs)


def _is_read(path: Path, inputs: Inputs) -> bool:
    return any(read[: len(path)] == path for read in inputs)


def parts_of(thing: Any) -> tuple[type, Mapping[Any, Any]] | None:
    cls = type(thing)
    if (names := fields_of(thing)) is not None:
        return cls, {name: getattr(thing, name, None) for name in names}
    if has_view(thing):
        return SimpleNamespace, viewed_parts(thing)
    if isinstance(thing, Mapping):
        return dict, thing
    return (
        (list if isinstance(thing, list) else tuple, dict(enumerate(thing)))
        if isinstance(thing, list | tuple)
        else None
    )


def part_at(thing: Any, path: Path) -> Any:
    for key in path:
        thing = viewed_parts(thing) if has_view(thing) else thing
        thing = getattr(thing, key) if is_record_class(type(thing)) else thing[key]
    return thing


def assemble(cls: type, parts: dict[Any, Any]) -> Any:
    return parts if cls is dict else cls(parts.values()) if cls in (list, tuple) else rebuild(cls, parts)


def is_selected(path: Path, greeks: bool | tuple[str, ...]) -> bool:
    if isinstance(greeks, bool):
        return greeks
    if any(isinstance(key, Each) for key in path):  # a column, which is selected if any record's part of it is
        keys = [r"\d+" if isinstance(key, Each) else re.escape(str(key)) for key in path]
        starts = "|".join(r"\.".join(keys[:length]) for length in range(1, len(path) + 1))
        return any(re.fullmatch(starts, name) for name in greeks)
    return any(dotted(path[:length]) in greeks for length in range(1, len(path) + 1))


def _may_hold_selected(path: Path, greeks: bool | tuple[str, ...]) -> bool:
    """If not, a container need not be looked into, which for a book of records would take long."""
    if isinstance(greeks, bool):
        return greeks
    own = f"{dotted(path)}."
    return any(name.startswith(own) or own.startswith(f"{name}.") for name in greeks)


def greek_inputs(
    parts: Mapping[Any, Any],
    integers: frozenset[str],
    inputs: Inputs,
    greeks: bool | tuple[str, ...],
    path: Path = (),
    within: tuple[Any, ...] = (),
) -> InputTree:
    """The structure of the arguments, with None wherever there is no Greek."""
    found: InputTree = dict.fromkeys(parts)
    for key, thing in parts.items():
        here = (*path, key)
        parameter, type = inputs.get(here, (None, INT if key in integers else F64))
        if type and (is_number(thing) or is_array(thing)):
            if type is F64 and is_selected(here, greeks):
                found[key] = Input(here, parameter) if is_number(thing) else _array_input(thing, here, parameter)
        elif (
            _may_hold_selected(here, greeks)
            and (inner := parts_of(thing))
            and _is_followed(thing, within, inputs, here)
        ):
            annotated = frozenset[str]() if inner[0] in (dict, list, tuple) else integer_names(inner[0])
            cls, fields = inner
            if (declared := field_names(cls)) is not None:  # what a dataclass does not declare counts only if read
                fields = {name: part for name, part in fields.items() if name in declared or (*here, name) in inputs}
            if has_view(thing):  # a spline's slopes may follow from its values, and are then not read
                fields = {name: part for name, part in fields.items() if _is_read((*here, name), inputs)}
            members = greek_inputs(fields, annotated, inputs, greeks, here, (*within, thing))
            for member in members.values() if has_view(thing) and "dydx" not in fields else ():
                if isinstance(member, Input):
                    member.doubt = doubt_of(thing)
            found[key] = (
                Container(SimpleNamespace if is_ordinary(cls) else cls, members) if any(members.values()) else None
            )
    return found


def _array_input(thing: Any, path: Path, parameter: str | None) -> Input | None:
    thing = number_columns(thing)
    try:
        array = to_array(thing)
    except ValueError:
        return None  # the payoff does not read it, or tracing would have refused it
    if array.dtype.kind == "b":
        return None
    if is_pandas(thing) and hasattr(thing, "axes"):
        return Input(path, parameter, array.shape, tuple(thing.axes), thing.name if array.ndim == 1 else None)
    return Input(path, parameter, array.shape)


def leaves(parts: InputTree) -> Iterator[Input]:
    for part in parts.values():
        if isinstance(part, Container):
            yield from leaves(part.parts)
        elif part:
            yield part


def require_known_names(
    option: str, names: tuple[str, ...], arguments: Mapping[str, Any], integers: frozenset[str], inputs: Inputs
) -> None:
    def names_among(greeks: bool | tuple[str, ...]) -> dict[str, None]:
        paths = [leaf.path for leaf in leaves(greek_inputs(arguments, integers, inputs, greeks))]
        return dict.fromkeys(dotted(path[:length]) for path in paths for length in range(1, len(path) + 1))

    found = names_among(names)
    for name in names:
        if name not in found:
            known = names_among(True)
            exists = name in arguments or name in map(dotted, inputs)
            reason = "is an integer or is fixed at compile time, so it has no Greek." if exists else "is not an input."
            hint = "" if exists else suggestion(name, known)
            raise ValueError(
                f"{name!r} in {option}=[...] {reason}{hint} The inputs with Greeks are: {', '.join(known)}"
            )


def map_inputs(part: Input | Container | None, function: Callable[[Input], Any]) -> Any:
    if isinstance(part, Container):
        return assemble(part.cls, {key: map_inputs(member, function) for key, member in part.parts.items()})
    return part and function(part)


def plain_copy(thing: Any, inputs: Inputs, path: Path, within: tuple[Any, ...] = ()) -> Any:
    """An argument as plain Python gets it: a fresh copy, with reals as floats, and pandas objects by position."""
    if is_pandas(thing):
        integers = tuple(each[-1] for each, (_, type) in inputs.items() if each[:-1] == path and type is INT)
        return positional(thing, _PLAIN_TYPES.get(inputs.get(path, ("", None))[1]), integers)
    if path in inputs and (type := inputs[path][1]):
        return _converted(thing, _PLAIN_TYPES[type])
    if is_on_device(thing):
        return np.array(to_array(thing))
    inner = None if has_view(thing) or (is_array(thing) and path not in inputs) else parts_of(thing)
    if inner is None or (within and not _is_followed(thing, within, inputs, path)):
        return copy.deepcopy(thing) if is_array(thing) else thing
    cls, parts = inner
    made = assemble(cls, {key: plain_copy(part, inputs, (*path, key), (*within, thing)) for key, part in parts.items()})
    for name, part in parts.items() if is_ordinary(cls) else ():
        if isinstance(part, MethodType) and part.__self__ is thing:
            object.__setattr__(made, name, MethodType(part.__func__, made))
    return made


def _converted(thing: Any, kind: type) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(_converted(item, kind) for item in thing)
    return np.array(to_array(thing), dtype=kind)[()] if is_array(thing) else kind(thing)


def may_act_through(source: Input, field: Path) -> bool:
    """Whether an input is another part of the record that has this derived field."""
    same = [ours == theirs or isinstance(theirs, Each) for ours, theirs in zip(source.path, field)]
    return len(same) == len(field) and all(same[:-1]) and not same[-1]
