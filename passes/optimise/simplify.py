"""The simplifying passes, run together until they have nothing left to do."""

from __future__ import annotations

from ...ir.nodes import Function
from .dead_code import remove_dead_code
from .fold import fold
from .hoist import hoist_invariants
from .induction import solve_counters
from .promote import promote_buffers
from .unroll import unroll_array_loops


def tidy(function: Function) -> Function:
    return remove_dead_code(fold(function))


def simplify(function: Function, move_loads: bool = True) -> Function:
    """See `hoist_invariants` for `move_loads`."""
    function = tidy(function)
    while True:
        smaller = promote_buffers(unroll_array_loops(function))
        smaller = hoist_invariants(remove_dead_code(smaller) if smaller is not function else smaller, move_loads)
        solved = solve_counters(smaller)
        function = tidy(solved)
        if solved is smaller and unroll_array_loops(function) is function and promote_buffers(function) is function:
            return function
