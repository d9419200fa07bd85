"""Reads a dataclass's constructor, to tell which of its fields that may work out from others."""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from types import CellType, FunctionType
from typing import NamedTuple

from .source import FunctionNode, NoSource, find_source
from .structure import field_names, is_named_tuple, remembered

_FILLERS = ("append", "extend", "insert", "update", "setdefault", "fill")  # methods that change a field in place


class Derivation(NamedTuple):
    fields: tuple[str, ...]  # those that may be derived, in the order in which they are assigned
    mentioned: frozenset[str]  # every field that the constructor names


def has_generated_init(cls: type) -> bool:
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    return bool(code and code.co_filename.startswith("<string>"))


@remembered
def derivation_of(cls: type) -> Derivation:
    if is_named_tuple(cls):  # whose own `__new__` may take only some fields
        given = inspect.signature(cls).parameters
        is_open = any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in given.values())
        return Derivation(
            tuple(each for each in field_names(cls) or () if each not in given and not is_open), frozenset()
        )
    if not dataclasses.is_dataclass(cls):
        return Derivation((), frozenset())
    fields = {each.name: each for each in dataclasses.fields(cls)}
    derived: list[str] = []
    mentioned: set[str] = set()
    for function in _constructing_methods(cls):
        for node in ast.walk(function):
            mentioned |= fields.keys() & [getattr(node, part, None) for part in ("attr", "id", "value", "arg")]
        if any(map(_sets_any_field, ast.walk(function))):
            texts = [getattr(node, part, None) for node in ast.walk(function) for part in ("value", "arg")]
            derived += [name for name, each in fields.items() if name in texts and _has_default(each)]
        assignments = sorted(_assignments(function), key=lambda each: each[1].lineno)
        derived += [name for name, value in assignments if name in fields and _reads_others(function, name, value)]
    derived += [name for name, each in fields.items() if not each.init and not _has_default(each)]
    return Derivation(tuple(dict.fromkeys(derived)), frozenset({*mentioned, *derived}))


def _has_default(field: dataclasses.Field[object]) -> bool:
    return not field.default is field.default_factory is dataclasses.MISSING


def _constructing_methods(cls: type) -> Iterator[FunctionNode]:
    """The constructor, the methods that it names, and the functions to which those hand the record."""
    names = ["__post_init__"] if has_generated_init(cls) else ["__init__", "__post_init__"]
    functions = [each for name in names for each in _methods_named(cls, name)]
    for function in functions:  # which grow as they name others
        with suppress(NoSource):
            node = find_source(function).node
            named = [each for name in function.__code__.co_names for each in _methods_named(cls, name)]
            named += _helpers_given(function, node)
            functions += [each for each in dict.fromkeys(named) if each not in functions]
            yield node


def _methods_named(cls: type, name: str) -> list[FunctionType]:
    members = (vars(each).get(name) for each in cls.__mro__)
    functions = (getattr(each, "fget", getattr(each, "__func__", each)) for each in members)
    return [each for each in functions if isinstance(each, FunctionType)]


def _helpers_given(function: FunctionType, node: FunctionNode) -> Iterator[FunctionType]:
    """The functions that a function calls by name with its own first argument."""
    record = function.__code__.co_varnames[: min(function.__code__.co_argcount, 1)]
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells if cell != CellType()}
    for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
        given = [*call.args, *(each.value for each in call.keywords)]
        if any(isinstance(each, ast.Name) and each.id in record for each in given):
            first, *rest = ast.unparse(call.func).split(".")
            helper = reduce(lambda owner, name: inspect.getattr_static(owner, name, None), rest, scope.get(first))
            if isinstance(helper, FunctionType):
                yield helper


def _sets_any_field(node: ast.AST) -> bool:
    """Whether it can set a field whose name is worked out."""
    if isinstance(node, ast.Call) and _is_setattr(node):
        return len(node.args) > 1 and not isinstance(node.args[-2], ast.Constant) and not _converts_in_place(node)
    return getattr(node, "attr", None) == "__dict__" or getattr(node, "id", None) == "vars"


def _is_setattr(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith(("setattr", "__setattr__"))


def _converts_in_place(call: ast.Call) -> bool:
    """As `setattr(self, name, float(getattr(self, name)))` does."""
    return f", {ast.unparse(call.args[-2])})" in ast.unparse(call.args[-1])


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
        elif isinstance(node, ast.Call) and _is_setattr(node):
            match node.args[-2:]:
                case [ast.Constant(str(name)), value]:
                    yield name, value
        else:
            match node:
                case ast.Call(ast.Attribute(ast.Attribute(attr=name), method)) if method in _FILLERS:
                    yield name, node


def _reads_others(function: FunctionNode, name: str, value: ast.expr) -> bool:
    """Whether a field's new value is more than a conversion of what was given for it."""
    own = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    own |= {each.id for each in ast.walk(function) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    itself = {each.value for each in ast.walk(value) if isinstance(each, ast.Attribute) and each.attr == name}
    return any(
        isinstance(each, ast.Name) and each.id in own - {name} and each not in itself for each in ast.walk(value)
    )
