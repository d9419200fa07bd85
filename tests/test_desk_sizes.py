"""Payoffs of a desk's size: right as plain Python is, with every feature, and with no cliff in work or memory."""

import math
from concurrent.futures import ThreadPoolExecutor

import desk_programs
import desk_workloads
import numpy as np
import pytest
import random_array_payoffs
import workloads
from support import assert_greek, assert_matches_python, numbers_of
from test_sweep import assert_rows

import nablajit as nabla
from nablajit.passes import pipeline
from nablajit.runtime.backends.cpu import _Runner

pytestmark = pytest.mark.filterwarnings("ignore:The error bars")
CASES = desk_workloads.CASES | desk_programs.CASES


def case(name, **changes):
    payoff, inputs, greeks = CASES[name]
    return payoff.options(greeks=greeks), inputs | changes


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("netting2000", "netting20000")])
@pytest.mark.quick(name=["cva", "hedge", "rough", "profile"])
def test_values_and_greeks_are_those_of_plain_python(name):
    payoff, inputs = case(name)
    if name == "term_sheet":  # some of its days are expiries, where a bump of either would jump
        payoff = payoff.options(greeks=["swaps", "correlation", "equities.SPX.implied", "equities.NKY.dividends"])
    assert_matches_python(payoff, inputs, paths=2, modes=["auto"])


@pytest.mark.parametrize("name", ["cva", "hedge", "rough", "smile", "index20", "index100", "phoenix"])
@pytest.mark.slow
def test_a_gpu_agrees(name, gpu):
    if gpu["target"] in ("vulkan", "wgpu") and name != "index20" and software(gpu):
        pytest.skip("Mesa's software driver ends a path after 65,535 trips")
    payoff, inputs = case(name)
    paths = 256 * 33 if gpu["target"] == "cuda" else 20  # whole warps, and one that is not
    found, expected = (numbers_of(payoff(**inputs, paths=paths, pathwise=True, **where)) for where in (gpu, {}))
    slack = 1e-9 if gpu["precision"] == "fp64" else 1e-4 + expected[:, 1]
    assert (abs(found[:, 0] - expected[:, 0]) <= slack * np.maximum(abs(expected[:, 0]), 1)).all()


def software(gpu):
    return next(each for each in nabla.devices() if each.target == gpu["target"]).kind == "cpu"


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_random_payoffs_on_arrays(seed):
    random_array_payoffs.check(seed)


@pytest.mark.parametrize("seed", range(24, 44))
def test_random_payoffs_on_arrays_in_warps(seed, cuda):
    random_array_payoffs.check(seed, cuda, ("fp64", "fp32")[seed % 2])


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("cva", {"reversion": [0.05, 0.08]}),
        ("hedge", {"vol": [0.2, 0.3], "steps": [5, 19]}),
        ("smile", {"spot": [1.0, 1.1], "days": [2, 3]}),
        ("profile", {"vol": [0.2, 0.3]}),
    ],
)
@pytest.mark.slow
def test_the_rows_of_a_sweep_are_single_calls(name, table, fast_target):
    payoff, inputs = case(name)
    assert_rows(payoff, table, inputs, paths=300, target=fast_target)


@pytest.mark.parametrize("name", ["cva", "index20"])
@pytest.mark.quick(name="index20")
def test_neither_threads_nor_an_executor_change_a_bit(name):
    payoff, inputs = case(name, **({"flows": CASES["cva"][1]["flows"][:, :20]} if name == "cva" else {}))
    with ThreadPoolExecutor(2) as executor:
        runs = [payoff(**inputs, paths=70_000, **each) for each in ({"threads": 1}, {}, {"executor": executor})]
    assert all(np.array_equal(numbers_of(runs[0]), numbers_of(each)) for each in runs[1:])


@nabla.jit
def fading(spot, vols, decay, years):
    """A lognormal spot whose variance is known, so that Black's formula holds. Its steps come from a real input."""
    steps = int(years * 100)
    for i in range(steps):
        vol = np.interp(i / 100, [0.0, 2.0], vols) * math.exp(-decay * i / 100)
        spot *= math.exp(vol * 0.1 * nabla.normal() - vol**2 / 200)
    return float(spot > 100)


FADING = {"spot": 100.0, "vols": np.array([0.3, 0.2]), "decay": 0.5, "years": 0.205}


def fading_digital(spot, vols, decay, years):
    times = np.arange(int(years * 100)) / 100
    spread = math.sqrt(np.sum((np.interp(times, [0, 2], vols) * np.exp(-decay * times)) ** 2) / 100)
    return nabla.norm_cdf(math.log(spot / 100) / spread - spread / 2)


