"""Puts the outputs of several results on one footing, and makes a result of what is worked out from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import warn
from ...frontend.outputs import Leaf, Several
from ...frontend.tracer import Path
from ...runtime.launch import Floats, Integers
from ..arguments import Container, Input, InputTree, dotted, leaves
from ..derivatives import Numbers
from ..estimates import Draws, Estimates
from ..residuals import VALUE, Key, Residuals
from .merging import merged_inputs, places_in, row_order
from .noisy import Noisy

# The value, Greeks and gammas of one output. After the value's axes, each has one for the elements of each of its
# inputs. What is missing is zero.
Figures: TypeAlias = dict[Key, Noisy]

_FACTS = ("paths", "seed", "device", "precision")


class Operand(NamedTuple):
    """Some or all of the outputs of a result."""

    estimates: Estimates
    outputs: Leaf | Several


@dataclass
class Branch:
    """A tuple, dict or record of figures."""

    cls: type
    parts: dict[Any, Figures | Branch]


class Footing:
    """The inputs, rows and batches that some results have between them."""

    def __init__(self, results: Sequence[Estimates], is_linear: bool) -> None:
        self.results = results
        noisy = [each.residuals for each in results if each.residuals.occupied.any()]
        self.kept = min((len(each.occupied) for each in noisy), default=1)
        self.occupied = np.any([np.zeros(self.kept, bool), *(each.occupied_among(self.kept) for each in noisy)], axis=0)
        draws = [each.draws for each in results if each.residuals.occupied.any()]
        self.draws = tuple(dict.fromkeys(chain(*draws)))
        if any(run[-1] for run in self.draws):
            _require_same_batches(draws)
        self.left_out: dict[Path, str] = {path: why for each in results for path, why in (each.left_out or {}).items()}
        self.inputs = merged_inputs([each.inputs for each in results], self.left_out)
        gamma_inputs = merged_inputs([each.gamma_inputs for each in results], self.left_out)
        gamma_inputs = _without(gamma_inputs, self.unknown_gammas(gamma_inputs, is_linear))
        self.gamma_inputs = gamma_inputs if any(gamma_inputs.values()) else {}
        self.sources = {each.path: each for each in leaves(self.inputs)}
        self.moved = {each.path: each for each in leaves(self.gamma_inputs)}
        # The inputs for which a Greek of some result is missing or incomplete.
        self.lacking = {
            path for each in results for path in (*each.undifferentiated, *each.derivatives.settled().incomplete)
        }
        sweeps = [each for each in results if each.scenarios is not None]
        if len(counts := {each.rows for each in sweeps}) > 1:
            raise ValueError(f"Sweeps of {' and '.join(str(rows) for (rows,) in counts)} rows cannot be combined")
        self.scenarios = sweeps[0].scenarios if sweeps else None
        self.row_labels = sweeps[0].row_labels if sweeps else None

    def unknown_gammas(self, gamma_inputs: InputTree, is_linear: bool) -> set[Path]:
        """The inputs for which a result lacks what the gammas need. To count that as zero would be wrong."""
        unknown = set()
        for each in self.results if gamma_inputs else ():
            greeks, gammas = ({leaf.path for leaf in leaves(tree)} for tree in (each.inputs, each.gamma_inputs))
            unknown |= (greeks - gammas) | (set() if is_linear else gammas - greeks)
        if names := [dotted(each.path) for each in leaves(gamma_inputs) if each.path in unknown]:
            warn(
                f"The gammas by {', '.join(names)} are left out, since not every result has what they need. "
                "Name those inputs in both gammas= and greeks= of every call."
            )
        return unknown

    @property
    def gamma_keys(self) -> list[Key]:
        return [(by, source) for by in self.moved for source in self.sources]

    def figures(self, estimates: Estimates, output: Leaf, axes: int | None = None) -> Figures:
        """One output. With `axes`, it gets that many, after one for the rows if any of the results is a sweep."""
        numbers = estimates.derivatives.settled().numbers
        residuals = estimates.residuals
        rows = len(estimates.values) if estimates.rows else 1
        order = row_order(self.row_labels, estimates.row_labels, "the other sweep")
        shape = (*estimates.rows, *output.shape)
        if axes is not None:
            shape = (rows,) * (self.scenarios is not None) + (1,) * (axes - len(output.shape)) + output.shape

        def of(*sources: Input) -> Noisy:
            key = tuple(each.path for each in sources)
            found, errors = numbers[key] if key else (estimates.values, estimates.errors)
            found, errors = found.reshape(rows, -1), errors.reshape(rows, -1)
            sizes = [each.size for each in sources]

            def own_part(flat: Floats) -> Floats:
                lead = flat.shape[:-2]
                by_output = flat.reshape(*lead, rows, estimates.values.shape[-1], math.prod(sizes))
                return by_output[..., order, :, :][..., output.span, :].reshape((*lead, *shape, *sizes))

            noise = residuals.of(key, found, sources[-1].shape if sources else (), self.kept)
            noisy = Noisy(found, noise, None if noise is None else errors).rearranged(own_part)
            for axis, own, merged in zip((-1, -2), sources[::-1], (self.sources, self.moved)):
                if (places := places_in(merged[own.path], own)) is not None:
                    noisy = noisy.rearranged(partial(_placed, places, merged[own.path].size, axis))
            return noisy

        sources = [each for each in leaves(estimates.inputs) if each.path in self.sources]
        moved = [each for each in leaves(estimates.gamma_inputs) if each.path in self.moved]
        greeks: Figures = {(each.path,): of(each) for each in sources}
        return {VALUE: of()} | greeks | {(by.path, each.path): of(by, each) for by in moved for each in sources}

    def result(
        self, made: Figures | Branch, scenarios: Sequence[Any] | None, row_labels: Sequence[Any] | None
    ) -> Operand:
        """The result that has these figures. With `scenarios`, their first axis is the row."""
        flat: list[tuple[Leaf, Figures]] = []
        row_axes = int(scenarios is not None)

        def lay_out(part: Figures | Branch) -> Leaf | Several:
            if isinstance(part, Branch):
                return Several(part.cls, {key: lay_out(each) for key, each in part.parts.items()})
            flat.append((Leaf(flat[-1][0].span.stop if flat else 0, part[VALUE].estimates.shape[row_axes:]), part))
            return flat[-1][0]

        outputs = lay_out(made)
        rows = () if scenarios is None else (len(scenarios),)
        numbers: dict[Key, tuple[Floats, Floats]] = {}
        known: dict[Key, Floats] = {}
        for key in (VALUE, *((path,) for path in self.sources), *self.gamma_keys):
            sizes = [inputs[path].size for path, inputs in zip(key[::-1], (self.sources, self.moved))][::-1]
            shapes = [(*rows, *leaf.shape, *sizes) for leaf, _ in flat]
            parts = [figures.get(key, _ZERO) for _, figures in flat]
            join = partial(_joined, math.prod(rows), shapes)
            numbers[key] = join([each.estimates for each in parts]), join([each.errors for each in parts])
            if any(each.residuals is not None for each in parts):
                known[key] = join([each.residuals for each in parts], self.kept)
        values, errors = (each if rows else each[0] for each in numbers.pop(VALUE))
        doubts = [doubt for each in self.results for doubt in each.derivatives.settled().doubts]
        incomplete = [path for path in self.sources if path in self.lacking]
        derivatives = Numbers(numbers, list(dict.fromkeys(doubts)), Residuals(self.occupied, known, set()), incomplete)
        estimates = Estimates(
            **{name: _common(getattr(each, name) for each in self.results) for name in _FACTS},
            seconds=sum({id(each): each.seconds for each in self.results}.values()),
            values=values,
            errors=errors,
            inputs=self.inputs,
            gamma_inputs=self.gamma_inputs,
            derivatives=derivatives,
            draws=self.draws,
            dependencies=self.lacking,
            scenarios=scenarios,
            row_labels=row_labels,
            left_out=self.left_out,
        )
        return Operand(estimates, outputs)


def _require_same_batches(draws: Sequence[Sequence[Draws]]) -> None:
    """A population is a batch of its own, so the runs that share its draws must share it too."""
    for ours, theirs in combinations(draws, 2):
        for (seed, start, stop, population), (other_seed, other_start, other_stop, other) in product(ours, theirs):
            is_shared = seed == other_seed and max(start, other_start) < min(stop, other_stop)
            if is_shared and (population or other) and (population, start) != (other, other_start):
                warn(
                    "These results share draws but not their populations, so the errors cannot allow for what they "
                    "share. Give them different seeds, or return both from one payoff."
                )
                return


_ZERO = Noisy(np.zeros(()))


def _common(facts: Any) -> Any:
    distinct = set(facts)
    return distinct.pop() if len(distinct) == 1 else None


def _joined(rows: int, shapes: Sequence[tuple[int, ...]], parts: Sequence[Floats | None], *lead: int) -> Floats:
    """The numbers of several outputs side by side, as [..., row, number]."""
    whole = [np.broadcast_to(0.0 if each is None else each, (*lead, *shape)) for each, shape in zip(parts, shapes)]
    return np.concatenate(
        [each.reshape(*lead, rows, math.prod(shape) // rows) for each, shape in zip(whole, shapes)], -1
    )


def _placed(places: Integers, size: int, axis: int, numbers: Floats) -> Floats:
    shape = list(numbers.shape)
    shape[axis] = size
    wider = np.zeros(shape)
    np.moveaxis(wider, axis, 0)[places] = np.moveaxis(numbers, axis, 0)
    return wider


def _without(tree: Mapping[Any, Input | Container | None], paths: set[Path]) -> InputTree:
    def pruned(part: Input | Container | None) -> Input | Container | None:
        if isinstance(part, Container):
            members = _without(part.parts, paths)
            return Container(part.cls, members) if any(members.values()) else None
        return None if part is None or part.path in paths else part

    return {key: pruned(part) for key, part in tree.items()}
