"""Processes, executors and a local Dask cluster."""

import gc
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import thalweg
from tests.solvers.costs import BOX, assert_same_run, bowl, rastrigin, shifted

SCALE = 1.0
CENTRES = np.random.default_rng(0).uniform(-3, 3, (12, 2))
SHORT = {"seed": 2, "strategy": "evolution", "max_evaluations": 150, "compile": False}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(params=["count", "threads", "executor", pytest.param("dask", marks=pytest.mark.slow)])
def workers(request):
    if request.param == "threads":
        with ThreadPoolExecutor(3) as threads:
            yield threads
    else:
        fixture = {"executor": "processes", "dask": "client"}.get(request.param)
        yield request.getfixturevalue(fixture) if fixture else 2


def test_one_seed_gives_one_result(workers):
    result = thalweg.search(rastrigin, BOX, workers=workers, **SHORT)
    assert result.plan.workers >= 2
    assert_same_run(result, thalweg.search(rastrigin, BOX, **SHORT))


def test_finite_differences_go_to_the_workers(workers):
    result = thalweg.minimize(bowl, np.zeros(6), workers=workers, compile=False)
    assert_same_run(result, thalweg.minimize(bowl, np.zeros(6), compile=False))


def test_a_batch_is_spread_and_compiled_by_the_workers(workers, compile):
    options = {"batch": (CENTRES,), "seed": 2, "compile": compile, "max_evaluations": 400}
    result = thalweg.search(shifted, BOX, workers=workers, **options)
    assert result.compiled == compile
    assert_same_run(result, thalweg.search(shifted, BOX, **options))


def test_a_closure_with_named_variables_works(workers):
    centre = 2.5
    result = thalweg.search(lambda p: (p["a"] - centre) ** 2, {"a": (0, 5)}, workers=workers, **SHORT)
    assert result.x["a"] == pytest.approx(centre, abs=1e-4)


class SimulatorError(Exception):
    def __init__(self, code, *, where):
        super().__init__(f"code {code} in {where}")
        self.code = code


@pytest.mark.parametrize("batch", [None, (CENTRES,)], ids=["single", "batch"])
def test_the_users_exception_comes_back(workers, batch):
    def cost(x, *_):
        if x[0] > 4:
            raise SimulatorError(7, where="mesh")
        return bowl(x)

    with pytest.raises(SimulatorError, match="code 7 in mesh") as caught:
        thalweg.search(cost, BOX, workers=workers, batch=batch, **SHORT)
    assert caught.value.code == 7
    assert not np.any(caught.value.result.success)


def test_workers_see_a_global_as_it_is_now(monkeypatch):
    def cost(x):
        return bowl(x / SCALE)

    for scale in (1.0, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        np.testing.assert_allclose(thalweg.search(cost, BOX, workers=2, **SHORT).x, scale, atol=1e-4)


class Logged:
    """Data that notes each process in which it is unpickled."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)


def test_args_are_unpacked_once_in_each_worker(workers, tmp_path):
    log = tmp_path / "log"
    log.touch()
    thalweg.search(lambda x, data: bowl(x), BOX, args=(Logged(log),), workers=workers, **SHORT)
    pids = log.read_text().split()
    assert len(pids) == len(set(pids)) <= 2


def test_what_cannot_be_sent_is_refused():
    with pytest.raises(ValueError, match="can't be sent to workers"):
        thalweg.search(lambda x, lock: bowl(x), BOX, args=(threading.Lock(),), workers=2, **SHORT)


def dies_once_near_the_minimum(x, marker):
    if bowl(x) < 1e-3 and not marker.exists():
        marker.touch()
        os._exit(9)
    return bowl(x)


@pytest.mark.slow
def test_a_dead_worker_is_noticed(tmp_path):
    with pytest.raises(RuntimeError, match="worker process died") as caught:
        thalweg.search(dies_once_near_the_minimum, BOX, args=(tmp_path / "died",), workers=2, **SHORT)
    assert caught.value.result.fun == bowl(caught.value.result.x)
    assert thalweg.search(bowl, BOX, workers=2, **SHORT).fun < 1e-9


@pytest.mark.slow
def test_a_killed_dask_worker_changes_nothing(client, tmp_path):
    result = thalweg.search(
        dies_once_near_the_minimum, BOX, args=(tmp_path / "died",), workers=client, **SHORT
    )
    assert (tmp_path / "died").exists()
    assert_same_run(result, thalweg.search(bowl, BOX, **SHORT))


def usage_after(runs):
    for _ in range(runs):
        thalweg.search(bowl, BOX, workers=2, compile=False, max_evaluations=4)
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return len(os.listdir("/proc/self/fd")), threading.active_count(), pages * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="reads Linux's /proc")
def test_many_short_runs_leak_nothing():
    # The counts are a whole process's, and in this one Dask opens sockets when it likes.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        (files, threads, memory), after = apart.map(usage_after, [20, 500])
    assert after[0] <= files and after[1] <= threads and after[2] < memory + 8 * 2**20
