"""Races the contenders on each workload: compile, check against the reference, then time them in turn."""

import os
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from agreement import disagreements
from catalogue import SMALL, module_for, precisions_for
from contenders import Contender
from machine import separate_cores
from variant import Estimate
from worker import Worker, WorkerError

SECONDS = 0.1  # of one timed call
DESK_SECONDS, DESK_ROUNDS = 0.25, 3
ROUNDS = {"cpu": 7, "gpu": 3}
COMPILE_BUDGET = {"cpu": 120, "gpu": 60}
COMPILE_GRACE = {"cpu": 180, "gpu": 60}  # for the variants that began within the budget


class Lane:
    """One contender in one race. If its worker fails, it keeps the reason and the race goes on without it."""

    def __init__(self, contender: Contender, workload: str, precisions: list[str], core: int | None = None) -> None:
        self.contender, self.workload, self.core = contender, workload, core
        self.precisions = [precision for precision in precisions if contender.fp64 or precision == "fp32"]
        self.worker: Worker | None = None
        self.failure: str | None = None
        self.cases: list[dict] = []

    def call(self, function: str, *arguments, limit: float = 60):
        try:
            return [] if self.failure else self.worker.call(f"entrant.{function}", *arguments, limit=limit)
        except WorkerError as error:
            self.failure = str(error)
            return []

    def compile(self) -> None:
        if self.worker is None:
            contender, side = self.contender, self.contender.side
            self.worker = contender.start(self.core)
            # More threads than this would outnumber the cores, and stretch the reported times.
            threads = 2 if (side, contender.name) == ("gpu", "jax") else 1
            task = (
                module_for(contender, self.workload),
                self.workload,
                self.precisions,
                contender.device,
                threads,
                COMPILE_BUDGET[side],
            )
            self.call("compile_variants", *task, limit=COMPILE_BUDGET[side] + COMPILE_GRACE[side])

    def check(self, reference: Estimate) -> None:
        self.cases = self.call("choose", SECONDS if self.workload in SMALL else DESK_SECONDS, limit=120)
        for case in self.cases:
            if "failure" in case:
                continue
            if found := disagreements(Estimate(**case["estimate"]), reference, case["precision"]):
                case["failure"] = f"it disagrees with the reference: {'; '.join(found)}"

    def time_once(self) -> None:
        if numbers := [number for number, case in enumerate(self.cases) if "failure" not in case]:
            for number, seconds in zip(numbers, self.call("time_once", numbers)):
                self.cases[number].setdefault("seconds", []).append(seconds)
            if self.core is not None:
                time.sleep(0.03)  # its threads spin for a while, on the core that the next lane needs

    def records(self) -> list[dict]:
        facts = {"side": self.contender.side, "contender": self.contender.name, "workload": self.workload}
        if self.failure:
            cases = [{"precision": each, "greeks": greeks} for each in self.precisions for greeks in (True, False)]
            return [facts | case | {"failure": self.failure} for case in cases]
        return [facts | case for case in self.cases]

    def close(self) -> None:
        if self.worker is not None:
            self.worker.close()


def race(lanes: list[Lane], reference: Estimate, rounds: int, compile_each: Callable = map) -> list[dict]:
    with ExitStack() as stack:
        for lane in lanes:
            stack.callback(lane.close)
        list(compile_each(Lane.compile, lanes))
        for lane in lanes:
            lane.check(reference)
        for lane in lanes * rounds:
            lane.time_once()
    return [record for lane in lanes for record in lane.records()]


def on_cpu(contenders: list[Contender], references: dict[str, Estimate], precisions: list[str]) -> Iterator[list[dict]]:
    """The lanes of a race share one core. Races run side by side on up to half of the cores."""
    free = queue.SimpleQueue()
    for core in separate_cores()[-max(len(os.sched_getaffinity(0)) // 2, 1) :]:
        free.put(core)

    def pinned_race(workload: str, precision: str) -> list[dict]:
        core = free.get()
        try:
            lanes = [Lane(each, workload, [precision], core) for each in contenders if module_for(each, workload)]
            return race(lanes, references[workload], ROUNDS["cpu"] if workload in SMALL else DESK_ROUNDS)
        finally:
            free.put(core)

    pool = ThreadPoolExecutor(free.qsize())
    try:
        races = [
            pool.submit(pinned_race, workload, precision)
            for workload in references
            for precision in precisions_for("cpu", workload, precisions)
        ]
        yield from (finished.result() for finished in as_completed(races))
    finally:
        pool.shutdown(cancel_futures=True)


def on_gpu(contenders: list[Contender], references: dict[str, Estimate], precisions: list[str]) -> Iterator[list[dict]]:
    """JAX compiles every workload first, side by side. Then one race at a time has the GPU, and frees its memory."""
    races = {
        workload: [Lane(each, workload, chosen) for each in contenders if module_for(each, workload)]
        for workload in references
        if (chosen := precisions_for("gpu", workload, precisions))
    }
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        list(
            pool.map(Lane.compile, [lane for lanes in races.values() for lane in lanes if lane.contender.name == "jax"])
        )
        for workload, lanes in races.items():
            yield race(lanes, references[workload], ROUNDS["gpu"], pool.map)
