"""Checks on parameters. They run in plain Python, and compiled, where they are made once for all paths."""

from typing import Any

import numpy as np


def is_number(thing: object) -> bool:
    return not isinstance(thing, (np.ndarray, list, tuple))


def require_number(name: str, thing: Any) -> None:
    if not is_number(thing):
        raise TypeError(f"{name} must be one number, not {thing}")


def require_positive(name: str, number: float) -> None:
    require_number(name, number)
    if not number > 0:
        raise ValueError(f"{name} must be positive, not {number}")


def require_not_negative(name: str, number: float) -> None:
    require_number(name, number)
    if not number >= 0:
        raise ValueError(f"{name} must be 0 or more, not {number}")


def require_correlation(name: str, number: float) -> None:
    require_number(name, number)
    if not -1 <= number <= 1:
        raise ValueError(f"{name} must be between -1 and 1, not {number}")


def require_increasing(name: str, grid: Any) -> None:
    grid = np.asarray(grid)  # a Series would be indexed by label
    for i in range(len(grid) - 1):
        if not grid[i] < grid[i + 1]:
            raise ValueError(f"{name} must be in increasing order, but {grid[i + 1]} follows {grid[i]}")


def require_choice(name: str, choice: str, choices: tuple[str, ...]) -> None:
    if choice not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {choice!r}")


def sign_of(kind: str) -> int:
    """1 for a call, and -1 for a put."""
    require_choice("kind", kind, ("call", "put"))
    return 1 if kind == "call" else -1


def side_of(knock: str) -> tuple[int, bool]:
    """1 for a barrier below the spot or -1 for one above, and whether it knocks in."""
    require_choice("knock", knock, ("down-and-out", "down-and-in", "up-and-out", "up-and-in"))
    return 1 if knock.startswith("down") else -1, knock.endswith("in")
