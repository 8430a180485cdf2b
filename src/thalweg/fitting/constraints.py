"""The constraints of a fit, as functions of the flat parameters."""

from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from thalweg.evaluators.cost import Cost
from thalweg.evaluators.region import FeasibleRegion
from thalweg.fitting.problem import FitProblem
from thalweg.methods.feasible_sqp import constrain
from thalweg.problem.constraint_forms import check_arguments


def flat_constraints(constraints: Any, problem: FitProblem) -> tuple[object, ...]:
    """The user's functions may index the parameters by position or by name. The solver checks the rest."""
    if constraints is None:
        return ()
    is_single = isinstance(constraints, Mapping | str) or not isinstance(constraints, Iterable)
    point = problem.filled_starts()[0]
    return tuple(_flat(each, problem.names, point) for each in ([constraints] if is_single else constraints))


def _flat(constraint: Any, names: tuple[str, ...], point: np.ndarray) -> object:
    check_arguments("A constraint", constraint)
    if isinstance(constraint, Mapping) and callable(constraint.get("fun")):
        fun = _of_array(constraint["fun"], constraint.get("args", ()), names, point)
        return {**constraint, "fun": fun}
    if callable(getattr(constraint, "fun", None)):
        fun = _of_array(constraint.fun, (), names, point)
        return SimpleNamespace(fun=fun, lb=constraint.lb, ub=constraint.ub)
    return _of_array(constraint, (), names, point) if callable(constraint) else constraint


def _of_array(
    function: Callable[..., Any], args: tuple[object, ...], names: tuple[str, ...], point: np.ndarray
) -> Callable[..., Any]:
    try:
        with np.errstate(all="ignore"):
            function(point.copy(), *args)
    except (IndexError, TypeError, AttributeError):
        return by_name(function, names)
    except (ArithmeticError, ValueError):  # It took the array, and this point is not one that it can answer.
        pass
    return function


def by_name(function: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any]:
    def of_array(p: np.ndarray, *data: object) -> Any:
        return function(dict(zip(names, p, strict=True)), *data)

    return of_array


def feasible_region(problem: FitProblem, x: np.ndarray) -> FeasibleRegion:
    """`x` is an answer."""
    cost, ends = Cost(problem.cost, x), (problem.lower.min(axis=0), problem.upper.max(axis=0))
    return FeasibleRegion(cost, ends, constrain(cost, problem.constraints, ends))


def feasibility(region: FeasibleRegion) -> Callable[[np.ndarray], bool]:
    """The test of whether a point within the bounds meets the constraints."""

    def is_feasible(point: np.ndarray) -> bool:
        try:
            return region.is_feasible(point)
        except (ArithmeticError, ValueError):
            return False

    return is_feasible
