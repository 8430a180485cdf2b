"""A user's function as machine code, for SciPy's own algorithms to call."""

import functools
import math
import operator
import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy.optimize import OptimizeResult, approx_fprime

from thalweg.compat.scipy._calls import callers_level, note, was_compiled, why_not_compile
from thalweg.compiler.agreement import Surroundings, agrees, reconcile
from thalweg.compiler.cache.entries import Cache
from thalweg.compiler.differences import finite_differences
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.effects.script import Intercepted
from thalweg.compiler.program import Launcher, Program, Replay, build_program
from thalweg.evaluators.native import is_cheap
from thalweg.problem.arguments import Function
from thalweg.text import printable_lines

Outcome = TypeVar("Outcome")
Value = float | np.ndarray

FLOAT = np.dtype(np.float64)


def refusal(
    fun: Function, tried: Function, x: np.ndarray, args: tuple[object, ...], vector: bool
) -> str | None:
    """Why a fit of the user's function is to run as Python, if it is. `tried` is what to trace for that.

    In a loop that has compiled, the fit is left to find out for itself.
    """
    if (reason := why_not_compile(fun)) or was_compiled():
        return reason
    try:
        return build_program(tried, x, args=args, vector=vector).slower_than_python
    except CompileError as error:
        return str(error)


