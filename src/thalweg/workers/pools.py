"""Workers behind one interface: our own processes, any Executor, or a Dask client.

A pool has one shared object, such as a cost with its data. It is pickled once, and each worker unpickles it
once and keeps it.
"""

import contextvars
import ctypes
import functools
import os
import secrets
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection
from concurrent import futures
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from thalweg.machine import usable_cores
from thalweg.workers.visits import Missing, Worker, pack

if TYPE_CHECKING:
    import distributed
    import loky

IDLE_SECONDS = 60  # After which our own processes exit.
START_SECONDS = 5.0  # Workers get this long for a first answer, even if the time limit is shorter.
_PR_SET_PDEATHSIG = 1

_worker = Worker()
_lock = threading.Lock()


def _call(token: str, pickled: bytes | None, *call: Any) -> object:
    return _worker.call(token, pickled, *call)


class Ticket:
    """A task that has been handed out."""

    def __init__(self, future: futures.Future[Any], call: tuple[Any, ...]) -> None:
        self.future, self.call = future, call


class Pool:
    """Any Executor. Its workers can't be addressed, so the shared object goes to those that ask for it."""

    def __init__(self, executor: Any, shared: object, fun: object, size: int | None = None) -> None:
        self.executor = executor
        self.size = size or getattr(executor, "_max_workers", None) or usable_cores()
        self.doubts: list[str] = []  # What the cost may read, and the workers may not have as it is here.
        self._share(shared, fun)
        self.ready_by = time.monotonic() + START_SECONDS
        self._open: set[Ticket] = set()

    def _share(self, shared: object, fun: object) -> None:
        self._token, self._sent = secrets.token_hex(8), 0
        self._pickled = pack(shared, fun, self._is_local(), is_dedicated=self.executor is None)

    def _is_local(self) -> bool:
        """Whether the workers are known to be on this machine."""
        names = [kind.__name__ for kind in type(self.executor).__mro__]
        return self.executor is None or "ProcessPoolExecutor" in names

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> futures.Future[Any]:
        self._sent += 1
        pickled = self._pickled if with_shared or self._sent <= self.size else None
        return self.executor.submit(_call, self._token, pickled, *call)

    def _wait(self, pending: list[futures.Future[Any]], seconds: float) -> None:
        futures.wait(pending, seconds, futures.FIRST_COMPLETED)

    def submit(self, task: Callable[..., Any], *arguments: object) -> Ticket:
        """Have a worker call `task(shared, *arguments)`."""
        call = (task, *arguments)
        ticket = Ticket(self._submit(call), call)
        self._open.add(ticket)
        return ticket

    def collect(self, tickets: Collection[Ticket], seconds: float) -> dict[Ticket, Any]:
        """Wait at most this long for any of the tasks, and return the results of those that have ended."""
        self._wait([ticket.future for ticket in tickets], seconds)
        results: dict[Ticket, Any] = {}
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
            if result is Missing:
                ticket.future = self._submit(ticket.call, with_shared=True)
            else:
                results[ticket], doubts = result
                self.doubts += [doubt for doubt in doubts if doubt not in self.doubts]
                self._open.discard(ticket)
        return results

    def close(self) -> None:
        """Withdraw what is unfinished. The executor is its owner's to shut down."""
        for ticket in self._open:
            ticket.future.cancel()


class ThreadPool(Pool):
    def _share(self, shared: object, fun: object) -> None:
        self._shared = shared

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> futures.Future[Any]:
        # Context variables, such as NumPy's error settings, would otherwise stay with the calling thread.
        context = contextvars.copy_context()
        return self.executor.submit(context.run, _call_in_thread, call[0], self._shared, *call[1:])


def _call_in_thread(task: Callable[..., Any], *arguments: object) -> tuple[Any, tuple[str, ...]]:
    return task(*arguments), ()


def _die_with(parent: int) -> None:
    def watch() -> None:
        if sys.platform == "win32":  # Where an orphan keeps its parent's number.
            import multiprocessing

            multiprocessing.parent_process().join()
        else:
            while os.getppid() == parent:
                time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # This works even while a cost holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=watch, daemon=True).start()


def _start_worker(parent: int, folder: str, path: tuple[str, ...]) -> None:
    _die_with(parent)
    os.chdir(folder)
    sys.path[:] = path
    # Ctrl-C is the parent's to handle. Unlike SIG_IGN, a handler isn't inherited by a simulator's process.
    signal.signal(signal.SIGINT, lambda *_: None)


