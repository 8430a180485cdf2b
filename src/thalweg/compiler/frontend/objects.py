"""The objects that a cost makes while it is interpreted. A real list or dict is the caller's, and is only read."""

from __future__ import annotations

from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

from thalweg.compiler.arrays.trace import Mutable
from thalweg.compiler.frontend.source import Definition
from thalweg.compiler.ir.nodes import Node


class Frame(Mutable):
    """The variables of one call. `function` is the real function whose text this is part of."""

    def __init__(self, function: FunctionType, parent: Frame | None, names: frozenset[str]) -> None:
        super().__init__()
        self.function, self.parent, self.names = function, parent, names
        self.is_comprehension = False
        self.is_outermost = False  # What it returns is the cost.
        self.finished = False
        self.captured = False  # A closure may read it after it has finished.
        self.targets: dict[str, Any] = (
            dict(parent.targets) if parent else {}
        )  # Of return, break and continue.


class List(Mutable):
    """Its one slot holds a tuple of the items, or a `Packed`."""

    def __init__(self, items: Any = ()) -> None:
        super().__init__()
        self.set(None, items)


class Dict(Mutable):
    """Its one slot holds a dict, which is replaced and never changed."""

    def __init__(self, items: dict[Any, Any]) -> None:
        super().__init__()
        self.set(None, items)


class Instance(Mutable):
    """An object of one of the user's classes. Its slots are its attributes."""

    def __init__(self, cls: type, attributes: dict[str, Any]) -> None:
        super().__init__()
        self.cls = cls
        for name, value in attributes.items():
            self.set(name, value)


@dataclass(eq=False)
class Closure:
    """A function that the cost defines, or a real one with its syntax tree."""

    node: Definition
    function: FunctionType
    frame: Frame | None
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]


@dataclass(eq=False)
class Bound:
    """A callable with its first arguments: a method, or the result of `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(eq=False)
class Method:
    """A method of an array or a container."""

    receiver: Any
    name: str


@dataclass(eq=False)
class Sometimes:
    """The value of a variable that only some paths have set."""

    is_set: Node
    value: Any


class OrNone(NamedTuple):
    """A value that is None on some paths. Any use but a test for that leaves those paths to Python."""

    is_set: Any  # A bool, which may be symbolic.
    value: Any


@dataclass(eq=False)
class Record:
    """One of several objects of the caller's, chosen by an index that varies."""

    choices: list[Any]
    index: Node
    columns: dict[str, Any]


@dataclass(eq=False)
class Settings:
    """What a `with` statement is given: the value of `Trace.strict` within it."""

    strict: str
