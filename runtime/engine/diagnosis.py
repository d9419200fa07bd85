"""Turns a failed path into the exception that the user sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ...errors import NablaError, NotANumberInput, NumericalError, amend
from ...ir import ops, pools
from ...ir.interpreter import Interpreter, Mask, PathFailed
from ...ir.nodes import Buffer, Function, Instruction, Space, Value
from ...ir.site import Site, describe
from ...passes.plan import Each
from ..launch import Inputs, Launch
from ..reference import interpreter_arguments
from .failure import CheckFailure, Failure, Refusal

# What first gave a NaN or an infinity: an operation and its line, or the name of a parameter.
Origin = tuple[str, Site | None] | str

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "fast_div": "/", "pow": "**"}


def explain(failure: Failure, labels: Mapping[str, str], replay: Callable[[int], object]) -> BaseException:
    """Turn a failure into the exception that the user sees.

    `labels` gives the user's name for each parameter, and `replay` runs one of the row's paths as plain Python.
    """
    if isinstance(failure, Refusal):
        error: BaseException = failure.error
    else:
        assert isinstance(failure, CheckFailure)
        error = _failed_check(failure, labels, (lambda _: None) if failure.note else replay)
    if failure.note:
        error.add_note(failure.note)
    return error


def _failed_check(failure: CheckFailure, labels: Mapping[str, str], replay: Callable[[int], object]) -> BaseException:
    check = failure.error.check
    path = failure.path
    assert check.fault
    kind = check.fault.exception
    message = check.fault.message
    if kind is NumericalError:
        return _numerical(failure, labels)
    error: BaseException | None = None
    if path is not None and kind not in (NablaError, OverflowError):
        try:
            with np.errstate(all="ignore"):
                replay(path)
        except Exception as raised:
            error = raised if type(raised) is kind else None
    where = describe(f"(on path {path})", check.site)
    if error is None:
        error = kind.__new__(kind)
        error.args = (message,)
    amend(error, where)
    vars(error).setdefault("path", path)
    return error.with_traceback(None)


def _numerical(failure: CheckFailure, labels: Mapping[str, str]) -> NumericalError:
    check = failure.error.check
    path = failure.path
    assert check.fault
    problem = check.fault.message[0].upper() + check.fault.message[1:]
    problem += "" if path is None else f" on path {path}"
    origin = _find_origin(failure)
    site = check.site
    advice = "" if path is None else f"To step through it as plain Python, call .replay(..., path={path})."
    if "Greek" in problem:
        advice = "Annotate an input that is always whole as `int`, or leave inputs out with greeks=[...]."
    if origin in (pools.RESULTS, pools.SLOPES):
        origin = "a call across paths has overflowed, as it can in fp32 on a very small or large state", None
    if isinstance(origin, str):
        message = f"{problem}, because the input `{labels.get(origin, origin)}` is or holds a NaN or an infinity"
        return NotANumberInput(describe(message, site), path)
    if origin:
        problem = f"{problem}, because {origin[0]}"
        site = origin[1] or site
    return NumericalError(describe(problem, site, advice), path)


def _find_origin(failure: CheckFailure) -> Origin | None:
    build = failure.build
    launch = failure.launch
    assert launch
    inputs = Inputs(build.layout, failure.arguments)  # with any resident array
    origins: dict[Hashable, Origin] = {}
    sums = launch.sums.copy()
    outputs = np.zeros(inputs.sizes[Space.OUTPUT]) if build.recipe.sampling else launch.outputs
    setup = build.part_for(Each.ROW).find_function()
    last = build.part_for(Each.BATCH if failure.each is Each.BATCH else Each.PATH).find_function()
    for function, memory, path in (
        (setup, inputs.numbers, 0),
        (last, outputs, failure.path or failure.error.path),
    ):
        arguments = interpreter_arguments(function, Launch(inputs, sums, memory), sums, 0, 1)
        watcher = _Watcher(arguments, launch.seed, path, origins)
        try:
            watcher.watch(function)
        except PathFailed as failed:
            return origins.get(failed.check.operands[0])
    return None  # only the target's own rounding gave it


class _Watcher(Interpreter):
    """Runs one path, and follows each NaN and infinity from where it first appears."""

    def __init__(self, arguments: Mapping[str, Any], seed: int, path: int, origins: dict[Hashable, Origin]) -> None:
        super().__init__(arguments, seed, path, 1)
        self.origins = origins  # by value, or by buffer and index; set-up's outputs by name and index

    def watch(self, function: Function) -> None:
        for parameter in function.parameters:
            if not isinstance(parameter, Buffer) and not np.isfinite(self.arguments[parameter.name]):
                self.origins[parameter] = self.origins.get((parameter.name, 0), parameter.name)
        self.run(function)

    def number(self, value: Value) -> Any:
        return np.ravel(self.values[value])[0].item()

    def note(self, key: Hashable, origin: Origin | None) -> None:
        if origin:
            self.origins[key] = origin
        else:
            self.origins.pop(key, None)

    def assign(self, target: Value, source: Value) -> None:
        super().assign(target, source)
        self.note(target, self.origins.get(source))

    def place(self, instruction: Instruction) -> tuple[Buffer | str, int]:
        buffer = instruction.buffer
        return buffer if buffer.space is Space.LOCAL else buffer.name, self.number(instruction.operands[1])

    def run_instruction(self, instruction: Instruction, mask: Mask) -> None:
        super().run_instruction(instruction, mask)
        op = instruction.op
        result = instruction.result
        operands = instruction.operands
        if op in (ops.STORE, ops.REMEMBER):
            number = self.number(operands[2])
            written = None if math.isfinite(number) else (f"a constant is {number}", instruction.site)
            self.note(self.place(instruction), self.origins.get(operands[2], written))
        if result is None or isinstance(result, Buffer):
            return
        if result.type.is_real and math.isfinite(self.number(result)):
            self.note(result, None)
        elif op is ops.LOAD:
            outside = (
                instruction.buffer.name if instruction.buffer.space is Space.INPUT and result.type.is_real else None
            )
            self.note(result, self.origins.get(self.place(instruction), outside))
        else:
            if op is ops.SELECT:
                operands = (operands[1] if self.number(operands[0]) else operands[2],)
            worst_first = sorted(operands, key=lambda operand: not math.isnan(self.number(operand)))
            inherited = next(filter(None, map(self.origins.get, worst_first)), None)
            self.note(result, inherited or (self.describe(instruction, result) if result.type.is_real else None))

    def describe(self, instruction: Instruction, result: Value) -> Origin:
        name = instruction.op.name
        numbers = [f"{self.number(operand):.6g}" for operand in instruction.operands]
        if name in ("select", "convert"):
            return f"a value became {self.number(result)} in {result.type.value}", instruction.site
        if name == "fma":
            text = "{} * {} + {}".format(*numbers)
        else:
            text = f" {_SYMBOLS[name]} ".join(numbers) if name in _SYMBOLS else f"{name}({', '.join(numbers)})"
        return f"{text} is {self.number(result)}", instruction.site
