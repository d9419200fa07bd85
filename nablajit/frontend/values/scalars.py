"""Python's arithmetic on single numbers, each either known now or an IR value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...errors import NumericalError
from ...ir import functions, ops
from ...ir.nodes import BOOL, F64, INT, INT_MAX, INT_MIN, Type, Value, constant
from ...ir.op import Op
from ..trace import refuse, require, trace
from .objects import Scalar, Size

MOST_CONSTANT_BITS = 1 << 13
_RANKS = (BOOL, INT, F64)
_CHECKED = {op.name: (op, fits) for op, fits in ops.FITS.items()}
_BITWISE = {"and_": ops.AND, "or_": ops.OR, "xor": ops.XOR}
_COMPARISONS = {"lt": ops.LT, "le": ops.LE, "gt": ops.LT, "ge": ops.LE, "eq": ops.EQ, "ne": ops.NE}
_OVERFLOW = "an integer has overflowed: along a path, integers have 32 bits"


def type_of(x: Scalar) -> Type:
    if isinstance(x, Value):
        return x.type
    return BOOL if isinstance(x, bool) else INT if isinstance(x, int) and INT_MIN <= x <= INT_MAX else F64


def widest(*types: Type) -> Type:
    return max(types, key=_RANKS.index)


def to_value(x: Scalar, type: Type) -> Value:
    """Widen to `type`."""
    if isinstance(x, Value):
        return trace().convert(x, type)
    return constant(to_real(x) if type is F64 else x, type)


def to_real(x: Scalar) -> Scalar:
    """An integer past the largest real becomes infinite."""
    if isinstance(x, Value):
        return to_value(x, F64)
    try:
        return float(x)
    except OverflowError:
        return math.inf if x > 0 else -math.inf


def _common(a: Scalar, b: Scalar, least: Type = INT) -> tuple[Value, Value]:
    type = widest(type_of(a), type_of(b), least)
    return to_value(a, type), to_value(b, type)


def _is_known(*numbers: Scalar) -> bool:
    return not any(isinstance(number, Value) for number in numbers)


def _bits_of_result(name: str, a: Any, b: Any) -> int:
    """Roughly, for Python's unbounded integers, before the time is spent to compute it."""
    if not isinstance(a, int) or not isinstance(b, int) or not a:
        return 0
    size = abs(a).bit_length()
    return {"mul": size + b.bit_length(), "pow": (size - 1) * b, "lshift": size + b}.get(name, 0)


def binary(name: str, a: Scalar, b: Scalar) -> Scalar:
    """Apply the `operator` module's function of that `name` to two scalars."""
    if _bits_of_result(name, a, b) > MOST_CONSTANT_BITS:
        refuse(f"An integer constant can have {MOST_CONSTANT_BITS:,} bits", "Use reals, or work with logarithms.")
    if _is_known(a, b):
        with suppress(ArithmeticError, TypeError, ValueError):  # then it follows IEEE, below
            result = getattr(operator, name)(a, b)
            if not isinstance(result, complex):
                return result  # type: ignore[no-any-return]
    if name in _COMPARISONS:
        return compare(name, a, b)
    if name in _BITWISE or name.endswith("shift"):
        return _bitwise(name, a, b)
    if name == "truediv":
        return ops.DIV(*_common(a, b, F64))
    if name == "pow":
        return _power(a, b)
    x, y = _common(a, b)
    if name in ("floordiv", "mod"):
        return _divide_whole(name, x, y) if x.type is INT else _divide_real(name, x, y)
    op, fits = _CHECKED[name]
    if x.type is INT:
        require(fits(x, y), OverflowError, _OVERFLOW)
    return op(x, y)


def _bitwise(name: str, a: Scalar, b: Scalar) -> Scalar:
    x, y = _common(a, b, BOOL)
    if x.type.is_real:
        refuse("Bit operations need flags or integers", "Put comparisons in brackets: (a > 0) & (b > 0).")
    if name in _BITWISE:
        return _BITWISE[name](x, y)
    x, y = _common(a, b)
    require(y >= 0, ValueError, "negative shift count")
    y = ops.MIN(y, 31)
    if name == "lshift":
        require(ops.EQ((x << y) >> y, x), OverflowError, _OVERFLOW)
    return x << y if name == "lshift" else x >> y


def _divide_whole(name: str, a: Value, b: Value) -> Value:
    require(ops.NE(b, 0), ZeroDivisionError, "integer division or modulo by zero")
    if name == "mod":
        return ops.MODULO(a, b)
    require(ops.NE(b, -1) | ops.NE(a, INT_MIN), OverflowError, _OVERFLOW)
    return ops.FLOOR_DIVIDE(a, b)


def _divide_real(name: str, a: Value, b: Value) -> Value:
    if name == "mod":
        rest = ops.FMOD(a, b)
        result = ops.SELECT(ops.NE(rest, 0.0) & ((a < 0) ^ (b < 0)), rest + b, rest)
    else:
        result = ops.FLOOR_QUOTIENT(a, b)
    trace().made_from[result] = [a, b]
    return result


