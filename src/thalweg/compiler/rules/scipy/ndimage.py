"""Rules for the linear filters of scipy.ndimage, and its resampling."""

import functools
import operator
from typing import Any

import numpy as np
from scipy import ndimage

from thalweg.compiler.arrays.building import as_array, is_known
from thalweg.compiler.arrays.helpers import defer_if
from thalweg.compiler.arrays.rules import Value, rule
from thalweg.compiler.rules.arguments import axis_last, defer_unless_finite, fixed, inexact, moved, require
from thalweg.compiler.rules.numpy.convolution import sliding_sums, vectors
from thalweg.compiler.rules.numpy.interpolation import Taps, tensor_sum

MAX_RESAMPLED_AXES = 3
_PADDING: dict[str, Any] = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
_NO_BLUR = 1e-15  # Up to this sigma `gaussian_filter` copies its input. At zero `gaussian_filter1d` raises.


def _filtered(signal: Any, taps: Any, before: int, axis: int, mode: str, cval: Any) -> Value:
    signal, (taps,) = as_array(signal), vectors(taps)
    require(signal.kind == "f" and taps.kind != "c" and signal.size, "filters integers or complex numbers")
    signal = axis_last(signal, axis)
    require(mode in (*_PADDING, "constant"), f"filters in the mode {mode!r}")
    widths = [(0, 0)] * (signal.ndim - 1) + [(before, len(taps) - 1 - before)]
    padded = (
        np.pad(signal, widths, _PADDING[mode])
        if mode in _PADDING
        else np.pad(signal, widths, constant_values=cval)
    )  # type: ignore[call-overload]
    if signal.ndim == 1:
        return sliding_sums(as_array(padded), taps, 0, len(signal))
    # The rows are filtered as one, and the sums that straddle two of them are dropped.
    sums = sliding_sums(as_array(padded.ravel()), taps, 0, padded.size).reshape(padded.shape)
    return moved(sums[..., : signal.shape[-1]], -1, axis).copy()


@rule(ndimage.correlate1d)
def correlate1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return _filtered(input, weights, len(weights) // 2, axis, mode, cval)


@rule(ndimage.convolve1d)
def convolve1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    return _filtered(input, weights[::-1], (len(weights) - 1) // 2, axis, mode, cval)


@rule(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    return correlate1d(input, np.ones(fixed(size, "a width")) / size, axis, mode=mode, cval=cval)


@rule(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Value:
    require(radius is not None or is_known(sigma), "lets a filter's sigma vary without giving its radius")
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    require(not np.ndim(sigma), "gives a filter several sigmas")
    defer_if(np.logical_not(sigma > _NO_BLUR))
    weights = np.exp(-0.5 / np.square(inexact(sigma)) * np.arange(-reach, reach + 1) ** 2)
    return correlate1d(input, weights / np.sum(weights), axis, mode=mode, cval=cval)


@rule(ndimage.gaussian_filter)
def gaussian_filter(input: Any, sigma: Any, **options: Any) -> Value:
    require(
        "axis" not in options and not np.ndim(options.get("radius", 0)), "gives gaussian_filter these options"
    )
    result = as_array(input).copy()
    sigmas = list(sigma) if np.ndim(sigma) else [sigma] * result.ndim
    for axis, width in zip(range(result.ndim), sigmas, strict=True):
        if not is_known(width) or fixed(width, "data") > _NO_BLUR:
            result = gaussian_filter1d(result, width, axis, **options)
    return result


def _taps(x: Any, length: int, order: int) -> Taps:
    """Of the B-spline of this order, for an x within the axis. Indices past its ends are mirrored."""
    k = np.clip(np.floor(x), 0, length - 2).astype(int)
    t, u = x - k, 1 - (x - k)
    if order == 1:
        return [(k, u), (k + 1, t)]
    weights = u * u * u / 6, (t * t * (t - 2) * 3 + 4) / 6, (u * u * (u - 2) * 3 + 4) / 6, t * t * t / 6
    places = abs(k - 1), k, k + 1, length - 1 - abs(length - 3 - k)
    return list(zip(places, weights, strict=True))


@rule(ndimage.map_coordinates)
def map_coordinates(
    input: Any, coordinates: Any, *, order: int = 3, mode: str = "constant", cval: Any = 0.0
) -> Value:
    image, axes = as_array(input), [inexact(axis) for axis in coordinates]
    is_usual = (order, mode) in ((1, "constant"), (1, "nearest"), (3, "constant"))
    require(is_usual, f"resamples by the order {order} in the mode {mode!r}")
    is_image = image.kind == "f" and image.ndim == len(axes) <= MAX_RESAMPLED_AXES and min(image.shape) > 2
    require(is_image, "resamples an array of this shape or type")
    if order == 3:
        image = as_array(ndimage.spline_filter(fixed(image, "an image with cubic resampling"), mode="mirror"))
    defer_unless_finite(image, *axes)
    held = [np.clip(x, 0, length - 1) for x, length in zip(axes, image.shape, strict=True)]
    value = tensor_sum(image, [_taps(x, length, order) for x, length in zip(held, image.shape, strict=True)])
    is_outside = functools.reduce(operator.or_, map(operator.ne, held, axes))
    return as_array(value if mode == "nearest" else np.where(is_outside, cval, value))


@rule(ndimage.shift)
def shift(input: Any, shift: Any, **options: Any) -> Value:
    places = np.ogrid[tuple(map(slice, np.shape(input)))]
    shifts = list(shift) if np.ndim(shift) else [shift] * len(places)
    return map_coordinates(input, [k - by for k, by in zip(places, shifts, strict=True)], **options)
