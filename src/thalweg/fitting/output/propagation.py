"""The errors of a function of the parameters."""

from collections.abc import Callable

import numpy as np

from thalweg.fitting.curvature import natural_steps, slope_despite_noise

LEAST_LOSS = 1e-4  # The share of a variance that may be lost in rounding before that is mended.


def propagate(
    function: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    covariance: np.ndarray,
    box: tuple[np.ndarray, ...],
    roots: Callable[[], np.ndarray | None],
    least_steps: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The delta method, for x[..., n]. The error is infinite where an undetermined parameter has a say.

    `roots` may give square roots of the covariances, for when those have too few digits.
    """
    errors = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
    steps = np.maximum(natural_steps(x, errors), 0 if least_steps is None else least_steps)
    value, wide = function(x), np.where(np.isfinite(errors), np.maximum(errors / 2, steps), steps)
    with np.errstate(all="ignore"):
        columns = [
            slope_despite_noise(function, x, value, i, (steps, wide), *box) for i in range(x.shape[-1])
        ]
        slopes = np.stack(columns, axis=-1)
        known = np.where(np.isfinite(covariance), covariance, 0)
        variance = np.einsum("...i,...ij,...j->...", slopes.conj(), known, slopes).real
        rounding = (
            np.finfo(float).eps * np.sum(abs(slopes) * np.where(errors < np.inf, errors, 0), axis=-1) ** 2
        )
        if (is_lost := rounding > LEAST_LOSS * variance).any():  # As for a line through timestamps.
            variance = np.maximum(variance, 0) + rounding * is_lost
            if (root := roots()) is not None:
                finer = np.sum(abs(np.einsum("...i,...ij->...j", slopes, root.reshape(known.shape))) ** 2, -1)
                variance = np.where(np.isfinite(finer), finer, variance)
        variance += np.where(np.isnan(errors) | ((slopes != 0) & np.isinf(errors)), errors, 0).sum(axis=-1)
    return value, np.sqrt(np.maximum(variance, 0))
