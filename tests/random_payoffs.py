"""Writes random payoffs from the whole language. To check many:  python tests/random_payoffs.py FIRST LAST [TARGET]"""

import dataclasses
import math
import random
import sys
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
from support import along, assert_close, assert_matches_python, flat, moved, random_direction, scalar_greeks

import nablajit as nabla


@dataclasses.dataclass
class Market:
    rate: float
    vols: np.ndarray
    name: str = "unused"

    @property
    def level(self):
        return self.rate + self.vols[0]

    def discount(self, time):
        return np.exp(-self.rate * abs(time))


class Pair(NamedTuple):
    low: float
    high: float


def first_above(values, level):
    for position, value in enumerate(values):
        if value > level:
            return position, value
    return -1, level * 0.5


def walk(start, step=0.3, *, limit=4):
    for _ in range(limit):
        start += step * nabla.normal()
        if start < -0.7:
            break
    else:
        return start * 0.9
    return -start


def scale_in_place(values, factor):
    values *= factor
    values[0] += 0.1


INPUTS = {
    "p": 0.7183,
    "q": -0.4142,
    "n": 3,
    "w": np.array([0.3137, -0.5711, 0.8329, 0.1973, -0.2351]),
    "grid": np.array([[0.9109, 0.1327, -0.3761], [0.2903, 1.2743, 0.4177], [-0.1789, 0.5381, 1.6619]]),
    "market": Market(0.0731, np.array([0.21, 0.34, 0.47])),
    "terms": {"cap": 1.377, "floor": -0.613},
}

