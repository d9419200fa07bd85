"""Remembers what was worked out from some of a call's arguments."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

_KEPT = 16
Result = TypeVar("Result")


class Memo(Generic[Result]):
    """Calls `function` with the named arguments alone, unless it was given the same ones lately."""

    def __init__(self, names: Sequence[str], function: Callable[[Mapping[str, Any]], Result]) -> None:
        self.names, self.function = names, function
        self.known: dict[bytes, Result] = {}

    def __call__(self, arguments: Mapping[str, Any]) -> Result:
        own, digest = {name: arguments[name] for name in self.names}, hashlib.sha256()
        for each in own.values():
            digest.update(repr(np.shape(each)).encode() + np.asarray(each, np.float64).tobytes())
        key, known = digest.digest(), self.known
        if key not in known:  # another thread sees the old dict or the new one, whole
            self.known = known = dict([*list(known.items())[1 - _KEPT :], (key, self.function(own))])
        return known[key]
