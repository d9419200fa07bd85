"""Finds latches: tests in a loop for which it matters only whether they ever fire, and not when or how often.

Firing gives some of the loop's variables values that are known before the loop, and that last to its end. Whatever
else firing changes is spoilt. The payoff must be the same formula whatever the spoilt values are.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, TypeAlias

from .....errors import NumericalError
from .....ir import ops
from .....ir.dataflow import Flow, random_values, varying
from .....ir.nodes import (
    MOST_WHILE_TRIPS,
    Block,
    Buffer,
    Carried,
    Function,
    If,
    Instruction,
    Loop,
    Space,
    Statement,
    Value,
    constant,
    free_values,
    instructions,
    literal,
    operands_of,
    results_of,
    walk,
)
from .....ir.op import match
from .....ir.site import Fault
from .....passes.analysis.decisions import COMPARISONS
from .....passes.analysis.formulas import Evaluation, Unknowns, after_loop, before_trip, carried_buffers
from ..boundaries import EDGES

Pins: TypeAlias = dict[Hashable, int]
Nest: TypeAlias = tuple[tuple[If | Loop, bool], ...]  # what a statement is in, from the outside, with each arm

# Only a rerun can fail this check: see `extremes.py`.
CANNOT_GO_ON = Fault(NumericalError, "a path cannot go on past its barrier")


class Retest(NamedTuple):
    """A test after the loop, of the two numbers that the latch has left it with."""

    outcome: bool  # on a path that has fired
    is_same: bool  # whether it has that outcome only where the latch would fire


@dataclass
class Latch:
    loop: Loop
    test: Instruction
    trigger: Instruction  # the test, or its `and` or `or` with a flag that enables it
    fires_on: bool
    settled: dict[Carried, Value]
    exits: bool
    skipped: set[Instruction]  # the checks that a path which has fired does not make
    retests: dict[Instruction, Retest]
    unit: Value | None = None  # its level, if its distance is measured in proportion to that
    # Spoilt variables that must keep the value of the trip that fires: True for that at its end, or else its start.
    frozen: dict[Carried, bool] = field(default_factory=dict)


class LatchFinder:
    """`evaluations` counts its work."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.unknowns = Unknowns()
        self.nests = dict(_nests(function.body, ()))
        self.random = random_values(function)
        self.evaluations = 0

    def loop_around(self, statement: Statement) -> Loop | None:
        return next((each for each, _ in reversed(self.nests[statement]) if isinstance(each, Loop)), None)

    def evaluate(self, pinned: Pins, multiplying: bool = True) -> Evaluation:
        self.evaluations += 1
        return Evaluation(self.function, self.unknowns, pinned, multiplying, on_boundary=False)

    def reaching(self, statement: Statement) -> Pins:
        """Pins that make a statement run, in a trip of its loop."""
        pinned: Pins = {}
        for outer, arm in reversed(self.nests[statement]):
            if isinstance(outer, Loop):
                break
            pinned |= _pins(outer.condition, arm)
        return pinned

    def latch_of(self, test: Instruction) -> Latch | None:
        loop = self.loop_around(test)
        assert loop
        is_relative = _may_mix_scales(test, loop)
        if (is_relative and self.random.issuperset(test.operands)) or _guards_an_edge(test, loop):
            return None
        triggers = [(test, True), (test, False)]
        triggers += [
            (each, each.op is ops.AND)
            for each in instructions(loop.body)
            if each.op in (ops.AND, ops.OR) and test.result in each.operands and self.loop_around(each) is loop
        ]
        latch = next(filter(None, (self.try_trigger(loop, test, *each) for each in triggers)), None)
        if latch and is_relative:
            latch.unit = next(each for each in test.operands if each not in self.random)
        return latch

    def try_trigger(self, loop: Loop, test: Instruction, trigger: Instruction, fires_on: bool) -> Latch | None:
        quiet, firing = (
            self.evaluate(self.reaching(trigger) | {trigger.result: int(on)}) for on in (not fires_on, fires_on)
        )
        exits = not firing.get(loop.proceed)
        known = [
            *free_values([loop]),
            *(each for inner in walk([loop]) for each in operands_of(inner) if literal(each) is not None),
        ]
        settled = _settled_by(firing, loop, known)
        if not exits:
            settled = {each: value for each, value in settled.items() if firing.get(value) != quiet.get(each.next)}
        retests = self.retests(firing, loop, test, fires_on) if exits else {}
        if not (settled or any(each.op in COMPARISONS for each in retests)) or not quiet.get(loop.proceed):
            return None

        # Each pair is a trip as written, and the same trip of the loop in which nothing ever fires.
        pairs = [(firing, quiet)]
        others: list[Carried | Buffer] = [each for each in loop.carried if each not in settled]
        others += carried_buffers(loop)
        spoilt = others
        later = None
        if not exits:
            never = self.evaluate({trigger.result: int(not fires_on)})
            later, spoilt = self.later_trip(loop, settled, others, pairs[0], never)
            exits = not later.get(loop.proceed)
            pairs += [(self.evaluate(later.pinned | {trigger.result: again}), never) for again in (0, 1)]
            if any(later.get(each.next) != later.get(value) for each, value in settled.items()):
                return None
            if not exits and any(ours.get(loop.proceed) != theirs.get(loop.proceed) for ours, theirs in pairs):
                return None
            if exits and _is_open(loop):  # a `while` loop always makes the trip that ends it
                settled |= _settled_by(later, loop, known)
            spoilt = [each for each in others if each not in settled] if exits else spoilt
        checks = [each for each in instructions(loop.body) if each.op is ops.CHECK]
        differing = {each for ours, theirs in pairs for each in checks if ours.failures[each] != theirs.failures[each]}
        if any(ours.failures[each] not in (0, theirs.failures[each]) for ours, theirs in pairs for each in differing):
            return None  # only a path that has fired makes it
        latch = Latch(loop, test, trigger, fires_on, settled, exits, set(checks) if exits else differing, retests)
        return latch if self.spoils_nothing(latch, spoilt, firing, quiet, later) else None

    def retests(self, firing: Evaluation, loop: Loop, test: Instruction, fires_on: bool) -> dict[Instruction, Retest]:
        left = {each.result: firing.get(each.next) for each in loop.carried}
        sides = [firing.get(each) for each in test.operands]
        fires = [outcome == fires_on for outcome in _outcomes(test)]
        found = {}
        for other in instructions(self.function.body):
            if not any(left.get(each) in sides for each in other.operands):
                continue
            if other.op is ops.ORDERED:  # the number was no NaN when the test fired
                found[other] = Retest(True, False)
            elif other.op in COMPARISONS:
                numbers = [left.get(each, firing.get(each)) for each in other.operands]
                outcomes = _outcomes(other)[:: 1 if numbers == sides else -1]
                fired = {*compress(outcomes, fires)}
                if numbers in (sides, sides[::-1]) and len(fired) == 1:
                    found[other] = Retest(True in fired, [each in fired for each in outcomes] == fires)
        return found

    def later_trip(
        self,
        loop: Loop,
        settled: Mapping[Carried, Value],
        others: list[Carried | Buffer],
        first: tuple[Evaluation, Evaluation],
        never: Evaluation,
    ) -> tuple[Evaluation, list[Carried | Buffer]]:
        """A trip after the one that fires, and which of the `others` the firing spoils sooner or later."""
        spoilt: list[Carried | Buffer] = []
        while True:
            pinned: Pins = {each.parameter: never.get(value) for each, value in settled.items()}
            keys = (before_trip(loop, each) if isinstance(each, Buffer) else each.parameter for each in spoilt)
            later = self.evaluate(pinned | self.scrambled(keys))
            changed = [
                each
                for each in others
                if any(_left(ours, loop, each) != _left(theirs, loop, each) for ours, theirs in (first, (later, never)))
            ]
            if len(changed) <= len(spoilt):
                return later, spoilt
            spoilt = changed

    def scrambled(self, keys: Iterable[Hashable]) -> Pins:
        return {key: self.unknowns["scrambled", key] for key in keys}

    def spoils_nothing(
        self,
        latch: Latch,
        spoilt: list[Carried | Buffer],
        firing: Evaluation,
        quiet: Evaluation,
        later: Evaluation | None,
    ) -> bool:
        """Whether what is spoilt is never read; or is only multiplied by zero, and can be kept as it was."""
        loop = latch.loop
        settled = {each.result: firing.get(value) for each, value in latch.settled.items()}
        results = [each if isinstance(each, Buffer) else each.result for each in spoilt]
        known: Pins = {each.result: int(retest.outcome) for each, retest in latch.retests.items()}
        if self.ignores(loop, settled, known, results, multiplying=False):
            return True
        variables = [each for each in spoilt if isinstance(each, Carried)]
        for carried in variables:
            number = firing.get(carried.next)
            if number not in (quiet.get(carried.next), firing.get(carried.parameter)):
                return False
            moves_on = later and later.get(carried.next) != later.get(carried.parameter)
            if moves_on and not _only_copies(carried, variables):
                return False
            latch.frozen[carried] = number == quiet.get(carried.next)
        buffers = [each for each in results if isinstance(each, Buffer)]
        return self.ignores(loop, settled, known, results, True) and self.ignores(loop, settled, known, buffers, False)

    def ignores(
        self, loop: Loop, settled: Mapping[Value, int], known: Pins, spoilt: Collection[Value], multiplying: bool
    ) -> bool:
        """Whether the payoff is the same whatever a loop leaves in the `spoilt`. Checks count, unless `multiplying`."""
        if not spoilt:
            return True
        pinned = self.reaching(loop) | known | {after_loop(loop, value): number for value, number in settled.items()}
        one = self.evaluate(pinned, multiplying)
        other = self.evaluate(pinned | self.scrambled(after_loop(loop, each) for each in spoilt), multiplying)
        checks = () if multiplying else (each for each in one.failures if each.fault is not CANNOT_GO_ON)
        if any(one.failures[each] != other.failures[each] for each in checks):
            return False
        outer = self.loop_around(loop)
        if one.escapes[outer] == other.escapes[outer]:
            return True
        if not outer or one.get(outer.proceed) or other.get(outer.proceed):
            return False
        leaving = list(
            zip((*results_of(outer), *carried_buffers(outer)), one.escapes[outer][1:], other.escapes[outer][1:])
        )
        same = {value: ours for value, ours, theirs in leaving if ours == theirs}
        return self.ignores(outer, same, {}, [value for value, _, _ in leaving if value not in same], multiplying)

    def can_run_on(self, latch: Latch, others: Iterable[Latch]) -> bool:
        """Whether the loop ends in good time, with this latch and those of the same outcome out of it."""
        loop = latch.loop
        if not latch.exits and not latch.skipped:
            return True
        changing = varying(self.function)
        if any(isinstance(each, Loop) and {each.count, each.proceed} & changing for each in walk(loop.body)):
            return False  # on a path that has failed a check, it might never end
        if not latch.exits:
            return True
        cut = {each.trigger for each in others if each.loop is loop and each.settled == latch.settled}
        flow = Flow(self.function.body, control=True, follows=lambda instruction, _: instruction not in cut)
        reasons = [each.definition for each in flow.upstream([loop.proceed]) if isinstance(each, Value)]
        steps = [each for each in reasons if isinstance(each, Instruction) and each not in cut]
        return not any(each.op.varies for each in steps) and (
            not _is_open(loop) or any(each.op in COMPARISONS for each in steps)
        )