class CompiledFunction:
    """Stands for `fun(x, *args)` during one call of SciPy's, and is compiled for the first point it gets.

    Python answers that point, any of another shape or type, and any whose compiled value isn't finite.
    """

    def __init__(self, fun: Function, reason: str | None = None, vector: bool = False) -> None:
        self.fun, self.vector = fun, vector
        self.reason = reason or why_not_compile(fun)  # Why Python answers every point.
        self._is_tried = False
        self._like: Value | None = None  # Python's first answer, whose type the others take.
        self._least, self._best = math.inf, np.empty(0)  # Of the points that compiled code answered.

    def __call__(self, x: Value, *args: object) -> Value:
        if self.reason or not (self._serves(x, args) and (launcher := self._values).at(x)):
            return self.fun(x, *args)
        if (like := self._like) is None:
            return self._first_answer(x)
        if self.vector:
            values = launcher.values[: self.size, 0]
            score = float(values @ values)
        else:
            score = launcher.values.item(0)
        if not math.isfinite(score) or (self._program.replay and not self._replay(self._program.replay)):
            return self.fun(x, *args)
        if score < self._least:
            self._least, self._best = score, np.array(x)
        if self.vector or isinstance(like, np.ndarray):
            return _as(like, launcher.values[: self.size])
        return type(like)(score)

    def has_derivatives(self, x: np.ndarray, args: tuple[object, ...]) -> bool:
        """Whether `derivatives` is exact, for points like this one."""
        try:
            return self._serves(x, args) and self._program.differentiable and self._slopes is not None
        except CompileError:
            return False

    def derivatives(self, x: np.ndarray, *args: object) -> np.ndarray:
        """The gradient, or a vector's Jacobian. Where it or the value isn't finite, differences stand in."""
        if self.has_derivatives(x, args) and (launcher := self._slopes).at(x):
            rows = launcher.values[self.size :].reshape(-1, x.size) if self.vector else launcher.gradient.T[0]
            if np.isfinite(rows).all() and np.isfinite(launcher.values).all():
                return rows.copy()
        if self.vector:
            return np.atleast_2d(approx_fprime(x, lambda point: self.fun(point, *args)))
        value = self._probe(x).item()
        return finite_differences(lambda point: self._probe(point).item(), x, value, np.ones(x.size))

    def watching(self, callback: Function | None) -> Function | None:
        """The callback, after which the compiled code reads its data afresh."""
        if not callable(callback):
            return callback

        @functools.wraps(callback)  # SciPy reads its signature.
        def watched(*args: object, **kwargs: object) -> object:
            answer = callback(*args, **kwargs)
            if self._is_tried and not self.reason:
                before = Cache.misses
                self._compile(self._example, self._args)
                if Cache.misses != before:
                    self.reason = "the callback changes numbers that compiled code would hold fixed"
            return answer

        return watched

    def run(self, solve: Callable[[], Outcome], noted: bool = True) -> Outcome:
        """Call SciPy, and hold the best value that it met to Python's. If they differ, solve again."""
        try:
            outcome = solve()
            return outcome if self._confirm(outcome) else solve()
        finally:
            if noted:
                note("SciPy", self.reason if self.reason or self._is_tried else "it got no point in float64")

    def _confirm(self, outcome: object) -> bool:
        """A result gets Python's own last digits. A cost with side effects is spared the call."""
        x = self._best
        if self.reason or not x.size or self._program.replay or not self._values.at(x):
            return True
        reference = self.fun(x.copy()[()], *self._args)
        if not self._agrees(x, reference):
            message = printable_lines(f"Solving again in Python, because {self.reason}.")
            warnings.warn(message, RuntimeWarning, stacklevel=callers_level())
            return False
        if (
            isinstance(outcome, OptimizeResult)
            and isinstance(outcome.get("fun"), float)
            and outcome.fun == self._least
        ):
            outcome.fun = type(outcome.fun)(np.asarray(reference).item(0))
        return True

    def _serves(self, x: Value, args: tuple[object, ...]) -> bool:
        if type(x) is np.ndarray and x.dtype == FLOAT and x.size:
            shape = x.shape
        elif isinstance(x, float):
            shape = ()
        else:
            return False
        if not (self._is_tried or self.reason):
            self._compile(np.array(x), args)
        if self.reason or shape != self._example.shape or len(args) != len(self._args):
            return False
        return not args or all(map(operator.is_, args, self._args))

    def _compile(self, example: np.ndarray, args: tuple[object, ...]) -> None:
        self._is_tried, self._example, self._args = True, example, args
        for launcher in ("_values", "_slopes"):
            vars(self).pop(launcher, None)
        try:
            program = build_program(self.fun, example, args=args, vector=self.vector, replays=not self.vector)
            self._program, self.size, self.reason = program, program.outputs, program.slower_than_python
        except CompileError as error:
            self.reason = str(error)

    @functools.cached_property
    def _values(self) -> Launcher:
        """The values come first, and then any derivatives, or the numbers that side effects read."""
        program = self._program
        if program.replay:
            return _launcher(program.replay.program)
        return self._slopes if "_slopes" in vars(self) and is_cheap(program) else _launcher(program)

    @functools.cached_property
    def _slopes(self) -> Launcher:
        return _launcher(self._program.jacobian()) if self.vector else _launcher(self._program, gradient=True)

    def _replay(self, replay: Replay) -> bool:
        """Perform the side effects of the point just launched. Returns False if Python must."""
        try:
            replay.script.play(self._values.values[:, 0].copy())
        except Intercepted:
            return False
        return True

    def _first_answer(self, x: Value) -> Value:
        point, values = np.array(x), self._values.values[: self.size].flatten()
        answer = self.fun(x, *self._args)
        if not self._agrees(point, answer):
            return answer
        self._like = answer if type(answer) is float else np.array(answer, float)[()]
        # SciPy may take differences from this value, and a solver's tolerance would swamp them.
        return _as(self._like, values) if self._program.tolerance else answer

    def _agrees(self, x: np.ndarray, answer: Value) -> bool:
        """Whether the values just launched at `x` are Python's answer. If not, Python takes over."""
        compiled, reference = self._values.values[: self.size].flatten(), np.asarray(answer).ravel()
        if compiled.shape == reference.shape:
            if compiled.tobytes() == reference.tobytes():
                return True
            # At a minimum of zero, only the values nearby give a scale.
            self._values.at(x + 0.01 * (abs(x) + 0.01))
            slack = abs(self._values.values[: self.size]).max(), self._program.tolerance
            if agrees(compiled, reference, float, *slack):
                return True
            ones = np.ones(x.size)
            python = Surroundings(self._probe, -np.inf * ones, np.inf * ones, ones)
            if not self._program.replay and reconcile(compiled, reference, x.ravel(), python, *slack):
                return True
        self.reason = f"at x = {x}, the compiled cost gave {compiled} and Python gave {reference}"
        return False

    def _probe(self, point: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                value = self.fun(point.reshape(self._example.shape).copy()[()], *self._args)
            return np.ravel(value).astype(float)
        except Exception:  # SciPy never asked for this point.
            return np.full(self.size, np.nan)


def _as(like: Value, values: np.ndarray) -> Value:
    return values.reshape(like.shape).copy() if isinstance(like, np.ndarray) else type(like)(values.item())


def _launcher(program: Program, gradient: bool = False) -> Launcher:
    return Launcher(program, program.native(lanes=False, gradient=gradient))
