"""Evaluating, combining and fitting polynomials."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy import polynomial

from thalweg.compiler.arrays.building import as_array, is_known
from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.library.arguments import fixed, inexact, operand, require

MAX_DEGREE = 100  # Horner's rule is unrolled.


class Poly1d(NamedTuple):
    """What `np.poly1d` makes of coefficients that vary."""

    kept: Any

    @rule()
    def __call__(self, x: Any) -> Any:
        return polyval(self.kept, x)

    @rule()
    def deriv(self, m: int = 1) -> "Poly1d":
        return Poly1d(polyder(self.kept, m))


def _coefficients(p: Any) -> Any:
    p = as_array(p.coeffs if isinstance(p, np.poly1d) else p.kept if isinstance(p, Poly1d) else p)
    require(
        p.ndim and 0 < len(p) <= MAX_DEGREE + 1,
        f"uses a polynomial of no terms, or of degree over {MAX_DEGREE}",
    )
    return p


@rule(np.polyval, np.poly1d.__call__)
def polyval(p: Any, x: Any) -> Any:
    require(not isinstance(x, (np.poly1d, Poly1d)), "composes polynomials")
    x = operand(x)
    total = x.dtype.type(0)
    for coefficient in _coefficients(p):
        total = total * x + coefficient
    return total


rule(np.poly1d)(lambda c_or_r: Poly1d(_coefficients(c_or_r)))


@rule(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    if isinstance(p, Poly1d):
        return p.deriv(m)
    p = _coefficients(p)
    require(0 <= fixed(m, "the order of a derivative") < len(p), "differentiates a polynomial to nothing")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


def _plain(p: Any) -> Any:
    require(not isinstance(p, (np.poly1d, Poly1d)), "does algebra on poly1d objects")
    return as_array(np.atleast_1d(as_array(p)))


@rule(np.polyint)
def polyint(p: Any) -> Any:
    return np.append(_plain(p) / np.arange(len(p), 0, -1), 0.0)


def _termwise(combine: Any, a1: Any, a2: Any) -> Any:
    a1, a2 = _plain(a1), _plain(a2)
    return combine(*[np.pad(a, (max(len(a1), len(a2)) - len(a), 0)) for a in (a1, a2)])


@rule(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    a1, a2 = _plain(a1), _plain(a2)
    defer_if((a1[0] == 0) | (a2[0] == 0))  # NumPy drops leading zeros.
    return np.convolve(a1, a2)


rule(np.polyadd)(functools.partial(_termwise, np.add))
rule(np.polysub)(functools.partial(_termwise, np.subtract))


@rule(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = as_array(x)
    require(
        x.ndim == 1 and (N or len(x)) <= MAX_DEGREE and N != 0, "makes a Vandermonde matrix of a bad shape"
    )
    columns = [x**power for power in range(N or len(x))]
    return np.stack(columns if increasing else columns[::-1], 1)


@rule(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
    from thalweg.compiler.library.linalg import least_squares

    design, y = vander(inexact(x), int(fixed(deg, "a degree")) + 1), as_array(inexact(y))
    require(y.ndim == 1, "fits several polynomials at once")
    if w is not None:
        design, y = design * as_array(w)[:, None], y * as_array(w)
    scale = np.sqrt(np.sum(design * design, axis=0))
    return least_squares(design / scale, y)[0] / scale


# For each family, a, b and c in p[k + 1] = (a x + b) p[k] - c p[k - 1] (DLMF 18.9.1).
RECURRENCES: dict[str, Any] = {
    "legendre": lambda k: ((2 * k + 1) / (k + 1), 0, k / (k + 1)),
    "chebyshev": lambda k: (2 if k else 1, 0, 1),
    "second_chebyshev": lambda k: (2, 0, 1),
    "hermite": lambda k: (2, 0, 2 * k),
    "hermite_e": lambda k: (1, 0, k),
    "laguerre": lambda k: (-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)),
}


def _series(family: str, x: Any, c: Any) -> Any:
    """By Clenshaw's recurrence (1955)."""
    x, c = inexact(x), _coefficients(c)
    require(c.ndim == 1, "evaluates a table of polynomials")
    if family == "polynomial":
        return polyval(c[::-1], x)
    if not is_known(x):
        defer_if(np.isinf(x))
    total, later = c[-1] + 0 * x, 0.0
    for k in range(len(c) - 2, -1, -1):
        a, b, _ = RECURRENCES[family](k)
        total, later = c[k] + (a * x + b) * total - RECURRENCES[family](k + 1)[2] * later, total
    return total


class Series(NamedTuple):
    """What the classes of `np.polynomial` make of coefficients that vary."""

    family: str
    coef: Any
    offset: Any
    scale: Any

    @rule()
    def __call__(self, x: Any) -> Any:
        return _series(self.family, self.offset + self.scale * operand(x), self.coef)


def _construct(family: str, cls: Any, coef: Any, domain: Any = None, window: Any = None) -> Series:
    mapping = cls([0], fixed(domain, "a domain"), fixed(window, "a window")).mapparms()
    return Series(family, _coefficients(coef).copy(), *mapping)


_CLASSES = {
    polynomial.Polynomial: ("polynomial", "polyval"),
    polynomial.Chebyshev: ("chebyshev", "chebval"),
    polynomial.Legendre: ("legendre", "legval"),
    polynomial.Hermite: ("hermite", "hermval"),
    polynomial.HermiteE: ("hermite_e", "hermeval"),
    polynomial.Laguerre: ("laguerre", "lagval"),
}
for _class, (_family, _name) in _CLASSES.items():
    rule(_class)(functools.partial(_construct, _family, _class))
    rule(getattr(getattr(polynomial, _family), _name))(functools.partial(_series, _family))
rule(polynomial.Polynomial.__call__)(lambda p, x: Series(_CLASSES[type(p)][0], p.coef, *p.mapparms())(x))
rule(polynomial.polynomial.polyfit)(lambda x, y, deg, *, w=None: polyfit(x, y, deg, w=w)[::-1])
