"""Jumps, as the compiler and the engine see them."""

from __future__ import annotations

from dataclasses import dataclass

from ....ir.nodes import Function
from ....passes.optimise.simplify import simplify
from ....passes.plan import Draft
from ...compiling.program import Program
from ...engine.hooks import Feature, Monitor, features_of
from ...engine.request import Request
from .boundaries import find_boundaries
from .monitor import JumpMonitor
from .rewrite import add_jumps
from .survey import Surveyor, boundaries_of, surveying_program


@dataclass(frozen=True)
class Jumps(Feature):
    name = "jumps"
    estimating: bool  # whether any decision can add a term to the Greeks

    @staticmethod
    def for_program(pathwise: Program) -> Jumps:
        """The feature for a program in which an input moves a decision that may jump."""
        boundaries = boundaries_of(surveying_program(pathwise, pathwise.recipe.inputs))
        return Jumps(any(boundary.is_candidate for boundary in boundaries))

    def before_split(self, whole: Function, draft: Draft) -> Function:
        return simplify(add_jumps(whole, find_boundaries(whole, draft.recipe.inputs))) if self.estimating else whole

    def start(self, program: Program, request: Request) -> Monitor:
        return JumpMonitor(self, program, request, self.estimating) if request.reviewed else Monitor()


def surveyor_of_values(program: Program, request: Request) -> Surveyor:
    """A surveyor for a client that wants only the paths' values. That of the program's jumps is compiled already."""
    has_jumps = any(isinstance(feature, Jumps) for feature in features_of(program))
    return Surveyor(program, program.recipe.inputs if has_jumps else frozenset(), request)
