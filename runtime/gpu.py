"""What all GPU targets share: cutting a run into launches of tiles, on top of a small `Driver` for each API."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DeviceError
from ..ir.interpreter import PathFailed
from ..ir.nodes import BATCHES, F32, F64, INT, Function, Loop, Type, walk
from ..ir.philox import LOW, round_keys
from ..ir.profile import Profile
from ..targets.c_family import Dialect, emit_kernel
from ..targets.layout import Kernel, Layout
from .launch import Floats, Inputs, Launch
from .target import Executable, Flavour, Target

_LAUNCH_SECONDS = 0.1  # short enough for a display's watchdog, and for Ctrl-C
_MOST_ROW_BYTES = 1 << 28
_AMPLE_SCRATCH_BYTES = 1 << 27
_MOST_POSITIONS = 1 << 31
_SMALLEST_BLOCK, _LARGEST_BLOCK = 1 << 23, 1 << 32  # the first is the most that a layer of tiles holds
NO_FAILURE = 0xFFFFFFFF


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
    keys: Sequence[int]

    @property
    def words(self) -> NDArray[np.uint32]:
        return np.array([*self[:-1], *self.keys], np.uint32)

    def pieces(self, groups: int) -> Iterator[tuple[int, Scalars]]:
        """Cut it into dispatches in which each work-group runs one tile, each with its number of work-groups."""
        for first in range(0, self.tiles, groups):
            last = min(first + groups, self.tiles)
            yield last - first, self._replace(first_tile=first, tiles=last)


class Driver(ABC):
    """One open device. Its commands take effect in order, and a buffer is freed with its last reference."""

    name: str  # for messages
    errors: tuple[type[Exception], ...] = ()  # those of the API
    largest_buffer: int  # in bytes
    memory: int
    groups_in_flight: int  # enough to fill the device
    most_rounds = 256  # of paths for one thread

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.kept: tuple[int, Any] = (-1, None)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except self.errors as error:
                raise DeviceError(f"{self.name} failed: {type(error).__name__}: {error}") from error

    @abstractmethod
    def allocate(self, size: int) -> Any: ...

    @abstractmethod
    def clear(self, buffer: Any) -> None: ...

    @abstractmethod
    def write(self, buffer: Any, offset: int, data: NDArray[Any]) -> None: ...

    @abstractmethod
    def read(self, buffer: Any, into: NDArray[Any]) -> None: ...

    @abstractmethod
    def copy(self, source: Any, target: Any, offset: int, size: int) -> None: ...

    @abstractmethod
    def compile(self, kernel: Kernel, strict: bool) -> Any: ...

    @abstractmethod
    def run_tiles(self, program: Any, groups: int, buffers: Sequence[Any], scalars: Scalars) -> None:
        """Run every tile, with scratch memory for `groups` work-groups at a time."""

    def most_groups(self, program: Any, group_bytes: int) -> int:
        """For one dispatch. The more there are, the less its last few matter."""
        return min(max(self.groups_in_flight, _AMPLE_SCRATCH_BYTES // max(group_bytes, 1)), 65535)

    def add_rows(self, program: Any, rows: Any, tiles: int, sums: Any, wide: Type, layers: range) -> None:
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
        """For `add_rows`. It lies on the device if NumPy's functions can work there."""
        return np.zeros(shape)

    def as_array(self, buffer: Any, count: int, type: Type) -> Any:
        return self.fetch(buffer, count, type).astype(np.float64, copy=False)

    def to_host(self, array: Any) -> Floats:
        return np.asarray(array)

    def buffer(self, size: int) -> Any:
        if size > self.largest_buffer:
            raise DeviceError(
                f"{self.name} allows buffers of {self.largest_buffer >> 20} MB, and this call needs {size >> 20} MB."
                "\n  Use smaller arrays or fewer Greeks, or another target."
            )
        return self.allocate(max(size, 16))  # no API allows an empty one

    def scratch(self, size: int) -> Any:
        """The largest so far is kept, since allocating it can take far longer than the launch that uses it."""
        if size > self.kept[0]:
            self.kept = -1, None  # frees it first
            self.kept = size, self.buffer(size)
        return self.kept[1]

    def zeros(self, size: int) -> Any:
        buffer = self.buffer(size)
        self.clear(buffer)
        return buffer

    def upload(self, data: NDArray[Any]) -> Any:
        buffer = self.buffer(data.nbytes)
        self.write(buffer, 0, data)
        return buffer

    def fetch(self, buffer: Any, count: int, type: Type) -> NDArray[Any]:
        numbers = np.empty(count, type.scalar)
        if count:
            self.read(buffer, numbers)
        return numbers


def as_type(numbers: NDArray[Any], type: Type) -> NDArray[Any]:
    with np.errstate(all="ignore"):  # a kernel reads as integers only those inputs that are
        return np.ascontiguousarray(numbers, type.scalar).reshape(-1)


