"""A kernel's IR, packed for a worker. It holds no source, no class and no text of an error from the payoff."""

from __future__ import annotations

import io
import pickle
from functools import lru_cache
from typing import Any

from ...errors import NablaError
from ...ir import ops
from ...ir.interpreter import PathFailed
from ...ir.nodes import F64, Constant, Instruction, constant
from ...ir.op import OPS, Op
from ...ir.site import Fault, Site, StoreFull
from ..compiling.build import Part
from ..target import Target, find_target

Ticket = tuple[int, int | None, int]  # of a failed path: the numbers of its fault and its site, and its own


class Parcel:
    def __init__(self, part: Part) -> None:
        stream = io.BytesIO()
        packer = _Packer(stream)
        packer.dump((part.function, part.target, part.flavour, part.layout, part.surround))
        self.data, self.held = stream.getvalue(), list(packer.held)
        self.row_size = part.function.output_size

    def failure(self, ticket: Ticket) -> PathFailed:
        fault, site, path = ticket
        check = Instruction(ops.CHECK, (), None, None if site is None else self.held[site], self.held[fault])
        return PathFailed(check, path)


def ticket_for(error: PathFailed) -> Ticket:
    assert error.check.fault
    return int(error.check.fault.message), error.check.site.line if error.check.site else None, error.path


@lru_cache(maxsize=32)
def unpack(data: bytes) -> Part:
    part = Part(*_Unpacker(io.BytesIO(data)).load())
    part.target.require_device(part.flavour.device, part.flavour.real is F64)
    return part


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.held: dict[Any, int] = {}

    def persistent_id(self, thing: Any) -> tuple[Any, ...] | None:
        if isinstance(thing, Site):
            return "site", self.held.setdefault(thing, len(self.held))
        if isinstance(thing, Fault):
            return "fault", self.held.setdefault(thing, len(self.held)), thing.exception is StoreFull
        if isinstance(thing, Constant):
            return "constant", thing.number, thing.type
        if isinstance(thing, Op | Target):
            return "op" if isinstance(thing, Op) else "target", thing.name
        return None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, key: tuple[Any, ...]) -> Any:
        match key:
            case "site", number:
                return Site("", number, 0, 0, "", "")
            case "fault", number, full:
                return Fault(StoreFull if full else NablaError, str(number))
            case "constant", number, type:
                return constant(number, type)
        return OPS[key[1]] if key[0] == "op" else find_target(key[1])
