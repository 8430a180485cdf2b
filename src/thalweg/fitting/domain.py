"""A search goes to points that the user never chose, where their function may have no finite value."""

import math
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace
from types import FrameType
from typing import TypeVar

import numpy as np

from thalweg.compiler.interpreter.calls import intrinsic
from thalweg.evaluators.limits.integrations import EndlessIntegration, IntegrationLimit
from thalweg.evaluators.limits.reach import Reach
from thalweg.fitting.constraints import feasibility, feasible_region
from thalweg.fitting.problem import FitProblem, answers_of
from thalweg.results.result import Result

Value = TypeVar("Value")

# As from math.log(-1), a singular matrix, an interpolation, a lag beyond the data, or `assert rate > 0`.
NO_VALUE = (ArithmeticError, ValueError, IndexError, AssertionError)
TRIALS = 50
DECADES = 9  # On each side of 1, for the size of a trial's parameter.
VANISHED = 1e-15  # A width below this may have converged only for want of digits.
THRESHOLD_GAP = 1e3  # In units of the last place.
LEAST_RISE, LOGARITHMIC_WITHIN = 1e-3, 0.05  # For each doubling of the distance. Empirical.


def forgiving(problem: FitProblem) -> FitProblem:
    """The problem, with NaN where its function raises one of those."""
    caught = NO_VALUE + problem.catch

    def or_no_value(function: Callable[..., Value], no_value: Value) -> Callable[..., Value]:
        def forgiven(p: np.ndarray, *data: object) -> Value:
            try:
                return function(p, *data)
            except caught:
                return no_value
            except RuntimeError:
                _raise_unless_scipys()
                return no_value

        return forgiven

    if problem.residuals is None:
        return replace(problem, cost=or_no_value(problem.cost, math.nan))
    # Only compiled code runs the cost, and it asks these.
    nothing = np.array([math.nan])
    pilot = problem.pilot and or_no_value(problem.pilot, nothing)
    return replace(problem, residuals=or_no_value(problem.residuals, nothing), pilot=pilot)


def _raise_unless_scipys() -> None:
    """A RuntimeError is how SciPy's solvers say that they didn't converge."""
    *_, (frame, _) = traceback.walk_tb(sys.exc_info()[2])
    if not _is_within(frame, "scipy."):
        raise


intrinsic(_raise_unless_scipys)(lambda run: run.defer(run.graph.true))  # Only Python can tell.


def _is_within(frame: FrameType, *packages: str) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith(packages))


def within(problem: FitProblem, reach: Reach) -> FitProblem:
    """The problem, with no value out of reach."""
    if reach.is_unlimited:
        return problem
    residuals, pilot, observed = (
        f and reach.limiting(f) for f in (problem.residuals, problem.pilot, problem.observed)
    )
    cost = reach.limiting(problem.cost)
    return forgiving(replace(problem, cost=cost, residuals=residuals, pilot=pilot, observed=observed))


_hushed: ContextVar[set[type] | None] = ContextVar("hushed", default=None)


class _MatchesWhileHushed(type):
    def __subclasscheck__(cls, category: type) -> bool:
        if (held := _hushed.get()) is None or not _is_within(sys._getframe(1), "scipy.", "numpy."):
            return False
        held.add(category)
        return True


class TrialWarning(Warning, metaclass=_MatchesWhileHushed):
    """As a filter's category, it stands for what SciPy or NumPy warns of within `hushed`, and nothing else.

    So the filter can stay. `warnings.catch_warnings` would silence other threads, and might never stop.
    """


@contextmanager
def hushed() -> Iterator[set[type]]:
    """Holds back those warnings in this thread. Yields their categories."""
    if not warnings.filters or warnings.filters[0][2] is not TrialWarning:
        warnings.simplefilter("ignore", TrialWarning)
    token = _hushed.set(held := set[type]())
    try:
        yield held
    finally:
        _hushed.reset(token)


