"""The methods of pandas that only move values about, or that combine rows in windows or groups."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import copy, element_of
from thalweg.compiler.arrays.labels import Series
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.boundary import Concretion, NotConcrete
from thalweg.compiler.interpreter.control.run import Run, current_run
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame
from thalweg.compiler.interpreter.values.objects import Proxy

MAX_GROUPED = 10**5  # Groups times rows, past which pandas is quicker.
MAX_LOOPED_GROUPS = 200  # A loop over them is unrolled.
MOVING = ("drop", "head", "reindex", "rename", "reset_index", "set_axis", "sort_index", "tail", "transpose")


def fixed(run: Run, value: Any) -> Any:
    concretion = Concretion(run)
    try:
        real = concretion.convert(value)
    except NotConcrete:
        raise CompileError(
            "picks from a pandas object by something that varies; .to_numpy() would compile"
        ) from None
    concretion.inspect()
    return real


def rearranged(run: Run, table: Series | SymbolicFrame, move: Any) -> Any:
    """pandas itself makes the move, on a table with the same labels that holds each value's position."""
    pandas, values = sys.modules["pandas"], table.values
    positions = np.arange(values.size, dtype=float).reshape(values.shape)
    labels = {"columns": table.columns} if isinstance(table, SymbolicFrame) else {}
    moved = run.guards.derived(
        move((pandas.DataFrame if labels else pandas.Series)(positions, table.index, **labels))
    )
    places = np.array(moved, float)
    taken = values.ravel()[np.nan_to_num(places).astype(int)[()]]
    if np.isnan(places).any():
        taken = np.where(np.isnan(places), np.nan, taken)
    if not places.ndim:
        return taken
    taken = copy(taken)
    taken.storage.frozen = True  # Whether a change reaches the whole depends on pandas' version.
    return (
        Series(taken, moved.index) if places.ndim == 1 else SymbolicFrame(taken, moved.index, moved.columns)
    )


def call_moving(run: Run, table: Series | SymbolicFrame, name: str, *args: Any, **options: Any) -> Any:
    args, options = fixed(run, args), fixed(run, options)
    adds_values = {"fill_value", "inplace"} & options.keys() or (
        name == "reset_index" and not options.get("drop")
    )
    if adds_values:
        raise CompileError(f"calls {name} on a pandas object that varies, in a way that can't be compiled")
    return rearranged(run, table, lambda positions: getattr(positions, name)(*args, **options))


class Rolling(Proxy):
    """`column.rolling(size)`. A window that is short, or that holds NaN, gives NaN."""

    def __init__(self, series: Series, window: object, *, center: object = False) -> None:
        if type(window) is not int or not 0 < window <= series.size:
            raise CompileError("takes a rolling window that is not a number of rows, which can't be compiled")
        self.cls = sys.modules["pandas"].api.typing.Rolling
        self._series, self._window, self._after = series, window, (window - 1) // 2 * bool(center)

    def call_method(self, name: str, *args: Any, **options: Any) -> Any:
        if name not in ("sum", "mean", "min", "max", "std", "var") or args or options.keys() - {"ddof"}:
            return self.refuse()
        run, values = current_run(), self._series.values.astype(float)
        run.defer(element_of(np.isinf(values).any()))  # pandas takes them for NaN.
        windows: Array = run.call(np.lib.stride_tricks.sliding_window_view, values, self._window)
        whole = run.call(
            getattr(np, name), windows, axis=1, **({"ddof": 1} if name in ("std", "var") else {}) | options
        )
        gaps = np.full(self._window - 1 - self._after, math.nan), np.full(self._after, math.nan)
        return Series(run.call(np.concatenate, (gaps[0], whole, gaps[1])), self._series.index)


def _smoothed(values: Any, alpha: Any, adjust: bool) -> Any:
    """Interpreted."""
    means, weight = values.copy(), 1.0
    for k in range(1, len(values)):
        weight = 1 + (1 - alpha) * weight
        means[k] = means[k - 1] + (values[k] - means[k - 1]) * (1 / weight if adjust else alpha)
    return means


class Smoothing(Proxy):
    """`column.ewm(...)`, with one of `alpha`, `com`, `span` and `halflife`, which may vary."""

    def __init__(self, series: Series, *, adjust: object = True, **decay: Any) -> None:
        self.cls = sys.modules["pandas"].api.typing.ExponentialMovingWindow
        ((name, rate),) = decay.items()
        formulas = {"alpha": rate, "com": np.divide(1, 1 + rate), "span": np.divide(2, 1 + rate)}
        self._alpha = -np.expm1(np.divide(-math.log(2), rate)) if name == "halflife" else formulas[name]
        self._series, self._adjust = series, bool(adjust)

    def call_method(self, name: str, *args: Any, **options: Any) -> Any:
        if name != "mean" or args or options:
            return self.refuse()
        run, values = current_run(), self._series.values.astype(float)
        is_usual = np.isfinite(values).all() & (self._alpha > 0) & (self._alpha <= 1)
        run.defer(~element_of(is_usual))
        return Series(run.call(_smoothed, values, self._alpha, self._adjust), self._series.index)


class Groups(Proxy):
    """`groupby`, by keys that are data. `column` gives values by name, and `part` a table of some rows."""

    def __init__(
        self,
        real: Any,
        column: Callable[[str | None], Any],
        name: str | None = None,
        part: Callable[[np.ndarray], object] | None = None,
    ) -> None:
        self.cls, self._real, self._column, self._name, self._part = type(real), real, column, name, part

    def items(self) -> Any:
        if self._part is None or self._real.ngroups > MAX_LOOPED_GROUPS:
            return self.refuse()
        codes = self._real.ngroup().to_numpy()
        return tuple((key, self._part(np.flatnonzero(codes == k))) for k, (key, _) in enumerate(self._real))

    def passed_to(self, function: Any, *args: Any, **options: Any) -> Any:
        is_name = function is operator.getitem or (function is getattr and not hasattr(self.cls, args[1]))
        if is_name and type(args[1]) is str and self._name is None:
            return Groups(self._real, self._column, args[1])
        return super().passed_to(function, *args, **options)

    def call_method(self, name: str, *args: Any, **options: Any) -> Any:
        how = args[0] if name in ("agg", "transform") and len(args) == 1 else name
        if how not in ("sum", "mean", "min", "max", "std", "var") or options or (args and how is name):
            return self.refuse()
        run, series, labels = current_run(), self._column(self._name), self._real.size().index
        codes = self._real.ngroup().to_numpy(float)
        if np.isnan(codes).any() or len(labels) != len(set(codes)) or len(labels) * len(codes) > MAX_GROUPED:
            return self.refuse()
        values = run.call(np.asarray, series)
        if values.dtype != float:
            return self.refuse()
        table = run.call(np.where, codes == np.arange(len(labels))[:, None], values, math.nan)
        totals = run.call(
            getattr(np, "nan" + how), table, axis=1, **{"ddof": 1} if how in ("std", "var") else {}
        )
        return (
            Series(totals[codes.astype(int)], series.index) if name == "transform" else Series(totals, labels)
        )
