"""Philox and the Box-Muller transform, in IR. `ir/philox.py` is their reference."""

from __future__ import annotations

from .. import philox
from ..nodes import F32, WORD, Type, Value, constant
from ..ops import CONVERT, EQ, FMA, MIN, MUL_HIGH, PATH_HIGH, PATH_LOW, RINT, SEED_HIGH, SEED_LOW, SELECT, SQRT
from .arithmetic import call, polynomial
from .coefficients import COS_PI, SIN_PI
from .exponential import log_of_normal


def words(kind: int, block: Value) -> tuple[Value, Value, Value, Value]:
    """The four random words of one block of the path's draws."""
    a: Value = CONVERT(block, type=WORD)
    b: Value = constant(kind, WORD)
    c, d = PATH_LOW(), PATH_HIGH()
    left, right = philox.MULTIPLIERS
    for step in range(philox.ROUNDS):
        first = SEED_LOW() + (step * philox.KEY_STEPS[0] & philox.LOW)
        second = SEED_HIGH() + (step * philox.KEY_STEPS[1] & philox.LOW)
        a, b, c, d = MUL_HIGH(c, right) ^ (b ^ first), c * right, MUL_HIGH(a, left) ^ (d ^ second), a * left
    return a, b, c, d


def uniform(word: Value, type: Type) -> Value:
    unit = _unit(CONVERT(word, type=type))
    return MIN(unit, 1 - 2.0**-24) if type is F32 else unit


def normal_pair(radius_word: Value, angle_word: Value, type: Type) -> tuple[Value, Value]:
    radius, angle = call("draw_radius", CONVERT(radius_word, type=type)), CONVERT(angle_word, type=type)
    return radius * call("draw_cosine", angle), radius * call("draw_sine", angle)


def _unit(word: Value) -> Value:
    return FMA(word, 2.0**-32, 2.0**-33)


def radius(word: Value) -> Value:
    return SQRT(-2 * log_of_normal(_unit(word)))


def _half_turns(word: Value) -> tuple[Value, Value]:
    """The angle, less the nearest whole number of half turns; and whether that number is odd."""
    angle = FMA(word, 2.0**-31, 2.0**-32)
    return angle - RINT(angle), EQ(RINT(angle), 1.0)


def cosine(word: Value) -> Value:
    rest, odd = _half_turns(word)
    return SELECT(odd, -1.0, 1.0, type=word.type) * polynomial(rest * rest, COS_PI[word.type])


def sine(word: Value) -> Value:
    rest, odd = _half_turns(word)
    return SELECT(odd, -1.0, 1.0, type=word.type) * rest * polynomial(rest * rest, SIN_PI[word.type])