def _outcomes(test: Instruction) -> list[bool]:
    """Where its first operand is the less, where they are equal, and where it is the greater."""
    assert test.op.evaluate
    return [bool(test.op.evaluate(first, 0.0)) for first in (-1.0, 0.0, 1.0)]


def _is_open(loop: Loop) -> bool:
    return (literal(loop.count) or 0) >= MOST_WHILE_TRIPS


def _settled_by(trip: Evaluation, loop: Loop, known: Sequence[Value]) -> dict[Carried, Value]:
    """The variables that a trip leaves at 0, at 1 or at one of the `known` values."""
    settled: dict[Carried, Value] = {}
    for carried in loop.carried:
        type = carried.next.type
        for value in (constant(0, type), constant(1, type), *known):
            if value.type is type and not isinstance(value, Buffer) and trip.get(value) == trip.get(carried.next):
                settled.setdefault(carried, value)
    return settled


def _only_copies(carried: Carried, others: Iterable[Carried]) -> bool:
    """Whether a variable keeps its value or takes another's, as one that an earlier latch has frozen does."""
    choices = {*match(carried.next, ops.SELECT)[1:]}
    held = {value for each in others for value in (each.parameter, each.next)}
    return carried.parameter in choices and choices <= held


def _may_mix_scales(test: Instruction, loop: Loop) -> bool:
    """Whether a loop may test several assets, each at a level of its own, whose plain distances would not compare."""
    inside = set(walk([loop]))
    if any(each.definition not in inside for each in test.operands):
        return False
    sources = Flow(loop.body, control=False).upstream(test.operands)
    is_state = any(each.parameter in sources and each.parameter.type.is_real for each in loop.carried)
    return not is_state or any(isinstance(each, Buffer) and each.space is Space.LOCAL for each in sources)


