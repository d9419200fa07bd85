"""What all GPU targets share. Each adds a `Dialect` and a `Driver`."""

from __future__ import annotations

import threading
from abc import abstractmethod

from ...errors import DeviceError
from ...ir.nodes import F64, INT_MAX, Function, Type
from ...ir.profile import Profile
from ...targets.gpu.c_family import emit_kernel
from ...targets.gpu.dialect import Dialect
from ...targets.layout import Kernel, Layout
from ..launch import DeviceOutputs, Launch
from ..target import Executable, KernelOptions, Target, require_own_process
from .driver import Driver, KeptOutputs
from .tiles import Runner, block_size


class GpuTarget(Target):
    trial_above = 1 << 28
    ample_blocks = 1024
    table_bytes = 1 << 27  # the largest buffer that every Vulkan and WebGPU device allows
    # Whether fp64 and atomic sums of reals can be taken for granted. If not, an fp32 kernel uses neither.
    full_featured = False

    def __init__(self) -> None:
        self.drivers: dict[int, Driver] = {}
        self.lock = threading.Lock()

    @abstractmethod
    def dialect(self, options: KernelOptions) -> Dialect: ...

    @abstractmethod
    def open(self, device: int) -> Driver: ...

    def driver(self, device: int) -> Driver:
        require_own_process(self.name)
        with self.lock:
            if device not in self.drivers:
                self.drivers[device] = self.open(device)
            return self.drivers[device]

    def trusts_hardware(self, options: KernelOptions) -> bool:
        """Whether to use the GPU's own fp32 maths. The portable APIs promise little, so only where it is known."""
        try:
            device = self.require_device(options.device, fp64=False)
        except DeviceError:
            return False
        return not options.strict and device.kind == "gpu" and "NVIDIA" in device.name + device.driver

    def block_size(self, launch: Launch) -> int:
        return block_size(launch)

    def wide(self, options: KernelOptions) -> Type:
        return F64 if self.full_featured else options.real

    def profile(self, options: KernelOptions) -> Profile:
        fp64 = self.wide(options) is F64
        native = self.dialect(options).native_ops(fp64)
        return Profile(
            native,
            tangent_worth=8,
            recompute_cost=50,
            draw_ring=False,
            store_budget=1 << 18,
            slow_memory=True,
            block_totals=1 if options.strict else 128 // options.real.size,
            warp_sums=self.full_featured and not options.strict,
            fp64=fp64,
            keeps_outputs=True,
            fuses_clamps=True,
            attends_meetings=self.full_featured,
        )

    def emit(self, function: Function, layout: Layout, options: KernelOptions) -> Kernel:
        return emit_kernel(
            function, layout, self.dialect(options), options.real, self.wide(options), self.full_featured
        )

    def emission_key(self, options: KernelOptions) -> object:
        return self.dialect(options)

    def device_outputs(self, size: int, options: KernelOptions) -> DeviceOutputs:
        return KeptOutputs(self.driver(options.device), size, self.wide(options))

    def state_bytes(self, options: KernelOptions, is_here: bool) -> int:
        """It is one buffer, whose indexes have 32 bits."""
        if not is_here:
            return super().state_bytes(options, is_here)
        driver = self.driver(options.device)
        return min(driver.largest_buffer, driver.memory // 2, INT_MAX * self.wide(options).size)

    def load(self, kernel: Kernel, options: KernelOptions, device: int) -> Executable:
        return Runner(self.driver(device), kernel, options.strict)
