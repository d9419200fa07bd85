"""Runs one table, and gathers its values, derivatives and warnings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..frontend.tracer import Traced
from ..runtime.engine.hooks import Warnings
from ..runtime.engine.request import Request
from ..runtime.engine.run import Outcome, run
from ..runtime.launch import Floats
from .arguments import Input, dotted, may_act_through
from .derivatives import Derivatives, is_judged_at_once
from .specialisation import Compiled

if TYPE_CHECKING:
    from .gammas import GammaAdder

_UNFOLLOWED = (
    "`{}` is worked out from its record's other fields, in a way that cannot be followed. The Greeks by those leave "
    "out what they do through it.\n  Work it out in the payoff, or in a property. A constructor that a payoff could "
    "run is followed, if the record keeps its arguments as fields."
)
_PERHAPS_GIVEN = (
    "`{}` may hold the value that its constructor works out by default. If so it is taken to be that default, and the "
    "Greeks by the record's other fields include what they do through it.\n  If you gave that value yourself, those "
    "Greeks are wrong: move it by 1e-8 of itself. If you did not, they are right."
)


@dataclass(slots=True)
class Valuation:
    """What the rows of one table are worth. `values` and `errors` are [row, output]."""

    values: Floats
    errors: Floats
    derivatives: Derivatives
    seconds: float
    warnings: Warnings
    outcome: Outcome
    is_judged: bool  # whether the warnings include those on the Greeks' errors


def value_table(
    traced: Traced,
    is_certain: bool,
    compiled: Compiled,
    request: Request,
    sources: list[Input],
    gammas: GammaAdder | None,
) -> Valuation:
    """`sources` are the inputs that have Greeks."""
    if gammas and request.together:  # so that the Greeks and their differences need only one kernel
        request.table = gammas.with_moved_columns(request.table)
    examination = compiled.examination
    if examination and examination.stops:
        outcome = examination.run_with_foresight(compiled.program, request)
    else:
        outcome = run(compiled.program, request)
    sums = outcome.sums
    errors = np.zeros_like(sums.values) if is_certain else sums.value_errors
    derivatives = Derivatives(sums, sources, is_certain, request.kept_batches)
    is_judged = is_judged_at_once(request.paths)
    found = Valuation(sums.values, errors, derivatives, outcome.seconds, outcome.warnings, outcome, is_judged)
    for source in sources:
        if source.doubt:
            found.warnings[source.doubt] = list(range(request.table.rows))
    for path in traced.unfollowed:
        if any(may_act_through(each, path) for each in sources):
            found.warnings[_UNFOLLOWED.format(dotted(path))] = list(range(request.table.rows))
    for path in traced.perhaps_given:
        if any(may_act_through(each, path) for each in sources):
            found.warnings[_PERHAPS_GIVEN.format(dotted(path))] = list(range(request.table.rows))
    if examination and (examination.is_routine or not errors.item(0) or is_judged):
        found.warnings |= examination.warnings(request, outcome, partial(parameter_names, traced))
    if gammas:
        seconds, warnings = gammas.add_to(derivatives, request, outcome)
        found.seconds += seconds
        for message, affected in warnings.items():
            found.warnings.setdefault(message, []).extend(affected)
    if is_judged:
        found.warnings |= derivatives.doubts()
    if traced.undefined:
        found.values, found.errors = with_undefined(traced, found.values), with_undefined(traced, found.errors)
    return found


def with_undefined(traced: Traced, rows: Floats) -> Floats:
    """A copy of [row, output], with NaN for the outputs that the kernel leaves out."""
    rows = rows.copy()
    for span in traced.undefined:
        rows[:, span] = np.nan
    return rows


def parameter_names(traced: Traced) -> dict[str, str]:
    """The user's name for each parameter."""
    return {name: dotted(path) for path, (name, _) in traced.inputs.items()}
