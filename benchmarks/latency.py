"""The fixed costs of cpu-jit, in seconds: importing, the first call, and a small warm call."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_in_turn
from workloads import CASES

ROUNDS = 5
CALLS = 200
TIMED = "import time\n{}\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
IMPORT = TIMED.format("import numpy", "import nablajit")
FIRST_CALL = TIMED.format(
    "from workloads import CASES; payoff, inputs = CASES['asian']", "payoff(**inputs, paths=1000, target='cpu-jit')"
)


def in_new_process(script: str, bytecode: str, cache: str) -> float:
    # An installed package has its bytecode cached, whatever this shell says and wherever the sources may be written.
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode, "NABLAJIT_CACHE_DIR": cache}
    settings["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    return float(subprocess.check_output([sys.executable, "-P", "-c", script], env=os.environ | settings))


def start_up() -> dict[str, dict[str, float]]:
    rounds = []
    with tempfile.TemporaryDirectory() as bytecode:
        for _ in range(1 + ROUNDS):  # the first writes the bytecode
            with tempfile.TemporaryDirectory() as cache:
                rounds.append([in_new_process(script, bytecode, cache) for script in (FIRST_CALL, FIRST_CALL, IMPORT)])
    cold, cached, importing = map(min, zip(*rounds[1:]))
    return {"cold call": {"asian": cold}, "cached call": {"asian": cached}, "import": {"nablajit": importing}}


def small_call() -> dict[str, dict[str, float]]:
    payoff, inputs = CASES["european"]
    call = partial(payoff, **inputs, paths=1000, target="cpu-jit")

    def calls() -> None:
        for _ in range(CALLS):
            call()

    return {"small call": {"european": best_in_turn([calls], 25)[0] / CALLS}}
