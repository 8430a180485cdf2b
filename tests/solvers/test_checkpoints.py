"""Stopping a search, and going on from its file."""

import errno
import multiprocessing
import os
import random
import time
import zipfile

import numpy as np
import pytest

import thalweg
from tests.solvers.costs import BOX, Recorder, assert_same_run, bowl, failing_after, rastrigin, shifted
from thalweg import Status
from thalweg.driver import solve as driver
from thalweg.driver.checkpoints import checkpoint
from thalweg.planning import planner

CUBE = [(-5, 5)] * 3
CENTRES = np.random.default_rng(0).uniform(-3, 3, (9, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


@pytest.mark.parametrize("calls", [0, 1, 7, 30, 333])
def test_an_interrupted_run_resumes_to_the_same_result(path, calls):
    cost, recorder = failing_after(calls, KeyboardInterrupt(), rastrigin)
    with pytest.raises(KeyboardInterrupt) as caught:
        thalweg.search(cost, CUBE, checkpoint=path)
    resumed = thalweg.search(recorder, CUBE, checkpoint=path)
    assert resumed.seed == caught.value.result.seed
    assert_same_run(resumed, thalweg.search(rastrigin, CUBE, seed=resumed.seed, compile=False))
    # The stored best point is checked, and then two witnesses or a twentieth of the run.
    assert (calls > 0) <= len(recorder.values) - resumed.nfev <= min(3 * calls, 3 + calls / 20)


def test_limits_are_cumulative_and_raising_one_continues(path, compile):
    options = {"seed": 4, "strategy": "evolution", "compile": compile}
    for limit in (50, 50, 51, 400):
        result = thalweg.search(rastrigin, CUBE, max_evaluations=limit, checkpoint=path, **options)
        assert (result.nfev, result.status) == (limit, Status.OUT_OF_EVALUATIONS)
    whole = thalweg.search(rastrigin, CUBE, **options)
    for _ in range(2):
        result = thalweg.search(rastrigin, CUBE, checkpoint=path, **options)
        assert (result.nfev, result.fun, result.status) == (whole.nfev, whole.fun, whole.status)


def test_time_is_cumulative(path):
    options = {"agree": None, "max_seconds": 0.2, "checkpoint": path, "compile": False}
    first = thalweg.search(rastrigin, CUBE, **options)
    again = thalweg.search(rastrigin, CUBE, **options)
    assert (again.nfev, again.status) == (first.nfev, Status.OUT_OF_TIME)


@pytest.mark.parametrize("workers", [None, 2])
@pytest.mark.slow
def test_a_batch_resumes(path, compile, workers, monkeypatch):
    monkeypatch.setattr(planner, "CHUNK_BYTES", 50_000)
    options = {"batch": (CENTRES,), "seed": 1, "compile": compile, "workers": workers}
    whole = thalweg.search(shifted, BOX, **options)
    limit = int(np.median(whole.nfev))
    stopped = thalweg.search(
        shifted, BOX, checkpoint=path, max_evaluations=9, callback=lambda _: True, **options
    )
    assert not stopped.success.any()
    partly = thalweg.search(shifted, BOX, checkpoint=path, max_evaluations=limit, **options)
    assert 0 < partly.success.sum() < 9
    assert_same_run(thalweg.search(shifted, BOX, checkpoint=path, **options), whole)


def test_integers_and_names_resume(path):
    def cost(p):
        return (p["n"] - 3.3) ** 2 + (np.log(p["r"]) - 1) ** 2

    options = {"bounds": {"n": (0, 9), "r": (1e-3, 1e3, "log")}, "integrality": [True, False], "seed": 1}
    options["strategy"] = "evolution"
    thalweg.search(cost, checkpoint=path, max_evaluations=25, **options)
    assert thalweg.search(cost, checkpoint=path, **options).x == thalweg.search(cost, **options).x


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bounds": [(-5, 5), (-5, 6)]}, "this call has"),
        ({"bounds": CUBE}, "this call has"),
        ({"strategy": "rand1bin"}, "strategy"),
        ({"seed": 2}, "seed"),
        ({"dtype": "float32"}, "dtype"),
        ({"fun": rastrigin}, "the cost at its best point"),
        ({"fun": lambda x: bowl(x) + 1e-4}, "the cost at its best point"),
    ],
)
@pytest.mark.slow
def test_another_problem_is_refused_and_left_alone(path, change, words):
    options = {"fun": bowl, "bounds": BOX, "seed": 1, "checkpoint": path}
    thalweg.search(**options, max_evaluations=100)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=f"another problem.*{words}"):
        thalweg.search(**{**options, **change})
    assert path.read_bytes() == content


