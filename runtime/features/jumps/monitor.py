"""The part of jumps in a run: surveys set the windows, and the evidence of each launch checks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ....ir.site import Site
from ...compiling.program import Program
from ...engine.failure import Failure, standing_for
from ...engine.hooks import Feature, Monitor, Warnings
from ...engine.request import Columns, Request, Rows, Table
from ...engine.run import run
from ...engine.sums import Sums
from ...launch import Integers
from .cohort import Cohort
from .sketch import Sketch
from .survey import Surveying, Surveyor
from .troubles import CROWDED, SAT_ON, find_sat_on, rows_with_few_paths, warning_at
from .votes import SPLIT, split_rows
from .watch import FEW, Watch
from .windows import Window, choose_windows

MOST_ROWS_APART = 8  # so few rows each have a survey of their own, and so the Greeks of their single calls
_MOST_ROWS_SKETCHED_AHEAD = 256  # a sketch of more takes milliseconds, which show beside a GPU's run
_SAMPLED_ROWS = 16
_MOST_PATHS_UNSAMPLED = 1 << 24  # a GPU runs these in a few milliseconds, which a sample would hardly save
_MOST_LOANS = 8  # after which a row that no borrowed windows have fitted has its own
# Rows with this many paths between them are worth a trial, on this part of a row's paths and at least so many.
_TRIAL_ABOVE = 1 << 15
_TRIAL_PART = 64
_FEWEST_TRIAL_PATHS = 4096


@dataclass
class Windows:
    """The cohort of each row, by its place in `cohorts`. One run leaves these to another."""

    cohorts: list[Cohort]
    places: Integers
    is_trial: bool = False


class JumpMonitor(Monitor):
    """Sets and checks the windows of one run.

    With `estimating`, the kernel has the jump terms. Without, no decision can have one, and it may only warn.
    """

    sketch: Sketch | None = None
    columns: Columns | None = None  # while no window changes
    trusted: tuple[Cohort, list[Window]] | None = None  # whose windows all rows have, until the sketch is made
    unlike: Sequence[int] = ()  # the rows that should not have had those

    def __init__(
        self, feature: Feature, program: Program, request: Request, surveying: Surveying, estimating: bool
    ) -> None:
        self.feature = feature
        self.program = program
        self.request = request
        self.estimating = estimating
        self.surveyor = Surveyor(program, surveying, request)
        self.trial_seconds = 0.0
        self.crowded: Sequence[Site | None] = ()  # the roundings that are too fine for their jumps to be found
        rows = request.table.rows
        self.inherits = bool(request.inherited)
        if request.inherited:
            self.windows: Windows = request.inherited[feature]
            return
        self.windows = Windows([], np.zeros(rows, np.intp))
        self.loans = np.zeros(rows, np.intp)
        if rows > _MOST_ROWS_SKETCHED_AHEAD and estimating and not program.recipe.strict and self.lend_on_trust():
            return
        if rows > MOST_ROWS_APART and not program.recipe.strict:
            self.sketch = Sketch(self.surveyor, request.table)
        self.form_cohorts(np.arange(rows))

    @property
    def seconds(self) -> float:  # type: ignore[override]
        return self.surveyor.seconds + self.trial_seconds

    def lend_on_trust(self) -> bool:
        """Give every row one set of windows, unless a sample of the rows cannot share it. Return whether they have it.

        The sketch of all rows can then wait until the launch is under way: see `check_trust`.
        """
        table = self.request.table
        is_on_gpu = self.program.target is not self.surveyor.program.target
        if is_on_gpu and table.rows * self.request.paths <= _MOST_PATHS_UNSAMPLED:
            cohort = self.survey_row(table.rows // 2)
        elif not (shared := self.shared_by_a_sample()):
            return False
        else:
            cohort = shared
        self.windows.cohorts.append(cohort)
        self.loans += 1
        self.trusted = cohort, cohort.windows
        self.run_trial(range(1))
        return True

    def shared_by_a_sample(self) -> Cohort | None:
        table = self.request.table
        sample = np.linspace(0, table.rows - 1, _SAMPLED_ROWS).astype(np.intp)
        try:
            sketch = Sketch(self.surveyor, table.take(sample))
        except Failure:
            return None  # the whole sketch will name the first row that fails
        rows = np.arange(_SAMPLED_ROWS)
        lender = sketch.choose_lender(rows)
        cohort = self.survey_row(int(sample[lender]))
        return cohort if sketch.can_borrow(rows, lender, cohort.survey, cohort.windows).all() else None

    def check_trust(self) -> None:
        if self.trusted:
            cohort, windows = self.trusted
            table = self.request.table
            self.sketch = Sketch(self.surveyor, table)
            borrows = self.sketch.can_borrow(np.arange(table.rows), cohort.judges[0], cohort.survey, windows)
            self.unlike = np.flatnonzero(~borrows).tolist()
            self.trusted = None

    def meanwhile(self) -> None:
        seconds = self.surveyor.seconds
        with suppress(Failure):  # the launch or the review will meet it again
            self.check_trust()
            self.sat_on(self.windows.cohorts[0])
        self.surveyor.seconds = seconds  # the launch counts them

    def form_cohorts(self, rows: Integers) -> None:
        """Give each of some rows new windows: its own, or those of a row that is like it."""
        cohorts = self.windows.cohorts
        places = self.windows.places
        first = len(cohorts)
        self.loans[rows] += 1
        while len(rows):
            lender = self.sketch.choose_lender(rows) if self.sketch else int(rows[0])
            cohort = self.survey_row(lender)
            joining = rows == lender
            if self.sketch and self.loans[lender] <= _MOST_LOANS:
                joining = self.sketch.can_borrow(rows, lender, cohort.survey, cohort.windows)
            places[rows[joining]] = len(cohorts)
            cohorts.append(cohort)
            rows = rows[~joining]
        self.columns = None
        if self.estimating:
            self.run_trial(range(first, len(cohorts)))

    def survey_row(self, row: int) -> Cohort:
        arguments = self.request.table.row(row)
        boundaries = self.surveyor.boundaries
        with standing_for([row]):
            survey = self.surveyor.survey(arguments)
        watches = [Watch(window) for window in choose_windows(boundaries, survey)]
        return Cohort(boundaries, self.program.recipe.real, survey, watches, [row])

    def sat_on(self, cohort: Cohort) -> Sequence[int]:
        if cohort.sat_on is None:
            with standing_for(cohort.judges):
                arguments = self.request.table.row(cohort.judges[0])
                cohort.sat_on = find_sat_on(self.surveyor, arguments, cohort.survey)
        return cohort.sat_on

    def run_trial(self, places: range) -> None:
        """Find on a few paths what would cost a second run, and share the reruns out among the decisions."""
        request = self.request
        rows: list[int] = []
        trying: dict[int, range] = {}  # by a cohort's place, its rows in the trial
        for place in places:
            members = np.flatnonzero(self.windows.places == place)
            if request.paths * len(members) >= _TRIAL_ABOVE:
                # A jump must fade in the first and last rows too, for all to be given a narrow window.
                own = dict.fromkeys([*self.windows.cohorts[place].judges, int(members[0]), int(members[-1])])
                trying[place] = range(len(rows), len(rows) + len(own))
                rows += own
        if not rows:
            return
        cohorts = [self.windows.cohorts[place].judged_by(own[:1]) for place, own in trying.items()]
        windows = Windows(cohorts, np.repeat(range(len(cohorts)), [*map(len, trying.values())]), is_trial=True)
        paths = max(request.paths // _TRIAL_PART, _FEWEST_TRIAL_PATHS)
        if self.program.blueprint.reads_path_index:
            paths = min(paths, request.paths)
        trial = replace(request, table=request.table.take(rows), paths=paths, inherited={self.feature: windows})
        trial.is_heeded = False
        trial.meanwhile = ()
        try:
            with standing_for(rows):
                outcome = run(self.program, trial)
        except Failure:
            if paths < (request.population or 0):
                return  # part of a population may lack a rare event, and the run will meet any true failure
            raise
        self.trial_seconds += outcome.seconds
        for (place, tried_rows), tried in zip(trying.items(), cohorts):
            tried.prepare_full_run(outcome.sums, list(tried_rows), request.paths)
            self.windows.cohorts[place].watches = tried.watches

    def supply(self, table: Table) -> Table:
        if not self.estimating:
            return table
        if self.columns is None:
            arguments = [cohort.arguments() for cohort in self.windows.cohorts]
            places = self.windows.places
            self.columns = {name: np.array([each[name] for each in arguments])[places] for name in arguments[0]}
        return table.with_columns(self.columns)

    def by_cohort(self, rows: Integers) -> Iterator[tuple[int, Cohort, Integers]]:
        places = self.windows.places[rows]
        for place in np.unique(places).tolist():
            yield place, self.windows.cohorts[place], rows[places == place]

    def review(self, rows: Rows, sums: Sums) -> Rows:
        again: list[int] = []
        self.check_trust()
        strays = list(self.unlike)
        self.unlike = ()
        judged = np.setdiff1d(rows, strays) if strays else np.asarray(rows)
        for place, cohort, own in self.by_cohort(judged) if self.estimating else ():
            is_judge = np.isin(own, cohort.judges)
            if is_judge.any() and cohort.revise(sums, final=not self.windows.is_trial):
                again += np.flatnonzero(self.windows.places == place).tolist()
            elif not is_judge.all() and not self.windows.is_trial:
                misfits = own[~cohort.fits(sums, own) & ~is_judge]
                if self.inherits:
                    again += self.split_off(cohort, misfits, sums)
                else:
                    strays += misfits.tolist()
        if strays:
            self.form_cohorts(np.sort(strays))
        if again:
            self.columns = None
        return [*again, *strays]

    def split_off(self, cohort: Cohort, misfits: Integers, sums: Sums) -> list[int]:
        """Move the groups of some rows to a copy of their cohort, which the first group judges.

        Return the rows whose windows that has changed.
        """
        size = self.request.group_size
        windows = self.windows
        while len(misfits):
            rows = np.add.outer(np.unique(misfits - misfits % size), np.arange(size)).ravel()
            cohort = cohort.judged_by(rows[:size].tolist())
            windows.places[rows] = len(windows.cohorts)
            windows.cohorts.append(cohort)
            if cohort.revise(sums, final=True):
                return cast("list[int]", rows.tolist())
            # The judges have given up on one boundary. The others may have misfits at another.
            misfits = rows[size:][~cohort.fits(sums, rows[size:])] if len(rows) > size else rows[:0]
        return []

    def bequest(self, rows: Rows) -> Windows:
        kept, places = np.unique(self.windows.places[rows], return_inverse=True)
        return Windows([self.windows.cohorts[place].judged_by(()) for place in kept], places)

    def warnings(self, sums: Sums) -> Warnings:
        found: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for _, cohort, rows in () if self.windows.is_trial else self.by_cohort(np.arange(len(sums.means))):
            troubles = dict.fromkeys(self.sat_on(cohort), SAT_ON)
            for number in cohort.decisions if self.estimating else ():
                trouble = troubles.get(number) or cohort.watches[number].trouble
                troubles |= {number: trouble} if trouble else {}
                if not trouble and sums.paths > 1:
                    found[number, FEW] += rows_with_few_paths(cohort, self.sketch, number, rows, sums)
            for number, trouble in troubles.items():
                found[number, trouble] += rows.tolist()
        for number, split in () if self.windows.is_trial else split_rows(sums).items():
            found[number, SPLIT] += split
        messages = {warning_at(site, CROWDED): [*range(len(sums.means))] for site in self.crowded}
        for (number, trouble), affected in found.items():
            if affected:
                messages.setdefault(warning_at(self.surveyor.boundaries[number].site, trouble), []).extend(affected)
        return messages
