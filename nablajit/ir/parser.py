"""Reads the text that `printer.py` writes."""

from __future__ import annotations

import builtins
import json
import re
from collections.abc import Callable
from typing import TypeVar

from ..errors import NablaError, NumericalError
from . import functions  # noqa: F401  (fills the op table)
from .nodes import (
    BOOL,
    F32,
    F64,
    INT,
    WORD,
    Block,
    Buffer,
    Capacity,
    Carried,
    Function,
    If,
    Instruction,
    Length,
    Loop,
    Merge,
    Role,
    Space,
    Statement,
    Type,
    Value,
    constant,
)
from .op import OPS
from .site import Fault, TapeFull, tape_full
from .verifier import InvalidIR, verify

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[-+%\w.\']+|\S')
_OWN_EXCEPTIONS = {kind.__name__: kind for kind in (NablaError, NumericalError, TapeFull)}
_EXCEPTIONS = {**vars(builtins), **_OWN_EXCEPTIONS, "StoreFull": TapeFull}  # the last is its older name
Item = TypeVar("Item")


def parse(text: str) -> list[Function]:
    """The verified functions in `text`. Lines that start with `#` are comments."""
    parser = _Parser(text)
    found = []
    try:
        while parser.peek():
            found.append(parser.function())
            verify(found[-1])
    except RecursionError:
        raise parser.error("blocks are nested too deeply") from None
    except (KeyError, ValueError, OverflowError) as error:
        raise parser.error(f"unexpected {error}") from None
    return found


def fault_named(exception: str, text: str) -> Fault:
    """The fault of one of Python's or nablajit's exceptions. `text` is its message, or the capacity of a tape."""
    return tape_full(text) if _EXCEPTIONS[exception] is TapeFull else Fault(_EXCEPTIONS[exception], text)


class _Parser:
    def __init__(self, text: str) -> None:
        lines = enumerate(text.splitlines(), 1)
        self.tokens = [
            (token, number)
            for number, line in lines
            if not line.lstrip().startswith("#")
            for token in _TOKEN.findall(line)
        ]
        self.position = 0
        self.values: dict[str, Value] = {}

    def error(self, problem: str) -> InvalidIR:
        return InvalidIR(f"line {self.tokens[min(self.position, len(self.tokens)) - 1][1]}: {problem}")

    def peek(self) -> str:
        return self.tokens[self.position][0] if self.position < len(self.tokens) else ""

    def take(self, expected: str = "") -> str:
        token = self.peek()
        self.position += 1
        if not token or (expected and token != expected):
            raise self.error(f"expected {expected or 'more'!r}, found {token!r}")
        return token

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def several(self, item: Callable[[], Item]) -> list[Item]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def define(self, token: str, value: Value) -> Value:
        stem = token[1:].partition("'")[0]
        value.name = "" if stem.isdigit() else stem
        self.values[token] = value
        return value

    def declaration(self) -> Value:
        token = self.take()
        self.take(":")
        word = self.take()
        if word not in {space.value for space in Space}:
            self.accept("*")
            kind = Length if self.accept("length") else Capacity if self.accept("capacity") else Value
            return self.define(token, kind(Type(word)))
        type = Type(self.take())
        self.take("[")
        length = self.operand()
        width = int(self.take()) if self.accept("*") else 1
        self.take("]")
        self.accept("*")
        role = next((each for each in Role if self.accept(each.value)), Role.PLAIN)
        return self.define(token, Buffer(type, "", Space(word), length, width, role))

    def operand(self) -> Value:
        token = self.take()
        if token.startswith("%"):
            return self.values[token]
        if token in ("true", "false"):
            return constant(token == "true", BOOL)
        if re.fullmatch(r"-?\d+u?", token):
            return constant(token.rstrip("u"), WORD if token.endswith("u") else INT)
        single = token.endswith("f") and token.lstrip("-") != "inf"
        return constant(float(token[:-1]), F32) if single else constant(token, F64)

    def function(self) -> Function:
        self.values = {}
        self.take("function")
        name = self.take()
        self.take("(")
        parameters = [] if self.peek() == ")" else self.several(self.declaration)
        self.take(")")
        return Function(name, parameters, self.block()[0])

    def block(self) -> tuple[Block, list[Value]]:
        self.take("{")
        block = []
        while self.peek() not in ("}", "yield"):
            results = self.several(self.declaration) if self.peek().startswith("%") else []
            if results:
                self.take("=")
            block.append(self.statement(results))
            for result in results:
                result.definition = block[-1]
        yielded = self.several(self.operand) if self.accept("yield") else []
        self.take("}")
        return block, yielded

    def statement(self, results: list[Value]) -> Statement:
        word = self.take()
        if word == "loop":
            return self.loop(results)
        if word == "if":
            condition = self.operand()
            then, first = self.block()
            otherwise, second = self.block() if self.accept("else") else ([], [])
            return If(condition, then, otherwise, [Merge(*ends) for ends in zip(results, first, second, strict=True)])
        op = OPS[word]
        operands = () if op.signature.startswith(">") else tuple(self.several(self.operand))
        fault = fault_named(self.take(), json.loads(self.take())) if word == "check" else None
        return Instruction(op, operands, results[0] if results else None, None, fault, self.accept("continuous"))

    def loop(self, results: list[Value]) -> Loop:
        index = self.define(self.take(), Value(INT))
        self.take("<")
        loop = Loop(
            self.operand(), index, descending=self.accept("descending"), checkpointed=self.accept("checkpointed")
        )
        index.definition = loop

        def start() -> tuple[Value, Value]:
            token = self.take()
            self.take("=")
            initial = self.operand()
            return self.define(token, Value(initial.type, "", loop)), initial

        starts = []
        if self.accept("("):
            starts = self.several(start)
            self.take(")")
        loop.body, following = self.block()
        loop.carried = [Carried(*pair, *ends) for pair, *ends in zip(starts, following, results, strict=True)]
        if self.accept("while"):
            loop.proceed = self.operand()
        return loop
