"""Calls: Python functions are inlined, intrinsics are built, and classes make records."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import EnumMeta
from functools import lru_cache
from inspect import Parameter
from types import FunctionType
from typing import Any

from ..ir.site import describe
from . import attributes, construction, expressions, operators, overrides, recursion, scopes, statements
from .builtins import evaluation, library, registry, reporting
from .inputs import outside
from .inputs.annotations import signature_of
from .inputs.classes import is_record_class
from .inputs.reads import Read
from .inputs.source import FunctionNode, NoSource, Source, find_source
from .inputs.structure import is_fixed
from .trace import LimitError, fail, refuse, trace
from .values import demands, lists
from .values.objects import Box, Closure, Frame, Intrinsic, Known, Partial, Record, describe_kind, is_scalar

DEEPEST_CALL = 40
_CONTINUOUS = (library.interpolation_cell,)  # their comparisons add no jump
_TRUSTED = (library.count_below, library.interpolate, library.interpolate_table)  # their callers make the checks
_INSTEAD = {
    "scipy.stats._qmc": 'Draw ordinary random numbers, and give sampler="sobol" to the call. ',
    "pandas": "Along a path, use arrays or a dict of them. ",
    "collections": "Along a path, use a list or a dict. ",
    "itertools": "Along a path, write the loop. ",
    "statistics": "Along a path, use scipy.stats.norm. ",
}
_OPTIONS = "Inside a payoff, another payoff gives one path's value, and takes no options."


def call(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if isinstance(function, Partial):
        return call(function.function, (*function.arguments, *arguments), {**function.keywords, **keywords})
    if isinstance(function, Intrinsic):
        return _call_intrinsic(function, arguments, keywords)
    if isinstance(function, Closure):
        frame = function.frame
        source = replace(frame.source, node=function.node)
        bound = _bind(function.node, arguments, keywords, lambda: function.defaults, lambda: function.keyword_defaults)
        return inline(source, frame.owner, frame, bound)
    if isinstance(function, Known) and isinstance(function.read.target, FunctionType):
        return _call_outside(function, arguments, keywords)
    if isinstance(function, Known) and isinstance(cls := function.read.target, type) and is_record_class(cls):
        return construction.construct(function, arguments, keywords)
    if isinstance(function, Known) and isinstance(cls, EnumMeta) and len(arguments) == 1 and not keywords:
        return _member(cls, demands.known(arguments[0], "The value of an enum"))
    if isinstance(function, Record | Box) and lists.record_of(function).cls:
        return call(attributes.get(function, "__call__"), arguments, keywords)
    if isinstance(function, Known) and (own := registry.find(type(function.read.target).__call__)):
        return _call_intrinsic(own, (function, *arguments), keywords)
    if function is None:
        fail(TypeError, "'NoneType' object is not callable")
    refuse(f"{describe_kind(function)} cannot be called in a payoff", _advice_on(function))


def _member(cls: EnumMeta, value: Any) -> Any:
    if not (is_fixed(value) or is_scalar(value)):
        refuse(f"An enum's member cannot be found by {describe_kind(value)}", "Name the member.")
    try:
        return cls(value)
    except ValueError as error:
        fail(ValueError, str(error))


def _advice_on(function: Any) -> str:
    if not isinstance(function, Known):
        return ""
    module = str(getattr(function.read.target, "__module__", ""))
    own = next((advice for start, advice in _INSTEAD.items() if module.startswith(start)), "")
    return f"{own}If it needs only the inputs, call it behind nabla.host."


@lru_cache(maxsize=512)
def _signature(build: Callable[..., Any]) -> inspect.Signature:
    return signature_of(build)


def _call_intrinsic(function: Intrinsic, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    signature = _signature(function.build)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        if (result := evaluation.on_constants(function, arguments, keywords)) is not None:
            return result
        accepted = ", ".join(
            name + "=" * (each.kind is each.KEYWORD_ONLY) for name, each in signature.parameters.items()
        )
        refuse(f"{function.name}() cannot be called like this in a payoff: {error}", f"Here it takes ({accepted}).")
    return function.build(
        *map(operators.present, arguments), **{name: operators.present(each) for name, each in keywords.items()}
    )


def is_debugging_aid(function: Any) -> bool:
    return reporting.is_report(function) or (isinstance(function, Intrinsic) and function.target is builtins.breakpoint)


def skip_debugging_aid(function: Any, node: ast.Call, frame: Frame) -> Any:
    if reporting.is_report(function):
        return reporting.leave_out(function, node, frame)
    if not trace().replaying:
        refuse(
            f"{function.name}() cannot be used in a compiled payoff",
            "Call .replay(..., path=0), which runs plain Python.",
        )
    return None


def source_of(function: FunctionType) -> Source:
    try:
        return find_source(function)
    except NoSource as missing:
        refuse(*missing.args)


def _call_outside(function: Known, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    read = function.read
    source = source_of(read.target)

    def keyword_defaults() -> Mapping[str, Any]:
        record = outside.wrap(outside.read_constant(read, "__kwdefaults__"))
        return record.fields if record else {}

    def defaults() -> Sequence[Any]:
        return outside.wrap(outside.read_constant(read, "__defaults__")) or ()

    bound = _bind(source.node, arguments, keywords, defaults, keyword_defaults, _OPTIONS if function.is_payoff else "")
    draws = trace().draws
    with (
        trace().deciding_continuously(read.target in _CONTINUOUS),
        trace().trusting(read.target in _TRUSTED),
        recursion.unless_circular(read.target, bound.values()),
    ):
        result = inline(source, read, None, bound)
    if function.is_cached:
        overrides.note_cached(result, draws)
    return result


def call_library(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Inline one of nablajit's own routines."""
    return _call_outside(Known(fixed_read(function)), arguments, keywords)


