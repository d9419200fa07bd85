"""Turns what a payoff reads from outside into traced objects, and records what that assumed."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..ir.nodes import BOOL, F64, INT, INT_MAX, INT_MIN, Buffer, Length, Space, Value, constant
from ..ir.site import describe
from . import arrays, lists, registry
from .numpy_scalars import from_numpy
from .objects import Array, Frame, Known, Partial, Record, Size
from .reads import Read
from .structure import (
    field_names,
    integer_names,
    is_array,
    is_fixed,
    is_number,
    is_on_device,
    is_pandas,
    mixes_types,
    nested_kinds,
    to_array,
)
from .trace import refuse, restart_with, trace


def _global(function: Any, name: str) -> Any:
    scope = function.__globals__
    return scope[name] if name in scope else function.__builtins__[name]


def _captured(function: Any, position: int) -> Any:
    return function.__closure__[position].cell_contents


def _dimension(array: Any, axis: int | None) -> int:
    return int(array.size if axis is None else array.shape[axis])


def _item(array: Any, _: None) -> Any:
    return array.item()


def _type(thing: object, _: None) -> type:
    return type(thing)


def read_name(frame: Frame, name: str) -> Any:
    """A name that no frame of the trace owns: from the function's closure, its globals or the builtins."""
    free = frame.owner.target.__code__.co_freevars
    try:
        step, key = (_captured, free.index(name)) if name in free else (_global, name)
        read = trace().reads.step(frame.owner, step, key, name)
    except (KeyError, ValueError):
        refuse(f"The name `{name}` is not defined")
    return wrap(read)


def read_part(parent: Read, name: Any, attribute: bool = True, integer: bool = False) -> Any:
    """An attribute or item. It can have a Greek if its parent can."""
    step = getattr if attribute else operator.getitem
    label = f"{parent.label}.{name}".lstrip(".") if isinstance(name, str) else f"{parent.label}[{name!r}]"
    return wrap(
        trace().reads.step(parent, step, name, label, None if parent.path is None else (*parent.path, name)), integer
    )


def read_constant(parent: Read, name: str, static: bool = False) -> Read:
    return trace().reads.step(parent, inspect.getattr_static if static else getattr, name, f"{parent.label}.{name}")


def guard_identity(read: Read) -> None:
    target = read.target
    read.guards.append(lambda found: found is target)


def guard_value(read: Read) -> None:
    target, kind = read.target, type(read.target)
    if isinstance(target, float) and (target == 0 or math.isnan(target)):
        read.guards.append(lambda found: repr(found) == repr(target))
    else:
        read.guards.append(lambda found: type(found) is kind and found == target)


def wrap(read: Read, integer: bool = False) -> Any:
    wrapped = trace().wrapped
    if read not in wrapped:
        wrapped[read] = _wrap(read, integer)
    return wrapped[read]


def _wrap(read: Read, integer: bool) -> Any:
    target, kind = read.target, type(read.target)
    if is_number(target) and read.path is not None:
        return _wrap_number(read, integer or read.key in trace().hints.integers)
    if is_fixed(target) or is_number(target):
        guard_value(trace().reads.step(read, _item) if isinstance(target, np.ndarray) else read)
        if not isinstance(target, np.generic | np.ndarray) or isinstance(target, Enum):
            return target
        with trace().region(trace().prologue):
            return target.item() if is_fixed(target) else from_numpy(target.item())
    if (
        is_array(target)
        and (read.path is not None or not isinstance(target, tuple))
        and read.path not in trace().hints.itemwise
    ):
        return _wrap_array(read, integer)
    if (names := field_names(kind)) is not None:
        cls = trace().reads.step(read, _type, None, kind.__name__)
        guard_identity(cls)
        return _wrap_record(Known(cls), _Fields(read, names))
    if isinstance(target, Mapping):
        read.guards.append(lambda found: isinstance(found, Mapping))
        return _wrap_record(None, _Fields(read, None))
    if isinstance(target, list | tuple):
        length = len(target)
        read.guards.append(lambda found: type(found) is kind and len(found) == length)
        return tuple(read_part(read, index, attribute=False) for index in range(length))
    if isinstance(target, set | frozenset | range):
        read.guards.append(lambda found: type(found) is kind)
        items = wrap(trace().reads.step(read, _as_tuple))
        return items if isinstance(target, range) else Record(None, dict.fromkeys(items))
    return _wrap_code(read)


