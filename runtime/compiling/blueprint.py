"""A traced payoff, with all that has been compiled from it in memory and on disk."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from ...errors import compiling
from ...ir.nodes import Function, instructions, walk
from ...ir.parser import fault_named
from ...ir.printer import format_function
from ...ir.site import Fault, Site, derivative_of
from ...lazy import lazy
from ...passes.plan import Kept, Rewrite
from .. import cache
from .version import compiler_version, is_as_imported

Json = Any  # which may hold sites and faults too
_MISSING = object()


class Blueprint:
    """The passes run only when something asks for their result and the disk does not have it.

    `features` are those that every program of this payoff has. An entry on disk holds no text of the user's source:
    it refers to the trace's sites and faults by their numbers.
    """

    origin: Blueprint | None = None  # of the payoff itself, if this is of a weighted sum of its outputs

    def __init__(self, traced: Function, features: tuple[Rewrite, ...] = (), reads_path_index: bool = False) -> None:
        self.traced = traced
        self.features = features
        self.reads_path_index = reads_path_index
        self.outputs = traced.output_size
        self.kept: dict[Hashable, Any] = {}
        self.before_compiling: Callable[..., None] | None = None  # gets a program, its build and a request

    @lazy
    @compiling()
    def simplified(self) -> Function:
        from ...passes.pipeline import simplify_trace  # slow to import, and the disk cache may spare it

        return simplify_trace(self.traced, self.features)

    @lazy
    def varies(self) -> bool:
        """Whether paths can differ at all."""
        return any(each.op.varies for each in instructions(self.traced.body))

    def keep(self, key: Hashable, make: Callable[..., Kept], *arguments: object) -> Kept:
        """What `make` returned when this key was first asked for."""
        found: Kept = self.kept.get(key, _MISSING)
        if found is _MISSING:
            found = self.kept.setdefault(key, make(*arguments))
        return found

    @compiling()
    def remember(self, work_out: Callable[[], Json], *key: object) -> Json:
        """What `work_out` returns, from the disk if possible. `key` is all that it depends on besides the trace."""
        version = compiler_version()
        consumed = (version, self._digest, _ordered(key))
        stored = cache.read(consumed) if version else None
        if stored is not None:
            return self._load(zlib.decompress(stored))
        text = json.dumps(work_out(), default=self._encode)
        if version and is_as_imported():
            cache.write(consumed, zlib.compress(text.encode(), 1))
        return self._load(text)

    @lazy
    def _sites(self) -> dict[Site | None, int]:
        return _numbered([None, *(each.site for each in walk(self.traced.body))])

    @lazy
    def _faults(self) -> dict[Fault, int]:
        return _numbered([each.fault for each in instructions(self.traced.body) if each.fault])

    @lazy
    def _digest(self) -> str:
        sites = [self._sites[each.site] for each in walk(self.traced.body)]
        faults = [self._faults[each.fault] for each in instructions(self.traced.body) if each.fault]
        names = [each.name for each in self.traced.parameters]  # the printer spells some names alike
        text = repr((format_function(self.traced), sites, faults, names, _ordered(self.features)))
        return hashlib.sha256(text.encode()).hexdigest()

    def _encode(self, thing: Site | Fault) -> Json:
        if isinstance(thing, Site):
            return {"$site": self._sites[replace(thing, derivative="")], "derivative": thing.derivative}
        if thing in self._faults:
            return {"$fault": self._faults[thing]}
        return {"$exception": thing.exception.__name__, "text": thing.capacity or thing.message}

    def _load(self, text: str | bytes) -> Json:
        sites, faults = list(self._sites), list(self._faults)

        def decode(fields: dict[str, Any]) -> Json:
            if "$site" in fields:
                site = sites[fields["$site"]]
                return derivative_of(site, fields["derivative"]) if fields["derivative"] else site
            if "$fault" in fields:
                return faults[fields["$fault"]]
            return fault_named(fields["$exception"], fields["text"]) if "$exception" in fields else fields

        return json.loads(text, object_hook=decode)


def _numbered(things: list[Kept]) -> dict[Kept, int]:
    return {thing: number for number, thing in enumerate(dict.fromkeys(things))}


def _ordered(thing: object) -> object:
    """A copy whose `repr` is the same in every process, which that of a set is not."""
    if is_dataclass(thing):
        return type(thing).__name__, [_ordered(getattr(thing, field.name)) for field in fields(thing)]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    return [_ordered(each) for each in thing] if isinstance(thing, tuple | list) else thing
