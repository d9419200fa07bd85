"""A payoff compiled with one set of options for one device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from ...ir.nodes import F64
from ...ir.profile import Profile
from ...lazy import lazy
from ...passes.plan import Recipe, Rewrite
from ..target import Executable, Target
from .blueprint import Blueprint
from .build import Build, Part, profile_for

_executable_of = attrgetter("executable")


class Program:
    """A recipe for one device, with a build for each variant of it that a run has turned out to need."""

    def __init__(self, blueprint: Blueprint, recipe: Recipe, target: Target, device: int) -> None:
        self.blueprint = blueprint
        self.recipe = recipe
        self.target = target
        self.device = device
        self.features = (*blueprint.features, *recipe.features)
        self.builds: dict[tuple[bool, int, bool, bool], Build] = {}
        # An index that comes from a draw is taken not to be negative, until a path fails. The bits are the same.
        self.negative_indexes = False
        self.has_device = False

    @lazy
    def profile(self) -> Profile:
        return profile_for(self.recipe, self.target, self.device)

    def build(self, guards_zeros: bool = False, checkpoints: int = 0, without_tables: bool = False) -> Build:
        if checkpoints < self.recipe.checkpoints:
            checkpoints = self.recipe.checkpoints
        without_tables |= self.recipe.without_tables
        key = guards_zeros, checkpoints, without_tables, self.negative_indexes
        build = self.builds.get(key)
        if build is None:
            recipe = replace(
                self.recipe,
                guards_zeros=guards_zeros,
                checkpoints=checkpoints,
                without_tables=without_tables,
                negative_indexes=self.negative_indexes,
            )
            build = self.builds[key] = Build(self.blueprint, recipe, self.target, self.device)
        return build

    def with_feature(self, old: Rewrite, new: Rewrite) -> Program:
        if new == old:
            return self
        features = tuple(new if each is old else each for each in self.recipe.features)
        return program_for(self.blueprint, replace(self.recipe, features=features), self.target, self.device)

    def require_device(self) -> None:
        if not self.has_device:
            self.target.require_device(self.device, self.recipe.real is F64)
            self.has_device = True

    def executables(self, build: Build, parts: Sequence[Part], request: object) -> list[Executable]:
        """Compile some parts of a build, unless they are ready."""
        if not build.has_run and not build.single and self.blueprint.before_compiling:
            self.blueprint.before_compiling(self, build, request)
        executables = list(map(_executable_of, parts))
        build.has_run = True
        return executables


def program_for(blueprint: Blueprint, recipe: Recipe, target: Target, device: int = 0) -> Program:
    return blueprint.keep((recipe, target, device), Program, blueprint, recipe, target, device)
