"""The host's part in a flight: it keeps the memory, and turns a meeting's terms into entries of the logs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ....errors import NumericalError
from ....frontend.builtins.populations.statistics import LEVEL
from ....ir import pools
from ....ir.nodes import BATCHES, F64, Space
from ....ir.pools import Kind, Pool
from ....regression import LEAST_EIGENVALUE, LEAST_SPREAD, PATHS_FOR_A_TERM
from ....targets.layout import CACHE_LINE
from ...compiling.build import Part
from ...launch import NO_OUTPUTS, NO_SUMS, DeviceOutputs, Floats, Inputs, Integers, Launch, address_of
from . import filling
from .fits import Fit, cells_of, function_count
from .manifest import Logs, Manifest, by_name
from .misfit import FEWEST_GROUPS, MOST_GROUPS, is_coarse
from .quantiles import quantile_of
from .resuming import SHARED, Shared

_FIRST_NUMBERS = 1 << 17  # of the logs
_STAGGER = 9 * CACHE_LINE  # between a path's elements, which would otherwise all compete for one set of the cache
_FEWEST_BEYOND = 10  # paths on each side of a quantile
_LEAST_SPREAD_FP32, _LEAST_EIGENVALUE_FP32 = 4e-6, 1e-7  # see `regression.py`
_EXAMINED_TOGETHER = 16  # fits, which take little longer than one
_LATEST_ENTRIES: WeakKeyDictionary[Part, int] = WeakKeyDictionary()  # of each kernel's logs, as a guess at its next


class Meeting(NamedTuple):
    shared: Integers  # as the launch has left them
    sums: Floats  # of its terms, as [term, batch]


class Host:
    def __init__(self, flight: Manifest, kernel: Part, set_up: Part) -> None:
        self.flight = flight
        self.kernel = kernel
        self.set_up = set_up
        known = by_name(flight.known)
        self.pools = [known[name] for name in flight.meeting]
        self.is_fp64 = kernel.options.real is F64
        self.least_eigenvalue = LEAST_EIGENVALUE if self.is_fp64 else _LEAST_EIGENVALUE_FP32
        self.least_spread = LEAST_SPREAD if self.is_fp64 else _LEAST_SPREAD_FP32
        self.fits: dict[int, Fit] = {}  # by position
        # Into so many groups the first population's paths fall, if its regressions are examined.
        self.groups = min(BATCHES // flight.populations, MOST_GROUPS)
        self.groups *= flight.is_examined and self.groups >= FEWEST_GROUPS
        self.unexamined: defaultdict[Pool, dict[int, Floats]] = defaultdict(dict)  # by position, as [group, term]
        self.on_device: DeviceOutputs | None = None
        self.logs = Logs(np.zeros((0, flight.populations)), np.zeros((0, flight.outputs, flight.populations)))
        flight.logs = self.logs
        self.profile = kernel.target.profile(kernel.options)
        self.stride = flight.paths + (0 if self.profile.keeps_outputs else _STAGGER)
        entries = _LATEST_ENTRIES.get(kernel) or _FIRST_NUMBERS // (flight.populations * (1 + flight.outputs))
        self.make_room(max(entries, 1))
        self.inputs.blank = [pools.RESULTS, pools.SLOPES]
        size = self.inputs.sizes[Space.OUTPUT]
        if self.profile.keeps_outputs:
            self.on_device = kernel.target.device_outputs(size, kernel.options)
        self.outputs = NO_OUTPUTS if self.on_device else self.memory_for(size)

    def memory_for(self, size: int) -> Floats:
        with suppress(IndexError):
            if len(memory := self.flight.spare.pop()) == size:
                return memory
        memory = np.zeros(size + CACHE_LINE)
        return memory[-address_of(memory) // 8 % CACHE_LINE :][:size]

    def make_room(self, entries: int) -> None:
        """Pack the inputs again, with longer logs. Those are then views of them."""
        flight = self.flight
        logs = self.logs
        sizes = {name: extent.size(flight.arguments) * self.stride for name, extent in flight.state.items()}
        arguments = {
            **flight.arguments,
            **sizes,
            filling.FIRST: np.array([flight.first_path], "<u8").view("<i4"),
            filling.SIZE: flight.size,
            filling.BITS: flight.populations.bit_length() - 1,
            filling.PATHS: self.stride,
            pools.RESULTS_SIZE: entries * flight.populations,
            pools.SLOPES_SIZE: entries * flight.populations * flight.outputs,
        }
        layout = self.kernel.layout
        self.inputs = inputs = Inputs(layout, {name: each for name, each in arguments.items() if name in layout.places})
        self.set_up.executable(Launch(inputs, NO_SUMS, inputs.numbers))
        flight.is_set_up = True
        results, slopes = self.log(pools.RESULTS, entries), self.log(pools.SLOPES, entries, flight.outputs)
        results[: len(logs.results)], slopes[: len(logs.slopes)] = logs.results, logs.slopes
        logs.results, logs.slopes = results, slopes
        if self.on_device:
            self.on_device.sent_inputs.clear()

    def view(self, name: str, *shape: int) -> Floats:
        start = self.inputs.offset(name)
        return self.inputs.numbers[start : start + math.prod(shape)].reshape(shape)

    def log(self, name: str, *shape: int) -> Floats:
        """A view whose last axis is the population, wherever that axis lies in memory: see `filling.py`."""
        if self.profile.attends_meetings:
            return np.moveaxis(self.view(name, self.flight.populations, *shape), 0, -1)
        return self.view(name, *shape, self.flight.populations)

    def spans(self, name: str, log: Floats, start: int, stop: int, populations: int) -> list[slice]:
        """Where some entries of the first so many populations lie among the inputs."""
        if start == stop:
            return []
        offset = self.inputs.offset(name)
        if not self.profile.attends_meetings:
            return [slice(offset + log[:start].size, offset + log[:stop].size)]
        own = log[..., 0]
        if stop - start == len(log):
            return [slice(offset, offset + populations * own.size)]
        firsts = range(offset, offset + populations * own.size, own.size)
        return [slice(first + own[:start].size, first + own[:stop].size) for first in firsts]

    def send(self, spans: Iterable[slice]) -> None:
        """Tell the device of a change to some of the inputs."""
        if self.on_device:
            for span in spans:
                self.on_device.update_inputs(span.start, self.inputs.numbers[span])

    def launch_of(self, sums: Floats, piece: int) -> Launch:
        flight = self.flight
        launch = Launch(self.inputs, sums, self.outputs, flight.seed, 0, flight.paths, flight.threads)
        launch.device_outputs = self.on_device
        launch.piece = piece
        return launch

    def is_adjoint(self, number: int) -> bool:
        return self.flight.meeting[number] != self.pools[number].name

    def attend(self, meeting: Meeting) -> None:
        """Fill in a meeting's entries, and let the paths go on from it."""
        flight = self.flight
        _, number, position, output = meeting.shared[: len(Shared)].tolist()
        pool = self.pools[number]
        batches = meeting.sums[: pool.terms].reshape(pool.terms, -1, flight.populations)
        means = np.einsum("tbp->pt", batches) / flight.size
        if self.is_adjoint(number):
            self.pull_back(pool, means, position, output)
        elif position >= self.logs.filled:  # a payoff that is run twice meets twice
            self.observe(pool, means, position)
            if self.groups and cells_of(pool) > 1:
                groups = batches[..., 0].reshape(pool.terms, self.groups, -1).sum(axis=2)
                self.unexamined[pool][position] = groups.T / flight.size
                if not self.profile.attends_meetings:  # where it would hold up the queue
                    self.examine(_EXAMINED_TOGETHER)
        start = self.inputs.offset(SHARED)
        span = slice(start, start + len(meeting.shared))
        self.inputs.numbers[span] = meeting.shared
        self.send([span])

    def finish(self) -> Logs:
        self.examine()
        self.flight.spare.append(self.outputs)
        _LATEST_ENTRIES[self.kernel] = self.logs.filled
        return self.logs

    def observe(self, pool: Pool, means: Floats, position: int) -> None:
        flight = self.flight
        logs = self.logs
        end = position + pool.results
        self.require_room(end)
        if not np.isfinite(means).all():
            raise NumericalError("Every path's number is finite, but a sum that works across them overflows.")
        if pool.kind is Kind.SCALE:
            centres = logs.results[position - pool.results : position].T
            results = np.where(np.sqrt(means) > self.least_spread * abs(centres), 1 / np.sqrt(means), 0.0)
        elif pool.kind is Kind.REGRESSION:
            self.fits[position] = Fit(pool.states, means, flight.size, self.least_eigenvalue)
            results = self.fits[position].coefficients
            self.require_paths_to_fit(pool)
        else:
            results = self.quantiles(pool, means[:, 1]) if pool.kind is Kind.QUANTILE else means
        logs.results[position:end] = results.T
        logs.filled = end
        self.send(self.spans(pools.RESULTS, logs.results, position, end, flight.populations))

    def require_room(self, entries: int) -> None:
        if entries > len(self.logs.results):
            self.make_room(4 * entries)

    def require_paths_to_fit(self, pool: Pool) -> None:
        self.require_paths(pool, PATHS_FOR_A_TERM * function_count(pool.states))

    def examine(self, fewest: int = 1) -> None:
        """Test the fits of each pool that has so many waiting."""
        for pool, waiting in self.unexamined.items():
            if len(waiting) >= fewest:
                coefficients = np.array([self.logs.results[each : each + pool.results, 0] for each in waiting])
                if is_coarse([*waiting.values()], coefficients, pool.states, self.least_eigenvalue):
                    self.logs.coarse.add(pool.name)
                waiting.clear()

    def quantiles(self, pool: Pool, levels: Floats) -> Floats:
        flight = self.flight
        count = flight.populations * flight.size
        shown = self.on_device.fetch(count) if self.on_device else self.outputs[:count]
        epsilon = float(np.finfo(self.kernel.options.real.scalar).eps)
        results = np.zeros((flight.populations, pool.results))
        results[:, LEVEL] = levels.clip(0, 1).round(12 if self.is_fp64 else 7)  # a mean of equal numbers is not exact
        for own, values in zip(results, shown.reshape(flight.size, flight.populations).T):
            own[:LEVEL] = quantile_of(values, own[LEVEL], epsilon)
            if tail := min(own[LEVEL], 1 - own[LEVEL]):  # 0 and 1 ask for the population's own extremes
                self.require_paths(pool, round(_FEWEST_BEYOND / tail))
        return results

    def require_paths(self, pool: Pool, paths: int) -> None:
        if self.flight.size < paths:
            self.logs.wanting[pool.name] = max(paths, self.logs.wanting.get(pool.name, 0))

    def pull_back(self, pool: Pool, means: Floats, position: int, output: int) -> None:
        """From the mean adjoints of a meeting's results to those of its terms."""
        slopes = self.fits[position].solve(means) if pool.kind is Kind.REGRESSION else means
        end = position + pool.results
        self.logs.slopes[position:end, output] = slopes.T
        self.send(self.spans(pools.SLOPES, self.logs.slopes, position, end, self.flight.populations))
