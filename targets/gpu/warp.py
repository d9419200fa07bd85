"""Prepares the calls of warp.cuh, in which the threads of a warp add up their terms before any atomic sum."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.nodes import Buffer, Instruction, Statement, Type, Value, literal
from ..layout import split_constant

_LONGEST_RUN = 32
_TILE_BYTES = 128  # of a side of a tile of an outer product, so that four warps' tiles fit in shared memory


class Run(NamedTuple):
    """Terms for the slots `base + first`, `base + first + step` and so on."""

    sums: Buffer
    base: Value
    first: int
    step: int
    terms: list[Value]


def find_runs(adds: Sequence[Instruction]) -> dict[Statement, Run | None]:
    """Group the `adds` of one block into runs. Each is given for the last of its adds, and None for the others."""
    families: defaultdict[tuple[Buffer, Value], list[tuple[int, int]]] = defaultdict(list)
    for position, add in enumerate(adds):
        base, offset = split_constant(add.operands[1])
        families[add.buffer, base].append((offset, position))
    runs: dict[Statement, Run | None] = dict.fromkeys(adds)
    for (sums, base), family in families.items():
        family.sort()
        while family:
            first = family[0][0]
            step = family[1][0] - first if len(family) > 1 else 0
            count = 1
            while count < min(len(family), _LONGEST_RUN) and family[count][0] == first + step * count:
                count += 1
            positions = [position for _, position in family[:count]]
            del family[:count]
            runs[adds[max(positions)]] = Run(sums, base, first, step, [adds[each].operands[2] for each in positions])
    return runs


def tile_size(vector: Buffer, real: Type) -> int:
    """The length of the equal pieces in which one vector of an outer product passes through shared memory."""
    most = _TILE_BYTES // real.size
    size = literal(vector.length) or most
    return -(-size // -(-size // most))
