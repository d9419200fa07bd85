"""Has a GPU attend a flight's meetings itself, so that it can run many launches without waiting for the host.

For each launch the host queues three kernels: the paths' own, for the piece that it expects, and the two of
`meetings.cuh`. Those halt the queue where they need the host, and all that is left in it then does nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from weakref import WeakKeyDictionary

import numpy as np

from ....ir import pools
from ....ir.interpreter import PathFailed
from ....ir.nodes import BATCHES, F32, F64, INT, Type
from ....ir.pools import Kind
from ...backends.driver import DeviceBuffer, Driver, as_type
from ...backends.sending import send_inputs
from ...backends.tiles import NO_FAILURE, Report, Runner, empty_report
from ...launch import NO_SUMS, Floats, Integers
from .host import Host, Meeting
from .itinerary import Itinerary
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
from .pieces import END
from .resuming import SHARED, Shared
from .terms import CELL, REPORT, TERMS

_MOST_QUEUED = 128  # launches, before the host looks
_QUICK_SHARE = 1 / 8  # of the time that a launch may take. A slower piece is paced, like any other launch.
_FIRST_FIT_BYTES = 1 << 24
_LATEST_ITINERARIES: WeakKeyDictionary[Runner, Itinerary] = WeakKeyDictionary()


class _LogOnDevice:
    """The `home` of a `Resident` log, which spares the payoff's own kernel the wait for it to be sent again."""

    def __init__(self, sent: dict[Type, DeviceBuffer], numbers: Floats, span: slice) -> None:
        self.copies = {type: buffer[span.start * type.size :] for type, buffer in sent.items() if type.is_real}
        self.numbers = numbers[span]
        self.size = len(self.numbers)

    def on_device(self, driver: Driver, type: Type) -> DeviceBuffer:
        return self.copies[type] if type in self.copies else driver.upload(as_type(self.numbers, type))


