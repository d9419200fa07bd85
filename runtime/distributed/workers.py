"""Runs a launch on an executor: a task for each of its blocks, whose sums are added in order as on one machine."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from threading import Thread
from typing import Any

import numpy as np

from ...ir.interpreter import PathFailed
from ...ir.nodes import BATCHES
from ..launch import Floats, Launch
from ..target import Target
from .parcel import Parcel, Ticket, ticket_for, unpack

_MOST_TASKS, _MOST_BYTES = 128, 1 << 28  # in flight


def in_order(
    executor: Executor, function: Callable[[Any], Any], tasks: Iterable[Any], window: int
) -> closing[Generator[Any]]:
    """Like `Executor.map`, with only so many tasks in flight. Leaving the context cancels those that wait."""

    def results() -> Generator[Any]:
        waiting, pending = iter(tasks), deque[Future[Any]]()
        try:
            while True:
                pending.extend(executor.submit(function, task) for task in islice(waiting, window - len(pending)))
                if not pending:
                    return
                yield pending[0].result()
                pending.popleft()
        finally:
            if pending:  # Dask takes milliseconds for each, which Ctrl-C must not wait for
                Thread(target=lambda: [future.cancel() for future in reversed(pending)], daemon=True).start()

    return closing(results())


@dataclass
class _Task:
    kernel: bytes
    inputs: bytes
    slots: int
    outputs: int
    fields: dict[str, Any]  # the rest of its `Launch`


def run_paths(task: _Task) -> tuple[Floats, Floats, Ticket | None]:
    """What a worker runs."""
    launch = Launch(pickle.loads(task.inputs), np.zeros((task.slots, BATCHES)), np.zeros(task.outputs), **task.fields)
    try:
        unpack(task.kernel).executable(launch)
    except PathFailed as error:
        return launch.sums, launch.outputs, ticket_for(error)
    return launch.sums, launch.condensed(), None


@dataclass
class Workers:
    executor: Executor
    parcel: Parcel
    target: Target

    def __call__(self, launch: Launch) -> None:
        row = self.parcel.row_size
        size = launch.end if launch.condense else self.target.block_size(launch)
        inputs = pickle.dumps(launch.inputs)
        shared = {"seed": launch.seed, "threads": launch.threads, "whole": launch.whole, "condense": launch.condense}

        def task(begin: int, end: int) -> _Task:
            fields = shared | {"first_path": launch.origin + begin, "paths": end - begin}
            return _Task(self.parcel.data, inputs, len(launch.sums), row * (end - begin) or launch.outputs.size, fields)

        window = min(_MOST_TASKS, 2 + _MOST_BYTES // (launch.sums.nbytes + len(inputs)))
        tasks = (task(*piece) for piece in launch.pieces(size))
        with in_order(self.executor, run_paths, tasks, window) as results, np.errstate(all="ignore"):
            for (begin, end), (sums, outputs, ticket) in zip(launch.pieces(size), results):
                if ticket:
                    raise self.parcel.failure(ticket)
                launch.sums += sums
                if launch.condense:
                    launch.outputs, launch.condense = outputs, None
                elif row:
                    launch.outputs[row * (begin - launch.begin) : row * (end - launch.begin)] = outputs
                else:
                    launch.outputs += outputs
                launch.report(end)
