"""The `cpu-jit` target: vector code from LLVM, on all cores."""

from __future__ import annotations

import os
import re
import time
from array import array
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np

from ...errors import DeviceError
from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, F32, Function, Space, local_buffers, walk
from ...ir.profile import Profile
from ...targets.layout import Kernel, Layout
from ...targets.llvm.emit import emit_llvm, native_ops
from ...targets.llvm.values import Vectors
from ..launch import SMALLEST_BLOCK, Floats, Launch, address_of
from ..target import Assembly, Device, Executable, Flavour, Target
from .native import NativeFunction, assembly, host_cpu, llvm_version

_WAVE_BYTES = 1 << 24  # of block sums in flight
_THREADING_SECONDS = 3e-4  # a shorter run stays on the calling thread
_REPORT_SECONDS, _STOP_SECONDS = 0.1, 0.5
_KEPT_BYTES = 1 << 16  # of scratch memory, for a thread's next call
_SCRATCH_BYTES = 1 << 32  # of all threads together
_MOST_THREADS = 1024
_NEXT_TASK, _STOP = 10, 11  # fields of the launch in kernel.ll


def _vector_bits() -> int:
    features = host_cpu()[1].split(",")
    return 512 if "+avx512dq" in features else 256 if "+avx" in features else 128


def cpu_profile(flavour: Flavour) -> Profile:
    native = native_ops(flavour.strict, flavour.host)
    # Tangents pay only while they stay in registers, of which AVX2 has half as many as the others.
    worth = 1.5 if _vector_bits() == 256 else 2.5
    return Profile(native, tangent_worth=worth, recompute_cost=2, draw_ring=True, store_budget=1 << 20)


