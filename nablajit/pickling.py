"""Pickles payoffs and results, with whatever another process cannot import: code from `__main__`, and its source.

Stored pickles name the functions here that start with `load_`, so those must keep their names and read every format.
"""

from __future__ import annotations

import io
import marshal
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from importlib import import_module
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from .api.arguments import Container, Input
from .api.derivatives import Known
from .api.options import DEFAULTS
from .api.result import Run, results_of
from .errors import NablaError
from .frontend.inputs.source import NoSource, add_source, excerpt_of, with_own_globals
from .frontend.outputs import Leaf, Several
from .payoff import Payoff

_FORMAT = 1


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.sources: list[tuple[str, str]] = []
        self.functions: list[FunctionType] = []  # cloudpickle knows their globals by address, so they must live

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Payoff):
            options = {name: each for name, each in thing._options.items() if each != DEFAULTS[name]}
            options.pop("executor", None)  # it belongs to this process, and changes no result
            if _is_importable(thing):
                return load_named_payoff, (thing.__module__, thing.__wrapped__.__qualname__, options)
            return object.__new__, (Payoff,), (thing.__wrapped__, options), None, None, load_payoff_state
        if isinstance(thing, CodeType):  # cloudpickle would drop its file's name, by which its source is found
            return marshal.loads, (marshal.dumps(thing),)
        if not isinstance(thing, FunctionType):
            return super().reducer_override(thing)
        self.functions.append(with_own_globals(thing))
        by_value = super().reducer_override(self.functions[-1])
        with suppress(NoSource):  # if the payoff needs it, compiling will say so
            self.sources += [] if by_value is NotImplemented else [(thing.__code__.co_filename, excerpt_of(thing))]
        return by_value


def _is_importable(payoff: Payoff) -> bool:
    with suppress(KeyError, AttributeError):
        found = attrgetter(payoff.__wrapped__.__qualname__)(sys.modules[payoff.__module__])
        return payoff.__module__ != "__main__" and isinstance(found, Payoff) and found.__wrapped__ is payoff.__wrapped__
    return False


def _dumps(thing: Any) -> tuple[int, bytes, list[tuple[str, str]]]:
    pickler = _Pickler(stream := io.BytesIO())
    pickler.dump(thing)
    return _FORMAT, stream.getvalue(), pickler.sources


def _loads(format: int, data: bytes, sources: list[tuple[str, str]]) -> Any:
    if format > _FORMAT:
        raise NablaError("This was pickled by a later version of nablajit. Upgrade to read it.")
    for file, text in sources:
        add_source(file, text)
    return pickle.loads(data)


def reduce_payoff(payoff: Payoff) -> tuple[Any, ...]:
    return load_payoff, _dumps(payoff)


def load_payoff(*parts: Any) -> Any:
    return _loads(*parts)


def load_named_payoff(module: str, name: str, options: Mapping[str, Any]) -> Any:
    return attrgetter(name)(import_module(module)).options(**{**DEFAULTS, **options})


def load_payoff_state(payoff: Payoff, state: tuple[FunctionType, Mapping[str, Any]]) -> None:
    Payoff.__init__(payoff, state[0], {**DEFAULTS, **state[1]})


def reduce_result(run: Run, outputs: Leaf | Several) -> tuple[Any, ...]:
    """As plain data, so that it outlives changes to the classes."""
    known = run.derivatives.settled()
    state = {name: getattr(run, name) for name in _FACTS} | {"numbers": known.numbers, "doubts": known.doubts}
    trees = {
        "inputs": _flat(Container(dict, run.inputs)),
        "twice": _flat(Container(dict, run.twice)),
        "outputs": _flat(outputs),
    }
    return load_result, _dumps(state | trees)


_FACTS = ("paths", "seed", "device", "precision", "seconds", "values", "errors", "scenarios")


def load_result(*parts: Any) -> Any:
    state = _loads(*parts)
    inputs, twice = (_built(state[name], Container, Input).parts for name in ("inputs", "twice"))
    facts = {name: state[name] for name in _FACTS}
    run = Run(**facts, inputs=inputs, twice=twice, derivatives=Known(state["numbers"], state["doubts"]))
    return results_of(run, _built(state["outputs"], Several, Leaf))


def _flat(part: Any) -> Any:
    """A branch becomes a list of its class and parts, and a leaf a tuple of its fields."""
    if isinstance(part, Container | Several):
        return [part.cls, {key: _flat(each) for key, each in part.parts.items()}]
    return part and astuple(part)


def _built(part: Any, branch: Any, leaf: Any) -> Any:
    if isinstance(part, list):
        return branch(part[0], {key: _built(each, branch, leaf) for key, each in part[1].items()})
    return part and leaf(*part)
