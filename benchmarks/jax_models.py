"""The workloads in JAX. Each returns the mean over one batch of paths, which lie along the last axis."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from variant import STEPS
from workloads import CASES

BASKET_STEPS, LIBOR_STEPS = 12, 40


@dataclass(frozen=True)
class Batch:
    key: jax.Array
    paths: int
    real: type
    gpu: bool
    draws: str = "early"  # all before the scan, or "late", inside it
    checkpoint: bool = False
    drift: str = "cumsum"  # how the LIBOR model sums over its rates

    def walk(self, step, start, factors=1, steps=STEPS):
        """Run `step(state, index, normals)` from `start`, which is the same on every path."""
        start = tuple(jnp.asarray(x, self.real)[..., None] + jnp.zeros(self.paths, self.real) for x in start)
        shape, early = (factors, self.paths), self.draws == "early"
        source = jax.random.normal(self.key, (steps, *shape), self.real) if early else jax.random.split(self.key, steps)
        step = jax.checkpoint(step) if self.checkpoint else step

        def body(state, row):
            index, drawn = row
            return step(state, index, drawn if early else jax.random.normal(drawn, shape, self.real)), None

        # Unrolling lets a GPU keep a small state in registers between steps.
        unroll = 4 if self.gpu and steps == STEPS else 1
        return jax.lax.scan(body, start, (jnp.arange(steps), source), unroll=unroll)[0]


def product(left, right):
    """By default a GPU would round fp32 factors to 10 bits."""
    return jnp.matmul(left, right, precision="highest")


def european(batch, spot, strike, vol, rate, maturity):
    z = jax.random.normal(batch.key, (batch.paths,), batch.real)
    s = spot * jnp.exp((rate - vol * vol / 2) * maturity + vol * jnp.sqrt(maturity) * z)
    return jnp.exp(-rate * maturity) * jnp.maximum(s - strike, 0).mean()


def asian(batch, spot, strike, vol, rate, maturity):
    drift, diffusion = (rate - vol * vol / 2) * maturity / STEPS, vol * jnp.sqrt(maturity / STEPS)

    def step(state, _, z):
        s = state[0] * jnp.exp(drift + diffusion * z[0])
        return s, state[1] + s

    _, total = batch.walk(step, (spot, 0))
    return jnp.exp(-rate * maturity) * jnp.maximum(total / STEPS - strike, 0).mean()


def barrier(batch, spot, strike, vol, rate, maturity):
    drift, diffusion = (rate - vol * vol / 2) * maturity / STEPS, vol * jnp.sqrt(maturity / STEPS)

    def step(state, _, z):
        s = state[0] * jnp.exp(drift + diffusion * z[0])
        return s, state[1] * jax.nn.sigmoid(s - 70)

    s, alive = batch.walk(step, (spot, 1))
    return jnp.exp(-rate * maturity) * (jnp.maximum(strike - s, 0) * (1 - alive)).mean()


def heston(batch, spot, strike, rate, maturity, v0, kappa, theta, xi, rho):
    dt = maturity / STEPS

    def step(state, _, z):
        x, v = state
        variance = jnp.maximum(v, 0)
        root = jnp.where(v > 0, jnp.sqrt(jnp.where(v > 0, v, 1) * dt), 0)
        w = rho * z[0] + jnp.sqrt(1 - rho * rho) * z[1]
        return x + (rate - variance / 2) * dt + root * z[0], v + kappa * (theta - variance) * dt + xi * root * w

    x, _ = batch.walk(step, (jnp.log(spot), v0), factors=2)
    return jnp.exp(-rate * maturity) * jnp.maximum(jnp.exp(x) - strike, 0).mean()


def localvol(batch, spot, strike, rate, maturity, surface):
    (times, spots), dt, low = surface.shape, maturity / STEPS, float(np.log(100) - 1)

    def step(state, index, z):
        row, y = surface[index * times // STEPS], jnp.clip((state[0] - low) * (spots - 1) / 2, 0, spots - 1.001)
        if batch.gpu:  # a gather's adjoint is a contended scatter there; hat functions avoid it
            vol = (jnp.maximum(1 - abs(y[:, None] - jnp.arange(spots, dtype=batch.real)), 0) * row).sum(1)
        else:
            cell = y.astype(jnp.int32)
            vol = row[cell] + (y - cell) * (row[cell + 1] - row[cell])
        return (state[0] + (rate - vol * vol / 2) * dt + vol * jnp.sqrt(dt) * z[0],)

    (x,) = batch.walk(step, (jnp.log(spot),))
    return jnp.exp(-rate * maturity) * jnp.maximum(jnp.exp(x) - strike, 0).mean()


def basket(batch, spots, vols, correlation, weights, strike, rate, maturity):
    dt = maturity / BASKET_STEPS
    drift = ((rate - vols * vols / 2) * dt)[:, None]
    factor = (vols * jnp.sqrt(dt))[:, None] * jnp.linalg.cholesky(correlation)

    def step(state, _, z):
        s = state[0] * jnp.exp(drift + product(factor, z))
        return s, state[1] + s.sum(0)

    _, total = batch.walk(step, (weights * spots, 0), factors=len(spots), steps=BASKET_STEPS)
    return jnp.exp(-rate * maturity) * jnp.maximum(total / BASKET_STEPS - strike, 0).mean()


def libor(batch, forwards, vols, accrual, strikes):
    tenors, count = CASES["libor"][1]["tenors"], len(forwards)
    lags = np.arange(count) - np.arange(LIBOR_STEPS)[:, None] - 1
    # A scan's shapes are fixed, so a rate that has reset stays, with no vol.
    table = jnp.where(lags >= 0, vols[np.maximum(lags, 0)], 0)

    def grown(rates, vol, drift, shock):
        return rates * jnp.exp(vol * (accrual * (drift - vol / 2) + shock))

    def step(state, index, z):
        rates, vol, shock = state[0], table[index][:, None], jnp.sqrt(accrual) * z[0]

        def one_rate(drift, row):
            drift += accrual * row[1] * row[0] / (1 + accrual * row[0])
            return drift, grown(*row, drift, shock)

        if batch.drift == "scan":
            return (jax.lax.scan(one_rate, jnp.zeros_like(shock), (rates, vol))[1],)
        terms = accrual * vol * rates / (1 + accrual * rates)
        drift = terms.cumsum(0) if batch.drift == "cumsum" else product(np.tri(count, dtype=batch.real), terms)
        return (grown(rates, vol, drift, shock),)

    (rates,) = batch.walk(step, (forwards,), steps=LIBOR_STEPS)
    logs = jnp.log1p(accrual * rates)
    # Products of discounts, as sums of logarithms: the derivative of `cumprod` is slow to compile and to run.
    bonds = jnp.exp(-logs[LIBOR_STEPS:].cumsum(0))
    swaps = 1 - bonds[tenors - 1] - strikes[:, None] * accrual * bonds.cumsum(0)[tenors - 1]
    return 100 * (jnp.maximum(swaps, 0).sum(0) * jnp.exp(-logs[:LIBOR_STEPS].sum(0))).mean()
