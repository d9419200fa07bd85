"""The few sentences that head a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import listed
from .check import OUTCOMES, Check
from .judging import NEAR_ZERO

_FAR_MORE = 4  # times the paths that settle half of the checks


def counted(checks: Sequence[Check]) -> str:
    counts = Counter(check.outcome for check in checks)
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in ("passed", *OUTCOMES[:-1]) if counts[outcome])


def headline(checks: Sequence[Check], facts: Mapping[str, Any]) -> str:
    outcomes = {check.outcome for check in checks}
    word = "FAILED" if "failed" in outcomes else "PASSED"
    if word == "PASSED" and "inconclusive" in outcomes:
        word += ", but INCONCLUSIVE in part"
    warned = f"; warnings: {len(facts['warnings'])}" if facts["warnings"] else ""
    return f"Validation of {facts['payoff']}: {word} ({counted(checks)}{warned})"


def reservations(checks: Sequence[Check], facts: Mapping[str, Any]) -> Iterator[str]:
    """What a reader must know before relying on the headline."""
    if failed := [check.subject for check in checks if check.outcome == "failed"]:
        yield f"Failed: {listed(failed, 4)}."
    yield from _settling([check for check in checks if check.outcome == "inconclusive"], facts["options"]["paths"])
    if unchecked := facts.get("unchecked_greeks"):
        yield f"Not checked: the Greeks by {listed(unchecked, 6)}." if facts["greeks"] else "No Greek was checked."


def _settling(doubtful: Sequence[Check], paths: int) -> Iterator[str]:
    def some(count: int) -> str:
        if count < len(doubtful):
            return f"{count:,} of the inconclusive checks"
        return "the inconclusive checks" if count > 1 else "the inconclusive check"

    clear, near_zero = (
        sorted(check.paths_needed for check in doubtful if check.paths_needed and (NEAR_ZERO in check.note) == is_near)
        for is_near in (False, True)
    )
    if clear:
        half = clear[len(clear) // 2]
        sooner = f", and {half:,} about half of those" if clear[-1] > _FAR_MORE * half else ""
        yield f"About {clear[-1]:,} paths would settle {some(len(clear))}{sooner}; this run had {paths:,}."
    if near_zero:
        yield f"In {some(len(near_zero))} the number is {NEAR_ZERO}: that takes {near_zero[-1]:,} paths or more."
    if lasting := len(doubtful) - len(clear) - len(near_zero):
        yield f"More paths would not settle {some(lasting)}."
