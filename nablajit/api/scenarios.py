"""The table that `.sweep` takes, and the arguments that each of its rows stands for."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..frontend.inputs.constructors import derivation_of
from ..frontend.inputs.structure import is_array, is_fixed, is_named_tuple, is_number, is_pandas, to_array
from ..frontend.tracer import Path
from .arguments import dotted, is_beyond, part_at, parts_of
from .labels import aligned, axes_of
from .options import suggestion


class Scenarios:
    """The table that a sweep is given.

    `columns` holds an array for each column of numbers, and a list for one of flags or strings.
    """

    def __init__(self, table: Any) -> None:
        is_frame = is_pandas(table) and hasattr(table, "columns")
        if not is_frame and not isinstance(table, Mapping):
            raise TypeError(f"sweep() first takes a dict or DataFrame of columns, not {type(table).__name__!r}")
        self.columns: dict[str, Any] = {}
        # The rows go in the order of the first column that has labels.
        index = next((axes[0] for _, column in table.items() if (axes := axes_of(column))), None)
        self.given = {name: aligned(column, index) for name, column in table.items()}
        for name, _ in table.items():
            if not isinstance(name, str) or name in self.columns:
                raise ValueError(f"The scenarios' columns must have distinct names of inputs, and one is {name!r}")
            self.columns[name] = _column(name, self.given[name])
        lengths = {name: len(column) for name, column in self.columns.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"The scenarios need one or more columns of equal length, and have {lengths or 'none'}")
        self.count = max(lengths.values())
        self.labels: Sequence[Any] = list(table.index) if is_frame else range(self.count)
        self.paths: dict[str, Path] = {}

    def locate(self, arguments: Mapping[str, Any]) -> None:
        """Find the input that each column names, and put labelled entries in the order of its labels."""
        for name in self.columns:
            if name in arguments:
                self.paths[name] = (name,)
                continue
            known = {dotted(path): path for path in _paths(arguments, ())}
            if name not in known:
                raise ValueError(
                    f"The column {name!r} is not an input.{suggestion(name, known)} The inputs are: {', '.join(known)}"
                )
            self.paths[name] = known[name]
        for name, path in self.paths.items():
            if any(other != path and other == path[: len(other)] for other in self.paths.values()):
                raise ValueError(f"The column {name!r} is part of another column")
        if not any(map(_has_labelled_entries, self.given.values())):
            return
        things = (part_at(arguments, path) for path in _paths(arguments, ()))
        orders = [axis for thing in things for axis in axes_of(thing)]
        for name, column in self.given.items():
            if len(axes := axes_of(column)) > 1:  # a DataFrame, with an entry in each row
                self.columns[name] = _column(
                    name, column[next((each for each in orders if set(each) == set(axes[1])), axes[1])]
                )
            elif axes_of(first := next(iter(column))):
                self.columns[name] = _column(name, [aligned(each, *orders, *first.axes) for each in column])

    def entry(self, name: str, row: int) -> Any:
        entry = self.columns[name][row]
        return entry.item() if isinstance(entry, np.generic) else entry

    def arguments(self, base: Mapping[str, Any], row: int) -> dict[str, Any]:
        arguments: dict[str, Any] = changed(base, {path: self.entry(name, row) for name, path in self.paths.items()})
        return arguments

    def changes_nothing_else(self, arguments: Mapping[str, Any]) -> bool:
        """Whether rows differ in their columns alone, as no constructor sees those."""
        for path in self.paths.values():
            thing: Any = arguments
            for key in path:
                generated = getattr(getattr(thing, "__dataclass_params__", None), "init", True)
                if hasattr(thing, "__post_init__") or not generated:
                    return False
                thing = _members(thing)[key]
        return True


def _has_labelled_entries(column: Any) -> bool:
    return len(axes_of(column)) > 1 or bool(axes_of(next(iter(column))))


def _column(name: str, column: Any) -> Any:
    if isinstance(column, str | Mapping | set) or not hasattr(column, "__len__") or is_number(column):
        raise TypeError(f"The column {name!r} must hold an entry for each scenario, not be {column!r}")
    if not len(column):
        raise ValueError(f"The column {name!r} is empty")
    entries = column.to_numpy() if is_pandas(column) else column
    if not isinstance(entries, np.ndarray) or entries.dtype.kind not in "iuf":
        entries = list(entries)
        if all(map(is_fixed, entries)):
            return entries
    try:
        return to_array(entries)
    except ValueError as error:
        raise ValueError(f"The column {name!r} {error}") from None


def _members(thing: Any) -> Mapping[Any, Any]:
    inner = None if is_array(thing) else parts_of(thing)
    return inner[1] if inner else {}


def _paths(thing: Any, path: Path, within: tuple[Any, ...] = ()) -> Iterator[Path]:
    for key, member in () if is_beyond(thing, within) else _members(thing).items():
        yield from ((*path, key), *_paths(member, (*path, key), (*within, thing)))


def changed(thing: Any, changes: Mapping[Path, Any]) -> Any:
    """A record is built as a caller would build it, so its checks run and its derived fields follow."""
    if () in changes:
        return changes[()]
    members = _members(thing)
    new = {
        key: changed(members[key], {path[1:]: entry for path, entry in changes.items() if path[0] == key})
        for key in dict.fromkeys(path[0] for path in changes)
    }
    if is_named_tuple(type(thing)):
        return type(thing)(**{**members, **new})
    if isinstance(thing, Mapping | list | tuple):
        merged = {**members, **new}
        return merged if isinstance(thing, Mapping) else type(thing)(merged.values())
    # A field that the constructor fills in where it is None must be filled in again, unless it was given.
    blank = (each.name for each in dataclasses.fields(thing) if each.init and each.default is None)
    for name in (each for each in blank if each in derivation_of(type(thing)).fields and each not in new):
        with suppress(TypeError, ValueError):
            if np.array_equal(getattr(dataclasses.replace(thing, **{name: None}), name), members[name]):
                new[name] = None
    made = dataclasses.replace(thing, **new)
    for field in dataclasses.fields(thing):
        old = members[field.name]
        now = _members(made)[field.name]
        is_changed = field.init and field.name not in new and now is not old and not np.array_equal(now, old)
        if is_changed and not np.array_equal(_members(dataclasses.replace(thing))[field.name], old):
            raise ValueError(
                f"{type(thing).__name__} changes its `{field.name}` each time that it is built, so a scenario cannot "
                f"be made from a copy. Give `{field.name}` a column too."
            )
    return made
