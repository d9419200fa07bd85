import json
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_close, slopes_of
from test_jumps import KNOCK_OUT, KNOCK_OUTS, MARKET, digital_prices, digitals, knock_out_price
from workloads import european, gbm_step

import nablajit as nabla
from nablajit.runtime.features.gammas import differences


def call_price(strike, **others):
    cash, asset = digital_prices(strike=strike, **others)
    return asset - strike * cash


def assert_gammas(result, price, inputs):
    for by in result.gammas:
        step = 1e-3 * inputs[by] if by in ("vol", "maturity") else 1e-3
        up, down = (slopes_of(price, {**inputs, by: inputs[by] + sign * step}) for sign in (1, -1))
        for name in inputs:
            assert_close(result.gammas[by][name], result.gammas_stderr[by][name], (up[name] - down[name]) / (2 * step))


def test_gamma_and_vanna_against_black_scholes(fast_target):
    result = european(**MARKET, paths=1e7, gammas=["spot"], target=fast_target)
    d1 = 0.25
    assert_close(result.gammas["spot"]["spot"], result.gammas_stderr["spot"]["spot"], stats.norm.pdf(d1) / 20)
    assert_close(
        result.gammas["spot"]["vol"], result.gammas_stderr["spot"]["vol"], -stats.norm.pdf(d1) * (d1 - 0.2) / 0.2
    )
    assert result.gammas_stderr["spot"]["spot"] < 0.005 * result.gammas["spot"]["spot"]
    assert result.greeks == european(**MARKET, paths=1e7, target=fast_target).greeks


@pytest.mark.parametrize("change", [{}, {"maturity": 1 / 365}, {"strike": 150}, {"rate": 0}], ids=str)
@pytest.mark.quick(change={})
def test_every_cross_term_through_a_kink_and_a_jump(change):
    inputs = MARKET | change
    assert_gammas(european(**inputs, gammas=list(inputs)), call_price, inputs)
    assert_gammas(digitals(**inputs, gammas=list(inputs))[0], lambda **at: digital_prices(**at)[0], inputs)


@pytest.mark.slow
def test_a_spot_next_to_the_barrier():
    inputs = {name: number for name, number in KNOCK_OUT.items() if name != "steps"} | {"barrier": 99}
    assert_gammas(KNOCK_OUTS[2](**inputs, steps=50, gammas=["spot"]), knock_out_price, inputs)


def test_a_sharp_kink_beside_a_larger_risk():
    @nabla.jit
    def book(spot, index, cap):
        return max(gbm_step(spot, 0.1, 0, 1 / 52) - 100, 0) + min(max(gbm_step(index, 0.2, 0, 1) - 5000, 0), cap)

    result, spread = book(100, 5000, math.inf, gammas=["spot", "cap"]), 0.1 / math.sqrt(52)
    gamma = stats.norm.pdf(spread / 2) / (100 * spread)
    assert_close(result.gammas["spot"]["spot"], result.gammas_stderr["spot"]["spot"], gamma)
    assert not any(result.gammas["cap"].values())


@pytest.mark.quick(gpu="wgpu-fp32")
def test_on_every_target(gpu):
    assert_gammas(european(**MARKET, paths=200_000, gammas=["spot", "vol"], **gpu), call_price, MARKET)


def test_what_draws_nothing_is_nearly_exact():
    @nabla.jit
    def both(x, y):
        return math.exp(40 * x * y), x * nabla.normal()

    certain = both(0.5, 0.1, gammas=["x"], paths=1000)[0]
    assert certain.gammas["x"] == pytest.approx({"x": 16 * math.exp(2), "y": 120 * math.exp(2)}, rel=1e-8)


class Market(NamedTuple):
    spots: pd.Series
    scale: float


def test_shapes_records_and_labels():
    @nabla.jit
    def cubes(market, unused):
        return market.scale * np.sum(market.spots**3) * np.array([1, 2])

    market = Market(pd.Series([1.0, 2.0, 3.0], index=list("abc")), 0.5)
    result = cubes(market, 7.0, gammas=["market", "unused"])
    hessian = np.diag(3 * market.spots)
    np.testing.assert_allclose(result.gammas["market.spots"]["market.spots"], [hessian, 2 * hessian], atol=1e-7)
    crossed = result.gammas["market"].scale["market.spots"]
    assert list(crossed.columns) == list("abc")
    np.testing.assert_allclose(crossed, np.outer([3, 6], market.spots**2))
    assert not result.gammas["unused"]["market.scale"].any()
    assert np.shape(json.loads(json.dumps(result.to_dict()))["gammas"]["market"]["spots"]["unused"]) == (2, 3)
    assert "d2/d market.scale d market.spots" in repr(result)


