"""Golden tests: IR text in, IR text out. `make golden` rewrites the expected text.

A file in golden/ is named for its pass. Above its dividing line is the input, and below it the output.
"""

import inspect
import os
import sys

import numpy as np
import pytest
from support import ROOT

import nablajit as nabla
from nablajit.ir.interpreter import Interpreter
from nablajit.ir.nodes import BATCHES, F64, Buffer, Capacity, Loop, Space, Value, results_of, walk
from nablajit.ir.parser import parse
from nablajit.ir.printer import format_function
from nablajit.ir.verifier import InvalidIR, verify
from nablajit.passes import registry
from nablajit.passes.analysis.activity import active_values
from nablajit.passes.analysis.decisions import decisions, find_roundings
from nablajit.passes.autodiff.adjoint import add_adjoint
from nablajit.passes.autodiff.chain_rule import ChainRule
from nablajit.passes.autodiff.checkpoint import add_checkpoints
from nablajit.passes.autodiff.links import link_to_inputs
from nablajit.passes.autodiff.tangent import carry_tangents
from nablajit.passes.autodiff.weighting import WEIGHTS, weigh_outputs
from nablajit.passes.lower.blocking import block_products, unroll_sums
from nablajit.passes.lower.common_divisors import share_divisors
from nablajit.passes.lower.draws import expand_draws
from nablajit.passes.lower.early_loads import load_early
from nablajit.passes.lower.expand import expand_ops
from nablajit.passes.lower.flatten import flatten_branches
from nablajit.passes.lower.late_stores import store_late
from nablajit.passes.lower.narrow import narrow_to_fp32
from nablajit.passes.lower.outer_products import gather_outer_products
from nablajit.passes.lower.pending_sums import hold_sums
from nablajit.passes.lower.unroll_draws import unroll_draw_loops
from nablajit.passes.optimise.checks import CheckFolder, group_checks
from nablajit.passes.optimise.common_subexpressions import share_subexpressions
from nablajit.passes.optimise.dead_code import remove_dead_code
from nablajit.passes.optimise.dead_stores import remove_dead_stores
from nablajit.passes.optimise.fold import Folder, fold
from nablajit.passes.optimise.fuse import fuse_loops
from nablajit.passes.optimise.hoist import hoist_invariants
from nablajit.passes.optimise.induction import solve_counters
from nablajit.passes.optimise.late_fills import fill_late
from nablajit.passes.optimise.promote import promote_buffers
from nablajit.passes.optimise.regroup import regroup
from nablajit.passes.optimise.relax import relax
from nablajit.passes.optimise.shrink import shrink_buffers
from nablajit.passes.optimise.simplify import simplify, tidy
from nablajit.passes.optimise.unroll import unroll_array_loops
from nablajit.passes.optimise.widen import widen_roundings
from nablajit.passes.staging.split import split_setup
from nablajit.passes.staging.tables import make_tables
from nablajit.passes.staging.totals import sum_outputs
from nablajit.runtime.features.doubts.ramps import RampFinder
from nablajit.runtime.features.doubts.solver_rewrite import OF_DISTANCES, add_distances, add_signatures, find_suspects
from nablajit.runtime.features.doubts.unseen import add_measures
from nablajit.runtime.features.jumps.barriers.counts import flag_counts
from nablajit.runtime.features.jumps.barriers.extremes import use_extremes
from nablajit.runtime.features.jumps.barriers.flags import defer_tests, join_tests
from nablajit.runtime.features.jumps.boundaries import find_boundaries
from nablajit.runtime.features.jumps.rewrite import add_jumps
from nablajit.runtime.features.jumps.rounding.gauge import add_gauges
from nablajit.runtime.features.jumps.rounding.rewrite import leave_out_roundings, with_values_of
from nablajit.runtime.features.jumps.survey_rewrite import add_survey

