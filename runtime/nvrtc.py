"""CUDA-C to a cubin. It needs NVRTC, but no driver and no GPU."""

from __future__ import annotations

from typing import Any

from ..errors import DeviceError
from .cache import cached

INSTALL = 'Install nablajit with its "cuda" extra: pip install ".[cuda]" in its checkout.'


def compile_cuda(source: str, architecture: str, strict: bool) -> bytes:
    """`architecture` is a compute capability, such as "90"."""
    try:
        from cuda.bindings import nvrtc

        version = nvrtc.nvrtcVersion()[1:]
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f'The "cuda" target needs NVRTC, which did not load: {error}\n  {INSTALL}') from error
    # The IR says where to fuse. Were NVRTC to choose too, an adjoint could recompute a value differently.
    options = [f"--gpu-architecture=sm_{architecture}", "--std=c++17", "--fmad=false"]
    if not strict:
        options += ["--ftz=true", "--prec-sqrt=false"]
    return cached(lambda: _compile(nvrtc, source, options), source, options, version)


def _compile(nvrtc: Any, source: str, options: list[str]) -> bytes:
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"payoff.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise DeviceError(f"NVRTC could not compile the kernel ({status.name}):\n{log.decode(errors='replace')}")
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
