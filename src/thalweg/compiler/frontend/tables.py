"""pandas columns and tables, where they meet something that varies."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import element_of, is_known, is_scalar
from thalweg.compiler.arrays.labels import Series, is_series
from thalweg.compiler.arrays.rules import METHODS
from thalweg.compiler.arrays.values import Array, Selection
from thalweg.compiler.errors import CompileError

INDEXERS = ("iloc", "iat", "loc", "at")
_REDUCTIONS = frozenset(("sum", "prod", "mean", "max", "min", "std", "var", "any", "all", "dot"))
_UNSUPPORTED = "indexes a pandas object in a way that can't be compiled; its .to_numpy() would compile"


@dataclass(eq=False)
class Indexer:
    """`table.iloc` and the like."""

    table: Any
    name: str


def is_table(value: Any) -> bool:
    return is_series(value) or (
        "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)
    )


def indexed(run: Any, indexer: Indexer, key: Any) -> Any:
    table, by_position = indexer.table, indexer.name.startswith("i")
    if is_series(table):
        if not by_position:
            return from_series(run, table, key)
        return run.call(np.asarray, table)[key] if is_scalar(key) else _part(run, table, key)
    if not (isinstance(key, tuple) and len(key) == 2 and is_known(key[1])):
        raise CompileError(_UNSUPPORTED)
    return indexed(
        run, Indexer(table.iloc[:, key[1]] if by_position else table[key[1]], indexer.name), key[0]
    )


def from_series(run: Any, series: Any, key: Any) -> Any:
    """series[key], where that needs no search among the labels."""
    labels = series.index
    if is_scalar(key) and np.array_equal(labels, np.arange(len(labels))):
        run.throw(element_of(key) < 0, KeyError)
        run.throw(element_of(key) >= len(labels), KeyError)
        return run.call(np.asarray, series)[key]
    if is_series(key) and key.index.equals(labels):
        key = run.call(np.asarray, key)
    if not (isinstance(key, Array) and key.kind == "b"):
        raise CompileError(_UNSUPPORTED)
    return _part(run, series, key)


def _part(run: Any, series: Any, key: Any) -> Series:
    known = key.known() if isinstance(key, Array) else key
    values = run.call(np.asarray, series)[key]
    if known is None or isinstance(values, Selection) or not isinstance(key, (Array, slice)):
        raise CompileError(_UNSUPPORTED)
    return Series(values, series.index[known])


def call_method(run: Any, series: Series, name: str, *args: Any, **options: Any) -> Any:
    if name in ("to_numpy", "astype", "copy"):
        values = run.call(np.array, series.values, *args, **options)
        return values if name == "to_numpy" else Series(values, series.index)
    if name == "clip":
        bounds = dict(zip(("lower", "upper"), args, strict=False)) | options
        return run.call(np.clip, series, bounds.pop("lower", None), bounds.pop("upper", None), **bounds)
    if name in ("abs", "pow"):
        return run.call(getattr(np, name), series, *args, **options)
    if name not in _REDUCTIONS:
        raise CompileError(f"calls the method {name} of a pandas column that varies, which can't be compiled")
    return run.call(METHODS[name], series, *args, **({"ddof": 1} if name in ("std", "var") else {}) | options)
