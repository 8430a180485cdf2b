"""The settings of engine/c/constraints, and what its records say."""

from typing import Any

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.stepper import RecordArray, Records, Settings, Table
from thalweg.problem.constraints import Constraints
from thalweg.problem.variables import Variables
from thalweg.status import SENTENCES, Status

# Empirical. By whether this is a batch, whose records should be small:
MAX_SLOTS = {False: 16, True: 4}  # Candidates under repair at once.
MAX_SLOT_NUMBERS = 2**20  # In all the slots' matrices, unless one slot alone needs more.


def handler_settings(
    constraints: Constraints | None, block: int, batch: bool, exact: bool = False
) -> Settings:
    """`block` is the most candidates that come at once. `exact` says that ASK_JACOBIAN may be asked."""
    if constraints is None:
        return {"active": False, "constraints": 0}
    n, nonlinear = constraints.variables.size, constraints.nonlinear
    movable = int(np.count_nonzero(_spans(constraints.variables)))
    planes = _planes(constraints)
    rows = len(constraints.floors) + planes
    slots = max(1, min(1 if exact else MAX_SLOTS[batch], MAX_SLOT_NUMBERS // (n * (3 * n + 2 * nonlinear))))
    asked = max(slots * n, n + 1) if nonlinear else 0
    return {
        "active": True,
        "constraints": {
            "rows": _rows(constraints, planes) | {"exact": exact},
            "quadratic": {
                "rank": movable,
                "limits": RecordArray("wide", (slots, 3, n + rows)),
                "marks": RecordArray("whole", (slots, n + rows)),
                "vectors": RecordArray("wide", (slots, 10, n)),
                "active": RecordArray("whole", (slots, n)),
                "basis": RecordArray("wide", (slots, movable, n)),
                "triangle": RecordArray("wide", (slots, movable, movable)),
            },
            "repair": {
                "slots": slots,
                "movable": movable,
                "states": RecordArray("RepairSlot", (slots,)),
                "points": RecordArray("real", (slots, 2, n)),
                "readings": RecordArray("wide", (slots, 3, rows)),
                "jacobians": RecordArray("wide", (slots, nonlinear, n)),
            },
            "points": RecordArray("real", (max(block, 2 * n, asked), n)),
            "answers": RecordArray("real", (asked, nonlinear)),
            "closest": RecordArray("real", (n + 1,)),
            "conflict": Table(
                "real", np.zeros(n + 1) if constraints.conflict is None else constraints.conflict
            ),
        },
    }


def _planes(constraints: Constraints) -> int:
    """Room for tangent planes of hidden constraints: one for each variable, and two that are being passed."""
    return int(np.count_nonzero(_spans(constraints.variables))) + 2 if constraints.predicate.any() else 0


def _spans(variables: Variables) -> np.ndarray:
    lower, upper = variables.lower.astype(float), variables.upper.astype(float)
    with np.errstate(all="ignore"):
        spans = np.where(variables.log, np.log(upper) - np.log(lower), upper - lower)
    # Their squares are summed, which must not overflow.
    return np.asarray(np.minimum(spans, float(np.finfo(variables.dtype).max) ** 0.25))


def box_tables(own: Variables, shared: Variables) -> Settings:
    """The tables of Rows that depend on the bounds."""
    # All problems count the same variables as movable, so one that is fixed here alone still has a span.
    spans = np.where(own.lower < own.upper, _spans(own), _spans(shared))
    return {
        "lower": Table("real", own.lower),
        "upper": Table("real", own.upper),
        "spans": Table("wide", spans),
        "small": Table("wide", np.where(own.log, 0, np.minimum(spans, 1))),
    }


def _rows(constraints: Constraints, planes: int) -> Settings:
    variables, kinds = constraints.variables, c_enum("RowKind")
    spans = _spans(variables)
    kind = np.where(constraints.tolerances > 0, kinds["ROW_EQUALITY"], kinds["ROW_INEQUALITY"])
    kind[constraints.predicate] = kinds["ROW_PREDICATE"]

    def with_planes(c_type: str, values: np.ndarray, plane: float) -> Table:
        return Table(c_type, np.append(values, [plane] * planes))

    return {
        "size": variables.size,
        "linear": constraints.linear,
        "nonlinear": constraints.nonlinear,
        "planes": planes,
        "integers": (variables.integer & (spans > 0)).any(),
        "rounding": constraints.rounding,
        **box_tables(variables, variables),
        "log": Table("whole", variables.log),
        "integer": Table("whole", variables.integer),
        "matrix": Table("wide", constraints.matrix),
        "kinds": with_planes("whole", kind, kinds["ROW_INEQUALITY"]),
        "row_lower": with_planes("wide", constraints.floors, -np.inf),
        "row_upper": with_planes("wide", constraints.ceilings, 0),
        "tolerances": with_planes("wide", constraints.tolerances, 0),
    }


def sqp_settings(constraints: Constraints, gradient: bool) -> Settings:
    """An SqpSettings."""
    n, planes = constraints.variables.size, _planes(constraints)
    rows, curved_rows = len(constraints.floors) + planes, constraints.nonlinear + planes
    return {
        "exact": gradient,
        "max_iterations": 400 + 20 * n,
        "least_scaling": 1.0,
        "state": RecordArray("SqpState", (1,)),
        "x": RecordArray("real", (3, n)),
        "points": RecordArray("real", (2 * n, n)),
        "costs": RecordArray("real", (2 * n,)),
        "violations": RecordArray("real", (2 * n,)),
        "vectors": RecordArray("wide", (7, n)),
        "readings": RecordArray("wide", (3, rows)),
        "jacobian": RecordArray("wide", (curved_rows, n)),
        "hessian": RecordArray("wide", (n, n)),
        "factor": RecordArray("wide", (n, n)),
        "brackets": RecordArray("wide", (n + 1, 2)),
    }


def report_violation(records: Records, fields: dict[str, Any]) -> None:
    """Add "violation". Where no point has been feasible, make x the least violating."""
    closest = records.array("handler.constraints.closest")
    if np.count_nonzero(fields["nfev"]) == records.count:
        fields["violation"] = np.zeros(records.count, closest.dtype)
        return
    unevaluated = fields["nfev"] == 0
    known = unevaluated & (closest[:, -1] > 0)
    fields["x"][known] = closest[known, :-1]
    fields["violation"] = np.where(known, closest[:, -1], np.where(unevaluated, np.nan, 0))


def explain_violation(fields: dict[str, Any]) -> None:
    """Make the message of a single problem say so, if it was stopped before any point was feasible."""
    status = fields["status"]
    if fields["violation"] > 0 and status != Status.INFEASIBLE:
        fields["message"] = f"{SENTENCES[status]} {SENTENCES[Status.INFEASIBLE]}"
