"""Integer, log-scaled, fixed and named variables, extreme bounds, and starts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds

from tests.search.problems import BOX, Spy, bowl, rastrigin
from thalweg import search

both_ways = pytest.mark.parametrize("compile", [True, False])


def test_integers_are_tried_equally_often_at_the_start():
    spy = Spy(lambda x: (x[0] - 2.9) ** 2)
    # The real variable keeps the points distinct, so that the cost sees them all.
    result = search(spy, [(0.2, 4.8), (0, 1)], integrality=[True, False], population=40, seed=1)
    assert_array_equal(np.bincount(spy.points[:40, 0].astype(int)), [0, 10, 10, 10, 10])
    assert set(spy.points[:, 0]) == {1, 2, 3, 4}
    assert result.success and result.x[0] == 3


@both_ways
@pytest.mark.parametrize("seed", range(3))
def test_mixed_integers_and_reals(compile, seed):
    def cost(x):
        return (x[0] - 17.3) ** 2 + (x[1] + 0.2) ** 2 + (x[2] - x[0] / 7) ** 2

    result = search(cost, [(-50, 50)] * 3, integrality=[1, 1, 0], seed=seed, compile=compile)
    assert result.success and not np.signbit(result.x[1])
    assert_allclose(result.x, [17, 0, 17 / 7], atol=1e-6)


def test_a_knapsack_of_bits_matches_enumeration():
    weights, values = np.random.default_rng(0).uniform(1, 10, (2, 12))

    def cost(x):
        return 100 * np.maximum(x @ weights - 25, 0) - x @ values

    every = (np.arange(2**12)[:, None] >> np.arange(12)) & 1
    result = search(cost, [(0, 1)] * 12, integrality=True, seed=1, agree=4)
    assert result.success and result.fun == pytest.approx(cost(every).min())


@both_ways
def test_a_log_scale_finds_a_tiny_value(compile):
    def cost(x):
        return (np.log10(x[0]) + 9) ** 2 + (x[1] - 2) ** 2

    result = search(cost, [(1e-12, 1e6, "log"), (0, 5)], seed=1, compile=compile)
    assert result.success and not result.on_bound.any()
    assert_allclose(result.x, [1e-9, 2], rtol=1e-5)


def test_a_log_scale_samples_each_decade_alike():
    spy = Spy(bowl)
    search(spy, [(1e-4, 1e4, "log")], population=80, max_evaluations=80, seed=1)
    assert_array_equal(np.histogram(np.log10(spy.points), np.arange(-4, 5))[0], 10)


@both_ways
def test_named_variables(compile):
    def cost(p):
        return (p["rate"] - 0.01) ** 2 + (p["count"] - 3.2) ** 2 + p["held"]

    bounds = {"rate": (1e-5, 1, "log"), "held": (2, 2), "count": (0, 9)}
    x0 = {"count": 5, "held": 2, "rate": 0.1}
    result = search(cost, bounds, integrality=["count"], x0=x0, seed=1, compile=compile)
    assert list(result.x) == list(bounds)
    assert result.x == pytest.approx({"rate": 0.01, "held": 2, "count": 3}, rel=1e-4)


@both_ways
@pytest.mark.parametrize("bounds", [[(0.3, 0.3), (-5, 5)], [(0.3, 0.3), (1, 1)]])
def test_fixed_variables(compile, bounds):
    result = search(bowl, bounds, seed=1, compile=compile)
    assert result.success and result.x[0] == 0.3 and not result.on_bound.any()
    assert result.x[1] == pytest.approx(1)


@pytest.mark.parametrize("polish", [True, False])
def test_variables_on_a_bound_are_named(polish):
    result = search(bowl, Bounds([2, -5, -5], [5, 5, 0.5]), polish=polish, seed=1)
    assert_array_equal(result.on_bound, [True, False, True])


@both_ways
@pytest.mark.parametrize("reach", [1e20, 1e308])
def test_huge_bounds_give_the_minimum_or_no_success(compile, reach):
    def cost(x):
        with np.errstate(over="ignore"):
            return bowl(x)

    result = search(cost, [(-reach, reach)] * 2, seed=1, compile=compile)
    assert np.isfinite(result.x).all() == np.isfinite(result.fun)
    assert result.success == (reach == 1e20) == (result.fun < 1e-10)


def test_the_largest_bounds_overflow_nothing():
    spy = Spy(lambda x: np.sum(np.abs(x / 4 - 1e307)))
    result = search(spy, [(-1.7e308, 1.7e308)] * 2, seed=1)
    assert np.isfinite(spy.points).all()
    assert_allclose(result.x, 4e307, rtol=1e-6)


ends = st.floats(-1e30, 1e30) | st.floats(-2, 2)
variables = st.tuples(ends, ends, st.sampled_from(["real", "integer", "log", "fixed"]))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(variables, min_size=1, max_size=6),
    st.sampled_from(["auto", "best2exp", "rand1bin"]),
    st.sampled_from(["float32", "float64"]),
)
def test_every_point_is_in_bounds_and_whole_where_asked(drawn, strategy, dtype):
    bounds, integer = [], np.array([kind == "integer" for *_, kind in drawn])
    for a, b, kind in drawn:
        low, high = sorted(np.float32([a, b]).tolist())
        forms = {"real": (low, high), "integer": (low - 1, high + 1), "fixed": (low, low)}
        bounds.append(forms.get(kind) or (abs(low) + 1e-9, 2 * abs(low) + abs(high) + 1e-8, "log"))
    spy = Spy(lambda x: float(np.sum(np.arcsinh(x.astype(float)) * (-1) ** np.arange(len(x)))))
    with np.errstate(all="raise", under="ignore"):
        search(spy, bounds, integrality=integer, strategy=strategy, dtype=dtype, max_evaluations=700, seed=1)
    points, (lower, upper) = spy.points.astype(float), np.array([row[:2] for row in bounds]).T
    assert ((lower <= points) & (points <= upper)).all()
    assert_array_equal(points[:, integer], np.round(points[:, integer]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_start_on_a_bound_is_accepted(dtype):
    spy = Spy(bowl)
    assert search(spy, [(0.1, 1)], x0=0.1, dtype=dtype, seed=1).success
    assert spy.seen[0] == np.array(0.1, dtype)


@both_ways
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_start_on_a_bound_is_the_first_point(compile, dtype):
    result = search(bowl, [(0.1, 1)], x0=0.1, dtype=dtype, max_evaluations=1, compile=compile)
    assert result.x == np.array(0.1, dtype)


@both_ways
@pytest.mark.parametrize(("slope", "end"), [(1, 1), (-1, 4)])
def test_an_integer_stays_inside_fractional_bounds(compile, slope, end):
    result = search(lambda x: slope * x[0], [(0.2, 4.8)], integrality=True, seed=1, compile=compile)
    assert result.success and result.x == [end]


def test_a_population_is_the_first_sample():
    spy, population = Spy(rastrigin), np.random.default_rng(0).uniform(-5, 5, (9, 2))
    assert search(spy, BOX, x0=population, seed=1).success
    assert_array_equal(spy.points[:9], population)


def test_a_start_at_the_minimum_still_converges():
    result = search(bowl, BOX, x0=[1, 1], seed=1)
    assert result.success and result.fun == 0 and result.nfev < 2000


@pytest.mark.parametrize(
    ("bounds", "options", "words"),
    [
        ([(0.2, 0.8)], {"integrality": [True]}, "holds no integer"),
        ([(0, 1)] * 2, {"integrality": [True] * 3}, "each of the 2 variables"),
        ([(0, 1)] * 3, {"integrality": [0, 2, 1]}, "True or False"),
        ({"a": (0, 1)}, {"integrality": ["b"]}, "same names"),
        ([(0, np.inf)], {}, "not finite"),
        ([(None, 1)], {}, "not finite"),
        ({"a": (0, 1), "b": (2, 1)}, {}, r"bounds\['b'\].* reversed"),
        ({"a": (0, 1, "log")}, {}, r"bounds\['a'\].* above 0"),
        ([(1, 2, "ln")], {}, 'only be "log"'),
        ({}, {}, "empty"),
        ({1: (0, 1)}, {}, "strings"),
        (BOX, {"x0": [0, 6]}, r"x0\[1\] = 6.0 is outside"),
        (BOX, {"x0": [0, np.nan]}, r"x0\[1\] = nan"),
        (BOX, {"x0": [0, 0, 0]}, r"shape \(3,\)"),
        (BOX, {"x0": [[0, 0], [0]]}, "differ in length"),
        (BOX, {"x0": ["a", "b"]}, "real numbers"),
        (BOX, {"x0": np.zeros((3, 2))}, "at least 4 members"),
        (BOX, {"x0": np.zeros((9, 2)), "population": 8}, "more than population"),
        ({"a": (0, 1)}, {"x0": {"b": 0}}, "same names"),
        (BOX, {"population": 10**12}, "too large"),
        (BOX, {"population": -3}, "population"),
        (BOX, {"strategy": "rand1bn"}, "strategy must be one of"),
        (BOX, {"agree": 0}, "agree"),
        (BOX, {"seed": -1}, "seed"),
        (BOX, {"target": np.nan}, "target"),
        (BOX, {"polish": "yes"}, "polish"),
    ],
)
def test_bad_arguments_are_named_before_any_evaluation(bounds, options, words):
    spy = Spy(bowl)
    with pytest.raises(ValueError, match=words):
        search(spy, bounds, **options)
    assert not spy.seen
