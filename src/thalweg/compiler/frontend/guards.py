"""A record of all that a cost has read from outside itself, so that a later solve needn't interpret it."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from thalweg.compiler.frontend.pure import is_library_code

# By the id of an array of reals that was read: the one in its place now, or None if their numbers are equal.
Substitutes = dict[int, np.ndarray | None]
Check = Callable[[Any, Substitutes], bool]

MAX_DEPTH = 12
_ATOMS = frozenset((bool, int, str, bytes, type(None), range))
_NUMBERS = frozenset((float, int, np.float64))
_COMPARED_BY_VALUE = (list, tuple, dict, set, frozenset, MethodType, functools.partial, np.ndarray, slice)


class Guards:
    def __init__(self) -> None:
        self._checks: dict[Any, tuple[Callable[[], Any], Check]] = {}
        self._arrays: list[np.ndarray] = []  # Kept alive, so that their ids stay theirs.
        self._functions: set[FunctionType] = set()
        self._objects: dict[int, Any] = {}  # Those whose attributes are checked. They may form cycles.
        self.bytes = 0  # Of the copies that are kept.

    def watch(self, key: Any, read: Callable[[], Any], *, inside: bool = False) -> Any:
        """Read a value, and remember to check it. With `inside`, an object's attributes are checked too."""
        value = read()
        if key not in self._checks:
            self._checks[key] = read, self.snapshot(value, inside)
        return value

    def watch_function(self, function: FunctionType) -> None:
        """Check its code, defaults and closure, unless they are part of something that is checked already."""
        if function not in self._functions:
            self.watch(function, lambda: function)

    def hold(self, substitutes: Substitutes) -> bool:
        """Whether every value would be read as it was, but for the arrays that this puts in `substitutes`."""
        try:
            return all(check(read(), substitutes) for read, check in self._checks.values())
        except (LookupError, AttributeError, ValueError):
            return False

    def snapshot(self, value: Any, inside: bool = False, depth: int = 0) -> Check:
        """A test of whether something equals what `value` is now."""
        kind = type(value)
        if kind in _ATOMS:
            return lambda new, _: type(new) is kind and new == value
        if isinstance(value, (float, complex, np.generic)):
            text = repr(value)  # It tells the zeros apart, and NaN equals itself.
            return lambda new, _: new is value or (type(new) is kind and repr(new) == text)
        if depth > MAX_DEPTH:
            return lambda new, _: False
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._snapshot_array(value, may_change=not inside and value.dtype.kind in "fc")
        parts = _parts_of(kind, value, inside)
        if parts is None or (kind is FunctionType and value in self._functions):
            return lambda new, _: new is value
        if kind is FunctionType:
            self._functions.add(value)
        elif parts is _attributes:
            if id(value) in self._objects:
                return lambda new, _: new is value
            self._objects[id(value)] = value
        is_pandas = _is_pandas(kind)
        check = self._snapshot_all(parts(value), inside or is_pandas, depth + 1)
        if is_pandas or isinstance(value, _COMPARED_BY_VALUE):
            return lambda new, found: type(new) is kind and check(parts(new), found)
        if kind is FunctionType:
            return lambda new, found: _is_like(new, value) and check(parts(new), found)
        return lambda new, found: new is value and check(parts(new), found)

    def _snapshot_array(self, array: np.ndarray, may_change: bool) -> Check:
        shape, dtype, content = array.shape, array.dtype, array.tobytes()
        self.bytes += len(content)
        self._arrays.append(array)

        def check(new: Any, substitutes: Substitutes) -> bool:
            if type(new) is not np.ndarray or new.shape != shape or new.dtype != dtype:
                return False
            substitute = None if new.tobytes() == content else new
            return (may_change or substitute is None) and substitutes.setdefault(
                id(array), substitute
            ) is substitute

        return check

    def _snapshot_all(self, values: list[Any], inside: bool, depth: int) -> Check:
        if len(values) > 8 and {*map(type, values)} <= _NUMBERS:
            self.bytes += 8 * len(values)
            kinds = list(map(type, values))
            return lambda new, _: list(map(type, new)) == kinds and new == values
        checks = [self.snapshot(value, inside, depth) for value in values]

        def check_all(new: list[Any], substitutes: Substitutes) -> bool:
            return len(new) == len(checks) and all(
                map(operator.call, checks, new, itertools.repeat(substitutes))
            )

        return check_all


def _is_like(new: Any, function: FunctionType) -> bool:
    """A lambda or an inner function is a new object each time that its line runs."""
    return new is function or (
        type(new) is FunctionType
        and new.__globals__ is function.__globals__
        and not vars(new)
        and not vars(function)
    )


def _is_pandas(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(kind, (pandas.Series, pandas.DataFrame, pandas.Index))


def _parts_of(kind: type, value: Any, inside: bool) -> Callable[[Any], list[Any]] | None:
    """How to list what a value is made of, or None if its identity says enough."""
    if isinstance(value, (list, tuple, set, frozenset)):
        return list
    if isinstance(value, dict):
        return lambda mapping: [*mapping, *dict.values(mapping)]
    if kind is MethodType:
        return lambda method: [method.__func__, method.__self__]
    if kind is FunctionType:
        return None if is_library_code(value) else _function_parts
    if isinstance(value, functools.partial):
        return lambda partial: [partial.func, partial.args, partial.keywords]
    if isinstance(value, np.ndarray):
        return lambda array: [array.shape, array.tolist()]
    if kind is slice:
        return lambda part: [part.start, part.stop, part.step]
    if _is_pandas(kind):
        return _pandas_parts
    if inside and hasattr(value, "__dict__") and not isinstance(value, (type, ModuleType)):
        return _attributes
    return None


def _function_parts(function: FunctionType) -> list[Any]:
    parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:  # The variable isn't set yet.
            parts.append(cell)
    return parts


def _attributes(value: Any) -> list[Any]:
    slots = [
        name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__"
    ]
    return [*vars(value), *vars(value).values(), *[getattr(value, name, None) for name in slots]]


def _pandas_parts(value: Any) -> list[Any]:
    if value.ndim == 2:
        return [value.index, *[part for name, column in value.items() for part in (name, np.asarray(column))]]
    return [value.name, getattr(value, "index", None), np.asarray(value)]
