"""pandas columns and tables, where they meet something that varies."""

import operator
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import as_array, copy, dtype_of, element_of, is_known, is_scalar
from thalweg.compiler.arrays.dtypes import is_narrow_int
from thalweg.compiler.arrays.labels import Series, is_series
from thalweg.compiler.arrays.rules import METHODS
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array, Selection
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.boundary import plain
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.pandas import frames
from thalweg.compiler.interpreter.pandas.copies import FrameCopy
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame, is_frame
from thalweg.compiler.interpreter.pandas.rearranging import (
    MOVING,
    Groups,
    Rolling,
    Smoothing,
    call_moving,
    fixed,
    rearranged,
)
from thalweg.compiler.interpreter.values.objects import Dict, Method
from thalweg.compiler.interpreter.values.outside import SharedTable

INDEXERS = ("iloc", "iat", "loc", "at")
_OPERATORS = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "truediv", "pow", "abs", "lt", "le", "gt", "ge")
    },
    "subtract": operator.sub,
    "multiply": operator.mul,
    "div": operator.truediv,
    "divide": operator.truediv,
}
INTERPRETED_METHODS = (
    "apply",
    "map",
    "assign",
    "copy",
    "dot",
    "ewm",
    *_OPERATORS,
)  # Even where the table is data.
_CUMULATIVE = {
    "cumsum": (np.cumsum, 0.0),
    "cumprod": (np.cumprod, 1.0),
    "cummax": (np.maximum.accumulate, -np.inf),
    "cummin": (np.minimum.accumulate, np.inf),
}
_REDUCTIONS = frozenset(("sum", "prod", "mean", "max", "min", "std", "var", "any", "all", "dot"))
_BY_COLUMN = ("shift", "diff", "pct_change", "fillna", "clip", "copy", *_CUMULATIVE)
_UPCASTING = ("shift", "diff", "pct_change", "where", "mask")  # The values decide their type in pandas.
_UNSUPPORTED = "indexes a pandas object in a way that can't be compiled; its .to_numpy() would compile"


@dataclass(eq=False, repr=False)
class Indexer:
    """`table.iloc` and the like."""

    table: Any
    name: str


def indexed(run: Run, indexer: Indexer, key: object) -> object:
    table, by_position = indexer.table, indexer.name.startswith("i")
    if isinstance(table, OWN_TABLES):
        return _indexed_by_column(run, indexer, key)
    if isinstance(table, SymbolicFrame) or (isinstance(table, Series) and not by_position and _is_fixed(key)):
        return rearranged(run, table, lambda positions: getattr(positions, indexer.name)[fixed(run, key)])
    if is_series(table):
        if not by_position:
            return from_series(run, table, key, by_label=True)
        return run.call(np.asarray, table)[key] if is_scalar(key) else _part(run, table, key)
    if not (isinstance(key, tuple) and len(key) == 2 and is_known(key[1])):
        raise CompileError(_UNSUPPORTED)
    return indexed(
        run, Indexer(table.iloc[:, key[1]] if by_position else table[key[1]], indexer.name), key[0]
    )


def _cell_key(indexer: Indexer, key: Any) -> tuple[Any, str] | None:
    """The rows and the one column that are picked by their labels."""
    is_cell = isinstance(key, tuple) and len(key) == 2 and type(key[1]) is str
    return key if is_cell and indexer.name in ("loc", "at") else None


def _indexed_by_column(run: Run, indexer: Indexer, key: object) -> object:
    table = indexer.table
    if (cell := _cell_key(indexer, key)) is None:
        if isinstance(table, FrameCopy) and table.picks_rows(key):
            return table.rows(run, lambda data: getattr(data, indexer.name)[fixed(run, key)])
        part = table.whole(run) if isinstance(table, FrameCopy) else table.refuse()
    else:
        key, name = cell
        if is_scalar(key) and isinstance(column := table.assigned(name), Series):
            return column.values[_position(run, column.index, key)]
        part = run.call(operator.getitem, table, name)
    return run.call(operator.getitem, run.call(getattr, part, indexer.name), key)


def _is_counted(labels: Any) -> bool:
    return labels.dtype.kind == "i" and len(labels) > 0 and bool((np.diff(labels) == 1).all())


