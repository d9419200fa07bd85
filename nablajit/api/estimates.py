"""The numbers behind a result."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..errors import NablaError
from ..frontend.tracer import Path
from ..runtime.launch import Floats
from .arguments import InputTree, leaves
from .derivatives import Numbers, PendingNumbers
from .residuals import Residuals

# A run's seed, its first path, the path after its last, and its population or 0.
Draws: TypeAlias = tuple[int, int, int, int]


@dataclass(slots=True)
class Estimates:
    """The facts and numbers of one call, for all its outputs. A fact is None where combined results differ in it."""

    paths: int | None
    seed: int | None
    device: str | None
    precision: str | None
    seconds: float
    values: Floats
    errors: Floats
    inputs: InputTree
    gamma_inputs: InputTree  # those that the Greeks are differentiated by
    # From whether the standard errors are wanted, and one input or two: as [row, output * element of each input].
    derivatives: Numbers | PendingNumbers
    draws: tuple[Draws, ...] = ()  # of each run behind it
    dependencies: Collection[Path] = ()  # the inputs that it depends on. Those that have Greeks may be missing.
    scenarios: Sequence[Any] | None = None  # the names of a sweep's rows, which are then every array's first axis
    row_labels: Sequence[Any] | None = None  # those that pandas gave the rows, by which others are matched to them
    left_out: Mapping[Path, str] | None = None  # the inputs whose Greeks could not be combined, and why

    @property
    def rows(self) -> tuple[int, ...]:
        return () if self.scenarios is None else (len(self.scenarios),)

    @property
    def undifferentiated(self) -> set[Path]:
        """The inputs that it depends on, but has no Greeks by."""
        return set(self.dependencies).difference(each.path for each in leaves(self.inputs))

    @property
    def residuals(self) -> Residuals:
        residuals = self.derivatives.settled().residuals
        if residuals is None:
            raise NablaError(
                "This result was pickled in format 1, which kept no batches, so it cannot be combined or summed. "
                "Run the call again, or work with its .value and .greeks."
            )
        return residuals
