"""A record of everything outside itself that a cost has read, so that a later solve can skip interpreting it."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

Check = Callable[[Any], bool]

MAX_DEPTH = 12
_ATOMS = frozenset((bool, int, str, bytes, type(None), range))
_NUMBERS = frozenset((float, int, np.float64))


class Guards:
    def __init__(self) -> None:
        self._checks: dict[Any, tuple[Callable[[], Any], Check]] = {}
        self.bytes = 0  # Of the copies that are kept.

    def watch(self, key: Any, read: Callable[[], Any], *, inside: bool = False) -> Any:
        """Read a value, and remember to check it. With `inside`, an object's attributes are checked too."""
        value = read()
        if key not in self._checks:
            self._checks[key] = read, self.snapshot(value, inside)
        return value

    def hold(self) -> bool:
        """Whether every value would still be read as it was."""
        try:
            return all(check(read()) for read, check in self._checks.values())
        except (LookupError, AttributeError, ValueError):
            return False

    def snapshot(self, value: Any, inside: bool = False, depth: int = 0) -> Check:
        """A test of whether something equals what `value` is now."""
        kind = type(value)
        if kind in _ATOMS:
            return lambda new: type(new) is kind and new == value
        if isinstance(value, (float, complex, np.generic)):
            text = repr(value)  # It tells the zeros apart, and NaN equals itself.
            return lambda new: new is value or (type(new) is kind and repr(new) == text)
        if depth > MAX_DEPTH:
            return lambda new: False
        if isinstance(value, np.ndarray) and not value.dtype.hasobject and kind is np.ndarray:
            layout, content = (kind, value.shape, value.dtype), value.tobytes()
            self.bytes += len(content)
            return lambda new: (
                type(new) is kind and (kind, new.shape, new.dtype) == layout and new.tobytes() == content
            )
        parts = _parts_of(kind, value, inside)
        if parts is None:
            return lambda new: new is value
        same_object = not isinstance(value, _COMPARED_BY_VALUE) and not _is_pandas(kind)
        check = self._snapshot_all(parts(value), inside, depth + 1)
        return lambda new: (new is value if same_object else type(new) is kind) and check(parts(new))

    def _snapshot_all(self, values: list[Any], inside: bool, depth: int) -> Check:
        if len(values) > 8 and {*map(type, values)} <= _NUMBERS:
            self.bytes += 8 * len(values)
            kinds = list(map(type, values))
            return lambda new: list(map(type, new)) == kinds and new == values
        checks = [self.snapshot(value, inside, depth) for value in values]
        return lambda new: len(new) == len(checks) and all(map(_passes, checks, new))


def _passes(check: Check, value: Any) -> bool:
    return check(value)


_COMPARED_BY_VALUE = (list, tuple, dict, set, frozenset, MethodType, functools.partial, np.ndarray, slice)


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
        return lambda function: [function.__code__, function.__defaults__, function.__kwdefaults__]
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


def _attributes(value: Any) -> list[Any]:
    slots = [
        name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__"
    ]
    return [*vars(value), *vars(value).values(), *[getattr(value, name, None) for name in slots]]


def _pandas_parts(value: Any) -> list[Any]:
    if value.ndim == 2:
        return [value.index, *[part for name, column in value.items() for part in (name, np.asarray(column))]]
    return [value.name, getattr(value, "index", None), np.asarray(value)]
