"""One payoff on every device of this machine. They share their draws, so they agree to rounding."""

from asian import asian

import nablajit as nabla

values = []
for device in nabla.devices():
    result = asian(100, 100, 0.2, 0.03, 1, steps=12, paths=20_000, precision="fp32", target=device.id)
    print(f"{device.id:10} {result.value:.6f}  delta {result.greeks['spot']:.6f}  {device.name}")
    values.append(result.value)
assert max(values) - min(values) < 1e-4 * max(values)
