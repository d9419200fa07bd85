"""Unrolls a loop until each trip uses whole Philox blocks, so that a GPU keeps its draws in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...ir import ops
from ...ir.nodes import FALSE, INT, TRUE, Function, Instruction, Loop, Value, constant, instructions, results_of, walk
from ..analysis.linear import ONE, linear_terms
from ..optimise.fold import Folder
from ..registry import ir_pass

_MOST_STATEMENTS = 2000


@ir_pass
def unroll_draw_loops(function: Function) -> Function:
    return _DrawUnroller().run(function)


def _factor(loop: Loop, draws: list[Instruction]) -> int:
    inside = list(walk(loop.body))
    if not draws or any(isinstance(statement, Loop) for statement in inside):
        return 1
    strides = []
    for draw in draws:
        terms = linear_terms(draw.operands[0])
        if any(multiple % 4 for term, multiple in terms.items() if term not in (ONE, loop.index)):
            return 1
        if any(term.definition in inside or (term.definition is loop and term is not loop.index) for term in terms):
            return 1
        strides.append(terms.get(loop.index, 0))
    factor = 4 // math.gcd(4, *strides)
    return factor if factor * len(inside) <= _MOST_STATEMENTS else 1


class _DrawUnroller(Folder):
    def visit_loop(self, loop: Loop) -> None:
        draws = [instruction for instruction in instructions(loop.body) if instruction.op in ops.DRAWS]
        factor = _factor(loop, draws)
        if factor == 1:
            super().visit_loop(loop)
            return
        count = ops.MAX(self.get(loop.count), 0)
        rounds = count >> factor.bit_length() - 1

        def copies(first: Value, offsets: Sequence[int], state: list[Value]) -> list[Value]:
            """Returns whether to proceed, then the state."""
            state, proceed = self.visit_trip(loop, first + offsets[0], state)
            if len(offsets) == 1:
                return [proceed, *state]
            return self.branch(proceed, lambda: copies(first, offsets[1:], state), lambda: [FALSE, *state])

        def whole_round(index: Value, state: list[Value]) -> tuple[list[Value], Value]:
            # Made here, a draw from inside a branch is in view of the later copies, which share its block.
            for draw in (draw for draw in draws if draw not in loop.body):
                for offset in range(factor):
                    self.values[loop.index] = index * factor + offset
                    terms = linear_terms(draw.operands[0]).items()
                    number = sum((self.get(term) * multiple for term, multiple in terms), start=0 * ONE)
                    self.make(draw.op, (number,), results_of(draw)[0].type)
            following = copies(index * factor, range(factor)[:: -1 if loop.descending else 1], state[1:])
            return following, following[0]

        def remainder(proceed: Value, state: list[Value]) -> list[Value]:
            rest = ops.SELECT(proceed, count & factor - 1, constant(0, INT))
            first = rounds * factor
            return self.rebuild_loop(
                loop, state, lambda index, state: self.visit_trip(loop, first + index, state), rest
            )

        state = self.get_all(carried.initial for carried in loop.carried)
        if loop.descending:
            state = self.rebuild_loop(loop, [TRUE, *remainder(TRUE, state)], whole_round, rounds)[1:]
        else:
            proceed, *state = self.rebuild_loop(loop, [TRUE, *state], whole_round, rounds)
            state = remainder(TRUE if loop.proceed is TRUE else proceed, state)
        self.bind(results_of(loop), state)