def _position(run: Run, labels: Any, label: Any) -> Any:
    """Python gets the points at which the label is missing, where pandas raises or adds a row."""
    if is_known(label) and labels.is_unique and (known := fixed(run, label)) in labels:
        return labels.get_loc(known)
    if not (_is_counted(labels) and is_scalar(label) and dtype_of(label).kind == "i"):
        raise CompileError(_UNSUPPORTED)
    run.defer(element_of((label < labels[0]) | (label > labels[-1])))
    return label - int(labels[0])


def assign_indexed(run: Run, indexer: Indexer, key: object, value: object) -> None:
    """`table.loc[rows, name] = value`, for one row or a mask."""
    table, cell = indexer.table, _cell_key(indexer, key)
    if not isinstance(table, OWN_TABLES) or cell is None:
        raise FinalError("assigns to part of a pandas object in a way that can't be compiled")
    (rows, name), values = cell, _aligned(run, table, value)
    if isinstance(table, FrameCopy) and name not in table.slots:
        table.assign(run, name, table.column(run, name) if name in table.original.columns else np.nan)
    if (column := table.assigned(name)) is MISSING:
        raise FinalError("assigns to part of a column that it hasn't first set whole, which is a side effect")
    is_number = (is_scalar(value) or is_series(value)) and dtype_of(values).kind in "if"
    if not (isinstance(column, Series) and column.dtype == float and is_number):
        raise CompileError("assigns to part of a pandas column that isn't of floats, which can't be compiled")
    if is_series(rows) and indexer.name == "loc" and (mask := _aligned(run, table, rows)).dtype == bool:
        column.values[...] = run.call(np.where, mask, values, column.values)
    else:
        column.values[_position(run, table.index, rows)] = values


def _is_fixed(key: object) -> bool:
    return is_known(plain(key)) and not isinstance(key, SymbolicFrame)


def from_series(run: Run, series: Any, key: Any, by_label: bool = False) -> object:
    """series[key], where that needs no search among the labels."""
    labels = series.index
    if is_scalar(key) and _is_counted(labels):
        run.throw(element_of((key < labels[0]) | (key > labels[-1])), KeyError)
        return run.call(np.asarray, series)[key - int(labels[0])]
    if isinstance(series, Series) and isinstance(key, str):
        return rearranged(run, series, operator.itemgetter(key))
    if is_series(key) and key.index.equals(labels):
        key = run.call(np.asarray, key)
    is_positional = isinstance(key, slice) and labels.dtype.kind != "f" and not by_label
    if is_positional and all(isinstance(end, int | None) for end in (key.start, key.stop)):
        return _part(run, series, key)
    if not (isinstance(key, Array) and key.kind == "b"):
        raise CompileError(_UNSUPPORTED)
    return _part(run, series, key)


def _part(run: Run, series: Any, key: object) -> Series | SymbolicFrame:
    known = key.known() if isinstance(key, Array) else key
    values = run.call(np.asarray, series)[key]
    if isinstance(key, Array) and isinstance(values, Selection):
        return SymbolicFrame(values, series.index)
    if known is None or isinstance(values, Selection) or not isinstance(key, (Array, slice)):
        raise CompileError(_UNSUPPORTED)
    part = copy(values)
    part.storage.frozen = True  # Whether a change reaches the whole depends on pandas' version.
    return Series(part, series.index[known])


def _aligned(run: Run, series: Any, value: Any) -> Any:
    """An operand's values, if pandas would pair them with the column's in order."""
    if is_series(value) and not value.index.equals(series.index):
        raise CompileError(_UNSUPPORTED)
    return run.call(np.asarray, value) if is_series(value) else value


def assign_under_mask(run: Run, series: Series, key: object, value: object) -> None:
    mask = _aligned(run, series, key)
    if not (isinstance(mask, Array) and mask.kind == "b" and series.kind == "f" and is_scalar(value)):
        raise CompileError(_UNSUPPORTED)
    series.values[mask] = value


OWN_TABLES = (FrameCopy, SharedTable)  # The tables in which the cost sets columns.


def new_series(run: Run, data: Any, index: Any = None, name: object = None) -> Series:
    """`pandas.Series`, of numbers that vary."""
    if is_series(data) and index is None:
        return Series(copy(data.values), data.index)
    pandas, values = sys.modules["pandas"], run.call(np.array, data)
    labels = pandas.RangeIndex(len(values)) if index is None else index
    if is_series(data) or not isinstance(labels, pandas.Index) or values.shape != labels.shape:
        raise CompileError(_UNSUPPORTED)
    return Series(values, labels)


