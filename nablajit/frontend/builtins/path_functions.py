"""The draws, the path's number and early exercise, as compiled. `intrinsics.py` has their plain Python."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...ir import ops
from ...ir.nodes import BOOL, F64, INT, INT_MAX, Block, Value, instructions
from .. import operators
from ..outputs import Leaf, Several
from ..trace import refuse, require, trace
from ..values import arrays, lists
from ..values.objects import Scalar, describe_kind, is_scalar
from ..values.scalars import to_value
from . import intrinsics
from .registry import register

_MOST_STATES = 64


def _draw(kind: int, size: Any) -> Any:
    current = trace()
    current.draws += 1
    counter = current.counters[kind]

    def next_draw(_: arrays.Shape) -> Value:
        drawn = ops.LOAD(counter, 0)
        current.store(counter, 0, drawn + 1)
        return ops.DRAWS[kind](drawn, type=F64)

    return arrays.build(() if size is None else arrays.shape_from(size), next_draw)


register(intrinsics.normal)(lambda size=None: _draw(0, size))
register(intrinsics.uniform)(lambda size=None: _draw(1, size))


@register(intrinsics.poisson_count)
def _poisson_count(count: Scalar, mean: Scalar) -> Value:
    return ops.COUNT(to_value(count, INT), to_value(mean, F64))


@register(intrinsics.path_index)
def _path_index() -> Value:
    current = trace()
    if current.path_index is None:
        with current.region(current.prologue):
            low = ops.PATH_LOW()
            require(ops.EQ(ops.PATH_HIGH(), 0) & (low <= INT_MAX), OverflowError, "path_index() does not fit 32 bits")
            current.path_index = ops.CONVERT(low, type=INT)
    return current.path_index


@register(intrinsics.exercise)
def _exercise(payout: Any, state: Any) -> Value:
    current = trace()
    if not is_scalar(payout):
        refuse(f"The payout of nabla.exercise must be one number, and this is {describe_kind(payout)}")
    items = list(_numbers_in(state))
    if not 0 < len(items) <= _MOST_STATES:
        refuse(f"The state of nabla.exercise must hold 1 to {_MOST_STATES} numbers, and this has {len(items)}")
    buffer = current.allocate(F64, len(items), "state")
    for position, item in enumerate(items):
        current.store(buffer, position, to_value(item, F64))
    # A good rule is indifferent on its boundary, so the decision adds nothing to a Greek.
    with current.deciding_continuously():
        return current.make(ops.EXERCISE, (buffer, to_value(payout, F64)), BOOL)


def _numbers_in(state: Any) -> Iterator[Scalar]:
    trace().spend()
    state = operators.present(state)
    if is_scalar(state):
        yield state
    else:
        yield from (number for item in lists.items_of(state) for number in _numbers_in(item))


def settle_exercise(body: Block, outputs: Leaf | Several) -> bool:
    """Whether a payoff has early exercise. It is refused if no rule can be fitted for it."""
    current = trace()
    for call in (each for each in instructions(body) if each.op is ops.EXERCISE):
        current.site = call.site
        if outputs != Leaf(0, ()):
            refuse("A payoff that calls nabla.exercise must return one number", "Return the value alone.")
        if current.path_index is not None:
            refuse("nabla.exercise needs paths of its own to fit its rule on, so it cannot go with nabla.path_index()")
        return True
    return False


@register(intrinsics.stop_gradient)
def _stop_gradient(x: Any) -> Any:
    def stop(element: Scalar) -> Scalar:
        return ops.STOP_GRADIENT(element) if isinstance(element, Value) and element.type is F64 else element

    return arrays.elementwise(stop, x)
