"""Makes a plan's functions serve many scenarios in one launch.

Each parameter that differs between scenarios becomes a table with a row for each. A path of the new kernel runs one
batch of one block of the payoff's paths, for one scenario, and writes out its sums as [slot, scenario, block, batch].
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.nodes import (
    BATCHES,
    DERIVATIVE,
    INT,
    WORD,
    Buffer,
    Function,
    Instruction,
    Length,
    Operand,
    Space,
    Type,
    Value,
    constant,
    instructions,
    results_of,
)
from ...ir.op import Op
from ...ir.rewriter import Rewriter
from ...ir.site import StoreFull
from ..optimise.promote import promote_buffers
from .split import SETUP

SCENARIOS, BLOCKS, ROUNDS = "sweep.scenarios", "sweep.blocks", "sweep.rounds"  # a round is a path of each batch
BUSY, CELLS = "sweep.busy", "sweep.cells"  # the batches that are written out, and the numbers written for each slot
BEGIN, END, ORIGIN_LOW, ORIGIN_HIGH = (
    "sweep.begin",
    "sweep.end",
    "sweep.origin_low",
    "sweep.origin_high",
)  # see `Launch`
SIZE = "sweep.size."  # starts the name of a table's length, where that of a row comes at launch
_MOST_UNROLLED = 16
_DECIDING = (ops.MIN, ops.MAX, ops.ABS, ops.FLOOR, ops.RINT, ops.COPYSIGN, ops.FMOD)


def moved_by(setup: Function, names: Collection[str]) -> frozenset[str]:
    """Those parameters, and the outputs of set-up that depend on them."""
    moved = Flow(setup.body, control=True).downstream(each for each in setup.parameters if each.name in names)
    return frozenset(each.name for each in setup.parameters if each in moved)


def decides_on_maths(setup: Function) -> bool:
    """If so, its adjoint must run on the host, whose library may round differently from a kernel's own."""
    statements = list(instructions(setup.body))
    rounded = Flow(setup.body, control=False).downstream(
        each.result for each in statements if each.op.libm and each.result
    )
    return any(
        each.op in _DECIDING or not (each.result.type.is_real or each.op in (ops.FINITE, ops.ORDERED))
        for each in statements
        if each.result and each.result in rounded
    )


def setup_for_each(setup: Function, varied: Collection[str]) -> Function:
    """Each of its paths is one scenario."""
    joiner = _Joiner(varied, Length(INT, SCENARIOS))
    with joiner.activated():
        joiner.declare(setup.parameters, joiner.convert(ops.PATH_LOW(), INT))
        joiner.visit_block(setup.body)
    return Function(setup.name, joiner.parameters, joiner.block)


@dataclass(frozen=True)
class PathsForEach:
    """Takes a path whose draws are expanded. A `pullback` runs after each run of paths, on their sums."""

    varied: frozenset[str]
    wide: Type
    pullback: Function | None

    def __call__(self, path: Function) -> Function:
        joiner = _PathJoiner(self.varied, self.wide)
        with joiner.activated():
            joiner.run_batches(path, self.pullback)
        return promote_buffers(Function(path.name, joiner.parameters, joiner.block))


class _Joiner(Rewriter):
    """The functions of a plan share a parameter by its name."""

    def __init__(self, varied: Collection[str], scenarios: Length) -> None:
        super().__init__()
        self.varied, self.scenarios = varied, scenarios
        self.parameters: list[Value] = [scenarios]
        self.named: dict[str, Value] = {}
        self.starts: dict[Value, Value] = {}  # of this scenario's row

    def table(self, like: Value, space: Space, rows: Length) -> Buffer:
        width = like.static_size if isinstance(like, Buffer) else 1
        length = rows if width is not None else self.parameter(SIZE + like.name)
        self.parameters.append(table := Buffer(like.type, like.name, space, length, 1 if width is None else width))
        return table

    def parameter(self, name: str, kind: type[Value] = Length) -> Value:
        self.parameters.append(kind(INT, name))
        return self.parameters[-1]

    def size(self, buffer: Buffer) -> Value:
        return (
            self.get(buffer.length) * buffer.width if buffer.static_size is None else constant(buffer.static_size, INT)
        )

    def declare(self, parameters: Iterable[Value], scenario: Value) -> None:
        for old in sorted(parameters, key=lambda each: isinstance(each, Buffer)):
            if old.name not in self.named:
                self.named[old.name] = self.replacement(old, scenario)
            self.values[old] = self.named[old.name]

    def replacement(self, old: Value, scenario: Value) -> Value:
        space = Space.OWN if isinstance(old, Buffer) and old.space is Space.OUTPUT else Space.INPUT
        if old.name not in self.varied:
            self.parameters.append(
                Buffer(old.type, old.name, space, old.length) if isinstance(old, Buffer) and space is Space.OWN else old
            )
            return self.parameters[-1]
        table = self.table(old, space, self.scenarios)
        if not isinstance(old, Buffer):
            return ops.LOAD(table, scenario, type=old.type)
        self.starts[table] = scenario * self.size(old)
        return table

    def allocate(self, type: Type, length: Operand, name: str = "", width: int = 1) -> Buffer:
        return super().allocate(type, self.get(length) if isinstance(length, Value) else length, name, width)

    def visit_instruction(self, instruction: Instruction) -> None:
        op, operands = instruction.op, self.get_all(instruction.operands)
        if not operands or operands[0] not in self.starts:
            super().visit_instruction(instruction)
            return
        moved = (operands[0], self.starts[operands[0]] + operands[1], *operands[2:])
        if instruction.result:
            self.bind([instruction.result], [self.make(op, moved, instruction.result.type)])
        else:
            self.perform(op, moved)


