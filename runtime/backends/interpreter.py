"""The `cpu` target: the IR's interpreter. Under `strict` it runs the IR of `cpu-jit`, and sums in its order."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from functools import partial

import numpy as np

from ...errors import warn
from ...ir.interpreter import Interpreter
from ...ir.nodes import BATCHES, INT, Function, Space, Type, constant, local_buffers
from ...ir.op import OPS
from ...ir.printer import format_function
from ...ir.profile import Profile
from ...ir.site import Marks
from ...targets.layout import Kernel, Layout
from ..launch import Launch
from ..reference import interpreter_arguments
from ..target import Device, Executable, KernelOptions, Target
from .cpu import cpu_profile

_MOST_PATHS = 1 << 14
_MOST_BYTES = 1 << 27
_SLOW_SECONDS = 2


class Reference(Target):
    name = "cpu"
    language = "ir"

    @property
    def host(self) -> Target:
        return self

    def devices(self) -> list[Device]:
        return [Device("cpu:0", self.name, "reference interpreter", "cpu", f"NumPy {np.__version__}", True)]

    def profile(self, options: KernelOptions) -> Profile:
        profile = cpu_profile(options)
        everything = frozenset((name, type) for name in OPS for type in Type)
        return profile if options.strict else replace(profile, native=everything, expand_draws=False, block_totals=1)

    def emit(self, function: Function, layout: Layout, options: KernelOptions) -> Kernel:
        scratch = [(buffer, buffer.type.size) for buffer in local_buffers(function.body)]
        marks = Marks("#")
        return Kernel(function, layout, format_function(function, marks), scratch=scratch, sites=marks.sites)

    def load(self, kernel: Kernel, options: KernelOptions, device: int) -> Executable:
        # A path may add to an array's slot twice. Then the order of `cpu-jit` needs one path a batch at a time.
        repeats = any(buffer.length is not constant(1, INT) for buffer in kernel.function.buffers(Space.SUM))
        return partial(_run, kernel, options, BATCHES if options.strict and repeats else _MOST_PATHS)


def _run(kernel: Kernel, options: KernelOptions, most_paths: int, launch: Launch) -> None:
    affordable = _MOST_BYTES // max(launch.inputs.scratch_bytes(kernel), 1)
    together = max(1, min(most_paths, affordable))
    deadline = time.perf_counter() + _SLOW_SECONDS
    for begin, end in launch.pieces(launch.block_size):
        sums = launch.sums if begin == launch.begin else np.zeros_like(launch.sums)
        for first, last in launch.pieces(together, begin, end):
            arguments = interpreter_arguments(kernel.function, launch, sums, first - launch.begin, last - first)
            Interpreter(arguments, launch.seed, launch.origin + first, last - first, options.host).run(kernel.function)
            launch.report(last)
            if time.perf_counter() > deadline:
                warn('target="cpu" is the reference interpreter, and slow. For speed, use target="cpu-jit".')
                deadline = math.inf
        if sums is not launch.sums:
            launch.sums += sums


REFERENCE = Reference()
