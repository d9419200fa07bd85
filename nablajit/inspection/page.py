"""The kernel explorer: one page with the Python, the IR and the kernel side by side."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from pathlib import PurePath
from string import Template
from typing import NamedTuple

from pygments import highlight
from pygments.formatters import HtmlFormatter

from ..display.pages import make_document
from ..frontend.tracer import Traced
from .highlighting import lexer_for
from .listing import Listing, printable


class View(NamedTuple):
    """What one target makes of a payoff."""

    stages: Mapping[str, Listing]
    kernel: Listing


_MOST_COLOURED_LINES = 3000  # Pygments takes about a second for these


def _coloured(lines: list[str], language: str) -> list[str]:
    lines = [printable(line.expandtabs(4)) for line in lines]
    if len(lines) > _MOST_COLOURED_LINES:
        return [escape(line, quote=False) for line in lines]
    return str(highlight("\n".join(lines), lexer_for(language), HtmlFormatter(nowrap=True))).split("\n")


def _python_pane(traced: Traced, numbers: dict[tuple[str, int], int]) -> str:
    """Fills in `numbers`, which has one for each line that is shown."""
    rows = []
    for source in traced.sources:
        node = source.node
        first = min(each.lineno for each in (node, *(node.decorator_list if isinstance(node, ast.FunctionDef) else ())))
        wanted = [line for line in range(first, (node.end_lineno or first) + 1) if (source.file, line) not in numbers]
        if wanted:
            rows.append(f"<h3>{escape(PurePath(source.file).name)}</h3>")
        for line, text in zip(wanted, _coloured([source.lines[line - 1] for line in wanted], "python")):
            number = numbers[source.file, line] = len(numbers)
            rows.append(f'<div data-from="{number}" data-line="{line}" tabindex="0">{text}</div>')
    return "".join(rows)


def _rows(listing: Listing, numbers: Mapping[tuple[str, int], int]) -> str:
    """A run of lines with one site is one element. It lists its own line of Python, and then the calls of that."""
    runs: list[tuple[str, list[str]]] = []
    for (_, site), text in zip(listing.lines, _coloured([line for line, _ in listing.lines], listing.language)):
        chain = [numbers[key] for each in (site.chain() if site else ()) if (key := (each.file, each.line)) in numbers]
        marks = f' data-from="{" ".join(map(str, chain))}" class="{site.derivative or "forward"}"' if site else ""
        if not runs or runs[-1][0] != marks:
            runs.append((marks, []))
        runs[-1][1].append(text)
    return "".join(f"<div{marks}>" + "\n".join(lines) + "\n</div>" for marks, lines in runs)


def make_page(traced: Traced, views: Mapping[str, View]) -> str:
    """The explorer's page, with a view for each target. The first is shown at the start."""
    numbers: dict[tuple[str, int], int] = {}
    python = _python_pane(traced, numbers)
    listings: dict[str, tuple[int, str]] = {}  # by text, since the targets share most stages

    def stored(listing: Listing) -> int:
        if (text := listing.text) not in listings:
            listings[text] = len(listings), _rows(listing, numbers)
        return listings[text][0]

    targets = []
    for name, view in views.items():
        stages = " ".join(f"{stage}:{stored(listing)}" for stage, listing in view.stages.items())
        targets.append(f'<option data-stages="{stages}" data-kernel="{stored(view.kernel)}">{escape(name)}</option>')
    here = files(__package__)
    body = Template(here.joinpath("explorer.html").read_text(encoding="utf-8")).substitute(
        name=escape(traced.function.name),
        python=python,
        targets="".join(targets),
        listings="\n".join(f'<template id="listing{number}">{rows}</template>' for number, rows in listings.values()),
        colours=HtmlFormatter(style="friendly").get_style_defs(".code"),
        script=here.joinpath("explorer.js").read_text(encoding="utf-8"),
    )
    return make_document(f"{traced.function.name}: kernel explorer", body)