class _PathJoiner(_Joiner):
    def __init__(self, varied: Collection[str], wide: Type) -> None:
        super().__init__(varied, Length(INT, SCENARIOS))
        self.wide, self.pulling = wide, False
        self.sums: dict[Buffer, Buffer] = {}
        self.numbers: dict[Op, Value] = {}  # of the payoff's own path
        self.cells = Length(INT, CELLS)
        self.parameters.append(self.cells)
        self.blocks, self.rounds, self.busy, self.begin, self.end = map(
            self.parameter, (BLOCKS, ROUNDS, BUSY, BEGIN, END)
        )
        self.origin = [self.parameter(name, Value) for name in (ORIGIN_LOW, ORIGIN_HIGH)]

    def each_slot(self, buffer: Buffer, action: Callable[[Value], object]) -> None:
        if (buffer.static_size or _MOST_UNROLLED + 1) > _MOST_UNROLLED:
            self.repeat(self.size(buffer), action)
            return
        for slot in range(buffer.static_size or 0):  # so that the sums can live in registers
            action(constant(slot, INT))

    def replacement(self, old: Value, scenario: Value) -> Value:
        if not isinstance(old, Buffer) or old.space is not Space.SUM:
            return super().replacement(old, scenario)
        self.sums[old] = local = self.allocate(self.wide, old.length, old.name, old.width)
        self.each_slot(old, lambda slot: self.store(local, slot, 0.0))
        return local

    def run_batches(self, path: Function, pullback: Function | None) -> None:
        unit, batch = self.convert(ops.POINT(), INT), self.convert(ops.PATH_LOW(), INT) & BATCHES - 1

        def run_batch() -> tuple[()]:
            scenario = ops.divide_sizes(unit, self.blocks)
            self.declare(path.parameters, scenario)
            first_round = (unit - scenario * self.blocks) * self.rounds
            self.repeat(self.rounds, lambda round: self.run_path(path, (first_round + round) * BATCHES, batch))
            if pullback:
                self.pulling = True
                self.declare(pullback.parameters, scenario)
                self.visit_block(pullback.body)
            self.site = None
            self.write_sums(unit * self.busy + batch)
            return ()

        self.branch(batch < self.busy, run_batch)

    def run_path(self, path: Function, start: Value, batch: Value) -> None:
        origin_low, origin_high = (self.convert(each, WORD) for each in self.origin)
        low = origin_low + self.convert(start, WORD)
        high = origin_high + self.convert(low < origin_low, WORD)
        point = low >> BATCHES.bit_length() - 1 | high << 33 - BATCHES.bit_length()
        self.numbers = {ops.PATH_LOW: low + self.convert(batch, WORD), ops.PATH_HIGH: high, ops.POINT: point}

        def run() -> tuple[()]:
            self.visit_block(path.body)
            return ()

        self.branch((self.begin <= start + batch) & (start + batch < self.end), run)

    def write_sums(self, cell: Value) -> None:
        for old, local in self.sums.items():
            if not (self.pulling and old.name.startswith(DERIVATIVE + SETUP)):
                table = self.table(old, Space.OWN, self.cells)
                self.each_slot(
                    old,
                    lambda slot: self.add_at(table, slot * self.cells + cell, ops.LOAD(local, slot, type=self.wide)),
                )

    def visit_instruction(self, instruction: Instruction) -> None:
        op, fault = instruction.op, instruction.fault
        if op in self.numbers:
            self.bind(results_of(instruction), [self.numbers[op]])
        elif op is ops.ADD_AT and instruction.buffer.space is Space.SUM:
            local, index, value = self.get_all(instruction.operands)
            self.perform(op, (local, index, self.convert(value, self.wide)))
        elif not (self.pulling and fault and fault.exception is not StoreFull):  # the runtime finds that in the sums
            super().visit_instruction(instruction)
