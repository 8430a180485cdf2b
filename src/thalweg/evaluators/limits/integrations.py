"""A limit on the steps of `solve_ivp`, which has none of its own.

A search goes to points that the user never chose. At some a system is so stiff that an explicit method would
take hours, and at others the rates are infinite or flip in sign, and no method ever ends. Such a point has no
value. SciPy offers no hook, so its `OdeSolver.step` is wrapped for as long as a limit is in force.
"""

import math
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import NoReturn, Protocol, Self

import numpy as np

from thalweg.compiler.limits import MAX_PROGRESS_GROWTH, MIN_FOLLOWED_STEPS, PROGRESS_WINDOW

MAX_PYTHON_STEPS = 10**7  # Ten minutes or more, for one call of a cost that runs as Python.
MAX_DEFERRED_STEPS = 10**5  # For a point that compiled code has given up.
LEAST_DEFERRED_STEPS = 10**4  # The same, once one has been stopped.
MAX_OPTIONAL_STEPS = 2000  # For a call that can be done without.
LEAST_WINDOW = 64
_OF_SHORT_SOLUTIONS = (
    ValueError,
    IndexError,
    TypeError,
    AttributeError,
)  # With no time reached, `y` is a list.


class Endless(ArithmeticError):
    """A call was stopped, as it might never have ended."""


class EndlessIntegration(Endless):
    """`solve_ivp` was stopped."""


class _Solver(Protocol):
    t: float
    t_bound: float
    status: str


class IntegrationLimit:
    """A context in which an integration is stopped once it would need over `most_steps` more at its pace.

    The pace is taken over a window of steps, and one that is quickening is left alone. With `shrinks`, each
    stop makes it stricter, as the solve has then been shown to stray to such points.
    """

    def __init__(
        self, most_steps: int = MAX_PYTHON_STEPS, window: int = PROGRESS_WINDOW, shrinks: bool = False
    ) -> None:
        self.most_steps, self.window, self.shrinks, self.stops = most_steps, window, shrinks, 0
        self.steps = 0  # Of the longest integration.
        self.has_failed = False  # Whether the latest step did.
        self.tolerance = (
            0.0  # The loosest of any integration so long that compiled code may take other steps.
        )

    @classmethod
    def optional(cls) -> Self:
        return cls(MAX_OPTIONAL_STEPS, LEAST_WINDOW)

    def __enter__(self) -> Self:
        self._token = _limit.set(self)
        self._solver_class = getattr(sys.modules.get("scipy.integrate"), "OdeSolver", None)
        if self._solver_class is not None:
            _wrapping.acquire(self._solver_class)
        return self

    def __exit__(self, *_: object) -> None:
        _limit.reset(self._token)
        if self._solver_class is not None:
            _wrapping.release(self._solver_class)

    def count_step(self, solver: _Solver) -> None:
        if math.isnan(getattr(solver, "h_abs", 0.0)):  # It would be shortened for ever, within this one step.
            self._stop("The rates given to solve_ivp are NaN at the start.")
        steps, mark, last_advance = vars(solver).get("_progress", (0, solver.t, 0.0))
        if steps == MIN_FOLLOWED_STEPS:
            self.tolerance = max(self.tolerance, float(np.max(getattr(solver, "rtol", 0.0))))
        if steps and steps % self.window == 0:
            advance, left = abs(solver.t - mark), abs(solver.t_bound - solver.t)
            if not (
                advance > MAX_PROGRESS_GROWTH * last_advance or advance * self.most_steps > left * self.window
            ):
                self._stop(f"At t = {solver.t:g}, solve_ivp would need over {self.most_steps:,} more steps.")
            mark, last_advance = solver.t, advance
        vars(solver)["_progress"], self.steps = (steps + 1, mark, last_advance), max(self.steps, steps + 1)

    def _stop(self, reason: str) -> NoReturn:
        self.stops += 1
        if self.shrinks:
            self.most_steps, self.window = LEAST_DEFERRED_STEPS, max(self.window // 4, LEAST_WINDOW)
        raise EndlessIntegration(reason)


class _Wrapping:
    """Counts the limits in force, in all threads. Each thread heeds only its own."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def acquire(self, solver_class: type) -> None:
        with self._lock:
            if self._users == 0:
                self._step = vars(solver_class)["step"]
                solver_class.step = _counting(self._step)  # type: ignore[attr-defined]
            self._users += 1

    def release(self, solver_class: type) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                solver_class.step = self._step  # type: ignore[attr-defined]


def _counting(step: Callable[[_Solver], str | None]) -> Callable[[_Solver], str | None]:
    def counted_step(solver: _Solver) -> str | None:
        if (limit := _limit.get()) is None:
            return step(solver)
        limit.count_step(solver)
        message = step(solver)
        limit.has_failed = solver.status == "failed"
        return message

    return counted_step


def tolerance_of_long_integrations() -> float:
    limit = _limit.get()
    return 0.0 if limit is None else limit.tolerance


def no_value_after(error: Exception) -> float:
    """NaN if a cost raised this as its integration was stopped, or failed and left a short solution.

    Any other error is raised again.
    """
    limit = _limit.get()
    is_short = limit is not None and limit.has_failed and isinstance(error, _OF_SHORT_SOLUTIONS)
    if not (is_short or isinstance(error, Endless)):
        raise error
    return math.nan


_limit: ContextVar[IntegrationLimit | None] = ContextVar("limit", default=None)
_wrapping = _Wrapping()
