"""The data of a fit, checked: x, y and sigma, and the points that are missing."""

import math
import reprlib
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np

from thalweg.fitting.inputs.parameters import Shape

CHUNK = 2**20  # Numbers checked at a time, so that a large batch needs no temporary of its own size.
_OMIT = ' To leave out the points with a NaN, use nan_policy="omit".'


class Data(NamedTuple):
    """For a batch, y has one leading axis over the problems."""

    y: np.ndarray
    sigma: np.ndarray | None  # In the model's shape, after such an axis if it differs by problem.
    whitening: np.ndarray | None  # The inverse of a covariance matrix's Cholesky factor.
    points: int | np.ndarray  # The real numbers that are fitted, in each problem.
    has_gaps: bool


def is_finite(values: np.ndarray) -> bool:
    return 0 not in np.isfinite(values).tobytes()  # On a small array, .all() takes three times as long.


def read_x(x: Any) -> Any:
    """Arrays and lists are copied as floats. In a tuple ints stay ints, which may be labels of groups."""
    if type(x) is np.ndarray and x.dtype.char == "d":
        return x.copy()
    has_arrays = isinstance(x, tuple | list) and any(getattr(part, "ndim", 0) for part in x)
    if has_arrays and (isinstance(x, tuple) or len({np.shape(part) for part in x}) > 1):
        return _like(x, [_widened(part, "f") if isinstance(part, np.ndarray | list) else part for part in x])
    return _widened(x, "iuf") if isinstance(x, np.ndarray | list | tuple | range) else x


def _like(x: Any, parts: list[Any]) -> tuple[Any, ...]:
    return x._make(parts) if hasattr(x, "_make") else tuple(parts)


def _widened(values: Any, kinds: str) -> Any:
    try:
        array = np.asanyarray(values)
    except ValueError:
        return values
    if np.ma.is_masked(array) or array.dtype.kind in kinds:
        return np.ma.filled(array.astype(complex if array.dtype.kind == "c" else float), np.nan)
    return np.array(array, np.int64 if array.dtype.kind in "iu" else None)


def columns_of(x: Any) -> dict[Any, np.ndarray]:
    """The numeric arrays in x, by their key in it. That is None for x itself."""
    if type(x) is np.ndarray:
        return {None: x} if x.dtype.kind in "iufc" else {}
    if hasattr(x, "dtype"):
        parts: Any = [(None, x)]
    else:
        parts = enumerate(x) if isinstance(x, tuple) else x.items() if hasattr(x, "items") else ()
    kinds = ("i", "u", "f", "c")
    return {k: np.asarray(v) for k, v in parts if getattr(getattr(v, "dtype", None), "kind", "") in kinds}


def without_gaps(
    x: Any, shape: Shape, omit: bool, curve: Callable[[Any], object]
) -> tuple[Any, np.ndarray | None]:
    """x with a real point's value in place of each NaN, and the mask of the points that had one."""
    missing = np.zeros(shape, bool)
    for key, column in columns_of(x).items():
        if is_finite(column) or (hasattr(x, "items") and not _is_used(x, key, curve)):
            continue
        label, gaps = "x" if key is None else f"x[{key!r}]", np.isnan(column)
        _refuse(label, column, np.isinf(column) if omit else ~np.isfinite(column), "must be finite")
        missing |= _by_point(label, gaps, shape)
        filled = np.where(gaps, column.flat[gaps.argmin()], column)
        if isinstance(x, tuple):
            x = _like(x, [filled if i == key else part for i, part in enumerate(x)])
        else:
            x = x.copy()
            x[slice(None) if key is None else key] = filled
    return x, missing if missing.any() else None


def _is_used(table: Any, key: object, curve: Callable[[Any], object]) -> bool:
    """A table's other columns may hold anything."""
    if key is None:
        return True
    rest = table.copy()
    del rest[key]
    try:
        curve(rest)
    except Exception:
        return True
    return False


