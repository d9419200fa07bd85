"""The `cuda` target: one fused kernel, compiled by NVRTC and launched with CuPy."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..ir.interpreter import PathFailed
from ..ir.nodes import BATCHES, F32, F64, INT, Function, Loop, Space, walk
from ..ir.profile import Profile
from ..targets.cuda import emit_cuda, native_ops
from ..targets.layout import Kernel, Layout
from .launch import Launch
from .nvrtc import INSTALL, compile_cuda
from .target import Executable, Flavour, Target

_LAUNCH_SECONDS = 0.1  # short enough for a display's watchdog, and for Ctrl-C
_MOST_ROW_BYTES = 1 << 27
_SCRATCH_SHARE = 8  # stored values take at most one part in so many of the device's memory
_MOST_TILES = 1 << 20
_GROUPS_PER_PROCESSOR = 16


class Cuda(Target):
    name = "cuda"
    trial_above = 1 << 28

    def profile(self, flavour: Flavour) -> Profile:
        return Profile(
            native_ops(flavour.strict), tangent_worth=8, recompute_cost=50, draw_ring=False, store_budget=1 << 18
        )

    def emit(self, function: Function, layout: Layout, flavour: Flavour) -> Kernel:
        return emit_cuda(function, layout, flavour.real, flavour.strict)

    def require_device(self, device: int) -> None:
        try:
            count = _cupy().cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise DeviceError(
                f'The "cuda" target found no usable GPU: {error}\n'
                '  It needs an NVIDIA GPU and its driver. Without one, use target="cpu-jit".'
            ) from error
        if device >= count:
            raise DeviceError(f'There is no "cuda:{device}". This machine has {count} CUDA device(s), counted from 0.')

    def load(self, kernel: Kernel, flavour: Flavour, device: int) -> Executable:
        return _Runner(kernel, flavour, device)


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(f'The "cuda" target needs CuPy, which did not load: {error}\n  {INSTALL}') from error
    return cupy


class _Runner:
    def __init__(self, kernel: Kernel, flavour: Flavour, device: int) -> None:
        self.kernel, self.cupy, self.device = kernel, _cupy(), device
        self.row_size = sum(buffer.static_size or 0 for buffer in kernel.function.buffers(Space.OUTPUT))
        self.most_rounds = 16 if any(isinstance(each, Loop) for each in walk(kernel.function.body)) else 64
        with self.on_device() as handle:
            self.resident_groups = handle.attributes["MultiProcessorCount"] * _GROUPS_PER_PROCESSOR
            self.scratch_bytes = handle.mem_info[1] // _SCRATCH_SHARE
            self.module = self.cupy.cuda.function.Module()
            self.module.load(compile_cuda(kernel.source, handle.compute_capability, flavour.strict))
            self.run_paths, self.add_tiles = map(self.module.get_function, ("run_paths", "add_tiles"))

    @contextmanager
    def on_device(self) -> Iterator[Any]:
        cuda = self.cupy.cuda
        try:
            with cuda.Device(self.device) as handle:
                yield handle
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, cuda.memory.OutOfMemoryError) as error:
            raise DeviceError(f"cuda:{self.device} failed: {error}") from error

    def __call__(self, launch: Launch) -> None:
        with self.on_device():
            self.run(launch)

    def run(self, launch: Launch) -> None:
        cupy, kernel, slots = self.cupy, self.kernel, len(launch.sums)
        with np.errstate(all="ignore"):
            inputs = [
                cupy.asarray(launch.inputs.numbers.astype(type.scalar, copy=False)) if type in kernel.input_types else 0
                for type in (F64, F32, INT)
            ]
        sums, outputs = cupy.zeros(launch.sums.shape), cupy.zeros(launch.outputs.shape)
        failure = cupy.full(1, -1, np.int64)
        # A tile's size depends on the number of paths alone, and so does the order of every sum.
        rounds = min(max(launch.paths >> 21, 1), self.most_rounds)
        layer = rounds * kernel.lanes * BATCHES  # the positions of one tile for each batch
        most_layers = max(1, min(_MOST_ROW_BYTES // max(8 * slots, 1), _MOST_TILES) // BATCHES)
        group_bytes = launch.inputs.scratch_bytes(kernel) * kernel.lanes
        most_groups = (
            max(1, min(self.scratch_bytes // group_bytes, self.resident_groups)) if group_bytes else _MOST_TILES
        )
        start, layers = 0, -(-2 * min(most_groups, self.resident_groups) // BATCHES)
        while start < launch.end:
            started = time.perf_counter()
            begin, end = max(launch.begin, start), min(launch.end, start + min(layers, most_layers) * layer)
            tiles = -(-(end - start) // layer) * BATCHES
            groups = min(tiles, most_groups)
            rows, scratch = cupy.zeros(tiles * slots), cupy.empty(groups * group_bytes, np.uint8)
            positions = map(np.uint64, (launch.origin + start, begin - start, end - start))
            seed = map(np.uint32, (launch.seed & 0xFFFFFFFF, launch.seed >> 32))
            counts = np.int32(tiles), np.int32(slots)
            memory = (rows, outputs[(begin - launch.begin) * self.row_size :], scratch, failure)
            self.run_paths((groups,), (kernel.lanes,), (*inputs, *memory, *positions, *seed, np.int32(rounds), *counts))
            if slots:
                self.add_tiles((slots,), (BATCHES,), (rows, sums, *counts))
            report = int(failure.get()[0])
            if report != -1:
                raise PathFailed(kernel.checks[report & 0xFFFFFF], launch.origin + start + (report >> 24))
            layers = max(1, int(tiles // BATCHES * _LAUNCH_SECONDS / (time.perf_counter() - started)))
            start = end
            del rows, scratch, memory  # so that the next launch can reuse them
        launch.sums += sums.get()
        if launch.outputs.size:
            outputs.get(out=launch.outputs)


TARGET = Cuda()
