"""Finds the few values through which many outputs depend on a path's loops, as ten strikes depend on one spot.

Each output then needs a reverse pass only as far back as those values, and each of them one more through the loops.
The Jacobian is the product of the two results.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from ...ir import ops
from ...ir.dataflow import Node
from ...ir.nodes import Block, Buffer, Function, Instruction, Loop, Space, Value, blocks_of, literal, results_of, walk
from ..analysis.activity import smooth_flow
from ..analysis.trips import frequencies

_MOST_SLOPES = 1 << 15  # of the outputs by the values, which a path holds at once
_LEAST_GAIN = 2


@dataclass
class Bottleneck:
    """`core` and `tail` are the active values before and after it. Both hold the `cuts`, and the inputs."""

    core: set[Node]
    tail: set[Node]
    cuts: dict[Value, tuple[int, tuple[Loop, ...]]]  # each with the number of its first run, and the loops around it
    size: int  # of all their runs together
    most_elements: int  # of the inputs. With more, the product costs more than it saves.


def find_bottleneck(function: Function, active: set[Node], outputs: int) -> Bottleneck | None:
    loops = [each for each in walk(function.body) if isinstance(each, Loop)]
    if outputs < 2 * _LEAST_GAIN or any(each.checkpointed for each in loops):
        return None
    flow = smooth_flow(function.body)
    inputs = active.intersection(function.parameters).difference(function.buffers(Space.OUTPUT))
    state = (each.parameter for loop in loops for each in loop.carried if each.parameter in active)
    fed_back = (
        each for each in active if isinstance(each, Buffer) and each in flow.downstream({*flow.users[each]} - {each})
    )
    core: set[Node] = set()
    added: set[Node] = {*state, *fed_back}
    while added:  # what a loop leaves of its state, and what is read from its arrays, belongs with them
        core |= flow.upstream(added) & active
        added = {
            each.result for loop in loops for each in loop.carried if not core.isdisjoint((each.parameter, each.next))
        }
        added |= {user for each in core - inputs if isinstance(each, Buffer) for user in flow.users[each]}
        added = (added & active) - core
    tail = active - core
    crossing = {each for each in core - inputs if not tail.isdisjoint(flow.users[each])}

    cuts: dict[Value, tuple[int, tuple[Loop, ...]]] = {}
    size = 0

    def number_cuts(block: Block, around: tuple[Loop, ...]) -> None:
        nonlocal size
        for statement in block:
            for value in filter(crossing.__contains__, results_of(statement)):
                cuts[value] = size, around
                size += math.prod(max(literal(loop.count) or outputs, 1) for loop in around)
            for inner in blocks_of(statement):
                number_cuts(inner, (*around, statement) if isinstance(statement, Loop) else around)

    number_cuts(function.body, ())
    if len(cuts) < len(crossing) or not 0 < size * _LEAST_GAIN <= outputs or size * outputs > _MOST_SLOPES:
        return None
    times = frequencies(function.body)
    work = sum(
        each.op.cost * often
        for each, often in times.items()
        if isinstance(each, Instruction) and each.op is not ops.ALLOCATE and each.result in core
    )
    return Bottleneck(core | inputs, tail | crossing | inputs, cuts, size, int(work / size / _LEAST_GAIN))
