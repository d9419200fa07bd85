"""Four workloads in Dr.Jit, on its LLVM or CUDA back end. Inputs are copied for each path, which avoids atomic adds.

Its loop is symbolic or unrolled. Unrolled is faster for Greeks on a CPU, but takes up to a minute to compile; on a GPU
the symbolic loop wins.
"""

from dataclasses import dataclass
from functools import partial
from types import ModuleType

import drjit as dr
from variant import STEPS, Case, Estimate, Run, Variants
from workloads import CASES


@dataclass(frozen=True)
class Batch:
    types: ModuleType
    real: type
    seed: object
    path: object
    unrolled: bool

    def normals(self, block) -> list:
        generator = self.types.Philox4x32(self.seed, self.path, self.types.UInt32(block))
        fp64 = self.real is self.types.Float64
        return list(generator.next_float64x2_normal() if fp64 else generator.next_float32x4_normal())

    def walk(self, step, state, constants, factors=1):
        """Run `step(state, constants, normals)` over STEPS steps, using every number of each Philox block."""
        per_block = 2 if self.real is self.types.Float64 else 4
        blocks, paths = STEPS * factors // per_block, dr.width(self.path)

        def body(block, state, constants):
            z = self.normals(block)
            for first in range(0, per_block, factors):
                state = step(state, constants, z[first:])
            return block + 1, state, constants

        state = tuple(x + dr.zeros(self.real, paths) for x in state)
        if not self.unrolled:
            start = (dr.zeros(self.types.UInt32, paths), state, constants)
            return dr.while_loop(start, lambda block, *_: block < blocks, body, mode="symbolic", max_iterations=blocks)[
                1
            ]
        for block in range(blocks):
            state = body(block, state, constants)[1]
        return state


def european(batch, spot, strike, vol, rate, maturity):
    """The mean of one path for each number of a Philox block."""
    drift, diffusion = (rate - vol * vol / 2) * maturity, vol * dr.sqrt(maturity)
    payoffs = [dr.maximum(spot * dr.exp(dr.fma(diffusion, z, drift)) - strike, 0) for z in batch.normals(0)]
    return dr.exp(-rate * maturity) * sum(payoffs) / len(payoffs)


def lognormal(vol, rate, maturity):
    return (rate - vol * vol / 2) * maturity / STEPS, vol * dr.sqrt(maturity / STEPS)


def asian(batch, spot, strike, vol, rate, maturity):
    def step(state, constants, z):
        s = state[0] * dr.exp(dr.fma(constants[1], z[0], constants[0]))
        return s, state[1] + s

    _, total = batch.walk(step, (spot, 0), lognormal(vol, rate, maturity))
    return dr.exp(-rate * maturity) * dr.maximum(total / STEPS - strike, 0)


def barrier(batch, spot, strike, vol, rate, maturity):
    def step(state, constants, z):
        s = state[0] * dr.exp(dr.fma(constants[1], z[0], constants[0]))
        return s, state[1] * dr.rcp(1 + dr.exp(70 - s))

    s, alive = batch.walk(step, (spot, 1), lognormal(vol, rate, maturity))
    return dr.exp(-rate * maturity) * dr.maximum(strike - s, 0) * (1 - alive)


def heston(batch, spot, strike, rate, maturity, v0, kappa, theta, xi, rho):
    def step(state, constants, z):
        (x, v), (dt, rate_dt, kappa_dt, level, along, across) = state, constants
        variance = dr.select(v > 0, v, 0)
        root = dr.select(v > 0, dr.sqrt(dr.select(v > 0, v, 1) * dt), 0)
        return (
            x + rate_dt - 0.5 * dt * variance + root * z[0],
            v + kappa_dt * (level - variance) + root * (along * z[0] + across * z[1]),
        )

    dt = maturity / STEPS
    constants = (dt, rate * dt, kappa * dt, theta, xi * rho, xi * dr.sqrt(1 - rho * rho))
    x, _ = batch.walk(step, (dr.log(spot), v0), constants, factors=2)
    return dr.exp(-rate * maturity) * dr.maximum(dr.exp(x) - strike, 0)


MODELS = {model.__name__: model for model in (european, asian, barrier, heston)}


def build(case: Case, unrolled: bool) -> Run:
    gpu = case.device == "gpu"
    types = dr.cuda.ad if gpu else dr.llvm.ad
    real = types.Float64 if case.precision == "fp64" else types.Float
    size = (1 << 22 if gpu else 1 << 14) * (16 if case.workload == "european" else 1)
    paths_per_lane = 1 if case.workload != "european" else 2 if case.precision == "fp64" else 4
    point = {name: dr.opaque(real, value) for name, value in CASES[case.workload][1].items()}

    def sums(seed, inputs):
        if case.greeks:
            inputs = {name: value + dr.zeros(real, size) for name, value in inputs.items()}
            dr.enable_grad(inputs)
        price = MODELS[case.workload](Batch(types, real, seed, dr.arange(types.UInt32, size), unrolled), **inputs)
        outputs = {"price": dr.detach(price)}
        if case.greeks:
            dr.backward(price)
            outputs |= {name: dr.grad(value) for name, value in inputs.items()}
        dr.eval(outputs)
        return {name: dr.sum(values) for name, values in outputs.items()}

    if not gpu:  # a batch there is so small that tracing it again would show
        sums = dr.freeze(sums)

    def run(paths: int) -> Estimate:
        count = -(-paths // (size * paths_per_lane))
        batches = [sums(dr.opaque(types.UInt64, 42 + number), point) for number in range(count)]
        means = {name: sum(batch[name][0] for batch in batches) / (count * size) for name in batches[0]}
        return Estimate(count * size * paths_per_lane, means)

    run(size)
    return run


def variants(case: Case) -> Variants:
    if case.workload not in MODELS:
        return {}
    forms = {"symbolic": partial(build, case, unrolled=False)}
    if case.device == "cpu" and case.workload != "european":
        forms["unrolled"] = partial(build, case, unrolled=True)
    return forms


def require(side: str) -> None:
    if side == "gpu" and not dr.has_backend(dr.JitBackend.CUDA):
        raise RuntimeError("its CUDA back end found no GPU")
    if side == "cpu" and not dr.has_backend(dr.JitBackend.LLVM):
        raise RuntimeError("its LLVM back end did not load: install libllvm19, or set DRJIT_LIBLLVM_PATH")
