"""The CUDA path, from the public functions to the kernels, on an emulator."""

import gc
import platform
import shutil
import sys

import numpy as np
import pytest

import thalweg
from benchmarks import device_solves
from benchmarks.device_solves import BATCHES, SINGLES, as_good, batch_of_descents, descent
from tests.devices import costs, emulator
from tests.devices.test_renderer import check_with_gradient
from thalweg.api import calibration
from thalweg.devices import catalog
from thalweg.devices.device import DeviceError
from thalweg.planning import planner
from thalweg.planning.profile import DeviceModel, built_in_profile
from thalweg.runners import resident

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"),
        reason="Needs g++ on x86-64 Linux.",
    ),
]


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    with emulator.Emulator(tmp_path_factory.mktemp("emulator")).installed() as cards:
        yield cards


@pytest.fixture
def card(cards):
    return catalog.open_device("cuda", np.dtype(float))


@pytest.mark.parametrize("solve", SINGLES + BATCHES)
def test_both_orders_of_threads_give_the_same_bits_and_the_cpus_answer(cards, solve, monkeypatch):
    forwards = solve(2, device="cuda")
    monkeypatch.setattr(cards, "reverse", True)
    backwards = solve(2, device="cuda")
    assert forwards.plan.device == "cuda:0"
    assert np.array_equal(forwards.x, backwards.x) and np.array_equal(forwards.nfev, backwards.nfev)
    assert np.all(forwards.success) and as_good(forwards, solve(2, device="cpu")).all()


def launches_of(cards, solve, count):
    """Those of the stepper, and those of the cost."""
    cards.launches.clear()
    solve(count, device="cuda")
    return (
        [each for each in cards.launches if each.name == f"thalweg_{name}"]
        for name in ("advance", "evaluate")
    )


def test_a_small_fit_gets_one_thread_for_its_stepper_and_its_cost(cards):
    for launches in launches_of(cards, device_solves.batch_of_local_fits_in_float32, 64):
        assert max(launch.blocks * launch.threads for launch in launches) == 64


def test_a_warp_needs_no_barrier_of_its_block(cards):
    steps, answers = launches_of(cards, descent, 1)
    assert {launch.threads for launch in steps} == {32} and sum(launch.shuffles for launch in steps) > 0
    assert sum(launch.barriers for launch in steps + answers) == 0


def test_one_large_cost_is_summed_by_blocks_on_every_multiprocessor(cards, card, monkeypatch):
    monkeypatch.setattr(cards, "reverse", True)
    _, answers = launches_of(cards, device_solves.large_fit, 1)
    before, loop, after = (launch.shuffles for launch in answers[:3])
    assert before == 0 and loop == 2 * card.info.compute_units * after > 0


@pytest.mark.parametrize("reverse", [False, True])
def test_teams_of_several_warps_share_a_point(cards, card, reverse, monkeypatch):
    monkeypatch.setattr(cards, "reverse", reverse)
    check_with_gradient(card, costs.gather, 20, team_size=64, parts=2)


def test_the_emulator_shows_a_missing_barrier(cards, card, monkeypatch):
    source = """#define GROUP_SIZE 2
        #define KERNEL extern "C" void
        KERNEL thalweg_race(long *x) { x[0] = threadIdx.x; if (x[1] && threadIdx.x) __syncthreads(); }"""
    kernel, last = card.kernel(card.program(source), "thalweg_race"), np.zeros(2, int)
    for reverse in (False, True):
        monkeypatch.setattr(cards, "reverse", reverse)
        card.launch(kernel, 1, 2, buffer := card.upload(last))
        card.read(buffer, last)
        assert last[0] == (not reverse)
    with pytest.raises(AssertionError, match="different barriers"):
        card.launch(kernel, 1, 2, card.upload(np.ones(2, int)))


def test_the_second_card_leaves_the_first_alone_and_memory_is_given_back(cards):
    gc.collect()
    cards.opened.clear()
    assert descent(1, device="cuda:1").success
    assert (cards.opened, cards.context, cards.allocations) == ({1}, 0, {})


def test_chunks_are_planned_from_the_memory_that_is_free(cards, monkeypatch):
    whole = batch_of_descents(12, device="cuda")
    monkeypatch.setattr(cards, "free", 200_000)
    parts = batch_of_descents(12, device="cuda")
    assert parts.plan.chunk < whole.plan.chunk and np.array_equal(parts.x, whole.x)
    monkeypatch.setattr(cards, "free", 1000)
    with pytest.raises(DeviceError, match="1,000 bytes free"):
        batch_of_descents(12, device="cuda")


def test_scratch_goes_only_to_teams_that_can_be_running(cards, card, monkeypatch):
    def running_totals(x):
        totals = np.cumsum(x[0] * np.arange(500.0))
        return np.sum((totals[::-1] / (1 + totals**2) - x[1]) ** 2)

    cards.launches.clear()
    monkeypatch.setattr(resident, "SPARE_SCRATCH_BYTES", 0)
    monkeypatch.setattr("thalweg.runners.pace.Pace.rounds", lambda *_: 10**6)
    thalweg.minimize(running_totals, starts=np.ones((600, 2)), max_evaluations=1, device="cuda")
    teams = [launch.blocks for launch in cards.launches if launch.name == "thalweg_evaluate"]
    assert max(teams) == emulator.BLOCKS_PER_UNIT * card.info.compute_units


@pytest.mark.parametrize(("solve", "mode"), [(descent, "single"), (batch_of_descents, "batch")])
def test_the_cpu_takes_over_from_a_card_that_auto_chose_and_that_fills_up(
    cards, card, solve, mode, monkeypatch
):
    def refuse(size):
        raise emulator.CudaError("cudaErrorMemoryAllocation")

    swift = DeviceModel("cuda:0", "Emulator", mode, 32, True, 2**31, 0, 0, (0,) * 5)
    monkeypatch.setattr(planner, "current_profile", lambda: built_in_profile()._replace(devices=(swift,)))
    assert solve(3).plan.device == "cuda:0"
    monkeypatch.setattr(cards.cuda.runtime, "malloc", refuse)
    result = solve(3)
    assert result.plan.device == "cpu" and "ran out of memory" in result.plan.notes[0]
    assert np.array_equal(result.x, solve(3, device="cpu").x)
    with pytest.raises(DeviceError, match="ran out of memory"):
        solve(3, device="cuda")


def test_calibration_measures_both_modes_of_a_card_however_long_builds_take(card, monkeypatch):
    monkeypatch.setattr(calibration, "BUDGET_SECONDS", 0)
    monkeypatch.setattr(calibration, "measure_cpu", built_in_profile)
    monkeypatch.setattr(calibration, "working_devices", lambda: [card.info])
    monkeypatch.setattr(calibration, "_measure_device", lambda profile, info, mode, size, start: (mode, size))
    assert calibration.calibrate(print).devices == (("batch", 0), ("single", 0))
