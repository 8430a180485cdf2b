"""Constraints as rows: floor <= value(x) <= ceiling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.problem.variables import Variables

EQUALITY_TOLERANCE = 1e-9  # Of an equality's scale.
_EQUALITY_SHARES = {char: max(EQUALITY_TOLERANCE, 4 * float(np.finfo(char).eps)) for char in "fd"}


def equality_tolerance(limit: float, typical: float, dtype: np.dtype) -> float:
    """Values elsewhere say little of those near the solution, so a `typical` one only lowers it."""
    return _EQUALITY_SHARES[dtype.char] * (abs(limit) or min(typical, 1) or 1)


@dataclass(eq=False, repr=False)
class Constraints:
    """The linear rows, and then one for each value of the user's functions. It holds no user code."""

    variables: Variables
    matrix: np.ndarray  # [linear, size]
    floors: np.ndarray
    ceilings: np.ndarray
    predicate: np.ndarray  # Whether a row is a bool, which must be 1.
    tolerances: np.ndarray  # How far an equality may be missed; 0 for other rows.
    order: np.ndarray  # The place here of each row as the user gave them.
    conflict: np.ndarray | None = None  # As find_conflict returns it.
    # Where inequalities have become equalities: the rows as they were, and weights that make them cancel.
    given: "Constraints | None" = None
    dependence: np.ndarray | None = None

    @property
    def linear(self) -> int:
        return len(self.matrix)

    @property
    def nonlinear(self) -> int:
        return len(self.floors) - self.linear

    @property
    def rounding(self) -> float:
        """How far rounding may move a sum over the variables, relative to the size of its terms."""
        return float(np.finfo(self.variables.dtype).eps) * (2 + self.variables.size**0.5)

    def admits(self, point: np.ndarray, values: np.ndarray, terms: np.ndarray | None = None) -> bool:
        """Whether a flat point is feasible, given the functions' values there and any `terms` of theirs."""
        rows, slack = values, self.tolerances
        if self.linear or terms is not None:
            with np.errstate(all="ignore"):
                rows = np.concatenate([self.matrix @ point, values])
                sizes = np.append(
                    abs(self.matrix) @ abs(point), np.zeros(len(values)) if terms is None else terms
                )
            slack = np.where(slack > 0, np.fmax(slack, self.rounding * sizes), 0)
        holds = (rows >= self.floors - slack) & (rows <= self.ceilings + slack)
        return bool(np.count_nonzero(holds) == len(rows))

    def with_signs_of_inequalities(self, multipliers: np.ndarray) -> np.ndarray:
        """Of the multipliers [problems, rows] that serve dependent rows, ones that suit those as given."""
        if self.given is None or self.dependence is None:
            return multipliers
        implicit = (self.floors == self.ceilings) & (self.given.floors < self.given.ceilings)
        shift = np.max(-multipliers[:, implicit] / self.dependence[implicit], axis=1, keepdims=True)
        return multipliers + np.where(self.dependence == 0, 0, shift * self.dependence)

    def identity(self) -> dict[str, Any]:
        """As JSON can hold it, with None for no limit."""
        given = self.given or self
        limits = np.stack([given.floors, given.ceilings], axis=1)
        return {
            "matrix": self.matrix.tolist(),
            "limits": np.where(np.isfinite(limits), limits.astype(object), np.array(None)).tolist(),
            "predicate": self.predicate.tolist(),
        }
