"""A batch gives what its problems give one at a time."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import thalweg
from tests.fitting.support import GUESS, TRUTH, X, errors, line, noisy, peak
from thalweg.fitting.formulation import of_model


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "poisson"])
def test_a_cube_comes_back_as_maps(loss):
    rng = np.random.default_rng(0)
    cube = rng.poisson(peak(X, *TRUTH), (2, 2, 50)).astype(np.float32)
    cube[0, 1] = cube[1, 0, 10:14] = np.nan
    sigma = np.sqrt(cube + 1) if loss != "poisson" else None
    options = {"loss": loss, "nan_policy": "omit", "method": "local"}
    fit = thalweg.fit(peak, X, cube, GUESS, sigma=sigma, **options)
    assert fit.success.tolist() == [[True, False], [True, True]] and "3 of 4" in str(fit)
    assert fit.covariance.shape == (2, 2, 4, 4) and fit.undetermined.shape == (2, 2, 4)
    for blank in (fit.x, fit.fun, errors(fit), fit.params["width"], fit.residuals, fit.predict(X).value):
        assert np.isnan(blank[0, 1]).all()
    for pixel in ((0, 0), (1, 0)):
        one = thalweg.fit(
            peak, X, cube[pixel], GUESS, sigma=None if sigma is None else sigma[pixel], **options
        )
        assert fit.dof[pixel] == one.dof
        assert_allclose(fit.x[pixel], one.x, rtol=1e-5)
        assert_allclose(fit.covariance[pixel], one.covariance, rtol=1e-3, atol=1e-7)
        assert_allclose(fit.residuals[pixel], one.residuals, atol=1e-4)
        assert_allclose(fit.predict(X).stderr[pixel], one.predict(X).stderr, rtol=1e-3)
        areas = [each.derived(lambda p: p["height"] * p["width"]).stderr for each in (fit, one)]
        assert_allclose(areas[0][pixel], areas[1], rtol=1e-3)


def test_bounds_and_intervals_for_each_problem():
    y, highs = line(X, 2, 1) + noisy(3) / 9, np.array([1.5, 9, 0])
    fit = thalweg.fit(line, X, y, bounds={"slope": (0, highs)}, method="local")
    assert fit.on_bound[:, 0].tolist() == [True, False, False] and fit.dof.tolist() == [48, 48, 49]
    intervals = fit.intervals()
    for row, high in enumerate(highs):
        one = thalweg.fit(line, X, y[row], bounds={"slope": (0, high)}, method="local")
        assert_allclose(errors(fit)[row], errors(one), rtol=1e-5)
        for name, ends in one.intervals().items():
            assert_allclose(np.array(intervals[name])[:, row], ends, rtol=1e-3)


def test_rows_follow_the_arguments():
    samples = np.random.default_rng(0).exponential(2, (3, 40))
    rates = thalweg.maximum_likelihood(
        lambda p, waits: np.sum(p[0] * waits - np.log(p[0])),
        [1],
        bounds=[(1e-3, 9)],
        batch=(samples,),
        method="local",
    )
    assert_allclose(rates.stderr["p[0]"], 1 / samples.mean(axis=1) / 40**0.5, rtol=1e-4)
    means = thalweg.least_squares(
        lambda p, k, y: k * p[0] - y, [1], args=(2,), batch=(samples,), method="local"
    )
    assert_allclose(means.stderr["p[0]"], samples.std(axis=1, ddof=1) / 40**0.5 / 2, rtol=1e-5)


def test_checking_a_cube_takes_no_copy_of_it():
    cube = np.ones((400, 500, 50), np.float32)
    cube[3, 4] = np.nan
    tracemalloc.start()
    form = of_model(peak, X, cube, GUESS, None, cube, is_absolute=False, omit=True, loss=None, counts=False)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < cube.nbytes / 4 and np.sum(form.points) == cube.size - 50


def test_a_batch_of_likelihoods_has_the_textbook_errors():
    def cost(p, sample):  # Only the sum of the last two counts.
        return np.log(p[1]) + 0.5 * ((sample - p[0]) / p[1]) ** 2 + (p[2] + p[3] - 1) ** 2

    samples = np.random.default_rng(0).normal(0, [[1e-3], [1], [1e3], [1]], (4, 80))
    samples[3, 0] = np.nan
    bounds = [([0, -np.inf, -np.inf, 0], [0, np.inf, np.inf, 1]), (1e-9, None), None, None]
    fit = thalweg.maximum_likelihood(cost, [0, 1, 0, 0], bounds=bounds, batch=(samples,), method="local")
    expected = fit.x[:3, 1:2] / np.sqrt([80, 160]) * [[0, 1], [1, 1], [1, 1]]
    assert_allclose(errors(fit)[:3, :2], expected, rtol=1e-5)
    assert np.isinf(errors(fit)[:3, 2:]).all() and np.isnan(errors(fit)[3]).all()


def test_a_fit_through_solve_ivp_has_no_side_effects_to_keep_it_from_threads():
    def decay(t, rate):
        return solve_ivp(lambda t, y: -rate * y, (0, 4), [1.0], t_eval=t, rtol=1e-8, atol=1e-10).y[0]

    t, rates = np.linspace(0, 4, 9), np.array([0.5, 1.5])
    fits = thalweg.fit(decay, t, np.exp(-rates[:, None] * t), [1], method="local", workers=2)
    assert fits.compiled, fits.plan.reason
    assert_allclose(fits.params["rate"], rates, rtol=1e-6)
