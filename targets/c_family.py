"""IR to the body of a kernel in a C-like language. A `Dialect` holds all that differs between them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from textwrap import indent

from ..ir import ops
from ..ir.dataflow import varying
from ..ir.nodes import (
    BATCHES,
    BOOL,
    DERIVATIVE,
    F32,
    F64,
    INT,
    STORED,
    TRUE,
    WORD,
    Block,
    Buffer,
    Constant,
    Function,
    If,
    Instruction,
    Loop,
    Space,
    Type,
    Value,
    instructions,
    walk,
)
from ..ir.philox import ROUNDS
from ..ir.site import Marks, Site
from .layout import Kernel, Layout, local_buffers

THREADS = 128  # in a work-group: the most that every Vulkan device allows
# A thread keeps a buffer to itself, in registers or local memory, up to these sizes.
_PRIVATE_BYTES = 1024
_FEW_VALUES = 32  # so many fit in a thread's registers with ease
FIXED_INPUTS = 1024  # the first ones, which a CUDA kernel with more than a few reads from constant memory
_PRIVATE_SUMS = {True: 4096, False: 256}  # by whether the others need atomics, whose order is not fixed


Spellings = dict[str | tuple[str, Type], str]

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
INFIX |= {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>"}
COMMON: Spellings = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in INFIX.items()},
    **{name: name for name in ("path_low", "path_high")},
    "point": "(path_low >> 8u) | (path_high << 24u)",
    # As arguments, these need no registers. A compiler that had to derive them would do so in every trip.
    ("round_key", INT): "key{0}",
    ("min", INT): "min({0}, {1})",
    ("max", INT): "max({0}, {1})",
    "neg": "-{0}",
    "not": "!{0}",
    "select": "{0} ? {1} : {2}",
    "quotient": "{0} / max({1}, 1u)",
}


@dataclass(frozen=True)
class Dialect:
    """`spellings` maps an op's name, or its name and its last operand's type, to a format of its operands.

    The other formats take `type`, `name`, `value` and the like by name.
    """

    frame: str  # the file that the body goes into
    types: Mapping[Type, str]
    spellings: Mapping[str | tuple[str, Type], str]
    suffixes: Mapping[Type, str] = field(default_factory=lambda: {F32: "f", WORD: "u"})
    constant: str = "const {type} {name} = {value};"
    variable: str = "{type} {name} = {value};"
    array: str = "{type} {name}[{size}];"
    sum_array: str = "{type} {name}[{size}];"
    argument: str = "unsigned {name}"  # a word of the launch
    cast: str = "({type})({value})"
    scratch_load: str = "SCRATCH({type}, {name}, {index})"
    scratch_store: str = "SCRATCH({type}, {name}, {index}) = {value};"
    fail: str = "FAIL({number});"

    def native_ops(self, fp64: bool) -> frozenset[tuple[str, Type]]:
        return frozenset(key for key in self.spellings if isinstance(key, tuple) and (fp64 or key[1] is not F64))


def emit_kernel(function: Function, layout: Layout, dialect: Dialect, real: Type, wide: Type, atomics: bool) -> Kernel:
    """Sums and outputs have type `wide`. Without `atomics`, a thread's scratch memory starts with its own sums."""
    body = _Body(function, layout, dialect, real, wide, atomics)
    pieces = {
        name: indent("\n".join(getattr(body, name)), "  ")
        for name in ("sums", "prologue", "open_sums", "lines", "close_sums")
    }
    source = Template(files(__package__).joinpath(dialect.frame).read_text(encoding="utf-8")).substitute(
        pieces,
        real=dialect.types[real],
        wide=dialect.types[wide],
        fp64=int(wide is F64),
        atomics=int(atomics),
        threads=THREADS,
        batches=BATCHES,
        row_size=body.output_size,
        residents=_residents(function, real) if body.scratch else "",
        keys=", ".join(dialect.argument.format(name=f"key{number}") for number in range(2 * ROUNDS)),
        literals=", ".join(body.literals) or "0",
        fixed_inputs=FIXED_INPUTS,
        scratch_bytes=body.scratch_end,
    )
    types = frozenset(body.input_types)
    return Kernel(
        function,
        layout,
        source,
        THREADS,
        body.checks,
        body.scratch,
        types,
        wide,
        atomics,
        body.is_crowded,
        body.marks.sites,
    )


def _scalars(function: Function) -> int:
    return sum(not isinstance(each, Buffer) for each in function.parameters)


