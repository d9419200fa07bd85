"""CUDA-C: the dialect's table, and the kernel's frame. The text needs no header, as NVRTC has none."""

from __future__ import annotations

from importlib.resources import files
from string import Template
from textwrap import indent

from ..ir.nodes import BATCHES, BOOL, F32, F64, INT, WORD, Function, Type
from .c_family import Body, Dialect
from .layout import Kernel, Layout

THREADS = 128

Spellings = dict[str | tuple[str, Type], str]

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_INFIX |= {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>"}
_CALLED = ("sqrt", "floor", "rint", "power_of_two", "exponent", "mantissa")

_EXACT: Spellings = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()},
    **{(name, type): f"{name}{suffix}({{0}})" for name in _CALLED for type, suffix in ((F32, "f"), (F64, ""))},
    **{name: name for name in ("path_low", "path_high", "seed_low", "seed_high")},
    # Signed overflow is undefined in C, and the checks for it rely on wrapping.
    **{(name, INT): f"(int)((unsigned){{0}} {_INFIX[name]} (unsigned){{1}})" for name in ("add", "sub", "mul")},
    ("neg", INT): "(int)(0u - (unsigned){0})",
    ("abs", INT): "(int)({0} < 0 ? 0u - (unsigned){0} : (unsigned){0})",
    ("min", INT): "min({0}, {1})",
    ("max", INT): "max({0}, {1})",
    "neg": "-{0}",
    "not": "!{0}",
    "select": "{0} ? {1} : {2}",
    "mul_high": "__umulhi({0}, {1})",
    "quotient": "{0} / max({1}, 1u)",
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
    ("exp", F32): "__expf({0})",
    ("log", F32): "__logf({0})",
    ("sigmoid", F32): "__fdividef(1.0f, 1.0f + __expf(-{0}))",
    ("draw_radius", F32): "draw_radiusf({0})",
    ("draw_cosine", F32): "-__cosf(draw_anglef({0}))",
    ("draw_sine", F32): "-__sinf(draw_anglef({0}))",
}
_TYPES = {BOOL: "bool", INT: "int", WORD: "unsigned", F32: "float", F64: "double"}


def native_ops(strict: bool) -> frozenset[tuple[str, Type]]:
    return frozenset(key for key in (_EXACT if strict else _FAST) if isinstance(key, tuple))


def emit_cuda(function: Function, layout: Layout, real: Type, strict: bool) -> Kernel:
    body = Body(function, layout, Dialect(_TYPES, _EXACT if strict else _FAST), real)
    source = Template(files(__package__).joinpath("kernel.cuh").read_text(encoding="utf-8")).substitute(
        real=_TYPES[real],
        threads=THREADS,
        batches=BATCHES,
        pool=16384 // real.size if body.scatters else 1,
        prologue=indent("\n".join(body.prologue), " " * 2),
        open_sums=indent("\n".join(body.open_sums), " " * 4),
        body=indent("\n".join(body.lines), " " * 6),
        close_sums=indent("\n".join(body.close_sums), " " * 4),
    )
    return Kernel(function, layout, source, THREADS, body.checks, body.scratch, frozenset(body.input_types))
