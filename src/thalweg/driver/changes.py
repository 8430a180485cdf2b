"""Notices when a callback changes something that the cost or the constraints read."""

import gc
import sys
import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np

from thalweg.compiler.errors import CompileError
from thalweg.compiler.ir.analysis import data_buffers
from thalweg.compiler.program import Program
from thalweg.compiler.purity.functions import is_library_code
from thalweg.driver.job import Job
from thalweg.driver.modes import Compiled, compile_one_problem
from thalweg.evaluators.simulator import simulator_of

# A sketch is made twice for each callback, so it looks at no more than these.
MAX_OBJECTS = 1000
MAX_ITEMS = 2048  # Of one container, by their identity.
MAX_OPENED = 64  # Of those items, to be looked into.
MAX_ELEMENTS = 2**17  # Of one array.

_ATOMS = frozenset((bool, int, float, complex, str, bytes, type(None)))
_NUMERICAL = ("numpy", "scipy", "pandas")
_READING_ANY_ATTRIBUTE = frozenset(("getattr", "vars", "__dict__", "asdict", "astuple"))


class Change(NamedTuple):
    is_certain: bool  # Compiled code read what changed. Otherwise the cost could merely reach it.
    is_code: bool = False  # It took a new compilation, and not just new data.


class Watch:
    """The compiler knows all that compiled code reads. For Python there is a sketch of what it can reach."""

    def __init__(self, job: Job) -> None:
        self.job, cost = job, job.cost
        self._programs = job.mode.programs if isinstance(job.mode, Compiled) else None
        self._roots: list[object] = [*cost.batch]
        if self._programs is None:
            self._roots += [simulator_of(cost.fun).fun, cost.jac, *cost.args]
        if self._programs is None or self._programs.constraints is None:
            self._roots.append(cost.constraints)
        self._before = _Sketch([])

    def begin(self) -> None:
        """Called before each callback, since a cost may well change its own state, such as a count."""
        self._before = _Sketch(self._roots)

    def end(self) -> Change | None:
        try:
            now = self._programs and compile_one_problem(self.job.cost)[0]
        except CompileError:
            return Change(True, True)
        for old, new in zip(self._programs or (), now or (), strict=False):
            if change := _change_between(old, new):
                return change
        return None if _Sketch(self._roots).marks == self._before.marks else Change(False)


def _change_between(old: Program | None, new: Program | None) -> Change | None:
    if old is None or new is None:
        return None if old is new else Change(True, True)
    kernel = old.kernel(gradient=False)
    if new.kernel(gradient=False) is not kernel:
        return Change(True, True)
    pairs = ((old.data(b), new.data(b)) for b in data_buffers(kernel) if b.source is None)
    return None if all(a is b or a.tobytes() == b.tobytes() for a, b in pairs) else Change(True)


class _Sketch:
    """Its marks differ if anything that the roots can reach does.

    An attribute is followed only once some code on the way has named it. So a callback may keep its log on
    the very object whose method is the cost.
    """

    def __init__(self, roots: list[object]) -> None:
        self.marks: list[object] = []
        self._seen: dict[int, object] = {}  # Kept alive, so that their ids stay theirs.
        self._queue = deque(roots)
        self._names = {"__call__", "__getitem__", "__getattr__", "__iter__", "__array__"}
        self._unnamed: dict[str, list[object]] = {}
        while self._queue and len(self._seen) < MAX_OBJECTS:
            self._visit(self._queue.popleft())

    def _visit(self, value: object) -> None:
        if type(value) in _ATOMS:
            self.marks.append(value)
        elif isinstance(value, np.generic):
            self.marks.append(value.tobytes())
        elif id(value) in self._seen:
            self.marks.append(id(value))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._seen[id(value)] = value
            sample = value if value.size <= MAX_ELEMENTS else value.flat[:: -(-value.size // MAX_ELEMENTS)]
            self.marks += [value.shape, zlib.crc32(sample.tobytes())]
        else:
            self._seen[id(value)] = value
            parts = self._parts(value)
            self.marks += [id(value), len(parts)]
            if len(parts) >= MAX_OPENED:
                items = parts[:: len(parts) // MAX_ITEMS + 1]
                self._seen[id(items)] = items
                self.marks += map(id, items)
            self._queue += parts[:: len(parts) // MAX_OPENED + 1]

    def _parts(self, value: object) -> Sequence[object]:
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, dict):
            return [*dict.values(value)]
        if isinstance(value, FunctionType):
            names, scope = _names_in(value.__code__), {} if is_library_code(value) else value.__globals__
            self._names.update(names)
            for name in list(self._unnamed) if self._names & _READING_ANY_ATTRIBUTE else names:
                self._queue += self._unnamed.pop(name, ())
            own = [value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
            return own + self._named(vars(value)) + [scope[name] for name in names if name in scope]
        if isinstance(value, ModuleType):
            return [] if _is_library(value.__name__) else self._named(vars(value))
        if isinstance(value, type):
            return [] if _is_library(value.__module__) else [*self._named(vars(value)), *value.__bases__]
        package, parts = type(value).__module__.partition(".")[0], gc.get_referents(value)
        if package == "logging":  # A callback that logs changes a logger, and no cost by that.
            return []
        if isinstance(value, MethodType) or type(attributes := getattr(value, "__dict__", None)) is not dict:
            return parts
        known = {id(attributes), *map(id, attributes.values())}
        followed = [*attributes.values()] if package in _NUMERICAL else self._named(attributes)
        return followed + [part for part in parts if id(part) not in known]

    def _named(self, attributes: Mapping[str, object]) -> list[object]:
        """Those that code has named. The rest wait until some does."""
        named, reads_any = [], self._names & _READING_ANY_ATTRIBUTE
        for name, value in attributes.items():
            if name in self._names or (reads_any and name != "__builtins__"):
                named.append(value)
            else:
                self._unnamed.setdefault(name, []).append(value)
        return named


def _is_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in (*_NUMERICAL, "thalweg")


@lru_cache(256)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return tuple(dict.fromkeys(sum(inner, code.co_names)))