def test_bad_requests():
    with pytest.raises(ValueError, match=r"'spto' in gammas=.*Did you mean 'spot'"):
        european(**MARKET, gammas=["spto"])
    with pytest.raises(ValueError, match="greeks=False"):
        european(**MARKET, gammas=["spot"], greeks=False)
    with pytest.raises(TypeError, match="list of input names"):
        european(**MARKET, gammas=True)
    with pytest.raises(ValueError, match="is negative") as caught:
        nabla.jit("def count(mean): return nabla.poisson(mean)")(0.0, gammas=["mean"])
    assert "gammas moved `mean`" in caught.value.__notes__[-1]
    assert european(**MARKET, paths=10).gammas == {}
    gammas = european(**MARKET, paths=1000, gammas=["spot"]).gammas
    with pytest.raises(KeyError, match=r"gammas=\['vol'\]"):
        gammas["vol"]
    with pytest.raises(KeyError, match=r"as in gammas\['spot'\]\['vol'\]"):
        gammas["spot", "vol"]


def second_slopes(price, point):
    steps = np.diag(1e-3 * point)

    def corners(a, b):
        return price(point + a + b) - price(point + a - b) - price(point - a + b) + price(point - a - b)

    return np.array([[corners(a, b) / (4 * a.sum() * b.sum()) for b in steps] for a in steps])


def normal_call(mean, deviation):
    return mean * stats.norm.cdf(mean / deviation) + deviation * stats.norm.pdf(mean / deviation)


@nabla.jit
def coupon_note(terms):
    spot, strike, vol, coupon = terms
    return coupon**2 if gbm_step(spot, vol, 0, 1) > strike else 0.0


def coupon_note_price(terms):
    spot, strike, vol, coupon = terms
    return coupon**2 * stats.norm.cdf(math.log(spot / strike) / vol - vol / 2)


@pytest.mark.parametrize("sampler", ["philox", "sobol"])
@pytest.mark.slow
def test_cross_gammas_are_one_unbiased_number_whose_error_is_its_spread(sampler):
    terms, seeds = np.array([100, 110, 0.2, 5]), 200
    results = [coupon_note(terms, gammas=["terms"], paths=8192, seed=seed, sampler=sampler) for seed in range(seeds)]
    gammas = np.array([each.gammas["terms"]["terms"] for each in results])
    errors = np.array([each.gammas_stderr["terms"]["terms"] for each in results])
    assert (gammas == gammas.swapaxes(1, 2)).all() and (errors == errors.swapaxes(1, 2)).all()
    spread = gammas.std(axis=0, ddof=1)
    np.testing.assert_allclose(np.sqrt(np.square(errors).mean(axis=0)), spread, rtol=0.2)
    assert (abs(gammas.mean(axis=0) - second_slopes(coupon_note_price, terms)) < 4 * spread / seeds**0.5).all()


def test_a_cross_gamma_is_about_as_quiet_as_its_better_estimate():
    note = nabla.jit(lambda vol, coupon: coupon if gbm_step(100, vol, 0, 1) > 110 else 0.0, paths=50_000)
    both = note(0.2, 5, gammas=["vol", "coupon"])
    apart = [note(0.2, 5, gammas=[by]).gammas_stderr[by][other] for by, other in [("vol", "coupon"), ("coupon", "vol")]]
    assert max(apart) > 2 * min(apart) and both.gammas_stderr["vol"]["coupon"] < 1.21 * min(apart)
    assert both.gammas["vol"]["coupon"] == both.gammas["coupon"]["vol"]
    assert (2 * both).gammas_stderr["vol"]["coupon"] == pytest.approx(2 * both.gammas_stderr["vol"]["coupon"], rel=0.01)


