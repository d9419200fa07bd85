"""Cuts a function's body into pieces: at each meeting, and at the edges of the branches and loops round one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....ir import ops
from ....ir.builder import Builder
from ....ir.nodes import INT, Block, If, Instruction, Loop, Value, constant
from ....ir.pools import meets

END = -1


@dataclass(eq=False)
class Piece:
    """Some statements; then the `moves`, all at once; and then `following`, or `otherwise` if `condition` is false.

    With a `meeting`, the launch ends first.
    """

    number: int
    statements: Block = field(default_factory=list)
    moves: dict[Value, Value] = field(default_factory=dict)  # by the variable that each sets
    following: int = END
    condition: Value | None = None
    otherwise: int = END
    meeting: Instruction | None = None

    @property
    def last_reads(self) -> list[Value]:
        """What it needs after its statements."""
        meeting = self.meeting.operands[1:] if self.meeting else ()
        return [*self.moves.values(), *filter(None, [self.condition]), *meeting]


def reached_from(first: Piece, pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces that a launch may run if it starts at one."""
    reached = [first]
    for piece in reached:
        for number in () if piece.meeting else (piece.following, piece.otherwise):
            if number != END and pieces[number] not in reached:
                reached.append(pieces[number])
    return reached


def starts_of(pieces: Sequence[Piece]) -> list[int]:
    """The numbers of the pieces at which a launch can start."""
    return [0, *(each.following for each in pieces if each.meeting)]


def starts_that_reach(pieces: Sequence[Piece]) -> dict[Piece, list[int]]:
    """For each piece, the numbers of those at which a launch that runs it can have started."""
    starts: dict[Piece, list[int]] = {each: [] for each in pieces}
    for first in starts_of(pieces):
        for piece in reached_from(pieces[first], pieces):
            starts[piece].append(first)
    return starts


class Cutter(Builder):
    """A loop's index, its carried values and a branch's merges become variables, which moves set."""

    def __init__(self, body: Block) -> None:
        super().__init__()
        self.pieces: list[Piece] = []
        self.aliases: dict[Value, Value] = {}  # a loop's result is the last value of its variable
        self.repeated: set[Piece] = set()  # those in a loop
        self.open()
        with self.activated():
            self.cut(body)

    def open(self) -> int:
        self.pieces.append(Piece(len(self.pieces)))
        self.block = self.pieces[-1].statements
        return len(self.pieces) - 1

    def cut(self, block: Block) -> None:
        for statement in block:
            self.stand_in_for(statement)
            piece = self.pieces[-1]
            if not meets([statement]):
                self.block.append(statement)
            elif isinstance(statement, Instruction):
                piece.meeting = statement
                piece.following = self.open()
            elif isinstance(statement, If):
                self.cut_if(statement, piece)
            else:
                self.cut_loop(statement, piece)

    def cut_if(self, statement: If, before: Piece) -> None:
        before.condition = statement.condition
        before.following = self.open()
        self.cut(statement.then)
        then = self.pieces[-1]
        then.moves = {merge.result: merge.then for merge in statement.merges}
        before.otherwise = self.open()
        self.cut(statement.otherwise)
        otherwise = self.pieces[-1]
        otherwise.moves = {merge.result: merge.otherwise for merge in statement.merges}
        then.following = otherwise.following = self.open()

    def cut_loop(self, loop: Loop, before: Piece) -> None:
        before.moves = {each.parameter: each.initial for each in loop.carried}
        before.moves[loop.index] = loop.count - 1 if loop.descending else constant(0, INT)
        before.condition = loop.count > 0
        first = self.open()
        self.cut(loop.body)
        last = self.pieces[-1]
        last.moves = {each.parameter: each.next for each in loop.carried}
        last.moves[loop.index] = index = loop.index + (-1 if loop.descending else 1)
        last.condition = ops.WITHIN(index, loop.count) & loop.proceed
        self.repeated.update(self.pieces[first:])
        self.aliases |= {each.result: each.parameter for each in loop.carried}
        before.following = last.following = first
        before.otherwise = last.otherwise = self.open()
