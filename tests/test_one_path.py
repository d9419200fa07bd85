"""A pricer that treats its paths together, or works out its own error, when it is asked for only one."""

import re

import numpy as np
import pytest
from support import assert_matches_python

import nablajit as nabla

PAIR = "pair = np.concatenate([z[0], -z[0]])\n"
LOOP = """total = hits = 0
for _ in range(count):
  price = spot
  for _ in range(3):
    price *= math.exp(np.random.normal())
  total += price
  if price > 1:
    hits += 1
"""
WHILE = "total = done = 0\nwhile done < count:\n  total += math.exp(np.random.normal())\n  done += 1\n"
PROFILE = """profile = np.zeros(3)
for _ in range(count):
  price = spot
  for date in range(3):
    price *= math.exp(np.random.normal())
    profile[date] += max(price - 1, 0)
"""
VECTOR = "total = np.zeros(3)\nfor _ in range(count):\n  total = total + np.exp(np.random.randn(3))\n"
HISTOGRAM = "bins = np.zeros(4)\nfor _ in range(count):\n  bins[int(4 * np.random.rand())] += 1\n"
NOT_LINEAR = (
    "return np.sqrt(np.mean(z**2))",
    "return np.mean(s[2] < 1) / np.mean(s[1])",
    "return np.sum(pays[2]) / max(np.sum(s[2] < 1), 1)",
    "return pays.mean(axis=1).max()",
    "return max(pays[2].mean(), 1 - spot)",
    "return 1.0 if s[2].mean() > 1 else 0.0",
    "return np.mean(s[2] ** 2) - s[2].mean() * s[2].mean()",
    "return math.log(s[2] @ np.ones(count) / count)",
    "return s[2].max()",
    "from scipy.optimize import brentq\nreturn brentq(lambda vol: 0.4 * vol - pays[2].mean(), -1, 9)",
    "found = [math.exp(np.random.normal()) for _ in range(count)]\nreturn math.log(sum(found) / len(found))",
    PAIR + "return np.log(np.exp(pair).mean())",
    "return np.average(pays[2], weights=np.exp(z[0]))",
    "losses = pays[2][pays[2] > 0]\nreturn losses.mean() if losses.size else 0.0",
    "total = 0\nfor each in s[2]:\n  total += each\nreturn math.log(1 / count * total)",
    LOOP + "return math.log(total / count)",
    LOOP + "return total / max(hits, 1)",
    WHILE + "return math.log(total / count)",
    PROFILE + "profile /= count\nreturn profile.max()",
    "x, total = np.zeros(3), 0\nfor _ in range(count):\n  for k in range(2):\n    x[k + 1] = x[k] + np.random.rand()\n"
    "  total += x[2]\nreturn math.log(total / count)",
    VECTOR + "return np.sqrt(total / count)",
    HISTOGRAM + "return np.searchsorted(np.cumsum(bins / count), 0.9)",
    "total = 0\nfor _ in range(count + 4):\n  total += np.exp(np.random.randn(count).mean())\nreturn total / count",
)
ACROSS_PATHS = {
    "c = np.polyfit(s[1], pays[2], 2)\nreturn np.where(pays[1] > np.polyval(c, s[1]), pays[1], pays[2])": "regression",
    "return np.linalg.lstsq(np.column_stack([s[0], s[1]]), pays[2], rcond=None)[0]": "regression",
    "x = np.column_stack([s[0], s[1]])\nreturn np.linalg.solve(x.T @ x + np.eye(2), x.T @ pays[2])": "regression",
    "z -= z.mean(axis=1, keepdims=True)\nreturn np.exp(z).mean()": "mean of one draw",
    "return np.mean(np.maximum(np.exp(z[2]) * (spot / np.mean(np.exp(z[2]))) - 1, 0))": "mean of one draw",
    "return np.percentile(s[2], 99)": "statistic",
    "return np.quantile(s, 0.5, 1)": "statistic",
    "x = [spot * nabla.normal() for _ in range(count)]\nx.sort()\nreturn x[int(0.9 * count)]": "statistic",
    "return pays[2].mean(), pays[2].std() / math.sqrt(count)": ".stderr",
    "weights = np.exp(z[0])\nweights /= weights.sum()\nreturn np.sum(weights * s[2])": "mean of one draw",
    PAIR + "return np.exp(pair / pair.std()).mean()": "antithetic pair",
    PAIR + "x = np.exp(pair)\nx *= spot / x.mean()\nreturn np.maximum(x - 1, 0).mean()": "antithetic pair",
    PAIR + "return np.percentile(np.exp(pair), 99)": "antithetic pair",
    **dict.fromkeys(NOT_LINEAR, "not linear"),
}
ALONG_PATHS = (
    "return np.mean(pays[2]) - 0.5 * (s[2].mean() - spot), pays.mean(axis=1), np.mean([pays[2][0]])",
    "return np.mean((s - s.mean(axis=0)) / s.std(axis=0)), np.median(s, axis=0), np.sort(s, axis=0)",
    "unused = np.std(pays[2]), np.median(s[2])\nreturn np.polyfit(np.arange(3), s[:, 0], 1)",
    "weights = np.full(count, spot)\nreturn s[2] * (weights - weights.mean()) + np.median(weights)",
    "basket = s[2][:, None].mean(axis=1)\nreturn np.mean(basket * (basket - 1))",
    "return round(pays[2].mean() / spot, 4), np.round(pays.sum(axis=1) / count, 2), float(np.mean(s[2] > 1))",
    "price = s[2].mean()\nassert price > 0\nreturn price * np.random.rand(count).mean() if spot > 0 else -price",
    "exposures = pays.mean(axis=1)\nreturn np.cumsum(exposures), np.interp(spot, np.arange(3), exposures)",
    "return np.sqrt(np.mean(z**2, axis=0)), np.maximum(s[:1].mean(axis=0) - 1, 0).mean()",
    "return np.maximum(s[:2].mean(axis=0) - s[:2].std(axis=0), 0).mean()",
    "jumps = np.random.poisson(2, count)\nfor k in range(jumps.max()):\n  s[2] *= 1 + (k < jumps)\nreturn s[2]",
    PAIR + "return np.nan_to_num(np.average(np.exp(pair), weights=[spot, 1]))",
    "return sum(max(row.mean(), row.std()) for row in np.random.randn(count, 2)) / count",
    LOOP + "return total / count, round(hits / count, 2)",
    WHILE + "return total / count",
    PROFILE + "profile /= count\nreturn profile, np.trapezoid(profile)",
    VECTOR + "return total @ np.arange(3) / count",
    HISTOGRAM + "return bins / count",
    "x = np.zeros(count)\nfor i in range(count):\n  x[i] += np.random.normal()\nreturn np.sum(np.exp(x) / count)",
    "x = np.ones(2)\nfor _ in range(count):\n  x *= np.exp(np.random.randn(2))\nreturn np.max(x / count)",
    "t = x = 0\nwhile t < count:\n  x += np.random.normal()\n  t += np.random.exponential()\nreturn max(x / count, 0)",
    "x = 0\nfor _ in range(count):\n  x += np.random.normal() / math.sqrt(count)\nreturn math.exp(x)",
    "x = total = 0\nfor _ in range(count):\n  x += np.random.normal()\n  total += x\nreturn max(total / count, 0)",
)


