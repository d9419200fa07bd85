"""Turns what a payoff reads from outside into traced objects, and records what that assumed."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...errors import CompileError
from .. import attributes, calls, dispatch, overrides, records
from ..builtins import evaluation, registry
from ..trace import BadInput, LimitError, refuse, trace
from ..values import lists
from ..values.numpy_scalars import from_numpy
from ..values.objects import Frame, Intrinsic, Known, Partial, Record, Unmergeable
from . import derived, record_lists
from .classes import fields_of, has_field, is_ordinary, is_record_class
from .columns import ItemRead
from .opaque import Opaque
from .parameters import wrap_array, wrap_flag, wrap_number
from .reads import Read, guard_identity, guard_value, read_global
from .structure import field_names, integer_names, is_array, is_fixed, is_number, overridden_name


def _captured(function: Any, position: int) -> Any:
    return function.__closure__[position].cell_contents


def _item(array: Any, _: None) -> Any:
    return array.item()


def read_name(frame: Frame, name: str) -> Any:
    """A name that no frame of the trace owns: from the function's closure, its globals or the builtins."""
    free = frame.owner.target.__code__.co_freevars
    try:
        step, key = (_captured, free.index(name)) if name in free else (read_global, name)
        read = trace().reads.step(frame.owner, step, key, name)
    except (KeyError, ValueError):
        refuse(f"The name `{name}` is not defined")
    return wrap(read)


def step_to(parent: Read, name: Any, attribute: bool) -> Read:
    """The read of an attribute or item. It can have a Greek if its parent can."""
    step = getattr if attribute else operator.getitem
    label = f"{parent.label}.{name}".lstrip(".") if isinstance(name, str) else f"{parent.label}[{name!r}]"
    return trace().reads.step(parent, step, name, label, None if parent.path is None else (*parent.path, name))


def read_part(parent: Read, name: Any, attribute: bool = True, integer: bool = False) -> Any:
    return wrap(step_to(parent, name, attribute), integer)


def read_constant(parent: Read, name: str, static: bool = False) -> Read:
    return trace().reads.step(parent, inspect.getattr_static if static else getattr, name, f"{parent.label}.{name}")


def wrap(read: Read, integer: bool = False) -> Any:
    wrapped = trace().wrapped
    if isinstance(read, ItemRead):  # a load is in view only in the branch that makes it, so it is not kept
        trace().spend()
        return _wrap(read, integer)
    if read not in wrapped:
        trace().spend(4)
        wrapped[read] = _wrap(read, integer)
    return wrapped[read]


def _wrap(read: Read, integer: bool) -> Any:
    target = read.target
    kind = type(read.target)
    if name := overridden_name(kind):
        refuse(
            f"`{read.label}` is a {kind.__name__}, whose own `{name}` a payoff cannot follow",
            "Pass a plain copy of it.",
        )
    if dispatch.is_dated_or_labelled(target):
        return dispatch.read_dated_or_labelled(read, integer)
    if (variety := trace().reads.variety) and read.path in variety.texts:
        return dispatch.read_labels(read)
    if reader := registry.find_reader(kind):
        read.guards.append(lambda found: type(found) is kind)
        return reader(read)
    if is_number(target) and read.path is not None:
        return wrap_number(read, integer or read.key in trace().hints.integers)
    hints = trace().hints
    is_item = isinstance(read, ItemRead)
    if kind is bool and not hints.is_tight and (is_item or (read.path and read.key not in hints.compiled_in)):
        return wrap_flag(read)
    if is_item and kind in (int, float, np.float64):  # a constant, which keeps its type
        read.guards.append(lambda found: type(found) is kind)
        return wrap_number(read, kind is int)
    if is_fixed(target) or is_number(target):
        guard_value(trace().reads.step(read, _item) if isinstance(target, np.ndarray) else read)
        if not isinstance(target, np.generic | np.ndarray) or isinstance(target, Enum):
            return target
        with trace().region(trace().prologue):
            return target.item() if is_fixed(target) else from_numpy(target.item())
    if is_item and kind is list and not target:  # which does not show what the other records' lists hold
        read.guards.append(lambda found: type(found) is list and not found)
        return ()
    if (
        is_array(target)
        and (read.path is not None or not isinstance(target, tuple))
        and read.path not in trace().hints.itemwise
    ):
        return wrap_array(read, integer)
    if is_record_class(kind):
        return _wrap_instance(read)
    if isinstance(target, Mapping):
        read.guards.append(lambda found: isinstance(found, Mapping) and not overridden_name(type(found)))
        record = Record(None, _Items(read))
        return lists.make_box(record) if read.path in trace().hints.copied else record
    if isinstance(target, list | tuple) and record_lists.is_looped_over(read):
        return record_lists.wrap_records(read)
    if isinstance(target, list | tuple):
        length = len(target)
        read.guards.append(lambda found: type(found) is kind and len(found) == length)
        return tuple(read_part(read, index, attribute=False) for index in range(length))
    if isinstance(target, set | frozenset | range):
        read.guards.append(lambda found: type(found) is kind)
        trace().spend(len(target[: 1 << 30] if isinstance(target, range) else target))
        items = wrap(trace().reads.step(read, _as_tuple))
        return items if isinstance(target, range) else Record(None, dict.fromkeys(items))
    return _wrap_code(read)


