"""Where in the user's source an instruction came from, and what a failed check means there."""

from __future__ import annotations

from dataclasses import dataclass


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
    # Set where a decision adds nothing to a Greek, as inside an interpolation.
    continuous: bool = False

    def __str__(self) -> str:
        callers = []
        caller = self.caller
        while caller:
            callers.append(f"called from {caller.function}, {caller.file}:{caller.line}")
            caller = caller.caller
        if len(callers) > 8:
            callers[4:-3] = ["..."]
        chain = f" ({'; '.join(callers)})" if callers else ""
        indent = len(self.text) - len(self.text.lstrip())
        carets = " " * (self.start - indent) + "^" * max(self.end - self.start, 1)
        return f"  {self.file}:{self.line}, in {self.function}{chain}\n      {self.text.strip()}\n      {carets}"


@dataclass(frozen=True, slots=True)
class Fault:
    """The exception that a failed check stands for."""

    exception: type[BaseException]
    message: str


class StoreFull(Exception):
    """The fault of a reverse sweep's store. Its message names the capacity that the runtime must raise."""


def describe(problem: str, site: Site | None, advice: str = "") -> str:
    """The text of an error: the problem, the line with a caret, and what to do."""
    return "\n".join(part for part in (problem, site and str(site), advice and f"  {advice}") if part)
