"""A payoff traced for each kind of arguments that it has met, and the programs compiled from each trace."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

from ..errors import CompileError, compiling
from ..frontend.inputs.reads import Variety
from ..frontend.outputs import Leaf
from ..frontend.tracer import Traced, trace_payoff
from ..ir.nodes import F32, F64, Space
from ..lazy import lazy
from ..passes.autodiff.tangent import MOST_DIRECTIONS
from ..passes.autodiff.weighting import WEIGHTS, weigh_outputs
from ..passes.plan import Recipe
from ..passes.staging.limits import MOST_DIFFERENTIATED_OUTPUTS
from ..runtime.compiling.program import Program
from ..runtime.features.choice import choose_program, make_blueprint
from ..runtime.features.doubts.examination import Examination
from ..runtime.launch import Arguments
from ..runtime.target import find_target
from .arguments import Input, InputTree, is_selected
from .options import Options

_MOST_SPECIALISATIONS = 64


@dataclass
class Compiled:
    program: Program
    device: str
    examination: Examination | None
    plain_inputs: tuple[InputTree, list[Input]] | None = None  # see `Call.greek_inputs`


class Specialisation:
    """One trace, and what has been compiled from it for each choice of options."""

    origin: Specialisation | None = None  # of which this is the `weighted` one

    def __init__(self, traced: Traced, dump: Callable[..., None]) -> None:
        self.traced = traced
        self.dump = dump
        self.blueprint = make_blueprint(traced.function, traced.exercises, traced.pools, traced.uses_path_index)
        self.blueprint.before_compiling = partial(dump, traced)
        self.choices: dict[object, Compiled] = {}

    @lazy
    def weighted(self) -> Specialisation:
        """The trace whose one output is the sum of this one's, each times its element of the parameter `WEIGHTS`."""
        traced = self.traced
        with compiling():
            function = weigh_outputs(traced.function)
        inputs = {**traced.inputs, (WEIGHTS,): (WEIGHTS, None)}  # with no type, it has no Greek
        weighted = Specialisation(
            replace(traced, function=function, outputs=Leaf(0, ()), undefined=[], inputs=inputs), self.dump
        )
        weighted.origin = self
        weighted.blueprint.origin = self.blueprint
        return weighted

    def compiled(self, options: Options, name: str, device: int, sampling: bool) -> Compiled:
        greeks = False if sampling else options["greeks"]
        differentiation = greeks and (greeks, options["mode"], options["pathwise"])
        key = (name, device, options["precision"], options["strict"], options["sampler"], differentiation, sampling)
        choice = self.choices.get(key)
        if choice is None:
            recipe = self.recipe(options, greeks, sampling)
            target = find_target(name)
            program = choose_program(self.blueprint, recipe, target, device, options["pathwise"], options["sampler"])
            examination = Examination(program) if recipe.inputs and not options["pathwise"] else None
            choice = self.choices[key] = Compiled(program, f"{name}:{device}", examination)
        return choice

    def recipe(self, options: Options, greeks: bool | tuple[str, ...], sampling: bool) -> Recipe:
        traced = self.traced
        outputs = self.blueprint.outputs
        inputs = frozenset(
            each for path, (each, type) in traced.inputs.items() if type is F64 and is_selected(path, greeks)
        )
        if inputs and outputs > MOST_DIFFERENTIATED_OUTPUTS:
            raise ValueError(
                f"Greeks need a reverse pass for each of the {outputs:,} numbers that this payoff returns, "
                f"and the limit is {MOST_DIFFERENTIATED_OUTPUTS:,}. Return fewer, weigh them with .vjp(), or pass "
                "greeks=False."
            )
        # Tangents read every element of a small array on every path, so only a large one is a path's own.
        arrays = traced.function.buffers(Space.INPUT)
        small = {each.name for each in arrays if (each.static_size or math.inf) <= MOST_DIRECTIONS}
        real = F32 if options["precision"] == "fp32" else F64
        mode = options["mode"] if inputs else "auto"
        recipe = Recipe(inputs, traced.per_path - small, real, options["strict"], mode, sampling)
        if traced.nests_records:  # a large book needs checkpoints and outgrows tables, and one kernel serves all books
            return replace(recipe, checkpoints=int(bool(inputs)), without_tables=True)
        return recipe


class Specialiser:
    """A Python function and its traces. Payoffs that differ only in their options share one."""

    def __init__(self, function: FunctionType, before_compiling: Callable[..., None]) -> None:
        """`before_compiling` gets a trace, and then the arguments of `Blueprint.before_compiling`."""
        self.function = function
        self.before_compiling = before_compiling
        # By whether lengths are compiled in, or by that and what differs among a sweep's rows.
        self.known: defaultdict[object, list[Specialisation]] = defaultdict(list)

    def specialise(
        self, arguments: Mapping[str, Any], fixed_lengths: bool, replaying: bool = False, variety: Variety | None = None
    ) -> tuple[Specialisation, Arguments]:
        """For `replaying`, a payoff may hold `breakpoint`. Such a trace serves no other call."""
        function = self.function
        known = self.known[(fixed_lengths, variety) if variety else fixed_lengths]
        for specialisation in known[::-1]:
            if (parameters := specialisation.traced.reads.bind(function, arguments)) is not None:
                return specialisation, parameters
        try:
            traced = trace_payoff(function, arguments, fixed_lengths, variety=variety)
        except CompileError:
            if not replaying:
                raise
            traced = trace_payoff(function, arguments, fixed_lengths, replaying)
            known = []
        parameters = traced.reads.bind(function, arguments)
        if parameters is None:
            raise self.unsteady()
        specialisation = Specialisation(traced, self.before_compiling)
        known.append(specialisation)
        del known[:-_MOST_SPECIALISATIONS]
        return specialisation, parameters

    def unsteady(self) -> CompileError:
        return CompileError(f"Something that {self.function.__name__}() reads changes each time that it is read")


class Weighing(Specialiser):
    """Serves calls that have one more argument, `WEIGHTS`: a flat array with a weight for each output."""

    def __init__(self, plain: Specialiser) -> None:
        self.plain = plain
        self.function = plain.function

    def specialise(
        self, arguments: Mapping[str, Any], fixed_lengths: bool, replaying: bool = False, variety: Variety | None = None
    ) -> tuple[Specialisation, Arguments]:
        own = {name: argument for name, argument in arguments.items() if name != WEIGHTS}
        specialisation, parameters = self.plain.specialise(own, fixed_lengths, replaying, variety)
        weights = arguments[WEIGHTS]
        if len(weights) != specialisation.blueprint.outputs:
            raise ValueError(f"There are {len(weights)} weights for {specialisation.blueprint.outputs} outputs")
        return specialisation.weighted, {**parameters, WEIGHTS: weights}
