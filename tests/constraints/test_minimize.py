"""minimize with constraints, against published optima and answers in closed form."""

import math

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

import thalweg
from benchmarks.constrained_descent import is_local_minimum, is_solved, portfolio, random_units
from benchmarks.hock_schittkowski import PROBLEMS
from thalweg import Status

BOTH_WAYS = pytest.mark.parametrize("compile", [True, False])
CIRCLE = {"type": "eq", "fun": lambda x: x[0] ** 2 + x[1] ** 2 - 1}
DISC = NonlinearConstraint(lambda x: x[0] ** 2 + x[1] ** 2, -np.inf, 1)


def distance(x, a=3.0, b=4.0):
    return (x[0] - a) ** 2 + (x[1] - b) ** 2


def solve_published(compile, seed):
    """How many are solved. No success may be false, and in Python the cost checks each point."""
    solved = 0
    for problem in PROBLEMS:
        units = random_units(problem, seed)
        cost, constraints = problem.functions(*units)

        def guarded(x, cost=cost, constraints=constraints, row_unit=units[2]):
            for each in constraints:
                values = each["fun"](x)
                assert (
                    values >= 0 if each["type"] == "ineq" else abs(values) <= 1e-9 * max(row_unit, 1)
                ).all()
            return cost(x)

        start, bounds = problem.start_and_bounds(units[0])
        result = thalweg.minimize(
            cost if compile else guarded, start, bounds=bounds, constraints=constraints, compile=compile
        )
        is_best = is_solved(problem, result.x / units[0])
        assert is_best or not result.success or is_local_minimum(problem, result.x / units[0]), problem.number
        solved += is_best and result.success
    return solved


@pytest.mark.parametrize("seed", [None, 1])
def test_hock_and_schittkowskis_problems_are_solved_in_any_units(seed):
    assert solve_published(False, seed) >= len(PROBLEMS) - 5  # The rest have other local minima.


@pytest.mark.slow
def test_they_are_solved_with_exact_derivatives_too():
    assert solve_published(True, 2) >= len(PROBLEMS) - 5


@pytest.mark.parametrize(("unit", "budget"), [(1e-12, 1), (1, 1e6), (1e9, 1e-3)])
def test_a_portfolio_is_right_in_any_units(unit, budget):
    covariance, weights = portfolio(50, 0)
    result = thalweg.minimize(
        lambda w, covariance: w @ covariance @ w,
        np.full(50, budget / 50),
        args=(unit * covariance,),
        bounds=[(0, None)],
        constraints={"type": "eq", "fun": lambda w: w.sum() - budget},
    )
    assert result.success and abs(result.x / budget - weights).max() < 1e-9
    assert np.isclose(result.multipliers[0], 2 * result.fun / budget, rtol=1e-8, atol=0)


@BOTH_WAYS
def test_multipliers_are_the_slopes_of_the_least_cost_in_the_order_given(compile):
    def solve(limits):
        constraints = [
            NonlinearConstraint(lambda x: [x @ x, x[0] * x[1]], [-np.inf, -9], [limits[0], 9]),
            LinearConstraint([1, 1, 1], limits[1], limits[1]),
            Bounds([-9, -9, limits[2]], 9),
        ]
        return thalweg.minimize(distance, [5, 5, 5], constraints=constraints, compile=compile)

    limits = np.array([4.0, 1.0, -1.1])
    slopes = [(solve(limits + step).fun - solve(limits - step).fun) / 2e-5 for step in 1e-5 * np.eye(3)]
    result = solve(limits)
    assert np.allclose(result.multipliers, [slopes[0], 0, slopes[1], 0, 0, slopes[2]], atol=1e-4)
    assert np.allclose(result.jac, [*(2 * (result.x[:2] - [3, 4])), 0], atol=1e-4)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("cost", "start", "constraints", "bounds", "least"),
    [
        (lambda x: x[0], [1, 0], CIRCLE, None, -1),  # It starts at the maximum.
        (lambda x: x[0] ** 2 + (x[1] - 0.1) ** 2, [0, -2], NonlinearConstraint(DISC.fun, 1, 9), None, 0.81),
        (lambda x: x[0] * x[1], [0, 0], DISC, None, -0.5),  # Level along both axes.
        (lambda x: x[0] ** 3 + x[1] ** 2, [0, 0.5], DISC, None, -1),
        (lambda x: -x[0] * x[1] * x[2], [0, 0, 0], LinearConstraint([1, 1, 1], ub=3), [(0, None)], -1),
        (lambda x: x[0] ** 2 + (x[1] - 0.1) ** 2, [0, -2], lambda x: x @ x >= 1, None, 0.81),
        (lambda x: (np.exp(-x[0]) - 0.5) ** 2 + x[1], [900, 1], LinearConstraint([0, 1], 0), None, 0),
    ],
)
def test_saddles_and_plateaus_are_left(cost, start, constraints, bounds, least, compile):
    result = thalweg.minimize(cost, start, bounds=bounds, constraints=constraints, compile=compile)
    assert result.success and result.fun == pytest.approx(least, abs=1e-7)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("cost", "constraints", "status"),
    [
        (lambda x: -x[0] - x[1], LinearConstraint([1, -1], 1, 1), Status.UNBOUNDED),
        (lambda x: -x[0], {"type": "eq", "fun": lambda x: x[1] - x[0] ** 2}, Status.UNBOUNDED),
        (distance, [DISC, LinearConstraint([1, 1], 3)], Status.INFEASIBLE),
        (distance, LinearConstraint([[1, 1], [1, 1]], [2, -np.inf], [np.inf, 1]), Status.INFEASIBLE),
        (distance, lambda x: x[0] != x[0], Status.INFEASIBLE),
        (lambda x: 0 * x[0] + 1, CIRCLE, Status.FLAT),
        (lambda x: x[0] * math.nan, DISC, Status.NO_FINITE_COST),
    ],
)
def test_failures_say_what_they_are(cost, constraints, status, compile):
    result = thalweg.minimize(cost, [2, 3], constraints=constraints, compile=compile)
    assert not result.success and result.status == status
    assert (result.violation > 0) == (result.nfev == 0) == (status == Status.INFEASIBLE)


