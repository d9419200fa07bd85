"""A payoff traced for one kind of arguments, and the programs compiled from that trace."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import within_stack
from ..frontend.tracer import Traced
from ..ir.nodes import F32, F64, Space
from ..passes.analysis.continuity import mark_continuous
from ..passes.analysis.decisions import jumps
from ..passes.autodiff.tangent import MOST_DIRECTIONS
from ..passes.optimise.simplify import simplify
from ..passes.pipeline import Recipe
from ..passes.staging.limits import MOST_SWEEPS, enforce_limits
from ..runtime.compiling.build import Build
from ..runtime.engine.program import Estimate, Job, Program
from ..runtime.features.exercise.rewrite import use_rules
from ..runtime.features.jumps.survey import Survey
from ..runtime.target import Target, find_target
from .arguments import Input, is_selected

if TYPE_CHECKING:
    from ..runtime.features.exercise.rules import Rules
    from ..runtime.features.jumps.feature import Jumps


@dataclass
class Compiled:
    program: Program
    device: str
    jumps: Jumps | None
    device_checked: bool = False
    plain_inputs: tuple[dict[Any, Any], list[Input]] | None = None  # see `Call.greek_inputs`

    def ready(self, job: Job) -> Program:
        if not self.device_checked and job.executor is None:  # a worker checks its own
            self.program.target.require_device(self.program.device, self.program.recipe.real is F64)
            self.device_checked = True
        return self.program

    def total(self, jobs: Sequence[Job], start: Estimate | None = None) -> Estimate:
        program = self.ready(jobs[0])
        rules = program.rules
        fitting = sum(rules.of(job.arguments).claim_seconds() for job in jobs) if rules else 0
        if self.jumps:
            estimate = self.jumps.total(jobs, start)
            return replace(estimate, seconds=estimate.seconds + fitting)
        totals = [program.total(job) for job in jobs]
        return Estimate(totals, fitting + sum([each.seconds for each in totals]))


class Specialisation:
    @within_stack()
    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.simplified = enforce_limits(mark_continuous(simplify(use_rules(traced.function))))
        self.rules: dict[object, Rules] = {}
        self.choices: dict[object, Compiled] = {}
        self.programs: dict[object, Program] = {}

    def compiled(self, options: Mapping[str, Any], name: str, device: int, sampling: bool) -> Compiled:
        greeks = False if sampling else options["greeks"]
        differentiation = greeks and (greeks, options["mode"], options["pathwise"])
        key = (name, device, options["precision"], options["strict"], options["sampler"], differentiation, sampling)
        if key not in self.choices:
            self.choices[key] = self.choose(options, greeks, name, device, sampling)
        return self.choices[key]

    @within_stack()
    def choose(self, options: Mapping[str, Any], greeks: Any, name: str, device: int, sampling: bool) -> Compiled:
        traced, function, target = self.traced, self.simplified, find_target(name)
        inputs = frozenset(
            each for path, (each, type) in traced.inputs.items() if type is F64 and is_selected(path, greeks)
        )
        if inputs and function.output_size > MOST_SWEEPS:
            raise ValueError(
                f"Greeks need a sweep for each of the {function.output_size:,} numbers that this payoff returns, "
                f"and the limit is {MOST_SWEEPS:,}. Return fewer, or pass greeks=False."
            )
        real, mode = F32 if options["precision"] == "fp32" else F64, options["mode"] if inputs else "auto"
        # Tangents read every element of a small array on every path, so only a large one is a path's own.
        small = {
            each.name for each in function.buffers(Space.INPUT) if (each.static_size or math.inf) <= MOST_DIRECTIONS
        }
        recipe = Recipe(
            inputs, traced.per_path - small, real, options["strict"], mode, sampling, sampler=options["sampler"]
        )
        found = jumps(function, inputs) if inputs and not options["pathwise"] else []
        if not found:
            return Compiled(self.program(recipe, target, device), f"{name}:{device}", None)
        from ..runtime.features.jumps.feature import Jumps  # slow to import, and most payoffs have none

        surveyor = self.surveyor(recipe, target, inputs)
        estimated = any(boundary.is_candidate for boundary in surveyor.build().plan.boundaries)
        program = self.program(replace(recipe, jumps=estimated), target, device)
        return Compiled(program, f"{name}:{device}", Jumps(program, surveyor, traced.uses_path_index))

    def surveyor(self, main: Recipe, target: Target, inputs: frozenset[str] = frozenset()) -> Program:
        return self.program(Recipe(inputs, strict=main.strict, sampling=True, surveying=True), target.host, 0)

    def survey_of_values(self, compiled: Compiled) -> Callable[[Job], Survey]:
        if compiled.jumps:
            return compiled.jumps.survey
        surveyor = self.surveyor(compiled.program.recipe, compiled.program.target)
        return partial(Survey, surveyor, self.traced.uses_path_index)

    def program(self, recipe: Recipe, target: Target, device: int) -> Program:
        key = recipe, target, device
        if key not in self.programs:
            program = self.supervised(Program(self.simplified, *key))
            program.rules = self.rules_for(target.host, recipe.strict) if self.traced.exercises else None
            self.programs.setdefault(key, program)
        return self.programs[key]

    def supervised(self, program: Program) -> Program:
        program.before_compiling = partial(_dump, self.traced, program)
        return program

    def rules_for(self, host: Target, strict: bool) -> Rules:
        from ..runtime.features.exercise.rules import Rules

        if (host, strict) not in self.rules:
            self.rules[host, strict] = Rules(self.traced.function, host, strict, self.supervised)
        return self.rules[host, strict]


def _dump(traced: Traced, program: Program, build: Build, job: Job) -> None:
    if folder := os.environ.get("NABLAJIT_DUMP"):
        from ..inspection.dump import dump

        dump(folder, traced, program, build, job)
