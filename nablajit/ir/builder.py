"""Appending statements to a block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from . import ops
from .nodes import (
    BOOL,
    F64,
    INT,
    TRUE,
    WORD,
    Block,
    Buffer,
    Carried,
    If,
    Instruction,
    Loop,
    Merge,
    Operand,
    Space,
    Statement,
    Type,
    Value,
    active_builder,
    constant,
)
from .op import OPS, Op
from .site import Fault, Site

FIXED_TYPES = {"b": BOOL, "i": INT, "w": WORD}

Arm: TypeAlias = Callable[[], Sequence[Value]]
# From the index and the carried values, to the next carried values and whether to proceed.
Trip: TypeAlias = Callable[[Value, list[Value]], tuple[Sequence[Value], Value]]


def as_value(operand: Operand, type: Type) -> Value:
    return operand if isinstance(operand, Value) else constant(operand, type)


class Builder:
    """Appends statements to `block`. Passes override how they are made.

    Each gets the builder's `site`, and each instruction its `continuous`.
    """

    def __init__(self) -> None:
        self.block: Block = []
        self.site: Site | None = None
        self.continuous = False

    def stand_in_for(self, statement: Statement | None) -> None:
        """Give what is appended from now on the site and attributes of a statement, or none."""
        self.site = statement.site if statement else None
        self.continuous = type(statement) is Instruction and statement.continuous

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Send ops, and arithmetic on values, to this builder."""
        token = active_builder.set(self)
        try:
            yield
        finally:
            active_builder.reset(token)

    @contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        """Append to another block for a while: a new one, unless it is given."""
        outer = self.block, self.site, self.continuous
        self.block = [] if block is None else block
        try:
            yield self.block
        finally:
            self.block, self.site, self.continuous = outer

    def emit(self, op: Op, *operands: Operand, type: Type | None = None) -> Value:
        """Apply an op that has a result. A Python number takes the type of the operands beside it."""
        signature = op.signature
        common = type or F64
        for letter, operand in zip(signature, operands):
            if letter in "rnzam" and isinstance(operand, Value):
                common = operand.type
                break
        values = tuple(
            [as_value(operand, FIXED_TYPES.get(letter, common)) for letter, operand in zip(signature, operands)]
        )
        letter = signature[-1]
        return self.make(op, values, (type or common) if letter == "?" else FIXED_TYPES.get(letter, common))

    def emit_named(self, name: str, *operands: Operand) -> Value:
        return self.emit(OPS[name], *operands)

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        """Append an instruction whose operands and type are settled."""
        instruction = Instruction(op, operands, None, self.site, None, self.continuous)
        instruction.result = result = Value(type, "", instruction)
        self.block.append(instruction)
        return result

    def perform(self, op: Op, operands: tuple[Value, ...], fault: Fault | None = None) -> None:
        """Append an instruction that has no result."""
        self.block.append(Instruction(op, operands, None, self.site, fault))

    def allocate(self, type: Type, length: Operand, name: str = "", width: int = 1) -> Buffer:
        buffer = Buffer(type, name, Space.LOCAL, as_value(length, INT), width)
        buffer.definition = Instruction(ops.ALLOCATE, (), buffer, self.site)
        self.block.append(buffer.definition)
        return buffer

    def allocate_like(self, buffer: Buffer, type: Type | None = None, widening: int = 1) -> Buffer:
        """Allocate a copy of a local buffer, which keeps its name and its role."""
        copy = self.allocate(type or buffer.type, buffer.length, buffer.name, widening * buffer.width)
        copy.role = buffer.role
        return copy

    def store(self, buffer: Buffer, index: Operand, value: Operand) -> None:
        self.perform(ops.STORE, (buffer, as_value(index, INT), as_value(value, buffer.type)))

    def add_at(self, buffer: Buffer, index: Operand, value: Value) -> None:
        self.perform(ops.ADD_AT, (buffer, as_value(index, INT), value))

    def check(self, condition: Operand, exception: type[BaseException], message: str) -> None:
        self.perform(ops.CHECK, (as_value(condition, BOOL),), Fault(exception, message))

    def convert(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.make(ops.CONVERT, (value,), type)

    def branch(self, condition: Value, then: Arm, otherwise: Arm = tuple) -> list[Value]:
        """Append an `If` whose arms are what the two functions append, and merge what they return."""
        with self.region() as then_block:
            then_values = then()
        with self.region() as otherwise_block:
            otherwise_values = otherwise()
        return self.join(If(condition, then_block, otherwise_block, [], self.site), then_values, otherwise_values)

    def join(self, statement: If, then_values: Sequence[Value], otherwise_values: Sequence[Value]) -> list[Value]:
        """Append an `If` whose arms are built."""
        results = []
        for then, otherwise in zip(then_values, otherwise_values, strict=True):
            if then is otherwise:
                results.append(then)
            else:
                results.append(Value(then.type, then.name, statement))
                statement.merges.append(Merge(results[-1], then, otherwise))
        self.block.append(statement)
        return results

    def loop(
        self, count: Operand, initial: Sequence[Value], trip: Trip, descending: bool = False, checkpointed: bool = False
    ) -> list[Value]:
        """Append a loop whose body is what `trip` appends, and return its carried values' results."""
        loop = Loop(as_value(count, INT), Value(INT), [], [], TRUE, descending, checkpointed, self.site)
        loop.index.definition = loop
        parameters = [Value(value.type, "", loop) for value in initial]
        loop.carried = [
            Carried(parameter, value, parameter, Value(value.type, "", loop))
            for parameter, value in zip(parameters, initial)
        ]
        with self.region(loop.body):
            following, loop.proceed = trip(loop.index, parameters)
        for carried, value in zip(loop.carried, following, strict=True):
            carried.next = value
            carried.result.name = carried.parameter.name
        self.block.append(loop)
        return [carried.result for carried in loop.carried]

    def repeat(self, count: Operand, action: Callable[[Value], object]) -> None:
        """Append a loop that carries nothing."""

        def trip(index: Value, _: list[Value]) -> tuple[Sequence[Value], Value]:
            action(index)
            return (), TRUE

        self.loop(count, (), trip)

    def fill(self, buffer: Buffer, size: Operand, value: Operand) -> None:
        self.repeat(size, lambda index: self.store(buffer, index, value))
