"""Errors where the cost has kinks, jumps or an edge, against formulas. The draws scatter by about 4%."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import thalweg
from benchmarks.coverage import DAYS, laplace_line, step, upper_quartile
from tests.fitting.support import GUESS, X, errors, noisy, peak

STEP = step(X, 1, 2, 0) + np.random.default_rng(0).normal(0, 0.05, (2, len(X)))
GAP = X[1] - X[0]
LINE_ERRORS = np.sqrt(np.diag(np.linalg.inv(np.array([DAYS**0, DAYS]) @ np.transpose([DAYS**0, DAYS]))))


def plain_step(y, **options):
    options = {"sigma": 0.05, "absolute_sigma": True, "method": "local"} | options
    return thalweg.fit(step, X, y, [1, 2, 0], **options)


@pytest.mark.parametrize("compile", ["auto", False])
def test_a_plain_change_point_is_anywhere_in_its_gap(compile):
    fit = plain_step(STEP[0], compile=compile)
    assert fit.undetermined == () and "jumps" in fit.message
    assert_allclose(errors(fit), [0.01, 0.01, np.hypot(GAP / 12**0.5, fit.x[2])], rtol=0.15)
    assert_allclose(fit.predict([-3, 3]).stderr, 0.01, rtol=0.15)


def test_the_draws_keep_within_the_limit_of_calls():
    fit = plain_step(STEP[0], max_evaluations=2000)
    assert fit.nfev <= 2000 and np.isnan(errors(fit)).all() and "than the limits leave" in fit.message


def test_a_batch_draws_when_its_errors_are_wanted(tmp_path):
    saved, pickled, changed = (plain_step(data := STEP.copy()) for _ in range(3))
    saved.save(tmp_path / "fit.json")
    expected = errors(plain_step(STEP[1]))
    for fit in (thalweg.Fit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(pickled))):
        assert_allclose(errors(fit)[1], expected, rtol=0.2)
        assert not fit.undetermined.any() and "jumps" in fit.message[1]
    low, high = saved.intervals()["change"]
    assert_allclose(high - low, 0.95 * GAP, rtol=0.05)
    data += 1
    with pytest.raises(ValueError, match="has changed since"):
        changed.stderr  # noqa: B018


def test_a_rounded_table_has_the_errors_of_the_curve_beneath():
    grid = np.linspace(-9, 9, 20001)
    table, y = np.exp(-(grid**2) / 2).round(2), np.random.default_rng(0).normal(peak(X, 2, 0, 1, 0), 0.2)
    fit = thalweg.fit(lambda x, a, b: a * np.interp(x - b, grid, table), X, y, [2, 0], seed=0)
    smooth = thalweg.fit(lambda x, a, b: peak(x, a, b, 1, 0), X, y, [2, 0], method="local")
    assert_allclose(errors(fit), errors(smooth), rtol=0.4)


def test_a_smooth_model_is_not_sampled_however_far_from_linear():
    y = np.random.default_rng(0).normal(peak(X, 2, 0.5, 1.2, 0), 1, (8, len(X)))
    for fit in (thalweg.fit(peak, X, row, GUESS, method="local", compile=False) for row in y):
        assert "near the answer" not in fit.message


def test_a_model_in_float32_has_the_band_of_one_in_float64():
    def model(x, *p):
        return (peak(x, *p) + 1e4).astype(np.float32)

    fit, exact = (
        thalweg.fit(model, X, noisy() + 1e4, GUESS, compile=False, seed=0),
        thalweg.fit(peak, X, noisy(), GUESS, seed=0),
    )
    assert_allclose(fit.predict(X).stderr, exact.predict(X).stderr, rtol=0.05)


def test_the_edge_of_the_support_is_a_maximum_with_errors():
    """The least wait exceeds the delay by an exponential, whose mean square is twice its squared mean."""
    waits = 2 + np.random.default_rng(0).exponential(3, 100)
    fit = thalweg.maximum_likelihood(lambda p: -stats.expon.logpdf(waits, p[0], p[1]), [0, 9], seed=1)
    assert fit.success and "an edge" in fit.message
    assert_allclose(fit.x, [waits.min(), waits.mean() - waits.min()], rtol=1e-4)
    assert_allclose(errors(fit), fit.x[1] * np.array([2**0.5 / 100, 0.1]), rtol=0.2)
    assert_allclose(fit.x[0] - fit.intervals()["p[0]"], [3 * fit.x[1] / 100, 0], rtol=0.2, atol=1e-3)


@pytest.mark.slow
def test_regressions_with_kinks_have_the_errors_of_large_samples():
    """One fit's errors scatter by a quarter, so the mean of eight by 9%."""
    rng, design = np.random.default_rng(0), {"seed": 0, "progress": False}
    data = rng.laplace(3 + 0.1 * DAYS, 2, (8, len(DAYS)))
    fit = thalweg.maximum_likelihood(laplace_line, [0, 0, 1], batch=(data,), **design)
    assert_allclose(errors(fit)[:, :2].mean(axis=0), 2 * LINE_ERRORS, rtol=0.3)
    fit = thalweg.maximum_likelihood(
        upper_quartile, [0, 0], batch=(1e-6 * rng.normal(size=data.shape),), **design
    )
    expected = 1e-6 * LINE_ERRORS * (0.75 * 0.25) ** 0.5 / stats.norm.pdf(stats.norm.ppf(0.75))
    assert_allclose(errors(fit).mean(axis=0), expected, rtol=0.3)


@pytest.mark.slow
def test_the_draws_keep_to_a_curved_equality():
    fit = plain_step(STEP[0], constraints={"type": "eq", "fun": lambda p: p[0] * p[1] - 2})
    assert_allclose(errors(fit)[:2], 0.01 * np.array([1, 2]) / 5**0.5, rtol=0.3)


def test_the_check_of_the_errors_is_not_caught_in_a_loop_that_the_fit_never_met():
    def model(x, ratio):
        total, term = 0.0, 1.0
        while abs(term) > 1e-15:  # It never ends for a ratio above 1, a few errors from the answer.
            total, term = total + term, term * ratio
        return 0 * x + 1 - 1 / total

    options = {"sigma": 0.3, "absolute_sigma": True, "method": "local", "compile": False}
    fit = thalweg.fit(model, X, 0 * X + 0.6, [0.5], **options)
    assert_allclose(errors(fit), 0.3 / len(X) ** 0.5, rtol=1e-3)
