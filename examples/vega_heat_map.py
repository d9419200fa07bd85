"""Where on a local volatility surface an Asian call's vega lies: 403 Greeks from one run. It needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

from nablajit import quant

times, spots = np.linspace(0, 1, 13), np.linspace(70, 130, 31)
skew = 0.2 - 0.15 * np.log(spots / 100) / np.sqrt(times[:, None] + 0.5)
result = quant.asian(
    quant.LocalVol(times, spots, skew),
    quant.EquityMarket(100, 0.03),
    100,
    1,
    steps=96,
    paths=200_000,
    greeks=["model.vols"],
)
vegas = result.greeks["model.vols"]
print(f"value {result.value:.3f} +- {result.stderr:.3f}, vega of a parallel shift {vegas.sum():.2f}")

figure, axis = plt.subplots(figsize=(6, 3.5), layout="constrained")
figure.colorbar(axis.pcolormesh(spots, times, vegas, cmap="Blues"), label="vega of the node")
axis.set(xlabel="spot", ylabel="years")
figure.savefig("vega_heat_map.png", dpi=80)
