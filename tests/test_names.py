"""Names and strings from a payoff never reach a kernel."""

import pytest

import nablajit as nabla

KEYS = ["*/ marker /*", "marker\n#error", 'marker"; $body {0}', "marker a", "marker_a", "total.count", "d.λ", "\\", ""]
SOURCE = f"""
def main(λ, double, gl_GlobalInvocationID, inputs, table, kind):
    __global__ = λ * nabla.normal() + double  # */ marker \\\\
    uniform = np.array([gl_GlobalInvocationID, inputs]) * __global__
    if __global__ > 99:
        raise ValueError("*/ marker\\n" + kind)
    return {{key: table[key] * (uniform[0] + uniform[1]) ** 2 for key in {KEYS!r}}}
"""
INPUTS = 0.5, 1, 2, 3, {key: 1 + number for number, key in enumerate(KEYS)}, "marker */"


def assert_harmless(**options):
    payoff = nabla.jit(SOURCE, paths=50, **options)
    results, square = payoff(*INPUTS), sum(payoff.replay(*INPUTS, path=path)[KEYS[0]] for path in range(50)) / 50
    for key, factor in INPUTS[4].items():
        assert results[key].value == pytest.approx(factor * square, rel=1e-5)
        assert results[key].greeks["table"] == pytest.approx({each: square * (each == key) for each in KEYS}, rel=1e-5)
    for kernel in (part.kernel for part in payoff.inspect(*INPUTS)._build.parts):
        assert kernel.source.isascii() and "marker" not in kernel.source


def test_on_the_cpu():
    assert_harmless()


@pytest.mark.quick(gpu="vulkan-fp32")
def test_on_a_gpu(gpu):
    assert_harmless(**gpu)


@pytest.mark.usefixtures("nvrtc")
def test_cuda_compiles_it():
    assert "run_paths" in nabla.jit(SOURCE, target="cuda").inspect(*INPUTS).assembly
