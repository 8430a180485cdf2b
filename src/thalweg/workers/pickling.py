"""Pickling for workers: the user's functions on the way out, and their exceptions on the way back.

A cost goes with the state of the user's modules that it can reach. Its own module, like a script, is sent by
value, so a worker needs no copy of that file. Each other module is imported by the worker, and the caller's
globals and class attributes, functions too, are then put in place of the worker's.
"""

import ctypes
import enum
import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from thalweg.compiler.source.definitions import nested_code
from thalweg.workers import Unsendable, user_modules
from thalweg.workers.user_modules import kind_of

MAX_COMPARED_MODULES = 64  # Of an installed package. Of a larger one, only those that are named are compared.

_FUNCTION_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__dict__", "__doc__", "__module__", "__qualname__")
_METHODS = (FunctionType, staticmethod, classmethod, property)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))

_registry_lock = threading.Lock()


class InWorker(RuntimeError):
    """The cause of an exception that came from a worker. Its text is the traceback there."""


class Failure(NamedTuple):
    """An exception on its way from a worker, in a form that survives whatever its constructor demands."""

    pickled: bytes
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        trace = "".join(traceback.format_exception(error))
        for parts in ((error,), (type(error), error.args, vars(error)), (type(error), (str(error),), {})):
            with suppress(Exception):
                failure = cls(cloudpickle.dumps(parts), trace)
                if type(failure.error()) is type(error):
                    return failure
        return cls(pickle.dumps((RuntimeError(repr(error)),)), trace)

    def error(self) -> BaseException:
        error, *parts = pickle.loads(self.pickled)
        if parts:
            error = error.__new__(error)
            error.args = parts[0]
            vars(error).update(parts[1])
        error.__cause__ = InWorker(f"In a worker:\n{self.trace}")
        return error


class Namespace(NamedTuple):
    """The attributes of a module, of a class, or of an enum's member."""

    owner: object
    values: dict[str, object]
    unsent: frozenset[str]  # The worker keeps its own of these.


class Parcel(NamedTuple):
    stream: bytes  # Pickles with one memo: the shared object, and then each `Namespace`.
    namespaces: int
    words: frozenset[str]  # The names and the strings in the code that is sent.
    digests: dict[str, bytes]  # Of the settings of installed modules, which are compared but never changed.
    doubts: tuple[str, ...]  # What the cost may read, and can't be sent.


def _code_with_source(marshalled: bytes, lines: list[str]) -> CodeType:
    code = marshal.loads(marshalled)
    if lines and not os.path.exists(code.co_filename):
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


class _EmptyCell:
    """Stands for a closure's cell, which is filled once its function exists: it may hold that function."""

    def __reduce__(self) -> tuple[Any, ...]:
        return CellType, ()


