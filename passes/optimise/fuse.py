"""Joins loops of equal length, so that a chain of NumPy operations becomes one loop that needs no arrays."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from ...ir import ops
from ...ir.intervals import Intervals
from ...ir.nodes import TRUE, Block, Buffer, Function, Instruction, Loop, Statement, blocks_of, instructions, walk
from ...ir.rewriter import Rewriter
from ...ir.site import Site
from ..analysis.footprints import Effects, Footprint, footprints
from ..analysis.invariance import invariant_statements
from ..registry import ir_pass
from .promote import promote_buffers
from .shrink import shrink_buffers
from .simplify import tidy

# Both keep the time to compile in proportion to the code.
_MOST_PASSED = 2000  # statements between two loops that are joined
_MOST_TRIED = 4  # earlier loops of the same length


@ir_pass
def fuse_loops(function: Function, fused: list[Site | None] | None = None) -> Function:
    """Returns `function` itself if no loops can be joined. The site of each that is joined goes into `fused`.

    Every number keeps its bits, though a slot of a sum may get its terms in another order.
    """
    if not any(map(_has_pair, (function.body, *(inner for each in walk(function.body) for inner in blocks_of(each))))):
        return function
    joined = Rewriter().run(function)
    sites: list[Site | None] = []
    # What will run once, in set-up, must not be tied to what runs for every path.
    early = set(invariant_statements(joined.body, (), per_path=True, move_loads=True))
    _fuse_block(joined.body, Intervals(), sites, early)
    if not sites:
        return function
    if fused is not None:
        fused += sites
    return tidy(promote_buffers(shrink_buffers(tidy(joined))))


def join_loops(block: Block) -> None:
    """Join the loops of a block in place."""
    _fuse_block(block, Intervals(), [])


def _kind(statement: Statement) -> object:
    """What two loops must share to be joined, and None for a statement that never is."""
    if isinstance(statement, Loop) and statement.proceed is TRUE and not statement.checkpointed:
        return statement.count, statement.descending
    return None


def _has_pair(block: Block) -> bool:
    kinds = [*filter(None, map(_kind, block))]
    return len(set(kinds)) < len(kinds)


@dataclass(eq=False)
class _Placed:
    statement: Statement
    effects: Effects
    kind: object
    footprints: dict[Buffer, Footprint]


def _fuse_block(block: Block, ranges: Intervals, sites: list[Site | None], early: Container[Statement] = ()) -> None:
    if _has_pair(block):
        placed: list[_Placed] = []
        kinds: set[object] = set()
        waiting = [_placed(statement, ranges, early) for statement in block]
        left_alone = _readers_of_lasting_scans(waiting)
        for new in waiting:
            if new.kind and new.kind in kinds and new not in left_alone and _join_earlier(placed, new):
                sites.append(new.statement.site)
            else:
                placed.append(new)
                kinds.add(new.kind)
        block[:] = [each.statement for each in placed]
    for statement in block:
        for inner in blocks_of(statement):
            _fuse_block(inner, ranges, sites)


def _placed(statement: Statement, ranges: Intervals, early: Container[Statement]) -> _Placed:
    if isinstance(statement, Loop) and (kind := _kind(statement)):
        return _Placed(statement, Effects.of(statement), (kind, statement in early), footprints(statement, ranges))
    return _Placed(statement, Effects.of(statement), None, {})


def _readers_of_lasting_scans(statements: list[_Placed]) -> set[_Placed]:
    """The loops that read an array of running results, such as a `cumprod`, which another loop picks from.

    That array lasts in any case, so joining them to its loop would save little. And it would reorder the terms of
    each element's adjoint, which changes the last bits of the Greeks.
    """
    picked = {buffer for each in statements for buffer, own in each.footprints.items() if not own.is_apart}
    scans: set[Buffer] = set()
    readers = set()
    for each in statements:
        if each.kind and isinstance(loop := each.statement, Loop):
            if not scans.isdisjoint(each.effects.loaded):
                readers.add(each)
            running = {carried.next for carried in loop.carried}
            stores = (store for store in instructions(loop.body) if store.op is ops.STORE)
            scans |= picked & {store.buffer for store in stores if store.operands[2] in running}
    return readers


def _join_earlier(placed: list[_Placed], new: _Placed) -> bool:
    """Join a loop to the nearest one that will take it. What it needs from between them moves ahead of both."""
    needed = Effects()  # of the statements that must move
    moving: list[_Placed] = []
    tried = 0
    for position in range(len(placed) - 1, max(len(placed) - _MOST_PASSED, 0) - 1, -1):
        old = placed[position]
        holds_back = old.effects.must_precede(needed)
        if old.kind == new.kind:
            if not holds_back and _can_join(old, new):
                moved = set(moving)
                placed[position:] = [*reversed(moving), *(each for each in placed[position:] if each not in moved)]
                _join(old, new)
                return True
            tried += 1
            if tried == _MOST_TRIED:
                break
        if holds_back or old.effects.must_precede(new.effects):
            needed.absorb(old.effects)
            moving.append(old)
    return False


def _can_join(old: _Placed, new: _Placed) -> bool:
    return not old.effects.must_finish_before(new.effects) and all(
        old.footprints[buffer].joined(new.footprints[buffer]).is_apart for buffer in old.effects.contested(new.effects)
    )


def _join(old: _Placed, new: _Placed) -> None:
    first, second = old.statement, new.statement
    assert isinstance(first, Loop) and isinstance(second, Loop)
    # The second index becomes a copy of the first, which the next folding removes.
    second.index.definition = copy = Instruction(ops.CONVERT, (first.index,), second.index, second.site)
    for carried in second.carried:
        carried.parameter.definition = carried.result.definition = first
    first.body += [copy, *second.body]
    first.carried += second.carried
    old.effects.absorb(new.effects)
    for buffer, footprint in new.footprints.items():
        old.footprints[buffer] = old.footprints.get(buffer, footprint).joined(footprint)
