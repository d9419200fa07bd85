"""The `wgpu` target: WGSL in fp32, through the `wgpu` package. It needs nothing but pip."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError
from ...ir.nodes import F64
from ...ir.profile import Profile
from ...lazy import lazy
from ...targets.gpu.dialect import Dialect
from ...targets.gpu.shaders import wgsl_dialect
from ...targets.layout import Kernel
from ..target import Device, KernelOptions, import_driver, require_own_process
from .driver import Driver, Scalars
from .gpu import GpuTarget

_INSTALL = 'Install nablajit with its "wgpu" extra, and your GPU\'s Vulkan, Metal or Direct3D 12 driver.'
_KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_LIMITS = ("max-buffer-size", "max-storage-buffer-binding-size")


class WebGpu(GpuTarget):
    name = "wgpu"
    language = "wgsl"

    def dialect(self, options: KernelOptions) -> Dialect:
        return wgsl_dialect(options.strict, self.trusts_hardware(options))

    def profile(self, options: KernelOptions) -> Profile:
        if options.real is F64:
            raise DeviceError('WGSL has no fp64.\n  With target="wgpu", pass precision="fp32".')
        return super().profile(options)

    @lazy
    def adapters(self) -> list[Any]:
        """The fastest kind first. OpenGL is left out: it lists the same GPUs again."""
        found = import_driver("wgpu", self.name, _INSTALL).gpu.enumerate_adapters_sync()
        usable = [each for each in found if "OpenGL" not in each.info["backend_type"]]
        if not usable:
            raise DeviceError(f'The "wgpu" target found no adapter.\n  {_INSTALL}')
        return sorted(usable, key=lambda each: _KINDS.index(each.info["adapter_type"]))

    def devices(self) -> list[Device]:
        require_own_process(self.name)
        return [
            Device(
                f"wgpu:{number}",
                self.name,
                info["device"],
                "cpu" if info["adapter_type"] == "CPU" else "gpu",
                f"{info['backend_type']} {info['description']}",
                False,
            )
            for number, info in enumerate(each.info for each in self.adapters)
        ]

    def open(self, device: int) -> Driver:
        return _WebGpuDriver(import_driver("wgpu", self.name, _INSTALL), f"wgpu:{device}", self.adapters[device])


class _WebGpuDriver(Driver):
    def __init__(self, wgpu: Any, name: str, adapter: Any) -> None:
        super().__init__()
        self.name = name
        self.errors = (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError)
        self.usage = wgpu.BufferUsage
        limits = {limit: adapter.limits[limit] for limit in _LIMITS}
        self.largest_buffer = min(*limits.values(), 2**31 - 4)
        self.memory = min(8 * self.largest_buffer, 1 << 32)  # WebGPU does not tell
        in_software = adapter.info["adapter_type"] == "CPU"
        self.groups_in_flight, self.most_rounds = (128, 1) if in_software else (2048, 256)
        kinds = ["read-only-storage"] * 3 + ["storage"] * 4 + ["uniform"]
        with self.in_use():
            self.device = adapter.request_device_sync(required_limits=limits)
            entries = [
                {"binding": i, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for i, kind in enumerate(kinds)
            ]
            self.bindings = self.device.create_bind_group_layout(entries=entries)
            self.layout = self.device.create_pipeline_layout(bind_group_layouts=[self.bindings])
            self.scalars = self.device.create_buffer(size=128, usage=self.usage.UNIFORM | self.usage.COPY_DST)

    def allocate(self, size: int) -> Any:
        return self.device.create_buffer(
            size=size, usage=self.usage.STORAGE | self.usage.COPY_SRC | self.usage.COPY_DST
        )

    def clear(self, buffer: Any) -> None:
        """WebGPU zeroes every new buffer."""

    def write(self, buffer: Any, offset: int, data: NDArray[Any]) -> None:
        self.device.queue.write_buffer(buffer, offset, data)

    def read(self, buffer: Any, into: NDArray[Any]) -> None:
        into[:] = np.frombuffer(self.device.queue.read_buffer(buffer, 0, into.nbytes), into.dtype)

    def copy(self, source: Any, target: Any, offset: int, size: int) -> None:
        encoder = self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(source, 0, target, offset, size)
        self.device.queue.submit([encoder.finish()])

    def compile(self, kernel: Kernel, strict: bool) -> Any:
        module = self.device.create_shader_module(code=kernel.source)
        return self.device.create_compute_pipeline(
            layout=self.layout, compute={"module": module, "entry_point": "main"}
        )

    def run_tiles(self, program: Any, groups: int, buffers: Sequence[Any], scalars: Scalars) -> None:
        entries = [{"binding": i, "resource": {"buffer": each}} for i, each in enumerate((*buffers, self.scalars))]
        bound = self.device.create_bind_group(layout=self.bindings, entries=entries)
        for count, piece in scalars.pieces(groups):
            self.write(self.scalars, 0, piece.words)
            encoder = self.device.create_command_encoder()
            work = encoder.begin_compute_pass()
            work.set_pipeline(program)
            work.set_bind_group(0, bound)
            work.dispatch_workgroups(count)
            work.end()
            self.device.queue.submit([encoder.finish()])


WGPU = WebGpu()
