"""The primitive ops: arithmetic, logic, memory and draws. A target spells each one that has no expansion."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import philox
from .nodes import INT, WORD, Value, active_builder, literal
from .op import Gate, Op, match


def _one(*_: Value) -> float:
    return 1.0


def _minus_one(*_: Value) -> float:
    return -1.0


def _where(condition: Any, a: Any, b: Any) -> Any:
    return np.asarray(np.where(condition, a, b))[()]


# Arithmetic

ADD: Op = Op("add", "nn>n", np.add, (_one, _one))
SUB: Op = Op("sub", "nn>n", np.subtract, (_one, _minus_one))
MUL: Op = Op("mul", "nn>n", np.multiply, (lambda a, b, _: b, lambda a, b, _: a))
DIV: Op = Op("div", "rr>r", np.divide, (lambda a, b, _: 1 / b, lambda a, b, ratio: -ratio * (1 / b)), cost=6)
# A division that may be an ulp or two out.
FAST_DIV: Op = Op("fast_div", "rr>r", np.divide, DIV.partials, expand=lambda a, b: a / b, cost=6)
NEG: Op = Op("neg", "n>n", np.negative, (_minus_one,))
ABS: Op = Op("abs", "n>n", np.abs, (lambda x, _: SELECT(x < 0, -1.0, 1.0, type=x.type),))
FMA: Op = Op(
    "fma",  # a * b + c, rounded once or twice as the target prefers
    "rrr>r",
    lambda a, b, c: a * b + c,
    (lambda a, b, c, _: b, lambda a, b, c, _: a, _one),
    expand=lambda a, b, c: a * b + c,
)
SQRT: Op = Op(
    "sqrt",
    "r>r",
    np.sqrt,
    # The slope at 0 is taken as 0, so that sqrt(max(v, 0) * dt) has finite Greeks.
    (lambda x, root: SELECT(root > 0, 0.5 / root, 0.0),),
    spellings=(math.sqrt, np.sqrt),
    cost=6,
)
# For operands and results that are far from overflow, and positive where they divide or have a root.
# A target may refine its hardware's estimate for these, and be an ulp out.
TAME_DIV: Op = Op("tame_div", "rr>r", np.divide, expand=lambda a, b: a / b, cost=6)
TAME_SQRT: Op = Op("tame_sqrt", "r>r", np.sqrt, expand=SQRT, cost=6)
FLOOR: Op = Op("floor", "r>r", np.floor, spellings=(np.floor,))
RINT: Op = Op("rint", "r>r", np.rint, spellings=(np.rint,))
COPYSIGN: Op = Op(
    "copysign",
    "rr>r",
    np.copysign,
    (lambda x, sign, _: COPYSIGN(1.0, x) * COPYSIGN(1.0, sign), None),
    spellings=(math.copysign, np.copysign),
)


def _remainder(a: Value, b: Value) -> Value:
    """Subtracts the divisor's multiples by powers of two, from the largest down. Every step is exact."""
    builder = active_builder.get()
    size = abs(a)
    divisor = abs(b)
    valid = FINITE(a) & (divisor > 0)

    def grow(_: Value, state: list[Value]) -> tuple[list[Value], Value]:
        fits = valid & (state[0] * 2 <= size)
        return [SELECT(fits, state[0] * 2, state[0])], fits

    def shrink(_: Value, state: list[Value]) -> tuple[list[Value], Value]:
        rest, multiple = state
        return [SELECT(multiple <= rest, rest - multiple, rest), multiple * 0.5], valid & (divisor < multiple)

    rest = builder.loop(2200, [size, *builder.loop(2200, [divisor], grow)], shrink)[0]
    return SELECT(valid, COPYSIGN(rest, a), math.nan)


FMOD: Op = Op(
    "fmod",
    "rr>r",
    np.fmod,
    (_one, lambda a, b, rest: -RINT((a - rest) / b)),
    spellings=(math.fmod,),
    expand=_remainder,
    cost=40,
)


