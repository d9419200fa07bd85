"""Python's builtins and `math`, the op table's functions, and nablajit's draws, as a payoff sees them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ..ir import functions, ops
from ..ir.nodes import BOOL, F64, INT, INT_MAX, Value
from ..ir.op import OPS, Op
from . import arrays, attributes, calls, control, demands, indexing, intrinsics, iteration, lists, operators, scalars
from .objects import Array, Box, Generator, Iteration, List, Maybe, Record, Scalar, Size, describe_kind, is_scalar
from .registry import METHODS, register
from .scalars import least, minus, most, plus, times
from .structure import is_fixed
from .trace import fail, refuse, require, trace

_MISSING: Any = object()


def number(thing: Any) -> Scalar:
    if thing is None:
        fail(TypeError, "the value is None")
    if not is_scalar(thing):
        refuse(f"A number is needed here, and this is {describe_kind(thing)}", "For arrays, use NumPy's function.")
    return thing  # type: ignore[no-any-return]


def _from_python(result: Any) -> Any:
    if isinstance(result, Value):
        trace().python_values.add(result)
    return result


def from_numpy(result: Any) -> Any:
    if isinstance(result, Value):
        trace().numpy_values.add(result)
    return result


def _register_op(op: Op, spelling: object) -> None:
    def on_numbers(*operands: Any) -> Any:
        return _from_python(scalars.apply_real(op, *map(number, operands)))

    def on_arrays(*operands: Any) -> Any:
        return from_numpy(arrays.elementwise(partial(scalars.apply_real, op), *operands))

    apply = on_numbers if getattr(spelling, "__module__", None) == "math" else on_arrays
    register(spelling)((lambda x, /: apply(x)) if op.signature[1] == ">" else (lambda x, y, /: apply(x, y)))


for _op in list(OPS.values()):
    for _spelling in _op.spellings:
        _register_op(_op, _spelling)


# math


@register(math.log)
def _log(x: Any, base: Any = None, /) -> Scalar:
    logarithm = scalars.apply_real(functions.LOG, number(x))
    return _from_python(logarithm if base is None else scalars.binary("truediv", logarithm, _log(base)))  # type: ignore[no-any-return]


def is_nan(x: Scalar) -> Scalar:
    return x != x if not isinstance(x, Value) else ops.NE(x, x)


def is_infinite(x: Scalar) -> Scalar:
    return math.isinf(x) if not isinstance(x, Value) else ops.EQ(abs(scalars.to_value(x, F64)), math.inf)


@register(math.hypot)
def _hypot(*sides: Any) -> Any:
    return _from_python(reduce(partial(scalars.apply_real, functions.HYPOT), (0.0, *map(number, sides))))


register(math.fabs)(lambda x, /: _from_python(scalars.absolute(scalars.cast(number(x), F64))))
register(math.isnan)(lambda x, /: _from_python(is_nan(number(x))))
register(math.isinf)(lambda x, /: _from_python(is_infinite(number(x))))
register(math.floor)(lambda x, /: _from_python(scalars.to_integer(number(x), ops.FLOOR)))
register(math.ceil)(lambda x, /: _from_python(scalars.to_integer(number(x), functions.CEIL)))
register(math.trunc)(lambda x, /: _from_python(scalars.to_integer(number(x))))
register(math.degrees)(lambda x, /: scalars.binary("mul", number(x), 180 / math.pi))
register(math.radians)(lambda x, /: scalars.binary("mul", number(x), math.pi / 180))
register(math.prod)(lambda things, /, *, start=1: _accumulate("mul", things, start))
register(math.fsum)(lambda things, /: _accumulate("add", things, 0.0))


@register(math.isclose)
def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Scalar:
    x, y = (scalars.to_value(number(each), F64) for each in (a, b))
    allowed = ops.MAX(ops.MAX(abs(x), abs(y)) * _float(rel_tol), _float(abs_tol))
    return scalars.compare("eq", x, y) | (ops.FINITE(x - y) & (abs(x - y) <= allowed))


# Numbers


@register(float)
def _float(x: Any = 0.0, /) -> Scalar:
    if isinstance(x, str) and x.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        return float(x)
    return _from_python(ops.CONVERT(x, type=F64)) if isinstance(number(x), Value) else float(x)


@register(int)
def _int(x: Any = 0, /) -> Size:
    return _from_python(scalars.to_integer(number(x)))  # type: ignore[no-any-return]


@register(bool)
def _bool(x: Any = False, /) -> Any:
    flag = operators.truth(x)
    return _from_python(ops.CONVERT(flag, type=BOOL)) if isinstance(flag, Value) else flag


@register(round)
def _round(x: Any, ndigits: Any = None) -> Scalar:
    if ndigits is None:
        return scalars.to_integer(number(x), ops.RINT)
    return scalars.round_to_digits(number(x), demands.known(demands.integer(ndigits), "The number of digits"))


@register(abs)
def _abs(x: Any, /) -> Any:
    return arrays.elementwise(scalars.absolute, x) if isinstance(x, Array) else scalars.absolute(number(x))


register(pow)(lambda base, exp: operators.binary("pow", base, exp))
register(divmod)(lambda a, b, /: (operators.binary("floordiv", a, b), operators.binary("mod", a, b)))
register(str)(
    lambda thing, /: thing if isinstance(thing, str) else str(demands.known(number(thing), "A number in a string"))
)
register(print, breakpoint)(lambda *_, **__: refuse("print() and breakpoint() work only in .replay()"))


# Sequences


def _accumulate(name: str, things: Any, start: Any) -> Any:
    current = trace()
    total = current.cell(start, "total")

    def add(item: Any) -> None:
        control.assign(total, operators.binary(name, operators.present(current.state[total]), operators.present(item)))

    iteration.iterate(things, add)
    return current.state.pop(total)


def _extreme(op: Op, *things: Any, default: Any = _MISSING, key: Any = None) -> Any:
    current = trace()
    if key is None and len(things) > 1:
        return reduce(partial(scalars.extreme, op), map(number, things))
    best = current.cell(None, op.name)

    def consider(item: Any) -> None:
        score, held = (
            number(operators.present(item if key is None else calls.call(key, (item,), {}))),
            current.state[best],
        )

        def against(rival: Any) -> Any:
            if key is None:
                return (scalars.extreme(op, rival[0], score),)
            wins: Any = scalars.binary("lt" if op is ops.MIN else "gt", score, rival[0])
            return control.choose(wins, lambda: (score, item), lambda: rival)

        first = (score,) if key is None else (score, item)
        if isinstance(held, Maybe):
            control.assign(best, control.choose(held.present, lambda: against(held.value), lambda: first))
        else:
            control.assign(best, first if held is None else against(held))

    iteration.iterate(things[0] if len(things) == 1 else things, consider)
    found = current.state.pop(best)
    exists = found.present if isinstance(found, Maybe) else found is not None
    found = found.value if isinstance(found, Maybe) else found
    if default is not _MISSING:
        return control.choose(exists, lambda: found[-1], lambda: default)
    require(exists, ValueError, f"{op.name}() of an empty sequence")
    return found[-1]


def _builtin_extreme(op: Op) -> Callable[..., Any]:
    return lambda first, /, *others, default=_MISSING, key=None: _extreme(op, first, *others, default=default, key=key)


register(min)(_builtin_extreme(ops.MIN))
register(max)(_builtin_extreme(ops.MAX))
register(sum)(lambda things, /, start=0: _accumulate("add", things, start))
register(any)(lambda things, /: operators.any_item(things, lambda item: item))
register(all)(
    lambda things, /: scalars.negation(operators.any_item(things, lambda item: scalars.negation(operators.truth(item))))
)
register(len)(lambda things, /: iteration.length_of(things))
register(list)(lambda things=(), /: lists.collect(things))
register(dataclasses.replace)(attributes.replaced)


@register(tuple)
def _tuple(things: Any = (), /) -> Any:
    made = lists.collect(things)
    return dataclasses.replace(lists.view(made), kind="tuple") if made.buffer else lists.items_of(made)


def _get_or_default(mapping: Any, key: Any, default: Any = None) -> Any:
    fields, key = lists.record_of(mapping).fields, indexing.dict_key(key)
    return fields[key] if key in fields else default  # noqa: SIM401  (an input's `in` records a guard)


METHODS["list"] |= {"append": lists.append, "extend": lists.extend, "pop": lists.pop, "copy": lists.collect}
METHODS["dict"] |= {
    "keys": lambda mapping: tuple(lists.record_of(mapping).fields),
    "values": lambda mapping: tuple(lists.record_of(mapping).fields.values()),
    "items": lambda mapping: tuple(lists.record_of(mapping).fields.items()),
    "copy": lambda mapping: lists.make_box(Record(None, dict(lists.record_of(mapping).fields))),
    "get": _get_or_default,
}


@register(dict)
def _dict(source: Any = (), /, **fields: Any) -> Box:
    pairs = (
        calls.keywords_of(source).items()
        if isinstance(source, Record | Box)
        else map(lists.items_of, lists.items_of(source))
    )
    return lists.make_box(Record(None, {indexing.dict_key(key): item for key, item in pairs} | fields))


@register(isinstance)
def _is_instance(thing: Any, classes: Any, /) -> bool:
    wanted = tuple(map(operators.python_object, classes if isinstance(classes, tuple) else (classes,)))
    if not all(isinstance(each, type) for each in wanted):
        refuse("isinstance() needs classes here")
    answers = {issubclass(kind, wanted) for kind in _possible_types(thing)}
    if len(answers) > 1:
        refuse("A payoff cannot tell one type of number from another", "Test for an array, or for numbers.Real.")
    return answers.pop()


def _possible_types(thing: Any) -> tuple[type, ...]:
    if is_scalar(thing):
        return (bool,) if isinstance(thing, bool) else (int, float)
    if isinstance(thing, Record | Box):
        cls = lists.record_of(thing).cls
        return (cls.read.target if cls else dict,)
    if isinstance(thing, Array | List):
        return ({"array": np.ndarray, "list": list, "tuple": tuple}[getattr(thing, "kind", "list")],)
    if not isinstance(thing, tuple) and not is_fixed(thing):
        refuse(f"isinstance() cannot be used on {describe_kind(thing)}")
    return (type(thing),)


@register(getattr)
def _getattr(owner: Any, name: Any, /) -> Any:
    return attributes.get(owner, name) if isinstance(name, str) else refuse("The name must be a string")


@register(range)
def make_range(first: Any, second: Any = None, step: Any = 1, /) -> Iteration:
    start, stop = (0, demands.integer(first)) if second is None else (demands.integer(first), demands.integer(second))
    step = demands.integer(step)
    require(scalars.holds("ne", step, 0), ValueError, "range() arg 3 must not be zero")
    count: Any = stop if start == 0 else scalars.binary("sub", stop, start)
    if step != 1:
        count = scalars.negative(scalars.binary("floordiv", scalars.negative(count), step))
    count = count if isinstance(count, Value) else demands.integer(max(count, 0))
    return Iteration(count, lambda index: plus(start, times(index, step)))


@register(enumerate)
def _enumerate(things: Any, start: Any = 0) -> Any:
    current, start = trace(), demands.integer(start)
    if isinstance(things, Generator):

        def produce(action: Callable[[Any], object], stop: control.Stop) -> None:
            counter = current.cell(start)

            def numbered(item: Any) -> None:
                index = current.state[counter]
                control.assign(counter, plus(index, 1))
                action((index, item))

            iteration.iterate(things, numbered, stop)

        return Generator(produce, current.tick(), (things,))
    source = iteration.iteration_of(things)
    return _derived([source], source.count, lambda index: (plus(start, index), source.item(index)))


def _derived(sources: list[Iteration], count: Size, item: Callable[[Size], Any]) -> Iteration:
    unroll = isinstance(count, int) and any(source.unroll for source in sources)
    return Iteration(count, item, unroll, tuple(each for source in sources for each in source.sources), trace().tick())


@register(zip)
def _zip(*things: Any, strict: Any = False) -> Iteration:
    sources = list(map(iteration.iteration_of, things))
    counts = [source.count for source in sources] or [0]
    if demands.known(strict, "`strict`"):
        for count in counts[1:]:
            arrays.agree(most(count, 0), most(counts[0], 0), "zip() arguments differ in length")
    return _derived(sources, reduce(least, counts), lambda index: tuple(source.item(index) for source in sources))


@register(reversed)
def _reversed(things: Any, /) -> Iteration:
    iteration.length_of(things)
    source = iteration.iteration_of(things)
    return _derived([source], source.count, lambda index: source.item(minus(minus(source.count, 1), index)))


@register(map)
def _map(function: Any, first: Any, /, *others: Any) -> Generator:
    def produce(action: Callable[[Any], object], stop: control.Stop) -> None:
        iteration.iterate(source, lambda item: action(calls.call(function, item if others else (item,), {})), stop)

    source = _zip(first, *others) if others else first
    return Generator(produce, trace().tick(), (source,))


# nablajit's own


def shape_from(size: Any) -> arrays.Shape:
    shape = tuple(map(demands.integer, (size,) if is_scalar(size) else lists.items_of(size)))
    for length in shape:
        require(demands.settled(length) >= 0, ValueError, "negative dimensions are not allowed")
    return shape


def _draw(kind: int, size: Any) -> Any:
    current = trace()
    current.draws, counter = True, current.counters[kind]

    def next_draw(_: arrays.Shape) -> Value:
        drawn = ops.LOAD(counter, 0)
        current.store(counter, 0, drawn + 1)
        return ops.DRAWS[kind](drawn, type=F64)

    return arrays.build(() if size is None else shape_from(size), next_draw)


register(intrinsics.normal)(lambda size=None: _draw(0, size))
register(intrinsics.uniform)(lambda size=None: _draw(1, size))


@register(intrinsics.path_index)
def _path_index() -> Value:
    current = trace()
    if current.path_index is None:
        with current.region(current.prologue):
            low = ops.PATH_LOW()
            require(ops.EQ(ops.PATH_HIGH(), 0) & (low <= INT_MAX), OverflowError, "path_index() does not fit 32 bits")
            current.path_index = ops.CONVERT(low, type=INT)
    return current.path_index


@register(intrinsics.stop_gradient)
def _stop_gradient(x: Any) -> Any:
    def stop(element: Scalar) -> Scalar:
        return ops.STOP_GRADIENT(element) if isinstance(element, Value) and element.type is F64 else element

    return arrays.elementwise(stop, x)


def _register_distribution(name: str, op: Op) -> None:
    def evaluate(x: Scalar, loc: Scalar, scale: Scalar) -> Scalar:
        scale = scalars.choose(scalars.holds("gt", scale, 0), scale, math.nan)
        if name == "ppf":
            return scalars.binary("add", scalars.binary("mul", scalars.apply_real(op, x), scale), loc)
        standard = scalars.binary("truediv", scalars.binary("sub", x, loc), scale)
        result = scalars.apply_real(op, scalars.negative(standard) if name == "sf" else standard)
        return scalars.binary("truediv", result, scale) if name == "pdf" else result

    register(f"scipy.stats:norm.{name}")(
        lambda x, loc=0, scale=1: from_numpy(arrays.elementwise(evaluate, x, loc, scale))
    )


for _name, _op in {
    "cdf": functions.NORM_CDF,
    "sf": functions.NORM_CDF,
    "pdf": functions.NORM_PDF,
    "ppf": functions.NORM_PPF,
}.items():
    _register_distribution(_name, _op)

register(np.float64)(lambda x, /: from_numpy(ops.CONVERT(x, type=F64) if isinstance(number(x), Value) else float(x)))
