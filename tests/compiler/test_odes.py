"""Differential equations inside a cost, against SciPy's own integrators and against closed forms."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thalweg
from tests.compiler.support import run
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import build_program

pytest.importorskip("scipy")
from scipy.integrate import odeint, solve_ivp
from scipy.linalg import expm

from benchmarks.corpus import dynamics
from tests.compiler.ode_costs import CASES

slow = pytest.mark.slow
T = np.linspace(0, 6, 13)
POINTS = np.random.default_rng(4).uniform(0.5, 2, (5, 2))
METHODS = ["RK45", *[pytest.param(name, marks=slow) for name in ("RK23", "DOP853", "Radau", "LSODA")], "BDF"]
QUICK = {
    "fermentation",
    "orbit_transfer",
    "heated_rod",
    "bouncing_ball",
    "lagged_reservoir",
    "guarded_growth",
}


def values_of(fun, points, *, lanes=True, **options):
    """The compiled values, and which points were left to Python."""
    points = np.asarray(points, float)
    values, _, raised = run(build_program(fun, points[0], vector=True, **options), points, lanes=lanes)
    return values, raised


def assert_as_in_python(fun, points=POINTS, rtol=1e-10, flagged=()):
    values, raised = values_of(fun, points)
    assert np.flatnonzero(raised).tolist() == list(flagged)
    for point, found in zip(np.asarray(points)[~raised], values[~raised], strict=True):
        expected = np.concatenate([np.ravel(part) for part in fun(point)]).astype(float)
        assert_allclose(found, expected, rtol=rtol, atol=rtol)


def differences(fun, point, step=1e-4):
    return [(fun(point + h) - fun(point - h)) / (2 * h.sum()) for h in np.diag(step * point)]


def oscillator(t, y, p):
    return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - p[1] * y[0] + 0.3 * np.cos(t)]


def relaxation(t, y, p):
    """Its solution from 1 is cos(p[1] t), whatever the rate."""
    return -(10 ** p[0]) * (y - np.cos(p[1] * t)) - p[1] * np.sin(p[1] * t)


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in QUICK else slow) for name in CASES])
def test_costs_in_many_styles(name):
    fun, point, rtol, slopes = CASES[name]
    points = point * np.random.default_rng(0).uniform(0.8, 1.2, (2, len(point)))
    program = build_program(fun, points[0])
    values, _, raised = run(program, points, lanes=True)
    assert not raised.any()
    assert_allclose(values[:, 0], list(map(fun, points)), rtol=rtol)
    assert program.differentiable == (slopes is not None)
    if slopes:
        gradient = run(program, points[:1], lanes=False, gradient=True)[1][0]
        assert_allclose(gradient, differences(fun, points[0], 1e-3), rtol=slopes)


@pytest.mark.parametrize("case", [pytest.param(c, id=c.name, marks=slow) for c in dynamics.CASES[:6]])
def test_searches_of_the_corpus_reach_the_truths_cost(case):
    result = thalweg.search(case.fun, case.bounds, args=case.args, seed=0, compile=True)
    assert result.fun == case.fun(result.x, *case.args) <= case.fun(np.array(case.truth, float), *case.args)


@pytest.mark.parametrize("method", ["RK45", "DOP853", pytest.param("RK23", marks=slow)])
def test_explicit_methods_take_scipys_steps_at_its_loose_tolerance(method):
    def cost(p):
        sol = solve_ivp(oscillator, (0, 6), [2, 0], method, dense_output=True, args=(p,), atol=[1e-4, 1e-6])
        return (
            len(sol.t),
            sol.t[1],
            sol.y[:, -1],
            sol.y[:, 2],
            sol.sol([6.01, -1e-5, 3, 3]),
            sol.sol(p[0] * T / 2),
        )

    assert_as_in_python(cost, rtol=1e-8)


@pytest.mark.parametrize("method", ["LSODA", "BDF"])
@pytest.mark.parametrize("rtol", [1e-4, pytest.param(1e-9, marks=slow)])
def test_other_methods_are_as_accurate_as_asked_whether_stiff_or_not(method, rtol):
    def curve(p):
        return solve_ivp(relaxation, (0, 6), [1.0], method, T, args=(p,), rtol=rtol, atol=rtol).y

    points = np.column_stack([np.arange(8), np.linspace(0.5, 2, 8)])
    values, raised = values_of(curve, points)
    assert not raised.any()
    assert_allclose(values, np.cos(points[:, 1:] * T), rtol=0, atol=5 * rtol)


def test_a_point_gives_the_same_bits_beside_any_others():
    def curve(p):
        return odeint(relaxation, 1.0, T, (p,), tfirst=True)

    points = np.column_stack([np.arange(8), np.linspace(0.5, 2, 8)])
    together = values_of(curve, points)[0]
    assert_array_equal([values_of(curve, [point])[0][0] for point in points], together)


@pytest.mark.parametrize("method", METHODS)
def test_derivatives_are_those_of_the_closed_form(method):
    def compiled(p):
        matrix = np.array([[-p[0], 1], [p[1], -30]])
        options = {"rtol": 1e-9, "atol": 1e-11, "t_eval": p[4] + T / 3}
        return solve_ivp(lambda t, y: matrix @ y, (p[3], p[4] + 2), [p[2], 1], method, **options).y.T

    def exact(p):
        return np.ravel(
            [expm(np.array([[-p[0], 1], [p[1], -30]]) * t) @ [p[2], 1] for t in p[4] + T / 3 - p[3]]
        )

    point = np.array([1.2, 3.0, 0.7, 0.1, 0.3])
    program = build_program(compiled, point, vector=True).jacobian()
    for lanes in (False, True):
        jacobian = run(program, [point], lanes=lanes)[0][0, 26:].reshape(26, 5)
        assert_allclose(jacobian.T, differences(exact, point, 1e-5), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("method", ["RK45", pytest.param("LSODA", marks=slow)])
def test_at_a_loose_tolerance_the_gradient_is_that_of_the_computed_cost(method):
    def cost(p):
        return np.sum(solve_ivp(oscillator, (0, 6), [2, 0], method, T, args=(p,)).y ** 2)

    compiled = thalweg.compile(cost, POINTS[0])
    for point in POINTS:
        assert_allclose(compiled.value_and_grad(point)[1], differences(compiled, point, 1e-7), rtol=1e-5)


def test_events_are_counted_ordered_and_ended_as_in_scipy():
    def level(t, y, p):
        return y[0]

    def turn(t, y, p):
        return y[1]

    def late(t, y, p):
        return t - 5 * p[0]

    level.direction, turn.terminal, late.terminal = -1, 3, True

    def cost(p):
        sol = solve_ivp(oscillator, (0, 6), [2, 0], t_eval=T, events=[level, turn, late], args=(p,))
        times = [[len(found), np.sum(found)] for found in sol.t_events]
        return times, sol.status, "event" in sol.message, sol.y.shape, sol.y[:, -1], sol.y_events[1][-1]

    assert_as_in_python(cost, np.random.default_rng(1).uniform([0.2, 0.2], [2, 3], (16, 2)))


def turning(t, y, p):
    return y[0] + 0.5


turning.terminal = True


def solved(p, start=2, **options):
    return solve_ivp(oscillator, (0, 6), [start, 0], args=(p,), **options)


def padded_after_an_event(p):
    sol, curve = solved(p, t_eval=T, events=turning), np.zeros(len(T))
    curve[: len(sol.t)] = sol.y[0]
    return curve, np.sum(sol.y[1] - T[: sol.y.shape[1]]), np.sum(sol.y**2, axis=1)


def time_of_the_peak(p):
    sol = solved(p)
    return [sol.t[np.argmax(sol.y[1])]]


def tried_again(p):
    sol = solved(p, t_eval=T, dense_output=True)
    if sol.y[0, -1] > 0:
        sol = solved(p, t_eval=T, dense_output=True, method="RK23")
    return sol.y, sol.status, sol.sol(1.5), sol.sol.t_max


def kept_for_later(p):
    solutions = [solved(p, start, t_eval=T) for start in range(1, 6)]
    for start in range(3):
        last = solved(p, start, t_eval=T)
    return sum(sol.y[0] for sol in solutions), last.y


@slow
@pytest.mark.parametrize("fun", [padded_after_an_event, time_of_the_peak, tried_again, kept_for_later])
def test_results_are_used_as_in_python(fun):
    assert_as_in_python(fun, rtol=1e-8)


def explosion(t, y, p):
    """From 1, it is infinite at t = 1 / p[0]."""
    return p[0] * y**2


@pytest.mark.parametrize("method", ["RK45", pytest.param("BDF", marks=slow)])
def test_a_blow_up_that_the_cost_tests_for_stays_compiled(method):
    def cost(p):
        sol = solve_ivp(explosion, (0, 6), [1.0], method, T, args=(p,), rtol=1e-6)
        curve = sol.y[0]
        return sol.success, sol.status, len(curve), -1.0 if curve.shape != T.shape else curve.sum()

    assert_as_in_python(cost, [[0.1], [0.3], [0.7], [-1.0]], rtol=1e-4)


def test_a_blow_up_that_the_cost_ignores_has_no_value():
    def cost(p):
        return np.sum((solve_ivp(explosion, (0, 6), [1.0], t_eval=T, args=(p,)).y[0] - T) ** 2)

    assert values_of(cost, [[0.1], [0.3]])[1].tolist() == [False, True]
    assert (
        thalweg.search(cost, [(0, 1)], seed=0, compile=True).x[0] < 1 / 6
    )  # From there on, it blows up within the span.


def test_an_exception_in_the_rates_reaches_the_costs_handler():
    def cost(p):
        try:
            return [solve_ivp(lambda t, y: [-math.sqrt(y[0]) - p[0]], (0, 1), [p[1]]).y[0, -1]]
        except ValueError:
            return [-1.0]

    assert {cost(point)[0] == -1 for point in [[0.1, 2], [2, 0.5]]} == {False, True}
    assert_as_in_python(cost, [[0.1, 2], [2, 0.5]])


def clipping(y, t, p):
    y[y < 0] = 0
    return -p[0] + 0 * y


@pytest.mark.parametrize(
    ("fun", "points"),
    [
        (lambda p: odeint(explosion, 1.0, T, (p,), tfirst=True), [[0.1], [0.3]]),
        (lambda p: odeint(lambda y, t: [y[1], -p[0] * y[0]], [1, 0], [0, 6]), [[1.0], [1e4]]),
        (lambda p: odeint(clipping, [1.0], T, (p,)), [[0.1], [1.0]]),
        (lambda p: solve_ivp(explosion, (0, p[0]), [0.0], t_eval=T, args=(p,)).y, [[7.0], [5.0]]),
        (lambda p: solve_ivp(lambda t, y: np.sqrt(p * y), (0, 1), [1.0]).y[:, -1], [[1.0], [-1.0]]),
        (
            lambda p: solve_ivp(lambda t, y: -p * (y - np.cos(t)), (0, 1), [1.0], "RK23").y[:, -1],
            [[1.0], [1e13]],
        ),
    ],
    ids=[
        "odeint blows up",
        "excess work",
        "changed state",
        "times outside",
        "a step of NaN",
        "endless steps",
    ],
)
def test_python_gets_the_points_whose_outcome_is_in_doubt(fun, points):
    assert values_of(fun, points)[1].tolist() == [False, True]


def test_odeint_takes_repeated_and_falling_times_and_sees_a_pulse():
    def curves(p):
        falling = odeint(lambda y, t: -p[0] * y, 1, [2, 2, 1, 1, 0])
        pulse = odeint(lambda y, t: p[1] * (3 < t < 3.2), 0, T, hmax=1)
        return falling, pulse[-1], odeint(lambda y, t: y, p, [1.0])

    values, raised = values_of(curves, POINTS)
    a, b = POINTS.T[:, :, None]
    assert not raised.any()
    assert_allclose(values, np.hstack([np.exp(a * [0, 0, 1, 1, 2]), 0.2 * b, POINTS]), rtol=1e-5)


def test_memory_is_the_same_for_any_number_of_steps():
    def cost(p, end):
        sol = solve_ivp(oscillator, (0, end), [2, 0], args=(p,), dense_output=True, max_step=0.1)
        return sol.y[0, -1] + sol.sol(T).sum()

    short, long = (build_program(cost, POINTS[0], args=(end,)) for end in (6.0, 6000.0))
    assert not run(long, POINTS[:1], lanes=False, gradient=True)[2].any()
    for gradient in (False, True):
        sizes = [program.scratch_bytes(lanes=False, gradient=gradient) for program in (short, long)]
        assert sizes[0] == sizes[1] < 2000


def test_a_date_on_which_the_rates_jump_is_not_given_a_derivative_of_zero():
    def cost(p):
        return odeint(lambda y, t: -y * (p[0] if t < p[1] else 2.0), 1.0, [0, 3])[-1, 0]

    value, gradient = thalweg.compile(cost, [0.5, 1.0]).value_and_grad([0.5, 1.0])
    assert_allclose(gradient, [-value, 1.5 * value], rtol=1e-4)


@slow
def test_a_threshold_on_the_state_moves_the_derivative_too():
    """It falls at the rate p[0] as far as p[1], and then at 1."""

    def cost(p):
        return solve_ivp(lambda t, y: -p[0] if y[0] > p[1] else -1.0, (0, 4), [5.0], rtol=1e-9, atol=1e-9).y[
            0, -1
        ]

    assert_allclose(thalweg.compile(cost, [2.0, 1.0]).value_and_grad([2.0, 1.0])[1], [-1, 0.5], rtol=1e-4)


def infected(t, beta, gamma):
    return odeint(dynamics.sir, (9990, 10, 0), t, args=(beta, gamma, 10_000))[:, 1]


@slow
def test_fits_agree_with_curve_fit_alone_and_in_a_batch():
    from scipy.optimize import curve_fit

    random = np.random.default_rng(0)
    curves = [
        infected(dynamics.days, *p) + random.normal(0, 20, 60)
        for p in random.uniform([0.3, 0.1], [0.5, 0.2], (9, 2))
    ]
    batch = thalweg.fit(infected, dynamics.days, curves, (0.4, 0.15), method="local", compile=True)
    alone = thalweg.fit(infected, dynamics.days, curves[0], (0.4, 0.15), compile=True)
    answers = [
        curve_fit(infected, dynamics.days, curve, (0.4, 0.15), method="trf", jac="3-point")
        for curve in curves
    ]
    assert batch.success.all() and alone.success
    assert_allclose(batch.x, [x for x, _ in answers], rtol=1e-5)
    assert_allclose(alone.covariance, answers[0][1], rtol=1e-2)


def counted(p):
    calls = []
    return solve_ivp(lambda t, y: calls.append(t) or -p * y, (0, 1), [1.0, 1.0]).y[0, -1] + len(calls)


@pytest.mark.parametrize(
    ("fun", "reason"),
    [
        (lambda p: solve_ivp(oscillator, (0, 6), [2, 0], "BDF", args=(p,)).y[0].max(), "own steps"),
        (lambda p: solve_ivp(oscillator, (0, 6), [2, 0], args=(p,)).nfev, "uses .nfev"),
        (lambda p: solve_ivp(oscillator, (0, 6), [2, 0], args=(p,), rtol=p[0]).y[0, -1], "tolerance vary"),
        (lambda p: solve_ivp(oscillator, (0, 6), [2, 0], args=(p,), steps=3).y[0, -1], "SciPy warns"),
        (counted, "changes something outside"),
    ],
)
def test_what_would_differ_from_python_is_refused(fun, reason):
    with pytest.raises(CompileError, match=re.escape(reason)):
        build_program(fun, POINTS[0])
