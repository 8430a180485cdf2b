"""The interpreter's values as real ones again, built at each point from outputs of compiled code."""

import ast
import collections
import copy
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from thalweg.compiler.arrays.building import as_array, element_of, is_int
from thalweg.compiler.arrays.contents import Single, Source
from thalweg.compiler.arrays.elements import Element, Memory, cast
from thalweg.compiler.arrays.elementwise import anywhere
from thalweg.compiler.arrays.labels import Series
from thalweg.compiler.arrays.trace import MISSING, Mutable, Poison
from thalweg.compiler.arrays.values import Array, Scalar, Selection, Storage
from thalweg.compiler.cache.changes import Place
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.effects import script
from thalweg.compiler.interpreter.effects.script import Build, Memo
from thalweg.compiler.interpreter.pandas.copies import FrameCopy
from thalweg.compiler.interpreter.pandas.frames import SymbolicFrame
from thalweg.compiler.interpreter.values.objects import (
    VARYING_TEXT,
    Attributes,
    Bound,
    Closure,
    Dict,
    DictView,
    Frame,
    Growing,
    Instance,
    List,
    Method,
    OneOf,
    OrNone,
    Proxy,
    Sometimes,
    is_the_compilers,
)
from thalweg.compiler.interpreter.values.outside import Changing, Replayed, Restart, SharedDict, SharedList
from thalweg.compiler.interpreter.values.packed import Packed
from thalweg.compiler.interpreter.values.structure import Fixed, Form, Leaf
from thalweg.compiler.ir.nodes import Buffer, Node
from thalweg.compiler.source.definitions import scope_of

_EXACT_INTS = 2**53  # Outputs are reals.


def applied(function: Callable[..., object], *parts: Build) -> Build:
    return lambda numbers, memo: function(*[part(numbers, memo) for part in parts])


