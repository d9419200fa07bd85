"""Series and DataFrames by their labels, against pandas itself."""

import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from support import flat

import nablajit as nabla

TICKERS = ["SPX", "SX5E", "NKY"]
SPOTS, INITIAL = pd.Series([5600.0, 4900.0, 39000.0], TICKERS), pd.Series([5000, 5000, 40000], TICKERS)
CORRELATION = pd.DataFrame([[1, 0.6, 0.4], [0.6, 1, 0.5], [0.4, 0.5, 1]], TICKERS, TICKERS)
TODAY = pd.Timestamp("2026-12-30")
FLOWS = pd.DataFrame(
    {
        "paid": pd.to_datetime(["2026-06-30", "2027-06-30", "2027-12-31", "2028-06-30"]),
        "amount": [1.5, 2.5, 3.5, 100.0],
        "ticker": ["NKY", "SPX", "SPX", "SX5E"],
        "periods": [1, 2, 3, 2],
        "is_fixed": [True, False, True, True],
    },
    index=[10, 30, 20, 40],
)
FIXINGS = pd.Series([98.0, 101.0, 103.0], pd.to_datetime(["2026-12-28", "2026-12-30", "2027-06-30"]))


def assert_as_pandas(function, *arguments):
    """The function, as Python runs it on the very objects, is the reference for the compiled one and its replay."""
    payoff = nabla.jit(function, greeks=False)
    expected = flat(function(*(each.copy() if hasattr(each, "axes") else each for each in arguments)))
    np.testing.assert_allclose(flat(payoff(*arguments), lambda each: each.value), expected, rtol=1e-13)
    np.testing.assert_allclose(flat(payoff.replay(*arguments)), expected, rtol=1e-13)


def of_series(spots, initial, weights):
    level = spots.copy()
    for _ in range(3):
        level = level * np.exp(0.01 * initial / 5000)
    level["NKY"] *= 2
    level.loc["SPX"] = 7.0
    worst = min(spots.index, key=lambda name: spots[name] / initial[name])
    return (
        *(spots["SPX"], spots.NKY, spots.loc["SX5E"], spots.at["SPX"], spots.iloc[-1], spots.iat[0], spots.values),
        *((spots / initial)["NKY"], (-np.log(spots))["SPX"], abs(spots - 5000).loc["SX5E"], level["SPX"], level.NKY),
        *(spots[["NKY", "SPX"]].to_numpy(), spots.iloc[1:]["NKY"], spots[spots > 5000]["NKY"], len(spots.index)),
        *("SPX" in spots, "DAX" in spots.index, spots.get("DAX", 1.0), spots.get("SPX"), spots.empty, spots[worst]),
        *(sum(weights[name] * spot / initial[name] for name, spot in spots.items()), spots.index.get_loc("NKY")),
        *(spots.loc["SX5E":].values, spots.cumsum()["SX5E"], spots.clip(5000, 6000)["NKY"], worst == "NKY"),
        *(
            {f"{name}_up": spots[name] for name in spots.index},
            spots[spots.index != "SPX"].sum(),
            spots.index[1] in weights,
        ),
    )


def test_series():
    assert_as_pandas(of_series, SPOTS, INITIAL, {"NKY": 0.2, "SPX": 0.5, "SX5E": 0.3})


def of_numbers(matrix, spots):
    pairs = sum(matrix.loc[a, b] * spots[a] * spots[b] for a in spots.index for b in matrix.columns if a != b)
    return (
        *(pairs, matrix["SPX"].values, matrix.NKY["SPX"], matrix.loc["SX5E"]["NKY"], matrix.at["SPX", "NKY"]),
        *(
            matrix.iloc[0, 1],
            matrix.iloc[1].SPX,
            matrix.to_numpy(),
            matrix[["NKY", "SPX"]].values,
            (2 * matrix).NKY.values,
        ),
        *(matrix.loc[["NKY", "SPX"], ["SPX", "SX5E"]].values, matrix.loc[spots.index, spots.index].values),
        *([row.SPX * spots[row.Index] for row in matrix.itertuples()], [column.sum() for _, column in matrix.items()]),
        *([row["NKY"] for _, row in matrix.iterrows()], [a + c for a, _, c in matrix.itertuples(index=False)]),
        *(matrix.sum(axis=0)["NKY"], (matrix / spots).min(axis=1).values, spots[matrix.SPX.abs().idxmin()]),
        *("SPX" in matrix, "DAX" in matrix.columns, matrix[matrix.SPX > 0.5]["NKY"].sum()),
    )


