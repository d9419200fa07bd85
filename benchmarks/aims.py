"""The speed aims, and what was measured for each."""

from dataclasses import dataclass

from catalogue import DESK, DESK_PRECISIONS, PROGRAMS, SMALL
from results import Results
from variant import REALS

PATH_DEPENDENT = ("asian", "barrier", "heston")
MANY_INPUTS = ("localvol", "basket", "libor")
MANY_OUTPUTS = ("profile", "strip")
ONE_OUTPUT = tuple(name for name in (*DESK, *PROGRAMS) if name not in ("smile", *MANY_OUTPUTS))
GREEK_COSTS = (
    (("european", "asian", "barrier"), 1.3),
    (("heston",), 1.5),
    (MANY_INPUTS, 5),
    (ONE_OUTPUT, 5),
    (MANY_OUTPUTS, 4),
)
DESK_OVER_JAX = (
    (["index20"], 6),
    (["phoenix"], 5),
    (["hedge", "smile"], 3),
    (["cva", "index100"], 2),
    (["rough", "tranche"], 1),
)


@dataclass(frozen=True)
class Aim:
    title: str
    bound: float
    at_least: bool
    measured: dict[str, float | None]

    @property
    def known(self) -> dict[str, float]:
        return {case: value for case, value in self.measured.items() if value is not None}

    @property
    def misses(self) -> dict[str, float]:
        sign = 1 if self.at_least else -1
        return {case: value for case, value in self.known.items() if sign * value < sign * self.bound}

    @property
    def verdict(self) -> str:
        if not self.known:
            return "not measured"
        if self.misses:
            return "missed"
        return (
            "met" if self.known == self.measured else f"met in the {len(self.known)} of {len(self.measured)} measured"
        )


def aims(results: Results) -> list[Aim]:
    def faster(side, ours, other, name, workloads, bound, precisions=tuple(REALS)) -> Aim:
        cases = [(workload, precision) for workload in workloads for precision in precisions]
        measured = {" ".join(case): results.ratio((side, ours, *case), (side, other, *case)) for case in cases}
        only = f", {precisions[0]}" if len(precisions) == 1 else ""
        return Aim(f"`{ours}` over {name}: {', '.join(workloads)}{only}", bound, True, measured)

    def greek_cost(side, target, workloads, bound) -> Aim:
        precisions = REALS if workloads[0] in SMALL else [DESK_PRECISIONS[side]]
        keys = [(side, target, workload, precision) for workload in workloads for precision in precisions]
        measured = {" ".join(key[2:]): results.ratio((*key, False), (*key, True)) for key in keys}
        return Aim(f"Time with Greeks over price alone, `{target}`: {', '.join(workloads)}", bound, False, measured)

    def first_call(side, target, workload, bound) -> Aim:
        record = results.record(side, target, workload, DESK_PRECISIONS[side])
        title = f"First call of {workload} with Greeks on `{target}`, cold, seconds"
        return Aim(title, bound, False, {workload: record and record["compile_seconds"]})

    def figure(name, title, bound, at_least=False, scale=1) -> Aim:
        return Aim(title, bound, at_least, {case: scale * x for case, x in results.figures.get(name, {}).items()})

    return [
        faster("gpu", "cuda", "by-hand", "CUDA by hand", ("european", *PATH_DEPENDENT, "localvol"), 0.9),
        *(
            faster("gpu", target, "cuda", "`cuda`", ("asian", "heston"), 0.8, ["fp32"])
            for target in ("vulkan", "opencl")
        ),
        faster("cpu", "cpu-jit", "jax", "JAX", PATH_DEPENDENT, 5),
        faster("cpu", "cpu-jit", "drjit", "Dr.Jit", PATH_DEPENDENT, 3),
        faster("cpu", "cpu-jit", "jax", "JAX", MANY_INPUTS, 3),
        faster("gpu", "cuda", "jax", "JAX", MANY_INPUTS, 3),
        *(faster("gpu", "cuda", "jax", "JAX", *aim, ["fp32"]) for aim in DESK_OVER_JAX),
        faster("gpu", "cuda", "by-hand", "CUDA by hand", ("cva", "hedge", "index20"), 0.6, ["fp32"]),
        faster("cpu", "cpu-jit", "jax", "JAX", ("cva", "hedge", "rough", "index100"), 2, ["fp64"]),
        *(faster("gpu", target, "cuda", "`cuda`", DESK, 0.4, ["fp32"]) for target in ("vulkan", "opencl")),
        figure("cores", "`cpu-jit` on 8 cores over 1", 7, at_least=True),
        *(greek_cost(*where, *cost) for where in (("cpu", "cpu-jit"), ("gpu", "cuda")) for cost in GREEK_COSTS),
        first_call("cpu", "cpu-jit", "term_sheet", 10),
        first_call("gpu", "cuda", "cva", 5),
        figure("cold call", "First call of asian on `cpu-jit`, cold, seconds", 0.5),
        figure("cached call", "The same from the disk cache in a new process, seconds", 0.1),
        figure("import", "`import nablajit` after `import numpy`, seconds", 0.15),
        figure("small call", "A warm call of 1,000 European paths on `cpu-jit`, microseconds", 100, scale=1e6),
        *(figure(name, f"Time for 10 times the {name}, `cpu-jit`", 11) for name in ("paths", "steps", "inputs")),
        # The aim is no more memory. A process's peak moves by a few percent without any cause in the program.
        figure("memory", "Peak memory for 10 times the paths, `cpu-jit`", 1.05),
    ]
