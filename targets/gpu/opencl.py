"""OpenCL C, made from the CUDA-C text token by token."""

from __future__ import annotations

import re

from ...errors import DeviceError
from ...ir.nodes import INT, WORD
from .dialect import Spellings

_TOKEN = re.compile(r'//.*|#define IN_GLOBAL|extern "C"|long long|\w+\.x\b|(__launch_bounds__)\([\w, ]+\)|[\w.]+')
_MATHS = ("sqrt", "floor", "rint", "fabs", "copysign", "fmod", "fma", "tanh")
_APPROXIMATE = ("exp", "log", "log2", "sin", "cos")
_NAMES = {
    "#define IN_GLOBAL": "#define IN_GLOBAL __global",
    'extern "C"': "",
    "long long": "long",
    "__global__": "__kernel",
    "__device__": "",
    "__forceinline__": "inline",
    "__noinline__": "",
    "__restrict__": "restrict",
    "__launch_bounds__": "__attribute__((reqd_work_group_size(THREADS, 1, 1)))",
    # These are in code for atomic sums of reals, which OpenCL lacks.
    **{
        name: f"unused{name}"
        for name in ("__syncthreads", "__shared__", "__CUDA_ARCH__", "__constant__", "__ldcs", "__stcs")
    },
    "threadIdx.x": "((unsigned)get_local_id(0))",
    "blockIdx.x": "((unsigned)get_group_id(0))",
    "gridDim.x": "((unsigned)get_num_groups(0))",
    "atomicMin": "atomic_min",
    "atomicAdd": "atomic_add",
    "__umulhi": "mul_hi",
    "__int_as_float": "as_float",
    "__float_as_int": "as_int",
    "__double_as_longlong": "as_long",
    "__longlong_as_double": "as_double",
    **{f"__{name}f": name for name in _APPROXIMATE},
    "__fdividef": "DIVIDE",
    **{f"{name}f": name for name in _MATHS},
}
_HARDWARE = {f"__{name}f": f"native_{name}" for name in _APPROXIMATE}
_HARDWARE |= {"__fdividef": "native_divide", "sqrtf": "native_sqrt"}
_OPENING = """#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define DIVIDE(a, b) ((a) / (b))
static inline int pick_int(bool condition, int a, int b) { return condition ? a : b; }
static inline unsigned pick_word(bool condition, unsigned a, unsigned b) { return condition ? a : b; }
"""
# Emulated fp64 has thousands of these. NVIDIA's compiler takes each `?:` for a branch at first, and then needs minutes.
EMULATING: Spellings = {("select", INT): "pick_int({0}, {1}, {2})", ("select", WORD): "pick_word({0}, {1}, {2})"}


def rewrite_for_opencl(source: str, hardware: bool = False) -> str:
    names = _NAMES | _HARDWARE if hardware else _NAMES

    def translate(found: re.Match[str]) -> str:
        token = found.group(1) or found.group()
        if token not in _NAMES and (token.startswith(("__", "atomic")) or token.endswith(".x")) and token[0] != "/":
            raise DeviceError(f"The CUDA name {token} has no OpenCL form in targets/gpu/opencl.py")
        return names.get(token, token)

    return _OPENING + _TOKEN.sub(translate, source)
