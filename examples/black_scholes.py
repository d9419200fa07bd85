"""Black-Scholes both ways. A function that draws nothing is evaluated once, and still gets its Greeks."""

import math

import nablajit as nabla


@nabla.jit
def formula(spot, strike, vol, rate, maturity):
    spread = vol * math.sqrt(maturity)
    d1 = (math.log(spot / strike) + rate * maturity) / spread + spread / 2
    return spot * nabla.norm_cdf(d1) - strike * math.exp(-rate * maturity) * nabla.norm_cdf(d1 - spread)


@nabla.jit
def simulation(spot, strike, vol, rate, maturity):
    final = spot * math.exp((rate - vol**2 / 2) * maturity + vol * math.sqrt(maturity) * nabla.normal())
    return math.exp(-rate * maturity) * max(final - strike, 0)


exact, estimate = formula(100, 105, 0.2, 0.03, 1), simulation(100, 105, 0.2, 0.03, 1)
print(f"{'value':10}{exact.value:10.4f}{estimate.value:10.4f} +- {estimate.stderr:.4f}")
for name, greek in exact.greeks.items():
    print(f"{name:10}{greek:10.4f}{estimate.greeks[name]:10.4f} +- {estimate.greeks_stderr[name]:.4f}")
    assert abs(estimate.greeks[name] - greek) < 4 * estimate.greeks_stderr[name]
