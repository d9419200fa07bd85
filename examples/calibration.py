"""Fits Heston to 15 quotes. Each step of the optimiser is one call, which gives the prices and their Jacobian.

New values compile nothing, and the seed stays the same, so the optimiser sees a smooth function.
"""

import functools

import numpy as np
from scipy.optimize import least_squares

import nablajit as nabla
from nablajit import quant

MARKET, STRIKES, MATURITIES = quant.EquityMarket(100, 0.02), np.array([85, 92, 100, 108, 115]), (0.5, 1, 2)
NAMES = ("v0", "theta", "xi", "rho")


@nabla.jit(paths=2**15, sampler="sobol", greeks=[f"model.{name}" for name in NAMES])
def calls(model, market):
    state, prices = model.start(market, MATURITIES[-1]), np.zeros((len(MATURITIES), len(STRIKES)))
    for row, maturity in enumerate(MATURITIES):
        state = model.advance(market, state, maturity - state.time, 8)
        prices[row] = np.exp(-market.rate * maturity) * np.maximum(state.spot - STRIKES, 0)
    return prices


def heston(parameters):
    return quant.Heston(kappa=2, **dict(zip(NAMES, parameters)))


@functools.cache
def priced(*parameters):
    return calls(heston(parameters), MARKET)


truth = (0.04, 0.06, 0.3, -0.7)
quotes = np.array([[quant.analytic.european(heston(truth), MARKET, k, t) for k in STRIKES] for t in MATURITIES])
fit = least_squares(
    lambda x: (priced(*x).value - quotes).ravel(),
    (0.06, 0.09, 0.2, -0.3),
    lambda x: np.column_stack([priced(*x).greeks[f"model.{name}"].ravel() for name in NAMES]),
    bounds=((0.01, 0.04, 0.05, -0.95), (0.2, 0.2, 0.4, 0)),
    ftol=1e-4,
)
print(dict(zip(NAMES, fit.x.round(4).tolist())), f"after {fit.nfev} calls; the quotes came from {truth}")
assert np.allclose(fit.x, truth, rtol=0.05)
