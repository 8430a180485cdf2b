"""Generous bounds hold points at which solve_ivp takes hours or never ends. A solve must get past them."""

import math
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, optimize
from scipy.integrate import ODEintWarning, OdeSolver, odeint, solve_ivp
from scipy.optimize import curve_fit

import thalweg
from thalweg.engine.host import ASK_COST, Block
from thalweg.evaluators.limits import deferrals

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
    monkeypatch.setattr(deferrals, "MAX_TRIPS", 10**4)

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
    records = SimpleNamespace(ledger=[{"evaluations": 0}], array=lambda _: np.zeros((1, 1)))
    program = SimpleNamespace(is_slow=True, open_loops=set(), long_loops=set())
    deferrals.Deferrals(program, records, is_fit=False).answer(ask, block, math.inf)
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


def test_a_likelihood_whose_solver_raises_far_from_the_guess():
    loads = np.array([1.0, 2.0, 3.0])

    def surprise(p):
        if p[0] == 12345:
            raise RuntimeError("The user's own.")
        root = optimize.newton(lambda u: u * u - p[0], 1.0)
        return np.sum((loads - root) ** 2) / 2

    fit = thalweg.maximum_likelihood(surprise, [3.0], bounds=[(-50, 50)], seed=1, max_evaluations=300)
    assert fit.compiled and fit.x == pytest.approx([4], rel=1e-5)
    with pytest.raises(RuntimeError, match="own"):
        thalweg.maximum_likelihood(surprise, [12345.0])


def test_a_cost_with_its_gradient_has_no_value_where_its_integration_never_ends():
    def cost(p):
        return solve_ivp(lambda t, y: 0 / p, (0, 1), [0.5], t_eval=[1]).y[0, -1], np.ones(1)

    assert thalweg.minimize(cost, [0.0], jac=True).status == thalweg.Status.NO_FINITE_COST


def populations(years, a, b, c, d, **tolerances):
    def rates(t, y):
        return a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]

    return solve_ivp(rates, (0, 20), [30, 4], t_eval=years, **tolerances).y


def oscillation(times, damping, frequency, **tolerances):
    def rates(t, y):
        return y[1], damping * (1 - y[0] ** 2) * y[1] - frequency**2 * y[0]

    return solve_ivp(rates, (0, 20), [2, 0], t_eval=times, **tolerances).y[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "count", "truth", "guess", "method"),
    [
        (populations, 21, [0.55, 0.028, 0.8, 0.024], [1, 0.05, 1, 0.05], "auto"),
        (oscillation, 80, [1.5, 1.3], [1.45, 1.28], "local"),
    ],
)
def test_the_default_tolerance_spoils_neither_a_fit_nor_its_errors(model, count, truth, guess, method):
    def exact(times, *p):
        return model(times, *p, rtol=1e-8, atol=1e-8).ravel()

    times = np.linspace(0, 20, count)
    clean = exact(times, *truth)
    y = np.random.default_rng(1).normal(clean, 0.1 * clean.std())
    best, covariance = curve_fit(exact, times, y, truth)
    errors = np.sqrt(covariance.diagonal())
    fit = thalweg.fit(lambda t, *p: model(t, *p).ravel(), times, y, guess, method=method, seed=1)
    assert fit.success and (abs(fit.x - best) < 2 * errors).all()
    assert_allclose([*fit.stderr.values()], errors, rtol=0.2)


def infected(days, contacts, recovery, first):
    def rates(y, t):
        return -contacts * y[0] * y[1], (contacts * y[0] - recovery) * y[1]

    return odeint(rates, (1 - first, first), days)[:, 1]


def test_a_batch_steps_around_the_trials_at_which_its_solver_fails(monkeypatch):
    days, guess, random = np.linspace(0, 100, 50), (0.4, 0.1, 1e-3), np.random.default_rng(0)
    clean = np.array([infected(days, *p) for p in guess * np.exp(random.uniform(-0.3, 0.3, (20, 3)))])
    y, answers, ask = random.normal(clean, 0.005), [], deferrals.Deferrals._ask
    monkeypatch.setattr(deferrals.Deferrals, "_ask", lambda *args: answers.append(ask(*args)))
    fit = thalweg.fit(infected, days, y, guess, method="local")
    assert fit.success.all() and (fit.chi2 <= np.sum((y - clean) ** 2, axis=1)).all()
    assert len(answers) < 2


