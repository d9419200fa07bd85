"""IR as text. `parser.py` reads it back."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Container, Iterable

from .nodes import (
    BOOL,
    F32,
    TRUE,
    WORD,
    Block,
    Buffer,
    Capacity,
    Constant,
    Function,
    If,
    Instruction,
    Length,
    Loop,
    Role,
    Value,
    results_of,
)
from .site import Marks, Site


def format_function(function: Function, marks: Marks | None = None, starred: Container[object] = ()) -> str:
    """The type of each value in `starred` is followed by a star."""
    printer = _Printer(marks, starred)
    parameters = ", ".join(map(printer.declare, function.parameters))
    printer.add_block(function.body, "  ")
    printer.mark(None, "")
    return "\n".join([f"function {_plain(function.name)}({parameters}) {{", *printer.lines, "}", ""])


def _plain(name: str) -> str:
    return re.sub(r"[^\w.]+", "_", name)


def _attributes_of(instruction: Instruction) -> str:
    if fault := instruction.fault:
        return f" {fault.exception.__name__} {json.dumps(fault.capacity or fault.message)}"
    return " continuous" * instruction.continuous


def _role_of(value: Value) -> str:
    if isinstance(value, Buffer):
        return "" if value.role is Role.PLAIN else f" {value.role.value}"
    return " length" if isinstance(value, Length) else " capacity" if isinstance(value, Capacity) else ""


class _Printer:
    def __init__(self, marks: Marks | None, starred: Container[object]) -> None:
        self.marks = marks
        self.starred = starred
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.uses: Counter[str] = Counter()

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            text = repr(value.number)
            return text.lower() if value.type is BOOL else text + {F32: "f", WORD: "u"}.get(value.type, "")
        if value not in self.names:
            stem = _plain(value.name)
            number = self.uses[stem]
            self.uses[stem] += 1
            self.names[value] = f"%{number}" if not stem else f"%{stem}'{number}" if number else f"%{stem}"
        return self.names[value]

    def list(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, value: Value) -> str:
        kind = value.type.value
        if isinstance(value, Buffer):
            size = self.name(value.length) + (f" * {value.width}" if value.width != 1 else "")
            kind = f"{value.space.value} {kind}[{size}]"
        return f"{self.name(value)}: {kind}{'*' * (value in self.starred)}{_role_of(value)}"

    def mark(self, site: Site | None, indent: str) -> None:
        self.lines += [indent + line for line in self.marks.before(site)] if self.marks else []

    def add_block(self, block: Block, indent: str) -> None:
        for statement in block:
            self.mark(statement.site, indent)
            results = ", ".join(map(self.declare, results_of(statement)))
            start = f"{indent}{results} = " if results else indent
            if isinstance(statement, Instruction):
                suffix = _attributes_of(statement)
                self.lines.append(f"{start}{statement.op.name} {self.list(statement.operands)}".rstrip() + suffix)
            elif isinstance(statement, If):
                self.add_if(statement, start, indent)
            else:
                self.add_loop(statement, start, indent)

    def add_if(self, statement: If, start: str, indent: str) -> None:
        self.lines.append(f"{start}if {self.name(statement.condition)} {{")
        self.add_block(statement.then, indent + "  ")
        if statement.merges:
            self.lines.append(f"{indent}  yield {self.list(merge.then for merge in statement.merges)}")
        if statement.merges or statement.otherwise:
            self.lines.append(f"{indent}}} else {{")
            self.add_block(statement.otherwise, indent + "  ")
        if statement.merges:
            self.lines.append(f"{indent}  yield {self.list(merge.otherwise for merge in statement.merges)}")
        self.lines.append(f"{indent}}}")

    def add_loop(self, loop: Loop, start: str, indent: str) -> None:
        flags = " descending" * loop.descending + " checkpointed" * loop.checkpointed
        head = f"{start}loop {self.name(loop.index)} < {self.name(loop.count)}{flags}"
        state = ", ".join(f"{self.name(carried.parameter)} = {self.name(carried.initial)}" for carried in loop.carried)
        self.lines.append(f"{head} ({state}) {{" if state else f"{head} {{")
        self.add_block(loop.body, indent + "  ")
        self.mark(loop.site, indent + "  ")
        if loop.carried:
            self.lines.append(f"{indent}  yield {self.list(carried.next for carried in loop.carried)}")
        self.lines.append(f"{indent}}}" + ("" if loop.proceed is TRUE else f" while {self.name(loop.proceed)}"))
