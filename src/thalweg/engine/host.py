"""The binding to the engine as built for this CPU."""

import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thalweg.engine.declarations import c_enum, c_type
from thalweg.engine.kinds import KINDS
from thalweg.engine.stepper import UNLIMITED, Records, address
from thalweg.machine import LIBRARY_SUFFIX

ASK_COST, ASK_GRADIENT, ASK_CONSTRAINTS, ASK_DRIVER, ASK_GRAM, ASK_JACOBIAN = c_enum("Ask").values()


class LedgerHeader(NamedTuple):
    """The start of a Ledger. Unpacking it is far quicker than indexing a structured array."""

    problem: int
    status: int
    kind: int
    requested: int
    points: int
    values: int
    gradients: int
    served: int
    granted: int
    evaluations: int
    iterations: int


_LEDGER = struct.Struct("11q")
KEPT_VIEWS = 64

Views = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # Of a request's points, values and gradients.


def _load(dtype: np.dtype) -> ctypes.CDLL:
    names = (f"_{dtype.name}_{instructions}{LIBRARY_SUFFIX}" for instructions in ("avx2", "plain"))
    built = [path for name in names if (path := Path(__file__).with_name(name)).exists()]
    for path in built:
        if (engine := ctypes.CDLL(str(path))).thalweg_can_run():
            return engine
    if built:
        raise ImportError(
            "Thalweg's C engine was built for a newer CPU. Install the package on this machine."
        )
    raise ImportError("Thalweg's C engine isn't built. Install the package: pip install .")


@cache
def library(dtype: np.dtype) -> ctypes.CDLL:
    """The engine for this dtype, with the widest instructions that this CPU has."""
    engine, pointer, whole = _load(dtype), ctypes.c_void_p, ctypes.c_int64
    engine.thalweg_begin_slice.argtypes = [pointer, ctypes.c_double, whole]
    engine.thalweg_run.argtypes = [pointer, whole, pointer, pointer]
    engine.thalweg_evaluate.argtypes = [pointer, whole, whole, *[pointer] * 5]
    return engine


@cache
def _advance_function(
    name: str, dtype: np.dtype, settings_bytes: int, state_bytes: int
) -> tuple[Callable[[int, int, int], int], int | None]:
    """A stepper's entry point, and its address."""
    engine = library(dtype)
    if list((ctypes.c_int64 * 2).in_dll(engine, f"thalweg_sizes_{name}")) != [settings_bytes, state_bytes]:
        raise ImportError("Thalweg's C engine was built from other sources. Install the package again.")
    function = getattr(engine, f"thalweg_advance_{name}")
    function.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    return function, ctypes.cast(function, ctypes.c_void_p).value


@cache
def _host_struct() -> type[ctypes.Structure]:
    return _as_ctypes(c_type("Host", np.dtype(float)))