# In a template: R a real, B a condition, I an integer, A an array of 3, L a long array, C a constant, N a trip count.
REALS = """
({R} + {R})
({R} - {R})
({R} * {R})
({R} / (1.5 + {R} ** 2))
(-{R})
({R} * {I})
abs({R} + {C})
max({R}, {R} + {C})
min({R}, {C}, {R} + {C})
({R} if {B} else {R})
({B} * {R})
float({I})
math.sin({R})
math.cos({R})
math.exp(-abs({R} + {C}))
math.log(1.1 + {R} ** 2)
math.atan({R})
math.sqrt(0.2 + {R} ** 2)
math.erf({R})
math.hypot({R}, {C})
(1.2 + math.sin({R})) ** math.cos({R})
nabla.sigmoid({R})
nabla.norm_cdf({R})
nabla.softplus({R})
nabla.norm_ppf(nabla.uniform()) * 0.5
(({R} + {C}) % 0.77)
(({R} + {C}) // 0.61)
nabla.normal()
nabla.uniform()
({R} * nabla.normal())
{A}[{I} % 3]
{A}[-1]
w[{I} % len(w)]
w[-1 - {I} % 2]
grid[{I} % 3, {I} % 3]
grid[1][{I} % 3]
{L}[{I} % 20]
np.sum({A})
{A}.mean()
np.prod({A})
np.max({A})
min({A})
np.dot({A}, {A})
({A} @ {A})
{L}.mean()
np.sum(w[{I} % 3 :])
np.sum({L}[: {I} % 7])
np.max(long[{I} % 5 :: 3])
np.var({A})
np.sort({L})[{I} % 20]
np.interp({R}, [-1.03, 0.11, 1.27], {A})
nabla.interp2({R}, {R}, (-0.9, 0.1, 1.3), [-1.1, 0.2, 0.8], grid)
sum(e * {R} for e in {A})
sum(u * v for u, v in zip(w, {A}) if u + v > {C})
max(e - {R} for e in reversed(w))
sum(k * e for k, e in enumerate(items)) * 0.1
items[-1]
items[{I} % len(items)]
slots[{I} % 3]
slots[1]
first_above({A}, {R} + {C})[1]
walk({R})
walk({R}, limit={N}, step={R})
(lambda t, s=2: t * x / s)({R})
market.discount({R})
market.level
terms['cap']
Pair({R}, {R}).high
pair.low
({R}, {R}, {C})[{I} % 3]
book['cash']
sorted([({R}, x), ({R} + {C}, y)])[0][1]
sum(t * v for t, v in flows) * 0.1
rows[-1][{I} % 3]
({R} if seen is None else seen)
inner({R})
""".strip().splitlines()
CONDITIONS = """
({R} > {R} + {C})
({R} <= {C})
(-0.513 < {R} < 0.917)
({B} and {B})
({B} or {B})
(not {B})
({I} % 2 == 0)
({I} < {I})
(nabla.uniform() < 0.4)
any(e > {C} for e in {A})
bool(np.all({A} < {C} + 1))
({I} in (1, 3))
all(nabla.normal() > -1 for _ in range({N}))
""".strip().splitlines()
INTEGERS = """
({I} + {I})
({I} - {I})
({I} * 2)
({I} // 2)
({I} % 3)
(-{I})
int({B})
len(items)
min({I}, 4)
int(3 * math.sin({R}) + {C})
math.floor(2 * math.sin({R}) + {C})
nabla.poisson(1.3)
first_above(w, {R} + {C})[0]
int(np.searchsorted([-0.47, 0.03, 0.59], {R}))
int(np.sum({A} > {C}))
""".strip().splitlines()
ARRAYS = """
({A} + {A})
({A} * {R})
({R} - {A})
np.tanh({A})
np.maximum({A}, {C})
np.clip({A}, -0.613, 0.811)
np.where({A} > {C}, {A}, {R})
nabla.normal(3)
np.array([{R}, {R}, {C}])
(grid @ {A})
({A} @ grid)
np.cumsum({A})
np.cumprod({A})
np.sort({A})
{A}[::-1].copy()
np.diff({L}[2:6])
np.full(3, {R} + 0.0)
np.linspace({R}, {R}, 3)
(np.arange(3) * {C})
np.array([e * {R} for e in {A}])
(grid * {A}).sum(axis=1)
np.linalg.cholesky(grid @ grid.T)[2].copy()
(market.vols * 1)
(grid[{I} % 3] * 1)
np.array(slots, dtype=float)
""".strip().splitlines()
LONG_ARRAYS = ["({L} * {R})", "np.cos({L})", "(np.cumsum({L}) * 0.1)", "nabla.uniform(20)", "({L} + long[::-1])"]
STATEMENTS = """
x = math.tanh({R})
y = math.tanh({R})
z = math.sin({R})
x += 0.3 * math.sin({R})
y *= math.cos({R})
x, y = y, math.tanh({R})
z = max(z, math.sin({R}))
i = {I} % 5
j += {B}
j = {I} % 4 - 1
z = 0
a = np.tanh({A})
b = np.sin({A})
a[{I} % 3] = math.tanh({R})
b[1] *= math.cos({R})
a *= np.cos({A})
a[1:] = a[:-1]
b[:] = np.tanh({A})
scale_in_place(a, math.cos({R}))
long[{I} % 20] += math.sin({R})
long[:] = np.sin({L})
view[0] = math.tanh({R})
a[a > {C}] = math.sin({R})
w[{I} % 5] = math.tanh({R})
items.append(math.tanh({R}))
slots[{I} % 3] = math.tanh({R})
slots[0] += math.sin({R})
seen = math.sin({R})
book['cash'] += math.sin({R})
pair = Pair(math.tanh({R}), pair.low)
x, y, z = np.tanh({A})
assert x > -50
flows.append((math.sin({R}), y))
rows.append(np.tanh({A}))
""".strip().splitlines()
LOOPS = [
    "for k{D} in range({N}):",
    "for i in range({N}, -1, -2):",
    "for z in w:",
    "for j, y in enumerate(market.vols):",
    "for x in (0.25, p):",
]
RESULTS = [
    "{R} + x * y + z",
    "x + a.sum() + long[3] + {R}",
    "(x + {R}, y * z + b[0])",
    "a * x + {A}",
    "dict(one=y + {R}, two=b)",
]
OPENING = """def payoff(p, q, n: int, w, grid, market, terms):
    x, y, z, i, j, seen = p, q * nabla.normal(), 0, 1, 0, None
    a, b, long = market.vols * p, np.ones(3), np.linspace(q, p, 20)
    view, items, slots, book, pair = long[4:9], [p], [0, q, p], dict(cash=0), Pair(p, q)
    flows, rows = [(p, q)], [a * q]
    def inner(t):
        return t * y if t > 0.123 else z
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.result = self.random.choice(RESULTS)

    def fill(self, template, depth):
        writer = self

        class Holes(dict):
            def __missing__(self, kind):
                return writer.expression(kind, depth)

        return template.format_map(Holes())

    def expression(self, kind, depth):
        choice = self.random.choice
        if kind == "C":
            return f"({self.random.uniform(-1, 1):.5f})"
        if kind == "N":
            return choice(["n", "n", "2", "5", "0", "i % 3", "j % 4", "n + 2"])
        templates, leaves = {
            "R": (REALS, ["x", "y", "z", "p", "q"]),
            "B": (CONDITIONS, ["(x > 0.1173)", "(y < 0.2931)", "(nabla.uniform() < 0.5)"]),
            "I": (INTEGERS, ["i", "j", "n", "2"]),
            "A": (ARRAYS, ["a", "b"]),
            "L": (LONG_ARRAYS, ["long"]),
        }[kind]
        return choice(leaves) if depth <= 0 or self.random.random() < 0.25 else self.fill(choice(templates), depth - 1)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3) + (depth == 0)):
            lines += self.statement(depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        roll, choice = self.random.random(), self.random.choice
        if depth < 3 and roll < 0.17:
            lines = [self.fill("if {B}:", 1), *self.block(depth + 1, in_loop)]
            return [*lines, "else:", *self.block(depth + 1, in_loop)] if roll < 0.08 else lines
        if depth < 3 and roll < 0.34:
            return [self.fill(choice(LOOPS).replace("{D}", str(depth)), 1), *self.block(depth + 1, True)]
        if depth < 3 and roll < 0.40:
            head = [f"t{depth} = 0", self.fill(f"while t{depth} < 4 and {{B}}:", 1), f"    t{depth} += 1"]
            return [*head, *self.block(depth + 1, True)]
        if roll < 0.52 and (in_loop or roll < 0.43):
            leave = choice(["break", "continue", "return"]) if in_loop else "return"
            return [
                self.fill("if {B}:", 1),
                "    " + (self.fill(f"return {self.result}", 1) if leave == "return" else leave),
            ]
        return [self.fill(choice(STATEMENTS), 2)]

    def source(self):
        return OPENING + "\n".join([*self.block(0, False), self.fill(f"    return {self.result}", 1)]) + "\n"


def random_payoff(seed):
    return nabla.jit(Writer(seed).source())


def check_strict_fp32_with_checkpoints(seed, target):
    """Neither the target nor checkpoints may change a path's value, or its Greeks beyond the order of a sum."""
    settings = dict(INPUTS, paths=37, seed=seed, precision="fp32", strict=True, mode="adjoint", pathwise=True)
    expected = random_payoff(seed)(**settings, target="cpu")
    with mock.patch("nablajit.runtime.compiling.build.Build.tape_bytes", lambda build: build.profile.store_budget + 1):
        found = random_payoff(seed)(**settings, target=target)
    direction = random_direction(scalar_greeks(expected), np.random.default_rng(seed))
    for pick, tolerance in ((lambda each: each.value, 1e-14), (lambda each: along(each.greeks, direction), 1e-5)):
        np.testing.assert_allclose(flat(found, pick), flat(expected, pick), rtol=tolerance, atol=tolerance)


