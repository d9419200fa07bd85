"""Payoffs that work across paths, written as users write them."""

import functools
import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq
from scipy.stats import norm
from support import assert_close

import nablajit as nabla
from nablajit.cli import main

DATES = 5
SMALL = {"paths": 4096, "population": 1024}


def spots(spot):
    return spot * np.exp(np.cumsum(0.1 * nabla.normal(DATES) + 0.005))


def assert_agrees_with_a_bump(result, bumped, most_error):
    """`bumped` is the difference of two results that lie 1 to each side."""
    error = result.greeks_stderr["spot"]
    assert_close(result.greeks["spot"], math.hypot(error, bumped.stderr / 2), bumped.value / 2)
    assert error < most_error * abs(result.greeks["spot"])


@pytest.mark.parametrize(
    "stops",
    [lambda payout, going_on: payout > max(going_on, 0), lambda payout, going_on: (payout > 0) & (payout > going_on)],
    ids=["clamped", "mask"],
)
@pytest.mark.slow
def test_paths_far_out_of_the_money_do_not_drown_the_jump_at_exercise(stops):
    def with_chance(spot):
        s = spots(spot)
        payout = np.maximum(100 - s, 0)
        value, is_exercised = payout[-1], 0.0
        for k in reversed(range(DATES - 1)):
            value *= 0.99
            if stops(payout[k], nabla.expect(value, given=s[k])):
                value, is_exercised = payout[k], 1.0
        return value, is_exercised

    payoff = nabla.jit(with_chance, paths=2**19)
    bumps = payoff(101.0, greeks=False) - payoff(99.0, greeks=False)
    for result, bumped, most_error in zip(payoff(100.0), bumps, (0.02, 0.1)):
        assert_agrees_with_a_bump(result, bumped, most_error)


@dataclass
class Bermudan:
    strike: float
    notional: float
    dates: int
    kind: str

    def payout(self, s):
        return max(self.strike - s, 0) if self.kind == "put" else max(s - self.strike, 0)

    def value(self, s):
        value = self.payout(s[self.dates - 1])
        for k in reversed(range(self.dates - 1)):
            value *= 0.99
            if self.payout(s[k]) > max(nabla.expect(value, given=s[k]), 0):
                value = self.payout(s[k])
        return self.notional * value


