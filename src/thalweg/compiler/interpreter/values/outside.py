"""How the interpreter sees the things that a cost changes outside itself."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from thalweg.compiler.arrays.labels import is_series
from thalweg.compiler.arrays.trace import MISSING, Mutable, Poison, current
from thalweg.compiler.cache.changes import Item, Place
from thalweg.compiler.cache.guards import Guards
from thalweg.compiler.errors import FinalError
from thalweg.compiler.interpreter.values.assigned_columns import new_column, read_column
from thalweg.compiler.interpreter.values.objects import Dict, List, Proxy, Sometimes


class Restart(BaseException):
    """This pass has read as data something that the cost changes. No handler for a refusal may catch it."""


class MadeAnew(FinalError):
    """What earlier passes took for a change outside the cost is to an object that each call makes."""


def feeding(what: object) -> FinalError:
    return FinalError(f"uses {what} as an earlier call left it, which is a side effect on the result")


@dataclass(frozen=True, eq=False, repr=False)
class Replayed(Poison):
    """A value that exists only when the effects are replayed. It may be any of `aliases`."""

    cause: Exception
    aliases: tuple[object, ...] = ()

    def error(self) -> Exception:
        return self.cause


class Changing(Proxy):
    """A real object that replayed statements change. Compiled code may only pass it along."""

    def __init__(self, real: object) -> None:
        self.real, self.cls = real, type(real)

    def refuse(self, *args: object) -> NoReturn:
        raise feeding(f"a changing {self.cls.__name__}")

    def passed_to(self, function: object, *args: object, **options: object) -> object:
        self.refuse()


class SharedTable(Changing):
    """A real DataFrame in which the cost sets columns. It can be used a column at a time."""

    def __init__(
        self,
        real: Any,
        guards: Guards,
        load: Callable[[Place], object],
        store: Callable[[Place, object], None],
    ) -> None:
        super().__init__(real)
        self._guards, self._load, self._store = guards, load, store

    @property
    def index(self) -> Any:
        table: Any = self.real
        return self._guards.watch(("rows", id(table)), lambda: table.index)

    def assigned(self, name: str) -> object:
        """The column that this call has set, or MISSING if the cost sets none of that name."""
        return self._load(Item(self.real, name))

    def passed_to(self, function: object, *args: Any, **options: object) -> Any:
        table: Any = self.real
        labels, call = self.index, current().call
        if function is len:
            return len(labels)
        if args[0] is not self or len(args) < 2 or type(name := args[1]) is not str:
            self.refuse()
        if function is getattr and name in ("index", "loc", "at"):
            return labels if name == "index" else NotImplemented
        if function is operator.setitem and (not is_series(args[2]) or args[2].index.equals(labels)):
            values = call(np.broadcast_to, call(np.asarray, args[2]), labels.shape)
            return self._store(Item(table, name), new_column(values, labels))
        if function is not operator.getitem and (function is not getattr or hasattr(self.cls, name)):
            self.refuse()
        if (column := self.assigned(name)) is MISSING:
            return self._guards.watch(("column", id(table), name), lambda: table[name])
        return read_column(column)


class SharedDict(Dict):
    """A real dict, of which the cost sets some items."""

    def __init__(
        self,
        real: dict[Hashable, object],
        keys: set[Hashable],
        load: Callable[[Place], object],
        store: Callable[[Place, object], None],
    ) -> None:
        Mutable.__init__(self)
        self.real, self.factory, self.born = real, None, 0
        self._keys, self._load, self._store = keys, load, store
        self._added: dict[Hashable, None] = {}

    def item(self, key: Hashable) -> object:
        value = self._load(Place(self.real, key))
        return self.real.get(key, MISSING) if value is MISSING else value

    def put(self, key: Hashable, value: object) -> None:
        self._added[key] = None
        self._store(Place(self.real, key), value)

    def get(self, key: object = None) -> dict[Hashable, object]:
        return {name: self.item(name) for name in (*self.real, *self._added, *self._keys)}

    def set(self, key: object, value: object) -> NoReturn:
        raise FinalError("changes a dict from outside the cost, which is a side effect")


class SharedList(List):
    """A real list, of which the cost sets the items at some fixed positions."""

    def __init__(self, real: list[object], positions: set[Hashable], scratch: Mutable) -> None:
        Mutable.__init__(self)
        self.real, self._positions, self._scratch = real, positions, scratch
        self.born, self.frozen = 0, True

    def _item(self, position: int) -> object:
        if position not in self._positions:
            return self.real[position]
        held = self._scratch.slots.get(Item(self.real, position), MISSING)
        is_unset = held is MISSING or isinstance(held, Sometimes)
        return Poison(feeding("an item of a list").reason) if is_unset else held

    def get(self, key: object = None) -> tuple[object, ...]:
        return tuple(map(self._item, range(len(self.real))))