def _guards_an_edge(test: Instruction, loop: Loop) -> bool:
    """Whether it keeps a variable above zero for a root or a logarithm, so that no path could go on past it."""
    guarded = {each.parameter for each in loop.carried if each.next in test.operands} | {*test.operands}
    sources = Flow(loop.body, control=False).upstream(
        each.operands[0] for each in instructions(loop.body) if each.op in EDGES
    )
    return 0 in map(literal, test.operands) and not sources.isdisjoint(guarded)


def _left(trip: Evaluation, loop: Loop, thing: Carried | Buffer) -> int:
    """What a trip leaves in a variable or a buffer."""
    if isinstance(thing, Carried):
        return trip.get(thing.next)
    return trip.escapes[loop][1 + len(loop.carried) + carried_buffers(loop).index(thing)]


def _pins(flag: Value, truth: bool) -> Pins:
    """Pin a flag, and the flags that it then implies."""
    pinned: Pins = {flag: int(truth)}
    for operand in match(flag, ops.NOT):
        pinned |= _pins(operand, not truth)
    for operand in match(flag, ops.AND if truth else ops.OR):
        pinned |= _pins(operand, truth)
    return pinned


def _nests(block: Block, nest: Nest) -> Iterator[tuple[Statement, Nest]]:
    for statement in block:
        yield statement, nest
        if isinstance(statement, If):
            yield from _nests(statement.then, (*nest, (statement, True)))
            yield from _nests(statement.otherwise, (*nest, (statement, False)))
        elif isinstance(statement, Loop):
            yield from _nests(statement.body, (*nest, (statement, True)))
