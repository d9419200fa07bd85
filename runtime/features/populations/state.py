"""The memory in which paths keep their values and arrays from one launch to the next."""

from __future__ import annotations

from ....ir import ops
from ....ir.nodes import BATCHES, BOOL, F32, F64, INT, Buffer, Role, Space, Type, Value, constant
from ....ir.profile import Profile
from ....passes.plan import Extent
from ....passes.staging.rows import StageBuilder
from .filling import PATHS

HALF_BITS = 16


def halves(builder: StageBuilder, whole: Value, wide: Type) -> list[Value]:
    """An integer or a flag as two reals, each of which fp32 holds exactly."""
    number = builder.convert(whole, INT)
    return [builder.convert(half, wide) for half in (number >> HALF_BITS, number & (1 << HALF_BITS) - 1)]


class State:
    """Everything is kept as reals of type `wide`. Where that is fp32, a value may take several."""

    def __init__(self, builder: StageBuilder, wide: Type, profile: Profile) -> None:
        self.has_lanes = profile.lane_state
        self.builder = builder
        self.wide = wide
        self.extents: dict[str, Extent] = {}  # by the name of each buffer's length, the share of one path
        self.paths = builder.length(PATHS)
        self.place = builder.convert(ops.PATH_LOW(), INT)
        if profile.keeps_outputs:  # on a GPU the paths that run side by side are those of one batch
            rounds = self.paths >> BATCHES.bit_length() - 1
            self.place = (self.place & BATCHES - 1) * rounds + builder.convert(ops.POINT(), INT)

    def parts(self, type: Type) -> int:
        return 1 if self.wide is F64 or type in (BOOL, F32) else 3 if type is F64 else 2

    def new_buffer(self, like: Value, is_walked: bool = False) -> Buffer:
        """Room for a value, or for a local buffer.

        If one launch walks through many of its elements, a CPU's caches need each path's to lie together.
        """
        extent = Extent.of(like)
        rows = Extent(extent.length, extent.width * self.parts(like.type))
        buffer = self.new_rows(f"state.{len(self.extents)}", rows)
        buffer.role = Role.LANE_STATE if is_walked and self.has_lanes else Role.STATE
        return buffer

    def new_rows(self, name: str, extent: Extent) -> Buffer:
        """Room for so many numbers of each path."""
        self.extents[f"{name}.size"] = extent
        return self.builder.array(name, F64, Space.OWN, self.builder.length(f"{name}.size"))

    def places(self, buffer: Buffer, index: Value, type: Type) -> list[Value]:
        parts = self.parts(type)
        own = [index * parts + part if parts > 1 else index for part in range(parts)]
        return own if buffer.role is Role.LANE_STATE else [each * self.paths + self.place for each in own]

    def store(self, buffer: Buffer, index: Value, value: Value) -> None:
        convert = self.builder.convert
        places = self.places(buffer, index, value.type)
        if value.type.is_real:
            parts = [value] if self.parts(value.type) == 1 else []
            while len(parts) < self.parts(value.type):
                parts.append(convert(value, F32))
                value = ops.SELECT(ops.FINITE(parts[-1]), value - convert(parts[-1], F64), 0.0)
        elif self.parts(value.type) == 1:
            parts = [convert(convert(value, INT), self.wide)]
        else:
            parts = halves(self.builder, value, self.wide)
        for place, part in zip(places, parts):
            self.builder.store(buffer, place, part)

    def load(self, buffer: Buffer, index: Value, type: Type) -> Value:
        convert = self.builder.convert
        stored = type if type.is_real and self.parts(type) == 1 else self.wide
        parts = [ops.LOAD(buffer, place, type=stored) for place in self.places(buffer, index, type)]
        if type.is_real:
            return sum((convert(part, type) for part in parts[1:]), convert(parts[0], type))
        whole = convert(parts[0], INT)
        if len(parts) > 1:
            whole = whole << HALF_BITS | convert(parts[1], INT)
        return ops.NE(whole, constant(0, INT)) if type is BOOL else convert(whole, type)
