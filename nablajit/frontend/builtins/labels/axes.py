"""The labels of an array. They belong to one view, so what is made from it has none unless it is given them here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from ...inputs.reads import Read
from ...trace import PlainUse, trace
from ...values.objects import Array, Record


@dataclass(frozen=True)
class Axis:
    """The labels along one axis of something that is read. They are themselves read only if the payoff uses them."""

    owner: Read
    number: int | None  # None if the owner is an Index
    selections: tuple[Any, ...] = ()  # the slices, masks and positions that have been taken from it, in order
    partners: frozenset[Axis] = frozenset()  # those that arithmetic has paired it with
    is_picked: bool = False  # whether a list of labels has given it its order

    def selected(self, selection: Any) -> Axis:
        return replace(self, selections=(*self.selections, selection))


Axes: TypeAlias = tuple[Axis | None, ...]  # None where labels have been lost, or an Index has none

OF_AN_INDEX: Axes = (None,)  # of numbers, which has `.values` as a Series has

_AXES: WeakKeyDictionary[Array, Axes] = WeakKeyDictionary()


class LabelUse(NamedTuple):
    """A use of an input's labelled part, or with no `use` a fact about how the input is read."""

    path: tuple[Any, ...]
    use: PlainUse | None = None
    axis: int = -1  # of the input: the one that pandas would index
    is_frame: bool = False
    is_selection: bool = False
    is_by_label: bool = False  # whether nothing along that axis is reached by position


class InputAxis(NamedTuple):
    path: tuple[Any, ...]
    number: int


def is_input(read: Read) -> bool:
    """Whether it is part of an argument, and not a constant, an unmoved copy or a host function's result."""
    return bool(read.path) and isinstance(read.path[0], str)  # type: ignore[index]


def note_use(thing: Any, use: PlainUse) -> None:
    """So that a call can warn if pandas would differ."""
    current = trace()
    current.note_plain_use(thing, use)
    axes = axes_of(thing)
    is_as_given = isinstance(thing, Array) and thing in current.as_given  # which has just been noted
    if axes and (axis := axes[-1]) and not is_as_given and is_input(axis.owner) and axis.number is not None:
        noted = LabelUse(axis.owner.path or (), use, axis.number, len(axes) > 1, bool(axis.selections))
        current.reads.label_uses.setdefault(noted, current.site)


def carrier_of(thing: Any) -> Array | None:
    """The array that has a thing's labels. That of a column of dates or texts is its first."""
    is_record = isinstance(thing, Record)
    if hasattr(thing.cls and thing.cls.read.target if is_record else type(thing), "__stands_in__"):
        fields = thing.fields if is_record else vars(thing)
        thing = fields.get("days", fields.get("positions"))
    return thing if isinstance(thing, Array) else None


def axes_of(thing: Any) -> Axes:
    carrier = carrier_of(thing)
    return _AXES.get(carrier, ()) if carrier else ()


def labelled(thing: Any, axes: Axes) -> Any:
    """Give labels to a view that has just been made."""
    if axes and (carrier := carrier_of(thing)):
        _AXES[carrier] = axes
    return thing


def labelled_like(result: Any, *operands: Any) -> Any:
    """What is worked out element by element has the labels of the first operand that has its shape."""
    made = carrier_of(result)
    sources = [each for each in map(carrier_of, operands) if each and each in _AXES]
    if not made or not sources or made in sources:
        return result
    whole = [each for each in sources if len(each.shape) == len(made.shape) and not _is_stretched(each, made)]
    axes = list(_AXES[whole[0]]) if whole else []
    for source in sources:
        for position, other in zip(range(len(axes))[::-1], _AXES[source][::-1]):
            axes[position] = _paired(axes[position], other)
    return labelled(result, tuple(axes))


def _is_stretched(operand: Array, result: Array) -> bool:
    return any(a == 1 and b != 1 for a, b in zip(operand.shape, result.shape))


def _paired(axis: Axis | None, other: Axis | None) -> Axis | None:
    if axis is None or other is None or axis.selections != other.selections:
        return None
    bare = replace(other, partners=frozenset())
    if bare == replace(axis, partners=frozenset()):
        return replace(axis, partners=axis.partners | other.partners)
    return None if axis.selections else replace(axis, partners=axis.partners | other.partners | {bare})


def lasting_axes(thing: Any) -> Axes:
    """Those that an array can take out of a branch or a loop, where a selection's numbers would be out of view."""
    return tuple(None if each is None or each.selections else each for each in axes_of(thing))


def shared_axes(ours: Axes, theirs: Axes) -> Axes:
    """Those of an array that has the first on some paths or steps, and the second on others."""

    def shared(a: Axis | None, b: Axis | None) -> Axis | None:
        return _paired(a, b) if a and b and (a.owner, a.number) == (b.owner, b.number) else None

    return tuple(map(shared, ours, theirs))