def test_noise_is_allowed_for(path):
    generator = np.random.default_rng(0)

    def noisy(x, offset):
        return bowl(x) + offset + generator.normal(0, 1e-3)

    options = {"agree": None, "strategy": "evolution", "checkpoint": path}
    for limit in range(100, 600, 100):
        assert thalweg.search(noisy, BOX, args=(0,), max_evaluations=limit, **options).nfev == limit
    with pytest.raises(ValueError, match="another problem"):
        thalweg.search(noisy, BOX, args=(1,), **options)


def test_damage_is_refused_or_harmless(path):
    options = {"seed": 1, "checkpoint": path, "max_evaluations": 60, "compile": False}
    good = thalweg.search(rastrigin, BOX, **options)
    content, generator = path.read_bytes(), random.Random(0)
    damaged = [b"", b"not a checkpoint", content[:-1], content[: len(content) // 2]]
    for place in generator.sample(range(len(content)), 40):
        damaged.append(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
    refused = 0
    for version in damaged:
        path.write_bytes(version)
        try:
            assert_same_run(
                thalweg.search(rastrigin, BOX, **options), good
            )  # The byte was a zip's date, say.
        except ValueError as error:
            assert "damaged" in str(error) and path.read_bytes() == version
            refused += 1
    assert refused >= 20


def test_a_newer_format_is_refused(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": "thalweg checkpoint", "version": 99}')
    with pytest.raises(ValueError, match="version 99"):
        thalweg.search(bowl, BOX, checkpoint=path)


def test_a_missing_folder_is_refused_at_once(tmp_path):
    recorder = Recorder(bowl)
    with pytest.raises(ValueError, match="folder"):
        thalweg.search(recorder, BOX, checkpoint=tmp_path / "nowhere" / "run.ckpt")
    assert not recorder.points


def test_another_release_goes_on_from_the_population(path, monkeypatch):
    first = thalweg.search(rastrigin, CUBE, seed=1, checkpoint=path, max_evaluations=600, compile=False)
    monkeypatch.setattr(checkpoint, "_engine_digest", lambda: b"another engine")
    recorder = Recorder(rastrigin)
    result = thalweg.search(recorder, CUBE, checkpoint=path, max_evaluations=616)
    assert "population alone" in str(result.plan)
    assert result.nfev == 616 and result.fun <= first.fun
    assert np.median(recorder.values) < 40  # That of random points is 55.


def test_a_full_disk_costs_neither_the_run_nor_the_checkpoint(path, monkeypatch):
    thalweg.search(rastrigin, CUBE, seed=1, checkpoint=path, max_evaluations=100)
    content = path.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(RuntimeWarning, match="No space"):
        assert thalweg.search(rastrigin, CUBE, checkpoint=path).success
    assert path.read_bytes() == content and os.listdir(path.parent) == [path.name]


LONG = {"bounds": [(-5, 5)] * 6, "seed": 5, "agree": None, "max_evaluations": 60_000, "compile": False}


def run_and_save_often(path):
    checkpoint.INTERVAL_SECONDS = driver.SLICE_SECONDS = 0.001
    thalweg.search(rastrigin, checkpoint=path, **LONG)


def content_of(path):
    return path.read_bytes() if path.exists() else None


@pytest.mark.slow
def test_a_run_killed_at_fifty_random_moments_resumes_to_the_same_result(path):
    context, generator, states = multiprocessing.get_context("forkserver"), random.Random(0), set()
    context.set_forkserver_preload([__name__, "thalweg.api.search"])
    for _ in range(50):
        before, process = content_of(path), context.Process(target=run_and_save_often, args=(path,))
        process.start()
        while process.is_alive() and content_of(path) == before:  # However busy the machine, it is saving.
            time.sleep(0.002)
        time.sleep(generator.uniform(0, 0.05))
        process.kill()
        process.join()
        states.add(content_of(path))
    assert len(states) > 10
    assert_same_run(thalweg.search(rastrigin, checkpoint=path, **LONG), thalweg.search(rastrigin, **LONG))
    assert os.listdir(path.parent) == [path.name]