def test_a_frame_of_numbers():
    assert_as_pandas(of_numbers, CORRELATION * [1, 2, 3], SPOTS[::-1].rename(None)[TICKERS])


def of_flows(flows, spots, today):
    total = 0.0
    for row in flows.itertuples():
        if row.paid > today and row.ticker != "NKY":
            for _ in range(row.periods):
                total += row.Index * row.amount * (1.0 if row.is_fixed else spots[row.ticker])
    ahead = flows[flows.paid > today]
    years = (ahead["paid"] - today).dt.days / 365
    return (
        *(total, (ahead.amount * np.exp(-0.03 * years)).sum(), len(ahead), flows.shape, ahead.index[1]),
        *(
            flows.loc[20, "amount"],
            flows.at[30, "paid"].year,
            flows.iloc[1]["amount"],
            flows.iloc[2, 1],
            ahead.loc[40].periods,
        ),
        *(flows.loc[flows.is_fixed, "amount"].sum(), flows.amount[flows.ticker == "SPX"].sum(), years.loc[20]),
        *(
            flows[["periods", "amount"]].to_numpy(),
            spots[flows.ticker].values,
            flows.ticker.isin(["SPX", "NKY"]).values,
        ),
        *([flows.loc[label, "periods"] for label in flows.index], sum(row["amount"] for _, row in ahead.iterrows())),
        *([amount * (paid - today).days for paid, amount, *_ in flows.itertuples(index=False)], "amount" in flows),
        *(flows.iloc[1:3].amount.values, flows.paid.max().year, flows.is_fixed.sum(), len(flows.columns), ahead.empty),
        *(flows.paid.between(today, today + pd.Timedelta(days=400)).values, flows.paid.idxmax(), flows.size),
        sum(spots[name] for name in [each for each in sorted(spots.index) if each != "SPX"]),
        sum(amount for name, amount in zip(flows.ticker, flows.amount) if name.startswith("S")),
    )


@pytest.mark.slow
def test_a_frame_of_numbers_dates_flags_and_texts():
    assert_as_pandas(of_flows, FLOWS, SPOTS, TODAY)


def of_fixings(fixings, today, flows, curve):
    return (
        *(fixings[today], fixings.loc["2026-12-28"], fixings.loc[:today].sum(), fixings[fixings.index > today].sum()),
        *([fixings.get(day, 0.0) for day in flows.paid], today in fixings, (fixings.index - today).days.values),
        *(sum(fixing * day.day for day, fixing in fixings.items()), today.date() in fixings.index),
        *(curve.loc[2.0], np.interp(1.5, curve.index, curve), [curve.loc[tenor] for tenor in curve.index]),
    )


@pytest.mark.slow
def test_labels_that_are_dates_or_numbers():
    assert_as_pandas(of_fixings, FIXINGS, TODAY, FLOWS, pd.Series([0.02, 0.03, 0.04], [0.5, 2.0, 5.0]))


def of_globals(spots):
    return (
        *(SPOTS["NKY"], INITIAL.iloc[1], INITIAL.values, CORRELATION.loc["SPX", "NKY"], (spots / INITIAL).min()),
        *((np.log(SPOTS) - 1)["SPX"], np.linalg.cholesky(CORRELATION), len(FLOWS), "SPX" in SPOTS, sum(INITIAL)),
        *(sum(row.amount * spots[row.ticker] for row in FLOWS.itertuples()), (FLOWS.paid - TODAY).dt.days.values),
        *([INITIAL[name] for name in spots.index], FLOWS[FLOWS.is_fixed].amount.sum(), FIXINGS.loc[TODAY]),
    )


