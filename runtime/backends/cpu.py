"""The `cpu-jit` target: vector code from LLVM, on all cores."""

from __future__ import annotations

import math
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from ctypes import c_void_p
from dataclasses import replace
from functools import cache, partial
from time import perf_counter

import numpy as np

from ...errors import DeviceError
from ...ir import ops
from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, Function, Space, instructions, local_buffers, walk
from ...ir.profile import Profile
from ...targets.layout import Kernel, Layout
from ...targets.llvm.emit import emit_llvm, native_ops
from ..launch import SMALLEST_BLOCK, Floats, Launch, address_of
from ..target import Assembly, Device, Executable, KernelOptions, Target
from ..waiting import WAKING_SECONDS
from .native import NativeFunction, assembly, host_processor, llvm_version

_WAVE_BYTES = 1 << 24  # of block sums in flight
_THREADING_SECONDS = 3e-4  # of work for each thread. A shorter run stays on the calling thread.
_BRIEF_SECONDS = 0.01  # a piece for one thread stays too, if it is so brief that Ctrl-C can wait for it
_STOP_SECONDS = 0.5
_KEPT_BYTES = 1 << 16  # of scratch memory, for a thread's next call
_SCRATCH_BYTES = 1 << 32  # of all threads together
_MOST_THREADS = 1024
_MOST_OPTIMISED_PARAMETERS = 500  # of host code. LLVM's time to find them all registers goes as their square.
_NEXT_TASK, _STOP = 10, 11  # fields of the launch in kernel.ll

# Of some threads: the position and the check of the lowest path that has failed, if any, and their seconds.
_Report = tuple[tuple[int, int] | None, float]


def cpu_profile(options: KernelOptions) -> Profile:
    native = native_ops(options.strict, options.host)
    # Tangents pay only while they stay in registers, of which AVX2 has half as many as the others.
    has_few_registers = host_processor().unit.bits == 256
    most_cost = 1.5 if has_few_registers else 2.5
    # Each total takes four registers.
    totals = 1 if options.strict or options.host else 3 if has_few_registers else 6
    return Profile(native, most_cost, recompute_cost=2, draw_ring=True, store_budget=1 << 20, block_totals=totals)


def _runs_batches(function: Function) -> bool:
    """Whether host code is a pullback, whose batches can share a vector. Set-up calls the C library for each row."""
    return bool(function.buffers(Space.SUM)) or any(each.op is ops.POINT for each in instructions(function.body))


class CpuJit(Target):
    name = "cpu-jit"
    language = "llvm"

    def devices(self) -> list[Device]:
        return [Device("cpu-jit:0", self.name, host_processor().name, "cpu", llvm_version(), True)]

    def profile(self, options: KernelOptions) -> Profile:
        return replace(cpu_profile(options), lane_state=True)

    def emit(self, function: Function, layout: Layout, options: KernelOptions) -> Kernel:
        # Several registers hide latency, but multiply the time to compile and the memory for local arrays.
        size = sum(1 for _ in walk(function.body))
        elements = sum(buffer.static_size or 0 for buffer in local_buffers(function.body))
        registers = 1 if options.host or size > 3000 or elements > 1 << 16 else 2 if size > 1000 else 4
        one_lane = options.host and not _runs_batches(function)
        return emit_llvm(function, layout, host_processor().vectors(options.real, registers, options.strict, one_lane))

    def emission_key(self, options: KernelOptions) -> object:
        return host_processor().unit

    def assemble(self, kernel: Kernel, options: KernelOptions) -> Assembly:
        text = assembly(kernel.source, host_processor())
        registers = set(re.findall(r"%[xyz]mm(\d+)", text) or re.findall(r"\bv(\d+)\b", text))
        slots = dict(re.findall(r"([^\s,]+)\s+(?:#+|//|;) (\d+)-byte (?:Folded )?Spill", text))
        return Assembly(text, "gas", len(registers), sum(map(int, slots.values())))

    def load(self, kernel: Kernel, options: KernelOptions, device: int) -> Executable:
        is_sprawling = len(kernel.function.parameters) > _MOST_OPTIMISED_PARAMETERS
        return _Runner(kernel, NativeFunction(kernel.source, 2 if not options.host else 0 if is_sprawling else 1))


@cache
def _idle_threads(process: int) -> list[ThreadPoolExecutor]:
    """A pool for each idle thread of one process. A forked child needs its own, since threads do not survive a fork."""
    return []


