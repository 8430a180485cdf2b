"""Workers behind one interface: our own processes, any Executor, or a Dask client.

A pool has one shared object, such as a cost with its data. It is pickled once, and each worker unpickles it
once and keeps it.
"""

import functools
import os
import pickle
import secrets
import signal
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Callable, Collection
from concurrent import futures
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from thalweg.costs.planner import usable_cores

# In a worker: the shared objects of the latest solves, of which several may be running at once.
_held: dict[str, Any] = {}
_HELD_LIMIT = 2
_lock = threading.Lock()

IDLE_SECONDS = 60  # After which our own processes exit.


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


class _Missing:
    """A worker's answer when it doesn't hold the shared object yet."""


def _call(token: str, pickled: bytes | None, task: Callable[..., Any], *arguments: Any) -> Any:
    with _lock:
        if token not in _held:
            if pickled is None:
                return _Missing
            while len(_held) >= _HELD_LIMIT:
                del _held[next(iter(_held))]
            _held[token] = pickle.loads(pickled)
        shared = _held[token]
    return task(shared, *arguments)


def _own_module(fun: Any) -> ModuleType | None:
    """The module that defines a function, if it is the user's own and not an installed one."""
    while isinstance(fun, functools.partial):
        fun = fun.func
    module = sys.modules.get(getattr(fun, "__module__", None) or "")
    path = getattr(module, "__file__", None) or ""
    is_installed = path.startswith(sysconfig.get_path("stdlib")) or "-packages" in path
    is_ours = module is not None and module.__name__.startswith("thalweg.")
    return module if path.endswith(".py") and not is_installed and not is_ours else None


def _pickle(shared: Any, fun: Any) -> bytes:
    # By value, a function takes along its globals as they are now, and workers need no copy of its file.
    module = _own_module(fun)
    with _lock:
        if module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            try:
                with suppress(Exception):  # A worker can still import what can't be pickled, such as a lock.
                    return cloudpickle.dumps(shared)
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        try:
            return cloudpickle.dumps(shared)
        except Exception as error:
            raise ValueError(
                f"The cost and its args can't be sent to workers: {error}. "
                "A concurrent.futures.ThreadPoolExecutor as workers needs no sending."
            ) from error


class Ticket:
    """A task that has been handed out."""

    def __init__(self, future: Any, call: tuple[Any, ...]) -> None:
        self.future, self.call = future, call


class Pool:
    """Any Executor. Its workers can't be addressed, so the shared object goes to those that ask for it."""

    def __init__(self, executor: Any, shared: Any, fun: Any, size: int | None = None) -> None:
        self.executor = executor
        self.size = size or getattr(executor, "_max_workers", None) or usable_cores()
        self._share(shared, fun)
        self._open: set[Ticket] = set()

    def _share(self, shared: Any, fun: Any) -> None:
        self._token, self._pickled, self._sent = secrets.token_hex(8), _pickle(shared, fun), 0

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> Any:
        self._sent += 1
        pickled = self._pickled if with_shared or self._sent <= self.size else None
        return self.executor.submit(_call, self._token, pickled, *call)

    def _wait(self, pending: list[Any], seconds: float) -> None:
        futures.wait(pending, seconds, futures.FIRST_COMPLETED)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Ticket:
        """Have a worker call `task(shared, *arguments)`."""
        call = (task, *arguments)
        ticket = Ticket(self._submit(call), call)
        self._open.add(ticket)
        return ticket

    def collect(self, tickets: Collection[Ticket], seconds: float) -> dict[Ticket, Any]:
        """Wait at most this long for any of the tasks, and return the results of those that have ended."""
        self._wait([ticket.future for ticket in tickets], seconds)
        results = {}
        for ticket in tickets:
            if not ticket.future.done():
                continue
            try:
                result = ticket.future.result()
            except futures.BrokenExecutor as error:
                if results:
                    break  # Nothing is lost: the next call raises.
                raise RuntimeError(
                    "A worker process died: the cost may have crashed it, or used up its memory."
                ) from error
            if result is _Missing:
                ticket.future = self._submit(ticket.call, with_shared=True)
            else:
                results[ticket] = result
                self._open.discard(ticket)
        return results

    def close(self) -> None:
        """Withdraw what is unfinished. The executor is its owner's to shut down."""
        for ticket in self._open:
            ticket.future.cancel()


