"""The interface between the runtime and a target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TypeAlias

from ..errors import DeviceError
from ..ir.nodes import Function, Type
from ..ir.profile import Profile
from ..targets.layout import Kernel, Layout
from .launch import Launch

# Runs the launch's paths, adding to its sums or filling its outputs. If a check fails it raises
# `PathFailed`, for any one of the failing paths.
Executable: TypeAlias = Callable[[Launch], None]


@dataclass(frozen=True)
class Flavour:
    """How a function is to be compiled. Set-up and its adjoint are `host` code."""

    real: Type
    strict: bool
    host: bool = False


class Target(ABC):
    """A way to run IR. Only `load` may need a driver or a device."""

    name: str
    # A run of more paths than this is long enough to be worth a trial on its first few.
    trial_above = 1 << 18

    @property
    def host(self) -> Target:
        """The target that runs set-up and its adjoint."""
        return find_target("cpu-jit")

    @abstractmethod
    def profile(self, flavour: Flavour) -> Profile: ...

    @abstractmethod
    def emit(self, function: Function, layout: Layout, flavour: Flavour) -> Kernel: ...

    @abstractmethod
    def load(self, kernel: Kernel, flavour: Flavour, device: int) -> Executable: ...

    def require_device(self, device: int) -> None:
        """Raise a `DeviceError` unless the device can be used."""
        if device:
            raise DeviceError(f'There is no "{self.name}:{device}". The only such device is "{self.name}:0".')


_MODULES = {"cpu": ".reference", "cpu-jit": ".cpu", "cuda": ".cuda"}
_PLANNED = ("rocm", "opencl", "vulkan", "wgpu", "auto")


def is_target(text: str) -> bool:
    return text.partition(":")[0] in (*_MODULES, *_PLANNED)


def find_target(name: str) -> Target:
    known = ", ".join(f'"{each}"' for each in _MODULES)
    if name in _PLANNED:
        raise DeviceError(f'This version of nablajit has no "{name}" target. It has {known}.')
    if name not in _MODULES:
        raise ValueError(f"Unknown target {name!r}. The targets are {known}.")
    target: Target = import_module(_MODULES[name], __package__).TARGET
    return target