def test_an_estimate_that_no_path_informs_is_not_believed():
    """No path crosses the kink when `small` moves, so that estimate is quiet and wrong."""

    def payoff(large, small):
        return max(large + 1e-5 * small + nabla.normal(), 0) + 1e-7 * large * small * nabla.normal()

    compiled = nabla.jit(payoff, gammas=["large", "small"], paths=20_000)
    mean = sum(compiled(0.5, 1.0, seed=seed) for seed in range(20)) / 20
    assert_close(mean.gammas["small"]["large"], mean.gammas_stderr["small"]["large"], 1e-5 * stats.norm.pdf(0.5))


def test_greeks_that_leave_something_out_keep_their_order():
    stopped = nabla.jit(lambda x, y: nabla.stop_gradient(x) * y)(2.0, 3.0, gammas=["x", "y"]).gammas
    assert (stopped["x"]["y"], stopped["y"]["x"]) == pytest.approx((1, 0))
    pathwise = coupon_note([100, 110, 0.2, 5], gammas=["terms"], pathwise=True, paths=10_000).gammas["terms"]["terms"]
    assert pathwise[0][3] > 0 == pathwise[3][0]
    root = nabla.jit(lambda x, y: np.linalg.eigvalsh(np.array([[x, y], [y, 1.0]]))[1] * math.exp(nabla.normal()))
    through_a_routine = root(2.0, 3.0, gammas=["x", "y"], paths=100).gammas
    assert through_a_routine["x"]["y"] == through_a_routine["y"]["x"]


@pytest.fixture
def runs(monkeypatch):
    """The rows, the paths and the sharing of a launch, for each run that gammas make."""
    seen, run = [], differences.run

    def noting(program, request):
        seen.append((request.table.rows, request.paths, request.together))
        return run(program, request)

    monkeypatch.setattr(differences, "run", noting)
    return seen


@nabla.jit
def normal_basket(spots, sharpness=0.0):
    """With a sharp kink in the first spot, at its peak, which the basket's spread hides from the first step."""
    basket = max(np.sum(spots * (1 + 0.3 * nabla.normal(len(spots)))) - len(spots), 0)
    return basket + sharpness * max(spots[0] - 0.5 + 0.004 * nabla.normal(), 0)


def assert_basket(result, spots, sharpness=0.0):
    expected = second_slopes(lambda x: normal_call(x.sum() - len(x), 0.3 * math.sqrt(x @ x)), spots)
    expected[0, 0] += sharpness * stats.norm.pdf(0) / 0.004
    assert (abs(result.gammas["spots"]["spots"] - expected) < 4.5 * result.gammas_stderr["spots"]["spots"]).all()


def test_many_inputs_take_two_rows_each_of_one_launch(runs, fast_target):
    spots = np.linspace(0.5, 1.5, 20)
    assert_basket(normal_basket(spots, gammas=["spots"], paths=32_000, target=fast_target), spots)
    assert runs == [(40, 2000, True), (40, 32_000, True)]
    normal_basket(spots, gammas=["spots"], paths=1000, target=fast_target)
    assert not any(together for _, _, together in runs[2:])


def test_only_the_input_with_a_sharp_kink_takes_more_rows(runs):
    spots = np.linspace(0.5, 1.5, 20)
    assert_basket(normal_basket(spots, 0.01, gammas=["spots"], paths=32_000), spots, 0.01)
    assert {rows for rows, _, _ in runs[2:]} == {4}


@pytest.mark.slow
def test_many_inputs_of_which_one_is_near_the_edge_of_its_domain():
    payoff = nabla.jit(lambda x: np.sum(np.sqrt(1 - x)) * (1 + nabla.normal()), paths=5000)
    x = np.array([*np.linspace(0.1, 0.5, 9), 0.999])
    result = payoff(x, gammas=["x"])
    expected = np.diag(-0.25 * (1 - x) ** -1.5)
    assert (abs(result.gammas["x"]["x"] - expected) <= 4 * result.gammas_stderr["x"]["x"] + 1e-9).all()


def test_a_cross_gamma_by_a_paths_own_input():
    z = np.linspace(-1, 1, 8)
    result = nabla.jit(lambda a, z: math.exp(a * z[nabla.path_index()]))(0.3, z, paths=8, gammas=["a", "z"])
    np.testing.assert_allclose(result.gammas["z"]["a"], np.exp(0.3 * z) * (1 + 0.3 * z) / 8, rtol=1e-4)
    np.testing.assert_allclose((2 * result).gammas_stderr["z"]["a"], 2 * result.gammas_stderr["a"]["z"], rtol=1e-6)