INPUTS, RULE, PATHS = {"x", "y", "table"}, ChainRule(F64), 40
ARGUMENTS = {"x": 1.25, "y": 0.375, "n": 7, "table": np.array([0.5, -1.5, 2.0])}
ARGUMENTS |= {
    "jump.settings": np.array([2, 2, 0, 1, 0.25, -1, 0, 0, 1, 0, 0]),
    "jump.groups": np.zeros(1),
    "jump.relative": np.zeros(1),
    "jump.scales": np.ones(1),
    "matrix": np.cos(np.arange(120)),
    "table.length.0": 70,
    OF_DISTANCES: False,
    WEIGHTS: np.array([2.0, -0.5]),
}
DIVIDER = "# ---- becomes ----\n"


def mark_active(function):
    (copy,) = parse(format_function(function))
    active = active_values(copy, INPUTS)
    for value in (result for statement in walk(copy.body) for result in results_of(statement)):
        value.name += ".active" * (value in active)
    return copy


def without_roundings(function):
    every = range(len(find_roundings(function, INPUTS)))
    return simplify(with_values_of(function, leave_out_roundings(function, INPUTS, every)))


PASSES = {
    "activity": mark_active,
    "adjoint": lambda function: tidy(add_adjoint(function, INPUTS, RULE)),
    "algebra": fold,
    "blocking": lambda function: block_products(function, 2),
    "checkpoint": lambda function: tidy(add_checkpoints(function, INPUTS)),
    "checks": lambda function: group_checks(remove_dead_code(CheckFolder((), {}).run(function))),
    "common_divisors": share_divisors,
    "common_subexpressions": share_subexpressions,
    "dead_code": remove_dead_code,
    "dead_stores": remove_dead_stores,
    "defer_tests": lambda function: tidy(defer_tests(function, decisions(function))),
    "distances": lambda function: simplify(add_distances(function, INPUTS)),
    "draws": lambda function: remove_dead_code(expand_draws(function, prefer_ring=True)),
    "early_loads": load_early,
    "late_fills": fill_late,
    "late_stores": store_late,
    "expand": lambda function: expand_ops(function, ()),
    "extremes": lambda function: use_extremes(function, INPUTS),
    "flag_counts": flag_counts,
    "flatten": flatten_branches,
    "fold": fold,
    "fuse": fuse_loops,
    "gauges": lambda function: simplify(add_gauges(function, find_roundings(function, INPUTS))),
    "hoist": hoist_invariants,
    "induction": lambda function: remove_dead_code(solve_counters(function)),
    "join_tests": lambda function: tidy(join_tests(function, decisions(function))),
    "jumps": lambda function: simplify(add_jumps(function, find_boundaries(function, INPUTS))),
    "links": lambda function: link_to_inputs(*split_setup(function), INPUTS),
    "measures": lambda function: simplify(add_measures(function, list(RampFinder(function, INPUTS).ramps()))),
    "narrow": narrow_to_fp32,
    "outer_products": lambda function: gather_outer_products(function, False, 3),
    "pending_sums": lambda function: hold_sums(function, skips_zeros=False),
    "promote": promote_buffers,
    "regroup": lambda function: simplify(regroup(function)),
    "relax": lambda function: remove_dead_code(relax(function)),
    "roundings": without_roundings,
    "shrink": shrink_buffers,
    "signatures": lambda function: simplify(add_signatures(function, find_suspects(function, INPUTS))),
    "simplify": simplify,
    "split": split_setup,
    "survey": lambda function: simplify(add_survey(function, find_boundaries(function, INPUTS))),
    "tables": lambda function: make_tables(function)[0],
    "tangent": lambda function: tidy(carry_tangents(function, INPUTS, RULE)),
    "totals": sum_outputs,
    "unroll": unroll_array_loops,
    "unroll_draws": lambda function: tidy(unroll_draw_loops(function)),
    "unroll_sums": unroll_sums,
    "warp_products": lambda function: gather_outer_products(function, True, 32),
    "weighting": weigh_outputs,
    "widen": widen_roundings,
}
# Every other pass must keep each bit.
TOLERANCES = {"draws": 1e-14, "relax": 1e-15, "regroup": 1e-14, "narrow": 1e-6, "expand": 1e-15}
TOLERANCES["common_divisors"] = 1e-15  # the interpreter does not fuse a multiply-add. test_ties.py checks the bits.
FILES = sorted((ROOT / "tests/golden").glob("*.ir"))
golden = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def name_of(file):
    return file.stem.partition("-")[0]