@BOTH_WAYS
def test_where_no_point_is_lowest_success_needs_the_infimum(compile):
    above_hyperbola = {"type": "ineq", "fun": lambda x: x[0] * x[1] - 1}
    result = thalweg.minimize(lambda x: x[0], [2, 3], constraints=above_hyperbola, compile=compile)
    assert result.violation == 0
    assert not result.success or result.fun < 1e-20


def test_noise_and_a_wrong_gradient_are_no_success():
    noise = np.random.default_rng(0).normal
    noisy = thalweg.minimize(lambda x: distance(x) + noise(0, 1e-3), [0, 0], constraints=DISC)
    wrong = thalweg.minimize(distance, [0.1, 0], jac=lambda x: 2 * (x - [4, 3]), constraints=DISC)
    assert (noisy.status, wrong.status) == (Status.NOISY, Status.BAD_GRADIENT)


@BOTH_WAYS
def test_corners_with_too_many_constraints_are_minima(compile):
    simplex = {"bounds": [(0, 1)], "constraints": [LinearConstraint([[1, 1, 1], [2, 2, 2]], [1, 2], [1, 2])]}
    result = thalweg.minimize(
        lambda x: x @ np.array([3.0, 2, 1]), [0.2, 0.3, 0.4], compile=compile, **simplex
    )
    assert result.success and np.allclose(result.x, [0, 0, 1], atol=1e-12)
    fan = LinearConstraint([[1, 0], [0, 1], [1, 1], [1, 2]], ub=[1, 1, 2, 3])
    result = thalweg.minimize(distance, [0, 0], constraints=fan, compile=compile)
    assert result.success and np.allclose(result.x, 1) and np.allclose(result.multipliers @ fan.A, [-4, -6])


@BOTH_WAYS
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_cost_with_no_value_on_the_bounds(compile):
    """The loaded die of greatest entropy has chances that fall by one ratio."""
    moments = LinearConstraint([np.ones(6), np.arange(1, 7)], [1, 5.7], [1, 5.7])
    result = thalweg.minimize(
        lambda p: np.sum(p * np.log(p)), np.ones(6) / 6, bounds=[(0, 1)], constraints=moments, compile=compile
    )
    assert result.success and np.allclose(np.diff(np.log(result.x)), result.multipliers[1], rtol=1e-3)


def test_a_given_jacobian_saves_the_differences_and_a_wrong_one_is_set_aside():
    calls = []

    def solve(**jac):
        calls.clear()
        ball = {"type": "ineq", "fun": lambda x, r: calls.append(x) or r**2 - x @ x, "args": (2,), **jac}
        result = thalweg.minimize(np.sum, np.arange(20.0), jac=np.ones_like, constraints=ball)
        assert result.success and np.allclose(result.x, -2 / math.sqrt(20))
        return len(calls)

    assert solve(jac=lambda x, r: -2 * x) < solve() / 3
    with pytest.warns(RuntimeWarning, match="jac of constraints is not the derivative") as caught:
        solve(jac=lambda x, r: 2 * x)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"shape \(1, 20\)"):
        solve(jac=lambda x, r: x[1:])


