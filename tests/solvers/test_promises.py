"""What search and minimize both promise, whatever the cost does."""

import math
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import thalweg
from tests.solvers.costs import BOX, Recorder, assert_same_run, bowl, failing_after, rastrigin, rosenbrock
from thalweg import Status
from thalweg.engine.declarations import c_enum


def test_statuses_are_the_engines():
    assert c_enum("Status") == {status.name: status.value for status in Status}


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_no_finite_cost_fails_early(solve, compile, value):
    result = solve(lambda x: x[0] * 0 + value, compile=compile)
    assert (result.success, result.status) == (False, Status.NO_FINITE_COST)
    assert result.nfev < 5000
    assert "finite" in result.message


@pytest.mark.parametrize("compile", ["auto", False])
@pytest.mark.parametrize(
    ("value", "words"), [(None, "None"), ("1.5", "str"), (1 + 2j, "complex"), (np.ones(2), r"\(2,\)")]
)
def test_a_wrong_return_is_named_at_the_first_call(solve, compile, value, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        solve(lambda x: value, compile=compile)
    assert caught.value.result.nfev == 0


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_one_number_in_any_shape_is_fine(solve, compile, shape):
    result = solve(lambda x: np.reshape(bowl(x), shape), compile=compile)
    assert result.success
    assert type(result.fun) is float
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("kind", [Fraction, np.longdouble, lambda value: [value]])
def test_other_real_numbers_are_fine(solve, kind):
    np.testing.assert_allclose(solve(lambda x: kind(bowl(x)), compile=False).x, 1, atol=1e-5)


def test_a_masked_cost_is_not_read_as_zero():
    result = thalweg.search(lambda x: np.ma.masked if x[0] < 0 else 1 + bowl(x), BOX, seed=1)
    assert result.fun == pytest.approx(1)


@pytest.mark.parametrize("error", [ValueError("mine"), StopIteration(), KeyboardInterrupt(), SystemExit(3)])
def test_an_exception_arrives_with_the_best_so_far(solve, error):
    cost, recorder = failing_after(23, error)
    with pytest.raises(type(error)) as caught:
        solve(cost)
    result = caught.value.result
    assert caught.value is error
    assert (result.nfev, result.status, result.success) == (23, Status.INTERRUPTED, False)
    assert result.fun == min(recorder.values) == rosenbrock(result.x)


def test_an_unguarded_error_in_compiled_code_is_the_users_own(solve):
    def cost(x):
        return math.log(x[0] + 3) + x[1] ** 2

    with pytest.raises(ValueError, match=r"domain|positive") as caught:
        solve(cost, compile=True)
    assert caught.value.result.compiled
    assert caught.traceback[-1].name == "cost"


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_compiled_run(workers):
    thalweg.search(rastrigin, [(-5, 5)] * 30, max_evaluations=2000, compile=True, workers=workers)
    threading.Timer(0.5, signal.raise_signal, (signal.SIGINT,)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        thalweg.search(rastrigin, [(-5, 5)] * 30, agree=None, max_seconds=60, compile=True, workers=workers)
    result = caught.value.result
    assert result.status == Status.INTERRUPTED
    assert result.fun == pytest.approx(rastrigin(result.x), abs=1e-9)


def test_user_code_owns_the_points_it_gets(solve):
    def vandal(x):
        value = rosenbrock(x)
        x[:] = np.nan
        return value

    def callback(result):
        result.x[:] = np.nan

    recorder = Recorder(rosenbrock)
    assert_same_run(solve(recorder), solve(vandal, callback=callback, compile=False))
    np.testing.assert_array_equal(recorder.given, recorder.points)


def test_a_compiled_cost_may_change_its_point(solve):
    def cost(x):
        x -= 1
        return np.sum(x**2)

    np.testing.assert_allclose(solve(cost, compile=True).x, 1, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": [(5, -5), (0, 1)]}, "bound"),
        ({"bounds": [(0, math.nan), (0, 1)]}, "bound"),
        ({"x0": [0, math.nan]}, "x0"),
        ({"max_evaluations": -1}, "max_evaluations"),
        ({"max_evaluations": 2.5}, "max_evaluations"),
        ({"max_seconds": math.nan}, "max_seconds"),
        ({"compile": "yes"}, "compile"),
        ({"device": "gpu"}, "device"),
        ({"dtype": "int32"}, "dtype"),
        ({"workers": -2}, "workers"),
        ({"workers": map}, "workers"),
        ({"callback": 3}, "callback"),
        ({"progress": "always"}, "progress"),
        ({"batch": np.ones((3, 2))}, "batch"),
        ({"batch": (np.ones(3), np.ones(4))}, "batch"),
    ],
)
def test_bad_options_are_named_before_any_evaluation(solve, options, words):
    recorder = Recorder(bowl)
    with pytest.raises(ValueError, match=words):
        solve(recorder, **options)
    assert not recorder.points


def test_a_count_may_be_written_as_a_float(solve):
    assert solve(bowl, max_evaluations=1e4).success


@pytest.mark.parametrize("bounds", [[(2, 2), (-5, 5)], [(2, 2), (1, 1)]])
def test_equal_ends_fix_a_variable(solve, compile, bounds):
    result = solve(bowl, bounds, compile=compile)
    assert result.success
    assert result.x[0] == 2
    assert result.fun == pytest.approx(1)
    assert result.nfev >= 1 and result.nit >= 0 and result.message and len(result.history) >= 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("low", "high"), [(0.1, 0.9), (1e-12, 1e6)])
