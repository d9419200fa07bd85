"""Finds a pricer's own mean over its one path, where a result is not linear in that mean.

nablajit averages what the paths return. That is the pricer's mean only if nothing but sums and fixed weights follow it:
a ratio, a root or a maximum of means would be taken on each path. A mean over one date or one asset looks the same, so
this is a rule of thumb. It suspects only code that draws from NumPy, SciPy or `random`, as a whole simulation does.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ...ir import ops
from ...ir.dataflow import Flow, Node
from ...ir.nodes import F64, Block, Instruction, Loop, Value, instructions, literal, walk
from ...ir.site import Site
from ..inputs.structure import is_number
from ..trace import trace
from ..values import demands

# What the name of a count says that it counts.
_PATHS = re.compile("path|sim|trial|scen|sample|iterations|runs|^([nm]|(?-i:I))$", re.I)
_NOT_PATHS = re.compile(
    "step|date|fixing|obs|period|day|week|month|year|matur|tenor|horizon|^t$|asset|stock|underl|name|factor|dim", re.I
)
ADDING = (ops.ADD, ops.SUB, ops.NEG)


@dataclass(frozen=True)
class Total:
    """A sum or a mean that may be over the paths."""

    results: tuple[Value, ...]
    site: Site | None
    is_bent: bool = False  # in itself, as a maximum is
    loop: Loop | None = None  # if the payoff's own code adds it up
    count: Value | None = None  # of that loop's trips, unless it is a `while` whose limit is compiled in


def may_count_paths(*counts: Value) -> bool:
    """Whether an axis of length 1, or a loop with these `counts`, may be that of the paths. Only names can tell."""
    current = trace()
    numbers = [read for read in current.reads.made.values() if is_number(read.target) and read.target is not True]
    named = [(read.label, read.target) for read in numbers] + list(_literals())
    if any(number in (1, 2) and _PATHS.search(name.rpartition(".")[2]) for name, number in named):
        return True
    sizes = current.hints.compiled_in | {current.origins[each].key for each in counts if each in current.origins}
    ones = (read.path[-1] for read in numbers if read.path and read.key in sizes and read.target == 1)
    return not all(_NOT_PATHS.search(str(name)) for name in ones)


def _literals() -> Iterator[tuple[str, object]]:
    """Each `name = literal` in the code of the payoff and its helpers."""
    for node in (node for source in trace().sources.values() for node in ast.walk(source.node)):
        match node:
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], ast.Constant(int(number))):
                yield name, number


def drawn_in_one_trip(body: Block, draws: set[Value]) -> set[Value]:
    loops = (each for each in walk(body) if isinstance(each, Loop) and literal(each.count) == 1)
    return {each.result for loop in loops for each in instructions(loop.body) if each.result in draws and each.result}


def first_bend(body: Block, flow: Flow, needed: set[Node], totals: Sequence[Total]) -> Iterator[Site | None]:
    """The first of the `needed` values that is not linear in the last total that may be over one path."""
    draws = {each.result for each in instructions(body) if each.op.varies and each.result}
    for total in totals:
        after = flow.downstream(total.results)
        later = [other for other in totals if other.results != total.results and after.intersection(other.results)]
        if any(other.loop is None for other in later):
            continue
        is_bent = partial(_bends, after, flow.downstream(draws & flow.upstream(total.results)))
        judged = needed.difference(each.result for each in instructions(total.loop.body)) if total.loop else needed
        sites = [each.site for each in instructions(body) if each.result in judged and is_bent(each)]
        if total.is_bent and needed.intersection(total.results):
            sites = [total.site]
        if sites and _is_over_one_path(total, flow) and not any(_is_over_one_path(other, flow) for other in later):
            yield sites[0]
            return


def _bends(after: set[Node], dependent: set[Node], instruction: Instruction) -> bool:
    """`after` has what is made from a total, and `dependent` what is made from the same draws."""
    op, operands = instruction.op, instruction.operands
    positions = [position for position, each in enumerate(operands) if each in after]
    if not positions or op in ADDING:
        return False
    if op is ops.MUL:
        return all(each in dependent for each in operands)
    if op in (ops.DIV, ops.LOAD):
        return operands[1] in dependent
    if op is ops.CONVERT:
        assert instruction.result
        return instruction.result.type not in (F64, operands[0].type)
    return op is not ops.SELECT  # whose condition has been judged


def _is_over_one_path(total: Total, flow: Flow) -> bool:
    """Where the answer hangs on an input, another value of it gets another trace."""
    if total.count is None or literal(total.count):
        return may_count_paths()
    counts: Iterable[Value] = (each for each in flow.upstream([total.count]) if isinstance(each, Value))
    return bool(demands.assume(lambda count: count == 1, total.count)) and may_count_paths(*counts)