class Exports:
    """One object of the cost's becomes one real object in each call, which follows its later changes."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.sources: list[Source] = []
        self.size = 1  # The cost's value comes first.
        self.kept: dict[Mutable, tuple[object, ...]] = {}  # What may outlive a step, with its state then.
        self.keeps = False  # Whether the step that is being built may keep what it is given.
        self._arrays: dict[Storage, tuple[tuple[object, ...], Build]] = {}

    def written(self, value: Source) -> Buffer:
        graph = self.run.graph
        output, start = Buffer("real", self.size, "output", graph.root), 0
        for source in (value, *self.sources):
            source.write_to(Memory("f", [output]), offset=start)
            start += int(np.prod(source.shape))
        return output

    def _output(self, source: Source) -> int:
        if self.run.graph.dtype != np.float64:
            raise CompileError("has a side effect that needs its numbers, which a float32 solve would round")
        self.sources.append(source)
        start, self.size = self.size, self.size + int(np.prod(source.shape))
        return start

    def _element(self, element: Element) -> int:
        if isinstance(element, Node) and element.type == "int":
            self.run.defer((element > _EXACT_INTS) | (element < -_EXACT_INTS))
        return self._output(Single(cast(element, "f"), "f"))

    def when(self, holds: Node, build: Build, otherwise: object = None) -> Build:
        if holds.is_constant(True):
            return build
        at = self._element(holds)
        return lambda numbers, memo: build(numbers, memo) if numbers[at] else otherwise

    def constant(self, value: object) -> Build:
        self.run.guards.pin(value)
        return lambda numbers, memo: value

    def of(self, value: Any) -> Build:
        """Raises CompileError for what can't be made real."""
        match value:
            case Poison():
                if value is VARYING_TEXT and not self.run.changes.shows_text:
                    self.run.changes.shows_text = True
                    raise Restart
                raise value.error()
            case Scalar():
                return self._scalar(value)
            case Array():
                return self._view(value)
            case Changing() | SharedDict() | SharedList():
                return self.constant(value.real)
            case Proxy():
                make, parts = value.recipe()
                return applied(make, *map(self.of, parts))
            case Attributes():
                return applied(vars, self.of(value.instance))
            case DictView():
                return applied(operator.methodcaller(value.name), self.of(value.mapping))
            case Growing():
                return applied(functools.partial(np.array, dtype=float), self._contents(value))
            case List() | Dict() | Instance() | FrameCopy():
                return self._tracked(value)
            case Sometimes():
                return self.when(value.is_set, self.of(value.value), MISSING)
            case OrNone():
                return self.when(element_of(value.is_set), self.of(value.value))
            case OneOf():
                return applied(value.options.__getitem__, self.of(value.code))
            case Selection():
                return applied(operator.getitem, self.of(value.values), self.of(value.mask))
            case Series():
                label = functools.partial(sys.modules["pandas"].Series, index=value.index)
                return applied(label, self.of(value.values))
            case SymbolicFrame() if value.columns is not None:
                label = functools.partial(
                    sys.modules["pandas"].DataFrame, index=value.index, columns=value.columns
                )
                return applied(label, self.of(value.values))
            case Method():
                return applied(operator.attrgetter(value.name), self.of(value.receiver))
            case Bound():
                return applied(_bound, *map(self.of, (value.function, value.args, Dict(value.keywords))))
            case tuple() if not is_the_compilers(value):
                kind = type(value)
                return applied(lambda *items: tuple.__new__(kind, items), *map(self.of, value))
            case Closure(frame=Frame(is_a_rule=False)):
                return self._function(value)
            case slice():
                return applied(slice, *map(self.of, (value.start, value.stop, value.step)))
        if is_the_compilers(value):
            raise CompileError("has a side effect that uses an iterator or the like")
        return self.constant(value)

    def variable(self, frame: Frame, name: str) -> Build:
        value = frame.slots.get(name, MISSING)
        if isinstance(value, Replayed):
            return lambda numbers, memo: memo.get((frame, name), MISSING)
        return self.of(value)

    def _function(self, closure: Closure) -> Build:
        """An inner function, with the present values of the variables that it reads."""
        node, own = copy.copy(closure.node), scope_of(closure.node)[0]
        if any(isinstance(part, (ast.Nonlocal, ast.Global)) for part in ast.walk(node)):
            raise CompileError("has a side effect that calls an inner function, which sets outer variables")
        node.args = copy.copy(node.args)
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = []
            body = script.returning(node, [node.name])
        else:
            body = [ast.copy_location(ast.Return(ast.Tuple([node], ast.Load())), node)]
        frames = {name: f for name in script.names_in(node) - own if (f := closure.frame.having(name))}  # type: ignore[union-attr]
        make = script.as_function(body, closure.function, [*frames], ())

        def function(defaults: tuple[object, ...], named: dict[str, object], *variables: object) -> object:
            (made,) = make(*variables)
            made.__defaults__, made.__kwdefaults__ = defaults, named
            return made

        variables = [self.variable(frame, name) for name, frame in frames.items()]
        return applied(
            function, self.of(closure.defaults), self.of(Dict(closure.keyword_defaults)), *variables
        )

    def _scalar(self, value: Scalar) -> Build:
        kind: Any = type(value.dtype.type(0).item()) if value.flavour == "python" else value.dtype.type
        if value.kind == "c":
            real, imag = self._element(value.element.real), self._element(value.element.imag)
            return lambda numbers, memo: kind(complex(numbers[real], numbers[imag]))
        at = self._element(value.element)
        if value.is_int is not None and not is_int(value).is_constant(False):
            whole = self._element(value.is_int)
            return lambda numbers, memo: int(numbers[at]) if numbers[whole] else kind(numbers[at])
        if kind is np.float64:
            return lambda numbers, memo: numbers[at]
        return lambda numbers, memo: kind(numbers[at])

    def _view(self, array: Array) -> Build:
        real = self.run.original_of(array.storage)
        if real is not None and array.is_whole and array.shape == real.shape:
            return self.constant(real)
        flat = self._tracked(array.storage) if real is None else applied(np.ravel, self.constant(real))
        if array.is_whole and array.ndim == 1:
            return flat
        offset = Scalar(array.offset, "python") if isinstance(array.offset, Node) else array.offset
        return applied(
            array.over if not array.is_whole else lambda f, _: f.reshape(array.shape), flat, self.of(offset)
        )

    def copy_of(self, array: Array) -> Build:
        """Of the whole of a storage."""
        flat = self._contents(array.storage)
        return applied(operator.methodcaller("reshape", array.shape), flat)

    def _numbers(self, storage: Storage) -> Build:
        array, dtype = Array(storage, (storage.size,)), storage.dtype
        if dtype.kind not in "biufc":
            return applied(np.array, self.constant(array.known()))
        if dtype.kind == "c":
            halves = [
                self._numbers(as_array(self.run.call(np.array, h)).storage) for h in (array.real, array.imag)
            ]
            return applied(lambda *parts: np.stack(parts, -1).view(dtype).ravel(), *halves)
        if dtype.kind in "iu":
            self.run.defer(anywhere(lambda n: (n > _EXACT_INTS) | (n < -_EXACT_INTS), array))
        start = self._output(array.source())
        part = slice(start, start + array.size)
        if dtype == np.float64:
            return lambda numbers, memo: numbers[part].copy()
        return lambda numbers, memo: numbers[part].astype(dtype)

    def _contents(self, owner: Mutable) -> Build:
        """A new object, with what this one holds now."""
        if isinstance(owner, Storage):
            if owner not in self._arrays or not _is_as(owner, self._arrays[owner][0]):
                self._arrays[owner] = _state(owner), self._numbers(owner)
            return self._arrays[owner][1]
        if isinstance(owner, List):
            state = owner.get()
            return (
                self._packed(state) if isinstance(state, Packed) else applied(_listed, *map(self.of, state))
            )
        named = owner.get() if isinstance(owner, Dict) else owner.slots
        keys = list(named)
        items = applied(
            lambda *values: {k: v for k, v in zip(keys, values, strict=True) if v is not MISSING},
            *map(self.of, named.values()),
        )
        if isinstance(owner, Instance):
            return applied(functools.partial(_instance, owner.cls), items)
        if isinstance(owner, FrameCopy):
            return applied(lambda table, columns: table.assign(**columns), self.of(owner.original), items)
        factory = getattr(owner, "factory", None)
        return items if factory is None else applied(collections.defaultdict, self.of(factory), items)

    def _packed(self, state: Packed) -> Build:
        length = Scalar(state.length, "python") if isinstance(state.length, Node) else state.length
        columns = [applied(np.array, self._view(column)) for column in state.columns]
        return applied(lambda n, *whole: _rows(state.form, iter(whole), n), self.of(length), *columns)

    def _tracked(self, owner: Mutable) -> Build:
        if is_replayed(owner):
            return lambda numbers, memo: memo[owner]
        make, version = self._contents(owner), (owner, "version")
        if self.keeps or owner in self.kept:
            self.kept[owner] = _state(owner)

        def build(numbers: np.ndarray, memo: Memo) -> object:
            if owner not in memo:
                memo[owner] = make(numbers, memo)
            elif memo[version] is not make:
                _overwrite(memo[owner], make(numbers, memo))
            memo[version] = make
            return memo[owner]

        return build

    def updates(self) -> Iterator[Build]:
        """Steps that bring up to date the real objects that an earlier step may have kept."""
        for owner, state in list(self.kept.items()):
            if not is_replayed(owner) and owner.slots and not _is_as(owner, state):
                yield functools.partial(_if_made, owner, self._tracked(owner))
                if not self.run.path.is_constant(True):
                    self.kept[owner] = state  # For the other paths.


