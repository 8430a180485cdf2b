"""The solver behind fit, against NIST's certified values and SciPy's minimum next to the truth."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import thalweg
from benchmarks import fits, hard_fits, nist
from benchmarks.corpus.fits import CASES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.optimize.OptimizeWarning")
needs_nist = pytest.mark.skipif(not nist.FOLDER.exists(), reason="NIST's data is absent")
RNG = np.random.default_rng(3)
X = np.linspace(0, 10, 60)


def peak(x, area, centre, width):
    return area / width * np.exp(-0.5 * ((x - centre) / width) ** 2)


Y = peak(X, 3, 6.2, 0.7) + RNG.normal(0, 0.05, X.size)
HARD = ("Bennett5", "MGH10", "Hahn1", "Thurber")
NIST = [pytest.param(name, marks=() if name in HARD else pytest.mark.slow) for name in nist.MODELS]


def right_and_false(cases, seeds, bounded=False):
    outcomes = [
        (fits.is_right(case, least, fit.fun), fit.success)
        for case, least in cases
        for fit in (fits.blind_fit(case, seed, bounded) for seed in seeds)
    ]
    right, claimed = np.transpose(outcomes)
    return right.mean(), np.mean(claimed & ~right)


@needs_nist
@pytest.mark.parametrize("name", NIST)
def test_certified_values_and_errors(name):
    (case, least), problem = fits.nist_case(name), nist.load(name)
    for start in problem.starts:
        fit = thalweg.fit(case.model, case.x, case.y, start, method="local")
        assert fit.success and fits.is_right(case, least, fit.fun)
        if name != "Lanczos1":  # Its residuals are all rounding.
            assert_allclose([*fit.stderr.values()], problem.certified_errors, rtol=1e-4)
            assert (abs(fit.x - problem.certified) < 1e-3 * problem.certified_errors).all()


@pytest.mark.slow
@needs_nist
@pytest.mark.parametrize("units", [(1, 1), *fits.UNITS])
def test_nist_from_nothing(units):
    right, false = right_and_false([fits.nist_case(name, *units) for name in nist.MODELS], range(3))
    assert right >= 0.95 and false <= 0.03


@pytest.mark.parametrize(
    "cases", [CASES[4:7], pytest.param(CASES + hard_fits.draw(7), marks=pytest.mark.slow)]
)
def test_applied_fits_from_bounds(cases):
    right, false = right_and_false([fits.with_least(case) for case in cases], range(8), bounded=True)
    assert right >= 0.95 and false <= 0.03


@pytest.mark.parametrize("compile", [True, False])
def test_a_width_comes_out_positive_with_its_area(compile):
    expected, _ = optimize.curve_fit(peak, X, Y, [3, 6, 1])
    for seed in range(12 if compile else 2):
        fit = thalweg.fit(peak, X, Y, seed=seed, compile=compile)
        assert fit.success
        assert_allclose(fit.x, expected, rtol=1e-5)


def test_the_guess_chooses_among_equal_minima():
    def two(x, a, c, b, d):
        return peak(x, a, c, 0.7) + peak(x, b, d, 0.7)

    y = Y + peak(X, 2, 2, 0.7)
    for seed in range(10):
        assert thalweg.fit(two, X, y, [1, 6, 1, 2], seed=seed).params["c"] == pytest.approx(6.2, abs=0.05)
        assert thalweg.fit(two, X, y, [1, 2, 1, 6], seed=seed).params["c"] == pytest.approx(2, abs=0.05)


def test_a_guess_that_no_restart_matches_is_a_success():
    x = np.sort(RNG.uniform(0, 1, 200))
    y = np.sin(7.1234e5 * x) + RNG.normal(0, 0.1, x.size)
    fit = thalweg.fit(lambda x, a, w: a * np.sin(w * x), x, y, [1, 7.1234e5 + 0.5], seed=0)
    assert fit.success and fit.params["w"] == pytest.approx(7.1234e5, abs=0.1)


def test_a_local_fit_leaves_a_plateau():
    fit = thalweg.fit(lambda t, a, k: a * np.exp(-k * t), X, 2 * np.exp(-0.7 * X), [1, 1e6], method="local")
    assert fit.success
    assert_allclose(fit.x, [2, 0.7], rtol=1e-6)


@pytest.mark.parametrize("method", ["local", "auto"])
def test_an_answer_on_a_bound(method):
    bounds = [(0, 2.5), (0, 10), (0.9, 5)]
    expected, _ = optimize.curve_fit(
        peak, X, Y, [1, 6, 1], bounds=np.transpose(bounds), ftol=1e-14, xtol=1e-14
    )
    fit = thalweg.fit(peak, X, Y, [1, 6, 1], bounds=bounds, method=method, seed=0)
    assert fit.success and fit.x[0] == 2.5 and fit.x[2] == 0.9
    assert_allclose(fit.x, expected, rtol=1e-6)


def test_an_ill_conditioned_line_has_the_errors_of_a_centred_one():
    years = np.linspace(1990, 2020, 50)
    y = RNG.normal(0, 1, years.size)
    fit = thalweg.fit(lambda t, *p: np.polyval(p, t), years, y, [0, 0, 0, 0], method="local")
    centred, covariance = np.polyfit(years - 2005, y, 3, cov=True)
    assert_allclose([fit.x[0], fit.stderr[fit.names[0]]], [centred[0], covariance[0, 0] ** 0.5], rtol=1e-5)


@pytest.mark.parametrize("limit", [5, 15, 310])
def test_the_limit_covers_every_stage(limit):
    calls = []

    def counted(x, area, centre, width):
        calls.append(1)
        return peak(x, area, centre, width)

    fit = thalweg.fit(counted, X[::6], Y[::6], max_evaluations=limit, compile=False, seed=0)
    assert fit.nfev <= limit and len(calls) <= limit + 3 and not fit.success


def test_a_search_polishes_a_sum_of_squares_as_such():
    def cost(p):
        return np.sqrt(np.mean((peak(X, *p) - Y) ** 2))

    def disguised(p):
        return np.sqrt(np.mean(np.abs(peak(X, *p) - Y) ** 2.0000001))

    plain, other = (
        [thalweg.search(f, [(0, 10), (0, 10), (0.1, 5)], seed=seed) for seed in range(10)]
        for f in (cost, disguised)
    )
    assert_allclose([result.fun for result in plain], [result.fun for result in other], rtol=1e-6)
    assert sum(result.nfev for result in plain) < sum(result.nfev for result in other)


WAVELENGTHS = np.linspace(500, 600, 120)
DOUBLET = [90, 530, 50, 555, 6, 2]


def doublet(x, a, c, b, d, width, level):
    return a * np.exp(-(((x - c) / width) ** 2)) + b * np.exp(-(((x - d) / width) ** 2)) + level


COUNTS = RNG.poisson(doublet(WAVELENGTHS, *DOUBLET))
MIXED = np.r_[RNG.normal(120, 4, 100), RNG.normal(150, 8, 50)]
APART = optimize.LinearConstraint([[0, -1, 0, 1, 0, 0]], 10, np.inf)


def mixture(p):
    def normal(mean, deviation):
        return np.exp(-0.5 * ((MIXED - mean) / deviation) ** 2) / deviation

    return -np.log(p[0] * normal(*p[1:3]) + (1 - p[0]) * normal(*p[3:]))


@pytest.mark.parametrize(
    ("solve", "truth"),
    [
        (partial(thalweg.fit, doublet, WAVELENGTHS, COUNTS, loss="poisson"), DOUBLET),
        (partial(thalweg.fit, doublet, WAVELENGTHS, COUNTS, constraints=APART), DOUBLET),
        (partial(thalweg.least_squares, lambda p: doublet(WAVELENGTHS, *p) - COUNTS), DOUBLET),
        (
            partial(thalweg.maximum_likelihood, mixture, bounds=[(0, 1), *[None, (0.5, None)] * 2]),
            [0.7, 120, 4, 150, 8],
        ),
    ],
    ids=["counts", "constraints", "residuals", "likelihood"],
)
def test_every_kind_of_fit_takes_its_scales_from_the_data(solve, truth):
    least = solve(truth, method="local").fun
    found = [solve([None] * len(truth), seed=seed) for seed in range(6)]
    assert sum(fit.success and fit.fun < least + 1e-3 for fit in found) >= 5
