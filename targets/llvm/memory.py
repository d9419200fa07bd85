"""Loads and writes on a CPU. Local buffers and sums hold [element, lane], so no two paths share an address."""

from __future__ import annotations

from itertools import permutations

from ...ir import ops
from ...ir.nodes import BATCHES, F64, INT, Buffer, Function, Instruction, Role, Space, Value, local_buffers
from ...ir.op import match
from ..layout import CACHE_LINE, Layout, arena_of, split_constant
from .values import Mask, Registers, Values

_ARENAS = {Space.INPUT: "%inputs", Space.SUM: "%accumulators", Space.OUTPUT: "%outputs"}


class Memory:
    def __init__(self, values: Values, function: Function, layout: Layout) -> None:
        """Emits the loads of the scalar parameters, and the address of every buffer."""
        self.values = values
        self.assign = values.assign
        self.vector = values.vector
        self.addresses: dict[Value, str] = {}
        self.scratch: list[tuple[Buffer, int]] = []
        self.output_size = function.output_size
        for parameter in function.parameters:
            place = layout.places[parameter.name]
            if not isinstance(parameter, Buffer):
                values.define(parameter, [values.scalar.convert(self.input(place.position), F64, parameter.type)])
                continue
            offset = (
                self.assign(f"fptosi double {self.input(place.position)} to i64") if place.indirect else place.position
            )
            unit = f"[{values.width} x double]" if parameter.space is Space.SUM else "double"
            self.addresses[parameter] = self.assign(
                f"getelementptr {unit}, ptr {_ARENAS[arena_of(parameter)]}, i64 {offset}"
            )
        self.shares = {
            each: self.assign(f"udiv i64 {self.widen(values.one(each.length))}, %end")
            for each in function.buffers(Space.OWN)
            if each.role is Role.LANE_STATE
        }
        free = "%locals"
        for buffer in local_buffers(function.body):
            size = self.element_bytes(buffer) * (values.width if buffer in values.varying else 1)
            self.scratch.append((buffer, size))
            self.addresses[buffer] = free
            total = self.assign(f"mul i64 {self.widen(values.one(buffer.length))}, {size * buffer.width}")
            aligned = self.assign(f"and i64 {self.assign(f'add i64 {total}, 63')}, -64")
            free = self.assign(f"getelementptr i8, ptr {free}, i64 {aligned}")

    def input(self, position: int) -> str:
        return self.assign(f"load double, ptr {self.assign(f'getelementptr double, ptr %inputs, i64 {position}')}")

    def widen(self, index: str) -> str:
        return self.assign(f"sext i32 {index} to i64")

    def element(self, buffer: Buffer) -> str:
        """The LLVM type that a buffer's elements have in memory."""
        if buffer.space is not Space.LOCAL:
            return "double"
        element = self.values.packing_of(buffer).elements[buffer.type]
        return "i8" if element == "i1" else element

    def element_bytes(self, buffer: Buffer) -> int:
        return {"i8": 1, "i32": 4, "float": 4}.get(self.element(buffer), 8)

    def has_lanes(self, buffer: Buffer) -> bool:
        if buffer.space is Space.LOCAL:
            return buffer in self.values.varying
        return buffer.space is Space.SUM or buffer.role is Role.LANE_STATE

    def start_of(self, buffer: Buffer) -> str:
        """The address from which these paths' indexes count."""
        base = self.addresses[buffer]
        if buffer.role is Role.STATE:
            return self.assign(f"getelementptr double, ptr {base}, i64 {self.state_shift()}")
        if buffer.role is Role.LANE_STATE:
            share = self.shares[buffer]
            before = self.assign(f"mul i64 {self.assign(f'add i64 %position, {self.state_shift()}')}, {share}")
            return self.assign(f"getelementptr double, ptr {base}, i64 {before}")
        return base

    def scalar_address(self, buffer: Buffer, index: Value) -> str:
        unit = f"[{self.values.width} x {self.element(buffer)}]" if self.has_lanes(buffer) else self.element(buffer)
        base, offset = split_constant(index)  # apart, so that the constant goes into the instruction
        start = self.assign(
            f"getelementptr {unit}, ptr {self.start_of(buffer)}, i64 {self.widen(self.values.one(base))}"
        )
        return self.assign(f"getelementptr {unit}, ptr {start}, i64 {offset}") if offset else start

    def state_shift(self) -> str:
        """Moves these paths' state beside that of their task's last round, so that a task reads it in order."""
        rounds, round = (self.assign(f"udiv i64 {each}, {BATCHES}") for each in ("%end", "%position"))
        task, within = self.assign(f"mul i64 %batch, {rounds}"), self.assign(f"mul i64 {round}, {self.values.width}")
        return self.assign(f"sub i64 {self.assign(f'add i64 {task}, {within}')}, %position")

    def beside_path(self, index: Value) -> list[Value] | None:
        """If an index is the path's number plus terms that all lanes share, those terms."""
        sources = (each.definition for each in match(index, ops.CONVERT))
        if any(isinstance(each, Instruction) and each.op is ops.PATH_LOW for each in sources):
            return []
        for shared, rest in permutations(match(index, ops.ADD), 2):
            if shared not in self.values.varying and (others := self.beside_path(rest)) is not None:
                return [shared, *others]
        return None

    def places(self, buffer: Buffer, index: Value, mask: Mask) -> tuple[Registers, bool]:
        """For each register its address, or a vector of addresses if the lanes are scattered."""
        values = self.values
        element = self.element(buffer)
        ints = self.vector.types[INT]
        if self.has_lanes(buffer) and index not in values.varying:
            row = self.scalar_address(buffer, index)
            if buffer.role is Role.LANE_STATE:
                self.prefetch(row, self.assign(f"mul i64 {self.shares[buffer]}, {values.width}"))
            lanes = self.vector.lanes
            return [
                self.assign(f"getelementptr {element}, ptr {row}, i64 {k * lanes}") for k in range(values.registers)
            ], False
        base = self.start_of(buffer)
        if buffer.role is Role.STATE and (terms := self.beside_path(index)) is not None:
            for offset in ("%position", *(self.widen(values.one(term)) for term in terms)):
                base = self.assign(f"getelementptr double, ptr {base}, i64 {offset}")
            self.prefetch(base, 2 * values.width)
            steps = range(0, values.width, self.vector.lanes)
            return [self.assign(f"getelementptr double, ptr {base}, i64 {step}") for step in steps], False
        addresses = []
        if buffer.space is Space.OUTPUT:
            base = self.assign(f"getelementptr [{self.output_size} x double], ptr {base}, i64 %row")
        indexes = values.blend(mask, ints, values.get(index, self.vector), ["zeroinitializer"] * values.registers)
        for register, offset in enumerate(indexes):
            if self.has_lanes(buffer):
                offset = self.assign(f"mul {ints} {offset}, splat (i32 {values.width})")
                offset = self.assign(f"add {ints} {offset}, {values.lane_numbers(register)}")
            elif buffer.space is Space.OUTPUT:
                row = self.assign(f"mul {ints} %lane{register}, splat (i32 {self.output_size})")
                offset = self.assign(f"add {ints} {offset}, {row}")
            addresses.append(self.assign(f"getelementptr {element}, ptr {base}, {ints} {offset}"))
        return addresses, True

    def prefetch(self, row: str, ahead: int | str) -> None:
        """Fetch what later paths will need here. A piece reads too many streams for the processor to follow them."""
        start = self.assign(f"getelementptr double, ptr {row}, i64 {ahead}")
        for offset in range(0, self.values.width, CACHE_LINE):
            line = self.assign(f"getelementptr double, ptr {start}, i64 {offset}")
            self.values.call("void", "llvm.prefetch.p0", ("ptr", line), ("i32", "0"), ("i32", "3"), ("i32", "1"))

    def read(self, element: str, address: str, scattered: bool, marks: str = "") -> str:
        kind = self.vector.of(element)
        vector = self.vector
        if not scattered:
            return self.assign(f"load {marks}{kind}, ptr {address}, align 1")
        name = f"llvm.masked.gather.{vector.suffix(element)}.{vector.suffix('p0')}"
        arguments = (vector.of("ptr"), address), ("i32", "1"), (vector.flags, "splat (i1 true)"), (kind, "poison")
        return self.values.call(kind, name, *arguments)

    def write(self, element: str, address: str, scattered: bool, value: str, flags: str = "splat (i1 true)") -> None:
        kind = self.vector.of(element)
        vector = self.vector
        if not scattered:
            self.values.add(f"store {kind} {value}, ptr {address}, align 1")
            return
        name = f"llvm.masked.scatter.{vector.suffix(element)}.{vector.suffix('p0')}"
        self.values.call("void", name, (kind, value), (vector.of("ptr"), address), ("i32", "1"), (vector.flags, flags))

    def load(self, instruction: Instruction, mask: Mask) -> Registers:
        buffer = instruction.buffer
        index = instruction.operands[1]
        result = instruction.result
        assert result
        packing = self.values.packing_of(result)
        element = self.element(buffer)
        if packing.lanes:
            addresses, scattered = self.places(buffer, index, mask)
            loaded = [self.read(element, address, scattered) for address in addresses]
        else:
            loaded = [self.assign(f"load {element}, ptr {self.scalar_address(buffer, index)}")]
        if buffer.space is not Space.LOCAL:
            return [packing.convert(each, F64, result.type) for each in loaded]
        return [
            self.assign(f"trunc {packing.of('i8')} {each} to {packing.flags}") if element == "i8" else each
            for each in loaded
        ]

    def store(self, instruction: Instruction, mask: Mask) -> None:
        values = self.values
        buffer = instruction.buffer
        _, index, value = instruction.operands
        packing = values.packing_of(buffer) if buffer.space is Space.LOCAL else self.vector
        element = self.element(buffer)
        adding = instruction.op is ops.ADD_AT
        new = values.get(value, packing)
        kind = packing.of(element)
        if buffer.space is not Space.LOCAL:
            new = [packing.convert(each, value.type, F64) for each in new]
        elif element == "i8":
            new = [self.assign(f"zext {packing.flags} {each} to {kind}") for each in new]
        if not packing.lanes:
            address = self.scalar_address(buffer, index)
            if adding:
                new = [self.assign(f"fadd {kind} {self.assign(f'load {kind}, ptr {address}')}, {new[0]}")]
            values.add(f"store {kind} {new[0]}, ptr {address}")
            return
        if buffer.space is not Space.LOCAL and buffer.role not in (Role.STATE, Role.LANE_STATE):
            # Lanes beyond the launch repeat a real path, and must not count.
            mask = values.narrow(mask, [f"%valid{register}" for register in range(values.registers)])
        addresses, scattered = self.places(buffer, index, mask)
        is_own = self.has_lanes(buffer) or buffer.role is Role.STATE  # so a lane that is left out can keep its element
        for register, (address, each) in enumerate(zip(addresses, new)):
            # Unless the load is volatile, LLVM makes a masked store of all this, which is slow on AMD.
            needed = adding or (mask and is_own)
            old = self.read(element, address, scattered, "volatile " * bool(mask)) if needed else ""
            if adding and mask and self.has_lanes(buffer):
                each = packing.select(mask[register], kind, each, packing.spread(element, "-0.0"))
            if adding:
                each = self.assign(f"fadd {kind} {old}, {each}")
            if mask is None or (adding and self.has_lanes(buffer)):
                self.write(element, address, scattered, each)
            elif is_own:
                self.write(element, address, scattered, packing.select(mask[register], kind, each, old))
            else:
                self.write(element, address, scattered, each, packing.to_flags(mask[register]))
