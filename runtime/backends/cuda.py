"""The `cuda` and `rocm` targets: the same CUDA-C text, launched with CuPy's build for NVIDIA or for AMD."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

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
from .cuda_support import fault_of_card, fault_of_driver
from .driver import Driver, Scalars
from .gpu import GpuTarget
from .nvrtc import INSTALL, assemble_cuda, compile_cuda

# The IR says where to fuse, as for NVRTC.
HIPRTC_OPTIONS = ("-std=c++17", "-ffp-contract=off")
_USUAL_ARCHITECTURE = "90"  # for assembly, where there is no GPU to ask
_USUAL_SHARED_BYTES = 48 << 10
_MOST_SHARED_ATTRIBUTE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class CupyTarget(GpuTarget):
    language = "cuda"
    full_featured = True
    table_bytes = 1 << 29

    def __init__(self, name: str, vendor: str, install: str) -> None:
        super().__init__()
        self.name = name
        self.vendor = vendor
        self.install = install
        self.shared_bytes: dict[int, int] = {}  # by device

    def dialect(self, options: KernelOptions) -> Dialect:
        if options.device not in self.shared_bytes:
            try:
                self.require_device(options.device, fp64=False)
                facts = import_driver("cupy", self.name, self.install).cuda.runtime.getDeviceProperties(options.device)
            except DeviceError:
                facts = {}
            self.shared_bytes[options.device] = facts.get("sharedMemPerBlockOptin") or _USUAL_SHARED_BYTES
        return cuda_dialect(options.strict, self.shared_bytes[options.device])

    def devices(self) -> list[Device]:
        usable, unusable = self.cards()
        if unusable and not usable:
            raise DeviceError("\n".join(unusable.values()))
        return usable

    def unusable_devices(self) -> dict[str, str]:
        return self.cards()[1]

    def cards(self) -> tuple[list[Device], dict[str, str]]:
        """Those that can be used, and by their ids, why the others cannot. Each keeps the driver's number for it."""
        runtime = import_driver("cupy", self.name, self.install).cuda.runtime
        if runtime.is_hip != (self.name == "rocm"):
            raise DeviceError(f'The "{self.name}" target needs CuPy\'s build for {self.vendor} GPUs.\n  {self.install}')
        try:
            version = runtime.driverGetVersion()
            if fault := not runtime.is_hip and fault_of_driver(version):
                raise DeviceError(f'The "{self.name}" target cannot be used: {fault}')
            cards = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
        except RuntimeError as error:
            advice = f'It needs an {self.vendor} GPU and its driver. Without one, use target="cpu-jit".'
            raise DeviceError(f'The "{self.name}" target found no usable GPU: {error}\n  {advice}') from error
        usable, unusable = [], {}
        for number, facts in enumerate(cards):
            device = Device(
                f"{self.name}:{number}", self.name, facts["name"].decode(), "gpu", f"{self.name} {version}", True
            )
            if fault := not runtime.is_hip and fault_of_card(device.name, facts["major"], facts["minor"]):
                unusable[device.id] = f'"{device.id}" cannot be used: {fault}'
            else:
                usable.append(device)
        return usable, unusable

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


class _Program(NamedTuple):
    run_paths: Any
    add_tiles: Any
    fixed: list[int]  # the addresses of the inputs in constant memory
    fixed_from: WeakValueDictionary[int, Any]  # by those, the buffers that were last copied there
    shared_bytes: int
    module: Any  # which must outlive its functions


@lru_cache(maxsize=16)  # a flight launches the same few thousands of times
def _words(scalars: Scalars) -> tuple[np.uint32, ...]:
    return tuple(scalars.words)


class _CupyDriver(Driver):
    def __init__(self, cupy: Any, name: str, device: int) -> None:
        super().__init__()
        cuda = cupy.cuda
        self.cupy = cupy
        self.name = name
        self.number = device
        self.modules: dict[str, Any] = {}  # by their source: see `command`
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
            self.fewest_groups = self.processors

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

    def module(self, source: str, strict: bool) -> Any:
        if self.cupy.cuda.runtime.is_hip:
            return self.cupy.RawModule(code=source, options=HIPRTC_OPTIONS)
        module = self.cupy.cuda.function.Module()
        module.load(compile_cuda(source, self.cupy.cuda.Device().compute_capability, strict))
        return module

    def command(self, source: str, name: str, groups: int, threads: int, buffers: Sequence[Any]) -> Callable[[], None]:
        if source not in self.modules:
            self.modules[source] = self.module(source, strict=True)
        return partial(self.modules[source].get_function(name), (groups,), (threads,), tuple(buffers))

    def compile(self, kernel: Kernel, strict: bool) -> Any:
        module = self.module(kernel.source, strict)
        names = (
            ("fixed_f64", "fixed_f32", "fixed_i32") if kernel.reads_fixed and not self.cupy.cuda.runtime.is_hip else ()
        )
        fixed = [module.get_global_var(name) for name in names]
        run_paths = module.get_function("run_paths")
        if kernel.shared_bytes and not self.cupy.cuda.runtime.is_hip:
            self.cupy.cuda.driver.funcSetAttribute(run_paths.ptr, _MOST_SHARED_ATTRIBUTE, kernel.shared_bytes)
        return _Program(
            run_paths, module.get_function("add_tiles"), fixed, WeakValueDictionary(), kernel.shared_bytes, module
        )

    def run_tiles(self, program: Any, groups: int, buffers: Sequence[Any], scalars: Scalars) -> None:
        cuda = self.cupy.cuda
        for address, size, inputs in zip(program.fixed, (8, 4, 4), buffers):
            if program.fixed_from.get(address) is not inputs:  # their scalars never change
                count = min(inputs.nbytes, size * FIXED_INPUTS)
                kind = cuda.runtime.memcpyDeviceToDevice
                cuda.runtime.memcpyAsync(address, inputs.data.ptr, count, kind, cuda.get_current_stream().ptr)
                program.fixed_from[address] = inputs
        program.run_paths((groups,), (THREADS,), (*buffers, *_words(scalars)), shared_mem=program.shared_bytes)

    def most_groups(self, program: Any, group_bytes: int) -> int:
        """A work-group here runs many tiles, so those that fit on the device at once are enough."""
        if not group_bytes:
            return super().most_groups(program, group_bytes)
        resident: int = self.cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            program.run_paths.ptr, THREADS, program.shared_bytes
        )
        return resident * self.processors

    def add_rows(self, program: Any, rows: Any, tiles: int, sums: Any, wide: Type, layers: range) -> None:
        slots = sums.shape[1]
        program.add_tiles(
            (slots,), (BATCHES,), (rows, sums, *map(np.uint32, (tiles, slots, layers.start, layers.step)))
        )

    def array_of_zeros(self, shape: tuple[int, ...]) -> Any:
        return self.cupy.zeros(shape)

    def to_host(self, array: Any, into: Floats) -> None:
        array.get(out=into)


CUDA = CupyTarget("cuda", "NVIDIA", INSTALL)
ROCM = CupyTarget("rocm", "AMD", "Install ROCm, with hipcc on PATH, and the build of CuPy for that version of it.")