def _as_tuple(things: Any, _: None) -> tuple[Any, ...]:
    return tuple(things)


def _wrap_instance(read: Read) -> Any:
    """A record that the payoff changes becomes the path's own."""
    kind = type(read.target)
    read.guards.append(lambda found: type(found) is kind)
    if is_ordinary(kind) and overrides.is_overridden(kind, "__getattribute__"):
        refuse(f"`{read.label}` has its own __getattribute__, which a payoff cannot follow", "Pass its numbers.")
    cls = Known(calls.fixed_read(kind))
    record = Record(cls, _Fields(read))
    _note_read(read)
    return records.make_changeable(cls, every_field(record)) if read.path in trace().hints.copied else record


def _note_read(read: Read) -> None:
    if isinstance(read, ItemRead):
        record_lists.note_read(read)
    elif read.path and read.path[0] is not derived.UNMOVED:
        trace().parts_read.add(read.path)


def every_field(record: Record) -> dict[Any, Any]:
    """A field that a payoff cannot read is an error only where it is used."""
    return {name: if_readable(lambda: record.fields[name]) for name in record.fields}


def if_readable(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except LimitError:
        raise
    except (CompileError, BadInput) as error:
        return Unmergeable(f"unreadable: {str(error).splitlines()[0]}")


def _wrap_code(read: Read) -> Any:
    target = read.target
    kind = type(read.target)
    if intrinsic := registry.find(target):
        (guard_value if isinstance(target, MethodType) else guard_identity)(read)  # each read binds a method anew
        return intrinsic
    if isinstance(target, FunctionType) and (target.__module__ or "").partition(".")[0] in evaluation.LIBRARIES:
        return evaluation.wrap_unknown(read)
    if isinstance(target, FunctionType):
        code = target.__code__
        read.guards.append(lambda found: found.__code__ is code)
        return Known(read)
    if isinstance(target, ModuleType | type):
        guard_identity(read)
        return Known(read)
    read.guards.append(lambda found: type(found) is kind)
    if isinstance(target, MethodType) and registry.find_reader(type(target.__self__)):
        return attributes.get(wrap(read_constant(read, "__self__")), wrap(read_constant(read, "__name__")))
    if isinstance(target, MethodType):
        return Partial(wrap(read_constant(read, "__func__")), (wrap(read_constant(read, "__self__")),))
    if isinstance(target, functools.partial):
        function, arguments, keywords = (wrap(read_constant(read, name)) for name in ("func", "args", "keywords"))
        return Partial(function, arguments, dict(keywords.fields))
    if kind.__module__.startswith("numba") and hasattr(target, "py_func"):
        return wrap(read_constant(read, "py_func"))
    if kind.__module__ in ("nablajit.payoff", "functools") and hasattr(target, "__wrapped__"):
        inner = wrap(read_constant(read, "__wrapped__"))
        if kind.__module__ == "functools":
            return replace(inner, is_cached=True)
        payoff = Known(inner.read, is_payoff=True)
        return Partial(payoff, owner) if (owner := wrap(read_constant(read, "_owner"))) else payoff
    if callable(target):
        return evaluation.wrap_unknown(read)
    return Opaque(read)


class _Items(Mapping[Any, Any]):
    """A dict's items. One that is never read never causes a compile."""

    def __init__(self, read: Read) -> None:
        self.read = read

    def __contains__(self, name: object) -> bool:
        present = name in self.read.target
        self.read.guards.append(lambda found: (name in found) == present)
        return present

    def __getitem__(self, name: Any) -> Any:
        return read_part(self.read, name, attribute=False)

    def __iter__(self) -> Iterator[Any]:
        keys = list(self.read.target)
        self.read.guards.append(lambda found: list(found) == keys)
        return iter(keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Fields(_Items):
    """A record's fields, which are read in the same way."""

    def __contains__(self, name: Any) -> bool:
        if name in (field_names(type(self.read.target)) or ()):
            return True
        read = trace().reads.step(self.read, has_field, name)
        if not read.guards:
            guard_identity(read)
        return bool(read.target)

    def __getitem__(self, name: Any) -> Any:
        read = step_to(self.read, name, attribute=True)
        _note_read(read)
        if isinstance(read.target, MethodType) and read.target.__self__ is self.read.target:
            self.read.guards.append(lambda found: getattr(found, name).__self__ is found)
            return Intrinsic(name, functools.partial(self.call_own, wrap(read_constant(read, "__func__"))))
        return derived.read_field(self.read, name, wrap(read, name in integer_names(type(self.read.target))))

    def call_own(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Call a method that the record keeps as a field, on the record as the payoff sees it, with its Greeks."""
        return calls.call(function, (wrap(self.read), *arguments), keywords)

    def __iter__(self) -> Iterator[Any]:
        names = fields_of(self.read.target) or ()
        self.read.guards.append(lambda found: fields_of(found) == names)
        return iter(names)
