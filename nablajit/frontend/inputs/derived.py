"""Lets Greeks flow through a field that an input's constructor works out from other fields.

The constructor is traced twice: on the fields, and on unmoved copies of them, which have no Greeks and which gammas
leave alone. Where the second gives the value that the field holds, the difference of the two is added to the field.
That is zero, and carries the slopes.
"""

from __future__ import annotations

import dataclasses
import inspect
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.nodes import F64, Block, Instruction, Value, blocks_of, instructions
from .. import attributes, calls
from ..trace import BadInput, Dead, Restart, refuse, trace
from ..values import arrays, demands, lists
from ..values.objects import Array, Known, Record, Unmergeable, is_scalar
from ..values.scalars import to_value
from . import outside
from .constructors import derivation_of, has_generated_init
from .reads import Read
from .structure import field_names, integer_names, is_fixed

UNMOVED = object()  # starts the path of an unmoved copy
_SAME = 1e-9  # of a field: the traced constructor may round in another way than Python did
_SAME_NEAR_ZERO = 1e-15
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.DIV)


class Following(Enum):
    WANTED = "wanted"
    NEEDLESS = "needless"  # no other field moves it
    IMPOSSIBLE = "impossible"


def read_field(record: Read, name: str, plain: Any) -> Any:
    """What the payoff reads for a field of an input, of which `plain` is the parameter."""
    current = trace()
    if record.path is None or UNMOVED in record.path[:1] or name not in derivation_of(type(record.target)).fields:
        return plain
    path = (*record.path, name)
    given = getattr(record.target, name)
    is_whole = isinstance(given, int | np.integer) or (isinstance(given, np.ndarray) and given.dtype.kind != "f")
    if path not in current.hints.derived and not is_whole and not is_fixed(given):
        current.next_hints = current.next_hints or current.hints.copy()
        current.next_hints.derived[path] = Following.WANTED
    return current.derived.get(path, plain)


def follow_all() -> None:
    """Work out the derived fields that earlier attempts have read. It is done before any branch or loop can begin."""
    current = trace()
    wanted = [(_record_at(path[:-1]), path) for path, each in current.hints.derived.items() if each is Following.WANTED]

    def order(pair: tuple[Read, tuple[Any, ...]]) -> tuple[int, int]:
        return -len(pair[1]), derivation_of(type(pair[0].target)).fields.index(pair[1][-1])

    for record, path in sorted(wanted, key=order):
        copied = set(current.hints.copied)
        try:
            followed = _follow(record, path[-1])
            outcome = Following.IMPOSSIBLE if current.errors else Following.NEEDLESS if followed is None else None
        except (CompileError, Dead, BadInput):
            outcome = Following.IMPOSSIBLE
        except Restart:
            if current.hints.copied == copied:
                raise
            current.hints.copied = copied  # the constructor changes an input in place
            outcome = Following.IMPOSSIBLE
        if outcome:
            current.next_hints = None
            current.hints.derived[path] = outcome
            raise Restart
        current.derived[path] = followed


def _record_at(path: tuple[Any, ...]) -> Read:
    read = trace().reads.arguments
    for key in path:
        read = outside.step_to(read, key, attribute=field_names(type(read.target)) is not None)
    return read


def _itself(thing: object, _: None) -> object:
    return thing


def _follow(record: Read, name: str) -> Any:
    """The field with its slopes, or None if it has none."""
    current = trace()
    assert record.path is not None
    unmoved = current.reads.step(record, _itself, None, f"unmoved {record.label}", (UNMOVED, *record.path))
    plain, held = (outside.read_part(each, name) for each in (record, unmoved))
    with current.region() as block:
        moved, still = (_construct(each, name, held) for each in (record, unmoved))
    current.block += _without_checks(block)  # the record exists, so it has passed them or has been changed since
    if current.draws or not all(is_scalar(each) or isinstance(each, Array) for each in (plain, moved, still)):
        refuse("Only numbers and arrays can be followed")
    sources = Flow(current.block, control=False).upstream([_node(moved)])
    if _node(plain) in sources:
        refuse("It is worked out from a field that is worked out from it")
    paths = (read.path for parameter, read in current.origins.items() if parameter in sources and parameter.type is F64)
    if all(path is None or UNMOVED in path[:1] for path in paths):
        return None
    if _builds_on(_node(moved), _node(held)):
        refuse("It is worked out from what it was at first, which is lost")
    shapes = {
        tuple(demands.known(size, "A length") for size in arrays.shape_of(each)) for each in (plain, held, moved, still)
    }
    if len(shapes) > 1:
        return None  # it has been replaced since
    if not isinstance(plain, Array):
        return _with_slopes(plain, held, moved, still)
    return replace(arrays.elementwise(_with_slopes, plain, held, moved, still), kind=plain.kind, inner=plain.inner)


def _node(thing: Any) -> Value:
    return thing.buffer if isinstance(thing, Array) else to_value(thing, F64)


def _builds_on(made: Value, given: Value) -> bool:
    """Whether a field's own value enters a sum or a product with an input, as in `self.drift -= self.vol**2 / 2`."""
    current = trace()
    flow = Flow(current.block, control=False)
    inputs = (each for each, read in current.origins.items() if read.path and UNMOVED not in read.path[:1])
    own = flow.downstream([given])
    others = flow.downstream(each for each in inputs if each.type is F64)
    useful = flow.upstream([made])
    steps = (each for each in instructions(current.block) if each.op in _ARITHMETIC and each.result in useful)
    return any(not own.isdisjoint(each.operands) and not others.isdisjoint(each.operands) for each in steps)


def _with_slopes(*numbers: Any) -> Value:
    plain, held, moved, still = (to_value(each, F64) for each in numbers)
    still_holds = abs(still - held) <= _SAME * abs(held) + _SAME_NEAR_ZERO
    return plain + ops.SELECT(still_holds, moved - still, 0.0)


def _construct(record: Read, name: str, held: Any) -> Any:
    """Run the constructor on a record's fields as they are now, and return what it makes of one of them."""
    current = trace()
    cls = type(record.target)
    if not dataclasses.is_dataclass(cls):
        refuse("Only a dataclass's constructor can be followed")
    derivation = derivation_of(cls)
    declared = {each.name: each for each in dataclasses.fields(cls)}
    fields: dict[str, Any] = {}
    for other in (each for each in declared if each in derivation.mentioned and each != name):
        try:
            fields[other] = read_field(
                record, other, outside.read_part(record, other, integer=other in integer_names(cls))
            )
        except CompileError as error:
            fields[other] = Unmergeable(str(error))
    fields[name] = None if declared[name].default is None else held
    made = lists.make_box(Record(Known(calls.fixed_read(cls)), fields))
    current.kept_fields[made] = fields.keys() - {name}
    if has_generated_init(cls):
        calls.call(attributes.get(made, "__post_init__"), (), {})
    else:
        given = {each: fields[each] for each in inspect.signature(cls).parameters if each in fields}
        if len(given) < len(inspect.signature(cls).parameters):
            refuse("The constructor takes something that is not kept as a field")
        calls.call(attributes.get(made, "__init__"), (), given)
    result = lists.record_of(made).fields[name]
    return result if is_scalar(result) else arrays.as_array(result)


def _without_checks(block: Block) -> Block:
    for statement in block:
        for inner in blocks_of(statement):
            inner[:] = _without_checks(inner)
    return [each for each in block if not (isinstance(each, Instruction) and each.op is ops.CHECK)]