def _new_function(code: CodeType, module: ModuleType, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(code, vars(module), None, None, cells)


def _state_of(function: FunctionType) -> tuple[dict[str, object], dict[int, object]]:
    attributes = {name: getattr(function, name) for name in (*_FUNCTION_ATTRIBUTES, "__name__")}
    with suppress(NameError):
        attributes["__annotations__"] = function.__annotations__
    contents = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # The variable isn't set yet.
            contents[position] = cell.cell_contents
    return attributes, contents


def _fill_function(function: FunctionType, state: tuple[dict[str, object], dict[int, object]]) -> None:
    for name, value in state[0].items():
        setattr(function, name, value)
    for position, value in state[1].items():
        (function.__closure__ or ())[position].cell_contents = value


def _new_lock(is_reentrant: bool) -> object:
    return threading.RLock() if is_reentrant else threading.Lock()


def _with_new_cache(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _is_known_by_name(value: object, module: object) -> bool:
    path = getattr(value, "__qualname__", "").split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is value


class _Nowhere:
    def write(self, _: object) -> None:
        pass


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: object, by_value: ModuleType | None, is_trial: bool = False) -> None:
        super().__init__(file, protocol=5)
        self._by_value, self._is_trial = by_value, is_trial
        self._registered = cloudpickle.list_registry_pickle_by_value()
        self._cells: dict[int, _EmptyCell] = {}
        self._seen: set[int] = set()
        self.renews_locks = False  # Each process has its own of those that a module holds.
        self.owners: list[object] = []  # Whose attributes must follow.
        self.installed: set[ModuleType] = set()
        self.words: set[str] = set()
        self.unsent: dict[str, str] = {}  # In full, and as code would name it.

    def can_send(self, value: object) -> bool:
        trial = _Pickler(_Nowhere(), self._by_value, is_trial=True)
        trial.renews_locks = self.renews_locks
        try:
            trial.dump(value)
        except Exception:
            return False
        return True

    def _follow(self, owner: object) -> None:
        if id(owner) not in self._seen:
            self._seen.add(id(owner))
            self.owners.append(owner)

    def _reach(self, module: Any) -> bool:
        """Note that the cost can reach a module. Returns whether its state will be sent."""
        kind = kind_of(module)
        if kind == "source" and module.__name__ in self._registered and module is not self._by_value:
            return False  # The user has told cloudpickle that workers have no copy of it.
        if kind == "source":
            self._follow(module)
        elif kind == "installed":
            self.installed.add(module)
        elif kind == "extension":
            self.unsent[f"the extension {module.__name__}"] = ""
        return kind == "source"

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:  # With its source, which the compiler reads: a worker has no notebook's cells.
            return _code_with_source, (marshal.dumps(obj), linecache.getlines(obj.co_filename))
        if issubclass(kind, ctypes.CDLL):  # It can be pickled, but not unpickled.
            raise pickle.PicklingError("a library that ctypes has loaded belongs to its process")
        if kind in _LOCKS and self.renews_locks:
            return _new_lock, (kind is _LOCKS[1],)
        if kind is FunctionType:
            return self._reduce_function(obj)
        if issubclass(kind, ModuleType) and self._reach(obj):
            return user_modules.load_module, (obj.__name__, getattr(obj, "__file__", None))
        if issubclass(kind, type):
            module = sys.modules.get(obj.__module__)
            if module is not self._by_value and self._reach(module) and _is_known_by_name(obj, module):
                self._follow(obj)
                return user_modules.load_class, (module, obj.__qualname__)
        elif issubclass(kind, enum.Enum):
            module = sys.modules.get(kind.__module__)
            is_named = kind.__members__.get(obj.name) is obj and _is_known_by_name(kind, module)
            if is_named and module is not self._by_value and self._reach(module):
                self._follow(obj)
                return getattr, (kind, obj.name)
        elif callable(obj) and kind is not MethodType:
            # It may be pickled by name, as a decorated function or an extension's is.
            home = getattr(obj, "__module__", None)
            is_users = (
                home != kind.__module__ and isinstance(home, str) and self._reach(sys.modules.get(home))
            )
            if is_users and kind is functools._lru_cache_wrapper:  # A worker's cache may be of other state.
                return _with_new_cache, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)

    def _reduce_function(self, function: FunctionType) -> Any:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        home = sys.modules.get(function.__module__)  # It differs for the wrapper that a decorator made.
        if home is not self._by_value:
            self._reach(home)
        is_library = module is not None and kind_of(module) != "source" and module.__name__ != "__main__"
        if not (is_library or self._is_trial):
            for code in nested_code(function.__code__):
                self.words.update(code.co_names, (word for word in code.co_consts if isinstance(word, str)))
            for imported in user_modules.imported_by(function):
                self._reach(imported)
        has_module = (
            module is not None and module is not self._by_value and vars(module) is function.__globals__
        )
        if not (has_module and self._reach(module)):
            return super().reducer_override(function)
        state = _state_of(function)
        if _is_known_by_name(function, home) and (function.__closure__ or function.__defaults__):
            if self._is_trial:
                return NotImplemented
            if not self.can_send(state):
                self.unsent[f"{function.__module__}.{function.__qualname__}"] = function.__name__
                return NotImplemented
        cells = tuple(self._cells.setdefault(id(cell), _EmptyCell()) for cell in function.__closure__ or ())
        return _new_function, (function.__code__, module, cells), state, None, None, _fill_function

    def namespace_of(self, owner: Any) -> Namespace:
        attributes = dict(vars(owner))
        values = {name: value for name, value in attributes.items() if _is_state(owner, name, value)}
        # A copy of a mapped file may be huge, and what is written to it would be lost.
        kept = [name for name, value in values.items() if type(value) is np.memmap]
        if kept or not self.can_send(values):
            kept += [name for name, value in values.items() if name not in kept and not self.can_send(value)]
        for name in kept:
            del values[name]
            self.unsent[f"{getattr(owner, '__name__', owner)}.{name}"] = name
        return Namespace(owner, values, frozenset(attributes.keys() - values.keys()))


