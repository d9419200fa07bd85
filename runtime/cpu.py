"""The `cpu-jit` target: vector code from LLVM, on all cores."""

from __future__ import annotations

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from ..ir.interpreter import PathFailed
from ..ir.nodes import BATCHES, Function, Space, instructions, walk
from ..ir.profile import Profile
from ..targets.layout import Kernel, Layout, local_buffers
from ..targets.llvm import emit_llvm, native_ops
from ..targets.llvm_values import Vectors
from .launch import Floats, Launch
from .native import NativeFunction, host_cpu, llvm_version
from .target import Device, Executable, Flavour, Target

_WAVE_BYTES = 1 << 24  # of block sums in flight
_THREADING_SECONDS = 3e-4  # a shorter run stays on the calling thread
_MOST_THREADS = 1024
_STOP = 11  # a field of the launch in kernel.ll


def cpu_profile(flavour: Flavour) -> Profile:
    native = native_ops(flavour.strict, flavour.host)
    return Profile(native, tangent_worth=2.5, recompute_cost=2, draw_ring=True, store_budget=1 << 20)


class CpuJit(Target):
    name = "cpu-jit"

    def devices(self) -> list[Device]:
        return [Device("cpu-jit:0", self.name, host_cpu()[0], "cpu", llvm_version(), True)]

    def profile(self, flavour: Flavour) -> Profile:
        return cpu_profile(flavour)

    def emit(self, function: Function, layout: Layout, flavour: Flavour) -> Kernel:
        features = host_cpu()[1].split(",")
        bits = 512 if "+avx512dq" in features else 256 if "+avx" in features else 128
        lanes = bits // 8 // flavour.real.size
        # Several registers hide latency, but multiply the time to compile and the memory for local arrays.
        size = sum(1 for _ in walk(function.body))
        elements = sum(buffer.static_size or 0 for buffer in local_buffers(instructions(function.body)))
        registers = 1 if flavour.host or size > 3000 or elements > 1 << 16 else 2 if size > 1000 else 4
        if flavour.host and not function.buffers(Space.SUM):
            lanes = 1
        mask = "i1" if bits == 512 else f"i{8 * flavour.real.size}"
        return emit_llvm(function, layout, Vectors(lanes, registers, mask, {512: "v", 256: "x"}.get(bits, "")))

    def load(self, kernel: Kernel, flavour: Flavour, device: int) -> Executable:
        return _Runner(kernel, NativeFunction(kernel.source, 1 if flavour.host else 2))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_THREADS, "nablajit")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


class _Runner:
    def __init__(self, kernel: Kernel, function: NativeFunction) -> None:
        self.kernel, self.function = kernel, function
        self.seconds_per_path = 0.0 if kernel.lanes == 1 else float("inf")
        self.row_size = kernel.function.output_size

    def __call__(self, launch: Launch) -> None:
        size = launch.block_size
        if launch.end <= size:
            self.run_wave(launch, launch.sums, 0, launch.end, 1)
            return
        wave = max(1, _WAVE_BYTES // max(launch.sums.nbytes, 1))
        for start in range(0, launch.end, wave * size):
            end = min(start + wave * size, launch.end)
            sums = np.zeros((-(-(end - start) // size), *launch.sums.shape))
            self.run_wave(launch, sums, start, end, len(sums))
            for block in sums:
                launch.sums += block

    def run_wave(self, launch: Launch, sums: Floats, start: int, end: int, blocks: int) -> None:
        kernel, slots, begin = self.kernel, len(launch.sums), max(launch.begin, start)
        outputs = _address(launch.outputs) + 8 * self.row_size * (begin - launch.begin)
        fields = (ctypes.c_uint64 * 12)(
            *(_address(launch.inputs.numbers), _address(sums), outputs, launch.seed, launch.origin + start),
            *(begin - start, end - start, launch.block_size, blocks, slots),
        )
        scratch_bytes = 8 * slots * kernel.lanes + launch.inputs.scratch_bytes(kernel) + 128

        def work() -> tuple[int, int]:
            scratch, failure = np.empty(scratch_bytes, np.uint8), (ctypes.c_int64 * 2)(-1, 0)
            self.function.call(fields, (_address(scratch) + 63) & -64, failure)
            return failure[1], failure[0]

        threads = 1
        started = time.perf_counter()
        if self.seconds_per_path * (end - begin) < _THREADING_SECONDS:
            reports = [work()]
        else:
            # Even one thread runs in the pool, which leaves this one free to see a Ctrl-C.
            tasks = -(-min(end - start, blocks * BATCHES) // kernel.lanes)
            threads = min(launch.threads or usable_cores(), tasks, _MOST_THREADS)
            futures = [_pool(os.getpid()).submit(work) for _ in range(threads)]
            try:
                reports = [future.result() for future in futures]
            except BaseException:
                fields[_STOP] = 1
                wait(futures)
                raise
        if fields[_STOP]:
            position, check = min(report for report in reports if report[1] >= 0)
            raise PathFailed(kernel.checks[check], launch.origin + start + position)
        if kernel.lanes > 1:
            self.seconds_per_path = (time.perf_counter() - started) * threads / (end - begin)


CPU_JIT = CpuJit()