def _by_point(label: str, gaps: np.ndarray, shape: Shape) -> np.ndarray:
    extra = gaps.ndim - len(shape)
    if extra > 0 and gaps.shape[extra:] == shape:
        return np.asarray(gaps.reshape(-1, *shape).any(axis=0))
    if extra > 0 and gaps.shape[:-extra] == shape:
        return np.asarray(gaps.reshape(*shape, -1).any(axis=-1))
    if not _broadcasts(gaps.shape, shape):
        raise ValueError(f"{label} has a NaN, and its shape {gaps.shape} doesn't say which point to omit.")
    return gaps


def read_numbers(label: str, values: Any) -> np.ndarray:
    """An array that may be the user's own. What is masked becomes NaN."""
    if type(values) is np.ndarray and values.dtype.kind in "iufc" and values.size:
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "bO" or (array.dtype.kind in "iu" and np.ma.is_masked(array)):
            array = array.astype(float)
        if array.dtype.kind not in "iufc" or values is None:
            raise TypeError
    except (TypeError, ValueError):
        if len(lengths := _row_lengths(values)) > 1:
            raise ValueError(
                f"{label} has rows of different lengths, from {min(lengths)} to {max(lengths)}. For data"
                " sets that share parameters, join them with np.concatenate, here and in the model. For"
                ' separate fits, pad them with NaN and use nan_policy="omit".'
            ) from None
        raise ValueError(f"{label} must be an array of numbers, not {reprlib.repr(values)}.") from None
    if array.size == 0:
        raise ValueError(f"{label} is empty: it has the shape {array.shape}.")
    return np.asarray(np.ma.filled(array, np.nan) if np.ma.is_masked(array) else array)


def _row_lengths(values: object) -> set[int]:
    rows = values if isinstance(values, list | tuple | np.ndarray) and np.iterable(values) else ()
    return {
        len(row) for row in rows if isinstance(row, Sized) and np.iterable(row) and not isinstance(row, str)
    }


def read_data(
    y: np.ndarray, sigma: Any, shape: Shape, missing: np.ndarray | None, omit: bool, counts: bool
) -> Data:
    """Check y and sigma for a model of this shape. `missing` marks points that every problem lacks."""
    is_complex, leading = y.dtype.kind == "c", y.shape[: y.ndim - len(shape)]
    if counts and (is_complex or sigma is not None):
        raise ValueError('loss="poisson" fits real counts, whose variance is their mean: it takes no sigma.')
    if not leading:  # A copy, as the caller may fill the same array again before reading the fit.
        y = y.astype(complex if is_complex else float, order="C")
    covariance = None
    if sigma is not None:
        sigma = read_numbers("sigma", sigma)
        if sigma.dtype.kind == "c":
            raise ValueError("sigma must be real. It serves both parts of a complex y.")
        if sigma.shape == (math.prod(shape),) * 2 and not _broadcasts(sigma.shape, y.shape):
            covariance, sigma = sigma, None
        else:
            sigma = _by_problem(sigma, leading, shape)
    rows = y.reshape(-1, *shape)
    points = _count_points(rows, sigma, missing, leading, omit, counts)
    has_gaps, whitening = bool(points.min() < rows[0].size), None
    if not points.any():
        raise ValueError("No point is left to fit: every one has a NaN or an infinite sigma.")
    if covariance is not None:
        lacked = (np.isnan(rows[i]) | (False if missing is None else missing) for i in np.flatnonzero(points))
        gaps = next(lacked)
        if has_gaps and any((own != gaps).any() for own in lacked):
            raise ValueError("With a covariance matrix as sigma, every problem must lack the same points.")
        whitening = _whitening(covariance, ~gaps.ravel())
    points <<= is_complex
    return Data(rows if leading else y, sigma, whitening, points if leading else int(points[0]), has_gaps)


def plain_sigma(sigma: Any, shape: Shape) -> np.ndarray | None:
    """As `read_data` gives it, if it is one good number or a row of them; or else None."""
    if type(sigma) in (float, np.float64) and 0 < sigma < math.inf:
        return _uneven(np.full(shape, sigma))
    is_row = type(sigma) is np.ndarray and sigma.shape == shape and sigma.dtype.char == "d"
    return _uneven(sigma.copy()) if is_row and is_finite(sigma) and 0 not in (sigma > 0).tobytes() else None