def test_a_descent_enters_a_region_that_only_python_can_answer():
    def line(x, slope, level):
        big = int(level) * 2**62 if level > 2 else 0  # No compiled int holds it.
        return slope * x + level + 0 * big

    x = np.arange(9.0)
    fit = thalweg.fit(line, x, 3 * x + 500 + np.cos(9 * x), [1, 1], method="local", compile=True)
    assert fit.success and fit.x == pytest.approx(np.polyfit(x, 3 * x + 500 + np.cos(9 * x), 1), rel=1e-5)


@pytest.mark.parametrize("fails_at_answer", [False, True])
def test_scipy_is_heard_at_the_answer_and_not_at_trials(fails_at_answer):
    def level(x, height):
        if abs(height - 2) < 0.1 if fails_at_answer else abs(height) > 5:
            failures.append(odeint(lambda y, t: y, 1, [0, 9], mxstep=1))
        return np.full(len(x), height)

    failures = []
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        thalweg.fit(level, np.arange(4.0), [1.9, 2.1, 2.1, 1.9], [1], seed=1, compile=False)
        assert failures and any(w.category is ODEintWarning for w in heard) == fails_at_answer
        with pytest.warns(ODEintWarning):
            odeint(lambda y, t: y, 1, [0, 9], mxstep=1)


def test_a_filter_is_never_made_far_wider_than_its_data():
    def blurred(x, height, width):
        widths.append(abs(width))
        return height * ndimage.gaussian_filter1d(box, width if width < 1e6 else 1)

    x, box, widths = np.arange(100.0) * 1e3, np.repeat([0.0, 1, 0, 0], 25), []
    y = blurred(x, 3e8, 5) * (1 + 1e-3 * np.cos(x * x))
    fit = thalweg.fit(blurred, x, y, [1, 1], seed=1)
    assert fit.success and fit.x == pytest.approx([3e8, 5], rel=1e-2)
    assert max(widths) <= 1e4


@pytest.mark.slow
def test_a_series_is_never_given_far_more_terms_than_its_guess():
    def series(x, rate, terms):
        counts.append(abs(terms))
        return sum(rate**k for k in range(1, min(int(abs(terms)), 10**5))) * x

    x, counts = np.arange(1.0, 31) * 1e6, []
    fit = thalweg.fit(series, x, 0.75 * x, [0.4, 3], seed=1, compile=False, max_evaluations=400)
    assert fit.chi2 < 1e-3 and max(counts) <= 3e4


@pytest.mark.slow
def test_python_is_not_left_with_a_series_too_long_for_compiled_code():
    def series(x, rate, terms):
        return sum(rate**k for k in range(1, int(abs(terms)))) * x

    x = np.arange(1.0, 31) * 1e9
    assert thalweg.fit(series, x, 0.75 * x, [0.4, 3], seed=1, compile=True, max_evaluations=2000).chi2 < 1e3


def test_a_fit_goes_on_to_an_answer_that_needs_far_larger_arrays_than_its_start():
    def line(x, slope):
        grid = np.empty(int(abs(slope)))
        return slope * x + 0 * len(grid)

    x = np.arange(1.0, 31)
    y = 2e5 * x + np.random.default_rng(0).normal(size=30)
    fit = thalweg.fit(line, x, y, [1], seed=1, compile=False)
    assert fit.success and fit.x == pytest.approx([x @ y / (x @ x)])


@pytest.mark.parametrize("compile", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_fit_gets_past_an_iteration_that_never_settles(compile):
    def anomaly(mean, eccentricity):
        angle, change = mean, 1.0
        while abs(change) > 1e-10:
            change = mean + eccentricity * math.sin(angle) - angle
            angle += change
        return angle

    def anomalies(means, eccentricity):
        return [anomaly(mean, eccentricity) for mean in means.tolist()]

    means, tracer = np.linspace(0.3, 6, 26), sys.gettrace()
    y = np.random.default_rng(0).normal(anomalies(means, 0.3), 1e-3)
    fit = thalweg.fit(anomalies, means, y, [0.1], seed=1, compile=compile)
    assert fit.success and fit.x == pytest.approx([0.3], rel=1e-2)
    assert sys.gettrace() is tracer and sys.getprofile() is None
