"""Writes nablajit/ir/maths/coefficients.py:  python scripts/fit_coefficients.py

Each polynomial is the shortest Chebyshev interpolant whose error is within a stated share of the
type's rounding unit. The share is larger where the polynomial is only a small term of the result.
"""

import functools
from pathlib import Path

import mpmath as mp

mp.mp.dps = 60
BITS = {"F32": 24, "F64": 53}


def over_square(function):
    """function(sqrt(z)), kept off the removable singularity at 0."""
    return lambda z: function(mp.sqrt(max(z, mp.mpf(10) ** -30)))


def exp_tail(r):
    return (mp.exp(r) - 1 - r) / r**2 if abs(r) > 1e-20 else mp.mpf(0.5)


def scaled_erfc(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


@functools.cache
def quantile_ratio(w):
    """x / (2p - 1) for the normal quantile x of p, where w = -log(4p(1 - p))."""
    w = max(w, mp.mpf(10) ** -30)
    spread = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log(2 * (1 + spread))
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) - log_tail, mp.sqrt(2 * w)) / spread


# name: (what it approximates, function, interval, tolerance in rounding units)
FITS = {
    "EXP": ("(exp(r) - 1 - r) / r**2", exp_tail, (-0.35, 0.35), 2),
    "LOG": (
        "(2 atanh(s) / s - 2) / z, z = s**2",
        over_square(lambda s: (2 * mp.atanh(s) / s - 2) / s**2),
        (0, 0.0295),
        4,
    ),
    "SIN": ("(sin(r) / r - 1) / z, z = r**2", over_square(lambda r: (mp.sin(r) / r - 1) / r**2), (0, 0.63), 0.5),
    "COS": ("(cos(r) - 1) / z, z = r**2", over_square(lambda r: (mp.cos(r) - 1) / r**2), (0, 0.63), 0.5),
    "SIN_PI": ("sin(pi f) / f, z = f**2", over_square(lambda f: mp.sinpi(f) / f), (0, 0.25), 6),
    "COS_PI": ("cos(pi f), z = f**2", over_square(mp.cospi), (0, 0.25), 1),
    "ATAN": ("(atan(x) / x - 1) / z, z = x**2", over_square(lambda x: (mp.atan(x) / x - 1) / x**2), (0, 1), 0.5),
    "ERF": ("erf(x) / x, z = x**2", over_square(lambda x: mp.erf(x) / x), (0, 1), 0.5),
    "ERFC": ("(1 + 2x) exp(x**2) erfc(x), t = (x - 4) / (x + 4)", scaled_erfc, (-1, 0.75), 0.5),
    "QUANTILE_CENTRE": ("x / (2p - 1), t = w - 3", lambda t: quantile_ratio(t + 3), (-3, 3), 1),
    "QUANTILE_SHOULDER": ("x / (2p - 1), t = sqrt(w) - 3.5", lambda t: quantile_ratio((t + 3.5) ** 2), (-1.06, 1), 2),
    "QUANTILE_TAIL": (
        "x / (2p - 1) / sqrt(w), t = log(w) - 4.8",
        lambda t: quantile_ratio(mp.exp(t + mp.mpf(4.8))) / mp.exp((t + mp.mpf(4.8)) / 2),
        (-1.8, 1.82),
        1,
    ),
}

# name: (what it is, the number, the bits in each leading part by type, how many leading parts)
SPLITS = {
    "LN_2": ("log(2)", mp.log(2), {"F32": 15, "F64": 41}, 1),
    "HALF_PI": ("pi / 2", mp.pi / 2, {"F32": 8, "F64": 23}, 4),
    "LOG2_E": ("1 / log(2)", 1 / mp.log(2), BITS, 1),
    "LOG10_E": ("1 / log(10)", 1 / mp.log(10), BITS, 1),
}


def fit(function, interval, tolerance):
    for terms in range(2, 40):
        coefficients, error = mp.chebyfit(function, interval, terms, error=True)
        if error < tolerance:
            return [float(coefficient) for coefficient in reversed(coefficients)]
    raise ArithmeticError("no polynomial is close enough")


def split(number, bits, leading):
    parts = []
    for _ in range(leading):
        with mp.workprec(bits):
            parts.append(float(+number))
        number -= parts[-1]
    return [*parts, float(number)]


def table(name, comment, rows):
    lines = [f"# {comment}", f"{name}: Table = {{"]
    for type_name, numbers in rows.items():
        lines.append(f"    {type_name}: (")
        lines += ["        " + " ".join(f"{x!r}," for x in numbers[i : i + 4]) for i in range(0, len(numbers), 4)]
        lines.append("    ),")
    return "\n".join([*lines, "}", ""])


def main():
    sections = [
        '"""Written by scripts/fit_coefficients.py. Polynomials start with their constant term."""\n',
        "from ..nodes import F32, F64, Type\n",
        "Table = dict[Type, tuple[float, ...]]\n",
        "# fmt: off",
    ]
    for name, (comment, function, interval, units) in FITS.items():
        rows = {type_name: fit(function, interval, units * mp.mpf(2) ** -bits) for type_name, bits in BITS.items()}
        sections.append(table(name, f"{comment}, on {list(interval)}", rows))
    for name, (comment, number, widths, leading) in SPLITS.items():
        rows = {type_name: split(number, bits, leading) for type_name, bits in widths.items()}
        sections.append(table(name, f"{comment}, as a sum of parts", rows))
    (Path(__file__).parents[1] / "nablajit/ir/maths/coefficients.py").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
