"""Marks the functions that are passes, so that the tests can verify the IR after every one of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from ..errors import InternalError
from ..ir.nodes import Function
from ..ir.verifier import InvalidIR, verify

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made", bound=Function | tuple[Function, ...])

PASSES: list[str] = []  # the names of those that have been imported
verifying = False  # it would add a fifth to the time to compile


def ir_pass(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    PASSES.append(function.__name__)

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Made:
        made = function(*arguments, **keywords)
        if verifying:
            try:
                for each in made if isinstance(made, tuple) else (made,):
                    verify(each)
            except InvalidIR as error:
                raise InternalError(f"after {function.__name__}, {error}") from error
        return made

    return run
