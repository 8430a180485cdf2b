"""Rules for the linear filters of scipy.ndimage, on vectors."""

from typing import Any

import numpy as np
from scipy import ndimage

from thalweg.compiler.arrays.building import is_known
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.library.arguments import fixed, require
from thalweg.compiler.library.convolution import sliding_sums, vectors

_PADDING: dict[str, Any] = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def _filtered(signal: Any, taps: Any, before: int, axis: int, mode: str, cval: Any) -> Any:
    signal, taps = vectors(signal, taps)
    require(
        signal.kind == "f" and taps.kind != "c" and axis in (0, -1), "filters integers or complex numbers"
    )
    require(mode in (*_PADDING, "constant"), f"filters in the mode {mode!r}")
    widths = (before, len(taps) - 1 - before)
    padded = (
        np.pad(signal, widths, _PADDING[mode])
        if mode in _PADDING
        else np.pad(signal, widths, constant_values=cval)
    )  # type: ignore[call-overload]
    return sliding_sums(vectors(padded)[0], taps, 0, len(signal))


@rule(ndimage.correlate1d)
def correlate1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return _filtered(input, weights, len(weights) // 2, axis, mode, cval)


@rule(ndimage.convolve1d)
def convolve1d(input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return _filtered(input, weights[::-1], (len(weights) - 1) // 2, axis, mode, cval)


@rule(ndimage.uniform_filter1d)
def uniform_filter1d(input: Any, size: int, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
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
) -> Any:
    require(radius is not None or is_known(sigma), "lets a filter's sigma vary without giving its radius")
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    weights = np.exp(-0.5 / (sigma * sigma) * np.arange(-reach, reach + 1) ** 2)
    return correlate1d(input, weights / np.sum(weights), axis, mode=mode, cval=cval)


rule(ndimage.gaussian_filter)(lambda input, sigma, **options: gaussian_filter1d(input, sigma, **options))
