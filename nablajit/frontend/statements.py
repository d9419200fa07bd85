"""Executes the statements of a payoff. `return`, `break` and `continue` become flags here, and nowhere else."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable
from functools import partial, singledispatch
from typing import Any

from ..ir.nodes import Value
from . import (
    assignment,
    attributes,
    calls,
    control,
    expressions,
    iteration,
    operators,
    patterns,
    scopes,
)
from .builtins import settings
from .inputs import outside, variants
from .one_path import notes
from .trace import PlainUse, fail, refuse, require, trace
from .values import lists
from .values.objects import Frame, Known, List, Marker, Size
from .values.scalars import either

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.TryStar: ("`except*`", "Test the condition with `if`."),
    ast.ClassDef: ("A class definition", "Define the class outside the payoff."),
}


def run_block(block: list[ast.stmt], frame: Frame) -> None:
    current = trace()
    for position, statement in enumerate(block):
        expressions.at(statement, frame)
        current.tick()
        if current.statement_runner:
            current.statement_runner(statement, frame, partial(execute, statement, frame))
        else:
            execute(statement, frame)
        returned = current.state[frame.returned]
        skipping = bool(frame.loops) and current.state[frame.loops[-1][1]]
        if returned is True or skipping is True:
            return
        rest = block[position + 1 :]
        if name := _names_either(statement, frame):

            def go_on(record: Any) -> None:
                scopes.write(frame, name, record)
                run_block(rest, frame)

            variants.for_each_variant(scopes.read(frame, name), go_on)
            return
        if rest and (returned is not False or skipping is not False):

            def leave() -> None:
                if skipping is False:
                    control.assign(frame.returned, True)

            _branch(either(returned, skipping), leave, lambda: _resume(rest, frame), frame)
            return


def _branch(flag: bool | Value, then: control.Action, otherwise: control.Action, frame: Frame) -> None:
    """Where both arms return, the function cannot go on to end with None."""
    have_returned = []

    def run(arm: control.Action) -> None:
        arm()
        have_returned.append(trace().state[frame.returned] is True)

    control.branch(flag, partial(run, then), partial(run, otherwise))
    if all(have_returned):
        control.assign(frame.returned, True)


def _names_either(statement: ast.stmt, frame: Frame) -> str | None:
    """The name to which a statement has given a record of some variant, if it has."""
    match statement:
        case ast.Assign([ast.Name(name)]) if trace().record_lists and (cell := scopes.find(frame, name)):
            return name if variants.holds_either(trace().state[cell]) else None
    return None


def _resume(block: list[ast.stmt], frame: Frame) -> None:
    """Run a block on paths that have not returned, nor left their loop's trip."""
    trace().state |= dict.fromkeys((frame.returned, *(frame.loops[-1] if frame.loops else ())), False)
    control.assign(frame.result, Marker.IRRELEVANT)
    run_block(block, frame)


@singledispatch
def execute(node: ast.stmt, frame: Frame) -> None:
    what, advice = _UNSUPPORTED.get(type(node), ("This statement", ""))
    refuse(f"{what} cannot be used in a payoff", advice)


@execute.register
def _nothing(node: ast.Pass | ast.Nonlocal, frame: Frame) -> None:
    pass


@execute.register
def _global(node: ast.Global, frame: Frame) -> None:
    """It changes nothing for a name that is only read."""
    if any(scopes.find(frame, name) for name in node.names):
        refuse("`global` cannot be used in a payoff", "Globals are constants: return the value instead.")


@execute.register
def _expression(node: ast.Expr, frame: Frame) -> None:
    expressions.evaluate(node.value, frame)


