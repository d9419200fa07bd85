"""Work that is spread over processes has the bits of one machine's."""

import math
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from conftest import missing
from discontinuous import KNOCK_OUT, KNOCK_OUTS
from support import numbers_of
from test_exercise import PUT, put
from workloads import CASES

import nablajit as nabla
from nablajit.runtime.distributed import couriers, packing, workers

asian, ASIAN = CASES["asian"]
ASIAN = ASIAN | {"steps": 4}
PATHS = {"paths": 300_000, "first_path": 77}


class Counting(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *arguments):
        self.tasks += 1
        return super().submit(*arguments)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def client():
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        missing("Dask is not installed")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": ":0", "silence_logs": 50}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def assert_same_bits(call, executor, *arguments, **keywords):
    found, expected = call(*arguments, **keywords, executor=executor), call(*arguments, **keywords)
    np.testing.assert_array_equal(
        *(each if isinstance(each, np.ndarray) else numbers_of(each) for each in (found, expected))
    )


CALLS = {
    "plain": (asian, ASIAN | PATHS),
    "fp32": (asian, ASIAN | PATHS | {"precision": "fp32", "threads": 1}),
    "strict": (asian, ASIAN | PATHS | {"strict": True, "greeks": ["vol"], "mode": "adjoint", "steps": 40}),
    "sobol": (asian, ASIAN | PATHS | {"sampler": "sobol"}),
    "gammas": (asian, ASIAN | PATHS | {"gammas": ["spot"]}),
    "jumps": (KNOCK_OUTS[2], KNOCK_OUT | {"paths": 150_000}),
    "exercise": (put, PUT | PATHS | {"dates": 3}),
    "sample": (asian.sample, ASIAN | PATHS),
    "shifted": (nabla.jit(lambda level: level + nabla.normal()), {"level": 1e9} | PATHS),
    "own rows": (nabla.jit(lambda x: x[nabla.path_index()] * nabla.normal()), {"x": np.arange(7e4), "paths": 70_000}),
    "no draws": (nabla.jit(lambda x: math.exp(x)), {"x": 1}),
    "sweep": (asian.sweep, ASIAN | {"scenarios": {"spot": np.linspace(99, 110, 70)}, "paths": 3000}),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.quick(name=["plain", "sobol", "sweep", "sample"])
def test_every_option(name, processes, fast_target):
    assert_same_bits(CALLS[name][0], processes, **CALLS[name][1], target=fast_target)


def test_the_interpreter():
    with Counting(2) as pool:
        assert_same_bits(asian, pool, **ASIAN | {"steps": 1}, paths=140_000, target="cpu")
    assert pool.tasks == 3


@pytest.mark.quick(gpu="vulkan-fp32")
def test_gpu_blocks_that_end_inside_a_launch(gpu, monkeypatch):
    monkeypatch.setattr("nablajit.runtime.backends.tiles._SMALLEST_BLOCK", 1 << 16)
    with Counting(2) as pool:
        assert_same_bits(asian, pool, **ASIAN, **PATHS, **gpu)
    assert pool.tasks == 5


def test_a_long_run_on_a_gpu(processes, cuda):
    assert_same_bits(asian, processes, **ASIAN, paths=10**9 + 7, first_path=99, target=cuda, precision="fp32")


def test_workers_need_neither_the_source_nor_its_classes(processes):
    source = """
        class Breach(Exception):
            pass

        def payoff(level):
            if nabla.normal() > level:
                raise Breach("too high")
            return math.log(4.2 - nabla.normal())
    """
    for level, error in (4.0, "Breach"), (9.0, "NumericalError"):
        raised = []
        for executor in None, processes:
            with pytest.raises(Exception, match="path") as caught:
                nabla.jit(source)(level, paths=10**6, executor=executor)
            raised.append((type(caught.value).__name__, caught.value.path, str(caught.value)))
        assert raised[0] == raised[1] and raised[0][0] == error


def test_a_pickle_leaves_its_executor_behind(processes):
    assert pickle.loads(pickle.dumps(asian.options(executor=processes, paths=9)))(**ASIAN).paths == 9


def test_a_worker_says_what_it_lacks(processes):
    with pytest.raises(nabla.DeviceError, match="rocm"):
        asian(**ASIAN, target="rocm:63", executor=processes)
    with pytest.raises(TypeError, match="Dask Client"):
        asian(**ASIAN, executor=4)


def test_a_dask_cluster_that_loses_a_worker(client, monkeypatch):
    options, killed = ASIAN | {"steps": 50, "paths": 4_000_000}, []
    victim = next(iter(client.run(os.getpid).values()))

    def kill_part_way(_, done, paths):
        if paths > 256 and done > paths // 8 and not killed:
            os.kill(victim, 9)
            killed.append(done < paths // 2)

    expected = asian(**options)
    monkeypatch.setattr("nablajit.api.progress.Progress.__call__", kill_part_way)
    np.testing.assert_array_equal(numbers_of(asian(**options, executor=client)), numbers_of(expected))
    assert killed == [True]
    assert_same_bits(CALLS["sweep"][0], client, **CALLS["sweep"][1])


LARGE = np.random.default_rng(0).normal(size=300_000)
resample = nabla.jit(lambda data, scale: scale * data[int(nabla.uniform() * len(data))], greeks=["scale"])
SHARING = {
    "call": (resample, {"data": LARGE, "scale": 2, "paths": 400_000}),
    "sweep": (resample.sweep, {"scenarios": {"scale": [0.0, -0.0, *range(6)]}, "data": LARGE, "paths": 1000}),
    "own rows": (CALLS["own rows"][0], {"x": LARGE, "paths": len(LARGE)}),
}


@pytest.mark.parametrize("name", SHARING)
@pytest.mark.quick(name="sweep")
def test_a_pool_gets_a_large_input_once(name, processes, monkeypatch, tmp_path):
    sizes, files = [], set()

    def submit(*arguments, original=processes.submit):
        sizes.append(len(pickle.dumps(arguments)))
        files.update(tmp_path.iterdir())
        return original(*arguments)

    monkeypatch.setattr(processes, "submit", submit)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert_same_bits(SHARING[name][0], processes, **SHARING[name][1])
    assert len(sizes) >= 5 and max(sizes) < LARGE.nbytes / 20 and len(files) == 1 and not [*tmp_path.iterdir()]


@pytest.mark.slow
def test_dask_gets_a_large_input_once(client, monkeypatch):
    sizes = []

    def submit(function, *arguments, original=client.submit, **options):
        sizes.append(len(pickle.dumps(arguments)))
        return original(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", submit)
    for call, arguments in SHARING.values():
        sizes.clear()
        assert_same_bits(call, client, **arguments)
        assert len(sizes) >= 5 and LARGE.nbytes < sum(sizes) < 1.2 * LARGE.nbytes


def test_an_array_that_is_mostly_zeros_or_its_base_is_packed_to_the_bit():
    zeros = np.zeros((300, 100))
    zeros[3, :4] = -0.0, np.nan, 5e-324, 1
    assert len(data := packing.pack(zeros.T, packing.against_zeros)) < 1000
    assert packing.unpack(data).tobytes() == zeros.T.tobytes()
    courier, changed = couriers.Courier(None), LARGE.copy()
    courier.send = lambda words: couriers.Base(words.copy(), None)
    _, (first,) = courier.pack(changed)
    changed[7] = -0.0  # in place, as set-up does
    data, bases = courier.pack(changed)
    assert bases == [first] and packing.unpack(data, [first.words]).tobytes() == changed.tobytes()
    assert first.words.tobytes() == LARGE.tobytes() and courier.pack(LARGE[::-1])[1] != [first]


def test_a_worker_with_another_version_is_refused(processes, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(nabla.DeviceError, match=r"another version.*source 0123abcd"):
        patch.setattr(workers, "source_digest", lambda: "0123abcd")
        asian(**ASIAN, executor=processes)
    monkeypatch.setattr(workers, "_ENTRY", workers._ENTRY.replace("distributed", "elsewhere"))
    with pytest.raises(nabla.DeviceError, match="another version of nablajit, or none"):
        asian(**ASIAN, executor=processes)


def test_an_interrupt_cancels_the_waiting_tasks(ctrl_c):
    with Counting(1) as pool:
        asian(**ASIAN, executor=pool)
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            asian(**ASIAN, paths=10**12, executor=pool)
        assert_same_bits(asian, pool, **ASIAN, paths=1000)
