"""Writes docs/reference.md from the docstrings of the public names. Run it with `make reference`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nablajit as nabla
from nablajit import quant
from nablajit.api.batches import Batches
from nablajit.api.result import Result, Results
from nablajit.inspection import Inspection
from nablajit.lazy import lazy
from nablajit.payoff import Payoff
from nablajit.quant import analytic, products
from nablajit.runtime.devices import DeviceArray
from nablajit.runtime.target import Device
from nablajit.validation import Report

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
OPENING = """# Reference

This page lists every public name, with its arguments and what it returns. To learn nablajit, start with the
[tutorial](tutorial.md). The entries are the docstrings, so `help()` shows the same text, and they assume these imports:

```python
import nablajit as nabla
from nablajit import quant

help(nabla.normal)
help(quant.Heston)
```

A **payoff** is a function that simulates one path. Its arguments are its **inputs**, and what it returns are its
**outputs**. A **Greek** is the derivative of an output's mean with respect to an input. A **target** is a way to run a
payoff, such as `cpu-jit` or `cuda`. A **record** is anything with named fields, such as a dataclass or a dict.

A class with no `nabla.` or `quant.` before its name is one that a call returns. You do not need to import it.

<!-- scripts/make_reference.py writes this page. Change a docstring, and run `make reference`. -->"""
FOR_THE_RUNTIME = {"DeviceArray.on_device", "DeviceArray.as_resident"}


def named(prefix: str, module: Any, names: str) -> dict[str, Any]:
    return {f"{prefix}.{name}": getattr(module, name) for name in names.split()}


def returned(*classes: type) -> dict[str, Any]:
    return {cls.__name__: cls for cls in classes}


# Each section has a title, perhaps a module whose docstring opens it, and its entries by name.
SECTIONS: list[tuple[str, Any, dict[str, Any]]] = [
    ("Payoffs", None, named("nabla", nabla, "jit") | returned(Payoff)),
    ("What a call returns", None, returned(Result, Results, Batches) | named("nabla", nabla, "apply")),
    ("Random numbers", None, named("nabla", nabla, "normal uniform poisson path_index")),
    ("Maths", None, named("nabla", nabla, "norm_cdf norm_pdf norm_ppf sigmoid softplus interp2 stop_gradient")),
    ("Beyond one path", None, named("nabla", nabla, "exercise mean quantile expect host")),
    ("Devices", None, named("nabla", nabla, "devices array") | returned(Device, DeviceArray)),
    ("Validating and inspecting", None, returned(Report, Inspection)),
    ("Errors", None, named("nabla", nabla, "NablaError CompileError DeviceError NumericalError NablaWarning")),
    (
        "Markets and models",
        quant,
        named("quant", quant, "EquityMarket BlackScholes Merton Heston SABR LocalVol dupire")
        | named("quant", quant, "EquityModel EquityState HullWhite RateState"),
    ),
    (
        "Products",
        products,
        named("quant", quant, "european digital asian barrier lookback cliquet autocallable basket"),
    ),
    ("Closed forms", analytic, named("quant.analytic", analytic, " ".join(analytic.__all__))),
]


def prose(name: str, thing: Any) -> str:
    """A docstring as Markdown. A section such as `Args:` becomes a table."""
    if not thing.__doc__ or thing.__doc__.startswith(f"{name.rpartition('.')[2]}("):  # as a dataclass makes one up
        raise ValueError(f"{name} has no docstring")
    paragraphs = []
    for paragraph in inspect.cleandoc(thing.__doc__).split("\n\n"):
        title, *entries = re.split(r"\n {4}(?=\w+: )", paragraph)
        if entries:
            heading = {"Args:": "Argument", "Attributes:": "Attribute", "Options:": "Option"}[title]
            cells = (" ".join(entry.split()).replace("|", r"\|").split(": ", 1) for entry in entries)
            paragraph = "\n".join([f"| {heading} | Meaning |", "|---|---|", *(f"| `{a}` | {b} |" for a, b in cells)])
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def signature(function: Any, is_method: bool = False) -> str:
    """Without annotations, which each version of Python prints in its own way."""
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])).replace("'", '"')


def members(cls: type) -> dict[str, Any]:
    """The methods and properties of a class and its private bases, but not those that a public base describes."""
    public_bases = [base for base in cls.__mro__[1:] if not base.__name__.startswith("_")]
    return {
        name: member
        for owner in cls.__mro__
        if owner not in public_bases
        for name, member in vars(owner).items()
        if inspect.isfunction(member) or isinstance(member, property | lazy)
        if name == "__call__" or not name.startswith("_")
        if not any(name in vars(base) for base in public_bases) and f"{cls.__name__}.{name}" not in FOR_THE_RUNTIME
    }


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### `{name}`"
    is_class = inspect.isclass(thing)
    if not is_class or (name.startswith("quant.") and thing is not quant.EquityModel):  # those that a user calls
        yield f"```text\n{name}{signature(thing)}\n```"
    yield prose(name, thing)
    for own, member in members(thing).items() if is_class else ():
        label = thing.__name__.lower() if own == "__call__" else f"{thing.__name__}.{own}"
        yield f"#### `{label}{signature(member, is_method=True) if inspect.isfunction(member) else ''}`"
        yield prose(label, member)


def link(name: str) -> str:
    return f"[`{name.rpartition('.')[2]}`](#{name.replace('.', '').lower()})"


def reference() -> str:
    index = [f"| {title} | {', '.join(map(link, entries))} |" for title, _, entries in SECTIONS]
    blocks = [OPENING, "\n".join(["| Section | Names |", "|---|---|", *index])]
    for title, module, entries in SECTIONS:
        blocks += [f"## {title}", *([prose(title, module)] if module else [])]
        blocks += [block for name, thing in entries.items() for block in entry(name, thing)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