def all_at_once(body):
    lines = ["z = np.random.randn(3, count)", "s = spot * np.exp(np.cumsum(z, 0))", "pays = np.maximum(1 - s, 0)"]
    return nabla.jit("def payoff(spot, count):\n" + "".join(f"  {line}\n" for line in (*lines, *body.splitlines())))


@pytest.mark.parametrize(("body", "words"), ACROSS_PATHS.items())
def test_code_that_treats_its_paths_together_warns_when_it_has_one(body, words):
    payoff = all_at_once(body)
    payoff.sample(1.0, 40, paths=1, target="cpu")
    with pytest.raises(nabla.NablaWarning, match=re.escape(words)) as caught:
        payoff(1.0, 1)
    assert re.search(r">:\d+, in payoff", str(caught.value))


@pytest.mark.parametrize("body", ALONG_PATHS)
def test_a_final_mean_and_work_along_a_path_do_not_warn(body):
    payoff = all_at_once(body)
    inputs = {"spot": 1.0, "count": 1}
    assert_matches_python(payoff, inputs, paths=2, modes=(), target="cpu")


@pytest.mark.parametrize(
    ("draws", "inputs"),
    [
        ("np.random.randn(steps)", {"steps": 1}),
        ("np.random.randn(len(x))", {"x": [1.0]}),
        ("x * np.random.randn(1, 12)", {"x": 1}),
        ("nabla.normal(n)", {"n": 1}),
    ],
)
def test_an_average_over_one_date_does_not_warn(draws, inputs):
    payoff = nabla.jit(f"def asian({next(iter(inputs))}): return max(np.mean({draws}), 0)")
    assert_matches_python(payoff, inputs, paths=2, modes=(), target="cpu")


@pytest.mark.parametrize(
    "source",
    [
        "def payoff():\n  n_sims = 1\n  return np.exp(np.random.randn(n_sims).mean())",
        "N = 1\ndef payoff(): return np.exp(np.random.randn(N).mean())",
        "N = 1\ndef payoff():\n  x = k = 0\n  while k < N:\n    x += np.random.rand()\n    k += 1\n  return (x / N)**2",
        "def payoff(n_paths=2, n_steps=1): return np.exp(np.random.randn(n_paths // 2, n_steps).mean())",
    ],
)
def test_a_count_of_paths_is_known_by_its_name(source):
    with pytest.raises(nabla.NablaWarning, match="not linear"):
        nabla.jit(source)()


