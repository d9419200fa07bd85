"""Everything that a trace reads from outside: arguments, globals, closure cells and their parts.

Each read is a step from an earlier one, with a guard on what the trace assumed. A later call repeats the
steps. If every guard holds, the compiled code is still right, and the steps have found its arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import getitem, is_
from typing import TYPE_CHECKING, Any, TypeAlias

from .structure import is_number

if TYPE_CHECKING:
    from ...ir.site import Site
    from ..builtins.labels.axes import InputAxis, LabelUse
    from ..hosts.slopes import HostCall

Step: TypeAlias = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Variety:
    """What differs among the rows of a sweep, by the paths of inputs, and so should not be compiled in."""

    # The most that each axis of an array can be, or 0 if it never changes. A count is as an array of one axis.
    rooms: frozenset[tuple[tuple[Any, ...], tuple[int, ...]]] = frozenset()
    texts: frozenset[tuple[Any, ...]] = frozenset()  # labels, and lists of them


@dataclass(eq=False)
class Read:
    index: int
    target: Any  # what was found when the payoff was traced
    key: Hashable  # the same in every trace
    label: str
    # For part of an argument that can have a Greek: the names and indexes that lead to it.
    path: tuple[Any, ...] | None = None
    guards: list[Callable[[Any], object]] = field(default_factory=list)
    rooms: tuple[int, ...] = ()  # see `Variety`. What is read from it has the same.


def guard_identity(read: Read) -> None:
    read.guards.append(partial(is_, read.target))


def guard_value(read: Read) -> None:
    target = read.target
    kind = type(read.target)
    if isinstance(target, float) and (target == 0 or math.isnan(target)):
        read.guards.append(lambda found: repr(found) == repr(target))
    else:
        read.guards.append(lambda found: type(found) is kind and found == target)


def as_float(number: Any, _: None) -> float:
    """Convert a number, and guard that it is one."""
    if type(number) is float:
        return number
    if type(number) is int or is_number(number):
        return float(number)
    raise TypeError


def read_global(function: Any, name: str) -> Any:
    scope = function.__globals__
    return scope[name] if name in scope else function.__builtins__[name]


# The commonest steps, with no call: see `Reads.as_function`.
_STEP_CODE: dict[object, str] = {
    getitem: "{source}[{name}]",
    read_global: "{source}.__globals__[{name}] if {name} in {source}.__globals__ else {step}({source}, {name})",
    as_float: "{source} if type({source}) is float else "
    "float({source}) if type({source}) is int else {step}({source}, None)",
}


def _joined(found: tuple[Any, ...], _: None) -> tuple[Any, ...]:
    return found


class Reads:
    def __init__(self, function: object, arguments: Mapping[str, Any], variety: Variety | None = None) -> None:
        self.variety = variety
        self.rooms: dict[object, tuple[int, ...]] = dict(variety.rooms if variety else ())
        self.function = Read(0, function, "function", "")
        self.arguments = Read(1, arguments, "arguments", "", ())
        self.steps: list[tuple[int | tuple[int, ...], Step, Any, list[Callable[[Any], object]]]] = []
        self.made: dict[Hashable, Read] = {}
        self.parameters: dict[str, int] = {}  # the read that supplies each parameter of the IR
        self.conditions: dict[object, Callable[[dict[str, Any]], object]] = {}  # on those parameters together
        self.hosts: list[HostCall] = []  # those whose arguments have Greeks
        self.label_uses: dict[LabelUse, Site | None] = {}  # those that pandas might treat otherwise, by first place
        self.paired_axes: dict[tuple[InputAxis, InputAxis], Site | None] = {}  # by arithmetic, at its first place
        self.last_checks: list[Callable[[], None]] = []  # of what was read, which need the whole trace

    def step(
        self, parent: Read, step: Step, name: Any = None, label: str = "", path: tuple[Any, ...] | None = None
    ) -> Read:
        """Read `step(parent, name)`, now and at every later call."""
        if (parent, step, name) not in self.made:
            read = Read(
                len(self.steps) + 2, step(parent.target, name), (parent.key, step, name), label or parent.label, path
            )
            read.rooms = self.rooms.get(path, parent.rooms)
            self.steps.append((parent.index, step, name, read.guards))
            self.made[parent, step, name] = read
        return self.made[parent, step, name]

    def join(self, parents: Sequence[Read]) -> Read:
        """Read several things as one tuple."""
        if (key := (tuple(parents), _joined, None)) not in self.made:
            targets, keys = tuple(each.target for each in parents), tuple(each.key for each in parents)
            self.made[key] = read = Read(len(self.steps) + 2, targets, (keys, _joined), "")
            read.rooms = max((each.rooms for each in parents), default=())
            self.steps.append((tuple(each.index for each in parents), _joined, None, read.guards))
        return self.made[key]

    def finish(self) -> None:
        """Let go of the objects that the trace read, so that it keeps no user's data alive."""
        while self.last_checks:
            self.last_checks.pop()()
        for read in (self.arguments, *self.made.values()):
            read.target = None
        self.repeat = self.as_function()

    def as_function(self) -> Callable[[object, Mapping[str, Any]], dict[str, Any] | None]:
        """The steps and their guards as straight-line code, which every call runs, in half the time of a loop.

        Its text holds only numbers. Steps, guards and names reach it as globals.
        """
        scope: dict[str, Any] = {}

        def bound(thing: object) -> str:
            scope[name := f"given{len(scope)}"] = thing
            return name

        lines = ["def repeat(found0, found1):"]
        for index, (parent, step, name, guards) in enumerate(self.steps, 2):
            source = f"found{parent}" if isinstance(parent, int) else f"({''.join(f'found{k},' for k in parent)})"
            code = _STEP_CODE.get(step, "{step}({source}, {name})")
            lines.append(f"  found{index} = " + code.format(step=bound(step), source=source, name=bound(name)))
            lines += [f"  if not {bound(guard)}(found{index}): return None" for guard in guards]
        entries = (f"{bound(name)}: found{index}" for name, index in self.parameters.items())
        exec("\n".join([*lines, f"  return {{{', '.join(entries)}}}"]), scope)
        return scope.pop("repeat")  # type: ignore[no-any-return]

    def bind(self, function: object, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """The IR's arguments for a call, or None if the trace does not fit it."""
        try:
            given = self.repeat(function, arguments)
            if given is not None and self.conditions and not all(holds(given) for holds in self.conditions.values()):
                return None
            return given
        except (LookupError, AttributeError, TypeError, ValueError, OverflowError):
            return None  # tracing again will say what is wrong

    def from_hosts(self, function: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters that come from the `hosts`, for arguments that are at most a small move from a call's own."""
        found = [function, arguments]
        names = {call.read.index: call.name for call in self.hosts}
        for index, (parent, step, name, guards) in enumerate(self.steps, 2):
            found.append(step(found[parent] if isinstance(parent, int) else tuple(found[k] for k in parent), name))
            if isinstance(parent, int) and parent in names:
                names[index] = names[parent]
            if index in names and not all(holds(found[index]) for holds in guards):
                raise ValueError(f"{names[index]}() returns something of another form than it did a moment ago")
        return {name: found[index] for name, index in self.parameters.items() if index in names}
