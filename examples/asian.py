"""Prices an Asian call with all its Greeks, and prints the speed. NABLAJIT_TARGET=cuda runs it on a GPU."""

import math

import nablajit as nabla


@nabla.jit
def asian(spot, strike, vol, rate, maturity, steps=252):
    dt = maturity / steps
    s, total = spot, 0
    for _ in range(steps):
        s *= math.exp((rate - vol**2 / 2) * dt + vol * math.sqrt(dt) * nabla.normal())
        total += s
    return math.exp(-rate * maturity) * max(total / steps - strike, 0)


if __name__ == "__main__":
    result = asian(spot=100, strike=100, vol=0.2, rate=0.03, maturity=1)
    print(result)
    rate = result.paths / result.seconds / 1e6
    print(f"{rate:.2f} million paths of 252 steps a second, with {len(result.greeks)} Greeks")
