"""What the passes decided, in numbers and in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..ir.nodes import Function, Loop, instructions, results_of, walk
from ..ir.site import Site
from ..passes.analysis.activity import active_values
from ..passes.analysis.invariance import written_buffers
from ..passes.autodiff.tangent import MOST_DIRECTIONS, Span, find_spans
from ..passes.plan import Each
from ..runtime.compiling.build import Build
from .listing import carriers, place_of


def count_nodes(function: Function) -> int:
    return sum(1 for _ in walk(function.body))


def describe_plan(simplified: Function, build: Build) -> dict[str, Any]:
    setup = build.part_for(Each.ROW).find_function()
    active = carriers(simplified, build.recipe.inputs)
    return {
        "nodes": count_nodes(simplified),
        "active_nodes": sum(not active.isdisjoint(results_of(each)) for each in walk(simplified.body)),
        "setup_nodes": count_nodes(setup),
        "kernel_nodes": count_nodes(build.part_for(Each.PATH).kernel.function),
        "moved_to_setup": list(_moved(*build.plan.draft.history["split"])),
        "loops": list(_loops(build)),
    }


def _where(site: Site | None) -> dict[str, Any]:
    return {"line": site and place_of(site), "source": site and site.text.strip()}


def _spans(function: Function) -> dict[tuple[str, int], set[Site]]:
    """By line, the expressions that a function computes."""
    found: dict[tuple[str, int], set[Site]] = {}
    for each in instructions(function.body):
        if each.result and each.site:
            found.setdefault((each.site.file, each.site.line), set()).add(replace(each.site, caller=None))
    return found


def _holds(outer: Site, inner: Site) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _moved(setup: Function, path: Function) -> Iterator[dict[str, Any]]:
    """For each line, the widest of its expressions that set-up computes."""
    left = _spans(path)
    for line, sites in _spans(setup).items():
        shared = {site for site in sites if any(_holds(site, other) for other in left.get(line, ()))}
        widest = [site for site in sites if not any(_holds(other, site) for other in sites - shared - {site})]
        widest.sort(key=lambda site: (site.start, site.end))
        texts = [f"{'part of ' * (site in shared)}{site.text[site.start : site.end]}" for site in widest]
        yield _where(next(iter(sites))) | {"expressions": texts}


def _loops(build: Build) -> Iterator[dict[str, Any]]:
    draft = build.plan.draft
    setup, path = draft.history.get("narrow") or draft.history["split"]
    active = active_values(path, draft.inputs)
    spans = {each: span for span in find_spans(path, draft.inputs) for each in walk(path.body[span.start : span.stop])}
    for loop in walk(setup.body):
        if isinstance(loop, Loop) and loop.site and (loop.carried or written_buffers([loop])):
            yield _where(loop.site) | {"strategy": "setup", "reason": "It depends on no draw, so it runs once."}
    for loop in walk(path.body):
        if isinstance(loop, Loop):
            if loop in spans and not active.isdisjoint([*results_of(loop), *written_buffers([loop])]):
                strategy, reason = _strategy(spans[loop], build)
            else:
                strategy = "none"
                reason = "No derivative passes through it."
            yield _where(loop.site) | {"strategy": strategy, "reason": reason}


def _strategy(span: Span, build: Build) -> tuple[str, str]:
    mode = build.recipe.mode
    most_cost = build.plan.draft.most_tangent_cost
    if mode != "auto":
        strategy = mode
        reason = f'mode="{mode}" asks for it.'
    elif span.directions is None:
        strategy = "adjoint"
        reason = f"More than {MOST_DIRECTIONS} values enter it, or an array whose length is not compiled in."
    elif span.through_arrays and not span.is_carried(most_cost):
        strategy = "adjoint"
        reason = "Tangents would have to pass through an array."
    else:
        strategy = "tangent" if span.is_carried(most_cost) else "adjoint"
        reason = (
            f"Tangents by the {len(span.directions)} values that enter it take {span.cost:.2g} times the "
            f"multiplications of an adjoint, and here they are worth up to {most_cost:g}."
        )
    if strategy == "adjoint" and build.recipe.checkpoints:
        budget = build.profile.store_budget >> 10
        return "checkpoint", f"{reason} Storing every trip of the path's loops would take over {budget} KB."
    return strategy, reason
