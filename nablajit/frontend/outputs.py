"""Lays out what a payoff returns as one flat row of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

from ..errors import NumericalError
from ..ir import ops
from ..ir.nodes import F64, INT, Buffer, Space, constant
from . import operators
from .builtins.reporting import ClockReading, Plot
from .one_path import spreads
from .stand_ins import StandIn, as_stand_in
from .trace import refuse, trace
from .values import arrays, demands, lists
from .values.objects import Array, Box, Iteration, List, Record, Scalar, describe_kind, is_scalar
from .values.scalars import plus, times, to_value

OUTPUT = "result.values"


@dataclass(frozen=True)
class Leaf:
    """A number or an array, and where it starts in the row."""

    start: int
    shape: tuple[int, ...]

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


@dataclass(frozen=True)
class Several:
    """A tuple, dict or record of outputs."""

    cls: type
    parts: dict[Any, Leaf | Several]


def map_outputs(
    outputs: Leaf | Several, leaf: Callable[[Leaf], Any], several: Callable[[type, dict[Any, Any]], Any]
) -> Any:
    if isinstance(outputs, Leaf):
        return leaf(outputs)
    return several(outputs.cls, {key: map_outputs(part, leaf, several) for key, part in outputs.parts.items()})


def _is_remark(thing: Any) -> bool:
    """Whether it is a field that a result has beside its numbers, such as the method's name or the time taken."""
    return thing is None or isinstance(thing, str | Enum) or isinstance(as_stand_in(thing), ClockReading | Plot)


def store_outputs(result: Any) -> tuple[Leaf | Several, Buffer]:
    leaves: list[tuple[Leaf, Scalar | Array]] = []

    def lay_out(thing: Any) -> Leaf | Several:
        trace().spend()
        thing = operators.present(thing)
        if isinstance(thing, Record | Box) and not isinstance(as_stand_in(thing), StandIn):
            record = lists.record_of(thing)
            cls = record.cls.read.target if record.cls else dict
            fields = {key: record.fields[key] for key in record.fields}
            kept = {key: field for key, field in fields.items() if record.is_tuple or not _is_remark(field)}
            cls = SimpleNamespace if record.cls and len(kept) < len(fields) else cls
            return Several(cls, {key: lay_out(field) for key, field in kept.items()})
        if isinstance(thing, tuple) or (isinstance(thing, Array) and thing.kind == "tuple"):
            return Several(tuple, dict(enumerate(map(lay_out, lists.items_of(thing)))))
        is_range = isinstance(thing, Iteration) and thing.born is None and not thing.sources
        if not is_scalar(thing) and not isinstance(thing, Array | List) and not is_range:
            advice = "Return the path's value. Text and None can stand beside it in a dict, and are left out."
            refuse(f"A payoff must return numbers, and this returns {describe_kind(thing)}", advice)
        operand = arrays.as_operand(thing)
        shape = tuple(demands.known(length, "The shape of a result") for length in arrays.shape_of(operand))
        leaves.append((Leaf(leaves[-1][0].span.stop if leaves else 0, shape), operand))
        return leaves[-1][0]

    layout = lay_out(result)
    if not leaves or not leaves[-1][0].span.stop:
        refuse("A payoff must return at least one number")
    output = Buffer(F64, OUTPUT, Space.OUTPUT, constant(leaves[-1][0].span.stop, INT))
    undefined = spreads.undefined_among([each.buffer if isinstance(each, Array) else each for _, each in leaves])
    trace().undefined = [(leaves[place][0].span, site) for place, site in undefined.items()]
    for place, (leaf, operand) in enumerate(leaves):

        def store(at: arrays.Shape) -> None:
            number = to_value(0.0 if place in undefined else arrays.element_at(operand, at), F64)
            position = leaf.start
            for index, stride in zip(at, arrays.strides_of(leaf.shape)):
                position = plus(position, times(index, stride))  # type: ignore[assignment]
            trace().check(ops.FINITE(number), NumericalError, "the result is not finite")
            trace().store(output, position, number)

        arrays.for_each(leaf.shape, store)
    return layout, output
