"""Makes a kernel that stops at each meeting, and goes on from there in its next launch.

What one piece leaves for another lies in the paths' state. An integer that all paths share, such as a loop's index,
goes through the host instead, so that the kernel still knows it to be shared.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from functools import reduce
from typing import Any

from ....ir import ops
from ....ir.dataflow import varying
from ....ir.nodes import (
    BOOL,
    FALSE,
    INT,
    INT_MAX,
    Buffer,
    Constant,
    Function,
    Instruction,
    Loop,
    Space,
    Value,
    constant,
    free_values,
    results_of,
    walk,
)
from ....ir.pools import Pool, is_pooled, pools_of
from ....ir.profile import Profile
from ....passes.optimise.promote import promote_buffers
from ....passes.optimise.simplify import tidy
from ....passes.registry import ir_pass
from ....passes.staging.rows import StageBuilder
from ..probes.tolerant import Variable
from .pieces import END, Cutter, Piece, reached_from, starts_of, starts_that_reach
from .state import State
from .terms import StoredTerms, SummedTerms

SHARED = "flight.shared"  # the shared integers as a launch finds them

_MOST_REPEATED_COST = 24  # of a value that a later piece works out again, and so need not be kept
_ZERO = constant(0, INT)


class Shared(IntEnum):
    """The first of the shared integers. They say where a launch has stopped."""

    PIECE = 0  # the next to run, or `END`
    POOL = 1
    POSITION = 2
    OUTPUT = 3


@ir_pass
def cut_at_meetings(function: Function, known: Mapping[str, Pool], profile: Profile, notes: dict[str, Any]) -> Function:
    """`notes` gets what the host must know.

    "pools" has their names, by number. "ahead" has, for each piece, the numbers of the pools at which a launch from
    there may stop. "starts" has the pieces at which one can start. "integers" counts the shared ones. "state" has the
    room that each path needs.
    """
    resumer = _Resumer(function, known, profile)
    made = tidy(promote_buffers(resumer.rewritten()))
    notes |= {"pools": [each.name for each in resumer.pools], "state": resumer.state.extents}
    notes |= {"ahead": resumer.ahead, "starts": starts_of(resumer.pieces), "integers": len(resumer.variables)}
    return made


class _Resumer(StageBuilder):
    def __init__(self, function: Function, known: Mapping[str, Pool], profile: Profile) -> None:
        super().__init__()
        self.name = function.name
        self.pools = pools_of(function)
        self.parameters = {each.name: each for each in function.parameters if each not in self.pools}
        self.varying = varying(function)
        cutter = Cutter(function.body)
        self.pieces = cutter.pieces
        self.aliases = cutter.aliases
        self.ahead = [self.pools_ahead(piece) for piece in self.pieces]
        self.starts = starts_that_reach(self.pieces)
        self.homes = {value: piece for piece in self.pieces for each in piece.statements for value in results_of(each)}
        self.costs: dict[Value, float] = {}
        self.shared: dict[Value, Variable] = {}
        self.kept: dict[Value, Buffer] = {}
        self.moved_in: defaultdict[Piece, list[Buffer]] = defaultdict(list)  # local buffers that only that piece uses
        with self.activated():
            self.state = State(self, profile.widest_real, profile)
            self.stops = [Variable(self, INT, field.name.lower(), 0) for field in Shared]
            self.find_room(cutter.repeated)
            kind = StoredTerms if profile.attends_meetings else SummedTerms
            self.terms = kind(self.state, {each: known[each.name] for each in self.pools}, len(self.variables))

    @property
    def variables(self) -> list[Variable]:
        """All the shared integers."""
        return [*self.stops, *self.shared.values()]

    def needs(self, piece: Piece) -> list[Value]:
        """The values of other pieces that one reads."""
        read = dict.fromkeys([*free_values(piece.statements), *piece.last_reads])
        return [each for each in read if each.definition and self.homes.get(each) is not piece]

    def pools_ahead(self, first: Piece) -> list[int]:
        found = [self.pools.index(each.meeting.buffer) for each in reached_from(first, self.pieces) if each.meeting]
        return found or list(range(len(self.pools)))

    def is_shared(self, value: Value) -> bool:
        return value.type in (INT, BOOL) and value not in self.varying

    def cost(self, value: Value) -> float:
        """Of working a value out again from the parameters and the shared integers."""
        if value not in self.costs:
            made = value.definition
            self.costs[value] = math.inf
            if isinstance(made, Instruction) and (made.op.pure or _loads_input(made)):
                operands = (each for each in made.operands if each.definition)
                parts = (
                    self.cost(each) if self.is_repeated(each) else 0 if self.is_shared(each) else math.inf
                    for each in operands
                )
                self.costs[value] = made.op.cost + sum(parts)
        return self.costs[value]

    def is_repeated(self, value: Value) -> bool:
        return self.cost(value) <= _MOST_REPEATED_COST

    def find_room(self, repeated: set[Piece]) -> None:
        for value in self.homes:  # in order, so that no cost is found by a deep recursion
            self.cost(value)
        users: defaultdict[Buffer, set[Piece]] = defaultdict(set)
        for piece in self.pieces:
            for value in (*self.needs(piece), *piece.moves):
                if isinstance(value, Buffer):
                    users[value].add(piece)
                else:
                    self.make_room(value)
        loops = (each for piece in self.pieces for each in walk(piece.statements) if isinstance(each, Loop))
        walked = set(free_values(list(loops)))
        for buffer, (first, *others) in users.items():
            home = self.homes[buffer]
            is_used_at_home = any(buffer in free_values([each]) for each in home.statements)
            if others or is_used_at_home or first in repeated:
                self.kept[buffer] = self.state.new_buffer(buffer, buffer in walked)
            else:
                self.moved_in[first].append(buffer)

    def make_room(self, value: Value) -> None:
        value = self.aliases.get(value, value)
        if isinstance(value, Constant) or not value.definition or value in self.shared or value in self.kept:
            return
        if self.is_repeated(value):
            assert isinstance(value.definition, Instruction)
            for operand in value.definition.operands:
                self.make_room(operand)
        elif self.is_shared(value):
            self.shared[value] = Variable(self, value.type, value.name, 0)
        else:
            self.kept[value] = self.state.new_buffer(value)

    def rewritten(self) -> Function:
        variables = self.variables
        shared = self.array(SHARED, INT, Space.INPUT, constant(len(variables), INT))

        def write_report() -> tuple[()]:
            self.terms.report([each.get() for each in variables])
            return ()

        with self.activated():
            for number, variable in enumerate(variables):
                given = ops.LOAD(shared, number)
                variable.set(ops.NE(given, 0) if variable.buffer.type is BOOL else given)
            self.first = ops.PIECE(self.stops[Shared.PIECE].get())
            self.running = Variable(self, INT, "running", self.first)
            self.terms.start(self.first, [[self.pools[number] for number in each] for each in self.ahead])
            self.loop(INT_MAX, [], lambda *_: ([], self.run_pieces()))
            self.site = None
            self.branch(ops.EQ(ops.PATH_LOW(), 0), write_report)
        return self.function(self.name)

    def run_pieces(self) -> Value:
        """Append one trip through all the pieces, and return whether a loop has gone back to an earlier one."""
        for piece in self.pieces:
            self.site = None
            # This says nothing new, but lets a kernel for one first piece drop those that cannot follow it.
            can_run = reduce(ops.OR, [FALSE, *(ops.EQ(self.first, start) for start in self.starts[piece])])
            self.branch(can_run & ops.EQ(self.running.get(), piece.number), lambda: self.run_piece(piece))
        return ops.NE(self.running.get(), END)

    def run_piece(self, piece: Piece) -> tuple[()]:
        self.values = {buffer: self.allocate_like(buffer) for buffer in self.moved_in[piece]}
        for value in self.needs(piece):
            if not isinstance(value, Buffer):
                self.fetch(value)
        self.visit_block(piece.statements)
        self.site = None
        leaving = {
            value: value for value, home in self.homes.items() if home is piece and not isinstance(value, Buffer)
        }
        for variable, value in (leaving | piece.moves).items():
            if variable in self.shared:
                self.shared[variable].set(self.get(value))
            elif variable in self.kept:
                self.state.store(self.kept[variable], _ZERO, self.get(value))
        following: Value = constant(piece.following, INT)
        if piece.condition:
            following = ops.SELECT(self.get(piece.condition), following, piece.otherwise)
        self.stops[Shared.PIECE].set(following)
        self.running.set(END if piece.meeting else following)
        if piece.meeting:
            self.terms.finish(piece.meeting.buffer)
            self.stops[Shared.POOL].set(self.pools.index(piece.meeting.buffer))
            self.stops[Shared.POSITION].set(self.get(piece.meeting.operands[1]))
            self.stops[Shared.OUTPUT].set(self.get(piece.meeting.operands[2]))
        return ()

    def fetch(self, value: Value) -> Value:
        if value.definition and value not in self.values:
            variable = self.aliases.get(value, value)
            if variable in self.shared:
                self.values[value] = self.shared[variable].get()
            elif variable in self.kept:
                self.values[value] = self.state.load(self.kept[variable], _ZERO, value.type)
            else:
                made = value.definition
                assert isinstance(made, Instruction)
                self.values[value] = self.make(made.op, tuple(map(self.fetch, made.operands)), value.type)
        return self.get(value)

    def visit_instruction(self, instruction: Instruction) -> None:
        op = instruction.op
        result = instruction.result
        if isinstance(result, Buffer) and result in self.kept:
            return
        if is_pooled(instruction):
            self.terms.add(instruction.buffer, *self.get_all(instruction.operands[1:]))
            return
        if (
            not instruction.operands
            or not isinstance(buffer := instruction.operands[0], Buffer)
            or buffer not in self.kept
        ):
            super().visit_instruction(instruction)
            return
        kept = self.kept[buffer]
        index, *written = self.get_all(instruction.operands[1:])
        if result:
            self.bind([result], [self.state.load(kept, index, result.type)])
        elif op is ops.ADD_AT:
            self.state.store(kept, index, self.state.load(kept, index, buffer.type) + written[0])
        else:
            self.state.store(kept, index, written[0])


def _loads_input(instruction: Instruction) -> bool:
    return instruction.op is ops.LOAD and instruction.buffer.space is Space.INPUT