def _as_ctypes(dtype: np.dtype) -> Any:
    """NumPy's own conversion packs its structs, which Python 3.14 deprecates."""
    if dtype.shape:
        return _as_ctypes(dtype.base) * dtype.shape[0]
    if dtype.names is None:
        return np.ctypeslib.as_ctypes_type(dtype)
    fields = [(name, _as_ctypes(dtype[name])) for name in dtype.names]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Points of one problem that wait for answers. The arrays are views of its record."""

    kind: int
    problem: int  # The record's index, which is also its row in this chunk of the batch.
    points: np.ndarray  # [count, inputs]
    values: np.ndarray  # [count] for bare costs, or [count, outputs]
    gradients: np.ndarray | None  # [count, size]
    answered: int = 0  # Whoever fills the answers in keeps this up to date, so an exception loses none.
    # For finite differences, which may need more calls than their points count as: the evaluations that the
    # limit leaves, and those that were made beyond the count of the answered points.
    allowance: int = UNLIMITED
    surplus: int = 0
    is_probe: bool = False  # Whether the points only test an answer, and may be far from any that was tried.

    @property
    def quantity(self) -> int:
        """ASK_COST or ASK_CONSTRAINTS: what the values are, derivatives aside."""
        return ASK_COST if KINDS[self.kind].is_cost else ASK_CONSTRAINTS

    def without_derivatives(self, size: int) -> "Block":
        """A view of the points alone, which have `size` variables, and of their costs or constraints."""
        values = self.values[:, 0] if KINDS[self.kind].is_cost and self.values.ndim > 1 else self.values
        if self.kind == ASK_JACOBIAN:
            values = values[:, : values.shape[1] // (1 + size)]
        return Block(self.quantity, self.problem, self.points[:, :size], values, None, self.answered)

    def rows(self, start: int, stop: int) -> "Block":
        """A view of some of the points, none of them answered."""
        part = slice(start, stop)
        gradients = None if self.gradients is None else self.gradients[part]
        views = self.points[part], self.values[part], gradients
        return Block(self.kind, self.problem, *views, is_probe=self.is_probe)

    def unvalued(self) -> list[int]:
        """The rows whose first value is NaN, among which are those that compiled code has flagged."""
        firsts = self.values if self.values.ndim == 1 else self.values[:, 0]
        return np.flatnonzero(np.isnan(firsts)).tolist()  # type: ignore[no-any-return]


class Requests:
    """Reads what records are waiting for, wherever they are stepped."""

    def __init__(self, records: Records) -> None:
        stepper = records.stepper
        self.records = records
        self._bytes = records.memory.reshape(-1).data
        self._limit = stepper.fields["rules"]["max_evaluations"]
        self._views: dict[tuple[int, tuple[int, ...]], Views] = {}
        self._is_probe = records.ledger["is_probe"].item

    def header(self, index: int) -> LedgerHeader:
        return LedgerHeader._make(_LEDGER.unpack_from(self._bytes, index * self.records.stepper.record_bytes))

    def block(self, index: int) -> Block | None:
        """What a started record is waiting for, or None once it has stopped."""
        header = _LEDGER.unpack_from(self._bytes, index * self.records.stepper.record_bytes)
        _, status, kind, _, _, _, _, _, _, spent, _ = header
        if status:
            return None
        # A descent makes the same few requests over and over.
        if (views := self._views.get(key := (index, header[2:9]))) is None:
            if len(self._views) >= KEPT_VIEWS:
                self._views.clear()
            views = self._views[key] = self._arrays(index, LedgerHeader._make(header))
        return Block(kind, index, *views, 0, self._limit - spent, 0, self._is_probe(index) != 0)

    def _arrays(self, index: int, header: LedgerHeader) -> Views:
        stepper, count = self.records.stepper, header.granted
        inputs, outputs, has_gradient, _ = stepper.layouts[header.kind]

        def view(offset: int, width: int) -> np.ndarray:
            start = index * stepper.record_bytes + offset + header.served * width * stepper.dtype.itemsize
            return np.ndarray((count, width), stepper.dtype, self._bytes, start)

        values = view(header.values, outputs)
        gradients = view(header.gradients, inputs) if has_gradient else None
        return view(header.points, inputs), values if KINDS[header.kind].outputs else values[:, 0], gradients

    def charge(self, block: Block) -> None:
        """Count a block's surplus, before the ledger takes its answers."""
        assert self.header(block.problem).evaluations, "A stepper asks for a cost before its differences."
        self.records.ledger["evaluations"][block.problem] += block.surplus


class Host(Requests):
    """Steps records on the CPU."""

    def __init__(self, records: Records) -> None:
        super().__init__(records)
        stepper = records.stepper
        self.engine = library(stepper.dtype)
        self._advance, entry = _advance_function(
            stepper.name, stepper.dtype, stepper.settings.itemsize, stepper.state_type.itemsize
        )
        self.struct = _host_struct()(
            advance=entry,
            settings=address(stepper.settings),
            tables=address(stepper.tables),
            records=address(records.memory),
            record_bytes=stepper.record_bytes,
            count=records.count,
        )
        self.address = ctypes.addressof(self.struct)

    def advance(self, index: int, answered: int) -> None:
        """Give a record the first `answered` answers to its block. With none, this starts a new record."""
        self._advance(self.address, index, answered)
