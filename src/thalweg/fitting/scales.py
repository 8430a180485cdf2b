"""The sizes that a fit's data suggest for parameters of which nothing else is known."""

import inspect
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from thalweg.fitting.inputs.data import columns_of
from thalweg.fitting.problem import FitProblem

MAX_COLUMNS = 8  # More would only dilute each other.
MAX_SAMPLE = 10**5  # Of a column's values.
ANY_SIZE = (1.0, 1.0, 1.0, *[100.0**k for k in range(-6, 7)])  # Where there are no data to be seen.


class DataScales(NamedTuple):
    sizes: tuple[float, ...]  # A number, a length or a rate along x, a power of x, or a height.
    ranges: tuple[tuple[float, float], ...]  # Of each column of x.
    largest: float  # Of the data's moduli and the rates along them; NaN with no data.


def scales_of(problem: FitProblem) -> DataScales:
    sizes, ranges, largest = [1.0], [], []
    for values in _distinct(problem.x_columns if problem.reader is None else _read_by_function(problem)):
        least, greatest = values[0].item(), values[-1].item()
        farthest, span = max(-least, greatest), greatest - least
        spacing = np.median(np.diff(values)).item() if span else 0
        lengths = [length for length in (span, (span * spacing) ** 0.5, 3 * spacing) * 2 if length > 0]
        powers = [np.float64(farthest) ** k for k in (-3, -2, -1, 1, 2) if farthest]
        sizes += [1.0, *lengths, *[1 / length for length in lengths], *powers]
        ranges.append((least, greatest))
        largest += [farthest, *[1 / length for length in lengths]]
    for values in _distinct(() if problem.y is None else (problem.y,)):
        if height := abs(values).max().item():
            sizes += [height, 1 / height]
            largest.append(height)
    return DataScales(
        tuple(sizes) if ranges else (*sizes, *ANY_SIZE), tuple(ranges), max(largest, default=np.nan)
    )


def _distinct(columns: Iterable[np.ndarray]) -> list[np.ndarray]:
    """The finite values of each column that has any, in order. Of complex ones, their moduli."""
    found = []
    for column in columns:
        sample = column.flat[:: 1 + 2 * (column.size // MAX_SAMPLE)]
        values = np.unique(abs(sample) if sample.dtype.kind == "c" else sample).astype(float)
        found.append(values[np.isfinite(values)])
    return [values for values in found if len(values)]


def _read_by_function(problem: FitProblem) -> list[np.ndarray]:
    """The arrays that a function of the parameters alone is given, names, or has as its attributes."""
    function, holders = problem.reader, [*problem.args, *problem.batch]
    if inspect.isfunction(function) or inspect.ismethod(function):
        named = inspect.getclosurevars(function)
        holders += [*named.nonlocals.values(), *named.globals.values(), *(function.__defaults__ or ())]
    holders += getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    holders += [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]  # A partial.
    columns = (column for holder in holders if not callable(holder) for column in columns_of(holder).values())
    return [column for column in columns if column.size > 1][:MAX_COLUMNS]
