"""How a row fails. The API turns these into the exceptions that a user sees."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ...errors import CompileError, DeviceError, NablaError
from ...ir.interpreter import PathFailed
from ...passes.plan import Each
from ..compiling.build import Build
from ..launch import Arguments, Launch
from .request import Rows


@dataclass
class Failure(Exception):
    row: int

    def __post_init__(self) -> None:
        self.note = ""  # says whose path it was, if not one of the call's own


@dataclass
class CheckFailure(Failure):
    """A check has failed in one of a row's stages. It holds all that is needed to run that stage again."""

    error: PathFailed
    each: Each
    build: Build
    arguments: Arguments
    launch: Launch | None = None  # None if the row shared its launch with others

    @property
    def path(self) -> int | None:
        """The number of the payoff's path. There is none if the fault lies in a batch's sums."""
        assert self.launch
        return {Each.ROW: self.launch.first_path, Each.PATH: self.error.path}.get(self.each)


@dataclass
class Refusal(Failure):
    """A row has met an error that is ready to be raised."""

    error: Exception


@contextmanager
def refusing_row(row: int) -> Iterator[None]:
    """Blame one row for any error of the user's that the work on it raises."""
    try:
        yield
    except (NablaError, ValueError) as error:
        if isinstance(error, CompileError | DeviceError):  # no row is to blame
            raise
        raise Refusal(row, error) from None


@contextmanager
def standing_for(rows: Rows, note: str = "") -> Iterator[None]:
    """Renumber the failure of a run made on behalf of another, in which each row stands for one of `rows`."""
    try:
        yield
    except Failure as failure:
        failure.row = rows[failure.row]
        failure.note = failure.note or note
        raise
