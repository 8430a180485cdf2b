"""What a cost changes outside itself. None of it is data, so the guards pass it by."""

import inspect
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CellType, MemberDescriptorType, ModuleType

import numpy as np

from thalweg.compiler.arrays.trace import MISSING


class Place:
    """An item of a real dict, which may be a module's or an object's own; or else an attribute."""

    def __init__(self, holder: object, key: Hashable, name: str | None = None) -> None:
        self.holder, self.key, self._name = holder, key, name

    def __str__(self) -> str:
        return self._name or str(self.key)

    @classmethod
    def of_attribute(cls, owner: object, name: str) -> "Place":
        if type(owner) is ModuleType:
            return cls(vars(owner), name)
        is_slot = isinstance(inspect.getattr_static(type(owner), name, None), MemberDescriptorType)
        if is_slot or isinstance(owner, type) or not type(owner).__dictoffset__:
            return cls(owner, name)
        return cls(object.__getattribute__(owner, "__dict__"), name)

    @classmethod
    def of_cell(cls, cell: CellType, name: str) -> "Place":
        return cls(cell, "cell_contents", name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.holder is other.holder and self.key == other.key

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def read(self) -> object:
        holder, name = self.holder, str(self.key)
        if type(holder) is dict:
            return holder.get(self.key, MISSING)
        try:
            return vars(holder)[name] if isinstance(holder, type) else object.__getattribute__(holder, name)
        except (AttributeError, KeyError, ValueError):
            return MISSING

    def write(self, value: object) -> None:
        if type(self.holder) is dict:
            self.holder[self.key] = value
        elif isinstance(self.holder, type):
            type.__setattr__(self.holder, str(self.key), value)
        else:
            object.__setattr__(self.holder, str(self.key), value)


class Item(Place):
    """Of a list, a table or an array. Only compiled code sets one, so it is never read here."""

    def write(self, value: object) -> None:
        self.holder[self.key] = value  # type: ignore[index]


@dataclass(repr=False)
class Changes:
    """What the passes over a cost have found so far. The last pass is the one that adds nothing."""

    surveyed = 0  # How many objects were looked at to find them.

    scratch: set[Place] = field(default_factory=set)  # Compiled code sets these, and may then read them.
    replayed: set[Place] = field(default_factory=set)  # Only replayed statements may use these,
    objects: dict[int, object] = field(default_factory=dict)  # and these, which they change in place.
    # Arrays that are tried as scratch, by id, each with the positions that compiled code writes.
    buffers: dict[int, tuple[np.ndarray, set[int]]] = field(default_factory=dict)
    keys: dict[int, set[Hashable]] = field(default_factory=dict)  # Of all the places, by their holder's id.
    # Those to replay, each with the statements around it and its calls; and why it isn't compiled.
    statements: dict[Hashable, Exception] = field(default_factory=dict)
    # For each statement, with those around it: the objects that it changes or that hold its places, by id.
    by_statement: dict[Hashable, dict[int, object]] = field(default_factory=dict)
    shows_text: bool = False  # Whether a replayed statement needs text made from numbers that vary.

    @property
    def targets(self) -> int:
        return len(self.scratch) + len(self.replayed) + len(self.objects) + len(self.buffers)

    def __len__(self) -> int:
        return self.targets + len(self.statements) + self.shows_text

    def add(self, place: Place, *, replayed: bool) -> None:
        (self.replayed if replayed else self.scratch).add(place)
        self.keys.setdefault(id(place.holder), set()).add(place.key)

    def includes(self, value: object) -> bool:
        """Whether an object is changed in place, as an array is through any view of its memory."""
        if type(value) is not np.ndarray:
            return id(value) in self.objects
        others = [*self.objects.values(), *(real for real, _ in self.buffers.values() if real is not value)]
        return any(isinstance(other, np.ndarray) and np.may_share_memory(other, value) for other in others)

    def is_shared_table(self, value: object) -> bool:
        """Whether it is a DataFrame in which the cost sets columns."""
        return id(value) in self.keys and type(value).__name__ == "DataFrame"

    def as_seen_by_others(self) -> "Changes":
        """For another function, such as a constraint, which must read none of this."""
        keys = {holder: set(held) for holder, held in self.keys.items()}
        return Changes(
            replayed=self.scratch | self.replayed,
            objects=self.objects | {key: real for key, (real, _) in self.buffers.items()},
            keys=keys,
        )