def of_counts(table, levels, names, matrix):
    total = sum(row.weight * row.size_ * levels[row.asset - 1] for row in table.itertuples())
    return total, levels[table.asset], matrix.loc[names].values, matrix.loc[names, names[::-1]].values


def test_a_column_that_counts_leaves_the_others_their_greeks():
    table = pd.DataFrame({"weight": [0.5, 0.25], "asset": [2, 1], "size_": [100, 300]})
    levels = np.array([1.0, 2.0, 4.0])
    for given in (table, table.assign(name="x")):
        assert_as_pandas(of_counts, given, levels, ["NKY", "SPX"], CORRELATION)
        greeks = nabla.jit(of_counts)(given, levels, ["NKY", "SPX"], CORRELATION)[0].greeks["table"]
        assert greeks.to_dict("list") == {"weight": [200, 300], "asset": [0, 0], "size_": [1, 0.25]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("flows.amount[0]", "indexed by position"),
        ("flows.paid[0].year", "indexed by position"),
        ("plain[plain.is_fixed].amount[1]", "indexed by position"),
        ("flows.amount.std()", "ddof=0"),
        ("(2 * spots).var()", "ddof=0"),
        ("1.0 * (10 in flows.amount)", "searched for a number"),
        ("(dates - TODAY).dt.days @ spots", "same labels in different orders"),
    ],
)
def test_a_part_that_pandas_would_treat_otherwise(text, words):
    payoff = nabla.jit(f"def payoff(flows, plain, spots, dates): return {text}", greeks=False)
    given = FLOWS, FLOWS.reset_index(drop=True), SPOTS, pd.Series(FIXINGS.index, TICKERS[::-1])
    with pytest.warns(nabla.NablaWarning, match=words):
        assert payoff(*given).value == pytest.approx(payoff.replay(*given))


@pytest.mark.parametrize(
    "text", ["(a * b).sum()", "a @ b", "a.dot(b)", "np.minimum(b, a).sum()", "np.exp(-a) @ (2 * b.cumsum())"]
)
def test_labels_that_overlap_in_part_warn_where_they_are_paired(text):
    a, b = pd.Series({"A": 1.0, "B": 2, "C": 3}), pd.Series({"B": 10.0, "C": 100, "D": 1000})
    for first in (a, a), (a.to_numpy(), b.to_numpy()):
        payoff = nabla.jit(f"def payoff(a, b): return {text}", target="cpu")
        payoff(*first)
        with pytest.warns(nabla.NablaWarning, match="share only some of their labels"):
            payoff(a, b)
        for column in [b, b], pd.DataFrame([b, b]):
            with pytest.warns(nabla.NablaWarning, match="share only some of their labels"):
                payoff.sweep({"b": column}, a)
        assert payoff(a, b.set_axis([*"XYZ"])).value == payoff(a, b.to_numpy()).value
    assert nabla.jit(lambda a, b: a.sum() * b["D"] + b.iloc[0], target="cpu")(a, b).value == 6010


def test_the_labels_of_two_lists_of_records_are_not_compared_crosswise():
    records = [{"w": pd.Series([1.0, 2], [*labels])} for labels in ("ab", "ac")]
    payoff = nabla.jit(lambda a, b: sum((x["w"] * y["w"]).sum() for x, y in zip(a, b)), target="cpu")
    assert payoff(records, records).value == 10


def test_globals():
    assert_as_pandas(of_globals, 2 * SPOTS)


@dataclass
class Market:
    spots: pd.Series
    vols: pd.Series
    rate: float = 0.03


@nabla.jit
def strip(market, flows, today):
    total = 0.0
    for row in flows.itertuples():
        years = (row.paid - today).days / 365
        if years > 0:
            vol = market.vols[row.ticker]
            growth = math.exp(vol * math.sqrt(years) * nabla.normal() - vol**2 * years / 2)
            total += row.amount * row.periods * math.exp(-market.rate * years) * market.spots[row.ticker] * growth
    return total / market.spots["SPX"]


MARKET = Market(SPOTS, pd.Series([0.2, 0.25, 0.3], TICKERS))


