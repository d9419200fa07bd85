"""What a call returns."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arguments import Container, Input, dotted, leaves, map_inputs
from .frontend.outputs import Leaf
from .frontend.structure import field_names
from .runtime.launch import Floats

_MOST_PRINTED_ELEMENTS = 4


@dataclass(frozen=True)
class Run:
    """The facts and numbers of one call, for all its outputs."""

    paths: int
    seed: int
    device: str
    precision: str
    seconds: float
    values: Floats
    errors: Floats
    inputs: dict[Any, Input | Container | None]
    greeks: dict[tuple[Any, ...], tuple[Floats, Floats]]  # by the input's path: flat [output, element], and errors


class Greeks(dict[str, Any]):
    """Greeks by input name. A dotted name, such as "market.vol", reaches into a record."""

    def __missing__(self, name: str) -> Any:
        head, _, rest = name.partition(".") if isinstance(name, str) else (name, "", "")
        if not rest or head not in self.keys():
            raise KeyError(f"{name!r} has no Greek. These inputs do: {', '.join(self) or 'none'}")
        found = self[head]
        for key in rest.split("."):
            if key in (field_names(type(found)) or ()):
                found = getattr(found, key)
            elif isinstance(found, list | tuple) and key.isdecimal() and int(key) < len(found):
                found = found[int(key)]
            elif isinstance(found, dict) and key in found:
                found = found[key]
            else:
                raise KeyError(name)
        return found

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None


class _Facts:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.paths, self.seed, self.device = run.paths, run.seed, run.device
        self.precision, self.seconds = run.precision, run.seconds

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        raise NotImplementedError

    def _cells(self) -> list[tuple[str, str, str]]:
        return [(label, f"{value:.7g}", f"{error:.2g}") for label, value, error in self._rows()]

    def _footer(self) -> str:
        paths = f"{self.paths:,} path{'s' * (self.paths != 1)}"
        return f"{paths}, seed {self.seed}, {self.device}, {self.precision}, {self.seconds:.3g} s"

    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("paths", "seed", "device", "precision", "seconds")}

    def __repr__(self) -> str:
        cells = self._cells()
        labels, values = (max(len(row[column]) for row in cells) for column in (0, 1))
        return "\n".join([*(f"{a:<{labels}}  {b:>{values}}  +- {c}" for a, b, c in cells), self._footer()])

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{html.escape(a)}</th><td>{b}</td><td>{c}</td></tr>" for a, b, c in self._cells())
        head = "<tr><th></th><th>estimate</th><th>stderr</th></tr>"
        return f"<table><caption>{html.escape(self._footer())}</caption>{head}{rows}</table>"


class Result(_Facts):
    """The mean of one output over the paths, its Greeks, and the standard error of each."""

    def __init__(self, run: Run, output: Leaf) -> None:
        super().__init__(run)
        self._output = output
        self.value: Any = _shaped(run.values[output.span], output.shape)
        self.stderr: Any = _shaped(run.errors[output.span], output.shape)
        self.gammas: dict[str, Greeks] = {}
        self.gammas_stderr: dict[str, Greeks] = {}

    def _numbers(self, source: Input, which: int) -> Any:
        flat = self._run.greeks[source.path][which].reshape(len(self._run.values), -1)
        return _shaped(flat[self._output.span], self._output.shape + source.shape)

    def _collect(self, which: int) -> Greeks:
        def labelled(source: Input) -> Any:
            return _with_labels(self._numbers(source, which), source)

        return Greeks({name: map_inputs(part, labelled) for name, part in self._run.inputs.items() if part})

    @cached_property
    def greeks(self) -> Greeks:
        return self._collect(0)

    @cached_property
    def greeks_stderr(self) -> Greeks:
        return self._collect(1)

    def __float__(self) -> float:
        return float(self.value)

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and dicts, ready for JSON. A standard error that is NaN becomes None."""

        def plain(part: Input | Container | None, which: int) -> Any:
            if not isinstance(part, Container):
                return part and _listed(self._numbers(part, which))
            members = {str(key): plain(member, which) for key, member in part.parts.items()}
            return list(members.values()) if part.cls in (list, tuple) else members

        greeks, errors = (
            {name: plain(part, which) for name, part in self._run.inputs.items() if part} for which in (0, 1)
        )
        numbers = {
            "value": _listed(self.value),
            "stderr": _listed(self.stderr),
            "greeks": greeks,
            "greeks_stderr": errors,
        }
        return numbers | self._facts()

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        entries: list[tuple[Any, ...]] = [("value", self.value, self.stderr)]
        entries += [
            (f"d/d {dotted(each.path)}", *(self._numbers(each, which) for which in (0, 1)))
            for each in leaves(self._run.inputs)
        ]
        for label, values, errors in entries:
            size = np.size(values)
            for position, index in zip(range(_MOST_PRINTED_ELEMENTS), np.ndindex(np.shape(values))):
                more = f" (of {size:,})" if position == _MOST_PRINTED_ELEMENTS - 1 < size - 1 else ""
                yield (
                    f"{label}{list(index) if index else ''}{more}",
                    np.asarray(values)[index],
                    np.asarray(errors)[index],
                )


class Results(_Facts):
    """One result for each output, from the same paths. It is indexed like the payoff's own tuple, dict or record."""

    def __init__(self, run: Run, cls: type, parts: Mapping[Any, Result | Results]) -> None:
        super().__init__(run)
        self._parts, self._is_dict = dict(parts), cls is dict

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | slice) and not self._is_dict:
            return tuple(self._parts.values())[key]
        return self._parts[key]

    def __getattr__(self, name: str) -> Any:
        parts = vars(self).get("_parts", {})
        if name not in parts:
            raise AttributeError(f"This payoff has several outputs, {list(parts)}. Choose one, as in r[...].{name}")
        return parts[name]

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts if self._is_dict else self._parts.values())

    def keys(self) -> Any:
        return self._parts.keys()

    def values(self) -> Any:
        return self._parts.values()

    def items(self) -> Any:
        return self._parts.items()

    def to_dict(self) -> dict[str, Any]:
        return {str(key): part.to_dict() for key, part in self._parts.items()}

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        return ((f"{key}: {label}", *numbers) for key, part in self._parts.items() for label, *numbers in part._rows())


def _shaped(flat: Floats, shape: tuple[int, ...]) -> Any:
    return flat.reshape(shape).copy() if shape else flat.item()


def _listed(numbers: Any) -> Any:
    if isinstance(numbers, float):
        return None if math.isnan(numbers) else numbers
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


def _with_labels(numbers: Any, source: Input) -> Any:
    if not source.axes or numbers.ndim > 2:
        return numbers
    import pandas

    if numbers.ndim == 1:
        return pandas.Series(numbers, index=source.axes[0], name=source.name)
    return (
        pandas.DataFrame(numbers, *source.axes)
        if len(source.axes) == 2
        else pandas.DataFrame(numbers, columns=source.axes[0])
    )
