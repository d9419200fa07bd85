"""Results that are added, multiplied, summed and put through functions."""

import math
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from error_bars import error_ratios, implied_vol
from support import CALL_DELTA, CALL_VEGA, ROOT, assert_close, final, numbers_of

import nablajit as nabla


@nabla.jit(paths=20_000)
def call(spot, strike, vol=0.2):
    return max(final(spot, vol) - strike, 0)


@nabla.jit(paths=20_000)
def smooth(x, y):
    return x * x * math.exp(y[0] * nabla.normal()) + y[1] * x * nabla.uniform()


@nabla.jit(paths=20_000)
def other(x, z):
    return 3 + math.sin(x * z) * nabla.normal() ** 2


def batch_error(batches):
    return np.std(np.asarray(batches), axis=0, ddof=1) / math.sqrt(len(batches))


@pytest.mark.filterwarnings("ignore:The error bars of the Greeks")  # a few of 1,600 such small Sobol runs draw it
@pytest.mark.parametrize("sampler", ["philox", "sobol"])
@pytest.mark.slow
def test_errors_match_the_spread_over_seeds(sampler):
    for name, ratios in error_ratios(200, sampler=sampler, paths=4096).items():
        assert np.all(abs(ratios - 1) < 0.15), (name, ratios)


def assert_spread_is_that_of_one_payoff(**options):
    both = nabla.jit(lambda spot, vol: (lambda s: max(s - 100, 0) - max(s - 101, 0))(final(spot, vol)), paths=20_000)
    expected = both(100, 0.2, **options)
    swept = call.sweep({"strike": [100.0, 101.0]}, 100, **options)
    for spread in call(100, 100, **options) - call(100, 101, **options), swept.sum([1, -1]):
        assert spread.value == pytest.approx(expected.value, rel=1e-4)
        assert spread.stderr == pytest.approx(batch_error(expected.batches.value), rel=1e-3)
        assert spread.stderr == pytest.approx(expected.stderr, rel=0.15)
        assert spread.greeks["vol"] == pytest.approx(expected.greeks["vol"], rel=1e-2)
        assert spread.greeks_stderr["vol"] == pytest.approx(expected.greeks_stderr["vol"], rel=1e-2)


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"sampler": "sobol"}, {"first_path": 77, "paths": 5003}])
@pytest.mark.quick(options=[{}])
def test_a_spread_is_that_of_one_payoff(options):
    assert_spread_is_that_of_one_payoff(**options)


@pytest.mark.slow
def test_a_spread_on_a_gpu(gpu):
    assert_spread_is_that_of_one_payoff(**gpu)


def test_batches_are_the_means_of_their_paths():
    result = call(100, 100, paths=2560, gammas=["spot"])
    samples = call.sample(100, 100, paths=2560).reshape(10, 256)
    batches = result.batches
    np.testing.assert_allclose(batches.value, samples.mean(axis=0))
    np.testing.assert_allclose(batches.greeks["strike"], -(samples > 0).mean(axis=0), atol=1e-12)
    gammas = batches.gammas["spot"]["spot"]
    assert gammas.mean() == pytest.approx(result.gammas["spot"]["spot"])
    assert batch_error(gammas) == pytest.approx(result.gammas_stderr["spot"]["spot"])
    np.testing.assert_allclose(call(100, 100, paths=7).batches.value, samples[0, :7], atol=1e-12)
    assert call(100, 100, paths=1000).batches.value.mean() == pytest.approx(call(100, 100, paths=1000).value)


def test_what_cancels_on_every_path_has_no_error():
    put = nabla.jit(lambda spot, strike: max(strike - final(spot), 0), paths=20_000)
    forward = nabla.jit(lambda spot, strike: final(spot) - strike, paths=20_000)
    parity = call(100, 95) - put(100, 95) - forward(100, 95)
    assert abs(parity.value) < 1e-12 and parity.stderr < 1e-12 and parity.greeks_stderr["spot"] < 1e-12


def test_constants_scale_the_reported_errors_exactly():
    result = call(100, 100)
    for made in 3 - 2 * result, np.float64(-2) * result + 3, -(result / 0.5 - 3), sum([result * -2], 3):
        assert made.value == pytest.approx(3 - 2 * result.value) and made.stderr == 2 * result.stderr
        assert made.greeks_stderr["vol"] == 2 * result.greeks_stderr["vol"] and made.paths == 20_000
    assert (np.array([1, 2]) * result).greeks["spot"].tolist() == [result.greeks["spot"], 2 * result.greeks["spot"]]


