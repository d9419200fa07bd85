"""Every workload of the benchmark, and who runs it in which precision."""

from dataclasses import dataclass

import desk_programs
import desk_workloads
import workloads

SMALL, DESK, PROGRAMS = (tuple(each.CASES) for each in (workloads, desk_workloads, desk_programs))
MAIN_TARGETS = {"cpu": "cpu-jit", "gpu": "cuda"}
# The larger workloads run in the precision that each side is used in.
DESK_PRECISIONS = {"cpu": "fp64", "gpu": "fp32"}
DESK_PEERS = {"jax": "desk_jax_peer", "by-hand": "desk_by_hand"}


@dataclass(frozen=True)
class Workload:
    payoff: object
    inputs: dict
    greeks: bool | list[str] = True


WORKLOADS = {
    name: Workload(*case) for each in (workloads, desk_workloads, desk_programs) for name, case in each.CASES.items()
}


def module_for(contender, workload: str) -> str | None:
    """The module in which a contender has a workload, if it has it."""
    if workload in SMALL or contender.name in MAIN_TARGETS.values():
        return contender.module
    if workload in PROGRAMS or contender.name == "wgpu":
        return None
    return contender.module if contender.module == "nablajit_contender" else DESK_PEERS.get(contender.name)


def precisions_for(side: str, workload: str, wanted: list[str]) -> list[str]:
    return [each for each in wanted if workload in SMALL or each == DESK_PRECISIONS[side]]
