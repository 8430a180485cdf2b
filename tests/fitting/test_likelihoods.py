"""Likelihoods that break the textbook's assumptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import thalweg
from tests.fitting.support import errors


def laplace(p, sample):
    return np.log(2 * p[1]) + abs(sample - p[0]) / p[1]


@pytest.mark.parametrize("size", [300, 301])
def test_kinks_do_not_pass_for_curvature(size):
    """Both errors are the scale over the root of the count. That of the median scatters a lot."""
    samples, bounds = np.random.default_rng(0).laplace(2, 5, (6, size)), [(-50, 50), (0.1, 50)]
    single = thalweg.maximum_likelihood(laplace, [0, 9], bounds=bounds, args=(samples[0],), seed=1)
    batch = thalweg.maximum_likelihood(laplace, [0, 9], bounds=bounds, batch=(samples,), seed=1)
    found = np.vstack([errors(single), np.transpose(list(batch.stderr.values()))])
    assert_allclose(found, 5 / size**0.5, rtol=0.5)


def test_a_variance_of_zero_leaves_the_other_errors():
    groups = np.random.default_rng(0).normal(size=(8, 5))
    groups -= 0.9 * groups.mean(axis=1, keepdims=True)

    def cost(p):
        return -stats.multivariate_normal.logpdf(groups, np.zeros(5), p[0] * np.eye(5) + p[1]).sum()

    fit = thalweg.maximum_likelihood(cost, [1, 1], bounds=[(0.1, 9), (0, 9)], method="local", compile=False)
    assert fit.x[1] == 0
    assert_allclose(errors(fit), [np.mean(groups**2) * (2 / groups.size) ** 0.5, np.inf], rtol=1e-3)


def mixture(p, sample):
    return -np.log(p[0] * stats.norm.pdf(sample, *p[1:3]) + (1 - p[0]) * stats.norm.pdf(sample, *p[3:]))


@pytest.mark.slow
@pytest.mark.parametrize(("x0", "least_width"), [([0.5, 0, 1, 4, 1], 0), (None, 0), (None, 1e-6)])
def test_a_mixture_does_not_shrink_onto_a_datum(x0, least_width):
    sample = np.random.default_rng(4).normal([0, 4], 1, (25, 2)).ravel().round(1)
    bounds = [(0, 1), *[(None, None), (least_width, None)] * 2]
    fit = thalweg.maximum_likelihood(mixture, x0, bounds=bounds, args=(sample,), seed=1)
    expected = optimize.minimize(lambda p: mixture(p, sample).sum(), [0.5, 0, 1, 4, 1], method="Nelder-Mead")
    assert fit.success and fit.fun < expected.fun + 1e-6
    assert min(fit.x[2], fit.x[4]) > 0.05 and np.isfinite(errors(fit)).all()


def test_a_threshold_does_not_run_into_the_least_datum():
    sample = stats.gamma.rvs(4, 10, 2, 40, random_state=2)
    fit = thalweg.maximum_likelihood(lambda p: -stats.gamma.logpdf(sample, *p), [4, 9.9, 2], seed=1)
    assert fit.success and "infinite somewhere" in fit.message
    assert_allclose(fit.x, stats.gamma.fit(sample, 4, loc=9.9, scale=2), rtol=1e-3)


@pytest.mark.parametrize(("origin", "level"), [(1e6, 1e2), (1e2, 1e9)])
def test_rounding_hides_no_curvature_and_makes_none(origin, level):
    """The slope and the intercept are all but perfectly correlated, or the cost is a huge number."""
    t = origin + np.linspace(0, 10, 300)
    counts = np.random.default_rng(0).poisson(level * np.exp(0.05 * (t - origin))).astype(float)

    def cost(p):
        logs = np.sum(p[1:]) + p[0] * t
        return np.exp(logs) - counts * logs

    start, options = [0.05, np.log(level) - 0.05 * origin], {"method": "local", "compile": "auto"}
    fit, spare = (thalweg.maximum_likelihood(cost, x0, **options) for x0 in (start, [*start, 0]))
    means = np.exp(fit.x[1] + fit.x[0] * t)
    slope_error = (means @ (t - np.average(t, weights=means)) ** 2) ** -0.5
    assert_allclose(errors(fit), [slope_error, slope_error * np.average(t, weights=means)], rtol=0.02)
    assert_allclose(errors(spare), [slope_error, np.inf, np.inf], rtol=0.02)


@pytest.mark.slow
def test_singularities_are_passed_over_under_constraints_and_in_a_batch():
    sample = np.random.default_rng(4).normal([0, 4], 1, (25, 2)).ravel().round(1)
    given = {"x0": [0.5, 0, 1, 4, 1], "bounds": [(0, 1), *[(None, None), (0, None)] * 2], "seed": 1}
    for options in ({"args": (sample,), "constraints": lambda p: p[1] <= p[3]}, {"batch": (sample[None],)}):
        fit = thalweg.maximum_likelihood(mixture, **given, **options)
        assert np.all(fit.success) and fit.x[..., [2, 4]].min() > 0.05


def test_a_bound_does_not_halve_the_curvature():
    fit = thalweg.maximum_likelihood(lambda p: (p[0] + 1) ** 2 / 8, [3], bounds=[(0, None)], method="local")
    assert fit.x == 0 and errors(fit) == pytest.approx(2, rel=1e-4)


def test_no_events_give_the_rule_of_three():
    fit = thalweg.maximum_likelihood(lambda p: 10 * p[0], [3], bounds=[(0, None)], method="local")
    assert_allclose(fit.intervals()["p[0]"], [0, 3 / 10], rtol=0.2)
