"""Rules for the splines of scipy.interpolate, in one variable."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from thalweg.compiler.arrays.building import as_array, is_known
from thalweg.compiler.arrays.helpers import defer_if, raise_if
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.library.arguments import defer_unless_finite, fixed, inexact, require, unwrapped
from thalweg.compiler.library.interpolation import interval_of, looked_up

MAX_VARYING_VALUES = 200  # A spline's pieces are a dense linear function of its values.
_DEGREES = {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}
_FITPACK_ENDS = {0: "extend", 1: (0.0, 0.0), 2: "raise", 3: "hold"}


class Pieces(NamedTuple):
    """A piecewise polynomial, laid out as SciPy's PPoly."""

    x: Any
    c: Any
    ends: Any  # "extend", "hold", "periodic", "raise", or the values below and above.

    @rule()
    def __call__(self, x: Any, nu: int = 0) -> Any:
        x, knots, c = inexact(x), self.x, self.derivative(nu).c
        if self.ends in ("hold", "periodic"):
            require(self.ends == "periodic" or not nu, "differentiates a spline that is held at its ends")
            x = (
                np.clip(x, knots[0], knots[-1])
                if self.ends == "hold"
                else knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
            )
        defer_if(np.isinf(x))
        k = interval_of(knots, x)
        offset = x - looked_up(knots, k)
        value = functools.reduce(lambda total, row: total * offset + looked_up(row, k), c, 0.0)
        if self.ends == "raise":
            raise_if((x < knots[0]) | (x > knots[-1]), ValueError)
        elif isinstance(self.ends, tuple):
            value = np.where(x < knots[0], self.ends[0], np.where(x > knots[-1], self.ends[1], value))
        return unwrapped(value)

    @rule()
    def derivative(self, nu: int = 1) -> "Pieces":
        degree = len(self.c) - 1
        require(0 <= fixed(nu, "the order of a derivative") <= degree, "differentiates a spline to nothing")
        factors = np.array([math.perm(power, nu) for power in range(degree, nu - 1, -1)])
        return self._replace(c=self.c[: degree + 1 - nu] * factors[:, None]) if nu else self


def _ends(extrapolate: Any) -> Any:
    return "periodic" if extrapolate == "periodic" else "extend" if extrapolate else (math.nan, math.nan)


