"""The memory of one call, and the range of paths that a kernel is to run on it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..ir.nodes import BATCHES, Buffer, Constant, Space, Type, Value
from ..targets.layout import Kernel, Layout

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]
Arguments: TypeAlias = Mapping[str, Any]  # a number or an array for each parameter, by its name
Reporter: TypeAlias = Callable[[int, int], None]  # is told the paths that are done, and those in all

NO_SUMS = np.zeros((0, BATCHES))
NO_OUTPUTS = np.zeros(0)
SMALLEST_BLOCK = 256 * BATCHES
_LARGEST_BLOCK = 1 << 24
_INPUT = Space.INPUT  # a member of an enum is slow to look up, which a small call feels
_view_of: Callable[[Any], Any] = ctypes.c_char.from_buffer  # several times quicker than `ndarray.ctypes`


def address_of(numbers: Floats) -> int:
    """The address of an array that is not empty."""
    return ctypes.addressof(_view_of(numbers))


def on_host(arguments: Arguments) -> dict[str, Any]:
    """The same arguments, with each resident array as a plain one."""
    return {name: np.asarray(each) if isinstance(each, np.ndarray) else each for name, each in arguments.items()}


def sizes_of(layout: Layout, arguments: Arguments) -> dict[Space, int]:
    """The `sizes` that `Inputs` would have."""
    sizes = layout.sizes.copy()
    for buffer, arena in layout.late:
        sizes[arena] += arguments[buffer.length.name] * buffer.width
    return sizes


class Inputs:
    """A call's arguments, packed as a `Layout` says. `sizes` holds the length of each of the three arrays."""

    blank: Container[str] = ()  # arrays that are all 0 when they are first sent to a device

    def __init__(self, layout: Layout, arguments: Arguments, host_reads: Container[str] | None = None) -> None:
        """An array that is resident on a GPU is left out, unless `host_reads` names it or is None."""
        self.residents: dict[int, Any] = {}  # by offset
        self.places = places = layout.places
        self.sizes = layout.sizes.copy()
        offsets = []
        for buffer, arena in layout.late:
            offsets.append((places[buffer.name].position, self.sizes[arena]))
            self.sizes[arena] += arguments[buffer.length.name] * buffer.width
        self.numbers = numbers = np.zeros(self.sizes[_INPUT])
        self.address = numbers.size and address_of(numbers)
        for position, offset in offsets:
            numbers[position] = offset
        for name, argument in arguments.items():
            if type(argument) is float or not isinstance(argument, np.ndarray):
                numbers[places[name].position] = argument
            else:
                start = self.offset(name)
                if home := getattr(argument, "home", None):
                    self.residents[start] = home
                if not home or host_reads is None or name in host_reads:
                    numbers[start : start + argument.size] = argument.ravel()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, address=state["numbers"].size and address_of(state["numbers"]))

    def offset(self, name: str) -> int:
        place = self.places[name]
        return int(self.numbers[place.position]) if place.indirect else place.position

    def length(self, length: Value) -> int:
        return int(length.number if isinstance(length, Constant) else self.numbers[self.places[length.name].position])

    def span(self, buffer: Buffer) -> slice:
        """Where a buffer lies in its array."""
        start = self.offset(buffer.name)
        return slice(start, start + self.length(buffer.length) * buffer.width)

    def scratch_bytes(self, kernel: Kernel) -> int:
        return sum(-(-self.length(buffer.length) * buffer.width * size // 64) * 64 for buffer, size in kernel.scratch)


class DeviceOutputs(Protocol):
    """The outputs of a launch, kept on its device for the next."""

    buffer: Any  # as its driver knows it
    sent_inputs: dict[Type, Any]  # the copies of the inputs that are there too, which the stages share

    def fetch(self, count: int) -> Floats:
        """Copy the first so many to the host."""

    def update_inputs(self, start: int, numbers: Floats) -> None:
        """Overwrite a part of each copy of the inputs."""


class Launch:
    """One stage's memory, and the range of paths to run on it."""

    device_outputs: DeviceOutputs | None = None  # takes the place of `outputs`
    meanwhile: Sequence[Callable[[], object]] = ()  # what the host can do while a GPU is busy
    piece: int | None = None  # of a kernel that runs another short part of itself in each launch, at its own speed

    def __init__(
        self,
        inputs: Inputs,
        sums: Floats,
        outputs: Floats,
        seed: int = 0,
        first_path: int = 0,
        paths: int = 1,
        threads: int | None = None,
        progress: Reporter | None = None,
        whole: int = 0,
    ) -> None:
        self.inputs = inputs
        self.sums = sums  # [slot, batch]
        self.outputs = outputs  # flat
        self.seed = seed
        self.first_path = first_path
        self.paths = paths
        self.threads = threads
        self.progress = progress
        # The positions of its first path, and after its last. Positions count from a path of batch 0.
        self.begin = begin = first_path % BATCHES
        self.end = end = begin + paths
        self.whole = whole or end  # the `end` of the launch of which this is one block, by which sums are grouped

    @property
    def origin(self) -> int:
        return self.first_path - self.begin

    @property
    def block_size(self) -> int:
        """On a CPU, blocks of this many positions are summed apart and then added in order.

        It depends on nothing but the number of paths, so neither do the bits of a sum.
        """
        return min(max(SMALLEST_BLOCK, BATCHES * -(-self.whole // (64 * BATCHES))), _LARGEST_BLOCK)

    def report(self, position: int) -> None:
        if self.progress:
            self.progress(position - self.begin, self.paths)

    def pieces(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
        """Cut the positions from `start` to `stop` into ranges of `size`, less those outside the launch."""
        stop = self.end if stop is None else stop
        return ((max(first, self.begin), min(first + size, stop)) for first in range(start, stop, size))