def attribute_of(run: Run, table: Any, name: str) -> object:
    return table.attribute(run, name) if isinstance(table, FrameCopy) else Method(table, name)


def attribute_of_frame(run: Run, frame: SymbolicFrame, name: str) -> Any:
    if name == "values":
        return run.call(np.array, frame.values)
    if frame.columns is None:
        return Method(frame, name)
    if name in ("index", "columns", "shape"):
        return frame.values.shape if name == "shape" else getattr(frame, name)
    if name in INDEXERS:
        return Indexer(frame, name)
    if name == "T" or (name in frame.columns and not hasattr(sys.modules["pandas"].DataFrame, name)):
        return rearranged(run, frame, operator.attrgetter(name))
    return Method(frame, name)


def call_copy_method(run: Run, table: FrameCopy, name: str, *args: Any, **options: Any) -> Any:
    if name in ("apply", "assign"):
        return _call_interpreted(run, table, name, *args, **options)
    return table.call_method(run, name, *args, **options)


def call_frame_method(run: Run, frame: SymbolicFrame, name: str, *args: Any, **options: Any) -> Any:
    if name in _OPERATORS and not options:
        return run.call(_OPERATORS[name], frame, *args)
    if name == "to_numpy":
        return run.call(np.array, frame.values, *args, **options)
    if frame.columns is not None:
        if name == "dot":
            return frames.product(run, frame, *args, **options)
        if name in MOVING:
            return call_moving(run, frame, name, *args, **options)
        if name in _BY_COLUMN and "axis" not in options and all(map(is_scalar, (*args, *options.values()))):
            columns = [
                call_method(run, Series(part, frame.index), name, *args, **options) for part in frame.values.T
            ]
            return SymbolicFrame(run.call(np.column_stack, tuple(columns)), frame.index, frame.columns)
    return frames.call_method(run, frame, name, *args, **options)


def _apply(series: Any, function: Any, args: Any) -> Any:
    """Interpreted."""
    return [function(item, *args) for item in series.to_numpy().tolist()]


def _apply_to_rows(table: Any, function: Any, args: Any) -> object:
    """Interpreted."""
    return [function(row, *args) for _, row in table.iterrows()]


def _shifted(values: Any, periods: int = 1, *, fill_value: Any = np.nan) -> object:
    """Interpreted."""
    dtype = values.dtype if values.dtype.kind == "f" else np.result_type(values.dtype, fill_value)
    gap = np.full(min(abs(periods), len(values)), fill_value, dtype)
    return np.concatenate(
        [gap, values[: len(values) - len(gap)]] if periods > 0 else [values[len(gap) :], gap]
    )


def _cumulated(values: Any, function: Any, neutral: float) -> object:
    """Interpreted. pandas passes over NaN, and leaves it in its place."""
    return np.where(np.isnan(values), np.nan, function(np.where(np.isnan(values), neutral, values)))


def _of_values(run: Run, values: Array, name: str, *args: Any, **options: object) -> Any:
    """The values that a method gives, if it keeps the labels; or None."""
    if name in ("shift", "diff", "pct_change"):
        earlier = run.call(_shifted, values, *args, **options)
        if name == "pct_change":
            run.defer(element_of(np.isnan(values).any()))  # Some versions of pandas fill them first.
        return earlier if name == "shift" else values - earlier if name == "diff" else values / earlier - 1
    if name in _CUMULATIVE and values.kind == "f":
        return run.call(_cumulated, values, *_CUMULATIVE[name], *args, **options)
    if name in ("isna", "isnull", "notna", "notnull"):
        return np.isnan(values) if name.startswith("is") else ~np.isnan(values)
    if name == "fillna" and len(args) == 1 and is_scalar(args[0]) and not options:
        return np.where(np.isnan(values), args[0], values)
    return None