def _uneven(sigma: np.ndarray) -> np.ndarray:
    """Change the last digit of one entry. The compiler builds an array of one number into the code, and
    would compile again for each new level of noise."""
    if sigma.size > 1 and sigma.item(0) == sigma.item(-1):
        sigma.flat[-1] *= 1 + 2**-50
    return sigma


def _broadcasts(given: Shape, shape: Shape) -> bool:
    return len(given) <= len(shape) and all(
        a in (1, b) for a, b in zip(given[::-1], shape[::-1], strict=False)
    )


def _by_problem(sigma: np.ndarray, leading: Shape, shape: Shape) -> np.ndarray:
    if not _broadcasts(sigma.shape, leading + shape):
        size, hint = (
            math.prod(shape),
            " For one number in each problem, use sigma[..., None]." * bool(leading),
        )
        raise ValueError(
            f"sigma has the shape {sigma.shape}, but must broadcast to y's, {leading + shape}, or be a"
            f" covariance matrix of the shape {(size, size)}.{hint}"
        )
    if sigma.ndim <= len(shape):
        return _uneven(np.broadcast_to(sigma, shape).astype(float, order="C"))
    own = sigma.shape[sigma.ndim - len(shape) :]
    return np.broadcast_to(sigma, leading + own).reshape(-1, *own)


def _count_points(
    rows: np.ndarray,
    sigma: np.ndarray | None,
    missing: np.ndarray | None,
    leading: Shape,
    omit: bool,
    counts: bool,
) -> np.ndarray:
    """Those of each problem that have no NaN and some weight. Raises for a value that can't be fitted."""
    points, step = np.empty(len(rows), np.int64), max(1, CHUNK // rows[0].size)
    for first in range(0, len(rows), step):
        y = rows[first : first + step]
        gaps = np.isnan(y) if omit else np.zeros(y.shape, bool)
        if missing is not None:
            gaps |= missing
        checks = [("y", y, ~np.isfinite(y), "must be finite")]
        if counts:
            checks.append(("y", y, y < 0, 'must be counts, of 0 or more, for loss="poisson"'))
        if sigma is not None:
            own = sigma[first : first + step] if sigma.ndim == rows.ndim else sigma
            gaps |= np.isnan(own) & omit | (own == np.inf)
            checks.append(("sigma", own, ~(own > 0), "must be positive"))
        for label, values, wrong, rule in checks:
            if np.count_nonzero(wrong := wrong & ~gaps):
                shape = leading + y.shape[1:] if values.ndim == y.ndim else values.shape
                _refuse(label, np.broadcast_to(values, y.shape), wrong, rule, shape, first * y[0].size)
        points[first : first + step] = y[0].size - gaps.reshape(len(y), -1).sum(axis=1)
    return points


def _refuse(
    label: str, values: np.ndarray, wrong: np.ndarray, rule: str, shape: Shape | None = None, offset: int = 0
) -> None:
    """`values` are those from the flat index `offset` of an array of this shape."""
    if wrong.any():
        shape, value = values.shape if shape is None else shape, values.flat[first := int(wrong.argmax())]
        index = ", ".join(map(str, np.unravel_index((offset + first) % math.prod(shape), shape)))
        raise ValueError(f"{label} {rule}, but {label}[{index}] is {value}.{_OMIT * bool(np.isnan(value))}")


def _whitening(covariance: np.ndarray, kept: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve_triangular

    matrix, whitening = covariance[np.ix_(kept, kept)].astype(float), np.zeros(covariance.shape)
    with np.errstate(all="ignore"):
        roots = np.sqrt(np.diag(matrix))
        asymmetry = abs(matrix - matrix.T) / roots / roots[:, None]
    try:
        if not asymmetry.max() < 1e-6:
            raise np.linalg.LinAlgError
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("As a covariance matrix, sigma must be symmetric and positive definite.") from None
    whitening[np.ix_(kept, kept)] = solve_triangular(factor, np.eye(len(matrix)), lower=True)
    return whitening
