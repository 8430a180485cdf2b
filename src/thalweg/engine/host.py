"""The binding to the engine as built for this CPU."""

import ctypes
import struct
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import numpy as np

from thalweg.engine.declarations import c_enum, c_type
from thalweg.engine.stepper import Records

ASK_COST, ASK_GRADIENT, ASK_CONSTRAINTS, ASK_DRIVER = c_enum("Ask").values()

# The start of a Ledger, from `problem` to `iterations`. Unpacking it is far quicker than indexing a dtype.
_LEDGER = struct.Struct("11q")


def _load(variant: str) -> ctypes.CDLL | None:
    spec = find_spec(f"thalweg.engine._{variant}")
    return ctypes.CDLL(spec.origin) if spec else None


@cache
def library(dtype: np.dtype) -> ctypes.CDLL:
    """The engine for this dtype, with the widest instructions that this CPU has."""
    plain = _load(f"{dtype.name}_plain")
    engine = (_load(f"{dtype.name}_avx2") if plain is None or plain.thalweg_has_avx2() else None) or plain
    if engine is None:
        raise ImportError("Thalweg's C engine isn't built. Install the package: pip install .")
    pointer = ctypes.c_void_p
    engine.thalweg_run.argtypes = [pointer, ctypes.c_int64, pointer, pointer]
    engine.thalweg_set_deadline.argtypes = [pointer, ctypes.c_double]
    return engine


@dataclass(slots=True)
class Block:
    """Points of one problem that wait for answers. The arrays are views of its record."""

    kind: int
    problem: int
    points: np.ndarray  # [count, size]
    values: np.ndarray  # [count], or [count, constraints]
    gradients: np.ndarray | None  # [count, size]
    answered: int = 0  # Whoever fills the answers in keeps this up to date, so an exception loses none.


class Host:
    """Steps records on the CPU."""

    def __init__(self, records: Records) -> None:
        stepper = records.stepper
        self.records = records
        self.engine = library(stepper.dtype)
        sizes = (ctypes.c_int64 * 2).in_dll(self.engine, f"thalweg_sizes_{stepper.name}")
        if list(sizes) != [stepper.settings.itemsize, stepper.state_type.itemsize]:
            raise ImportError("Thalweg's C engine was built from other sources. Install the package again.")
        self._advance = getattr(self.engine, f"thalweg_advance_{stepper.name}")
        self._advance.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]

        self._struct = np.zeros(1, c_type("Host", stepper.dtype))
        self.address = self._struct.ctypes.data
        self.fields = fields = self._struct[0]
        fields["advance"] = ctypes.cast(self._advance, ctypes.c_void_p).value
        fields["settings"] = stepper.settings.ctypes.data
        fields["tables"] = stepper.tables.ctypes.data
        fields["records"] = records.memory.ctypes.data
        fields["record_bytes"] = stepper.record_bytes
        fields["count"] = records.count

        self._bytes = records.memory.reshape(-1).data
        self._size = stepper.fields["rules"]["size"]
        self._constraints = stepper.fields["rules"]["constraints"]

    def advance(self, index: int, answered: int) -> None:
        """Give a record the first `answered` answers to its block. With none, this starts a new record."""
        self._advance(self.address, index, answered)

    def counts(self, index: int) -> tuple[int, int]:
        """A record's evaluations and iterations."""
        return _LEDGER.unpack_from(self._bytes, index * self.records.stepper.record_bytes)[-2:]

    def block(self, index: int) -> Block | None:
        """What a started record is waiting for, or None once it has stopped."""
        stepper, memory, size = self.records.stepper, self._bytes, self._size
        start, dtype = index * stepper.record_bytes, stepper.dtype
        problem, status, kind, _, points, values, gradients, served, count, _, _ = _LEDGER.unpack_from(
            memory, start
        )
        if status:
            return None
        skip = served * dtype.itemsize
        outputs = self._constraints if kind == ASK_CONSTRAINTS else 1
        shape = (count, outputs) if kind == ASK_CONSTRAINTS else count
        return Block(
            kind,
            problem,
            np.ndarray((count, size), dtype, memory, start + points + skip * size),
            np.ndarray(shape, dtype, memory, start + values + skip * outputs),
            np.ndarray((count, size), dtype, memory, start + gradients + skip * size)
            if kind == ASK_GRADIENT
            else None,
        )
