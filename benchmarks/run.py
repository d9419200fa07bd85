"""Times nablajit beside its peers, after checking that they agree, and writes a report and a chart. It needs Linux.

Each run adds a JSON file to the output folder. The report covers all of them, so a benchmark can be run in parts.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contenders
import machine
import rates
import report
from catalogue import WORKLOADS
from results import Results, failures, label, rate_of, save
from variant import REALS, Estimate
from worker import WorkerError, call_once

RACES = {"gpu": rates.on_gpu, "cpu": rates.on_cpu}
TASKS = {
    "latency": ["latency.start_up", "latency.small_call"],
    "scaling": ["scaling.eight_cores", "scaling.ten_times", "scaling.memory asian", "scaling.memory localvol"],
}
SECTIONS = [*RACES, *TASKS]
NAMES = [*contenders.TARGETS, *contenders.PEER_NAMES]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS), help="for the cpu and gpu sections")
    add("--precisions", nargs="+", choices=list(REALS), default=list(REALS), help="for the cpu and gpu sections")
    add("--only", nargs="+", choices=SECTIONS + NAMES, default=SECTIONS, help="sections, targets and peers to run")
    add("--software-drivers", action="store_true", help="run GPU targets on drivers that use the CPU, which is slow")
    add("--out", type=Path, default=Path("build/benchmark"), metavar="DIR", help="default: %(default)s")
    add("--report-only", action="store_true", help="measure nothing, and rebuild the report and chart from the JSON")
    arguments = parser.parse_args()
    if arguments.report_only and not any(arguments.out.glob("run-*.json")):
        parser.error(f"{arguments.out} holds no results")
    return arguments


class Benchmark:
    """One run. It saves as it goes, so that a run that is cut short keeps what it had."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.start = arguments, time.monotonic()
        self.run = {
            "started": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime()),
            "command": command(arguments),
            "machine": machine.describe(),
            **{name: [] for name in ("devices", "rates", "tasks")},
            **{name: {} for name in ("references", "figures", "skipped", "failures")},
        }

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.start:3.0f} s] {text}", flush=True)

    def skip(self, name: str, reason: str) -> None:
        self.run["skipped"][name] = reason
        self.say(f"skipped {name}: {reason}")

    def attempt(self, task: str):
        self.run["tasks"].append(task)
        try:
            return call_once(*task.split())
        except WorkerError as error:
            self.run["failures"][task] = str(error)
            self.say(f"FAILED {task}: {error}")
            return {}

    def measure_rates(self, sides: list[str], names: list[str]) -> None:
        present, self.run["devices"], missing = contenders.find(sides, names, self.arguments.software_drivers)
        for name, reason in missing.items():
            self.skip(name, reason)
        workloads = self.arguments.workloads if present else ()
        with ThreadPoolExecutor(max(self.run["machine"]["threads"] // 4, 1)) as pool:
            found = pool.map(self.attempt, (f"nablajit_contender.reference {workload}" for workload in workloads))
        self.run["references"] = {workload: reference for workload, reference in zip(workloads, found) if reference}
        references = {workload: Estimate(**reference) for workload, reference in self.run["references"].items()}
        for side in sides:
            if entrants := [contender for contender in present if contender.side == side]:
                self.say(f"{side}: compiling for {', '.join(contender.name for contender in entrants)}")
                for records in RACES[side](entrants, references, self.arguments.precisions):
                    self.run["rates"] += records
                    save(self.run, self.arguments.out)
                    for record in records:
                        self.say(f"{label(record)}: {record.get('failure') or report.number(rate_of(record))}")

    def measure_figures(self, task: str) -> None:
        if task == "scaling.eight_cores" and self.run["machine"]["threads"] < 8:
            self.skip("cores", "this machine has fewer than 8")
            return
        for name, figures in self.attempt(task).items():
            self.run["figures"].setdefault(name, {}).update(figures)
            self.say(f"{name}: {', '.join(f'{case} {value:.3g}' for case, value in figures.items())}")
        save(self.run, self.arguments.out)

    def measure(self) -> list[str]:
        """Returns what failed or disagreed."""
        names = [name for name in self.arguments.only if name in NAMES]
        sections = [section for section in SECTIONS if section in self.arguments.only]
        if sides := [side for side in RACES if side in sections] or (list(RACES) if names else []):
            self.measure_rates(sides, names)
        for section in sections:
            for task in TASKS.get(section, ()):
                self.measure_figures(task)
        save(self.run, self.arguments.out)
        return failures(self.run["rates"], self.run["failures"])


def command(arguments: argparse.Namespace) -> str:
    """The command without its output folder, which means nothing to a reader of the report."""
    words = ["python benchmarks/run.py"]
    for option, everything in (("only", SECTIONS), ("workloads", WORKLOADS), ("precisions", REALS)):
        if set(chosen := getattr(arguments, option)) != set(everything):
            words += [f"--{option}", *chosen]
    return " ".join(words + ["--software-drivers"] * arguments.software_drivers)


def draw_chart(results: Results, file: Path) -> None:
    try:
        import chart
    except ImportError as error:
        print(f"skipped the chart: {error}")
    else:
        chart.draw(results, file)


def main() -> None:
    arguments = parse_arguments()
    problems = [] if arguments.report_only else Benchmark(arguments).measure()
    results = Results.load(arguments.out)
    (arguments.out / "report.md").write_text(report.markdown(results))
    draw_chart(results, arguments.out / "chart.svg")
    print(f"The report is {arguments.out / 'report.md'}")
    if problems:
        sys.exit("\n".join(f"FAILED {problem}" for problem in problems))


if __name__ == "__main__":
    main()
