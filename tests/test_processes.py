"""Pickles, threads, forks, interrupts and a device that runs out of memory."""

import copy
import math
import os
import pickle
import re
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import ROOT, numbers_of, run_script
from workloads import CASES

import nablajit as nabla
from nablajit import quant
from nablajit.runtime.target import find_target
from nablajit.runtime.waiting import result_of

asian, ASIAN = CASES["asian"]
ASIAN = ASIAN | {"steps": 8}

BOOK = """
import math, pickle
from dataclasses import dataclass
import nablajit as nabla

SCALE, PASSWORD = 3, "hunter2"

@dataclass
class Market:
    spot: float

    def moved(self):
        return self.spot * math.exp(0.2 * nabla.normal())

@nabla.jit
def leg(market, depth):
    return market.moved() if depth == "last" else leg(market, "last")

@nabla.jit(paths=1000)
def payoff(market, strike=90):
    return {"call": SCALE * max(leg(market, "first") - strike, 0)}

from_text = nabla.jit("def g(x): return np.cos(x)\\ndef f(x): return SCALE * g(x * nabla.normal())", paths=1000)
things = payoff.options(seed=5), Market(100), payoff(Market(100), seed=5), from_text, from_text(1).value
with open("things.pickle", "wb") as file:
    pickle.dump([things[0], *things[2:]], file)
"""
READER = """
    import pickle, nablajit
    payoff, result, from_text, value = pickle.load(open("things.pickle", "rb"))
    again = payoff(type(result["call"].greeks["market"])(100))["call"]
    assert (again.value, again.greeks, again.seed) == (result["call"].value, result["call"].greeks, 5)
    assert from_text(1).value == value and pickle.loads(pickle.dumps(from_text))(1).value == value
    print(again.greeks["market"])
"""


@pytest.mark.parametrize("origin", ["script", "notebook"])
def test_pickles_open_in_a_process_that_never_saw_the_source(origin, tmp_path):
    parts = re.split(r"\n\n(?=\S)", BOOK)
    cells = f"from IPython import InteractiveShell\nfor cell in {parts!r}:\n"
    run_script(
        BOOK if origin == "script" else cells + "  InteractiveShell.instance().run_cell(cell).raise_error()", tmp_path
    )
    assert b"hunter2" not in (tmp_path / "things.pickle").read_bytes()
    assert run_script(READER, tmp_path).startswith("Market(spot=2.")


def test_an_importable_payoff_is_pickled_by_name():
    data = pickle.dumps(quant.european.options(paths=7))
    assert (
        len(data) < 300 and pickle.loads(data)(quant.BlackScholes(0.2), quant.EquityMarket(100, 0), 100, 1).paths == 7
    )


def stored_things():
    def payoff(market, strikes):
        spot = market.spot * math.exp(0.2 * nabla.normal())
        return {"calls": np.maximum(spot - strikes, 0), "pair": (spot, 1)}

    inputs = {"market": quant.EquityMarket(100, 0), "strikes": pd.Series([90.0, 100], ["low", "high"]).to_numpy()}
    call = nabla.jit(payoff, paths=1000, strict=True)
    return [call(**inputs, gammas=["market.spot"]), call.sweep({"market.spot": [99, 101]}, **inputs)["calls"]]


def test_results_and_errors_keep_everything():
    labelled = nabla.jit(lambda x: x.sum() * nabla.uniform())(pd.Series([1.0, 2], ["a", "b"]), paths=100)
    for result in *stored_things(), labelled:
        for again in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
            assert again.to_dict() == result.to_dict() and again.to_frame().equals(result.to_frame())
    with pytest.raises(nabla.NumericalError) as caught:
        nabla.jit(lambda x: math.log(x + nabla.normal())).sweep({"x": [9, 1]})
    again = pickle.loads(pickle.dumps(caught.value))
    assert (str(again), again.path, again.row) == (str(caught.value), caught.value.path, 1)


def test_pickles_of_the_first_format_still_open():
    """The file holds `[*stored_things(), quant.european.options(paths=7)]`. It must never be written again."""
    *results, payoff = pickle.loads((ROOT / "tests/data/format-1.pickle").read_bytes())
    for old, new in zip(results, stored_things(), strict=True):
        pd.testing.assert_frame_equal(old.to_frame(), new.to_frame(), atol=1e-9)
    assert payoff(quant.BlackScholes(0.2), quant.EquityMarket(100, 0), 100, 1).paths == 7


def assert_safe_from_threads(**options):
    def call(payoff, number):
        return numbers_of(payoff(**ASIAN | {"steps": 1 + 9 * (number % 4)}, paths=3000, seed=number, mode="adjoint"))

    shared, alone = (nabla.jit(asian.__wrapped__, **options) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(call, [shared] * 48, range(48)))
    np.testing.assert_array_equal(found, [call(alone, number) for number in range(48)])


