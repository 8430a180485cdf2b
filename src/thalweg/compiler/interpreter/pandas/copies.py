"""A DataFrame of the cost's own: columns of data of any type, beside columns that vary."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import copy, is_known, is_scalar
from thalweg.compiler.arrays.labels import Series, is_series
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.boundary import plain
from thalweg.compiler.interpreter.control.run import Run, current_run
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame
from thalweg.compiler.interpreter.pandas.rearranging import Groups, fixed
from thalweg.compiler.interpreter.values.assigned_columns import new_column, read_column
from thalweg.compiler.interpreter.values.objects import Bound, Dict, List, Method, Overlay, Proxy

_PICKING = ("head", "tail", "reset_index", "set_index", "sort_index", "sort_values")  # They only move rows.
_METHODS = (*_PICKING, "apply", "assign", "copy", "groupby", "iterrows")
_POSITION = "position before the move"


class FrameCopy(Overlay):
    """Its slots are the columns that have been assigned."""

    @property
    def index(self) -> Any:
        return self.original.index

    @property
    def names(self) -> list[Any]:
        return list(dict.fromkeys([*self.original.columns, *self.slots]))

    def assigned(self, name: str) -> object:
        return current_run().read(self, name) if name in self.slots else MISSING

    def assign(self, run: Run, name: Any, value: Any) -> None:
        labels = self.index
        if not isinstance(name, str) or (is_series(value) and not value.index.equals(labels)):
            raise CompileError(
                "assigns a column whose labels differ, or has no name, which can't be compiled"
            )
        column = new_column(run.call(np.full, len(labels), value) if is_scalar(value) else value, labels)
        self.about_to_change()
        self.set(name, column)

    def column(self, run: Run, name: object) -> Any:
        """`table[name]`."""
        if isinstance(name, (List, list)) and all(type(label) is str for label in plain(name)):
            return self.whole(run, plain(name))
        if self.picks_rows(name):
            return self.rows(run, lambda data: data[fixed(run, name)])
        if not isinstance(name, str):
            return run.call(operator.getitem, self.whole(run), name)
        if name not in self.slots:
            return run.call(operator.getitem, self.original, name)
        return read_column(run.read(self, name))

    def whole(self, run: Run, names: Any = None) -> Any:
        """Some columns, or all, for any other use: a real table, unless one of them varies."""
        if not (self.slots.keys() if names is None else self.slots.keys() & {*names}):
            return self.original if names is None else run.call(operator.getitem, self.original, names)
        names = self.names if names is None else names
        if not self._varying(run).keys() & {*names}:
            return run.guards.derived(self._data(run)[names])
        columns = [run.call(np.asarray, self.column(run, name)) for name in names]
        if {column.dtype for column in columns} != {np.dtype(float)}:
            raise CompileError(
                "uses the whole of a DataFrame that it has changed, and that is not all floats"
            )
        return SymbolicFrame(
            run.call(np.column_stack, columns), self.index, sys.modules["pandas"].Index(names)
        )

    def _varying(self, run: Run) -> dict[str, Array]:
        columns = {name: run.read(self, name) for name in self.slots}
        return {n: c.values for n, c in columns.items() if isinstance(c, Series) and not is_known(c.values)}

    def _data(self, run: Run) -> Any:
        """A real table of the other columns."""
        varying = self._varying(run)
        known = {name: fixed(run, self.column(run, name)) for name in self.slots if name not in varying}
        return self.original.drop(columns=list(varying), errors="ignore").assign(**known)

    def picks_rows(self, key: Any) -> bool:
        """Whether a subscript is a slice or a mask of data, for a table that has been changed."""
        is_mask = (is_series(key) or isinstance(key, Array)) and key.ndim == 1 and key.dtype == bool
        return bool(self.slots) and (is_mask or isinstance(key, slice)) and is_known(key)

    def rows(self, run: Run, move: Callable[[Any], Any]) -> "FrameCopy":
        """pandas itself makes the move, on the data and a column of positions."""
        varying, marked = (
            self._varying(run),
            self._data(run).assign(**{_POSITION: np.arange(len(self.index))}),
        )
        try:
            moved = move(marked)
        except KeyError:
            raise CompileError(
                "orders a DataFrame by a column that varies, which can't be compiled"
            ) from None
        added = [name for name in moved if name not in marked]
        names = [*added, *(name for name in self.names if name in moved or name in varying)]
        part = FrameCopy(run.guards.derived(moved.reindex(columns=names)))
        for name, values in varying.items():
            column = copy(values[moved[_POSITION].to_numpy()])
            column.storage.frozen = True  # Whether a change reaches the whole depends on pandas' version.
            part.set(name, Series(column, moved.index))
        return part

    def copy(self, run: Run) -> "FrameCopy":
        twin = FrameCopy(self.original)
        for name in self.slots:
            twin.assign(run, name, self.column(run, name))
        return twin

    def attribute(self, run: Run, name: str) -> object:
        if name in self.names and not hasattr(type(self.original), name):
            return self.column(run, name) if name in self.slots else run.call(getattr, self.original, name)
        if self.slots and name in _METHODS:
            return Method(self, name)
        if self.slots and name in ("columns", "shape"):
            names = run.guards.derived(sys.modules["pandas"].Index(self.names))
            return names if name == "columns" else (len(self.index), len(names))
        return run.call(getattr, self.original if name == "index" else self.whole(run), name)

    def call_method(self, run: Run, name: str, *args: Any, **options: Any) -> Any:
        if name in _PICKING:
            if {"inplace", "axis", "key"} & options.keys():
                raise CompileError(
                    f"calls {name} on a DataFrame that varies, in a way that can't be compiled"
                )
            return self.rows(run, lambda data: getattr(data, name)(*fixed(run, args), **fixed(run, options)))
        method = {"copy": self.copy, "groupby": self._grouped, "iterrows": self._each_row}[name]
        return method(run, *args, **options)  # type: ignore[operator]

    def _grouped(self, run: Run, by: Any, *, sort: bool = True) -> Groups:
        real = self._data(run).groupby(fixed(run, by), sort=sort)
        return Groups(real, partial(self.column, run), part=partial(self._part, run))

    def _part(self, run: Run, positions: np.ndarray) -> "FrameCopy":
        return self.rows(run, lambda data: data.iloc[positions])

    def _each_row(self, run: Run) -> object:
        # With NaN for what varies, pandas gives the rows the type that they would have.
        data = run.guards.derived(self._data(run).reindex(columns=self.names))
        varying = Dict({name: copy(values) for name, values in self._varying(run).items()})
        row = Bound(_labelled_row, (varying, data.values.dtype == object), {})
        return run.call(map, row, range(len(data)), run.call(data.iterrows))


class _TableRow(Proxy):
    def __init__(self, data: object, varying: dict[str, Any]) -> None:
        self.cls, self._data, self._varying = sys.modules["pandas"].Series, data, varying

    def passed_to(self, function: Any, *args: Any, **options: Any) -> Any:
        is_name = function in (operator.getitem, getattr) and args[0] is self and type(args[1]) is str
        if not is_name or (function is getattr and hasattr(self.cls, args[1])):
            return self.refuse()
        if args[1] in self._varying:
            return self._varying[args[1]]
        return current_run().call(operator.getitem, self._data, args[1])


@rule(mutates=True)
def _labelled_row(
    varying: dict[str, Array], has_objects: bool, position: Any, pair: Any
) -> tuple[Any, _TableRow]:
    cells = {name: values[position] for name, values in varying.items()}
    if has_objects:
        cells = {name: current_run().call(Method(cell, "item")) for name, cell in cells.items()}
    return pair[0], _TableRow(pair[1], cells)


def new_table(run: Run, data: Any, index: Any = None, columns: Any = None) -> FrameCopy:
    """`pandas.DataFrame`, of a dict of columns or of a matrix."""
    pandas, given = sys.modules["pandas"], None
    if isinstance(data, Dict) and columns is None:
        given = data.get()
    elif isinstance(data, Array) and data.ndim == 2 and columns is not None:
        names = list(fixed(run, columns))
        given = dict(zip(names, data.T, strict=True)) if len({*names}) == len(names) else None
    if not given:
        raise CompileError("makes a DataFrame that varies in a way that can't be compiled")
    labels = [column.index for column in given.values() if is_series(column)]
    rows = labels[0] if labels else pandas.RangeIndex(run.call(len, next(iter(given.values()))))
    table = FrameCopy(pandas.DataFrame(index=rows if index is None else fixed(run, index)))
    for name, column in given.items():
        table.assign(run, name, column)
    return table