def test_terms_that_are_weighed_as_they_are_added_make_a_mean():
    source = "def payoff(n):\n  weight, mean = 1 / n, 0\n  for _ in range(n):\n    mean += weight * np.random.rand()\n"
    assert_matches_python(nabla.jit(source + "  return 2 * mean"), {"n": 1}, paths=2, modes=(), target="cpu")
    with pytest.raises(nabla.NablaWarning, match="not linear"):
        nabla.jit(source + "  return math.log(mean)")(1)


def test_moments_that_are_matched_over_all_the_steps_of_a_pair():
    @nabla.jit
    def payoff(vol, I):  # noqa: E741
        z = np.random.standard_normal((5, int(I / 2)))
        z = np.concatenate((z, -z), axis=1)
        return np.exp(vol * ((z - z.mean()) / z.std()).sum(axis=0)).mean()

    with pytest.raises(nabla.NablaWarning, match="antithetic pair"):
        payoff(0.2, 2)


def test_a_ratio_of_means_is_right_in_either_way_that_the_warning_names():
    """The spread of a default swap whose premium is paid continuously is its loss times the hazard rate."""
    source = "def legs(hazard):\n  time = np.random.exponential(1 / hazard)\n  return "
    protection, premium = nabla.jit(source + "0.6 * (time < 5), min(time, 5)")(0.2, paths=10**5, greeks=False)
    inside = nabla.jit(source + "nabla.mean(0.6 * (time < 5)) / nabla.mean(min(time, 5))")
    for spread in protection / premium, inside(0.2, paths=10**5, greeks=False):
        assert spread.value == pytest.approx(0.12, abs=4 * spread.stderr)


ERRORS_OF_THE_MEAN = (
    "pays[2].std(ddof=1) / math.sqrt(count)",
    "stats.sem(pays[2])",
    "np.sqrt((np.sum(pays[2] ** 2) - np.sum(pays[2]) ** 2 / count) / (count - 1))",
    "pays.mean(axis=1) - 1.96 * pays.std(axis=1, ddof=1)",
    "[pays[2].mean() + sign * pays[2].var(ddof=1) for sign in (-1, 1)]",
)
UNDEFINED = "outputs made from it are NaN"


@pytest.mark.parametrize("error", ERRORS_OF_THE_MEAN)
def test_a_pricers_own_error_is_nan_for_one_path_and_its_price_stands(error):
    payoff = all_at_once(f"from scipy import stats\nreturn pays[2].mean(), {error}").options(paths=4096)
    assert np.isfinite(payoff(1.0, 3)[1].value).all()
    with pytest.warns(nabla.NablaWarning, match=UNDEFINED):
        price, own_error = payoff(1.0, 1)
    alone = all_at_once("return pays[2].mean()")(1.0, 1, paths=4096)
    assert (price.value, price.greeks["spot"]) == pytest.approx((alone.value, alone.greeks["spot"]))
    assert np.isnan([own_error.value, own_error.stderr]).all()


@pytest.mark.filterwarnings("ignore:This divides by zero")
@pytest.mark.slow
def test_an_undefined_output_in_samples_sweeps_and_checks():
    payoff = all_at_once(f"return pays[2].mean(), {ERRORS_OF_THE_MEAN[2]}")
    prices, errors = payoff.sample(1.0, 1, paths=8)
    assert np.isnan(errors).all() and prices[5] == pytest.approx(payoff.sample(1.0, 1, paths=6)[0][5])
    assert np.isnan(payoff.sweep({"count": [1, 2]}, 1.0, paths=512)[1].value).tolist() == [True, False]
    assert 0.002 < payoff(1.0, 1, tolerance=0.003)[0].stderr <= 0.003
    assert payoff.validate(1.0, 1, paths=4096, target="cpu-jit").passed


@pytest.mark.filterwarnings("ignore:This is not linear")
@pytest.mark.parametrize("guarded", ["{} if count > 1 else 0.0", "np.where(count > 1, {}, 0)", "np.nan_to_num({})"])
def test_a_division_by_zero_that_the_code_handles_is_no_nan(guarded):
    payoff = all_at_once("return pays[2].mean(), " + guarded.format(ERRORS_OF_THE_MEAN[2]))
    assert payoff(1.0, 1, paths=4, greeks=False, target="cpu")[1].value == 0


def test_a_price_that_needs_the_spread_of_one_path_fails_and_says_why():
    payoff = all_at_once("return pays[2].mean() / np.std(pays[2], ddof=1)")
    with pytest.warns(nabla.NablaWarning), pytest.raises(nabla.NumericalError, match="only the price"):
        payoff(1.0, 1, paths=4, target="cpu")
