"""What the commands print for a person to read."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from ..frontend.tracer import Traced
from ..runtime.target import Device

if TYPE_CHECKING:
    from ..inspection.listing import Listing

_PIPED_WIDTH = 200


def _show_table(title: str, heads: Sequence[str], rows: Sequence[Any]) -> None:
    from rich.console import Console

    from ..display.tables import make_table

    if rows:
        console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
        with console.capture() as captured:
            console.print(make_table(heads, rows))
        click.echo("\n".join([*filter(None, [title]), *(line.rstrip() for line in captured.get().splitlines())]))


def show_devices(devices: Sequence[Device], unusable: Mapping[str, str]) -> None:
    rows = [(each.id, each.name, each.kind, "fp64, fp32" if each.fp64 else "fp32", each.driver) for each in devices]
    _show_table("", ["device", "name", "kind", "precisions", "driver"], rows)
    reasons = [(name, "\n".join(map(str.strip, reason.splitlines()))) for name, reason in unusable.items()]
    _show_table("\nUnusable here:", [], reasons)


def show_statistics(stages: Sequence[str], stats: Mapping[str, Any]) -> None:
    numbers = [(name.replace("_", " "), each) for name, each in stats.items() if isinstance(each, int | str)]
    _show_table("", [], [("stages", ", ".join(stages)), *numbers])
    moved = [(each["line"], "; ".join(each["expressions"])) for each in stats["moved_to_setup"]]
    _show_table("\nMoved to set-up, which runs once:", [], moved)
    _show_table("\nLoops:", [], [each.values() for each in stats["loops"]])
    for name in ("fused", "tabled", "checkpointed"):
        if stats[name]:
            _show_table(f"\n{name.capitalize()}:", [], [map(str, each.values()) for each in stats[name]])


def show_code(text: str, language: str) -> None:
    if sys.stdout.isatty():
        from pygments import highlight
        from pygments.formatters import TerminalFormatter

        from ..inspection.highlighting import lexer_for

        text = highlight(text, lexer_for(language), TerminalFormatter())
    click.echo(text, nl=False)


def show_line(listing: Listing, place: str, traced: Traced) -> None:
    """The lines that came from one line of Python or from what it calls, each with its own number."""
    name, _, line = place.rpartition(":")
    spans = [(source.file, source.node.lineno, source.node.end_lineno or 0) for source in traced.sources]
    wanted = {
        (file, int(line))
        for file, first, last in spans
        if line.isdecimal() and first <= int(line) <= last
        if (PurePath(file).name == PurePath(name).name if name else file == spans[0][0])
    }
    if not wanted:
        listed = ", ".join(f"{PurePath(file).name}:{first}-{last}" for file, first, last in spans)
        raise click.UsageError(f"--line {place} is not in the payoff or its helpers, which are at {listed}.")
    rows = [
        f"{number:5}  {text}\n"
        for number, (text, site) in enumerate(listing.lines, 1)
        if site and any((each.file, each.line) in wanted for each in site.chain())
    ]
    if not rows:
        click.echo("That line became nothing here. If it moved to set-up, --ir split shows it.", err=True)
    show_code("".join(rows), listing.language)
