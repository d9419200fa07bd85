"""Finds an input that sets how many steps a path takes, and does not stretch them: `range(int(maturity / dt))`.

A Greek holds a count fixed. So such a theta has the discounting and nothing else, and may even have the wrong sign.
"""

from __future__ import annotations

from collections.abc import Collection

from ....ir import ops
from ....ir.dataflow import Flow, Node, random_values
from ....ir.nodes import Function, Instruction, Loop, Space, Value, instructions, looped_statements, walk
from ....ir.site import Site, describe
from ....passes.analysis.activity import smooth_flow
from ....passes.analysis.decisions import ROUNDINGS, decisions

_LINEAR = (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FMA, ops.NEG, ops.LOAD, ops.SELECT)


def horizon_warning(label: str, site: Site | None) -> str:
    problem = f"The Greeks by `{label}` hold this number of steps fixed, so they miss what a longer path would do"
    advice = f"Let the steps stretch with it, as in dt = {label} / steps. Or leave it out with greeks=[...]."
    return describe(problem, site, advice)


def find_horizons(function: Function, inputs: Collection[str]) -> list[tuple[str, Site | None]]:
    """Each such parameter, and the site of its count."""
    random = random_values(function)
    counts = _step_counts(function, random)
    if not counts:
        return []
    smooth = smooth_flow(function.body)
    looped = looped_statements(function.body)

    def drives_path(step: Instruction) -> bool:
        """Whether it does more to a random value than scale it or shift it once."""
        makers = (each.definition for each in step.operands)
        scales_draw = any(isinstance(each, Instruction) and each.op.varies for each in makers)
        return step.result in random and (step in looped or scales_draw or step.op not in _LINEAR)

    driving = smooth.upstream(each.result for each in instructions(function.body) if each.result and drives_path(each))
    # One with no Greek at all is as likely to be the number of steps in a year, and its 0 misleads nobody.
    discounting = smooth.upstream(function.buffers(Space.OUTPUT)) - driving
    idle = [each for each in function.parameters if each.name in inputs and each in discounting]
    found: dict[str, Site | None] = {}
    for count in counts:
        sources = smooth.upstream(count.operands)
        found |= {each.name: count.site for each in idle if each in sources and each.name not in found}
    return list(found.items())


def _step_counts(function: Function, random: set[Node]) -> list[Instruction]:
    """The decisions that no draw moves, and that say how long a loop of draws goes on."""
    certain = (each for each in decisions(function) if random.isdisjoint(each.operands))
    candidates = [each for each in certain if not each.continuous]
    loops = [each for each in walk(function.body) if isinstance(each, Loop)] if candidates else []
    drawing = [loop for loop in loops if any(each.op.varies for each in instructions(loop.body))]
    if not drawing:
        return []
    counting = Flow(function.body, control=False).upstream(loop.count for loop in drawing)
    useful = Flow(function.body, control=True).upstream(function.buffers(Space.OUTPUT))

    def is_clock(test: Instruction, loop: Loop) -> bool:
        """As in `while t < maturity`: it tests what the loop carries, before the loop does anything else."""
        first = next((each for each in loop.body if each in candidates or not isinstance(each, Instruction)), None)
        carried: list[Value] = [each.parameter for each in loop.carried]
        if test is not first or not any(each in carried for each in test.operands):
            return False
        return test.result in Flow(loop.body, control=True).upstream([loop.proceed])

    # A count that has been compiled in is left with nothing to do but its checks.
    return [
        each
        for each in candidates
        if (each.op in ROUNDINGS and (each.result in counting or each.result not in useful))
        or (each.op in (ops.LT, ops.LE) and any(is_clock(each, loop) for loop in drawing))
    ]
