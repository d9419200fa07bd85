"""Makes checks cheap: set-up makes those that no draw affects, and the path builds on those that it has passed."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from ...ir import intervals, ops
from ...ir.builder import Trip, as_value
from ...ir.dataflow import Flow, random_values, varying
from ...ir.nodes import (
    BOOL,
    FALSE,
    INT,
    INT_MAX,
    INT_MIN,
    TRUE,
    Block,
    Function,
    Instruction,
    Operand,
    Type,
    Value,
    blocks_of,
    constant,
    free_values,
    instructions,
    literal,
    walk,
)
from ...ir.op import Op, match
from ...ir.rewriter import Rewriter
from ..analysis.linear import ONE, linear_terms
from ..registry import ir_pass
from .dead_code import keep_only
from .fold import Folder


def shared_checks(function: Function) -> tuple[set[Instruction], Block]:
    """The checks that go the same way on every path, and statements that make them all.

    A path may round reals otherwise, so of the checks that depend on those, only the ones for a NaN are among them.
    """
    changing = varying(function)
    flow = Flow(function.body, control=True)
    values = [*free_values(function.body), *(each.result for each in instructions(function.body))]
    rounded = flow.downstream(value for value in values if value and value.type.is_real)
    checks = {
        each
        for each in instructions(function.body)
        if each.fault and each not in changing and (each not in rounded or match(each.operands[0], ops.ORDERED))
    }
    return checks, keep_only(function, flow.upstream(checks)).body


def negative_index_fixes(function: Function) -> dict[Value, Value]:
    """The indexes that come from a draw and count from the end if negative, each with what it was before that.

    A path may use the latter instead, as its check then fails wherever the two differ.
    """
    random = random_values(function)
    found = {}
    for block in (function.body, *(inner for statement in walk(function.body) for inner in blocks_of(statement))):
        checked = (each.operands[0] for each in block if isinstance(each, Instruction) and each.op is ops.CHECK)
        for index in (operands[0] for condition in checked if (operands := match(condition, ops.WITHIN))):
            parts = match(index, ops.SELECT)
            if (
                parts
                and index in random
                and index.definition in block
                and match(parts[0], ops.LT) == (parts[2], constant(0, INT))
            ):
                found[index] = parts[2]
    return found


class CheckFolder(Folder):
    """Simplifies what follows a check, and drops those that are `made` elsewhere. After it, no load may move."""

    def __init__(self, made: Collection[Instruction], unfixed: Mapping[Value, Value]) -> None:
        super().__init__()
        self.made = made
        self.unfixed = unfixed
        self.counts: list[Value] = []  # of the enclosing loops, so positive

    def has_passed(self, condition: Value | None) -> bool:
        return (ops.CHECK, (condition,)) in self.available

    def visit_instruction(self, instruction: Instruction) -> None:
        if instruction in self.made:
            self.available[ops.CHECK, tuple(self.get_all(instruction.operands))] = TRUE
        elif instruction.result and instruction.result in self.unfixed:
            self.values[instruction.result] = self.get(self.unfixed[instruction.result])
        else:
            super().visit_instruction(instruction)
            if instruction.op is ops.CHECK and (index := match(self.get(instruction.operands[0]), ops.WITHIN)):
                self.available[self.key(ops.ADD_FITS, (index[0], ONE), BOOL)] = TRUE

    def loop(
        self, count: Operand, initial: Sequence[Value], trip: Trip, descending: bool = False, checkpointed: bool = False
    ) -> list[Value]:
        self.counts.append(as_value(count, INT))
        results = super().loop(count, initial, trip, descending, checkpointed)
        self.counts.pop()
        return results

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        if op is ops.SELECT and self.has_passed(operands[0]):
            return operands[1]
        if type is not INT:
            return super().make(op, operands, type)
        ranges = [self.ranges.of(operand) for operand in operands if operand.type is INT]
        if op is ops.FLOOR_DIVIDE and ranges[0][0] >= 0 and (ranges[1][0] > 0 or operands[1] in self.counts):
            divisor = literal(operands[1])
            if divisor is None or divisor.bit_count() > 1:
                return self.bounded(ops.divide_sizes(*operands), 0, ranges[0][1])
        result = super().make(op, operands, type)
        if op in ops.FITS:
            terms = dict(linear_terms(result))
            offset = terms.pop(ONE, 0)
            if op is ops.SUB and list(terms.values()) == [1]:  # as in `i - n` for an `i` that counts from `n`
                return next(iter(terms)) + offset
            if self.has_passed(self.available.get(self.key(ops.FITS[op], operands, BOOL))):
                low, high = intervals.corners(op, *ranges)
                return self.bounded(result, max(low, INT_MIN), min(high, INT_MAX))
        return result

    def bounded(self, value: Value, low: int, high: int) -> Value:
        """A value that was made earlier may be used where the check has not run, so its range stays."""
        if self.block and value.definition is self.block[-1]:
            self.ranges.known[value] = low, high
        return value


@ir_pass
def group_checks(function: Function) -> Function:
    """Checks with only arithmetic between them share one branch."""
    return _Grouper().run(function)


class _Grouper(Rewriter):
    def visit_block(self, block: Block) -> None:
        waiting: list[Instruction] = []
        for statement in block:
            if isinstance(statement, Instruction) and statement.op is ops.CHECK:
                waiting.append(statement)
                continue
            if not (isinstance(statement, Instruction) and statement.op.pure):
                self.make_checks(waiting)
                waiting = []
            super().visit_block([statement])
        self.make_checks(waiting)

    def make_checks(self, checks: list[Instruction]) -> None:
        if len(checks) < 2:
            Rewriter.visit_block(self, list(checks))
            return

        def find_failure() -> tuple[()]:
            # The last is sure to fail, which tells the target's compiler that no path comes back.
            Rewriter.visit_block(self, [*checks[:-1], replace(checks[-1], operands=(FALSE,))])
            return ()

        self.branch(~reduce(operator.and_, (self.get(check.operands[0]) for check in checks)), find_failure)
