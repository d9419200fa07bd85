"""The hardware and versions of a run."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

PACKAGES = ("nablajit", "numpy", "llvmlite", "jax", "drjit", "numba", "cupy-cuda13x", "pyopencl", "vulkan", "wgpu")


def separate_cores() -> list[int]:
    """The usable cores, without the second threads of any."""
    found = {}
    for core in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        found.setdefault(siblings.read_text() if siblings.exists() else core, core)
    return list(found.values())


def describe() -> dict:
    text = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", text)
    vectors = "AVX-512" if "avx512dq" in text else "AVX2" if "avx2" in text else platform.machine()
    versions = {"Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "processor": f"{model[1] if model else 'unknown processor'} ({vectors})",
        "cores": len(separate_cores()),
        "threads": len(os.sched_getaffinity(0)),
        "versions": versions,
    }