def test_no_point_leaves_the_bounds_by_an_ulp(solve, dtype, low, high):
    def slope(x):
        return x[0] - x[1]

    recorder = Recorder(slope)
    for result in (solve(cost, [(low, high)] * 2, dtype=dtype) for cost in (recorder, slope)):
        points = np.array([*recorder.points, result.x], float)
        assert result.x.dtype == dtype
        assert low <= points.min() and points.max() <= high
        assert result.fun == pytest.approx(low - high, rel=1e-6)


@pytest.mark.parametrize("limit", range(1, 21))
def test_a_tiny_limit_is_kept(solve, limit):
    recorder = Recorder(rosenbrock)
    for cost in (recorder, rosenbrock):
        result = solve(cost, max_evaluations=limit)
        assert (result.nfev, result.status) == (limit, Status.OUT_OF_EVALUATIONS)
        assert result.fun == rosenbrock(result.x)
    assert len(recorder.values) == limit


def test_no_time_still_gives_a_point(solve, compile):
    result = solve(rosenbrock, max_seconds=0, compile=compile)
    assert (result.status, result.success) == (Status.OUT_OF_TIME, False)
    assert result.fun == rosenbrock(result.x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_our_arithmetic_raises_nothing(solve, compile, dtype):
    with np.errstate(all="raise"):
        result = solve(bowl, compile=compile, dtype=dtype)
        assert "CONVERGED" in str(result)


def test_numpys_generator_is_untouched(solve):
    before = pickle.dumps(np.random.get_state())
    solve(rosenbrock)
    assert pickle.dumps(np.random.get_state()) == before


def test_an_unseeded_search_reports_its_seed(compile):
    first = thalweg.search(rastrigin, BOX, compile=compile)
    assert_same_run(first, thalweg.search(rastrigin, BOX, compile=compile, seed=first.seed))


def test_a_callback_sees_each_iteration_and_can_stop(solve, compile):
    seen = []
    whole = solve(rosenbrock, compile=compile, callback=seen.append)
    assert_same_run(whole, solve(rosenbrock, compile=compile))
    assert [snapshot.nit for snapshot in seen] == list(range(1, whole.nit + 1))
    assert all(s.fun == pytest.approx(rosenbrock(s.x), abs=1e-12) for s in seen)

    stopped = solve(rosenbrock, compile=compile, callback=lambda snapshot: snapshot.nit == 3)
    assert (stopped.status, stopped.nit, stopped.success) == (Status.STOPPED, 3, False)


def test_the_plan_gives_the_line_that_stopped_compilation(solve):
    calls = []

    def cost(x):
        calls.append(x)
        return bowl(x) + 0 * len(calls)

    result = solve(cost)
    assert not result.compiled
    assert len(calls) == result.nfev
    assert f"test_promises.py:{cost.__code__.co_firstlineno + 2}" in str(result.plan)
    with pytest.raises(thalweg.CompileError):
        solve(cost, compile=True)


def test_a_mismatch_with_python_is_solved_in_python(solve, monkeypatch):
    from thalweg.evaluators import compiled

    build = compiled.build_program
    monkeypatch.setattr(compiled, "build_program", lambda fun, *a, **k: build(rastrigin, *a, **k))
    with pytest.warns(RuntimeWarning, match="Python gave"):
        result = solve(bowl)
    assert not result.compiled
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


def test_a_mismatch_at_the_answer_alone_is_caught(solve, monkeypatch):
    from thalweg.evaluators import compiled

    def wrong_near_the_minimum(x):
        return bowl(x) - 0.5 * (bowl(x) < 1e-4)

    build = compiled.build_program
    monkeypatch.setattr(
        compiled, "build_program", lambda fun, *a, **k: build(wrong_near_the_minimum, *a, **k)
    )
    with pytest.warns(RuntimeWarning, match="Python gave"):
        assert 0 <= solve(bowl).fun < 1e-9


def test_threads_change_nothing():
    runs = [thalweg.search(rastrigin, [(-5, 5)] * 6, seed=3, population=96, workers=n) for n in (1, 2, 5)]
    assert runs[2].plan.threads == 5
    assert_same_run(runs[0], runs[1])
    assert_same_run(runs[0], runs[2])


def test_solves_may_run_at_once_on_threads(solve, compile):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: solve(rosenbrock, compile=compile), range(8)))
    for result in results:
        assert_same_run(result, solve(rosenbrock, compile=compile))


def test_memory_and_history_do_not_grow_with_the_evaluations():
    def peak(evaluations):
        tracemalloc.start()
        result = thalweg.search(rastrigin, [(-5, 5)] * 4, agree=None, max_evaluations=evaluations, seed=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        history = result.history
        assert len(history) <= 512 and history.evaluations[-1] == result.nfev == evaluations
        assert np.all(np.diff(history.cost) <= 0) and np.all(np.diff(history.evaluations) > 0)
        return peak_bytes

    peak(10_000)
    assert peak(1_000_000) < peak(10_000) + 100_000
