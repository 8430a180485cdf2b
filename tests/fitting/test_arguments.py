"""The forms that the arguments take, and the errors for bad ones."""

import functools
import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_equal

import thalweg
from tests.fitting.support import GUESS, X, line, noisy, peak
from thalweg.compiler import program
from thalweg.fitting import outcome
from thalweg.fitting.scales import scales_of

NAN, INF = np.nan, np.inf


class Reached(Exception):
    pass


@pytest.fixture
def posed(monkeypatch):
    """The problem that reaches the solver."""

    def stop(problem, *_, **__):
        raise Reached(problem)

    def pose(*args, function=thalweg.fit, **options):
        with pytest.raises(Reached) as caught:
            function(*args, **options)
        return caught.value.args[0]

    monkeypatch.setattr(outcome, "solve_fit", stop)
    return pose


class Spectrum:
    def __call__(self, x, a, b=2.5, kind="sharp"):
        return a * x + b


@pytest.mark.parametrize(
    ("model", "options", "starts"),
    [
        (line, {}, {"slope": NAN, "offset": NAN}),
        (line, {"p0": [None, 3]}, {"slope": NAN, "offset": 3}),
        (line, {"p0": {"offset": 3}, "bounds": {"slope": (1, 1)}}, {"slope": 1, "offset": 3}),
        (functools.partial(peak, width=1, level=0), {}, {"height": NAN, "centre": NAN}),
        (np.vectorize(line), {}, {"slope": NAN, "offset": NAN}),
        (Spectrum(), {}, {"a": NAN, "b": 2.5}),
        (Spectrum(), {"p0": [1]}, {"a": 1}),
        (lambda x, *c: x, {"p0": np.ones(2)}, {"c[0]": 1, "c[1]": 1}),
        (lambda x, a, *c: x, {"bounds": [(0, 1)] * 3}, {"a": NAN, "c[0]": NAN, "c[1]": NAN}),
        (lambda x, *c: x, {"p0": {"u": 1, "v": 2}, "bounds": {"v": (0, 5)}}, {"u": 1, "v": 2}),
    ],
)
def test_names_and_starts(posed, model, options, starts):
    problem = posed(model, X, noisy(), **options)
    assert problem.names == tuple(starts)
    assert_equal(problem.starts, [list(starts.values())])


@pytest.mark.parametrize(
    "bounds",
    [(0, None), [(0, INF)], [(0, None)] * 2, np.array([[0, INF]] * 2), scipy.optimize.Bounds(0, INF)],
)
def test_forms_of_bounds(posed, bounds):
    problem = posed(line, X, noisy(), [1, 1], bounds=bounds)
    assert_equal([problem.lower, problem.upper], [[[0, 0]], [[INF, INF]]])


def test_starts_for_each_problem(posed):
    table = np.arange(6.0).reshape(3, 2)
    for p0 in (
        table,
        table.tolist(),
        list(table),
        list(table.T),
        {"slope": table[:, 0], "offset": [1, 3, 5]},
    ):
        assert_equal(posed(line, X, noisy(3), p0).starts, table)
        if not isinstance(p0, dict):
            assert_equal(posed(lambda x, *p: line(x, *p), X, noisy(3), p0).starts, table)


def test_scales_come_from_the_data(posed):
    problem = posed(
        lambda x, a: a * x[0], (np.array([1.0, 3, 5, 9]), "text"), [4, NAN, 2, 0], nan_policy="omit"
    )
    assert scales_of(problem).ranges == ((1, 9),) and {8, 1 / 8, 4} <= {*scales_of(problem).sizes}


