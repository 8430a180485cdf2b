"""Errors where the cost has kinks, jumps or an edge, against formulas. The draws scatter by about 4%."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import thalweg
from benchmarks.coverage import step
from tests.fitting.support import GUESS, X, errors, noisy, peak

STEP = step(X, 1, 2, 0) + np.random.default_rng(0).normal(0, 0.05, (2, len(X)))
GAP = X[1] - X[0]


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


@pytest.mark.slow
def test_the_draws_keep_to_a_curved_equality():
    fit = plain_step(STEP[0], constraints={"type": "eq", "fun": lambda p: p[0] * p[1] - 2})
    assert_allclose(errors(fit)[:2], 0.01 * np.array([1, 2]) / 5**0.5, rtol=0.3)
