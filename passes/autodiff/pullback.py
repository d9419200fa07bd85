"""The pullback: the adjoint of set-up, which takes a batch's sums of adjoints back to the inputs."""

from __future__ import annotations

from collections.abc import Collection

from ...ir import ops
from ...ir.dataflow import Flow, random_values
from ...ir.nodes import F64, Buffer, Capacity, Function, Space, Value, instructions, local_buffers
from ..optimise.dead_code import keep_only, remove_dead_code
from ..optimise.hoist import Omitter
from ..registry import ir_pass
from ..staging.split import split_setup
from .adjoint import add_adjoint, derivative_buffer
from .chain_rule import ChainRule

_DECIDING = (ops.MIN, ops.MAX, ops.ABS, ops.FLOOR, ops.RINT, ops.RINT_SUM, ops.COPYSIGN, ops.FMOD, ops.FLOOR_QUOTIENT)


@ir_pass
def make_pullback(setup: Function, path: Function, inputs: Collection[str], outputs: int) -> Function:
    """Make the adjoint of set-up.

    It reads the sums of the adjoints of set-up's outputs, and adds to those of the `inputs`.
    """
    summed = {buffer.name for buffer in path.buffers(Space.SUM)}
    seeds = {output: derivative_buffer(output, outputs) for output in setup.buffers(Space.OUTPUT)}
    seeds = {output: seed for output, seed in seeds.items() if seed.name in summed}

    def seed(output: Buffer, index: Value, number: Value) -> Value:
        return ops.LOAD(seeds[output], number * output.length + index)

    # Only the outputs that have a seed are differentiated, and none needs storing again.
    arguments = [value for value in setup.parameters if value not in setup.buffers(Space.OUTPUT)]
    wanted = remove_dead_code(Function(setup.name, [*arguments, *seeds], _omit_checks(setup).body))
    rule = ChainRule(F64, guards_zeros=True)
    adjoint = add_adjoint(wanted, inputs, rule, outputs, seed=seed, seed_buffers=seeds.values())
    parameters = [value for value in adjoint.parameters if value not in seeds]
    return remove_dead_code(Function("pullback", parameters, adjoint.body))


@ir_pass
def check_room_early(setup: Function, pullback: Function) -> Function:
    """Make set-up see whether the pullback's tapes have room, so that no path has to run again for that."""
    checks = [each for each in instructions(pullback.body) if each.fault and each.fault.capacity]
    if not checks:
        return setup
    checking = keep_only(pullback, Flow(pullback.body, control=True).upstream(checks))
    capacities = [each for each in pullback.parameters if isinstance(each, Capacity)]
    return Function(setup.name, [*setup.parameters, *capacities], [*setup.body, *checking.body])


def _omit_checks(function: Function) -> Function:
    """Copy a function without its checks, other than those of a tape."""
    checks = [each for each in instructions(function.body) if each.fault and not each.fault.capacity]
    return Omitter(checks).run(function)


@ir_pass
def without_checks(pullback: Function) -> Function:
    return remove_dead_code(_omit_checks(pullback))


def decides_on_maths(setup: Function) -> bool:
    """Whether set-up takes a decision on a result of the host's maths library, which a kernel may round otherwise."""
    statements = list(instructions(setup.body))
    rounded = Flow(setup.body, control=False).downstream(
        each.result for each in statements if each.op.libm and each.result
    )
    return any(
        each.op in _DECIDING or not (each.result.type.is_real or each.op in (ops.FINITE, ops.ORDERED))
        for each in statements
        if each.result and each.result in rounded
    )


def split_slopes(pullback: Function) -> tuple[Function, Function] | None:
    """Split a pullback into the slopes of set-up, and a rest that only multiplies sums by those slopes and adds.

    Any device can run that rest, in the precision of its sums. The result is None if the rest would do more.
    """
    if local_buffers(pullback.body):  # a load from a tape must not be moved
        return None
    slopes, rest = split_setup(pullback, pullback.buffers(Space.SUM), prefix="slope")
    of_sums = random_values(rest)
    computed = (each.result for each in instructions(rest.body) if each.result and each.result.type.is_real)
    return (slopes, rest) if of_sums.issuperset(computed) else None
