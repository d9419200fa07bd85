"""A put that can be exercised on 50 dates. Longstaff and Schwartz (2001) give 4.478 by finite differences."""

import math

import nablajit as nabla


@nabla.jit
def bermudan_put(spot, strike, vol, rate, maturity, dates=50):
    s, dt = spot, maturity / dates
    for date in range(1, dates + 1):
        s *= math.exp((rate - vol**2 / 2) * dt + vol * math.sqrt(dt) * nabla.normal())
        payout = math.exp(-rate * date * dt) * max(strike - s, 0)
        if nabla.exercise(payout, (s,)):
            return payout
    return 0


result = bermudan_put(spot=36, strike=40, vol=0.2, rate=0.06, maturity=1)
print(result)
assert abs(result.value - 4.478) < 0.02
