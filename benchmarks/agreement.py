"""Whether a contender computes the same numbers as the reference."""

import math

from variant import Estimate

# A run makes about a thousand comparisons, so four errors would raise false alarms.
MOST_ERRORS = 5
# A GPU runs so many paths that rounding and fast intrinsics can show above the noise.
ROUNDING = {"fp64": 1e-5, "fp32": 5e-4}


def disagreements(estimate: Estimate, reference: Estimate, precision: str) -> list[str]:
    found = []
    for name, mean in estimate.means.items():
        expected, error = reference.means[name], reference.errors[name]
        # A peer gives no error, but its paths are spread as the reference's are.
        own_error = estimate.errors.get(name, error * math.sqrt(reference.paths / estimate.paths))
        allowed = MOST_ERRORS * math.hypot(error, own_error) + ROUNDING[precision] * abs(expected)
        allowed += estimate.biases.get(name, 0)
        if not abs(mean - expected) <= allowed < math.inf:
            label = name if name == "price" else f"d/d {name}"
            found.append(f"{label} is {mean:.6g} over {estimate.paths:,} paths, not {expected:.6g} +- {allowed:.2g}")
    return found
