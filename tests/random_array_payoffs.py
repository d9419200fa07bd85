"""Random payoffs on arrays too long to unroll, for fusion, tables, blocked products and shared reverse passes.

python tests/random_array_payoffs.py FIRST LAST [TARGET [PRECISION]]
"""

import random
import sys
import warnings

import numpy as np
from support import assert_matches_python

import nablajit as nabla

STATEMENTS = (
    "{v} = np.tanh({v} * {s} + {w})",
    "{v} = {v} * 0.5 + np.exp(-x * {t} * grid) * {w} / 2",
    "{v} = np.sin(matrix @ {w}) / 2 + 0.1 * {v}",
    "{v} = np.tanh({w} @ matrix + {s})",
    "{v} = {v} / 2 + (wide.T @ np.tanh(wide @ {w})) / 9",
    "{v} = np.cos(matrix @ nabla.normal(len(grid)) * y) * {w}",
    "{v} = np.cumsum({w}) / 30 + {v}[::-1] / 2",
    "{v}[1:] = {w}[:-1] * 0.9",
    "{v} *= np.exp(0.1 * y * nabla.normal(len(grid)))",
    "{v}[step % 5] = np.sin({s})",
    "{v} = np.where(grid > {t}, {w}, {v} * 0.3)",
    "plan = np.sqrt(plan * plan + x * grid) / 2",
    "plan[step] = math.cos(y * {t})",
    "clock = clock * 0.9 + math.exp(-y * {t}) / (1 + curve[step])",
    "{v} = {v} + np.sin(plan * clock) * 0.1",
    "{r} = math.tanh({r} + np.dot({v}, {w}) / 20)",
    "{r} = {r} / 2 + np.interp({t}, grid, curve) * nabla.normal()",
    "{r} = math.sin({r} + np.interp({s}, grid - 0.5, curve))",
    "{r} = {r} / 2 + np.interp({s}, grid - 0.5, plan)",
    "{r} = ({v} * curve).max() / 3 + {r} / 3",
    "for i in range(len(grid)):\n    total = 0.0\n    for j in range(i + 1):\n        total += {k}[i - j] * {w}[j]\n"
    "    {r} = math.sin({r} + total / 9)",
    "for i in range(step, len(grid), 3):\n    {r} += {v}[i] / (3 + {w}[len(grid) - 1 - i] ** 2) / 9",
    "kept[step] = {s}",
)
GUARDS = ("", "", "", "", "if step % 2:", "if nabla.uniform() < 0.6:")
RESULTS = (
    "p + q + clock + np.dot(a, b) / 9 + kept.sum()",
    "p * np.sum(np.sin(a + plan))",
    "np.sin(p * grid + x)",
    "np.sin(kept[:, None] + grid)",
    "{'first': np.tanh(q - curve), 'second': p * clock}",
)


def random_source(seed):
    choose = random.Random(seed).choice
    lines = []
    for _ in range(choose(range(3, 8))):
        text = choose(STATEMENTS).format(
            v=choose("ab"),
            w=choose(["a", "b", "a", "b", "plan", "curve"]),
            k=choose(["curve", "plan"]),
            r=choose("pq"),
            s=choose(["p", "q", "clock", "x"]),
            t=choose(["(step * 0.13)", "(clock * 0.2)"]),
        )
        guard = choose(GUARDS)
        lines += [guard] * bool(guard) + ["    " * bool(guard) + line for line in text.splitlines()]
    lines += choose([[], [], ["if nabla.uniform() < 0.2:", "    break"]])
    body = "\n".join(f"        {line}" for line in lines)
    return f"""import math
import numpy as np
import nablajit as nabla
def payoff(x, y, curve, matrix, wide, grid, steps):
    a, b = curve * nabla.normal(), nabla.normal(len(grid)) * x
    plan, kept = grid * y + 0.3, np.zeros(17)
    p, q, clock = x * nabla.normal(), y * nabla.normal(), y
    for step in range({choose(["steps", "steps", "3"])}):
{body}
    return {choose(RESULTS)}
"""


def random_case(seed):
    generator = np.random.default_rng(seed)
    size = int(generator.choice([17, 20, 23, 37]))
    inputs = {
        "x": 0.7,
        "y": 0.4,
        "curve": generator.uniform(0.2, 1, size),
        "matrix": generator.normal(size=(size, size)) / size**0.5,
        "wide": generator.normal(size=(19, size)) / 3,
        "grid": np.linspace(0.011, 1.07, size),
        "steps": int(generator.choice([1, 4, 17])),
    }
    greeks = [["x", "y"], ["x", "y", "curve", "matrix", "wide"], ["curve"]][generator.integers(3)]
    return nabla.jit(random_source(seed), greeks=greeks, pathwise=True), inputs


def check(seed, target="cpu-jit", precision="fp64"):
    """A CPU must match plain Python and its bumps. A GPU must match the CPU, in whole warps and in part of one."""
    payoff, inputs = random_case(seed)
    with warnings.catch_warnings(action="ignore", category=nabla.NablaWarning):
        if target == "cpu-jit":
            assert_matches_python(payoff, inputs, paths=3, modes=["auto"])
            return
        paths = 256 * 37 if target == "cuda" else 50
        found, expected = (
            payoff(**inputs, paths=paths, **options).to_frame()
            for options in ({"target": target, "precision": precision}, {})
        )
    tolerance = 1e-9 if precision == "fp64" else 2e-4
    slack = tolerance * np.maximum(abs(expected.value), 1) + (precision == "fp32") * expected.stderr
    assert (abs(found.value - expected.value) <= slack).all(), abs(found.value - expected.value).max()


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(seed, *sys.argv[3:])
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", flush=True)
