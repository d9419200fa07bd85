"""How the reverse pass gets a value of the forward pass: from a store, or by computing it again."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...ir import ops
from ...ir.builder import Builder
from ...ir.nodes import (
    INT,
    TRUE,
    Block,
    Buffer,
    Capacity,
    Carried,
    Constant,
    Instruction,
    Loop,
    Role,
    Space,
    Type,
    Value,
    constant,
    literal,
    results_of,
)
from ...ir.site import tape_full

_DEEPEST_RECOMPUTATION = 24
_LONGEST_STATIC_EXIT = 4096
ZERO, ONE = constant(0, INT), constant(1, INT)


@dataclass(eq=False)
class Scope:
    """A block of the forward pass, and the block of the reverse pass that undoes it.

    A scope with no parent is still in view of the reverse pass. Each run of any other scope has its own
    `position` in the stores, which is below `capacity`.
    """

    forward: Block
    backward: Block
    parent: Scope | None = None
    loop: Loop | None = None
    position: Value = ZERO
    capacity: Value = ONE
    opening: int = 0  # how many statements at the top of `forward` are the tape's own
    bounded: bool = False
    start: Value | None = None  # the position of a loop's first trip, where that is at hand ahead of it
    shared: bool = True  # whether paths that are here together have the same position
    recalled: dict[Value, Value] = field(default_factory=dict)


class Tape:
    """Adds stores to the forward pass as the reverse pass asks for values.

    Ops that cost up to `recompute_cost` are computed again, if that stores no more than their result would.
    """

    def __init__(self, builder: Builder, recompute_cost: int) -> None:
        self.builder = builder
        self.recompute_cost = recompute_cost
        self.homes: dict[Value, Scope] = {}
        self.allocations: Block = []
        self.capacities: list[Value] = []

    def adopt(self, scope: Scope, statements: Block) -> None:
        """Record that `statements` are in a scope's forward block."""
        if scope.parent:
            self.homes.update((value, scope) for statement in statements for value in results_of(statement))

    def allocate(self, type: Type, length: Value, name: str, width: int = 1) -> Buffer:
        with self.builder.region(self.allocations):
            return self.builder.allocate(type, length, name, width)

    def allocate_tape(self, value: Value, scope: Scope, width: int = 1) -> Buffer:
        """Allocate room for what a value is at each position of a scope."""
        tape = self.allocate(value.type, scope.capacity, f"{value.name or 'tape'}.stored", width)
        tape.role = Role.TAPE
        return tape

    def open_arm(self, parent: Scope, forward: Block) -> Scope:
        scope = Scope(forward, self.builder.block, parent, None, parent.position, parent.capacity, shared=parent.shared)
        self.adopt(scope, forward)
        return scope

    def count_trips(self, parent: Scope, loop: Loop) -> Value:
        """The number of trips that a loop made, as a value of the forward pass."""
        if loop.proceed is TRUE:
            return loop.count
        with self.builder.region(loop.body):
            counter = Carried(Value(INT, "", loop), ZERO, loop.index + 1, Value(INT, "trips", loop))
        loop.carried.append(counter)
        self.adopt(parent, [loop])
        return counter.result

    def open_loop(self, parent: Scope, loop: Loop, trips: Value, index: Value) -> Scope:
        """The scope of a loop's body, whose reverse has the given `index`."""
        count, outer = literal(loop.count), literal(parent.capacity)
        if count is not None and loop.proceed is not TRUE and count > _LONGEST_STATIC_EXIT:
            count = None
        start = self.first_position(parent, loop, trips) if count is None and outer != 1 else None
        with self.builder.region() as opening:
            position = (start or parent.position * (count or 0)) + loop.index if outer != 1 else loop.index
        if count is not None and outer is not None and 0 < count * outer < 2**30:
            capacity: Value = constant(count * outer, INT)
        else:
            capacity = Capacity(INT, f"capacity.{len(self.capacities)}")
            self.capacities.append(capacity)
        scope = Scope(loop.body, self.builder.block, parent, loop, position, capacity, recalled={loop.index: index})
        scope.start = ZERO if outer == 1 else start
        scope.shared = parent.shared and start is None
        _insert_opening(scope, opening)
        self.adopt(scope, loop.body)
        self.homes.update((value, scope) for value in (loop.index, *(carried.parameter for carried in loop.carried)))
        if outer != 1:
            scope.recalled[position] = (self.recall(start) if start else self.recall(parent.position) * count) + index
        return scope

    def first_position(self, parent: Scope, loop: Loop, trips: Value) -> Value:
        """Where an inner loop of uneven length starts in its stores: after all its earlier runs."""
        cursor = self.allocate(INT, ONE, "cursor")
        root = parent
        while root.parent:
            root = root.parent
        with self.builder.region() as reset:
            self.builder.store(cursor, 0, 0)
        root.forward[:0] = reset
        with self.builder.region() as before:
            start = ops.LOAD(cursor, 0)
        at = parent.forward.index(loop)
        parent.forward[at:at] = before
        self.adopt(parent, before)
        with self.builder.region(parent.forward):
            self.builder.store(cursor, 0, start + ops.MAX(trips, 0))
        return start

    def require_room(self, scope: Scope) -> None:
        """Check a scope's position against its capacity, ahead of every store that uses it."""
        while not scope.loop and scope.parent:
            scope = scope.parent
        if scope.bounded or isinstance(scope.capacity, Constant):
            return
        scope.bounded = True
        loop = scope.loop
        parent = scope.parent
        full = tape_full(scope.capacity.name)
        with self.builder.region() as check:
            if loop and parent and loop.proceed is TRUE and scope.start:  # once for all its trips
                self.builder.perform(ops.CHECK, (loop.count <= scope.capacity - scope.start,), full)
                at = parent.forward.index(loop)
                parent.forward[at:at] = check
                return
            self.builder.perform(ops.CHECK, (scope.position < scope.capacity,), full)
        _insert_opening(scope, check)

    def snapshot(self, buffer: Buffer, copy: Buffer, scope: Scope) -> None:
        """Give `copy`, in the reverse pass, what `buffer` held at the start of a loop's trip."""
        builder = self.builder
        size = buffer.static_size
        assert size is not None
        self.require_room(scope)
        store = self.allocate_tape(buffer, scope, size)
        with builder.region() as saving:
            builder.repeat(
                size, lambda index: builder.store(store, scope.position * size + index, ops.LOAD(buffer, index))
            )
        _insert_opening(scope, saving)
        start = self.recall(scope.position) * size
        builder.repeat(size, lambda index: builder.store(copy, index, ops.LOAD(store, start + index)))

    def recall(self, value: Value, depth: int = 0) -> Value:
        """The reverse pass's copy of a forward value."""
        scope = self.homes.get(value)
        if scope is None:
            return value
        if value not in scope.recalled:
            with self.builder.region(scope.backward):
                scope.recalled[value] = self.restore(value, scope, depth)
                scope.recalled[value].name = value.name
        return scope.recalled[value]

    def restore(self, value: Value, scope: Scope, depth: int) -> Value:
        definition = value.definition
        self.builder.stand_in_for(definition)
        if isinstance(definition, Instruction) and self.to_store(value, scope, {}, depth)[0] != {value}:
            operands = tuple(self.recall(operand, depth + 1) for operand in definition.operands)
            return self.builder.make(definition.op, operands, value.type)
        self.require_room(scope)
        store = self.allocate_tape(value, scope)
        with self.builder.region(scope.forward):
            self.builder.perform(ops.REMEMBER if scope.shared else ops.STORE, (store, scope.position, value))
        return ops.LOAD(store, self.recall(scope.position))

    def to_store(
        self, value: Value, scope: Scope, seen: dict[Value, tuple[set[Value], bool]], depth: int
    ) -> tuple[set[Value], bool]:
        """What must newly be stored to recall `value`, and whether it changes from trip to trip."""
        home = self.homes.get(value)
        if home is None or home.position is not scope.position or value in home.recalled:
            return set(), home is not None and home.position is scope.position
        if value not in seen:
            seen[value] = {value}, True
            definition = value.definition
            if isinstance(definition, Instruction) and _is_repeatable(definition) and depth < _DEEPEST_RECOMPUTATION:
                parts = [self.to_store(operand, scope, seen, depth + 1) for operand in definition.operands]
                needed = set().union(*(stored for stored, _ in parts))
                changes = any(changing for _, changing in parts)
                if len(needed) <= 1 and (definition.op.cost <= self.recompute_cost or not changes):
                    seen[value] = needed, changes
        return seen[value]


def _insert_opening(scope: Scope, statements: Block) -> None:
    scope.forward[scope.opening : scope.opening] = statements
    scope.opening += len(statements)


def _is_repeatable(instruction: Instruction) -> bool:
    return instruction.op.pure or (instruction.op is ops.LOAD and instruction.buffer.space is Space.INPUT)
