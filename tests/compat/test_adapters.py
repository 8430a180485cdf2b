"""The adapters, beside SciPy's own functions and known answers."""

import os
import pickle

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, NonlinearConstraint

import thalweg.compat.scipy as ours
from tests.local.problems import rosenbrock
from thalweg.compat.scipy._calls import ADAPTERS, FREE_TRACINGS, RETRACED, listeners
from thalweg.compiler.cache.entries import Cache

T = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.7 * T) + 0.05 * np.sin(11 * T)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def residuals(p):
    return decay(T, *p) - Y


def ripples(x):
    return np.sum(x**2 - 3 * np.cos(4 * x))


@pytest.fixture
def calls():
    """Of each call, whose method ran and why its cost wasn't compiled."""
    seen = []
    listeners.append(lambda call: seen.append((call.solver, call.reason)))
    yield seen
    listeners.pop()


def kinds(value):
    if isinstance(value, dict | tuple):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: kinds(item) for key, item in pairs if key != "multipliers"}  # SciPy 1.16 added those.
    kind = np.asarray(value).dtype.kind
    return (np.shape(value), "i" if kind == "u" else kind, isinstance(value, np.ndarray) and value.ndim > 0)


def test_every_public_name_is_there():
    assert ours.__all__ == scipy.optimize.__all__
    for name in ours.__all__:
        assert getattr(ours, name) is ADAPTERS.get(name, getattr(scipy.optimize, name))
    assert pickle.loads(pickle.dumps(ours.curve_fit)) is ours.curve_fit
    with pytest.raises(TypeError, match=r"leastsq.*'tolerance'"):
        ours.leastsq(residuals, [1, 1], tolerance=1)


