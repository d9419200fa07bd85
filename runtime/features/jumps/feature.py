"""Jumps, as the compiler and the engine see them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ....ir.nodes import Function
from ....passes.optimise.simplify import simplify
from ....passes.plan import Draft
from ...compiling.program import Program
from ...engine.hooks import Feature, Monitor, features_of
from ...engine.request import Request
from ..probes.host import host_program
from .monitor import JumpMonitor
from .rewrite import add_jumps
from .rounding.gauge import judge_roundings, roundings_of
from .rounding.rewrite import leave_out_roundings, with_values_of
from .survey import Surveying, Surveyor, boundaries_of


@dataclass(frozen=True)
class Jumps(Feature):
    name = "jumps"
    estimating: bool  # whether any decision can add a term to the Greeks
    rounds: bool  # whether the payoff has roundings, which only a run can judge
    # Those, by their numbers: see `judge_roundings`.
    fine: frozenset[int] = frozenset()
    crowded: frozenset[int] = frozenset()

    @staticmethod
    def for_program(pathwise: Program, rounds: bool, fine: frozenset[int] = frozenset()) -> Jumps:
        """The feature for a program in which an input moves a decision that may jump."""
        boundaries = boundaries_of(host_program(pathwise, Surveying(pathwise.recipe.inputs, fine)))
        return Jumps(any(boundary.is_candidate for boundary in boundaries), rounds, fine)

    def before_split(self, whole: Function, draft: Draft) -> Function:
        inputs = draft.recipe.inputs
        if self.estimating:
            made = add_jumps(*Surveying(inputs, self.fine).prepared(whole, draft))
        else:
            made = leave_out_roundings(whole, inputs, self.fine)
        if self.fine:
            made = with_values_of(whole, made)
        return whole if made is whole else simplify(made)

    def adapted(self, program: Program, request: Request) -> Feature:
        if not self.rounds:
            return self
        if request.inherited:
            return next(each for each in request.inherited if isinstance(each, Jumps))
        fine, crowded = judge_roundings(program, request)
        return replace(Jumps.for_program(program, True, fine), crowded=crowded)

    def start(self, program: Program, request: Request) -> Monitor:
        if not request.reviewed:
            return Monitor()
        monitor = JumpMonitor(self, program, request, Surveying(program.recipe.inputs, self.fine), self.estimating)
        monitor.crowded = [roundings_of(program)[number].site for number in sorted(self.crowded)]
        return monitor


def surveyor_of_values(program: Program, request: Request) -> Surveyor:
    """A surveyor for a client that wants only the paths' values. That of the program's jumps is compiled already."""
    jumps = next((each for each in features_of(program) if isinstance(each, Jumps)), None)
    surveying = Surveying(program.recipe.inputs, jumps.fine) if jumps else Surveying(frozenset(), frozenset())
    return Surveyor(program, surveying, request)
