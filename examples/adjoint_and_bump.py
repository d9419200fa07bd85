"""The vegas of 52 weekly volatilities: from one run, and from 104 bumped runs on the same draws."""

import math

import numpy as np

import nablajit as nabla


@nabla.jit(paths=50_000)
def asian(spot, strike, vols):
    s, total, dt = spot, 0, 1 / len(vols)
    for vol in vols:
        s *= math.exp(vol * math.sqrt(dt) * nabla.normal() - vol**2 / 2 * dt)
        total += s
    return max(total * dt - strike, 0)


vols, step = np.linspace(0.3, 0.2, 52), 1e-6
adjoint = asian(100, 100, vols)
bumped = [[asian(100, 100, vols + move, greeks=False) for move in side * step * np.eye(52)] for side in (1, -1)]
vegas = np.array([(up.value - down.value) / (2 * step) for up, down in zip(*bumped)])

gap = abs(vegas - adjoint.greeks["vols"]).max()
seconds = sum(run.seconds for side in bumped for run in side)
print(f"The vegas differ by {gap:.1e} at most. The bumps took {seconds / adjoint.seconds:.0f} times as long.")
assert gap < 1e-3
