"""Calls of the user's functions at points that no stepper proposed, which must keep the same promises."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from thalweg.compiler.agreement import Surroundings
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, Block
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.python import PythonEvaluator
from thalweg.problem.constraints import Constraints
from thalweg.problem.implicit_equalities import with_implicit_equalities
from thalweg.problem.variables import Variables


class FeasibleRegion:
    """The points that a cost may see. Making one is cheap, as few solves use it."""

    def __init__(
        self,
        cost: Cost,
        bounds: Variables | tuple[np.ndarray, np.ndarray] | None,
        constraints: Constraints | None,
    ) -> None:
        self.cost, self.bounds, self.constraints = cost, bounds, constraints

    @cached_property
    def variables(self) -> Variables:
        if isinstance(self.bounds, Variables):
            return self.bounds
        return Variables.within(self.bounds, self.cost.example.size, self.cost.example.dtype)

    @cached_property
    def typical(self) -> np.ndarray:
        """For each variable, a size to go by where it is near zero; NaN for one that can't move a little."""
        variables = self.variables
        with np.errstate(all="ignore"):
            sizes = np.where(variables.log, 0, np.minimum(variables.upper - variables.lower, 1))
        return np.where(variables.integer | (variables.lower == variables.upper), math.nan, sizes)

    def flat(self, x: dict[str, object]) -> np.ndarray:
        """The inverse of `Cost.argument`, for named variables."""
        return replace(self.variables, names=tuple(x)).table(x)[0].astype(self.cost.example.dtype)

    def of_problem(self, problem: int) -> "FeasibleRegion":
        """Narrowed to this problem's own bounds, if the cost has them."""
        if self.cost.bounds is None:
            return self
        shared, (lower, upper) = self.variables, self.cost.bounds_of(problem)
        lower, upper = np.maximum(lower, shared.lower), np.minimum(upper, shared.upper)
        return FeasibleRegion(
            self.cost, Variables(lower, upper, shared.integer, shared.log), self.constraints
        )

    def values(self, kind: int, problem: int, point: np.ndarray) -> np.ndarray:
        """Python's cost at a flat point, as an array of one; or the values of its constraints."""
        values = np.empty((1, self.cost.constraint_count) if kind == ASK_CONSTRAINTS else 1)
        evaluator = self.cost.evaluator or PythonEvaluator(self.cost)
        # The user asked for none of these calls, so NumPy's warnings about them would only puzzle.
        quiet = {error: "ignore" for error, mode in np.geterr().items() if mode == "warn"}
        with np.errstate(**quiet):  # type: ignore[arg-type]
            evaluator.evaluate(Block(kind, problem, point[None], values, None), math.inf)
        return values.ravel()

    def is_feasible(self, point: np.ndarray) -> bool:
        """Whether a point within the bounds meets the constraints."""
        if self.constraints is None:
            return True
        values = self.values(ASK_CONSTRAINTS, 0, point) if self.cost.constraint_count else np.zeros(0)
        if self.constraints.admits(point, values):
            return True
        # An equality may still hold to the rounding of its terms.
        may_hold = self.constraints.admits(point, values, np.full(len(values), math.inf))
        return may_hold and self.constraints.admits(point, values, self._terms(point, values))

    def _terms(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The size of each function's terms, by its slopes; doubled, as the engine's slopes may be old."""
        variables, share = self.variables, np.finfo(point.dtype).eps ** 0.5
        sizes, terms = np.fmax(abs(point), self.typical), np.zeros(len(values))
        for j in np.flatnonzero(variables.lower < variables.upper):
            step, moved = 1 if variables.integer[j] else share * sizes[j], point.copy()
            moved[j] += step if point[j] + step <= variables.upper[j] else -step
            with np.errstate(all="ignore"):
                terms += abs(self.probe(ASK_CONSTRAINTS, 0, moved) - values) / step * sizes[j]
        return np.where(np.isfinite(terms), 2 * terms, 0)

    def with_implicit_equalities(self, near: np.ndarray | None = None) -> Constraints | None:
        """The constraints anew, if some inequalities leave no room. They are tried `near`, or near 0."""
        if self.constraints is None:
            return None
        near = np.clip(0, self.variables.lower, self.variables.upper) if near is None else near
        return with_implicit_equalities(self.constraints, partial(self.probe, ASK_CONSTRAINTS, 0), near)

    def equalities(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """One function for the rows that are held to one value, if there are any."""
        if (rows := self.constraints) is None or not (is_equality := rows.tolerances > 0).any():
            return None
        is_linear = not is_equality[rows.linear :].any()

        def values(point: np.ndarray) -> np.ndarray:
            curved = np.zeros(rows.nonlinear) if is_linear else self.values(ASK_CONSTRAINTS, 0, point)
            return np.append(rows.matrix @ point, curved)[is_equality]

        return values

    def probe(self, kind: int, problem: int, point: np.ndarray) -> np.ndarray:
        """Like `values`, but NaN where the point is not allowed or Python raises."""
        try:
            is_inside = ((point >= self.variables.lower) & (point <= self.variables.upper)).all()
            if is_inside and (kind == ASK_CONSTRAINTS or self.is_feasible(point)):
                return self.values(kind, problem, point)
        except Exception:  # The solve never came here, so this is no reason to end it.
            pass
        return np.full(self.cost.constraint_count if kind == ASK_CONSTRAINTS else 1, math.nan)

    def surroundings(self, kind: int, problem: int) -> Surroundings:
        variables = self.variables
        return Surroundings(
            partial(self.probe, kind, problem), variables.lower, variables.upper, self.typical
        )

    def cost_at(self, problem: int, point: np.ndarray) -> float:
        return float(self.probe(ASK_COST, problem, point)[0])
