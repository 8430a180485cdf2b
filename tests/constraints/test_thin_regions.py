"""Equalities in awkward units, and inequalities that together leave no room."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog

import thalweg
from thalweg import Status

SUPPLY, DEMAND = np.array([2e4, 3e4, 2.5e4]), np.array([1e4, 2.5e4, 1.5e4, 2.5e4])
SENT, RECEIVED = np.kron(np.eye(3), np.ones(4)), np.kron(np.ones(3), np.eye(4))
PRICES = np.random.default_rng(1).uniform(2, 9, 12)
BALANCED = [LinearConstraint(SENT, ub=SUPPLY), LinearConstraint(RECEIVED, DEMAND)]
AIM = np.array([0.9, 0.3, 0.6])


def at_least_zero(*functions):
    return [{"type": "ineq", "fun": function} for function in functions]


def freight(x):
    return PRICES @ x


def distance(x):
    return np.sum((x - AIM) ** 2)


def solve(how, cost, start, bounds, **options):
    if how == "search":
        return thalweg.search(cost, bounds, seed=0, **options)
    return thalweg.minimize(cost, start, bounds=bounds, **options)


@pytest.mark.parametrize("how", ["minimize", "search"])
@pytest.mark.parametrize("volume", [1e-9, 1e-12])
def test_a_tiny_can_has_its_volume(how, volume):
    holds = {"type": "eq", "fun": lambda x: np.pi * x[0] ** 2 * x[1] - volume}
    can = solve(how, lambda x: x[0] * (x[0] + x[1]), [0.5, 0.5], [(0, 100)] * 2, constraints=holds)
    assert can.success and can.fun == pytest.approx(3 * (volume / 2 / np.pi) ** (2 / 3), rel=1e-6, abs=0)


@pytest.mark.parametrize("product", [2.5e-16, 1e-20])
def test_a_tiny_product_is_not_met_at_zero(product):
    holds = {"type": "eq", "fun": lambda x: x[0] * x[1] - product}
    for seed in range(4):
        result = thalweg.search(np.sum, [(0, 1)] * 2, constraints=holds, seed=seed)
        assert result.success and result.x.prod() == pytest.approx(product, rel=1e-9, abs=0)
        assert result.fun == pytest.approx(2 * product**0.5, rel=1e-4, abs=0)


@pytest.mark.parametrize("power", [2, 3])
def test_differences_reach_a_multiple_root_at_zero(power):
    holds = {"type": "eq", "fun": lambda x: x[0] ** power}
    result = thalweg.minimize(distance, [0.7] * 3, constraints=holds, compile=False)
    assert result.success and result.x == pytest.approx([0, *AIM[1:]], abs=1e-6)


@pytest.mark.parametrize("how", ["minimize", "search"])
def test_an_equality_may_be_missed_by_rounding_at_zero(how):
    holds = {"type": "eq", "fun": lambda x: x[0] + (0.1 + 0.2 - 0.3)}
    result = solve(how, distance, [0.5] * 3, [(0, 1)] * 3, constraints=holds, compile=False)
    assert result.success and result.x == pytest.approx([0, *AIM[1:]], abs=1e-6)


def test_a_redundant_equality_bars_no_direction_under_differences():
    matrix, totals = np.vstack([SENT, RECEIVED]), np.append(SUPPLY, DEMAND)
    holds = {"type": "eq", "fun": lambda x: matrix @ x - totals}
    for prices in np.random.default_rng(0).uniform(2, 9, (12, 12)):
        result = thalweg.minimize(
            prices.dot, np.zeros(12), bounds=[(0, None)] * 12, constraints=holds, compile=False
        )
        assert result.success and result.fun == pytest.approx(linprog(prices, A_eq=matrix, b_eq=totals).fun)
    fewer = {"type": "eq", "fun": lambda x: (matrix @ x - totals)[1:]}
    found, plain = (thalweg.search(freight, [(0, 1e5)] * 12, constraints=c, seed=0) for c in (holds, fewer))
    assert found.success and found.fun == pytest.approx(plain.fun) and found.nfev < 2 * plain.nfev


@pytest.mark.parametrize(
    "pair",
    [
        [LinearConstraint([1, 1], lb=3), LinearConstraint([1, 1], ub=3)],
        at_least_zero(lambda p: p["a"] + p["b"] - 3, lambda p: 6 - 2 * p["a"] - 2 * p["b"]),
    ],
)
def test_a_fits_errors_allow_for_an_equality_written_as_two(pair):
    t = np.linspace(0, 1, 20)
    y = 1 + 2 * t + np.random.default_rng(0).normal(0, 0.1, 20)
    fit = thalweg.fit(lambda t, a, b: a + b * t, t, y, p0=[1, 1], constraints=pair)
    # With a = 3 - b, this is a line through the origin in t - 1.
    squares = np.linalg.lstsq((t - 1)[:, None], y - 3, rcond=None)[1][0]
    error = np.sqrt(squares / 19 / np.sum((t - 1) ** 2))
    assert fit.dof == 19 and fit.stderr == pytest.approx({"a": error, "b": error}, rel=1e-5)


@pytest.mark.slow
def test_a_checkpoint_allows_for_the_rounding_of_large_terms(tmp_path):
    holds = {"type": "eq", "fun": lambda x: x[0] * x[1] + x[2] ** 2 - 3.3e10}
    for seed in range(4):
        options = {"constraints": holds, "seed": seed, "checkpoint": tmp_path / str(seed), "compile": False}
        for limit in (30, 40):
            result = thalweg.search(np.sum, [(1, 1e6)] * 3, max_evaluations=limit, **options)
        assert result.nfev == 40 and not result.plan.notes


@pytest.mark.parametrize("how", ["minimize", "search"])
def test_supplies_that_only_just_cover_the_demands(how):
    least = linprog(PRICES, np.r_[SENT, -RECEIVED], np.r_[SUPPLY, -DEMAND]).fun
    result = solve(how, freight, np.zeros(12), [(0, 1e5)] * 12, constraints=BALANCED)
    assert result.success and result.fun == pytest.approx(least, rel=1e-9)
    if how == "minimize":
        of_supplies, of_demands = np.split(result.multipliers, [3])
        assert (of_supplies < 1e-9).all() and (of_demands > -1e-9).all()
        assert of_supplies @ SUPPLY + of_demands @ DEMAND == pytest.approx(least, rel=1e-9)  # By duality.


@pytest.mark.parametrize("how", ["minimize", "search"])
@pytest.mark.parametrize("start", [[1, 1, 1], [0, 0, 1]], ids=["outside", "on it"])
def test_an_equality_written_as_two_inequalities(how, start):
    sphere = at_least_zero(lambda x: x @ x - 1, lambda x: 7e5 - 7e5 * x @ x, lambda x: 0.95 - x[0])
    result = solve(how, distance, start, [(0, 5)] * 3, constraints=sphere, compile=False)
    assert result.success and result.fun == pytest.approx((np.linalg.norm(AIM) - 1) ** 2)


def test_the_second_descent_keeps_to_the_limit_and_to_a_checkpoint(tmp_path):
    calls, plane = [], at_least_zero(lambda x: x.sum() - 1, lambda x: 1 - x.sum())

    def cost(x):
        calls.append(x)
        return distance(x)

    for limit in range(1, 20, 3):
        calls.clear()
        result = thalweg.minimize(cost, [0, 0, 1], constraints=plane, max_evaluations=limit, compile=False)
        assert len(calls) == result.nfev <= limit
    for limit in (3, 1000):
        options = {"max_evaluations": limit, "checkpoint": tmp_path / "run", "compile": False}
        result = thalweg.minimize(cost, [0, 0, 1], constraints=plane, **options)
    assert result.success and result.x == pytest.approx(AIM - 0.8 / 3)


@pytest.mark.parametrize("how", ["minimize", "search"])
def test_a_small_gap_stays_a_gap_and_a_small_range_a_range(how):
    gap = [LinearConstraint([1, 1, 1], 1), LinearConstraint([1, 1, 1], ub=1 - 1e-11)]
    assert solve(how, distance, [1, 1, 1], [(0, 1)] * 3, constraints=gap).status == Status.INFEASIBLE
    farads = [LinearConstraint([1], 1e-14), LinearConstraint([1], ub=9e-14)]
    result = solve(how, lambda x: (x[0] / 5e-14 - 1) ** 2, [2e-14], [(0, 1)], constraints=farads)
    assert result.fun < 1e-6


def test_points_that_are_asked_for_meet_such_inequalities(tmp_path):
    thalweg.Search([(0, 1e5)] * 12, constraints=BALANCED, seed=0).save(tmp_path / "lab")
    points = thalweg.Search.load(tmp_path / "lab", constraints=BALANCED).ask()
    assert len(points) and np.allclose(points @ SENT.T, SUPPLY, rtol=1e-9, atol=0)


def test_a_bool_in_a_dict_is_refused():
    with pytest.raises(TypeError, match="compare with 0"):
        thalweg.minimize(distance, [3, 3, 3], constraints=at_least_zero(lambda x: x[0] > 1))


def test_constraints_with_room_load_no_scipy():
    script = """if True:
        import sys, thalweg
        rows = [{"type": "ineq", "fun": lambda x: x[0] * x[1] - 4}, {"type": "eq", "fun": lambda x: x[2] - 1}]
        thalweg.search(sum, [(0, 10)] * 3, constraints=rows, seed=0)
        print("scipy.optimize" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
