"""Tells NumPy's numbers from Python's. They differ in how they add two flags, and in how they round."""

from __future__ import annotations

from typing import Any

from ...ir import ops
from ...ir.nodes import Constant, Instruction, Space, Value
from ..trace import refuse, restart_with, trace
from . import demands, scalars
from .objects import Scalar, is_scalar


def from_numpy(result: Any) -> Any:
    """Mark a result as NumPy's. A number that is known now becomes a value, so that it can carry the mark."""
    if is_scalar(result) and (not isinstance(result, Value) or isinstance(result, Constant)):
        type = scalars.type_of(result)
        result = ops.CONVERT(scalars.to_value(result, type), type=type)
    if isinstance(result, Value):
        trace().numpy_values.add(result)
    return result


def from_python(result: Any) -> Any:
    if isinstance(result, Value):
        trace().python_values.add(result)
    return result


def _may_be_numpy(start: Value) -> bool:
    current = trace()
    seen = {start}
    pending = [start]
    while pending:
        value = pending.pop()
        if value in current.numpy_values:
            return True
        definition = value.definition
        if value in current.python_values:
            continue
        if isinstance(definition, Instruction) and definition.op is ops.LOAD:
            sources = current.made_from.get(definition.buffer, []) if definition.buffer.space is Space.LOCAL else []
        else:
            sources = (
                list(definition.operands) if isinstance(definition, Instruction) else demands.merged_sources(value)
            )
        pending += [source for source in sources if source not in seen]
        seen.update(sources)
    return False


def note_flag_sum(a: Scalar, b: Scalar) -> None:
    """`True + True` is 2 in Python, but True if either flag is NumPy's."""
    for flag in (a, b):
        if isinstance(flag, Value):
            trace().flag_sums.append((flag, trace().site))
            _refuse_numpy_flag(flag)  # now too, as a loop's next attempt will see an integer here


def _refuse_numpy_flag(flag: Value) -> None:
    if _may_be_numpy(flag):
        refuse(
            "These flags come from NumPy numbers, and NumPy adds two flags as `or`",
            "Write int(a) + int(b), or `a or b`.",
        )


def round_as_numpy(x: Scalar, digits: int) -> Scalar:
    there, back = ("mul", "truediv") if digits >= 0 else ("truediv", "mul")
    scale = 10.0 ** abs(digits)
    rounded = scalars.binary(back, scalars.apply_real(ops.RINT, scalars.binary(there, x, scale)), scale)
    return scalars.cast(rounded, scalars.type_of(x))


def round_to_digits(x: Scalar, digits: int) -> Scalar:
    """The builtin `round`, which leaves it to the number's own type."""
    key = trace().fresh_key()
    if key in trace().hints.numpy_roundings:
        return round_as_numpy(x, digits)
    if isinstance(x, Value):
        trace().roundings.append((x, key))
    return scalars.round_to_digits(x, digits)


def settle() -> None:
    """Look again, now that every loop is complete."""
    current = trace()
    restart_with(current.hints.numpy_roundings, *(key for x, key in current.roundings if _may_be_numpy(x)))
    for flag, site in current.flag_sums:
        current.site = site
        _refuse_numpy_flag(flag)
