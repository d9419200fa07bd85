"""Pandas inputs count by position. This warns where pandas would differ, and aligns where that is asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from ..frontend.inputs.structure import is_pandas
from ..frontend.trace import PlainUse
from ..frontend.tracer import Traced
from ..ir.site import describe
from .arguments import dotted, part_at

_DIFFERENCES = {
    PlainUse.INDEX: "is indexed by position here, where pandas would look up the label",
    PlainUse.LOOP: "gives its rows here, where pandas would give the labels of its columns",
    PlainUse.MEMBERSHIP: "is searched for a number here, where pandas would search its labels",
    PlainUse.SPREAD: "has ddof=0 here, as in NumPy, where pandas would have ddof=1",
    PlainUse.REDUCTION: "is taken as a whole here, where pandas would go column by column",
}


def axes_of(thing: Any) -> list[Any]:
    return list(getattr(thing, "axes", ())) if is_pandas(thing) else []


def is_reordering(labels: Any, others: Any) -> bool:
    """Whether two axes have the same labels, each once, in different orders."""
    return len(labels) == len(others) and not labels.equals(others) and labels.is_unique and set(labels) == set(others)


def aligned(thing: Any, *orders: Any) -> Any:
    """A Series or DataFrame with each axis in the order that has its labels, if one has. Anything else is unchanged."""
    for axis, labels in enumerate(axes_of(thing)):
        order = next(
            (each for each in orders[axis:] + orders[:axis] if is_reordering(labels, each) or labels.equals(each)),
            labels,
        )
        thing = thing.reindex(order, axis=axis) if is_reordering(labels, order) else thing
    return thing


def label_warnings(traced: Traced, arguments: Mapping[str, Any]) -> Iterator[str]:
    labelled = {path: axes for path in traced.arrays if (axes := axes_of(part_at(arguments, path)))}
    for (path, axes), (other, other_axes) in combinations(labelled.items(), 2):
        if any(is_reordering(ours, theirs) for ours in axes for theirs in other_axes):
            yield (
                f"`{dotted(path)}` and `{dotted(other)}` have the same labels in different orders. A payoff pairs "
                "their elements by position, where pandas would pair them by label.\n"
                "  Put one in the other's order with .reindex(), or pass .to_numpy() if positions are meant."
            )
    for (path, use), site in traced.plain_uses.items():
        if path in labelled and _differs(use, labelled[path]):
            problem = f"`{dotted(path)}` {_DIFFERENCES[use]}"
            yield describe(problem, site, "Pass its .to_numpy() if a plain array is meant.")


def _differs(use: PlainUse, axes: list[Any]) -> bool:
    is_frame = len(axes) > 1
    if use is PlainUse.INDEX:
        return axes[-1].dtype.kind in "iuf" and (is_frame or list(axes[-1]) != list(range(len(axes[-1]))))
    return is_frame or use in (PlainUse.MEMBERSHIP, PlainUse.SPREAD)
