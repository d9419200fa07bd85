"""Reads a dataclass's constructor, to tell which of its fields that may work out from others."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import NamedTuple

from .source import FunctionNode, NoSource, find_source
from .structure import remembered


class Derivation(NamedTuple):
    fields: tuple[str, ...]  # those that may be derived, in the order in which they are assigned
    mentioned: frozenset[str]  # every field that the constructor names


def has_generated_init(cls: type) -> bool:
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    return bool(code and code.co_filename.startswith("<string>"))


@remembered
def derivation_of(cls: type) -> Derivation:
    if not dataclasses.is_dataclass(cls):
        return Derivation((), frozenset())
    fields = {each.name: each for each in dataclasses.fields(cls)}
    derived: list[str] = []
    mentioned: set[str] = set()
    for function in _constructing_methods(cls):
        for node in ast.walk(function):
            mentioned |= fields.keys() & [getattr(node, part, None) for part in ("attr", "id", "value")]
        assignments = sorted(_assignments(function), key=lambda each: each[1].lineno)
        derived += [name for name, value in assignments if name in fields and _reads_others(function, name, value)]
    missing = dataclasses.MISSING
    derived += [
        name for name, each in fields.items() if not each.init and each.default is each.default_factory is missing
    ]
    return Derivation(tuple(dict.fromkeys(derived)), frozenset({*mentioned, *derived}))


def _constructing_methods(cls: type) -> Iterator[FunctionNode]:
    names = ["__post_init__"] if has_generated_init(cls) else ["__init__", "__post_init__"]
    for name in names:  # which grow as methods name others
        for member in (vars(each).get(name) for each in cls.__mro__):
            function = getattr(member, "fget", member)
            if isinstance(function, FunctionType):
                names += [each for each in function.__code__.co_names if each not in names]
                with suppress(NoSource):
                    yield find_source(function).node


def _assignments(function: FunctionNode) -> Iterator[tuple[str, ast.expr]]:
    """Each attribute that a method sets, with its new value."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                is_paired = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
                pairs = zip(target.elts, node.value.elts) if is_paired else [(target, node.value)]  # type: ignore[attr-defined]
                for part, value in pairs:
                    yield from ((each.attr, value) for each in ast.walk(part) if isinstance(each, ast.Attribute))
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("setattr", "__setattr__")):
            match node.args[-2:]:
                case [ast.Constant(str(name)), value]:
                    yield name, value


def _reads_others(function: FunctionNode, name: str, value: ast.expr) -> bool:
    """Whether a field's new value is more than a conversion of what was given for it."""
    own = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    own |= {each.id for each in ast.walk(function) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    itself = {each.value for each in ast.walk(value) if isinstance(each, ast.Attribute) and each.attr == name}
    return any(
        isinstance(each, ast.Name) and each.id in own - {name} and each not in itself for each in ast.walk(value)
    )
