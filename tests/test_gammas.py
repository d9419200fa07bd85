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
