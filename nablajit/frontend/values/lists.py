"""Lists, dicts and records that a payoff makes.

A list is a plain sequence of traced things, until a path decides its length or where it is written. Then
the trace starts again, and gives it a buffer: of numbers, or of copies of equal-shaped arrays, tuples or records.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from ...ir import ops
from ...ir.nodes import BOOL, F64, Value
from .. import iteration
from ..trace import Restart, keep_rows_apart, refuse, require, restart_with, trace
from . import aliasing, arrays, demands, drawn_sizes, stored_records
from .objects import Array, Box, Cell, List, Record, Row, Size, describe_kind, is_scalar
from .scalars import holds, least, minus, most, plus, type_of, widest

# The room for each `append` in a loop whose number of trips has no bound.
OPEN_ENDED_APPENDS = 4096
_MOST_SEPARATE_ROWS = 8


def make_list(items: Sequence[Any], cell: Cell | None = None) -> List:
    current = trace()
    made = List(cell or current.cell())
    key = made.cell.key
    if key not in current.hints.buffered:
        current.state[made.cell] = tuple(items)
        return made
    made.row = current.hints.rows.get(key)
    made.buffer = arrays.allocate(
        current.hints.buffered[key], (current.hints.capacities.get(key, 1), *_item_shape(made))
    ).buffer
    if made.row:
        current.row_lists[made.buffer] = key
    if cell:
        aliasing.link(cell, made.buffer)
    if len(items) > 1 and all(item is items[0] and is_scalar(item) for item in items):
        arrays.for_each((len(items),), lambda at: _put(made, at[0], items[0]))
    else:
        for position, item in enumerate(items):
            _put(made, position, item)
    current.state[made.cell] = len(items)
    current.appends.append((key, len(items)))
    return made


def own_copy(array: Array, key: Hashable) -> Any:
    """The path's own copy of an input that the payoff changes."""
    if array.kind == "array" or len(array.shape) > 1:
        return arrays.copy(array)
    length = demands.known(array.shape[0], "The length of an input")
    return make_list([arrays.load(array, (index,)) for index in range(length)], Cell(key, trace().tick()))


def settle_capacities() -> None:
    current = trace()
    needed = Counter[Hashable]()
    for key, count in current.appends:
        needed[key] += count
    short = {key: count for key, count in needed.items() if count > current.hints.capacities.get(key, 1)}
    if short:
        current.hints.capacities |= short
        raise Restart


def try_separate_records() -> None:
    """After an error, unroll the loops that store records, since separate ones can do more.

    If the loops cannot be unrolled, the error stands.
    """
    current = trace()
    rows = current.hints.rows
    stored = [buffer for buffer, key in current.row_lists.items() if _is_of_records(rows.get(key))]
    if stored and not current.next_hints:
        current.hints.set_aside = current.hints.set_aside or current.errors[:1]
        keep_rows_apart(*stored)
    current.errors[:0] = current.hints.set_aside


def _is_of_records(row: Row | None) -> bool:
    return row is not None and isinstance(row.kind, stored_records.RecordKind)


def length(thing: List) -> Size:
    content = trace().state[thing.cell]
    if not thing.buffer:
        trace().touch(thing.cell)
        return len(content)
    if isinstance(content, int) and not drawn_sizes.allows_any_size.get():
        require_room(content)
    return most(least(content, _capacity(thing)), 0) if isinstance(content, Value) else content


def require_room(items: int) -> None:
    if items > arrays.LARGEST_ARRAY:
        refuse(f"A list can have {arrays.LARGEST_ARRAY:,} items")


def _capacity(thing: List) -> int:
    return trace().hints.capacities.get(thing.cell.key, 1)


def _item_shape(thing: List) -> tuple[int, ...]:
    return thing.row.shape if thing.row else ()


def view(thing: List) -> Array:
    assert thing.buffer
    shape = (length(thing), *_item_shape(thing))
    return Array(thing.buffer, shape, arrays.strides_of(shape), 0, "list", (thing.row.kind,) if thing.row else ())


def items_of(thing: Any) -> tuple[Any, ...]:
    """The items of a sequence, whose length is compiled in."""
    if isinstance(thing, tuple):
        return thing
    if isinstance(thing, List) and not thing.buffer:
        trace().touch(thing.cell)
        return tuple(trace().state[thing.cell])
    items: list[Any] = []
    start = trace().tick()
    iteration.iterate(thing, lambda item: items.append(_outside_regions(item, start)), unroll=True)
    return tuple(items)


