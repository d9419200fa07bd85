"""What was written or stored with a release still works. Its files in data/ must never be written again."""

import math
import pickle
import sys
import tarfile

import numpy as np
import pytest
from support import ROOT, assert_close, run_script
from test_docs import output_of, run_code_blocks

import nablajit as nabla
from nablajit import quant

ARCHIVE = ROOT / "tests/data/release-6898510.tar.gz"  # its README, docs and examples
with tarfile.open(ARCHIVE) as archive:
    PAGES = [each.name for each in archive if each.name.endswith(".md") and b"```" in archive.extractfile(each).read()]
    EXAMPLES = [name for name in archive.getnames() if name.count("/") == 1 and name.endswith((".py", ".ipynb"))]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.quick(page="docs/architecture.md")
def test_the_docs_code_runs(page, release, tmp_path):
    run_code_blocks(release / page, release / "examples", tmp_path)


@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.slow
def test_the_examples_run(example, release, tmp_path):
    runner = ["-m", "IPython"] if example.endswith(".ipynb") else []
    assert output_of([sys.executable, "-W", "error::UserWarning", *runner, release / example], tmp_path)


def test_the_plug_in_runs_a_call_and_a_sweep(release, tmp_path):
    (release / "examples/plugin/counting-1.dist-info").mkdir()
    (release / "examples/plugin/counting-1.dist-info/METADATA").write_text("Name: counting\nVersion: 1\n")
    entry_point = "[nablajit.targets]\ncounting = nablajit_counting:COUNTING\n"
    (release / "examples/plugin/counting-1.dist-info/entry_points.txt").write_text(entry_point)
    script = """
        import math, sys, nablajit as nabla
        sys.path.append(sys.argv[1])
        payoff = nabla.jit(lambda x: math.exp(x * nabla.normal()), paths=9)
        for target in "cpu", "counting":
            print(payoff(0.3, target=target).greeks["x"], *payoff.sweep({"x": [0.1, 0.2]}, target=target).greeks["x"])
    """
    ours, theirs = np.loadtxt(run_script(script, tmp_path, release / "examples/plugin").splitlines())
    np.testing.assert_allclose(theirs, ours, rtol=1e-12)


def stored(name):
    return pickle.loads(pickle.loads((ROOT / "tests/data/release-6898510.pickle").read_bytes())[name])


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds the bytecode of Python 3.11")
def test_a_payoff_that_imported_our_functions_by_name():
    """It returns `x * normal() ** 2 + norm_cdf(x) + poisson(1.0)`."""
    result = stored("payoff")(0.5)
    assert result.value == pytest.approx(stored("value"), rel=1e-12)
    assert_close(result.value, result.stderr, 1.5 + (1 + math.erf(0.5 / 2**0.5)) / 2)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("numerical", nabla.NumericalError, "row 1"),
        ("input", ValueError, "NaN"),
        ("compile", nabla.CompileError, "open"),
        ("limit", nabla.CompileError, "nested"),
        ("device error", nabla.DeviceError, "cpu:3"),
    ],
)
def test_errors(name, kind, words):
    error = stored(name)
    assert isinstance(error, kind) and words in str(error)
    assert name != "numerical" or error.row == 1


def test_results_arrays_and_the_rest():
    model, market = quant.BlackScholes(0.2), quant.EquityMarket(100, 0.03)
    fresh = quant.european(model, market, 100, 1, paths=5000, gammas=["market.spot"])
    assert stored("greeks")["market.spot"] == pytest.approx(fresh.greeks["market.spot"], rel=1e-12)
    for gammas in stored("gammas"), stored("result").gammas:
        assert gammas["market.spot"]["model.vol"] == pytest.approx(fresh.gammas["market.spot"]["model.vol"], rel=1e-9)
    assert nabla.jit(lambda x: x.sum())(stored("array")).value == 3
    assert stored("device").id == "cpu:0" and stored("report").passed and "PASSED" in str(stored("report"))
    functions = [nabla.jit, nabla.array, nabla.devices, nabla.normal, nabla.exercise, quant.analytic.european]
    assert stored("functions") == [*functions, nabla.NablaWarning]
    assert stored("classes")[:2] == [type(quant.european), type(fresh)]
