"""Heston's call from its characteristic function. This needs complex numbers, which the payoff language lacks."""

import math
from typing import Any

import numpy as np

from .heston import Heston

_MOST_PANELS = 200_000


def heston_call(model: Heston, forward: float, strike: float, maturity: float) -> float:
    """Undiscounted, by Lewis's integral, on Gauss-Legendre panels until what is left is below rounding."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    moneyness = math.log(forward / strike)
    total = 0.0
    left = 0.0
    width = 0.5
    for _ in range(_MOST_PANELS):
        u = left + width * (nodes + 1) / 2
        exponent = 1j * u * moneyness + _log_characteristic(model, u, maturity)
        total += width / 2 * float(weights @ (np.exp(exponent).real / (u**2 + 0.25)))
        left += width
        if math.exp(exponent[-1].real) < 1e-15 * left:
            return forward - math.sqrt(forward * strike) * total / math.pi
        # A panel is short against its distance from the poles, and against the integrand's turning and decay.
        width = min(left, 8 * width / float(abs(exponent[-1] - exponent[0])))
    raise ValueError("Heston's integral does not converge: the variance up to this maturity is too near 0")


def _log_characteristic(model: Heston, u: Any, maturity: float) -> Any:
    """Of log(spot / forward), at u - i / 2, in the form whose logarithm stays on one branch."""
    square = u**2 + 0.25
    pull = model.kappa - model.rho * model.xi * (0.5 + 1j * u)
    root = np.sqrt(pull**2 + model.xi**2 * square)
    limit = -square / (pull + root)  # (pull - root) / xi**2, with no cancellation at a small xi
    settled = -np.expm1(-root * maturity)
    excess = model.xi**2 * limit * settled / (2 * root)
    # NumPy's complex log1p loses its accuracy near 0.
    logarithm = np.log1p(2 * excess.real + abs(excess) ** 2) / 2 + 1j * np.angle(1 + excess)
    from_theta = model.kappa * model.theta * (limit * maturity - 2 * logarithm / model.xi**2)
    return from_theta - model.v0 * square * settled / (2 * root * (1 + excess))
