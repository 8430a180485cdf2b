"""The rule for whether a compiled value agrees with Python's."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# Empirical. Sums are taken in another order and maths libraries differ by a few ulp, which a residual
# that nearly cancels then magnifies. A wrong translation is almost never this close.
RELATIVE_TOLERANCE = {"float64": 1e-7, "float32": 5e-3}
SCALE_TOLERANCE = {"float64": 1e-12, "float32": 1e-5}


def agrees(compiled: ArrayLike, reference: ArrayLike, dtype: DTypeLike, scale: float = 0.0) -> bool:
    """Whether every compiled value is the reference, but for rounding in `dtype`. NaN equals NaN.

    `scale` is a typical size of the cost elsewhere. Near a minimum of zero the cost is all cancellation,
    and its error follows that size, not its own.
    """
    if isinstance(compiled, float) and isinstance(
        reference, float
    ):  # The usual case, spared NumPy's overhead.
        error, size = abs(float(compiled) - float(reference)), abs(float(reference))
        if error == 0 or error < RELATIVE_TOLERANCE["float64"] * size:
            return True
    name = np.dtype(dtype).name
    with np.errstate(all="ignore"):
        ours = np.asarray(compiled, dtype=np.float64)
        theirs = np.asarray(reference, dtype=np.float64)
        floor = SCALE_TOLERANCE[name] * abs(scale) if np.isfinite(scale) else 0.0
        allowed = RELATIVE_TOLERANCE[name] * np.abs(theirs) + floor + float(np.finfo(name).tiny)
        close = np.isfinite(theirs) & (np.abs(ours - theirs) <= allowed)
        return bool(np.all(close | (ours == theirs.astype(name)) | (np.isnan(ours) & np.isnan(theirs))))
