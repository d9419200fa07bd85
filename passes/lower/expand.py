"""Rewrites the ops that a target lacks in terms of those that it has."""

from __future__ import annotations

from collections.abc import Collection

from ...ir.nodes import Constant, Function, Type, Value
from ...ir.op import Op
from ..optimise.fold import Folder
from ..registry import ir_pass


@ir_pass
def expand_ops(function: Function, native: Collection[tuple[str, Type]]) -> Function:
    """Replace each op that has an expansion by it.

    `native` lists the ops to keep although they have an expansion, by name and first operand's type.
    """
    return _Expander(native).run(function)


class _Expander(Folder):
    def __init__(self, native: Collection[tuple[str, Type]]) -> None:
        super().__init__()
        self.native = native

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        folds = op.evaluate and all(isinstance(operand, Constant) for operand in operands)
        if folds or op.expand is None or (op.name, operands[0].type) in self.native:
            return super().make(op, operands, type)
        return op.expand(*operands)
