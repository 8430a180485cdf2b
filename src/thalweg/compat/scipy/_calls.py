"""What every adapter shares: SciPy's signature, and a record of how each call ran."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np
import scipy.optimize

from thalweg.compiler.cache.entries import Cache, code_of
from thalweg.compiler.cache.numbers import NUMBERS_ARE_DATA
from thalweg.compiler.interpreter.calls import intrinsic
from thalweg.problem.arguments import Function
from thalweg.workers import Unsendable

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
Given = dict[str, Any]  # The arguments of a call, by SciPy's names.

# Empirical. Compiling takes as long as 50 small solves, so a loop mustn't do it at every call.
FREE_TRACINGS = 12
CALLS_FOR_A_TRACING = 200
LAST_TRACINGS = 2  # These take single numbers for data, in case it is those that change.
RETRACED = "each call needs new code, as when the size of the data or an index into it changes"

ORIGINALS: dict[str, Function] = {}  # SciPy's own, of every function that has an adapter.
ADAPTERS: dict[str, Function] = {}


@dataclass
class Allowance:
    """How often the cost that one line passes may still be traced anew."""

    tracings: float = FREE_TRACINGS
    refusal: str | None = None  # What the last of them found.
    numbers_are_data: bool | None = None  # None until that has been tried.
    was_compiled: bool = False  # At the latest call.

    def spend(self, refusal: str | None) -> None:
        self.tracings, self.refusal = self.tracings - 1, refusal
        if self.numbers_are_data and refusal:
            self.numbers_are_data, self.refusal = False, None
        elif self.numbers_are_data is None and self.tracings < LAST_TRACINGS + 1 and not refusal:
            self.numbers_are_data = True


@dataclass
class ScipyCall:
    name: str
    caller: FrameType
    solver: str | None = None  # "Thalweg" or "SciPy", once one has run.
    reason: str | None = None  # Why the cost ran as Python.
    allowance: Allowance | None = None


listeners: list[Callable[[ScipyCall], None]] = []  # Told of each call as it ends.
_current: ContextVar[ScipyCall] = ContextVar("call")


def adapter(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Make a function stand for the one of its name in `scipy.optimize`."""
    name = function.__name__
    original = ORIGINALS[name] = getattr(scipy.optimize, name)

    @functools.wraps(function)
    def adapted(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
        caller = sys._getframe(1)
        if _is_internal(str(caller.f_globals.get("__name__"))):
            return original(*args, **kwargs)
        call, before = ScipyCall(name, caller), Cache.misses
        token, numbers = _current.set(call), NUMBERS_ARE_DATA.set(False)
        try:
            with suppress(Unsendable):
                return function(*args, **kwargs)
            # SciPy's workers are forked or import the script, so they need no copy of its globals.
            note("SciPy", "workers call it, and it can't be pickled for Thalweg's")
            return original(*args, **kwargs)
        finally:
            _current.reset(token)
            NUMBERS_ARE_DATA.reset(numbers)
            if call.allowance is not None:
                call.allowance.was_compiled = bool(call.solver and not call.reason)
                if Cache.misses != before:
                    call.allowance.spend(call.reason)
            for listener in listeners:
                listener(call)

    adapted.__module__, adapted.__qualname__ = __package__, name  # Where pickle finds it.
    # Within a cost, it means to the compiler what SciPy's does.
    intrinsic(adapted)(lambda run, *args, **kwargs: run.call(original, *args, **kwargs))
    ADAPTERS[name] = adapted
    return adapted


def _is_internal(module: str) -> bool:
    """Thalweg and the insides of SciPy count on SciPy's own functions, swapped or not."""
    return module.startswith("thalweg.") or (module.startswith("scipy.") and "._" in module)


def by_keyword(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Give a function the installed SciPy's signature. It gets by name only the arguments that were given."""
    signature = _signature(getattr(scipy.optimize, function.__name__))

    @functools.lru_cache(64)  # Binding takes a fifth as long as SciPy's smallest solves.
    def positional(count: int, *keywords: str) -> list[str]:
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        return list(signature.parameters)

    @functools.wraps(function)
    def named(*args: object, **kwargs: object) -> Outcome:
        return function(**dict(zip(positional(len(args), *kwargs), args, strict=False)), **kwargs)

    named.__signature__ = signature  # type: ignore[attr-defined]
    return named


_signature = functools.cache(inspect.signature)


def changed(name: str, given: Given) -> Given:
    """Those arguments of a function of SciPy's that differ from its defaults."""
    parameters = _signature(ORIGINALS[name]).parameters

    def is_default(key: str, value: object) -> bool:
        if key not in parameters:
            return False
        default = parameters[key].default
        return value is default or (np.isscalar(value) and np.isscalar(default) and value == default)

    return {key: value for key, value in given.items() if not is_default(key, value)}


def note(solver: str, reason: str | None) -> None:
    """Say whose algorithm serves the present call, and why its cost isn't compiled, if it isn't."""
    call = _current.get()
    call.solver, call.reason = solver, reason


def why_not_compile(fun: object) -> str | None:
    """A reason not to try, if the present call is one of many that each took a new trace."""
    call = _current.get()
    if call.allowance is None:
        call.allowance = _allowance(call.caller.f_code.co_filename, call.caller.f_lasti, code_of(fun))
        call.allowance.tracings = min(call.allowance.tracings + 1 / CALLS_FOR_A_TRACING, FREE_TRACINGS)
        NUMBERS_ARE_DATA.set(bool(call.allowance.numbers_are_data))
    return None if call.allowance.tracings >= 1 else call.allowance.refusal or RETRACED


def was_compiled() -> bool:
    """After `why_not_compile`: whether the last call like the present one was."""
    allowance = _current.get().allowance
    return allowance is not None and allowance.was_compiled


@functools.lru_cache(256)
def _allowance(*place: object) -> Allowance:
    return Allowance()


def callers_level() -> int:
    """The `stacklevel` that makes a warning point at the present call."""
    frame, level = sys._getframe(1), 1
    while frame is not _current.get().caller and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    return level
