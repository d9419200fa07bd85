"""Each row of a sweep against the single call."""

import math
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from discontinuous import KNOCK_OUT, KNOCK_OUTS
from scipy.stats import norm
from test_exercise import PUT, put
from workloads import CASES

import nablajit as nabla
from nablajit import quant
from nablajit.api.call import Call

asian, ASIAN = CASES["asian"]
ASIAN = ASIAN | {"steps": 12}
LADDER = {"spot": [90, 100, 110.5], "vol": [0.1, 0.2, 0.3]}


def numbers(result, row=None):
    frame = result.to_frame()
    return (frame if row is None else frame[frame.scenario == row])[["value", "stderr"]].to_numpy()


def assert_rows(payoff, table, inputs, single=None, tolerance=1e-9, **options):
    swept = payoff.sweep(table, **inputs, **options)
    for row in range(len(next(iter(table.values())))):
        entries = {name: column[row] for name, column in table.items()}
        expected = numbers(payoff(**(single(entries) if single else inputs | entries), **options))
        scale = max(np.nanmax(abs(expected)), 1)
        np.testing.assert_allclose(numbers(swept, row), expected, rtol=tolerance, atol=tolerance * 1e-2 * scale)
    return swept


@pytest.fixture
def together(monkeypatch):
    """Fails a test whose sweep makes a call for some row."""
    run = Call.run
    monkeypatch.setattr(Call, "run", lambda call, *warn: pytest.fail("a row ran alone") if warn else run(call))


@pytest.mark.usefixtures("together")
class TestInOneLaunch:
    @pytest.mark.parametrize(
        ("paths", "first_path"), [(1, 0), (100, 250), (3000, 2**32 - 1000), (200_000, 2**64 - 200_000)]
    )
    def test_any_range_of_paths(self, paths, first_path, fast_target):
        with warnings.catch_warnings(action="ignore"):
            assert_rows(asian, LADDER, ASIAN, paths=paths, first_path=first_path, seed=7, target=fast_target)

    @pytest.mark.quick("cuda|vulkan-fp32")
    def test_every_target(self, gpu):
        tolerance = 1e-9 if gpu["precision"] == "fp64" else 1e-4
        assert_rows(asian, {"spot": [100, 105], "steps": [3, 5]}, ASIAN, None, tolerance, paths=2000, **gpu)

    @pytest.mark.parametrize(
        "options", [{"sampler": "sobol"}, {"greeks": False}, {"mode": "adjoint"}, {"precision": "fp32"}]
    )
    def test_options(self, options, fast_target):
        tolerance = 1e-4 if "precision" in options else 1e-9
        assert_rows(
            asian, LADDER | {"spot": [100, 105, 110]}, ASIAN, None, tolerance, paths=5000, target=fast_target, **options
        )

    @pytest.mark.parametrize("name", ["heston", "localvol", "basket", "libor"])
    @pytest.mark.quick("asian|heston|localvol")
    def test_workloads_with_every_real_input_swept(self, name, fast_target):
        payoff, inputs = CASES[name]
        table = {
            key: [np.multiply(each, 0.99), each] for key, each in inputs.items() if np.asarray(each).dtype == float
        }
        with warnings.catch_warnings(action="ignore"):
            assert_rows(payoff, table, inputs, paths=700, target=fast_target)

    def test_fields_of_checked_records_and_a_book_of_calls_and_puts(self):
        market, model = quant.EquityMarket(100, 0.03), quant.BlackScholes(0.2)
        table = {"market.spot": [95, 100, 105], "kind": ["call", "put", "call"], "strike": [100, 99, 98]}

        def single(row):
            return {"market": replace(market, spot=row.pop("market.spot")), "model": model, "maturity": 1, **row}

        assert_rows(quant.european, table, {"model": model, "market": market, "maturity": 1}, single, paths=5000)

    def test_a_closed_form_over_many_rows(self):
        spots = np.linspace(50, 150, 20_001)
        swept = nabla.jit(lambda spot: nabla.norm_cdf(math.log(spot / 100))).sweep({"spot": spots})
        np.testing.assert_allclose(swept.greeks["spot"], norm.pdf(np.log(spots / 100)) / spots, rtol=1e-12)
        assert not swept.stderr.any() and not swept.greeks_stderr["spot"].any() and swept.paths == 1

    def test_several_outputs_and_array_columns(self):
        def strip(strikes, vol):
            spot = math.exp(vol * nabla.normal())
            return {"calls": np.maximum(spot - strikes, 0), "spot": spot}

        table = {"strikes": np.array([[0.9, 1.0], [1.0, 1.1], [1.1, 1.2]])}
        swept = assert_rows(nabla.jit(strip), table, {"vol": 0.2}, paths=5000)
        assert swept["calls"].greeks["strikes"].shape == (3, 2, 2) and swept["spot"].greeks["vol"].shape == (3,)

    def test_rows_that_need_a_shift_or_a_careful_kernel(self):
        def awkward(level, power):
            z = nabla.normal()
            return level + z + 0 * math.sqrt(power) + max(z * power, 0.0) ** 0.5 * (power > 0)

        with warnings.catch_warnings(action="ignore"):
            assert_rows(nabla.jit(awkward), {"level": [0, 1e9, 1], "power": [1, 1, 0]}, {}, None, 1e-6, paths=5000)

    def test_set_up_that_decides_on_a_logarithm(self):
        def powers(x, y):
            return y * math.floor(math.log(x) / math.log(2)) * nabla.uniform()

        assert_rows(nabla.jit(powers), {"x": [2.0**k for k in range(1, 32)]}, {"y": 1}, paths=300, pathwise=True)

    def test_chunks_and_threads_change_no_bit(self, monkeypatch):
        expected = numbers(asian.sweep(LADDER, **ASIAN, paths=1000))
        monkeypatch.setattr("nablajit.runtime.engine.sweep._MOST_BYTES", 150_000)
        np.testing.assert_array_equal(numbers(asian.sweep(LADDER, **ASIAN, paths=1000, threads=1)), expected)


