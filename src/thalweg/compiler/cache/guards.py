"""A record of all that a cost has read from outside itself, so that a later solve needn't interpret it."""

import itertools
import marshal
import operator
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from thalweg.compiler.cache.changes import Changes
from thalweg.compiler.cache.holders import IDENTITY, Makeup, Parts, makeup_of
from thalweg.compiler.cache.numbers import (
    DEFAULTS,
    FLOATS,
    NUMBERS_ARE_DATA,
    has_own_constants,
    holds_numbers,
    place_in,
)
from thalweg.compiler.purity.functions import package_of

# By the id of an array of reals that was read: the one in its place now, or None if their numbers are equal.
Substitutes = dict[int, np.ndarray | None]
Check = Callable[[Any, Substitutes], bool]
Value = TypeVar("Value")

MAX_DEPTH = 24
MIN_ROWS = 64
MAX_ROW_DEPTH = 5  # Rows that are checked together aren't remembered, so a cycle must end here.
_ATOMS = frozenset((bool, int, str, bytes, type(None), range))
_SETTLED = _ATOMS | {float, ModuleType, type(np.sum), np.ufunc}
_MARSHALLED = frozenset((bool, int, float, str, type(None), np.float64))


class Guards:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._pinned: set[int] = set()
        self._checks: dict[Hashable, tuple[Callable[[], Any], object, Check]] = {}
        # By id, and by whether a library reads it. Each value is kept alive, so that its id stays its own.
        self._snapshots: dict[tuple[int, bool], tuple[Any, Check]] = {}
        self._derived: dict[int, Any] = {}
        self.bytes = 0  # Of the copies that are kept.
        self.are_complete = True  # Otherwise something was read that could change unseen.
        self.numbers: dict[Hashable, np.ndarray] = {}  # By their places, those that are data: see `numbers`.
        self._takes_numbers = self.watch("numbers are data", NUMBERS_ARE_DATA.get)

    def watch(self, key: Hashable, read: Callable[[], Value], *, inside: bool = False) -> Value:
        """Read a value, and remember to check it. With `inside`, an object's attributes are checked too."""
        value = read()
        if key not in self._checks and not (inside and id(value) in self._derived):
            self._checks[key] = read, _settled(value), self.snapshot(value, inside)
        return value

    def watch_variable(self, place: Hashable, read: Callable[[], Value]) -> Value:
        """Likewise for a variable of the user's, whose reader must look for it in `numbers`."""
        value = read()
        if place not in self._checks:
            self._checks[place] = read, *self._snapshot_at(place, value)
        return value

    def snapshot_call(self, function: object, args: tuple[object, ...]) -> Check:
        """A test of a function and its arguments, in one tuple. An argument's place is its position."""
        if not self._takes_numbers:
            return self.snapshot((function, *args))
        return _all_of([self.snapshot(function), *(self._snapshot_at(*at)[1] for at in enumerate(args))])

    def _snapshot_at(self, place: Hashable, value: Any, depth: int = 0) -> tuple[object, Check]:
        """What needs no test if it is found in this place again, and the test of anything else."""
        if self._takes_numbers and holds_numbers(value):
            items = _all_of(
                [
                    self._snapshot_number((place, k), v)
                    if type(v) in FLOATS
                    else self.snapshot(v, False, depth)
                    for k, v in enumerate(value)
                ]
            )
            return object(), lambda new, found: type(new) is tuple and items(new, found)
        if self._takes_numbers and type(value) in FLOATS:
            return object(), self._snapshot_number(place, value)
        return _settled(value), self.snapshot(value, False, depth)

    def _snapshot_number(self, place: Hashable, value: float) -> Check:
        kind, key = type(value), id(self.numbers.setdefault(place, np.array([value])))

        def check(new: Any, found: Substitutes) -> bool:
            if type(new) is not kind:
                return False
            taken = found.setdefault(key, number := np.array([new]))
            return taken is number or (taken is not None and taken.tobytes() == number.tobytes())

        return check

    def watch_identity(self, key: Hashable, read: Callable[[], object]) -> None:
        """For what a replayed statement reads for itself: another number will do, but not another object."""
        value = read()
        is_atom = type(value) in _MARSHALLED
        self._checks["identity", key] = (
            read,
            value,
            lambda new, _: type(new) in _MARSHALLED if is_atom else new is value,
        )

    def pin(self, value: object) -> None:
        """A replay holds this very object, so an equal one won't do in its place."""
        self._pinned.add(id(value))

    def watch_function(self, function: FunctionType) -> None:
        """Check its code, defaults and closure, unless they are part of something that is checked already."""
        if (id(function), False) not in self._snapshots:
            self.watch(function, lambda: function)

    def derived(self, value: Value) -> Value:
        """Note that a pure function made this from what is watched, so that it needs no check of its own."""
        if type(value) in (tuple, list):
            self._derived.update((id(item), item) for item in value if type(item) not in _MARSHALLED)  # type: ignore[attr-defined]
        elif type(value) is not np.ndarray and type(value) not in _MARSHALLED:
            self._derived[id(value)] = value
        return value

    def hold(self, substitutes: Substitutes) -> bool:
        """Whether every value would be read as it was, but for the arrays that this puts in `substitutes`."""
        try:
            for read, settled, check in self._checks.values():
                if (new := read()) is not settled and not check(new, substitutes):
                    return False
        except (LookupError, AttributeError, ValueError):
            return False
        return True

    def snapshot(self, value: Any, inside: bool = False, depth: int = 0) -> Check:
        """A test of whether something equals what `value` is now."""
        kind = type(value)
        if kind in _ATOMS:
            return lambda new, _: type(new) is kind and new == value
        if kind in (float, complex) or (isinstance(value, np.generic) and not isinstance(value, np.void)):
            content = _exactly(value)
            return lambda new, _: new is value or (type(new) is kind and _exactly(new) == content)
        key, changes = (id(value), inside), self._changes
        # Most costs have none, and this runs for each row of a list, so it makes no call.
        has_effects = changes.keys or changes.objects or changes.buffers or changes.statements
        if key not in self._snapshots:
            # This much serves a part that leads back to the whole.
            self._snapshots[key] = value, lambda new, _: new is value and type(new) is kind
            if has_effects and (
                changes.includes(value) or changes.is_shared_table(value) or key[0] in changes.buffers
            ):
                pass
            elif kind is np.ndarray and not value.dtype.hasobject:
                self._snapshots[key] = value, self._snapshot_array(value, inside)
            elif depth > MAX_DEPTH or (makeup := makeup_of(value, inside)) is None:
                self.are_complete = False
                self._snapshots[key] = value, lambda new, _: False
            elif makeup.parts is not None:
                self._snapshots[key] = value, self._snapshot_parts(value, makeup, inside, depth)
        check = self._snapshots[key][1]
        if not has_effects:
            return check
        return lambda new, found: (new is value or id(value) not in self._pinned) and check(new, found)

    def _steady(self, value: Any, parts: Parts) -> Parts:
        """The parts, but for those that the cost itself sets."""
        changed = self._changes.keys
        if type(value) is dict and (keys := changed.get(id(value))):
            self.pin(value)
            return lambda new: parts({key: item for key, item in new.items() if key not in keys})
        if type(value) is list and (places := changed.get(id(value), set())):
            self.pin(value)
            return lambda new: [len(new), *(item for k, item in enumerate(new) if k not in places)]
        if type(value) is FunctionType and any(id(cell) in changed for cell in value.__closure__ or ()):
            first = -len(value.__closure__ or ())
            return lambda new: [
                *(all_parts := parts(new))[:first],
                *(
                    c if id(c) in changed else p
                    for c, p in zip(new.__closure__, all_parts[first:], strict=True)
                ),
            ]
        return parts

    def _snapshot_parts(self, value: Any, makeup: Makeup, inside: bool, depth: int) -> Check:
        assert makeup.parts is not None
        kind, parts = type(value), self._steady(value, makeup.parts)
        if kind is FunctionType and parts is makeup.parts and value.__kwdefaults__ is None:
            return self._snapshot_closure(value, parts(value)[3:], inside, depth + 1)
        check = self._snapshot_all(parts(value), inside or makeup.inside, depth + 1)
        if kind is FunctionType:
            return lambda new, found: _is_like(new, value) and check(parts(new), found)
        if makeup.by_value:
            return lambda new, found: type(new) is kind and check(parts(new), found)
        return lambda new, found: new is value and check(parts(new), found)

    def _snapshot_closure(self, function: FunctionType, held: list[Any], inside: bool, depth: int) -> Check:
        """The usual function, at a third of the price. `held` is what is in its cells."""
        code = function.__code__
        (same_defaults, defaults), *cells = [
            (_settled(value), self.snapshot(value, inside, depth))
            if inside or has_own_constants(function)
            else self._snapshot_at(place_in(function, name), value, depth)
            for name, value in zip((DEFAULTS, *code.co_freevars), (function.__defaults__, *held), strict=True)
        ]

        def check_function(new: Any, found: Substitutes) -> bool:
            if not (_is_like(new, function) and new.__code__ is code):
                return False
            for i, (settled, check) in enumerate(cells):
                try:
                    content = new.__closure__[i].cell_contents
                except ValueError:  # The variable isn't set yet.
                    content = new.__closure__[i]
                if content is not settled and not check(content, found):
                    return False
            has_defaults = new.__defaults__ is same_defaults or defaults(new.__defaults__, found)
            return has_defaults and new.__kwdefaults__ is None

        return check_function

    def _snapshot_array(self, array: np.ndarray, inside: bool) -> Check:
        layout, content = (array.shape, array.strides, array.dtype), array.tobytes()
        may_change = not inside and array.dtype.kind in "fc"
        self.bytes += len(content)

        def check(new: Any, substitutes: Substitutes) -> bool:
            if type(new) is not np.ndarray or (new.shape, new.strides, new.dtype) != layout:
                return False
            substitute = None if new.tobytes() == content else new
            is_allowed = may_change or substitute is None
            return is_allowed and substitutes.setdefault(id(array), substitute) is substitute

        return check

    def _snapshot_all(self, values: list[Any], inside: bool, depth: int) -> Check:
        if len(values) > 8 and {*map(type, values)} <= _MARSHALLED:
            # The format's second version writes equal values alike, and tells the zeros apart.
            kinds, content = list(map(type, values)), marshal.dumps(values, 2)
            self.bytes += len(content)
            return lambda new, _: list(map(type, new)) == kinds and marshal.dumps(new, 2) == content
        if len(values) < MIN_ROWS or depth > MAX_ROW_DEPTH:
            return self._snapshot_each(values, inside, depth)
        kinds = list(map(type, values))
        masks = {kind: [other is kind for other in kinds] for kind in dict.fromkeys(kinds)}
        groups = [
            (mask, self._snapshot_alike([*itertools.compress(values, mask)], inside, depth))
            for mask in masks.values()
        ]
        return lambda new, found: (
            list(map(type, new)) == kinds
            and all(check([*itertools.compress(new, mask)], found) for mask, check in groups)
        )

    def _snapshot_alike(self, values: list[Any], inside: bool, depth: int) -> Check:
        """Many values of one type, such as the rows of a table, with one check for all where that can be."""
        kind = type(values[0])
        if kind in _MARSHALLED and len(values) > 8:
            return self._snapshot_all(values, inside, depth)
        is_row = kind in (tuple, list, dict) or (hasattr(kind, "_fields") and kind.__base__ is tuple)
        if is_row and not kind.__dictoffset__ and not (inside and kind.__base__ is tuple):
            sizes = list(map(len, values))

            def joined(rows: list[Any]) -> list[Any]:
                held = map(dict.values, rows) if kind is dict else ()
                return [*itertools.chain.from_iterable(itertools.chain(rows, held))]

            check = self._snapshot_all(joined(values), inside, depth + 1)
            return lambda new, found: list(map(len, new)) == sizes and check(joined(new), found)
        # The interpreter watches each read from the user's own objects.
        if package_of(kind) not in ("builtins", "numpy") and makeup_of(values[0], inside) is IDENTITY:
            return lambda new, _: all(map(operator.is_, new, values))
        return self._snapshot_each(values, inside, depth)

    def _snapshot_each(self, values: list[Any], inside: bool, depth: int) -> Check:
        return _all_of([self.snapshot(value, inside, depth) for value in values])


def _all_of(checks: list[Check]) -> Check:
    def check_all(new: list[Any], substitutes: Substitutes) -> bool:
        return len(new) == len(checks) and all(map(operator.call, checks, new, itertools.repeat(substitutes)))

    return check_all


def _settled(value: object) -> object:
    """The value, if to find that very object again is enough; otherwise what is never found."""
    is_builtin = type(value) is BuiltinFunctionType and type(value.__self__) is ModuleType
    return value if type(value) in _SETTLED or is_builtin else object()


def _exactly(number: Any) -> object:
    """It tells the zeros apart, and NaN equals itself."""
    return (number.dtype, number.tobytes()) if isinstance(number, np.generic) else repr(number)


def _is_like(new: Any, function: FunctionType) -> bool:
    """A lambda or an inner function is a new object each time that its line runs."""
    return new is function or (
        type(new) is FunctionType
        and new.__globals__ is function.__globals__
        and not vars(new)
        and not vars(function)
    )
