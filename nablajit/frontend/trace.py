"""The state of one attempt at tracing a payoff, and what is learnt for the next."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, NoReturn, cast

from ..errors import CompileError
from ..ir.builder import Builder
from ..ir.nodes import INT, Block, Buffer, Loop, Type, Value, active_builder
from ..ir.op import Op
from ..ir.pools import Pool
from ..ir.site import Site, describe
from .inputs.reads import Read, Reads
from .inputs.source import Source
from .values.objects import Array, Box, Cell, Frame, Marker, Row, Size

if TYPE_CHECKING:
    from .inputs.columns import Book
    from .inputs.derived import Following
    from .inputs.record_lists import RecordList
    from .one_path.notes import Note
    from .values.loose import Looseness

MOST_OPERATIONS = 30_000  # in the IR, as traced
MOST_EFFORT = 500_000  # of all attempts together: the expressions, items and operations that they visit


class PlainUse(Enum):
    """A use of an input array that means something else if it is a Series or a DataFrame."""

    INDEX = "index"  # by a number
    LOOP = "loop"
    MEMBERSHIP = "membership"
    SPREAD = "spread"  # `.std()` or `.var()`, with no `ddof`
    REDUCTION = "reduction"  # with no `axis`


class Restart(Exception):
    """The hints have changed, so the trace starts again."""


class Dead(Exception):
    """Every path that gets here raises, so there is nothing more to trace. Whoever catches it appends `check`."""

    def __init__(self, check: Block) -> None:
        self.check = check


class BadInput(Exception):
    """Carries the `TypeError` or `ValueError` that an argument has earned."""


class LimitError(CompileError):
    """A payoff is past one of the compiler's limits."""