def _is_state(owner: object, name: str, value: object) -> bool:
    """As opposed to what Python or a framework made for a module or a class."""
    if isinstance(value, _METHODS):
        return True
    if name.startswith(("__", "_abc_")) and name.endswith(("__", "_impl")):
        return False
    is_descriptor = isinstance(owner, type) and hasattr(type(value), "__get__")
    is_users = kind_of(sys.modules.get(type(value).__module__)) == "source"
    return not is_descriptor or is_users or isinstance(value, functools._lru_cache_wrapper)


def _pack(shared: object, by_value: ModuleType | None) -> Parcel:
    stream = io.BytesIO()
    pickler = _Pickler(stream, by_value)
    pickler.dump(shared)
    pickler.renews_locks = True
    for owner in pickler.owners:  # The list grows as it is read.
        if owner is by_value:
            raise pickle.PicklingError("The module itself is needed, and not just its functions.")
        pickler.dump(pickler.namespace_of(owner))
    doubts = tuple(what for what, name in pickler.unsent.items() if not name or name in pickler.words)
    digests = {
        module.__name__: user_modules.settings_digest(module) for module in _with_kin(pickler.installed)
    }
    return Parcel(stream.getvalue(), len(pickler.owners), frozenset(pickler.words), digests, doubts)


def _with_kin(modules: set[ModuleType]) -> set[ModuleType]:
    found = set(modules)
    for package in {module.__name__.partition(".")[0] for module in modules}:
        kin = [module for name, module in sys.modules.copy().items() if name.partition(".")[0] == package]
        if len(kin) <= MAX_COMPARED_MODULES:
            found.update(filter(kind_of, kin))
    return found


def _own_module(fun: object) -> ModuleType | None:
    """The module that defines a function, if it is the user's own."""
    while isinstance(fun, functools.partial):
        fun = fun.func
    module = sys.modules.get(getattr(fun, "__module__", None) or "")
    return module if kind_of(module) == "source" else None


def pickle_for_workers(shared: object, fun: object) -> Parcel:
    """`fun` is the function of the user's that `shared` holds."""
    module = _own_module(fun)
    with _registry_lock:
        if module is not None:
            was_registered = module.__name__ in cloudpickle.list_registry_pickle_by_value()
            cloudpickle.register_pickle_by_value(module)
            try:
                with suppress(Exception):  # A worker can still import what can't be pickled, such as a lock.
                    return _pack(shared, module)
            finally:
                if not was_registered:
                    cloudpickle.unregister_pickle_by_value(module)
        try:
            return _pack(shared, None)
        except Exception as error:
            raise Unsendable(
                f"The cost and its args can't be sent to workers: {error}. "
                "A concurrent.futures.ThreadPoolExecutor as workers needs no sending."
            ) from error


def _after_fork() -> None:
    global _registry_lock
    _registry_lock = threading.Lock()  # The thread that held it isn't in this process.


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
