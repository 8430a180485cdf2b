"""Whole costs from many fields: each gives Python's values and gradients, or is refused at its line."""

import numpy as np
import pytest

from tests.compiler.support import check
from tests.library.applied_costs import COSTS
from thalweg import CompileError

# What each of these may be refused for.
BEYOND_THE_RULES = {
    "series_methods": "of a pandas column",
    "t_copula": "t.ppf",
    "blur_width": "a filter's sigma",
    "stable_poles": "numpy.roots",
    "flood_frequency": "gamma.ppf",
    "vibration_modes": "eigenvectors",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", COSTS)
def test_a_cost_compiles_rightly_or_is_refused(name):
    fun, start = COSTS[name]
    points = start * np.random.default_rng(0).uniform(0.95, 1.05, (3, len(start)))
    try:
        check(fun, points, forms=(True,))
    except CompileError as error:
        if name not in BEYOND_THE_RULES:
            raise
        assert BEYOND_THE_RULES[name] in str(error) and "applied_costs.py:" in str(error)
