"""Where a call's parameters live. Kernels see three flat arrays, whatever the payoff's inputs are."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..ir import ops
from ..ir.nodes import F64, INT, Buffer, Constant, Function, Instruction, Space, Type, Value, constant
from ..ir.op import match
from ..ir.site import Site

CACHE_LINE = 8  # doubles in a line of a CPU's cache


@dataclass(frozen=True)
class Place:
    """An offset that is known now, or the position among the inputs where the runtime will write it."""

    position: int
    indirect: bool = False


class Layout:
    """Lays out the inputs (every scalar, as fp64), the sums and the outputs of the functions of one plan.

    What set-up writes lands among the inputs. `OWN` buffers take the place of the outputs, since only a
    kernel that samples has those. Buffers whose size comes at launch follow all the others. Among the inputs,
    single numbers come first, where a GPU can keep them in its constant memory.
    """

    def __init__(self, setup: Function, *others: Function) -> None:
        self.places: dict[str, Place] = {}
        self.sizes = {Space.INPUT: 0, Space.SUM: 0, Space.OUTPUT: 0}
        self.late: list[tuple[Buffer, Space]] = []
        self.integers: set[str] = set()  # the parameters that some function does not take as reals
        declared: dict[str, tuple[Value, Space]] = {}
        for function in (setup, *others):
            self.integers.update(each.name for each in function.parameters if not each.type.is_real)
            for each in function.parameters:
                declared.setdefault(each.name, (each, Space.INPUT if function is setup else arena_of(each)))
        for parameter, arena in sorted(declared.values(), key=lambda each: _is_input_table(*each)):
            self._add(parameter, arena)

    def _add(self, parameter: Value, arena: Space) -> None:
        size = parameter.static_size if isinstance(parameter, Buffer) else 1
        if size is None:
            assert isinstance(parameter, Buffer)
            self.late.append((parameter, arena))
            self.places[parameter.name] = Place(self.sizes[Space.INPUT], indirect=True)
            self.sizes[Space.INPUT] += 1
        else:
            self.places[parameter.name] = Place(self.sizes[arena])
            self.sizes[arena] += size


def _is_input_table(parameter: Value, arena: Space) -> bool:
    return arena is Space.INPUT and isinstance(parameter, Buffer) and (parameter.static_size or 0) > 1


def arena_of(parameter: Value) -> Space:
    space = parameter.space if isinstance(parameter, Buffer) else Space.INPUT
    return Space.OUTPUT if space is Space.OWN else space


@dataclass
class Kernel:
    """A function as a target's compiler takes it, with what the launcher needs to know about it."""

    function: Function
    layout: Layout
    source: str
    lanes: int = 1  # the paths that run together: a vector, or a work-group
    checks: list[Instruction] = field(default_factory=list)  # by the number that a failed path reports
    scratch: list[tuple[Buffer, int]] = field(default_factory=list)  # with the bytes that one element takes
    input_types: frozenset[Type] = frozenset()  # the copies of the inputs that it reads
    wide: Type = F64  # of its sums and outputs
    atomics: bool = True  # if not, each thread needs scratch memory for its own sums too
    reads_fixed: bool = False  # whether it reads its first inputs from constant memory
    sites: list[Site | None] = field(default_factory=list)  # by the numbers in its comments: see `Marks`
    has_loops: bool = True
    shared_bytes: int = 0  # that a work-group needs besides what the kernel declares


def split_constant(index: Value) -> tuple[Value, int]:
    """An index as a value and a constant to add to it."""
    if isinstance(index, Constant):
        return constant(0, INT), index.number
    terms = match(index, ops.ADD)
    return (terms[0], terms[1].number) if terms and isinstance(terms[1], Constant) else (index, 0)
