"""Gives the IR's interpreter the memory of a launch."""

from __future__ import annotations

from typing import Any

from ..ir.nodes import Buffer, Function, Space
from .launch import Floats, Launch


def interpreter_arguments(function: Function, launch: Launch, sums: Floats, row: int, paths: int) -> dict[str, Any]:
    """The arguments for `paths` paths, of which the first writes the launch's outputs at `row`."""
    inputs = launch.inputs
    arguments: dict[str, Any] = {}
    for parameter in function.parameters:
        if not isinstance(parameter, Buffer):
            arguments[parameter.name] = inputs.numbers[inputs.offset(parameter.name)]
        elif parameter.space is Space.OUTPUT:
            rows = launch.outputs.reshape(launch.paths, -1)[row : row + paths]
            arguments[parameter.name] = rows[:, inputs.span(parameter)]
        else:
            memory = {Space.INPUT: inputs.numbers, Space.SUM: sums, Space.OWN: launch.outputs}[parameter.space]
            arguments[parameter.name] = memory[inputs.span(parameter)]
    return arguments
