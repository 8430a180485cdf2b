"""Points that compiled code leaves to Python."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import thalweg
from tests.solvers.costs import BOX, assert_same_run
from thalweg.compiler.differences import finite_differences
from thalweg.compiler.limits import MAX_WHILE_TRIPS
from thalweg.evaluators import compiled

CENTRES = np.random.default_rng(0).uniform(-3, 3, (30, 2))


def ring(x, centre=(1.0, 1.0)):
    distance = (x[0] - centre[0]) ** 2 + (x[1] - centre[1]) ** 2
    return distance + 0.1 * distance**2


def flag_where(monkeypatch, limit):
    """Compile `ring` so that it flags each point with x[0] beyond the limit, and has a wrong value there."""

    def flagging(x, centre=(1.0, 1.0)):
        if x[0] > limit:
            raise ValueError
        return ring(x, centre)

    build = compiled.build_program
    monkeypatch.setattr(
        compiled, "build_program", lambda fun, *a, **k: build(flagging if fun is ring else fun, *a, **k)
    )


@pytest.mark.parametrize("limit", [-4.9, 0.0, 3.0])
def test_the_solve_goes_on_compiled(solve, monkeypatch, limit):
    flag_where(monkeypatch, limit)
    result = solve(ring, compile=True)
    assert result.success and result.compiled and result.fun == ring(result.x)
    assert_allclose(result.x, 1, atol=1e-6)


def test_a_batch_goes_on_whatever_its_threads(solve, monkeypatch):
    flag_where(monkeypatch, 0.0)
    result = solve(ring, batch=(CENTRES,), compile=True, workers=1)
    assert result.success.all()
    assert_allclose(result.x, CENTRES, atol=1e-6)
    assert_same_run(result, solve(ring, batch=(CENTRES,), compile=True, workers=3))


@pytest.mark.slow
def test_threads_and_slices_change_nothing(monkeypatch):
    flag_where(monkeypatch, 0.0)
    options = {"seed": 1, "population": 64, "compile": True}
    whole = thalweg.search(ring, BOX, workers=1, **options)
    monkeypatch.setattr("thalweg.driver.solve.SLICE_SECONDS", 1e-9)
    assert_same_run(whole, thalweg.search(ring, BOX, workers=3, **options))


def test_differences_keep_to_the_bounds_the_integers_and_the_constraints(monkeypatch):
    flag_where(monkeypatch, -4.9)
    seen, evaluate = [], compiled.PythonEvaluator._evaluate_plain
    monkeypatch.setattr(
        compiled.PythonEvaluator,
        "_evaluate_plain",
        lambda self, block, deadline: seen.extend(block.points.copy()) or evaluate(self, block, deadline),
    )
    result = thalweg.search(ring, [(-5, 0.5), (-5, 5)], integrality=[False, True], seed=1, compile=True)
    assert result.x.tolist() == [0.5, 1] and all(x[0] <= 0.5 and x[1] == round(x[1]) for x in seen)
    seen.clear()
    below = {"type": "ineq", "fun": lambda x: 1 - x[0] - x[1]}
    result = thalweg.search(ring, BOX, constraints=below, seed=1, compile=True)
    assert seen and all(1 - x[0] - x[1] >= 0 for x in seen)
    assert_allclose(result.x, 0.5, atol=1e-4)


def test_a_loop_too_long_for_compiled_code():
    def cost(x):
        count = 0.0
        while count < x[0] * MAX_WHILE_TRIPS and count * count >= 0:
            count += 1
        return (x[0] - 0.5) ** 2 + 0 * count

    result = thalweg.minimize(cost, [1.01], bounds=[(0, 1.02)], compile=True)
    assert result.success and result.x == pytest.approx(0.5)
    value, gradient = thalweg.compile(cost, [0.1]).value_and_grad([1.01])
    assert (value, gradient[0]) == pytest.approx((0.51**2, 1.02))


@pytest.mark.parametrize("x", [0.0, 1e-300, 1e-12, 1e-3, 1.0, 20.0])
def test_differences_near_zero_and_at_an_edge(x):
    for cost in (lambda p: math.exp(p[0]), lambda p: math.exp(p[0]) if p[0] >= x else math.nan):
        slope = finite_differences(cost, np.array([x]), math.exp(x), np.ones(1))
        assert slope[0] == pytest.approx(math.exp(x), rel=1e-5)


def test_differences_of_a_tiny_variable():
    slope = finite_differences(lambda p: math.sin(1e9 * p[0]), np.array([1e-9]), math.sin(1), np.ones(1))
    assert slope[0] == pytest.approx(1e9 * math.cos(1))


def test_a_cost_that_is_quicker_in_python_runs_there_unless_asked(solve, monkeypatch):
    monkeypatch.setattr(compiled.Program, "slower_than_python", "it sorts slowly")
    result = solve(ring)
    assert result.success and not result.compiled and result.plan.reason == "it sorts slowly"
    assert solve(ring, compile=True).compiled