def _block_size(launch: Launch) -> int:
    return min(max(1 << (launch.whole // 64).bit_length(), _SMALLEST_BLOCK), _LARGEST_BLOCK)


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
        return _block_size(launch)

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


class _Tiling(NamedTuple):
    rounds: int  # the paths of one thread in a tile
    layer: int  # the positions of one tile for each batch
    most_layers: int  # in a launch
    group_bytes: int  # of scratch memory
    most_groups: int


class Runner:
    def __init__(self, driver: Driver, kernel: Kernel, strict: bool) -> None:
        self.driver, self.kernel = driver, kernel
        self.row_size = kernel.function.output_size
        loops = any(isinstance(each, Loop) for each in walk(kernel.function.body))
        self.most_rounds = min(32 if loops else 256, driver.most_rounds)
        with driver.in_use():
            self.program = driver.compile(kernel, strict)

    def __call__(self, launch: Launch) -> None:
        with self.driver.in_use():
            self.run(launch)

    def send_inputs(self, inputs: Inputs, type: Type) -> Any:
        """Resident arrays are copied on the device, and only the rest comes from the host."""
        driver = self.driver
        if type not in self.kernel.input_types:
            return driver.buffer(0)
        buffer, start = driver.buffer(inputs.numbers.size * type.size), 0
        for offset, array in sorted(inputs.residents.items()):
            if offset > start:
                driver.write(buffer, start * type.size, as_type(inputs.numbers[start:offset], type))
            driver.copy(array.on_device(driver, type), buffer, offset * type.size, array.size * type.size)
            start = offset + array.size
        if start < inputs.numbers.size:
            driver.write(buffer, start * type.size, as_type(inputs.numbers[start:], type))
        return buffer

    def run(self, launch: Launch) -> None:
        driver, wide, tiling = self.driver, self.kernel.wide, self.tiling(launch)
        inputs = [self.send_inputs(launch.inputs, type) for type in (F64, F32, INT)]
        own = None if self.row_size else driver.zeros(launch.outputs.size * wide.size)
        start, layers = 0, -(-2 * min(tiling.most_groups, driver.groups_in_flight) // BATCHES)
        sums = driver.array_of_zeros((2, *launch.sums.shape))  # of the finished blocks, and of the current one
        run_range = partial(self.run_range, launch, tiling, inputs, own, sums)
        while start < launch.end:
            started, layers = time.perf_counter(), min(layers, tiling.most_layers)
            end = min(launch.end, start + layers * tiling.layer)
            position, _ = run_range(start, max(launch.begin, start), end)
            if position != NO_FAILURE:
                position += start
                _, check = run_range(position - position % BATCHES, position, position + 1)  # alone, for its own
                raise PathFailed(self.kernel.checks[check], launch.origin + position)
            launch.report(end)
            start, layers = end, max(1, int(layers * _LAUNCH_SECONDS / (time.perf_counter() - started)))
        if launch.sums.size:
            with np.errstate(all="ignore"):
                launch.sums[:] = driver.to_host(sums).sum(axis=0)
        if launch.condense:
            launch.outputs = driver.to_host(launch.condense(driver.as_array(own, launch.outputs.size, wide)))
            launch.condense = None
        elif own is not None:
            launch.outputs[:] = driver.fetch(own, launch.outputs.size, wide)

    def tiling(self, launch: Launch) -> _Tiling:
        driver, kernel, slots, size = self.driver, self.kernel, len(launch.sums), self.kernel.wide.size
        # A tile's size depends on the call alone, and so does the order of every sum. A long row calls for long tiles.
        threads = 1 << (22 if slots < 64 else 21 if kernel.atomics else 18)
        rounds = 1 if self.row_size else min(1 << (launch.whole // threads // 2).bit_length(), self.most_rounds)
        layer = rounds * kernel.lanes * BATCHES
        row_room = min(_MOST_ROW_BYTES, driver.largest_buffer, driver.memory // 16)
        most_layers = min(row_room // (size * max(slots * BATCHES, self.row_size * layer, 1)), _MOST_POSITIONS // layer)
        own_sums = 0 if kernel.atomics else -(-slots * size // 64) * 64
        group_bytes = (own_sums + launch.inputs.scratch_bytes(kernel)) * kernel.lanes
        room = min(driver.largest_buffer, driver.memory // 8)
        most_groups = min(room // max(group_bytes, 1), driver.most_groups(self.program, group_bytes))
        return _Tiling(rounds, layer, max(most_layers, 1), group_bytes, max(most_groups, 1))

    def run_range(
        self, launch: Launch, tiling: _Tiling, inputs: list[Any], own: Any, sums: Any, start: int, begin: int, end: int
    ) -> tuple[int, int]:
        """Returns the lowest failing position that it saw, and the check of some failing path."""
        driver, slots, wide = self.driver, len(launch.sums), self.kernel.wide
        tiles = -(-(end - start) // tiling.layer) * BATCHES
        busy = min(tiles, end - start)  # a short run has fewer paths than there are batches
        groups, origin = min(busy, tiling.most_groups), launch.origin + start
        rows, report = driver.zeros(tiles * slots * wide.size), np.array([NO_FAILURE] * 3 + [0], np.uint32)
        outputs = driver.buffer((end - begin) * self.row_size * wide.size) if own is None else own
        buffers = [*inputs, rows, outputs, driver.scratch(groups * tiling.group_bytes), driver.upload(report)]
        keys = round_keys((launch.seed & LOW, launch.seed >> 32))
        scalars = Scalars(origin & LOW, origin >> 32, begin - start, end - start, tiling.rounds, busy, slots, 0, keys)
        driver.run_tiles(self.program, groups, buffers, scalars)
        if slots:
            block = _block_size(launch) // tiling.layer
            starts = range(-(start // tiling.layer) % block, tiles // BATCHES, block)
            driver.add_rows(self.program, rows, tiles, sums, wide, starts)
        driver.read(buffers[-1], report)
        if report[2] != NO_FAILURE:
            raise DeviceError(
                f"{driver.name} cut a loop short: Mesa's software driver allows a path 65,535 loop trips in all."
                '\n  Use fewer steps, or target="cpu-jit".'
            )
        if report[0] == NO_FAILURE and report[3] != end - begin:
            raise DeviceError(f"{driver.name} finished {report[3]:,} paths of {end - begin:,}, and reported no error.")
        if self.row_size:
            first, count = (begin - launch.begin) * self.row_size, (end - begin) * self.row_size
            launch.outputs[first : first + count] = driver.fetch(outputs, count, wide)
        return int(report[0]), int(report[1])
