"""The search by models, against known minima and direct calculations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, lsq_linear, rosen

import thalweg
from thalweg import Status
from thalweg.surrogates.gaussian_process import GaussianProcess, fit_hyperparameters, usual_hyperparameters
from thalweg.surrogates.quadratic import fit_quadratics
from thalweg.surrogates.subproblem import ball_step, separating_wall


def rastrigin(x):
    return np.sum((x - 0.7) ** 2 - 10 * np.cos(2 * np.pi * (x - 0.7)) + 10)


def test_enough_points_give_a_quadratic_exactly():
    rng = np.random.default_rng(0)
    gradient, root, steps = rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=(15, 3))
    values = steps @ gradient + np.sum((steps @ root) ** 2, axis=1) / 2
    models = fit_quadratics(steps, values[:, None], np.zeros((1, 3, 3)))
    assert_allclose(models.gradients[0], gradient, atol=1e-5)
    assert_allclose(models.hessians[0], root @ root.T, atol=1e-5)


def test_no_point_of_the_ball_is_lower_than_its_step():
    rng = np.random.default_rng(1)
    for _ in range(20):
        gradient, half, points = rng.normal(size=3), rng.normal(size=(3, 3)), rng.normal(size=(2000, 3))
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)
        points[0] = ball_step(gradient, half + half.T)
        values = points @ gradient + np.sum(points @ half * points, axis=1)
        assert values[0] <= values.min() + 1e-5 and np.linalg.norm(points[0]) <= 1 + 1e-12


def test_a_wall_parts_failures_from_the_rest_where_it_can():
    good = np.array([[0, 0], [0, 1.0], [-1, 0]])
    wall = separating_wall(good, np.array([[1, 0.5], [2, 2]]))
    assert_allclose(wall.normals, [[1, 0]], atol=1e-3)
    assert 0 < wall.offsets[0] < 1
    assert not len(separating_wall(good, np.array([[-0.2, 0.2]])).offsets)


def test_a_gaussian_process_learns_which_variable_matters():
    x, new = np.random.default_rng(2).random((2, 40, 2))
    theta = fit_hyperparameters(x, np.arange(2), np.sin(6 * x[:, 0]), usual_hyperparameters(2))
    mean, deviation = GaussianProcess(x, np.arange(2), np.sin(6 * x[:, 0]), theta, x[:0]).predict(new)
    assert theta[1] > theta[0] + 2
    assert np.all(abs(mean - np.sin(6 * new[:, 0])) < np.minimum(4 * deviation, 0.05))


def test_a_small_budget_goes_much_further_than_with_a_population():
    turn = np.linalg.qr(np.random.default_rng(3).normal(size=(4, 4)))[0]

    def valley(x):
        return np.sum(((x - 1) @ turn * [1, 10, 100, 1000]) ** 2)

    def median(**options):
        runs = (
            thalweg.search(valley, [(-3, 4)] * 4, max_evaluations=60, seed=seed, **options)
            for seed in range(3)
        )
        return np.median([run.fun for run in runs])

    assert 1e3 * median() < median(strategy="evolution", compile=False)


def warped_discus(x):
    """Its valley is a thousand times as steep across as along, and its sides are far from parabolas."""
    z = (x - 1) @ np.linalg.qr(np.random.default_rng(4).normal(size=(len(x), len(x))))[0]
    z *= 1 + 0.05 * np.sin(8 * np.log(abs(z) + 1e-300))
    return 1e6 * z[0] ** 2 + z[1:] @ z[1:]


def test_a_valley_that_no_quadratic_fits_is_followed():
    assert thalweg.search(warped_discus, [(-4, 5)] * 6, max_evaluations=300, seed=0).fun < 1e-6


def test_bfgs_finds_which_bounds_hold():
    rng = np.random.default_rng(5)
    matrix, wanted = rng.normal(size=(8, 8)) * np.logspace(0, 2, 8)[:, None], rng.uniform(-2, 2, 8)
    exact = lsq_linear(matrix, matrix @ wanted, (-1, 1), method="bvls")
    result = thalweg.search(
        lambda x: np.sum((matrix @ (x - wanted)) ** 2), [(-1, 1)] * 8, max_evaluations=300, seed=0
    )
    assert exact.active_mask.any() and result.on_bound.tolist() == (exact.active_mask != 0).tolist()
    assert result.fun == pytest.approx(2 * exact.cost, rel=1e-8)


def test_units_and_generous_bounds_do_not_matter():
    def cost(x):
        return ((x[0] - 3e-9) / 1e-9) ** 2 + (x[1] - 40) ** 2 + (x[0] / 1e-9 - 3) * (x[1] - 40) + 1e3

    result = thalweg.search(cost, [(0, 1e-6), (0, 1e6)], max_evaluations=100, seed=0)
    assert_allclose(result.x, [3e-9, 40], rtol=1e-3)


def test_a_minimum_on_a_bound_is_met_exactly():
    result = thalweg.search(
        lambda x: x[0] + (x[1] - 1) ** 2, [(0.1, 3), (0, 3), (2, 2)], max_evaluations=30, seed=0
    )
    assert result.x[0] == 0.1 and result.on_bound.tolist() == [True, False, False] and result.fun < 0.1 + 1e-8


@pytest.mark.parametrize("scale", [1e-200, 1e90])
def test_the_size_of_costs_does_not_matter(scale):
    result = thalweg.search(lambda x: scale * np.sum((x - 1) ** 2), [(-5, 5)] * 2, max_evaluations=25, seed=0)
    assert_allclose(result.x, 1, atol=1e-3)


def test_a_vast_cost_is_taken_for_a_failure():
    def cost(x):
        return 1e10 if x[0] + x[1] > 1.9 else np.sum((x - 0.9) ** 2)

    assert thalweg.search(cost, [(-5, 5)] * 3, max_evaluations=50, seed=0).fun < 1e-6


def test_using_the_budget_is_no_success():
    result = thalweg.search(rastrigin, [(-5, 5)] * 3, max_evaluations=60, seed=0)
    assert (result.success, result.status, result.nfev) == (False, Status.OUT_OF_EVALUATIONS, 60)
    assert "Used all 60" in result.message and "models" in result.plan.reason


def test_descents_that_agree_end_the_search():
    result = thalweg.search(lambda x: np.sum((x - 1) ** 2), [(-5, 5)] * 2, max_evaluations=300, seed=0)
    assert result.success and result.nfev < 300 and result.fun < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("width", [5, 1e4])
def test_no_local_minimum_is_called_a_success(width):
    for seed in range(5):
        result = thalweg.search(rastrigin, [(-width, width)] * 2, max_evaluations=300, seed=seed)
        assert result.fun < 1e-6 or not result.success


@pytest.mark.slow
def test_a_solvers_noise_hides_only_what_is_smaller():
    def cost(x):
        return rosen(x) + 1e-5 * np.sin(1e12 * x @ [1, 2.3, 3.7])

    runs = [thalweg.search(cost, [(-3, 4)] * 3, max_evaluations=300, seed=seed) for seed in range(5)]
    assert np.median([rosen(run.x) for run in runs]) < 1e-4


def test_constraints_are_never_broken_and_their_edge_is_reached():
    limit = LinearConstraint([1, 1, 1], -np.inf, 1.5)
    result = thalweg.search(
        lambda x: np.sum((x - 1) ** 2), [(-2, 2)] * 3, constraints=limit, max_evaluations=80, seed=0
    )
    assert "models" in result.plan.reason and (result.trials.points.sum(axis=1) <= 1.5 + 1e-15).all()
    assert result.fun == pytest.approx(0.75, rel=1e-4)


@pytest.mark.slow
def test_integers_are_judged_with_the_reals_that_suit_them():
    def cables(x):
        """With the same diameter, one strand fewer is too weak and one more is heavier."""
        strands, diameter, sag = x
        return (strands + 6) * diameter * (1 + sag**2), [1 / (sag * diameter * strands**0.6)]

    # At the limit the cost is (strands + 6) / strands**0.6 * (sag + 1 / sag), which is least at 9 and 1.
    bounds, options = (
        [(1, 20), (0.01, 10), (0.1, 5)],
        {"integrality": [1, 0, 0], "output_bounds": [(None, 1)]},
    )
    runs = [thalweg.search(cables, bounds, max_evaluations=120, seed=seed, **options) for seed in range(6)]
    assert sum(run.x[0] == 9 for run in runs) >= 3


def test_statuses_say_what_went_wrong():
    def status(cost, **options):
        return thalweg.search(cost, [(0, 1)] * 2, max_evaluations=20, seed=0, **options).status

    assert status(lambda x: 1.0) == Status.FLAT
    assert status(lambda x: np.nan) == Status.NO_FINITE_COST
    assert status(lambda x: -np.inf if x[0] > 0.6 else -x[0]) == Status.UNBOUNDED
    assert status(lambda x: x[0], target=0.1) == Status.TARGET_REACHED
    assert status(lambda x: (x[0], [2 + x[1]]), output_bounds=[(0, 1)], target=5) == Status.INFEASIBLE
    assert status(lambda x: x[0], callback=lambda now: now.nfev == 7) == Status.STOPPED
    assert (
        status(lambda x: x[0], constraints=lambda x: bool(x[0] > 2), strategy="models") == Status.INFEASIBLE
    )


def test_larger_budgets_are_searched_as_before():
    options = {"seed": 1, "max_evaluations": 301, "compile": False}
    usual = thalweg.search(rastrigin, [(-5, 5)] * 2, **options)
    forced = thalweg.search(rastrigin, [(-5, 5)] * 2, strategy="evolution", **options)
    assert list(usual.trials) == list(forced.trials) and len(usual.trials) == usual.nfev
    assert min(trial["cost"] for trial in usual.trials) == usual.fun
