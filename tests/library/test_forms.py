"""The ways in which people pass arguments, and the ones that must be refused for want of a rule."""

import numpy as np
import pandas as pd
import pytest
from numpy import polynomial as P
from scipy import interpolate, linalg, special, stats

from tests.library.support import POINTS, packed, table
from tests.library.test_numpy import GAPS, GROUPS, UNEVEN, T, grid, square, wave
from thalweg import CompileError
from thalweg.compiler.program import build_program

FRAME = pd.DataFrame({"t": T, "y": np.sin(T), "gappy": T * GAPS}, index=np.arange(23)[::-1] + 5)
STEPS = [
    interpolate.interp1d(UNEVEN, T, kind, bounds_error=False, fill_value=(-1, 9))
    for kind in ("nearest", "nearest-up", "previous", "next", "slinear")
]
KNOTS = np.arange(4.0)
ON_AND_BETWEEN = np.arange(0, 3.1, 0.25)

KEYWORDS = [
    lambda x: (np.cumsum(a=grid(x, 3, 4), axis=1, dtype=float), np.median(grid(x, 2, 3, 2), axis=(0, 2))),
    lambda x: [
        np.quantile(wave(x), q=0.3, method=name) for name in ("lower", "higher", "nearest", "midpoint")
    ],
    lambda x: (np.interp(x=x, xp=T, fp=T**2, left=0, right=0), np.trapezoid(y=wave(x), x=T)),
    lambda x: (np.isin(np.round(3 * x), [1, 2]), square(x, 3)[np.triu_indices_from(square(x, 3), k=1)]),
    lambda x: (np.linalg.vector_norm(grid(x, 3, 4)), np.linalg.vector_norm(grid(x, 3, 4), axis=0, ord=1)),
    lambda x: (stats.skew(wave(x), bias=False), stats.kurtosis(wave(x), bias=False, fisher=False)),
    lambda x: (special.logsumexp([wave(x), T], axis=0), special.multigammaln(3 + x, 2)),
    lambda x: (linalg.expm(square(x, 5)), linalg.expm(1j * square(x, 2))),
]
if hasattr(np, "cumulative_sum"):
    KEYWORDS.append(
        lambda x: (np.cumulative_sum(x, include_initial=True), np.cumulative_prod(grid(x, 3, 4), axis=1))
    )
OBJECTS = [
    lambda x: (np.poly1d(x).coeffs, np.poly1d(x).integ()(T), np.poly1d(x, True)(T), np.poly(x)),
    lambda x: (P.Chebyshev(x, domain=[0, 3]).deriv(2)(T), P.Legendre(x, [0, 3]).integ()(T)),
    lambda x: (P.polynomial.polyder(x), P.hermite.hermint(x, m=2), P.Polynomial(x).coef),
    lambda x: (P.Polynomial.fit(T, wave(x), 2)(UNEVEN), P.Chebyshev.fit(T, wave(x), 3, w=1 + T).coef),
    lambda x: (stats.norm(loc=x[0], scale=x[2]).cdf(x=T), stats.poisson.logpmf(k=GROUPS, mu=x[0])),
    lambda x: (stats.t.ppf([0.1, 0.975], 5, x[0], x[2]), stats.chi(3, scale=x[0]).std(), stats.t.mean(5, x)),
    lambda x: (stats.norm(x[0]) if x[2] > 0.8 else stats.norm(x[1])).logpdf(T),
    lambda x: [step(3 * x) for step in STEPS],
    lambda x: [
        interpolate.interp1d(KNOTS, x, kind)(ON_AND_BETWEEN)
        for kind in ("nearest", "nearest-up", "previous", "next", 2)
    ],
    lambda x: interpolate.interp1d([0, 1, 1, 3], x)(ON_AND_BETWEEN),
    lambda x: np.nan_to_num(interpolate.interp1d(T, T**2 * GAPS)(x**2)),
    lambda x: interpolate.PchipInterpolator(UNEVEN, wave(x))(T),
    lambda x: interpolate.CubicHermiteSpline(KNOTS * x[0], x, x**2)(T, 1),
    lambda x: interpolate.InterpolatedUnivariateSpline(UNEVEN, wave(x), k=2, ext=3)(T),
    lambda x: interpolate.splev(UNEVEN, interpolate.splrep(T, wave(x)), der=1),
]
# A sum skips NaN only where the real function hands back a column.
COLUMNS = [
    lambda x: (np.sum(P.polynomial.polyval(FRAME.gappy, x)), np.sum(special.erf(x[0] * FRAME.gappy))),
    lambda x: (np.sum(np.modf(x[0] * FRAME.gappy)[0]), np.sum(np.round(x[0] * FRAME.gappy, 2))),
    lambda x: np.isnan([np.sum(np.polyval(x, FRAME.gappy)), np.sum(stats.norm.pdf(FRAME.gappy, x[0]))]),
    lambda x: (np.average(x[0] * FRAME.y, weights=FRAME.t), np.nanmedian(x[0] * FRAME.gappy)),
    lambda x: (np.trapezoid(x[0] * FRAME.y, FRAME.t), np.interp(x[0] * FRAME.t, FRAME.t, FRAME.y)),
]
test_keywords = table(KEYWORDS)
test_objects = table(OBJECTS)
test_columns = table(COLUMNS)


def guarded(x):
    try:
        return stats.norm(x[0], x[2]).entropy()
    except AttributeError:
        return 0.0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: np.poly1d(x)[0], "indexes or does arithmetic on a polynomial"),
        (lambda x: len(np.poly1d(x)), "a polynomial"),
        (lambda x: sum(np.poly1d(x)), "a polynomial"),
        (lambda x: (2 * P.Polynomial(x))(T), "a polynomial"),
        (lambda x: np.array(np.poly1d(x)), "can't be compiled"),
        (lambda x: interpolate.make_interp_spline(KNOTS, x).c, r"uses \.c of a spline"),
        (guarded, r"uses \.entropy of a distribution"),
        (lambda x: stats.linregress(T, wave(x)).intercept_stderr, "intercept_stderr of a regression"),
        (lambda x: stats.t.ppf(0.9, x[0]), "t.ppf with a shape or a level that varies"),
        (lambda x: stats.skew(x, nan_policy="omit"), "nan_policy"),
        (lambda x: np.quantile(x, 0.3, method="hazen"), "hazen"),
        (lambda x: np.cov(x, aweights=KNOTS), "aweights"),
        (lambda x: np.interp(x, T[::-1], T), "unsorted"),
        (lambda x: P.polynomial.polyint(x, k=1), "options"),
        (lambda x: special.logsumexp(x, return_sign=True), "return_sign"),
        (lambda x: linalg.solve(square(x, 2), x[:2], transposed=True), "transposed"),
        (lambda x: interpolate.interp1d(KNOTS, x, "zero")(T), "of this kind"),
        (lambda x: interpolate.splrep(KNOTS, x, s=1)[1], "smooths"),
    ],
)
def test_what_has_no_rule_is_refused(function, reason):
    function(POINTS[0])
    with pytest.raises(CompileError, match=reason):
        build_program(packed, POINTS[0], args=(function,), vector=True)
