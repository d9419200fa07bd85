"""The `cuda` and `rocm` targets: the same CUDA-C text, launched with CuPy's build for NVIDIA or for AMD."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError
from ...ir.nodes import BATCHES, Type
from ...targets.gpu.c_family import THREADS
from ...targets.gpu.c_storage import FIXED_INPUTS
from ...targets.gpu.cuda import cuda_dialect
from ...targets.gpu.dialect import Dialect
from ...targets.layout import Kernel
from ..launch import Floats
from ..target import Assembly, Device, KernelOptions, import_driver
from .driver import Driver, Scalars
from .gpu import GpuTarget
from .nvrtc import INSTALL, assemble_cuda, compile_cuda

# The IR says where to fuse, as for NVRTC.
HIPRTC_OPTIONS = ("-std=c++17", "-ffp-contract=off")
_USUAL_ARCHITECTURE = "90"  # for assembly, where there is no GPU to ask


class CupyTarget(GpuTarget):
    language = "cuda"
    full_featured = True
    table_bytes = 1 << 29

    def __init__(self, name: str, vendor: str, install: str) -> None:
        super().__init__()
        self.name = name
        self.vendor = vendor
        self.install = install

    def dialect(self, options: KernelOptions) -> Dialect:
        return cuda_dialect(options.strict)

    def devices(self) -> list[Device]:
        runtime = import_driver("cupy", self.name, self.install).cuda.runtime
        if runtime.is_hip != (self.name == "rocm"):
            raise DeviceError(f'The "{self.name}" target needs CuPy\'s build for {self.vendor} GPUs.\n  {self.install}')
        try:
            names = [runtime.getDeviceProperties(number)["name"].decode() for number in range(runtime.getDeviceCount())]
        except RuntimeError as error:
            advice = f'It needs an {self.vendor} GPU and its driver. Without one, use target="cpu-jit".'
            raise DeviceError(f'The "{self.name}" target found no usable GPU: {error}\n  {advice}') from error
        driver = f"{self.name} {runtime.driverGetVersion()}"
        return [
            Device(f"{self.name}:{number}", self.name, name, "gpu", driver, True) for number, name in enumerate(names)
        ]

    def assemble(self, kernel: Kernel, options: KernelOptions) -> Assembly:
        if self.name != "cuda":
            return super().assemble(kernel, options)
        try:
            self.require_device(options.device, fp64=False)
            architecture = import_driver("cupy", self.name, self.install).cuda.Device(options.device).compute_capability
        except DeviceError:
            architecture = _USUAL_ARCHITECTURE
        return assemble_cuda(kernel.source, architecture, options.strict)

    def open(self, device: int) -> Driver:
        return _CupyDriver(import_driver("cupy", self.name, self.install), f"{self.name}:{device}", device)


class _CupyDriver(Driver):
    def __init__(self, cupy: Any, name: str, device: int) -> None:
        super().__init__()
        cuda = cupy.cuda
        self.cupy = cupy
        self.name = name
        self.number = device
        self.errors = (
            cuda.runtime.CUDARuntimeError,
            cuda.driver.CUDADriverError,
            cuda.memory.OutOfMemoryError,
            cuda.compiler.CompileException,
        )
        with self.in_use():
            self.largest_buffer = self.memory = cuda.Device().mem_info[1]
            self.processors: int = cuda.Device().attributes["MultiProcessorCount"]
            self.groups_in_flight = 16 * self.processors

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with Driver.in_use(self), self.cupy.cuda.Device(self.number):
            yield

    def allocate(self, size: int) -> Any:
        return self.cupy.empty(size, np.uint8)

    def clear(self, buffer: Any) -> None:
        buffer.fill(0)

    def write(self, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        buffer[offset : offset + data.nbytes].set(data.view(np.uint8))

    def read(self, buffer: Any, into: NDArray[Any]) -> None:
        buffer[: into.nbytes].get(out=into.view(np.uint8))

    def copy(self, source: Any, target: Any, offset: int, size: int) -> None:
        target[offset : offset + size] = source[:size]

    def compile(self, kernel: Kernel, strict: bool) -> Any:
        if self.cupy.cuda.runtime.is_hip:
            module = self.cupy.RawModule(code=kernel.source, options=HIPRTC_OPTIONS)
        else:
            module = self.cupy.cuda.function.Module()
            module.load(compile_cuda(kernel.source, self.cupy.cuda.Device().compute_capability, strict))
        names = ("fixed_f64", "fixed_f32") if kernel.reads_fixed and not self.cupy.cuda.runtime.is_hip else ()
        fixed = [module.get_global_var(name) for name in names]
        return module.get_function("run_paths"), module.get_function("add_tiles"), fixed, module

    def run_tiles(self, program: Any, groups: int, buffers: Sequence[Any], scalars: Scalars) -> None:
        cuda = self.cupy.cuda
        for address, size, inputs in zip(program[2], (8, 4), buffers):
            count = min(inputs.nbytes, size * FIXED_INPUTS)
            kind = cuda.runtime.memcpyDeviceToDevice
            cuda.runtime.memcpyAsync(address, inputs.data.ptr, count, kind, cuda.get_current_stream().ptr)
        program[0]((groups,), (THREADS,), (*buffers, *scalars.words))

    def most_groups(self, program: Any, group_bytes: int) -> int:
        """A work-group here runs many tiles, so those that fit on the device at once are enough."""
        if not group_bytes:
            return super().most_groups(program, group_bytes)
        resident: int = self.cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(program[0].ptr, THREADS, 0)
        return resident * self.processors

    def add_rows(self, program: Any, rows: Any, tiles: int, sums: Any, wide: Type, layers: range) -> None:
        slots = sums.shape[1]
        program[1]((slots,), (BATCHES,), (rows, sums, *map(np.uint32, (tiles, slots, layers.start, layers.step))))

    def array_of_zeros(self, shape: tuple[int, ...]) -> Any:
        return self.cupy.zeros(shape)

    def to_host(self, array: Any) -> Floats:
        return self.cupy.asnumpy(array)  # type: ignore[no-any-return]


CUDA = CupyTarget("cuda", "NVIDIA", INSTALL)
ROCM = CupyTarget("rocm", "AMD", "Install ROCm, with hipcc on PATH, and the build of CuPy for that version of it.")
