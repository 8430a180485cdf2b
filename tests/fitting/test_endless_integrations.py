"""Generous bounds hold points at which solve_ivp takes hours or never ends. A solve must get past them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import OdeSolver, solve_ivp
from scipy.optimize import curve_fit

import thalweg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

HOURS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 30, 36, 48, 60, 72])
TRUTH = [0.9, 25.0, 5.0, 45.0]
STEP = OdeSolver.step


@pytest.mark.parametrize(
    ("method", "top"),
    [("RK45", 1e4), *(pytest.param(name, None, marks=pytest.mark.slow) for name in ("RK45", "LSODA"))],
)
def test_a_fit_gets_past_a_volume_of_zero_and_very_stiff_draws(method, top):
    def concentration(hours, absorption, v_max, k_m, volume):
        def rates(t, y):
            return -absorption * y[0], (absorption * y[0] - v_max * y[1] / (k_m + y[1])) / volume

        return solve_ivp(rates, (0, 72), [900, 0], t_eval=hours, method=method, rtol=1e-8).y[1]

    y = concentration(HOURS, *TRUTH) * np.random.default_rng(3).normal(1, 0.04, HOURS.size)
    fit = thalweg.fit(concentration, HOURS, y, sigma=0.04 * y, bounds=[(0, top)] * 4, seed=1)
    assert fit.success
    assert_allclose(fit.x, curve_fit(concentration, HOURS, y, TRUTH, sigma=0.04 * y)[0], rtol=1e-3)
    assert OdeSolver.step is STEP


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_a_point_whose_integration_never_ends_has_no_value_in_python(method):
    def cost(p):
        solution = solve_ivp(lambda t, y: (1 - y) / p[0] + 0 / p[1], (0, 1), [0.5], t_eval=[1], method=method)
        return solution.y[0, -1]

    start = [1, 0] if method == "RK45" else [0, 1]
    result = thalweg.minimize(cost, start, bounds=[(0, 2)] * 2, compile=False)
    assert result.status == thalweg.Status.NO_FINITE_COST


@pytest.mark.slow
def test_an_answer_at_which_the_default_method_is_stiff_is_right():
    times = np.linspace(1, 10, 10)

    def follower(times, lag, rate):
        def rates(t, y):
            return -rate * y[0], 500 * (lag * y[0] - y[1])

        return solve_ivp(rates, (0, 10), [1, 0], t_eval=times, rtol=1e-7, atol=1e-10).y[1]

    exact = 3 * 500 / (500 - 0.4) * np.exp(-0.4 * times)
    fit = thalweg.fit(
        follower, times, exact + 1e-3 * (-1) ** np.arange(10), [1, 1], method="local", compile=True
    )
    assert fit.success and "Not compiled" not in str(fit.plan)
    assert_allclose(fit.x, [3, 0.4], rtol=2e-3)
