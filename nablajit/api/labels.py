"""Pandas inputs count by position. This warns where pandas would differ, and aligns where that is asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations, product
from typing import Any

from ..frontend.builtins.labels.axes import LabelUse
from ..frontend.builtins.labels.contents import counts_from_zero, is_mixed
from ..frontend.inputs.columns import Each
from ..frontend.inputs.structure import is_pandas
from ..frontend.trace import PlainUse
from ..frontend.tracer import Path, Traced
from ..ir.site import describe
from .arguments import dotted, part_at

_DIFFERENCES = {
    PlainUse.INDEX: "is indexed by position here, where pandas would look up the label",
    PlainUse.LOOP: "gives its rows here, where pandas would give the labels of its columns",
    PlainUse.MEMBERSHIP: "is searched for a number here, where pandas would search its labels",
    PlainUse.SPREAD: "has ddof=0 here, as in NumPy, where pandas would have ddof=1",
    PlainUse.REDUCTION: "is taken as a whole here, where pandas would go column by column",
}


def axes_of(thing: Any) -> list[Any]:
    return list(getattr(thing, "axes", ())) if is_pandas(thing) else []


def is_reordering(labels: Any, others: Any) -> bool:
    """Whether two axes have the same labels, each once, in different orders."""
    return len(labels) == len(others) and not labels.equals(others) and labels.is_unique and set(labels) == set(others)


def aligned(thing: Any, *orders: Any) -> Any:
    """A Series or DataFrame with each axis in the order that has its labels, if one has. Anything else is unchanged."""
    for axis, labels in enumerate(axes_of(thing)):
        order = next(
            (each for each in orders[axis:] + orders[:axis] if is_reordering(labels, each) or labels.equals(each)),
            labels,
        )
        thing = thing.reindex(order, axis=axis) if is_reordering(labels, order) else thing
    return thing


def label_warnings(traced: Traced, arguments: Mapping[str, Any]) -> Iterator[str]:
    noted = traced.reads.label_uses
    paths = dict.fromkeys((*traced.arrays, *(each.path for each in noted)))
    found = {path: parts for path in paths if (parts := _labelled_parts(arguments, path))}
    by_label = {(each.path, each.axis) for each in noted if each.is_by_label}
    counted = {
        path: {place: _by_position(path, part, by_label) for place, part in parts.items()}
        for path, parts in (found.items() if len(found) > 1 else ())
    }
    for path, other in combinations(counted, 2):
        for ours, theirs in _pairs(path, counted[path], other, counted[other]):
            if any(is_reordering(a, b) for a in counted[path][ours] for b in counted[other][theirs]):
                yield (
                    f"`{dotted(ours)}` and `{dotted(theirs)}` have the same labels in different orders. A payoff pairs "
                    "their elements by position, where pandas would pair them by label.\n"
                    "  Put one in the other's order with .reindex(), or pass .to_numpy() if positions are meant."
                )
                break
    yield from _partial_overlaps(traced, found)
    uses = {
        LabelUse(path, use, -1, path in found and next(iter(found[path].values())).ndim > 1): site
        for (path, use), site in traced.plain_uses.items()
    }
    for each, site in (uses | noted).items():
        differing = (path for path, part in found.get(each.path, {}).items() if each.use and _differs(each, part.axes))
        if each.use and (path := next(differing, ())):
            problem = f"`{dotted(path)}` {_DIFFERENCES[each.use]}"
            yield describe(problem, site, "Use .iloc or .to_numpy() if a plain array is meant.")


def _partial_overlaps(traced: Traced, found: Mapping[Path, Mapping[Path, Any]]) -> Iterator[str]:
    """Labels that have none in common are taken to be for show, as pandas would make nothing but NaN of them."""
    for (a, b), site in traced.reads.paired_axes.items() if len(found) > 1 else ():
        if None not in (lists := {_list_of(a.path), _list_of(b.path)}) and len(lists) > 1:
            continue  # which records of two lists meet is not known
        for ours, theirs in _pairs(a.path, found.get(a.path, ()), b.path, found.get(b.path, ())):
            labels, others = found[a.path][ours].axes[a.number], found[b.path][theirs].axes[b.number]
            if not labels.equals(others) and set() < set(labels) & set(others) < set(labels) | set(others):
                problem = (
                    f"`{dotted(ours)}` and `{dotted(theirs)}` share only some of their labels. A payoff pairs their "
                    "elements by position, where pandas would pair them by label"
                )
                yield describe(problem, site, "Give them the same labels, or pass .to_numpy() if positions are meant.")
                return


def _list_of(path: Path) -> Path | None:
    """The path of the list of records that a field belongs to, if it does."""
    return next((path[:place] for place, key in enumerate(path) if isinstance(key, Each)), None)


def _labelled_parts(arguments: Mapping[str, Any], path: Path) -> dict[Path, Any]:
    """The Series or DataFrame at a path, or that of each record of a list."""
    records = _list_of(path)
    if records is None:
        return {path: part} if axes_of(part := part_at(arguments, path)) else {}
    place = len(records)
    parts = {}
    for index, record in enumerate(part_at(arguments, path[:place])):
        with suppress(AttributeError, LookupError, TypeError):  # a record of another class
            if axes_of(part := part_at(record, path[place + 1 :])):
                parts[(*path[:place], index, *path[place + 1 :])] = part
    return parts


def _pairs(path: Path, ours: Iterable[Path], other: Path, theirs: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """The fields of a list's records meet only within one record."""
    records = _list_of(path)
    if records is None or records != _list_of(other):
        return product(ours, theirs)
    place = len(records)
    by_record = {each[place]: each for each in theirs}
    return ((each, by_record[each[place]]) for each in ours if each[place] in by_record)


def _by_position(path: Path, part: Any, by_label: set[tuple[Path, int]]) -> list[Any]:
    """The axes along which a payoff may count."""
    axes = part.axes[:1] if is_mixed(part) else part.axes
    return [labels for number, labels in enumerate(axes) if (path, number) not in by_label]


def _differs(noted: LabelUse, axes: list[Any]) -> bool:
    if noted.use is PlainUse.INDEX:
        labels = axes[noted.axis]
        return labels.dtype.kind in "iuf" and (noted.is_frame or noted.is_selection or not counts_from_zero(labels))
    return noted.is_frame or noted.use in (PlainUse.MEMBERSHIP, PlainUse.SPREAD)
