"""The errors and warnings that nablajit raises."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

TOO_DEEP = "nests its calls, branches, expressions or containers too deeply for Python's recursion limit"


class NablaError(Exception):
    """The base of nablajit's own errors."""


class CompileError(NablaError):
    """A payoff cannot be compiled. The message shows the line and what to write instead."""


class DeviceError(NablaError):
    """A target is unusable or has failed. The message says what to install or change."""


class NumericalError(NablaError):
    """A NaN reached a decision, or a result is not finite. `path` is the first path on which it did."""

    row: int | None = None  # of a sweep

    def __init__(self, message: str, path: int | None = None) -> None:
        super().__init__(message)
        self.path = path


class NotANumberInput(NumericalError, ValueError):
    """A numerical error whose cause is an argument."""


class NablaWarning(UserWarning):
    """A result was computed, but something about it needs the user's attention."""


@contextmanager
def within_stack() -> Iterator[None]:
    """For each stage of the compiler, which recurses as deeply as a payoff nests."""
    try:
        yield
    except RecursionError:
        raise CompileError(f"This payoff {TOO_DEEP}") from None


def amend(error: BaseException, text: str, separator: str = " ") -> None:
    """Add to an error's message. If its class makes its own, the text becomes a note."""
    if type(error).__str__ is BaseException.__str__ and [type(each) for each in error.args] in ([], [str]):
        error.args = (f"{error}{separator}{text}".lstrip(),)
    else:
        error.add_note(text)


def warn(message: str) -> None:
    """Issue a `NablaWarning` against the user's line that called into nablajit."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("nablajit."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, NablaWarning, stacklevel=level)
