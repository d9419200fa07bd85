"""Gives the numbers of a result the shapes, the structure and the labels of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..frontend.inputs.classes import fields_of
from ..runtime.launch import Floats
from .arguments import Input, dotted, map_inputs
from .estimates import Estimates


class Greeks(dict[str, Any]):
    """Greeks by input name. A dotted name, such as "market.vol", reaches into a record."""

    left_out: Mapping[str, str] = {}  # see `Estimates`
    of_gammas = False  # whether its names are those of the option `gammas`

    def __missing__(self, name: str) -> Any:
        for path, forms in self.left_out.items():
            if f"{name}.".startswith(f"{path}."):
                raise KeyError(f"{path!r} has no Greek, since the results that were combined have it as {forms}")
        head, _, rest = name.partition(".") if isinstance(name, str) else (name, "", "")
        if not rest or head not in self.keys():
            if self.of_gammas and isinstance(name, tuple):
                raise KeyError(f"Name one input at a time, as in gammas{''.join(f'[{each!r}]' for each in name)}")
            if self.of_gammas:
                raise KeyError(f"There are no gammas by {name!r}. Ask for them in the call, with gammas=[{name!r}]")
            raise KeyError(f"{name!r} has no Greek. These inputs do: {', '.join(self) or 'none'}")
        found = self[head]
        for key in rest.split("."):
            if key in (fields_of(found) or ()):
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


def by_name(estimates: Estimates, function: Callable[[Input], Any], of_gammas: bool = False) -> Greeks:
    inputs = estimates.gamma_inputs if of_gammas else estimates.inputs
    greeks = Greeks({name: map_inputs(part, function) for name, part in inputs.items() if part})
    greeks.of_gammas = of_gammas
    if estimates.left_out:
        greeks.left_out = {dotted(path): forms for path, forms in estimates.left_out.items()}
    return greeks


def shaped(flat: Floats, shape: tuple[int, ...]) -> Any:
    return flat.reshape(shape).copy() if shape else flat.item()


def with_labels(numbers: Any, *sources: Input) -> Any:
    """The labels of the inputs go on the last axes."""
    axes = [axis for source in sources for axis in source.axes]
    if not axes or numbers.ndim > 2 or (sources[-1].shape and not sources[-1].axes):
        return numbers
    import pandas

    if numbers.ndim == 1:
        return pandas.Series(numbers, index=axes[0], name=sources[-1].name)
    return pandas.DataFrame(numbers, *axes) if len(axes) == 2 else pandas.DataFrame(numbers, columns=axes[0])
