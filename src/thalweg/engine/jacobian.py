"""The binding to engine/c/fit/differences.h: the Jacobian of residuals that Python computes."""

import ctypes
from functools import cache

import numpy as np

from thalweg.engine.declarations import c_type
from thalweg.engine.host import library
from thalweg.engine.stepper import address

BLOCK = 128  # COLUMNS_BLOCK
UNAFFORDABLE = -1
_FLOAT64 = np.dtype(float)


@cache
def _engine(dtype: np.dtype) -> ctypes.CDLL:
    engine, pointer = library(dtype), ctypes.c_void_p
    engine.thalweg_sum_of_squares.argtypes = [pointer, ctypes.c_int64]
    engine.thalweg_sum_of_squares.restype = ctypes.c_double
    engine.thalweg_columns_begin.argtypes = [pointer, pointer]
    engine.thalweg_columns_gram.argtypes = [pointer, pointer, pointer]
    return engine


def sum_of_squares(residuals: np.ndarray) -> float:
    """In the engine's order of summation, so that a cost is the same whichever of the two adds it up."""
    wide = residuals.astype(float, copy=False)
    return float(_engine(_FLOAT64).thalweg_sum_of_squares(address(wide), len(wide))) if len(wide) else 0.0


class JacobianMemory:
    """The engine's `Columns`, and its arrays."""

    def __init__(self, size: int, dtype: np.dtype, is_given: bool) -> None:
        self.engine, self._dtype = _engine(dtype), dtype
        self._struct = np.zeros(1, c_type("Columns", dtype))
        self.state, self.pointer = self._struct[0], ctypes.c_void_p(address(self._struct))
        columns = np.zeros(size, c_type("Column", dtype))
        self.lower, self.upper = columns["lower"], columns["upper"]
        self.points, self._scratch = np.zeros((2 + size, size), dtype), np.empty((1 + size, BLOCK + 1 + size))
        addresses = address(columns), address(self.points), 0, address(self._scratch)
        self._struct[0] = (size, 0, is_given, 0, *addresses, 0, 0, 0, 0, 0, 0)
        self.count = -1

    def hold(self, residuals: np.ndarray) -> None:
        """Put in the residuals at the wanted point. At a centre there may be any number of them."""
        if len(residuals) == self.count or (self.count >= 0 and np.isnan(residuals).all() and len(residuals)):
            self.wanted[:] = residuals if len(residuals) == self.count else np.nan
            return
        if self.state["waiting"]:
            raise ValueError(f"There were {self.count} residuals, and then {len(residuals)}.")
        self.count, rows = len(residuals), len(self.points)
        memory = np.zeros(rows * self.count + 1)  # An empty array has no address.
        self.table = table = memory[1:].reshape(rows, self.count)
        self.wanted: np.ndarray = table[0]
        self.centre, self.slopes, self.wanted[:] = table[1], table[2:], residuals
        self.state["count"], self.state["table"] = self.count, address(memory) + memory.itemsize
        self.state["epsilon"] = max(np.finfo(self._dtype).eps, np.finfo(residuals.dtype).eps)

    def centre_on(self, x: np.ndarray, residuals: np.ndarray) -> None:
        self.state["waiting"] = self.state["calls"] = 0
        self.hold(residuals)
        self.points[1], self.centre[:] = x, self.wanted

    def begin(self, inputs: np.ndarray, most_calls: int) -> int:
        """For a row of ASK_GRAM. Returns how many of `points[2:]` are wanted, or UNAFFORDABLE."""
        self.state["most_calls"] = most_calls
        return int(self.engine.thalweg_columns_begin(self.pointer, address(inputs)))

    def take(self, residuals: np.ndarray) -> int:
        """Those at the next of them. Returns how many are left; after the last, those of a new round."""
        self.hold(residuals)
        return int(self.engine.thalweg_columns_take(self.pointer))

    def write_gram(self, inputs: np.ndarray, values: np.ndarray) -> None:
        self.engine.thalweg_columns_gram(self.pointer, address(inputs), address(values))
