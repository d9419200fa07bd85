"""A payoff traced for one kind of arguments, and the programs compiled from that trace."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .arguments import is_selected
from .frontend.tracer import Traced
from .ir.nodes import F32, F64, Space
from .ir.site import describe
from .passes.decisions import jumps
from .passes.pipeline import Recipe
from .passes.simplify import simplify
from .passes.tangent import MOST_DIRECTIONS
from .runtime.program import Program
from .runtime.target import find_target


@dataclass
class Compiled:
    program: Program
    device: str
    jump_warning: str
    device_checked: bool = False

    def ready(self) -> Program:
        if not self.device_checked:
            self.program.target.require_device(self.program.device, self.program.recipe.real is F64)
            self.device_checked = True
        return self.program


class Specialisation:
    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.simplified = simplify(traced.function)
        self.programs: dict[object, Compiled] = {}

    def compiled(self, options: Mapping[str, Any], name: str, device: int, sampling: bool) -> Compiled:
        greeks = False if sampling else options["greeks"]
        key = (name, device, options["precision"], options["strict"], greeks and options["mode"], greeks, sampling)
        if key not in self.programs:
            traced = self.traced
            inputs = frozenset(
                each for path, (each, type) in traced.inputs.items() if type is F64 and is_selected(path, greeks)
            )
            real, mode = F32 if options["precision"] == "fp32" else F64, options["mode"] if inputs else "auto"
            # Tangents read every element of a small array on every path, so only a large one is a path's own.
            small = {
                each.name
                for each in self.simplified.buffers(Space.INPUT)
                if (each.static_size or math.inf) <= MOST_DIRECTIONS
            }
            recipe = Recipe(inputs, traced.per_path - small, real, options["strict"], mode, sampling)
            program = Program(self.simplified, recipe, find_target(name), device)
            self.programs[key] = Compiled(program, f"{name}:{device}", self.jump_warning(inputs))
        return self.programs[key]

    def jump_warning(self, inputs: frozenset[str]) -> str:
        found = jumps(self.simplified, inputs)
        if not found:
            return ""
        return describe(
            "This decision depends on a draw and on an input. If the payoff jumps there, as a digital or a barrier "
            "does, the Greeks leave out what the jump contributes",
            found[0].site,
            "The value is right. Smooth the decision with nabla.sigmoid, or accept these Greeks with pathwise=True.",
        )
