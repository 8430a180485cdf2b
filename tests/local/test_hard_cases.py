"""Costs on which other quasi-Newton codes have been seen to fail, or to claim a false success."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import thalweg
from tests.local.problems import bowl, minimize_in, rosenbrock, rosenbrock_gradient
from thalweg import Status


def assert_minimum(result, expected, atol=0.0, rtol=1e-6):
    """A cost places its minimum to the root of its rounding, about 1e-8; 1e-6 allows for conditioning."""
    assert result.status == Status.CONVERGED, result
    assert_allclose(result.x, expected, rtol=rtol, atol=atol)


def test_a_step_into_the_domain_error_of_a_logarithm(solve):
    assert_minimum(solve(lambda x: 10 * x[0] - np.log(x[0]), [1], lambda x: 10 - 1 / x), 0.1)


@pytest.mark.parametrize("wall", [np.inf, np.nan])
@pytest.mark.parametrize("start", [0, -1.0, 0.9 - 1e-9])
def test_a_cost_that_stops_being_finite(solve, wall, start):
    result = solve(lambda x: (x[0] - 0.25) ** 2 if x[0] < 0.9 else wall, [start], lambda x: 2 * x - 0.5)
    assert_minimum(result, 0.25)


def test_steep_costs(solve):
    assert_minimum(solve(lambda x: 1e10 * x[0] ** 2, [1], lambda x: 2e10 * x), 0, atol=1e-9)
    assert_minimum(solve(lambda x: np.cosh(x[0]), [10], np.sinh), 0, atol=1e-7)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (-100, 1), (0, 1e-12), (0, 1e200), (0, 1e-200)])
def test_the_offset_and_scale_of_the_cost_dont_matter(solve, mode, offset, scale):
    result = solve(
        lambda x: scale * rosenbrock(x) + offset, [-1.2, 1], lambda x: scale * rosenbrock_gradient(x)
    )
    # Differences see only costs, which 1e9 rounds to 1e-7.
    assert_minimum(result, [1, 1], rtol=1e-3 if mode == "differences" and offset == 1e9 else 1e-6)


def test_a_power_of_two_in_the_cost_changes_no_step(solve):
    plain, scaled = (
        solve(lambda x, k=k: k * rosenbrock(x), [-1.2, 1], lambda x, k=k: k * rosenbrock_gradient(x))
        for k in (1.0, 2.0**-60)
    )
    assert (plain.nfev, plain.x.tolist()) == (scaled.nfev, scaled.x.tolist())


@pytest.mark.parametrize("history", [1, 2, 5, 10])
def test_a_history_that_wraps(solve, history):
    assert_minimum(solve(rosenbrock, [-1.2, 1], rosenbrock_gradient, history=history), [1, 1])


@pytest.mark.parametrize("start", [[0, 0], [1, 1], [-1.2e-6, 1e6]])
@pytest.mark.parametrize(("shape", "slope"), [(bowl, lambda x: 2 * x - 2), (rosenbrock, rosenbrock_gradient)])
def test_variables_on_scales_far_apart(solve, start, shape, slope):
    scales = np.array([1e-6, 1e6])
    if shape is rosenbrock and start == [1, 1]:
        start = [3e-6, 1]  # From a million scales up its valley, the way down is very long.
    assert_minimum(solve(lambda x: shape(x / scales), start, lambda x: slope(x / scales) / scales), scales)


@pytest.mark.parametrize("low", [0.0, 1.0])
def test_a_very_narrow_box(solve, low):
    best = low + 3e-13
    result = solve(
        lambda x: (1e12 * (x[0] - best)) ** 2, [low], lambda x: 2e24 * (x - best), bounds=[(low, low + 1e-12)]
    )
    assert_minimum(result, best, rtol=0, atol=1e-15)


def test_a_tiny_start_is_not_taken_for_the_scale(solve):
    assert_minimum(solve(bowl, [1e-10, 1e-200], lambda x: 2 * x - 2), [1, 1])


def test_a_narrow_peak_far_from_the_origin(solve):
    days = 2.45e6 + np.linspace(0, 1, 40)
    signal = np.exp(-(((days - 2450000.4) / 0.1) ** 2))

    def cost(p):
        return np.sum((p[0] * np.exp(-(((days - p[1]) / 0.1) ** 2)) - signal) ** 2)

    def gradient(p):
        peak = np.exp(-(((days - p[1]) / 0.1) ** 2))
        return 2 * np.array([peak, 200 * p[0] * peak * (days - p[1])]) @ (p[0] * peak - signal)

    assert_minimum(solve(cost, [0.8, 2450000.43], gradient), [1, 2450000.4], rtol=0, atol=1e-5)


def test_float32(solve):
    result = solve(lambda x: x[0] ** 2, [1], lambda x: 2 * x, dtype="float32")
    assert_minimum(result, 0, atol=1e-8)
    assert result.x.dtype == result.jac.dtype == np.float32
    assert_minimum(solve(rosenbrock, [-1.2, 1], rosenbrock_gradient, dtype="float32"), [1, 1], rtol=1e-3)


def test_float32_with_no_tolerance_stays_finite(solve):
    options = {"dtype": "float32", "gtol": 0, "max_iterations": 1000}
    result = solve(lambda x: np.sum(x**4), [1, 2, -0.5], lambda x: 4 * x**3, **options)
    assert np.abs(result.x).max() < 1e-4
    assert not result.success or not result.jac.any()


def test_a_nan_cost_with_a_zero_gradient(solve):
    result = solve(lambda x: np.nan + np.sum(np.floor(x)), [1, 2], np.zeros_like)
    assert (result.status, result.nfev) == (Status.NO_FINITE_COST, 1)


def test_a_gradient_of_the_wrong_length():
    with pytest.raises(ValueError, match="wrong length"):
        thalweg.minimize(bowl, [0, 0], jac=lambda x: np.ones(3))


@pytest.mark.parametrize("jac", [lambda x: 2 - 2 * x, lambda x: x * np.nan, lambda x: 2 * x - 4])
def test_a_wrong_gradient_is_suspected(jac):
    result = thalweg.minimize(bowl, [5, 4], jac=jac)
    assert not result.success
    assert "jac" in result.message
    assert result.fun <= bowl(np.array([5, 4]))


@pytest.mark.parametrize(("power", "start"), [(1, 0), (2, 1), (2, 0)])
def test_unbounded_costs(solve, power, start):
    result = solve(lambda x: -(x[0] ** power), [start], lambda x: -power * x ** (power - 1))
    assert result.status == Status.UNBOUNDED
    assert result.nfev < 50


def test_a_square_root_is_never_called_outside_its_bounds(mode):
    seen = []

    def cost(x):
        return np.sqrt(x[0]) + x[0]

    def watched(x):
        seen.append(x[0])
        return cost(x)

    fun = cost if mode == "compiled" else watched
    result = minimize_in(mode, fun, [3], lambda x: 0.5 / np.sqrt(x) + 1, bounds=[(0.25, 4)])
    assert_minimum(result, 0.25, rtol=0)
    assert result.on_bound.all()
    assert all(0.25 <= x <= 4 for x in seen)


def test_an_infinite_slope_against_a_bound(solve):
    def gradient(x):
        return np.array([0.5 / np.sqrt(x[0]), 2 * x[1] - 2])

    result = solve(lambda x: np.sqrt(x[0]) + (x[1] - 1) ** 2, [3, 0], gradient, bounds=[(0, 4), (None, None)])
    assert_minimum(result, [0, 1])


def test_a_start_that_is_already_the_minimum_on_a_bound(solve):
    result = solve(lambda x: x[0], [0, 1], lambda x: [1, 0], bounds=[(0, 2)] * 2)
    assert_minimum(result, [0, 1], rtol=0)
    assert result.nit == 0


def test_a_constant_cost_is_flat(solve):
    assert solve(lambda x: 0 * x[0] + 3, [0, 1], np.zeros_like).status == Status.FLAT


def test_a_level_floor_is_a_minimum(solve):
    result = solve(lambda x: np.sum(np.maximum(x - 1, 0) ** 2), [3, 2], lambda x: 2 * np.maximum(x - 1, 0))
    assert result.success
    assert result.fun < 1e-20


@pytest.mark.parametrize("seed", range(4))
def test_x_doesnt_drift_along_a_direction_that_the_cost_ignores(solve, seed):
    shares = np.random.default_rng(seed).dirichlet([3] * 4)
    result = solve(
        lambda x: np.log(np.sum(np.exp(x))) - shares @ x,
        np.zeros(4),
        lambda x: np.exp(x) / np.exp(x).sum() - shares,
    )
    assert result.success
    assert_allclose(np.exp(result.x) / np.exp(result.x).sum(), shares, rtol=1e-6)
    assert np.abs(result.x).max() < 20


@pytest.mark.parametrize("method", ["lbfgs", "bfgs"])
@pytest.mark.parametrize("start", [[0, 0, 1], [0.5, 0.5, 0], [2, 2, 2]])
def test_a_symmetric_start_doesnt_end_on_a_saddle(solve, method, start):
    def cost(x):
        return (x[0] * x[1] + 3) ** 2 + 0.1 * (x[0] ** 2 + x[1] ** 2) + (x[2] - 0.3) ** 2

    def gradient(x):
        return np.append(2 * (x[0] * x[1] + 3) * x[1::-1] + 0.2 * x[:2], 2 * x[2] - 0.6)

    result = solve(cost, start, gradient, method=method)
    side = np.sign(result.x[0]) * np.sqrt(2.9)
    assert_minimum(result, [side, -side, 0.3])


@pytest.mark.parametrize("start", [[2.2, 3.1], [0.9, 4.7], [-0.7, 3.2], [3, -1]])
def test_the_floor_of_a_gorge_is_not_taken_for_its_end(start):
    result = thalweg.minimize(
        lambda x: 1e10 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, start, compile=False
    )
    assert not result.success or result.fun < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_one_sided_penalty(seed):
    centre, start = 3 * np.random.default_rng(seed).normal(size=(2, 6))

    def cost(x):
        return np.sum((x - centre) ** 2) + 1e8 * max(0, np.sum(x - centre) + 1) ** 2

    assert_minimum(thalweg.minimize(cost, start, compile=True), centre - 1 / 6, atol=1e-6)


def test_fine_stairs_are_followed_as_the_slope_that_they_make():
    result = thalweg.minimize(lambda x: np.round(1e8 * bowl(x)) / 1e8, [30, -20], compile=True)
    assert result.fun == 0


def test_a_kinked_valley_is_no_success(solve):
    def gradient(x):
        side = 10 * np.sign(x[1] - x[0] ** 2)
        return np.array([2 * x[0] - 2 - 2 * x[0] * side, side])

    result = solve(lambda x: (1 - x[0]) ** 2 + 10 * abs(x[1] - x[0] ** 2), [-1.2, 1], gradient)
    assert result.status == Status.STALLED or np.allclose(result.x, 1, atol=1e-6)


@pytest.mark.parametrize("height", [10, np.inf])
def test_the_foot_of_a_cliff_is_no_success(solve, height):
    result = solve(lambda x: bowl(x) + (height if x[0] > 0.5 else 0), [0, 0], lambda x: 2 * x - 2)
    assert result.status == Status.STALLED
    assert result.x[0] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("jac", [None, lambda x: 2 * x - 2])
def test_noise_is_named(jac):
    generator = np.random.default_rng(0)
    result = thalweg.minimize(lambda x: bowl(x) + 1e-3 * generator.normal(), [-3, 4], jac=jac)
    assert result.status == Status.NOISY
    assert_allclose(result.x, 1, atol=0.15)  # Where the bowl is within a few deviations of its floor.


def test_a_cost_that_rounds_to_float32_inside():
    result = thalweg.minimize(lambda x: float(rosenbrock(x.astype(np.float32)) + 1), [-1.2, 1], compile=False)
    assert_minimum(result, [1, 1], rtol=5e-3)


def test_each_problem_of_a_batch_has_its_own_ending(solve):
    centres = np.array([[1.0, 2], [0, 0], [np.nan, 0], [-3, 5]])

    def cost(x, centre):
        return np.sum((x - centre) ** 2 + (x - centre) ** 4)

    def gradient(x, centre):
        return 2 * (x - centre) + 4 * (x - centre) ** 3

    result = solve(cost, [0, 0], gradient, batch=(centres,))
    assert result.status.tolist() == [Status.CONVERGED] * 2 + [Status.NO_FINITE_COST, Status.CONVERGED]
    assert (result.nit[1], result.nfev[2]) == (0, 1)
    assert_allclose(result.x[[0, 1, 3]], centres[[0, 1, 3]], atol=1e-7)
    alone = solve(cost, [0, 0], gradient, batch=(centres[3:],))
    assert (alone.nfev[0], alone.x[0].tolist()) == (result.nfev[3], result.x[3].tolist())


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_weights_that_the_cost_normalises_may_end_on_a_bound(size, compile):
    """Their scale is a level direction, which the bound lets the test see from one side only."""
    variances = np.arange(1.0, size + 1)

    def variance(weights):
        return variances @ (weights / weights.sum()) ** 2

    result = thalweg.minimize(variance, np.ones(size), bounds=[(0.01, 1)] * size, compile=compile)
    assert result.success and result.fun == pytest.approx(1 / np.sum(1 / variances), rel=1e-12)


def test_a_scale_that_the_cost_ignores_is_no_kink():
    def succeeds(seed):
        random, size = np.random.default_rng(seed), 4 + seed % 8
        returns = random.normal(size=(40, size)) * random.uniform(0.01, 0.03, size)
        start = np.ones(size) / size
        return thalweg.minimize(lambda w: np.mean((returns @ w / w.sum()) ** 2), start, compile=False).success

    assert sum(map(succeeds, range(24))) >= 23