@dataclass
class Hints:
    """Facts that are found only after the code that needed them. Each is a set of, or a map from, keys."""

    integers: dict[Hashable, Site | None] = field(default_factory=dict)  # inputs, and where that was found
    compiled_in: set[Hashable] = field(default_factory=set)  # integers and lengths that size an array
    copied: set[Hashable] = field(default_factory=set)  # the paths of inputs that the payoff changes
    itemwise: set[Any] = field(default_factory=set)  # the paths of input lists that mix integers and reals
    late_fields: set[Any] = field(default_factory=set)  # classes, each with a field that a branch or loop adds
    numpy_roundings: set[Hashable] = field(default_factory=set)  # calls of `round` on NumPy's numbers
    merged: set[Hashable] = field(default_factory=set)  # variables whose arrays are read after paths meet
    unrolled: set[Hashable] = field(default_factory=set)  # loops
    peeled: set[Hashable] = field(default_factory=set)  # loops whose first trip turns a number into an array
    buffered: dict[Hashable, Type] = field(default_factory=dict)  # lists that need memory, and their items' type
    capacities: dict[Hashable, int] = field(default_factory=dict)  # of those lists
    # The shape and kind of the rows that such a list holds, or None if they must stay separate objects after all.
    rows: dict[Hashable, Row | None] = field(default_factory=dict)
    derived: dict[tuple[Any, ...], Following] = field(default_factory=dict)  # the paths of fields: see `derived.py`
    set_aside: list[CompileError] = field(default_factory=list)  # see `lists.try_separate_records`
    variants: dict[Hashable, list[Any]] = field(default_factory=dict)  # of lists: a record of each
    loosened: set[Hashable] = field(default_factory=set)  # lengths that were compiled in, and need not be
    exact: set[Hashable] = field(default_factory=set)  # lengths that must be
    ruled: set[Hashable] = field(default_factory=set)  # branches with an error in the arm that the inputs rule out
    is_snug: bool = False  # see `loose.py`
    # After an error, flags and lengths are compiled in, and then lists of records are unrolled.
    is_tight: bool = False
    unrolls_records: bool = False
    effort: float = 0

    def copy(self) -> Hints:
        return Hints(**{name: copy(each) for name, each in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Region:
    """A branch or loop whose outcome is not known until a path runs. A `while` has no count."""

    start: int
    key: Hashable = None
    count: Size | None = None

    @property
    def is_loop(self) -> bool:
        return self.key is not None


@dataclass(frozen=True)
class Event:
    """A read or write of an array or list, or its copy into `merged` where paths meet."""

    storage: Buffer | Cell
    time: int
    regions: tuple[Region, ...]
    site: Site | None
    writes: bool = False
    merged: Buffer | Cell | None = None
    shared: bool = False  # whether it had another name when it was copied


class Trace(Builder):
    def __init__(self, reads: Reads, hints: Hints, fixed_lengths: bool, replaying: bool) -> None:
        super().__init__()
        self.reads = reads
        self.hints = hints
        self.fixed_lengths = fixed_lengths  # whether to compile in the length of every differentiated array
        self.replaying = replaying
        self.trusts = False  # see `trusting`
        self.next_hints: Hints | None = None  # see `compile_in`
        self.prologue: Block = []
        self.outer_blocks: list[Block] = []  # the unfinished ones around `block`, from the outermost
        self.clock = self.operations = 0
        self.state: dict[Cell, Any] = {}
        self.regions: tuple[Region, ...] = ()
        self.calls: tuple[Hashable, ...] = ()
        self.place: Hashable = None  # the AST node being traced
        self.occurrences: Counter[Hashable] = Counter()

        self.parameters: list[Value] = []
        self.origins: dict[Value, Read] = {}  # the read behind each parameter
        self.parts_read: set[tuple[Any, ...]] = set()  # the paths of the records, and of their fields
        self.record_lists: dict[Book, RecordList] = {}
        self.loose: dict[Value, Looseness] = {}
        self.bounded: set[Value] = set()  # those of them that have sized an array
        self.stretched: set[Value] = set()  # the lengths that broadcasting may stretch
        self.loose_flags: set[Value] = set()  # those that are not compiled in
        self.vectors: dict[Hashable, Buffer] = {}  # the inputs of one dimension, by the keys of their lengths
        self.nests_records = False  # whether a loop over a list of records lies inside another loop
        self.wrapped: dict[Read, Any] = {}
        self.derived: dict[tuple[Any, ...], Any] = {}  # by their paths, fields that carry their constructors' slopes
        self.perhaps_given: list[tuple[Any, ...]] = []  # those of them that the caller may have set to that value
        self.kept_fields: dict[Box, Collection[str]] = {}  # those that such a constructor must leave as they are
        # Meanwhile, what runs each statement, and the arguments that may pass on what is unknown: see `rerun.py`.
        self.statement_runner: Callable[[ast.stmt, Frame, Callable[[], None]], None] | None = None
        self.handed_on: set[Hashable] = set()
        self.maybe_labelled: set[Read] = set()  # arrays for which a Series would do, and the reverse
        self.as_given: set[Array] = set()  # input arrays, which to Python may still have their labels
        self.plain_uses: dict[tuple[Buffer, PlainUse], Site | None] = {}  # of those, each with its first place
        self.flag_texts: set[str] = set()  # those that are tested for truth, or compared with a flag
        self.row_lists: dict[Buffer, Hashable] = {}  # the key of each list that holds copies of arrays
        self.held: list[Any] = []  # what an unfinished expression may still refer to
        self.births: dict[Buffer, int] = {}
        self.whole_arrays: set[Buffer] = set()  # input arrays that are read outside the path's own row
        self.path_index: Value | None = None
        self.pools: list[tuple[Buffer, Pool]] = []
        self.logged: Buffer | None = None  # the position of the next meeting
        self.sources: dict[Hashable, Source] = {}  # of every function that is inlined
        self.draws = 0  # how many have been traced
        self.owner = self.reads.function  # the function whose code is being traced
        self.silenced: Site | None = None  # the first `print`, or the like, that is left out
        self.counters = [self.allocate(INT, 1, name) for name in ("normals", "uniforms")]
        for counter in self.counters:
            self.store(counter, 0, 0)

        self.loop_keys: dict[Loop, Hashable] = {}
        self.loop_forms: dict[Hashable, dict[Hashable, Any]] = {}
        self.made_from: dict[Value, list[Value]] = {}  # for a buffer or `//`, what would have to be whole
        self.whole_powers: set[Value] = set()  # integers to Python, but reals here so that they cannot overflow
        self.numpy_values: set[Value] = set()
        self.python_values: set[Value] = set()

        # Logs. A loop that is traced again cuts them back.
        self.events: list[Event] = []
        self.cached: list[Event] = []  # see `overrides.note_cached`
        self.errors: list[CompileError] = []
        self.appends: list[tuple[Hashable, int]] = []
        self.integer_demands: list[tuple[Value, Site | None]] = []
        self.roundings: list[tuple[Value, Hashable]] = []
        self.across_paths: list[Note] = []
        self.undefined: list[tuple[slice, Site | None]] = []  # places in the row of outputs: see `spreads.py`
        self.flag_sums: list[tuple[Value, Site | None]] = []

    def compile_in(self, keys: set[Hashable]) -> None:
        """Make some integers constants in the next attempt.

        This one goes on, only to find more of them: a new attempt for each would take as long as they are many.
        """
        if not keys <= self.hints.compiled_in:
            self.next_hints = self.next_hints or self.hints.copy()
            self.next_hints.compiled_in |= keys

    def spend(self, effort: float = 1) -> None:
        self.hints.effort += effort
        if self.hints.effort > MOST_EFFORT:
            self.too_large(f"inlining its calls and unrolling its loops takes over {MOST_EFFORT:,} steps")

    def too_large(self, reason: str) -> NoReturn:
        raise LimitError(
            describe(f"This payoff is too large to compile: {reason}", self.site, "Use loops over arrays.")
        )

    def make(self, op: Op, operands: tuple[Value, ...], type: Type) -> Value:
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            self.too_large(f"with its calls inlined, it has over {MOST_OPERATIONS:,} operations")
        self.spend()
        return super().make(op, operands, type)

    @contextmanager
    def region(self, block: Block | None = None) -> Iterator[Block]:
        self.outer_blocks.append(self.block)
        try:
            with super().region(block) as inner:
                yield inner
        finally:
            self.outer_blocks.pop()

    @contextmanager
    def deciding_continuously(self, wanted: bool = True) -> Iterator[None]:
        """Mark the decisions that are traced meanwhile as ones at which the payoff does not jump."""
        outer = self.continuous
        self.continuous |= wanted
        try:
            yield
        finally:
            self.continuous = outer

    @contextmanager
    def trusting(self, wanted: bool) -> Iterator[None]:
        """Leave out the checks of what is traced meanwhile, and take its indexes to be in range."""
        outer = self.trusts
        self.trusts |= wanted
        try:
            yield
        finally:
            self.trusts = outer

    def note_plain_use(self, thing: object, use: PlainUse) -> None:
        if isinstance(thing, Array) and thing in self.as_given:
            self.plain_uses.setdefault((thing.buffer, use), self.site)

    def tick(self) -> int:
        self.spend()
        self.clock += 1
        return self.clock

    def fresh_key(self) -> Hashable:
        """A key for something made at the current place, which the next attempt will give it again."""
        place = (self.calls, self.place)
        self.occurrences[place] += 1
        return place, self.occurrences[place]

    def cell(self, content: Any = Marker.IRRELEVANT, name: str = "") -> Cell:
        cell = Cell(self.fresh_key(), self.tick(), name)
        self.state[cell] = content
        return cell

    def regions_since(self, born: int) -> list[Region]:
        return [region for region in self.regions if region.start > born]

    def touch(self, storage: Buffer | Cell, writes: bool = False) -> None:
        self.events.append(Event(storage, self.tick(), self.regions, self.site, writes))

    def savepoint(self) -> Callable[[], None]:
        """Returns a function that undoes all that has been traced since."""
        logs: list[list[Any]] = [
            self.block,
            self.events,
            self.cached,
            self.errors,
            self.appends,
            self.integer_demands,
            self.flag_sums,
            self.roundings,
            self.across_paths,
        ]
        self.spend(len(self.occurrences) / 100)
        lengths = [len(log) for log in logs]
        saved = dict(self.state), self.occurrences.copy(), self.regions, self.calls, self.place, self.site
        operations = self.operations

        def roll_back() -> None:
            for log, length in zip(logs, lengths):
                del log[length:]
            self.state = dict(saved[0])
            self.occurrences = saved[1].copy()
            self.operations = operations
            self.regions, self.calls, self.place, self.site = saved[2:]

        return roll_back


def trace() -> Trace:
    """The trace that is under way."""
    return cast(Trace, active_builder.get())


def refuse(problem: str, advice: str = "") -> NoReturn:
    raise CompileError(describe(problem, trace().site, advice))


def fail(exception: type[BaseException], message: str) -> NoReturn:
    """Every path that gets here raises."""
    with trace().region() as check:
        trace().check(False, exception, message)
    raise Dead(check)


def require(condition: bool | Value, exception: type[BaseException], message: str) -> None:
    if condition is False:
        fail(exception, message)
    if condition is not True and not trace().trusts:
        trace().check(condition, exception, message)


def keep_rows_apart(*storages: object) -> None:
    """If any of these holds copies of a list's arrays, start again with a list that holds the arrays themselves."""
    current = trace()
    for key in (key for buffer, key in current.row_lists.items() if buffer in storages):
        current.hints.rows[key] = None
        del current.hints.buffered[key]
        raise Restart


def restart_with(hint: set[Hashable], *keys: Hashable) -> None:
    """Start again, unless the hint already has all the keys."""
    if not hint.issuperset(keys):
        hint.update(keys)
        raise Restart
