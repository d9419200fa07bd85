"""A spot ladder of an Asian call at three volatilities, as one sweep. It needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from asian import asian

vols, spots = np.meshgrid([0.2, 0.3, 0.4], np.linspace(85, 120, 36), indexing="ij")
scenarios = {"spot": spots.ravel(), "vol": vols.ravel()}
ladder = asian.sweep(scenarios, strike=100, rate=0.03, maturity=1, steps=52, paths=20_000)
print(ladder)

figure, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
for axis, title, numbers in zip(
    axes, ("value", "delta", "vega"), (ladder.value, ladder.greeks["spot"], ladder.greeks["vol"])
):
    axis.plot(spots.T, numbers.reshape(spots.shape).T, label=[f"vol {vol:.0%}" for vol in vols[:, 0]])
    axis.set(title=title, xlabel="spot")
axes[0].legend()
figure.savefig("spot_ladder.png", dpi=80)
