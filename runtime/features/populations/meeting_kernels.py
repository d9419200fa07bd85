"""The source of `meetings.cuh`, and the numbers that its kernels are given."""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

import numpy as np

from ....frontend.builtins.populations.basis import MOST_STATES
from ....ir.nodes import BATCHES
from ....ir.pools import Kind
from ...backends.tiles import NO_FAILURE, Report
from ...launch import Floats
from .fits import STIFFNESS, cells_of, function_count, functions_for
from .host import Host
from .pieces import END
from .resuming import Shared

ADDING_THREADS, ATTENDING_THREADS = 128, 512  # in a work-group
HALTED = NO_FAILURE - 1  # as the report's lowest position
WORK_VECTORS = 3  # for each population, of as many numbers as a pool has terms
EVIDENCE_HEAD = 2  # a fit's evidence starts with its pool's number and its position


class Halt(IntEnum):
    """Why the queue has stopped. Of the reasons of several populations, the last here counts."""

    NONE = 0
    OFF_PLAN = 1  # the meeting is done, and the next piece is not the next in the queue
    FOR_HOST = 2  # a quantile, an overflow, or a regression some of whose functions may repeat others
    NO_ROOM = 3
    ENDED = 4


class Word(IntEnum):
    """Of the status, after its `Report`. Then come flags for the pools that have met, and the pieces in the queue."""

    HALT = len(Report)
    ARRIVED = HALT + 1  # work-groups that are done with this meeting
    FILLED = HALT + 2  # entries of the logs
    FITS = HALT + 3  # regressions that the device has solved
    LAUNCHES = HALT + 4  # of the queue, whose meetings are done
    NEXT_PIECE = HALT + 5
    FLAGS = HALT + 6


class FlightFacts(NamedTuple):
    """The kernels' `Flight`. Each field that is named after a buffer is its offset."""

    populations: int
    size: int
    paths: int
    outputs: int
    pools: int
    integers: int
    report: int
    cell: int
    terms: int
    shared: int
    results: int
    slopes: int
    has_f32: int  # whether the inputs have such a copy
    entries: int  # for which each population's logs have room
    fits: int  # likewise
    most_terms: int
    inverse_size: int
    evidence_size: int  # of the sums from which misfit.py judges one fit
    groups: int  # see `Host`


class PoolFacts(NamedTuple):
    """The kernels' `Pool`."""

    kind: int
    is_adjoint: int
    cells: int
    terms: int
    results: int
    monomials: int = 0
    functions: int = 0
    basis: int = 0  # an offset among the reals


@cache
def kernel_source() -> str:
    def declared(*names: str) -> str:
        return f"int {', '.join(names)};"

    def listed(prefix: str, members: type[IntEnum]) -> str:
        return ", ".join(f"{prefix}{each.name} = {each.value}" for each in members)

    return Template(files(__package__).joinpath("meetings.cuh").read_text(encoding="utf-8")).substitute(
        adding_threads=ADDING_THREADS,
        attending_threads=ATTENDING_THREADS,
        batches=BATCHES,
        end=END,
        work_vectors=WORK_VECTORS,
        evidence_head=EVIDENCE_HEAD,
        no_failure=NO_FAILURE,
        halted=HALTED,
        most_functions=max(map(function_count, range(1, MOST_STATES + 1))),
        kinds=", ".join(each.name for each in Kind),
        halts=listed("HALT_", Halt),
        words=listed("", Word),
        shared=listed("", Shared),
        flight_fields=declared(*FlightFacts._fields),
        pool_fields=declared(*PoolFacts._fields),
    )


def _basis_of(states: int, paths: int) -> Floats:
    """As `Basis` in the kernels reads it."""
    functions, cost = functions_for(states)
    is_used = np.asarray(functions.any(axis=1))  # as [cell, function]
    first, last = is_used.argmax(axis=0), len(is_used) - 1 - is_used[::-1].argmax(axis=0)
    return np.concatenate([functions.ravel(), cost.ravel() * (STIFFNESS / paths), first, last])


def describe_pools(host: Host) -> tuple[list[PoolFacts], Floats]:
    """The facts of each pool by its number, and the kernels' `reals`."""
    reals = [np.array([host.least_spread, host.least_eigenvalue])]
    starts = {}
    for states in {each.states for each in host.pools} - {0}:
        starts[states] = sum(map(len, reals))
        reals.append(_basis_of(states, host.flight.size))
    described = []
    for number, pool in enumerate(host.pools):
        basis = (*functions_for(pool.states)[0].shape[1:], starts[pool.states]) if pool.states else ()
        kind = list(Kind).index(pool.kind)
        described.append(PoolFacts(kind, host.is_adjoint(number), cells_of(pool), pool.terms, pool.results, *basis))
    return described, np.concatenate(reals)