def is_replayed(owner: Mutable) -> bool:
    """Whether a replayed statement has changed it, so that only the real object knows what it holds."""
    return any(isinstance(value, Replayed) for value in owner.slots.values())


def _state(owner: Mutable) -> tuple[object, ...]:
    return (owner.changed, *owner.slots.values())


def _is_as(owner: Mutable, state: tuple[object, ...]) -> bool:
    now = _state(owner)
    return len(now) == len(state) and all(map(operator.is_, now, state))


def _if_made(owner: Mutable, build: Build, numbers: np.ndarray, memo: Memo) -> object:
    return build(numbers, memo) if owner in memo else None


def _listed(*items: object) -> list[object]:
    return list(items)


def _bound(function: Any, args: tuple[object, ...], keywords: dict[str, object]) -> object:
    if len(args) == 1 and not keywords:
        return MethodType(function, args[0])
    return functools.partial(function, *args, **keywords)


def _instance(cls: Any, attributes: dict[str, object]) -> object:
    instance = cls.__new__(cls)
    for name, value in attributes.items():
        Place.of_attribute(instance, name).write(value)
    return instance


def _rows(form: Form, columns: Iterator[np.ndarray], count: int) -> list[Any]:
    """The items of a `Packed`."""
    if isinstance(form, Fixed):
        return [form.value] * count
    if isinstance(form, Leaf):
        column = next(columns)[:count]
        return column.tolist() if form.shape is None and form.flavour == "python" else list(column)
    kind, *details = form.signature
    rows = (
        zip(*[_rows(inner, columns, count) for inner in form.items], strict=True)
        if form.items
        else [()] * count
    )
    if kind is OneOf:
        return [details[0][code] for (code,) in rows]
    if kind is Dict or kind is Instance:
        named = [dict(zip(details[1:], row, strict=True)) for row in rows]
        return named if kind is Dict else [_instance(details[0], row) for row in named]
    return [list(row) if kind is List else tuple.__new__(kind, row) for row in rows]


def _overwrite(old: Any, new: Any) -> None:
    if isinstance(old, (np.ndarray, list)):
        old[:] = new
    elif isinstance(old, dict):
        old.clear()
        old.update(new)
    elif type(old).__module__.startswith("pandas"):
        old[new.columns] = new
    else:
        for name in (*getattr(new, "__dict__", ()), *getattr(new, "__slots__", ())):
            if hasattr(new, name):
                Place.of_attribute(old, name).write(getattr(new, name))
