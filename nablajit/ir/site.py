"""Where in the user's source an instruction came from, and what a failed check means there."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Site:
    """A span of one source line. `caller` is the call through which its function was inlined."""

    file: str
    line: int
    start: int
    end: int
    text: str
    function: str
    caller: Site | None = None
    # "tangent" or "reverse", on the statements that differentiate the line.
    derivative: str = ""

    def chain(self) -> list[Site]:
        """This site, then the calls that led to it."""
        return [self, *(self.caller.chain() if self.caller else ())]

    def __str__(self) -> str:
        callers = [f"called from {each.function}, {each.file}:{each.line}" for each in self.chain()[1:]]
        if len(callers) > 8:
            callers[4:-3] = ["..."]
        chain = f" ({'; '.join(callers)})" if callers else ""
        indent = len(self.text) - len(self.text.lstrip())
        carets = " " * (self.start - indent) + "^" * max(self.end - self.start, 1)
        return f"  {self.file}:{self.line}, in {self.function}{chain}\n      {self.text.strip()}\n      {carets}"


def derivative_of(site: Site | None, kind: str) -> Site | None:
    return site and replace(site, derivative=kind)


class Marks:
    """Numbers the runs of generated lines that share a source line, so that no text of the user's enters a kernel."""

    def __init__(self, comment: str) -> None:
        self.comment = comment
        self.sites: list[Site | None] = []
        self.last: object = None

    def before(self, site: Site | None) -> list[str]:
        """The comment that must come before a line from `site`, if any."""
        key = site and (site.line, site.file, site.derivative, site.caller and (site.caller.line, site.caller.file))
        if key == self.last:
            return []
        self.last = key
        self.sites.append(site)
        return [f"{self.comment} @{len(self.sites) - 1}"]


@dataclass(frozen=True, slots=True)
class Fault:
    """The exception that a failed check stands for."""

    exception: type[BaseException]
    message: str
    capacity: str = ""  # for `TapeFull`, the parameter that the runtime must raise


class TapeFull(Exception):
    """A path has made more trips than its tape has room for."""


def tape_full(capacity: str) -> Fault:
    return Fault(TapeFull, "the tape is full", capacity)


def describe(problem: str, site: Site | None, advice: str = "") -> str:
    """The text of an error: the problem, the line with a caret, and what to do."""
    return "\n".join(part for part in (problem, site and str(site), advice and f"  {advice}") if part)
