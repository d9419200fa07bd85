"""A driver that runs CUDA-C on the CPU: see cuda_shim.h."""

import ctypes
import functools
import subprocess
from pathlib import Path

import numpy as np

from nablajit.runtime.backends.cuda import CupyTarget
from nablajit.runtime.backends.driver import Driver
from nablajit.runtime.target import Device
from nablajit.targets.gpu.c_family import THREADS

SHIM = Path(__file__).with_name("cuda_shim.h")
FLAGS = ["-std=c++20", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-x", "c++"]


class ShimDriver(Driver):
    name, largest_buffer, memory, groups_in_flight = "shim", 1 << 30, 1 << 33, 3

    def __init__(self, compiler, folder):
        super().__init__()
        self.compiler = compiler
        self.folder = folder

    def allocate(self, size):
        return np.full(size, 0xA5, np.uint8)

    def clear(self, buffer):
        buffer[:] = 0

    def write(self, buffer, offset, data):
        buffer[offset : offset + data.nbytes] = data.view(np.uint8)

    def read(self, buffer, into):
        into.view(np.uint8)[:] = buffer[: into.nbytes]

    def copy(self, source, target, offset, size):
        self.write(target, offset, source[:size])

    def library(self, source, name):
        folder = self.folder / f"{name}{hash(source)}"
        if not folder.exists():
            folder.mkdir()
            (folder / "kernel.cu").write_text(source)
            command = [self.compiler, *FLAGS, f"-I{folder}", f"-DKERNEL={name}", SHIM, "-o", folder / "kernel.so"]
            subprocess.run(command, check=True)
        return ctypes.CDLL(folder / "kernel.so")

    def compile(self, kernel, strict):
        return self.library(kernel.source, "run_paths")

    def command(self, source, name, groups, threads, buffers):
        return functools.partial(launch, self.library(source, name), groups, threads, buffers)

    def run_tiles(self, library, groups, buffers, scalars):
        launch(library, groups, THREADS, buffers, np.ctypeslib.as_ctypes(scalars.words))


def launch(library, groups, threads, buffers, words=None):
    pointers = (ctypes.c_void_p * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
    library.launch(groups, threads, pointers, words)


def shim_target(compiler, folder):
    target = CupyTarget("shim", "", "")
    target.cards = lambda: ([Device("shim:0", "shim", "g++", "cpu", "g++", True)], {})
    target.open = lambda device: ShimDriver(compiler, folder)
    return target
