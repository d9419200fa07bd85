"""The generated CUDA-C compiles with NVRTC, which needs no GPU."""

import os

import pytest
from random_payoffs import INPUTS, random_payoff
from workloads import CASES

import nablajit as nabla
from nablajit.runtime.nvrtc import compile_cuda


@pytest.fixture(autouse=True)
def nvrtc():
    if not os.environ.get("CI"):
        pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC is not installed")


@pytest.mark.parametrize("options", [{}, {"precision": "fp32"}, {"strict": True, "mode": "adjoint"}], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_workloads_compile(name, options):
    payoff, inputs = CASES[name]
    source = payoff.inspect(**inputs, target="cuda", **options).source
    assert compile_cuda(source, "90", options.get("strict", False)).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", range(6))
def test_random_payoffs_compile(seed):
    source = random_payoff(seed).inspect(**INPUTS, target="cuda", precision=("fp64", "fp32")[seed % 2]).source
    assert compile_cuda(source, "75", strict=False).startswith(b"\x7fELF")


def test_the_users_names_and_text_never_reach_a_kernel():
    @nabla.jit
    def payoff(terms):
        register = terms["*/ evil\n"] * nabla.normal()
        assert register < 99, "*/ evil"
        return register

    for target in ("cuda", "cpu-jit"):
        source = payoff.inspect({"*/ evil\n": 1.0}, target=target).source
        assert "evil" not in source and "register =" not in source
