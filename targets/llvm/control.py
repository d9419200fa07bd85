"""Branches and loops over vectors of paths: masks hold the paths that are still running."""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import islice

from ...ir import ops
from ...ir.dataflow import varying
from ...ir.nodes import BOOL, INT, Block, Carried, Function, If, Loop, Type, Value, operands_of, walk
from ...ir.site import Marks, Site
from .text import Packing
from .values import Mask, Registers, Values, Vectors

_LARGE_LOOP = 150  # statements


def _is_large(loop: Loop) -> bool:
    """LLVM would spend seconds on the ways to step the addresses of such a loop, and gain next to nothing."""
    return next(islice(walk(loop.body), _LARGE_LOOP, None), None) is not None


class Control(Values, ABC):
    def __init__(self, function: Function, vectors: Vectors) -> None:
        super().__init__(varying(function, alike=ops.POINT), vectors)
        self.marks = Marks(";")
        self.used = {operand for statement in walk(function.body) for operand in operands_of(statement)}

    def mark(self, site: Site | None) -> None:
        self.lines += [f"  {line}" for line in self.marks.before(site)]

    @abstractmethod
    def emit_block(self, block: Block, mask: Mask) -> None: ...

    def phi(self, kind: str, *sources: tuple[Registers, str]) -> Registers:
        """Join the registers that arrive from each labelled block."""
        columns = zip(*([f"[{name}, {label}]" for name in names] for names, label in sources))
        return [self.assign(f"phi {kind} {', '.join(column)}") for column in columns]

    def emit_if(self, statement: If, mask: Mask) -> None:
        then, otherwise, end = self.fresh("%then"), self.fresh("%else"), self.fresh("%endif")
        self.add(f"br i1 {self.one(statement.condition)}, label {then}, label {otherwise}")
        exits = []
        for label, block in ((then, statement.then), (otherwise, statement.otherwise)):
            self.start_block(label)
            self.emit_block(block, mask)
            self.mark(statement.site)
            self.add(f"br label {end}")
            exits.append(self.label)
        self.start_block(end)
        joined = []
        for merge in statement.merges:
            packing = self.packing_of(merge.result)
            sources = (self.get(merge.then, packing), exits[0]), (self.get(merge.otherwise, packing), exits[1])
            joined.append(self.phi(packing.types[merge.result.type], *sources))
        for merge, names in zip(statement.merges, joined):
            self.define(merge.result, names)

    def emit_arm(self, statement: If, taken: bool, mask: Mask, others: list[Registers] | None) -> list[Registers]:
        """Run an arm unless none of its paths is running, and merge what it yields with `others`, if given."""
        block = statement.then if taken else statement.otherwise
        condition = self.names[statement.condition]
        kinds = [self.vector.types[merge.result.type] for merge in statement.merges]

        def merged() -> list[Registers]:
            own = [self.get(merge.then if taken else merge.otherwise, self.vector) for merge in statement.merges]
            pairs = zip(kinds, *((own, others) if taken else (others, own))) if others else ()
            return [self.blend(condition, *each) for each in pairs] or own

        if not block:
            return merged()
        running = self.narrow(mask, condition if taken else self.invert(condition))
        start = self.fresh("%some")
        end = self.fresh("%endsome")
        before = self.label
        self.add(f"br i1 {self.any(running)}, label {start}, label {end}")
        self.start_block(start)
        self.emit_block(block, running)
        self.mark(statement.site)
        results = merged()
        last = self.label
        self.add(f"br label {end}")
        self.start_block(end)
        skipped = others or [["zeroinitializer"] * self.registers] * len(kinds)
        return [self.phi(kind, (names, last), (other, before)) for kind, names, other in zip(kinds, results, skipped)]

    def emit_divergent_if(self, statement: If, mask: Mask) -> None:
        # The longer arm does the merging, so that a rare branch costs nothing where it is skipped.
        last = len(statement.then) >= len(statement.otherwise)
        results = self.emit_arm(statement, last, mask, self.emit_arm(statement, not last, mask, None))
        for merge, names in zip(statement.merges, results):
            self.define(merge.result, names)

    def longest(self, count: Value, mask: Mask) -> str:
        if count not in self.varying:
            return self.one(count)
        ints = self.vector.types[INT]
        counts = self.blend(mask, ints, self.names[count], ["zeroinitializer"] * self.registers)
        for other in counts[1:]:
            counts[0] = self.vector.intrinsic("smax", "i32", counts[0], other)
        return self.call("i32", f"llvm.vector.reduce.smax.{self.vector.suffix('i32')}", (ints, counts[0]))

    def emit_loop(self, loop: Loop, mask: Mask) -> None:
        vector = self.vector
        uneven = loop.count in self.varying
        stops_apart = loop.proceed in self.varying
        on_leaving = stops_apart and not uneven
        head, end = self.fresh("%loop"), self.fresh("%endloop")
        longest = self.longest(loop.count, mask)
        start = self.assign(f"sub i32 {longest}, 1") if loop.descending else "0"
        self.add(f"br i1 {self.assign(f'icmp sgt i32 {longest}, 0')}, label {head}, label {end}")
        before = self.label
        self.start_block(head)
        phis = self.gap()
        pending = []

        def carry(packing: Packing, type: Type, initial: Registers) -> tuple[Registers, Registers]:
            """The names at the top of a trip, and a list to fill with their next values."""
            names = [self.fresh() for _ in initial]
            following = list[str]()
            pending.append((packing.types[type], names, initial, following))
            return names, following

        index, next_index = carry(self.scalar, INT, [start])
        self.define(loop.index, [self.hidden(index[0])] if _is_large(loop) else index)
        active = mask
        still_running = None
        if stops_apart:
            active, still_running = carry(vector, BOOL, mask or [vector.constant(BOOL, True)] * self.registers)
        states = []
        for carried in loop.carried:
            packing = self.packing_of(carried.parameter)
            type = carried.parameter.type
            state = kept = carry(packing, type, self.get(carried.initial, packing))
            self.define(carried.parameter, state[0])
            if (on_leaving or packing is not self.packing_of(carried.result)) and carried.result in self.used:
                # Each path leaves with its own value, whatever its lane goes on to compute.
                kept = carry(vector, type, self.get(carried.initial, vector))
            states.append((carried, state, kept))
        if uneven:
            active = self.narrow(active, self.below(index[0], loop.count))
        self.emit_block(loop.body, active)
        self.mark(loop.site)
        for carried, state, kept in states:
            state[1][:] = self.get(carried.next, self.packing_of(carried.parameter))
            if uneven and (carried.result in self.used or loop.descending):
                kept[1][:] = self.blend(
                    active, vector.types[carried.result.type], self.get(carried.next, vector), kept[0]
                )
        next_index.append(self.assign(f"add nsw i32 {index[0]}, {-1 if loop.descending else 1}"))
        if on_leaving:
            at_end = self.assign(f"icmp sge i32 {next_index[0]}, {longest}")
            self.emit_leaving(
                loop, active, at_end, [(each, *kept) for each, _, kept in states if each.result in self.used]
            )
        again = self.assign(
            f"icmp sge i32 {next_index[0]}, 0" if loop.descending else f"icmp slt i32 {next_index[0]}, {longest}"
        )
        if still_running is not None:
            still_running += self.narrow(active, self.names[loop.proceed])
            later = self.narrow(still_running, self.below(next_index[0], loop.count)) if uneven else still_running
            again = self.assign(f"and i1 {again}, {self.any(later)}")
        else:
            again = self.assign(f"and i1 {again}, {self.one(loop.proceed)}")
        self.add(f"br i1 {again}, label {head}, label {end}")
        last = self.label
        for kind, names, initial, following in pending:
            phis += [
                f"  {name} = phi {kind} [{a}, {before}], [{b}, {last}]" for name, a, b in zip(names, initial, following)
            ]
        self.start_block(end)
        results = []
        for carried, _, kept in states:
            if carried.result in self.used:
                packing = self.packing_of(carried.result)
                sources = (self.get(carried.initial, packing), before), (kept[1], last)
                results.append((carried.result, self.phi(packing.types[carried.result.type], *sources)))
        for result, names in results:
            self.define(result, names)

    def emit_leaving(
        self, loop: Loop, active: Mask, at_end: str, results: list[tuple[Carried, Registers, Registers]]
    ) -> None:
        """Fill in each result's next registers. They change only in the few trips after which a path leaves."""
        start, end = self.fresh("%leave"), self.fresh("%endleave")
        stopping = self.any(self.narrow(active, self.invert(self.names[loop.proceed])))
        self.add(f"br i1 {self.assign(f'or i1 {stopping}, {at_end}')}, label {start}, label {end}, !prof !0")
        before = self.label
        self.start_block(start)
        kinds = [self.vector.types[carried.result.type] for carried, _, _ in results]
        updated = [
            self.blend(active, kind, self.get(carried.next, self.vector), kept)
            for kind, (carried, kept, _) in zip(kinds, results)
        ]
        self.add(f"br label {end}")
        self.start_block(end)
        for kind, names, (_, kept, following) in zip(kinds, updated, results):
            following[:] = self.phi(kind, (names, start), (kept, before))

    def below(self, index: str, count: Value) -> Registers:
        spread = self.spread(index, INT)
        return [self.vector.apply(ops.LT, INT, BOOL, (spread, each)) for each in self.names[count]]
