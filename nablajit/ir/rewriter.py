"""The base of most passes: copy a function statement by statement, changing what a subclass overrides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from . import ops
from .builder import Builder
from .nodes import Block, Buffer, Constant, Function, If, Instruction, Loop, Value, results_of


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
            self.site = statement.site
            if isinstance(statement, Instruction):
                self.visit_instruction(statement)
            elif isinstance(statement, If):
                self.visit_if(statement)
            else:
                self.visit_loop(statement)

    def visit_instruction(self, instruction: Instruction) -> None:
        result = instruction.result
        operands = tuple(self.get_all(instruction.operands))
        if result is None:
            self.perform(instruction.op, operands, instruction.fault)
        elif instruction.op is ops.ALLOCATE:
            assert isinstance(result, Buffer)
            self.values[result] = self.allocate(result.type, result.length, result.name, result.width)
        else:
            self.values[result] = value = self.make(instruction.op, operands, result.type)
            if result.name and not value.name and value.definition:
                value.name = result.name

    def visit_arm(self, statement: If, taken: bool) -> list[Value]:
        """Copy one arm into the current block, and return what it yields."""
        self.visit_block(statement.then if taken else statement.otherwise)
        return self.get_all(merge.then if taken else merge.otherwise for merge in statement.merges)

    def visit_if(self, statement: If) -> None:
        arms = (lambda: self.visit_arm(statement, True)), (lambda: self.visit_arm(statement, False))
        self.bind(results_of(statement), self.branch(self.get(statement.condition), *arms))

    def visit_trip(self, loop: Loop, index: Value, state: Sequence[Value]) -> tuple[list[Value], Value]:
        """Copy one trip of a loop into the current block, and return its next values and `proceed`."""
        self.bind([loop.index, *(carried.parameter for carried in loop.carried)], [index, *state])
        self.visit_block(loop.body)
        return self.get_all(carried.next for carried in loop.carried), self.get(loop.proceed)

    def visit_loop(self, loop: Loop) -> None:
        results = self.loop(
            self.get(loop.count),
            self.get_all(carried.initial for carried in loop.carried),
            lambda index, state: self.visit_trip(loop, index, state),
            loop.descending,
            loop.checkpointed,
        )
        self.bind(results_of(loop), results)
