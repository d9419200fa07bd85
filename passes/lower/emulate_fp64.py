"""Replaces each fp64 value by a pair of words, for a kernel that must run on a device with no fp64.

After `narrow`, those are the few values behind decisions that depend on no draw. It runs after `expand`.
An input is read as words, at twice its index.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...ir import ops
from ...ir.maths import soft_double as soft
from ...ir.maths.soft_double import Bits
from ...ir.nodes import (
    BOOL,
    F32,
    F64,
    INT,
    WORD,
    Buffer,
    Constant,
    Function,
    If,
    Instruction,
    Loop,
    Space,
    Value,
    constant,
    results_of,
)
from ...ir.op import Op
from ..optimise.fold import Folder
from ..registry import ir_pass

_EMULATED: dict[Op, Callable[..., Bits | Value]] = {
    ops.ADD: soft.add,
    ops.SUB: lambda a, b: soft.add(a, soft.negate(b)),
    ops.MUL: soft.multiply,
    ops.DIV: soft.divide,
    ops.SQRT: soft.square_root,
    ops.NEG: soft.negate,
    ops.ABS: lambda a: a.size,
    ops.COPYSIGN: lambda a, b: a.signed(b.sign),
    ops.FLOOR: soft.floor,
    ops.RINT: soft.nearest_whole,
    ops.LT: soft.less,
    ops.LE: lambda a, b: soft.less(a, b) | soft.equal(a, b),
    ops.EQ: soft.equal,
    ops.NE: lambda a, b: ~soft.equal(a, b),
    ops.SELECT: soft.pick,
    ops.POWER_OF_TWO: soft.power_of_two,
    ops.EXPONENT: lambda a: soft.exponent_and_mantissa(a)[0],
    ops.MANTISSA: lambda a: soft.exponent_and_mantissa(a)[1],
}


@ir_pass
def emulate_fp64(function: Function) -> Function:
    emulator = _Emulator()
    parameters = list(function.parameters)
    with emulator.activated():
        for position, parameter in enumerate(parameters):
            if parameter.type is F64 and not isinstance(parameter, Buffer):
                parameters[position] = memory = Buffer(F64, parameter.name, Space.INPUT, constant(1, INT))
                emulator.pairs[parameter] = _load(memory, constant(0, INT))
    return Function(function.name, parameters, emulator.run(function).body)


def _load(buffer: Value, index: Value) -> Bits:
    return Bits(ops.LOAD(buffer, index * 2 + 1, type=WORD), ops.LOAD(buffer, index * 2, type=WORD))


class _Emulator(Folder):
    def __init__(self) -> None:
        super().__init__()
        self.pairs: dict[Value, Bits] = {}

    def operand(self, value: Value) -> Any:
        if value.type is not F64 or isinstance(value, Buffer):
            return self.get(value)
        return (
            Bits.of(int.from_bytes(struct.pack(">d", value.number)))
            if isinstance(value, Constant)
            else self.pairs[value]
        )

    def words(self, values: Iterable[Value]) -> list[Value]:
        parts = ((each.high, each.low) if isinstance(each, Bits) else (each,) for each in map(self.operand, values))
        return [word for part in parts for word in part]

    def bind_words(self, values: Iterable[Value], words: Sequence[Value]) -> None:
        remaining = iter(words)
        for value in values:
            if value.type is F64:
                self.pairs[value] = Bits(next(remaining), next(remaining))
            else:
                self.values[value] = next(remaining)

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        result = instruction.result
        operands = list(map(self.operand, instruction.operands))
        if not any(isinstance(each, Bits) for each in operands) and not (result and result.type is F64):
            super().visit_instruction(instruction)
        elif isinstance(result, Buffer):
            self.values[result] = self.allocate_like(result, WORD, widening=2)
        elif result is None:
            buffer, index, number = operands
            if buffer.space is Space.LOCAL:
                self.store(buffer, index * 2, number.low)
                self.store(buffer, index * 2 + 1, number.high)
            else:
                self.perform(op, (buffer, index, soft.to_single(number)))
        elif isinstance(made := self.compute(instruction, result, operands), Bits):
            self.pairs[result] = made
        else:
            self.values[result] = made

    def compute(self, instruction: Instruction, result: Value, operands: list[Any]) -> Bits | Value:
        if instruction.op is ops.LOAD:
            return _load(*operands)
        if instruction.op is not ops.CONVERT:
            return _EMULATED[instruction.op](*operands)
        (source,) = operands
        if not isinstance(source, Bits):
            assert source.type in (BOOL, INT)
            return soft.from_integer(self.convert(source, INT))
        return (
            source if result.type is F64 else soft.to_single(source) if result.type is F32 else soft.to_integer(source)
        )

    def visit_if(self, statement: If) -> None:
        def arm(taken: bool) -> list[Value]:
            self.visit_block(statement.then if taken else statement.otherwise)
            return self.words(merge.then if taken else merge.otherwise for merge in statement.merges)

        merged = self.branch(self.get(statement.condition), lambda: arm(True), lambda: arm(False))
        self.bind_words(results_of(statement), merged)

    def visit_loop(self, loop: Loop) -> None:
        def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
            self.bind_words([loop.index, *(carried.parameter for carried in loop.carried)], [index, *state])
            self.visit_block(loop.body)
            return self.words(carried.next for carried in loop.carried), self.get(loop.proceed)

        initial = self.words(carried.initial for carried in loop.carried)
        self.bind_words(results_of(loop), self.rebuild_loop(loop, initial, trip))
