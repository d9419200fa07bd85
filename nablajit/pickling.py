"""Pickles payoffs and results.

Stored pickles name the functions here that start with `load_`, so those must keep their names and read every format.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from importlib import import_module
from operator import attrgetter
from types import FunctionType
from typing import Any

from .api.arguments import Container, Input
from .api.derivatives import Numbers
from .api.estimates import Estimates
from .api.options import DEFAULTS
from .api.residuals import Residuals
from .api.result import Result, Results, results_of
from .errors import NablaError
from .frontend.inputs.columns import Each
from .frontend.inputs.source import add_source
from .frontend.outputs import Leaf, Several
from .payoff import Payoff

_FORMAT = 2  # results gained their residuals, `draws`, `dependencies`, `incomplete`, `row_labels` and `left_out`


def _reduce_inner_payoff(thing: object) -> tuple[Any, ...] | None:
    if not isinstance(thing, Payoff):
        return None
    if thing._owner:
        return load_bound_payoff, (thing._bound_to(), *thing._owner)
    options = {name: each for name, each in thing._options.items() if each != DEFAULTS[name]}
    options.pop("executor", None)  # it belongs to this process, and changes no result
    if _is_importable(thing):
        return load_named_payoff, (thing.__module__, thing.__wrapped__.__qualname__, options)
    return object.__new__, (Payoff,), (thing.__wrapped__, options), None, None, load_payoff_state


def _is_importable(payoff: Payoff) -> bool:
    with suppress(KeyError, AttributeError):
        found = attrgetter(payoff.__wrapped__.__qualname__)(sys.modules[payoff.__module__])
        return payoff.__module__ != "__main__" and isinstance(found, Payoff) and found.__wrapped__ is payoff.__wrapped__
    return False


def _dumps(thing: Any) -> tuple[int, bytes, list[tuple[str, str]]]:
    from .api.pickler import Pickler  # cloudpickle is slow to import

    pickler = Pickler(stream := io.BytesIO(), _reduce_inner_payoff)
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


def load_bound_payoff(payoff: Payoff, owner: object) -> Payoff:
    return payoff._bound_to(owner)


def load_payoff_state(payoff: Payoff, state: tuple[FunctionType, Mapping[str, Any]]) -> None:
    Payoff.__init__(payoff, state[0], {**DEFAULTS, **state[1]})


def reduce_result(result: Result | Results) -> tuple[Any, ...]:
    """A result is stored as plain data, so that it outlives changes to the classes."""
    estimates = result._estimates
    known = estimates.derivatives.settled()
    state = {name: getattr(estimates, name) for name in _FACTS} | {"numbers": known.numbers, "doubts": known.doubts}
    state["residuals"] = known.residuals and vars(known.residuals)
    state["incomplete"] = known.incomplete
    # Each record of a list has a path of its own too.
    state["dependencies"] = [path for path in estimates.undifferentiated if Each not in map(type, path)]
    trees = {
        "inputs": _flat(Container(dict, estimates.inputs)),
        "twice": _flat(Container(dict, estimates.gamma_inputs)),
        "outputs": _flat(result._output),
    }
    return load_result, _dumps(state | trees)


_FACTS = (
    "paths",
    "seed",
    "device",
    "precision",
    "seconds",
    "values",
    "errors",
    "draws",
    "scenarios",
    "row_labels",
    "left_out",
)


def load_result(*parts: Any) -> Any:
    state = _loads(*parts)
    inputs, gamma_inputs = (_built(state[name], Container, Input).parts for name in ("inputs", "twice"))
    facts = {name: state[name] for name in (*_FACTS, "dependencies") if name in state}
    residuals = Residuals(**state["residuals"]) if state.get("residuals") else None
    numbers = Numbers(state["numbers"], state["doubts"], residuals, state.get("incomplete", ()))
    estimates = Estimates(**facts, inputs=inputs, gamma_inputs=gamma_inputs, derivatives=numbers)
    return results_of(estimates, _built(state["outputs"], Several, Leaf))


def _flat(part: Any) -> Any:
    """A branch becomes a list of its class and parts, and a leaf a tuple of its fields."""
    if isinstance(part, Container | Several):
        return [part.cls, {key: _flat(each) for key, each in part.parts.items()}]
    return part and astuple(part)


def _built(part: Any, branch: Any, leaf: Any) -> Any:
    if isinstance(part, list):
        return branch(part[0], {key: _built(each, branch, leaf) for key, each in part[1].items()})
    return part and leaf(*part)


copyreg.pickle(Payoff, reduce_payoff)
copyreg.pickle(Result, reduce_result)
copyreg.pickle(Results, reduce_result)
