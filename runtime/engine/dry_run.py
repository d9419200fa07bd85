"""Finds which build a job would use and how much its paths would store, with no device and no compiler."""

from __future__ import annotations

from dataclasses import replace

from ...errors import NablaError
from ...ir import ops
from ...ir.dataflow import Flow
from ...ir.interpreter import Interpreter
from ...ir.nodes import BATCHES, Function, Space, free_values, instructions
from ...ir.site import StoreFull
from ...passes.optimise.dead_code import keep_only
from ..compiling.build import Build
from ..launch import Launch
from ..reference import interpreter_arguments
from ..target import Executable
from .program import Attempt, Failure, Job, Program


def dry_run(program: Program, job: Job) -> tuple[Build, int | None]:
    """The bytes are for each path, and None if the job fails before they are known."""
    dry = _DryProgram(program.simplified, program.recipe, program.target, program.device)
    dry.wraps, dry.rules, attempt = program.wraps, program.rules, Attempt(dry)
    try:
        inputs = attempt.launch(replace(job, paths=min(job.paths, BATCHES), progress=None, executor=None)).inputs
    except (Failure, NablaError, LookupError):
        return dry.build(), None
    build = dry.build(checkpoints=attempt.checkpoints)
    return build, build.store_bytes(inputs)


def _interpreter(function: Function) -> Executable:
    def run(launch: Launch) -> None:
        arguments = interpreter_arguments(function, launch, launch.sums, 0, launch.paths)
        Interpreter(arguments, launch.seed, launch.first_path, launch.paths).run(function)

    return run


class _DryProgram(Program):
    def executables(self, build: Build, job: Job) -> list[Executable]:
        """Only what decides whether a store is full."""
        setup, path = build.plan.setup, build.plan.path
        faults = ((each, each.fault) for each in instructions(path.body) if each.op is ops.CHECK)
        checks = [each for each, fault in faults if fault and fault.exception is StoreFull]
        path = keep_only(path, Flow(path.body, control=True).upstream(checks))
        read = {value.name for value in free_values(path.body)}
        outputs = [each for each in setup.buffers(Space.OUTPUT) if each.name in read]
        setup = keep_only(setup, Flow(setup.body, control=True).upstream(outputs))
        return [_interpreter(setup), _interpreter(path), _nothing]


def _nothing(launch: Launch) -> None:
    pass