DISC = {"type": "ineq", "fun": lambda x: 1 - x @ x}
CASES = {
    "no method": ("Thalweg", lambda m: m.minimize(rosenbrock, [-1.2, 1])),
    "SLSQP": ("Thalweg", lambda m: m.minimize(rosenbrock, [2, 2], constraints=DISC, tol=1e-10)),
    "fmin_bfgs": ("Thalweg", lambda m: m.fmin_bfgs(rosenbrock, [-1.2, 1], full_output=True, disp=False)),
    "fmin_l_bfgs_b": ("Thalweg", lambda m: m.fmin_l_bfgs_b(rosenbrock, [-1.2, 1], approx_grad=True)),
    "curve_fit": ("Thalweg", lambda m: m.curve_fit(decay, T, Y, sigma=1 + T)),
    "least_squares": ("Thalweg", lambda m: m.least_squares(residuals, [1, 0.1], bounds=(0, [9, 0.5]))),
    "leastsq": ("Thalweg", lambda m: m.leastsq(residuals, [1, 1], full_output=True)),
    "dual_annealing": ("Thalweg", lambda m: m.dual_annealing(ripples, [(-4, 5)] * 2, maxiter=2000, seed=1)),
    "BFGS with c2": ("SciPy", lambda m: m.minimize(rosenbrock, [-1.2, 1], options={"c2": 0.5})),
    "Nelder-Mead": ("SciPy", lambda m: m.minimize(rosenbrock, [-1.2, 1], method="Nelder-Mead")),
    "dogbox": ("SciPy", lambda m: m.curve_fit(decay, T, Y, method="dogbox")),
    "a loose ftol": ("SciPy", lambda m: m.least_squares(residuals, [1, 1], ftol=1e-4)),
    "minimize_scalar": ("SciPy", lambda m: m.minimize_scalar(lambda x, c: np.cosh(x - c), args=(2,))),
    "brute": ("SciPy", lambda m: m.brute(ripples, [(-2, 3)] * 2, full_output=True)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_answer_and_its_form_are_scipys(case, calls):
    solver, solve = CASES[case]
    our, their = solve(ours), solve(scipy.optimize)
    assert calls == [(solver, None)]
    assert kinds(our) == kinds(their)
    assert_allclose(*(each.x if isinstance(each, dict) else each[0] for each in (our, their)), atol=1e-4)


def test_the_measures_of_error_are_the_exact_ones():
    p, covariance = ours.curve_fit(decay, T, Y)
    jacobian = np.c_[decay(T, 1, p[1]), -T * decay(T, *p)]
    inverse = np.linalg.inv(jacobian.T @ jacobian)
    assert_allclose(covariance, inverse * np.sum(residuals(p) ** 2) / 28, rtol=1e-6)
    assert_allclose(ours.leastsq(residuals, [1, 1], full_output=True)[1], inverse, rtol=1e-6)
    assert_allclose(ours.least_squares(residuals, [1, 1]).jac, jacobian, rtol=1e-6)
    hessian = scipy.optimize.rosen_hess(np.ones(2))
    assert_allclose(ours.minimize(rosenbrock, [-1.2, 1]).hess_inv, np.linalg.inv(hessian), rtol=1e-2)


def test_multipliers_come_in_scipys_order():
    """The minimum is (1, 2, 3, 4), where the gradient is twice that."""
    constraints = [
        LinearConstraint(np.eye(4)[:2], [1, 2], [1, 9]),
        NonlinearConstraint(lambda x: -x[2], -np.inf, -3),
        {"type": "eq", "fun": lambda x: x[3] - 4},
    ]
    result = ours.minimize(lambda x: x @ x, np.zeros(4), constraints=constraints)
    assert_allclose(result.multipliers, [2, 8, 6, 4, 0], atol=1e-6)


@pytest.mark.parametrize("compiles", [True, False])
def test_curve_fit_leaves_a_plateau_but_not_a_minimum(compiles):
    def peak(x, height, centre, width):
        return height * np.exp(-(((x - centre) / width) ** 2)) + (0 if compiles else 0 * os.getpid())

    x = np.linspace(400, 700, 150)
    y = peak(x, 5, 520, 10) + peak(x, 2, 640, 10)
    assert_allclose(abs(ours.curve_fit(peak, x, y)[0]), [5, 520, 10], rtol=1e-4)
    assert_allclose(ours.curve_fit(peak, x, y, p0=[1, 635, 8])[0], [2, 640, 10], rtol=1e-4)


def test_a_bound_of_least_squares_is_never_reached():
    result = ours.least_squares(lambda p: np.array([p[0] + 1, 0 * np.log(p[0])]), [1.0], bounds=(0, 5))
    assert 0 < result.x[0] < 1e-12 and result.active_mask == [-1] and result.success


def test_scipys_method_sees_what_a_callback_changes():
    target = np.array([1.0, 2.0])

    def move(x):
        target[:] = 3, 4

    def solve(module):
        target[:] = 1, 2
        return module.fmin(lambda x: np.sum((x - target) ** 2), [1, 1], callback=move, disp=False)

    assert_allclose(solve(ours), solve(scipy.optimize))


def test_scipys_method_keeps_side_effects_and_exceptions(calls):
    seen = []

    def cost(x):
        seen.append(x[0])
        if x[0] > 50:
            raise KeyError(x[0])
        return (x[0] - 2) ** 2

    assert ours.minimize(cost, [0.5], method="Nelder-Mead").nfev == len(seen)
    with pytest.raises(KeyError):
        ours.brute(cost, [(0, 100)])
    assert calls == [("SciPy", None)] * 2


def test_a_loop_that_needs_new_code_at_each_call_stops_compiling(calls):
    for size in range(2, FREE_TRACINGS + 5):
        data = np.arange(size * 1.0)
        assert_allclose(ours.brent(lambda x, data: np.sum((x - data) ** 2), (data,)), data.mean())
    assert calls == [("SciPy", None)] * FREE_TRACINGS + [("SciPy", RETRACED)] * 3


@pytest.mark.parametrize("sigma", [None, 1 + T])
def test_a_first_fit_traces_its_model_once(calls, sigma):
    def model(t, height, rate):
        return height * np.exp(-rate * t)

    before = Cache.misses
    ours.curve_fit(model, T, Y, sigma=sigma)
    assert Cache.misses == before + 1 and calls == [("Thalweg", None)]


def test_a_loop_of_fits_notices_whether_its_model_still_compiles(calls):
    expected = scipy.optimize.curve_fit(decay, T, Y)[0]
    for one in (lambda: 1, *[lambda: bool(os.getpid())] * 2, lambda: 1):
        found = ours.curve_fit(lambda t, height, rate, *, one=one: one() * decay(t, height, rate), T, Y)[0]
        assert_allclose(found, expected, rtol=1e-5)
    assert [reason is None for _, reason in calls] == [True, False, False, True]


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_njev_counts_the_calls_of_jac(method):
    points = []

    def jac(x):
        points.append(x)
        return [2 * (x[0] - 1), 0]  # The level direction is followed by costs alone.

    limit = {"type": "ineq", "fun": lambda x: 5 - x[0]} if method == "SLSQP" else ()
    result = ours.minimize(lambda x: (x[0] - 1) ** 2, [3, 3], jac=jac, method=method, constraints=limit)
    assert result.njev == len(points) < result.nfev


def test_basinhopping_keeps_a_minimum_at_a_kink():
    def cost(x):
        return min(4 * abs(x[0]), (x[0] - 3) ** 2 + 1)

    result = ours.basinhopping(cost, [3.5], niter=20, stepsize=4, seed=1)
    assert result.fun < 1e-6 and result.success == (result.lowest_optimization_result.status == 0)


def test_slsqp_finds_a_feasible_point_of_a_level_cost():
    result = ours.minimize(lambda x: 0.0, [3, 3], constraints={"type": "eq", "fun": lambda x: x @ x - 1})
    assert result.success and result.x @ result.x == pytest.approx(1)


@pytest.mark.parametrize("loss", ["linear", "cauchy"])
def test_residuals_that_run_as_python_get_our_descent(loss):
    def opaque(p):
        return residuals(p) * bool(os.getpid())

    solvers = []
    listeners.append(lambda call: solvers.append((call.solver, bool(call.reason))))
    try:
        mine = ours.least_squares(opaque, [1, 1], loss=loss, f_scale=0.05)
        info = ours.leastsq(opaque, [1, 1], full_output=True)[2]
    finally:
        listeners.pop()
    assert solvers == [("Thalweg", True)] * 2
    theirs = scipy.optimize.least_squares(opaque, mine.x, loss=loss, f_scale=0.05, ftol=1e-14)
    assert_allclose(mine.x, theirs.x, rtol=1e-4)
    minpacks = scipy.optimize.leastsq(opaque, [1, 1], full_output=True)[2]
    assert info.keys() == minpacks.keys() and (info["ipvt"] == minpacks["ipvt"]).all()
    assert_allclose(*(abs(np.triu(each["fjac"].T[:2])) for each in (info, minpacks)), rtol=1e-4)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_no_iterations_end_where_scipys_do(method):
    ends = [
        m.minimize(ripples, [1.0, 2], method=method, options={"maxiter": 0}) for m in (ours, scipy.optimize)
    ]
    assert_allclose(ends[0].x, ends[1].x, rtol=1e-6)


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP"])
def test_none_in_an_array_of_floats_is_still_an_open_end(method):
    bounds = np.array([(1, None), (None, -2)], float)
    assert_allclose(ours.minimize(lambda x: x @ x, [3, -3], method=method, bounds=bounds).x, [1, -2])
