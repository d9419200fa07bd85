"""Finds the means that a pricer adds up in a loop of its own, which may be over its paths."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import MOST_WHILE_TRIPS, Block, Instruction, Loop, Value, instructions, literal, walk
from ...ir.op import match
from ..trace import trace
from .final_means import ADDING, Total

_ONLY_ADDING = (*ADDING, ops.ADD_FITS, ops.LOAD, ops.ALLOCATE)


def loop_totals(body: Block, flow: Flow, draws: set[Value]) -> Iterator[Total]:
    """Of each loop that may be over the paths: its trips are independent, and it takes a mean of them."""
    drawn = flow.downstream(draws)
    for loop in (each for each in walk(body) if isinstance(each, Loop)):
        is_while = literal(loop.count) == MOST_WHILE_TRIPS and loop.proceed not in drawn
        if not (is_while or _may_be_own_single_trip(loop)) or not (totals := _totals_of(loop, drawn)):
            continue
        deciding = flow.upstream([loop.proceed if is_while else loop.count])
        limits = {each for each in deciding if isinstance(each, Value) and each in trace().origins}
        if is_while and len(limits) > 1:
            continue
        after = flow.downstream(totals)
        divisors = set(_divisors_of(body, after))
        is_by_constant = not limits and (1 in map(literal, divisors) or _is_multiplied_by_one(body, after))
        # Each term may be divided as it is added. And a count of some paths divides as well as that of all.
        if is_by_constant or (limits | set(totals)).intersection([*divisors, *_divisors_of(loop.body, drawn)]):
            yield Total(totals, loop.site, loop=loop, count=next(iter(limits), None) if is_while else loop.count)


def _may_be_own_single_trip(loop: Loop) -> bool:
    """Whether it is a `for` of the payoff, and not one of NumPy's, whose count may be 1."""
    return literal(loop.count) in (None, 1) and trace().loop_keys.get(loop) in trace().loop_forms


def _divisors_of(body: Block, values: set[Node]) -> Iterator[Value]:
    """`n`, for each `value / n` or `value * (x / n)`."""
    for instruction in instructions(body):
        if instruction.op is ops.DIV and instruction.operands[0] in values:
            yield _as_counted(instruction.operands[1])
        elif instruction.op is ops.MUL and values.intersection(instruction.operands):
            quotients = (match(each, ops.DIV) for each in instruction.operands)
            yield from (_as_counted(each[1]) for each in quotients if each)


def _is_multiplied_by_one(body: Block, values: set[Node]) -> bool:
    """That is what `1 / n * value` becomes if `n` is compiled in."""
    products = (each.operands for each in instructions(body) if each.op is ops.MUL)
    return any(values.intersection(factors) and 1 in map(literal, factors) for factors in products)


def _as_counted(divisor: Value) -> Value:
    """A count, before it is made real or kept from 0."""
    operands = match(divisor, ops.CONVERT) or match(divisor, ops.MAX)
    return _as_counted(next(filter(lambda each: literal(each) is None, operands), operands[0])) if operands else divisor


def _totals_of(loop: Loop, drawn: set[Node]) -> tuple[Value, ...]:
    """The random numbers and arrays to which each trip only adds. There are none if one trip reads another's draws."""
    inside = Flow(loop.body, control=False)
    random = [each for each in loop.carried if each.result in drawn]
    totals = []
    for carried in random:
        reached = inside.downstream([carried.parameter])
        if _is_read(reached) or any(other.next in reached for other in random if other is not carried):
            return ()
        if carried.next in reached:
            totals.append(carried.result)
    arrays = _shared_arrays(loop, inside, drawn)
    for array, stored in arrays.items():
        reached = inside.downstream([array])
        feeds_others = any(each.next in reached for each in random) or len(reached.intersection(arrays)) > 1
        # An array that is read may only be room for one path, so it says nothing of the trips.
        if reached.intersection(stored) and not (feeds_others or _is_read(reached)):
            totals.append(array)
    return tuple(totals)


def _is_read(reached: set[Node]) -> bool:
    made = (each.definition for each in reached if isinstance(each, Value))
    return any(isinstance(each, Instruction) and each.op not in _ONLY_ADDING for each in made)


def _shared_arrays(loop: Loop, inside: Flow, drawn: set[Node]) -> dict[Value, list[Value]]:
    """The random arrays that outlive a trip and have no place for each, with the values that are stored in them."""
    by_trip = inside.downstream([loop.index, *(each.parameter for each in loop.carried)])
    stores = [each.operands for each in instructions(loop.body) if each.op is ops.STORE]
    apart = {each.result for each in instructions(loop.body)} | {array for array, at, _ in stores if at in by_trip}
    arrays: dict[Value, list[Value]] = {}
    for array, _, value in stores:
        if array in drawn and array not in apart:
            arrays.setdefault(array, []).append(value)
    return arrays