class CpuJit(Target):
    name, language = "cpu-jit", "llvm"

    def devices(self) -> list[Device]:
        return [Device("cpu-jit:0", self.name, host_cpu()[0], "cpu", llvm_version(), True)]

    def profile(self, flavour: Flavour) -> Profile:
        return cpu_profile(flavour)

    def emit(self, function: Function, layout: Layout, flavour: Flavour) -> Kernel:
        bits = _vector_bits()
        lanes = bits // 8 // flavour.real.size
        # Several registers hide latency, but multiply the time to compile and the memory for local arrays.
        size = sum(1 for _ in walk(function.body))
        elements = sum(buffer.static_size or 0 for buffer in local_buffers(function.body))
        registers = 1 if flavour.host or size > 3000 or elements > 1 << 16 else 2 if size > 1000 else 4
        if flavour.host and not function.buffers(Space.SUM):
            lanes = 1
        mask = "i1" if bits == 512 else f"i{8 * flavour.real.size}"
        kind = {512: "v", 256: "x"}.get(bits, "")
        flushes = bool(kind) and flavour.real is F32 and not flavour.strict
        return emit_llvm(function, layout, Vectors(flavour.real, lanes, registers, mask, kind, flushes))

    def assemble(self, kernel: Kernel, flavour: Flavour) -> Assembly:
        text = assembly(kernel.source)
        registers = set(re.findall(r"%[xyz]mm(\d+)", text) or re.findall(r"\bv(\d+)\.", text))
        slots = dict(re.findall(r"([^\s,]+)\s+(?:#|//) (\d+)-byte (?:Folded )?Spill", text))
        return Assembly(text, "gas", len(registers), sum(map(int, slots.values())))

    def load(self, kernel: Kernel, flavour: Flavour, device: int) -> Executable:
        return _Runner(kernel, NativeFunction(kernel.source, 1 if flavour.host else 2))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_THREADS, "nablajit")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Scratch:
    """One thread's memory, and the place where the kernel reports a failure: its check, then its position."""

    def __init__(self, size: int) -> None:
        try:
            self.size, self.memory, self.failure = size, np.empty(size // 8 + 17), array("q", (-1, 0))
        except MemoryError:
            problem = f"Each thread needs {size >> 20:,} MB for this payoff's arrays, and memory has run out."
            raise DeviceError(f"{problem}\n  Use smaller local arrays, or fewer threads=.") from None
        self.addresses = (address_of(self.memory) + 63) & -64, self.failure.buffer_info()[0]


class _Runner:
    def __init__(self, kernel: Kernel, function: NativeFunction) -> None:
        self.kernel, self.function = kernel, function
        self.seconds_per_path = 0.0 if kernel.lanes == 1 else float("inf")
        self.row_size = kernel.function.output_size
        self.spare: list[_Scratch] = []

    def __call__(self, launch: Launch) -> None:
        if not len(launch.sums):  # so no order matters, and small blocks share the work best
            size = BATCHES * (1 + launch.end // (BATCHES * _MOST_THREADS))
            self.run_wave(launch, launch.sums, 0, launch.end, size, -(-launch.end // size))
            return
        if launch.end <= SMALLEST_BLOCK:
            self.run_wave(launch, launch.sums, 0, launch.end, SMALLEST_BLOCK, 1)
            return
        size, wave = launch.block_size, max(1, _WAVE_BYTES // max(launch.sums.nbytes, 1))
        wave = min(wave, -(-launch.end // size))
        sums = np.empty((wave, *launch.sums.shape))
        for start in range(0, launch.end, wave * size):
            end = min(start + wave * size, launch.end)
            blocks = sums[: -(-(end - start) // size)]
            blocks[:] = 0
            self.run_wave(launch, blocks, start, end, size, len(blocks))
            with np.errstate(all="ignore"):
                for block in blocks:
                    launch.sums += block

    def run_wave(self, launch: Launch, sums: Floats, start: int, end: int, size: int, blocks: int) -> None:
        kernel, slots, begin = self.kernel, len(launch.sums), launch.begin if start == 0 else start
        inputs, origin = launch.inputs.address, launch.origin + start
        outputs = inputs if launch.outputs is launch.inputs.numbers else address_of(launch.outputs)
        outputs += 8 * self.row_size * (begin - launch.begin)
        fields = array(
            "Q",
            (
                inputs,
                address_of(sums),
                outputs,
                launch.seed,
                origin,
                begin - start,
                end - start,
                size,
                blocks,
                slots,
                0,
                0,
            ),
        )
        scratch_bytes = 8 * slots * kernel.lanes + (launch.inputs.scratch_bytes(kernel) if kernel.scratch else 0)
        if self.seconds_per_path * (end - begin) < _THREADING_SECONDS:
            reports = [self.work(fields, scratch_bytes)]
            seconds = reports[0][2]
        else:
            # Even one thread runs in the pool, which leaves this one free to see a Ctrl-C.
            tasks = -(-min(end - start, blocks * BATCHES) // kernel.lanes)
            threads = min(
                launch.threads or usable_cores(), tasks, _MOST_THREADS, 1 + _SCRATCH_BYTES // (scratch_bytes + 1)
            )
            futures = [
                _pool(os.getpid()).submit(self.work, fields, scratch_bytes, launch, sums) for _ in range(threads)
            ]
            try:
                while launch.progress and wait(futures, _REPORT_SECONDS).not_done:
                    done = max(fields[_NEXT_TASK] - threads, 0) / (blocks * BATCHES // kernel.lanes)
                    launch.report(begin + int(min(done, 1) * (end - begin)))
                reports = [future.result() for future in futures]
            except BaseException:
                fields[_STOP] = 1
                wait(futures, _STOP_SECONDS)
                raise
            seconds = sum(seconds for _, _, seconds in reports)
            launch.report(end)
        if fields[_STOP]:
            position, check, _ = min(report for report in reports if report[1] >= 0)
            raise PathFailed(kernel.checks[check], origin + position)
        if kernel.lanes > 1:
            self.seconds_per_path = seconds / (end - begin)

    def work(self, fields: array[int], scratch_bytes: int, *memory: object) -> tuple[int, int, float]:
        """One thread's share. Returns the position and the check of a failure, and its own time.

        It holds the launch's `memory`, since a caller that is interrupted does not wait for a very long path.
        """
        try:
            scratch = self.spare.pop()
        except IndexError:
            scratch = _Scratch(scratch_bytes)
        if scratch.size < scratch_bytes:
            scratch = _Scratch(scratch_bytes)
        started = time.perf_counter()
        self.function.call(fields.buffer_info()[0], *scratch.addresses)
        seconds, (check, position) = time.perf_counter() - started, scratch.failure
        if check < 0 and scratch_bytes <= _KEPT_BYTES:
            self.spare.append(scratch)
        return position, check, seconds


CPU_JIT = CpuJit()
