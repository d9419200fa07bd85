"""Has a GPU attend a flight's meetings itself, so that it can run many launches without waiting for the host.

The host queues the same three kernels again and again: the paths' own, and the two of `meetings.cuh`. Those halt the
queue where they need the host, and all that is left in it then does nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ....ir import pools
from ....ir.interpreter import PathFailed
from ....ir.nodes import BATCHES, F32, F64, INT
from ...backends.driver import DeviceBuffer
from ...backends.tiles import NO_FAILURE, Report, Runner, empty_report
from ...launch import NO_SUMS, Floats, Integers
from .host import EXAMINED_TOGETHER, Host, Meeting
from .meeting_kernels import (
    ADDING_THREADS,
    ATTENDING_THREADS,
    EVIDENCE_HEAD,
    HALTED,
    WORK_VECTORS,
    FlightFacts,
    Halt,
    Word,
    describe_pools,
    kernel_source,
)
from .resuming import SHARED, Shared
from .terms import CELL, REPORT, TERMS

_FIRST_QUEUED, _MOST_QUEUED = 4, 64  # meetings, before the host looks
_QUICK_SHARE = 1 / 8  # of the time that a launch may take. A slower piece is paced, like any other launch.
_FIRST_FIT_BYTES = 1 << 24


class Attendant:
    run_paths: Callable[[], None]
    add_terms: Callable[[], None]
    attend: Callable[[], None]

    def __init__(self, host: Host) -> None:
        runner = host.kernel.executable
        assert isinstance(runner, Runner) and host.on_device
        self.host = host
        self.flight = flight = host.flight
        self.runner = runner
        self.driver = driver = runner.driver
        self.on_device = host.on_device
        self.pools, reals = describe_pools(host)
        self.most_terms = max(each.terms for each in self.pools)
        self.inverse_size = max(each.functions for each in self.pools) ** 2
        self.evidence_size = EVIDENCE_HEAD + host.groups * max(each.terms * (each.cells > 1) for each in self.pools)
        self.status = np.zeros(Word.FLAGS + len(self.pools) + len(flight.ahead), np.uint32)
        self.has_met, self.is_quick = np.split(self.status[Word.FLAGS :], [len(self.pools)])
        self.collected_fits = 0
        self.room_for_fits = 0
        with driver.in_use():
            self.sent_status = driver.upload(self.status)
            self.reals = driver.upload(reals)
            self.sums = driver.buffer(8 * BATCHES * self.most_terms)
            self.work = driver.buffer(8 * WORK_VECTORS * flight.populations * self.most_terms)
            self.inverses = self.evidence = driver.buffer(0)
            self.make_room_for_fits(max(_FIRST_FIT_BYTES // sum(self.fit_bytes), 1))
            self.connect()

    @property
    def fit_bytes(self) -> tuple[int, int]:
        """Of one regression's inverses, and of its evidence."""
        return 8 * self.flight.populations * self.inverse_size, 8 * self.evidence_size

    def make_room_for_fits(self, count: int) -> None:
        def grown(old: DeviceBuffer, size: int) -> DeviceBuffer:
            new = self.driver.buffer(count * size)
            self.driver.copy(old, new, 0, self.room_for_fits * size)
            return new

        self.inverses, self.evidence = map(grown, (self.inverses, self.evidence), self.fit_bytes)
        self.room_for_fits = count

    def connect(self) -> None:
        """Make the commands for the memory as it now is."""
        host, flight, driver = self.host, self.flight, self.driver
        self.run_paths = self.runner.as_one_command(host.launch_of(NO_SUMS, 0), self.sent_status)
        sent = self.on_device.sent_inputs
        if F64 not in sent:  # the host reads its logs from there
            sent[F64] = self.runner.send_inputs(host.inputs, F64)
        offset = host.inputs.offset
        facts = FlightFacts(
            populations=flight.populations,
            size=flight.size,
            paths=flight.paths,
            outputs=flight.outputs,
            pools=len(self.pools),
            integers=flight.integers,
            report=offset(REPORT),
            cell=offset(CELL),
            terms=offset(TERMS),
            shared=offset(SHARED),
            results=offset(pools.RESULTS),
            slopes=offset(pools.SLOPES),
            has_f32=F32 in sent,
            entries=len(host.logs.results),
            fits=self.room_for_fits,
            most_terms=self.most_terms,
            inverse_size=self.inverse_size,
            evidence_size=self.evidence_size,
            groups=host.groups,
        )
        all_facts = driver.upload(np.concatenate([facts, *self.pools], dtype=np.int32))
        common = self.sent_status, all_facts, self.on_device.buffer, self.sums
        inputs = sent[F64], sent.get(F32, sent[F64]), sent[INT]
        others = *inputs, self.reals, self.work, self.inverses, self.evidence
        source = kernel_source()
        self.add_terms = driver.command(source, "add_terms", driver.groups_in_flight, ADDING_THREADS, common)
        self.attend = driver.command(source, "attend", flight.populations + 1, ATTENDING_THREADS, (*common, *others))

    def meetings(self) -> Iterator[Meeting]:
        """Run the flight, and yield the meetings that the host must attend."""
        halt, piece = Halt.SLOW_PIECE, 0
        while True:
            with self.driver.in_use():
                halt = self.run_to_halt(halt, piece)
                if halt is Halt.ENDED:
                    break
                shared = self.shared_integers()
                piece = shared.item(Shared.PIECE)
                if halt is Halt.NO_ROOM:
                    self.make_room(shared)
                meeting = Meeting(shared, self.sums_at(shared)) if halt is Halt.FOR_HOST else None
            if meeting:
                yield meeting
        for pool, has_met in zip(self.host.pools, self.has_met):
            if has_met and pool.states:
                self.host.require_paths_to_fit(pool)

    def run_to_halt(self, earlier: Halt, piece: int) -> Halt:
        """Go on from one halt to the next, and then bring the host up to date."""
        try:
            self.resume(earlier, piece)
            queued = _FIRST_QUEUED
            while not (halt := self.advance(queued)):
                queued = min(4 * queued, _MOST_QUEUED)
                if self.host.groups and self.status[Word.FITS] >= self.collected_fits + EXAMINED_TOGETHER:
                    self.collect(with_slopes=False)
        except PathFailed:
            self.collect(with_slopes=True)
            raise
        self.collect(with_slopes=halt in (Halt.NO_ROOM, Halt.ENDED))
        return halt

    def resume(self, halt: Halt, piece: int) -> None:
        """Lift a halt, and queue what must come before the next launch that is not paced."""
        host = self.host
        paces = self.runner.paces.of(host.inputs)

        def is_quick(piece: int) -> bool:
            return paces[piece].paths * _QUICK_SHARE >= self.flight.paths

        commands = []
        if halt is Halt.NO_ROOM:
            commands = [self.attend]
        elif not is_quick(piece):
            self.runner(host.launch_of(NO_SUMS, piece))
            commands = [self.add_terms, self.attend]
        self.status[: len(Report)] = empty_report()
        self.status[Word.HALT] = Halt.NONE
        self.status[Word.FILLED] = host.logs.filled
        self.is_quick[:] = list(map(is_quick, range(len(self.is_quick))))
        self.driver.write(self.sent_status, 0, self.status)
        for command in commands:
            command()

    def advance(self, meetings: int) -> Halt:
        for _ in range(meetings):
            self.run_paths()
            self.add_terms()
            self.attend()
        self.host.examine(EXAMINED_TOGETHER)  # while the device is busy
        self.driver.read(self.sent_status, self.status)
        if self.status[Report.LOWEST] not in (NO_FAILURE, HALTED):
            raise self.runner.failure(self.status, 0)
        return Halt(self.status[Word.HALT])

    def make_room(self, shared: Integers) -> None:
        self.host.require_room(shared.item(Shared.POSITION) + self.pools[shared[Shared.POOL]].results)
        if self.status[Word.FITS] == self.room_for_fits:
            self.make_room_for_fits(2 * self.room_for_fits)
        self.connect()

    def sums_at(self, shared: Integers) -> Floats:
        terms = self.pools[shared[Shared.POOL]].terms
        return self.read(self.sums, 0, BATCHES * terms).reshape(BATCHES, terms).T

    def shared_integers(self) -> Integers:
        return self.read(self.on_device.buffer, self.host.inputs.offset(REPORT), self.flight.integers).astype(np.intp)

    def read(self, buffer: DeviceBuffer, start: int, count: int) -> Floats:
        return self.driver.fetch(buffer[8 * start :], count, F64)

    def read_log(self, name: str, log: Floats, start: int, stop: int) -> None:
        if start < stop:
            offset = self.host.inputs.offset(name) + log[:start].size
            self.driver.read(self.on_device.sent_inputs[F64][8 * offset :], log[start:stop].reshape(-1))

    def collect(self, with_slopes: bool) -> None:
        """Bring the host's logs up to date, and give it the evidence of the new fits."""
        host = self.host
        logs = host.logs
        filled, fits = self.status.item(Word.FILLED), self.status.item(Word.FITS)
        self.read_log(pools.RESULTS, logs.results, logs.filled, filled)
        if with_slopes:
            self.read_log(pools.SLOPES, logs.slopes, 0, filled)
        logs.filled = filled
        if host.groups:
            size = self.evidence_size
            new = self.read(self.evidence, self.collected_fits * size, (fits - self.collected_fits) * size)
            for evidence in new.reshape(-1, size):
                number, position = map(int, evidence[:EVIDENCE_HEAD])
                if (pool := self.pools[number]).cells > 1:
                    groups = evidence[EVIDENCE_HEAD:][: host.groups * pool.terms].reshape(host.groups, -1)
                    host.unexamined[host.pools[number]][position] = groups
        self.collected_fits = fits
