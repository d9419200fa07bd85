"""An attribute that is worked out when it is first read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Found = TypeVar("Found")


class lazy(Generic[Found]):
    """`functools.cached_property` without the lock that Python 3.11 gives it, which a fork can leave held."""

    def __init__(self, function: Callable[[Any], Found]) -> None:
        self.function = function
        self.__doc__ = function.__doc__

    def __get__(self, owner: Any, cls: type | None = None) -> Found:
        if owner is None:
            return self  # type: ignore[return-value]
        found: Found = vars(owner).setdefault(self.function.__name__, self.function(owner))
        return found

    if TYPE_CHECKING:  # without a real one, the value that an instance holds is read at no cost

        def __set__(self, owner: object, found: Found) -> None: ...