def _start(work: Callable[[], _Report]) -> Future[_Report]:
    """Run `work` on the thread that was last busy.

    One large pool would lose count of its idle threads, and start new ones call after call.
    """
    idle = _idle_threads(os.getpid())
    try:
        thread = idle.pop()
    except IndexError:
        thread = ThreadPoolExecutor(1, "nablajit")

    def run() -> _Report:
        try:
            return work()
        finally:
            idle.append(thread)

    return thread.submit(run)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Scratch:
    """One thread's memory, and the place where the kernel reports a failure: its check, then its position."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.failure = array("q", (-1, 0))
        try:
            self.memory = np.empty(size // 8 + 17)
        except MemoryError:
            problem = f"Each thread needs {size >> 20:,} MB for this payoff's arrays, and memory has run out."
            raise DeviceError(f"{problem}\n  Use smaller local arrays, or fewer threads=.") from None
        # Converted once, which a small call feels.
        self.address = c_void_p((address_of(self.memory) + 63) & -64)
        self.failure_address = c_void_p(self.failure.buffer_info()[0])


class _Runner:
    def __init__(self, kernel: Kernel, function: NativeFunction) -> None:
        self.kernel = kernel
        self.function = function
        unknown = 0.0 if kernel.lanes == 1 else math.inf
        self.seconds_per_path: defaultdict[int | None, float] = defaultdict(lambda: unknown)  # by `Launch.piece`
        self.row_size = kernel.function.output_size
        self.spare: list[_Scratch] = []

    def __call__(self, launch: Launch) -> None:
        if launch.end <= BATCHES or (launch.end <= SMALLEST_BLOCK and len(launch.sums)):
            self.run_wave(launch, launch.sums, 0, launch.end, SMALLEST_BLOCK, 1)
            return
        if not len(launch.sums):  # so no order matters, and small blocks share the work best
            size = BATCHES * (1 + launch.end // (BATCHES * _MOST_THREADS))
            self.run_wave(launch, launch.sums, 0, launch.end, size, -(-launch.end // size))
            return
        size = launch.block_size
        wave = max(1, _WAVE_BYTES // max(launch.sums.nbytes, 1))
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
        """Run the positions from `start` to `end`, as `blocks` of `size` that each have their own `sums`."""
        kernel = self.kernel
        slots = len(launch.sums)
        begin = start or launch.begin
        origin = launch.first_path - launch.begin + start
        inputs = launch.inputs.address
        outputs = (
            inputs if launch.outputs is launch.inputs.numbers else launch.outputs.size and address_of(launch.outputs)
        )
        if start:
            outputs += 8 * self.row_size * (begin - launch.begin)
        totals = slots and address_of(sums)
        first, last = begin - start, end - start
        fields = array("Q", (inputs, totals, outputs, launch.seed, origin, first, last, size, blocks, slots, 0, 0))
        scratch_bytes = 8 * slots * kernel.lanes + (launch.inputs.scratch_bytes(kernel) if kernel.scratch else 0)
        piece = launch.piece
        expected = self.seconds_per_path[piece] * (end - begin)
        if expected < _THREADING_SECONDS or (piece is not None and launch.threads == 1 and expected < _BRIEF_SECONDS):
            failure, seconds = self.work(fields, scratch_bytes)
        else:
            tasks = math.ceil(min(min(end - start, blocks * BATCHES) / kernel.lanes, expected / _THREADING_SECONDS))
            threads = min(
                launch.threads or usable_cores(), tasks, _MOST_THREADS, 1 + _SCRATCH_BYTES // (scratch_bytes + 1)
            )

            work = partial(self.work, fields, scratch_bytes, launch, sums)
            report = partial(_report, launch, fields, range(begin, end), blocks * BATCHES // kernel.lanes, threads)
            failure, seconds = _on_threads(work, threads, fields, report if launch.progress else None)
            launch.report(end)
        if failure:
            raise PathFailed(kernel.checks[failure[1]], origin + failure[0])
        if kernel.lanes > 1:
            self.seconds_per_path[piece] = seconds / (end - begin)

    def work(self, fields: array[int], scratch_bytes: int, *memory: object) -> _Report:
        """Do one thread's share.

        It holds the launch's `memory`, since a caller that is interrupted does not wait for a very long path.
        """
        try:
            scratch = self.spare.pop()
        except IndexError:
            scratch = _Scratch(scratch_bytes)
        if scratch.size < scratch_bytes:
            scratch = _Scratch(scratch_bytes)
        started = perf_counter()
        self.function.call(fields.buffer_info()[0], scratch.address, scratch.failure_address)
        seconds = perf_counter() - started
        if scratch.failure[0] >= 0:
            return (scratch.failure[1], scratch.failure[0]), seconds
        if scratch_bytes <= _KEPT_BYTES:
            self.spare.append(scratch)
        return None, seconds


def _report(launch: Launch, fields: array[int], positions: range, tasks: int, threads: int) -> None:
    done = max(fields[_NEXT_TASK] - threads, 0) / tasks
    launch.report(positions.start + int(min(done, 1) * len(positions)))


def _on_threads(
    work: Callable[[], _Report], threads: int, fields: array[int], report: Callable[[], None] | None
) -> _Report:
    """Run `work` on some threads. Even one is not the caller's, which stays free to see a Ctrl-C."""
    futures = [_start(work) for _ in range(threads)]
    try:
        while wait(futures, WAKING_SECONDS).not_done:
            if report:
                report()
        failures, seconds = zip(*(future.result() for future in futures))
    except BaseException:
        fields[_STOP] = 1
        wait(futures, _STOP_SECONDS)
        raise
    return min(filter(None, failures), default=None), sum(seconds)


CPU_JIT = CpuJit()
