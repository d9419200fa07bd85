"""The Markdown report."""

from aims import Aim, aims
from catalogue import MAIN_TARGETS, WORKLOADS
from contenders import PEER_NAMES
from results import Results, label
from variant import REALS

SIDES = {"cpu": "One CPU core", "gpu": "GPU"}
METHOD = """This report compares nablajit's speed with its peers': JAX, Dr.Jit, numba and hand-written CUDA.
`make benchmark` writes it, and [Performance](performance.md#running-the-benchmark) describes each workload.

A rate is in millions of paths a second, including the random numbers, so higher is better. It is the best of several
calls of about 0.1 s, made after compiling and in turn with the peers' calls. nablajit runs with its default options,
and each peer in the fastest of several ways of writing the workload.

Before it is timed, each must agree with `cpu-jit` in fp64 on the price and the Greeks, within five standard errors.
For the hand-written CUDA, only one Greek is checked. In fp64, JAX, Dr.Jit and numba make each random number from 64
bits, and nablajit and the hand-written CUDA from 32. That costs JAX and Dr.Jit up to half their speed.

The first seven workloads are small. Those from phoenix on are of a desk's size. They run in fp64 on the CPU and in
fp32 on the GPU, in calls of 0.25 to 1 s. JAX smooths the jumps of phoenix and tranche, which is less work, so there
its price is allowed to be 0.5% out and its Greeks 20%. Its matrix products are in full fp32, as nablajit's are."""


def number(value: float | None) -> str:
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def bullets(title: str, lines: list[str]) -> list[str]:
    return [f"## {title}", "\n".join(f"- {line}" for line in lines)] if lines else []


def by_contender(results: Results, side: str, cell) -> str:
    """A table of `cell(contender, workload, precision)`, without its empty rows."""
    names = sorted(results.contenders(side), key=lambda name: name in PEER_NAMES)
    cases = [(workload, precision) for workload in WORKLOADS for precision in REALS]
    rows = [[*case, *(cell(name, *case) for name in names)] for case in cases]
    head = ["workload", "precision", *(PEER_NAMES.get(name, f"`{name}`") for name in names)]
    return table(head, [row for row in rows if any(row[2:])])


def side_sections(results: Results, side: str) -> list[str]:
    ours = MAIN_TARGETS[side]

    def rates(greeks: bool) -> str:
        def cell(name, *case):
            if "failure" in results.records.get((side, name, *case, greeks), {}):
                return "[failed](#failures)"
            ratio = name in PEER_NAMES and results.ratio((side, ours, *case, greeks), (side, name, *case, greeks))
            return number(results.rate(side, name, *case, greeks)) + (f" ({number(ratio)})" if ratio else "")

        return by_contender(results, side, cell)

    def compile_seconds(*key):
        return f"{record['compile_seconds']:.2f}" if (record := results.record(side, *key)) else ""

    mixed = " **Some of these ratios join figures from different runs.**" * results.mixes_runs(side)
    return [
        f"## {SIDES[side]}",
        f"The price and all Greeks. In brackets, the rate of `{ours}` over the peer's.{mixed}",
        rates(greeks=True),
        "The price alone.",
        rates(greeks=False),
        "Seconds to compile with Greeks: the first call, with an empty cache and the libraries loaded.",
        by_contender(results, side, compile_seconds),
    ]


def aim_row(aim: Aim) -> list[str]:
    values = sorted(aim.known.values())
    measured = " to ".join(dict.fromkeys(map(number, values[:1] + values[-1:])))
    misses = ", ".join(f"{case} {number(value)}" for case, value in aim.misses.items())
    verdict = f"{aim.verdict}: {misses}" if misses and len(aim.measured) > 1 else aim.verdict
    return [aim.title, f"{'at least' if aim.at_least else 'at most'} {aim.bound:g}", measured, verdict]


def run_row(run: dict) -> list[str]:
    machine = run["machine"]
    devices = [f"`{device['target']}` on {device['name']} ({device['driver']})" for device in run["devices"]]
    hardware = "; ".join([f"{machine['processor']}, {machine['cores']} cores, {machine['threads']} threads", *devices])
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return [run["started"], f"`{run['command']}`", hardware, versions]


def markdown(results: Results) -> str:
    left_out = [
        f"{label(record)}, variant '{name}': {reason}"
        for record in results.records.values()
        if "failure" not in record
        for name, reason in record["left_out"].items()
    ]
    parts = [
        "# Benchmark",
        METHOD,
        table(["run, UTC", "command", "hardware", "versions"], [run_row(run) for run in results.runs]),
        *["Where two runs measured the same thing, the later one counts."] * (len(results.runs) > 1),
        *(part for side in SIDES if results.contenders(side) for part in side_sections(results, side)),
        "## Aims",
        "The project's own goals for speed. Each is with Greeks and in both precisions, unless it says otherwise.\n"
        "Those on cores, first calls and growth are measured in fp64.",
        table(["measure", "aim", "measured", "result"], [aim_row(aim) for aim in aims(results)]),
        *bullets("Failures", results.failures),
        *bullets("Skipped", [f"{name}: {reason}" for name, reason in results.skipped.items()] + left_out),
    ]
    return "\n\n".join(parts) + "\n"
