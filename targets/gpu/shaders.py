"""The dialects of GLSL, for Vulkan, and of WGSL. Neither needs 64-bit integers.

Shader compilers may assume that no NaN exists, and their built-in maths varies widely. So these test bits
for NaN, and use nablajit's own maths unless the `hardware` is known to be accurate.
"""

from __future__ import annotations

from ...ir.nodes import BOOL, F32, F64, INT, WORD, Type
from .dialect import COMMON, Dialect, Spellings


def _for_reals(*types: Type) -> Spellings:
    """The spellings of the ops on reals for which each shader's frame defines a function."""
    unary = {name: name for name in ("abs", "floor", "power_of_two", "exponent", "mantissa", "finite")}
    unary |= {"sqrt": "square_root", "rint": "nearest_whole"}
    binary = {"copysign": "with_sign", "div": "divide", "ordered": "ordered", "ne": "differ", "eq": "!differ"}
    binary |= {"min": "least", "max": "most"}
    return {
        **{("tame_div", type): "{0} / {1}" for type in types},
        **{("tame_sqrt", type): "sqrt({0})" for type in types},
        **{(name, type): f"{call}({{0}})" for name, call in unary.items() for type in types},
        **{(name, type): f"{call}({{0}}, {{1}})" for name, call in binary.items() for type in types},
    }


_PRIVATE_BYTES = 1 << 13  # WGSL promises no more, and NVIDIA's Vulkan driver refuses a shader with 16 KB
_FAST: Spellings = {("fma", F32): "fma({0}, {1}, {2})", ("fast_div", F32): "{0} / {1}"}
# `precise` does not reach into fma, and Mesa then regroups a chain of them, which loses bits that fp64 must keep.
_FAST_FP64: Spellings = {("fma", F64): "fma({0}, {1}, hidden({2}))"}
# As in kernel.cuh.
_ANGLE = "{0} * 1.46291808e-9f"
_HARDWARE: Spellings = {
    ("sqrt", F32): "sqrt({0})",
    ("exp", F32): "exp({0})",
    ("log", F32): "logarithm({0})",
    ("sigmoid", F32): "1.0f / (1.0f + exp(-{0}))",
    ("draw_radius", F32): "sqrt(abs(1.38629436f * log2(fma({0}, 2.32830644e-10f, 1.16415322e-10f))))",
    ("draw_cosine", F32): f"cos({_ANGLE})",
    ("draw_sine", F32): f"sin({_ANGLE})",
}
_WHOLE: Spellings = {
    **COMMON,
    ("and", BOOL): "{0} && {1}",
    ("or", BOOL): "{0} || {1}",
    ("xor", BOOL): "{0} != {1}",
    ("abs", INT): "abs({0})",
    "mul_high": "multiply_high({0}, {1})",
}


def glsl_dialect(strict: bool, hardware: bool) -> Dialect:
    return Dialect(
        "kernel.glsl",
        {BOOL: "bool", INT: "int", WORD: "uint", F32: "float", F64: "double"},
        {**_WHOLE, **_for_reals(F32, F64), **({} if strict else _FAST | _FAST_FP64), **(_HARDWARE if hardware else {})},
        suffixes={F32: "f", F64: "lf", WORD: "u"},
        constant="precise {type} {name} = {value};",  # no fusing or reordering but the IR's own
        # If a loop's counter is itself the index, Mesa's software driver may read it after it has been advanced.
        array_index="min({index}, {last})",
        argument="{name}",
        cast="{type}({value})",
        scratch_load="load_{type}({name}, {index})",
        scratch_store="store_{type}({name}, {index}, {value});",
        fail="return {number}u;",
        private_bytes=_PRIVATE_BYTES,
    )


def wgsl_dialect(strict: bool, hardware: bool) -> Dialect:
    # WGSL has no way to forbid fusing, so under `strict` each result is hidden from the compiler.
    hidden: Spellings = {(name, F32): f"hidden({COMMON[name]})" for name in ("add", "sub", "mul")}
    shifts: Spellings = {"shift_left": "{0} << u32({1})", "shift_right": "{0} >> u32({1})"}
    return Dialect(
        "kernel.wgsl",
        {BOOL: "bool", INT: "i32", WORD: "u32", F32: "f32"},
        {
            **_WHOLE,
            **shifts,
            ("round_key", INT): "launch.key{0}",
            "select": "select({2}, {1}, {0})",
            **_for_reals(F32),
            **(hidden if strict else _FAST),
            **(_HARDWARE if hardware else {}),
        },
        constant="let {name}: {type} = {value};",
        variable="var {name}: {type} = {value};",
        array="var {name}: array<{type}, {size}>;",
        sum_array="var<private> {name}: array<{type}, {size}>;",
        argument="{name}: u32",
        slots="launch.slots",
        cast="{type}({value})",
        scratch_load="load_{type}({name}, {index})",
        scratch_store="store_{type}({name}, {index}, {value});",
        fail="return {number}u;",
        private_bytes=_PRIVATE_BYTES,
    )
