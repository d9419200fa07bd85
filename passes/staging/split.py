"""Splits set-up, which depends on no draw and runs once on the host in fp64, from the work of a path."""

from __future__ import annotations

from collections.abc import Iterable

from ...ir import ops
from ...ir.nodes import INT, Buffer, Function, Space, Value, constant, free_values
from ...ir.rewriter import Rewriter
from ..analysis.invariance import invariant_statements
from ..optimise.checks import CheckFolder, negative_index_fixes, shared_checks
from ..optimise.dead_code import keep_only, live_nodes
from ..optimise.hoist import Omitter
from ..registry import ir_pass


@ir_pass
def split_setup(
    function: Function, keep: Iterable[Value] = (), negative_indexes: bool = True, prefix: str = "setup"
) -> tuple[Function, Function]:
    """Return set-up and path. Each output buffer of set-up is the path's parameter of the same name.

    Scalar parameters reach the path that way too, and input arrays directly. The buffers in `keep`
    stay with the path. Without `negative_indexes`, a negative index that comes from a draw fails its check.
    """
    early = invariant_statements(function.body, keep, per_path=True, move_loads=True)
    rest = Omitter(early).run(function)
    made, checking = shared_checks(rest)
    rest = CheckFolder(made, {} if negative_indexes else negative_index_fixes(rest)).run(rest)
    rest = keep_only(rest, live_nodes(rest))  # it is no whole function yet, as it still reads set-up's values
    needed = free_values(rest.body)
    setup, path = Rewriter(), Rewriter()
    outputs: list[Value] = []
    parameters: list[Value] = []
    direct = [value for value in needed if isinstance(value, Buffer) and value.space is not Space.LOCAL]
    with setup.activated():
        setup.visit_block([*early, *checking])
        for value in needed:
            if value in direct:
                continue
            name = f"{prefix}.{len(outputs)}.{value.name}".rstrip(".")
            source = setup.get(value)
            setup.site = value.definition.site if value.definition else None
            length = _length_of(value)
            output = Buffer(value.type, name, Space.OUTPUT, length)
            if isinstance(value, Buffer):
                setup.repeat(length, lambda index: setup.store(output, index, ops.LOAD(source, index)))
                parameters.append(Buffer(value.type, name, Space.INPUT, length))
            else:
                setup.store(output, 0, source)
                parameters.append(Value(value.type, name))
            outputs.append(output)
            path.values[value] = parameters[-1]
    inputs = [value for value in function.parameters if not isinstance(value, Buffer) or value.space is Space.INPUT]
    results = function.buffers(Space.OUTPUT)
    arrays = [buffer for buffer in direct if buffer not in results]
    lengths = dict.fromkeys(
        each.length for each in (*parameters, *arrays) if isinstance(each, Buffer) and each.static_size is None
    )
    return (
        Function("setup", [*inputs, *outputs], setup.block),
        Function(function.name, [*parameters, *lengths, *arrays, *results], path.run(rest).body),
    )


def _length_of(value: Value) -> Value:
    if not isinstance(value, Buffer):
        return constant(1, INT)
    return value.length if value.static_size is None else constant(value.static_size, INT)