def test_rows_that_need_calls_of_their_own():
    assert_rows(KNOCK_OUTS[2], {"spot": [98, 100]}, KNOCK_OUT, paths=20_000)
    assert_rows(put, {"spot": [36, 44]}, PUT | {"dates": 3}, paths=20_000)
    assert_rows(asian, {"spot": [100, 105]}, ASIAN, paths=5000, gammas=["spot"])
    assert_rows(asian, {"steps": [3, 5]}, ASIAN, paths=5000, sampler="sobol")
    assert_rows(asian, {"spot": [100, 105]}, ASIAN, paths=200, target="cpu")
    own = nabla.jit(lambda shocks, size: size * shocks[nabla.path_index()] ** 2)
    assert_rows(own, {"size": [1, 2]}, {"shocks": np.arange(100.0)}, paths=100)


def test_a_frame_gives_its_labels_and_compiles_once(compiles):
    inputs = {name: each for name, each in ASIAN.items() if name not in LADDER}
    swept = asian.sweep(pd.DataFrame(LADDER, index=["down", "flat", "up"]), **inputs, paths=100)
    assert list(swept.to_frame().scenario[:3]) == ["down", "flat", "up"] and "3 scenarios" in repr(swept)
    compiles.clear()
    assert (
        len(asian.sweep(scenarios={"spot": range(90, 99), "vol": [0.2] * 9}, **inputs, paths=50).to_dict()["value"])
        == 9
    )
    assert not compiles


@dataclass
class Market:
    spot: float
    percent: float
    vol: float = field(init=False)

    def __post_init__(self):
        if self.spot <= 0:
            raise ValueError("no spot")
        self.vol = self.percent / 100


@dataclass
class Rescaled:
    spot: float
    vol: float

    def __post_init__(self):
        self.vol /= 100


@nabla.jit(paths=1000)
def logarithm(market):
    return math.log(market.spot + market.vol * nabla.normal())


def test_derived_fields_follow():
    assert_rows(
        logarithm,
        {"market.percent": [10, 20]},
        {"market": Market(9, 5)},
        lambda row: {"market": Market(9, row["market.percent"])},
    )


def test_an_error_names_the_first_row_and_its_first_path(fast_target):
    with pytest.raises(nabla.NumericalError) as single:
        logarithm(Market(2.5, 100), target=fast_target)
    with pytest.raises(nabla.NumericalError, match=r"(?s)math.log.*row 2 of the sweep") as swept:
        logarithm.sweep({"market.spot": [9, 8, 2.5, 0.1, 7]}, Market(9, 100), target=fast_target)
    assert (swept.value.row, swept.value.path) == (2, single.value.path)


def test_a_warning_names_its_rows():
    with pytest.warns(nabla.NablaWarning, match=r"(?s)cannot be trusted.*in row 1 of"):
        asian.sweep({"strike": [100, 152]}, **ASIAN, paths=20_000)


@pytest.mark.parametrize(
    ("table", "market", "error", "message"),
    [
        ({"market.spto": [1]}, Market(9, 5), ValueError, "Did you mean 'market.spot'"),
        ({"seed": [1]}, Market(9, 5), ValueError, "not an input"),
        ({"market.spot": [1, 2], "market.percent": [1]}, Market(9, 5), ValueError, "equal length"),
        ({}, Market(9, 5), ValueError, "one or more"),
        ({"market.spot": []}, Market(9, 5), ValueError, "empty"),
        ({"market.spot": 3}, Market(9, 5), TypeError, "for each scenario"),
        ({"market.spot": [[1], [1, 2]]}, Market(9, 5), ValueError, "ragged"),
        ({"market.spot": [9, None]}, Market(9, 5), ValueError, "not real numbers"),
        ([1, 2], Market(9, 5), TypeError, "dict or DataFrame"),
        ({"market.spot": [9, -1]}, Market(9, 5), ValueError, "(?s)no spot.*row 1"),
        ({"market.spot": [9, math.nan]}, Market(9, 5), nabla.NumericalError, "(?s)market.spot.*row 1"),
        ({"market.spot": [9, 8]}, Rescaled(9, 5), ValueError, "changes its `vol`"),
    ],
)
def test_a_bad_table_is_refused(table, market, error, message):
    with pytest.raises(error, match=message):
        logarithm.sweep(table, market)