class Attendant:
    run_piece: Callable[[int], None]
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
        self.status = np.zeros(Word.FLAGS + len(self.pools) + _MOST_QUEUED + 1, np.uint32)
        self.has_met, self.queued = np.split(self.status[Word.FLAGS :].view(np.int32), [len(self.pools)])
        earlier = _LATEST_ITINERARIES.get(runner)
        self.itinerary = Itinerary(earlier)
        self.collected_fits = 0
        self.room_for_fits = 0
        with driver.in_use():
            self.sent_status = driver.upload(self.status)
            self.reals = driver.upload(reals)
            self.sums = driver.buffer(8 * BATCHES * self.most_terms)
            self.work = driver.buffer(8 * WORK_VECTORS * flight.populations * self.most_terms)
            self.inverses = self.evidence = driver.buffer(0)
            self.make_room_for_fits(1 + (earlier.fits if earlier else _FIRST_FIT_BYTES // sum(self.fit_bytes)))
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
        self.run_piece = self.runner.as_one_command(host.launch_of(NO_SUMS, 0), self.sent_status)
        sent = self.on_device.sent_inputs
        if F64 not in sent:  # the host reads its logs from there
            sent[F64] = send_inputs(driver, host.kernel.layout, host.inputs, F64)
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
        halt, piece = Halt.OFF_PLAN, 0
        while halt is not Halt.ENDED:
            with self.driver.in_use():
                halt = self.advance(piece, is_waiting=halt is Halt.NO_ROOM)
                if halt is Halt.NO_ROOM:
                    piece = self.queued.item(self.status[Word.LAUNCHES])
                    self.make_room(self.shared_integers())
                else:
                    piece = self.status.view(np.int32).item(Word.NEXT_PIECE)
                meeting = self.meeting() if halt is Halt.FOR_HOST else None
            if meeting:
                yield meeting
        self.finish()

    def finish(self) -> None:
        host = self.host
        logs = host.logs
        self.itinerary.earlier = None  # or each would keep all those before it
        self.itinerary.fits = self.status.item(Word.FITS)
        _LATEST_ITINERARIES[self.runner] = self.itinerary
        for pool, has_met in zip(host.pools, self.has_met):
            if has_met and pool.states:
                host.require_paths_to_fit(pool)
        if self.flight.is_here and logs.filled == len(logs.results):  # so one population's follow the last one's
            for name, log in ((pools.RESULTS, logs.results), (pools.SLOPES, logs.slopes)):
                (span,) = host.spans(name, log, 0, logs.filled, self.flight.populations)
                logs.homes[name] = _LogOnDevice(self.on_device.sent_inputs, host.inputs.numbers, span)

    def advance(self, piece: int, is_waiting: bool) -> Halt:
        """Go on from one halt to the next, and then bring the host up to date.

        With `is_waiting`, the piece has run, and its meeting has been waiting for room.
        """
        try:
            queued = self.queue(piece, is_waiting)
            self.host.examine()  # while the device is busy
            self.driver.read(self.sent_status, self.status)
            if self.status[Report.LOWEST] not in (NO_FAILURE, HALTED):
                raise self.runner.failure(self.status, 0)
        except PathFailed:
            self.collect(whole=True)
            raise
        halt = Halt(self.status[Word.HALT])
        launches = self.status.item(Word.LAUNCHES) + (halt in (Halt.FOR_HOST, Halt.ENDED))
        self.itinerary.note(queued, launches, is_stop=halt is Halt.FOR_HOST)
        self.collect(whole=halt in (Halt.NO_ROOM, Halt.ENDED))
        return halt

    def queue(self, piece: int, is_waiting: bool) -> list[int]:
        """Lift a halt, and queue the launches from one piece on. Return their pieces."""
        host = self.host
        paces = self.runner.paces.of(host.inputs)

        def is_quick(piece: int) -> bool:
            return paces[piece].paths * _QUICK_SHARE >= self.flight.paths

        self.status[Word.FILLED] = host.logs.filled
        is_paced = not (is_waiting or is_quick(piece))
        if is_paced:
            self.runner(host.launch_of(NO_SUMS, piece))
        pieces = [piece, *takewhile(is_quick, islice(self.itinerary.guesses(piece), _MOST_QUEUED - 1))]
        self.status[: len(Report)] = empty_report()
        self.status[Word.HALT] = Halt.NONE
        self.status[Word.LAUNCHES] = 0
        self.queued[: len(pieces) + 1] = *pieces, END
        self.driver.write(self.sent_status, 0, self.status)
        for position, each in enumerate(pieces):
            if position or not (is_paced or is_waiting):
                self.run_piece(each)
            if position or not is_waiting:
                self.add_terms()
            self.attend()
        return pieces

    def meeting(self) -> Meeting:
        shared = self.shared_integers()
        number, position = shared.item(Shared.POOL), shared.item(Shared.POSITION)
        pool = self.pools[number]
        if self.host.pools[number].kind is Kind.SCALE:  # the host needs the centres
            results = self.host.logs.results
            self.read_log(pools.RESULTS, results, position - pool.results, position, self.flight.populations)
        return Meeting(shared, self.read(self.sums, 0, BATCHES * pool.terms).reshape(BATCHES, pool.terms).T)

    def make_room(self, shared: Integers) -> None:
        self.host.require_room(shared.item(Shared.POSITION) + self.pools[shared[Shared.POOL]].results)
        if self.status[Word.FITS] == self.room_for_fits:
            self.make_room_for_fits(2 * self.room_for_fits)
        self.connect()

    def shared_integers(self) -> Integers:
        return self.read(self.on_device.buffer, self.host.inputs.offset(REPORT), self.flight.integers).astype(np.intp)

    def read(self, buffer: DeviceBuffer, start: int, count: int) -> Floats:
        return self.driver.fetch(buffer[8 * start :], count, F64)

    def read_log(self, name: str, log: Floats, start: int, stop: int, populations: int) -> None:
        """Some entries of the first so many populations."""
        sent = self.on_device.sent_inputs[F64]
        for span in self.host.spans(name, log, start, stop, populations):
            self.driver.read(sent[8 * span.start :], self.host.inputs.numbers[span])

    def collect(self, whole: bool) -> None:
        """Give the host the evidence of the new fits, with the results that go with it, or else the `whole` logs."""
        host = self.host
        logs = host.logs
        filled, fits = self.status.item(Word.FILLED), self.status.item(Word.FITS)
        if whole:
            self.read_log(pools.RESULTS, logs.results, 0, filled, self.flight.populations)
            self.read_log(pools.SLOPES, logs.slopes, 0, filled, self.flight.populations)
        elif host.groups:
            self.read_log(pools.RESULTS, logs.results, logs.filled, filled, 1)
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
