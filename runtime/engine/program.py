"""A payoff compiled for one target, and the loop that runs it until nothing needs another try."""

from __future__ import annotations

import time
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import NumericalError
from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES, Function, Space
from ...ir.site import StoreFull
from ...lazy import lazy
from ...passes.optimise.checks import index_wraps
from ...passes.pipeline import Recipe
from ...passes.staging.totals import SHIFT
from ..compiling.build import Build
from ..launch import Floats, Inputs, Launch
from ..target import Executable, Target
from .totals import Totals

if TYPE_CHECKING:
    from ..features.exercise.rules import Rules
    from ..features.jumps.evidence import Watch
    from ..features.jumps.survey import Survey
    from ..features.sobol.bridge import Bridges

NO_SUMS = np.zeros((0, BATCHES))
_MOST_SUM_BYTES = 1 << 30
_MOST_SAMPLES = 1 << 31


@dataclass
class Failure(Exception):
    """The first path that fails. `launch` holds all that is needed to run it again."""

    error: PathFailed
    build: Build
    launch: Launch
    path: int | None  # None if the fault lies in a total
    note: str = ""  # on a path that is not one of the call's own


@dataclass(slots=True)
class Job:
    arguments: Mapping[str, Any]
    seed: int
    first_path: int
    paths: int
    threads: int | None
    progress: Callable[[int, int], None] | None = None  # see `Launch`
    executor: Executor | None = None


@dataclass(slots=True)
class Estimate:
    totals: list[Totals]  # one for each job
    seconds: float
    warnings: Sequence[str] = ()
    watches: Sequence[Watch] = ()  # these two are of a payoff that jumps
    survey: Survey | None = None


class Program:
    def __init__(self, simplified: Function, recipe: Recipe, target: Target, device: int) -> None:
        self.simplified, self.recipe, self.target, self.device = simplified, recipe, target, device
        self.outputs = simplified.output_size
        self.before_compiling: Callable[[Build, Job], None] | None = None
        self.rules: Rules | None = None  # of a payoff with early exercise
        self.builds: dict[tuple[bool, bool, bool], Build] = {}
        # An index that comes from a draw is taken not to be negative, until a path fails. The bits are the same.
        self.wraps = recipe.surveying or not index_wraps(simplified)

    @lazy
    def bridges(self) -> Bridges:
        from ..features.sobol.bridge import Bridges

        return Bridges(self.simplified)

    def tables(self, job: Job) -> dict[str, Any]:
        """The arguments that follow from the payoff's own: its exercise rule, and its Sobol points."""
        tables = self.rules.of(job.arguments).arguments if self.rules else {}
        if self.recipe.sampler == "sobol":
            tables |= self.bridges.of(job.arguments).arguments(job.first_path, job.paths)
        return tables

    def build(self, careful: bool = False, checkpoints: bool = False) -> Build:
        key = careful, checkpoints, self.wraps
        if key not in self.builds:
            recipe = replace(self.recipe, careful=careful, checkpoints=checkpoints, wraps=key[2])
            self.builds[key] = Build(self.simplified, recipe, self.target, self.device)
        return self.builds[key]

    def executables(self, build: Build, job: Job) -> list[Executable]:
        if self.before_compiling and "executable" not in vars(build.parts[0]):
            self.before_compiling(build, job)
        return build.executables if job.executor is None else [part.on(job.executor) for part in build.parts]

    def sample(self, job: Job) -> Floats:
        """Every path's results, as [path, output]."""
        if job.paths * self.outputs > _MOST_SAMPLES:
            raise ValueError(
                f".sample() returns up to {_MOST_SAMPLES:,} numbers, and this asks for {job.paths * self.outputs:,}."
                " Take the paths in ranges, with first_path=."
            )
        return Attempt(self).launch(job).outputs.reshape(job.paths, -1)

    def total(self, job: Job) -> Totals:
        run = Attempt(self)
        if job.paths > self.target.trial_above:  # learn cheaply what would otherwise cost a second run
            run.adapt(run.launch(replace(job, paths=BATCHES, progress=None)))
        launch = run.launch(job)
        while (totals := run.adapt(launch)) is None:
            launch = run.launch(job)
        return totals


