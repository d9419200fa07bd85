"""`cuda` attends most meetings on the device. It must find what the host finds on `cpu-jit`."""

import math

import numpy as np
import pytest
from conftest import usable
from cuda_shim import ShimDriver
from support import numbers_of
from test_populations import everything, stepping_out
from test_populations_misfit import squared_fit

import nablajit as nabla
from nablajit.runtime.backends import pace, sending
from nablajit.runtime.backends.nvrtc import compile_cuda
from nablajit.runtime.features.populations import attendant, flight, host, meeting_kernels

pytestmark = pytest.mark.slow


@pytest.fixture(params=["shim", "cuda"])
def device(request, monkeypatch):
    monkeypatch.setattr(pace, "LAUNCH_SECONDS", 1e3)  # so that even the shim's launches are quick
    return request.getfixturevalue("shim") if request.param == "shim" else usable("cuda")


@pytest.fixture
def attended(monkeypatch):
    """The kind of each meeting that the host has attended on a GPU."""
    kinds = []

    def attend(self, meeting, original=host.Host.attend):
        kinds.extend([self.pools[meeting.shared[1]].kind.value] if self.on_device else [])
        original(self, meeting)

    monkeypatch.setattr(host.Host, "attend", attend)
    return kinds


def assert_agrees(payoff, device, tolerance=1e-8, **options):
    found, expected = (numbers_of(payoff(0.8, 0.5, target=each, **options)) for each in (device, "cpu-jit"))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_the_kernels_compile(nvrtc, shim, monkeypatch):
    sources, library = set(), ShimDriver.library
    monkeypatch.setattr(ShimDriver, "library", lambda *given: sources.add(given[1]) or library(*given))
    nabla.jit(particles, paths=512, population=512)(0.8, 0.5, target=shim)
    assert meeting_kernels.kernel_source() in sources and len(sources) > 2  # with the flight's, and the payoff's own
    assert all(compile_cuda(each, "90", False).startswith(b"\x7fELF") for each in sources)
    inspection = nabla.jit(everything).inspect(0.8, 0.5, target="cuda")
    assert compile_cuda(meeting_kernels.kernel_source(), "90", True).startswith(b"\x7fELF")
    assert compile_cuda(inspection.source, "90", False).startswith(b"\x7fELF")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp64", 1e-8), ("fp32", 2e-3)])
def test_only_the_quantiles_need_the_host(precision, tolerance, device, attended):
    assert_agrees(nabla.jit(everything, paths=4200, population=1000), device, tolerance, precision=precision)
    assert attended == ["quantile"] * 3 * 3  # in flights of two populations, one, and the longer last


@pytest.mark.parametrize("states", [2, 3, 9, 16])
def test_every_basis(states, device, attended):
    def smooth(x, y):
        state = x * nabla.normal(states) + y
        return (nabla.expect(np.array([math.sin(state.sum()), y * nabla.normal()]), given=state) ** 2).sum()

    assert_agrees(nabla.jit(smooth, paths=6000, population=3000), device)
    assert not attended


def particles(x, y):
    state = 0.0
    for _ in range(5):
        later = state + x * nabla.normal()
        state = later + y * nabla.expect(math.cos(later), given=state)
    return state * state


def test_a_constant_state_goes_to_the_host_and_so_does_its_adjoint(device, attended):
    assert_agrees(nabla.jit(particles, paths=2048, population=1024), device)
    assert attended == ["regression"] * 2


def test_neither_room_nor_pace_changes_a_bit(device, monkeypatch):
    def run():
        return numbers_of(payoff(0.8, 0.5))

    payoff = nabla.jit(particles, paths=2048, population=1024, target=device)
    first = run()
    np.testing.assert_array_equal(run(), first)
    monkeypatch.setattr(sending, "_FEWEST_SKIPPED", 0)
    np.testing.assert_array_equal(run(), first)
    monkeypatch.setattr(host, "_FIRST_NUMBERS", 1)
    host._LATEST_ENTRIES.clear()
    attendant._LATEST_ITINERARIES.clear()
    monkeypatch.setattr(attendant, "_FIRST_FIT_BYTES", 1)
    np.testing.assert_array_equal(run(), first)
    monkeypatch.setattr(attendant, "_QUICK_SHARE", 0)
    np.testing.assert_array_equal(run(), first)


def uneven(x, y, steps):
    """Its meetings do not come in one repeated order, and `steps` changes their order."""
    state = x * nabla.normal()
    for step in range(steps):
        state += y * nabla.normal() - 0.1 * nabla.mean(state * state)
        if step % 3 == steps % 3:
            state += 0.1 * nabla.expect(math.cos(state + nabla.normal()), given=state)
    return state * state


@pytest.mark.parametrize("own_kernels", [False, True])
def test_a_wrong_guess_at_the_next_piece_changes_no_bit(own_kernels, device, monkeypatch):
    monkeypatch.setattr(flight, "_FEWEST_FOR_OWN_KERNELS", 0 if own_kernels else math.inf)
    payoff = nabla.jit(uneven, paths=2048, population=1024)
    found = [numbers_of(payoff(0.8, 0.5, steps, target=device)) for steps in (7, 7, 8, 7)]
    np.testing.assert_array_equal(found[1::2], [found[0]] * 2)
    for numbers, steps in zip(found[1:], (7, 8)):
        np.testing.assert_allclose(numbers, numbers_of(payoff(0.8, 0.5, steps)), rtol=1e-8, atol=1e-8)


def test_a_second_call_queues_no_launch_in_vain(device, monkeypatch):
    def note(self, queued, launches, is_stop, original=attendant.Itinerary.note):
        wasted.append(len(queued) - launches)
        original(self, queued, launches, is_stop)

    payoff = nabla.jit(particles, paths=2048, population=1024, target=device)
    payoff(0.8, 0.5)
    wasted = []
    monkeypatch.setattr(attendant.Itinerary, "note", note)
    payoff(0.8, 0.5)
    assert set(wasted) == {0}


def test_the_warnings_are_the_hosts(device):
    options = {"target": device, "paths": 2**15, "population": 2**14}
    with pytest.warns(nabla.NablaWarning, match="cannot follow"):
        squared_fit(30.0, 0.01, **options)
    assert squared_fit(0.0, 0.01, **options).value == pytest.approx(0.5, abs=0.03)
    with pytest.warns(nabla.NablaWarning, match="too small for this regression"):
        squared_fit(0.0, 0.01, target=device, paths=512, population=256)


def test_a_sum_that_overflows(device):
    with pytest.raises(nabla.NumericalError, match="a sum that works across them overflows"):
        nabla.jit(lambda x: nabla.mean(x * (2 + nabla.uniform())) * 0, greeks=False, paths=64)(5e307, target=device)


def test_a_failure_in_a_queued_launch(device):
    stepping_out(1.0, target=device)
    with pytest.raises(IndexError, match=r"on path \d+(.|\n)*int\(place\)"):
        stepping_out(2.0, target=device)
