"""The slopes of one run of a host function, as the parameter that its call's trace reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...errors import amend, listed, warn
from ...ir.nodes import Value
from ...ir.site import Site, describe
from ..inputs.reads import Read
from .differences import Differences, Doubt, Undefined
from .function import HostFailure, Run, Runs, apply
from .jacobians import given_slopes
from .parts import Floats, Path, flattened, layout_of, numbers_of, part_at, typed_as_integers

_MANY_NUMBERS = 10_000  # to bump. So many are more likely a history than quotes.
_NAMED_NUMBERS = 4
_DOUBTS = {
    Doubt.KINK: "has a kink there, so they use the mean of its two slopes",
    Doubt.JUMP: "jumps there, so they use its slope on the side where it does not",
    Doubt.ROUGH: "has no slope that its differences agree on: it is noisy, rounded, or infinitely steep",
    Doubt.RANDOM: "gives different results for the same arguments",
}
_ADVICE = "Tighten its solver's tolerance, give nabla.host a jacobian=, or leave that input out of greeks=."


class Leaf(NamedTuple):
    """A number or array in the arguments or the result, with its value in the IR."""

    path: Path
    label: str
    node: Value


@dataclass(eq=False)
class HostCall:
    """One call in a trace, with those of its inputs and outputs that can have slopes."""

    name: str
    site: Site | None
    read: Read  # of its `Run`
    inputs: list[Leaf]
    outputs: list[Leaf] = field(default_factory=list)

    def centre(self, run: Run) -> Floats:
        return flattened(run.inputs, [each.path for each in self.inputs])

    def slopes(self, run: Run, runs: Runs) -> Floats:
        """As [output, input], flattened. Those that no Greek needs are zero."""
        useful = {each.path for each in self.outputs if each.node in runs.useful}
        wanted = [each for each in self.inputs if each.node in runs.moved and useful]
        key = (tuple((each.path, each.label) for each in wanted), frozenset(useful))
        if key not in run.slopes:
            run.slopes[key] = self.work_out(run, wanted, useful) if wanted else ({}, [])
        blocks, warnings = run.slopes[key]
        runs.warnings += tuple(warnings)
        count = sum(each.size for each in run.outputs.values())
        columns = [blocks.get(each.path, np.zeros((count, run.inputs[each.path].size))) for each in self.inputs]
        return np.hstack(columns).ravel()

    def work_out(self, run: Run, wanted: list[Leaf], useful: set[Path]) -> tuple[dict[Path, Floats], list[str]]:
        name = run.function.__name__
        blocks = given_slopes(run, name, self.site) if run.function.jacobian else {}
        bumped = [each for each in wanted if each.path not in blocks]
        if not bumped:
            return blocks, []
        paths = [each.path for each in bumped]
        ends = np.cumsum([run.inputs[path].size for path in paths])
        if ends[-1] >= _MANY_NUMBERS:
            problem = f"{name}() will run twice for each of the {ends[-1]:,} numbers whose Greeks are wanted"
            warn(describe(problem, self.site, "Name fewer inputs in greeks=, or give nabla.host a jacobian=."))

        def evaluate(numbers: Floats) -> Floats:
            moved = ((path, part.reshape(run.inputs[path].shape)) for path, part in zip(paths, np.split(numbers, ends)))
            changes = {path: part for path, part in moved if part.tobytes() != run.inputs[path].tobytes()}
            try:
                outputs = numbers_of(apply(run.function.__wrapped__, run.arguments, changes))
            except HostFailure as failure:
                raise Undefined(failure.error) from None
            if layout_of(outputs) != run.layout[1]:
                raise Undefined(ValueError(f"{name}() returns another shape, or what is not a real number."))
            return flattened(outputs, list(outputs))

        def name_of(number: int) -> str:
            leaf = int(np.searchsorted(ends, number, "right"))
            shape = run.inputs[paths[leaf]].shape
            index = [int(each) for each in np.unravel_index(number - (ends[leaf - 1] if leaf else 0), shape)]
            return f"`{bumped[leaf].label}{index or ''}`"

        sizes = [each.size for each in run.outputs.values()]
        differences = Differences(
            evaluate,
            flattened(run.inputs, paths),
            np.concatenate([typed_as_integers(part_at(run.arguments, path)) for path in paths]),
            flattened(run.outputs, list(run.outputs)),
            np.repeat([path in useful for path in run.outputs], sizes),
            sizes,
        )
        try:
            slopes, doubts = differences.slopes()
        except Undefined as undefined:
            error = undefined.error
            note = f"This came up when {name_of(undefined.number)} was moved to either side, for the slopes of "
            amend(error, f"{note}{name}(). Leave that input out of greeks=, or give a jacobian=.", "\n  ")
            raise HostFailure(error) from None
        warnings = []
        for doubt, numbers in doubts.items():
            names = listed(map(name_of, numbers), _NAMED_NUMBERS)
            problem = f"The Greeks by {names} may be wrong: {name}() {_DOUBTS[doubt]}"
            warnings.append(describe(problem, self.site, _ADVICE))
        return blocks | dict(zip(paths, np.split(slopes, ends, axis=1))), warnings
