"""Whether the order of an input's labels can matter: it does not if the payoff reaches its elements by label alone."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

from ....ir import ops
from ....ir.dataflow import Flow
from ....ir.nodes import Buffer, Value, instructions
from ... import iteration, operators
from ...stand_ins import as_traced
from ...trace import Trace, require, trace
from ...values import arrays, scalars
from ...values.objects import Array
from . import lookup
from .axes import Axis, InputAxis, LabelUse, axes_of, carrier_of, is_input, labelled, labelled_like

_Found = dict[tuple[tuple[Any, ...], int], list[Value]]  # by an input's path and axis, the positions of labels
_FOUND: WeakKeyDictionary[Trace, _Found] = WeakKeyDictionary()
# Of each array that is worked out element by element from plain inputs: the axes that it would have of Series.
_INHERITED: WeakKeyDictionary[Array, list[InputAxis | None]] = WeakKeyDictionary()


def note_position(axis: Axis, position: Any) -> None:
    current = trace()
    if isinstance(position, Value) and is_input(axis.owner) and axis.number is not None:
        if current not in _FOUND:
            current.reads.last_checks.append(partial(_note_axes_by_label, _FOUND.setdefault(current, {})))
        _FOUND[current].setdefault((axis.owner.path or (), axis.number), []).append(position)


def _note_axes_by_label(found: _Found) -> None:
    current = trace()
    body = [*current.prologue, *current.block]
    flow = Flow(body, control=False)
    loads = [each for each in instructions(body) if each.op is ops.LOAD]
    for (path, axis), positions in found.items():
        buffers = {each for each, read in current.origins.items() if isinstance(each, Buffer) and read.path == path}
        by_label = flow.downstream(positions)
        if all(each.operands[1] in by_label for each in loads if each.buffer in buffers):
            current.reads.label_uses[LabelUse(path, None, axis, is_by_label=True)] = None


def _input_axes(thing: Any) -> list[InputAxis | None]:
    """Those that are whole axes of inputs. A plain input has them too, since its trace will serve for a Series."""
    current = trace()
    if axes := axes_of(thing):
        whole = (each if each and not each.selections and is_input(each.owner) else None for each in axes)
        return [InputAxis(each.owner.path or (), each.number or 0) if each else None for each in whole]
    if not isinstance(thing, Array):
        return []
    if thing in current.as_given and (read := current.origins.get(thing.buffer)) and read.path:
        return [InputAxis(read.path, number) for number in range(len(thing.shape))]
    return _INHERITED.get(thing, [])


def _note_pairs(ours: list[InputAxis | None], theirs: list[InputAxis | None]) -> None:
    for a, b in zip(ours[::-1], theirs[::-1]):
        if a and b and a.path != b.path:
            trace().reads.paired_axes.setdefault((a, b), trace().site)


def paired(result: Any, *operands: Any) -> Any:
    """`labelled_like`. What has been picked by label must meet the same labels, since no call warns of its order."""
    given = list(filter(None, map(_input_axes, operands)))
    for a, b in pairwise(given):
        _note_pairs(a, b)
    if given and isinstance(result, Array):
        _INHERITED[result] = next((axes for axes in given if len(axes) == len(result.shape)), [])
    every = [axes for each in operands if (axes := axes_of(each))]
    if len(every) < 2 or not any(axis and axis.is_picked for axes in every for axis in axes):
        return labelled_like(result, *operands)
    first = max(every, key=len)
    for axes in every:
        for ours, theirs in zip(first[::-1], axes[::-1]):
            _require_same_labels(ours, theirs)
    made = carrier_of(result)
    return labelled(result, first) if made and len(made.shape) == len(first) else result


def check_product(a: Any, b: Any) -> None:
    """The same for the axes that `@` sums over."""
    _note_pairs(_input_axes(a)[-1:], _input_axes(b)[:1])
    for ours, theirs in zip(axes_of(a)[-1:], axes_of(b)[:1]):
        _require_same_labels(ours, theirs)


def _require_same_labels(a: Axis | None, b: Axis | None) -> None:
    if not a or not b or a == b or not (a.is_picked or b.is_picked):
        return
    labels = [lookup.labels_in(a), lookup.labels_in(b)]
    if type(labels[0]) is not type(labels[1]):
        return  # as between amounts by row and the spots of those rows' tickers
    ours, theirs = (iteration.iteration_of(as_traced(each)) for each in labels)
    problem = "these have different labels, or another order of them: a payoff pairs by position, and pandas by label"

    def check(at: arrays.Shape) -> None:
        require(operators.compare("eq", ours.item(at[0]), theirs.item(at[0])), ValueError, problem)

    arrays.for_each((scalars.least(ours.count, theirs.count),), check)
