"""The sums of a table's rows, and the means, standard errors and linear combinations that follow from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ...ir.nodes import BATCHES
from ...lazy import lazy
from ...passes.autodiff.adjoint import derivative_name
from ...passes.staging.totals import SQUARES, VALUES
from ..launch import Flags, Floats
from .request import Rows
from .residuals import merged, residual_scale

_ROUNDING = 1e-6  # a smaller error, relative to its Greek, may be nothing but rounding
_FLAT = 1e-12  # of a value. With a smaller error, it may be the same on every path.
_FEW_SLOTS = 64
_SLOTS_AT_ONCE = 256  # whose deviations stay in the cache, and need no fresh memory

with np.errstate(all="ignore"):
    _QUIET = copy_context()  # a small call feels the cost of setting this state anew


def _means(batches: Floats, paths: int) -> Floats:
    means: Floats = np.add.reduce(batches, 2)
    means /= _as_array(paths)
    return means


@lru_cache(maxsize=16)
def _as_array(count: int) -> Floats:
    """NumPy divides by this twice as fast as by a Python number, which a small call feels."""
    return np.array(float(count))


def _pieces(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _SLOTS_AT_ONCE, stop)) for first in range(start, max(stop, 1), _SLOTS_AT_ONCE)]


@lru_cache(maxsize=16)
def batch_sizes(paths: int, first_batch: int, population: int = 0) -> tuple[Floats, Floats]:
    """The paths in each batch, and the weight of its squared deviation in the variance of a mean."""
    size = min(population, paths) or 1
    units, spare = divmod(paths, size)
    counts = size * (units // BATCHES + ((np.arange(BATCHES) - first_batch) % BATCHES < units % BATCHES) * 1.0)
    counts[(first_batch + units - 1) % BATCHES] += spare
    return counts, 1 / (np.maximum(counts, 1) * ((min(units, BATCHES) - 1) * paths or math.nan))


@dataclass(frozen=True)
class Slots:
    """Where each of a kernel's sums lies in a row. A slot is one number that every path adds to."""

    sums: Mapping[str, slice]
    derivatives: Sequence[str]  # the names of the sums that are Greeks, each laid out as [output, element]
    own: Mapping[str, slice]  # in `Sums.outputs`: those to which each path adds in a place of its own
    outputs: int  # the numbers that the payoff returns
    stratified: bool  # whether the paths of a batch depend on each other, so that only the batches tell an error
    are_contrasts: bool = False  # of rows, which need no count of their carriers
    population: int = 0  # if not 0, whole populations of that size take the place of paths in the batches

    def of_greek(self, parameter: str | None) -> slice | None:
        return self.sums.get(derivative_name(parameter or ""))

    def of_contrasts(self) -> Slots:
        return replace(self, stratified=True, are_contrasts=True)

    @property
    def greek_slots(self) -> int:
        """How many slots hold Greeks. They come first."""
        return max((self.sums[name].stop for name in self.derivatives), default=0)


