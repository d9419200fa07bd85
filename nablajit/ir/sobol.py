"""The scrambling of Sobol points. It is written for any 32-bit integers that wrap: the IR's, or NumPy's."""

from __future__ import annotations

from typing import Any

KIND = 3  # of the Philox block from which a batch takes its scramble
DIGIT_BITS = 6  # of a point's number, looked up at once


def _signed(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _shifted(x: Any, bits: int) -> Any:
    return (x >> bits) & (2 ** (32 - bits) - 1)


def _mixed(x: Any) -> Any:
    """The last step of MurmurHash3."""
    x = (x ^ _shifted(x, 16)) * _signed(0x85EBCA6B)
    x = (x ^ _shifted(x, 13)) * _signed(0xC2B2AE35)
    return x ^ _shifted(x, 16)


def reversed_bits(x: Any) -> Any:
    for bits, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF)):
        x = ((x >> bits) & mask) | ((x & mask) * 2**bits)
    return x


def scrambled(x: Any, dimension: Any, keys: Any) -> Any:
    """Owen's scrambling of a coordinate whose bits are reversed, by the hash of Laine and Karras.

    In a sum or a product each bit depends on the lower ones alone, as each digit must on those before it. The
    constants are Vegdahl's.
    """
    offset, factor = (_mixed(key + dimension * _signed(0x9E3779B9)) for key in keys)
    x = ((x ^ x * 0x3D20ADEA) + offset) * (factor | 1)
    x = x ^ x * 0x05526C56
    return reversed_bits(x ^ x * 0x53A22864)
