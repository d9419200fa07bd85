"""`.inspect()`, and NABLAJIT_DUMP."""

import json
import math
import re

import numpy as np
import pytest
from conftest import GPU_TARGETS, usable
from workloads import CASES

import nablajit as nabla
from nablajit.ir.nodes import instructions
from nablajit.ir.parser import parse
from nablajit.ir.printer import format_function
from nablajit.runtime.backends.glslang import compile_glsl
from nablajit.runtime.backends.nvrtc import compile_cuda

asian, MARKET = CASES["asian"]
TARGETS = ["cpu", "cpu-jit", *GPU_TARGETS]


def code_of(text):
    return [line for line in text.splitlines() if line and not re.match(r"\s*(//|;|#\s)", line)]


def under(text, comment):
    """The lines that follow each comment that holds `comment`."""
    return "".join(part for part in re.split(r"^\s*(?://|;|#) ", text, flags=re.MULTILINE) if comment in part)


def test_every_stage_reads_back():
    inspection = asian.inspect(**MARKET, target="cuda", precision="fp32")
    assert " ".join(inspection.stages) == "trace simplify relax split narrow tangent adjoint optimise lower"
    assert inspection.ir() == inspection.ir("lower") and "__global__" in inspection.source
    for stage in inspection.stages:
        text = inspection.ir(stage)
        plain = re.sub(r"(?<=\S)\*", "", text)
        assert code_of("".join(map(format_function, parse(text)))) == code_of(plain)
    assert sum(each.op.name == "normal" for each in instructions(parse(inspection.ir("simplify"))[0].body)) == 1
    with pytest.raises(ValueError, match=r"no stage 'adjont'.*adjoint"):
        inspection.ir("adjont")


def test_the_ir_has_names_lines_and_marks():
    @nabla.jit
    def payoff(spot, strike, vol):
        shock = nabla.normal()
        moved = spot * math.exp(vol * shock)
        barrier = strike * 2
        return moved - barrier

    text = payoff.inspect(100, 90, 0.2, greeks=["spot"]).ir("simplify")
    line = payoff.__wrapped__.__code__.co_firstlineno + 3
    assert "%moved: f64* = mul" in under(text, f"moved = spot * math.exp(vol * shock)  [test_inspection.py:{line}]")
    assert set(re.findall(r"%([a-z]+): f64\*", text)) == {"spot", "moved"}
    assert "%shock: f64 =" in text and "%barrier: f64 =" in text


@pytest.mark.parametrize(("mode", "label"), [("adjoint", "reverse"), ("tangent", "tangent")])
@pytest.mark.parametrize("target", TARGETS)
def test_the_source_says_where_it_came_from(target, mode, label):
    source = asian.inspect(**MARKET, target=target, mode=mode, precision="fp32").source
    comments = re.findall(r"(?://|;|#) total \+= s  \[workloads.py:\d+(.*)\]\n(.*)", source)
    assert {kind for kind, _ in comments} == {"", f", {label}"}
    assert all(re.search(r"\+|add|fma", code) for _, code in comments)


def test_the_users_text_stays_in_comments(nvrtc):
    payoff = nabla.jit(
        "def f(terms):\n"
        "    register = terms['*/ evil\\n\u2028\x85σ'] * \\\n"  # noqa: RUF001
        "        nabla.normal()  # ??/\n"
        "    assert register < 99, '*/ evil'\n"
        "    return register"
    )
    arguments = {"*/ evil\n\u2028\x85σ": 1.0}  # noqa: RUF001
    for target in TARGETS[1:]:
        inspection = payoff.inspect(arguments, target=target, precision="fp32")
        given = inspection._build.parts[1].kernel.source
        assert "evil" in inspection.source and "evil" not in given and "register =" not in given
        assert code_of(inspection.source) == code_of(given)
        if target == "vulkan":
            assert compile_glsl(inspection.source) == compile_glsl(given)
        if target == "cuda":
            assert compile_cuda(inspection.source, "90", False) == compile_cuda(given, "90", False)


def test_assembly_and_registers(nvrtc):
    native, ptx, spirv = (asian.inspect(**MARKET, target=each) for each in ("cpu-jit", "cuda", usable("vulkan")))
    assert "kernel:" in native.assembly and ".entry run_paths" in ptx.assembly and "OpEntryPoint" in spirv.assembly
    assert 8 <= native.stats["registers"] <= 32 and native.stats["spilled_bytes"] >= 0
    assert 16 <= ptx.stats["registers"] <= 255 and ptx.stats["spilled_bytes"] == 0
    assert spirv.stats["registers"] is None
    opencl = asian.inspect(**MARKET, target=usable("opencl"))
    assert ".entry run_paths" in opencl.assembly or "does not show" in opencl.assembly


def test_statistics():
    stats = asian.inspect(**MARKET, target="wgpu", precision="fp32").stats
    assert json.loads(json.dumps(stats)) == stats and 0 < stats["active_nodes"] < stats["nodes"] < stats["kernel_nodes"]
    moved = [text for line in stats["moved_to_setup"] for text in line["expressions"]]
    assert {"math.exp(-rate * maturity)", "vol * math.sqrt(dt)", "part of total / steps"} <= set(moved)
    (loop,) = stats["loops"]
    assert (loop["source"], loop["strategy"]) == ("for _ in range(steps):", "tangent") and "3 values" in loop["reason"]
    assert stats["stored_bytes_per_path"] == 0
    stats = asian.inspect(**MARKET, target="wgpu", precision="fp32", greeks=False).stats
    assert (stats["active_nodes"], stats["loops"][0]["strategy"]) == (0, "none")


def test_stored_bytes_and_checkpoints_follow_the_inputs():
    @nabla.jit(target="cpu")
    def power(x, weights, steps):
        total = 0
        for weight in weights:
            total += weight
        y = nabla.uniform()
        for i in range(steps):
            y = y * x + weights[i & 1]
        return y * total

    short, long = (power.inspect(0.5, np.ones(99), steps).stats for steps in (1024, 10**6))
    assert [each["strategy"] for each in short["loops"]] == ["setup", "adjoint"]
    assert short["stored_bytes_per_path"] == 1024 * 8  # y, at each step
    assert long["loops"][1]["strategy"] == "checkpoint" and 0 < long["stored_bytes_per_path"] < 10**5


def test_every_compilation_is_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("NABLAJIT_DUMP", str(tmp_path))
    payoff = nabla.jit("def f(x): return x * nabla.normal()", paths=10)
    payoff(1), payoff(2), payoff.sample(1)
    folders = list(tmp_path.iterdir())
    assert len(folders) == 2 and all(folder.name.startswith("f-cpu-jit-") for folder in folders)
    inspection = payoff.inspect(1)
    (folder,) = (each for each in folders if (each / "source.ll").read_text() == inspection.source)
    assert [file.read_text() for file in sorted(folder.glob("*.ir"))] == list(map(inspection.ir, inspection.stages))
    assert json.loads((folder / "stats.json").read_text()) == inspection.stats
    assert (folder / "assembly.s").read_text() == inspection.assembly and (folder / "explorer.html").exists()
