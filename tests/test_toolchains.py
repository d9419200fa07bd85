"""What can be checked with no GPU: the text compiles with each vendor's tools, and CUDA-C runs under a shim."""

import ctypes
import ctypes.util
import subprocess
import sys

import pytest
from conftest import missing, program
from random_payoffs import INPUTS, random_payoff
from test_conformance import assert_agrees
from workloads import CASES

import nablajit as nabla
from nablajit.runtime.backends.cuda import HIPRTC_OPTIONS
from nablajit.runtime.backends.glslang import compile_glsl
from nablajit.runtime.backends.nvrtc import compile_cuda
from nablajit.runtime.features.populations.meeting_kernels import kernel_source
from nablajit.targets.gpu.opencl import rewrite_for_opencl


@pytest.mark.parametrize("options", [{}, {"precision": "fp32"}, {"strict": True, "mode": "adjoint"}], ids=str)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name="asian")
@pytest.mark.quick(name="localvol", options={"precision": "fp32"})
def test_workloads_compile(name, options, nvrtc):
    payoff, inputs = CASES[name]
    source = payoff.inspect(**inputs, target="cuda", **options).source
    assert compile_cuda(source, "90", options.get("strict", False)).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.quick(seed=[3, 4])
def test_random_payoffs_compile(seed, nvrtc):
    source = random_payoff(seed).inspect(**INPUTS, target="cuda", precision=("fp64", "fp32")[seed % 2]).source
    assert compile_cuda(source, "75", strict=False).startswith(b"\x7fELF")


# In a process of its own, because an old HIPRTC aborts on what it does not know.
HIPRTC = """import ctypes, sys
library, program, log = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.create_string_buffer(1 << 20)
library.hiprtcCreateProgram(ctypes.byref(program), sys.stdin.buffer.read(), b"payoff.cu", 0, None, None)
options = [option.encode() for option in sys.argv[2:]]
status = library.hiprtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
library.hiprtcGetProgramLog(program, log)
sys.exit(status and log.value.decode())
"""


@pytest.mark.parametrize(("precision", "architecture"), [("fp64", "gfx90a"), ("fp32", "gfx1030")])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name="asian")
def test_the_same_text_compiles_with_hiprtc(name, precision, architecture):
    payoff, inputs = CASES[name]
    source, for_cuda = (payoff.inspect(**inputs, target=each, precision=precision).source for each in ("rocm", "cuda"))
    assert source == for_cuda
    assert_hiprtc_compiles(source, architecture)


def test_the_kernels_of_meetings_compile_with_hiprtc():
    assert_hiprtc_compiles(kernel_source(), "gfx90a")


def assert_hiprtc_compiles(source, architecture):
    library = ctypes.util.find_library("amdhip64") or missing("HIPRTC is not installed")
    command = [sys.executable, "-c", HIPRTC, library, f"--offload-arch={architecture}", *HIPRTC_OPTIONS]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("precision", ["fp64", "fp32"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.quick(name="asian")
@pytest.mark.quick(name="localvol", precision="fp32")
def test_the_spirv_is_valid_and_asks_for_little(name, precision):
    program("glslangValidator")
    payoff, inputs = CASES[name]
    code = compile_glsl(payoff.inspect(**inputs, target="vulkan", precision=precision).source)
    subprocess.run([program("spirv-val"), "--target-env", "vulkan1.1", "-"], input=code, check=True)
    text = subprocess.run([program("spirv-dis"), "-"], input=code, capture_output=True).stdout.decode()
    capabilities = {line.split()[1] for line in text.splitlines() if "OpCapability" in line}
    assert capabilities == ({"Shader", "Float64"} if precision == "fp64" else {"Shader"})


def test_opencl_in_fp32_needs_no_fp64():
    payoff = nabla.jit(lambda period, n: sum(nabla.normal() * (i * period > 1) for i in range(n)))
    source = payoff.inspect(0.1, 20, target="opencl", precision="fp32").source
    expanded = subprocess.run([program("g++"), "-E", "-P", "-"], input=source, capture_output=True, text=True).stdout
    assert "__kernel" in expanded and "double" not in expanded


def test_the_rewrite_refuses_a_name_that_it_does_not_know():
    with pytest.raises(nabla.DeviceError, match="__shfl_down_sync"):
        rewrite_for_opencl("x = __shfl_down_sync(0, x, 1);")


@pytest.mark.parametrize(("name", "precision"), [*((name, "fp64") for name in CASES), ("localvol", "fp32")])
@pytest.mark.slow
def test_cuda_text_runs_under_a_shim(name, precision, shim):
    assert_agrees(*CASES[name], {"target": shim, "precision": precision}, paths=300, first_path=2**32 - 9)