@pytest.mark.slow
def test_a_book_of_bermudans_has_the_greeks_of_its_trades():
    def book(spot, trades):
        s = spots(spot)
        return sum(trade.value(s) for trade in trades)

    trades = [Bermudan(100.0 + i, 1.0 + i, 2 + i % 4, "put" if i % 3 else "call") for i in range(9)]
    options = {"paths": 2**14, "population": 2**12, "greeks": ["spot"]}
    alone = nabla.jit(lambda spot, trade: trade.value(spots(spot)), **options)
    expected = sum(alone(100.0, trade).greeks["spot"] for trade in trades)
    assert nabla.jit(book, **options)(100.0, trades).greeks["spot"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
def test_a_root_of_a_mean_is_refused_and_the_advice_works():
    def searched(spot):
        s = spot * math.exp(0.2 * nabla.normal() - 0.02)
        return brentq(lambda strike: nabla.mean(max(s - strike, 0)) - 5, 50, 200)

    def stepped(spot):
        s, strike = spot * math.exp(0.2 * nabla.normal() - 0.02), spot
        for _ in range(8):
            strike -= (nabla.mean(max(s - strike, 0)) - 5) / nabla.stop_gradient(nabla.mean(-1.0 * (s > strike)))
        return strike

    def black(spot, strike):
        high = math.log(spot / strike) / 0.2 + 0.1
        return spot * norm.cdf(high) - strike * norm.cdf(high - 0.2)

    with pytest.raises(nabla.CompileError, match=r"cannot call nabla\.mean(.|\n)*Newton"):
        nabla.jit(searched)(100.0)
    down, centre, up = (brentq(lambda k, s: black(s, k) - 5, 50, 200, spot) for spot in (99.9, 100, 100.1))
    result = nabla.jit(stepped, paths=2**16)(100.0)
    assert_close(result.value, result.stderr, centre)
    assert_close(result.greeks["spot"], result.greeks_stderr["spot"], (up - down) / 0.2)


def test_a_replay_never_reads_the_result_of_another_call():
    class Draw:
        def __init__(self):
            self.x = nabla.normal()

        @functools.cached_property
        def centre(self):
            return nabla.mean(self.x)

    def cached():
        draw = Draw()
        return draw.centre * draw.centre + nabla.mean(draw.x**2)

    def unused():
        x = nabla.normal()
        nabla.mean(x)
        spread = nabla.mean(x * x)
        nabla.quantile(x, 0.5)
        return spread

    with pytest.raises(nabla.NablaError, match="not in a cache"):
        nabla.jit(cached, **SMALL).replay(path=3)
    draws = nabla.jit(lambda: nabla.normal()).sample(paths=1024)
    assert nabla.jit(unused, **SMALL).replay(path=3) == pytest.approx(np.mean(draws**2))


def test_advice_on_a_small_population_can_be_followed():
    far_tail = nabla.jit(lambda: nabla.quantile(nabla.uniform(), 0.9999))
    with pytest.warns(nabla.NablaWarning, match="Pass population=100_000"):
        far_tail(paths=2**17, population=2**16)
    assert far_tail(paths=200_000, population=100_000).value == pytest.approx(0.9999, abs=1e-4)
    history = nabla.jit(lambda moves: nabla.quantile(moves[nabla.path_index()], 0.99), paths=1000, greeks=False)
    with pytest.warns(nabla.NablaWarning, match="holds all your scenarios"):
        history(np.arange(1000.0), population=100)
    with pytest.warns(nabla.NablaWarning, match="one stretch of these scenarios"):
        history(np.arange(64000.0), paths=64000)
    assert history(np.arange(1000.0), population=1000).value == pytest.approx(0.99 * 999)


def test_an_inspection_shows_the_kernel_that_fills_the_logs():
    seen = nabla.jit(lambda x: nabla.mean(x * nabla.normal()) ** 2).inspect(1.0, target="cuda")
    assert "flight.terms" in seen.ir("meetings") and "flight.terms" not in seen.ir() and seen.stats["nodes"]


def test_every_kernel_can_be_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("NABLAJIT_DUMP", str(tmp_path))
    assert nabla.jit("def f(x): return nabla.mean(x + 0 * nabla.uniform()) ** 2", **SMALL)(3.0).greeks["x"] == 6
    assert list(tmp_path.glob("*/*-meetings.ir"))


@pytest.mark.slow
def test_paths_that_sit_on_a_boundary_still_warn():
    def struck_at_the_spot(spot, strike):
        s = spot if nabla.uniform() < 0.5 else spot * math.exp(0.2 * nabla.normal())
        return nabla.mean(s > strike)

    with pytest.warns(nabla.NablaWarning, match="sit exactly on its boundary"):
        nabla.jit(struck_at_the_spot, **SMALL)(100.0, 100.0)


def tail_mean(x):
    loss = x * nabla.normal()
    return nabla.mean(loss * (loss > 2)) / nabla.mean(loss > 2)


@pytest.mark.slow
def test_validation_with_a_rare_event_or_one_population(only_the_cpu):
    assert nabla.jit(tail_mean).validate(1.0, paths=2**16).passed
    history = nabla.jit(lambda size, moves: nabla.quantile(moves[nabla.path_index()] + size * nabla.normal(), 0.9))
    report = history.validate(1.0, np.linspace(0, 1, 500), paths=500, population=500, greeks=["size"])
    assert report.passed and "One population has no errors" in str(report)


def test_the_command_line_takes_a_population(tmp_path):
    (tmp_path / "p.py").write_text("import nablajit as nabla\ndef f(): return nabla.quantile(nabla.path_index(), 1)")
    words = ["run", f"{tmp_path}/p.py:f", "--paths", "2e3", "--population", "1e3", "--json"]
    assert json.loads(CliRunner().invoke(main, words).stdout)["value"] == (999 + 1999) / 2


@pytest.mark.slow
def test_a_mean_over_rare_paths_has_greeks():
    def given_default(size):
        defaults = nabla.path_index() % 50_000 == 49_999
        loss = nabla.mean(size * defaults) / nabla.mean(defaults)
        return 1.0 if nabla.normal() < loss else 0.0

    result = nabla.jit(given_default)(0.5, paths=400_000, population=50_000)
    assert_close(result.greeks["size"], result.greeks_stderr["size"], norm.pdf(0.5))


@pytest.mark.slow
def test_a_test_on_which_populations_split_warns():
    payoff = nabla.jit(lambda x: x + (1.0 if nabla.mean(x + nabla.normal()) > 0 else 0.0), paths=2**14)
    assert payoff(0.5).value == 1.5 and payoff(0.5).greeks["x"] == 1
    with pytest.warns(nabla.NablaWarning, match="whole populations go different ways"):
        payoff(0.0)
