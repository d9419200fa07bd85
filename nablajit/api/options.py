"""The options of a payoff, and the checks on their values."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ..errors import DeviceError
from ..runtime.devices import best_device, split_id

Options: TypeAlias = Mapping[str, Any]  # with every key of `DEFAULTS`

DEFAULT_PATHS = 1_000_000
POPULATIONS, LARGEST_USUAL_POPULATION = 16, 1 << 16  # by default, the paths are cut into at least so many
DEFAULTS: dict[str, Any] = {
    "target": None,
    "precision": "fp64",
    "paths": None,
    "seed": 0,
    "first_path": 0,
    "greeks": True,
    "mode": "auto",
    "pathwise": False,
    "gammas": None,
    "strict": False,
    "sampler": "philox",
    "threads": None,
    "executor": None,
    "progress": "auto",
    "tolerance": None,
    "population": None,
}
# A payoff with **keywords took these names before they were options, and still does.
LATER_OPTIONS = frozenset({"tolerance", "population"})
CHOICES = {"precision": ("fp64", "fp32"), "mode": ("auto", "adjoint", "tangent"), "sampler": ("philox", "sobol")}


def suggestion(name: str, candidates: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(candidates), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _whole(low: int, high: int) -> Callable[[str, Any], int]:
    def check(name: str, value: Any) -> int:
        if type(value) is not int:
            if not isinstance(value, Real) or isinstance(value, bool):
                raise TypeError(f"{name} must be a whole number, not {value!r}")
            if not isinstance(value, Integral) and not float(value).is_integer():
                raise ValueError(f"{name} must be a whole number, not {value!r}")
        if not low <= int(value) < high:
            raise ValueError(f"{name} must be at least {low} and below 2**{high.bit_length() - 1}, not {value!r}")
        return int(value)

    return check


def _choice(name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in CHOICES[name]:
        raise ValueError(f"{name} must be {' or '.join(map(repr, CHOICES[name]))}, not {value!r}")
    return value


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _names(name: str, value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    if not all(isinstance(each, str) for each in names):
        raise TypeError(f"{name} must be {'True, False or ' * (name == 'greeks')}a list of input names, not {value!r}")
    return names


def _greeks(name: str, value: Any) -> bool | tuple[str, ...]:
    return bool(value) if isinstance(value, bool | np.bool_) else _names(name, value)


def _target(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f'{name} must be a string, such as "cpu-jit" or "cuda:1", not {value!r}')
    return value


def _progress(name: str, value: Any) -> bool | str:
    if not isinstance(value, bool | np.bool_) and not (isinstance(value, str) and value == "auto"):
        raise ValueError(f'{name} must be "auto", True or False, not {value!r}')
    return value if isinstance(value, str) else bool(value)


def _tolerance(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return float(value)


def _executor(name: str, value: Any) -> Executor:
    if hasattr(value, "get_executor"):  # a Dask client, which would otherwise merge equal tasks of two calls
        value = value.get_executor(pure=False)
    if not isinstance(value, Executor):
        raise TypeError(f"{name} must be a Dask Client or a concurrent.futures.Executor, not {value!r}")
    return value


path_number = _whole(0, 2**64)
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "target": _target,
    "precision": _choice,
    "paths": _whole(1, 2**62),
    "seed": _whole(0, 2**64),
    "first_path": path_number,
    "greeks": _greeks,
    "mode": _choice,
    "pathwise": _flag,
    "gammas": _names,
    "strict": _flag,
    "sampler": _choice,
    "threads": _whole(1, 2**16),
    "executor": _executor,
    "progress": _progress,
    "tolerance": _tolerance,
    "population": _whole(1, 2**26),
}


def with_options(base: Options, changes: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(base)
    for name, value in changes.items():
        if name not in _CHECKS:
            raise TypeError(f"{name!r} is not an option.{suggestion(name, _CHECKS)}")
        options[name] = None if value is None and DEFAULTS[name] is None else _CHECKS[name](name, value)
    return options


def population_of(options: Options, paths: int) -> int:
    population: int = options["population"] or max(min(paths // POPULATIONS, LARGEST_USUAL_POPULATION), 1)
    return population


def device_of(options: Options, residents: Mapping[str, str]) -> tuple[str, int]:
    """The target's name, and the number of its device. `residents` gives the device of each input that has one."""
    home = next(iter(residents.values())) if residents else None
    text = options["target"] or home or os.environ.get("NABLAJIT_TARGET") or "cpu-jit"
    if text == "auto":
        text = home or best_device(options["precision"] == "fp64")
    name, number = split_id(text)
    for label, location in residents.items():
        if location != f"{name}:{number}":
            raise DeviceError(
                f'`{label}` is on "{location}", but this call runs on "{name}:{number}".\n'
                f'  Move it with nabla.array({label}, "{name}:{number}"), or change the target.'
            )
    return name, number
