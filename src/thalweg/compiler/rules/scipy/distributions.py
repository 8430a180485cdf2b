"""The standard forms of SciPy's distributions: one row each, of formulas in the variable and the shapes.

They are written on arrays, so that what depends on data alone is computed once. Where SciPy takes the
logarithm of a number that may underflow, so does the row, since the cost then sees -inf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy import exp, expm1, inf, log, log1p, pi, sqrt, where
from scipy import special
from scipy.special import betainc, betaincc, betaln, gammainc, gammaincc, gammaln, ndtr, ndtri, xlog1py, xlogy

from thalweg.compiler.arrays.rules import Value

Formula = Callable[..., Any]
LOG_ROOT_TAU = 0.5 * log(2 * pi)


def _all_positive(*shapes: Any) -> Value:
    return _all_positive(*shapes[1:]) & (shapes[0] > 0) if shapes else np.True_


@dataclass(frozen=True)
class Family:
    """A row gives the density or its logarithm. A missing `sf` is 1 - cdf, and a missing `isf` ppf(1 - q)."""

    logpdf: Formula | None = None
    pdf: Formula | None = None
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None
    mean: Formula | None = None
    var: Formula | None = None
    support: tuple[Any, Any] | Formula = (-inf, inf)
    is_open: bool = False  # The density is zero at the ends of the support, whatever the formula gives.
    valid: Formula = _all_positive
    unless: Formula | None = None  # Of the variable and the shapes: where Python must answer.


def _symmetric(
    cdf: Formula, logcdf: Formula | None = None, ppf: Formula | None = None, **rest: Any
) -> Family:
    return Family(
        cdf=cdf,
        sf=lambda z, *shapes: cdf(-z, *shapes),
        logcdf=logcdf,
        logsf=logcdf and (lambda z, *shapes: logcdf(-z, *shapes)),
        ppf=ppf,
        isf=ppf and (lambda q, *shapes: -ppf(q, *shapes)),
        **rest,
    )


def _by_hazard(hazard: Formula, inverse: Formula, support: Any = (0, inf), **rest: Any) -> Family:
    """For sf = exp(-hazard)."""
    rest.setdefault("logsf", lambda *args: -hazard(*args))
    return Family(
        cdf=lambda *args: -expm1(-hazard(*args)),
        sf=lambda *args: exp(-hazard(*args)),
        ppf=lambda q, *shapes: inverse(-log1p(-q), *shapes),
        isf=lambda q, *shapes: inverse(-log(q), *shapes),
        support=support,
        **rest,
    )


def _by_reversed_hazard(hazard: Formula, inverse: Formula, **rest: Any) -> Family:
    """For cdf = exp(-hazard)."""
    rest.setdefault("logcdf", lambda *args: -hazard(*args))
    return Family(
        cdf=lambda *args: exp(-hazard(*args)),
        sf=lambda *args: -expm1(-hazard(*args)),
        ppf=lambda q, *shapes: inverse(-log(q), *shapes),
        isf=lambda q, *shapes: inverse(-log1p(-q), *shapes),
        **rest,
    )


def _by_incomplete(lower: Formula, upper: Formula, arguments: Formula, **rest: Any) -> Family:
    """For a distribution function that is an incomplete gamma or beta function of `arguments`."""
    rest.setdefault("support", (0, inf))
    return Family(
        cdf=lambda *args: lower(*arguments(*args)), sf=lambda *args: upper(*arguments(*args)), **rest
    )


_by_gamma = partial(_by_incomplete, gammainc, gammaincc)
_by_upper_gamma = partial(_by_incomplete, gammaincc, gammainc)
_by_beta = partial(_by_incomplete, betainc, betaincc)
_by_upper_beta = partial(_by_incomplete, betaincc, betainc)


def _normal(z: Any) -> Any:
    return z * z * -0.5 - LOG_ROOT_TAU


def _gamma(z: Any, a: Any) -> Value:
    return xlogy(a - 1, z) - z - gammaln(a)


def _log_choose(n: Any, k: Any) -> Value:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Value:
    return _log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b)


def _gaussian_mass(a: Any, b: Any) -> Any:
    """log(ndtr(b) - ndtr(a)), from the nearer tail."""
    low, high = where(a > 0, -b, a), where(a > 0, -a, b)
    return special.log_ndtr(high) + log(-expm1(special.log_ndtr(low) - special.log_ndtr(high)))


def _inverse_gaussian(z: Any, mu: Any, side: int) -> Value:
    """The logarithm of the distribution function, or for side -1, of the survival function."""
    first = special.log_ndtr(side * (z / mu - 1) / sqrt(z))
    return first + log1p(side * exp(2 / mu + special.log_ndtr(-(z / mu + 1) / sqrt(z)) - first))


def _scaled_log(z: Any, c: Any) -> Value:
    """log(1 + c z) / c, which is z at c = 0."""
    return where(abs(c * z) < 1e-6, z * (1 - c * z * (0.5 - c * z / 3)), log1p(c * z) / c)


def _finite(*shapes: Any) -> Value:
    return np.isfinite(sum(shapes))


def _is_count(n: Any) -> Value:
    return (n >= 0) & (n == np.floor(n))


def _triangle(z: Any, c: Any, rising: Any, falling: Any) -> Value:
    return where((z < c) | (c == 1), rising, falling)


def _crystal_ball(z: Any, beta: Any, m: Any) -> Value:
    area = m / beta / (m - 1) * exp(-beta * beta / 2) + sqrt(2 * pi) * ndtr(beta)
    tail = m * log(m / beta) - beta * beta / 2 - m * log(m / beta - beta - np.minimum(z, -beta))
    return where(z > -beta, -z * z / 2, tail) - log(area)


def _wald(z: Any, mu: Any = 1.0) -> Value:
    return -LOG_ROOT_TAU - 1.5 * log(z) - (z / mu - 1) ** 2 / (2 * z)


CONTINUOUS = {
    "norm": _symmetric(ndtr, special.log_ndtr, ndtri, logpdf=_normal, mean=lambda: 0.0, var=lambda: 1.0),
    "logistic": _symmetric(
        special.expit,
        special.log_expit,
        special.logit,
        logpdf=lambda z: -abs(z) - 2 * log1p(exp(-abs(z))),
        mean=lambda: 0.0,
        var=lambda: pi**2 / 3,
    ),
    "laplace": _symmetric(
        lambda z: where(z > 0, 1 - 0.5 * exp(-z), 0.5 * exp(z)),
        ppf=lambda q: where(q > 0.5, -log(2 * (1 - q)), log(2 * q)),
        pdf=lambda z: 0.5 * exp(-abs(z)),
        mean=lambda: 0.0,
        var=lambda: 2.0,
    ),
    "cauchy": _symmetric(
        lambda z: np.arctan2(1, -z) / pi,
        ppf=lambda q: where(
            abs(q - 0.5) < 0.25, np.tan(pi * (q - 0.5)), np.sign(q - 0.5) / np.tan(pi * np.minimum(q, 1 - q))
        ),
        logpdf=lambda z: -log(pi) - log1p(z * z),
        pdf=lambda z: 1 / pi / (1 + z * z),
        unless=lambda z: abs(z) > 1e150,
    ),
    "t": _symmetric(
        lambda z, df: special.stdtr(df, z),
        logpdf=lambda z, df: -betaln(df / 2, 0.5) - 0.5 * log(df) - (df + 1) / 2 * log1p(z * z / df),
    ),
    "gennorm": _symmetric(
        lambda z, b: where(z > 0, 1.0, 0.0) + where(z > 0, -0.5, 0.5) * gammaincc(1 / b, abs(z) ** b),
        logpdf=lambda z, b: log(0.5 * b) - gammaln(1 / b) - abs(z) ** b,
    ),
    "uniform": Family(
        pdf=lambda z: 1.0,
        cdf=lambda z: z,
        ppf=lambda q: q,
        support=(0, 1),
        mean=lambda: 0.5,
        var=lambda: 1 / 12,
    ),
    "loguniform": Family(
        logpdf=lambda z, a, b: -log(z) - log(log(b / a)),
        cdf=lambda z, a, b: log(z / a) / log(b / a),
        ppf=lambda q, a, b: a * (b / a) ** q,
        support=lambda a, b: (a, b),
        valid=lambda a, b: (a > 0) & (b > a),
    ),
    "triang": Family(
        pdf=lambda z, c: _triangle(z, c, 2 * z / c, 2 * (1 - z) / (1 - c)),
        cdf=lambda z, c: _triangle(z, c, z * z / c, (z * z - 2 * z + c) / (c - 1)),
        ppf=lambda q, c: where(q < c, sqrt(c * q), 1 - sqrt((1 - c) * (1 - q))),
        support=(0, 1),
        valid=lambda c: (c >= 0) & (c <= 1),
    ),
    "lognorm": Family(
        logpdf=lambda z, s: _normal(log(z) / s) - log(z) - log(s),
        cdf=lambda z, s: ndtr(log(z) / s),
        sf=lambda z, s: ndtr(-log(z) / s),
        logcdf=lambda z, s: special.log_ndtr(log(z) / s),
        logsf=lambda z, s: special.log_ndtr(-log(z) / s),
        ppf=lambda q, s: exp(s * ndtri(q)),
        isf=lambda q, s: exp(-s * ndtri(q)),
        mean=lambda s: exp(s * s / 2),
        var=lambda s: exp(s * s) * expm1(s * s),
        support=(0, inf),
        is_open=True,
    ),
    "halfnorm": Family(
        logpdf=lambda z: _normal(z) + log(2),
        cdf=lambda z: special.erf(z / sqrt(2)),
        sf=lambda z: 2 * ndtr(-z),
        ppf=lambda q: ndtri((1 + q) / 2),
        isf=lambda q: -ndtri(q / 2),
        support=(0, inf),
    ),
    "halfcauchy": Family(
        logpdf=lambda z: log(2 / pi) - log1p(z * z),
        cdf=lambda z: 2 / pi * np.arctan(z),
        sf=lambda z: 2 / pi * np.arctan2(1, z),
        support=(0, inf),
    ),
    "truncnorm": Family(
        logpdf=lambda z, a, b: _normal(z) - _gaussian_mass(a, b),
        cdf=lambda z, a, b: exp(_gaussian_mass(a, z) - _gaussian_mass(a, b)),
        sf=lambda z, a, b: exp(_gaussian_mass(z, b) - _gaussian_mass(a, b)),
        support=lambda a, b: (a, b),
        valid=lambda a, b: a < b,
    ),
    "skewnorm": Family(logpdf=lambda z, a: log(2) + _normal(z) + special.log_ndtr(a * z), valid=_finite),
    "exponnorm": Family(logpdf=lambda z, k: (0.5 / k - z) / k + special.log_ndtr(z - 1 / k) - log(k)),
    "johnsonsu": Family(
        pdf=lambda z, a, b: b / sqrt(z * z + 1) * exp(_normal(a + b * np.arcsinh(z))),
        cdf=lambda z, a, b: ndtr(a + b * np.arcsinh(z)),
        sf=lambda z, a, b: ndtr(-a - b * np.arcsinh(z)),
        ppf=lambda q, a, b: np.sinh((ndtri(q) - a) / b),
        isf=lambda q, a, b: np.sinh((-ndtri(q) - a) / b),
        valid=lambda a, b: (b > 0) & (a == a),
    ),
    "invgauss": Family(
        logpdf=_wald,
        cdf=lambda z, mu: exp(_inverse_gaussian(z, mu, 1)),
        sf=lambda z, mu: exp(_inverse_gaussian(z, mu, -1)),
        logcdf=lambda z, mu: _inverse_gaussian(z, mu, 1),
        logsf=lambda z, mu: _inverse_gaussian(z, mu, -1),
        support=(0, inf),
        is_open=True,
    ),
    "wald": Family(logpdf=_wald, support=(0, inf), is_open=True),
    "crystalball": Family(logpdf=_crystal_ball, valid=lambda beta, m: (m > 1) & (beta > 0)),
    "fatiguelife": Family(
        logpdf=lambda z, c: (
            log1p(z) - (z - 1) ** 2 / (2 * z * c * c) - log(2 * c) - LOG_ROOT_TAU - 1.5 * log(z)
        ),
        support=(0, inf),
        is_open=True,
    ),
    "johnsonsb": Family(
        pdf=lambda z, a, b: b / (z * (1 - z)) * exp(_normal(a + b * special.logit(z))),
        support=(0, 1),
        is_open=True,
        valid=lambda a, b: (b > 0) & (a == a),
    ),
    "foldnorm": Family(
        pdf=lambda z, c: exp(_normal(z + c)) + exp(_normal(z - c)), support=(0, inf), valid=lambda c: c >= 0
    ),
    "norminvgauss": Family(
        pdf=lambda z, a, b: (
            a
            / pi
            * special.k1e(a * np.hypot(1, z))
            / np.hypot(1, z)
            * exp(b * z - a * np.hypot(1, z) + sqrt(a * a - b * b))
        ),
        valid=lambda a, b: abs(b) < a,
    ),
    "laplace_asymmetric": Family(logpdf=lambda z, k: z * where(z >= 0, -k, 1 / k) - log(k + 1 / k)),
    "genlogistic": Family(logpdf=lambda z, c: log(c) - z + (c + 1) * special.log_expit(z)),
    "hypsecant": Family(pdf=lambda z: 1 / (pi * np.cosh(z))),
    "loggamma": Family(logpdf=lambda z, c: c * z - exp(z) - gammaln(c)),
    "betaprime": Family(
        logpdf=lambda z, a, b: xlogy(a - 1, z) - xlog1py(a + b, z) - betaln(a, b),
        support=(0, inf),
        is_open=True,
    ),
    "burr": Family(
        logpdf=lambda z, c, d: log(c * d) - (c + 1) * log(z) - xlog1py(d + 1, z**-c),
        support=(0, inf),
        unless=lambda z, c, d: z == 0,
    ),
    "vonmises": Family(
        logpdf=lambda z, kappa: kappa * special.cosm1(z) - log(2 * pi * special.i0e(kappa)),
        valid=lambda kappa: kappa >= 0,
    ),
    "moyal": Family(
        pdf=lambda z: exp(-0.5 * (z + exp(-z)) - LOG_ROOT_TAU),
        cdf=lambda z: special.erfc(exp(-0.5 * z) / sqrt(2)),
        sf=lambda z: special.erf(exp(-0.5 * z) / sqrt(2)),
    ),
    "levy": Family(
        pdf=lambda z: exp(-0.5 / z) / (z * sqrt(2 * pi * z)),
        cdf=lambda z: special.erfc(sqrt(0.5 / z)),
        sf=lambda z: special.erf(sqrt(0.5 / z)),
        support=(0, inf),
        is_open=True,
    ),
    "powerlaw": Family(
        logpdf=lambda z, a: log(a) + xlogy(a - 1, z),
        cdf=lambda z, a: z**a,
        sf=lambda z, a: -expm1(a * log(z)),
        logcdf=lambda z, a: a * log(z),
        support=(0, 1),
        unless=lambda z, a: z == 0,
    ),
    "truncexpon": Family(
        logpdf=lambda z, b: -z - log(-expm1(-b)),
        cdf=lambda z, b: expm1(-z) / expm1(-b),
        sf=lambda z, b: (exp(-b) - exp(-z)) / expm1(-b),
        support=lambda b: (0, b),
    ),
    "exponweib": Family(
        logpdf=lambda z, a, c: log(a * c) + xlogy(a - 1, -expm1(-(z**c))) - z**c + xlogy(c - 1, z),
        cdf=lambda z, a, c: (-expm1(-(z**c))) ** a,
        sf=lambda z, a, c: -expm1(a * log1p(-exp(-(z**c)))),
        support=(0, inf),
        unless=lambda z, a, c: (z > 0) & (z**c < 1e-6),  # SciPy's sf loses its digits there.
    ),
    "burr12": Family(
        logpdf=lambda z, c, d: log(c * d) + xlogy(c - 1, z) + xlog1py(-d - 1, z**c),
        cdf=lambda z, c, d: -expm1(-d * log1p(z**c)),
        sf=lambda z, c, d: exp(-d * log1p(z**c)),
        logsf=lambda z, c, d: -d * log1p(z**c),
        logcdf=lambda z, c, d: log1p(-((1 + z**c) ** -d)),
        support=(0, inf),
        unless=lambda z, c, d: (z > 0) & (z**c < 1e-6),  # SciPy's logcdf loses its digits there.
    ),
    "gengamma": Family(
        logpdf=lambda z, a, c: log(abs(c)) + xlogy(c * a - 1, z) - z**c - gammaln(a),
        cdf=lambda z, a, c: where(c > 0, gammainc(a, z**c), gammaincc(a, z**c)),
        sf=lambda z, a, c: where(c > 0, gammaincc(a, z**c), gammainc(a, z**c)),
        support=(0, inf),
        valid=lambda a, c: (a > 0) & (abs(c) > 0),
        unless=lambda z, a, c: z == 0,
    ),
    "rice": Family(
        pdf=lambda z, b: z * exp(-((z - b) ** 2) / 2) * special.i0e(z * b),
        support=(0, inf),
        valid=lambda b: b >= 0,
    ),
    "expon": _by_hazard(lambda z: z, lambda h: h, logpdf=lambda z: -z, mean=lambda: 1.0, var=lambda: 1.0),
    "rayleigh": _by_hazard(lambda z: z * z / 2, lambda h: sqrt(2 * h), logpdf=lambda z: log(z) - z * z / 2),
    "weibull_min": _by_hazard(
        lambda z, c: z**c,
        lambda h, c: h ** (1 / c),
        logpdf=lambda z, c: log(c) + xlogy(c - 1, z) - z**c,
        mean=lambda c: special.gamma(1 + 1 / c),
        var=lambda c: special.gamma(1 + 2 / c) - special.gamma(1 + 1 / c) ** 2,
    ),
    "gompertz": _by_hazard(
        lambda z, c: c * expm1(z),
        lambda h, c: log1p(h / c),
        logpdf=lambda z, c: log(c) + z - c * expm1(z),
        logsf=None,
    ),
    "gumbel_l": _by_hazard(exp, log, (-inf, inf), logpdf=lambda z: z - exp(z)),
    "lomax": _by_hazard(
        lambda z, c: c * log1p(z), lambda h, c: expm1(h / c), logpdf=lambda z, c: log(c) - (c + 1) * log1p(z)
    ),
    "pareto": _by_hazard(
        lambda z, b: b * log(z),
        lambda h, b: exp(h / b),
        (1, inf),
        pdf=lambda z, b: b * z ** (-b - 1),
        logsf=None,
    ),
    "genpareto": _by_hazard(
        _scaled_log,
        lambda h, c: h * special.exprel(c * h),
        lambda c: (0, where(c < 0, -1 / c, inf)),
        logpdf=lambda z, c: -(c + 1) * _scaled_log(z, c),
        valid=_finite,
        unless=lambda z, c: c * z == -1,
    ),
    "gumbel_r": _by_reversed_hazard(
        lambda z: exp(-z),
        lambda h: -log(h),
        logpdf=lambda z: -z - exp(-z),
        mean=lambda: np.euler_gamma,
        var=lambda: pi**2 / 6,
    ),
    "genextreme": _by_reversed_hazard(
        lambda z, c: exp(_scaled_log(-z, c)),
        lambda h, c: -log(h) * special.exprel(c * log(h)),
        logpdf=lambda z, c: (1 - c) * _scaled_log(-z, c) - exp(_scaled_log(-z, c)),
        support=lambda c: (where(c < 0, 1 / c, -inf), where(c > 0, 1 / c, inf)),
        valid=_finite,
        unless=lambda z, c: c * z == 1,
    ),
    "invweibull": _by_reversed_hazard(
        lambda z, c: z**-c,
        lambda h, c: h ** (-1 / c),
        pdf=lambda z, c: c * z ** (-c - 1) * exp(-(z**-c)),
        logcdf=None,
        support=(0, inf),
        is_open=True,
    ),
    "weibull_max": _by_reversed_hazard(
        lambda z, c: (-z) ** c,
        lambda h, c: -(h ** (1 / c)),
        logpdf=lambda z, c: log(c) + xlogy(c - 1, -z) - (-z) ** c,
        support=(-inf, 0),
    ),
    "fisk": Family(
        logpdf=lambda z, c: log(c) + xlogy(c - 1, z) - 2 * np.logaddexp(0, c * log(z)),
        cdf=lambda z, c: special.expit(c * log(z)),
        sf=lambda z, c: special.expit(-c * log(z)),
        ppf=lambda q, c: exp(special.logit(q) / c),
        isf=lambda q, c: exp(-special.logit(q) / c),
        support=(0, inf),
        unless=lambda z, c: z**c > 1e6,  # SciPy's sf loses its digits there.
    ),
    "gamma": _by_gamma(lambda z, a: (a, z), logpdf=_gamma, mean=lambda a: a, var=lambda a: a),
    "erlang": _by_gamma(lambda z, a: (a, z), logpdf=_gamma, mean=lambda a: a, var=lambda a: a),
    "chi2": _by_gamma(
        lambda z, df: (df / 2, z / 2),
        logpdf=lambda z, df: _gamma(z / 2, df / 2) - log(2),
        mean=lambda df: df,
        var=lambda df: 2 * df,
    ),
    "chi": _by_gamma(
        lambda z, df: (df / 2, z * z / 2),
        logpdf=lambda z, df: (1 - df / 2) * log(2) - gammaln(df / 2) + xlogy(df - 1, z) - z * z / 2,
    ),
    "invgamma": _by_upper_gamma(
        lambda z, a: (a, 1 / z),
        logpdf=lambda z, a: -(a + 1) * log(z) - gammaln(a) - 1 / z,
        is_open=True,
    ),
    "maxwell": _by_gamma(lambda z: (1.5, z * z / 2), logpdf=lambda z: _normal(z) + log(2) + 2 * log(z)),
    "nakagami": _by_gamma(
        lambda z, nu: (nu, nu * z * z),
        logpdf=lambda z, nu: log(2) + xlogy(nu, nu) - gammaln(nu) + xlogy(2 * nu - 1, z) - nu * z * z,
    ),
    "beta": _by_beta(
        lambda z, a, b: (a, b, z),
        logpdf=lambda z, a, b: xlog1py(b - 1, -z) + xlogy(a - 1, z) - betaln(a, b),
        mean=lambda a, b: a / (a + b),
        var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        support=(0, 1),
    ),
    "f": Family(
        logpdf=lambda z, m, n: (
            m / 2 * log(m / n) + xlogy(m / 2 - 1, z) - (m + n) / 2 * log1p(m / n * z) - betaln(m / 2, n / 2)
        ),
        cdf=lambda z, m, n: special.fdtr(m, n, z),
        sf=lambda z, m, n: special.fdtrc(m, n, z),
        support=(0, inf),
    ),
}

# Here `logpdf` and `pdf` are of the mass, and the distribution functions are given whole numbers.
DISCRETE = {
    "poisson": _by_upper_gamma(
        lambda k, mu: (k + 1, mu),
        logpdf=lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        mean=lambda mu: mu,
        var=lambda mu: mu,
        valid=lambda mu: mu >= 0,
    ),
    "binom": _by_upper_beta(
        lambda k, n, p: (k + 1, n - k, p),
        logpdf=lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        mean=lambda n, p: n * p,
        var=lambda n, p: n * p * (1 - p),
        support=lambda n, p: (0, n),
        valid=lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    ),
    "nbinom": _by_beta(
        lambda k, n, p: (n, k + 1, p),
        logpdf=lambda k, n, p: gammaln(n + k) - gammaln(k + 1) - gammaln(n) + n * log(p) + xlog1py(k, -p),
        mean=lambda n, p: n * (1 - p) / p,
        var=lambda n, p: n * (1 - p) / p**2,
        support=(0, inf),
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
    "bernoulli": Family(
        logpdf=lambda k, p: log(where(k == 1, p, 1 - p)),
        pdf=lambda k, p: where(k == 1, p, 1 - p),
        cdf=lambda k, p: 1 - p,
        sf=lambda k, p: p,
        support=(0, 1),
        valid=lambda p: (p >= 0) & (p <= 1),
    ),
    "geom": Family(
        logpdf=lambda k, p: xlog1py(k - 1, -p) + log(p),
        cdf=lambda k, p: -expm1(k * log1p(-p)),
        sf=lambda k, p: exp(k * log1p(-p)),
        logsf=lambda k, p: k * log1p(-p),
        support=(1, inf),
        valid=lambda p: (p > 0) & (p <= 1),
    ),
    "logser": Family(
        pdf=lambda k, p: -(p**k) / k / log1p(-p), support=(1, inf), valid=lambda p: (p > 0) & (p < 1)
    ),
    "betabinom": Family(
        logpdf=lambda k, n, a, b: _beta_binomial(np.clip(k, 0, n), n, a, b),  # Outside are betaln's poles.
        support=lambda n, a, b: (0, n),
        valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    ),
}
