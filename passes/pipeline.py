"""The order of all the passes, from a traced payoff to what a target's emitter can spell.

    simplify_trace    once for a trace
    make_plan         once for each recipe and target
    plan_for_rows     once more for each set of columns that a table varies
    lower             once for each stage of a plan

A feature adds its own pass at one of the places of `Rewrite`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..ir import ops
from ..ir.nodes import F32, F64, Buffer, Function, Role, Space, instructions, local_buffers
from ..ir.pools import ECHO
from ..ir.profile import Profile
from ..ir.site import Site
from .analysis.activity import active_values, smooth_flow
from .analysis.continuity import mark_continuous
from .analysis.meetings import require_even_meetings
from .analysis.stopping import mark_stopping
from .autodiff.adjoint import add_adjoint
from .autodiff.chain_rule import ChainRule
from .autodiff.checkpoint import add_checkpoints, checkpoint_depth
from .autodiff.links import link_to_inputs, needs_sums
from .autodiff.pullback import check_room_early, decides_on_maths, make_pullback, split_slopes, without_checks
from .autodiff.tangent import carry_tangents
from .lower.blocking import block_products, unroll_sums
from .lower.clamps import part_clamps
from .lower.common_divisors import share_divisors
from .lower.draws import expand_draws
from .lower.early_loads import load_early
from .lower.emulate_fp64 import emulate_fp64
from .lower.expand import expand_ops
from .lower.flatten import flatten_branches
from .lower.narrow import narrow_to_fp32
from .lower.outer_products import gather_outer_products
from .lower.pending_sums import hold_sums
from .lower.unroll_draws import unroll_draw_loops
from .optimise.checks import group_checks, negative_index_fixes
from .optimise.dead_code import remove_dead_code
from .optimise.dead_stores import remove_dead_stores
from .optimise.fuse import fuse_loops
from .optimise.hoist import hoist_invariants
from .optimise.late_fills import fill_late
from .optimise.promote import promote_buffers
from .optimise.regroup import regroup
from .optimise.relax import relax
from .optimise.simplify import simplify, tidy
from .optimise.widen import widen_roundings
from .plan import Draft, Each, Keeper, Plan, Recipe, Rewrite, Stage
from .staging.limits import enforce_limits
from .staging.rows import BEGIN, RowTables, paths_for_rows, pullback_for_rows, setup_for_rows
from .staging.split import split_setup
from .staging.summary import add_blocks, summarise_arrays, summarise_slots
from .staging.tables import make_tables
from .staging.totals import sum_outputs


def simplify_trace(traced: Function, features: Iterable[Rewrite]) -> Function:
    for feature in features:
        traced = feature.before_simplify(traced)
    simplified = simplify(traced)
    if (widened := widen_roundings(simplified)) is not simplified:
        simplified = tidy(widened)
    require_even_meetings(simplified)
    return enforce_limits(mark_stopping(mark_continuous(simplified)))


def make_plan(
    simplified: Function, recipe: Recipe, profile: Profile, keep: Keeper, own: Iterable[Rewrite] = ()
) -> Plan:
    """The stages for one row: set-up, the path and, if there are Greeks, the pullback.

    `own` are the features that every program of the payoff has.
    """
    draft = Draft(recipe, profile, simplified, path=simplified, keep=keep)
    draft.path, draft.fused = keep("fused", _fused, simplified)
    if draft.fused:
        draft.record("fuse")
    if not recipe.strict:
        draft.path = keep("relaxed", _relaxed, draft.path)
        draft.record("relax")
    for feature in recipe.features:
        _adopt(draft, feature, feature.before_split(draft.path, draft))
    sizing = None
    if not (recipe.strict or recipe.without_tables or recipe.mode == "tangent"):
        summed = needs_sums(draft.path, recipe.inputs)
        draft.path, sizing = make_tables(draft.path, summed, draft.path.output_size, draft.tabled)
        sizing = sizing if sizing.output_size > 1 else None
        if draft.tabled:
            draft.record("tables")
    assumes_indexes = not recipe.negative_indexes and bool(negative_index_fixes(draft.path))
    draft.setup, draft.path = split_setup(draft.path, _tangent_tables(draft), negative_indexes=not assumes_indexes)
    draft.record("split")
    if recipe.real is F32:
        draft.path = narrow_to_fp32(draft.path)
        draft.record("narrow")
    if recipe.inputs:
        _differentiate(draft)
    for feature in (*recipe.features, *own):
        _adopt(draft, feature, feature.before_totals(draft.path, draft))
    if not recipe.sampling:
        draft.path = sum_outputs(draft.path, profile.widest_real)
    draft.record("optimise")

    stages = [Stage(draft.setup, Each.ROW, on_host=True), Stage(draft.path, Each.PATH, False, recipe.real)]
    if draft.pullback and draft.pullback.body:
        stages.append(Stage(draft.pullback, Each.BATCH, on_host=True))
    sums = {each.name: each for stage in stages for each in stage.function.buffers(Space.SUM)}
    tapes = [buffer for buffer in local_buffers(draft.path.body) if buffer.role is Role.TAPE]
    return Plan(stages, list(sums.values()), tapes, assumes_indexes, draft.notes, draft, sizing)


def _fused(simplified: Function) -> tuple[Function, list[Site | None]]:
    sites: list[Site | None] = []
    fused = fuse_loops(simplified, sites)
    return simplify(fused) if sites else fused, sites


def _relaxed(simplified: Function) -> Function:
    return remove_dead_code(relax(remove_dead_code(hoist_invariants(regroup(simplified)))))


def _adopt(draft: Draft, feature: Rewrite, rewritten: Function) -> None:
    if rewritten is not draft.path:
        draft.path = rewritten
        draft.record(feature.name)


def _tangent_tables(draft: Draft) -> list[Buffer]:
    """The arrays that must stay with the path: from set-up, each would enter a loop as many values."""
    active = active_values(draft.path, draft.recipe.inputs) if draft.recipe.mode == "tangent" else ()
    return [value for value in active if isinstance(value, Buffer) and value.definition]


def _differentiate(draft: Draft) -> None:
    assert draft.setup
    recipe = draft.recipe
    profile = draft.profile
    outputs = draft.path.output_size or 1
    rule = ChainRule(recipe.real, recipe.guards_zeros)
    if recipe.mode == "auto":
        draft.setup, draft.path = link_to_inputs(draft.setup, draft.path, recipe.inputs, draft.linked)
        if draft.linked:
            draft.record("links")
    setup = draft.setup
    moved = smooth_flow(setup.body).downstream(each for each in setup.parameters if each.name in recipe.inputs)
    draft.inputs = {value.name for value in moved if isinstance(value, Buffer) and value.space is not Space.LOCAL}
    draft.inputs |= recipe.inputs & {each.name for each in draft.path.parameters}
    if recipe.mode != "adjoint":
        draft.most_tangent_cost = profile.tangent_worth * outputs if recipe.mode == "auto" else None
        draft.path = carry_tangents(draft.path, draft.inputs, rule, draft.most_tangent_cost)
        draft.record("tangent")
    draft.checkpoint_depth = checkpoint_depth(draft.path, draft.inputs)
    if recipe.checkpoints:
        draft.path = add_checkpoints(draft.path, draft.inputs, recipe.checkpoints)
        draft.record("checkpoint")
    draft.path = add_adjoint(draft.path, draft.inputs, rule, outputs, profile.recompute_cost, per_path=recipe.per_path)
    draft.pullback = make_pullback(setup, draft.path, recipe.inputs, outputs)
    draft.record("adjoint")
    draft.pullback = tidy(promote_buffers(tidy(draft.pullback)))
    draft.setup = check_room_early(setup, draft.pullback)
    draft.path = simplify(draft.path, move_loads=False)
    # The echo of a jump reads what a meeting leaves, and no dependence shows that.
    has_echo = any(each.name == ECHO for each in draft.path.parameters)
    draft.path = remove_dead_stores(fill_late(draft.path if has_echo else fuse_loops(draft.path)))
    if not recipe.strict:
        draft.path = relax(draft.path, divisions_only=True)


def plan_for_rows(plan: Plan, columns: frozenset[str]) -> Plan:
    """The stages that run many rows in one launch. The rows differ in the parameters named in `columns`."""
    draft = plan.draft
    profile = plan.draft.profile
    assert draft.setup
    setups = [draft.setup]
    # A row's fault shows in its sums. The engine then runs that row alone, to say what it is.
    pullback = without_checks(draft.pullback) if draft.pullback else None
    on_host = pullback is not None and (not profile.fp64 or decides_on_maths(draft.setup))
    if pullback and on_host and (halves := split_slopes(pullback)):
        slopes, linear = halves
        setups.append(slopes)
        pullback = linear if profile.fp64 else narrow_to_fp32(linear)
        on_host = False

    wide = profile.widest_real
    tables = RowTables(columns, setups, plan.sums)
    # Draws are made first, since they must keep the numbers of the payoff's own paths.
    paths = paths_for_rows(_lower_draws(draft.path, profile), None if on_host else pullback, tables, wide)
    stages = [
        Stage(setup_for_rows(setups, tables), Each.ROW, on_host=True),
        Stage(promote_buffers(paths), Each.PATH, False, draft.recipe.real),
    ]
    if not draft.recipe.sampling:
        stages.append(Stage(add_blocks(wide, profile.keeps_outputs), Each.SUM, not profile.keeps_outputs, wide))
        if pullback and on_host:
            stages.append(Stage(promote_buffers(pullback_for_rows(pullback, tables)), Each.BATCH, on_host=True))
        on_host |= not profile.keeps_outputs
        real = F64 if on_host else wide
        stages.append(Stage(summarise_slots(real, not on_host, BEGIN in columns), Each.SLOT, on_host, real))
        stages.append(Stage(summarise_arrays(real, not on_host, BEGIN in columns), Each.ARRAY, on_host, real))
    return replace(plan, stages=stages, sums=tables.sums, table_lengths=tables.lengths)


def lower(function: Function, profile: Profile) -> Function:
    """Leave only what a target's emitter can spell."""
    if profile.block_totals > 1:
        function = gather_outer_products(function, profile.warp_sums, profile.block_totals)
        function = block_products(function, profile.block_totals)

    if profile.slow_memory and profile.block_totals > 1:
        function = hold_sums(function, profile.warp_sums)
    if profile.warp_sums:
        function = share_divisors(unroll_sums(function))
    function = _lower_draws(function, profile)
    function = flatten_branches(expand_ops(part_clamps(function) if profile.fuses_clamps else function, profile.native))
    if not profile.fp64:
        function = emulate_fp64(remove_dead_code(function))
    function = group_checks(remove_dead_code(hoist_invariants(function, move_loads=False)))
    return load_early(function) if profile.slow_memory else function


def _lower_draws(function: Function, profile: Profile) -> Function:
    drawing = (*ops.ALL_DRAWS, ops.PICK)
    if not profile.expand_draws or not any(each.op in drawing for each in instructions(function.body)):
        return function
    if not profile.draw_ring:
        function = tidy(unroll_draw_loops(function))
    return promote_buffers(remove_dead_code(expand_draws(function, profile.draw_ring)))
