"""Constraints as rows: floor <= value(x) <= ceiling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.problem.variables import Variables


@dataclass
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

    def admits(self, point: np.ndarray, values: np.ndarray) -> bool:
        """Whether a flat point is feasible, given the functions' values there."""
        rows, slack = values, self.tolerances
        if self.linear:
            with np.errstate(all="ignore"):
                rows = np.concatenate([self.matrix @ point, values])
                rounding = self.rounding * (abs(self.matrix) @ abs(point))
            linear = (slack := slack.copy())[: self.linear]
            np.maximum(linear, rounding, out=linear, where=linear > 0)
        holds = (rows >= self.floors - slack) & (rows <= self.ceilings + slack)
        return bool(np.count_nonzero(holds) == len(rows))

    def identity(self) -> dict[str, Any]:
        """As JSON can hold it, with None for no limit."""
        limits = np.stack([self.floors, self.ceilings], axis=1)
        return {
            "matrix": self.matrix.tolist(),
            "limits": np.where(np.isfinite(limits), limits.astype(object), np.array(None)).tolist(),
            "predicate": self.predicate.tolist(),
        }
