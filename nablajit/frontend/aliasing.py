"""Refuses a payoff that could tell that two names for one array were given separate copies.

Where paths meet with different arrays or lists under one name, each is copied into a merged one. That is
exact unless one of a pair is then written, and the other read.
"""

from __future__ import annotations

from collections import defaultdict

from ..ir.nodes import Buffer
from .objects import Cell
from .trace import Event, refuse, trace

Storage = Buffer | Cell


def refuse_visible_copies() -> None:
    events: defaultdict[Storage, list[Event]] = defaultdict(list)
    for event in trace().events:
        events[event.storage].append(event)
    for written, partners in _partners().items():
        writes = [event for event in events[written] if event.writes]
        for other, link in partners.items():
            born = max(_birth(written), _birth(other))
            reads = [event for event in events[other] if not event.writes]
            for write in writes:
                if _may_follow(link, write, born) and any(_may_follow(write, read, born) for read in reads):
                    trace().site = write.site
                    refuse(
                        "This changes an array or list that is shared with another name on some paths or steps only",
                        "Assign a copy (`b = a.copy()`), or update in place (`b[:] = a`).",
                    )


def _birth(storage: Storage) -> int:
    return storage.born if isinstance(storage, Cell) else trace().births.get(storage, 0)


def _may_follow(first: Event, second: Event, born: int) -> bool:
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
        for link, merged in links:
            for other, earlier in [(link.storage, link), *partners[link.storage].items()]:
                if other is not merged and other not in partners[merged]:
                    partners[merged][other] = partners[other][merged] = max(link, earlier, key=lambda event: event.time)
                    growing = True
    return partners
