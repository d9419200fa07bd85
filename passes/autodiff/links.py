"""Differentiates set-up forwards, where few scalar inputs lie behind many of its results.

The path then loads a result's slope by each of those inputs, and links the result to them. So a table needs no sums
of adjoints, and a loop's tangents follow the inputs, not all that set-up has made of them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection

from ...ir import ops
from ...ir.dataflow import Node
from ...ir.nodes import F64, Buffer, Function, Instruction, Space, Value
from ...ir.rewriter import Rewriter
from ..analysis.activity import active_values, smooth_flow
from ..optimise.dead_code import remove_dead_code
from ..registry import ir_pass
from .chain_rule import ChainRule
from .tangent import Direction, Tangents

_MOST_INPUTS = 4  # behind an array. Each costs a load and a multiplication for every use.
_FEW_ELEMENTS = 16  # so many have their sums in registers


def needs_sums(function: Function, inputs: Collection[str]) -> set[Node]:
    """The values that have an array, or too many scalars, among the `inputs` behind them."""
    flow = smooth_flow(function.body)
    given = [each for each in function.parameters if each.name in inputs]
    counts = Counter(node for each in given if not isinstance(each, Buffer) for node in flow.downstream([each]))
    crowded = {node for node, count in counts.items() if count > _MOST_INPUTS}
    return crowded | flow.downstream(each for each in given if isinstance(each, Buffer))


@ir_pass
def link_to_inputs(
    setup: Function, path: Function, inputs: Collection[str], linked: list[str] | None = None
) -> tuple[Function, Function]:
    """Return set-up with its slopes, and the path with its links. The results that are linked are named in `linked`."""
    chosen = _choose(setup, path, inputs)
    if not chosen:
        return setup, path
    if linked is not None:
        linked += [each.name for each in chosen]
    flow = smooth_flow(setup.body)
    wanted = flow.upstream(chosen)
    sources = [each for each in setup.parameters if each.name in inputs and each in wanted]
    reach: defaultdict[Node, list[Direction]] = defaultdict(list)
    for source in sources:
        for node in flow.downstream([source]) & wanted:
            reach[node].append((source, 0))
    slopes = {
        result.name: {
            source: Buffer(F64, f"slope.{number}.{result.name}", Space.OUTPUT, result.length)
            for number, (source, _) in enumerate(reach[result])
        }
        for result in chosen
    }
    sloper = _Sloper(slopes, reach, sources)
    outputs = [slope for each in slopes.values() for slope in each.values()]
    setup = remove_dead_code(Function(setup.name, [*setup.parameters, *outputs], sloper.run(setup).body))
    linker = _Linker(path, slopes)
    body = linker.run(path).body
    return setup, Function(path.name, [*path.parameters, *linker.parameters.values()], body)


def _choose(setup: Function, path: Function, inputs: Collection[str]) -> list[Buffer]:
    summed = needs_sums(setup, inputs)
    moved = active_values(setup, inputs)
    used = {each.name: each for each in path.parameters}
    results = [
        each for each in setup.buffers(Space.OUTPUT) if each in moved and each not in summed and each.name in used
    ]
    scalars = [each for each in results if not isinstance(used[each.name], Buffer)]
    arrays = [each for each in results if each not in scalars and not 0 < (each.static_size or 0) <= _FEW_ELEMENTS]
    # With several outputs, each value that enters the path has a sum for every one of them.
    behind = smooth_flow(setup.body).upstream(scalars)
    sources = sum(each.name in inputs and each in behind for each in setup.parameters)
    return arrays + scalars if path.output_size > 1 and sources < len(scalars) else arrays


class _Sloper(Tangents):
    """Copies set-up with its tangents, and stores those of some results."""

    def __init__(
        self, slopes: dict[str, dict[Value, Buffer]], reach: defaultdict[Node, list[Direction]], sources: list[Value]
    ) -> None:
        super().__init__(ChainRule(F64, guards_zeros=True))
        self.wanted = slopes
        self.reach = reach
        self.tangents = {(source, (source, 0)): self.one for source in sources}

    def run(self, function: Function) -> Function:
        self.note_yielded(function.body)
        return super().run(function)

    def store_output(self, buffer: Buffer, index: Value, value: Value) -> None:
        self.store(buffer, index, self.get(value))
        for source, slopes in self.wanted[buffer.name].items():
            self.store(slopes, index, self.tangent(value, (source, 0)))


class _Linker(Rewriter):
    def __init__(self, path: Function, slopes: dict[str, dict[Value, Buffer]]) -> None:
        super().__init__()
        self.slopes = slopes
        self.parameters: dict[str, Value] = {}
        with self.activated():
            for scalar in (each for each in path.parameters if each.name in slopes and not isinstance(each, Buffer)):
                self.values[scalar] = self.linked(scalar, scalar.name, None)

    def linked(self, value: Value, name: str, index: Value | None) -> Value:
        result = ops.STOP_GRADIENT(value)
        for source, slopes in self.slopes[name].items():
            if index is None:
                slope = self.declared(Value(value.type, slopes.name))
            else:
                slope = ops.LOAD(
                    self.declared(Buffer(F64, slopes.name, Space.INPUT, slopes.length)), index, type=value.type
                )
            result = ops.LINK(result, self.declared(Value(value.type, source.name)), slope)
        return result

    def declared(self, parameter: Value) -> Value:
        return self.parameters.setdefault(parameter.name, parameter)

    def visit_instruction(self, instruction: Instruction) -> None:
        super().visit_instruction(instruction)
        result = instruction.result
        if (
            result
            and instruction.op is ops.LOAD
            and instruction.buffer.space is Space.INPUT
            and instruction.buffer.name in self.slopes
        ):
            self.values[result] = self.linked(
                self.get(result), instruction.buffer.name, self.get(instruction.operands[1])
            )