def apply(file):
    (before,) = parse(file.read_text().partition(DIVIDER)[0])
    after = PASSES[name_of(file)](before)
    return before, after if isinstance(after, tuple) else (after,)


def run(functions, **changes):
    """Every buffer that the last function writes. Those before it are set-up."""
    arguments = {"total.shift": np.zeros(1), **ARGUMENTS, **changes}
    for function in functions:
        paths = PATHS if function is functions[-1] else 1
        for parameter in function.parameters:
            if isinstance(parameter, Capacity):
                arguments[parameter.name] = 512
            elif isinstance(parameter, Buffer) and parameter.space is not Space.INPUT:
                size = parameter.static_size
                arguments[parameter.name] = np.zeros((size, BATCHES) if parameter.space is Space.SUM else (paths, size))
            elif parameter.name.startswith(("setup.", "slope.")):
                arguments[parameter.name] = (
                    arguments[parameter.name][0] if isinstance(parameter, Buffer) else arguments[parameter.name].item()
                )
        Interpreter(arguments, 0, 0, paths).run(function)
    return arguments


def test_every_pass_has_a_golden_file():
    assert set(map(name_of, FILES)) == set(PASSES)
    tested = inspect.getsource(sys.modules[__name__])
    others = {"emulate_fp64", "mark_continuous", "enforce_limits", "use_rules", "use_sobol"}  # tests of their own
    others |= {"part_clamps"}  # likewise
    others |= {"make_pullback", "without_checks", "check_room_early"}  # every test of a Greek
    others |= {"setup_for_rows", "paths_for_rows", "pullback_for_rows"}  # every test of a sweep, as these three do
    others |= {"keep_derivatives"}  # every test of sample_greeks
    others |= {"read_logs", "keep_meetings", "cut_at_meetings", "mark_stopping", "add_foresight"}  # those across paths
    others |= {"guard_tests_of_fits"}
    others |= {"add_blocks", "summarise_slots", "summarise_arrays"}
    assert {name for name in registry.PASSES if f"import {name}" not in tested and f", {name}" not in tested} <= others


def test_the_ir_is_verified_after_each_pass(monkeypatch):
    monkeypatch.setattr("nablajit.passes.optimise.relax._Relaxer.faster", lambda *_: Value(F64))
    with pytest.raises(nabla.CompileError, match=r"internal fault: after relax, .* is used where it is not defined"):
        nabla.jit(lambda x: x * nabla.normal() + 0.1234)(1)


DESCENDING = """function f(%x: f64, %n: i32, %out: output f64[1]) {
  %last: f64 = loop %i < %n descending checkpointed (%s = %x) {
    %z: f64 = normal %i
    %half: f64 = mul %s, 0.5
    %next: f64 = add %half, %z
    yield %next
  }
  store %out, 0, %last
}"""


@pytest.mark.parametrize(
    "name", sorted(PASSES.keys() - {"activity", "adjoint", "checkpoint", "split", "links", "jumps", "signatures"})
)
def test_a_rebuilt_loop_keeps_its_flags(name):
    after = PASSES[name](*parse(DESCENDING))
    loops = [each for each in walk(after.body) if isinstance(each, Loop) and each.carried]
    assert loops and all(loop.descending and loop.checkpointed for loop in loops)


