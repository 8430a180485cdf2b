"""Rules for interpolation on a grid in several variables."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from thalweg.compiler.arrays.building import as_array
from thalweg.compiler.arrays.helpers import defer_if, raise_if
from thalweg.compiler.arrays.rules import Operand, Value, rule
from thalweg.compiler.rules.arguments import fixed, inexact, real_array, require
from thalweg.compiler.rules.numpy.interpolation import Taps, interval_of, looked_up, tensor_sum
from thalweg.compiler.rules.stand_ins import stand_in

MAX_AXES = 6  # Each doubles the work.


def _linear_taps(knots: Any, x: Any, method: str) -> Taps:
    k = interval_of(knots, x)
    share = (x - looked_up(knots, k)) / looked_up(np.diff(knots), k)
    return [(k, 1 - share), (k + 1, share)] if method == "linear" else [(k + (share > 0.5), 1.0)]


@stand_in("a RegularGridInterpolator")
class Grid(NamedTuple):
    axes: tuple[Any, ...]
    entries: Any
    kind: str
    raises: bool
    fill: Any

    @rule()
    def __call__(self, xi: Any) -> Value:
        if isinstance(xi, tuple) and len(xi) > 1:
            coordinates = [*np.broadcast_arrays(*[real_array(inexact(x), "an interpolator") for x in xi])]
        else:
            points = real_array(inexact(xi[0] if isinstance(xi, tuple) else xi), "an interpolator")
            points = points.reshape(-1, len(self.axes)) if points.ndim == 1 else points
            require(points.ndim, "gives an interpolator a single number")
            coordinates = [points[..., k] for k in range(points.shape[-1])]
        require(len(coordinates) == len(self.axes), "gives an interpolator points of the wrong size")
        pairs = list(zip(self.axes, coordinates, strict=True))
        defer_if(~np.isfinite(sum(coordinates)))
        is_outside = functools.reduce(operator.or_, [(x < knots[0]) | (x > knots[-1]) for knots, x in pairs])
        if self.raises:
            raise_if(is_outside, ValueError)
        value = tensor_sum(self.entries, [_linear_taps(knots, x, self.kind) for knots, x in pairs])
        return as_array(value if self.raises or self.fill is None else np.where(is_outside, self.fill, value))


@rule(interpolate.RegularGridInterpolator)
def grid(
    points: Any,
    values: Operand,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
) -> Grid:
    axes, entries = [np.asarray(fixed(axis, "a grid"), float) for axis in points], as_array(inexact(values))
    require(method in ("linear", "nearest"), f"interpolates on a grid by the method {method!r}")
    is_usual = entries.shape == tuple(map(len, axes)) and entries.dtype == float and min(entries.shape) > 1
    require(is_usual and len(axes) <= MAX_AXES, "interpolates on a grid of this shape or type")
    entries = entries[tuple(slice(None, None, 1 if axis[0] < axis[-1] else -1) for axis in axes)]
    axes = [axis if axis[0] < axis[-1] else axis[::-1] for axis in axes]
    require(all((np.diff(axis) > 0).all() for axis in axes), "interpolates on a grid that is out of order")
    return Grid(tuple(axes), entries, method, bounds_error, fill_value)


@rule(interpolate.RegularGridInterpolator.__call__)
def _call_grid(f: Any, xi: Any, method: str | None = None) -> Value:
    return grid(f.grid, f.values, method or f.method, f.bounds_error, f.fill_value)(xi)


@rule(interpolate.interpn)
def interpn(points: Any, values: Operand, xi: Any, *args: Any, **options: Any) -> Value:
    found = grid(points, values, *args, **options)(xi)
    return np.atleast_1d(found)


def _spline_taps(t: np.ndarray, degree: int, x: Any, order: int) -> Taps:
    """The B-splines that aren't zero at x, or their derivatives (de Boor 1972). FITPACK holds the ends."""
    require(order < degree, "differentiates a spline in two variables too often")
    x = np.clip(x, t[degree], t[-degree - 1])
    k = interval_of(t[degree : len(t) - degree], x)
    knots = [looked_up(t, k + offset) for offset in range(1, 2 * degree + 1)]
    weights: list[Any] = [1.0]
    for level in range(1, degree + 1):
        raised: list[Any] = [0.0]
        for weight, left, right in zip(weights, knots[degree - level :], knots[degree:], strict=False):
            share = weight / (right - left)
            falling, rising = (right - x, x - left) if level <= degree - order else (-level, level)
            raised[-1:] = raised[-1] + falling * share, rising * share
        weights = raised
    return [(k + offset, weight) for offset, weight in enumerate(weights)]


@rule(interpolate.BivariateSpline.__call__)
def _call_surface(f: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Value:
    (across, up, terms), (m, n) = f.tck[:3], f.degrees
    x, y = (real_array(inexact(values), "a spline") for values in (x, y))
    if grid:
        require(max(x.ndim, y.ndim) < 2, "evaluates a spline on a grid whose axes aren't vectors")
        x, y = x.reshape(-1, 1), y.reshape(1, -1)
        for values in (x.ravel(), y.ravel()):
            if len(values) > 1:
                raise_if(~(np.diff(values) >= 0), ValueError)
    defer_if(np.isnan(x + y))
    taps = _spline_taps(across, m, x, fixed(dx, "an order")), _spline_taps(up, n, y, fixed(dy, "an order"))
    return as_array(tensor_sum(terms.reshape(len(across) - m - 1, -1), taps))


rule(interpolate.BivariateSpline.ev)(lambda f, xi, yi, dx=0, dy=0: _call_surface(f, xi, yi, dx, dy, False))
