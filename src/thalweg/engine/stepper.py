"""A stepper's settings as the bytes that C reads, and the records that hold its problems.

Each problem has one record: the stepper's state struct, and then its arrays. Records hold offsets and no
pointers, so they may be copied to a device or to another process.
"""

import ctypes
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thalweg.engine.declarations import c_type
from thalweg.engine.kinds import Layout, layouts

ALIGNMENT = 64
UNLIMITED = 2**62


class RecordArray(NamedTuple):
    """As the value of an `offset` setting: an array in every record, zeroed at the start."""

    c_type: str
    shape: tuple[int, ...]


class Table(NamedTuple):
    """As the value of an `offset` setting: values that a stepper only reads, and that problems share."""

    c_type: str
    values: ArrayLike


class Alias(NamedTuple):
    """As the value of an `offset` setting: the memory of an earlier RecordArray, while that is not in use."""

    path: str


# The fields of a settings struct. A value is a number, one of the above, or the dict of a nested struct.
Settings = dict[str, Any]


def rules(
    size: int,
    *,
    constraints: int = 0,
    max_evaluations: int | None = None,
    max_iterations: int | None = None,
    target: float | None = None,
    history_capacity: int = 0,
    differenced: str | None = None,
    own_tables: bool = False,
) -> Settings:
    """The Rules that begin every stepper's settings.

    `differenced` names a kind of request that finite differences answer. With `own_tables`, each record
    has a copy of every Table, so that problems may differ in them.
    """
    return {
        "size": size,
        "layouts": Table("whole", layouts(size, constraints, differenced)),
        "own_tables": own_tables,  # Stepper puts the offset in its place.
        "max_evaluations": UNLIMITED if max_evaluations is None else min(max_evaluations, UNLIMITED),
        "max_iterations": UNLIMITED if max_iterations is None else min(max_iterations, UNLIMITED),
        "target": math.nan if target is None else target,
        "best": RecordArray("real", (size,)),
        "history_capacity": history_capacity,
        "history_counts": RecordArray("whole", (history_capacity, 2)),
        "history_costs": RecordArray("real", (history_capacity, 2)),
    }


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def address(array: np.ndarray) -> int:
    """Of a contiguous array that is writable and not empty. Much quicker than `array.ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]


def aligned_zeros(size: int) -> np.ndarray:
    """Zeroed bytes that begin on a cache line."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -address(memory) % ALIGNMENT
    return memory[start : start + size]


@dataclass(eq=False, repr=False)
class ArrayPlace:
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.dtype.itemsize * math.prod(self.shape[k + 1 :]) for k in range(len(self.shape)))


