"""A call of minimize, as Thalweg's local methods take it."""

import inspect
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from thalweg.api.local_arguments import converted_outcome, finite_array
from thalweg.compat.scipy._calls import Given, note, why_not_compile
from thalweg.compat.scipy._compiled import FLOAT
from thalweg.compat.scipy._scipys import GIVEN_DERIVATIVES
from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.python import NotOneNumber
from thalweg.evaluators.whole_blocks import BlockEvaluator
from thalweg.methods.method import Solver
from thalweg.problem.arguments import Bounds, Function
from thalweg.problem.bounds import Box, MiscountedBounds, ReversedBounds, box
from thalweg.problem.options import RunOptions, extra_arguments, function, limit, real_number, whole_number
from thalweg.results.result import Result

if TYPE_CHECKING:
    from thalweg.results.result import PlainResult

SCHEMES = ("2-point", "3-point", "cs")
STOPPED = (99, "`callback` raised `StopIteration`.")


class ScipyMethod(NamedTuple):
    """One of Thalweg's, under a name of SciPy's."""

    solve: Callable[["LocalProblem"], OptimizeResult]
    serves: Callable[[Given, Given], bool]  # Of the arguments and the options. If not, SciPy's runs.
    options: Collection[str]
    tolerances: Collection[str]  # The options that `tol` sets.


@dataclass
class LocalProblem:
    cost: Cost
    box: Box | None
    given: Given  # The arguments of the call.
    scheme: str | None  # Of finite differences, if `jac` names one.
    callback: Function | None
    options: Given  # None of them is None.

    @classmethod
    def read(cls, given: Given, options: Given) -> "LocalProblem":
        start = np.atleast_1d(finite_array("x0", given["x0"], FLOAT))
        if start.ndim != 1:
            raise ValueError("'x0' must only have one dimension.")
        fun, jac, bounds, callback = (given.get(name) for name in ("fun", "jac", "bounds", "callback"))
        cost = Cost(function("fun", fun), start, extra_arguments(given.get("args", ())))
        cost.uncompilable = why_not_compile(fun)
        scheme = jac if isinstance(jac, str) and jac in SCHEMES else None
        if scheme == "cs":
            cost.jac = _ComplexStep(cost.fun)
        elif callable(jac) or jac is True:
            cost.jac = jac if jac is True else _CountedJac(jac)
        return cls(
            cost,
            None if bounds is None else _box(bounds, start.size),
            given,
            scheme,
            None if callback is None else function("callback", callback),
            options,
        )

    def limit(self, name: str) -> int | None:
        """SciPy takes any number, and always makes a start."""
        if name not in self.options:
            return None
        return limit(name, max(float(np.ceil(real_number(name, self.options[name]))), 1))

    def gradients(self, nfev: int, otherwise: int) -> int:
        """SciPy's `njev`. The test of an answer often needs the cost alone."""
        if self.cost.jac is True:  # Every call then returns a gradient.
            return nfev
        return self.cost.jac.calls if isinstance(self.cost.jac, _CountedJac) else otherwise

    @property
    def fixed(self) -> np.ndarray:
        """Which variables have equal bounds."""
        return np.zeros(self.cost.example.size, bool) if self.box is None else self.box[0] == self.box[1]

    def run(
        self,
        solver: Solver,
        describe: Callable[["PlainResult"], OptimizeResult],
        iterates: list[np.ndarray] | None = None,
    ) -> OptimizeResult:
        """Solve, and append the point of each iteration to `iterates`."""
        cost, workers = self.cost, self.options.get("workers", 1)
        run = RunOptions(
            max_evaluations=self.limit("maxfun"), callback=self._observer(iterates), progress=False
        )
        if callable(workers):
            cost.evaluator = BlockEvaluator(cost, workers)
        elif workers != 1 and cost.jac is None:
            run.workers = os.cpu_count() if workers == -1 else whole_number("workers", workers)

        def noted(result: "PlainResult") -> OptimizeResult:
            note("Thalweg", GIVEN_DERIVATIVES if cost.jac and not result.compiled else result.plan.reason)
            return describe(result)

        try:
            return converted_outcome(lambda: solve(solver, cost, run), noted)
        except NotOneNumber as error:
            error.args = (f"The user-provided objective function must return a scalar value. {error}",)
            raise

    def _observer(self, iterates: list[np.ndarray] | None) -> Callable[[Result], bool] | None:
        """SciPy's callback takes x or, by name, a result; and it stops the run by raising StopIteration."""
        callback, takes_result = self.callback, False
        if callback is None and iterates is None:
            return None
        with suppress(ValueError, TypeError):  # Some built-in functions have no signature.
            takes_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}  # type: ignore[arg-type]

        def stops(result: Result) -> bool:
            if iterates is not None:
                iterates.append(np.array(result.x))
            try:
                if callback is not None and takes_result:
                    callback(intermediate_result=OptimizeResult(x=result.x, fun=result.fun))
                elif callback is not None:
                    callback(result.x)
            except StopIteration:
                return True
            return False

        return stops


def _box(bounds: Bounds, size: int) -> Box:
    """Programs that test for SciPy's wording find it."""
    try:
        return box(bounds, FLOAT, size, nan_is_open=True)  # What None becomes in an array of floats.
    except ReversedBounds as error:
        raise ValueError(f"An upper bound is less than the corresponding lower bound. {error}") from None
    except MiscountedBounds as error:
        raise ValueError(f"The number of bounds is not compatible with the length of `x0`. {error}") from None


@dataclass
class _CountedJac:
    jac: Function
    calls: int = 0

    def __call__(self, *arguments: object) -> object:
        self.calls += 1
        return self.jac(*arguments)


@dataclass
class _ComplexStep:
    """The gradient of an analytic function (Squire and Trapp 1998)."""

    fun: Function
    STEP = 1e-30

    def __call__(self, x: np.ndarray, *args: object) -> np.ndarray:
        points = (x + 1j * self.STEP * (np.arange(len(x)) == i) for i in range(len(x)))
        return np.ravel([np.imag(self.fun(point, *args)) for point in points]) / self.STEP


def print_counts(result: OptimizeResult, indent: int, value: str) -> None:
    """The end of SciPy's report for `disp`."""
    counts = {
        "Iterations": result.nit,
        "Function evaluations": result.nfev,
        "Gradient evaluations": result.njev,
    }
    for label, text in {"Current function value": value, **counts}.items():
        print(f"{' ' * indent}{label}: {text}")