@pytest.mark.slow
def test_greeks_come_back_by_label(fast_target):
    def value(flows=FLOWS, **changes):
        market = Market(**{**vars(MARKET), **changes})
        return np.mean([strip.replay(market, flows, TODAY, path=path) for path in range(4)])

    def bump(name, thing, at):
        moved = [thing.astype(float) if thing.ndim == 1 else thing.astype({at[1]: float}) for _ in "+-"]
        for each, step in zip(moved, (1e-5, -1e-5)):
            each.loc[at] += step
        return (value(**{name: moved[0]}) - value(**{name: moved[1]})) / 2e-5

    for mode in ("adjoint", "tangent"):
        greeks = strip(MARKET, FLOWS, TODAY, paths=4, mode=mode, target=fast_target).greeks
        assert list(greeks["flows"].columns) == ["amount", "periods"]
        assert greeks["flows"].loc[20, "amount"] == pytest.approx(bump("flows", FLOWS, (20, "amount")))
        assert greeks["flows"].loc[40, "periods"] == pytest.approx(bump("flows", FLOWS, (40, "periods")))
        assert greeks["market"].vols["SX5E"] == pytest.approx(bump("vols", MARKET.vols, "SX5E"))
        assert greeks["market"].spots["SPX"] == pytest.approx(bump("spots", SPOTS, "SPX"), rel=1e-5)


def test_on_a_gpu(gpu):
    expected, found = (strip(MARKET, FLOWS, TODAY, paths=512, **options) for options in ({}, gpu))
    assert found.value == pytest.approx(expected.value, rel=1e-4)
    np.testing.assert_allclose(found.greeks["flows"], expected.greeks["flows"], rtol=1e-4)


def test_another_order_or_new_rows_compile_nothing(compiles):
    expected = strip(MARKET, FLOWS, TODAY, paths=50)
    compiles.clear()
    found = strip(Market(SPOTS[::-1], MARKET.vols[::-1]), FLOWS[FLOWS.columns[::-1]], TODAY, paths=50)
    assert found.value == expected.value
    pd.testing.assert_series_equal(found.greeks["market"].vols, expected.greeks["market"].vols[::-1])
    pd.testing.assert_frame_equal(found.greeks["flows"], expected.greeks["flows"][["periods", "amount"]])
    flows = pd.concat([FLOWS, FLOWS.assign(ticker="NKY", periods=0.5)], ignore_index=True)
    assert strip(MARKET, flows, TODAY, paths=1).value == pytest.approx(strip.replay(MARKET, flows, TODAY))
    assert "make_plan" not in compiles


def test_the_order_of_what_is_found_by_label_draws_no_warning():
    def by_label(spots, initial, matrix):
        worst = min(spot / initial[name] for name, spot in spots.items())
        return worst, (spots / initial[spots.index])["NKY"], matrix.loc[spots.index, spots.index].values

    with warnings.catch_warnings(action="error"):
        assert_as_pandas(by_label, SPOTS, INITIAL[::-1], CORRELATION.iloc[::-1, [1, 2, 0]])
    with pytest.warns(nabla.NablaWarning, match="same labels"):
        nabla.jit(lambda spots, initial: initial["SPX"] + spots @ initial)(SPOTS, INITIAL[::-1])
    for operator in "*@":
        with pytest.raises(ValueError, match="another order"):
            nabla.jit(f"def payoff(a, b): return a {operator} b[['NKY', 'SPX', 'SX5E']]")(SPOTS, INITIAL)


@dataclass
class Trade:
    flows: pd.DataFrame
    weights: pd.Series