def test_many_threads_from_the_first_call_on():
    assert_safe_from_threads()


@pytest.mark.slow
def test_many_threads_on_a_gpu(gpu_target):
    assert_safe_from_threads(target=gpu_target, precision="fp32")


FORKS = """
    import itertools, math, multiprocessing, sys, threading
    import nablajit as nabla

    @nabla.jit(paths=200_000)
    def payoff(x, power=1):
        return math.exp(x * nabla.normal())

    def work(own):
        return own(0.5, precision="fp32").value

    def keep_compiling():
        for number in itertools.count():
            nabla.jit(f"def f(x): return x * nabla.normal() + {number}")(1, paths=10**5)

    if __name__ == "__main__":
        expected = work(nabla.jit(payoff.__wrapped__, paths=200_000))
        threading.Thread(target=keep_compiling, daemon=True).start()
        for method in ["fork"] * 40 * (sys.platform != "win32") + ["spawn"]:
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply_async(work, [payoff]).get(60) == expected
        print("agreed", flush=True)
        import os; os._exit(0)
"""


def test_children_work_even_if_another_thread_was_compiling(tmp_path):
    assert run_script(FORKS, tmp_path) == "agreed\n"


@pytest.mark.quick(gpu_target="vulkan")
@pytest.mark.posix("fork")
def test_a_gpu_after_a_fork_says_so(gpu_target, tmp_path):
    script = """
        import os, sys, nablajit as nabla
        payoff = nabla.jit("def f(x): return x * nabla.uniform()", paths=999, precision="fp32", target=sys.argv[1])
        value = payoff(1).value
        if not os.fork():
            for greeks in True, False:
                try:
                    payoff(1, greeks=greeks)
                except nabla.DeviceError as error:
                    print("spawn" in str(error), flush=True)
            print(abs(payoff(1, target="cpu-jit").value - value) < 1e-6, len(nabla.devices()), flush=True)
            os._exit(0)
        print(os.wait()[1], payoff(1).value == value)
    """
    assert run_script(script, tmp_path, gpu_target).split() == ["True", "True", "True", "2", "0", "True"]


def assert_interruptible(ctrl_c, **options):
    expected = asian(**ASIAN, paths=999, **options).value
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        asian(**ASIAN, paths=10**12, progress=False, **options)
    assert asian(**ASIAN, paths=999, **options).value == expected


@pytest.mark.parametrize("name", ["cpu", "cpu-jit"])
def test_ctrl_c(ctrl_c, name):
    assert_interruptible(ctrl_c, target=name)


def test_ctrl_c_ends_a_wait_for_another_thread(ctrl_c):
    never = Future()
    (rescue := threading.Timer(20, never.set_result, [None])).start()
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        result_of(never)
    rescue.cancel()
    assert not never.done()


@pytest.mark.quick(gpu_target="vulkan")
def test_ctrl_c_on_a_gpu(ctrl_c, gpu_target):
    assert_interruptible(ctrl_c, target=gpu_target, precision="fp32")


@pytest.mark.quick(gpu_target="wgpu")
def test_ctrl_c_while_a_gpus_library_frees_something(ctrl_c, gpu_target, monkeypatch):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    driver, doomed = find_target(gpu_target).driver(0), []
    monkeypatch.setattr(driver, "read", lambda *given, read=driver.read: doomed.clear() or read(*given))
    assert_interruptible(lambda: doomed.append(Interrupted()), target=gpu_target, precision="fp32")


@pytest.mark.quick(gpu_target="vulkan")
def test_a_failed_allocation_is_a_device_error(gpu_target, monkeypatch):
    options, driver = {"paths": 999, "target": gpu_target, "precision": "fp32"}, find_target(gpu_target).driver(0)
    expected, allocate = asian(**ASIAN, **options).value, driver.allocate
    with monkeypatch.context() as patch, pytest.raises(nabla.DeviceError, match=gpu_target):
        patch.setattr(driver, "allocate", lambda size: allocate(1 << 45))
        asian(**ASIAN, **options)
    assert asian(**ASIAN, **options).value == expected


@pytest.mark.skipif(not os.environ.get("FILL_THE_GPU"), reason="it starves other tests: set FILL_THE_GPU=1")
def test_a_gpu_that_is_really_full(cuda):
    import cupy

    payoff, inputs = CASES["libor"]
    expected = payoff(**inputs, paths=999, target=cuda).value
    cupy.get_default_memory_pool().free_all_blocks()
    hog = cupy.empty(cupy.cuda.Device().mem_info[0] - (64 << 20), np.uint8)
    with pytest.raises(nabla.DeviceError, match="memory"):
        payoff(**inputs, paths=10**7, target=cuda)
    del hog
    assert payoff(**inputs, paths=999, target=cuda).value == expected
