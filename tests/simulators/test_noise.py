"""A search by models of a cost that differs between calls."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import thalweg
from thalweg import Choice, Search, Status

SIGMA, BOX = 0.3, [(-5, 5)] * 2


def bowl(x):
    return float(np.sum((x - 1) ** 2))


def noisy(cost, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: cost(x) + SIGMA * rng.normal()


def last_draws(result, count):
    assert (result.trials.points[-count:] == result.x).all()
    return result.trials.costs[-count:]


def test_fun_is_the_mean_of_fresh_repeats():
    result = thalweg.search(noisy(bowl), BOX, max_evaluations=50, seed=0)
    assert (result.nfev, result.success) == (50, False) and "mean of 5" in result.message
    assert result.fun == pytest.approx(last_draws(result, 5).mean()) and bowl(result.x) < 2 * SIGMA


@pytest.mark.slow
def test_fun_is_unbiased():
    runs = [thalweg.search(noisy(bowl, seed), BOX, max_evaluations=50, seed=seed) for seed in range(12)]
    # Three standard errors of 60 draws. The luckiest draw is about five times as far off.
    assert abs(np.mean([run.fun - bowl(run.x) for run in runs])) < 0.4 * SIGMA


def test_trying_every_point_once_proves_nothing():
    cost = noisy(lambda p: {"a": 1, "b": 0, "c": 3}[p["k"]])
    result = thalweg.search(cost, {"k": Choice(*"abc")}, seed=0)
    assert (result.status, result.success, result.x) == (Status.NOISY, False, {"k": "b"})
    assert abs(result.fun) < SIGMA


@pytest.mark.slow
def test_a_noisy_output_is_met_on_average():
    output, options = noisy(lambda x: x[0]), {"output_bounds": [(None, 1)], "max_evaluations": 40}
    runs = [thalweg.search(lambda x: (-x[0], [output(x)]), [(-5, 5)], **options, seed=k) for k in range(8)]
    # The luckiest feasible draw is nearly always beyond the limit.
    assert sum(-0.5 < run.x[0] < 1 and run.violation == 0 for run in runs) >= 6


def test_a_rough_cost_is_repeated_only_once():
    def rough(x):
        return bowl(x) + SIGMA * np.random.default_rng(x.view(np.uint64)).normal()

    result = thalweg.search(rough, BOX, max_evaluations=40, seed=0)
    assert len(np.unique(result.trials.points, axis=0)) == 39
    assert result.fun == result.trials.costs.min() and "noisy" not in result.message


def test_workers_leave_time_for_the_race():
    with ThreadPoolExecutor(4) as pool:
        result = thalweg.search(noisy(bowl), BOX, max_evaluations=40, seed=0, workers=pool)
    assert result.fun == pytest.approx(last_draws(result, 4).mean())


def test_a_time_limit_leaves_time_for_the_race(monkeypatch):
    calls, cost, began = [], noisy(bowl), time.monotonic()
    for module in ("study_run", "solve"):
        monkeypatch.setattr(f"thalweg.driver.{module}.monotonic", lambda: began + len(calls))
    result = thalweg.search(lambda x: calls.append(x) or cost(x), BOX, strategy="models", max_seconds=60)
    assert result.status == Status.OUT_OF_TIME and "won a race" in result.message


def test_a_race_is_saved_and_told(tmp_path):
    told, cost = Search(BOX, max_evaluations=30, seed=0), noisy(bowl)
    while not told.done:
        told.tell([cost(x) for x in told.ask()])
        told.save(tmp_path / "lab")
        told = Search.load(tmp_path / "lab")
    assert told.result.fun == thalweg.search(noisy(bowl), BOX, max_evaluations=30, seed=0).fun
