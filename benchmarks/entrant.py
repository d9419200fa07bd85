"""One contender on one workload, inside its worker: compile the variants, keep the fastest, and time it on request."""

import importlib
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

from catalogue import MAIN_TARGETS, SMALL
from timing import sized, timed
from variant import Case, Run

FEWEST_CHECKED_PATHS = 1 << 14
TRIAL_SECONDS = 0.02
# A GPU runs this many paths side by side, so fewer take just as long, and understate the rate of a long path.
PATHS_THAT_FILL_A_GPU = 1 << 17


@dataclass
class Entry:
    case: Case
    runs: dict[str, Run] = field(default_factory=dict)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    fastest: Run | None = None
    paths: int = 0

    def leave_out(self, name: str, error: Exception) -> None:
        traceback.print_exception(error)
        self.left_out[name] = f"{type(error).__name__}: {error}".splitlines()[0][:200]

    def trial_rates(self) -> dict[str, float]:
        sizes, rates = {}, {}
        if len(self.runs) == 1 and self.case.device not in ("cpu", "gpu"):
            return dict.fromkeys(self.runs, 1)  # nablajit has no choice to make
        for name, run in self.runs.items():
            try:
                run(1024)
                sizes[name] = sized(run, TRIAL_SECONDS)[0].paths
            except Exception as error:  # such as a variant that needs more memory than there is
                self.leave_out(name, error)
        for _ in range(3):
            for name, paths in sizes.items():
                if name not in rates or rates[name] > max(rates.values()) / 2:
                    rates[name] = max(rates.get(name, 0), paths / timed(self.runs[name], paths)[1])
        return rates

    def choose(self, seconds: float) -> dict:
        facts = {"precision": self.case.precision, "greeks": self.case.greeks, "left_out": self.left_out}
        if not (rates := self.trial_rates()):
            return facts | {"failure": "; ".join(self.left_out.values())}
        name = max(rates, key=rates.get)
        self.fastest = self.runs[name]
        # A call with many Greeks has costs that do not grow with its paths.
        if self.case.workload not in SMALL:
            seconds = max(seconds, min(5 * timed(self.fastest, 1024)[1], 4 * seconds))
        fewest = PATHS_THAT_FILL_A_GPU if self.case.device.startswith(MAIN_TARGETS["gpu"]) else 1024
        estimate = sized(self.fastest, seconds, fewest)[0]
        self.paths = estimate.paths
        if estimate.paths < FEWEST_CHECKED_PATHS and not estimate.errors:
            estimate = self.fastest(FEWEST_CHECKED_PATHS)
        facts |= {"variant": name, "trial_rates": rates, "compile_seconds": self.compile_seconds[name]}
        return facts | {"estimate": asdict(estimate), "paths": self.paths}


entries: list[Entry] = []


def require(module: str, side: str) -> None:
    importlib.import_module(module).require(side)


def compile_variants(module: str, workload: str, precisions: list[str], device: str, threads: int, budget: float):
    """Every case gets its first variant. The others are started only within `budget` seconds."""
    deadline, jobs = time.monotonic() + budget, []
    for case in (Case(workload, precision, greeks, device) for precision in precisions for greeks in (True, False)):
        if variants := importlib.import_module(module).variants(case):
            entries.append(Entry(case))
            jobs += [(rank, entries[-1], *variant) for rank, variant in enumerate(variants.items())]

    def compile_one(job) -> None:
        rank, entry, name, build = job
        start = time.monotonic()
        if rank and start > deadline:
            entry.left_out[name] = "no time was left to compile it"
            return
        try:
            entry.runs[name] = build()
            entry.compile_seconds[name] = time.monotonic() - start
        except Exception as error:
            entry.leave_out(name, error)

    jobs.sort(key=lambda job: job[0])
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(compile_one, jobs))


def choose(seconds: float) -> list[dict]:
    """For each case, the fastest variant and what it estimates, in a run that is sized to last `seconds`."""
    return [entry.choose(seconds) for entry in entries]


def time_once(numbers: list[int]) -> list[float]:
    return [timed(entries[number].fastest, entries[number].paths)[1] for number in numbers]
