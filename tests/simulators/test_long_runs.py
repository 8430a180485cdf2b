"""Workers, checkpoints, and ask and tell, for a search by models."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import rosen

import thalweg
from tests.simulators.test_arguments import BOUNDS, OPTIONS, simulator
from thalweg import Choice, Search

TOLD = {name: value for name, value in OPTIONS.items() if name != "catch"}


def search(cost=simulator, **options):
    return thalweg.search(cost, BOUNDS, **{"max_evaluations": 30, **OPTIONS, **options})


def outcome(p):
    try:
        return simulator(p)
    except ZeroDivisionError as error:
        return error


def same(first, second):
    return repr(list(first.trials)) == repr(list(second.trials))


def bowl(x):
    return np.sum((x - 1) ** 2)


def test_no_clock_bears_on_the_result():
    def uneven(p):
        time.sleep(random.random() / 100)
        return simulator(p)

    with ThreadPoolExecutor(4) as pool:
        assert same(search(uneven, workers=pool), search(workers=pool))


def test_every_call_has_company():
    """A call that was alone would wait here in vain."""
    barrier = threading.Barrier(4, timeout=30)

    def cost(x):
        barrier.wait()
        return bowl(x)

    with ThreadPoolExecutor(4) as pool:
        assert (
            thalweg.search(cost, [(-5, 5)] * 2, max_evaluations=40, agree=None, workers=pool, seed=0).fun
            < 1e-6
        )


@pytest.mark.slow
def test_processes_and_dask_give_what_threads_do():
    distributed = pytest.importorskip("distributed")
    with ThreadPoolExecutor(2) as pool:
        threads = search(workers=pool)
    assert same(threads, search(workers=2))
    with distributed.Client(
        processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None
    ) as client:
        assert same(threads, search(workers=client))


@pytest.mark.parametrize("workers", [1, 3])
def test_a_resumed_run_is_the_unbroken_one(tmp_path, workers):
    calls = []

    def cost(p):
        calls.append(p)
        if len(calls) == 22:
            raise KeyboardInterrupt
        return simulator(p)

    with ThreadPoolExecutor(workers) as pool:
        with pytest.raises(KeyboardInterrupt) as caught:
            search(cost, checkpoint=tmp_path / "run", workers=pool)
        finished = caught.value.result.nfev
        assert np.load(tmp_path / "run")["trials/finished"].sum() == finished >= 22 - workers
        time.sleep(0.05)
        before = len(calls)
        assert same(search(cost, checkpoint=tmp_path / "run", workers=pool), search(workers=pool))
    assert len(calls) - before == 30 - finished + 2  # Two show that the cost is the same.


def test_each_call_is_on_disk_before_the_next(tmp_path):
    saved = []

    def cost(x):
        saved.append(np.load(path)["trials/finished"].sum() if path.exists() else 0)
        return bowl(x)

    path = tmp_path / "run"
    thalweg.search(cost, [(-5, 5)], max_evaluations=6, checkpoint=path)
    assert saved == list(range(6))


def test_a_checkpoint_refuses_another_problem(tmp_path):
    search(max_evaluations=10, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="output_bounds"):
        search(output_bounds=[(None, 7)], checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="another problem"):
        search(lambda p: (5.0, [1]), checkpoint=tmp_path / "run")


def test_a_large_limit_goes_on_with_a_population(tmp_path):
    options = {"bounds": [(-5, 5)] * 2, "checkpoint": tmp_path / "run", "compile": False}
    first = thalweg.search(bowl, max_evaluations=12, **options)
    more = thalweg.search(bowl, **options)
    assert more.success and more.fun <= first.fun and more.nfev == 12 + len(more.trials)


def test_a_callback_may_change_the_cost():
    shift = np.zeros(2)

    def callback(now):
        shift[:] = now.nfev >= 15

    result = thalweg.search(
        lambda x: bowl(x - shift), [(-5, 5)] * 2, max_evaluations=40, callback=callback, seed=0
    )
    assert result.nfev == 40 and result.fun == bowl(result.x - 1) < 1e-6


def test_told_one_at_a_time_it_is_the_same_search(tmp_path):
    told = Search(BOUNDS, max_evaluations=30, **TOLD)
    while not told.done:
        (point,) = told.ask()
        told.save(tmp_path / "lab")
        told = Search.load(tmp_path / "lab")
        told.tell([outcome(point)])
    assert same(told.result, search())


@pytest.mark.parametrize("count", [1, 4])
def test_bfgs_goes_on_from_a_file_as_it_would_have(tmp_path, count):
    saved, kept = (Search([(-3, 4)] * 2, max_evaluations=36, seed=0) for _ in range(2))
    while not kept.done:
        for told in (saved, kept):
            told.tell([rosen(x) for x in told.ask(count)])
        saved.save(tmp_path / "lab")
        saved = Search.load(tmp_path / "lab")
    assert same(saved.result, kept.result)


@pytest.mark.parametrize("options", [{"max_evaluations": 60}, {"target": 1e-6}, {"strategy": "evolution"}])
def test_any_amounts_in_any_order(options, tmp_path):
    rng, told = np.random.default_rng(0), Search([(-5, 5)] * 2, seed=0, **options)
    for turn in range(2000):
        if told.done:
            break
        told.ask(int(rng.integers(1, 5)))
        if turn == 3:
            told.save(tmp_path / "lab")
            told = Search.load(tmp_path / "lab")
        points = rng.permutation(told.pending)[: rng.integers(1, 6)]
        told.tell([bowl(x) for x in points], points=points)
    assert told.done and told.result.fun == bowl(told.result.x) < 1e-6


def test_a_wrong_tell_tells_nothing():
    told = Search(BOUNDS, **TOLD)
    first, second = told.ask(2)
    with pytest.raises(ValueError, match=r"0\.123.*never asked for"):
        told.tell([(1.0, [1])] * 2, points=[first, second | {"size": 0.123}])
    with pytest.raises(ValueError, match="2 outputs"):
        told.tell([(1.0, [1]), (1.0, [1, 2])])
    assert told.pending == [first, second]
    told.tell((1.0, [1]), points=second)
    with pytest.raises(ValueError, match="told already"):
        told.tell((1.0, [1]), points=second)
    assert told.pending == [first] and told.result.x == second


def test_objects_of_a_choice_are_given_again(tmp_path):
    bounds = {"f": Choice(min, max)}
    told = Search(bounds)
    told.tell([p["f"](1, 2) for p in told.ask(5)])
    told.save(tmp_path / "lab")
    with pytest.raises(ValueError, match="give bounds"):
        Search.load(tmp_path / "lab")
    told = Search.load(tmp_path / "lab", bounds=bounds)
    told.tell([p["f"](1, 2) for p in told.ask()])  # The check for noise.
    assert told.done and told.result.success and told.result.x == {"f": min}


def test_points_may_come_back_from_a_spreadsheet(tmp_path):
    pandas = pytest.importorskip("pandas")
    told = Search({"teeth": Choice(*np.array([12, 17])), "metal": Choice("a", "b"), "gap": (1e-4, 1, "log")})
    pandas.DataFrame(told.ask(4)).to_csv(tmp_path / "points.csv", index=False, float_format="%.15g")
    told.save(tmp_path / "lab")
    told, points = Search.load(tmp_path / "lab"), pandas.read_csv(tmp_path / "points.csv")[::-1]
    told.tell(points["gap"], points=points)
    assert not told.pending and told.result.fun == pytest.approx(told.result.x["gap"])


def test_resuming_a_noisy_simulator_repeats_few_calls(tmp_path):
    calls, noise = [], np.random.default_rng(0)

    def cost(x):
        calls.append(x)
        return bowl(x) + noise.normal(0, 0.1)

    for limit in (6, 7):
        thalweg.search(cost, [(-5, 5)] * 2, max_evaluations=limit, checkpoint=tmp_path / "run", seed=0)
    assert len(calls) <= 7 + 5


@pytest.mark.parametrize("values", [["steel", "oak"], [16, 32, 64]])
def test_a_list_of_values_is_pointed_to_choice(values):
    with pytest.raises(ValueError, match=r"'kind'.*Choice"):
        Search({"kind": values})