def changed(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": noisy()[:49]}, r"shape \(50,\), but y has the shape \(49,\)"),
        ({"y": noisy(3).T}, "axes of a batch come first"),
        ({"y": changed(noisy(), 7, NAN)}, r'y\[7\] is nan. To leave .* nan_policy="omit"'),
        ({"y": changed(noisy(2, 3), (1, 2, 4), INF), "nan_policy": "omit"}, r"y\[1, 2, 4\] is inf"),
        ({"y": X * NAN, "nan_policy": "omit"}, "No point is left"),
        ({"y": noisy()[:, None]}, "Drop the axes of length 1"),
        ({"model": lambda x, p: x}, r"model\(x, \*p\)"),
        ({"y": []}, "y is empty"),
        ({"y": ["a"] * 50}, "y must be an array of numbers"),
        ({"x": changed(X, 2, NAN)}, r"x\[2\] is nan"),
        ({"sigma": changed(np.ones(50), 9, 0)}, r"positive, but sigma\[9\] is 0"),
        ({"sigma": -1}, "sigma must be positive"),
        ({"sigma": np.ones(49)}, r"sigma has the shape \(49,\)"),
        ({"sigma": np.ones((50, 50))}, "positive definite"),
        ({"loss": "poisson", "y": -X}, "must be counts"),
        ({"loss": "poisson", "sigma": 1}, "takes no sigma"),
        ({"loss": "l2"}, "loss must be one of"),
        ({"loss": "huber", "f_scale": 0}, "f_scale must be positive"),
        ({"method": "lm"}, "method must be one of"),
        ({"nan_policy": "skip"}, "nan_policy must be one of"),
        ({"p0": {"hieght": 1}}, "Did you mean 'height'"),
        ({"p0": [1, 2]}, "p0 has 2 entries, but there are 4"),
        ({"p0": [1, NAN, 1, 1]}, r"p0\['centre'\] = nan is not finite"),
        ({"p0": ["a", 1, 1, 1]}, r"p0\['height'\] must be real"),
        ({"p0": {"level": np.ones(3)}}, "must be one number"),
        ({"bounds": [(0, 9)] * 4}, r"p0\['height'\] = 25.0 is outside its bounds, \(0.0, 9.0\)"),
        ({"bounds": {"width": (2, 1)}}, r"bounds\['width'\] = 2.0 to 1.0 holds no number"),
        ({"bounds": {"width": 2}}, "Equal ends fix"),
        ({"bounds": {"width": (0, 9, "log")}}, "log scale"),
        ({"bounds": ([0] * 4, [99] * 4)}, "SciPy's"),
        ({"model": line, "p0": None, "bounds": ([0, 0], [5, 9])}, "SciPy's"),
        ({"model": lambda x, *p: x, "p0": None}, "how many parameters"),
        ({"model": lambda x: x}, "no parameter to fit"),
        ({"model": 3}, "model must be a function"),
    ],
)
def test_bad_input_is_named_before_any_solving(posed, options, message):
    with pytest.raises(ValueError, match=message):
        thalweg.fit(**{"model": peak, "x": X, "y": noisy(), "p0": GUESS, **options})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, a: None, "return statement"),
        (lambda x, a: a * x[:, None], r"shape \(50, 1\)"),
        (lambda x, a: a * x * 1j, "y is real"),
    ],
)
def test_what_the_model_returns_is_checked(model, message):
    with pytest.raises(ValueError, match=message):
        thalweg.fit(model, X, noisy(), [1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [True, False])
def test_a_search_passes_over_points_where_the_function_has_no_value(compile):
    def model(x, a, b):
        return math.sqrt(a - 2) * np.exp(b * x)

    fit = thalweg.fit(model, X, 3 * np.exp(X / 4), seed=0, compile=compile)
    assert fit.success and fit.params == pytest.approx({"a": 11, "b": 0.25})
    rate = thalweg.maximum_likelihood(lambda p: p[0] - 3 * math.log(p[0]), [None], seed=0, compile=compile)
    assert rate.success and rate.x == pytest.approx([3]) and rate.intervals(0.9999)["p[0]"][0] > 0


def test_an_error_at_every_point_is_the_models_own():
    with pytest.raises(ValueError, match="could not be broadcast"):
        thalweg.fit(lambda x, a: a * x + x[1:], X, noisy())


def test_a_model_that_writes_to_x_is_refused():
    def model(x, slope, shift):
        x -= shift
        return slope * x

    with pytest.raises(ValueError, match="changed x in place"):
        thalweg.fit(model, x := X.copy(), noisy(), [1, 1], method="local")
    assert_equal(x, X)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "poisson"}, {"loss": "huber"}, {"nan_policy": "omit"}, {"sigma": 1}]
)
def test_new_data_are_not_compiled_again(monkeypatch, options):
    def run(seed):
        y = abs(noisy(seed=seed))
        given = {"sigma": seed + 0.5} if "sigma" in options else options
        y[seed] = NAN if "nan_policy" in options else 0
        return thalweg.fit(peak, X + seed / 100, y, GUESS, method="local", compile=True, **given), y

    run(1)
    monkeypatch.setattr(program, "trace", None)
    fit, y = run(2)
    assert_allclose(
        fit.x, thalweg.fit(peak, X + 0.02, y, fit.x, method="local", compile=False, **options).x, 1e-5
    )


def test_lmfits_parameters_keep_their_bounds():
    lmfit = pytest.importorskip("lmfit")
    given = lmfit.create_params(a={"value": 2, "vary": False}, k={"value": 1, "min": 0.8})
    assert thalweg.least_squares(lambda p: [p["a"], p["k"]], given).params == {"a": 2, "k": 0.8}
    given.add("twice", expr="2 * k")
    with pytest.raises(ValueError, match="has an expr"):
        thalweg.least_squares(lambda p: [p["a"], p["k"]], given)


def test_habits_from_elsewhere_are_told_what_to_write():
    with pytest.raises(ValueError, match=r"rows of different lengths, from 2 to 3.*np\.concatenate"):
        thalweg.fit(lambda x, a: a, [[1, 2], [1, 2, 3]], [[1, 2], [1, 2, 3]])
    for model in (lambda x, a: a * math.exp(x), lambda x, a: a if x < 2 else 0):
        with pytest.raises((TypeError, ValueError), match=r"np\.vectorize\(model\)"):
            thalweg.fit(model, [1, 2, 3], [1, 2, 3])
    fit = thalweg.fit(lambda x, a: a * x, [1, 2, 3], [1, 2, 4], method="local")
    with pytest.raises(TypeError, match=r"fit\.x and fit\.covariance"):
        _, _ = fit
    assert "x" in fit and dict(fit)["fun"] == fit.fun
