"""Keeps rounded amounts as reals, so that `int(s * 1e8) / 1e8` is not held to the 32 bits of an integer."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...ir import functions, ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import (
    F64,
    INT,
    TRUE,
    Buffer,
    Function,
    Instruction,
    Loop,
    Space,
    Value,
    instructions,
    results_of,
    walk,
)
from ...ir.op import match
from ...ir.retyper import Retyper
from ..analysis.decisions import is_whole
from ..registry import ir_pass

ON_ANY_NUMBER = (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.MIN, ops.MAX, ops.SELECT, ops.CONVERT)


def takes_reals(reader: Instruction, integers: Collection[Node]) -> bool:
    """Whether an instruction would do the same if these integers were reals."""
    if reader.op in (ops.LOAD, ops.STORE):
        return reader.operands[1] not in integers
    return reader.op in (*ON_ANY_NUMBER, ops.LT, ops.LE, *ops.FITS.values())


@ir_pass
def widen_roundings(function: Function) -> Function:
    """Returns `function` itself unless some integers come from reals alone, and are only compared or made reals."""
    roundings = [each for each in instructions(function.body) if _is_rounding(each)]
    amounts = _find_amounts(function, roundings) if roundings else set()
    if not amounts:
        return function
    narrow = {each.operands[0] for each in roundings if each.result not in amounts}
    return _Widener(amounts, {each.operands[0] for each in roundings} - narrow).run(function)


def _is_rounding(each: Instruction) -> bool:
    return each.op is ops.CONVERT and each.operands[0].type.is_real and results_of(each)[0].type is INT


def _find_amounts(function: Function, roundings: list[Instruction]) -> set[Value]:
    def passes_on(instruction: Instruction, position: int) -> bool:
        is_index = instruction.op in (ops.LOAD, ops.STORE) and position == 1
        return instruction.operands[position].type is INT and not is_index

    flow = Flow(function.body, control=False, follows=passes_on)
    steps = list(instructions(function.body))
    returned = {each.operands[2] for each in steps if each.op is ops.STORE and each.buffer.space is Space.OUTPUT}
    # What must stay an integer, as must all that meets it.
    kept: set[Node] = {*function.parameters}
    kept.update(value for each in walk(function.body) if isinstance(each, Loop) for value in (each.count, each.index))
    for each in steps:
        if each.op in (ops.LOAD, ops.STORE):
            kept.add(each.operands[1])
        elif each.op is not ops.ALLOCATE and (
            not takes_reals(each, ()) or (each.op is ops.CONVERT and each.result in returned)
        ):
            kept.update(each.operands, results_of(each))

    def meeting(start: Iterable[Node]) -> set[Value]:
        """The integers that are worked out from these or with them, or that are compared with them."""
        reached = {each for each in start if isinstance(each, Value) and each.type is INT}
        pending = list(reached)
        for value in pending:
            users = flow.users[value]
            for other in (*users, *flow.sources[value], *(each for user in users for each in flow.sources[user])):
                if isinstance(other, Value) and other.type is INT and other not in reached:
                    reached.add(other)
                    pending.append(other)
        return reached

    return meeting(value for each in roundings for value in results_of(each)) - meeting(kept)


class IntegersAsReals(Retyper):
    """Makes the `retyped` integers reals. A subclass rewrites the roundings that they come from."""

    def coerced(self, value: Value) -> Value:
        return self.convert(value, F64)

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        result = instruction.result
        operands = self.get_all(instruction.operands)
        made: Value
        if result not in self.retyped and not any(each in self.retyped for each in instruction.operands):
            super().visit_instruction(instruction)
            return
        if op is ops.STORE:
            self.perform(op, (operands[0], operands[1], self.coerced(operands[2])))
            return
        if isinstance(result, Buffer):
            made = self.allocate_like(result, F64)
        elif op in (ops.LOAD, ops.SELECT):
            made = op(*operands) if op is ops.LOAD else op(operands[0], *map(self.coerced, operands[1:]))
        elif op in ops.FITS.values():
            made = TRUE
        else:
            made = self.coerced(operands[0]) if op is ops.CONVERT else op(*map(self.coerced, operands))
        self.bind(results_of(instruction), [made])


class _Widener(IntegersAsReals):
    def __init__(self, amounts: set[Value], unbounded: set[Value]) -> None:
        super().__init__(amounts)
        self.unbounded = unbounded  # the reals that are no longer made integers

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        first = instruction.operands[0] if instruction.operands else TRUE
        is_overflow = instruction.fault and instruction.fault.exception is OverflowError
        sized = [each for size in match(first, ops.LT)[:1] for each in match(size, ops.ABS)] if is_overflow else []
        if sized and sized[0] in self.unbounded:
            self.check(ops.FINITE(self.get(sized[0])), OverflowError, "an infinity was converted to an integer")
        elif _is_rounding(instruction) and instruction.result in self.retyped:
            self.bind(
                results_of(instruction), [self.get(first) if is_whole(first) else functions.TRUNC(self.get(first))]
            )
        elif op is ops.CONVERT and first in self.retyped:
            self.bind(results_of(instruction), [self.coerced(self.get(first)) + 0.0])  # an integer has no negative zero
        else:
            super().visit_instruction(instruction)
