"""What all GPU targets share. Each adds a `Dialect` and a `Driver`."""

from __future__ import annotations

import threading
from abc import abstractmethod

from ...errors import DeviceError
from ...ir.nodes import F64, Function, Type
from ...ir.profile import Profile
from ...targets.gpu.c_family import emit_kernel
from ...targets.gpu.dialect import Dialect
from ...targets.layout import Kernel, Layout
from ..launch import Launch
from ..target import Executable, Flavour, Target, require_own_process
from .driver import Driver
from .tiles import Runner, block_size


class GpuTarget(Target):
    trial_above = 1 << 28
    # Whether fp64 and atomic sums of reals can be taken for granted. If not, an fp32 kernel uses neither.
    full_featured = False

    def __init__(self) -> None:
        self.drivers: dict[int, Driver] = {}
        self.lock = threading.Lock()

    @abstractmethod
    def dialect(self, flavour: Flavour) -> Dialect: ...

    @abstractmethod
    def open(self, device: int) -> Driver: ...

    def driver(self, device: int) -> Driver:
        require_own_process(self.name)
        with self.lock:
            if device not in self.drivers:
                self.drivers[device] = self.open(device)
            return self.drivers[device]

    def trusts_hardware(self, flavour: Flavour) -> bool:
        """Whether to use the GPU's own fp32 maths. The portable APIs promise little, so only where it is known."""
        try:
            device = self.devices()[flavour.device]
        except (DeviceError, IndexError):
            return False
        return not flavour.strict and device.kind == "gpu" and "NVIDIA" in device.name + device.driver

    def block_size(self, launch: Launch) -> int:
        return block_size(launch)

    def wide(self, flavour: Flavour) -> Type:
        return F64 if self.full_featured else flavour.real

    def profile(self, flavour: Flavour) -> Profile:
        fp64 = self.wide(flavour) is F64
        native = self.dialect(flavour).native_ops(fp64)
        return Profile(
            native,
            tangent_worth=8,
            recompute_cost=50,
            draw_ring=False,
            store_budget=1 << 18,
            slow_memory=True,
            fp64=fp64,
        )

    def emit(self, function: Function, layout: Layout, flavour: Flavour) -> Kernel:
        return emit_kernel(
            function, layout, self.dialect(flavour), flavour.real, self.wide(flavour), self.full_featured
        )

    def load(self, kernel: Kernel, flavour: Flavour, device: int) -> Executable:
        return Runner(self.driver(device), kernel, flavour.strict)
