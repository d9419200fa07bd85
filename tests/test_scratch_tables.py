"""Step tables of what a step works out in arrays of its own, where a path can leave the loop early."""

import numpy as np
import pytest
from support import assert_matches_python

import nablajit as nabla

INPUTS = {"x": 100.0, "times": np.array([0.1, 0.4, 0.9]), "amounts": np.array([1.0, 2, 3])}
SORTED = "w = np.sort(np.cos(times * month) * amounts)\n"
DIVIDENDS = "x -= nabla.normal() + np.sum(np.where((times > month / 12) & (times <= (month + 1) / 12), amounts, 0))"
LONG_LIST = "w, k = [1.0], 0\nwhile k < 200_000:\n  k += 1\n  w.append(math.exp(amounts[0] * month))\n"


def monthly(step, leaves="x < 97 + nabla.normal()"):
    lines = "".join(f"    {line}\n" for line in (*step.splitlines(), f"if {leaves}: return x / 2"))
    head = "def payoff(x, times, amounts):\n  kept = np.zeros(3)\n  for month in range(12):\n"
    return nabla.jit(f"{head}{lines}  return x", pathwise=True)


def test_a_sum_over_a_schedule_leaves_the_path():
    payoff = monthly(DIVIDENDS)
    path = payoff.inspect(**INPUTS).ir("optimise").partition("function payoff(")[2].partition("\nfunction ")[0]
    assert "normal" in path and "load %amounts" not in path


@pytest.mark.parametrize(
    "step",
    [
        DIVIDENDS,
        "if nabla.normal() > 0:\n  " + SORTED + "  x += np.exp(w[1])",
        SORTED + "if nabla.normal() > 0:\n  w[0] = 1\nx += np.exp(w).sum()",
        SORTED + "for k in range(3):\n  w[k] += 0.1\n  if nabla.normal() > 0: break\nx += np.exp(w).sum()",
        SORTED + "x += np.exp(w[2])\nw[2] = nabla.normal()\nx += np.sort(w)[0]",
        "if nabla.normal() > 0:\n  kept[month % 3] += np.exp(amounts[0])\nx += np.log(np.sort(kept)[0] + 1)",
        "w = np.zeros(4)\nw[month] = np.exp(amounts[0])\nx += np.log(np.sort(w)[3])\nif month == 3: break",
    ],
)
def test_as_in_python(step):
    assert_matches_python(monthly(step), INPUTS, paths=8, target="cpu-jit")


def test_a_list_that_outgrows_its_room_raises_only_if_a_path_makes_it():
    with pytest.raises(OverflowError, match="outgrown"):
        monthly(LONG_LIST + "x += math.log(w[month]) * nabla.normal()", "False")(**INPUTS, paths=8, greeks=False)
    unreached = "if nabla.uniform() > 1:\n  " + LONG_LIST.replace("\n", "\n  ") + "x += math.log(w[month])"
    assert monthly(unreached, "nabla.uniform() > 1")(**INPUTS, paths=8, greeks=False).value == 100
