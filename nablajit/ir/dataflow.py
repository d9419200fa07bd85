"""What depends on what. Activity, liveness and uniformity are all reachability in this one graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from ..lazy import lazy
from . import ops
from .nodes import Block, Constant, Function, If, Instruction, Role, Space, Statement, Value, instructions
from .op import Op

# A statement is a node where it has an effect but no result: a check, or the control of a branch or loop.
Node: TypeAlias = Value | Statement


class Flow:
    """The dependences of a block. A buffer is one node, which every write feeds and every load reads.

    With `control`, values also depend on the decisions that choose them. `follows(instruction, position)`
    can cut the dependence of an instruction on one operand.
    """

    def __init__(self, block: Block, control: bool, follows: Callable[[Instruction, int], bool] | None = None) -> None:
        self.control = control
        self.follows = follows
        self.sources: defaultdict[Node, list[Node]] = defaultdict(list)
        self._add_block(block, ())

    @lazy
    def users(self) -> defaultdict[Node, list[Node]]:
        users: defaultdict[Node, list[Node]] = defaultdict(list)
        for target, sources in self.sources.items():
            for source in sources:
                users[source].append(target)
        return users

    def downstream(self, start: Iterable[Node]) -> set[Node]:
        return _reach(start, self.users)

    def upstream(self, start: Iterable[Node]) -> set[Node]:
        return _reach(start, self.sources)

    def _connect(self, target: Node, *sources: Node) -> None:
        self.sources[target] += [source for source in sources if not isinstance(source, Constant)]

    def _add_block(self, block: Block, guard: tuple[Node, ...]) -> None:
        for statement in block:
            if isinstance(statement, Instruction):
                self._add_instruction(statement, guard)
                continue
            inner = (statement,) if self.control else ()
            if isinstance(statement, If):
                decisions: tuple[Value, ...] = (statement.condition,) if self.control else ()
                for merge in statement.merges:
                    self._connect(merge.result, merge.then, merge.otherwise, *decisions)
                self._add_block(statement.then, inner)
                self._add_block(statement.otherwise, inner)
            else:
                decisions = (statement.count, statement.proceed) if self.control else ()
                # Paths that are still in an ascending loop have all made the same trips.
                entry = decisions if statement.descending else ()
                for carried in statement.carried:
                    self._connect(carried.parameter, carried.initial, carried.next, *entry)
                    self._connect(carried.result, carried.initial, carried.next, *decisions)
                self._add_block(statement.body, inner)
            self._connect(statement, *decisions, *guard)

    def _add_instruction(self, instruction: Instruction, guard: tuple[Node, ...]) -> None:
        operands: Iterable[Value] = instruction.operands
        if self.follows:
            operands = [value for position, value in enumerate(operands) if self.follows(instruction, position)]
        if instruction.result:
            self._connect(instruction.result, *operands)
        else:
            self._connect(instruction.buffer if instruction.op in ops.WRITES else instruction, *operands, *guard)


class _Divergence(Flow):
    def _add_instruction(self, instruction: Instruction, guard: tuple[Node, ...]) -> None:
        super()._add_instruction(instruction, () if instruction.op is ops.REMEMBER else guard)


class ScopedFlow(Flow):
    """With control, but a local array does not depend on the decisions that lead to its allocation.

    So, as for a number, this says what it holds if a path gets there.
    """

    def __init__(self, block: Block) -> None:
        self.around: tuple[Node, ...] = ()  # the branches and loops, from the outermost
        self.depths: dict[Value, int] = {}  # of each allocation
        super().__init__(block, control=True)

    def _add_block(self, block: Block, guard: tuple[Node, ...]) -> None:
        outer = self.around
        self.around = (*outer, *guard)
        super()._add_block(block, ())
        self.around = outer

    def _add_instruction(self, instruction: Instruction, guard: tuple[Node, ...]) -> None:
        if instruction.op is ops.ALLOCATE and instruction.result:
            self.depths[instruction.result] = len(self.around)
        depth = self.depths.get(instruction.buffer, 0) if instruction.op in ops.WRITES else 0
        super()._add_instruction(instruction, self.around[depth:])


def _reach(start: Iterable[Node], edges: dict[Node, list[Node]]) -> set[Node]:
    reached = set(start)
    pending = list(reached)
    while pending:
        for node in edges.get(pending.pop(), ()):
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached


def path_sources(function: Function, alike: Op | None = None) -> list[Value]:
    sources = [each.result for each in instructions(function.body) if each.op.varies and each.op is not alike]
    states = [each for each in function.buffers(Space.OWN) if each.role is Role.LANE_STATE]
    return [*filter(None, sources), *function.buffers(Space.SUM), *states]


def varying(function: Function, alike: Op | None = None) -> set[Node]:
    """The values and buffers that can differ between paths that reach them together, and the regions
    that such paths may not all enter. Such paths are known to agree on `alike`."""
    return _Divergence(function.body, control=True).downstream(path_sources(function, alike))


def random_values(function: Function) -> set[Node]:
    """The values computed from a draw or the path's number, as opposed to merely chosen by one."""
    return Flow(function.body, control=False).downstream(path_sources(function))