class ThreadPool(Pool):
    def _share(self, shared: Any, fun: Any) -> None:
        self._shared = shared

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> Any:
        return self.executor.submit(call[0], self._shared, *call[1:])


def _start_worker(folder: str, path: tuple[str, ...]) -> None:
    os.chdir(folder)
    sys.path[:] = path
    # Ctrl-C is the parent's to handle. Unlike SIG_IGN, a handler isn't inherited by a simulator's process.
    signal.signal(signal.SIGINT, lambda *_: None)


class ProcessPool(Pool):
    """Our own processes. They are started afresh, never forked, and the next solve takes them over."""

    _idle: tuple[Any, Any] | None = None  # An executor, after what it was made for.

    def __init__(self, size: int, shared: Any, fun: Any) -> None:
        super().__init__(None, shared, fun, size)
        self._made_for = (size, os.getcwd(), tuple(sys.path), dict(os.environ))
        idle = self._swap_idle(None)
        if idle is not None and idle[0] == self._made_for and self._is_sound(idle[1]):
            self.executor = idle[1]
            return
        if idle is not None:
            idle[1].shutdown(wait=False)
        import loky

        # Without a cap, each worker's linear algebra would start a thread for every core.
        threads = str(max(1, usable_cores() // size))
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        self.executor = loky.ProcessPoolExecutor(
            size,
            timeout=IDLE_SECONDS,
            initializer=_start_worker,
            initargs=self._made_for[1:3],
            env={name: os.environ.get(name, threads) for name in names},
        )

    @staticmethod
    def _swap_idle(new: tuple[Any, Any] | None) -> tuple[Any, Any] | None:
        with _lock:
            old, ProcessPool._idle = ProcessPool._idle, new
        return old

    @staticmethod
    def _is_sound(executor: Any) -> bool:
        try:
            return executor.submit(bool, 1).result()
        except futures.BrokenExecutor:
            return False

    def close(self) -> None:
        if self._open:  # Simulations that nobody waits for must not run on.
            self.executor.shutdown(kill_workers=True)
        elif (displaced := self._swap_idle((self._made_for, self.executor))) is not None:
            displaced[1].shutdown(wait=False)


class DaskPool(Pool):
    """The shared object is a task of its own, so Dask moves it once to each worker and can make it again."""

    def __init__(self, client: Any, shared: Any, fun: Any) -> None:
        super().__init__(client, shared, fun, sum(client.nthreads().values()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._remote = client.submit(bytes, self._pickled, pure=False)

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> Any:
        # As one partial, the arguments aren't searched for Dask's own keys and collections.
        return self.executor.submit(
            functools.partial(_call_on_dask, self._token, call), self._remote, pure=False
        )

    def _wait(self, pending: list[Any], seconds: float) -> None:
        import distributed

        # A lost or cancelled task is reported by its own future.
        with suppress(TimeoutError, futures.CancelledError):
            distributed.wait(pending, seconds, "FIRST_COMPLETED")

    def close(self) -> None:
        self.executor.cancel([ticket.future for ticket in self._open])
        self._remote.release()


def _call_on_dask(token: str, call: tuple[Any, ...], pickled: bytes) -> Any:
    return _call(token, pickled, *call)


def open_pool(workers: Any, shared: Any, fun: Any) -> Pool:
    """`workers` is the user's argument, and `fun` the function of theirs that `shared` holds."""
    if isinstance(workers, int):
        return ProcessPool(workers, shared, fun)
    if isinstance(workers, futures.ThreadPoolExecutor):
        return ThreadPool(workers, shared, fun)
    distributed = sys.modules.get("distributed")
    if distributed is not None and isinstance(workers, distributed.Client):
        return DaskPool(workers, shared, fun)
    return Pool(workers, shared, fun)
