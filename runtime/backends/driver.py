"""The few things that nablajit asks of a GPU's API."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError
from ...ir.nodes import BATCHES, Type
from ...targets.layout import Kernel
from ..launch import Floats
from ..target import require_own_process

_AMPLE_SCRATCH_BYTES = 1 << 27

# Each API has classes of its own for these, which only its driver looks into.
DeviceBuffer: TypeAlias = Any
DeviceProgram: TypeAlias = Any


class Scalars(NamedTuple):
    """A launch's arguments after its buffers, as every kernel's frame declares them: all 32-bit words."""

    origin_low: int
    origin_high: int
    begin: int
    end: int
    rounds: int
    tiles: int
    slots: int
    first_tile: int
    keys: tuple[int, ...]

    @property
    def words(self) -> NDArray[np.uint32]:
        return np.array([*self[:-1], *self.keys], np.uint32)

    def pieces(self, groups: int) -> Iterator[tuple[int, Scalars]]:
        """Cut it into dispatches in which each work-group runs one tile, each with its number of work-groups."""
        for first in range(self.first_tile, self.tiles, groups):
            last = min(first + groups, self.tiles)
            yield last - first, self._replace(first_tile=first, tiles=last)


class Driver(ABC):
    """One open device. Its commands take effect in order, and a buffer is freed with its last reference."""

    name: str  # for messages
    errors: tuple[type[Exception], ...] = ()  # those of the API
    largest_buffer: int  # in bytes
    memory: int
    groups_in_flight: int  # enough to fill the device
    fewest_groups = 16  # that run at once, on any GPU whose API does not count its processors
    most_rounds = 256  # of paths for one thread

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.kept: tuple[int, DeviceBuffer] = (-1, None)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        require_own_process(self.name)
        errors: tuple[type[Exception], ...] = (*self.errors, MemoryError)
        with self.lock:
            try:
                yield
            except errors as error:
                self.kept = -1, None
                raise DeviceError(f"{self.name} failed: {type(error).__name__}: {error}") from error

    @abstractmethod
    def allocate(self, size: int) -> DeviceBuffer: ...

    @abstractmethod
    def clear(self, buffer: DeviceBuffer) -> None: ...

    @abstractmethod
    def write(self, buffer: DeviceBuffer, offset: int, data: NDArray[Any]) -> None: ...

    @abstractmethod
    def read(self, buffer: DeviceBuffer, into: NDArray[Any]) -> None: ...

    @abstractmethod
    def copy(self, source: DeviceBuffer, target: DeviceBuffer, offset: int, size: int) -> None: ...

    @abstractmethod
    def compile(self, kernel: Kernel, strict: bool) -> DeviceProgram: ...

    @abstractmethod
    def run_tiles(self, program: DeviceProgram, groups: int, buffers: Sequence[DeviceBuffer], scalars: Scalars) -> None:
        """Run every tile, with scratch memory for `groups` work-groups at a time."""

    def command(
        self, source: str, name: str, groups: int, threads: int, buffers: Sequence[DeviceBuffer]
    ) -> Callable[[], None]:
        """A call that queues a kernel of CUDA-C. It is asked for only if the profile `attends_meetings`.

        Such a driver's buffers can be sliced, by bytes.
        """
        raise NotImplementedError

    def most_groups(self, program: DeviceProgram, group_bytes: int) -> int:
        """The most work-groups for one dispatch. The more there are, the less its last few matter."""
        return min(max(self.groups_in_flight, _AMPLE_SCRATCH_BYTES // max(group_bytes, 1)), 65535)

    def add_rows(
        self, program: DeviceProgram, rows: DeviceBuffer, tiles: int, sums: Any, wide: Type, layers: range
    ) -> None:
        """Add each tile's row to the sums of its batch, in order. `layers` are those that start a block."""
        numbers = self.fetch(rows, tiles * sums.shape[1], wide).reshape(-1, BATCHES, sums.shape[1])
        closed, current = sums.transpose(0, 2, 1).copy()
        with np.errstate(all="ignore"):
            for number, layer in enumerate(numbers):
                if number in layers:
                    closed += current
                    current[:] = 0
                current += layer
        sums[:] = closed.T, current.T

    def array_of_zeros(self, shape: tuple[int, ...]) -> Any:
        """An array for `add_rows`. It lies on the device if NumPy's functions can work there."""
        return np.zeros(shape)

    def to_host(self, array: Any, into: Floats) -> None:
        into[:] = array

    def buffer(self, size: int) -> DeviceBuffer:
        if size > self.largest_buffer:
            raise DeviceError(
                f"{self.name} allows buffers of {self.largest_buffer >> 20} MB, and this call needs {size >> 20} MB."
                "\n  Use smaller arrays or fewer Greeks, or another target."
            )
        return self.allocate(max(size, 16))  # no API allows an empty one

    def scratch(self, size: int) -> DeviceBuffer:
        """The largest so far is kept, since allocating it can take far longer than the launch that uses it."""
        if size > self.kept[0]:
            self.kept = -1, None  # frees it first
            self.kept = size, self.buffer(size)
        return self.kept[1]

    def zeros(self, size: int) -> DeviceBuffer:
        buffer = self.buffer(size)
        self.clear(buffer)
        return buffer

    def upload(self, data: NDArray[Any]) -> DeviceBuffer:
        buffer = self.buffer(data.nbytes)
        self.write(buffer, 0, data)
        return buffer

    def fetch(self, buffer: DeviceBuffer, count: int, type: Type) -> NDArray[Any]:
        numbers = np.empty(count, type.scalar)
        if count:
            self.read(buffer, numbers)
        return numbers


class KeptOutputs:
    """A GPU's `DeviceOutputs`. They start undefined."""

    def __init__(self, driver: Driver, size: int, type: Type) -> None:
        self.driver = driver
        self.type = type
        self.sent_inputs: dict[Type, DeviceBuffer] = {}
        with driver.in_use():
            self.buffer = driver.buffer(size * type.size)

    def update_inputs(self, start: int, numbers: Floats) -> None:
        with self.driver.in_use():
            for type, buffer in self.sent_inputs.items():
                self.driver.write(buffer, start * type.size, as_type(numbers, type))

    def fetch(self, count: int) -> Floats:
        with self.driver.in_use():
            numbers = self.driver.fetch(self.buffer, count, self.type)
        with np.errstate(invalid="ignore"):  # what no stage has written yet may look like a signalling NaN
            return numbers.astype(np.float64, copy=False)


def as_type(numbers: NDArray[Any], type: Type) -> NDArray[Any]:
    with np.errstate(all="ignore"):  # a kernel reads as integers only those inputs that are
        return np.ascontiguousarray(numbers, type.scalar).reshape(-1)
