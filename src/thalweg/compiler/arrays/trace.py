"""The state of one symbolic run: the graph so far, the path that led here, and all that can change.

Whatever the cost can change is a `Mutable`, and every change goes through a journal. So an arm of a branch,
or a trial pass through a loop, can be run, recorded and undone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.ir.graph import Graph, Region
from thalweg.compiler.ir.nodes import Node

MISSING: Any = object()  # The value of a slot that isn't set.

ACTIVE: ContextVar[Trace] = ContextVar("trace")
current = ACTIVE.get


@dataclass(frozen=True, repr=False)
class Poison:
    """Stands for a value that compiled code can't have. It does no harm unless it is read."""

    reason: str

    def error(self) -> Exception:
        return CompileError(self.reason)


SHARED_WRITE = Poison("reads an array or container after changing one that may or may not be the same object")


class FixedLengths(IntEnum):
    """Which of an integrator's results are taken to reach every time that was asked for.

    Python gets the points at which they don't. Each is tried only if the cost is refused under the last.
    """

    NONE = 0
    DESPITE_EVENTS = 1  # They are whole arrays, though the cost may still ask how long they really are.
    ALL = 2


class Mutable:
    """An object of the cost's own, whose state is in `slots`.

    A merged value is a copy, where Python would have one of several objects. `sources` and `copies` link
    them, so that a change to one poisons the others instead of silently passing them by.
    """

    def __init__(self) -> None:
        self.slots: dict[Any, Any] = {}
        self.born = current().tick()
        self.changed = 0
        self.frozen = False  # It is, or may be, the caller's own.
        self.is_stand_in = False  # It is frozen only because a change wouldn't reach what it stands for.
        self.sources: tuple[Mutable, ...] = ()
        self.copies: tuple[Mutable, ...] = ()

    def get(self, key: Any = None) -> Any:
        value = self.slots.get(key, MISSING)
        if isinstance(value, Poison):
            raise value.error()
        return value

    def set(self, key: Any, value: Any) -> None:
        current().journal.append((self, key, self.slots.get(key, MISSING)))
        self.slots[key] = value

    def stands_for(self, source: Mutable) -> None:
        self.sources += (source,)
        self.frozen |= source.frozen
        source.copies += (self,)

    def origins(self) -> list[Mutable]:
        """This, and every object that it may really be."""
        return _closure([self], lambda item: item.sources)

    def about_to_change(self) -> None:
        if self.is_stand_in:
            raise CompileError("changes an item that is cached, or that an index that varies has picked")
        if self.frozen:
            raise FinalError("changes data from outside the cost, which is a side effect")
        self.changed = current().tick()
        if self.sources or self.copies:
            for other in _closure(self.origins(), lambda item: item.copies):
                if other is not self:
                    other.poison()

    def poison(self) -> None:
        self.changed = current().tick()
        for key in list(self.slots):
            self.set(key, SHARED_WRITE)


def _closure(start: list[Mutable], neighbours: Callable[[Mutable], tuple[Mutable, ...]]) -> list[Mutable]:
    found = dict.fromkeys(start)
    for item in start:
        fresh = [other for other in neighbours(item) if other not in found]
        found.update(dict.fromkeys(fresh))
        start += fresh
    return list(found)


Slot = tuple[Mutable, Any]


class Trace:
    """The interpreter completes this class with `call` and `throw`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scope = graph.root  # The innermost of the cost's own loops, as opposed to those over arrays.
        self.path = graph.true  # Whether a point gets here.
        self.raised = graph.false  # Whether a point needs Python, as far as `scope` has found.
        self.strict = ""  # "overflow" or "underflow", if NumPy may raise here for the first or for both.
        self.open_loops: set[tuple[str, int]] = set()  # The files and lines of those that may never end.
        self.long_loops: set[tuple[str, int]] = set()  # Likewise, of those that end, but maybe very late.
        self.tolerance = 0.0  # The loosest to which a result so far agrees with Python's: see `agreement`.
        self.fixed_lengths = FixedLengths.NONE
        self.varying_lengths: set[FixedLengths] = set()  # The settings that would have changed this trace.
        self.journal: list[tuple[Mutable, Any, Any]] = []
        self.computed: dict[Any, Any] = {}  # The contents of elementwise results, by function and operands.
        self.inspected: set[int] = set()  # The ids of real arrays whose numbers were copied.
        self.has_other_orders = False  # Whether NumPy may have laid out a result in other than C order.
        # The types, besides the widest, that a number whose type depends on a branch may really have.
        self.narrow_types: dict[np.dtype, None] = {}
        self.clock = 0
        self.epoch = 0  # Data made in an earlier epoch may be part of a recorded state.
        self.work = 0  # Operations on symbolic values so far.
        self.varying_work = 0

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Whatever the cost would get from this call."""
        raise NotImplementedError

    def attribute(self, owner: Any, name: str) -> Any:
        """An attribute of a symbolic value, for a rule. Raises AttributeError."""
        raise NotImplementedError

    def throw(self, condition: Node, exception: type[BaseException]) -> None:
        """Raise in the cost, at the points where `condition` holds."""
        raise NotImplementedError

    def defer(self, condition: Node) -> None:
        """Leave to Python the points where `condition` holds."""
        self.raised |= self.path & condition

    def count_work(self, is_varying: bool, operations: int = 1) -> None:
        self.work += operations
        self.varying_work += is_varying

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def mark(self) -> int:
        return len(self.journal)

    def changes_since(self, mark: int) -> dict[Slot, Any]:
        self.epoch += 1
        return {(owner, key): owner.slots.get(key, MISSING) for owner, key, _ in self.journal[mark:]}

    def undo(self, mark: int) -> None:
        for owner, key, old in reversed(self.journal[mark:]):
            if old is not MISSING:
                owner.slots[key] = old
            elif key is not None:  # An array or a list keeps its first contents, as a cache may hold it.
                owner.slots.pop(key, None)
        del self.journal[mark:]

    @contextmanager
    def back_in(self, region: Region, gap: list[Any] | None = None) -> Iterator[None]:
        """Work in an enclosing region, ahead of the loops that are open in it."""
        saved, self.scope = self.scope, region
        try:
            with self.graph.inside(region, gap):
                yield
        finally:
            self.scope = saved
