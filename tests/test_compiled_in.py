"""Which flags and lengths are compiled in, and the branches that they rule out."""

import math
from unittest.mock import Mock

import numpy as np
import pytest

import nablajit as nabla
from nablajit.frontend import tracer


def note(spot, dividend_times, dividends, knocked):
    for month in range(12):
        paid = (dividend_times > month / 12) & (dividend_times <= (month + 1) / 12)
        spot = spot * math.exp(0.05 * nabla.normal()) - np.sum(np.where(paid, dividends, 0.0))
        if spot < 90:
            knocked = True
    return spot if knocked else 100.0


def test_a_dividend_fewer_or_a_flipped_flag_compiles_nothing(compiles):
    payoff = nabla.jit(note, paths=20, pathwise=True)
    times, amounts = np.array([0.1, 0.4, 0.9, 0.95]), np.array([1.0, 2.0, 3.0, 4.0])
    payoff(100, times[:3], amounts[:3], False)
    compiles.clear()
    cases = [(times[:2], amounts[:2], False), (times, amounts, True), (times, amounts[:1], True)]
    values = [payoff(100, *case).value for case in cases]
    assert not compiles
    expected = [np.mean([payoff.replay(100, *case, path=path) for path in range(20)]) for case in cases]
    assert values == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="broadcast"):
        payoff(100, times, amounts[:3], False)


def test_a_schedule_is_settled_in_two_attempts(monkeypatch):
    """A new process traces again even if the disk has the kernel, so each attempt counts."""
    attempt = Mock(wraps=tracer._attempt)
    monkeypatch.setattr(tracer, "_attempt", attempt)
    nabla.jit(note).inspect(100, np.array([0.1, 0.4]), np.array([1.0, 2.0]), False)
    assert attempt.call_count == 2


def by_flag(x, fancy=False):
    return x if not fancy else eval("x")


def by_identity(x, fancy=False):
    return eval("x") if fancy is True else x


def by_length(x, extras=(1.0, 2.0)):
    if len(extras) > 2:
        x = eval("x")
    return x


def by_number(x, scheme=1):
    for _ in range(3):
        if scheme == 2:
            x = undefined(x)  # noqa: F821
    return x


def by_rank(x, vols=np.ones(2)):  # noqa: B008
    return x * (vols[0, 0] if vols.ndim == 2 or len(vols) == 3 and vols.missing else vols[0])  # noqa: RUF021


@pytest.mark.parametrize(
    ("function", "other"),
    [(by_flag, True), (by_identity, True), (by_length, (1, 2, 3)), (by_number, 2), (by_rank, np.ones(3))],
)
def test_an_error_in_a_branch_that_the_inputs_rule_out(function, other):
    payoff = nabla.jit(function)
    assert payoff(5.0).greeks["x"] == 1
    with pytest.raises(nabla.CompileError):
        payoff(5.0, other)
    assert payoff(6.0).value == 6


def test_an_error_in_a_branch_that_a_path_decides():
    with pytest.raises(nabla.CompileError, match="eval"):
        nabla.jit(lambda x: eval("x") if x + nabla.normal() > 100 else x)(1.0)
