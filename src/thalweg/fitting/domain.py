"""A search goes to points that the user never chose, where their function may have no value."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from thalweg.evaluators.integration_limit import MAX_PYTHON_STEPS, EndlessIntegration, IntegrationLimit
from thalweg.fitting.problem import FitProblem, VectorFunction

# As from math.log(-1), a singular matrix, an interpolation, a lag beyond the data, or `assert rate > 0`.
NO_VALUE = (ArithmeticError, ValueError, IndexError, AssertionError)
TRIALS = 50
DECADES = 9  # On each side of 1, for the size of a trial's parameter.


def forgiving(problem: FitProblem) -> FitProblem:
    """The problem, with NaN where its function raises one of those."""
    cost, residuals, caught = problem.cost, problem.residuals, NO_VALUE + problem.catch

    def cost_or_nan(p: np.ndarray, *data: object) -> float:
        try:
            return cost(p, *data)
        except caught:
            return math.nan

    if residuals is None:
        return replace(problem, cost=cost_or_nan)

    # Only compiled code runs the cost, and it asks these.
    pilot = problem.pilot and _or_nan(problem.pilot, caught)
    return replace(problem, residuals=_or_nan(residuals, caught), pilot=pilot)


def _or_nan(residuals: VectorFunction, caught: tuple[type[Exception], ...]) -> VectorFunction:
    def residuals_or_nan(p: np.ndarray, *data: object) -> np.ndarray:
        try:
            return residuals(p, *data)
        except caught:
            return np.array([math.nan])
        except RuntimeError as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith("scipy."):
                raise
            return np.array([math.nan])  # That is how SciPy's solvers say that they didn't converge.

    return residuals_or_nan


def check_callable(problem: FitProblem) -> None:
    """Raise the function's own error if it comes at every point that is tried, as that is a fault in it."""
    errors, row = [], int(np.argmax((problem.lower < problem.upper).any(axis=1)))
    for point in _trials(problem.filled_starts()[row % len(problem.starts)], *problem.box(row)):
        try:
            with IntegrationLimit.optional(), suppress(EndlessIntegration):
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
        with IntegrationLimit.optional(), suppress(EndlessIntegration):
            return point, function(point)
    with IntegrationLimit(MAX_PYTHON_STEPS):
        return start, function(start)


def _trials(start: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Iterator[np.ndarray]:
    yield start.copy()
    generator = np.random.default_rng(0)
    for _ in range(TRIALS):
        shares, signs = generator.random(len(lower)), generator.choice([1, 1, -1], len(lower))
        anywhere = np.clip(signs * 10 ** (DECADES * (2 * shares - 1)), lower, upper)
        yield np.where(np.isfinite(upper - lower), lower + shares * (upper - lower), anywhere)