def check_jumps(seed, target, paths=200_000):
    """The Greeks in a random direction, jumps included, against a bump on four times as many other paths."""
    payoff = random_payoff(seed).options(target=target)
    result = payoff(**INPUTS, paths=paths)
    direction = random_direction(scalar_greeks(result), np.random.default_rng(seed))
    found, errors = (
        flat(result, lambda each: along(getattr(each, field), towards) + np.zeros(np.shape(each.value)))
        for field, towards in (("greeks", direction), ("greeks_stderr", magnitudes(direction)))
    )
    up, down = (
        flat(payoff.sample(**moved(INPUTS, direction, step), paths=4 * paths, seed=1), np.transpose)
        for step in (0.003, -0.003)
    )
    slopes = (up - down).reshape(-1, 4 * paths) / 0.006
    assert_close(found, np.hypot(errors, slopes.std(axis=1) / math.sqrt(4 * paths)), slopes.mean(axis=1))


def magnitudes(direction):
    if isinstance(direction, dict):
        return {name: magnitudes(part) for name, part in direction.items()}
    return None if direction is None else abs(direction)


def check(seed, target):
    try:
        assert_matches_python(random_payoff(seed), INPUTS, paths=5, seed=seed, target=target)
        if target != "cpu":
            check_strict_fp32_with_checkpoints(seed, target)
    except BaseException as error:
        error.add_note(Writer(seed).source())
        raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    failed = 0
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(number, sys.argv[3] if sys.argv[3:] else "cpu-jit")
        except Exception as problem:
            failed += 1
            print(f"seed {number}: {type(problem).__name__}: {problem}", flush=True)
    sys.exit(f"{failed} failed" if failed else 0)