def _mapped(run: Run, series: Any, mapping: Dict) -> Series:
    """`series.map(mapping)`, whose keys are data. A key that it lacks gives NaN."""
    if not is_series(series) or mapping.factory is not None or isinstance(series, Series):
        raise CompileError("maps a pandas object that varies, which can't be compiled")
    places = {key: float(place) for place, key in enumerate(mapping.get())}
    codes = run.call(series.map, Dict(places))
    values = run.call(np.array, (*mapping.get().values(), *[np.nan] * bool(codes.isna().any())))
    if codes.dtype != float or values.ndim != 1:  # A categorical column stays one.
        raise CompileError("maps a pandas column to other than plain numbers, which can't be compiled")
    return Series(values[codes.fillna(-1).to_numpy(int)], series.index)


def _call_interpreted(run: Run, table: Any, name: str, *args: object, **options: object) -> Any:
    if name == "dot":
        return run.call(operator.matmul, table, *args, **options)
    if name == "assign":
        own = table.copy(run) if isinstance(table, FrameCopy) else FrameCopy(table)
        for column, value in options.items():
            own.assign(run, column, run.call(value, own) if run.call(callable, value) else value)
        return own
    if name == "map" and len(args) == 1 and isinstance(args[0], Dict) and not options:
        return _mapped(run, table, args[0])
    extra, axis = options.pop("args", ()), options.pop("axis", 0)
    if options or len(args) != 1 or is_series(table) == (axis in (1, "columns")):
        raise CompileError(f"calls the method {name} of a pandas object in a way that can't be compiled")
    items = run.call(_apply if is_series(table) else _apply_to_rows, table, *args, extra)
    return run.call(sys.modules["pandas"].Series, items, index=table.index)


def call_method(run: Run, series: object, name: str, *args: object, **options: object) -> object:
    if name in _OPERATORS:
        if is_frame(series) and options.get("axis") in (1, "columns"):
            del options["axis"]
        return run.call(_OPERATORS[name], series, *args, **options)
    if isinstance(series, Series) and name in MOVING:
        return call_moving(run, series, name, *args, **options)
    if name in ("rolling", "ewm") and is_series(series):
        column = Series(as_array(series), run.call(getattr, series, "index"))
        return (Rolling if name == "rolling" else Smoothing)(column, *args, **options)
    if name == "groupby" and isinstance(series, Series):
        rows = sys.modules["pandas"].Series(0.0, series.index)
        return Groups(rows.groupby(*fixed(run, args), **fixed(run, options)), lambda _: series)
    if not isinstance(series, Series) or name in ("apply", "map"):
        return _call_interpreted(run, series, name, *args, **options)
    if (name in _UPCASTING and is_narrow_int(series.dtype)) or (name == "diff" and series.kind == "b"):
        raise CompileError(f"calls {name} on a column of {series.dtype}; its .to_numpy() would compile")
    if (values := _of_values(run, series.values, name, *args, **options)) is not None:
        return Series(values, series.index)
    if name in ("where", "mask") and len(args) == 2 and not options:
        condition, other = (_aligned(run, series, arg) for arg in args)
        arms = (series.values, other) if name == "where" else (other, series.values)
        return Series(run.call(np.where, condition, *arms), series.index)
    if name == "dropna" and not (args or options):
        return _part(run, series, ~np.isnan(series.values))
    if name in ("median", "quantile"):
        return run.call(np.nanmedian if name == "median" else np.nanquantile, series.values, *args, **options)
    if name in ("corr", "cov") and len(args) == 1 and is_series(args[0]) and not options:
        a, b = series.values, _aligned(run, series, args[0])
        is_pair = ~(np.isnan(a) | np.isnan(b))
        run.defer(element_of(is_pair.sum() < 2))
        return run.call(np.corrcoef if name == "corr" else np.cov, a[is_pair], b[is_pair])[0, 1]
    if name == "tolist":
        return run.call(run.call(getattr, series.values, name))
    if name in ("to_numpy", "astype", "copy"):
        values = run.call(np.array, series.values, *args, **options)
        return values if name == "to_numpy" else Series(values, series.index)
    if name == "clip":
        bounds = dict(zip(("lower", "upper"), args, strict=False)) | options
        return run.call(np.clip, series, bounds.pop("lower", None), bounds.pop("upper", None), **bounds)
    if name not in _REDUCTIONS:
        raise CompileError(f"calls the method {name} of a pandas column that varies, which can't be compiled")
    return run.call(METHODS[name], series, *args, **({"ddof": 1} if name in ("std", "var") else {}) | options)
