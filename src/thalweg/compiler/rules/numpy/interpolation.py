"""Searching a sorted array, and linear interpolation."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import as_array, is_known, is_scalar, stored
from thalweg.compiler.arrays.contents import Source
from thalweg.compiler.arrays.elements import Element, cast, is_nan
from thalweg.compiler.arrays.elementwise import map_elements
from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import METHODS, Operand, Value, rule
from thalweg.compiler.arrays.selections import padded
from thalweg.compiler.arrays.values import Array, Selection
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.rules.arguments import fixed, inexact, operand, real_array, require, unwrapped
from thalweg.compiler.rules.formulas import cases, floor, maximum, minimum, real

MAX_COUNTED = 8  # Among so few knots, comparing with each beats bisection, whose loads are scattered.

Taps = list[tuple[Any, Any]]  # Along one axis, the indices of the entries that count, with their weights.


def _count_before(knots: Source, is_before: Callable[[Node], Node]) -> Node:
    """How many knots `is_before` holds for, given that these come first."""
    (length,), count = knots.shape, cast(0, "i")
    if length <= MAX_COUNTED:
        return sum((cast(is_before(knots.pull((k,))), "i") for k in range(length)), count)
    while length > 1:
        half = length // 2
        count = is_before(knots.pull((count + half,))).select(count + half, count)
        length -= half
    return count + cast(is_before(knots.pull((count,))), "i")


def _count_on_grid(knots: Array, x: Node, is_before: Callable[[Node], Node]) -> Node | None:
    """The same for evenly spaced knots: the nearest is computed, and one comparison settles it."""
    values = knots.known()
    if values is None or len(values) <= MAX_COUNTED or len(values) > 10**6:
        return None
    first, step = float(values[0]), float(values[-1] - values[0]) / (len(values) - 1)
    if not step > 1e-6 * abs(first) or not np.all(
        abs(values - first - step * np.arange(len(values))) < step / 8
    ):
        return None
    place = floor((real(x) - first) * (1 / step) + 0.5)
    last = len(values) - 1
    nearest = minimum(maximum(cast((place < last).select(maximum(place, 0.0), last), "i"), 0), last)
    return nearest + cast(is_before(knots.source().pull((nearest,))), "i")


def _check_sorted(knots: Array) -> None:
    """On unsorted knots NumPy's answer depends on the course of its search."""
    require(knots.ndim == 1 and knots.size, "searches an array that is empty or not one-dimensional")
    if is_known(knots):
        require(np.all(knots.known()[1:] >= knots.known()[:-1]), "searches or interpolates in unsorted data")  # type: ignore[index]
    else:
        defer_if(~(knots[1:] >= knots[:-1]))
        defer_if(np.isnan(knots[0]))


@rule(np.searchsorted)
def searchsorted(a: Operand, v: Operand, side: str = "left") -> Any:
    knots, v = stored(real_array(a, "searchsorted")), operand(v)
    require(
        side in ("left", "right") and v.dtype.kind != "c", "gives searchsorted a bad side, or complex numbers"
    )
    _check_sorted(knots)
    if is_known(knots) and is_known(v):
        return np.searchsorted(fixed(knots, "data"), fixed(v, "data"), side)  # type: ignore[call-overload]
    source = knots.source()

    def count(x: Node) -> Node:
        def is_before(knot: Node) -> Node:
            return ~(x <= knot) if side == "left" else ~(x < knot)

        on_grid = _count_on_grid(knots, x, is_before)
        return _count_before(source, is_before) if on_grid is None else on_grid

    return eagerly(map_elements(count, v, dtype=int, cost=4 * knots.size.bit_length()))


def eagerly(value: Any) -> Value:
    """Compute now what reads other arrays than its operands, as those may be written later."""
    if not is_scalar(value):
        stored(value.values if isinstance(value, Selection) else value)
    return value


@rule(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Value:
    return searchsorted(bins, x, "left" if right else "right")


def interval_of(knots: Any, x: Any) -> Any:
    """For each x, the k at which knots[k] and knots[k + 1] enclose it, or the nearest such k."""
    return np.clip(searchsorted(knots, x, "right") - 1, 0, max(len(knots) - 2, 0))


def looked_up(table: Any, k: Any) -> Any:
    """table[k], for indices known to be in range, so that none is checked."""
    if is_known(k):
        return table[fixed(k, "data")]
    source = stored(as_array(table)).source()
    return eagerly(map_elements(lambda i: source.pull((i,)), k, dtype=table.dtype))


def tensor_sum(table: Any, axes: Sequence[Taps]) -> Any:
    """The weighted sum of a table's entries, over every combination of the axes' taps."""
    flat, strides = as_array(table).ravel(), [math.prod(table.shape[k + 1 :]) for k in range(table.ndim)]

    def term(taps: Sequence[tuple[Any, Any]]) -> Any:
        place = sum(index * stride for (index, _), stride in zip(taps, strides, strict=True))
        return functools.reduce(operator.mul, [weight for _, weight in taps], looked_up(flat, place))

    return functools.reduce(operator.add, map(term, itertools.product(*axes)))


def _on_segment(x: Node, x0: Node, y0: Element, x1: Node, y1: Element, slope: Element) -> Element:
    """NumPy's own steps, which matter where a value is infinite."""
    value = slope * (x - x0) + y0
    value = is_nan(value).select(slope * (x - x1) + y1, value)
    return cases(~is_nan(value) | is_nan(x), value, y0.equals(y1), y0, value)


@rule(np.interp)
def interp(
    x: Any, xp: Operand, fp: Operand, left: Any = None, right: Any = None, period: Operand | None = None
) -> Any:
    if isinstance(xp, Selection) or isinstance(fp, Selection):
        xp, fp = padded(xp, fp)
    x, knots, values = inexact(x), as_array(inexact(xp)), as_array(inexact(fp))
    if knots.shape != values.shape:
        raise ValueError("fp and xp are not of the same length")
    if values.kind == "c":
        require(left is None and right is None, "interpolates complex values with given ends")
        return interp(x, xp, values.real, period=period) + 1j * interp(x, xp, values.imag, period=period)
    if period is not None:
        period = abs(fixed(period, "a period"))
        wrapped = fixed(knots, "periodic knots") % period
        order = np.argsort(wrapped)[np.r_[-1, : len(knots), 0]]
        return interp(
            x % period, wrapped[order] + np.r_[-period, np.zeros(len(knots)), period], values[order]
        )
    require(len(knots) > 1, "interpolates between fewer than two points")
    k, stored_values = interval_of(knots, x), stored(values)
    x0, x1, y0, y1 = (looked_up(t, i) for t in (knots, stored_values) for i in (k, k + 1))
    is_plain = is_known(values) and is_known(knots)
    slope = looked_up(np.diff(values) / np.diff(knots), k) if is_plain else (y1 - y0) / (x1 - x0)
    inside = map_elements(_on_segment, x, x0, y0, x1, y1, slope, cost=8)
    # At a knot the value is the knot's, even beside one that isn't finite.
    inside = np.where(x == knots[-1], values[-1], np.where((x == x0) & ~np.isfinite(inside), y0, inside))
    inside = np.where(x > knots[-1], values[-1] if right is None else right, inside)
    return unwrapped(np.where(x < knots[0], values[0] if left is None else left, inside))


METHODS.update(searchsorted=np.searchsorted)
