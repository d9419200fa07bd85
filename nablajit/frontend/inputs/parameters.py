"""Turns the numbers and arrays that a payoff reads into parameters of the IR."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from ...ir.nodes import BOOL, F64, INT, INT_MAX, INT_MIN, Buffer, Length, Space, Value, constant
from ...ir.site import describe
from ..trace import BadInput, refuse, restart_with, trace
from ..values import arrays, lists, loose
from ..values.objects import Array, Size
from . import record_lists
from .columns import ItemRead
from .reads import Read, as_float, guard_value
from .structure import is_on_device, is_pandas, mixes_types, nested_kinds, to_array

_FEW = 64


def _dimension(array: Any, axis: int | None) -> int:
    return int(array.size if axis is None else array.shape[axis])


def parameter_name(label: str) -> str:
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
    if type(numbers) is np.ndarray and numbers.dtype.kind == "i" and 0 < numbers.size <= _FEW:
        items = numbers.ravel().tolist()  # which is quicker than NumPy, and a sweep asks for every row
        return bool(min(items) >= INT_MIN and max(items) <= INT_MAX)
    return bool(np.all((numbers >= INT_MIN) & (numbers <= INT_MAX) & (numbers == np.floor(numbers))))


def _require_whole(read: Read, key: object) -> None:
    if not _is_whole(read.target):
        site = trace().hints.integers.get(key)
        role = "is used as an integer" if key in trace().hints.integers else "holds integers"
        advice = "If it is a real number, write int(...) or round(...) where an integer is needed." if site else ""
        problem = f"`{read.label}` {role}, so it must be whole and fit 32 bits: got {read.target}"
        raise BadInput(TypeError(describe(problem, site, advice)))
    read.guards.append(lambda found: INT_MIN <= found <= INT_MAX if type(found) is int else _is_whole(found))


def wrap_number(read: Read, integer: bool) -> Any:
    if isinstance(read.target, int) and read.target.bit_length() > 1023:
        raise BadInput(ValueError(f"`{read.label}` is too large for a float"))
    if integer:
        _require_whole(read, read.key)
    if isinstance(read, ItemRead):
        return record_lists.load_number(read, trace().reads.step(read, as_float), INT if integer else F64)
    parameter = Value(INT if integer else F64, parameter_name(read.label))
    _add_parameter(parameter, trace().reads.step(read, as_float, path=read.path))
    trace().origins[parameter] = read
    if integer and read.key in trace().hints.compiled_in:
        if read.target >= 0 and (room := _room_for(read, read, 0)):
            read.guards.append(lambda found: found >= 0)
            _loosen(parameter, read, room)
            return parameter
        number = int(read.target)
        read.guards.append(lambda found: found == number)
        return number
    return parameter


def wrap_flag(read: Read) -> Any:
    supplier = trace().reads.step(read, _as_number)
    if isinstance(read, ItemRead):
        flag = record_lists.load_number(read, supplier, BOOL)
    else:
        flag = Value(BOOL, parameter_name(read.label))
        _add_parameter(flag, supplier)
        trace().origins[flag] = read
    trace().loose_flags.add(flag)
    return flag


def _as_number(flag: Any, _: None) -> float:
    """Convert a flag, and guard that it is one."""
    if type(flag) is bool:
        return float(flag)
    raise TypeError


def wrap_array(read: Read, integer: bool) -> Any:
    current = trace()
    target = read.target
    try:
        data = current.reads.step(read, to_array, path=read.path)
        kinds = nested_kinds(target)
    except ValueError as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise BadInput(kind(describe(f"`{read.label}` {error}", current.site))) from None
    read.guards.append(lambda found: nested_kinds(found) == kinds)
    current.maybe_labelled.add(read)
    rank = data.target.ndim
    dtype = data.target.dtype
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
    if isinstance(data, ItemRead):
        return record_lists.load_array(data, type, kinds)
    is_empty = not data.target.size
    data.guards.append(lambda found: (not found.size) == is_empty)
    if is_empty:  # no parameter may be, since a failed index reads the first element
        empty = data.target.shape
        data.guards.append(lambda found: found.shape == empty)
        can_grow = kinds == ("list",) and data.path is not None and isinstance(data.path[0], str)
        if can_grow and current.regions:  # a list that was made here would belong to this branch or trip
            restart_with(current.hints.copied, data.path)
        with current.region(current.prologue):
            return lists.make_list(()) if can_grow else arrays.allocate(type, empty, kind=kinds[0])
    name = parameter_name(read.label)
    shape = tuple(_wrap_dimension(data, axis, f"length.{axis}.{name}") for axis in range(rank))
    if all(isinstance(length, int) for length in shape):
        size: Size = int(data.target.size)
    else:  # the rows of a sweep share the size of the longest
        size = shape[0] if rank == 1 and not data.rooms else _wrap_dimension(data, None, f"size.{name}")
    buffer = Buffer(type, name, Space.INPUT, size if isinstance(size, Value) else constant(size, INT))
    _add_parameter(buffer, data)
    if rank == 1 and not data.rooms and (data.path is not None or integer):  # the second is a schedule of dates
        current.vectors[current.reads.step(data, _dimension, 0).key] = buffer
    # What is made here must be in view of every later use, wherever this first one is.
    with current.region(current.prologue):
        array = Array(buffer, shape, arrays.strides_of(shape), 0, kinds[0], kinds[1:])
        if not rank and data.path in current.hints.copied:  # a library's scalar is a number, which `*=` only rebinds
            return arrays.load(array, ())
    current.as_given.add(array)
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
    room = 0 if axis is None else _room_for(data, read, axis)
    is_compiled_in = read.key in trace().hints.compiled_in and not room
    if axis is not None and (is_compiled_in or (trace().fixed_lengths and data.path is not None)):
        guard_value(read)
        return int(read.target)
    length = Length(INT, name)
    _add_parameter(length, read)
    if room or read.key in trace().hints.loosened:
        _loosen(length, read, room)
    return length


def _room_for(owner: Read, length: Read, axis: int) -> int:
    """For a length that differs among a sweep's rows, and that need not be known. Otherwise 0."""
    return owner.rooms[axis] if axis < len(owner.rooms) and length.key not in trace().hints.exact else 0


def _loosen(length: Value, read: Read, room: int) -> None:
    def guard(bound: int) -> None:
        read.guards.append(lambda found: found <= bound)

    loose.declare(length, partial(int, read.target), guard, room)
