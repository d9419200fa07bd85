"""The results in a folder: one JSON file for each run. Where two runs measured the same thing, the later one counts."""

import json
from pathlib import Path


def save(run: dict, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft"
    draft.write_text(json.dumps(run, indent=1))
    draft.replace(folder / f"run-{run['started'].replace(':', '').replace(' ', '-')}.json")


def label(record: dict) -> str:
    what = "with Greeks" if record["greeks"] else "price alone"
    return f"{record['side']} {record['contender']}, {record['workload']} {record['precision']} {what}"


def key_of(record: dict) -> tuple:
    return tuple(record[name] for name in ("side", "contender", "workload", "precision", "greeks"))


def rate_of(record: dict) -> float:
    """Million paths a second."""
    return record["paths"] / min(record["seconds"]) / 1e6


def failures(records, run_failures: dict[str, str]) -> list[str]:
    found = [f"{label(record)}: {record['failure']}" for record in records if "failure" in record]
    return found + [f"{name}: {reason}" for name, reason in run_failures.items()]


class Results:
    def __init__(self, runs: list[dict]) -> None:
        self.runs = sorted(runs, key=lambda run: run["started"])
        self.records, self.figures, self.skipped, failed = {}, {}, {}, {}
        for run in self.runs:
            latest = {key_of(record): record | {"run": run["started"]} for record in run["rates"]}
            # A lost worker fails with and without Greeks, even if its contender has only one of those cases.
            raced = {key[:-1] for key in latest}
            stale = {key for key in self.records if key[:-1] in raced} - latest.keys()
            self.records = {key: record for key, record in (self.records | latest).items() if key not in stale}
            for name, figures in run["figures"].items():
                self.figures.setdefault(name, {}).update(figures)
            self.skipped |= run["skipped"]
            failed = {name: reason for name, reason in failed.items() if name not in run["tasks"]} | run["failures"]
        measured = {f"{side} {contender}" for side, contender, *_ in self.records} | set(self.figures)
        self.skipped = {name: reason for name, reason in self.skipped.items() if name not in measured}
        self.failures = failures(self.records.values(), failed)

    @classmethod
    def load(cls, folder: Path) -> "Results":
        return cls([json.loads(file.read_text()) for file in folder.glob("run-*.json")])

    def contenders(self, side: str) -> list[str]:
        return list(dict.fromkeys(key[1] for key in self.records if key[0] == side))

    def record(self, side: str, contender: str, workload: str, precision: str, greeks: bool = True) -> dict | None:
        record = self.records.get((side, contender, workload, precision, greeks))
        return None if record is None or "failure" in record else record

    def rate(self, *key) -> float | None:
        return rate_of(record) if (record := self.record(*key)) else None

    def ratio(self, over: tuple, under: tuple) -> float | None:
        rates = self.rate(*over), self.rate(*under)
        return None if None in rates else rates[0] / rates[1]

    def mixes_runs(self, side: str) -> bool:
        """Whether contenders on one case were timed in different runs, which makes their ratios less sure."""
        cases = {(*key[2:], record["run"]) for key, record in self.records.items() if key[0] == side}
        return len(cases) > len({case[:-1] for case in cases})
