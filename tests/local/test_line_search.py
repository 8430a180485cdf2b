"""thalweg.line_search"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import thalweg
from benchmarks.lbfgs_quality import more_thuente_searches
from tests.local.problems import rosenbrock, rosenbrock_gradient


def assert_strong_wolfe(found, phi, c1, c2):
    (start, start_slope), (value, slope) = phi(0.0), phi(found.step)
    assert found.success, found.message
    assert value <= start + c1 * found.step * start_slope + 4e-16 * abs(start)
    assert abs(slope) <= c2 * abs(start_slope)
    assert (found.fun, found.jac[0]) == (value, slope)


def search(phi, **options):
    return thalweg.line_search(lambda x: phi(x[0]), [0.0], [1.0], jac=True, **options)


def test_the_searches_of_more_and_thuente():
    evaluations = 0
    for phi, options in more_thuente_searches():
        found = search(phi, **options)
        assert_strong_wolfe(found, phi, options["c1"], options["c2"])
        evaluations += found.nfev
    assert evaluations <= 200  # With the 24 starting points. Their own method takes 179 without.


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    log_step=st.floats(-6, 6),
    log_scale=st.floats(-30, 30),
    constants=st.sampled_from([(1e-4, 0.9), (1e-4, 0.1), (0.1, 0.1), (1e-3, 1e-3), (0.4, 0.5)]),
)
def test_random_smooth_functions(seed, log_step, log_scale, constants):
    generator = np.random.default_rng(seed)
    heights, rates, phases = (
        generator.normal(size=4),
        10 ** generator.uniform(-1, 1.3, 4),
        generator.uniform(0, 7, 4),
    )
    bend, scale = 10 ** generator.uniform(-3, 2), 10**log_scale
    sign = -np.sign(heights * rates @ np.cos(phases))

    def phi(a):
        angles = rates * a + phases
        value, slope = sign * heights @ np.sin(angles), sign * heights * rates @ np.cos(angles)
        return scale * (value + bend * a * a), scale * (slope + 2 * bend * a)

    c1, c2 = constants
    assert_strong_wolfe(search(phi, step=10**log_step, c1=c1, c2=c2), phi, c1, c2)


def test_the_foot_of_a_steep_penalty_takes_a_few_trials():
    def phi(a):
        excess = max(a - 1e-6, 0)
        return 1e8 * excess**2 - a, 2e8 * excess - 1

    found = search(phi)
    assert_strong_wolfe(found, phi, 1e-4, 0.9)
    assert found.nfev <= 6


def test_a_kink_is_found_but_is_no_wolfe_step():
    found = search(lambda a: (abs(a - 0.3), 1.0 if a >= 0.3 else -1.0))
    assert not found.success
    assert found.step == pytest.approx(0.3, abs=1e-4)


def parabola(a):
    return (a - 0.3) ** 2, 2 * (a - 0.3)


def test_max_step_caps_the_first_trial():
    found = search(parabola, max_step=0.5, step=1)
    assert_strong_wolfe(found, parabola, 1e-4, 0.9)
    assert found.step <= 0.5


def test_reaching_max_step_is_said():
    found = search(lambda a: (-a, -1.0), max_step=50)
    assert (found.success, found.step, found.fun) == (False, 50, -50)
    assert "max_step" in found.message


@pytest.mark.parametrize("wall", [np.inf, np.nan])
def test_a_trial_that_isnt_finite_is_too_far(wall):
    found = search(lambda a: parabola(a) if a < 0.4 else (wall, wall), step=1e6, c2=0.1)
    assert_strong_wolfe(found, parabola, 1e-4, 0.1)


def test_slopes_decide_where_rounding_hides_the_decrease():
    found = search(lambda a: (1e18 + parabola(a)[0], parabola(a)[1]), c2=0.1)
    assert found.success
    assert found.step == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("direction", [-1.0, 0.0])
def test_uphill_is_refused_at_once(direction):
    found = thalweg.line_search(lambda x: parabola(x[0]), [0.0], [direction], jac=True)
    assert (found.success, found.step, found.nfev, found.fun) == (False, 0, 1, 0.09)
    assert "downhill" in found.message


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 7, 50])
@pytest.mark.parametrize("jac", [None, rosenbrock_gradient])
def test_the_limit_holds_and_the_answer_is_consistent(limit, jac):
    x, calls = np.array([-1.2, 1]), []
    direction = -rosenbrock_gradient(x)
    found = thalweg.line_search(
        lambda x: calls.append(1) or rosenbrock(x), x, direction, jac=jac, max_evaluations=limit
    )
    assert found.nfev == len(calls) <= limit
    assert found.fun == rosenbrock(x + found.step * direction) <= rosenbrock(x)
    if limit == 50:
        assert found.success
        assert_allclose(found.jac, rosenbrock_gradient(x + found.step * direction), rtol=1e-6)


def test_a_compiled_cost_needs_no_gradient():
    x = np.array([-1.2, 1])
    direction = -rosenbrock_gradient(x)
    found, given_jac = (
        thalweg.line_search(rosenbrock, x, direction, jac=j) for j in (None, rosenbrock_gradient)
    )
    assert found.nfev == given_jac.nfev
    assert_allclose(found.jac, given_jac.jac, rtol=1e-9)


def test_an_exception_carries_the_best_step():
    def phi(a):
        if a > 0.1:
            raise KeyError("mine")
        return parabola(a)

    with pytest.raises(KeyError) as caught:
        search(phi, step=0.01, c2=0.1)
    assert 0 < caught.value.result.step <= 0.1


@pytest.mark.parametrize(
    "options",
    [{"c1": 0}, {"c1": 0.5, "c2": 0.4}, {"c2": 1}, {"step": 0}, {"max_step": -1}, {"max_evaluations": 0}],
)
def test_misuse(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        search(parabola, **options)


def test_a_direction_of_another_shape():
    with pytest.raises(ValueError, match="shape"):
        thalweg.line_search(rosenbrock, [0, 0], [1])