@pytest.mark.parametrize("sampler", ["philox", "sobol"])
def test_jumps_pass_through_a_table(sampler, fast_target):
    inputs = FADING | {"spot": 110.0}
    result = fading(**inputs, paths=400_000, greeks=["spot", "vols", "decay"], sampler=sampler, target=fast_target)
    for name, step in ("spot", 1e-4), ("decay", 1e-5):
        up, down = (fading_digital(**inputs | {name: inputs[name] + sign * step}) for sign in (1, -1))
        assert_greek(result, name, (up - down) / (2 * step))


def test_a_table_that_would_be_too_large_is_done_without_and_later_calls_do_not_notice():
    payoff = fading.options(greeks=["vols", "decay"], pathwise=True)
    before = payoff.sample(**FADING, paths=50)
    (table,) = {each["entries"] for each in payoff.inspect(**FADING).stats["tabled"]}
    long = FADING | {"years": 400.0}
    (none,) = payoff.inspect(**long).stats["tabled"]
    assert table is None and "too large" in none["reason"]
    assert payoff(**long, paths=2).value == np.mean([payoff.replay(**long, path=path) for path in range(2)])
    assert np.array_equal(payoff.sample(**FADING, paths=50), before)


def test_a_table_raises_nothing_for_a_step_that_no_path_reaches():
    def stops(levels, rate):
        total = 0.0
        for i in range(50):
            total += math.log(levels[i] * rate) / math.sqrt(3 - i) * nabla.normal()
            if i >= 1 and (nabla.uniform() < 0.5 or i == 2):
                break
        return total

    assert_matches_python(nabla.jit(stops), {"levels": np.array([1.5, 2, 3]), "rate": 0.7}, modes=["auto", "adjoint"])


def test_the_statistics_say_what_was_fused_and_tabled():
    payoff, inputs = case("cva")
    stats = payoff.inspect(**inputs).stats
    assert any("bonds = " in each["source"] and each["loops"] > 3 for each in stats["fused"])
    assert {119 * 120, 119 * 20} <= {each["entries"] for each in stats["tabled"]} and not stats["checkpointed"]


def test_fusion_keeps_the_bits_of_the_libor_models_greeks(monkeypatch, tmp_path):
    payoff, inputs = workloads.CASES["libor"]
    fused = payoff(**inputs, paths=512)
    monkeypatch.setenv("NABLAJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pipeline, "fuse_loops", lambda function, *_: function)
    unfused = nabla.jit(payoff.__wrapped__)
    assert payoff.inspect(**inputs).stats["fused"] and not unfused.inspect(**inputs).stats["fused"]
    np.testing.assert_equal(dict(fused.greeks), dict(unfused(**inputs, paths=512).greeks))


def test_a_netting_set_stores_no_more_for_more_trades():
    stored = [payoff.inspect(**inputs).stats for payoff, inputs in map(case, ("netting200", "netting2000"))]
    assert stored[0]["stored_bytes_per_path"] == stored[1]["stored_bytes_per_path"] and not stored[1]["checkpointed"]


@pytest.mark.slow
def test_only_the_outermost_loop_that_makes_the_tapes_fit_gets_checkpoints():
    def nested(x, dates, days):
        for _ in range(dates):
            for _ in range(days):
                x = math.sin(x) + 0.1 * nabla.normal()
        return x

    payoff, inputs = nabla.jit(nested, mode="adjoint"), {"x": 0.3, "dates": 500, "days": 500}
    (loop,) = payoff.inspect(**inputs, paths=1).stats["checkpointed"]
    assert "dates" in loop["source"]
    found, expected = (payoff(**inputs, paths=3, mode=mode).greeks["x"] for mode in ("adjoint", "tangent"))
    assert found == pytest.approx(expected, rel=1e-9)


def test_a_large_factorisation_runs_the_paths_once(monkeypatch):
    launches = []
    call = _Runner.__call__
    monkeypatch.setattr(
        _Runner, "__call__", lambda runner, launch: launches.append(launch.paths) or call(runner, launch)
    )
    payoff, inputs = case("index100")
    nabla.jit(payoff.__wrapped__)(**inputs, paths=300)
    assert launches.count(300) == 1


@pytest.mark.parametrize("name", ["rough", "profile"])
def test_few_inputs_behind_an_array_or_many_outputs_need_no_reverse_loop(name):
    payoff, inputs = case(name)
    assert {each["strategy"] for each in payoff.inspect(**inputs).stats["loops"]} <= {"tangent", "setup", "none"}


def test_bit_length():
    payoff = nabla.jit(lambda scale: int(scale * nabla.normal()).bit_length())
    for scale in 1.0, 9.0, 3e8:
        assert payoff.sample(scale, paths=200).tolist() == [payoff.replay(scale, path=path) for path in range(200)]
