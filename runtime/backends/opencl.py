"""The `opencl` target, through pyopencl."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError
from ...ir.nodes import F32, F64, Function
from ...targets.gpu.c_family import THREADS
from ...targets.gpu.cuda import cuda_dialect
from ...targets.gpu.dialect import Dialect
from ...targets.gpu.opencl import EMULATING, rewrite_for_opencl
from ...targets.layout import Kernel, Layout
from ..target import Assembly, Device, KernelOptions, import_driver
from .driver import Driver, Scalars
from .gpu import GpuTarget

_INSTALL = 'Install nablajit with its "opencl" extra, and your GPU\'s OpenCL driver (or PoCL, for a CPU).'
_PRIVATE_BYTES = 1 << 14  # PoCL keeps a whole work-group's arrays on one stack, and does not check that they fit


class OpenCl(GpuTarget):
    name = "opencl"
    language = "c"

    def dialect(self, options: KernelOptions) -> Dialect:
        dialect = replace(cuda_dialect(options.strict), private_bytes=_PRIVATE_BYTES)
        return dialect if options.real is F64 else replace(dialect, spellings={**dialect.spellings, **EMULATING})

    def emit(self, function: Function, layout: Layout, options: KernelOptions) -> Kernel:
        kernel = super().emit(function, layout, options)
        return replace(kernel, source=rewrite_for_opencl(kernel.source, self.trusts_hardware(options)))

    def emission_key(self, options: KernelOptions) -> object:
        return super().emission_key(options), self.trusts_hardware(options)

    def handles(self) -> list[Any]:
        """GPUs first. Two files may name one driver, which then appears twice."""
        opencl = import_driver("pyopencl", self.name, _INSTALL)
        try:
            platforms = {(platform.name, platform.version): platform for platform in opencl.get_platforms()}
            found = [device for platform in platforms.values() for device in platform.get_devices()]
        except opencl.Error as error:
            raise DeviceError(f'The "opencl" target found no driver: {error}\n  {_INSTALL}') from error
        usable = [
            each for each in found if each.available and each.compiler_available and each.max_work_group_size >= THREADS
        ]
        return sorted(usable, key=lambda device: bool(device.type & opencl.device_type.CPU))

    def devices(self) -> list[Device]:
        cpu = import_driver("pyopencl", self.name, _INSTALL).device_type.CPU
        return [
            Device(
                f"opencl:{number}",
                self.name,
                each.name.strip(),
                "cpu" if each.type & cpu else "gpu",
                f"{each.platform.name} {each.driver_version}",
                "cl_khr_fp64" in each.extensions,
            )
            for number, each in enumerate(self.handles())
        ]

    def assemble(self, kernel: Kernel, options: KernelOptions) -> Assembly:
        """NVIDIA's driver gives PTX as a program's binary. Those of the others are not text."""
        if "NVIDIA" not in self.require_device(options.device, fp64=False).driver:
            return super().assemble(kernel, options)
        with self.driver(options.device).in_use():
            binary = self.driver(options.device).compile(kernel, options.strict)[0].program.binaries[0]
        return Assembly(binary.decode().rstrip("\0"), "ptx")

    def open(self, device: int) -> Driver:
        return _OpenClDriver(import_driver("pyopencl", self.name, _INSTALL), f"opencl:{device}", self.handles()[device])


class _OpenClDriver(Driver):
    def __init__(self, opencl: Any, name: str, device: Any) -> None:
        super().__init__()
        self.opencl = opencl
        self.name = name
        self.device = device
        self.errors = (opencl.Error,)
        self.largest_buffer = device.max_mem_alloc_size
        self.memory = device.global_mem_size
        self.groups_in_flight = 16 * device.max_compute_units
        self.fewest_groups = device.max_compute_units
        if device.type & self.opencl.device_type.CPU:
            self.most_rounds = 1  # or a tile would take seconds
        with self.in_use():
            self.context = opencl.Context([device])
            self.queue = opencl.CommandQueue(self.context)

    def allocate(self, size: int) -> Any:
        return self.opencl.Buffer(self.context, self.opencl.mem_flags.READ_WRITE, size)

    def clear(self, buffer: Any) -> None:
        self.opencl.enqueue_fill_buffer(self.queue, buffer, np.uint32(0), 0, buffer.size)

    def write(self, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        self.opencl.enqueue_copy(self.queue, buffer, data, dst_offset=offset)

    def read(self, buffer: Any, into: NDArray[Any]) -> None:
        self.opencl.enqueue_copy(self.queue, into, buffer)

    def copy(self, source: Any, target: Any, offset: int, size: int) -> None:
        self.opencl.enqueue_copy(self.queue, target, source, dst_offset=offset, byte_count=size)

    def compile(self, kernel: Kernel, strict: bool) -> Any:
        # Asking for exact division is an error on a device that does not offer it.
        exact = self.device.single_fp_config & self.opencl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = [
            "-w",
            *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact),
            *["-cl-denorms-are-zero"] * (not strict and kernel.wide is F32),
        ]
        with warnings.catch_warnings(action="ignore", category=self.opencl.CompilerWarning):  # some always print a log
            program = self.opencl.Program(self.context, kernel.source).build(options)
        return [self.opencl.Kernel(program, name) for name in ("run_paths", "add_threads")]

    def run_tiles(self, program: Any, groups: int, buffers: Sequence[Any], scalars: Scalars) -> None:
        rows = buffers[3]
        scratch = buffers[5]
        for count, piece in scalars.pieces(groups):
            program[0].set_args(*buffers, *piece.words)
            program[1].set_args(
                scratch, rows, *map(np.uint32, (piece.end, piece.rounds, piece.slots, piece.first_tile))
            )
            for kernel in program:
                self.opencl.enqueue_nd_range_kernel(self.queue, kernel, (count * THREADS,), (THREADS,))


OPENCL = OpenCl()
