"""The caller's data as it comes in, and the checks on a value that is about to be used."""

import ast
import typing
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from thalweg.compiler.arrays.building import MAX_ITEMS, element_of
from thalweg.compiler.arrays.contents import Content, Items, Known, Stored
from thalweg.compiler.arrays.elements import Memory, constant
from thalweg.compiler.arrays.trace import MISSING, Mutable, Poison, Slot, Trace, current
from thalweg.compiler.arrays.values import Array, Scalar, Storage
from thalweg.compiler.cache.changes import Changes, Place
from thalweg.compiler.cache.files import WatchedFile
from thalweg.compiler.cache.guards import Guards
from thalweg.compiler.cache.numbers import holds_numbers
from thalweg.compiler.cache.prologue import Prologue
from thalweg.compiler.interpreter.values.objects import OrNone, Sometimes
from thalweg.compiler.interpreter.values.outside import (
    Changing,
    MadeAnew,
    Restart,
    SharedDict,
    SharedList,
    SharedTable,
    feeding,
)
from thalweg.compiler.ir.graph import Graph
from thalweg.compiler.ir.nodes import Buffer


class Inputs(Trace):
    def __init__(self, graph: Graph, changes: Changes) -> None:
        super().__init__(graph)
        self.changes = changes
        self.guards = Guards(changes)
        self.files: dict[str, WatchedFile] = {}  # Those that have been read as data, by their real paths.
        self.buffers: dict[int, tuple[np.ndarray, Array, tuple[Content, Buffer]]] = {}
        self.statement: tuple[ast.stmt, ...] = ()  # The present one, after those around it and its calls.
        self._changed: set[int] = set()  # The ids of the real objects that this pass has seen changed.
        self._loaded: set[Place] = set()  # That have been read as data.
        self._stand_ins: dict[int, object] = {}
        self.prologue = Prologue()
        self.reads: dict[Slot, None] | None = None  # The variables read by a generator that runs ahead.
        self._admitted: dict[int, tuple[np.ndarray, Array]] = {}

    def admit(self, value: object) -> Any:
        """A value that may be the caller's, as the cost sees it."""
        if self.changes.targets and (stand_in := self._stand_in(value)) is not None:
            return stand_in
        if type(value) is not np.ndarray:
            return self.checked(value)
        if id(value) not in self._admitted:
            content = Known(np.ascontiguousarray(value).reshape(-1))
            self.prologue.admit(value, content)
            self.has_other_orders |= value.ndim > 1 and abs(value.strides[0]) < abs(value.strides[-1])
            array = Array.holding(content, value.shape, value.dtype)
            self.journal.pop()  # It was there all along, so no branch or trial pass undoes it.
            array.storage.frozen, array.storage.born = True, 0
            self._admitted[id(value)] = value, array
        return self._admitted[id(value)][1]

    def admit_at(self, place: Hashable, value: Any) -> Any:
        """Likewise for an argument or a variable, whose numbers the guards may have taken for data."""
        if self.guards.numbers and holds_numbers(value):
            return tuple(self.admit_at((place, k), item) for k, item in enumerate(value))
        if (number := self.guards.numbers.get(place)) is None:
            return self.admit(value)
        if (content := self.prologue.admitted.get(id(number))) is None:
            self.prologue.admit(number, content := Known(number))
            content.buffers = [self.graph.shared(number)]
        return Scalar(self.graph.load(content.buffers[0], 0), "python" if type(value) is float else "numpy")

    def _stand_in(self, value: Any) -> object:
        """What the cost sees of something that it changes, or None for anything else."""
        changes, key = self.changes, id(value)
        if changes.includes(value):
            return self._stand_ins.setdefault(key, Changing(value))
        if changes.is_shared_table(value):
            return self._stand_ins.setdefault(key, SharedTable(value, self.guards, self.load, self.store))
        if type(value) is dict and key in changes.keys and key not in self._stand_ins:
            self._stand_ins[key] = SharedDict(value, changes.keys[key], self.load, self.store)
        if type(value) is list and key in changes.keys and key not in self._stand_ins:
            self._stand_ins[key] = SharedList(value, changes.keys[key], self.scratch)
        if key in changes.buffers and key not in self.buffers:
            self._admit_buffer(*changes.buffers[key])
        return self.buffers[key][1] if key in self.buffers else self._stand_ins.get(key)

    def _admit_buffer(self, real: np.ndarray, written: set[int]) -> None:
        """See `effects.buffers`. In a small array, the elements that the cost never writes are data."""
        stale = Buffer("real", real.size, "input", self.graph.root)
        content: Content = Stored(Memory("f", [stale]))
        if real.size <= MAX_ITEMS:
            kept = [k for k in range(real.size) if k not in written]
            self.guards.watch(("unwritten", id(real)), lambda: (real.shape, real.ravel()[kept].tobytes()))
            content = Items(
                [content.at(k) if k in written else constant(v) for k, v in enumerate(real.flat)], "f"
            )
        array = Array.holding(content, real.shape, real.dtype)
        self.journal.pop()
        array.storage.born = 0
        self.buffers[id(real)] = real, array, (content, stale)

    def original_of(self, storage: Storage) -> np.ndarray | None:
        """The caller's array, if this is the memory of one."""
        known = [*self._admitted.values(), *(entry[:2] for entry in self.buffers.values())]
        return next((real for real, array in known if array.storage is storage), None)

    @cached_property
    def scratch(self) -> Mutable:
        """What this call has put in places outside the cost."""
        scratch = Mutable()
        scratch.born = 0
        return scratch

    def load(self, place: Place) -> Any:
        """What this call has put in a place, or MISSING if the place holds data."""
        if place not in self.changes.scratch and place not in self.changes.replayed:
            self._loaded.add(place)
            return MISSING
        held = self.scratch.slots.get(place, MISSING)
        if held is MISSING or isinstance(held, Sometimes) or place in self.changes.replayed:
            raise feeding(place)
        return self.read(self.scratch, place)

    def note_changed(self, *reals: object) -> None:
        """Refuse a statement that changes a new object in each pass, such as a set made from the data.

        The passes would never settle, and a replay would keep one object where Python has one for each call.
        An object from outside is told from those by being met again.
        """
        earlier, now = self.changes.by_statement.setdefault(self.statement, {}), {id(r): r for r in reals}
        self._changed.update(now)
        if now.keys() - earlier.keys() and earlier.keys() - self._changed - self.buffers.keys():
            for real in reals:
                self.checked(real)
            raise MadeAnew("changes an object that it has made, in a way that can't be compiled")
        earlier |= now

    def restart_with_scratch(self, place: Place) -> NoReturn:
        """For an item of a real container, which this pass may have read as data."""
        self.note_changed(place.holder)
        self.changes.add(place, replayed=False)
        raise Restart

    def store(self, place: Place, value: object) -> None:
        self.note_changed(place.holder)
        if place in self.changes.replayed or place in self._loaded or self.changes.includes(place.holder):
            raise feeding(place)
        self.changes.add(place, replayed=False)
        self.scratch.set(place, value)

    def checked(self, value: object) -> Any:
        if isinstance(value, Poison):
            raise value.error()
        return value

    def present(self, value: Any) -> Any:
        """A value that is about to be used, which None can't be."""
        if not isinstance(value, OrNone):
            return value
        self.defer(~element_of(value.is_set))
        return self.admit(value.value)

    def read(self, owner: Mutable, key: Any) -> object:
        value = owner.get(key)
        if self.reads is not None:
            self.reads[owner, key] = None
        if isinstance(value, Sometimes):
            self.defer(~value.is_set)
            return self.checked(value.value)
        return value


def inputs() -> Inputs:
    """Those of the trace in progress."""
    return typing.cast(Inputs, current())
