"""Chooses the values that get a step table, and the shape of each table. `tables.py` then makes them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass

from ...ir import ops
from ...ir.dataflow import Node, ScopedFlow, path_sources
from ...ir.intervals import Intervals
from ...ir.nodes import (
    INT,
    MOST_WHILE_TRIPS,
    TRUE,
    Block,
    Buffer,
    Constant,
    Function,
    If,
    Instruction,
    Length,
    Loop,
    Space,
    Statement,
    Value,
    blocks_of,
    constant,
    results_of,
    walk,
)
from ..analysis.invariance import invariant_statements
from ..optimise.checks import shared_checks
from ..plan import Tabled

_LEAST_COST = 10  # in additions, for each use. Cheaper work is quicker done again than loaded.
_REAL_DECISION_COST = 4  # it must be taken in fp64, on any device
_MOST_ENTRIES = 1 << 20  # of all tables together
_MOST_SLOTS = 1 << 15  # of the sums of their adjoints, each of which takes 2 KB


@dataclass(eq=False)
class StepTable:
    value: Value
    axes: list[Loop]  # the loops around it on which it depends, outermost first
    behind: set[Node]  # all that it is made from, as far as set-up
    share: float  # of the room for tables, for each entry
    buffer: Buffer


class TableSurvey:
    """Finds the values that are worth a table."""

    def __init__(self, function: Function, summed: Container[Node], outputs: int) -> None:
        self.function = function
        self.summed = summed
        self.outputs = outputs
        self.results = function.buffers(Space.OUTPUT, Space.SUM, Space.OWN)
        self.flow = ScopedFlow(function.body)
        self.changing = self.flow.downstream(path_sources(function))
        self.ranges = Intervals()
        self.early = set(walk(invariant_statements(function.body, (), per_path=True, move_loads=True)))
        self.around: dict[Statement, tuple[Statement, ...]] = {}
        self.writes: defaultdict[Value, list[Instruction]] = defaultdict(list)
        self.lengths: dict[tuple[Value, ...], Value] = {}
        self.note_places(function.body, ())

    def note_places(self, block: Block, around: tuple[Statement, ...]) -> None:
        for statement in block:
            self.around[statement] = around
            if isinstance(statement, Instruction) and statement.op in ops.WRITES:
                self.writes[statement.buffer].append(statement)
            for inner in blocks_of(statement):
                self.note_places(inner, (*around, statement))

    def place_of(self, value: Value) -> tuple[Statement, ...]:
        """The branches and loops in which a value is made."""
        definition = value.definition
        assert definition
        is_inside = isinstance(definition, Loop) and value not in results_of(definition)
        return (*self.around[definition], definition) if is_inside else self.around[definition]

    def is_ready(self, node: Node) -> bool:
        """Whether set-up has it anyway."""
        if not isinstance(node, Value) or node in self.results:
            return False
        return node.definition is None or node.definition in self.early

    def choose(self) -> list[StepTable]:
        """Walk back from the results, and stop at each value that gets a table."""
        moved = shared_checks(self.function)[0]
        checks = (each for each in self.around if isinstance(each, Instruction) and each.fault and each not in moved)
        pending: list[Node] = [*checks, *self.results]
        seen = set(pending)
        tables: list[StepTable] = []
        room = 1.0
        while pending:
            node = pending.pop()
            table = self.table_for(node) if isinstance(node, Value) and node not in self.changing else None
            if table and (share := table.share * (table.buffer.static_size or 0)) <= room:
                tables.append(table)
                room -= share
            elif not self.is_ready(node):
                sources = [each for each in self.flow.sources.get(node, ()) if each not in seen]
                seen.update(sources)
                pending += dict.fromkeys(sources)
        return tables

    def table_for(self, value: Value) -> StepTable | None:
        definition = value.definition
        if (
            isinstance(value, Buffer)
            or self.is_ready(value)
            or (isinstance(definition, Loop) and value is definition.index)
        ):
            return None
        if isinstance(definition, Instruction) and definition.op is ops.LOAD and self.is_ready(definition.buffer):
            return None  # its index may get one
        place = self.place_of(value)
        behind = self.upstream(
            [value, *(each.condition for each in place if isinstance(each, If) and self.is_shared(each))]
        )
        axes: list[Loop] = []
        for loop in reversed(place):
            if isinstance(loop, Loop) and not behind.isdisjoint(
                [loop, loop.index, *(c.parameter for c in loop.carried)]
            ):
                axes.insert(0, loop)
                behind |= self.upstream([loop.count, *([] if loop.proceed in self.changing else [loop.proceed])])
        extents = [self.extent(loop) for loop in axes]
        if not all(extents) or not self.changing.isdisjoint(behind) or not self.is_costly(behind, place):
            return None
        share = max(1 / _MOST_ENTRIES, (value in self.summed) * self.outputs / _MOST_SLOTS)
        buffer = Buffer(value.type, value.name or "table", Space.LOCAL, self.length_for(tuple(filter(None, extents))))
        return StepTable(value, axes, behind, share, buffer)

    def is_shared(self, statement: If) -> bool:
        return statement.condition not in self.changing

    def upstream(self, start: Sequence[Node]) -> set[Node]:
        reached = {each for each in start if not isinstance(each, Constant) and not self.is_ready(each)}
        pending = list(reached)
        while pending:
            for source in self.flow.sources.get(pending.pop(), ()):
                if source not in reached and not self.is_ready(source):
                    reached.add(source)
                    pending.append(source)
        return reached

    def is_costly(self, behind: set[Node], place: tuple[Statement, ...]) -> bool:
        """Whether the work that is done for each use of a value outweighs a load."""
        innermost = next((each for each in reversed(place) if isinstance(each, Loop)), None)
        cost = 0
        for value in behind:
            source = value.definition if isinstance(value, Value) else None
            if source and (innermost is None or innermost in self.around[source]):
                cost += _cost(source) if isinstance(source, Instruction) else _LEAST_COST * isinstance(source, Loop)
        return cost >= _LEAST_COST

    def extent(self, loop: Loop) -> Value | None:
        """The length of a loop's axis: a constant, or a value that follows from the call's scalars."""
        most = self.ranges.of(loop.count)[1]
        if isinstance(loop.count, Constant) and most >= MOST_WHILE_TRIPS and loop.proceed is not TRUE:
            return None  # a `while`, of whose possible trips a path makes very few
        if most <= _MOST_ENTRIES:
            return constant(max(most, 1), INT)
        return loop.count if scalar_steps(loop.count) is not None else None

    def length_for(self, extents: tuple[Value, ...]) -> Value:
        if all(isinstance(each, Constant) for each in extents):
            return constant(min(math.prod(self.ranges.of(each)[0] for each in extents), 2 * _MOST_ENTRIES), INT)
        return self.lengths.setdefault(extents, Length(INT))

    def describe(self, table: StepTable) -> Tabled:
        site = table.value.definition.site if table.value.definition else None
        return Tabled(site, table.buffer.static_size, [loop.site for loop in table.axes])


def _cost(instruction: Instruction) -> int:
    op = instruction.op
    on_reals = any(operand.type.is_real for operand in instruction.operands)
    if on_reals and instruction.result and not instruction.result.type.is_real:
        return max(op.cost, _REAL_DECISION_COST)
    # An index costs next to nothing, unless it takes a true division.
    is_dear = op.cost > 2 and not isinstance(instruction.operands[-1], Constant)
    return op.cost if on_reals or is_dear else 0


def scalar_steps(value: Value) -> list[Instruction] | None:
    """The instructions, in order, that make a value from scalar parameters alone. None if there are no such."""
    steps: dict[Instruction, None] = {}

    def visit(value: Value) -> bool:
        source = value.definition
        if source is None or source in steps:
            return True
        if not isinstance(source, Instruction) or not source.op.evaluate or not all(map(visit, source.operands)):
            return False
        steps[source] = None
        return True

    return list(steps) if visit(value) else None
