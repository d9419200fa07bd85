"""Traces a payoff for one kind of arguments, as many times as it takes to learn what each of them is."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from traceback import walk_tb
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from ..errors import TOO_DEEP, CompileError, InternalError, NablaError, collecting_rarely, drop_own_frames
from ..ir.nodes import F64, INT, Buffer, Function, Space, Type, constant
from ..ir.pools import Pool
from ..ir.site import Site, describe
from . import calls, overrides
from .builtins import numpy_ordering as _ordering  # noqa: F401  (these register what `catalogue.py` does not defer)
from .builtins import object_functions as _objects  # noqa: F401
from .builtins import path_functions as _path
from .builtins import python_tools as _tools  # noqa: F401
from .builtins import type_tests as _types  # noqa: F401
from .inputs import derived, loosening, outside, record_lists
from .inputs.columns import Book, BookReads, Each, places_inputs
from .inputs.reads import Reads, Variety
from .inputs.source import Source
from .inputs.structure import integer_names
from .one_path import spreads, verdict
from .outputs import OUTPUT, Leaf, Several, store_outputs
from .trace import BadInput, Dead, Hints, LimitError, PlainUse, Restart, Trace
from .values import aliasing, demands, lists, loose, numpy_scalars
from .values.objects import Box, Frame, Record

_MOST_RESTARTS = 400

Path = tuple[Any, ...]
# The name and type of the parameter for each input that is read.
# A record, or a list that is read item by item, has no type.
Inputs = dict[Path, tuple[str, Type | None]]


@dataclass
class Traced:
    """A payoff as IR. It serves every call for which `reads.bind` finds arguments."""

    function: Function
    reads: Reads
    outputs: Leaf | Several
    inputs: Inputs
    per_path: frozenset[str]  # the arrays of which each path reads only its own row
    draws: bool
    uses_path_index: bool
    exercises: bool
    pools: tuple[Pool, ...]
    sources: list[Source]
    arrays: list[Path]  # the inputs that it reads as arrays
    plain_uses: dict[tuple[Path, PlainUse], Site | None]  # of those arrays
    flag_texts: set[str]  # see `Trace.flag_texts`
    unfollowed: list[Path]  # the derived fields through which no Greek flows
    books: list[Book]  # the lists of records that are columns
    nests_records: bool
    silenced: Site | None  # see `Trace.silenced`
    across_paths: list[str]  # warnings of code that treats its paths together
    perhaps_given: list[Path]  # the derived fields that the caller may have set instead
    undefined: list[slice]  # the outputs that are NaN, for which the kernel gives 0
    counts: set[Path]  # the integers that are compiled in
    only_raises: bool  # whatever the numbers among its inputs
    starts: dict[Path, int] = field(default_factory=dict)  # of the inputs that are parts of those
    # The last of `with_records`, and what placed its records. A book is often valued many times as it stands.
    latest: tuple[list[bytes], Traced] | None = field(default=None, init=False, repr=False, compare=False)

    def with_records(self, parameters: dict[str, Any]) -> Traced:
        """The same, with an input for each number and array in the lists of records of one call."""
        placing = [np.asarray(each).tobytes() for name, each in parameters.items() if places_inputs(name)]
        if (latest := self.latest) and latest[0] == placing:
            return latest[1]
        outer = (book for book in self.books if book.path and not book.is_inner)
        placed = [each for book in outer for each in book.inputs(parameters, book.path or ())]
        inputs: Inputs = {path: column[:2] if column else ("", None) for path, column, _ in placed}
        starts = {path: start for path, column, start in placed if column}
        traced = replace(self, inputs=inputs | self.inputs, starts=starts)
        self.latest = placing, traced
        return traced


def trace_payoff(
    function: FunctionType,
    arguments: Mapping[str, Any],
    fixed_lengths: bool,
    replaying: bool = False,
    variety: Variety | None = None,
) -> Traced:
    try:
        with collecting_rarely():
            return _trace_until_settled(function, arguments, fixed_lengths, replaying, variety)
    except CompileError as error:
        drop_own_frames(error)
        raise


def _trace_until_settled(
    function: FunctionType, arguments: Mapping[str, Any], fixed_lengths: bool, replaying: bool, variety: Variety | None
) -> Traced:
    hints = Hints()
    first_failure: tuple[Exception, Site | None] | None = None
    for _ in range(_MOST_RESTARTS):
        current = Trace(
            BookReads(function, arguments, None if hints.is_tight else variety), hints, fixed_lengths, replaying
        )
        try:
            with current.activated():
                traced = _attempt(current, function)
            if not current.next_hints:
                return traced
        except Restart:
            pass
        except Exception as error:
            if not current.next_hints:  # otherwise it may come only of a size that was not yet a constant
                first_failure = first_failure or (error, current.site)
                current.next_hints = _stricter_hints(current)
                if not current.next_hints:
                    # A list that is too long to unroll has only shown that the first error stands.
                    error, site = (
                        first_failure if hints.unrolls_records and _is_too_long(error) else (error, current.site)
                    )
                    _raise_for_user(error, function, site)
        hints = current.next_hints or hints
    raise LimitError(f"{function.__name__} has too many arrays and lists whose sizes depend on each other")


def _stricter_hints(current: Trace) -> Hints | None:
    """After an error, compile in more of the inputs, which may rule out the branch that it is in."""
    is_loose = current.loose_flags or current.bounded or current.hints.loosened or current.reads.variety
    if is_loose and not current.hints.is_tight:
        return Hints(is_tight=True, is_snug=True)
    return Hints(is_tight=True, unrolls_records=True) if current.record_lists else None


def _is_too_long(error: Exception) -> bool:
    return isinstance(error, LimitError) or "has to be unrolled" in str(error)


def _raise_for_user(error: Exception, function: FunctionType, site: Site | None) -> NoReturn:
    if isinstance(error, RecursionError):
        raise LimitError(describe(f"{function.__name__} {TOO_DEEP}", site)) from None
    if isinstance(error, BadInput):
        raise error.args[0].with_traceback(None) from None
    if isinstance(error, NablaError | MemoryError | Warning):
        raise error
    if any(frame.f_code is Reads.step.__code__ for frame, _ in walk_tb(error.__traceback__)):
        raise CompileError(describe(f"Reading this raised {error!r}", site)) from error
    problem = f"it should have compiled this line or said why it cannot, and raised {error!r}"
    raise InternalError(describe(problem, site)) from error


def _attempt(current: Trace, function: FunctionType) -> Traced:
    reads = current.reads
    outside.wrap(reads.function)
    source = calls.source_of(function)
    integers = integer_names(function)
    bound: dict[str, Any] = {}
    with current.region(current.prologue):  # where host functions can take them, and give them
        derived.follow_all()
    statements = source.node.body if isinstance(source.node, ast.FunctionDef) else [source.node.body]
    nodes = (node for statement in statements for node in ast.walk(statement))
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id in reads.arguments.target]
    for node in sorted(names, key=lambda node: list(reads.arguments.target).index(node.id)):
        current.site = Frame(function.__name__, source, reads.function, None, None, None).site(node)
        bound[node.id] = outside.read_part(reads.arguments, node.id, False, node.id in integers)
    current.site = None
    for path in current.hints.copied:  # now, before any branch can come first
        if path[0] is derived.UNMOVED or any(isinstance(key, Each) for key in path):  # type: ignore[index,attr-defined]
            continue  # a host function's result, whose call will refuse; or in a list that is now unrolled
        thing: Any = Record(None, bound)
        for key in path:  # type: ignore[attr-defined]
            thing = (lists.record_of(thing).fields if isinstance(thing, Record | Box) else thing)[key]
    only_raises = False
    try:
        outputs, output = store_outputs(calls.inline(source, reads.function, None, bound))
    except Dead as dead:  # every path raises, which the run will report
        only_raises = True
        current.block += dead.check
        outputs = Leaf(0, ())
        output = Buffer(F64, OUTPUT, Space.OUTPUT, constant(1, INT))
    except CompileError as error:
        current.errors.append(error)
    lists.settle_capacities()
    if current.errors:
        demands.find_integers()
        lists.try_separate_records()
        raise current.errors[0]
    demands.settle_integers()
    body = [*current.prologue, *current.block]
    loose.settle(body)
    loosening.settle(body)
    pools = _path.settle_pools(body)
    exercises = _path.settle_exercise(body, outputs)
    aliasing.refuse_visible_copies()
    overrides.refuse_stale_caches()
    numpy_scalars.settle()
    paths = {
        value: read.path for value, read in current.origins.items() if read.path and read.path[0] is not derived.UNMOVED
    }
    inputs: Inputs = {path: (value.name, value.type) for value, path in paths.items()}
    inputs |= dict.fromkeys((each for each in current.hints.itemwise if each[0] is not derived.UNMOVED), ("", None))
    inputs |= dict.fromkeys((each for each in current.parts_read if each not in inputs), ("", None))
    arrays = [
        value for value in current.origins if isinstance(value, Buffer) and current.origins[value].target is not None
    ]
    unfollowed = derived.unfollowed(body)
    together = [*verdict.warnings_for(body, output), *spreads.warnings()]
    record_lists.settle()
    reads.finish()
    return Traced(
        Function(function.__name__, [*current.parameters, *pools, output], body),
        reads,
        outputs,
        inputs,
        frozenset(array.name for array in arrays if array not in current.whole_arrays),
        current.draws > 0,
        current.path_index is not None,
        exercises,
        tuple(pools.values()),
        list(current.sources.values()),
        [paths[array] for array in arrays if array in paths],
        {(paths[array], use): site for (array, use), site in current.plain_uses.items() if array in paths},
        current.flag_texts,
        unfollowed,
        list(current.record_lists),
        current.nests_records,
        current.silenced,
        together,
        current.perhaps_given,
        [span for span, _ in current.undefined],
        {path for value, path in paths.items() if current.origins[value].key in current.hints.compiled_in},
        only_raises,
    )
