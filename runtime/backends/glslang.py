"""GLSL to SPIR-V, by glslang's own program."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ...errors import DeviceError
from ..cache import cached

_OPTIONS = ("--stdin", "-S", "comp", "--target-env", "vulkan1.1")


def find_glslang() -> str:
    program = shutil.which("glslang") or shutil.which("glslangValidator")
    if not program:
        raise DeviceError(
            'The "vulkan" target needs the glslang program on PATH.\n'
            "  It is glslang-tools in apt, glslang in Homebrew and conda-forge, and part of the Vulkan SDK."
        )
    return program


def _run(source: str, *options: str | Path) -> str:
    command = [find_glslang(), *_OPTIONS, *options]
    done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise DeviceError(f"glslang could not compile the kernel:\n{done.stdout}{done.stderr}")
    return done.stdout


def compile_glsl(source: str) -> bytes:
    def compile() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            _run(source, "-o", Path(folder, "kernel.spv"))
            return Path(folder, "kernel.spv").read_bytes()

    return cached(compile, source, _OPTIONS, find_glslang(), Path(find_glslang()).stat().st_mtime)


def assemble_glsl(source: str) -> str:
    return _run(source, "--spirv-dis", "-o", os.devnull).removeprefix("stdin\n")
