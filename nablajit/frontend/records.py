"""Making records, and reading and assigning their attributes."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from . import calls, indexing, overrides
from .inputs import outside
from .inputs.constructors import has_generated_init
from .inputs.structure import field_names
from .trace import fail, refuse, trace
from .values import lists
from .values.objects import Box, Intrinsic, Known, Partial, Record, describe_kind


def attribute(owner: Record | Box, name: str) -> Any:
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
    return class_attribute(record.cls, owner, name)


def class_attribute(cls: Known, owner: Any, name: str) -> Any:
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


def construct(cls: Known, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    target = cls.read.target
    is_tuple = issubclass(target, tuple)
    generated = "_fields" in vars(target) or "__new__" not in vars(target) if is_tuple else has_generated_init(target)
    if not generated:
        refuse(
            f"{target.__name__} has a constructor of its own, so a payoff cannot make one",
            "Use a plain dataclass or NamedTuple.",
        )
    try:
        given = inspect.signature(target).bind(*arguments, **keywords).arguments
    except TypeError as error:
        refuse(f"{target.__name__}() cannot be called like this: {error}")
    names = field_names(target) or ()
    overrides.require_plain_fields(target, names)
    if is_tuple:
        defaults = outside.wrap(outside.read_constant(cls.read, "_field_defaults"))
        return Record(
            cls, {name: given[name] if name in given else indexing.get_item(defaults, name) for name in names}
        )
    fields = {name: given[name] if name in given else _default_of(cls, name) for name in names}
    made = lists.make_box(Record(cls, fields))
    if overrides.method(made, "setattr"):
        for name in (each for each in names if each in given or fields[each] is not None):
            assign(made, name, fields[name])
    if hasattr(target, "__post_init__"):
        calls.call(attribute(made, "__post_init__"), [thing for name, thing in given.items() if name not in names], {})
    return made


def _default_of(cls: Known, name: str) -> Any:
    read = trace().reads.step(outside.read_constant(cls.read, "__dataclass_fields__"), dict.__getitem__, name, name)
    if read.target.default_factory is not dataclasses.MISSING:
        return calls.call(outside.wrap(outside.read_constant(read, "default_factory")), (), {})
    return None if read.target.default is dataclasses.MISSING else outside.wrap(outside.read_constant(read, "default"))
