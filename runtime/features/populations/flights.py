"""Cuts a row's paths into populations, groups those into flights, and runs them here or on an executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from threading import Event

from ....errors import DeviceError
from ....ir.nodes import BATCHES, Function
from ....ir.pools import Pool
from ....passes.plan import Draft, Each, Extent
from ...backends.cpu import usable_cores
from ...compiling.blueprint import Blueprint
from ...compiling.build import Build
from ...compiling.program import Program
from ...engine.hooks import Feature
from ...engine.request import Request
from ...launch import Arguments, Floats, on_host
from ...waiting import result_of
from .flight import Flight
from .manifest import Logs, by_name

# The paths of a flight: on a CPU few enough for their state to stay in its cache, and on a GPU enough to fill it.
_CPU_PATHS, _GPU_PATHS = 1 << 16, 1 << 21
_FEWEST_ALONE = 1 << 13  # on a CPU, so many paths repay the launches of a flight of their own


@dataclass(frozen=True)
class Filling(Feature):
    """Turns the path into the kernel of a flight."""

    name = "meetings"
    pools: tuple[Pool, ...]
    is_alone: bool

    def before_totals(self, path: Function, draft: Draft) -> Function:
        from ....passes.lower.draws import expand_draws  # the disk cache may spare all these
        from ....passes.lower.late_stores import store_late
        from ....passes.optimise.dead_code import remove_dead_code
        from ....passes.optimise.promote import promote_buffers
        from .filling import keep_meetings
        from .resuming import cut_at_meetings

        draft.pullback = None
        drawing = promote_buffers(remove_dead_code(expand_draws(path, prefer_ring=True, keeps_reruns=False)))
        known = by_name(self.pools)
        meeting = keep_meetings(drawing, draft.recipe.real, draft.profile, known, self.is_alone)
        meeting = store_late(meeting) if draft.profile.slow_memory else meeting
        return cut_at_meetings(meeting, known, draft.profile, draft.notes)


def population_sizes(paths: int, population: int) -> list[tuple[int, int]]:
    """How many populations there are of each size, in order. The last takes the paths that are left over."""
    count, spare = divmod(paths, min(population, paths))
    sizes = [(count - 1, population), (1, population + spare)] if spare else [(count, min(population, paths))]
    return [each for each in sizes if each[0]]


class Flights:
    """Those of one row. How they are cut depends on the request and the target alone, and so do their bits."""

    def __init__(self, build: Build, known: tuple[Pool, ...], request: Request, arguments: Arguments) -> None:
        """`build` is the payoff's own. Its capacities are among the `arguments`."""
        assert request.population
        self.request = request
        self.pools = known
        self.arguments = arguments if request.courier is None else on_host(arguments)
        self.outputs = build.blueprint.outputs if build.recipe.inputs else 1
        self.on_gpu = build.profile.keeps_outputs
        is_large = min(request.population, request.paths) >= _FEWEST_ALONE
        self.is_alone = _takes_own_course(build.blueprint) or (is_large and not self.on_gpu)
        self.build = filling_build(build, known, self.is_alone)
        self.parts = [self.build.part_for(Each.PATH), self.build.part_for(Each.ROW)]
        self.state = {name: Extent(*extent) for name, extent in self.build.outline.notes["state"].items()}
        self.path_bytes = (8 if build.profile.fp64 else 4) * (
            1 + sum(each.size(arguments) for each in self.state.values())
        )
        self.room = build.target.state_bytes(self.parts[0].options, request.courier is None)

    def plan(self, first_path: int) -> Iterator[Flight]:
        request = self.request
        assert request.population
        start = first_path
        for count, size in population_sizes(request.paths, request.population):
            fitting = self.room // (self.path_bytes * (size + BATCHES))
            if not fitting:
                raise self.too_large(size)
            wanted = 1 if self.is_alone else max((_GPU_PATHS if self.on_gpu else _CPU_PATHS) // size, 1)
            while count:
                populations = 1 << min(count, fitting, wanted, BATCHES).bit_length() - 1
                notes = self.build.outline.notes
                yield Flight(
                    self.arguments,
                    self.pools,
                    notes["pools"],
                    notes["ahead"],
                    notes["starts"],
                    notes["integers"],
                    self.state,
                    self.outputs,
                    request.seed,
                    first_path,
                    populations,
                    size,
                    request.threads,
                    is_examined=request.is_heeded and first_path == start,
                )
                first_path += populations * size
                count -= populations

    def compile(self, program: Program, planned: Sequence[Flight]) -> None:
        program.executables(self.build, self.parts, self.request)
        for flight in planned[:1]:
            flight.compile_pieces(self.parts[0])

    def too_large(self, size: int) -> DeviceError:
        fitting = 1 << max(self.room // self.path_bytes - BATCHES, 1).bit_length() - 1
        return DeviceError(
            f"A population of {size:,} paths needs {size * self.path_bytes >> 20:,} MB for what they keep between "
            f"meetings, and there is room for {self.room >> 20:,} MB.\n  Pass population={fitting}, or less."
        )

    def results(self, flights: Sequence[Flight]) -> Generator[Logs]:
        """Each flight's logs, in order."""
        request = self.request
        if request.courier:
            from ...distributed.parcel import Parcel  # few calls need these
            from ...distributed.workers import run_on_workers

            parcel = self.build.blueprint.keep((Parcel, self.build), Parcel, self.parts)
            with closing(run_on_workers(request.courier, parcel, flights)) as results:
                yield from results
            return
        spare: list[Floats] = []
        for flight in flights:
            flight.spare = spare
            flight.is_here = True
        threads = 1 if self.on_gpu else request.threads or usable_cores()
        abreast = min(threads, len(flights), self.room // (self.path_bytes * max(each.paths for each in flights)))
        if abreast > 1:
            yield from self.on_threads(flights, abreast, threads // abreast)
        else:
            yield from (flight.run(self.parts) for flight in flights)

    def on_threads(self, flights: Sequence[Flight], abreast: int, threads: int) -> Generator[Logs]:
        stopping = Event()
        pending: deque[Future[Logs]] = deque()
        pool = ThreadPoolExecutor(abreast, "nablajit")
        try:
            for flight in flights:
                flight.threads, flight.stopping = threads, stopping
                pending.append(pool.submit(flight.run, self.parts))
                if len(pending) > abreast:
                    yield result_of(pending.popleft())
            yield from map(result_of, pending)
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)


def filling_build(build: Build, known: tuple[Pool, ...], is_alone: bool) -> Build:
    recipe = replace(build.recipe, sampling=True, features=(*build.recipe.features, Filling(known, is_alone)))
    key = (build.blueprint, recipe, build.target, build.device)
    return build.blueprint.keep((Build, *key[1:]), Build, *key)


def _takes_own_course(blueprint: Blueprint) -> bool:
    def find() -> bool:
        from ....passes.analysis.meetings import course_depends_on_pools

        return course_depends_on_pools(blueprint.simplified)

    return bool(blueprint.keep(_takes_own_course, blueprint.remember, find, "course"))