def _from_knots(t: Any, c: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """A B-spline's breaks and polynomial coefficients."""
    breaks, spline = np.unique(t[k : len(t) - k]), interpolate.BSpline(t, c, k)
    return breaks, np.array([spline(breaks[:-1], nu) / math.factorial(nu) for nu in range(k, -1, -1)])


def _curve(breaks: Any, c: Any, ends: Any) -> Pieces:
    require(c.ndim == 2 and c.dtype.kind == "f" and breaks[0] < breaks[-1], "evaluates a spline of vectors")
    return Pieces(breaks, c, ends)


def _linear_in(y: Any, build: Callable[[np.ndarray], tuple[Any, Any]], ends: Any) -> Pieces:
    """SciPy builds the spline of each unit vector, and the wanted one is their combination."""
    y = as_array(inexact(y))
    is_usual = y.ndim == 1 and y.kind == "f" and len(y) <= MAX_VARYING_VALUES
    require(is_usual, f"makes a spline of vectors, or of over {MAX_VARYING_VALUES} values that vary")
    defer_unless_finite(y)
    breaks, c = build(np.eye(len(y)))
    return Pieces(breaks, c @ y, ends)


def _interpolating(x: Any, y: Any, k: int, ends: Any, bc_type: Any = None) -> Pieces:
    x = np.asarray(fixed(x, "the knots of a spline"))
    require(bc_type in (None, "natural", "clamped", "not-a-knot"), "gives a spline these end conditions")
    return _linear_in(
        y, lambda unit: _from_knots(*interpolate.make_interp_spline(x, unit, k, bc_type=bc_type).tck), ends
    )


@rule(interpolate.CubicSpline)
def cubic_spline(x: Any, y: Any, *, bc_type: Any = "not-a-knot", extrapolate: Any = None) -> Pieces:
    x, conditions = fixed(x, "the knots of a spline"), fixed(bc_type, "end conditions")
    names = [conditions] if isinstance(conditions, str) else conditions
    require(
        all(name in ("natural", "clamped", "not-a-knot") for name in names),
        "gives a spline these end conditions",
    )

    def build(unit: np.ndarray) -> tuple[Any, Any]:
        spline = interpolate.CubicSpline(x, unit, bc_type=conditions)
        return spline.x, spline.c

    return _linear_in(y, build, _ends(extrapolate is None or extrapolate))


@rule(interpolate.BSpline)
def b_spline(t: Any, c: Any, k: int, extrapolate: Any = True) -> Pieces:
    t = np.asarray(fixed(t, "the knots of a spline"), float)
    return _linear_in(c, lambda unit: _from_knots(t, unit, k), _ends(extrapolate))


class Table(NamedTuple):
    """What `interp1d` makes of values that vary. It has no derivatives."""

    curve: Pieces

    @rule()
    def __call__(self, x: Any) -> Any:
        return self.curve(x)


@rule(interpolate.interp1d)
def interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    *,
    bounds_error: bool | None = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Table:
    x, y = as_array(inexact(x)), as_array(inexact(y))
    require(
        kind in _DEGREES and x.ndim == 1 and x.shape == y.shape, "calls interp1d on tables, or of this kind"
    )
    if isinstance(fill_value, str):
        require(fill_value == "extrapolate" and not bounds_error, "gives interp1d a bad fill_value")
        ends: Any = "extend"
    else:
        ends = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
        require(not any(map(np.ndim, ends)), "gives interp1d several values for an end")
        ends = ends if bounds_error is not None and not bounds_error else "raise"
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    if _DEGREES[kind] > 1:
        return Table(_interpolating(x, y, _DEGREES[kind], ends))
    require(x.kind == y.kind == "f", "interpolates complex numbers")
    slopes = np.diff(y) / np.diff(x)
    defer_unless_finite(slopes)
    return Table(Pieces(x, np.stack([slopes, y[:-1]]), ends))


@rule(interpolate.interp1d.__call__)
def _call_interp1d(f: Any, x: Any) -> Any:
    require(isinstance(f, interpolate.interp1d), "evaluates this interpolator at points that vary")
    kind = {2: "quadratic", 3: "cubic"}.get(f._spline.k, "") if f._kind == "spline" else f._kind
    table = interp1d(
        f.x, f.y, "linear" if kind in _DEGREES else kind, bounds_error=f.bounds_error, fill_value=f.fill_value
    )
    if kind == "linear":
        return table(x)
    return _curve(*_from_knots(f._spline.t, f._spline.c.ravel(), f._spline.k), table.curve.ends)(x)


@rule(interpolate.PPoly.__call__)
def _call_ppoly(f: Any, x: Any, nu: int = 0) -> Any:
    require(isinstance(f, interpolate.PPoly), "evaluates a Bernstein polynomial at points that vary")
    return _curve(f.x, f.c, _ends(f.extrapolate))(x, nu)


@rule(interpolate.splev)
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    t, c, k = tck
    require(ext in _FITPACK_ENDS, "gives splev a bad ext")
    if is_known(c):
        return _curve(*_from_knots(*fixed((t, c, k), "knots")), _FITPACK_ENDS[ext])(x, der)
    return b_spline(t, c, k)._replace(ends=_FITPACK_ENDS[ext])(x, der)


rule(interpolate.make_interp_spline)(
    lambda x, y, k=3, *, bc_type=None: _interpolating(x, y, k, "extend", bc_type)
)
rule(interpolate.BSpline.__call__)(
    lambda f, x, nu=0: _curve(*_from_knots(*f.tck), _ends(f.extrapolate))(x, nu)
)
rule(interpolate.UnivariateSpline.__call__)(lambda f, x, nu=0: splev(x, f._eval_args, nu, f.ext))
