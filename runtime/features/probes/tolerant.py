"""Copies a payoff for paths that the user did not ask for, on which a failed check must not raise."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir import ops
from ....ir.builder import Builder
from ....ir.dataflow import varying
from ....ir.nodes import (
    BOOL,
    F64,
    INT,
    Buffer,
    Function,
    Instruction,
    Loop,
    Operand,
    Space,
    Type,
    Value,
    constant,
    results_of,
)
from ....ir.rewriter import Rewriter
from ....passes.staging.limits import TOO_MANY_STEPS


class Variable:
    """A value that is changed inside branches and loops. Promotion puts it in a register."""

    def __init__(self, builder: Builder, type: Type, name: str, initial: Operand) -> None:
        self.builder = builder
        self.buffer = builder.allocate(type, 1, name)
        self.set(initial)

    def get(self) -> Value:
        return self.builder.emit(ops.LOAD, self.buffer, 0)

    def set(self, value: Operand, when: Value | None = None) -> None:
        chosen = value if when is None else self.builder.emit(ops.SELECT, when, value, self.get())
        self.builder.store(self.buffer, 0, chosen)


def safe_index(buffer: Buffer, index: Value) -> Value:
    """An index into a local buffer that needs no check. A list that has outgrown its room relies on one."""
    return ops.SELECT(ops.WITHIN(index, buffer.static_size or 0), index, 0, type=INT)


class TolerantCopy(Rewriter):
    """A failed check clears `sound`. The path then runs on harmlessly, and its results mean nothing."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.varying = varying(function)
        self.sound = Variable(self, BOOL, "sound", True)

    def write_result(self, index: Value, value: Value) -> None:
        raise NotImplementedError

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        operands = self.get_all(instruction.operands)
        if instruction.fault is TOO_MANY_STEPS:  # a sound path would go on to make them
            self.perform(op, (operands[0] | ~self.sound.get(),), TOO_MANY_STEPS)
        elif op is ops.CHECK:
            self.sound.set(self.sound.get() & operands[0])
        elif op is ops.STORE and instruction.buffer.space is Space.OUTPUT:
            self.write_result(*operands[1:])
        elif operands and isinstance(buffer := operands[0], Buffer) and buffer.space is Space.LOCAL:
            index = safe_index(buffer, operands[1])
            if instruction.result:
                self.bind([instruction.result], [ops.LOAD(buffer, index)])
            else:
                self.perform(op, (buffer, index, operands[2]))
        else:
            super().visit_instruction(instruction)

    def visit_loop(self, loop: Loop) -> None:
        def trip(index: Value, state: Sequence[Value]) -> tuple[list[Value], Value]:
            following, proceed = self.visit_trip(loop, index, state)
            return following, proceed & self.sound.get() if loop.proceed in self.varying else proceed

        count = self.get(loop.count)
        if loop.count in self.varying:
            count = ops.SELECT(self.sound.get(), count, 0)
        initial = self.get_all(each.initial for each in loop.carried)
        self.bind(results_of(loop), self.rebuild_loop(loop, initial, trip, count))


class Reporter(TolerantCopy):
    """Makes a function whose output is the path's results, 1 if no check failed, and then some `variables`."""

    variables: Sequence[Variable] = ()

    def __init__(self, function: Function, variables: int) -> None:
        super().__init__(function)
        (self.output,) = function.buffers(Space.OUTPUT)
        self.longer = Buffer(F64, self.output.name, Space.OUTPUT, constant(function.output_size + 1 + variables, INT))

    def write_result(self, index: Value, value: Value) -> None:
        self.store(self.longer, index, value)

    def report(self, function: Function, *parameters: Value) -> Function:
        """Copy the function, with any new `parameters` after its own."""
        self.run(function)
        for index, variable in enumerate([self.sound, *self.variables], function.output_size):
            self.store(self.longer, index, self.convert(variable.get(), F64))
        own = [self.longer if each is self.output else each for each in function.parameters]
        return Function(function.name, [*own, *parameters], self.block)
