"""Categorical variables, and points by name as user code sees them."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

MAX_VALUES = 1000

# By the index of each named variable that isn't real: the values of a `Choice`, or None for an integer.
Discrete: TypeAlias = Mapping[int, tuple[object, ...] | None]


class Choice:
    """In place of a named variable's bounds: one of these values, which have no order.

    The cost gets the value itself, and so does `result.x`.

    >>> import thalweg
    >>> price = {"steel": 3, "alu": 2, "oak": 4}
    >>> thalweg.search(lambda p: price[p["material"]], {"material": thalweg.Choice(*price)}).x
    {'material': 'alu'}
    """

    def __init__(self, *values: object) -> None:
        if not values:
            raise ValueError('A Choice is empty. It needs at least one value: Choice("steel", "alu").')
        if len(values) == 1 and isinstance(values[0], list | set | range | np.ndarray):
            raise ValueError("Choice takes each value as an argument of its own: write Choice(*values).")
        if len(values) > MAX_VALUES:
            raise ValueError(f"A Choice can have at most {MAX_VALUES:,} values, not {len(values):,}.")
        self.values = values

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.values))})"


def named_point(names: Sequence[str], point: np.ndarray, discrete: Discrete) -> dict[str, Any]:
    """A flat point as a dict, with an `int` for each integer and the value of each `Choice`."""
    named = dict(zip(names, point, strict=True))
    for index, values in discrete.items():
        if math.isfinite(point[index]):
            named[names[index]] = int(point[index]) if values is None else values[int(point[index])]
    return named


def place_of(name: str, value: object, values: tuple[object, ...]) -> int:
    """Where a value stands among those of a Choice. Its own type goes first, as 1 == True."""
    for index in sorted(
        range(len(values)), key=lambda k: (values[k] is not value, type(values[k]) is not type(value))
    ):
        with suppress(ValueError):  # Arrays compare by element.
            if values[index] is value or values[index] == value:
                return index
    raise ValueError(f"{name} = {reprlib.repr(value)} is not among its choices, {reprlib.repr(values)}.")


def is_plain(value: object) -> bool:
    """Whether JSON holds the value, or the Python number that equals it."""
    value = value.item() if isinstance(value, np.generic) else value
    return (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )


def as_stored(value: object) -> object:
    """A value as a file holds it: itself, or else a description that is the same in the next process."""
    value = value.item() if isinstance(value, np.generic) else value
    if is_plain(value):
        return value
    text = repr(value)
    return getattr(value, "__qualname__", type(value).__qualname__) if " at 0x" in text else text
