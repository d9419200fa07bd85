"""The base of the rewrites that give some values another type."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .nodes import If, Loop, Value, results_of
from .rewriter import Rewriter


class Retyper(Rewriter):
    """Keeps the types of merges and carried values in step. A subclass rewrites the instructions."""

    def __init__(self, retyped: Collection[object]) -> None:
        super().__init__()
        self.retyped = retyped

    def coerced(self, value: Value) -> Value:
        """A new value as the new type, which it may have already."""
        raise NotImplementedError

    def fitted(self, old: Sequence[Value], new: Sequence[Value]) -> list[Value]:
        pairs = zip(old, new)
        return [
            self.coerced(value) if each in self.retyped else self.convert(value, each.type) for each, value in pairs
        ]

    def visit_arm(self, statement: If, taken: bool) -> list[Value]:
        return self.fitted(results_of(statement), super().visit_arm(statement, taken))

    def visit_trip(self, loop: Loop, index: Value, state: Sequence[Value]) -> tuple[list[Value], Value]:
        following, proceed = super().visit_trip(loop, index, state)
        return self.fitted(results_of(loop), following), proceed

    def visit_loop(self, loop: Loop) -> None:
        initial = self.fitted(results_of(loop), self.get_all(carried.initial for carried in loop.carried))
        results = self.rebuild_loop(loop, initial, lambda index, state: self.visit_trip(loop, index, state))
        self.bind(results_of(loop), results)
