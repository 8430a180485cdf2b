"""Single numbers as data, so that a loop over a penalty's weight or a target needs no new trace.

A float is usually a constant of the program, and Python does the work on it. As data it is read at run time,
which refuses more costs and may change last digits. So that is done only where a caller asks for it.
"""

from collections.abc import Hashable
from contextvars import ContextVar
from types import FunctionType

import numpy as np

NUMBERS_ARE_DATA = ContextVar("numbers are data", default=False)
FLOATS = (float, np.float64)
DEFAULTS = "<defaults>"  # In place of a name.
MAX_ITEMS = 16  # Of a tuple whose numbers become data.


def holds_numbers(value: object) -> bool:
    """Whether it is a tuple, such as one of arguments, in which each float has a place of its own."""
    return type(value) is tuple and len(value) <= MAX_ITEMS and any(type(item) in FLOATS for item in value)


def place_in(function: FunctionType, name: str) -> Hashable:
    """Of a free variable, or the defaults. Functions that share a cell in one call may not in the next."""
    return "function", id(function), name


def has_own_constants(function: FunctionType) -> bool:
    """The compiler's rules count on knowing theirs."""
    return str(function.__globals__.get("__name__")).startswith("thalweg.compiler.")
