"""IR to the body of a kernel in a C-like language. A `Dialect` holds all that differs between them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..ir import ops
from ..ir.nodes import (
    BOOL,
    DERIVATIVE,
    F32,
    F64,
    INT,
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
)
from .layout import Layout, local_buffers

# A thread keeps a buffer to itself, in registers or local memory, up to these sizes.
_PRIVATE_BYTES = 1024
_PRIVATE_SUMS = 4096


@dataclass(frozen=True)
class Dialect:
    """`spellings` maps an op's name, or its name and its last operand's type, to a format of its operands."""

    types: Mapping[Type, str]
    spellings: Mapping[str | tuple[str, Type], str]


def _size_of(parameter: Value) -> float:
    return (parameter.static_size or math.inf) if isinstance(parameter, Buffer) else 0


def _is_derivative(sums: Buffer) -> bool:
    return sums.name.startswith(DERIVATIVE)


class Body:
    """The pieces that a kernel's frame is filled with. No name or text from the payoff appears in them.

    The frame supplies `inputs_TYPE`, and the macros SCRATCH, SCATTER, SCATTER_WIDE, STAGE, OUTPUT and FAIL.
    """

    def __init__(self, function: Function, layout: Layout, dialect: Dialect, real: Type) -> None:
        self.layout, self.dialect, self.real = layout, dialect, real
        self.names: dict[Value, str] = {}
        self.checks: list[Instruction] = []
        self.scratch: list[tuple[Buffer, int]] = []
        self.private: set[Buffer] = set()
        self.input_types: set[Type] = set()
        self.scatters = False
        self.prologue: list[str] = []  # once for a thread
        self.open_sums: list[str] = []  # before a thread's run of paths
        self.close_sums: list[str] = []  # after it
        self.lines: list[str] = []  # for each path
        self.indent = ""
        self.output_size = sum(buffer.static_size or 0 for buffer in function.buffers(Space.OUTPUT))
        # The smallest sums are the first to be kept by each thread, where their order is fixed.
        for parameter in sorted(function.parameters, key=_size_of):
            self.declare_parameter(parameter)
        self.declare_locals(local_buffers(instructions(function.body)))
        self.emit_block(function.body)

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
        text += {F32: "f", WORD: "u"}.get(value.type, "")
        return f"({text})" if text.startswith("-") else text

    def cast(self, text: str, type: Type) -> str:
        return f"({self.dialect.types[type]})({text})"

    def input(self, position: object, type: Type) -> str:
        self.input_types.add(type if type.is_real else INT)
        return (
            f"inputs_{type.value}[{position}]" if type.is_real else f"inputs_i32[{position}]" + " != 0" * (type is BOOL)
        )

    def declare_parameter(self, parameter: Value) -> None:
        place, name = self.layout.places[parameter.name], self.name(parameter)
        if not isinstance(parameter, Buffer):
            self.prologue.append(
                f"const {self.dialect.types[parameter.type]} {name} = {self.input(place.position, parameter.type)};"
            )
            return
        size = parameter.static_size
        taken = sum(buffer.static_size or 0 for buffer in self.private)
        if parameter.space is Space.SUM and size is not None and taken + size <= _PRIVATE_SUMS:
            # Short runs of derivatives are summed in the path's precision; the squares of values need more.
            type = self.dialect.types[self.real if _is_derivative(parameter) else F64]
            self.private.add(parameter)
            self.open_sums += [f"{type} {name}[{size}];", f"for (int i = 0; i < {size}; i++) {name}[i] = 0;"]
            self.close_sums.append(f"for (int i = 0; i < {size}; i++) STAGE({place.position} + i, {name}[i]);")
        else:
            self.scatters |= parameter.space is Space.SUM
            self.prologue.append(
                f"const int {name} = {self.input(place.position, INT) if place.indirect else place.position};"
            )

    def declare_locals(self, buffers: Iterable[Buffer]) -> None:
        free = "0"
        for buffer in buffers:
            name, size = self.name(buffer), buffer.static_size
            if size is not None and size * buffer.type.size <= _PRIVATE_BYTES:
                self.private.add(buffer)
                self.lines.append(f"{self.dialect.types[buffer.type]} {name}[{max(size, 1)}];")
            else:
                self.scratch.append((buffer, buffer.type.size))
                self.prologue.append(f"const int {name} = {free};")
                free = f"{name} + ({self.name(buffer.length)} * {buffer.width * buffer.type.size} + 63) / 64 * 64"

    def add(self, line: str) -> None:
        self.lines.append(self.indent + line)

    def declare(self, value: Value, text: str | None = None, qualifier: str = "") -> None:
        self.add(f"{qualifier}{self.dialect.types[value.type]} {self.name(value)}" + (f" = {text};" if text else ";"))

    def emit_nested(self, block: Block, assignments: Iterable[tuple[Value, Value]]) -> None:
        self.indent += "  "
        self.emit_block(block)
        for target, source in assignments:
            self.add(f"{self.name(target)} = {self.name(source)};")
        self.indent = self.indent[:-2]

    def emit_block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Instruction):
                self.emit_instruction(statement)
            elif isinstance(statement, If):
                self.emit_if(statement)
            else:
                self.emit_loop(statement)

    def emit_if(self, statement: If) -> None:
        for merge in statement.merges:
            self.declare(merge.result)
        self.add(f"if ({self.name(statement.condition)}) {{")
        self.emit_nested(statement.then, ((merge.result, merge.then) for merge in statement.merges))
        if statement.otherwise or statement.merges:
            self.add("} else {")
            self.emit_nested(statement.otherwise, ((merge.result, merge.otherwise) for merge in statement.merges))
        self.add("}")

    def emit_loop(self, loop: Loop) -> None:
        index, count = self.name(loop.index), self.name(loop.count)
        for carried in loop.carried:
            self.declare(carried.result, self.name(carried.initial))
        if loop.descending:
            self.add(f"for (int {index} = max({count}, 0) - 1; {index} >= 0; {index}--) {{")
        else:
            self.add(f"for (int {index} = 0; {index} < {count}; {index}++) {{")
        self.indent += "  "
        for carried in loop.carried:
            self.declare(carried.parameter, self.name(carried.result), "const ")
        self.indent = self.indent[:-2]
        self.emit_nested(loop.body, ((carried.result, carried.next) for carried in loop.carried))
        if loop.proceed is not TRUE:
            self.add(f"  if (!{self.name(loop.proceed)}) break;")
        self.add("}")

    def element(self, buffer: Buffer, index: str) -> str:
        name = self.name(buffer)
        if buffer in self.private:
            return f"{name}[{index}]"
        if buffer.space is Space.LOCAL:
            return f"SCRATCH({self.dialect.types[buffer.type]}, {name}, {index})"
        return f"OUTPUT({self.output_size}, {name} + {index})"

    def emit_instruction(self, instruction: Instruction) -> None:
        op, result = instruction.op, instruction.result
        operands = [self.name(operand) for operand in instruction.operands]
        if op is ops.CHECK:
            self.add(f"if (!{operands[0]}) FAIL({len(self.checks)});")
            self.checks.append(instruction)
        elif result is None:
            buffer = instruction.buffer
            if buffer.space is Space.SUM and buffer not in self.private:
                macro = "SCATTER" if _is_derivative(buffer) else "SCATTER_WIDE"
                self.add(f"{macro}({operands[0]} + {operands[1]}, {operands[2]});")
            else:
                self.add(f"{self.element(buffer, operands[1])} {'=' if op is ops.STORE else '+='} {operands[2]};")
        elif op is not ops.ALLOCATE:
            self.declare(result, self.expression(instruction, result.type, operands), "const ")

    def expression(self, instruction: Instruction, type: Type, operands: list[str]) -> str:
        op, spellings = instruction.op, self.dialect.spellings
        if op is ops.CONVERT:
            return self.cast(operands[0], type)
        if op is ops.LOAD:
            if instruction.buffer.space is Space.INPUT:
                return self.input(" + ".join(operands), type)
            return self.element(instruction.buffer, operands[1])
        typed = spellings.get((op.name, instruction.operands[-1].type)) if operands else None
        return (typed or spellings[op.name]).format(*operands)
