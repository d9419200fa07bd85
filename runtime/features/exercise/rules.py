"""Fits the rule of `nabla.exercise` by Longstaff and Schwartz's regression, on paths that no call prices."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....errors import NablaError, NumericalError
from ....ir.nodes import Function, Space
from ....ir.site import describe
from ....passes.optimise.simplify import simplify
from ....passes.pipeline import Recipe
from ....passes.staging.limits import enforce_limits
from ...engine.program import Attempt, Failure, Job, Program
from ...launch import Floats, Launch, on_host
from ...target import Target, find_target
from ..memo import Memo
from . import rewrite as exercise
from .rewrite import SCALING, Shape, monomials, terms_for, use_rules

_PATHS, _FEWEST_PATHS, _TRIAL_PATHS = 1 << 17, 1 << 12, 1 << 13
_MOST_BYTES = 1 << 29
_MOST_DATES = 1 << 17
_SEED = 0x6578657263697365
_NEAR_SHARE = 0.3  # of paths, which count as near the boundary
_LARGEST = 1e100  # whose squares can be summed
_PATHS_FOR_A_TERM = 20  # with fewer, the regression is a constant


@dataclass
class Rule:
    rows: Any  # see `passes/exercise.py`
    table: Floats
    seconds: float = 0.0  # that the fit took, until a call counts them

    def claim_seconds(self) -> float:
        seconds, self.seconds = self.seconds, 0.0
        return seconds

    @property
    def arguments(self) -> dict[str, Any]:
        sizes = {exercise.DATES: len(self.rows), exercise.RULES_SIZE: self.table.size}
        return {exercise.ROWS: self.rows, exercise.RULES: self.table, **sizes}


def _stops(rule: Floats, variables: Floats) -> Any:
    """`variables` holds the payout and the state, as [variable, path]."""
    count = len(variables)
    coefficients = rule[1 + SCALING * count :][: len(terms_for(count - 1))]
    return (rule[0] < variables[0]) & (coefficients @ _basis(rule, variables) < 0)


def _basis(rule: Floats, variables: Floats) -> Floats:
    least, most, mean, scale = rule[1 : 1 + SCALING * len(variables)].reshape(-1, SCALING).T[:, :, None]
    return np.array(monomials(list((variables.clip(least, most) - mean) * scale), np.ones(variables.shape[1])))


def _regress(basis: Floats, gains: Floats, weights: Any) -> Floats:
    weighted = basis * weights
    products = weighted @ basis.T
    # Scaled to a unit diagonal, so that only terms that repeat others are dropped.
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    return np.linalg.lstsq(products / np.outer(sizes, sizes), weighted @ gains / sizes, 1e-10)[0] / sizes  # type: ignore[no-any-return]


def _fit_date(rule: Floats, variables: Floats, values: Floats) -> Any:
    """Fill in one date's rule, from the paths that reach it and what going on gives them. Returns those that stop."""
    # A payout that beats no path's future is out of the money, and only spoils the fit.
    (chosen,) = np.nonzero(variables[0] > values.min())
    if not len(chosen):
        return chosen
    rule[0], variables, gains = values.min(), variables.take(chosen, axis=1), values[chosen] - variables[0, chosen]
    means, spreads = variables.mean(axis=1), variables.std(axis=1)
    telling = (spreads > 1e-12 * abs(means)) & (len(chosen) >= _PATHS_FOR_A_TERM * len(terms_for(len(means) - 1)))
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=telling)
    end = 1 + SCALING * len(means)
    rule[1:end] = np.ravel([variables.min(axis=1), variables.max(axis=1), means, scales], order="F")
    basis = _basis(rule, variables)
    coefficients = _regress(basis, gains, 1.0)
    # Only the fit's sign matters, so it is made again with most weight where that changes.
    fitted = np.square(coefficients @ basis)
    if near := float(np.quantile(fitted[:: len(fitted) // 1024 + 1], _NEAR_SHARE)):
        coefficients = _regress(basis, gains, near / (near + fitted))
    rule[end : end + len(basis)] = coefficients
    return chosen[coefficients @ basis < 0]


class Rules:
    """The `Rule` for each call of one payoff. It depends on the inputs alone, so every seed and target shares it."""

    def __init__(self, traced: Function, host: Target, strict: bool, supervise: Callable[[Program], Program]) -> None:
        self.shape, self.recorder = Shape(traced), enforce_limits(simplify(use_rules(traced, recording=True)))
        self.program = supervise(Program(self.recorder, Recipe(strict=strict), host, 0))
        self.followers: dict[str, Program] = {}
        self.of = Memo([each.name for each in traced.parameters if each not in traced.buffers(Space.OUTPUT)], self.fit)

    def never(self, rows: Any) -> Rule:
        table = np.zeros((rows.max() + 1, self.shape.width))
        table[:, 0] = math.inf
        return Rule(rows, table)

    def launch(self, program: Program, job: Job, rule: Rule) -> Launch:
        sizes = {exercise.PATHS: job.paths, exercise.RECORDS_SIZE: len(rule.table) * self.shape.fields * job.paths}
        job.arguments = {**job.arguments, **rule.arguments, **sizes}
        return Attempt(program).launch(job)

    def train(self, arguments: Mapping[str, Any], rule: Rule, paths: int) -> tuple[Any, Floats]:
        """The dates that paths reach, and their records."""
        try:
            launch = self.launch(self.program, Job(arguments, _SEED, 0, paths, None), rule)
        except Failure as failure:
            failure.note = "This came up while the exercise rule was fitted, on paths of its own that never stop early."
            raise
        return _reached(launch), launch.outputs.reshape(-1, self.shape.fields, paths)

    def find_rows(self, arguments: Mapping[str, Any]) -> Any:
        dates = 512
        while (reached := self.train(arguments, self.never(np.zeros(dates, int)), _TRIAL_PATHS)[0])[-1]:
            if (dates := 4 * dates) > _MOST_DATES:
                problem = (
                    f"The loops around nabla.exercise make more than {_MOST_DATES // len(self.shape.calls):,} trips"
                )
                raise NablaError(describe(problem, self.shape.calls[0].site, "Step between dates in an inner loop."))
        reached = reached[: np.flatnonzero(reached).max(initial=0) + 2]
        return np.cumsum(reached) * reached

    def fit(self, arguments: Mapping[str, Any]) -> Rule:
        arguments = on_host(arguments)
        self.program.executables(self.program.build(), Job(arguments, _SEED, 0, 1, None))
        started, rule = time.perf_counter(), self.never(self.find_rows(arguments))
        paths = min(_PATHS, 1 << (_MOST_BYTES // (8 * len(rule.table) * self.shape.fields)).bit_length() >> 1)
        if paths < _FEWEST_PATHS:
            problem = f"nabla.exercise has {len(rule.table) - 1:,} dates here, which is too many to fit a rule for"
            raise NablaError(describe(problem, self.shape.calls[0].site, "Use fewer dates, or a shorter state."))
        records = self.train(arguments, rule, paths)[1]
        values = records[0, 0]
        for date in np.flatnonzero(rule.rows)[::-1]:
            record = records[rule.rows[date], : 2 + self.shape.states[date % len(self.shape.calls)]]
            (here,) = np.nonzero(record[0])
            variables = record[1:] if len(here) == paths else record[1:].take(here, axis=1)
            if not abs(variables).max(initial=0) < _LARGEST:
                problem = f"The payout and state of nabla.exercise must be numbers below {_LARGEST:g} to fit a rule to"
                raise NumericalError(describe(problem, self.shape.calls[date % len(self.shape.calls)].site))
            stopping = here[_fit_date(rule.table[rule.rows[date]], variables, values[here])]
            values[stopping] = record[1, stopping]
        self.require_payouts(arguments, rule)
        rule.seconds = time.perf_counter() - started
        return rule

    def require_payouts(self, arguments: Mapping[str, Any], rule: Rule) -> None:
        """The fit took it that a path which stops is worth its payout."""
        records = self.train(arguments, rule, _FEWEST_PATHS)[1]
        values, slack = records[0, 0], 1e-9 * abs(records[:, :2]).max(axis=(0, 2))[1]
        for row, path in np.argwhere((records[1:, 0] == 2) & (abs(records[1:, 1] - values) > slack))[:1]:
            call = self.shape.calls[np.flatnonzero(rule.rows)[row] % len(self.shape.calls)]
            problem = f"A path stops here for {records[row + 1, 1, path]:.6g}, but then returns {values[path]:.6g}"
            advice = (
                "Give nabla.exercise what the payoff will return if it stops: discounted, and with all paid so far."
            )
            raise ValueError(describe(problem, call.site, advice))

    def decider(self, job: Job, sampler: str) -> Callable[[Floats], bool]:
        """For plain Python on one path. It cannot know its dates, so those are the interpreter's."""
        rule = self.of(job.arguments)
        if sampler not in self.followers:
            self.followers[sampler] = Program(self.recorder, Recipe(sampler=sampler), find_target("cpu"), 0)
        try:
            launch = self.launch(self.followers[sampler], job, rule)
        except Failure as failure:
            launch = failure.launch
        rows = iter(rule.rows[_reached(launch)])
        return lambda variables: bool(_stops(rule.table[next(rows, 0)], variables[:, None])[0])


def _reached(launch: Launch) -> Any:
    start = launch.inputs.offset(exercise.REACHED)
    return launch.sums[start : start + int(launch.inputs.numbers[launch.inputs.offset(exercise.DATES)])].any(axis=1)
