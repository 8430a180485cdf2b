"""minimize follows level directions and narrow valleys, and measures the Hessian where it ends."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import thalweg
from benchmarks import honesty, mgh
from benchmarks.honesty_problems import problems
from tests.local.problems import bowl, rosenbrock
from thalweg import Status
from thalweg.compat.scipy import minimize as scipy_minimize

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_ways = pytest.mark.parametrize("compile", [True, False])

RNG = np.random.default_rng(0)
TIMES = np.linspace(0, 4, 60)
DECAY = 6 * np.exp(-TIMES) + RNG.normal(0, 0.1, 60)
YEARS = np.arange(1990.0, 2025)
TREND = np.polyval([0.002, -0.05, 1, 3], YEARS - 2000) + RNG.normal(0, 0.1, 35)


def product(p):
    return np.sum((p[0] * p[1] * np.exp(-p[2] * TIMES) - DECAY) ** 2)


def cubic(p):
    return np.sum((np.polyval(p, YEARS) - TREND) ** 2)


def variances(result):
    return np.diag(result.hess_inv.todense())


@pytest.mark.parametrize("solver", ["`minimize`", "`minimize`, as Python"])
def test_the_rate_of_false_successes(solver):
    by_kind = honesty.outcomes(honesty.SOLVERS[solver][0], problems(draw=5), seeds=2)
    solved, claimed, _ = np.concatenate(list(by_kind.values())).T
    assert np.sum(claimed > solved) <= 2 and np.mean(solved) > 0.85


@both_ways
@pytest.mark.parametrize("rate", [1e3, 1e9])
def test_a_start_on_a_plateau(compile, rate):
    exact = 6 * np.exp(-TIMES)
    result = thalweg.minimize(
        lambda p: np.sum((p[0] * np.exp(-p[1] * TIMES) - exact) ** 2), [1, rate], compile=compile
    )
    assert result.success
    assert_allclose(result.x, [6, 1], rtol=1e-6)


@both_ways
@pytest.mark.parametrize("start", [-50.5, 20.5, 150.5, 900.5])
def test_a_step_is_moved_to_its_place(compile, start):
    x = np.arange(200.0)
    y = np.where(x < 70, -4, 1) + np.cos(x) / 4
    result = thalweg.minimize(
        lambda p: np.sum((np.where(x < p[0], p[1], p[2]) - y) ** 2), [start, 0, 0], compile=compile
    )
    assert result.success and 69 < result.x[0] <= 70


def test_a_plateau_among_too_many_variables_for_the_whole_hessian():
    result = thalweg.minimize(lambda x: bowl(x[1:]) + (np.exp(-x[0]) - 0.5) ** 2, np.full(300, 1e4))
    assert result.success
    assert_allclose(result.x[0], np.log(2), rtol=1e-6)


@both_ways
def test_a_cubic_over_calendar_years_with_its_error_bars(compile):
    best, covariance = np.polyfit(YEARS - 2000, TREND, 3, cov="unscaled")
    for start in np.random.default_rng(1).uniform(-1, 1, (10, 4)):
        result = thalweg.minimize(cubic, start, compile=compile)
        assert result.success
        # The leading coefficient doesn't depend on where the years are counted from.
        assert_allclose(result.x[0], best[0], rtol=1e-3)
        assert_allclose(2 * variances(result)[0], covariance[0, 0], rtol=0.03)  # The worst of 200 starts.


@both_ways
def test_a_variable_that_matters_nowhere_is_named(compile):
    result = thalweg.minimize(lambda x: (x[0] - 1) ** 2 + 1, [3, 4], compile=compile)
    assert result.success and result.undetermined == (1,) and "x[1]" in result.message
    assert_allclose(result.x, [1, 4])
    assert_allclose(result.hess_inv.todense(), [[0.5, 0], [0, np.inf]], rtol=1e-4)


def test_a_narrow_flat_beside_a_steep_side_is_no_plateau():
    def cost(x):
        return np.sum(np.where(x > 1, 1e4, 1) * np.maximum(abs(x - 1) - 3e-5, 0) ** 2) + 1

    for start in np.random.default_rng(0).uniform(-3, 3, (20, 2)):
        result = thalweg.minimize(cost, start, compile=False)
        assert result.undetermined == () and result.fun < 1 + 1e-9


@both_ways
@pytest.mark.parametrize("options", [{}, {"method": "bfgs"}, {"gtol": 1e-5}, {"history": 1}], ids=str)
@pytest.mark.parametrize("start", [[1, 1], [-1.2, 1]])
def test_hess_inv_is_right_wherever_the_solve_began(compile, options, start):
    result = thalweg.minimize(rosenbrock, start, compile=compile, **options)
    assert result.hess_inv.measured
    assert_allclose(result.hess_inv.todense(), np.linalg.inv([[802, -400], [-400, 200]]), rtol=5e-3)


@both_ways
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_hess_inv_of_fixed_and_undetermined_variables(compile, dtype):
    fixed = thalweg.minimize(
        product, [2, 2, 2], bounds=[(0, 9), (2, 2), (0, 9)], compile=compile, dtype=dtype
    )
    loose = thalweg.minimize(product, [2, 1, 2], compile=compile, dtype=dtype)
    assert not fixed.hess_inv.todense()[1].any() and fixed.undetermined == ()
    assert variances(loose)[:2].tolist() == [np.inf] * 2 and loose.undetermined == (0, 1)
    assert_allclose(variances(loose)[2], variances(fixed)[2], rtol=0.03)
    for earlier in (fixed, loose):
        assert thalweg.minimize(product, [2, 2, 2], inverse_hessian=earlier.hess_inv).success


def test_a_variable_on_a_bound_counts_as_fixed_there():
    hessian = np.array([[2.0, 1, 1], [1, 3, 1], [1, 1, 4]])
    result = thalweg.minimize(lambda x: x @ hessian @ x / 2, [3, 3, 3], bounds=[(-5, 5), (-5, 5), (1, 5)])
    assert_allclose(result.hess_inv.todense()[:2], np.c_[np.linalg.inv(hessian[:2, :2]), [0, 0]], rtol=1e-4)
    assert variances(result)[2] == 0


@pytest.mark.parametrize("free", [0, 1, 5])
def test_a_plain_minimum_takes_one_gradient_for_each_free_variable_and_one_for_the_bounds(free):
    centre, costs = np.where(np.arange(30) < free, 0.5, 3), []

    def cost(x):
        costs.append(np.sum((x - centre) ** 2))
        return costs[-1], 2 * (x - centre)

    result = thalweg.minimize(cost, np.full(30, 0.2), jac=True, bounds=[(0, 1)])
    assert result.success and result.hess_inv.measured
    assert_allclose(result.x, np.minimum(centre, 1), rtol=1e-9)
    assert result.nfev - (1 + np.argmax(np.array(costs) < result.fun + 1e-9)) <= free + 2


@pytest.mark.parametrize("weight", [1, 1e-3])
def test_a_bound_that_only_a_wrong_gradient_holds(weight):
    slopes = np.array([1, 1, -weight])
    result = thalweg.minimize(lambda x: (slopes @ x, abs(slopes)), [1.5] * 3, jac=True, bounds=[(1, 2)])
    assert not result.success or result.x.tolist() == [1, 1, 2]


@both_ways
def test_a_valley_that_leaves_a_bound_at_a_slant(compile):
    """On the bound and just off the floor, the slope says that the bound holds."""
    for start in np.random.default_rng(0).uniform(0, 0.1, 10):
        result = thalweg.minimize(
            lambda x: 1e12 * (x[1] - x[0]) ** 2 + (x[0] - 2) ** 2 + 1,
            [1, start],
            bounds=[(1, 5), (-5, 5)],
            compile=compile,
        )
        assert_allclose(result.x, [2, 2], rtol=1e-4)


def test_a_narrow_valley_that_curves_is_followed_in_long_steps():
    counts = []
    for start, top in np.random.default_rng(0).uniform([0.5, 12], [3, 18], (10, 2)):
        result = thalweg.minimize(
            lambda x: np.sum(mgh.powell_badly_scaled(x) ** 2),
            [0, start],
            bounds=[(-7e-6, 8.5e-6), (-2, top)],
            compile=False,
        )
        assert result.success
        assert_allclose(result.x, [8.5e-6, 1e-4 / 8.5e-6], rtol=1e-5)
        counts.append(result.nfev)
    assert max(counts) < 400  # Straight steps take over 1,000.


@pytest.mark.parametrize(("size", "options"), [(2, {"max_iterations": 3}), (200, {})])
def test_an_estimate_refuses_to_give_error_bars(size, options, tmp_path):
    result = thalweg.minimize(lambda x: np.sum(np.cosh(x - 1)), np.linspace(3, 4, size), **options)
    result.save(tmp_path / "result.json")
    for operator in (result.hess_inv, thalweg.Result.load(tmp_path / "result.json").hess_inv):
        assert operator.measured is False and np.isfinite(operator @ np.ones(size)).all()
        with pytest.raises(ValueError, match="estimate"):
            operator.todense()


def test_the_scipy_adapter_gives_the_measurement():
    result = scipy_minimize(lambda x: rosenbrock(x[:2]) + x[2], [1, 1, 2], bounds=[(-2, 2), (-2, 2), (2, 2)])
    assert_allclose(result.hess_inv.todense(), [[0.5, 1, 0], [1, 2.005, 0], [0, 0, 0]], rtol=1e-3, atol=1e-9)


def test_a_noisy_cost_is_reported_by_the_mean_of_repeats():
    rng, deviation = np.random.default_rng(0), 0.01
    runs = [thalweg.minimize(lambda x: bowl(x) + deviation * rng.normal(), [3, 4]) for _ in range(30)]
    assert all(run.status == Status.NOISY for run in runs)
    assert abs(np.mean([run.fun - bowl(run.x) for run in runs])) < deviation / 4


FEATURES = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize("constraints", [(), optimize.LinearConstraint([[0, 1, 1]], -50, 50)])
@pytest.mark.parametrize(
    "cost",
    [
        lambda p: np.var(p[0] + p[1] * np.exp(-p[2] * TIMES) - DECAY),
        lambda p: np.log(np.sum(np.exp(FEATURES @ p))) - p @ [1, 0.3, 0.5],
    ],
    ids=["rounding", "underflow"],
)
def test_a_variable_that_cancels_is_not_followed_into_its_rounding(cost, constraints):
    least = optimize.minimize(lambda p: cost(np.r_[0, p]), [1, 1], tol=1e-10).fun
    starts = np.random.default_rng(0).uniform(0.3, 3, (40, 3))
    results = [thalweg.minimize(cost, x0, constraints=constraints) for x0 in starts]
    assert all(result.fun == pytest.approx(least, rel=1e-6) for result in results)
    assert np.mean([result.success and result.undetermined == (0,) for result in results]) >= 0.9


SHARES = np.array([0.1, 0.2, 0.3, 0.4])


def softmax_loss(x):
    return np.log(np.sum(np.exp(x))) - SHARES @ x


def softmax_loss_that_raises(x):
    return math.log(sum(math.exp(value) for value in x)) - SHARES @ x


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("cost", [softmax_loss, softmax_loss_that_raises])
def test_variables_that_cancel_are_not_followed_into_an_underflow(cost, compile):
    """The bounds put rungs of the walk among the subnormal numbers, and beyond them."""
    rng = np.random.default_rng(0)
    for low in np.linspace(-790, -740, 25):
        x0 = rng.normal(rng.uniform(-30, 30), 1, 4)
        result = thalweg.minimize(cost, x0, bounds=[(low, 1000)] * 4, compile=compile)
        assert result.fun == pytest.approx(-SHARES @ np.log(SHARES), rel=1e-10)
        assert abs(result.x).max() < 100


def test_a_probe_out_of_range_ends_no_solve():
    def cost(p):
        return math.log(sum(math.exp(value) for value in FEATURES @ p)) - p @ [1, 0.3, 0.5]

    with ThreadPoolExecutor(2) as pool:
        for options in (
            {"workers": pool},
            {"constraints": {"type": "ineq", "fun": lambda p: math.exp(p[0])}},
        ):
            result = thalweg.minimize(cost, [0, 0, 0], compile=False, **options)
            assert result.success and result.x[1:] == pytest.approx([-0.524869316, 0.48752586], abs=1e-5)


def test_any_other_exception_at_a_probe_arrives():
    def cost(x):
        return (x[0] - 1) ** 2 + {True: 0}[abs(x[1]) < 1e6]

    with pytest.raises(KeyError):
        thalweg.minimize(cost, [0, 0], compile=False)
