"""Likelihoods that break the textbook's assumptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
