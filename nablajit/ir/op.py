"""The record that describes an op. `ops.py` and `functions.py` hold the table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .nodes import Instruction, Operand, Type, Value, active_builder

OPS: dict[str, Op] = {}


@dataclass(frozen=True)
class Gate:
    """A partial derivative of 1 where `condition` equals `when`, else 0. It selects, so no NaN gets through."""

    condition: Value
    when: bool = True


Partial: TypeAlias = Callable[..., Operand | Gate]


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """All that the compiler knows about one operation. Calling it appends an instruction.

    signature: a letter for each operand, then `>` and one for the result. `b`, `i` and `w` are bool, int
        and word. `r` (any real), `n` (any number), `z` (any whole type) and `a` (anything) each stand for
        one type throughout. `m` is a buffer, and `?` a result type that the caller gives.
    evaluate: the reference, on NumPy arrays.
    partials: for each operand, its partial derivative as a function of the operands and the result, or
        None for zero. The adjoint and the tangents both use it.
    spellings: the Python functions that mean this op in a payoff. A string names one in a module that
        nablajit does not import.
    expand: the op in simpler ops, for a target that lacks it.
    libm: the `math` function of the same name, if the C library has it. Set-up calls that, to agree with Python.
    cost: roughly, in additions.
    """

    name: str
    signature: str
    evaluate: Callable[..., Any] | None = None
    partials: tuple[Partial | None, ...] = ()
    spellings: tuple[object, ...] = ()
    expand: Callable[..., Value] | None = None
    libm: Callable[..., float] | None = None
    cost: int = 1
    pure: bool = True
    varies: bool = False  # differs from path to path, whatever its operands

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Operand, type: Type | None = None) -> Value:
        return active_builder.get().emit(self, *operands, type=type)

    def evaluate_scalar(self, operands: list[Any], type: Type) -> Any:
        """The op's result on NumPy scalars, to the bit as compiled set-up code has it."""
        assert self.evaluate
        with np.errstate(all="ignore"):
            result = np.asarray(self.evaluate(*operands)).astype(type.scalar)[()]
            if self.libm and np.isfinite(result):  # otherwise `math` would raise
                return type.scalar(self.libm(*map(float, operands)))
            return result


def match(value: Value, op: Op) -> tuple[Value, ...]:
    """The operands of `value` if `op` defines it, and otherwise an empty tuple."""
    definition = value.definition
    return definition.operands if isinstance(definition, Instruction) and definition.op is op else ()
