"""Makes of a path the kernel that fills the logs: only what its meetings need, for some populations at once.

A flight is those populations, a power of two of them. Path `q` of a launch is member `q // populations` of population
`q % populations`, so each batch of sums belongs to one population. The logs hold [entry, population], so that the host
can send a meeting's entries in one piece. Where the device attends the meetings they hold [population, entry], so that
the paths of a warp read from few lines of its cache.
"""

from __future__ import annotations

from collections.abc import Mapping

from ....errors import NumericalError
from ....ir import ops, pools
from ....ir.nodes import (
    BATCHES,
    F64,
    INT,
    WORD,
    Buffer,
    Function,
    Instruction,
    Role,
    Space,
    Type,
    Value,
    constant,
    results_of,
)
from ....ir.pools import Kind, Pool
from ....ir.profile import Profile
from ....passes.autodiff.adjoint import derivative_name
from ....passes.optimise.dead_code import remove_dead_code
from ....passes.registry import ir_pass
from .logs import LogReader

FIRST = "flight.first"  # the low and the high word of the first path's number
SIZE = "flight.size"  # of each population
BITS = "flight.bits"  # the logarithm of the populations
# Room for the paths of a launch, which are whole rounds. Those past the last member repeat it, and add nothing.
PATHS = "flight.paths"
SHOWN = "flight.shown"  # each path's term of a quantile

_BATCH_BITS = BATCHES.bit_length() - 1


@ir_pass
def keep_meetings(path: Function, real: Type, profile: Profile, known: Mapping[str, Pool], is_alone: bool) -> Function:
    """`path` has its draws expanded. Its terms and its meetings stay, each on its pool, for `cut_at_meetings`.

    `is_alone` says that a flight will be one population, whose results are then the same for all paths.
    """
    last = max(position for position, statement in enumerate(path.body) if pools.meets([statement]))
    filler = _Filler(Function(path.name, path.parameters, path.body[: last + 1]), real, profile, known, is_alone)
    return remove_dead_code(filler.rewritten())


class _Filler(LogReader):
    def __init__(self, path: Function, real: Type, profile: Profile, known: Mapping[str, Pool], is_alone: bool) -> None:
        super().__init__(path, real)
        self.wide = profile.widest_real
        self.is_by_population = profile.attends_meetings
        self.known = known
        self.shown = self.array(SHOWN, F64, Space.OWN, self.length(PATHS))  # first, so that it can be fetched alone
        with self.activated():
            self.number_paths(is_alone)

    def keeps(self, parameter: Value) -> bool:
        return not isinstance(parameter, Buffer) or parameter.space is Space.INPUT

    def number_paths(self, is_alone: bool) -> None:
        size, bits = self.length(SIZE), self.length(BITS)
        self.own = self.convert(ops.PATH_LOW(), INT)
        self.bits = constant(0, INT) if is_alone else bits
        self.population = constant(0, INT) if is_alone else self.own & (constant(1, INT) << bits) - 1
        member = self.own >> self.bits
        self.is_member = member < size
        # These are loads, which stay where they are used. Draws would otherwise be made in every launch.
        first = self.array(FIRST, INT, Space.INPUT, constant(2, INT))
        first_low, first_high = (self.convert(ops.LOAD(first, word), WORD) for word in range(2))
        start = first_low + self.convert(self.population * size, WORD)
        low = start + self.convert(ops.MIN(member, size - 1), WORD)
        high = first_high + self.convert(low < first_low, WORD)
        self.numbers = {
            ops.PATH_LOW: low,
            ops.PATH_HIGH: high,
            ops.POINT: low >> _BATCH_BITS | high << 32 - _BATCH_BITS,
        }
        self.values[self.parameters[pools.STREAM]] = self.convert(start, INT)

    def logged(self, log: Buffer, index: Value, type: Type) -> Value:
        if self.is_by_population:
            return super().logged(log, self.population * (log.length >> self.bits) + index, type)
        return super().logged(log, (index << self.bits) + self.population, type)

    def visit_instruction(self, instruction: Instruction) -> None:
        fault = instruction.fault
        if instruction.op in self.numbers:
            self.bind(results_of(instruction), [self.numbers[instruction.op]])
        elif not fault or fault.exception is not NumericalError or fault == pools.NOT_FINITE:
            super().visit_instruction(instruction)  # the other checks would keep the whole payoff alive

    def loaded(self, buffer: Buffer, index: Value, type: Type) -> Value:
        if buffer is self.slopes:  # none is known yet, and the echoes stand in
            return constant(0, type)
        if buffer.name == derivative_name(pools.ECHO):
            return self.echo(index, buffer.width)
        return super().loaded(buffer, index, type)

    def echo(self, index: Value, outputs: int) -> Value:
        term = ops.divide_sizes(index, constant(outputs, INT)) if outputs > 1 else index
        places, values, weights = (
            self.kept[name] for name in (pools.TERM_PLACES, pools.TERM_VALUES, pools.JUMP_WEIGHT)
        )

        def worth(side: int) -> Value:
            place = ops.LOAD(places, 2 * term + side) * outputs + (index - term * outputs)
            return self.logged(self.slopes, place, self.real) * ops.LOAD(values, 2 * term + side)

        weight = ops.LOAD(weights, 0)
        return ops.SELECT(ops.EQ(weight, 0.0), 0.0, weight * (worth(1) - worth(0)))

    def write(self, instruction: Instruction, buffer: Buffer, index: Value, operand: Value) -> None:
        is_adjoint = buffer.name in self.adjoints and buffer.name != derivative_name(pools.ECHO)
        if buffer.role is not Role.OBSERVED and not is_adjoint:
            return
        pool = self.parameters.setdefault(buffer.name, buffer)
        assert isinstance(pool, Buffer)
        if instruction.op is ops.MEET:
            self.perform(ops.MEET, (pool, index, operand))
            return
        term = operand if self.wide is F64 else self.convert(operand, self.wide)
        if not is_adjoint and self.known[buffer.name].kind is Kind.QUANTILE and index is constant(0, INT):
            self.store(self.shown, self.own, term)
            term = constant(0, self.wide)
        self.add_at(pool, index, ops.SELECT(self.is_member, term, 0.0))