@execute.register
def _assign(node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
    if node.value:
        thing = expressions.evaluate(node.value, frame)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assignment.assign(target, thing, frame)


@execute.register
def _update(node: ast.AugAssign, frame: Frame) -> None:
    read, write = assignment.accessors(node.target, frame)
    old = operators.present(read())
    other = expressions.value(node.value, frame)
    expressions.at(node, frame)
    name = expressions.BINARY[type(node.op)]
    if not frame.borrowed_site:
        notes.note_arithmetic(name, old, other)
    write(operators.in_place(name, old, other))


@execute.register
def _if(node: ast.If, frame: Frame) -> None:
    flag = expressions.condition(node.test, frame)
    _branch(flag, lambda: run_block(node.body, frame), lambda: run_block(node.orelse, frame), frame)


@execute.register
def _match(node: ast.Match, frame: Frame) -> None:
    subject = expressions.evaluate(node.subject, frame)

    def choose_among(cases: list[ast.match_case]) -> None:
        if cases:
            flag = patterns.selects(cases[0], subject, frame)
            _branch(flag, lambda: run_block(cases[0].body, frame), lambda: choose_among(cases[1:]), frame)

    choose_among(node.cases)


@execute.register
def _with(node: ast.With, frame: Frame) -> None:
    for item in node.items:
        given = settings.entered(expressions.value(item.context_expr, frame))
        if item.optional_vars:
            assignment.assign(item.optional_vars, given, frame)
    run_block(node.body, frame)


@execute.register
def _try(node: ast.Try, frame: Frame) -> None:
    """If every handler raises again, only the body can lead to a number."""
    leaving = (ast.Return, ast.Break, ast.Continue)
    recovers = any(
        not isinstance(handler.body[-1], ast.Raise) or any(isinstance(each, leaving) for each in ast.walk(handler))
        for handler in node.handlers
    )
    if recovers or node.finalbody:
        refuse("`try` cannot recover from an error in a payoff, nor have a `finally`", "Test the condition with `if`.")
    run_block([*node.body, *node.orelse], frame)


@execute.register
def _delete(node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            scopes.write(frame, target.id, Marker.UNBOUND)
            continue
        owner = expressions.value(target.value, frame) if isinstance(target, ast.Subscript) else None
        if not isinstance(target, ast.Subscript) or not isinstance(owner, List) or isinstance(target.slice, ast.Slice):
            refuse("`del` takes a name, or one item of a list, in a payoff", "Make a new list or dict without it.")
        lists.pop(owner, expressions.value(target.slice, frame))


def _run_loop(node: ast.For | ast.While, frame: Frame, drive: Callable[[control.Action, control.Stop], None]) -> None:
    """Trace a loop statement. `drive` gets a function that runs the body once, and one that says whether to stop."""
    current = trace()
    broke, skipping = current.cell(False), current.cell(False)

    def body() -> None:
        frame.loops.append((broke, skipping))
        try:
            _resume(node.body, frame)
        finally:
            frame.loops.pop()
        control.assign(skipping, False)

    def stop() -> bool | Value:
        return either(current.state[broke], current.state[frame.returned])

    drive(body, stop)
    if node.orelse:
        control.branch(stop(), tuple, lambda: _resume(node.orelse, frame))


@execute.register
def _for(node: ast.For, frame: Frame) -> None:
    things = expressions.value(node.iter, frame)

    def drive(body: control.Action, stop: control.Stop) -> None:
        def trip(item: Any) -> None:
            assignment.assign(node.target, item, frame)
            body()

        expressions.at(node.iter, frame)
        if not frame.borrowed_site:
            trace().note_plain_use(things, PlainUse.LOOP)
        iteration.iterate(things, trip, stop)

    _run_loop(node, frame, drive)


@execute.register
def _while(node: ast.While, frame: Frame) -> None:
    ended = trace().cell(False)

    def drive(body: control.Action, stop: control.Stop) -> None:
        def trip(_: Size) -> None:
            control.assign(ended, False)
            control.branch(expressions.condition(node.test, frame), body, lambda: control.assign(ended, True))

        expressions.at(node, frame)
        control.repeat(None, trip, lambda: either(trace().state[ended], stop()))

    _run_loop(node, frame, drive)


@execute.register
def _leave_trip(node: ast.Break | ast.Continue, frame: Frame) -> None:
    broke, skipping = frame.loops[-1]
    trace().state |= {broke: isinstance(node, ast.Break), skipping: True}


@execute.register
def _return(node: ast.Return, frame: Frame) -> None:
    result = node.value and expressions.evaluate(node.value, frame)
    frame.return_site = frame.site(node) if node.value else frame.return_site
    trace().state |= {frame.result: result, frame.returned: True}


def _message(node: ast.expr | None) -> str:
    """A literal's text. A replay of the path will give any other message its values."""
    return "" if node is None else str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


@execute.register
def _raise(node: ast.Raise, frame: Frame) -> None:
    raised, arguments = (node.exc.func, node.exc.args) if isinstance(node.exc, ast.Call) else (node.exc, [])
    kind = raised and expressions.value(raised, frame)
    expressions.at(node, frame)
    if not (isinstance(kind, Known) and isinstance(kind.read.target, type) and issubclass(kind.read.target, Exception)):
        refuse("`raise` needs an exception class here", 'Write raise ValueError("...").')
    fail(kind.read.target, _message(arguments[0] if arguments else None))


@execute.register
def _assert(node: ast.Assert, frame: Frame) -> None:
    if __debug__:
        require(expressions.condition(node.test, frame), AssertionError, _message(node.msg))


@execute.register
def _define(node: ast.FunctionDef, frame: Frame) -> None:
    decorators = [expressions.value(decorator, frame) for decorator in node.decorator_list]
    function = calls.make_closure(node, frame)
    for decorator in reversed(decorators):
        function = calls.call(decorator, (function,), {})
    scopes.write(frame, node.name, function)


def _import_module(_: object, name: str) -> object:
    return importlib.import_module(name)


@execute.register
def _import(node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    def module(name: str) -> Any:
        try:
            return outside.wrap(trace().reads.step(frame.owner, _import_module, name, name))
        except (ImportError, TypeError) as error:
            refuse(f"This import fails: {error}", "Import it at the top of the module.")

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            thing = attributes.get(module("." * node.level + (node.module or "")), alias.name)
        else:
            thing = module(alias.name) if alias.asname else module(alias.name) and module(alias.name.partition(".")[0])
        scopes.write(frame, (alias.asname or alias.name).partition(".")[0], thing)