def test_names_shapes_and_fixed_variables():
    can = thalweg.minimize(
        lambda can: can["radius"] * (can["radius"] + can["height"]) + 0 * can["label"],
        {"radius": 1, "height": 1, "label": 2},
        bounds={"radius": (0, None)},
        constraints=NonlinearConstraint(lambda can: can["radius"] ** 2 * can["height"], 2e6, 2e6),
    )
    assert can.success and np.allclose([can.x["radius"], can.x["height"]], [100, 200])
    assert can.undetermined == ("label",)
    target = np.array([[1.0, 0.3], [-0.2, 2.0]])
    orthogonal = {"type": "eq", "fun": lambda Q: Q.T @ Q - np.eye(2)}
    nearest = thalweg.minimize(lambda Q: ((Q - target) ** 2).sum(), np.eye(2), constraints=orthogonal)
    U, _, V = np.linalg.svd(target)
    assert nearest.success and np.allclose(nearest.x, U @ V)
    fixed = thalweg.minimize(distance, [0, 0], bounds=[(0.8, 0.8), (None, None)], constraints=DISC)
    assert fixed.success and np.allclose(fixed.x, [0.8, 0.6])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
def test_a_batch_has_a_multiplier_for_each_problem(dtype, tolerance, tmp_path):
    centres = np.random.default_rng(0).normal(size=(2, 200))
    result = thalweg.minimize(distance, [2, 2], batch=tuple(centres), constraints=DISC, dtype=dtype)
    radii = np.maximum(np.hypot(*centres), 1)
    assert result.success.all() and np.allclose(result.x, (centres / radii).T, rtol=0, atol=tolerance)
    assert np.allclose(result.multipliers[:, 0], 1 - radii, rtol=0, atol=10 * tolerance)
    result.save(tmp_path / "result.json")
    assert np.array_equal(thalweg.Result.load(tmp_path / "result.json").multipliers, result.multipliers)


def test_each_problem_keeps_to_its_own_bounds():
    tops = np.array([0.0, 0.3, 9.0])
    bounds = [(0, tops), (None, None)]
    result = thalweg.minimize(distance, starts=np.zeros((3, 2)), bounds=bounds, constraints=CIRCLE)
    assert result.success.all() and np.allclose(result.x[:, 0], [0, 0.3, 0.6])


@BOTH_WAYS
@pytest.mark.parametrize("constraints", [CIRCLE, ()])
def test_a_checkpoint_goes_on_exactly(constraints, compile, tmp_path):
    def solve(start=(-2, 1), **options):
        return thalweg.minimize(distance, start, constraints=constraints, compile=compile, **options)

    path, whole = tmp_path / "run.ckpt", solve()
    for limit in (2, 4):
        assert solve(checkpoint=path, max_evaluations=limit).status == Status.OUT_OF_EVALUATIONS
    resumed = solve(checkpoint=path)
    assert resumed.success and resumed.nfev == whole.nfev and np.array_equal(resumed.x, whole.x)
    with pytest.raises(ValueError, match="digest of the start"):
        solve((0, 1), checkpoint=path)


def test_like_calls_do_not_share_their_numbers():
    for k in (1.0, 2.0, 3.0, 4.0):
        line = thalweg.minimize(distance, [k, 0], constraints=LinearConstraint([k, 0], k * k, k * k))
        ring = thalweg.minimize(
            distance, [k, 0], constraints={"type": "eq", "fun": lambda x, k=k: x @ x - k * k}
        )
        assert np.allclose(line.x, [k, 4]) and np.allclose(ring.x, [0.6 * k, 0.8 * k])


def test_a_local_fit_descends_within_its_constraints():
    x = np.linspace(0, 1, 9)
    total = {"type": "eq", "fun": lambda p: p["a"] + p["b"] - 1}
    fit = thalweg.fit(lambda x, a, b: a * x + b, x, 2 * x + 1, [0, 0], method="local", constraints=total)
    slope = np.linalg.lstsq((x - 1)[:, None], 2 * x)[0][0]
    assert fit.success and np.allclose(fit.x, [slope, 1 - slope]) and fit.nfev < 100


def test_options_without_a_meaning_are_refused():
    with pytest.raises(ValueError, match="gtol can't be used with constraints"):
        thalweg.minimize(distance, [0, 0], constraints=DISC, gtol=1e-3)
