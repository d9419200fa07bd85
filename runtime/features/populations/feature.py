"""Populations, as the compiler and the engine see them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ....errors import NablaError
from ....frontend.builtins.intrinsics import PlainPath
from ....ir import ops, pools
from ....ir.nodes import Function, Space, instructions
from ....ir.pools import Pool
from ....ir.site import Site, describe
from ....passes.plan import Draft, Recipe
from ...compiling.program import Program, program_for
from ...engine.failure import CheckFailure, standing_for
from ...engine.hooks import Feature, Monitor, Supplier, Warnings
from ...engine.launcher import Launcher, LaunchingMonitor
from ...engine.request import Request, Table
from ...engine.run import run
from ...engine.sums import Sums
from ...launch import Arguments, Floats, on_host
from ..memo import Memo
from .launcher import PopulationLauncher, stream_of

_PROBED_PATHS = 4096  # in the population whose logs the probes read
_PROBED_SEED = 0x706F6F6C
_PATHS = "population.paths"  # in the key of a log, with the arguments
_OWN_PATHS = "This came up in a population of its own, from which the run learns the payoff's scales."
_COARSE = (
    "This regression cannot follow its target, which bends or steps between the knots. Its result is biased, and the "
    "errors do not show it"
)
_COARSE_ADVICE = (
    "Give a state that spreads the paths evenly: the logarithm of a skewed number, a flag apart from the number that "
    "it shifts, or the difference of two numbers that move together."
)


@dataclass(frozen=True)
class Populations(Feature):
    name = "populations"
    pools: tuple[Pool, ...]

    def before_totals(self, path: Function, draft: Draft) -> Function:
        from .logs import read_logs  # the disk cache may spare it

        return read_logs(path, draft.recipe.real) if pools.pools_of(path) else path

    def start(self, program: Program, request: Request) -> Monitor:
        return _Launching(self, program, request) if request.population else self.probed(program, request)

    def probed(self, program: Program, request: Request) -> Monitor:
        """A probe has no population. Its paths read the logs of a small one."""
        table = request.table
        own = Request(table, _PROBED_SEED, 0, _PROBED_PATHS, request.threads, population=_PROBED_PATHS)
        if program.blueprint.reads_path_index:
            own = replace(own, seed=request.seed, first_path=request.first_path, paths=min(request.paths, own.paths))
        plain = program_for(program.blueprint, Recipe(strict=program.recipe.strict, sampling=True), program.target.host)

        def log_of(row: int) -> Floats:
            with standing_for([row], _OWN_PATHS):
                log, failure = self.log_of(plain, replace(own, table=Table(table.row(row))))
                if failure and (size := request.probed_population) > own.paths:  # it may lack a rare event
                    whole = replace(own, table=Table(table.row(row)), paths=size, population=size)
                    log, failure = self.log_of(plain, whole)
                if failure:
                    raise replace(failure)  # the one that is kept must not be renumbered
            return log

        logs = [log_of(row) for row in range(table.rows)]
        size = max(map(len, logs))
        shared = {pools.RESULTS_SIZE: size, pools.SLOPES_SIZE: 1, pools.STREAM: 0}
        return Supplier(shared, {pools.RESULTS: np.array([np.pad(each, (0, size - len(each))) for each in logs])})

    def follow(self, program: Program, request: Request, path: PlainPath) -> None:
        assert request.population
        # A path outside the call's own is taken to be of another such call, as in a sweep with `independent`.
        place = (path.number - request.first_path) % request.paths
        size = min(request.population, request.paths)
        start = min(place // size, request.paths // size - 1) * size
        size = size if start + 2 * size <= request.paths else request.paths - start
        first_path = path.number - place + start
        if first_path < 0:
            raise ValueError(f"Path {path.number} has no population in a call whose first path is {request.first_path}")
        path.stream = stream_of(first_path)
        own = Request(request.table, request.seed, first_path, size, request.threads, population=size)
        path.log, failure = self.log_of(program, own)
        if failure:
            path.log_ends = NablaError(f"Path {failure.path} of this population fails before this call has a result.")

    def log_of(self, program: Program, request: Request) -> tuple[Floats, CheckFailure | None]:
        """The results of a request's one population, as far as any failure. The last few are kept."""
        traced = program.blueprint.traced
        names = [each.name for each in traced.parameters if each not in traced.buffers(Space.OUTPUT, Space.SUM)]

        def fill(arguments: Arguments) -> tuple[Floats, CheckFailure | None]:
            seed, first_path, paths = map(int, arguments[_PATHS].view("<u8"))
            table = Table(on_host({name: arguments[name] for name in names}))
            try:
                outcome = run(program, Request(table, seed, first_path, paths, is_heeded=False, population=paths))
            except CheckFailure as failure:
                return failure.arguments[pools.RESULTS], failure
            monitor = outcome.monitors[self]
            assert isinstance(monitor, _Launching) and monitor.launcher.latest
            return np.array(monitor.launcher.latest.of(0)[pools.RESULTS]), None

        memo: Memo[tuple[Floats, CheckFailure | None]] = program.blueprint.keep(
            (Memo, program), Memo, [*names, _PATHS], fill
        )
        paths = np.array([request.seed, request.first_path, request.paths], "<u8").view("<u4")  # as reals hold them
        return memo({**request.table.shared, _PATHS: paths})


class _Launching(LaunchingMonitor):
    launcher: PopulationLauncher

    def __init__(self, feature: Populations, program: Program, request: Request) -> None:
        self.pools = feature.pools
        self.blueprint = program.blueprint
        self.size = min(request.population or 0, request.paths)

    def make_launcher(self, program: Program) -> Launcher:
        self.launcher = PopulationLauncher(program, self.pools)
        return self.launcher

    def supply(self, table: Table) -> Table:
        return table.with_shared({pools.RESULTS_SIZE: 1, pools.SLOPES_SIZE: 1})  # until the launcher has the logs

    def warnings(self, sums: Sums) -> Warnings:
        found: Warnings = {}
        for row, wanting in self.launcher.wanting.items() if self.blueprint.varies else ():
            for name, paths in wanting.items():
                found.setdefault(self.too_few(name, paths), []).append(row)
        for row, names in self.launcher.coarse.items():
            for message in sorted({describe(_COARSE, self.site_of(name), _COARSE_ADVICE) for name in names}):
                found.setdefault(message, []).append(row)
        return found

    def site_of(self, pool: str) -> Site | None:
        meetings = (each for each in instructions(self.blueprint.traced.body) if each.op is ops.MEET)
        return next(each.site for each in meetings if each.buffer.name == pool)

    def too_few(self, name: str, paths: int) -> str:
        kind = next(each.kind for each in self.pools if each.name == name)
        problem = (
            f"A population of {self.size:,} is too small for this {kind.value}, which needs {paths:,} paths. "
            "Its result is biased, and the errors do not show it"
        )
        advice = f"Pass population={paths:_} or more, and for good errors 16 times as many paths."
        if self.blueprint.reads_path_index:
            advice = "Pass a larger population=. With the same number as paths=, it holds all your scenarios."
        return describe(problem, self.site_of(name), advice)
