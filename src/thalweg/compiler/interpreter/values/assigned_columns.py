"""The columns that a cost assigns to a DataFrame."""

import sys
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import copy, is_known
from thalweg.compiler.arrays.labels import Series
from thalweg.compiler.arrays.trace import current
from thalweg.compiler.arrays.values import Array


def new_column(values: object, labels: Any) -> object:
    """Reals are kept in an array even while they are data, so that a loop can fill in their cells."""
    call = current().call
    values = call(np.array, values)
    if isinstance(values, Array) and values.dtype == float and values.shape == labels.shape:
        return Series(values, labels)
    return call(sys.modules["pandas"].Series, values, index=labels)


def read_column(column: object) -> object:
    """What `table[name]` gives for it."""
    if not isinstance(column, Series):
        return column
    values = copy(column.values)
    if is_known(values):
        return current().call(sys.modules["pandas"].Series, values, index=column.index)
    values.storage.frozen = True  # Whether a change reaches the table depends on pandas' version.
    return Series(values, column.index)