class Stepper:
    """The stepper `name` of the C sources, such as "line_search", with its settings laid out."""

    def __init__(self, name: str, dtype: np.dtype, fields: Settings, narrow: bool = False) -> None:
        self.name, self.dtype, self.fields, self.narrow = name, dtype, fields, narrow
        self.c_name = name.title().replace("_", "")
        self.state_type = c_type(f"{self.c_name}State", dtype, narrow)
        self.record_bytes = aligned(self.state_type.itemsize)
        self.arrays: dict[str, ArrayPlace] = {}  # By the path of the setting, such as "rules.best".
        self.table_places: dict[str, ArrayPlace] = {}  # Likewise, within the tables.
        self.layouts: tuple[Layout, ...] = fields["rules"]["layouts"].values
        self._table_bytes = 0
        self._tables: list[tuple[int, np.ndarray]] = []
        settings_type = c_type(f"{self.c_name}Settings", dtype, narrow)
        with np.errstate(all="ignore"):
            self.settings = np.array([self._lay_out(settings_type, fields, "")], settings_type)
        self.tables = aligned_zeros(max(self._table_bytes, ALIGNMENT))
        for start, values in self._tables:
            self.tables[start : start + values.nbytes] = values.view(np.uint8)
        self._tables.clear()
        self.own_tables = 0
        if fields["rules"]["own_tables"]:
            self.own_tables = self._place_array(
                "rules.own_tables", RecordArray("bits64", (len(self.tables) // 8,))
            )
            self.settings["rules"]["own_tables"] = self.own_tables

    def _lay_out(self, struct: np.dtype, fields: Settings, prefix: str) -> tuple[object, ...]:
        names = struct.names or ()
        if odd := fields.keys() ^ names:
            raise AssertionError(f"C and Python disagree on the settings {prefix}{sorted(odd)}")
        values = []
        for name in names:
            value = fields[name]
            kind = type(value)
            if kind is RecordArray:
                value = self._place_array(prefix + name, value)
            elif kind is Table:
                value = self._place_table(prefix + name, value)
            elif kind is Alias:
                value = self.arrays[value.path].offset
            elif kind is dict:
                value = self._lay_out(struct[name], value, f"{prefix}{name}.")
            values.append(value)
        return tuple(values)

    def _place_array(self, path: str, array: RecordArray) -> int:
        start, dtype = self.record_bytes, c_type(array.c_type, self.dtype, self.narrow)
        self.arrays[path] = ArrayPlace(start, dtype, array.shape)
        self.record_bytes += aligned(math.prod(array.shape) * dtype.itemsize)
        return start

    def _place_table(self, path: str, table: Table) -> int:
        start = self._table_bytes
        values = np.ascontiguousarray(table.values, c_type(table.c_type, self.dtype, self.narrow))
        self.table_places[path] = ArrayPlace(start, values.dtype, values.shape)
        self._tables.append((start, values.ravel()))
        self._table_bytes += aligned(values.nbytes)
        return start


@dataclass(eq=False, repr=False)
class Records:
    """The records of consecutive problems of a batch, from problem `first`."""

    stepper: Stepper
    memory: np.ndarray  # uint8[count, record_bytes]
    first: int = 0

    def __post_init__(self) -> None:
        self.count = len(self.memory)
        self.state = np.ndarray(self.count, self.stepper.state_type, self.memory, 0, self.memory.shape[1:])
        self.ledger = self.state["ledger"]
        self._views: dict[str | tuple[str, str], np.ndarray] = {}

    @classmethod
    def new(cls, stepper: Stepper, count: int = 1, first: int = 0) -> "Records":
        records = cls(stepper, aligned_zeros(count * stepper.record_bytes).reshape(count, -1), first)
        records.ledger["problem"] = np.arange(first, first + count)
        if stepper.own_tables:
            records.memory[:, stepper.own_tables :] = stepper.tables
        return records

    def clear(self) -> None:
        """Make the record of a single problem as new."""
        self.memory.fill(0)
        if self.stepper.own_tables:
            self.memory[:, self.stepper.own_tables :] = self.stepper.tables

    def array(self, path: str) -> np.ndarray:
        """A view of one of the stepper's arrays, with a leading axis over the problems."""
        if (view := self._views.get(path)) is None:
            view = self._views[path] = self._view(self.stepper.arrays[path])
        return view

    def field(self, path: str, name: str) -> np.ndarray:
        """Likewise for one field of an array of structs."""
        if (view := self._views.get((path, name))) is None:
            view = self._views[path, name] = self.array(path)[name]
        return view

    def table(self, path: str) -> np.ndarray:
        """Likewise for each problem's own copy of a Table, which only a method's `start` may change."""
        assert self.stepper.own_tables, "The problems share their tables."
        if (view := self._views.get(path)) is None:
            view = self._views[path] = self._view(self.stepper.table_places[path], self.stepper.own_tables)
        return view

    def _view(self, place: ArrayPlace, start: int = 0) -> np.ndarray:
        strides = (self.stepper.record_bytes, *place.strides)
        return np.ndarray((self.count, *place.shape), place.dtype, self.memory, start + place.offset, strides)