class Sums:
    """Every array has the row as its first axis.

    `batches` holds the sums as [row, slot, batch]. It is None once they have been summarised, as those of many rows
    are: `errors`, `summarised_carriers` and `summarised_residuals` then hold all that is left of their spread. A path's
    results are summed less their row's `shift`. `outputs` holds what is not summed in batches, such as samples.
    Summarised rows may have started in different batches, and `first_batch` is then that of one of them.
    """

    contrasts: Sums | None = None  # see `Request.contrasts`. Its rows are [group, contrast].
    summarised_carriers: dict[str, Floats]  # see `array_carriers`
    summarised_residuals: Floats  # see `residuals`. Where there are contrasts, only they have any.

    def __init__(
        self,
        slots: Slots,
        paths: int,
        first_batch: int,
        means: Floats,
        shift: Floats | None,
        outputs: Floats,
        batches: Floats | None = None,
    ) -> None:
        self.slots = slots
        self.paths = paths
        self.first_batch = first_batch
        self.means = means
        self.shift = shift
        self.outputs = outputs
        self.batches = batches
        # For a few slots of one row, Python's floats are quicker than NumPy, which a small call feels.
        self.few_means: list[float] = means.tolist()[0] if len(means) == 1 and means.size <= _FEW_SLOTS else []

    @staticmethod
    def of_batches(
        slots: Slots, paths: int, first_batch: int, batches: Floats, shift: Floats | None, outputs: Floats
    ) -> Sums:
        return Sums(slots, paths, first_batch, _QUIET.copy().run(_means, batches, paths), shift, outputs, batches)

    @property
    def batch_sizes(self) -> tuple[Floats, Floats]:
        return batch_sizes(self.paths, self.first_batch, self.slots.population)

    @np.errstate(all="ignore")
    def deviations(self, slots: slice = slice(None)) -> Floats:
        """The square of how far each batch's sum lies from its share of the total."""
        assert self.batches is not None
        deviations: Floats = self.means[:, slots, None] * self.batch_sizes[0]
        deviations -= self.batches[:, slots]
        deviations *= deviations
        return deviations

    @lazy
    @np.errstate(all="ignore")
    def errors(self) -> Floats:
        """The standard error of each slot's mean, from how the batches differ."""
        weights = self.batch_sizes[1]
        variances = [np.vecdot(self.deviations(piece), weights) for piece in _pieces(0, self.means.shape[1])]
        errors: Floats = np.sqrt(variances[0] if len(variances) == 1 else np.concatenate(variances, axis=1))
        return errors

    @np.errstate(all="ignore")
    def residuals(self, kept: int) -> Floats:
        """As [batch, row, slot], for the slots of the Greeks and then those of the values."""
        if self.batches is None:
            assert len(self.summarised_residuals) == kept
            return self.summarised_residuals
        counts = merged(self.batch_sizes[0], kept)
        spans = slice(self.slots.greek_slots), self.slots.sums[VALUES]
        parts = [merged(self.batches[:, span], kept, axis=2) - self.means[:, span, None] * counts for span in spans]
        residuals: Floats = np.concatenate([part.transpose(2, 0, 1) for part in parts], axis=2)
        residuals *= residual_scale(counts)
        return residuals

    @np.errstate(all="ignore")
    def array_carriers(self, name: str) -> Floats:
        """For one sum of Greeks, as [row, output]: in effect, how many batches carry its variance.

        The elements of an array count together, as a far corner of a surface always rests on a few paths.
        """
        if self.batches is None:
            return self.summarised_carriers[name]
        span = self.slots.sums[name]
        size = (span.stop - span.start) // self.slots.outputs
        if size < _SLOTS_AT_ONCE // 8:
            squares = self.deviations(span).reshape(len(self.means), self.slots.outputs, -1, BATCHES).sum(axis=2)
        else:
            by_output = (_pieces(start, start + size) for start in range(span.start, span.stop, size))
            squares = np.stack([sum(self.deviations(piece).sum(axis=1) for piece in each) for each in by_output], 1)
        shares = squares * self.batch_sizes[1]
        carriers: Floats = 1 / np.square(shares / shares.sum(axis=2, keepdims=True)).sum(axis=2)
        return carriers

    @np.errstate(all="ignore")
    def carriers(self, parameter: str | None) -> Floats:
        """For each row, the fewest `array_carriers` of the Greeks by one parameter, among those that have any noise."""
        name = derivative_name(parameter or "")
        if name not in self.slots.sums:
            return np.full(len(self.means), math.inf)
        variances, squares = (
            np.square(each[:, self.slots.sums[name]]).reshape(len(each), self.slots.outputs, -1).sum(axis=2)
            for each in (self.errors, self.means)
        )
        noisy = variances > _ROUNDING**2 * squares
        fewest: Floats = np.where(noisy, self.array_carriers(name), math.inf).min(axis=1)
        return fewest

    @property
    def values(self) -> Floats:
        """The mean of each of the payoff's results."""
        means = self.means[:, self.slots.sums[VALUES]]
        return means if self.shift is None else means + self.shift

    @property
    def variances(self) -> Floats:
        """The variance of one path's results. In a population, that includes what it does to the others'."""
        means = self.means[:, self.slots.sums[VALUES]]
        least = np.nan_to_num(np.square(self.value_errors) * self.paths) if self.slots.population else 0.0
        return np.maximum(self.means[:, self.slots.sums[SQUARES]] - means * means, least)

    @property
    def is_flat(self) -> Flags:
        """As [row, output]: whether a result seems to be the same on every path."""
        if self.slots.population:  # where one population has no errors, however its paths differ
            return self.value_errors <= _FLAT * abs(self.values)
        return ~(self.value_errors > _FLAT * abs(self.values))

    @property
    def value_errors(self) -> Floats:
        if self.slots.stratified:
            return self.errors[:, self.slots.sums[VALUES]]
        degrees = self.paths - 1 or math.nan
        if not self.few_means:
            return np.sqrt(self.variances / degrees)
        means = self.few_means
        values, squares = self.slots.sums[VALUES].start, self.slots.sums[SQUARES].start
        errors = np.empty((1, self.slots.outputs))
        for output in range(self.slots.outputs):
            mean = means[values + output]
            errors[0, output] = math.sqrt(max(means[squares + output] - mean * mean, 0.0) / degrees)
        return errors

    def greek(self, parameter: str | None, size: int, error: bool = False, start: int | None = None) -> Floats:
        """The derivatives by `size` elements of a parameter, or their standard errors, as [row, output * element].

        With no `start`, those are all its elements.
        """
        name = derivative_name(parameter or "")
        if name in self.slots.sums:
            numbers = (self.errors if error else self.means)[:, self.slots.sums[name]]
            return self._elements(numbers, size, start)
        if name in self.slots.own:
            means = self.outputs[:, self.slots.own[name]] / self.paths
        else:
            means = np.zeros((len(self.means), self.slots.outputs * size))
        if not error:
            return means
        # One path alone contributes to each element, so the error is as large as the Greek.
        return abs(means) if self.paths > 1 else means * math.nan

    def greek_residuals(self, residuals: Floats, parameter: str | None, size: int, start: int | None) -> Floats | None:
        """The part of these sums' `residuals` that goes with `greek`, or None if it is not summed in batches."""
        span = self.slots.of_greek(parameter)
        return span and self._elements(residuals[..., span], size, start)

    def is_by_path(self, parameter: str | None) -> bool:
        """Whether each path has its own elements of a parameter."""
        return derivative_name(parameter or "") in self.slots.own

    def _elements(self, numbers: Floats, size: int, start: int | None) -> Floats:
        if start is None:
            return numbers
        by_output = numbers.reshape(*numbers.shape[:-1], self.slots.outputs, -1)
        return by_output[..., start : start + size].reshape(*numbers.shape[:-1], -1)

    def samples(self) -> Floats:
        """What a program that samples has written, as [row, path, output]."""
        return self.outputs.reshape(len(self.outputs), self.paths, -1)

    # Linear combinations need the batches. The squares of the values mean nothing in one.

    @np.errstate(all="ignore")
    def combined(self, weights: Floats) -> Sums:
        """Weighted sums of the rows, for `weights` as [new row, row]."""
        assert self.batches is not None
        batches, outputs = (np.einsum("nr,r...->n...", weights, each) for each in (self.batches, self.outputs))
        shift = None if self.shift is None else weights @ self.shift
        return Sums.of_batches(self.slots.of_contrasts(), self.paths, self.first_batch, batches, shift, outputs)

    @staticmethod
    def stacked(parts: Sequence[Sums]) -> Sums:
        """The rows of several runs of the same paths and slots, one after another."""
        first = parts[0]
        shifts = [
            np.zeros((len(each.means), first.slots.outputs)) if each.shift is None else each.shift for each in parts
        ]
        batches = np.concatenate([each.batches for each in parts if each.batches is not None])
        outputs = np.concatenate([each.outputs for each in parts])
        sums = Sums.of_batches(first.slots, first.paths, first.first_batch, batches, np.concatenate(shifts), outputs)
        if first.slots.population:  # not all of whose errors come from the batches
            sums.errors = np.concatenate([each.errors for each in parts])
        return sums

    def slope_along(self, parameter: str, direction: Floats) -> Sums:
        """Sums whose values are the derivatives of these in one direction, so that they combine with bumps."""
        assert self.batches is not None
        name = derivative_name(parameter)
        rows = len(self.means)
        outputs = self.slots.outputs
        batches = np.zeros((rows, outputs, BATCHES))
        if name in self.slots.sums:
            batches = direction.ravel() @ self.batches[:, self.slots.sums[name]].reshape(rows, outputs, -1, BATCHES)
        elif name in self.slots.own:  # the array's first axis is the path
            own = self.outputs[:, self.slots.own[name]].reshape(rows, outputs, len(direction), -1)
            slopes = np.vecdot(own, direction.reshape(len(direction), -1))
            np.add.at(batches.T, np.arange(len(direction)) % BATCHES, slopes.T)
        return self._of_values(batches, None)

    def values_alone(self) -> Sums:
        assert self.batches is not None
        return self._of_values(self.batches[:, self.slots.sums[VALUES]], self.shift)

    def _of_values(self, batches: Floats, shift: Floats | None) -> Sums:
        slots = replace(
            self.slots, sums={VALUES: slice(0, self.slots.outputs)}, derivatives=(), own={}, stratified=True
        )
        return Sums.of_batches(slots, self.paths, self.first_batch, batches, shift, np.zeros((len(batches), 0)))

    # The sums of a large table are put together from those of its launches.

    def blank(self, rows: int, kept: int) -> Sums:
        """Summarised sums like these, with room for that many rows and the residuals of that many batches.

        They lie in memory as those of one launch do, since NumPy's order of adding follows that.
        """

        means, errors = (np.zeros((rows, self.means.shape[1]), order="F") for _ in range(2))
        outputs = np.zeros((rows, self.outputs.shape[1]))
        blank = Sums(self.slots, self.paths, self.first_batch, means, None, outputs)
        blank.errors = errors
        blank.summarised_carriers = {name: np.zeros((rows, self.slots.outputs)) for name in self.slots.derivatives}
        if self.contrasts:
            blank.contrasts = self.contrasts.blank(rows * len(self.contrasts.means) // len(self.means), kept)
        else:
            by_slot = np.zeros((self.slots.greek_slots + self.slots.outputs, kept, rows))
            blank.summarised_residuals = by_slot.transpose(1, 2, 0)
        return blank

    def put(self, rows: Rows, part: Sums, group_size: int = 1) -> None:
        """Overwrite some rows of summarised sums. They are whole groups."""
        assert self.batches is None and part.slots.sums == self.slots.sums
        numbers = np.asarray(rows)
        self.few_means = []
        self.means[numbers] = part.means
        self.errors[numbers] = part.errors
        self.outputs[numbers] = part.outputs
        for name in () if part.slots.are_contrasts else part.slots.derivatives:
            self.summarised_carriers[name][numbers] = part.array_carriers(name)
        if part.shift is not None:
            self.shift = np.zeros((len(self.means), self.slots.outputs)) if self.shift is None else self.shift
            self.shift[numbers] = part.shift
        if self.contrasts and part.contrasts:
            count = len(part.contrasts.means) * group_size // len(rows)
            firsts = numbers[::group_size] // group_size * count
            self.contrasts.put(np.add.outer(firsts, np.arange(count)).ravel().tolist(), part.contrasts)
        elif len(self.summarised_residuals) > 1:
            self.summarised_residuals[:, numbers] = part.residuals(len(self.summarised_residuals))
