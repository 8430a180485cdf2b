"""Generous bounds hold points at which solve_ivp takes hours or never ends. A solve must get past them."""

import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.integrate import OdeSolver, solve_ivp
from scipy.optimize import curve_fit

import thalweg
from thalweg.engine.host import ASK_COST, Block
from thalweg.evaluators import loop_limit
from thalweg.evaluators.compiled import Failures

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


def test_a_loop_that_never_ends_at_some_points(monkeypatch):
    monkeypatch.setattr(loop_limit, "MAX_TRIPS", 10**4)

    def miss(p):
        root, change = 1.0, 1.0
        while abs(change) > 1e-12:  # Heron's rule never settles for a negative number.
            change = (p[0] / root - root) / 2
            root += change
        return (root - 1.5) ** 2

    tracer = sys.gettrace()
    found = thalweg.search(miss, [(-3, 9)], target=1e-12, seed=1, compile=True)
    assert found.x == pytest.approx([2.25], rel=1e-4)
    assert sys.gettrace() is tracer and sys.getprofile() is None


def test_python_is_spared_most_of_a_long_run_of_failures():
    asked = []

    def ask(point, deadline):
        asked.append(x := point.points.item())
        point.values[0], point.answered = x if x >= 2000 else math.nan, 1

    block = Block(ASK_COST, 0, np.arange(2500.0)[:, None], np.full(2500, math.nan), None)
    Failures().answer(ask, block, math.inf)
    assert block.answered == 2500 and sum(x < 2000 for x in asked) < 200
    assert np.isfinite(block.values[-100:]).all()


def asserts(t, height, tau):
    assert tau > 0
    return height * np.exp(-t / tau)


def lags(t, slope, lag):
    return slope * (t - lag) * (t >= t[np.flatnonzero(t > lag)[0]])


def iterates(t, height, power):
    return [
        optimize.newton(lambda u, load=load: u + np.exp(power * u / 9) - height * load, 0.0) for load in t
    ]


@pytest.mark.parametrize("model", [asserts, lags, pytest.param(iterates, marks=pytest.mark.slow)])
def test_a_model_that_raises_far_from_the_guess(model):
    t = np.arange(1.0, 12)
    fit = thalweg.fit(model, t, model(t, 2, 4.4) + 1e-3 * np.cos(9 * t), [1, 3.5], seed=1)
    assert fit.success and fit.x == pytest.approx([2, 4.4], rel=1e-2)


@pytest.mark.slow
def test_the_jumps_of_a_loose_tolerance_dont_keep_a_fit_from_converging():
    def populations(years, a, b, c, d):
        def rates(t, y):
            return a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]

        return solve_ivp(rates, (0, 20), [30, 4], t_eval=years).y

    years, truth = np.arange(21.0), np.array([0.55, 0.028, 0.8, 0.024])
    clean = populations(years, *truth)
    y = clean + np.random.default_rng(1).normal(0, 0.1, clean.shape)  # Its best fit is on a jump.
    fit = thalweg.fit(populations, years, y, [1, 0.05, 1, 0.05], seed=1, max_evaluations=30_000)
    assert fit.success and fit.fun <= np.sum((y - clean) ** 2)
    assert_allclose(fit.x, truth, rtol=0.01)
