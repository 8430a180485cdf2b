"""What minimize, line_search and their adapters share in taking arguments and handing back results."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeVar

import numpy as np

from thalweg.evaluators.tensor import to_numpy
from thalweg.problem.arguments import Function
from thalweg.results.result import Result

Converted = TypeVar("Converted")


def finite_array(name: str, value: object, dtype: np.dtype) -> np.ndarray:
    """An array of at least one finite number. It may be the user's own, so it must not be changed."""
    try:
        given = np.asarray(to_numpy(value))
        if given.dtype.kind not in "fiubO" or value is None:
            raise TypeError(f"it has dtype {given.dtype}")
        array = given
        if given.dtype != dtype:
            with np.errstate(all="ignore"):
                array = given.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}.") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    if np.count_nonzero(finite := np.isfinite(array)) < array.size:
        index = np.unravel_index(finite.argmin(), array.shape)
        place = f"{name}[{', '.join(map(str, index))}]" if index else name
        raise ValueError(f"{name} must be finite in {dtype}, with no NaN, but {place} is {given[index]}.")
    return array


def gradient_option(jac: object) -> Function | Literal[True] | None:
    """A function, True or None."""
    if callable(jac):
        return jac
    if jac is None or isinstance(jac, bool | np.bool_):
        return True if jac else None
    raise ValueError(
        f"jac must be a function, True or None, not {jac!r}. With None, Thalweg finds the gradient."
    )


def converted_outcome(run: Callable[[], Result], convert: Callable[[Any], Converted]) -> Converted:
    """Run a solve and convert its result, which on an exception is that exception's `.result`."""
    try:
        return convert(run())
    except BaseException as error:
        if isinstance(result := getattr(error, "result", None), Result):
            with suppress(Exception):  # Nothing may replace the user's exception.
                error.result = convert(result)  # type: ignore[attr-defined]
        raise
