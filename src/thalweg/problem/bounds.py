"""Bounds as users write them, checked and turned into two arrays."""

import numbers
import reprlib
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

Box = tuple[np.ndarray, np.ndarray]  # (lower, upper)

_FORM = "bounds must be (low, high) pairs, one for each variable, or SciPy's Bounds"
_ARRAY_ENDS = "an end can be an array only in a batch, with an entry for each problem"


class ReversedBounds(ValueError):
    """A lower bound exceeds its upper one."""


class MiscountedBounds(ValueError):
    """There isn't one pair for each variable."""


def box(
    bounds: object,
    dtype: np.dtype,
    size: int | None = None,
    names: Sequence[str] | None = None,
    problems: int | None = None,
    nan_is_open: bool = False,
) -> Box:
    """The flat arrays (lower, upper) of this dtype. None and infinity are open ends.

    No number between the results lies outside what the user wrote, except that equal ends, which fix a
    variable, go to the nearest number of the dtype. Given `size`, a single pair serves every variable.
    If an end has an entry for each of the `problems` of a batch, both arrays are [problems, size].
    """
    lower, upper = _ends(bounds, size, problems)
    count = lower.shape[-1]
    if size is not None and count == 1:
        lower, upper = np.repeat(lower, size, -1), np.repeat(upper, size, -1)
    elif size is not None and count != size:
        raise MiscountedBounds(f"bounds has {count} pairs, but there are {size} variables.")
    if count == 0:
        raise ValueError(f"{_FORM}, but it is empty.")
    check = partial(refuse, (lower, upper), names)
    if np.count_nonzero(lower < upper) < lower.size:  # Ends that are in order pass all three.
        if nan_is_open:
            np.fmax(lower, -np.inf, out=lower)
            np.fmin(upper, np.inf, out=upper)
        check(np.isnan(lower) | np.isnan(upper), "has a NaN; an open end is None or infinity")
        check(lower > upper, "is reversed: the lower bound exceeds the upper", ReversedBounds)
        check((lower == np.inf) | (upper == -np.inf), "holds no finite number")
    if dtype == np.float64:
        return lower, upper
    low, high = _round_inwards(lower, upper, dtype)
    check((low > high) | (low == np.inf) | (high == -np.inf), f"holds no {dtype} number")
    return low, high


def hull(ends: Box) -> tuple[Box, Box | None]:
    """The least box that holds every problem's; and the problems' own, unless they share one."""
    return (ends, None) if ends[0].ndim == 1 else ((ends[0].min(axis=0), ends[1].max(axis=0)), ends)


def _ends(bounds: Any, size: int | None, problems: int | None) -> Box:
    try:
        if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
            pairs = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), axis=-1).reshape(-1, 2)
        else:
            rows = bounds if hasattr(bounds, "__array__") else list(bounds)
            pairs = _own_pairs(rows, problems) if problems and _varies(rows, size) else _pairs(rows)
        if pairs.dtype.kind == "O":
            pairs = np.where(np.equal(pairs, None), [-np.inf, np.inf], pairs)  # type: ignore[call-overload]
            if any(isinstance(end, str | bytes) for end in pairs.flat):
                raise TypeError("text is not a number")
        elif pairs.dtype.kind not in "biuf":
            raise TypeError("the ends must be real numbers")
        return pairs[..., 0].astype(np.float64), pairs[..., 1].astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{_FORM}: {error}.") from None


def _varies(rows: Any, size: int | None) -> bool:
    """Whether an end is an array. Pairs that are nested in the shape of x are not a row for each variable."""
    if size is not None and len(rows) not in (1, size):
        return False
    if not isinstance(rows, list):
        return np.ndim(rows) == 3 and np.shape(rows)[1] == 2 and np.shape(rows)[2] > 1
    pairs = (row for row in rows if isinstance(row, Collection) and len(row) == 2)
    return any(np.size(end) > 1 for pair in pairs for end in pair)


def _own_pairs(rows: Any, problems: int) -> np.ndarray:
    """[problems, variables, 2]"""
    ends = [
        np.asarray(open_end if end is None else end)
        for row in rows
        for end, open_end in zip(_pair(row), (-np.inf, np.inf), strict=True)
    ]
    for end in ends:
        if end.shape not in ((), (1,), (problems,)):
            raise ValueError(f"an end has the shape {end.shape}, and the batch has {problems} problems")
    return np.stack([np.broadcast_to(end, problems) for end in ends], axis=1).reshape(problems, -1, 2)


def _pairs(rows: Any) -> np.ndarray:
    try:
        pairs = np.asarray(rows)
    except ValueError:
        # SciPy lets an end be an array of one number.
        pairs = np.array([[_end(end) for end in _pair(row)] for row in rows], object)
    if pairs.ndim == 3 and pairs.shape[1:] == (2, 1):
        pairs = pairs[..., 0]
    if pairs.size and (pairs.ndim < 2 or pairs.shape[-1] != 2):
        hint = "; one pair is written [(low, high)]" if pairs.shape == (2,) else ""
        hint += f"; {_ARRAY_ENDS}" * (pairs.ndim == 3 and pairs.shape[1] == 2)
        raise ValueError(f"got the shape {pairs.shape}{hint}")
    return pairs.reshape(-1, 2)


def _pair(row: Any) -> Any:
    if np.isscalar(row) or row is None or len(row) != 2:
        raise ValueError(f"{reprlib.repr(row)} is not a pair")
    return row


def _end(end: Any) -> object:
    if np.size(end) != 1:
        raise ValueError(f"an end has the shape {np.shape(end)}; {_ARRAY_ENDS}")
    return end if end is None or isinstance(end, numbers.Real) else np.asarray(end).item()


def _round_inwards(lower: np.ndarray, upper: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    free = lower != upper
    with np.errstate(all="ignore"):
        low, high = lower.astype(dtype), upper.astype(dtype)
        np.nextafter(low, np.inf, out=low, where=free & (low < lower))
        np.nextafter(high, -np.inf, out=high, where=free & (high > upper))
    return low, high


def label(place: Sequence[int], names: Sequence[str] | None) -> str:
    """For the variable whose index is the last of `place`."""
    return f"[{names[place[-1]]!r}]" if names else f"[{place[-1]}]"


def span(ends: Box, place: tuple[int, ...], names: Sequence[str] | None) -> str:
    """`place` is a variable's index, after its problem's if each has its own bounds."""
    whose = f" of problem {place[0]}" * (len(place) > 1)
    return f"bounds{label(place, names)}{whose} = ({float(ends[0][place])!r}, {float(ends[1][place])!r})"


def refuse(
    ends: Box, names: Sequence[str] | None, wrong: np.ndarray, fault: str, kind: type[ValueError] = ValueError
) -> None:
    if wrong.any():
        raise kind(f"{span(ends, tuple(np.argwhere(wrong)[0]), names)} {fault}.")
