"""Says what a validation has left out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..api.arguments import Container, InputTree, dotted, leaves
from ..api.call import Call
from ..api.estimates import Estimates
from ..errors import listed
from ..frontend.tracer import Path
from .check import Check
from .directions import MOST_ELEMENTS, RANDOM_DIRECTIONS
from .listing import MOST_LISTED
from .literals import MOST_NUMBERS, Writer


def unchecked_greeks(call: Call, estimates: Estimates) -> list[str]:
    """The inputs that have Greeks, but that `greeks=` left out."""
    chosen = {each.path for each in leaves(estimates.inputs)}
    every = leaves(call.with_options(greeks=True).selected("greeks"))
    return [dotted(each.path) for each in every if each.path not in chosen]


def _without_greeks(inputs: InputTree, path: Path) -> Iterator[str]:
    for key, part in inputs.items():
        if isinstance(part, Container):
            yield from _without_greeks(part.parts, (*path, key))
        elif part is None:
            yield dotted((*path, key))


def omissions(
    call: Call, estimates: Estimates, outputs: Sequence[str], checks: Sequence[Check], writer: Writer
) -> Iterator[str]:
    sources, moved = list(leaves(estimates.inputs)), list(leaves(estimates.gamma_inputs))
    if unchecked := unchecked_greeks(call, estimates):
        cause = "greeks=[...] leaves them out" if sources else "the run has greeks=False"
        yield f"The Greeks by {listed(unchecked)} were neither computed nor checked: {cause}."
    if without := list(_without_greeks(call.with_options(greeks=True).selected("greeks"), ())):
        yield f"Only real numbers have Greeks, so these inputs have none: {listed(without)}."
    if moved:
        yield (
            f"Only the gammas by {listed(dotted(each.path) for each in moved)} were computed. "
            "They were checked on the run's own device, and not on the others."
        )
    elif sources:
        yield "No gammas were computed or checked. Ask for them with gammas=[...]."
    if arrays := [dotted(each.path) for each in (*sources, *moved) if each.parameter and each.size > MOST_ELEMENTS]:
        yield (
            f"An array of more than {MOST_ELEMENTS} elements is bumped as a whole, in {RANDOM_DIRECTIONS} random "
            f"directions, where a small fault in one element can hide: {listed(arrays)}."
        )
    if not call.is_certain and (flat := [name for name, error in zip(outputs, estimates.errors) if error == 0]):
        yield (
            f"These outputs were the same on every path: {listed(flat)}. If a rare event would change one, no path "
            "met it, and no check saw it."
        )
    if skipped := [each.subject for each in checks if each.outcome == "skipped"]:
        yield f"These checks were skipped, each for the reason in its row: {listed(skipped)}."
    if sources and estimates.precision != "fp64":
        yield "The bumps check the same run in fp64. In fp32 only its values and Greeks are checked, against cpu."
    if call.traced.reads.hosts:
        yield "A host function is run as it is. The Greeks through it are checked, but not what it computes."
    most = len(estimates.values) * max((each.size for each in moved), default=1)
    if long := [dotted(each.path) for each in sources if most * each.size > MOST_LISTED]:
        yield f"Only the {MOST_LISTED:,} largest of the Greeks, or of the gammas, by these are listed: {listed(long)}."
    if writer.digested:
        yield (
            f"An array of more than {MOST_NUMBERS:,} numbers is recorded by its SHA-256 alone. "
            f"Keep these with the report: {listed(writer.digested)}."
        )
    if writer.missing:
        yield f"These inputs cannot be written as text, so a repeat must supply them: {listed(writer.missing)}."
    yield (
        "The checks show that the compiled code computes what the Python says. They do not show that the Python "
        "matches the term sheet, that the model suits the market, or that its time steps are short enough."
    )
