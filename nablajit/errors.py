"""The errors and warnings that nablajit raises."""

import gc
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_MOST_NAMES = 12
TOO_DEEP = "nests its calls, branches, expressions or containers too deeply for Python's recursion limit"


class NablaError(Exception):
    """The base class of `CompileError`, `DeviceError` and `NumericalError`."""


class CompileError(NablaError):
    """A payoff cannot be compiled. The message shows the line and what to write instead."""


class InternalError(CompileError):
    """nablajit itself is at fault, and not the payoff."""

    def __str__(self) -> str:
        return (
            f"nablajit has an internal fault: {self.args[0]}\n  Please report it, with the payoff and this traceback."
        )


class DeviceError(NablaError):
    """A target is unusable or has failed. The message says what to install or change."""


class NumericalError(NablaError):
    """A path gave a NaN or an infinity, or tested a NaN. The message names the line or the input at fault.

    Attributes:
        path: The number of the first such path, which `Payoff.replay` can run again.
        row: The row of a sweep in which it happened, or `None`.
    """

    row: int | None = None

    def __init__(self, message: str, path: int | None = None) -> None:
        super().__init__(message)
        self.path = path


class NotANumberInput(NumericalError, ValueError):
    """A numerical error whose cause is an argument."""


class NablaWarning(UserWarning):
    """The class of every warning. A result was returned, but needs care: an error bar may be too small, say."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """The compiler makes many small objects, and Python's collector would spend a third of its time on them."""
    usual = gc.get_threshold()
    is_frequent = 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS
    if is_frequent:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if is_frequent:
            gc.set_threshold(*usual)


@contextmanager
def compiling() -> Iterator[None]:
    """Sort the exceptions of a step of the compiler after the trace, which recurses as deeply as a payoff nests.

    Such a step refuses a payoff with a `NablaError`, so any other exception is its own fault.
    """
    try:
        with collecting_rarely():
            yield
    except RecursionError:
        raise CompileError(f"This payoff {TOO_DEEP}") from None
    except (NablaError, MemoryError, OSError, Warning):
        raise
    except Exception as error:
        raise InternalError(f"the compiler raised {error!r}") from error


def drop_own_frames(error: BaseException) -> None:
    """Cut nablajit's frames from the traceback of an error that is the user's to mend, and from that of its cause."""
    if isinstance(error, NablaError) and not isinstance(error, InternalError):
        for each in filter(None, (error, error.__cause__, error.__context__)):
            frames = each.__traceback__
            while frames and _is_own(frames.tb_frame):
                frames = frames.tb_next
            each.__traceback__ = frames


def _is_own(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("nablajit.") or module in ("contextlib", "functools")  # through which it calls itself


def listed(names: Iterable[str], most: int = _MOST_NAMES) -> str:
    """The first few of some names, for a message, and a count of the rest."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def amend(error: BaseException, text: str, separator: str = " ") -> None:
    """Add to an error's message. If its class makes its own, the text becomes a note."""
    if type(error).__str__ is BaseException.__str__ and [type(each) for each in error.args] in ([], [str]):
        error.args = (f"{error}{separator}{text}".lstrip(),)
    else:
        error.add_note(text)


def warn(message: str) -> None:
    """Issue a `NablaWarning` against the user's line that called into nablajit."""
    level = 1
    frame = inspect.currentframe()
    while frame and _is_own(frame):
        level += 1
        frame = frame.f_back
    warnings.warn(message, NablaWarning, stacklevel=level)