def _as_tuple(things: Any, _: None) -> tuple[Any, ...]:
    return tuple(things)


def _wrap_record(cls: Known | None, fields: _Fields) -> Any:
    """A record that the payoff changes becomes the path's own."""
    record = Record(cls, fields)
    return lists.make_box(record) if fields.read.path in trace().hints.copied else record


def _wrap_code(read: Read) -> Any:
    target, kind = read.target, type(read.target)
    if intrinsic := registry.find(target):
        read.guards.append(lambda found: found is target or (isinstance(found, MethodType) and found == target))
        return intrinsic
    if isinstance(target, FunctionType):
        code = target.__code__
        read.guards.append(lambda found: found.__code__ is code)
        return Known(read)
    if isinstance(target, ModuleType | type) or kind.__name__ == "norm_gen":
        guard_identity(read)
        return Known(read)
    read.guards.append(lambda found: type(found) is kind)
    if isinstance(target, MethodType):
        return Partial(wrap(read_constant(read, "__func__")), (wrap(read_constant(read, "__self__")),))
    if isinstance(target, functools.partial):
        function, arguments, keywords = (wrap(read_constant(read, name)) for name in ("func", "args", "keywords"))
        return Partial(function, arguments, dict(keywords.fields))
    if kind.__module__.startswith("numba") and hasattr(target, "py_func"):
        return wrap(read_constant(read, "py_func"))
    if kind.__module__ in ("nablajit.payoff", "functools") and hasattr(target, "__wrapped__"):
        inner = wrap(read_constant(read, "__wrapped__"))
        return (
            Known(inner.read, is_payoff=True)
            if kind.__module__ == "nablajit.payoff"
            else replace(inner, is_cached=True)
        )
    if callable(target):
        refuse(
            f"{read.label}() cannot be used in a payoff",
            "Write it with arithmetic, `math` and the supported NumPy functions.",
        )
    refuse(
        f"`{read.label}` is a {kind.__name__}, which a payoff cannot read",
        "Use numbers, arrays, dataclasses, NamedTuples, dicts, strings, flags, enums or functions.",
    )


