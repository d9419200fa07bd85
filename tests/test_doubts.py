import math

import numpy as np
import pytest
from random_term_sheets import bisected
from scipy.stats import norm
from support import CALL_VEGA, DIGITAL_DELTA, assert_greek, final

import nablajit as nabla

SHIFTS = np.linspace(-5, 5, 40)
HIDDEN = {
    "ratio": lambda x: (1 + x / abs(x)) / 2,
    "clamped ratio": lambda x: max(x, 0) / x,
    "nan": lambda x: 0.0 if math.isnan(np.sqrt(x)) else 1.0,
    "knot": lambda x: np.interp(x, [-100, 0, 0, 900], [0, 0, 1, 1]),
    "spread": lambda x: (max(x + 1e-6, 0) - max(x - 1e-6, 0)) / 2e-6,
    "tanh": lambda x: math.tanh(1e9 * x),
    "array ratio": lambda x: ((x + SHIFTS) / np.abs(x + SHIFTS)).sum(),
    "reversed ratio": lambda x: (x - 1) / abs(1 - x),
    "spread by if": lambda x: ((x + 1e-6 if x > -1e-6 else 0) - (x - 1e-6 if x > 1e-6 else 0)) / 2e-6,
    "decay": lambda x: math.exp(-1e9 * max(x, 0)),
    "pole": lambda x: math.atan(1 / x),
}
# Its slope is all rounding errors, which a few paths carry.
ALSO_WARNS = {"array ratio": pytest.mark.filterwarnings("ignore:The error bars")}


@pytest.mark.parametrize("spelling", [pytest.param(each, marks=ALSO_WARNS.get(each, ())) for each in HIDDEN])
def test_a_hidden_digital_names_its_line(spelling):
    step = HIDDEN[spelling]
    with pytest.warns(nabla.NablaWarning, match=f'(?s)may jump here.*"{spelling}": lambda'):
        nabla.jit(lambda spot: step(final(spot) - 100))(100, paths=100_000)


def test_a_wide_spread_is_no_cause():
    spread = nabla.jit(lambda spot, width: min(max(final(spot) - 100 + width / 2, 0), width) / width)
    assert_greek(spread(100, 1), "spot", DIGITAL_DELTA)


@pytest.mark.parametrize("level", [0.001, 0.01])
def test_a_boundary_beside_a_singular_density(level):
    payoff = nabla.jit(lambda level: 1.0 if nabla.normal() ** 2 > level else 0.0)
    assert_greek(payoff(level), "level", -norm.pdf(level**0.5) / level**0.5)


def test_an_option_that_no_path_pays():
    call = nabla.jit(lambda spot, strike: max(final(spot) - strike, 0), paths=10_000)
    with pytest.warns(nabla.NablaWarning, match=r"(?s)No path crosses.*max\(final.*row 1 of"):
        call.sweep({"strike": [100, 260]}, 100)
    assert call(100, 1e9).value == 0


def test_a_schedule_of_integers_is_no_boundary():
    @nabla.jit
    def coupons(spot, dates):
        paid, j = 0.0, 0
        for i in range(8):
            spot = final(spot)
            if i == dates[j]:
                paid += spot
                if nabla.uniform() < 0.5:
                    return paid
                j += 1
        return paid

    assert_greek(coupons(1, np.array([3, 7]), paths=50_000), "spot", 1.5)


@pytest.mark.parametrize(
    "test", [lambda dividend: dividend != 0, lambda dividend: dividend > 0, lambda dividend: abs(dividend) > 1e-4]
)
@pytest.mark.slow
def test_a_special_case_at_the_input(test):
    call = nabla.jit(lambda dividend: 1.0 * (final(100) * (math.exp(-dividend) if test(dividend) else 1) > 100))
    with pytest.warns(nabla.NablaWarning, match="Greeks by `dividend` are wrong"):
        call(0, paths=10_000)
    assert_greek(call(1e-3), "dividend", -100 * DIGITAL_DELTA)


def by_warm_newton(variance):
    vol = 0.2
    while abs(vol**2 - variance) > 1e-12:
        vol -= (vol**2 - variance) / (2 * vol)
    return vol


@pytest.mark.parametrize("root", [bisected, by_warm_newton])
@pytest.mark.slow
def test_a_root_found_by_a_loop(root):
    def mended(variance):
        vol = nabla.stop_gradient(root(variance))
        vol -= (vol**2 - variance) / (2 * vol)
        return max(final(100, vol) - 100, 0)

    with pytest.warns(nabla.NablaWarning, match=r"(?s)`variance` are wrong.*\*\*2.*Newton"):
        nabla.jit(lambda variance: max(final(100, root(variance)) - 100, 0))(0.04, paths=1000)
    assert_greek(nabla.jit(mended)(0.04), "variance", CALL_VEGA / 0.4)


def test_a_bisection_on_the_path():
    with pytest.warns(nabla.NablaWarning) as caught:
        nabla.jit(lambda variance: bisected(final(variance)))(0.04, paths=2000)
    assert any("`variance` are wrong" in str(each.message) for each in caught)


def test_a_count_of_steps_is_no_cause():
    @nabla.jit(paths=20_000)
    def forward(spot, maturity):
        steps = int(maturity * 252)
        for _ in range(steps):
            spot = final(spot, 0.2 * math.sqrt(maturity / steps))
        return spot

    assert_greek(forward(100, 1), "spot", 1)


def stepped(steps, size="dt", result="max(spot - 100, 0)"):
    return nabla.jit(
        f"""def f(spot, vol, maturity, yearly=252.0):
    dt, t, n = 1 / yearly, 0.0, int(maturity * yearly)
    {steps}:
        step = {size}
        spot *= 1 + vol * math.sqrt(step) * nabla.normal()
        t += step
    return math.exp(-0.03 * maturity) * {result}""",
        paths=2000,
    )


@pytest.mark.parametrize(
    "steps",
    [
        "for _ in range(n)",
        "for _ in np.arange(0, maturity, dt)",
        "while t < maturity",
        "while t < maturity and spot > 1",
    ],
)
def test_a_theta_that_has_only_its_discounting_warns(steps):
    with pytest.warns(
        nabla.NablaWarning, match=r"by `maturity` hold this number of steps fixed(?s:.*)maturity"
    ) as caught:
        stepped(steps)(100.0, 0.2, 0.51)
    assert len(caught) == 1
    assert stepped(steps)(100.0, 0.2, 0.51, greeks=["spot", "vol"]).greeks["vol"] > 0


@pytest.mark.parametrize(
    ("steps", "size"), [("for _ in range(n)", "maturity / n"), ("while t < maturity", "min(dt, maturity - t)")]
)
def test_steps_that_stretch_do_not_warn(steps, size):
    assert stepped(steps, size)(100.0, 0.2, 0.51, paths=20_000).greeks["maturity"] == pytest.approx(5.4, rel=0.4)
    assert stepped(steps, size, "spot")(100.0, 0.2, 0.51).value == pytest.approx(98.5, abs=1.5)
