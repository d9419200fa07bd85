"""Checks that a function is well formed: values are defined before use, and types agree."""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import NablaError
from . import ops
from .nodes import (
    BOOL,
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
    results_of,
)

_ALLOWED = {"b": {BOOL}, "i": {INT}, "w": {WORD}, "r": {F32, F64}, "n": {INT, WORD, F32, F64}, "z": {BOOL, INT, WORD}}
_SPACES = {
    ops.LOAD: (Space.LOCAL, Space.INPUT, Space.SUM, Space.OWN),
    ops.STORE: (Space.LOCAL, Space.OUTPUT, Space.OWN),
    ops.REMEMBER: (Space.LOCAL,),
    ops.ADD_AT: (Space.LOCAL, Space.SUM, Space.OWN),
}


class InvalidIR(NablaError):
    """IR that breaks its own rules: a fault in a pass, or in hand-written text."""


def verify(function: Function) -> None:
    names = [parameter.name for parameter in function.parameters]
    _require(len(set(names)) == len(names), f"two parameters share a name: {names}")
    _verify_block(function.body, set(function.parameters), ())


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidIR(problem)


def _require_visible(values: Iterable[Value], visible: set[Value]) -> None:
    for value in values:
        if value not in visible and not isinstance(value, Constant):
            raise InvalidIR(f"{value!r} is used where it is not defined")


def _verify_block(block: Block, visible: set[Value], yielded: Iterable[Value]) -> None:
    defined = []
    for statement in block:
        if isinstance(statement, Instruction):
            _verify_instruction(statement, visible)
        elif isinstance(statement, If):
            _verify_if(statement, visible)
        else:
            _verify_loop(statement, visible)
        for result in results_of(statement):
            _require(result not in visible and result.definition is statement, "a value has two definitions")
            visible.add(result)
            defined.append(result)
    _require_visible(yielded, visible)
    visible.difference_update(defined)


def _verify_if(statement: If, visible: set[Value]) -> None:
    _require_visible([statement.condition], visible)
    _require(statement.condition.type is BOOL, "a condition is not a bool")
    for merge in statement.merges:
        _require(merge.result.type is merge.then.type is merge.otherwise.type, "the arms of an if differ in type")
    _verify_block(statement.then, visible, (merge.then for merge in statement.merges))
    _verify_block(statement.otherwise, visible, (merge.otherwise for merge in statement.merges))


def _verify_loop(loop: Loop, visible: set[Value]) -> None:
    _require_visible([loop.count, *(carried.initial for carried in loop.carried)], visible)
    _require(loop.count.type is INT and loop.proceed.type is BOOL, "a loop's count or condition has the wrong type")
    _require(loop.proceed is TRUE or not loop.descending, "a descending loop stops early")
    for carried in loop.carried:
        types = {carried.parameter.type, carried.initial.type, carried.next.type, carried.result.type}
        _require(len(types) == 1, "a carried value changes type")
    own = {loop.index, *(carried.parameter for carried in loop.carried)}
    visible |= own
    _verify_block(loop.body, visible, [loop.proceed, *(carried.next for carried in loop.carried)])
    visible -= own


def _verify_instruction(instruction: Instruction, visible: set[Value]) -> None:
    op = instruction.op
    _require_visible(instruction.operands, visible)
    letters = op.signature.replace(">", "")
    values = [*instruction.operands, *results_of(instruction)]
    valid = len(letters) == len(values) and len(instruction.operands) == op.signature.index(">")
    chosen: dict[str, Type] = {}
    for letter, value in zip(letters, values):
        valid &= isinstance(value, Buffer) == (letter == "m") and value.type in _ALLOWED.get(letter, (value.type,))
        valid &= letter in "?m" or chosen.setdefault(letter, value.type) is value.type
    if not valid:
        raise InvalidIR(f"{op.name} takes {op.signature}, not {values}")
    if op in _SPACES:
        buffer = instruction.buffer
        element = values[-1].type
        _require(buffer.space in _SPACES[op], f"{op.name} cannot be used on {buffer.space.value} memory")
        # Reals are converted on their way in and out of memory that the host owns.
        converts = buffer.space is not Space.LOCAL and element.is_real and buffer.type.is_real
        converts |= buffer.space is Space.INPUT and (buffer.type, element) == (F64, WORD)  # by halves
        _require(element is buffer.type or converts, f"{op.name} does not match its buffer's type")