def _residents(function: Function, real: Type) -> str:
    """Scratch memory is slow, so a kernel that has little state gives up registers for more work-groups at once."""
    carried = max((len(each.carried) for each in walk(function.body) if isinstance(each, Loop)), default=0)
    return "" if _scalars(function) + carried > _FEW_VALUES else ", 8" if real is F32 else ", 5"


def _size_of(parameter: Value) -> float:
    return (parameter.static_size or math.inf) if isinstance(parameter, Buffer) else 0


def _reads_fixed_input(instruction: Instruction) -> bool:
    if instruction.op is not ops.LOAD or instruction.buffer.space is not Space.INPUT:
        return False
    return instruction.buffer.static_size == 1 and isinstance(instruction.operands[1], Constant)


class _Body:
    """The pieces that a kernel's frame is filled with. No name or text from the payoff appears in them."""

    def __init__(
        self, function: Function, layout: Layout, dialect: Dialect, real: Type, wide: Type, atomics: bool
    ) -> None:
        self.layout, self.dialect, self.real, self.wide, self.atomics = layout, dialect, real, wide, atomics
        self.names: dict[Value, str] = {}
        self.literals: dict[str, int] = {}
        self.checks: list[Instruction] = []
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
        self.indent, self.marks = "", Marks("//")
        self.varying = varying(function)
        self.is_crowded = atomics and _scalars(function) > _FEW_VALUES
        self.output_size = function.output_size
        # The smallest sums are the first to be kept by each thread, where their order is fixed.
        for parameter in sorted(function.parameters, key=_size_of):
            self.declare_parameter(parameter)
        for buffer in local_buffers(instructions(function.body)):
            self.declare_memory(
                buffer, self.lines, dialect.array, (buffer.static_size or math.inf) * buffer.type.size <= _PRIVATE_BYTES
            )
        # What a path reads first from a fixed place in the inputs, its thread can read once.
        early = [each for each in function.body if isinstance(each, Instruction) and _reads_fixed_input(each)]
        self.lines, lines = self.prologue, self.lines
        self.emit_block(list(early))
        self.mark(None)
        self.lines = lines
        self.emit_block([each for each in function.body if each not in early])
        self.mark(None)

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
        if self.is_crowded and type.is_real and isinstance(position, int) and position < FIXED_INPUTS:
            return f"fixed_{type.value}[{position}]"
        if type is WORD or type is F64:
            return f"inputs_wide[{position}]"
        return f"inputs_i32[{position}] != 0" if type is BOOL else f"inputs_{type.value}[{position}]"

    def declare_parameter(self, parameter: Value) -> None:
        place, name, constant = self.layout.places[parameter.name], self.name(parameter), self.dialect.constant
        if not isinstance(parameter, Buffer):
            self.prologue.append(
                self.declaration(constant, parameter.type, name, self.input(place.position, parameter.type))
            )
            return
        offset = self.input(place.position, INT) if place.indirect else place.position
        size = _size_of(parameter)
        if parameter.space is not Space.SUM or size + sum(map(_size_of, self.private)) > _PRIVATE_SUMS[self.atomics]:
            self.scatters |= {parameter} if parameter.space is Space.SUM else set()
            self.prologue.append(self.declaration(constant, INT, name, offset))
            return
        self.declare_memory(parameter, self.sums, self.dialect.sum_array, private=True)
        each = f"for ({self.declaration(self.dialect.variable, INT, 'i', 0)} i < {size}; i++)"
        self.open_sums.append(f"{each} {{ {name}[i] = {self.cast('0', self.element_type(parameter))}; }}")
        self.close_sums.append(f"{each} {{ STAGE({offset} + i, {self.cast(f'{name}[i]', self.wide)}); }}")

    def element_type(self, buffer: Buffer) -> Type:
        if buffer.space is Space.LOCAL:
            return buffer.type
        # Short runs of derivatives are summed in the path's precision; the squares of values need more.
        return self.real if buffer.space is Space.SUM and buffer.name.startswith(DERIVATIVE) else self.wide

    def declare_memory(self, buffer: Buffer, lines: list[str], form: str, private: bool) -> None:
        name, type = self.name(buffer), self.element_type(buffer)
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
            return f"{name}[{index}]"
        if buffer.space in (Space.OUTPUT, Space.OWN):
            return f"outputs[output_row + {name} + {index}]"
        return f"READ_ONCE({self.place(buffer, index)})" if self.is_streamed(buffer) else self.place(buffer, index)

    def place(self, buffer: Buffer, index: str) -> str:
        type = self.dialect.types[self.element_type(buffer)]
        return self.dialect.scratch_load.format(type=type, name=self.name(buffer), index=index)

    def is_streamed(self, buffer: Buffer) -> bool:
        return self.atomics and buffer.name.endswith(STORED) and buffer.type.is_real

    def write(self, buffer: Buffer, index: str, value: str) -> str:
        if buffer in self.private or buffer.space in (Space.OUTPUT, Space.OWN):
            return f"{self.read(buffer, index)} = {value};"
        type = self.dialect.types[self.element_type(buffer)]
        if self.is_streamed(buffer):
            return f"WRITE_ONCE({self.place(buffer, index)}, {value});"
        return self.dialect.scratch_store.format(type=type, name=self.name(buffer), index=index, value=value)

    def add(self, line: str) -> None:
        self.lines.append(self.indent + line)

    def mark(self, site: Site | None) -> None:
        self.lines += [self.indent + line for line in self.marks.before(site)]

    def declare(self, form: str, value: Value, text: str) -> None:
        self.add(self.declaration(form, value.type, self.name(value), text))

    def emit_nested(self, site: Site | None, block: Block, assignments: Iterable[tuple[Value, Value]]) -> None:
        self.indent += "  "
        self.emit_block(block)
        self.mark(site)
        for target, source in assignments:
            self.add(f"{self.name(target)} = {self.name(source)};")
        self.indent = self.indent[:-2]

    def emit_block(self, block: Block) -> None:
        for statement in block:
            self.mark(statement.site)
            if isinstance(statement, Instruction):
                self.emit_instruction(statement)
            elif isinstance(statement, If):
                self.emit_if(statement)
            else:
                self.emit_loop(statement)

    def emit_if(self, statement: If) -> None:
        for merge in statement.merges:
            self.declare(self.dialect.variable, merge.result, self.cast("0", merge.result.type))
        self.add(f"if ({self.name(statement.condition)}) {{")
        self.emit_nested(statement.site, statement.then, ((merge.result, merge.then) for merge in statement.merges))
        if statement.otherwise or statement.merges:
            self.add("} else {")
            self.emit_nested(
                statement.site, statement.otherwise, ((merge.result, merge.otherwise) for merge in statement.merges)
            )
        self.add("}")

    def emit_loop(self, loop: Loop) -> None:
        index, count, variable = self.name(loop.index), self.name(loop.count), self.dialect.variable
        for carried in loop.carried:
            self.declare(variable, carried.result, self.name(carried.initial))
        if loop.descending:
            self.add(
                f"for ({self.declaration(variable, INT, index, f'max({count}, 0) - 1')} {index} >= 0; {index}--) {{"
            )
        else:
            self.add(f"for ({self.declaration(variable, INT, index, 0)} {index} < {count}; {index}++) {{")
        self.indent += "  "
        for carried in loop.carried:
            self.declare(self.dialect.constant, carried.parameter, self.name(carried.result))
        self.indent = self.indent[:-2]
        self.emit_nested(loop.site, loop.body, ((carried.result, carried.next) for carried in loop.carried))
        if loop.proceed is not TRUE:
            self.add(f"  if (!{self.name(loop.proceed)}) {{ break; }}")
        self.add("}")

    def emit_instruction(self, instruction: Instruction) -> None:
        op, result = instruction.op, instruction.result
        operands = [self.name(operand) for operand in instruction.operands]
        if op is ops.CHECK:
            self.add(f"if (!{operands[0]}) {{ {self.dialect.fail.format(number=len(self.checks))} }}")
            self.checks.append(instruction)
        elif result is None:
            buffer, (name, index, value) = instruction.buffer, operands
            if buffer in self.scatters:
                together = (
                    self.atomics
                    and self.element_type(buffer) is self.real
                    and instruction.operands[1] not in self.varying
                )
                self.add(f"SCATTER{'_TOGETHER' * together}({name} + {index}, {value});")
                return
            type = self.element_type(buffer)
            value = value if instruction.operands[2].type is type else self.cast(value, type)
            self.add(self.write(buffer, index, f"{self.read(buffer, index)} + {value}" if op is ops.ADD_AT else value))
        elif op is not ops.ALLOCATE:
            self.declare(self.dialect.constant, result, self.expression(instruction, result.type, operands))

    def expression(self, instruction: Instruction, type: Type, operands: list[str]) -> str:
        op, spellings = instruction.op, self.dialect.spellings
        if op is ops.CONVERT:
            return self.cast(operands[0], type)
        if op is ops.LOAD:
            if instruction.buffer.space is Space.INPUT:
                return self.input(f"{'2 * ' * (type is WORD)}{operands[0]} + {operands[1]}", type)
            return self.read(instruction.buffer, operands[1])
        typed = spellings.get((op.name, instruction.operands[-1].type)) if operands else None
        return (typed or spellings[op.name]).format(*operands)
