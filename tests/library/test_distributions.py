"""Every method of every distribution against SciPy: in the tails, off the support, with bad parameters."""

import itertools

import numpy as np
import pytest
from scipy import stats

from tests.compiler.support import run
from tests.library.support import quietly
from thalweg.compiler.program import build_program
from thalweg.compiler.rules.scipy.distributions import CONTINUOUS, DISCRETE
from thalweg.compiler.rules.scipy.stats import available_methods

VARIABLE = [
    np.nan,
    np.inf,
    -np.inf,
    -900,
    -30,
    -2.5,
    -1,
    0,
    1e-7,
    0.02,
    0.3,
    0.5,
    0.97,
    1,
    2,
    3.3,
    12,
    30,
    900,
]
SHAPE = [-0.6, 0.0, 0.35, 1.0, 7.0]
PLACING = [(0, 1), (-0.25, 2), (0, -1), (np.nan, 1)]
USUAL = {
    "triang": [0.6],
    "binom": [7, 0.3],
    "nbinom": [2.5, 0.3],
    "betabinom": [7, 0.8, 2],
    "genextreme": [0.2],
    "norminvgauss": [1.7, 0.4],
}


def by_every_method(x, distribution, methods):
    results = [
        getattr(distribution, name)(*(x[1:] if name in ("mean", "median", "var", "std") else x))
        for name in methods
    ]
    return [sum(results), *results]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("norm", "gamma", "poisson") else pytest.mark.slow)
        for name in CONTINUOUS | DISCRETE
    ],
)
def test_every_method(name):
    distribution, methods = getattr(stats, name), available_methods(name)
    placing = [(0,), (2,)] if name in DISCRETE else PLACING
    rows = itertools.product(VARIABLE, itertools.product(SHAPE, repeat=distribution.numargs), placing)
    shapes = USUAL.get(name, [0.4, 1.7][: distribution.numargs])
    usual = np.array([1 if name in DISCRETE else 0.55, *shapes, *([0] if name in DISCRETE else [-0.1, 1.1])])
    points = np.array([usual, *[[x, *shapes, *place] for x, shapes, place in rows]])
    program = build_program(by_every_method, usual, args=(distribution, methods), vector=True)
    values, slopes, raised = run(program, points, lanes=True, gradient=True)
    is_valid = ~np.isnan(quietly(distribution.support, *points.T[1:])[0])
    assert raised[is_valid].mean() < 0.3
    points, values = points[~raised], values[~raised]
    results = quietly(by_every_method, points.T, distribution, methods)[1:]
    for method, found, expected in zip(methods, values.T[1:], results, strict=True):
        # A log density is a sum of terms that may cancel; and SciPy itself takes some sf as 1 - cdf.
        slack = 1e-13 if method in ("logpdf", "logpmf", "ppf", "isf") else 1e-290
        if name in DISCRETE and method in ("logcdf", "logsf"):
            slack = 1e-14  # SciPy takes the logarithm of a rounded number near 1.
        close = np.isclose(found, expected, 1e-9, slack, equal_nan=True)
        assert close.all(), (method, np.c_[points, found, expected][~close][:5])
    for k in range(len(usual)) if name in CONTINUOUS else np.flatnonzero(usual % 1):
        step = 1e-6 * np.eye(len(usual))[k]
        above, below = (quietly(by_every_method, usual + h, distribution, methods)[0] for h in (step, -step))
        if np.isfinite(above):
            assert slopes[0, k] == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-6)