def test_a_loop_cannot_be_turned_round_unseen():
    class Careless(Folder):
        def rebuild_loop(self, loop, initial, trip, count=None):
            return self.loop(self.get(loop.count), initial, trip)

    with pytest.raises(InvalidIR, match="other direction"):
        Careless().run(*parse(DESCENDING))


@pytest.mark.parametrize(("first", "second"), [(" continuous", ""), ("", " continuous"), (" continuous",) * 2])
def test_a_shared_decision_is_continuous_only_if_each_use_is(first, second):
    text = f"function f(%x: f64) {{ %a: bool = lt %x, 1.0{first}  %b: bool = lt %x, 1.0{second} }}"
    (shared,) = share_subexpressions(*parse(text)).body
    assert shared.continuous == (first == second)


@golden
def test_text(file):
    source, _, expected = file.read_text().partition(DIVIDER)
    after = apply(file)[1]
    for function in after:
        verify(function)
    text = "\n".join(map(format_function, after))
    if os.environ.get("REFRESH_GOLDEN"):
        file.write_text(source + DIVIDER + text)
        expected = text
    assert text == expected
    assert "\n".join(map(format_function, parse(text))) == text


@golden
@pytest.mark.parametrize("trips", [0, 1, 7, 70])
def test_the_interpreter_gives_the_same_numbers(file, trips):
    before, after = apply(file)
    reference, found = run([before], n=trips), run(after, n=trips)
    expected = reference["out"]
    if "sums" in reference:
        np.testing.assert_allclose(found["sums"], reference["sums"], rtol=1e-13, atol=1e-13)
    if name_of(file) == "totals":
        np.testing.assert_array_equal(
            [found["total.values"][0, :PATHS], found["total.squares"][0, :PATHS]], [expected[:, 0], expected[:, 0] ** 2]
        )
    elif name_of(file) == "weighting":
        np.testing.assert_allclose(found["out"][:, 0], expected @ ARGUMENTS[WEIGHTS], rtol=1e-15)
    elif name_of(file) == "signatures":  # no result, no failed check, and an outcome that another y reverses
        np.testing.assert_array_equal(found["out"], [[0, 1, 2]] * PATHS)
        np.testing.assert_array_equal(run(after, y=0.75)["out"], [[0, 1, 1]] * PATHS)
    else:
        tolerance = TOLERANCES.get(name_of(file), 0)
        np.testing.assert_allclose(found["out"][:, : expected.shape[1]], expected, rtol=tolerance, atol=10 * tolerance)


@pytest.mark.parametrize(
    "file",
    [file for file in FILES if name_of(file) in ("adjoint", "tangent", "checkpoint")],
    ids=lambda file: file.stem,
)
def test_derivatives_match_bumps(file):
    before, (after,) = apply(file)
    found = run([after if name_of(file) == "adjoint" else add_adjoint(after, INPUTS, RULE)], n=70)
    for name in INPUTS & {parameter.name for parameter in before.parameters}:
        up, down = (run([before], n=70, **{name: ARGUMENTS[name] + step})["out"][:, 0] for step in (1e-7, -1e-7))
        np.testing.assert_allclose(found[f"d.{name}"].sum(axis=0)[:PATHS], (up - down) / 2e-7, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("%a: f64 = add %x, 1", "add takes"),
        ("%a: f64 = add %x, %b", "line 2: unexpected '%b'"),
        ("%a: f64 = warp %x", "unexpected 'warp'"),
        ("if true { %a: f64 = neg %x }\n%b: f64 = neg %a", "not defined"),
        ("%a: f64 = loop %i < 3 (%s = %x) { yield %i }", "changes type"),
        ("store %x, 0, %x", "store takes"),
        ("if %x {", "expected"),
    ],
)
def test_bad_text_is_refused(body, problem):
    with pytest.raises(InvalidIR, match=problem):
        parse(f"function f(%x: f64) {{\n{body}\n}}")
