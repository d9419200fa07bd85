"""A worst-of autocallable on three assets, with memory coupons: records in, several outputs out.

Its calls, coupons and knock-in are jumps, and the Greeks include them.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import nablajit as nabla


@dataclass
class Market:
    vols: np.ndarray
    correlation: np.ndarray
    rate: float


class Outcome(NamedTuple):
    price: float
    life: float


@nabla.jit
def autocallable(market, dates, coupon, coupon_level=0.8, knock_in=0.6):
    factor = np.linalg.cholesky(market.correlation)
    levels, now, owed, paid = np.ones(len(market.vols)), 0, 0, 0
    for date in dates:
        dt, now = date - now, date
        shocks = factor @ nabla.normal(len(levels))
        levels *= np.exp((market.rate - market.vols**2 / 2) * dt + market.vols * math.sqrt(dt) * shocks)
        worst, discount = levels.min(), math.exp(-market.rate * date)
        owed += coupon
        if worst >= coupon_level:
            paid, owed = paid + owed * discount, 0
        if worst >= 1:
            return Outcome(paid + discount, date)
    return Outcome(paid + discount * (worst if worst < knock_in else 1), now)


if __name__ == "__main__":
    market = Market(vols=np.array([0.2, 0.25, 0.3]), correlation=0.5 + 0.5 * np.eye(3), rate=0.03)
    print(autocallable(market, dates=[0.5, 1, 1.5, 2, 2.5, 3], coupon=0.04))
