"""Finding a payoff's source wherever Python was given it, and never running stale code."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

import nablajit as nabla
from nablajit.frontend.inputs.matching import fingerprint

SCRIPT = """import nablajit as nabla
def helper(x):
    return 3 * x

@nabla.jit
def payoff(x):
    return helper(x) + 0 * nabla.normal()

print("delta", payoff(2, paths=5).greeks["x"])
"""


def python(*arguments, input=None):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *arguments], input=input, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_python_dash_c():
    assert "delta 3.0" in python("-c", SCRIPT, "an argument")


def test_ipython_cells():
    cells = SCRIPT.replace("@nabla.jit", "%pwd\n@nabla.jit").split("\n\n")
    driver = f"from IPython import InteractiveShell as S\nfor cell in {cells!r}: S.instance().run_cell(cell, True)"
    assert "delta 3.0" in python("-c", driver)


def test_a_pipe_has_no_source_and_the_advice_works():
    assert "nabla.jit(source_text)" in python("-", input=SCRIPT)
    text = "def helper(x):\n    return SLOPE * x\ndef payoff(x):\n    return helper(x) + math.sin(0)"
    script = f"import nablajit as nabla\nf = nabla.jit({text!r})\nfor SLOPE in 3, 4: print(f(2).greeks['x'])"
    assert python("-", input=script).split() == ["3.0", "4.0"]


def test_lambdas_on_one_line():
    double, triple, nested = nabla.jit(lambda x: 2 * x), nabla.jit(lambda x: 3 * x), (lambda k: lambda x: k * x)(4)
    assert [each(1).value for each in (double, triple, nabla.jit(nested))] == [2, 3, 4]


def test_an_edited_file_is_never_mistaken_for_the_code_that_ran(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    texts = {
        "desk_helpers": "def helper(x):\n    return 3 * x\n",
        "desk_book": "import nablajit as nabla\n@nabla.jit\ndef payoff(x, f):\n    return 2 * f(x)\n",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    helpers, book = map(importlib.import_module, texts)
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text.replace(" * ", " + "))
    assert book.payoff(5, abs).value == 10
    with pytest.raises(nabla.CompileError, match="has changed since helper was imported"):
        book.payoff(5, helpers.helper)
    assert book.payoff(5, importlib.reload(helpers).helper).value == 16
    (tmp_path / "desk_helpers.py").write_text("def helper(x):\n    return x - 1\n")
    assert book.payoff(5, importlib.reload(helpers).helper).value == 8


SCALE, WEIGHTS = 2.0, np.array([1.0, 2.0])


def shifted(x, by=1):
    return x + by


def test_a_change_outside_the_payoff_is_seen_at_the_next_call(monkeypatch):
    offset = 0

    @nabla.jit
    def payoff(x):
        return shifted(x) * SCALE + WEIGHTS.sum() + offset + np.pi

    monkeypatch.setattr(np, "pi", 0.0)
    values = [payoff(1).value]
    for change in (
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: WEIGHTS.__setitem__(0, 11.0),
        lambda: monkeypatch.setattr(shifted, "__defaults__", (2,)),
        lambda: monkeypatch.setitem(globals(), "shifted", lambda x: x),
        lambda: monkeypatch.setattr(np, "pi", 1.0),
    ):
        change()
        values.append(payoff(1).value)
    offset = 100
    assert [*values, payoff(1).value] == [7, 9, 19, 22, 16, 17, 117]


def test_importing_loads_no_compiler_or_driver():
    heavy = {"llvmlite", "cupy", "cuda", "pyopencl", "vulkan", "wgpu", "scipy", "pandas"}
    script = f"import sys, nablajit\nprint(list({heavy} & set(sys.modules)))"
    assert python("-c", script) == "[]\n"


CATALOGUE = """import collections, importlib, os, pkgutil, sys, numpy, nablajit
from nablajit.frontend import builtins
from nablajit.frontend.builtins import catalogue, registry
from scipy import integrate, interpolate, linalg, optimize, signal, special, stats
import bisect, datetime, math, random, numpy.polynomial, pandas

