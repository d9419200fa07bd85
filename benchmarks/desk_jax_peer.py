"""JAX's Greeks of the desk's workloads, tuned by generator, batch size, checkpoints and mode."""

from functools import partial

import desk_jax_models
import jax
import jax.numpy as jnp
import numpy as np
from desk_workloads import CASES
from jax_peer import require
from variant import REALS, Case, Estimate, Run, Variants

jax.config.update("jax_default_matmul_precision", "highest")  # as ours are

BATCHES = {"cpu": (1 << 8, 1 << 11), "gpu": (1 << 16, 1 << 19)}
HEAVY = {
    "smile": 8,
    "phoenix": 2,
    "cva": 4,
    "index100": 4,
    "tranche": 4,
}  # their batches on a GPU are this much smaller
SCANS = ("phoenix", "cva", "smile", "hedge")
# What smoothing may change, as a share of the price, and of a Greek.
SMOOTHED = {"phoenix": (0.005, 0.2), "tranche": (0.005, 0.2)}


def build(case: Case, generator: str, size: int, style: str) -> Run:
    _, inputs, wanted = CASES[case.workload]
    model = getattr(desk_jax_models, case.workload.rstrip("0123456789"))
    fixed = {name: jnp.asarray(value, REALS[case.precision]) for name, value in inputs.items()}
    moved = {name: fixed.pop(name) for name in wanted}
    keep = jax.checkpoint if style == "checkpoint" else lambda step: step

    def batch(moved, fixed, number):
        def twice(moved):
            key = jax.random.fold_in(jax.random.key(42, impl=generator), number)
            return (model(key, size, keep, **moved, **fixed),) * 2

        greeks, price = (jax.jacfwd if style == "forward" else jax.jacrev)(twice, has_aux=True)(moved)
        return {"price": price, **greeks}

    def add_batch(moved, fixed, number, totals):
        return number + 1, jax.tree.map(jnp.add, totals, batch(moved, fixed, number))

    shapes = jax.eval_shape(batch, moved, fixed, np.uint32(0))
    start = jax.device_put((np.uint32(0), {name: np.zeros(each.shape) for name, each in shapes.items()}))
    compiled = jax.jit(add_batch).lower(moved, fixed, *start).compile()

    def run(paths: int) -> Estimate:
        # The totals stay on the device, so batches queue up without waiting for the host.
        state, batches = start, -(-paths // size)
        for _ in range(batches):
            state = compiled(moved, fixed, *state)
        means = {name: float(np.sum(np.asarray(total))) / batches for name, total in state[1].items()}
        shares = SMOOTHED.get(case.workload)
        biases = {name: shares[name != "price"] * abs(mean) for name, mean in means.items()} if shares else {}
        return Estimate(batches * size, means, biases=biases)

    return run


def variants(case: Case) -> Variants:
    require(case.device)
    if not case.greeks:
        return {}
    sizes = [size // (HEAVY.get(case.workload, 1) if case.device == "gpu" else 1) for size in BATCHES[case.device]]
    others = ["checkpoint"] if case.workload in SCANS else ["forward"] if case.workload == "rough" else []
    styles = [*others, "plain"]
    picks = [("philox4x32", size, style) for style in styles for size in sizes]
    picks.append(("threefry2x32", sizes[case.device == "gpu"], styles[0]))
    return {"{}, batches of {}, {}".format(*pick): partial(build, case, *pick) for pick in picks}