def _floor_quotient(a: Value, b: Value) -> Value:
    rest = FMOD(a, b)
    return RINT((a - rest) / b) - CONVERT(NE(rest, 0.0) & ((a < 0) ^ (b < 0)), type=a.type)


def _floor_quotient_of(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return np.rint((a - rest) / b) - ((rest != 0) & ((a < 0) ^ (b < 0)))


def _rint_sum(x: Value, error: Value) -> Value:
    is_false_tie = EQ(x - FLOOR(x), 0.5) & NE(error, 0.0)
    return RINT(SELECT(is_false_tie, x + COPYSIGN(0.5, error), x))


def _rint_sum_of(x: Any, error: Any) -> Any:
    is_false_tie = (x - np.floor(x) == 0.5) & (error != 0)
    return np.rint(_where(is_false_tie, x + np.copysign(0.5, error), x))


# Each of these two is one op so that it is one decision. The first is Python's `//`.
FLOOR_QUOTIENT: Op = Op("floor_quotient", "rr>r", _floor_quotient_of, expand=_floor_quotient, cost=50)
# rint_sum(x, error) is the whole number nearest to x + error, for an error below the rounding of x.
RINT_SUM: Op = Op("rint_sum", "rr>r", _rint_sum_of, expand=_rint_sum, cost=6)


def _extreme(name: str, beats: Callable[[Any, Any], Any]) -> Op:
    """min or max. Both pass a NaN on, and follow their first operand at a tie."""
    return Op(
        name,
        "nn>n",
        lambda a, b: _where(beats(b, a) | (b != b), b, a),
        (lambda a, b, _: Gate(beats(b, a), when=False), lambda a, b, _: Gate(beats(b, a))),
        expand=lambda a, b: SELECT(NE(b, b), b, SELECT(beats(b, a), b, a)),
    )


MIN: Op = _extreme("min", lambda a, b: a < b)
MAX: Op = _extreme("max", lambda a, b: a > b)

# Comparison and logic

LT: Op = Op("lt", "nn>b", np.less)
LE: Op = Op("le", "nn>b", np.less_equal)
EQ: Op = Op("eq", "aa>b", np.equal)
NE: Op = Op("ne", "aa>b", np.not_equal)
ORDERED: Op = Op("ordered", "rr>b", lambda a, b: (a == a) & (b == b), expand=lambda a, b: EQ(a, a) & EQ(b, b))
FINITE: Op = Op(
    "finite", "r>b", np.isfinite, spellings=(math.isfinite, np.isfinite), expand=lambda x: abs(x) < math.inf
)
AND: Op = Op("and", "zz>z", np.bitwise_and)
OR: Op = Op("or", "zz>z", np.bitwise_or)
XOR: Op = Op("xor", "zz>z", np.bitwise_xor)
NOT: Op = Op("not", "b>b", np.logical_not)
SELECT: Op = Op(
    "select",
    "baa>a",
    _where,
    (None, lambda condition, *_: Gate(condition), lambda condition, *_: Gate(condition, when=False)),
)
# To an int it truncates, and gives an arbitrary number if the value does not fit.
CONVERT: Op = Op("convert", "a>?", lambda x: x, (_one,))

# Integers

SHIFT_LEFT: Op = Op("shift_left", "nn>n", np.left_shift)
SHIFT_RIGHT: Op = Op("shift_right", "nn>n", np.right_shift)
MUL_HIGH: Op = Op("mul_high", "ww>w", lambda a, b: (a.astype(np.uint64) * b >> np.uint64(32)).astype(np.uint32))
# A divisor of 0 counts as 1, so that the op can run ahead of the check that guards it.
QUOTIENT: Op = Op("quotient", "ww>w", lambda a, b: a // np.maximum(b, np.uint32(1)), cost=20)


def divide_sizes(a: Value, b: Value) -> Value:
    """a // b for 0 <= a <= 2**31 and 0 < b <= 2**31. Its one division is by `b` alone, so it can leave a loop."""
    x, y = CONVERT(a, type=WORD), CONVERT(b, type=WORD)
    guess = MUL_HIGH(x, QUOTIENT(0xFFFFFFFF, y))  # right, or one short
    return CONVERT(guess, type=INT) + CONVERT(y <= x - guess * y, type=INT)


def _floor_divide(a: Value, b: Value) -> Value:
    truncated = divide_sizes(abs(a), abs(b + CONVERT(EQ(b, 0), type=INT)))
    return SELECT((a < 0) ^ (b < 0), -truncated - CONVERT(NE(-truncated * b, a), type=INT), truncated)


def _product_fits(a: Value, b: Value) -> Value:
    x, y = CONVERT(abs(a), type=WORD), CONVERT(abs(b), type=WORD)
    limit = CONVERT((a < 0) ^ (b < 0), type=WORD) + 0x7FFFFFFF
    return EQ(MUL_HIGH(x, y), 0) & (x * y <= limit)


def _fits(name: str, exact: Callable[[Any, Any], Any], expand: Callable[[Value, Value], Value]) -> Op:
    return Op(name, "ii>b", lambda a, b: exact(a.astype(np.int64), b) == exact(a, b), expand=expand)


FLOOR_DIVIDE: Op = Op("floor_divide", "ii>i", lambda a, b: a // (b + (b == 0)), expand=_floor_divide, cost=20)
MODULO: Op = Op(
    "modulo",
    "ii>i",
    lambda a, b: _where(b == 0, a, a % b),
    expand=lambda a, b: a - FLOOR_DIVIDE(a, b) * b,
    cost=20,
)
ADD_FITS: Op = _fits("add_fits", np.add, lambda a, b: ((a ^ (a + b)) & (b ^ (a + b))) >= 0)
SUB_FITS: Op = _fits("sub_fits", np.subtract, lambda a, b: ((a ^ b) & (a ^ (a - b))) >= 0)
MUL_FITS: Op = _fits("mul_fits", np.multiply, _product_fits)
FITS = {ADD: ADD_FITS, SUB: SUB_FITS, MUL: MUL_FITS}
WITHIN: Op = Op(
    "within",  # 0 <= index < length, for a length that is not negative
    "ii>b",
    lambda index, length: (index >= 0) & (index < length),
    expand=lambda index, length: CONVERT(index, type=WORD) < CONVERT(length, type=WORD),
)

# The parts of a float, for the maths library


def _power_of_two(k: Any) -> Any:
    whole = np.nan_to_num(k).astype(np.int32)
    return np.where(whole < np.finfo(k.dtype).minexp, 0, np.ldexp(k.dtype.type(1), whole))[()]


def _exponent(x: Any) -> Any:
    mantissa, exponent = np.frexp(x)
    return (exponent - (mantissa < x.dtype.type(math.sqrt(0.5)))).astype(x.dtype)


# 2**k for a whole k among the normal exponents, 0 for the one below them, and infinity for the one above.
POWER_OF_TWO: Op = Op("power_of_two", "r>r", _power_of_two)
# For a positive normal x: x = mantissa * 2**exponent, with sqrt(1/2) <= mantissa < sqrt(2).
EXPONENT: Op = Op("exponent", "r>r", _exponent)
MANTISSA: Op = Op("mantissa", "r>r", lambda x: np.ldexp(x, -_exponent(x).astype(np.int32)))

# Derivatives

STOP_GRADIENT: Op = Op("stop_gradient", "r>r", lambda x: x, expand=lambda x: x, cost=0)
# link(value, source, slope) is `value`, whose derivative with respect to `source` is greater by `slope`.
LINK: Op = Op(
    "link",
    "r??>r",
    lambda value, source, slope: value,
    (_one, lambda value, source, slope, _: slope, None),
    expand=lambda value, source, slope: value,
    cost=0,
)

# fitted(fit, target) is `fit`, which a regression has made of that target.
FITTED: Op = Op("fitted", "rr>r", lambda fit, target: fit, (_one, None), expand=lambda fit, target: fit, cost=0)

# count(n, mean) is `n`, which was drawn from the Poisson distribution with that mean.
COUNT: Op = Op("count", "ir>i", lambda count, mean: count, expand=lambda count, mean: count, cost=0)

# piece(n) is `n`, the piece at which a launch starts. A target may compile a kernel for each: see `Launch.piece`.
PIECE: Op = Op("piece", "i>i", lambda number: number, expand=lambda number: number, cost=0)

# Memory and checks. In IR from the front end, a load's index is in range wherever it can be computed.

ALLOCATE: Op = Op("allocate", ">m", pure=False)
LOAD: Op = Op("load", "mi>?", pure=False, cost=2)
STORE: Op = Op("store", "mia>", pure=False)
ADD_AT: Op = Op("add_at", "mia>", pure=False)
CHECK: Op = Op("check", "b>", pure=False)  # ends the path with its fault if the condition is false
# A store that paths which are not in its branch or loop may make too, since that does them no harm.
REMEMBER: Op = Op("remember", "mia>", pure=False)
# exercise(state, payout) is whether to stop. Only a trace has it: see `runtime/features/exercise/rewrite.py`.
EXERCISE: Op = Op("exercise", "mr>b", pure=False)
# add_outer(sums, base, row_stride, column_stride, copies, left, right) adds left[k, i] * right[k, j], for each k below
# `copies`, to the slot base + i * row_stride + j * column_stride. Only the lowering for `warp_sums` makes it.
ADD_OUTER: Op = Op("add_outer", "miiiimm>", pure=False)
# meet(pool, position, output) waits for the terms of a whole population: see `pools.py`. No target spells it.
MEET: Op = Op("meet", "mii>", pure=False)
WRITES = (STORE, ADD_AT, REMEMBER, ADD_OUTER, MEET)

# Draws are pure functions of their number on the path, so they can be made again instead of stored.

NORMAL: Op = Op("normal", "i>?", varies=True, cost=50)
UNIFORM: Op = Op("uniform", "i>?", varies=True, cost=20)
DRAWS = (NORMAL, UNIFORM)  # in the order of their Philox kinds
# These take a key, and the draw's number among those of that key.
KEYED_NORMAL: Op = Op("keyed_normal", "ii>?", varies=True, cost=80)
KEYED_UNIFORM: Op = Op("keyed_uniform", "ii>?", varies=True, cost=50)
KEYED_DRAWS = (KEYED_NORMAL, KEYED_UNIFORM)
ALL_DRAWS = (*DRAWS, *KEYED_DRAWS)
UNIFORMS = (UNIFORM, KEYED_UNIFORM)
PICK: Op = Op("pick", ">w", varies=True)  # a random word for the compiler's own choices, of the next Philox kind
PATH_LOW: Op = Op("path_low", ">w", varies=True)
PATH_HIGH: Op = Op("path_high", ">w", varies=True)
# The path's number among those of its batch, modulo 2**32. On a CPU, paths that run together share it.
POINT: Op = Op("point", ">w", varies=True)
SEED_LOW: Op = Op("seed_low", ">w")
SEED_HIGH: Op = Op("seed_high", ">w")


def is_uniform(value: Value) -> bool:
    return any(match(value, op) for op in UNIFORMS)


def _round_key(number: Value) -> Value:
    position = int(literal(number))
    return (SEED_LOW, SEED_HIGH)[position % 2]() + philox.round_keys((0, 0))[position]


ROUND_KEY: Op = Op("round_key", "i>w", expand=_round_key)  # a word of `philox.round_keys`, by its constant number
