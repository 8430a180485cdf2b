"""The Python half of minimize with constraints (engine/c/steppers/constrained_minimize.h)."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from thalweg.engine.newton import newton_settings
from thalweg.engine.stepper import Alias, RecordArray, Records, Settings
from thalweg.evaluators.cost import Cost
from thalweg.methods.constraints import explain_violation, handler_settings, report_violation, sqp_settings
from thalweg.methods.descent import MESSAGES, Descent
from thalweg.problem.bounds import Box
from thalweg.problem.constraint_forms import Function, named_constraints, read_local_constraints
from thalweg.problem.constraints import Constraints
from thalweg.problem.variables import Variables
from thalweg.results.result import name_undetermined
from thalweg.status import Status

SHARED_LAYOUT_SIZE = 100
# Of other starts, where the first leads to nothing feasible. Empirical.
DRAWS = {"linear": 4, "nonlinear": 64, "predicate": 2000}
_ROWS = "handler.constraints.rows."


@lru_cache(32)
def _shared_variables(
    ends: bytes | None, size: int, dtype: np.dtype, names: tuple[str, ...] | None
) -> Variables:
    """Making them is a sixth of a small compiled solve."""
    pair = None if ends is None else np.frombuffer(ends, dtype).reshape(2, size)
    return Variables.within(None if pair is None else (pair[0], pair[1]), size, dtype, names)


def constrain(
    cost: Cost, constraints: object, ends: Box | None, adapt: Callable[[Function], Function] | None = None
) -> Constraints | None:
    """Check the user's constraints, if there are any, and give the cost their functions."""
    if not (named := named_constraints(constraints)):
        return None
    form = cost.example.size, cost.example.dtype, cost.names
    if cost.example.size <= SHARED_LAYOUT_SIZE and (ends is None or ends[0].ndim == 1):
        variables = _shared_variables(ends and ends[0].tobytes() + ends[1].tobytes(), *form)
    else:
        variables = Variables.within(ends, *form)
    rows, functions = read_local_constraints(named, variables, cost.example, adapt)
    cost.constraints, cost.constraint_jacobian = functions
    cost.constraint_count = rows.nonlinear if rows else 0
    return rows


@dataclass(eq=False, repr=False, kw_only=True)
class FeasibleSqp(Descent):
    constraints: Constraints

    name = "constrained_minimize"
    wants_jacobian = has_own_tables = True

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"constraints": self.constraints.identity()}

    def layout_key(self) -> Hashable:
        """`start` writes the tables, so the numbers in them needn't match."""
        rows, variables = self.constraints, self.constraints.variables
        if variables.size > SHARED_LAYOUT_SIZE:
            return None
        kinds = rows.linear, rows.predicate.tobytes(), rows.tolerances.astype(bool).tobytes()
        return self.name, variables.dtype, (variables.lower < variables.upper).tobytes(), kinds, self.has_jac

    def settings(self, gradient: bool, batch: bool) -> Settings:
        rows, n = self.constraints, self.size
        handler = handler_settings(rows, 2 * n, batch or gradient, exact=self.has_jacobian)
        sqp = sqp_settings(rows, gradient)
        count = sqp["readings"].shape[1]
        # The gradient along curved constraints is only as good as their Jacobian.
        is_exact = gradient and (self.has_jacobian or not rows.nonlinear)
        newton = newton_settings(n, gradient=is_exact, batch=False, whole=True)
        kind = "predicate" if rows.predicate.any() else "nonlinear" if rows.nonlinear else "linear"
        return {
            "draws": DRAWS[kind],
            "given_gradient": self.has_jac,
            "state": RecordArray("FeasibleState", (1,)),
            "points": RecordArray("real", (5, n)),
            "multipliers": RecordArray("real", (count,)),
            "handler": handler,
            "sqp": sqp | {"least_scaling": 0.2, "max_iterations": 60 + 10 * n},  # Empirical.
            "reduced": {
                "state": RecordArray("ReducedState", (1,)),
                "places": RecordArray("whole", (2, n)),
                "box": RecordArray("real", (4, n)),
                "vectors": RecordArray("wide", (4, n)),
                "readings": RecordArray("wide", (3, count)),
                "inverse": Alias("sqp.hessian"),
                "spare": Alias("sqp.factor"),
            },
            "newton": newton
            | {"block": min(newton["block"], 2 * n), "points": RecordArray("real", (2 * n, n))},
        }

    def start(self, records: Records) -> None:
        rows, variables = self.constraints, self.constraints.variables.of(records.ledger["problem"])
        self.place_starts(records, records.array("points")[:, 0])
        tables = {
            "lower": variables.lower,
            "upper": variables.upper,
            "matrix": rows.matrix,
            "row_lower": rows.floors,
            "row_upper": rows.ceilings,
            "tolerances": rows.tolerances,
        }
        for name, values in tables.items():  # The rows of tangent planes follow the user's.
            records.table(_ROWS + name)[..., : values.shape[-1]] = values

    def adopt(self, records: Records, index: int, points: np.ndarray) -> None:
        if len(points):
            records.array("points")[index, 0] = points[0]

    def report(self, records: Records, fields: dict[str, Any]) -> None:
        rows, points, state = self.constraints, records.array("points"), partial(records.field, "state")
        status, fun = fields["status"][:, None], fields["fun"][:, None]
        # Steps across an equality may be lower than the answer, by what its tolerance allows.
        is_as_good = (state("verdict") == status) | (state("cost") <= fun)
        is_measured = np.logical_and(state("is_measured"), is_as_good)
        is_complete = np.logical_and(state("is_complete"), is_measured)
        np.copyto(fields["x"], points[:, 1], where=is_measured)
        np.copyto(fun, state("cost"), where=is_measured)
        fields["multipliers"] = rows.with_signs_of_inequalities(
            records.array("multipliers")[:, : len(rows.order)]
        ).take(rows.order, axis=1)
        fields["jac"] = points[:, 2].copy()
        if np.count_nonzero(is_complete) < records.count or np.count_nonzero(rows.predicate):
            is_known = np.where(rows.tolerances > 0, is_complete, is_measured) & ~rows.predicate
            fields["multipliers"][~is_known[:, rows.order]] = fields["jac"][~is_complete[:, 0]] = math.nan
        fields["undetermined"] = records.array("newton.undetermined").astype(bool)
        if np.count_nonzero(fields["undetermined"]):
            fields["undetermined"] &= status == Status.CONVERGED
        report_violation(records, fields)
        self.report_bounds(records, fields)

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        super().finish(records, fields)
        if message := MESSAGES.get(fields["status"]):
            fields["message"] = message
        explain_violation(fields)
        name_undetermined(fields, self.names)
