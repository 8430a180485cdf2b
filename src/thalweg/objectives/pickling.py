"""Pickling for workers: the user's functions on the way out, and their exceptions on the way back."""

import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import sysconfig
import threading
import traceback
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

_registry_lock = threading.Lock()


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
        error.__cause__ = RuntimeError(f"In a worker:\n{self.trace}")
        return error


def _code_with_source(marshalled: bytes, lines: list[str]) -> CodeType:
    code = marshal.loads(marshalled)
    if lines and not os.path.exists(code.co_filename):
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


class _Pickler(cloudpickle.Pickler):
    """Sends code with its source, which the compiler reads: a worker has no copy of a notebook's cells."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            return _code_with_source, (marshal.dumps(obj), linecache.getlines(obj.co_filename))
        return super().reducer_override(obj)


def _dumps(shared: Any) -> bytes:
    pickled = io.BytesIO()
    _Pickler(pickled).dump(shared)
    return pickled.getvalue()


def _own_module(fun: Any) -> ModuleType | None:
    """The module that defines a function, if it is the user's own and not an installed one."""
    while isinstance(fun, functools.partial):
        fun = fun.func
    module = sys.modules.get(getattr(fun, "__module__", None) or "")
    path = getattr(module, "__file__", None) or ""
    is_installed = path.startswith(sysconfig.get_path("stdlib")) or "-packages" in path
    is_ours = module is not None and module.__name__.startswith("thalweg.")
    return module if path.endswith(".py") and not is_installed and not is_ours else None


def pickle_for_workers(shared: Any, fun: Any) -> bytes:
    """`fun` is the function of the user's that `shared` holds."""
    # By value, a function takes along its globals as they are now, and workers need no copy of its file.
    module = _own_module(fun)
    with _registry_lock:
        if module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            try:
                with suppress(Exception):  # A worker can still import what can't be pickled, such as a lock.
                    return _dumps(shared)
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        try:
            return _dumps(shared)
        except Exception as error:
            raise ValueError(
                f"The cost and its args can't be sent to workers: {error}. "
                "A concurrent.futures.ThreadPoolExecutor as workers needs no sending."
            ) from error
