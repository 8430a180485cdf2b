"""The constraints of a fit, as functions of the flat parameters."""

from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from thalweg.evaluators.cost import Cost
from thalweg.evaluators.region import FeasibleRegion
from thalweg.fitting.problem import FitProblem, VectorFunction
from thalweg.methods.feasible_sqp import constrain


def flat_constraints(constraints: Any, problem: FitProblem) -> tuple[object, ...]:
    """The user's functions may index the parameters by position or by name. The solver checks the rest."""
    if constraints is None:
        return ()
    is_single = isinstance(constraints, Mapping | str) or not isinstance(constraints, Iterable)
    point = problem.filled_starts()[0]
    return tuple(_flat(each, problem.names, point) for each in ([constraints] if is_single else constraints))


def _flat(constraint: Any, names: tuple[str, ...], point: np.ndarray) -> object:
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


def feasibility(problem: FitProblem, x: np.ndarray) -> Callable[[np.ndarray], bool] | None:
    """The test of whether a point within the bounds meets the constraints, if any. `x` is an answer."""
    if not problem.constraints:
        return None
    cost, ends = Cost(problem.cost, x), (problem.lower.min(axis=0), problem.upper.max(axis=0))
    region = FeasibleRegion(cost, ends, constrain(cost, problem.constraints, ends))

    def is_feasible(point: np.ndarray) -> bool:
        try:
            return region.is_feasible(point)
        except (ArithmeticError, ValueError):
            return False

    return is_feasible


def equalities(constraints: tuple[Any, ...], point: np.ndarray) -> VectorFunction | None:
    """One function for the rows that are held to one value, if there are any."""
    parts = []
    for constraint in constraints:
        if isinstance(constraint, Mapping):
            is_equal = str(constraint["type"]).lower() == "eq"
        else:
            is_equal = hasattr(constraint, "lb") and np.equal(constraint.lb, constraint.ub)
        if np.any(is_equal):
            parts.append((constraint, np.broadcast_to(np.ravel(is_equal), _values(constraint, point).shape)))
    return (lambda p: np.concatenate([_values(each, p)[rows] for each, rows in parts])) if parts else None


def _values(constraint: Any, p: np.ndarray) -> np.ndarray:
    if isinstance(constraint, Mapping):
        values = constraint["fun"](p.copy(), *constraint.get("args", ()))
    elif hasattr(constraint, "fun"):
        values = constraint.fun(p.copy())
    else:
        values = constraint.A @ p if hasattr(constraint, "A") else p
    return np.hstack(values) if isinstance(values, list | tuple) else np.ravel(values)
