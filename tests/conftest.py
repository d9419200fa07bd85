import functools
import gc
import importlib.util
import os
import shutil
import signal
import sys
import threading

import pytest
from cuda_shim import shim_target

import nablajit as nabla
from nablajit.passes import registry
from nablajit.runtime.target import find_target

registry.verifying = True  # so every compile of every test verifies the IR after each pass
used_gpus = set()


def pytest_addoption(parser):
    choices = ("quick", "rest", "all")
    parser.addoption("--cases", choices=choices, default="quick", help="the quick sample, the others, or both")


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--cases")
    quick = {item: is_quick(item) for item in items}
    if wanted != "all":
        config.hook.pytest_deselected(items=[item for item in items if quick[item] != (wanted == "quick")])
        items[:] = [item for item in items if quick[item] == (wanted == "quick")]
    # The compiler makes many small objects, and the collector would spend a quarter of the run on them.
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)


def pytest_runtest_setup(item):
    if os.name != "posix" and (mark := item.get_closest_marker("posix")):
        pytest.skip(f"Windows has no {mark.args[0]}")


def is_quick(item):
    """A test is in the sample unless it is `slow`, or has `quick` marks of which none fits its parameters."""
    marks = list(item.iter_markers("quick"))
    return not item.get_closest_marker("slow") and (not marks or any(fits(item, mark) for mark in marks))


def fits(item, mark):
    given = item.callspec.params
    return all(given[name] in (each if isinstance(each, list) else [each]) for name, each in mark.kwargs.items())


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NABLAJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("NABLAJIT_TARGET", None)


@pytest.fixture(autouse=True)
def gpu_memory():
    """A process keeps what it has needed on a GPU, and all the workers share one."""
    yield
    for name in used_gpus:
        for driver in find_target(name).drivers.values():
            driver.kept = -1, None
    if "cuda" in used_gpus:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


def missing(reason):
    """CI installs every toolchain, so there a missing one is a failure."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


@functools.cache  # the environment must change seldom and little: a driver's thread that is reading it can crash
def usable(name, fp64=False):
    try:
        with pytest.MonkeyPatch.context() as patch:
            if name == "vulkan" and os.environ.get("CI"):
                # The layers print what they find, which the conformance suite looks for.
                patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            find_target(name).require_device(0, fp64)
    except nabla.DeviceError as error:
        pytest.skip(str(error)) if name in ("cuda", "rocm") else missing(str(error))
    used_gpus.update({name} & {*GPU_TARGETS})
    return name


GPU_TARGETS = ["cuda", "rocm", "opencl", "vulkan", "wgpu"]
SETTINGS = [f"{name}-{precision}" for name in GPU_TARGETS for precision in ("fp64", "fp32")]
SETTINGS.remove("wgpu-fp64")


@pytest.fixture(params=SETTINGS)
def gpu(request, capfd):
    """The options for each GPU target in each of its precisions."""
    name, precision = request.param.split("-")
    yield {"target": usable(name, precision == "fp64"), "precision": precision}
    assert "Validation" not in "".join(capfd.readouterr())


@pytest.fixture(params=GPU_TARGETS)
def gpu_target(request):
    return usable(request.param)


@pytest.fixture(params=["cpu", "cpu-jit", "cuda"])
def target(request):
    return usable(request.param)


@pytest.fixture(params=["cpu-jit", "cuda"])
def fast_target(request):
    return usable(request.param)


@pytest.fixture
def cuda():
    return usable("cuda")


@pytest.fixture
def nvrtc():
    if not importlib.util.find_spec("cuda"):
        missing("NVRTC is not installed")


@pytest.fixture
def shim(tmp_path, monkeypatch):
    """The name of a target that runs CUDA-C on the CPU."""
    if sys.platform != "linux":
        pytest.skip("the shim uses ucontext")
    target = shim_target(program("g++"), tmp_path)
    monkeypatch.setattr(
        "nablajit.api.specialisation.find_target", lambda each: target if each == "shim" else find_target(each)
    )
    return "shim"


@pytest.fixture
def compiles(monkeypatch):
    """A list that gains an entry whenever anything is traced or lowered."""
    seen = []
    for name in ("nablajit.api.specialisation.trace_payoff", "nablajit.passes.pipeline.make_plan"):
        module, _, attribute = name.rpartition(".")
        original = getattr(__import__(module, fromlist=[attribute]), attribute)
        monkeypatch.setattr(
            name, lambda *a, original=original, **k: seen.append(original.__name__) or original(*a, **k)
        )
    return seen


@pytest.fixture
def only_the_cpu(monkeypatch):
    """Hides the GPU targets from a validation, since their software drivers are slow to compile."""
    monkeypatch.setattr("nablajit.runtime.devices.target_names", lambda: ["cpu", "cpu-jit"])


@pytest.fixture
def ctrl_c():
    """Interrupts this process shortly, and as on Windows: no wait of the main thread's is cut short.

    A process that a shell starts in the background would ignore the signal.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start
    signal.signal(signal.SIGINT, before)
