"""Moves a path's arithmetic to fp32. Decisions and results that depend on no draw keep fp64."""

from __future__ import annotations

from collections.abc import Iterable

from ...ir import ops
from ...ir.dataflow import Flow, Node, random_values
from ...ir.nodes import F32, F64, Buffer, Function, If, Instruction, Loop, Space, Type, Value, instructions, results_of
from ...ir.op import match
from ..analysis.decisions import decisions
from ..optimise.fold import Folder
from ..registry import ir_pass


@ir_pass
def narrow_to_fp32(function: Function) -> Function:
    random = random_values(function)
    exact = [decision.result for decision in decisions(function) if random.isdisjoint(decision.operands)]
    for store in instructions(function.body):
        if store.op is ops.STORE and store.buffer.space is Space.OUTPUT:
            value = (match(store.operands[2], ops.LINK) or store.operands[2:])[0]
            exact += [] if value in random else [value]
    narrower = _Narrower(Flow(function.body, control=False).upstream(filter(None, exact)))
    for parameter in function.parameters:
        if not isinstance(parameter, Buffer) and narrower.type_of(parameter) is F32:
            narrower.values[parameter] = Value(F32, parameter.name)
    body = narrower.run(function).body
    return Function(function.name, narrower.get_all(function.parameters), body)


class _Narrower(Folder):
    def __init__(self, wide: set[Node]) -> None:
        super().__init__()
        self.wide = wide

    def type_of(self, *values: Value) -> Type:
        return F32 if values[0].type is F64 and self.wide.isdisjoint(values) else values[0].type

    def converted(self, values: Iterable[Value], types: Iterable[Type]) -> list[Value]:
        return [self.convert(value, type) for value, type in zip(values, types, strict=True)]

    def visit_instruction(self, instruction: Instruction) -> None:
        result = instruction.result
        operands = self.get_all(instruction.operands)
        if isinstance(result, Buffer):
            self.values[result] = self.allocate_like(result, self.type_of(result))
        elif result is None:
            if instruction.op in ops.WRITES and instruction.buffer.space is Space.LOCAL:
                operands[2] = self.convert(operands[2], operands[0].type)
            self.perform(instruction.op, tuple(operands), instruction.fault)
        elif instruction.op is ops.LOAD:
            type = operands[0].type if instruction.buffer.space is Space.LOCAL else self.type_of(result)
            self.bind([result], [self.make(ops.LOAD, tuple(operands), type)])
        elif instruction.op is ops.LINK:
            self.bind([result], [self.make(ops.LINK, tuple(operands), operands[0].type)])
        else:
            real = F64 if result in self.wide else F32
            operands = [self.convert(operand, real) if operand.type.is_real else operand for operand in operands]
            self.bind([result], [self.make(instruction.op, tuple(operands), self.type_of(result))])

    def visit_arm(self, statement: If, taken: bool) -> list[Value]:
        return self.converted(super().visit_arm(statement, taken), map(self.type_of, results_of(statement)))

    def visit_loop(self, loop: Loop) -> None:
        types = [self.type_of(carried.parameter, carried.result) for carried in loop.carried]

        def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
            following, proceed = self.visit_trip(loop, index, state)
            return self.converted(following, types), proceed

        initial = self.converted(self.get_all(carried.initial for carried in loop.carried), types)
        self.bind(results_of(loop), self.rebuild_loop(loop, initial, trip))