def check_callable(problem: FitProblem) -> None:
    """Raise the function's own error if it comes at every point that is tried, as that is a fault in it."""
    errors, row = list[Exception](), int(np.argmax((problem.lower < problem.upper).any(axis=1)))
    for point in _trials(problem.filled_starts()[row % len(problem.starts)], *problem.box(row)):
        try:
            is_users_start = not (errors or np.isnan(problem.starts).any())
            heard = nullcontext() if is_users_start else hushed()
            with heard, IntegrationLimit.optional(), suppress(EndlessIntegration):
                problem.cost(point, *problem.arguments(row))
            return
        except NO_VALUE as error:
            errors.append(error)
    raise errors[0]


def quick_point(
    function: Callable[[np.ndarray], object], start: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, object]:
    """The start and the function's value there; or another point, if an integration would take long."""
    for point in _trials(start, lower, upper):
        with hushed(), IntegrationLimit.optional(), suppress(EndlessIntegration):
            return point, function(point)
    with IntegrationLimit():
        return start, function(start)


def _trials(start: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Iterator[np.ndarray]:
    yield start.copy()
    generator = np.random.default_rng(0)
    for _ in range(TRIALS):
        shares, signs = generator.random(len(lower)), generator.choice([1, 1, -1], len(lower))
        anywhere = np.clip(signs * 10 ** (DECADES * (2 * shares - 1)), lower, upper)
        yield np.where(np.isfinite(upper - lower), lower + shares * (upper - lower), anywhere)


def singular(problem: FitProblem, result: Result, chosen: np.ndarray) -> np.ndarray:
    """Which of the chosen answers lie where a likelihood is infinite, or as near there as the bounds allow.

    A mixture's is wherever a component shrinks onto a datum, and with a threshold it may be where that meets
    the least datum. Such a point is no estimate: the best of the ordinary maxima is.
    """
    costs, found = np.ravel(result.fun), np.zeros(len(chosen), bool)
    if problem.residuals is None:
        for row in np.flatnonzero(chosen & (costs < np.inf)).tolist():
            x, success = answers_of(result)[row].astype(float), bool(np.ravel(result.success)[row])
            found[row] = costs[row] == -np.inf or _falls_as_a_logarithm(problem, row, x, success)
    return found


def _falls_as_a_logarithm(problem: FitProblem, row: int, x: np.ndarray, has_converged: bool) -> bool:
    """Whether each doubling of some parameter's distance, from zero or from itself, adds the same cost."""
    (lower, upper), arguments = problem.box(row if problem.batch else 0), problem.arguments(row)

    is_feasible = feasibility(feasible_region(problem, x))

    def is_logarithmic(i: int | np.ndarray, pole: float, gap: float | np.ndarray) -> bool:
        points = np.tile(x, (4, 1))
        points[:, i] = pole + np.multiply.outer([0.5, 1, 2, 4], gap)
        allowed = [((lower <= point) & (point <= upper)).all() and is_feasible(point) for point in points]
        if not all(allowed[1:]):
            return False
        # Where it may, the cost must go on falling. At the edge of a uniform distribution it doesn't.
        rises = np.diff([float(problem.cost(point, *arguments)) for point in points[allowed]])
        return bool(rises[0] > LEAST_RISE and (abs(rises / rises[-1] - 1) < LOGARITHMIC_WITHIN).all())

    if (has_vanished := (x != 0) & (abs(x) < VANISHED)).sum() > 1 and is_logarithmic(
        has_vanished, 0, x[has_vanished]
    ):
        return True  # On a datum of 0, a centre may shrink together with its width.
    if has_converged:
        is_least = (x > 0) & ((x == lower) | (x < VANISHED) | bool(problem.constraints))
        return any(is_logarithmic(i, 0, x[i]) for i in np.flatnonzero(is_least).tolist())
    gaps = THRESHOLD_GAP * np.spacing(x)
    probes = ((i, *probe) for i, gap in enumerate(gaps) for probe in ((0, x[i]), (x[i], gap), (x[i], -gap)))
    return any(is_logarithmic(*probe) for probe in probes)
