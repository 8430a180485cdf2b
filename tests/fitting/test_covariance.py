"""Parameters and their errors, against SciPy and against formulas."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import stats

import thalweg
from tests.fitting.support import GUESS, TRUTH, X, errors, line, noisy, peak, peak_jacobian
from thalweg.fitting.inputs.losses import deviance_residuals

SIGMA = np.linspace(0.5, 2, 50)
MATRIX = np.outer(SIGMA, SIGMA) * 0.6 ** abs(np.subtract.outer(range(50), range(50)))
TIGHT = {"xtol": 1e-14, "ftol": 1e-14}


def local(*args, **options):
    return thalweg.fit(*args, method="local", **options)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("sigma", [None, 2.0, SIGMA, MATRIX], ids=["none", "number", "vector", "matrix"])
def test_agrees_with_curve_fit(sigma, absolute):
    options = {"sigma": sigma, "absolute_sigma": absolute}
    fit = local(peak, X, noisy(), GUESS, **options)
    if np.isscalar(sigma):  # SciPy can't take one number together with jac.
        options["sigma"] = np.full(50, sigma)
    x, covariance = scipy.optimize.curve_fit(peak, X, noisy(), GUESS, jac=peak_jacobian, **options, **TIGHT)
    assert fit.success and fit.compiled and fit.dof == 46
    assert_allclose(fit.x, x, rtol=1e-6)
    assert_allclose(fit.covariance, covariance, rtol=1e-5, atol=1e-8)
    assert_allclose(fit.correlation * np.outer(errors(fit), errors(fit)), covariance, rtol=1e-5, atol=1e-8)
    assert fit.chi2 == pytest.approx(np.sum(fit.residuals**2))


def test_a_fixed_parameter_has_no_error_and_costs_no_freedom():
    fit = local(peak, X, noisy(), {"height": 25, "centre": 0, "width": 1}, bounds={"level": (2, 2)})
    x, covariance = scipy.optimize.curve_fit(lambda x, *p: peak(x, *p, 2), X, noisy(), GUESS[:3])
    assert_allclose(fit.x, [*x, 2], rtol=1e-5)
    assert_allclose(fit.covariance, np.pad(covariance, (0, 1)), rtol=1e-4, atol=1e-7)
    assert fit.dof == 47 and fit.intervals()["level"] == (2, 2) and not fit.on_bound.any()


@pytest.mark.parametrize("sigma", [SIGMA, MATRIX], ids=["vector", "matrix"])
def test_omitting_equals_deleting(sigma):
    x, y = X.copy(), noisy()
    x[3] = y[20] = np.nan
    kept = np.isfinite(x + y)
    fit = local(peak, x, y, GUESS, sigma=sigma, nan_policy="omit")
    short = local(peak, x[kept], y[kept], GUESS, sigma=sigma[np.ix_(*[kept] * sigma.ndim)])
    assert fit.dof == short.dof == 44 and np.isnan(x[3])
    assert_allclose(fit.covariance, short.covariance, rtol=1e-5, atol=1e-9)
    assert_allclose(fit.residuals[kept], short.residuals, atol=1e-5)
    assert np.isnan(fit.residuals[~kept]).all()


def test_an_infinite_sigma_leaves_its_point_out():
    fit = local(peak, X, noisy(), GUESS, sigma=np.where(X < 4, SIGMA, np.inf))
    short = local(peak, X[X < 4], noisy()[X < 4], GUESS, sigma=SIGMA[X < 4])
    assert fit.dof == short.dof == 41
    assert_allclose(fit.covariance, short.covariance, rtol=1e-5, atol=1e-9)


def test_only_the_columns_that_the_model_reads_need_be_whole():
    table = pd.DataFrame({"t": X, "u": X**2, "note": np.nan, "label": "a"})
    y = 2 * X - X**2 + noisy() / 30

    def model(table, a, b):
        return a * table["t"] + b * table.u

    assert_allclose(local(model, table, y).x, np.linalg.lstsq(np.c_[X, X**2], y)[0], rtol=1e-6)
    table.loc[0, "u"] = np.nan
    with pytest.raises(ValueError, match=r"x\['u'\]\[0\] is nan"):
        local(model, table, y)
    expected = np.linalg.lstsq(np.c_[X, X**2][1:], y[1:])[0]
    assert_allclose(local(model, table, y, nan_policy="omit").x, expected, rtol=1e-6)


def test_a_surface_over_a_tuple_is_one_problem():
    u, v = np.meshgrid(np.arange(6), np.arange(5.0))
    z = 2 * u - v + noisy()[:30].reshape(5, 6) / 30
    fit = local(lambda uv, a, b: a * uv[0] + b * uv[1], (u, v), z)
    assert_allclose(fit.x, np.linalg.lstsq(np.c_[u.ravel(), v.ravel()], z.ravel())[0], rtol=1e-6)
    assert fit.residuals.shape == (5, 6) and fit.dof == 28


def test_complex_data_count_twice():
    def impedance(w, r, tau):
        return r / (1 + 1j * w * tau)

    def stacked(w, *p):
        return impedance(w, *p).view(float)

    w = np.geomspace(0.1, 10, 25)
    y = impedance(w, 5, 0.8) + np.random.default_rng(0).normal(0, 0.05, 50).view(complex)
    fit = local(impedance, w, y, [4, 1])
    assert fit.dof == 48 and fit.compiled
    assert_allclose(fit.covariance, scipy.optimize.curve_fit(stacked, w, y.view(float), [4, 1])[1], rtol=1e-4)
    assert_allclose(fit.residuals, y - fit.predict(w).value)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses_are_scipys(loss):
    y = noisy()
    y[[5, 30]] += 40
    fit = local(peak, X, y, TRUTH, loss=loss, f_scale=2)
    theirs = scipy.optimize.least_squares(lambda p: peak(X, *p) - y, TRUTH, loss=loss, f_scale=2, **TIGHT)
    assert_allclose(fit.x, theirs.x, rtol=1e-5)
    assert fit.fun == pytest.approx(2 * theirs.cost) and fit.chi2 is None
    # Outliers that were set aside leave the errors near those of the clean data.
    assert_allclose(errors(fit), errors(local(peak, X, noisy(), TRUTH)), rtol=0.35)
    assert_allclose(np.diff(list(fit.intervals(0.6827).values())).ravel() / 2, errors(fit), rtol=0.25)


def test_an_f_scale_far_below_the_noise_gives_the_errors_of_a_median():
    y = np.random.default_rng(0).normal(0, 1000, 2000)
    fit = local(lambda x, level: level, np.arange(2000), y, [0], loss="soft_l1")
    assert fit.stderr["level"] == pytest.approx(1000 * np.sqrt(np.pi / 2 / 2000), rel=0.2)


def test_a_given_jacobian_passes_through_the_loss():
    y = noisy()
    options = {"loss": "cauchy", "method": "local", "compile": False}
    given = thalweg.least_squares(
        lambda p: peak(X, *p) - y, TRUTH, jac=lambda p: peak_jacobian(X, *p), **options
    )
    problem = given._form.problem
    slopes = scipy.optimize.approx_fprime(np.array(GUESS), problem.residuals)
    assert_allclose(problem.jac(np.array(GUESS)), slopes, atol=1e-4)
    assert_allclose(errors(given), errors(local(peak, X, y, TRUTH, loss="cauchy")), rtol=1e-4)


def test_deviance_residuals_are_exact_and_smooth():
    counts = np.array([0, 0, 1, 7, 7, 7, 7, 7, 7, 1e6])
    mean = np.array([0, 3, 1e-20, 7, 7 + 1e-9, 7.1, 7.2, 6.9, 70, 1e6 + 1])
    wide = np.longdouble
    excess = np.where(counts > 0, wide(mean) / np.maximum(counts, 1), 1)
    squares = np.where(counts > 0, 2 * counts * (excess - 1 - np.log(excess)), 2 * mean)
    assert_allclose(deviance_residuals(counts, mean), np.sign(counts - mean) * squares**0.5, 1e-10, 1e-9)
    cost = thalweg.compile(lambda mean: np.sum(deviance_residuals(counts[3:], mean)), counts[3:])
    assert_allclose(cost.value_and_grad(counts[3:])[1], -(counts[3:] ** -0.5))


def test_counts_have_the_inverse_of_fishers_information():
    counts = np.random.default_rng(0).poisson(peak(X, 8, 0.5, 1.2, 0.4))
    fit = local(peak, X, counts, [7, 0, 1, 1], loss="poisson")
    mean, jacobian = peak(X, *fit.x), peak_jacobian(X, *fit.x)
    assert (counts == 0).sum() > 10
    assert_allclose(jacobian.T @ (counts / mean - 1), 0, atol=1e-4)
    assert_allclose(fit.covariance, np.linalg.inv(jacobian.T / mean @ jacobian), rtol=1e-5, atol=1e-9)
    saturated = stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, mean)
    assert fit.chi2 == pytest.approx(2 * saturated.sum())


def test_a_normal_sample_has_the_textbook_errors():
    sample = np.random.default_rng(0).normal(3, 2, 80)
    fit = thalweg.maximum_likelihood(
        lambda p: -stats.norm.logpdf(sample, p["mean"], p["sd"]),
        {"mean": 1, "sd": 1},
        bounds={"sd": (1e-3, None)},
        method="local",
    )
    assert fit.params == pytest.approx({"mean": sample.mean(), "sd": sample.std()})
    assert_allclose(errors(fit), sample.std() / np.sqrt([80, 160]), rtol=1e-4)
    assert fit.aic == pytest.approx(2 * fit.fun + 4)
    assert fit.dof is fit.bic is fit.chi2 is fit.residuals is None


def test_parameters_that_the_data_cannot_separate_get_no_error_bar():
    y = line(X, 2, 1) + noisy() / 30
    fit = local(lambda x, a, b, offset: a * b * x + offset, X, y, [1, 1, 0])
    assert fit.undetermined == ("a", "b") and "do not determine a, b" in fit.message
    assert fit.stderr["a"] == fit.stderr["b"] == fit.derived(lambda p: p["a"] + 1).stderr == np.inf
    assert fit.stderr["offset"] == pytest.approx(local(line, X, y).stderr["offset"], rel=0.02)
    assert fit.intervals()["a"] == (-np.inf, np.inf)


@pytest.mark.parametrize("points", [1, 2])
def test_too_few_points_give_no_error_bar(points):
    fit = local(line, X[:points], [1.0, 2.0][:points])
    assert "too few points" in fit.message and np.isinf(errors(fit)).all()
    assert "inf" in str(fit)


def test_a_fit_that_did_not_converge_has_no_errors():
    fit = local(peak, X, noisy(), GUESS, max_evaluations=2)
    assert not fit.success and not np.isfinite(errors(fit)).any()


def test_an_equality_removes_a_parameter():
    def mixture(x, total, a, b):
        return total * (a * np.exp(-(x**2)) + b * np.cos(x))

    y = mixture(X, 40, 0.3, 0.7) + noisy() - peak(X, *TRUTH)
    whole = [
        scipy.optimize.NonlinearConstraint(lambda p: p["a"] + p["b"], 1, 1)
    ] * 2  # A repeat adds nothing.
    fit = thalweg.fit(mixture, X, y, bounds=[(1, 99), (0, 1), (0, 1)], constraints=whole, seed=0)
    tied = local(lambda x, total, a: mixture(x, total, a, 1 - a), X, y, [30, 0.5])
    assert fit.dof == 48 and fit.undetermined == ()
    assert_allclose(errors(fit), errors(tied)[[0, 1, 1]], rtol=1e-4)


def test_shares_that_sum_to_one_have_multinomial_errors():
    counts = np.array([20, 30, 50])
    whole = scipy.optimize.LinearConstraint(np.ones(3), 1, 1)
    fit = thalweg.maximum_likelihood(
        lambda p: -counts @ np.log(p), bounds=[(0.01, 1)] * 3, constraints=[whole], seed=0
    )
    shares = counts / 100
    assert_allclose(fit.covariance, (np.diag(shares) - np.outer(shares, shares)) / 100, rtol=1e-3)


@pytest.mark.parametrize("loss", ["soft_l1", "arctan"])
def test_a_robust_loss_with_known_noise_has_the_errors_that_its_residuals_give(loss):
    y, options = np.random.default_rng(0).normal(0, 3, 20_000), {"loss": loss, "sigma": 3, "f_scale": 0.7}
    known, estimated = (
        local(lambda x, a: a, y, y, [0], absolute_sigma=flag, **options) for flag in (True, False)
    )
    assert_allclose(errors(known), errors(estimated), rtol=0.1)
    assert_allclose(np.diff(known.intervals(0.6827)["a"]) / 2, errors(known), rtol=0.06)


def test_a_line_through_timestamps_has_the_band_of_one_through_small_numbers():
    y = line(X, 2, 1) + noisy() / 30
    far, near = (local(line, x, y, [2, -2 * x.mean()]).predict(x).stderr for x in (1.7e9 + 30 * X, X))
    assert_allclose(far, near, rtol=0.005)


def test_imaginary_zeros_are_no_points_for_a_real_model():
    y = line(X, 2, 1) + noisy() / 30
    assert_allclose(errors(local(line, X, np.fft.ifft(np.fft.fft(y)))), errors(local(line, X, y)))