def _outside_regions(item: Any, born: int) -> Any:
    regions = trace().regions_since(born)
    restart_with(trace().hints.unrolled, *(region.key for region in regions if region.count is not None))
    if regions:
        refuse("The number of these items must be known before the path starts", "Collect numbers in a list instead.")
    return item


def _row_of(item: Any) -> Row | None:
    """What a buffer needs to hold copies of this, if it is a NumPy array of fixed shape or a tuple of numbers."""
    if isinstance(item, tuple) and item and all(map(is_scalar, item)):
        return Row((len(item),), "tuple")
    if not isinstance(item, Array) or item.kind == "list" or item.inner:
        return None
    shape = tuple(length for length in map(demands.settled, item.shape) if isinstance(length, int))
    return Row(shape, item.kind) if len(shape) == len(item.shape) else None


def holds_records(array: Array) -> bool:
    return any(isinstance(kind, stored_records.RecordKind) for kind in array.inner)


def require_buffer(thing: List, item: Any) -> None:
    """Start again unless the list has a buffer that can hold this item."""
    buffered = trace().hints.buffered
    key = thing.cell.key
    row = trace().hints.rows.get(key)
    if row and _is_of_records(row):
        _require_record_buffer(thing, item, row)
        return
    if thing.buffer and (_row_of(item) != thing.row if thing.row else not is_scalar(item)):
        keep_rows_apart(thing.buffer)
        refuse(f"This list holds numbers, so it cannot also hold {describe_kind(item)}")
    type = widest(*map(type_of, item)) if isinstance(item, tuple) else arrays.element_type(item)
    if not thing.buffer or widest(type, thing.buffer.type) is not thing.buffer.type:
        buffered[key] = widest(type, buffered.get(key, BOOL))
        raise Restart


def _require_record_buffer(thing: List, item: Any, row: Row) -> None:
    hints = trace().hints
    wider = stored_records.row_for(item, row)
    if not wider:
        advice = "Keep a list for each class, or append what is needed of them."
        refuse("The items of a list that grows on some paths or steps only must be records of one class", advice)
    if wider != thing.row:
        hints.rows[thing.cell.key], hints.buffered[thing.cell.key] = wider, F64
        raise Restart


def _put(thing: List, position: Size, item: Any) -> None:
    require_buffer(thing, item)
    assert thing.buffer
    shape = _item_shape(thing)
    memory = Array(thing.buffer, (), arrays.strides_of((1, *shape)))
    if thing.row and isinstance(thing.row.kind, stored_records.RecordKind):
        stored_records.store(thing.row.kind.layout, arrays.tail(memory, (position,)), item)
        return
    source = arrays.as_operand(item)
    if isinstance(source, Array):
        aliasing.link(source.buffer, thing.buffer, replaces=0)
    arrays.for_each(shape, lambda at: arrays.store(memory, (position, *at), arrays.element_at(source, at), not shape))


def holds_numbers(thing: List) -> bool:
    return not thing.row if thing.buffer else all(map(is_scalar, trace().state[thing.cell]))


def _wants_buffer(thing: List, item: Any, trips: float) -> bool:
    """Whether an `append` that a path decides on needs memory. Over a few trips, arrays are better left apart."""
    if is_scalar(item):
        return holds_numbers(thing)
    rows = trace().hints.rows
    key = thing.cell.key
    if key in rows or trips <= _MOST_SEPARATE_ROWS:
        return False
    row = _row_of(item)
    # A buffer has one type, so it would turn the integer in (index, amount) into a real.
    if isinstance(item, tuple) and row and len(set(map(type_of, item))) > 1 and trips < math.inf:
        return False
    if row := row or stored_records.row_for(item):
        rows[key] = row
    return bool(row)


def replace_items(thing: List, items: Sequence[Any]) -> None:
    trace().touch(thing.cell, writes=True)
    trace().state[thing.cell] = tuple(items)


