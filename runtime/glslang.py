"""GLSL to SPIR-V, by glslang's own program."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from ..errors import DeviceError
from .cache import cached


def find_glslang() -> str:
    program = shutil.which("glslang") or shutil.which("glslangValidator")
    if not program:
        raise DeviceError(
            'The "vulkan" target needs the glslang program on PATH.\n'
            "  It is glslang-tools in apt, glslang in Homebrew and conda-forge, and part of the Vulkan SDK."
        )
    return program


def compile_glsl(source: str) -> bytes:
    command = [find_glslang(), "--stdin", "-S", "comp", "--target-env", "vulkan1.1"]

    def compile() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "kernel.spv")
            done = subprocess.run([*command, "-o", output], input=source, capture_output=True, text=True)
            if done.returncode:
                raise DeviceError(f"glslang could not compile the kernel:\n{done.stdout}{done.stderr}")
            return output.read_bytes()

    return cached(compile, source, command, Path(command[0]).stat().st_mtime)
