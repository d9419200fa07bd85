"""The order of the passes: from a traced payoff to the three functions that a call runs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..ir import ops
from ..ir.nodes import F32, F64, Buffer, Function, Space, Type, Value, instructions
from ..ir.profile import Profile
from ..runtime.features.jumps.boundaries import Boundary, find_boundaries
from ..runtime.features.jumps.rewrite import add_jumps
from ..runtime.features.jumps.survey_rewrite import add_survey
from .analysis.activity import active_values, smooth_flow
from .autodiff.adjoint import add_adjoint, derivative_buffer
from .autodiff.chain_rule import ChainRule
from .autodiff.checkpoint import add_checkpoints
from .autodiff.tangent import carry_tangents
from .lower.draws import expand_draws
from .lower.early_loads import load_early
from .lower.emulate_fp64 import emulate_fp64
from .lower.expand import expand_ops
from .lower.flatten import flatten_branches
from .lower.narrow import narrow_to_fp32
from .lower.unroll_draws import unroll_draw_loops
from .optimise.checks import group_checks
from .optimise.dead_code import remove_dead_code
from .optimise.hoist import Omitter, hoist_invariants
from .optimise.promote import promote_buffers
from .optimise.regroup import regroup
from .optimise.relax import relax
from .optimise.simplify import simplify, tidy
from .staging.split import split_setup
from .staging.totals import sum_outputs


@dataclass(frozen=True)
class Recipe:
    """All that decides what is compiled, apart from the payoff and the target."""

    inputs: frozenset[str] = frozenset()  # the parameters to differentiate by
    per_path: frozenset[str] = frozenset()  # see `add_adjoint`
    real: Type = F64
    strict: bool = False
    mode: str = "auto"
    sampling: bool = False  # keep each path's results instead of summing them
    careful: bool = False  # see `ChainRule`
    checkpoints: bool = False
    wraps: bool = True  # see `split_setup`
    jumps: bool = False  # add what jumps contribute to the Greeks
    surveying: bool = False  # report on the boundaries that `inputs` move, instead of differentiating
    sampler: str = "philox"


@dataclass
class Plan:
    """`setup` runs once, and `path` for each path. `pullback`, the adjoint of set-up, runs once for each batch."""

    setup: Function
    path: Function
    pullback: Function | None
    stages: dict[str, list[Function]] = field(default_factory=dict)
    boundaries: list[Boundary] = field(default_factory=list)
    inputs: Collection[str] = ()  # the parameters of the path that are differentiated
    worth: float | None = None  # see `carry_tangents`


def make_plan(simplified: Function, recipe: Recipe, profile: Profile) -> Plan:
    """Run the passes that follow simplification, up to but not including `lower`."""
    stages = {}
    function = simplified
    if not recipe.strict:
        function = remove_dead_code(relax(remove_dead_code(hoist_invariants(regroup(function)))))
        stages["relax"] = [function]
    boundaries = []
    if recipe.jumps or recipe.surveying:
        boundaries = find_boundaries(function, recipe.inputs)
        function = simplify((add_survey if recipe.surveying else add_jumps)(function, boundaries))
        stages["jumps"] = [function]
    # A table that set-up computes would enter a loop as many values, where its inputs are few.
    tables = active_values(function, recipe.inputs) if recipe.mode == "tangent" else ()
    kept = [value for value in tables if isinstance(value, Buffer) and value.definition]
    setup, path = split_setup(function, kept, recipe.wraps)
    stages["split"] = [setup, path]
    if recipe.real is F32:
        path = narrow_to_fp32(path)
        stages["narrow"] = [setup, path]
    pullback, inputs, worth = None, set[str](), None
    if recipe.inputs and not recipe.surveying:
        sweeps = path.buffers(Space.OUTPUT)[0].static_size or 1
        sources = [parameter for parameter in setup.parameters if parameter.name in recipe.inputs]
        moved = smooth_flow(setup.body).downstream(sources)
        inputs = {value.name for value in moved if isinstance(value, Buffer) and value.space is not Space.LOCAL}
        rule = ChainRule(recipe.real, recipe.careful)
        if recipe.mode != "adjoint":
            worth = profile.tangent_worth * sweeps if recipe.mode == "auto" else None
            path = carry_tangents(path, inputs, rule, worth)
            stages["tangent"] = [setup, path]
        if recipe.checkpoints:
            path = add_checkpoints(path, inputs)
            stages["checkpoint"] = [setup, path]
        path = add_adjoint(path, inputs, rule, sweeps, profile.recompute_cost, per_path=recipe.per_path)
        pullback = _pullback(setup, path, recipe.inputs, sweeps)
        stages["adjoint"] = [setup, path, pullback]
        path, pullback = simplify(path, move_loads=False), tidy(promote_buffers(tidy(pullback)))
        if not recipe.strict:
            path = relax(path, divisions_only=True)
    if recipe.sampler == "sobol":
        from ..runtime.features.sobol.rewrite import mixed_kinds, use_sobol

        path = remove_dead_code(use_sobol(path, recipe.real, mixed_kinds(simplified)))
        stages["sobol"] = [setup, path]
    if not recipe.sampling:
        path = sum_outputs(path, F64 if profile.fp64 else F32)
    stages["optimise"] = [setup, path, pullback] if pullback else [setup, path]
    return Plan(setup, path, pullback, stages, boundaries, inputs, worth)


def _pullback(setup: Function, path: Function, inputs: Collection[str], sweeps: int) -> Function:
    """Carries a batch's sums of adjoints back through set-up, into the sums of the inputs' adjoints."""
    summed = {buffer.name for buffer in path.buffers(Space.SUM)}
    seeds = {output: derivative_buffer(output, sweeps) for output in setup.buffers(Space.OUTPUT)}
    seeds = {output: seed for output, seed in seeds.items() if seed.name in summed}

    def seed(output: Buffer, index: Value, sweep: Value) -> Value:
        return ops.LOAD(seeds[output], sweep * output.length + index)

    # Only the outputs that have a seed are differentiated, and none needs storing again.
    arguments = [value for value in setup.parameters if value not in setup.buffers(Space.OUTPUT)]
    passed = [check for check in instructions(setup.body) if check.op is ops.CHECK]
    wanted = _without_outputs(Omitter(passed).run(setup), [*arguments, *seeds])
    adjoint = add_adjoint(wanted, inputs, ChainRule(F64, careful=True), sweeps, seed=seed)
    parameters = [value for value in adjoint.parameters if value not in seeds]
    return _without_outputs(Function("pullback", [], adjoint.body), [*parameters, *seeds.values()])


def _without_outputs(function: Function, parameters: list[Value]) -> Function:
    """Drop the stores to outputs that are not among the new parameters."""
    return remove_dead_code(Function(function.name, parameters, function.body))


def lower(function: Function, profile: Profile, surround: Callable[[Function], Function] | None = None) -> Function:
    """Leave only what a target's emitter can spell. `surround` may renumber the paths, once their draws are made."""
    if profile.expand_draws and any(each.op.varies for each in instructions(function.body)):
        if not profile.draw_ring:
            function = tidy(unroll_draw_loops(function))
        function = promote_buffers(remove_dead_code(expand_draws(function, profile.draw_ring)))
    function = flatten_branches(expand_ops(surround(function) if surround else function, profile.native))
    if not profile.fp64:
        function = emulate_fp64(remove_dead_code(function))
    function = group_checks(remove_dead_code(hoist_invariants(function, move_loads=False)))
    return load_early(function) if profile.slow_memory else function