class ProcessPool(Pool):
    """Our own processes. They are started afresh, never forked, and the next solve takes them over."""

    _idle: tuple[object, "loky.ProcessPoolExecutor"] | None = None  # An executor, after what it was made for.

    def __init__(self, size: int, shared: object, fun: object) -> None:
        super().__init__(None, shared, fun, size)
        # Linux ends a worker with the thread that started it, so no other thread may take it over.
        self._made_for = (size, os.getcwd(), tuple(sys.path), dict(os.environ), threading.current_thread())
        idle = self._swap_idle(None)
        if idle is not None and idle[0] == self._made_for and self._is_sound(idle[1]):
            self.executor = idle[1]
            return
        if idle is not None:
            idle[1].shutdown(wait=False)
        import loky

        _end_idle_workers_at_exit(os.getpid())
        # Without a cap, each worker's linear algebra would start a thread for every core.
        threads = str(max(1, usable_cores() // size))
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        self.executor = loky.ProcessPoolExecutor(
            size,
            timeout=IDLE_SECONDS,
            initializer=_start_worker,
            initargs=(os.getpid(), *self._made_for[1:3]),
            env={name: os.environ.get(name, threads) for name in names},
        )

    @staticmethod
    def _swap_idle(
        new: tuple[object, "loky.ProcessPoolExecutor"] | None,
    ) -> tuple[object, "loky.ProcessPoolExecutor"] | None:
        with _lock:
            old, ProcessPool._idle = ProcessPool._idle, new
        return old

    @staticmethod
    def _is_sound(executor: futures.Executor) -> bool:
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

    def __init__(self, client: "distributed.Client", shared: object, fun: object) -> None:
        super().__init__(client, shared, fun, sum(client.nthreads().values()))
        self._arrival = threading.Event()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._remote = client.submit(bytes, self._pickled, pure=False)

    def _is_local(self) -> bool:
        hosts = {urlsplit(address).hostname for address in self.executor.nthreads()}
        return bool(hosts) and hosts <= {"127.0.0.1", "::1", "localhost"}

    def _submit(self, call: tuple[Any, ...], with_shared: bool = False) -> futures.Future[Any]:
        # As one partial, the arguments aren't searched for Dask's own keys and collections.
        task = functools.partial(_call_on_dask, self._token, call)
        future, arrival = self.executor.submit(task, self._remote, pure=False), self._arrival
        future.add_done_callback(lambda _: arrival.set())
        return future

    def _wait(self, pending: list[futures.Future[Any]], seconds: float) -> None:
        # Dask's own wait() serves only the default client.
        self._arrival.clear()
        if not any(future.done() for future in pending):
            self._arrival.wait(seconds)

    def close(self) -> None:
        self.executor.cancel([ticket.future for ticket in self._open])
        self._remote.release()


def _call_on_dask(token: str, call: tuple[Any, ...], pickled: bytes) -> object:
    return _call(token, pickled, *call)


@functools.cache
def _end_idle_workers_at_exit(pid: int) -> None:
    """A process that multiprocessing started waits for its children before it runs any other exit handler."""
    from multiprocessing.util import Finalize

    def end() -> None:
        if (idle := ProcessPool._swap_idle(None)) is not None:
            idle[1].shutdown()

    Finalize(None, end, exitpriority=100)  # Ahead of the queues, which it needs.


_inherited: list[object] = []


def _after_fork() -> None:
    """The parent's workers and locks belong to threads that a forked child lacks."""
    global _worker, _lock
    _inherited.append(ProcessPool._idle)  # If it were collected, it would tell the parent's to shut down.
    _worker, _lock, ProcessPool._idle = Worker(), threading.Lock(), None
    # At its exit this process would try to join them.
    children: set[object] = getattr(sys.modules.get("multiprocessing.process"), "_children", set())
    children -= {child for child in children if type(child).__module__.startswith("loky.")}


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def open_pool(workers: Any, shared: object, fun: object) -> Pool:
    """`workers` is the user's argument, and `fun` the function of theirs that `shared` holds."""
    if isinstance(workers, int):
        return ProcessPool(workers, shared, fun)
    if isinstance(workers, futures.ThreadPoolExecutor):
        return ThreadPool(workers, shared, fun)
    distributed = sys.modules.get("distributed")
    if distributed is not None and isinstance(workers, distributed.Client):
        return DaskPool(workers, shared, fun)
    return Pool(workers, shared, fun)
