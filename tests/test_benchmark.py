"""The benchmark's checks and arithmetic. Nothing here is timed."""

import math
from dataclasses import asdict

import nablajit_contender
import pytest
import rates
import report
import run
from agreement import disagreements
from aims import aims
from contenders import Contender
from results import Results, save
from variant import Case, Estimate
from worker import Worker, WorkerError
from workloads import CASES

REFERENCE = Estimate(1_000_000, {"price": 10, "spot": 0.5}, {"price": 0.01, "spot": 0.001})


def record(contender, rate, workload="asian", greeks=True):
    case = {"side": "cpu", "contender": contender, "workload": workload, "precision": "fp64", "greeks": greeks}
    return case | {"paths": rate * 1e5, "seconds": [0.3, 0.1, 0.2], "compile_seconds": 0.25, "left_out": {}}


def made_up_run(records, started="2000-01-01 00:00:00", **fields):
    machine = {"processor": "abacus", "cores": 1, "threads": 1, "versions": {"jax": "1.0"}}
    empty = {"devices": [], "tasks": [], "figures": {}, "skipped": {}, "failures": {}}
    return {"started": started, "command": "run.py", "machine": machine, "rates": records, **empty, **fields}


@pytest.mark.parametrize(
    ("paths", "means", "blamed"),
    [
        (1_000_000, {"price": 10.03, "spot": 0.498}, []),
        (1_000_000, {"price": 10.2, "spot": 0.5}, ["price"]),
        (10_000, {"price": 10.2}, []),
        (1_000_000, {"price": 10, "spot": 0.52}, ["d/d spot"]),
        (1_000_000, {"price": math.nan}, ["price"]),
    ],
)
def test_agreement_allows_the_noise_of_the_paths_run_and_no_more(paths, means, blamed):
    found = disagreements(Estimate(paths, means), REFERENCE, "fp32")
    assert [text.partition(" is ")[0] for text in found] == blamed


def test_a_wrong_price_is_not_timed_and_fails_the_command(tmp_path, monkeypatch):
    class WrongWithGreeks:
        def call(self, function, *arguments, limit):
            if function == "entrant.time_once":
                assert arguments == ([1],)
                return [0.1]
            facts = {"precision": "fp64", "paths": 1000, "left_out": {}}
            estimates = {True: Estimate(10**6, {"price": 11}), False: Estimate(10**6, {"price": 10})}
            return [facts | {"greeks": greeks, "estimate": asdict(each)} for greeks, each in estimates.items()]

        def close(self):
            pass

    monkeypatch.setattr(Contender, "start", lambda *_: WrongWithGreeks())
    monkeypatch.setattr(run.contenders, "find", lambda *_: ([Contender("jax", "gpu", "jax_peer", "gpu")], [], {}))
    monkeypatch.setattr(run, "call_once", lambda *_: asdict(REFERENCE))
    monkeypatch.setattr(run, "draw_chart", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["run.py", "--only", "gpu", "--workloads", "asian", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"gpu jax, asian fp64 with Greeks: .* price is 11 "):
        run.main()
    results = Results.load(tmp_path)
    assert results.rate("gpu", "jax", "asian", "fp64", True) is None
    assert results.rate("gpu", "jax", "asian", "fp64", False) == 0.01
    assert "price is 11" in (tmp_path / "report.md").read_text()


def test_a_lost_worker_is_a_failure_with_its_reason():
    with Worker() as worker:
        with pytest.raises(WorkerError, match="ValueError"):
            worker.call("math.sqrt", -1, quiet=True)
        assert worker.call("math.sqrt", 4) == 2
        with pytest.raises(WorkerError, match="took more than"):
            worker.call("time.sleep", 60, limit=0.01)
        lane = rates.Lane(Contender("wgpu", "gpu", "", "wgpu:0", fp64=False), "asian", ["fp64", "fp32"])
        lane.worker = worker
        records = rates.race([lane], REFERENCE, rounds=1)
    assert [(each["precision"], "process ended" in each["failure"]) for each in records] == [("fp32", True)] * 2


def test_the_report_takes_its_ratios_from_the_best_times():
    records = [record("cpu-jit", 2), record("cpu-jit", 2.4, greeks=False), record("jax", 0.25), record("drjit", 1)]
    results = Results([made_up_run(records, figures={"small call": {"european": 8e-5}, "steps": {"a": 9, "b": 12}})])
    text = report.markdown(results)
    assert "| asian | fp64 | 2.00 | 0.250 (8.00) | 1.00 (2.00) |" in text
    assert "over JAX: asian, barrier, heston | at least 5 | 8.00 | met in the 1 of 6 measured |" in text
    assert "over Dr.Jit: asian, barrier, heston | at least 3 | 2.00 | missed: asian fp64 2.00 |" in text
    assert "`cpu-jit`: european, asian, barrier | at most 1.3 | 1.20 | met" in text
    assert "microseconds | at most 100 | 80.0 | met |" in text
    assert "| at most 11 | 9.00 to 12.0 | missed: b 12.0 |" in text
    assert {aim.verdict for aim in aims(results) if "cuda" in aim.title} == {"not measured"}


def test_runs_in_one_folder_add_up_and_the_later_one_counts(tmp_path):
    save(made_up_run([record("cpu-jit", 1), record("jax", 0.5)], skipped={"cpu drjit": "no LLVM"}), tmp_path)
    assert "no LLVM" in report.markdown(Results.load(tmp_path))
    assert not Results.load(tmp_path).mixes_runs("cpu")
    save(made_up_run([record("cpu-jit", 3), record("drjit", 1)], "2000-01-02 00:00:00"), tmp_path)
    text = report.markdown(Results.load(tmp_path))
    assert "0.500 (6.00)" in text and "different runs" in text and "no LLVM" not in text


def test_a_later_run_clears_a_failure_of_a_case_that_the_contender_does_not_have():
    lost = [record("jax", 1, "hedge", greeks) | {"failure": "its process ended"} for greeks in (True, False)]
    first = made_up_run([*lost, record("jax", 2, greeks=False)])
    assert len(Results([first]).failures) == 2
    results = Results([first, made_up_run([record("jax", 3, "hedge")], "2000-01-02 00:00:00")])
    assert results.failures == []
    assert results.rate("cpu", "jax", "hedge", "fp64", True) == pytest.approx(3)
    assert results.rate("cpu", "jax", "asian", "fp64", False) == pytest.approx(2)


@pytest.mark.parametrize("workload", ["european", "asian", "barrier", "heston"])
@pytest.mark.quick(workload="asian")
def test_the_numba_peer_agrees_on_every_greek(workload):
    numba_peer = pytest.importorskip("numba_peer")
    reference = nablajit_contender.runner(*CASES[workload], pathwise=True)(50_000)
    estimate = numba_peer.build(Case(workload, "fp64", True, "cpu"))(20_000)
    assert estimate.means.keys() == reference.means.keys()
    assert disagreements(estimate, reference, "fp64") == []