owners = (math, bisect, datetime, random, pandas, numpy, numpy.linalg, numpy.random, numpy.polynomial.polynomial)
owners += (numpy.random.default_rng(), integrate, interpolate, linalg, optimize, signal, special, stats, stats.t)
owners += (nablajit,)
things = [getattr(owner, name, None) for owner in owners for name in dir(owner) if not name.startswith("_")]
groups = collections.defaultdict(list)
for thing in things:
    groups["find", *sorted(catalogue.libraries_of(thing))].append(thing)
for cls in (each if isinstance(each, type) else type(each) for each in things):
    groups["find_reader", *sorted(catalogue.libraries_of_class(cls))].append(cls)

for (search, *_), group in groups.items():
    if not os.fork():
        first = [bool(getattr(registry, search)(thing)) for thing in group]
        for module in pkgutil.walk_packages(builtins.__path__, builtins.__name__ + "."):
            importlib.import_module(module.name)
        late = [thing for thing, found in zip(group, first) if not found and getattr(registry, search)(thing)]
        print(*late, end="", flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.mark.slow
@pytest.mark.posix("fork")
def test_the_catalogue_finds_each_function_whatever_was_traced_before():
    assert python("-W", "ignore:This process:DeprecationWarning", "-c", CATALOGUE) == ""


def test_a_plain_payoff_loads_no_rare_library():
    payoff = "def f(x): return np.sum(np.exp(np.ones(2) * x)) + np.zeros(2).max()"
    loaded = python("-c", f"import sys, nablajit; nablajit.jit({payoff!r})(1); print(*sys.modules)")
    assert not [name for name in ("numpy_routines", "random_functions", "solvers", "hosts.tracing") if name in loaded]


SCATTERED_MEMORY = """import ctypes, nablajit as nabla
price = lambda: nabla.jit("def f(x): return math.exp(x * nabla.normal())")(1, paths=9).value
expected, library = price(), ctypes.CDLL(None)
library.mmap.restype = ctypes.c_void_p
reserve = lambda size: library.mmap(None, ctypes.c_size_t(size), 0, 0x4022, -1, ctypes.c_long(0))
start = reserve(100 << 32)
while reserve(4096) > start:
    pass
for i in range(99):
    library.munmap(ctypes.c_void_p(start + (i << 32) + 4096), ctypes.c_size_t(4096 * (1 + i % 3)))
print(price() == expected)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's mmap flags")
def test_a_kernel_links_when_free_pages_are_gigabytes_apart():
    assert python("-c", SCATTERED_MEMORY) == "True\n"


EDITS = [
    ("2 * x", "3 * x"),
    ("is None", "is not None"),
    ("a=x", "b=x"),
    ("        y = 1", "    y = 1"),
    ("f(x, z)", "f(z, x)"),
    ("f(x, z)", "f(x, *z)"),
    ("g(a=x), g(c=x)", "g(c=x), g(a=x)"),
    ("y = 1", "y = 1.0"),
]


@pytest.mark.parametrize("edit", EDITS)
def test_the_fingerprint_sees_every_edit(edit):
    text = "def f(x, z):\n    if x is None:\n        g(a=x), g(c=x)\n        y = 1\n    return 2 * x\n"
    before, after = (fingerprint(compile(each, "f", "exec")) for each in (text, text.replace(*edit)))
    assert before != after


def test_a_function_that_has_only_moved_is_still_found(tmp_path):
    text = "def helper(x):\n    return 3 * x\n"
    (path := tmp_path / "moved.py").write_text(f"def helper(x):\n    return 4 * x\n\n\n{text}")
    exec(compile(text, path, "exec"), scope := {})
    assert nabla.jit(scope["helper"])(1).value == 3