def library_record(cls: type, **fields: Any) -> Record:
    """A record of one of nablajit's own classes, whose methods stand in for those of a library's class."""
    return Record(Known(fixed_read(cls)), fields)


def fixed_read(target: object) -> Read:
    """A read of something that the trace already holds, from which others can follow."""
    return trace().reads.step(trace().reads.function, _itself, target, getattr(target, "__name__", ""))


def _itself(_: object, target: object) -> object:
    return target


@lru_cache(maxsize=1024)
def _node_signature(node: FunctionNode) -> inspect.Signature:
    given = node.args
    positional = [(each, Parameter.POSITIONAL_ONLY) for each in given.posonlyargs]
    listed: list[tuple[ast.arg | None, Any]] = [
        *positional,
        *((each, Parameter.POSITIONAL_OR_KEYWORD) for each in given.args),
    ]
    optional = {each for each, _ in listed[len(listed) - len(given.defaults) :]}
    optional |= {each for each, default in zip(given.kwonlyargs, given.kw_defaults) if default}
    listed += [(given.vararg, Parameter.VAR_POSITIONAL), *((each, Parameter.KEYWORD_ONLY) for each in given.kwonlyargs)]
    listed.append((given.kwarg, Parameter.VAR_KEYWORD))
    return inspect.Signature(
        [
            Parameter(each.arg, kind, default=None if each in optional else Parameter.empty)
            for each, kind in listed
            if each
        ]
    )


def _bind(
    node: FunctionNode,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    defaults: Callable[[], Sequence[Any]],
    keyword_defaults: Callable[[], Mapping[str, Any]],
    advice: str = "",
) -> dict[str, Any]:
    signature = _node_signature(node)
    try:
        bound = dict(signature.bind(*arguments, **keywords).arguments)
    except TypeError as error:
        refuse(f"{getattr(node, 'name', 'lambda')}() cannot be called like this: {error}", advice)
    positional = len(node.args.posonlyargs) + len(node.args.args)
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind is Parameter.VAR_KEYWORD:
            bound[name] = lists.make_box(Record(None, bound.get(name, {})))
        elif name not in bound:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                bound[name] = ()
            else:
                bound[name] = defaults()[position - positional] if position < positional else keyword_defaults()[name]
    return bound


def inline(source: Source, owner: Read, parent: Frame | None, bound: Mapping[str, Any]) -> Any:
    current = trace()
    node = source.node
    site = current.site
    outer = (current.calls, current.place)
    if len(current.calls) >= DEEPEST_CALL:
        problem = f"Calls are nested more than {DEEPEST_CALL} deep"
        raise LimitError(
            describe(problem, site, "Every call is inlined, so write a deep or random recursion as a loop.")
        )
    current.spend(20)
    current.calls += (current.place,)
    frame = scopes.open_frame(getattr(node, "name", "<lambda>"), source, owner, parent, site, scopes.local_names(node))
    if site and (owner.target.__module__ or "").startswith("nablajit.frontend"):
        frame.borrowed_site = site
    else:
        current.sources.setdefault((source.file, node.lineno, node.col_offset), source)
    for name, thing in bound.items():
        scopes.write(frame, name, thing)
    if isinstance(node, ast.Lambda):
        result = expressions.evaluate(node.body, frame)
    else:
        end = ast.Return(None, lineno=node.lineno, col_offset=node.col_offset, end_lineno=0, end_col_offset=0)
        statements.run_block([*node.body, end], frame)
        result = current.state[frame.result]
    scopes.close(frame)
    current.calls, current.place = outer
    current.site = site or frame.return_site or frame.site(node)
    return scopes.usable(result, f"The result of {frame.name}()")


def make_closure(node: FunctionNode, frame: Frame) -> Closure:
    scopes.capture(frame)
    given = node.args
    defaults = tuple(expressions.evaluate(default, frame) for default in given.defaults)
    named = {
        each.arg: expressions.evaluate(default, frame)
        for each, default in zip(given.kwonlyargs, given.kw_defaults)
        if default
    }
    return Closure(node, frame, defaults, named)


def keywords_of(thing: Any) -> Mapping[Any, Any]:
    if not isinstance(thing, Record | Box) or lists.record_of(thing).cls:
        refuse(f"`**` needs a dict, and this is {describe_kind(thing)}")
    return lists.record_of(thing).fields