FUNCTIONS = {
    "sum": lambda a, b: a + b - 1,
    "product": lambda a, b: a * b * 2,
    "quotient": lambda a, b: (1 + a) / b,
    "reciprocal": lambda a, b: 2 / (a - 9 * b),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("through_apply", [False, True])
@pytest.mark.quick(name="quotient")
def test_greeks_and_gammas_against_bumps_of_the_values(name, through_apply):
    function = FUNCTIONS[name]

    def value(x, y0, y1, z):
        return function(smooth(x, np.array([y0, y1]), greeks=False).value, other(x, z, greeks=False).value)

    point, steps = np.array([1.5, 0.3, 0.7, 0.4]), 1e-4 * np.eye(4)
    parts = smooth(1.5, point[1:3], gammas=["x", "y"]), other(1.5, 0.4, gammas=["x", "z"])
    result = nabla.apply(function, *parts) if through_apply else function(*parts)

    def slopes(at):
        return np.array([value(*(at + step)) - value(*(at - step)) for step in steps]) / 2e-4

    def flat(greeks):
        return np.hstack([greeks[name] for name in "xyz"])

    assert result.value == pytest.approx(value(*point), rel=1e-12)
    np.testing.assert_allclose(flat(result.greeks), slopes(point), rtol=1e-6)
    for by, step in ("x", steps[0]), ("z", steps[3]):
        bends = (slopes(point + step) - slopes(point - step)) / 2e-4
        np.testing.assert_allclose(flat(result.gammas[by]), bends, rtol=5e-3, atol=1e-6)
    np.testing.assert_allclose(result.gammas["y"]["z"], result.gammas["z"]["y"], rtol=1e-6, atol=1e-9)
    if through_apply:
        np.testing.assert_allclose(numbers_of(result), numbers_of(function(*parts)), rtol=0.02, atol=1e-9)


def test_an_implied_vol_has_the_vol_and_a_vega_of_one():
    vol = nabla.apply(implied_vol, call(100, 100))
    assert_close(vol.value, vol.stderr, 0.2)
    assert_close(vol.greeks["vol"], vol.greeks_stderr["vol"], 1)
    assert_close(vol.greeks["spot"], vol.greeks_stderr["spot"], CALL_DELTA / CALL_VEGA)


def test_a_function_takes_a_whole_sweep_or_each_of_its_rows():
    sweep = call.sweep(pd.DataFrame({"strike": [90.0, 100, 110]}, list("abc")), 100)
    for function in math.log, np.log:
        logs = nabla.apply(function, sweep)
        np.testing.assert_allclose(logs.greeks["spot"], sweep.greeks["spot"] / sweep.value)
        assert list(logs.to_frame()["scenario"][:3]) == list("abc")
    shares = nabla.apply(lambda prices, scale: scale * prices / prices.sum(), sweep, 2)
    np.testing.assert_allclose(numbers_of(shares), numbers_of(2 * sweep / sweep.sum()), rtol=0.02)


class Legs(NamedTuple):
    sum: float
    strip: np.ndarray


def test_several_outputs():
    legs = nabla.jit(lambda x: Legs(x * nabla.uniform(), x * nabla.uniform(2)), paths=5000)(2.0)
    doubled = legs + legs
    assert doubled.sum.value == 2 * legs.sum.value and doubled.strip.greeks["x"].shape == (2,)
    ratios = nabla.apply(lambda legs: {"ratio": legs.strip / legs.sum}, legs)["ratio"]
    np.testing.assert_allclose(ratios.value, (legs / legs.sum).strip.value)
    np.testing.assert_allclose(ratios.greeks["x"], 0, atol=1e-12)
    pairs = nabla.jit(lambda x: {"a": x * nabla.uniform(), "b": x}, paths=5000).sweep({"x": [1.0, 2.0]})
    assert pairs.sum()["b"].value == 3 and pairs.sum()["a"].value == pytest.approx(pairs["a"].value.sum())
    with pytest.raises(ValueError, match="outputs"):
        legs + pairs.sum()


def test_weights_and_rows_are_matched_by_label():
    trades = pd.DataFrame({"strike": [90.0, 100, 110], "size": [1.0, -2, 5]}, list("abc"))
    sweep = call.sweep(trades[["strike"]], 100)
    expected = sweep.value @ trades["size"].to_numpy()
    shuffled = trades.iloc[[2, 0, 1]]
    by_columns = call.sweep({"strike": shuffled["strike"]}, 100)
    for total in sweep.sum(shuffled["size"]), (shuffled["size"] * sweep).sum(), by_columns.sum(trades["size"]):
        assert total.value == pytest.approx(expected)
    np.testing.assert_allclose((sweep - by_columns).value, 0, atol=1e-12)
    desks = sweep.sum(pd.DataFrame([[0, 1, 1], [1, 0, 0]], ["flow", "exotics"], list("cab")))
    np.testing.assert_allclose(desks.value, [sweep.value[:2].sum(), sweep.value[2]])
    assert desks.sum(pd.Series({"exotics": 1, "flow": 0})).value == pytest.approx(sweep.value[2])
    with pytest.raises(ValueError, match="only one of them has 'c', 'd'"):
        sweep.sum(pd.Series(1.0, list("abd")))


@dataclass
class Trade:
    notional: float
    times: np.ndarray


@nabla.jit(paths=2000)
def note(spots, trade):
    return trade.notional * sum(trade.times) * spots.values.sum() * nabla.uniform()


def test_a_book_aligns_labels_and_leaves_out_what_cannot_be_added():
    first = note(pd.Series({"A": 1.0, "B": 2.0}), Trade(1, np.ones(2)))
    second = note(pd.Series({"C": 3.0, "A": 1.0}), Trade(10, np.ones(3)), seed=1)
    book = pickle.loads(pickle.dumps(first + second)) + first
    expected = (2 * first.greeks["spots"]).add(second.greeks["spots"], fill_value=0)
    pd.testing.assert_series_equal(book.greeks["spots"], expected)
    pd.testing.assert_series_equal(book.batches.greeks["spots"].mean(), expected)
    assert book.greeks["trade"].times is None and book.seed is None and "several seeds" in repr(book)
    with pytest.raises(KeyError, match=r"shape \(2,\) and of shape \(3,\)"):
        book.greeks["trade.times"]


def test_a_greek_by_path_is_combined_too():
    payoff = nabla.jit(lambda moves, x: x * moves[nabla.path_index()] ** 2, paths=600)
    moves = np.random.default_rng(0).normal(size=600)
    result = payoff(moves, 2.0)
    np.testing.assert_allclose((result + result).greeks["moves"], 8 * moves / 600)
    np.testing.assert_allclose((result + result).greeks_stderr["moves"], 8 * abs(moves) / 600)
    np.testing.assert_allclose(result.batches.greeks["moves"].mean(axis=0), 4 * moves / 600)


@pytest.mark.slow
def test_a_large_sweep_keeps_fewer_batches_and_still_combines():
    sweep = call.sweep({"strike": np.linspace(99, 101, 100_000)}, 100, paths=512)
    assert len(sweep.batches.value) == 16 and len(pickle.dumps(sweep)) < 2**26
    mean, single = sweep.sum() / 100_000, call(100, 100, paths=512)
    assert mean.stderr == pytest.approx(batch_error(single.batches.value.reshape(16, 16).mean(axis=0)), rel=0.01)
    assert (mean - single).stderr < single.stderr / 100


def test_results_with_no_noise_or_no_error():
    certain = nabla.jit(lambda rate: math.exp(-rate))(0.03)
    discounted = certain * call(100, 100)
    assert discounted.greeks["rate"] == pytest.approx(-discounted.value)
    assert discounted.greeks_stderr["rate"] == pytest.approx(discounted.stderr) and (certain * certain).stderr == 0
    assert nabla.apply(math.log, certain).greeks["rate"] == pytest.approx(-1)
    assert np.all(certain.batches.value == certain.value)
    assert math.isnan((call(100, 1, paths=1) + discounted).stderr)
    assert math.isnan(nabla.apply(math.log, call(100, 1, paths=1)).stderr)


def test_what_cannot_be_trusted_warns():
    result = call(100, 100)
    nearly_zero = result - (result.value - result.stderr)
    with pytest.warns(nabla.NablaWarning, match="divisor"):
        1 / nearly_zero
    with pytest.warns(nabla.NablaWarning, match="bends"):
        nabla.apply(lambda miss: miss * miss, nearly_zero)
    with pytest.warns(nabla.NablaWarning, match="gammas by spot are left out"):
        assert not (call(100, 100, gammas=["spot"]) + result).gammas


INCOMPLETE = "Greeks by {} are incomplete"


@pytest.mark.parametrize(
    "partial",
    [
        lambda: call(100, 90, greeks=["spot", "strike"]),
        lambda: 2 * call(100, 90, greeks=["spot", "strike"]) + 1,
        lambda: call.sweep({"strike": [90.0, 95.0]}, 100, greeks=["spot", "strike"]).sum(),
        lambda: nabla.apply(math.log, call(100, 90, greeks=["spot", "strike"])),
        lambda: pickle.loads(pickle.dumps(call(100, 90, greeks=["spot", "strike"]))),
        lambda: nabla.jit(lambda vol: sum(nabla.uniform() for _ in range(vol)))(2, paths=100),
    ],
)
def test_a_greek_that_one_result_lacks_counts_as_zero_and_warns(partial):
    whole, lacking = call(100, 100), partial()
    total = whole + lacking
    for each in total, total + 0, pickle.loads(pickle.dumps(total)), nabla.apply(lambda a, b: a + b, lacking, whole):
        assert each.value == pytest.approx(whole.value + lacking.value) and each.stderr > 0
        with pytest.warns(nabla.NablaWarning, match=INCOMPLETE.format("vol")):
            assert each.greeks["vol"] == pytest.approx(whole.greeks["vol"])
    for read in repr, type(total).to_dict, type(total).to_frame, lambda result: result.batches.greeks:
        with pytest.warns(nabla.NablaWarning, match=INCOMPLETE.format("vol")):
            read(2 * total)


def test_greeks_that_no_result_has_or_depends_on_do_not_warn():
    deltas = [call(100, strike, greeks=["spot"]) for strike in (90, 110)]
    assert sum(deltas).greeks == pytest.approx({"spot": sum(each.greeks["spot"] for each in deltas)})
    unread = nabla.jit(lambda spot, vol: spot)(100, 0.2, greeks=["spot"])
    assert (call(100, 100) - unread).greeks["vol"] == call(100, 100).greeks["vol"]


def test_incomplete_greeks_are_found_in_records_and_behind_host_functions():
    discount = nabla.host(lambda rate: math.exp(-rate))

    @nabla.jit
    def book(trades, rate):
        return discount(rate) * sum(trade["size"] for trade in trades)

    inputs = [{"size": 1.0 + number} for number in range(20)], 0.03
    for greeks, names in (["trades"], "rate"), (["rate"], r"trades\.0\.size, .* and 12 more"):
        lacking = pickle.loads(pickle.dumps(book(*inputs, greeks=greeks)))
        with pytest.warns(nabla.NablaWarning, match=INCOMPLETE.format(names)):
            (book(*inputs) + lacking).to_dict()


@pytest.mark.parametrize(
    ("calculation", "kind", "words"),
    [
        (lambda one, sweep: one.sum(), TypeError, "rows of a sweep"),
        (lambda one, sweep: sweep.sum([1, 2]), ValueError, r"shape \(3,\)"),
        (lambda one, sweep: sweep.sum([1, math.nan, 2]), ValueError, "finite"),
        (lambda one, sweep: sweep * np.ones((3, 1)), ValueError, "shapes"),
        (lambda one, sweep: sweep + sweep.sum([[1, 1, 1]]), ValueError, "rows cannot be combined"),
        (lambda one, sweep: one + "1", TypeError, "unsupported"),
        (lambda one, sweep: one / 0, ZeroDivisionError, "zero"),
        (lambda one, sweep: nabla.apply(one, math.log), TypeError, "takes a function"),
        (lambda one, sweep: nabla.apply(lambda x: x * nabla.normal(), one), TypeError, "random draws"),
        (lambda one, sweep: nabla.apply(lambda x: math.log(-x), one), (ValueError, nabla.NumericalError), "log"),
    ],
)
def test_mistakes(calculation, kind, words):
    with pytest.raises(kind, match=words):
        calculation(call(100, 100), call.sweep({"strike": [90.0, 100, 110]}, 100))


def test_a_pickle_keeps_its_batches_and_an_old_one_says_that_it_has_none():
    sweep = call.sweep({"strike": [90.0, 100]}, 100, gammas=["spot"])
    np.testing.assert_array_equal(numbers_of(pickle.loads(pickle.dumps(sweep)).sum()), numbers_of(sweep.sum()))
    old = pickle.loads(pickle.loads((ROOT / "tests/data/release-6898510.pickle").read_bytes())["result"])
    for use in lambda: old + 1, lambda: old.batches, lambda: 2 * pickle.loads(pickle.dumps(old)):
        with pytest.raises(nabla.NablaError, match="format 1"):
            use()