def _power(a: Scalar, b: Scalar) -> Scalar:
    if type_of(a) is not F64 and isinstance(b, int) and 0 <= b <= 31:
        result: Scalar = 1
        for _ in range(b):
            result = binary("mul", result, a)
        return result
    x, y = _common(a, b, F64)
    power = functions.POW(x, y)
    trace().made_from[power] = [x, y]
    if F64 not in (type_of(a), type_of(b)):
        trace().whole_powers.add(power)
    return power


def compare(name: str, a: Scalar, b: Scalar) -> Value:
    x, y = _common(a, b)
    if x.type.is_real:
        require(ops.ORDERED(x, y), NumericalError, "a NaN reached a comparison")
    return _COMPARISONS[name](*((y, x) if name in ("gt", "ge") else (x, y)))


def holds(name: str, a: Scalar, b: Scalar) -> bool | Value:
    """A comparison, decided now if it can be."""
    return bool(getattr(operator, name)(a, b)) if _is_known(a, b) else compare(name, a, b)


def is_true(x: Scalar) -> bool | Value:
    if not isinstance(x, Value):
        return bool(x)
    return x if x.type is BOOL else compare("ne", x, 0)


def negation(flag: bool | Value) -> bool | Value:
    return ~flag if isinstance(flag, Value) else not flag


def either(a: bool | Value, b: bool | Value) -> bool | Value:
    if isinstance(a, bool):
        return a or b
    return (b or a) if isinstance(b, bool) else a | b


def negative(x: Scalar) -> Scalar:
    if not isinstance(x, Value):
        return -x
    return -x if x.type.is_real else binary("sub", 0, x)


def absolute(x: Scalar) -> Scalar:
    if not isinstance(x, Value):
        return abs(x)
    if x.type is INT:
        require(ops.NE(x, INT_MIN), OverflowError, _OVERFLOW)
    return to_value(x, INT) if x.type is BOOL else abs(x)


def extreme(op: Op, a: Scalar, b: Scalar) -> Scalar:
    """The smaller or the larger of two scalars, as `op` is `ops.MIN` or `ops.MAX`."""
    if _is_known(a, b) and a == a and b == b:
        return (min if op is ops.MIN else max)(a, b)  # type: ignore[type-var]
    if type_of(a) is BOOL and type_of(b) is BOOL:
        return binary("and_" if op is ops.MIN else "or_", a, b)
    return op(*_common(a, b))


def choose(condition: bool | Value, a: Scalar, b: Scalar) -> Scalar:
    if isinstance(condition, bool):
        return a if condition else b
    return ops.SELECT(condition, *_common(a, b, BOOL))


def apply_real(op: Op, *operands: Scalar) -> Scalar:
    if op.libm in (math.log, math.log2, math.log10) and isinstance(operands[0], int) and operands[0] > 0:
        return op.libm(operands[0])  # Python's take an integer of any size
    if _is_known(*operands):
        type = BOOL if op.signature.endswith("b") else F64
        return op.evaluate_scalar([F64.scalar(to_real(x)) for x in operands], type).item()  # type: ignore[no-any-return]
    return op(*(to_value(x, F64) for x in operands))


def to_integer(x: Scalar, rounding: Op | None = None) -> Size:
    """`int(x)`, after a `rounding` op."""
    if type_of(x) is not F64 or isinstance(x, int):
        return to_value(x, INT) if isinstance(x, Value) else int(x)
    x = apply_real(rounding, x) if rounding else x
    if not isinstance(x, Value) and math.isfinite(x):
        return int(x)
    x = to_value(x, F64)
    require(ops.ORDERED(x, x), NumericalError, "a NaN was converted to an integer")
    require(abs(x) < 2.0**31, OverflowError, _OVERFLOW)
    return ops.CONVERT(x, type=INT)


def cast(x: Scalar, type: Type) -> Scalar:
    """Convert as NumPy does when it stores into an array."""
    if type is BOOL:
        return is_true(x)
    if type is INT:
        x = to_integer(x)
        require(type_of(x) is INT, OverflowError, _OVERFLOW)
        return x
    return to_real(x)


def round_to_digits(x: Scalar, digits: int) -> Scalar:
    """Like Python, it rounds the exact value of x, so a product that only rounds to a tie is no tie."""
    if not isinstance(x, Value):
        return round(x, digits)
    x = to_value(x, F64)
    scale = 10.0 ** abs(digits)
    if digits < 0:
        return ops.RINT(x / scale) * scale
    return ops.RINT_SUM(x * scale, functions.PRODUCT_ERROR(x, scale)) / scale


def _on_sizes(known: Callable[[int, int], int], op: Op, neutral: int | None = None) -> Callable[[Size, Size], Size]:
    def combine(a: Any, b: Any) -> Any:
        if _is_known(a, b):
            return known(a, b)
        return a if b == neutral else b if a == neutral and op is not ops.SUB else op(a, b)

    return combine


# Arithmetic on sizes and offsets, which cannot overflow.
plus = _on_sizes(operator.add, ops.ADD, 0)
minus = _on_sizes(operator.sub, ops.SUB, 0)
times = _on_sizes(operator.mul, ops.MUL, 1)
least = _on_sizes(min, ops.MIN)
most = _on_sizes(max, ops.MAX)