def test_the_fields_of_a_list_of_records(compiles):
    def book(trades, spots):
        total = 0.0
        for trade in trades:
            ahead = trade.flows[trade.flows.paid > TODAY]
            weight = trade.weights["SPX"] if len(ahead) > 1 else 2 * trade.weights["SPX"]
            total += weight * ahead.amount.sum() + trade.weights @ spots
        return total

    payoff = nabla.jit(book)
    for count in (10, 13):
        compiles.clear()
        trades = [Trade(FLOWS[: 1 + k % 4], k * INITIAL) for k in range(count)]
        result = payoff(trades, SPOTS)
        assert result.value == pytest.approx(book(trades, SPOTS))
    assert not compiles
    assert result.greeks["trades"][2].flows.amount.tolist() == [0, 10_000, 10_000]
    with pytest.warns(nabla.NablaWarning, match="`trades.13.weights`.*same labels"):
        payoff([*trades, Trade(FLOWS, INITIAL[::-1])], SPOTS)


def test_a_frame_with_no_rows():
    def ahead(flows, today):
        return flows[flows.paid > today].amount.sum() + sum(row.amount for row in flows.itertuples()) + flows.empty

    assert_as_pandas(ahead, FLOWS[:0], TODAY)


def test_texts_that_are_compiled_in_are_never_stale():
    payoff = nabla.jit(lambda spots: sum(len(name.lower()) * spot for name, spot in spots.items()))
    for spots in (SPOTS, SPOTS[::-1], SPOTS.rename({"SPX": "S"}), SPOTS[:2]):
        assert payoff(spots).value == sum(len(name) * spot for name, spot in spots.items())


def test_pickles_executors_gammas_and_validation(only_the_cpu):
    expected = strip(MARKET, FLOWS, TODAY, paths=300, gammas=["market.vols"])
    with ThreadPoolExecutor(2) as executor:
        assert (
            pickle.loads(pickle.dumps(strip))(MARKET, FLOWS, TODAY, paths=300, executor=executor).value
            == expected.value
        )
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(expected)).greeks["flows"], expected.greeks["flows"])
    assert strip.validate(MARKET, FLOWS, TODAY, paths=300)


def test_arithmetic_stays_by_position():
    payoff = nabla.jit(lambda spots, initial: (spots / initial)["SPX"])
    with pytest.warns(nabla.NablaWarning, match="same labels in different orders"):
        assert payoff(SPOTS, INITIAL[::-1]).value == payoff.replay(SPOTS, INITIAL[::-1]) == 5600 / 40000
    assert payoff(SPOTS.to_numpy(), INITIAL).value == 5600 / 5000
    with pytest.raises(nabla.CompileError, match="differ in their labels"):
        payoff(SPOTS.rename({"SPX": "DAX"}), INITIAL)
    assert nabla.jit(lambda flows: flows.paid[0].year + flows.amount[-1])(FLOWS.reset_index(drop=True)).value == 2126


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("spots['DAX']", KeyError, "DAX"),
        ("flows['size']", KeyError, "size"),
        ("flows.loc[11, 'amount']", KeyError, "11"),
        ("np.sort(spots)['SPX']", nabla.CompileError, "has no labels"),
        ("(spots[1:] - spots[:-1])['NKY']", nabla.CompileError, "lost its labels"),
        ("flows.values.sum()", nabla.CompileError, "columns of numbers"),
        ("spots.shift(1).sum()", nabla.CompileError, "shift"),
        ("twice['SPX']", nabla.CompileError, "more than one position"),
        ("SPOTS[0]", nabla.CompileError, "to_numpy"),
        ("SPOTS.std()", nabla.CompileError, "to_numpy"),
        ("(SPOTS * twice).sum()", nabla.CompileError, "differ in their labels"),
    ],
)
def test_what_pandas_raises_or_a_payoff_refuses(text, error, words):
    payoff = nabla.jit(f"def payoff(spots, flows, twice): return {text}")
    with pytest.raises(error, match=words):
        payoff(SPOTS, FLOWS, SPOTS.rename({"NKY": "SPX"}))


def test_hasattr_tells_a_series_from_an_array():
    @nabla.jit
    def rank(x):
        return hasattr(x * 2, "iloc") + hasattr(x, "columns") + hasattr(np.asarray(x), "index")

    series = pd.Series([1.0, 2.0])
    for x, expected in (series.to_numpy(), 0), (series, 1), (series.to_numpy(), 0), (series.to_frame(), 2):
        assert rank(x).value == rank.replay(x) == expected