def append(thing: Any, item: Any) -> None:
    current = trace()
    thing = changeable(thing)
    regions = current.regions_since(thing.cell.born)
    can_be_stored = is_scalar(item) or isinstance(item, tuple | Record | Box) or _row_of(item)
    loops = [region.count for region in regions if region.is_loop] if thing.buffer or can_be_stored else []
    bounds = [math.inf if count is None else max(demands.upper_bound(count), 0) for count in loops]
    trips = math.prod(bound for bound in bounds if bound <= arrays.LARGEST_ARRAY)
    trips *= OPEN_ENDED_APPENDS if max(bounds, default=0) > arrays.LARGEST_ARRAY else 1
    decided = any(not region.is_loop for region in regions)
    if isinstance(item, Record | Box):
        decided |= any(isinstance(demands.settled(count), Value) for count in loops if count is not None)
    if not thing.buffer and not (regions and _wants_buffer(thing, item, math.inf if decided else trips)):
        replace_items(thing, (*items_of(thing), _outside_regions(item, thing.cell.born)))
        return
    current.appends.append((thing.cell.key, int(trips)))
    position = place = current.state[thing.cell]
    if isinstance(position, Value):
        problem = f"a list has outgrown its room: in an open-ended loop, {OPEN_ENDED_APPENDS} items for each append"
        fits = ops.WITHIN(position, _capacity(thing))
        require(fits, OverflowError, problem)
        place = ops.SELECT(fits, position, 0)  # a step table is filled without the checks
    _put(thing, place, item)
    current.state[thing.cell] = plus(position, 1)


def extend(thing: Any, items: Any) -> None:
    iteration.iterate(collect(items) if items is thing else items, lambda item: append(thing, item))


def pop(thing: Any, index: Any = -1) -> Any:
    thing = changeable(thing)
    index = demands.known(demands.integer(index), "The index of `pop`")
    count = length(thing)
    require(holds("gt", count, max(index, ~index)), IndexError, "pop index out of range")
    if not thing.buffer and not trace().regions_since(thing.cell.born):
        items = list(items_of(thing))
        item = items.pop(index)
        replace_items(thing, items)
        return item
    if not holds_numbers(thing):
        keep_rows_apart(thing.buffer)
        loops = trace().regions_since(thing.cell.born)
        restart_with(trace().hints.unrolled, *(loop.key for loop in loops if loop.count is not None))
        refuse("Only a list of numbers can shrink on some paths or steps")
    require_buffer(thing, False)
    array = view(thing)
    start = most(plus(count, index), 0) if index < 0 else least(index, most(minus(count, 1), 0))
    item = arrays.load(array, (start,))
    moved = minus(minus(count, start), 1)
    arrays.for_each(
        (moved,),
        lambda at: arrays.store(array, (plus(start, at[0]),), arrays.load(array, (plus(plus(start, at[0]), 1),))),
    )
    trace().state[thing.cell] = minus(trace().state[thing.cell], 1)
    return item


def changeable(thing: Any) -> List:
    if isinstance(thing, Array):
        arrays.require_writable(thing)
    if not isinstance(thing, List):
        refuse(f"The length of {describe_kind(thing)} cannot change here", "Start from a new list: list(...).")
    return thing


def collect(things: Any) -> List:
    """`list(things)`"""
    made = make_list(())
    extend(made, things)
    return made


def make_box(record: Record, cell: Cell | None = None) -> Box:
    box = Box(cell or trace().cell())
    trace().state[box.cell] = Record(record.cls, {name: _field(thing) for name, thing in record.fields.items()})
    return box


def _field(thing: Any) -> Cell:
    """A cell for one field of a record, so that changing it leaves the others unmerged."""
    cell = trace().cell(thing)
    cell.is_container = True
    return cell


def record_of(thing: Record | Box) -> Record:
    if isinstance(thing, Record):
        return thing
    trace().touch(thing.cell)
    state = trace().state
    return Record(state[thing.cell].cls, {name: state[cell] for name, cell in state[thing.cell].fields.items()})


def set_field(thing: Record | Box, name: Any, value: Any) -> None:
    if not isinstance(thing, Box):
        read = getattr(thing.fields, "read", None)
        if read and read.path is not None and not thing.is_tuple:
            restart_with(trace().hints.copied, read.path)
        if isinstance(thing.fields, stored_records.StoredFields) and not thing.is_tuple:
            refuse("A record cannot be changed once it is in a list that grows along the path", "Change it first.")
        refuse("A payoff cannot change a constant record, or a NamedTuple", "Use a local variable.")
    trace().touch(thing.cell, writes=True)
    state = trace().state
    record: Record = state[thing.cell]
    if name in record.fields:
        state[record.fields[name]] = value
        if trace().cached:
            trace().touch(record.fields[name], writes=True)
    else:
        _outside_regions(None, thing.cell.born)
        state[thing.cell] = Record(record.cls, {**record.fields, name: _field(value)})
