"""Cuts a run on a GPU into short launches of tiles, and adds up their sums in a fixed order."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import DeviceError
from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, F32, F64, INT
from ...ir.philox import LOW, round_keys
from ...targets.layout import Kernel
from ..launch import Floats, Launch
from ..waiting import keeping_interrupts
from .driver import DeviceBuffer, DeviceProgram, Driver, Scalars
from .pace import Pace, Paces
from .sending import send_inputs

_MOST_ROW_BYTES = 1 << 28
_MOST_POSITIONS = 1 << 31
_SMALLEST_BLOCK = 1 << 23  # the most that a layer of tiles holds
_LARGEST_BLOCK = 1 << 32
_MOST_BYTES_FETCHED_TWICE = 1 << 19  # which takes less time than a launch to add two arrays
_BUSY_SECONDS = 0.005  # after so much work of its own, the host leaves the rest for the next launch
NO_FAILURE = 0xFFFFFFFF


class Report(IntEnum):
    """The words in which a kernel tells how its paths have fared."""

    LOWEST = 0  # the lowest failing position. Once it is anything but `NO_FAILURE`, no more paths start.
    CHECK = 1  # of the path that was the first to fail
    CUT_SHORT = 2  # a loop, by the driver
    FINISHED = 3  # paths
    POSITION = 4  # of the path that was the first to fail


def empty_report() -> NDArray[np.uint32]:
    return np.array([0 if word is Report.FINISHED else NO_FAILURE for word in Report], np.uint32)


def block_size(launch: Launch) -> int:
    return min(max(1 << (launch.whole // 64).bit_length(), _SMALLEST_BLOCK), _LARGEST_BLOCK)


class _Tiling(NamedTuple):
    program: DeviceProgram
    rounds: int  # the paths of one thread in a tile
    layer: int  # the positions of one tile for each batch
    most_layers: int  # in a launch
    group_bytes: int  # of scratch memory
    most_groups: int


class Runner:
    def __init__(self, driver: Driver, kernel: Kernel, strict: bool) -> None:
        self.driver = driver
        self.kernel = kernel
        self.row_size = kernel.function.output_size
        self.most_rounds = min(32 if kernel.has_loops else 256, driver.most_rounds)
        self.paces = Paces(kernel, driver.fewest_groups)
        self.strict = strict
        self.piece_programs: dict[int | None, DeviceProgram] = {}
        with driver.in_use():
            self.program = driver.compile(kernel, strict)

    def compile_pieces(self, pieces: Iterable[int]) -> None:
        """Give each a program that can start only there. The kernel is CUDA-C: see `PIECE` in kernel.cuh."""
        with self.driver.in_use():
            for piece in (each for each in pieces if each not in self.piece_programs):
                own = replace(self.kernel, source=f"#define PIECE(given) {piece}\n{self.kernel.source}")
                self.piece_programs[piece] = self.driver.compile(own, self.strict)

    def __call__(self, launch: Launch) -> None:
        with self.driver.in_use(), keeping_interrupts():
            self.run(launch)

    def inputs_of(self, launch: Launch) -> list[DeviceBuffer]:
        """A copy for each type. The stages that keep their outputs on the device share them."""
        sent = launch.device_outputs.sent_inputs if launch.device_outputs else {}
        for type in self.kernel.input_types - sent.keys():
            sent[type] = send_inputs(self.driver, self.kernel.layout, launch.inputs, type)
        return [sent[type] if type in sent else self.driver.buffer(0) for type in (F64, F32, INT)]

    def as_one_command(self, launch: Launch, report: DeviceBuffer) -> Callable[[int], None]:
        """A call that queues all the paths of a launch, from a piece that it is given, and waits for nothing.

        The paths may write only `device_outputs`. The caller must know that they are quick, and read the `report`.
        """
        assert launch.device_outputs and not launch.first_path and not len(launch.sums)
        driver = self.driver
        inputs = self.inputs_of(launch)
        outputs = launch.device_outputs.buffer

        @cache
        def command(piece: int) -> Callable[[], None]:
            tiling = self.tiling(launch, piece)
            tiles = -(-launch.end // tiling.layer) * BATCHES
            groups = min(tiles, tiling.most_groups)
            buffers = [*inputs, driver.buffer(0), outputs, driver.scratch(groups * tiling.group_bytes), report]
            scalars = Scalars(0, 0, 0, launch.end, tiling.rounds, tiles, 0, 0, _keys(launch))
            return partial(driver.run_tiles, tiling.program, groups, buffers, scalars)

        return lambda piece: command(piece)()

    def run(self, launch: Launch) -> None:
        driver = self.driver
        wide = self.kernel.wide
        tiling = self.tiling(launch, launch.piece)
        inputs = self.inputs_of(launch)
        if launch.device_outputs:
            own = launch.device_outputs.buffer
        else:
            own = None if self.row_size else driver.zeros(launch.outputs.size * wide.size)
        start = 0
        pace = self.paces.of(launch.inputs)[launch.piece or 0]
        # Whatever earlier calls have shown, these inputs may be slower. So the first launch at most fills the device.
        most_layers = min(-(-2 * min(tiling.most_groups, driver.groups_in_flight) // BATCHES), tiling.most_layers)
        sums = driver.array_of_zeros((2, *launch.sums.shape))  # of the finished blocks, and of the current one
        run_range = partial(self.run_range, launch, tiling, pace, inputs, own, sums)
        while start < launch.end:
            layers = min(max(pace.tiles(tiling.layer / BATCHES) // BATCHES, 1), most_layers)
            end = min(launch.end, start + layers * tiling.layer)
            report = run_range(start, max(launch.begin, start), end)
            if report[Report.LOWEST] != NO_FAILURE:
                if launch.piece is None:  # a piece has changed its path's state, and so cannot run again
                    position = start + int(report[Report.LOWEST])
                    start = position - position % BATCHES
                    report = run_range(start, position, position + 1)  # alone, for its own check
                raise self.failure(report, launch.origin + start)
            launch.report(end)
            start = end
            most_layers = tiling.most_layers
        if launch.sums.size:
            with np.errstate(all="ignore"):
                self.fetch_sums(sums, launch.sums)
        if own is not None:
            launch.outputs[:] = driver.fetch(own, launch.outputs.size, wide)

    def failure(self, report: NDArray[Any], origin: int) -> PathFailed:
        return PathFailed(self.kernel.checks[report[Report.CHECK]], origin + int(report[Report.POSITION]))

    def fetch_sums(self, halves: Any, into: Floats) -> None:
        if into.nbytes > _MOST_BYTES_FETCHED_TWICE:
            self.driver.to_host(halves.sum(axis=0), into)
            return
        both = np.empty(halves.shape)
        self.driver.to_host(halves, both)
        np.add(both[0], both[1], out=into)

    def tiling(self, launch: Launch, piece: int | None) -> _Tiling:
        driver = self.driver
        program = self.piece_programs.get(piece, self.program)
        kernel = self.kernel
        slots = len(launch.sums)
        size = self.kernel.wide.size
        # A tile's size depends on the call alone, and so does the order of every sum. A long row calls for long tiles.
        threads = 1 << (22 if slots < 64 else 21 if kernel.atomics else 18)
        if piece is not None:  # a thread would spend longer on starting, and on any sums, than on one path
            threads = 1 << (16 if slots else 18)
        rounds = 1 if self.row_size else min(1 << max(launch.whole // threads - 1, 0).bit_length(), self.most_rounds)
        layer = rounds * kernel.lanes * BATCHES
        row_room = min(_MOST_ROW_BYTES, driver.largest_buffer, driver.memory // 16)
        most_layers = min(row_room // (size * max(slots * BATCHES, self.row_size * layer, 1)), _MOST_POSITIONS // layer)
        own_sums = 0 if kernel.atomics else -(-slots * size // 64) * 64
        group_bytes = (own_sums + launch.inputs.scratch_bytes(kernel)) * kernel.lanes
        room = min(driver.largest_buffer, driver.memory // 8)
        # Starting a work-group costs as much as a short piece, so there should be as few as for scratch memory.
        wanted = driver.most_groups(program, max(group_bytes, piece is not None))
        most_groups = min(room // max(group_bytes, 1), wanted)
        return _Tiling(program, rounds, layer, max(most_layers, 1), group_bytes, max(most_groups, 1))

    def run_range(
        self,
        launch: Launch,
        tiling: _Tiling,
        pace: Pace,
        inputs: list[DeviceBuffer],
        own: DeviceBuffer,
        sums: Any,
        start: int,
        begin: int,
        end: int,
    ) -> NDArray[np.uint32]:
        """Run the positions from `begin` to `end`, and return their `Report`, whose positions count from `start`."""
        driver = self.driver
        slots = len(launch.sums)
        wide = self.kernel.wide
        tiles = -(-(end - start) // tiling.layer) * BATCHES
        busy = min(tiles, end - start)  # a short run has fewer paths than there are batches
        groups = min(busy, tiling.most_groups)
        origin = launch.origin + start
        rows = driver.zeros(tiles * slots * wide.size)
        report = empty_report()
        outputs = driver.buffer((end - begin) * self.row_size * wide.size) if own is None else own
        buffers = [*inputs, rows, outputs, driver.scratch(groups * tiling.group_bytes), driver.upload(report)]
        keys = _keys(launch)
        scalars = Scalars(origin & LOW, origin >> 32, begin - start, end - start, tiling.rounds, busy, slots, 0, keys)
        tile_paths = (end - begin) / busy
        first = 0
        # One layer of tiles can take too long. Each tile has its own row of sums, so cutting it changes no bit.
        while tiles == BATCHES and (count := pace.tiles(tile_paths)) < busy - first:
            started = time.perf_counter()
            some_tiles = scalars._replace(first_tile=first, tiles=first + count)
            driver.run_tiles(tiling.program, min(groups, count), buffers, some_tiles)
            driver.read(buffers[-1], report)  # waits
            if report[Report.LOWEST] != NO_FAILURE:
                return report
            pace.learn(count, count * tile_paths, time.perf_counter() - started)
            first += count
        count = busy - first
        started = time.perf_counter()
        driver.run_tiles(tiling.program, min(groups, count), buffers, scalars._replace(first_tile=first))
        if slots:
            block = block_size(launch) // tiling.layer
            starts = range(-(start // tiling.layer) % block, tiles // BATCHES, block)
            driver.add_rows(self.program, rows, tiles, sums, wide, starts)
        sent = time.perf_counter()
        for work in launch.meanwhile:
            if time.perf_counter() - sent < _BUSY_SECONDS:
                work()
        host_seconds = time.perf_counter() - sent
        driver.read(buffers[-1], report)
        if report[Report.LOWEST] == NO_FAILURE:  # after a failure, tiles end early
            seconds = time.perf_counter() - started
            pace.learn(count, count * tile_paths, seconds, is_exact=host_seconds < seconds / 2)
        self.finish_range(launch, report, outputs, begin, end)
        return report

    def finish_range(
        self, launch: Launch, report: NDArray[np.uint32], outputs: DeviceBuffer, begin: int, end: int
    ) -> None:
        driver = self.driver
        if report[Report.CUT_SHORT] != NO_FAILURE:
            raise DeviceError(
                f"{driver.name} cut a loop short: Mesa's software driver allows a path 65,535 loop trips in all."
                '\n  Use fewer steps, or target="cpu-jit".'
            )
        if report[Report.LOWEST] == NO_FAILURE and (finished := report[Report.FINISHED]) != end - begin:
            raise DeviceError(f"{driver.name} finished {finished:,} paths of {end - begin:,}, and reported no error.")
        if self.row_size:
            first = (begin - launch.begin) * self.row_size
            count = (end - begin) * self.row_size
            launch.outputs[first : first + count] = driver.fetch(outputs, count, self.kernel.wide)


def _keys(launch: Launch) -> tuple[int, ...]:
    return tuple(round_keys((launch.seed & LOW, launch.seed >> 32)))
