"""IEEE fp64 arithmetic on pairs of 32-bit words, for devices that have none.

Results are correctly rounded, so a comparison of dates comes out as it does in Python. Subnormal numbers count as 0.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..builder import as_value
from ..nodes import F32, INT, TRUE, WORD, Operand, Value, active_builder
from ..ops import CONVERT, COPYSIGN, EQ, MAX, MIN, MUL_HIGH, NE, POWER_OF_TWO, SELECT

SIGN = 1 << 31
INFINITY = 0x7FF << 52
QUIET_NAN = 0xFFF << 51


def _word(x: Value) -> Value:
    return CONVERT(x, type=WORD)


@dataclass(frozen=True)
class Bits:
    """An unsigned 64-bit integer."""

    high: Value
    low: Value

    @staticmethod
    def of(number: int) -> Bits:
        return Bits(as_value(number >> 32, WORD), as_value(number & 0xFFFFFFFF, WORD))

    def __add__(self, other: Bits) -> Bits:
        low = self.low + other.low
        return Bits(self.high + other.high + _word(low < self.low), low)

    def __sub__(self, other: Bits) -> Bits:
        return Bits(self.high - other.high - _word(self.low < other.low), self.low - other.low)

    def __lt__(self, other: Bits) -> Value:
        return (self.high < other.high) | (EQ(self.high, other.high) & (self.low < other.low))

    def equals(self, other: Bits) -> Value:
        return EQ(self.high, other.high) & EQ(self.low, other.low)

    def sticky(self, inexact: Value) -> Bits:
        return Bits(self.high, self.low | _word(inexact))

    def left(self, count: Operand) -> Bits:
        count = as_value(count, INT)
        part = _word(count & 31)
        moved = Bits(self.high << part | (self.low >> 1) >> (31 - part), self.low << part)
        return pick(count < 32, moved, Bits(moved.low, as_value(0, WORD)))

    def right(self, count: Operand) -> Bits:
        count = as_value(count, INT)
        part = _word(count & 31)
        moved = Bits(self.high >> part, self.low >> part | (self.high << 1) << (31 - part))
        return pick(count < 32, moved, Bits(as_value(0, WORD), moved.high))

    def leading_zeros(self) -> Value:
        word = SELECT(EQ(self.high, 0), self.low, self.high)
        count = SELECT(EQ(self.high, 0), 32, 0, type=INT)
        for step in (16, 8, 4, 2, 1):
            empty = word < 1 << 32 - step
            word, count = SELECT(empty, word << step, word), SELECT(empty, count + step, count)
        return count

    # The same bits as a double.

    @property
    def sign(self) -> Value:
        return self.high & SIGN

    @property
    def exponent(self) -> Value:
        return CONVERT(self.high >> 20 & 0x7FF, type=INT)

    @property
    def significand(self) -> Bits:
        return pick(self.is_zero, Bits.of(0), Bits(self.high & 0xFFFFF | 0x100000, self.low))

    @property
    def size(self) -> Bits:
        return Bits(self.high & SIGN - 1, self.low)

    @property
    def is_zero(self) -> Value:
        return EQ(self.exponent, 0)

    @property
    def is_special(self) -> Value:
        return EQ(self.exponent, 0x7FF)

    @property
    def is_nan(self) -> Value:
        return Bits.of(INFINITY) < self.size

    def signed(self, sign: Value) -> Bits:
        return Bits(self.size.high | sign, self.low)


def pick(condition: Value, a: Bits, b: Bits) -> Bits:
    return Bits(SELECT(condition, a.high, b.high), SELECT(condition, a.low, b.low))


def _rounded(sign: Value, scale: Value, digits: Bits) -> Bits:
    """The double nearest to digits * 2**scale. The last digit is set if any after it would be."""
    zeros = digits.leading_zeros()
    digits = digits.left(zeros)
    exponent = scale - zeros + (63 + 1023)
    kept = digits.right(11)
    up = (digits.low & 0x7FF) + (kept.low & 1) > 0x400
    packed = Bits(_word(exponent - 1) << 20, as_value(0, WORD)) + kept + Bits.of(0).sticky(up)
    packed = pick(exponent > 0x7FE, Bits.of(INFINITY), packed)
    return pick((exponent < 1) | EQ(digits.high, 0), Bits.of(0), packed).signed(sign)


def _with_edges(result: Bits, nan: Value, infinite: Value) -> Bits:
    return pick(nan, Bits.of(QUIET_NAN), pick(infinite, Bits.of(INFINITY).signed(result.sign), result))


def negate(a: Bits) -> Bits:
    return Bits(a.high ^ SIGN, a.low)


def add(a: Bits, b: Bits) -> Bits:
    swap = a.size < b.size
    a, b = pick(swap, b, a), pick(swap, a, b)
    gap = MIN(a.exponent - b.exponent, 63)
    large = a.significand.left(10)
    small = b.significand.left(10)
    aligned = small.right(gap)
    aligned = aligned.sticky(~aligned.left(gap).equals(small))
    opposed = NE(a.sign, b.sign)
    cancels = a.size.equals(b.size) & opposed
    total = _rounded(SELECT(cancels, 0, a.sign), a.exponent - 1085, pick(opposed, large - aligned, large + aligned))
    return _with_edges(total, a.is_nan | (a.is_special & cancels), a.is_special)


def multiply(a: Bits, b: Bits) -> Bits:
    x, y = a.significand.left(11), b.significand.left(11)
    top, bottom, left, right = (
        Bits(MUL_HIGH(p, q), p * q) for p, q in ((x.high, y.high), (x.low, y.low), (x.high, y.low), (x.low, y.high))
    )
    zero = as_value(0, WORD)
    middle = Bits(zero, bottom.high) + Bits(zero, left.low) + Bits(zero, right.low)
    digits = (top + left.right(32) + right.right(32) + middle.right(32)).sticky(NE(middle.low | bottom.low, 0))
    infinite = a.is_special | b.is_special
    product = _rounded(a.sign ^ b.sign, a.exponent + b.exponent - 2108, digits)
    return _with_edges(product, a.is_nan | b.is_nan | (infinite & (a.is_zero | b.is_zero)), infinite)


def _digit_by_digit(count: int, rest: Bits, is_root: bool, divisor: Bits) -> Bits:
    """Long division, in which a square root's divisor grows with its digits."""

    def trip(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
        rest, digits = Bits(*state[:2]), Bits(*state[2:])
        digit = Bits.of(1).left(count - 1 - index)
        trial = digits.left(1) + digit if is_root else divisor
        short = rest < trial
        rest = pick(short, rest, rest - trial).left(1)
        digits = pick(short, digits, digits + digit)
        return [rest.high, rest.low, digits.high, digits.low], TRUE

    zero = as_value(0, WORD)
    rest_high, rest_low, *digits = active_builder.get().loop(count, [rest.high, rest.low, zero, zero], trip)
    return Bits(*digits).sticky(NE(rest_high | rest_low, 0))


def divide(a: Bits, b: Bits) -> Bits:
    digits = pick(b.is_special, Bits.of(0), _digit_by_digit(57, a.significand, False, b.significand))
    nan = a.is_nan | b.is_nan | (a.is_special & b.is_special) | (a.is_zero & b.is_zero)
    return _with_edges(_rounded(a.sign ^ b.sign, a.exponent - b.exponent - 56, digits), nan, a.is_special | b.is_zero)


def square_root(a: Bits) -> Bits:
    power = a.exponent - 1023
    digits = _digit_by_digit(57, a.significand.left((power & 1) + 4), True, a)
    root = _rounded(a.sign, (power >> 1) - 56, digits)
    return _with_edges(root, a.is_nan | (NE(a.sign, 0) & ~a.is_zero), a.is_special)


def equal(a: Bits, b: Bits) -> Value:
    return (a.equals(b) & ~a.is_nan) | (a.is_zero & b.is_zero)


def less(a: Bits, b: Bits) -> Value:
    negative = NE(a.sign, 0)
    ordered = SELECT(NE(a.sign, b.sign), negative, SELECT(negative, b < a, a < b))
    return ordered & ~(a.is_nan | b.is_nan | (a.is_zero & b.is_zero))


def nearest_whole(a: Bits) -> Bits:
    magic = Bits.of(1075 << 52)  # 2**52, from where doubles have no fraction
    return pick(a.size < magic, add(add(a.size, magic), negate(magic)).signed(a.sign), a)


def floor(a: Bits) -> Bits:
    nearest = nearest_whole(a)
    return pick(less(a, nearest), add(nearest, Bits.of(0xBFF << 52)), nearest)


def from_integer(x: Value) -> Bits:
    return _rounded(_word(x) & SIGN, as_value(0, INT), Bits(as_value(0, WORD), _word(abs(x))))


def to_integer(a: Bits) -> Value:
    size = CONVERT(a.significand.right(MIN(MAX(1075 - a.exponent, 0), 63)).low, type=INT)
    return SELECT(NE(a.sign, 0), -size, size)


def to_single(a: Bits) -> Value:
    digits = a.significand.right(21).sticky(NE(a.low & 0x1FFFFF, 0)).low
    kept = (digits >> 8) + _word((digits & 0xFF) + (digits >> 8 & 1) > 0x80)
    scale = POWER_OF_TWO(CONVERT(MIN(MAX(a.exponent - 1023, -127), 128), type=F32))
    size = SELECT(a.is_nan, float("nan"), CONVERT(kept, type=F32) * 2.0**-23 * scale)
    return COPYSIGN(size, SELECT(NE(a.sign, 0), -1.0, 1.0, type=F32))


def power_of_two(k: Bits) -> Bits:
    return Bits(_word(to_integer(k) + 1023) << 20, as_value(0, WORD))


def exponent_and_mantissa(a: Bits) -> tuple[Bits, Bits]:
    root_half = Bits.of(0x3FE6A09E667F3BCD)
    shifted = a - root_half
    return from_integer(CONVERT(shifted.high, type=INT) >> 20), Bits(shifted.high & 0xFFFFF, shifted.low) + root_half
