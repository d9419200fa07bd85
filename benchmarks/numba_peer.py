"""Four workloads as numba loops over paths, with their Greeks derived by hand, on NumPy's fastest generator.

A loop takes the constants that all paths share. It returns the payoffs' sum, then its derivative by each constant.
"""

import math
from functools import partial

import numba
import numpy as np
from variant import REALS, STEPS, Case, Estimate, Run, Variants
from workloads import CASES


def lognormal_constants(steps, spot, strike, vol, rate, maturity):
    return np.array([spot, strike, (rate - vol**2 / 2) * maturity / steps, vol * np.sqrt(maturity / steps)])


def heston_constants(spot, strike, rate, maturity, v0, kappa, theta, xi, rho):
    dt = maturity / STEPS
    root = np.sqrt(dt)
    along, across = xi * rho * root, xi * np.sqrt(1 - rho**2) * root
    return np.array([np.log(spot), strike, rate * dt, dt / 2, root, v0, kappa * theta * dt, kappa * dt, along, across])


def european(real, greeks):
    def loop(generator, paths, constants):
        spot, strike, drift, diffusion = constants
        total = by_log = by_strike = by_diffusion = 0.0
        for _ in range(paths):
            z = real(generator.standard_normal())
            s = spot * math.exp(drift + diffusion * z)
            paid = real(s > strike)  # a branch would be mispredicted on half the paths
            total += paid * (s - strike)
            if greeks:
                by_log += paid * s
                by_strike -= paid
                by_diffusion += paid * s * z
        return total, by_log / spot, by_strike, by_log, by_diffusion

    return loop


def asian(real, greeks):
    def loop(generator, paths, constants):
        spot, strike, drift, diffusion = constants
        total = by_spot = by_strike = by_drift = by_diffusion = 0.0
        for _ in range(paths):
            s = spot
            area = walk = area_by_drift = area_by_diffusion = real(0)
            for step in range(1, STEPS + 1):
                z = real(generator.standard_normal())
                s *= math.exp(drift + diffusion * z)
                area += s
                if greeks:
                    walk += z
                    area_by_drift += s * real(step)
                    area_by_diffusion += s * walk
            if area > strike * STEPS:
                total += area / STEPS - strike
                by_spot += area / STEPS / spot
                by_strike -= 1
                by_drift += area_by_drift / STEPS
                by_diffusion += area_by_diffusion / STEPS
        return total, by_spot, by_strike, by_drift, by_diffusion

    return loop


def barrier(real, greeks):
    def loop(generator, paths, constants):
        spot, strike, drift, diffusion = constants
        total = by_spot = by_strike = by_drift = by_diffusion = 0.0
        for _ in range(paths):
            s, alive = spot, real(1)
            walk = log_by_log = log_by_drift = log_by_diffusion = real(0)  # derivatives of log(alive)
            for step in range(1, STEPS + 1):
                z = real(generator.standard_normal())
                s *= math.exp(drift + diffusion * z)
                above = real(1) / (real(1) + math.exp(real(70) - s))
                alive *= above
                if greeks:
                    slope = (real(1) - above) * s
                    walk += z
                    log_by_log += slope
                    log_by_drift += slope * real(step)
                    log_by_diffusion += slope * walk
            if s < strike:
                through_put, through_alive = -s * (1 - alive), (s - strike) * alive
                total += (strike - s) * (1 - alive)
                by_spot += (through_put + through_alive * log_by_log) / spot
                by_strike += 1 - alive
                by_drift += through_put * STEPS + through_alive * log_by_drift
                by_diffusion += through_put * walk + through_alive * log_by_diffusion
        return total, by_spot, by_strike, by_drift, by_diffusion

    return loop


def heston(real, greeks):
    """It stores the path and sweeps back, which is less work than five tangents."""

    def loop(generator, paths, constants):
        start, strike, growth, half_dt, root_dt, v0, pull, decay, along, across = constants
        sums, tape = np.zeros(11), np.empty((STEPS, 3), real)
        for _ in range(paths):
            x, v = start, v0
            for step in range(STEPS):
                z1, z2 = real(generator.standard_normal()), real(generator.standard_normal())
                variance = max(v, real(0))
                root = math.sqrt(variance)
                if greeks:
                    tape[step, 0], tape[step, 1], tape[step, 2] = root, z1, z2
                x += growth - half_dt * variance + root_dt * root * z1
                v += pull - decay * variance + root * (along * z1 + across * z2)
            s = math.exp(x)
            sums[0] += max(s - strike, 0)
            if greeks and s > strike:
                by_v = by_half_dt = by_root_dt = by_pull = by_decay = by_along = by_across = real(0)
                for step in range(STEPS - 1, -1, -1):
                    root, z1, z2 = tape[step, 0], tape[step, 1], tape[step, 2]
                    by_half_dt -= root * root
                    by_root_dt += root * z1
                    by_pull += by_v
                    by_decay -= by_v * root * root
                    by_along += by_v * root * z1
                    by_across += by_v * root * z2
                    if root > 0:
                        slope = real(0.5) / root
                        by_v += by_v * (slope * (along * z1 + across * z2) - decay) + slope * root_dt * z1 - half_dt
                sums[1] += s
                sums[2] -= 1
                sums[3] += s * STEPS
                for place, by in enumerate((by_half_dt, by_root_dt, by_v, by_pull, by_decay, by_along, by_across)):
                    sums[4 + place] += s * by
        return sums

    return loop


MODELS = {
    "european": (european, partial(lognormal_constants, 1)),
    "asian": (asian, partial(lognormal_constants, STEPS)),
    "barrier": (barrier, partial(lognormal_constants, STEPS)),
    "heston": (heston, heston_constants),
}


def build(case: Case) -> Run:
    (model, constants), inputs, real = MODELS[case.workload], CASES[case.workload][1], REALS[case.precision]
    loop = numba.njit(model(real, case.greeks), fastmath=True, error_model="numpy")

    def run(paths: int) -> Estimate:
        shared = constants(**inputs)
        sums = np.array(loop(np.random.Generator(np.random.SFC64(42)), paths, tuple(shared.astype(real)))) / paths

        def price(at):
            """Exact to first order, so a complex step through it is the chain rule back to the inputs."""
            return np.exp(-at["rate"] * at["maturity"]) * (sums[0] + sums[1:] @ (constants(**at) - shared))

        names = inputs if case.greeks else ()
        greeks = {name: float(price(inputs | {name: inputs[name] + 1e-20j}).imag * 1e20) for name in names}
        return Estimate(paths, {"price": float(price(inputs)), **greeks})

    run(1)
    return run


def variants(case: Case) -> Variants:
    require(case.device)
    return {"a loop over paths": partial(build, case)} if case.workload in MODELS else {}


def require(side: str) -> None:
    """It also loads the compiler, which is no part of a workload's time to compile."""
    numba.njit(lambda: 0)()
