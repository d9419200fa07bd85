"""Refuses a payoff that could tell that two names for one array were given separate copies.

Where paths meet with different arrays or lists under one name, each is copied into a merged one. That is
exact unless the original has another name, one of the pair is then written, and the other read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ...ir.nodes import Buffer
from ..trace import Event, keep_rows_apart, refuse, trace
from .objects import Array, Box, Cell, Closure, Frame, Generator, Iteration, List, Marker, Maybe, Partial, Record

Storage = Buffer | Cell


def content(state: dict[Cell, Any], cell: Cell) -> Any:
    """What a cell holds, unless its function has returned and left no closure that could read it."""
    frame = cell.frame
    if not frame or state[frame.returned] is not True:
        return state[cell]
    outside = (thing for other, thing in state.items() if other.frame is not frame)
    return state[cell] if frame.captured and any(_captures(thing, frame) for thing in outside) else Marker.IRRELEVANT


def _captures(thing: object, frame: Frame) -> bool:
    inner = thing.frame if isinstance(thing, Closure) else None
    while inner and inner is not frame:
        inner = inner.parent
    return inner is frame or isinstance(thing, Generator) or any(_captures(part, frame) for part in _parts(thing))


def link(source: Storage, merged: Storage, replaces: int = 1) -> None:
    """Record that `merged` takes the place of `source` under that many of its names."""
    current = trace()
    pending = [content(current.state, cell) for cell in current.state if not cell.is_container]
    references = 0
    seen = set[Storage]()
    while pending:
        for storage in _storages(pending.pop()):
            references += storage is source
            if isinstance(storage, Cell) and storage not in seen:
                seen.add(storage)
                pending.append(current.state.get(storage))
    is_held = any(each is source for thing in (*current.wrapped.values(), *current.held) for each in _storages(thing))
    shared = is_held or references > replaces
    current.events.append(Event(source, current.tick(), current.regions, current.site, merged=merged, shared=shared))


def _storages(thing: object) -> Iterator[Storage]:
    """What a thing refers to directly. The items of a list are in its cell."""
    if isinstance(thing, Array | List) and thing.buffer:
        yield thing.buffer
    if isinstance(thing, List | Box):
        yield thing.cell
    if isinstance(thing, Cell):
        yield thing
    for part in _parts(thing):
        yield from _storages(part)


def storages_within(thing: object) -> list[Storage]:
    """All that a thing refers to, at any depth."""
    found = list(_storages(thing))
    for storage in found:
        inside = _storages(trace().state.get(storage)) if isinstance(storage, Cell) else ()
        found += [each for each in dict.fromkeys(inside) if each not in found]
    return found


def _parts(thing: object) -> Iterable[object]:
    trace().spend(1 / 8)
    match thing:
        case tuple():
            return thing
        case Record(fields=dict(fields)):
            return fields.values()
        case Maybe():
            return (thing.value,)
        case Iteration() | Generator():
            return thing.sources
        case Partial():
            return (thing.function, *thing.arguments, *thing.keywords.values())
        case Closure():
            return (*thing.defaults, *thing.keyword_defaults.values())
    return ()


def refuse_visible_copies() -> None:
    events: defaultdict[Storage, list[Event]] = defaultdict(list)
    for event in trace().events:
        events[event.storage].append(event)
    for written, partners in _partners().items():
        writes = [event for event in events[written] if event.writes]
        for other, since in partners.items():
            born = max(birth(written), birth(other))
            reads = [event for event in events[other] if not event.writes]
            for write in writes:
                if may_follow(since, write, born) and any(may_follow(write, read, born) for read in reads):
                    keep_rows_apart(written, other)
                    trace().site = write.site
                    refuse(
                        "This changes an array or list that is shared with another name on some paths or steps only",
                        "Assign a copy (`b = a.copy()`), or update in place (`b[:] = a`).",
                    )


def birth(storage: Storage) -> int:
    return storage.born if isinstance(storage, Cell) else trace().births.get(storage, 0)


def may_follow(first: Event, second: Event, born: int) -> bool:
    """Later in the text, or in a later trip of a loop that both storages outlive."""
    return first.time < second.time or any(
        region.is_loop and region.start > born and region in second.regions for region in first.regions
    )


def _partners() -> dict[Storage, dict[Storage, Event]]:
    """For each storage, the others that may be the same Python object, and since when."""
    partners: defaultdict[Storage, dict[Storage, Event]] = defaultdict(dict)
    links = [(event, event.merged) for event in trace().events if event.merged]
    growing = True
    while growing:
        growing = False
        for event, merged in links:
            inherited = list(partners[event.storage].items())
            for other, earlier in [(event.storage, event), *inherited] if event.shared else inherited:
                if other is not merged and other not in partners[merged]:
                    partners[merged][other] = partners[other][merged] = max(event, earlier, key=lambda each: each.time)
                    growing = True
    return partners