class Attempt:
    """Every choice here follows from the call alone, so the same call always gives the same bits."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.careful = self.checkpoints = self.fp64 = False
        self.shift = [0.0] * program.outputs
        self.shifts_left = 2
        self.seconds = 0.0

    def adapt(self, launch: Launch) -> Totals | None:
        """The launch's totals, or None after changing what made them unreliable."""
        totals = Totals(launch, self.shift, self.seconds, self.fp64, self.program.recipe.sampler == "sobol")
        if not totals.is_finite:
            if self.careful or not self.program.recipe.inputs:
                raise NumericalError("Every path's result is finite, but their total or its error overflows.")
            self.careful = True
        elif self.shifts_left and totals.cancels:
            self.shift = totals.values.astype(np.float64 if self.fp64 else np.float32).tolist()
            self.shifts_left -= 1
        else:
            return totals
        return None

    def launch(self, job: Job) -> Launch:
        failure = None
        while job.paths:
            build = self.program.build(self.careful, self.checkpoints)
            launch = self.prepare(build, job, build.host_reads)
            self.fp64 = build.profile.fp64
            if not self.checkpoints and build.store_bytes(launch.inputs) > build.profile.store_budget:
                self.checkpoints = True
                continue
            executables = self.program.executables(build, job)  # compiled here, before the clock starts
            stage, started = 0, time.perf_counter()
            try:
                executables[0](Launch(launch.inputs, NO_SUMS, launch.inputs.numbers))
                stage = 1
                launch.report(launch.begin)
                executables[1](launch)
                stage = 2
                if build.plan.pullback and not failure:
                    executables[2](Launch(launch.inputs, launch.sums, launch.outputs, paths=BATCHES, threads=1))
            except PathFailed as error:
                assert error.check.fault
                if error.check.fault.exception is StoreFull:
                    build.grow(error, launch.inputs)
                    continue
                if stage == 2 and not self.careful and not np.isfinite(launch.sums).all():
                    break  # `adapt` will see it too
                if stage == 1 and not build.recipe.wraps:
                    self.program.wraps = True
                    continue
                if launch.inputs.residents:  # the diagnosis runs on the host
                    launch = replace(launch, inputs=self.prepare(build, job, None).inputs)
                failure = Failure(error, build, launch, (job.first_path, error.path, None)[stage])
                # A lower path may fail too.
                job = replace(job, paths=error.path - job.first_path if stage == 1 else 0)
                continue
            finally:
                self.seconds += time.perf_counter() - started
            break
        if failure:
            raise failure
        return launch

    def prepare(self, build: Build, job: Job, host_reads: Container[str] | None) -> Launch:
        sampling = self.program.recipe.sampling
        arguments = {**job.arguments, **build.capacities, **self.program.tables(job)}
        if any(self.shift):  # it starts as zeros
            arguments[SHIFT] = np.array(self.shift)
        inputs = Inputs(build.layout, arguments, host_reads)
        slots, row = inputs.sizes[Space.SUM], inputs.sizes[Space.OUTPUT]
        if slots * BATCHES * 8 > _MOST_SUM_BYTES:
            raise ValueError(
                f"This call asks for {slots:,} Greeks, and their standard errors have room for "
                f"{_MOST_SUM_BYTES // BATCHES // 8:,}. Name the inputs that you need in greeks=[...]."
            )
        sums, outputs = np.zeros((slots, BATCHES)), np.zeros(row * job.paths if sampling else row)
        return Launch(inputs, sums, outputs, job.seed, job.first_path, job.paths, job.threads, job.progress)
