import os

import pytest

import nablajit as nabla
from nablajit.runtime.target import find_target


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NABLAJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("NABLAJIT_TARGET", None)


def usable(name):
    try:
        find_target(name).require_device(0)
    except nabla.DeviceError:
        pytest.skip(f"this machine has no {name} device")
    return name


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
    for name in ("nablajit.payoff.trace_payoff", "nablajit.runtime.program.make_plan"):
        module, _, attribute = name.rpartition(".")
        original = getattr(__import__(module, fromlist=[attribute]), attribute)
        monkeypatch.setattr(
            name, lambda *a, original=original, **k: seen.append(original.__name__) or original(*a, **k)
        )
    return seen
