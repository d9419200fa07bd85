"""Where a GPU kernel keeps its constants, inputs, arrays and sums, and how it reads and writes them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container
from itertools import accumulate

from ...ir import ops
from ...ir.dataflow import varying
from ...ir.nodes import (
    BOOL,
    F64,
    INT,
    WORD,
    Buffer,
    Constant,
    Function,
    Instruction,
    Loop,
    Role,
    Space,
    Type,
    Value,
    instructions,
    local_buffers,
    walk,
)
from ..layout import Layout
from .dialect import Dialect

# A thread keeps a buffer to itself, in registers or local memory, up to these sizes.
_PRIVATE_BYTES = 1024
FEW_VALUES = 32  # so many fit in a thread's registers with ease
FIXED_INPUTS = 1024  # the first ones, which a CUDA kernel with more than a few reads from constant memory
_FEWEST_CACHED_LOADS = 8
_PRIVATE_SUMS = {True: 4096, False: 256}  # by whether the others need atomics, whose order is not fixed


def scalar_count(function: Function) -> int:
    return sum(not isinstance(each, Buffer) for each in function.parameters)


def _size_of(parameter: Value) -> float:
    return (parameter.static_size or math.inf) if isinstance(parameter, Buffer) else 0


def _kept_by_thread(buffers: list[Buffer], room: int) -> set[Buffer]:
    """The smallest of the local arrays, as far as there is room."""
    small = sorted((each for each in buffers if _size_of(each) * each.type.size <= _PRIVATE_BYTES), key=_size_of)
    ends = accumulate(_size_of(each) * max(each.type.size, 4) for each in small)
    return {each for each, end in zip(small, ends) if end <= room}


def _summed_by_warp(function: Function, changing: Container[object]) -> set[Buffer]:
    """The Greeks by arrays that no thread should keep: they are large, or a warp can add up its terms first."""
    adds = [each for each in instructions(function.body) if each.op in ops.WRITES and each.buffer.is_spread]
    small = {
        each.buffer for each in adds if each.operands[1] in changing and _size_of(each.buffer) <= _PRIVATE_SUMS[False]
    }
    return {each.buffer for each in adds} - small


def _worth_caching(
    function: Function, changing: Container[object], real: Type, room: int
) -> tuple[dict[Buffer, int], int]:
    """Places in shared memory for the matrices of blocked products, and their bytes in all.

    From there a warp reads them twice as fast, and no path's arrays push them out.
    """
    loads = Counter(
        each.buffer
        for loop in walk(function.body)
        if isinstance(loop, Loop)
        for each in loop.body
        if isinstance(each, Instruction) and each.op is ops.LOAD and each.buffer.space is Space.INPUT
        if each.result and each.result.type is real and each.operands[1] not in changing
    )
    offsets: dict[Buffer, int] = {}
    end = 0
    for buffer, count in loads.most_common():
        if count >= _FEWEST_CACHED_LOADS and (end + _size_of(buffer)) * real.size <= room:
            offsets[buffer] = end
            end += -(-(buffer.static_size or 0) // 4) * 4
    return offsets, end * real.size


class Storage:
    """The pieces that a kernel's frame is filled with, starting with its declarations."""

    def __init__(
        self, function: Function, layout: Layout, dialect: Dialect, real: Type, wide: Type, atomics: bool
    ) -> None:
        self.layout = layout
        self.dialect = dialect
        self.real = real
        self.wide = wide
        self.atomics = atomics
        self.names: dict[Value, str] = {}
        self.literals: dict[str, int] = {}
        self.scratch: list[tuple[Buffer, int]] = []
        self.scratch_end = "0" if atomics else "SUM_BYTES"
        self.private: set[Buffer] = set()
        self.input_types: set[Type] = set()
        self.scatters: set[Buffer] = set()
        self.sums: list[str] = []  # the declarations of a thread's sums
        self.prologue: list[str] = []  # once for a thread
        self.open_sums: list[str] = []  # before a thread's run of paths
        self.close_sums: list[str] = []  # after it
        self.lines: list[str] = []  # for each path
        self.is_crowded = atomics and scalar_count(function) > FEW_VALUES
        self.varying = varying(function)
        self.cached, self.cached_bytes = _worth_caching(function, self.varying, real, dialect.cache_bytes * atomics)
        self.by_warp = _summed_by_warp(function, self.varying) if atomics else set()
        # The smallest sums are the first to be kept by each thread, where their order is fixed.
        for parameter in sorted(function.parameters, key=_size_of):
            self.declare_parameter(parameter)
        buffers = list(local_buffers(function.body))
        private = _kept_by_thread(buffers, dialect.private_bytes)
        for buffer in buffers:
            self.declare_memory(buffer, self.lines, dialect.array, buffer in private)

    def name(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return self.names.setdefault(value, f"v{len(self.names)}")
        number = value.number
        if value.type is BOOL:
            return str(number).lower()
        if value.type.is_real and not math.isfinite(number):
            return self.cast(
                "NOT_A_NUMBER" if math.isnan(number) else "INFINITE" if number > 0 else "-INFINITE", value.type
            )
        text = "-2147483647 - 1" if value.type is INT and number == -(2**31) else repr(number)
        text += self.dialect.suffixes.get(value.type, "")
        if (
            self.atomics
            and value.type is F64
            and number.as_integer_ratio()[0].bit_length() > 21
            and len(self.literals) < FIXED_INPUTS
        ):
            return f"LITERAL({self.literals.setdefault(text, len(self.literals))}, ({text}))"
        return f"({text})" if text.startswith("-") else text

    def cast(self, text: str, type: Type) -> str:
        return self.dialect.cast.format(type=self.dialect.types[type], value=text)

    def declaration(self, form: str, type: Type, name: str, value: object) -> str:
        return form.format(type=self.dialect.types[type], name=name, value=value, size=value)

    def input(self, position: object, type: Type) -> str:
        # Words are the halves of the fp64 inputs.
        self.input_types.add(F64 if type is WORD else INT if type is BOOL else type)
        if type is BOOL:
            return f"{self.input(position, INT)} != 0"
        if self.is_crowded and type is not WORD and isinstance(position, int) and position < FIXED_INPUTS:
            return f"fixed_{type.value}[{position}]"
        return f"inputs_wide[{position}]" if type is WORD or type is F64 else f"inputs_{type.value}[{position}]"

    def declare_parameter(self, parameter: Value) -> None:
        place = self.layout.places[parameter.name]
        name = self.name(parameter)
        constant = self.dialect.constant
        if not isinstance(parameter, Buffer):
            self.prologue.append(
                self.declaration(constant, parameter.type, name, self.input(place.position, parameter.type))
            )
            return
        offset = self.input(place.position, INT) if place.indirect else place.position
        size = _size_of(parameter)
        if (
            parameter.space is not Space.SUM
            or parameter in self.by_warp
            or size + sum(map(_size_of, self.private)) > _PRIVATE_SUMS[self.atomics]
        ):
            self.scatters |= {parameter} if parameter.space is Space.SUM else set()
            self.prologue.append(self.declaration(constant, INT, name, offset))
            if parameter in self.cached:
                self.prologue.append(
                    f"CACHE({name}_cached, {self.cached[parameter]}, {size}, {self.input(f'{name} + i', self.real)});"
                )
            return
        self.declare_memory(parameter, self.sums, self.dialect.sum_array, private=True)
        count = str(size)
        if parameter.role is Role.PARTIAL:
            count = f"{name}_slots"
            rest = f"{self.cast(self.dialect.slots, INT)} - {offset}"
            self.prologue.append(self.declaration(constant, INT, count, rest))
        each = f"for ({self.declaration(self.dialect.variable, INT, 'i', 0)} i < {count}; i++)"
        self.open_sums.append(f"{each} {{ {name}[i] = {self.cast('0', self.element_type(parameter))}; }}")
        self.close_sums.append(f"{each} {{ STAGE({offset} + i, {self.cast(f'{name}[i]', self.wide)}); }}")

    def element_type(self, buffer: Buffer) -> Type:
        if buffer.space is Space.LOCAL:
            return buffer.type
        # Short runs of derivatives are summed in the path's precision; the squares of values need more.
        return self.real if buffer.space is Space.SUM and buffer.role is Role.DERIVATIVE else self.wide

    def declare_memory(self, buffer: Buffer, lines: list[str], form: str, private: bool) -> None:
        name = self.name(buffer)
        type = self.element_type(buffer)
        if private:
            self.private.add(buffer)
            lines.append(self.declaration(form, type, name, buffer.static_size))
            return
        size = max(type.size, 4)
        self.scratch.append((buffer, size))
        self.prologue.append(self.declaration(self.dialect.constant, INT, name, self.scratch_end))
        self.scratch_end = f"{name} + ({self.name(buffer.length)} * {buffer.width * size} + 63) / 64 * 64"

    def read(self, buffer: Buffer, index: str) -> str:
        name = self.name(buffer)
        if buffer in self.private:
            last = (buffer.static_size or 1) - 1
            return f"{name}[{index if index.isdigit() else self.dialect.array_index.format(index=index, last=last)}]"
        if buffer.space in (Space.OUTPUT, Space.OWN):
            return f"outputs[output_row + {name} + {index}]"
        return f"READ_ONCE({self.place(buffer, index)})" if self.is_streamed(buffer) else self.place(buffer, index)

    def place(self, buffer: Buffer, index: str) -> str:
        type = self.dialect.types[self.element_type(buffer)]
        return self.dialect.scratch_load.format(type=type, name=self.name(buffer), index=index)

    def is_streamed(self, buffer: Buffer) -> bool:
        return self.atomics and buffer.role is Role.TAPE and buffer.type.is_real

    def write(self, buffer: Buffer, index: str, value: str) -> str:
        if buffer in self.private or buffer.space in (Space.OUTPUT, Space.OWN):
            return f"{self.read(buffer, index)} = {value};"
        type = self.dialect.types[self.element_type(buffer)]
        if self.is_streamed(buffer):
            return f"WRITE_ONCE({self.place(buffer, index)}, {value});"
        return self.dialect.scratch_store.format(type=type, name=self.name(buffer), index=index, value=value)
