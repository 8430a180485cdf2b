"""Names and their values."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import element_of
from thalweg.compiler.arrays.elements import cast
from thalweg.compiler.arrays.labels import Series
from thalweg.compiler.arrays.trace import MISSING
from thalweg.compiler.arrays.values import Array, Scalar, Selection
from thalweg.compiler.cache.changes import Place
from thalweg.compiler.cache.numbers import has_own_constants, place_in
from thalweg.compiler.errors import CompileError, is_installed
from thalweg.compiler.interpreter.attributes import special_method
from thalweg.compiler.interpreter.containers import length_of
from thalweg.compiler.interpreter.control.loops import Stream
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.pandas.copies import FrameCopy
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame
from thalweg.compiler.interpreter.values.objects import Dict, Frame, Growing, List, OneOf, OrNone
from thalweg.compiler.interpreter.values.packed import frozen
from thalweg.compiler.ir.nodes import Node


def mangled(function: FunctionType, name: str) -> str:
    """A private name as Python spelt it for the class that the function is in."""
    if name[:2] != "__" or name[-2:] == "__":
        return name
    return next((known for known in function.__code__.co_names if known.endswith(name)), name)


def place_of(function: FunctionType, name: str) -> Place:
    """Where a function has a variable that is not its own."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return Place.of_cell(cells[name], name) if name in cells else Place(function.__globals__, name)


class Names(Run):
    def locate(self, node: ast.stmt | ast.expr) -> None:
        """Within an installed package, the place stays at the user's line that led there, if one did."""
        function = self.frame.function
        filename = function.__code__.co_filename
        is_ours = function.__globals__.get("__name__", "").startswith("thalweg.")
        is_users = self.location is not None and not is_installed(self.location[0])
        if not (is_ours or (is_users and is_installed(filename))):
            self.location = filename, node.lineno

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        saved, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame, frame.finished = saved, True

    def capture(self, frame: Frame | None) -> None:
        while frame is not None:
            frame.captured, frame = True, frame.parent

    def mangled(self, name: str) -> str:
        return mangled(self.frame.function, name)

    def look_up(self, name: str) -> Any:
        if (frame := self.frame.having(name)) is not None:
            value = self.read(frame, name)
            if value is MISSING:
                raise CompileError(f"reads {name} before it is set")
            return frozen(self.call(np.array, value)) if isinstance(value, Growing) else self.admit(value)
        function = self.frame.function
        place = place_of(function, name)
        value = self.load(place)
        key: Hashable = None
        if value is MISSING and place.holder is not function.__globals__:
            value, key = place.read(), place_in(function, name)
        elif value is MISSING:
            names, builtins = function.__globals__, function.__builtins__  # type: ignore[attr-defined]
            watch = self.guards.watch if has_own_constants(function) else self.guards.watch_variable
            value = watch(key := (id(names), name), lambda: names.get(name, builtins.get(name, MISSING)))
        if value is MISSING:
            raise CompileError(f"reads {name}, which isn't defined")
        return self.admit_at(key, value)

    def bind(self, name: str, value: object, *, escapes: bool = False) -> None:
        if (frame := self.frame.having(name, escapes=escapes)) is None:
            self.store(place_of(self.frame.function, name), value)
        else:
            frame.set(name, value)

    def truth(self, value: object) -> Node:
        if isinstance(value, (Scalar, Array)):
            if value.size != 1:
                self.last_error = ValueError("the truth value of an array of several elements is ambiguous")
                self.throw(self.graph.true, ValueError)
            return cast(element_of(value), "b")
        if isinstance(value, OrNone):
            return self.truth(
                self.branch(element_of(value.is_set), lambda: self.call(bool, value.value), bool)
            )
        if isinstance(value, OneOf):
            return self.truth(self.call(bool, value))
        if isinstance(value, (List, Dict)):
            return self.graph.convert(length_of(value.get()), "bool")
        if isinstance(value, (Selection, Stream, FrameCopy, SymbolicFrame, Series)):
            raise CompileError("takes the truth of something whose length varies, which can't be compiled")
        if method := special_method(self, value, "__bool__") or special_method(self, value, "__len__"):
            return self.truth(self.call(method))
        return self.graph.constant(bool(self.checked(value)))
