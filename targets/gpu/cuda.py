"""CUDA-C, which NVRTC and HIPRTC both compile. The text needs no header, as NVRTC has none."""

from __future__ import annotations

from ...ir.nodes import BOOL, F32, F64, INT, WORD
from .dialect import COMMON, INFIX, Dialect, Spellings

_CALLED = ("sqrt", "floor", "rint", "power_of_two", "exponent", "mantissa")

_EXACT: Spellings = {
    **COMMON,
    **{(name, type): f"{name}{suffix}({{0}})" for name in _CALLED for type, suffix in ((F32, "f"), (F64, ""))},
    # Signed overflow is undefined in C, and the checks for it rely on wrapping.
    **{(name, INT): f"(int)((unsigned){{0}} {INFIX[name]} (unsigned){{1}})" for name in ("add", "sub", "mul")},
    ("neg", INT): "(int)(0u - (unsigned){0})",
    ("abs", INT): "(int)({0} < 0 ? 0u - (unsigned){0} : (unsigned){0})",
    ("piece", INT): "PIECE({0})",
    "mul_high": "__umulhi({0}, {1})",
    ("abs", F32): "fabsf({0})",
    ("abs", F64): "fabs({0})",
    ("copysign", F32): "copysignf({0}, {1})",
    ("copysign", F64): "copysign({0}, {1})",
    ("fmod", F32): "fmodf({0}, {1})",
    ("fmod", F64): "fmod({0}, {1})",
}
_FAST: Spellings = {
    **_EXACT,
    ("fma", F32): "fmaf({0}, {1}, {2})",
    ("fma", F64): "fma({0}, {1}, {2})",
    ("fast_div", F32): "__fdividef({0}, {1})",
    ("tame_div", F64): "tame_div({0}, {1})",
    ("tame_sqrt", F64): "tame_sqrt({0})",
    ("min", F32): "leastf({0}, {1})",
    ("max", F32): "mostf({0}, {1})",
    ("exp", F32): "__expf({0})",
    ("log", F32): "__logf({0})",
    ("tanh", F32): "tanhf({0})",
    ("sigmoid", F32): "__fdividef(1.0f, 1.0f + __expf(-{0}))",
    ("draw_radius", F32): "draw_radiusf({0})",
    ("draw_cosine", F32): "__cosf(draw_anglef({0}))",
    ("draw_sine", F32): "__sinf(draw_anglef({0}))",
}
_OWN_SHARED_BYTES = 37 << 10  # the most that warp.cuh declares
_MOST_CACHE_BYTES = 42 << 10  # with more, too few work-groups fit on a processor
_TYPES = {BOOL: "bool", INT: "int", WORD: "unsigned", F32: "float", F64: "double"}


def cuda_dialect(strict: bool, shared_bytes: int = 0) -> Dialect:
    """`shared_bytes` is the most shared memory that the device gives a work-group."""
    cache_bytes = min(max(shared_bytes - _OWN_SHARED_BYTES, 0), _MOST_CACHE_BYTES)
    return Dialect("kernel.cuh", _TYPES, _EXACT if strict else _FAST, cache_bytes=cache_bytes)