class _Fields(Mapping[Any, Any]):
    """A record's fields, or with no `names` a dict's items. One that is never read never causes a compile."""

    def __init__(self, read: Read, names: tuple[str, ...] | None) -> None:
        self.read, self.names = read, names

    def __contains__(self, name: object) -> bool:
        if self.names is not None:
            return name in self.names
        present = name in self.read.target
        self.read.guards.append(lambda found: (name in found) == present)
        return present

    def __getitem__(self, name: Any) -> Any:
        integer = self.names is not None and name in integer_names(type(self.read.target))
        return read_part(self.read, name, attribute=self.names is not None, integer=integer)

    def __iter__(self) -> Iterator[Any]:
        if self.names is not None:
            return iter(self.names)
        keys = list(self.read.target)
        self.read.guards.append(lambda found: list(found) == keys)
        return iter(keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _parameter_name(label: str) -> str:
    """A distinct name with no dot, since the passes keep those for their own parameters."""
    name = re.sub(r"\W+", "_", label).strip("_") or "input"
    while name in trace().reads.parameters:
        name += "_"
    return name


def _add_parameter(parameter: Value, read: Read) -> None:
    trace().parameters.append(parameter)
    trace().reads.parameters[parameter.name] = read.index
    trace().origins[parameter] = read


def _is_whole(numbers: Any) -> bool:
    return bool(np.all((numbers >= INT_MIN) & (numbers <= INT_MAX) & (numbers == np.floor(numbers))))


def _require_whole(read: Read, key: object) -> None:
    if not _is_whole(read.target):
        site = trace().hints.integers.get(key)
        role = "is used as an integer" if key in trace().hints.integers else "holds integers"
        advice = "If it is a real number, write int(...) or round(...) where an integer is needed." if site else ""
        raise TypeError(
            describe(f"`{read.label}` {role}, so it must be whole and fit 32 bits: got {read.target}", site, advice)
        )
    read.guards.append(lambda found: INT_MIN <= found <= INT_MAX if type(found) is int else _is_whole(found))


def _wrap_number(read: Read, integer: bool) -> Any:
    read.guards.append(is_number)
    if integer:
        _require_whole(read, read.key)
    parameter = Value(INT if integer else F64, _parameter_name(read.label))
    _add_parameter(parameter, trace().reads.step(read, _as_float, path=read.path))
    trace().origins[parameter] = read
    if integer and read.key in trace().hints.compiled_in:
        number = int(read.target)
        read.guards.append(lambda found: found == number)
        return number
    return parameter


def _as_float(number: Any, _: None) -> float:
    if isinstance(number, int) and number.bit_length() > 1023:
        raise ValueError("An integer input is too large for a float")
    return float(number)


def _wrap_array(read: Read, integer: bool) -> Any:
    current, target = trace(), read.target
    try:
        data = current.reads.step(read, to_array, path=read.path)
        kinds = nested_kinds(target)
    except ValueError as error:
        raise ValueError(describe(f"`{read.label}` {error}", current.site)) from None
    read.guards.append(lambda found: nested_kinds(found) == kinds)
    rank, dtype = data.target.ndim, data.target.dtype
    letter = dtype.kind
    if read.path is None:
        _require_plain_constant(read, data.target)
    elif data.key in current.hints.integers:
        # As in [(index, weight), ...]: only some of its items may be integers.
        if mixes_types(target):
            restart_with(current.hints.itemwise, read.path)
        read.guards.append(lambda found: not mixes_types(found))
    whole = (
        integer
        or data.key in current.hints.integers
        or (read.path is None and letter in "iu" and _is_whole(data.target))
    )
    type = BOOL if letter == "b" else INT if whole else F64
    data.guards.append(lambda found: found.ndim == rank and (found.dtype.kind == "b") == (type is BOOL))
    if read.path is None:
        data.guards.append(lambda found: found.dtype == dtype)
    if type is INT:
        _require_whole(data, data.key)
    name = _parameter_name(read.label)
    shape = tuple(_wrap_dimension(data, axis, f"length.{axis}.{name}") for axis in range(rank))
    if all(isinstance(length, int) for length in shape):
        size: Size = int(data.target.size)
    else:
        size = shape[0] if rank == 1 else _wrap_dimension(data, None, f"size.{name}")
    buffer = Buffer(type, name, Space.INPUT, size if isinstance(size, Value) else constant(size, INT))
    _add_parameter(buffer, data)
    # What is made here must be in view of every later use, wherever this first one is.
    with current.region(current.prologue):
        array = Array(buffer, shape, arrays.strides_of(shape), 0, kinds[0], kinds[1:])
    return lists.own_copy(array, data.key) if data.path in current.hints.copied else array


def _require_plain_constant(read: Read, array: Any) -> None:
    """Plain Python gets inputs as plain arrays, but sees constants as they are."""
    if is_on_device(read.target):
        refuse(f"`{read.label}` is on a device, so it cannot be a constant", "Pass it as an input.")
    if is_pandas(read.target):
        refuse(
            f"`{read.label}` is a pandas object, whose labels would matter",
            "Pass it as an input, or use its .to_numpy().",
        )
    if array.dtype.kind == "u" or 1 < array.dtype.itemsize < 4 or array.dtype == np.int8:
        refuse(
            f"`{read.label}` holds {array.dtype} values, whose arithmetic differs", "Make it an array of int or float."
        )
    read.guards.append(lambda found: not is_pandas(found))


def _wrap_dimension(data: Read, axis: int | None, name: str) -> Size:
    read = trace().reads.step(data, _dimension, axis)
    if axis is not None and (
        read.key in trace().hints.compiled_in or (trace().fixed_lengths and data.path is not None)
    ):
        guard_value(read)
        return int(read.target)
    length = Length(INT, name)
    _add_parameter(length, read)
    return length
