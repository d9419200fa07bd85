"""`thing.name`: on modules, classes, records, arrays, lists and dicts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any

from . import calls, overrides
from .builtins.registry import METHODS
from .inputs import outside
from .inputs.structure import is_fixed
from .trace import PlainUse, fail, refuse, trace
from .values import arrays, demands, lists
from .values.objects import Array, Box, Intrinsic, Known, List, Partial, Record, describe_kind, is_scalar

_REDUCTIONS = ("sum", "prod", "mean", "std", "var", "min", "max", "any", "all", "cumsum", "cumprod")
_STRING_METHODS = ("lower", "upper", "strip", "startswith", "endswith", "casefold")


def get(owner: Any, name: str) -> Any:
    if isinstance(owner, Known):
        if owner.is_payoff:
            refuse(f"`.{name}` of a payoff cannot be used inside another", "There, calling it gives one path's value.")
        try:
            read = outside.read_constant(owner.read, name)
        except AttributeError:
            refuse(f"`{owner.read.label}` has no attribute `{name}`")
        return outside.wrap(read)
    if isinstance(owner, Record | Box) and lists.record_of(owner).cls:
        return _of_record(owner, name)
    if (
        isinstance(owner, Enum)
        and name in ("name", "value")
        and (is_fixed(plain := getattr(owner, name)) or is_scalar(plain))
    ):
        return plain
    if isinstance(owner, Enum) and any(name in vars(each) for each in type(owner).__mro__ if each.__module__ != "enum"):
        return _of_class(Known(calls.fixed_read(type(owner))), owner, name)
    if isinstance(owner, str) and name in _STRING_METHODS:
        return Intrinsic(name, functools.partial(_on_text, getattr(owner, name)))
    if isinstance(owner, Array) and owner.kind == "array" and name in _ARRAY_PROPERTIES:
        return _ARRAY_PROPERTIES[name](owner)
    if method := _methods_of(owner).get(name):
        overrides.refuse_own_method(owner, name)
        method = (
            functools.partial(_reduce, name, method) if isinstance(owner, Array) and name in _REDUCTIONS else method
        )
        return Partial(Intrinsic(name, method), () if isinstance(owner, Intrinsic) else (owner,))
    if owner is None:
        fail(AttributeError, f"'NoneType' object has no attribute '{name}'")
    if is_scalar(owner) and name in ("value", "stderr", "greeks", "greeks_stderr"):
        refuse(
            f"`.{name}` cannot be read inside a payoff",
            "There, calling another payoff gives one path's value, as a number.",
        )
    refuse(f"`.{name}` of {describe_kind(owner)} cannot be used in a payoff")


def _reduce(name: str, method: Callable[..., Any], array: Array, /, *arguments: Any, **keywords: Any) -> Any:
    if not arguments and "axis" not in keywords:
        trace().note_plain_use(array, PlainUse.REDUCTION)
    if name in ("std", "var") and "ddof" not in keywords:
        trace().note_plain_use(array, PlainUse.SPREAD)
    return method(array, *arguments, **keywords)


def _on_text(method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*(demands.known(each, "This argument") for each in arguments))
    except TypeError as error:
        refuse(str(error))


def _of_record(owner: Record | Box, name: str) -> Any:
    record = lists.record_of(owner)
    assert record.cls
    if name in record.fields:
        return record.fields[name]
    if record.is_tuple and name == "_replace":
        return Intrinsic(name, functools.partial(replaced, owner))
    cls = record.cls.read.target
    read = getattr(record.fields, "read", None)
    plain = read and not isinstance(getattr(cls, name, None), functools.cached_property)
    if not hasattr(cls, name) or (read and plain and name in getattr(read.target, "__dict__", ())):
        refuse(f"`{name}` is not a field, property or method of {cls.__name__}", "Declare it as a field.")
    if read and plain:
        read.guards.append(lambda found: name not in getattr(found, "__dict__", ()))
    return _of_class(record.cls, owner, name)


def _of_class(cls: Known, owner: Any, name: str) -> Any:
    member = outside.read_constant(cls.read, name, static=True)
    kind = type(member.target)
    member.guards.append(lambda found: type(found) is kind)
    if kind is property:
        return calls.call(outside.wrap(outside.read_constant(member, "fget")), (owner,), {})
    if kind is functools.cached_property:
        draws = trace().draws
        result = calls.call(outside.wrap(outside.read_constant(member, "func")), (owner,), {})
        cells = trace().state[owner.cell].fields if isinstance(owner, Box) else {}
        overrides.note_cached(
            result, draws, tuple(cells[each] for each in member.target.func.__code__.co_names if each in cells)
        )
        return result
    if kind in (staticmethod, classmethod):
        function = outside.wrap(outside.read_constant(member, "__func__"))
        return function if kind is staticmethod else Partial(function, (cls,))
    thing = outside.wrap(member)
    return Partial(thing, (owner,)) if isinstance(thing, Known) and hasattr(member.target, "__get__") else thing


def replaced(record: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`, and a NamedTuple's `_replace`."""
    if not isinstance(record, Record | Box) or not (old := lists.record_of(record)).cls:
        refuse(f"A dataclass is needed here, and this is {describe_kind(record)}")
    declared = getattr(old.cls.read.target, "__dataclass_fields__", {})
    kept = {
        name: old.fields[name]
        for name in old.fields
        if name not in changes and (name not in declared or declared[name].init)
    }
    return calls.call(old.cls, (), kept | changes)


def assign(owner: Any, name: str, thing: Any) -> None:
    cls = lists.record_of(owner).cls if isinstance(owner, Record | Box) else None
    if cls and getattr(getattr(cls.read.target, "__dataclass_params__", None), "frozen", False):
        fail(AttributeError, f"cannot assign to field '{name}'")
    if own := overrides.method(owner, "setattr"):
        calls.call(own, (name, thing), {})
    else:
        store(owner, name, thing)


def store(owner: Any, name: str, thing: Any, /) -> None:
    """`object.__setattr__`"""
    cls = lists.record_of(owner).cls if isinstance(owner, Record | Box) else None
    if not cls or not isinstance(name, str) or isinstance(getattr(cls.read.target, name, None), property):
        refuse(f"`.{name}` of {describe_kind(owner)} cannot be assigned in a payoff", "Use a local variable.")
    overrides.require_plain_fields(cls.read.target, (name,))
    if name not in trace().kept_fields.get(owner, ()):
        lists.set_field(owner, name, thing)


_ARRAY_PROPERTIES: dict[str, Callable[[Array], Any]] = {
    "shape": lambda array: array.shape,
    "ndim": lambda array: len(array.shape),
    "size": lambda array: arrays.size_of(array.shape),
    "T": lambda array: arrays.permute(array, range(len(array.shape))[::-1]),
}


def _methods_of(owner: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(owner, Intrinsic):
        return METHODS[owner.name]
    if isinstance(owner, Array | List):
        return METHODS[owner.kind if isinstance(owner, Array) else "list"]
    if is_scalar(owner):
        return METHODS["number"]
    return METHODS["dict"] if isinstance(owner, Record | Box) else {}
