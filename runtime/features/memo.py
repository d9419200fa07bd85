"""Remembers what was worked out from some of a call's arguments."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from ..launch import Arguments

_KEPT = 16
Result = TypeVar("Result")


class Memo(Generic[Result]):
    """Calls `function` with the named arguments alone, unless it was given the same ones lately."""

    def __init__(self, names: Sequence[str], function: Callable[[Arguments], Result]) -> None:
        self.names = names
        self.function = function
        self.known: dict[bytes, Result] = {}

    def __call__(self, arguments: Arguments) -> Result:
        own = {name: arguments[name] for name in self.names}
        digest = hashlib.sha256()
        for each in own.values():
            digest.update(repr(np.shape(each)).encode() + np.asarray(each, np.float64).tobytes())
        key = digest.digest()
        known = self.known
        if key not in known:  # another thread sees the old dict or the new one, whole
            self.known = known = dict([*list(known.items())[1 - _KEPT :], (key, self.function(own))])
        return known[key]
