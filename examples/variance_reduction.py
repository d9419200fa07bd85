"""Antithetic paths and a control variate, written inside the payoff so that the Greeks gain too and stay right."""

import math

import nablajit as nabla

STEPS = 12


def payouts(spot, strike, vol, shocks):
    """Of a call on the arithmetic average, and of one on the geometric."""
    x = total = logarithms = 0
    for shock in shocks:
        x += vol * math.sqrt(1 / STEPS) * shock - vol**2 / 2 / STEPS
        total, logarithms = total + math.exp(x), logarithms + x
    return max(spot * total / STEPS - strike, 0), max(spot * math.exp(logarithms / STEPS) - strike, 0)


def geometric_price(spot, strike, vol):
    spread = vol * math.sqrt((STEPS + 1) * (2 * STEPS + 1) / 6) / STEPS
    forward = spot * math.exp(spread**2 / 2 - vol**2 * (STEPS + 1) / (4 * STEPS))
    d1 = math.log(forward / strike) / spread + spread / 2
    return forward * nabla.norm_cdf(d1) - strike * nabla.norm_cdf(d1 - spread)


@nabla.jit(paths=200_000)
def asian(spot, strike, vol):
    shocks = nabla.normal(STEPS)
    arithmetic, geometric = payouts(spot, strike, vol, shocks)
    return {
        "plain": arithmetic,
        "antithetic": (arithmetic + payouts(spot, strike, vol, -shocks)[0]) / 2,
        # The control's mean is computed here. Passed in as a number, it would leave its own Greeks out.
        "control": arithmetic - geometric + geometric_price(spot, strike, vol),
    }


results = asian(100, 100, 0.2)
for name, result in results.items():
    vega, error = result.greeks["vol"], result.greeks_stderr["vol"]
    print(f"{name:11} value {result.value:.4f} +- {result.stderr:.4f}   vega {vega:.3f} +- {error:.3f}")
    assert abs(vega - results["control"].greeks["vol"]) < 4 * error
