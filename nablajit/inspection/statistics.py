"""What the passes decided, in numbers and in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..ir.nodes import Function, Loop, instructions, results_of, walk
from ..ir.site import Site
from ..passes.analysis.activity import active_values
from ..passes.analysis.invariance import written_buffers
from ..passes.autodiff.tangent import MOST_DIRECTIONS, Span, find_spans
from ..passes.plan import Draft, Each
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
        "fused": list(_fused(build.plan.draft)),
        "tabled": list(_tabled(build)),
        "checkpointed": list(_checkpointed(build)),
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


def _fused(draft: Draft) -> Iterator[dict[str, Any]]:
    lines = Counter(tuple(_where(site).items()) for site in draft.fused)
    reason = "Each trip needs only the same trip of an earlier loop, so they run as one, with no array between them."
    for where, count in lines.items():
        yield dict(where) | {"loops": count, "reason": reason}


def _tabled(build: Build) -> Iterator[dict[str, Any]]:
    if build.recipe.without_tables:
        yield _where(None) | {
            "entries": 0,
            "reason": "With these inputs the tables would be too large, so there are none.",
        }
    for table in build.plan.draft.tabled:
        steps = ", ".join(dict.fromkeys(place_of(site) for site in table.loops if site))
        reason = "It depends on no draw" + (f", but on the step of {steps}" if steps else "")
        yield _where(table.site) | {
            "entries": table.entries,
            "reason": f"{reason}, so set-up works it out for all paths.",
        }


def _checkpointed(build: Build) -> Iterator[dict[str, Any]]:
    path = build.plan.draft.history["checkpoint"][1].body if build.recipe.checkpoints else []
    sites = dict.fromkeys(each.site for each in walk(path) if isinstance(each, Loop) and each.checkpointed)
    for site in sites:
        yield _where(site) | {"reason": _over_budget(build) + " Its trips run again in the reverse pass."}


def _over_budget(build: Build) -> str:
    return f"Storing every trip of the path's loops would take over {build.profile.store_budget >> 10} KB."


def _loops(build: Build) -> Iterator[dict[str, Any]]:
    draft = build.plan.draft
    setup, path = draft.history.get("links") or draft.history.get("narrow") or draft.history["split"]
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
        return "checkpoint", f"{reason} {_over_budget(build)}"
    return strategy, reason
