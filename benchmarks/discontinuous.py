"""Payoffs that jump, written with a plain `if`."""

import math

import numpy as np
from workloads import gbm_step

import nablajit as nabla


@nabla.jit
def knock_out_by_return(spot, strike, barrier, vol, rate, maturity, steps=252):
    s = spot
    for _ in range(steps):
        s = gbm_step(s, vol, rate, maturity / steps)
        if s <= barrier:
            return 0
    return math.exp(-rate * maturity) * max(s - strike, 0)


@nabla.jit
def knock_out_by_flag(spot, strike, barrier, vol, rate, maturity, steps=252):
    s, alive = spot, True
    for _ in range(steps):
        s = gbm_step(s, vol, rate, maturity / steps)
        if s <= barrier:
            alive = False
    return math.exp(-rate * maturity) * max(s - strike, 0) * alive


@nabla.jit
def knock_out_by_minimum(spot, strike, barrier, vol, rate, maturity, steps=252):
    s = lowest = spot
    for _ in range(steps):
        s = gbm_step(s, vol, rate, maturity / steps)
        lowest = min(lowest, s)
    return math.exp(-rate * maturity) * max(s - strike, 0) if lowest > barrier else 0


KNOCK_OUTS = (knock_out_by_return, knock_out_by_flag, knock_out_by_minimum)
KNOCK_OUT = {"spot": 100, "strike": 100, "barrier": 90, "vol": 0.3, "rate": 0.03, "maturity": 1}


@nabla.jit
def autocallable(spots, vols, correlation, rate, coupon, call_level, coupon_level, knock_in, quarters=4, days=63):
    """A worst-of note on assets that were struck at 100, with memory coupons and a daily knock-in."""
    dt = 0.25 / days
    factor = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(len(spots)))
    levels, owed, paid, knocked_in = spots / 100, 0, 0, False
    for quarter in range(quarters):
        for _ in range(days):
            levels *= np.exp((rate - vols**2 / 2) * dt + vols * math.sqrt(dt) * (factor @ nabla.normal(len(spots))))
            if levels.min() < knock_in:
                knocked_in = True
        worst, discount = levels.min(), math.exp(-rate * 0.25 * (quarter + 1))
        owed += coupon
        if worst >= coupon_level:
            paid, owed = paid + owed * discount, 0
        if worst >= call_level:
            return 100 * (paid + discount)
    return 100 * (paid + discount * (min(worst, 1) if knocked_in else 1))


AUTOCALLABLE = {
    "spots": np.array([100.0, 97.0, 104.0]),
    "vols": np.array([0.2, 0.25, 0.3]),
    "correlation": 0.5,
    "rate": 0.03,
    "coupon": 0.025,
    "call_level": 1.0,
    "coupon_level": 0.8,
    "knock_in": 0.7,
}
