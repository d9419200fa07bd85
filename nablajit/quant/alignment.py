"""Puts the labelled inputs of a basket in the order of its spots."""

from dataclasses import replace
from typing import Any

from ..api.labels import aligned, axes_of
from .equity import EquityMarket


def align_with_spots(arguments: dict[str, Any]) -> dict[str, Any]:
    """Spots with no labels go by position, so the others must agree among themselves or the call warns."""
    market = arguments["market"]
    if not isinstance(market, EquityMarket) or not (order := axes_of(market.spot)):
        return arguments
    (tickers,) = order[:1]
    given = {"weights": arguments["weights"], "correlation": arguments["correlation"], "dividend": market.dividend}
    for name, thing in given.items():
        for labels in axes_of(thing):
            is_named = labels.dtype.kind not in "iu" and tickers.dtype.kind not in "iu"
            if is_named and set(labels) != set(tickers):
                raise ValueError(f"the spots are labelled {list(tickers)}, but {name} is labelled {list(labels)}")
        given[name] = aligned(thing, tickers)
    return {**arguments, "market": replace(market, dividend=given.pop("dividend")), **given}
