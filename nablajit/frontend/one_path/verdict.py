"""Finds code that treats its paths together, and so means something else when it is asked for one.

A regression on one row sees the future, matching the moments of one draw removes it, and one loss is no quantile. Each
computes what Python does, and none is the price. The operations are judged here, once the trace is whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...ir.dataflow import Flow, Node
from ...ir.nodes import F64, Block, Buffer, Value, instructions
from ...ir.site import describe
from ..trace import trace
from . import final_means
from .loop_totals import loop_totals
from .notes import Note, Use

_TOGETHER = (
    "Code that treats its paths together is another model when it runs one at a time, so this may not be its value"
)
_EXPECT = "For a regression across paths, use nabla.expect; or for early exercise alone, nabla.exercise."
_FIT = f"This regression has fewer rows than coefficients. {_TOGETHER}", _EXPECT
_MESSAGES = {
    Use.FIT: _FIT,
    Use.GRAM: _FIT,
    Use.MEAN: (
        f"This mean of one draw is put back into its path. {_TOGETHER}",
        "For the mean across paths, use nabla.mean. Or leave the adjustment out.",
    ),
    Use.STATISTIC: (
        f"This statistic is of one draw. {_TOGETHER}",
        "Use nabla.quantile or nabla.mean. Or return that draw, and take it of .sample(...).",
    ),
    Use.SPREAD: (
        "This spread is of one draw, so it is 0, or NaN with ddof=1",
        "Return only the price: the result has its .stderr. For a spread across paths, use nabla.mean.",
    ),
}
_OF_A_PAIR = f"This statistic is of one antithetic pair. {_TOGETHER}"
_BENT = (
    f"This is not linear in the pricer's own mean, which is of one path. {_TOGETHER}",
    "Take that mean with nabla.mean, or return it and work on the result. If it is over dates or assets, and not "
    "over paths, name their count n_steps or n_assets, or draw with nabla.normal.",
)


def warnings_for(body: Block, output: Buffer) -> list[str]:
    notes = trace().across_paths
    is_simulation = any(note.use is Use.DRAW for note in notes)
    if not is_simulation and not any(note.use in _MESSAGES and not note.is_of_pair for note in notes):
        return []
    flow = Flow(body, control=True)
    lone = flow.downstream(_results_of(notes, Use.LONE_DRAW))
    lone = lone if lone and final_means.may_count_paths() else set()
    # An axis of length 2 is an antithetic pair only if it has been made from one of length 1.
    twinned = lone - flow.downstream(_results_of(notes, Use.DOUBLE_DRAW))
    notes = [note for note in notes if not note.is_of_pair or twinned.intersection(note.results)]
    # A sum that is put back, as when weights are scaled to add up to 1, does the same as a mean.
    sums = (note for note in notes if note.use is Use.TOTAL and lone.intersection(note.sources))
    notes += [replace(note, use=Use.MEAN) for note in sums if any(each.type is F64 for each in note.results)]
    found = list(_statistics_of_one(body, flow, output, notes))
    # A spread or a regression is not linear either, and its own warning says more.
    return found or list(_bent_means(body, output, notes) if is_simulation and not trace().undefined else ())


def _results_of(notes: Sequence[Note], use: Use) -> set[Value]:
    return {result for note in notes if note.use is use for result in note.results}


def _bent_means(body: Block, output: Buffer, notes: Sequence[Note]) -> Iterator[str]:
    flow = Flow(body, control=True)
    tidied = {result: note.sources for note in notes if note.use is Use.TIDYING for result in note.results}
    flow.sources.update({result: list(sources) for result, sources in tidied.items() if result not in sources})
    draws = _results_of(notes, Use.DRAW)
    lone = flow.downstream(_results_of(notes, Use.LONE_DRAW) | final_means.drawn_in_one_trip(body, draws))
    totals = [
        final_means.Total(note.results, note.site, note.use is Use.BENT_TOTAL)
        for note in notes
        if note.use in (Use.TOTAL, Use.BENT_TOTAL) and lone.intersection(note.sources)
    ]
    totals += loop_totals(body, flow, draws)
    for site in final_means.first_bend(body, flow, flow.upstream([output]) - tidied.keys(), totals):
        yield describe(_BENT[0], site, _BENT[1])


def _statistics_of_one(body: Block, flow: Flow, output: Buffer, notes: Sequence[Note]) -> Iterator[str]:
    """At most one warning for each kind, of those that draws feed and a result depends on."""
    suspects = [note for note in notes if note.use in _MESSAGES]
    if not suspects:
        return
    draws = {each.result for each in instructions(body) if each.op.varies and each.result}
    drawn, needed = flow.downstream(draws), flow.upstream([output])
    without_means = Flow(body, control=True)
    for mean in (result for note in suspects if note.use is Use.MEAN for result in note.results):
        without_means.sources.pop(mean, None)

    def is_put_back(mean: Note) -> bool:
        kin: set[Node] = without_means.downstream(draws & flow.upstream(mean.sources))
        after = flow.downstream(mean.results)
        mixed = (note for note in notes if note.use is Use.ARITHMETIC)
        return any(kin.intersection(note.sources) and after.intersection(note.results) for note in mixed)

    def is_solved(gram: Note) -> bool:
        after = flow.downstream(gram.results)
        return any(note.use is Use.SOLVE and after.intersection(note.sources) for note in notes)

    found: set[Use] = set()
    for note in suspects:
        is_live = note.use not in found and drawn.intersection(note.sources) and needed.intersection(note.results)
        if is_live and {Use.MEAN: is_put_back, Use.GRAM: is_solved}.get(note.use, bool)(note):
            found.add(note.use)
            problem, advice = _MESSAGES[note.use]
            yield describe(_OF_A_PAIR if note.is_of_pair else problem, note.site, advice)
