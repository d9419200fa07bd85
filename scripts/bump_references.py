"""Prints tests/data/bump_references.json: the autocallable's Greeks from prices alone. It needs a GPU."""

import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from discontinuous import AUTOCALLABLE, autocallable

SEEDS, PATHS = range(1000, 1016), 25_000_000
STEPS = {"spots": 0.5, "vols": 0.005, "correlation": 0.02, "rate": 0.005, "coupon": 0.001}
LEVEL_STEP = 0.002


def slope(inputs, name, direction):
    step = STEPS.get(name, LEVEL_STEP)
    options = {"greeks": False, "paths": PATHS, "target": "cuda", "precision": "fp32"}
    up, down = (
        np.array([autocallable(**{**inputs, name: moved}, seed=seed, **options).value for seed in SEEDS])
        for moved in (inputs[name] + step * direction, inputs[name] - step * direction)
    )
    slopes = (up - down) / (2 * step)
    return [float(f"{slopes.mean():.6g}"), float(f"{slopes.std(ddof=1) / len(SEEDS) ** 0.5:.2g}")]


def slopes(inputs):
    return {
        name: [slope(inputs, name, direction) for direction in (np.eye(len(given)) if np.ndim(given) else [1])]
        for name, given in inputs.items()
    }


method = f"[slope, standard error] by scripts/bump_references.py, from bumps on {len(SEEDS) * PATHS:,} common paths."
cases = {str(level): slopes({**AUTOCALLABLE, "coupon_level": level}) for level in (0.8, 1.0)}
print(json.dumps({"method": method, "by_coupon_level": cases}))
