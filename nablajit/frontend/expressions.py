"""Evaluates the expressions of a payoff."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import singledispatch
from typing import Any

from ..ir.nodes import Value
from . import assignment, attributes, calls, control, dispatch, indexing, iteration, operators, scopes
from .builtins.labels.axes import note_use
from .one_path import notes
from .trace import PlainUse, fail, refuse, trace
from .values import demands, lists
from .values.objects import Frame, Generator, Record, is_scalar
from .values.scalars import negation

BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
BINARY |= {ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"}
BINARY |= {ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_UNSUPPORTED = {
    ast.Yield: "`yield`",
    ast.YieldFrom: "`yield`",
    ast.Await: "`await`",
    ast.SetComp: "A set comprehension",
}


def at(node: ast.expr | ast.stmt, frame: Frame) -> None:
    """Attribute what is traced next to this node."""
    current = trace()
    current.site = frame.site(node)
    current.place = node
    current.owner = frame.owner
    current.spend()


def value(node: ast.expr, frame: Frame) -> Any:
    """Evaluate something that must not be None."""
    return operators.present(evaluate(node, frame))


def condition(node: ast.expr, frame: Frame) -> bool | Value:
    if isinstance(node, ast.BoolOp):  # only its truth matters, so its operands need not be of one kind
        return _short_circuit(node.values, node, frame, condition)  # type: ignore[no-any-return]
    thing = evaluate(node, frame)
    at(node, frame)
    return operators.truth(thing)


@singledispatch
def evaluate(node: ast.expr, frame: Frame) -> Any:
    at(node, frame)
    refuse(f"{_UNSUPPORTED.get(type(node), 'This expression')} cannot be used in a payoff", "Build a list instead.")


@evaluate.register
def _constant(node: ast.Constant, frame: Frame) -> Any:
    if isinstance(node.value, complex | bytes):
        at(node, frame)
        refuse(f"{type(node.value).__name__} values cannot be used in a payoff", "Use real numbers.")
    return node.value


@evaluate.register
def _name(node: ast.Name, frame: Frame) -> Any:
    at(node, frame)
    return scopes.read(frame, node.id)


@evaluate.register
def _named(node: ast.NamedExpr, frame: Frame) -> Any:
    thing = evaluate(node.value, frame)
    assignment.assign(node.target, thing, frame)
    return thing


@evaluate.register
def _binary(node: ast.BinOp, frame: Frame) -> Any:
    chain = [node]  # a long sum nests to the left, and must not exhaust Python's stack
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = value(chain[-1].left, frame)
    for step in reversed(chain):
        right = value(step.right, frame)
        at(step, frame)
        name, left = BINARY[type(step.op)], result
        result = dispatch.binary(name, left, right)
        if not frame.borrowed_site:
            notes.note_arithmetic(name, left, right, result)
    return result


@evaluate.register
def _unary(node: ast.UnaryOp, frame: Frame) -> Any:
    if isinstance(node.op, ast.Not):
        return negation(condition(node.operand, frame))
    operand = value(node.operand, frame)
    at(node, frame)
    return dispatch.unary(_UNARY[type(node.op)], operand)


def _short_circuit(operands: list[ast.expr], node: ast.BoolOp, frame: Frame, read: Callable[..., Any]) -> Any:
    first = read(operands[0], frame)
    if len(operands) == 1:
        return first
    at(operands[0], frame)
    flag = operators.truth(first)
    is_or = isinstance(node.op, ast.Or)

    def rest() -> Any:
        return _short_circuit(operands[1:], node, frame, read)

    def stop() -> Any:
        return is_or if first is flag else operators.present(first) if is_or else first

    return scopes.usable(control.choose(flag, *((stop, rest) if is_or else (rest, stop))), "This expression")


@evaluate.register
def _boolean(node: ast.BoolOp, frame: Frame) -> Any:
    return _short_circuit(node.values, node, frame, evaluate)


@evaluate.register
def _conditional(node: ast.IfExp, frame: Frame) -> Any:
    flag = condition(node.test, frame)
    chosen = control.choose(flag, lambda: evaluate(node.body, frame), lambda: evaluate(node.orelse, frame))
    at(node, frame)
    return scopes.usable(chosen, "This expression")


@evaluate.register
def _compare(node: ast.Compare, frame: Frame) -> Any:
    def chain(left: Any, position: int) -> Any:
        operator = node.ops[position]
        right = evaluate(node.comparators[position], frame)
        at(node, frame)
        if isinstance(operator, ast.Is | ast.IsNot):
            result = operators.is_same_object(left, right)
        elif isinstance(operator, ast.In | ast.NotIn):
            result = dispatch.contains(operators.present(right), left)
        else:
            result = dispatch.binary(_COMPARISONS[type(operator)], left, right)
        result = negation(result) if isinstance(operator, ast.IsNot | ast.NotIn) else result
        if position + 1 == len(node.ops):
            return result
        return control.choose(operators.truth(result), lambda: chain(right, position + 1), bool)

    return chain(evaluate(node.left, frame), 0)


@evaluate.register
def _attribute(node: ast.Attribute, frame: Frame) -> Any:
    owner = value(node.value, frame)
    at(node, frame)
    return scopes.usable(attributes.get(owner, node.attr), "This field")


@evaluate.register
def _subscript(node: ast.Subscript, frame: Frame) -> Any:
    owner, index = value(node.value, frame), value(node.slice, frame)
    at(node, frame)
    if is_scalar(index) and not frame.borrowed_site:
        note_use(owner, PlainUse.INDEX)
    return scopes.usable(dispatch.get_item(owner, index), "This item")


@evaluate.register
def _slice(node: ast.Slice, frame: Frame) -> Any:
    return slice(*(None if end is None else value(end, frame) for end in (node.lower, node.upper, node.step)))


def _items(nodes: list[ast.expr], frame: Frame) -> tuple[Any, ...]:
    items: list[Any] = []
    for node in nodes:
        items += lists.items_of(value(node.value, frame)) if isinstance(node, ast.Starred) else [evaluate(node, frame)]
    trace().spend(len(items) / 8)
    return tuple(items)


@evaluate.register
def _tuple(node: ast.Tuple | ast.Set, frame: Frame) -> Any:
    items = _items(node.elts, frame)
    if isinstance(node, ast.Tuple):
        return items
    return (
        Record(None, dict.fromkeys(map(indexing.dict_key, items)))
        if _is_membership(node, frame)
        else _no_sets(node, frame)
    )


def _is_membership(node: ast.Set, frame: Frame) -> bool:
    comparisons = (each for each in ast.walk(frame.source.node) if isinstance(each, ast.Compare))
    return any(node is each.comparators[0] and isinstance(each.ops[0], ast.In | ast.NotIn) for each in comparisons)


def _no_sets(node: ast.Set, frame: Frame) -> None:
    at(node, frame)
    refuse("A set can be used in a payoff only after `in`", "Use a tuple.")


@evaluate.register
def _list(node: ast.List, frame: Frame) -> Any:
    items = _items(node.elts, frame)
    at(node, frame)
    return lists.make_list(items)


@evaluate.register
def _dict(node: ast.Dict, frame: Frame) -> Any:
    fields: dict[Any, Any] = {}
    for key, item in zip(node.keys, node.values):
        if key is None:
            fields.update(calls.keywords_of(value(item, frame)))
        else:
            name = indexing.dict_key(value(key, frame))
            fields[name] = evaluate(item, frame)
    at(node, frame)
    return lists.make_box(Record(None, fields))


@evaluate.register
def _text(node: ast.JoinedStr, frame: Frame) -> Any:
    return operators.joined_text([evaluate(part, frame) for part in node.values])


@evaluate.register
def _formatted(node: ast.FormattedValue, frame: Frame) -> Any:
    thing = dispatch.plain_text(value(node.value, frame))
    if not isinstance(thing, str) and not is_scalar(thing):
        refuse("Only strings and numbers can be formatted in a payoff")
    thing = demands.known(thing, "A number in a string")
    thing = thing if node.conversion < 0 else {"s": str, "r": repr, "a": ascii}[chr(node.conversion)](thing)
    specification = evaluate(node.format_spec, frame) if node.format_spec else ""
    if re.search(r"\d{5}", specification):
        refuse("A formatted number can have 9,999 characters")
    try:
        return format(thing, specification)
    except ValueError as error:
        fail(ValueError, str(error))


@evaluate.register
def _lambda(node: ast.Lambda, frame: Frame) -> Any:
    return calls.make_closure(node, frame)


@evaluate.register
def _call(node: ast.Call, frame: Frame) -> Any:
    function = value(node.func, frame)
    if calls.is_debugging_aid(function):
        at(node, frame)
        return calls.skip_debugging_aid(function, node, frame)
    arguments = _items(node.args, frame)
    keywords = dict[str, Any]()
    for keyword in node.keywords:
        thing = evaluate(keyword.value, frame)
        keywords.update({keyword.arg: thing} if keyword.arg else calls.keywords_of(thing))
    at(node, frame)
    result = dispatch.call(function, arguments, keywords)
    if not frame.borrowed_site:
        notes.note_call(function, arguments, keywords, result)
    return result


def _generator(clauses: list[ast.comprehension], element: ast.expr, node: ast.expr, frame: Frame) -> Generator:
    outermost = value(clauses[0].iter, frame)  # Python evaluates this one at once
    at(node, frame)

    def produce(action: Callable[[Any], object], stop: control.Stop) -> None:
        inner = scopes.comprehension_frame(clauses, frame)

        def run_clause(position: int) -> None:
            if position == len(clauses):
                item = evaluate(element, inner)
                at(node, frame)
                action(item)
                return
            clause = clauses[position]

            def keep(tests: list[ast.expr]) -> None:
                control.branch(condition(tests[0], inner), lambda: keep(tests[1:])) if tests else run_clause(
                    position + 1
                )

            def trip(item: Any) -> None:
                assignment.assign(clause.target, item, inner)
                keep(clause.ifs)

            things = value(clause.iter, inner) if position else outermost
            at(clause.iter, frame)
            if not frame.borrowed_site:
                note_use(things, PlainUse.LOOP)
            iteration.iterate(things, trip, stop)

        run_clause(0)
        scopes.close(inner)

    return Generator(produce, trace().tick(), (outermost,))


@evaluate.register
def _generator_expression(node: ast.GeneratorExp, frame: Frame) -> Any:
    scopes.capture(frame)
    return _generator(node.generators, node.elt, node, frame)


@evaluate.register
def _list_comprehension(node: ast.ListComp, frame: Frame) -> Any:
    return lists.collect(_generator(node.generators, node.elt, node, frame))


@evaluate.register
def _dict_comprehension(node: ast.DictComp, frame: Frame) -> Any:
    pairs = _generator(node.generators, ast.Tuple([node.key, node.value], ast.Load()), node, frame)
    return lists.make_box(Record(None, {indexing.dict_key(key): item for key, item in lists.items_of(pairs)}))
