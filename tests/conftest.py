import gc
import os
import re
import signal
import threading
from unittest import mock

import pytest

import nablajit as nabla
from nablajit.runtime.target import find_target


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="also run the slow tests, and every case of the others")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--every-case"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
    # The compiler makes many small objects, and the collector would spend a quarter of the run on them.
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)


def is_quick(item):
    chosen = item.get_closest_marker("quick")
    return not item.get_closest_marker("slow") and (
        not chosen or re.search(chosen.args[0], item.name.partition("[")[2])
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NABLAJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("NABLAJIT_TARGET", None)


def missing(reason):
    """CI installs every toolchain, so there a missing one is a failure."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def usable(name, fp64=False):
    # The layers print what they find, which the conformance suite looks for.
    layers = {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"} if name == "vulkan" and os.environ.get("CI") else {}
    try:
        with mock.patch.dict(os.environ, layers):
            find_target(name).require_device(0, fp64)
    except nabla.DeviceError as error:
        pytest.skip(str(error)) if name in ("cuda", "rocm") else missing(str(error))
    return name


GPU_TARGETS = ["cuda", "rocm", "opencl", "vulkan", "wgpu"]
SETTINGS = [
    (name, precision) for name in GPU_TARGETS for precision in ("fp64", "fp32") if (name, precision) != ("wgpu", "fp64")
]


@pytest.fixture(params=SETTINGS, ids="-".join)
def gpu(request, capfd):
    """The options for each GPU target in each of its precisions."""
    name, precision = request.param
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
def compiles(monkeypatch):
    """A list that gains an entry whenever anything is traced or lowered."""
    seen = []
    for name in ("nablajit.payoff.trace_payoff", "nablajit.runtime.compiling.build.make_plan"):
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
    """Sends this process an interrupt shortly. A process that a shell starts in the background would ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start
    signal.signal(signal.SIGINT, before)
