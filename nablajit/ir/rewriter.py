"""The base of most passes: copy a function statement by statement, changing what a subclass overrides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from . import ops
from .builder import Builder, Trip
from .nodes import Block, Buffer, Constant, Function, If, Instruction, Loop, Value, results_of
from .verifier import InvalidIR


class Rewriter(Builder):
    """Copies statements. `values` maps each old value to its replacement; others stand for themselves."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Value, Value] = {}

    def run(self, function: Function) -> Function:
        with self.activated():
            self.visit_block(function.body)
        return Function(function.name, list(function.parameters), self.block)

    def get(self, value: Value) -> Value:
        return self.values.get(value, value)

    def get_all(self, values: Iterable[Value]) -> list[Value]:
        return [self.values.get(value, value) for value in values]

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for source, value in zip(old, new, strict=True):
            self.values[source] = value
            if not value.name and not isinstance(value, Constant):
                value.name = source.name

    def visit_block(self, block: Block) -> None:
        for statement in block:
            self.stand_in_for(statement)
            if isinstance(statement, Instruction):
                self.visit_instruction(statement)
            elif isinstance(statement, If):
                self.visit_if(statement)
            else:
                self.visit_loop(statement)
        self.continuous = False

    def visit_instruction(self, instruction: Instruction) -> None:
        result = instruction.result
        operands = tuple(self.get_all(instruction.operands))
        if result is None:
            self.perform(instruction.op, operands, instruction.fault)
        elif instruction.op is ops.ALLOCATE:
            assert isinstance(result, Buffer)
            self.values[result] = self.allocate_like(result)
        else:
            self.values[result] = value = self.make(instruction.op, operands, result.type)
            if result.name and not value.name and value.definition:
                value.name = result.name

    def visit_access(self, access: Instruction, index: Value) -> None:
        """Copy a load or a write, with another index."""
        buffer, _, *written = self.get_all(access.operands)
        if access.result:
            self.bind([access.result], [self.make(access.op, (buffer, index), access.result.type)])
        else:
            self.perform(access.op, (buffer, index, *written))

    def visit_arm(self, statement: If, taken: bool) -> list[Value]:
        """Copy one arm into the current block, and return what it yields."""
        self.visit_block(statement.then if taken else statement.otherwise)
        return self.get_all(merge.then if taken else merge.otherwise for merge in statement.merges)

    def visit_if(self, statement: If) -> None:
        arms = (lambda: self.visit_arm(statement, True)), (lambda: self.visit_arm(statement, False))
        self.bind(results_of(statement), self.branch(self.get(statement.condition), *arms))

    def visit_trip(self, loop: Loop, index: Value, state: Sequence[Value]) -> tuple[list[Value], Value]:
        """Copy one trip of a loop into the current block, and return its next values and `proceed`."""
        rebuilt = index.definition
        if isinstance(rebuilt, Loop) and index is rebuilt.index and rebuilt.descending != loop.descending:
            raise InvalidIR("a loop was rebuilt to run in the other direction")
        self.bind([loop.index, *(carried.parameter for carried in loop.carried)], [index, *state])
        self.visit_block(loop.body)
        return self.get_all(carried.next for carried in loop.carried), self.get(loop.proceed)

    def rebuild_loop(self, loop: Loop, initial: Sequence[Value], trip: Trip, count: Value | None = None) -> list[Value]:
        """Append a loop that stands for `loop`, and so has its flags, with other carried values and another body."""
        return self.loop(count or self.get(loop.count), initial, trip, loop.descending, loop.checkpointed)

    def visit_loop(self, loop: Loop) -> None:
        initial = self.get_all(carried.initial for carried in loop.carried)
        results = self.rebuild_loop(loop, initial, lambda index, state: self.visit_trip(loop, index, state))
        self.bind(results_of(loop), results)
