"""The Python half of the stepper behind minimize (engine/c/steppers/minimize.h)."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.lbfgs import lbfgs_settings
from thalweg.engine.newton import newton_settings, repeats_settings
from thalweg.engine.stepper import Alias, Records, Settings, Table
from thalweg.machine import usable_cores
from thalweg.methods.descent import MESSAGES, Descent, digest
from thalweg.results.inverse_hessian import InverseHessian, MeasuredInverseHessian
from thalweg.results.result import name_undetermined
from thalweg.status import Status

MAX_HISTORY = 1000
MAX_DENSE_SIZE = 20_000  # The matrix then takes 3.2 GB.
SHARED_LAYOUT_SIZE = 1000  # Beyond this, laying out a record is nothing beside the solve.
COPIED_NUMBERS = 2**16  # A longer history is shared with the finished record, which saves doubling it.


def check_dense_size(size: int) -> None:
    if size > MAX_DENSE_SIZE:
        raise ValueError(
            f"BFGS keeps a dense matrix, and takes at most {MAX_DENSE_SIZE:,} variables, not {size:,}. "
            "Use L-BFGS."
        )


@dataclass(eq=False, repr=False)
class QuasiNewton(Descent):
    history: int = 10
    dense: bool = False
    threads: int | None = None  # The most that may share the work on long vectors.
    initial: np.ndarray | None = None
    overrides: Settings = field(default_factory=dict)  # Of the LbfgsSettings.
    answers_with_iterate: bool = False  # Even where a trial was lower, as other libraries do.
    tests_answer: bool = True  # Whether the curvature is measured where L-BFGS stops.

    name = "minimize"

    def identity(self) -> dict[str, Any]:
        estimate = None if self.initial is None else digest(self.initial)
        options = {"history": self.history, "dense": self.dense, "gtol": self.overrides.get("gtol")}
        return super().identity() | options | {"the digest of inverse_hessian": estimate}

    def settings(self, gradient: bool, batch: bool) -> Settings:
        size = self.size
        lbfgs = lbfgs_settings(
            size,
            gradient=gradient,
            batch=batch,
            bounded=self.box is not None,
            history=self.history,
            dense=self.dense,
            initial=self.initial,
            threads=1 if batch else self.threads or usable_cores(),
        )
        lower, upper = (0, 0) if self.box is None else (Table("real", ends) for ends in self.box)
        # The caller's own test of convergence is the last word.
        moves = self.overrides.keys().isdisjoint(("gtol", "ftol", "direction_tolerance"))
        enabled = self.tests_answer and (moves or not batch)
        newton = newton_settings(size, gradient=gradient, batch=batch, enabled=enabled, moves=moves)
        is_last_test = not (newton["moves"] and newton["span"] == size)
        return {
            "lower": lower,
            "upper": upper,
            "given_gradient": self.has_jac,
            "lbfgs": lbfgs | {"seeks_negative_curvature": is_last_test} | self.overrides,
            "newton": newton,
            "repeats": repeats_settings(Alias("lbfgs.s"), Alias("lbfgs.y"), lbfgs["capacity"]),
        }

    def layout_key(self) -> Hashable:
        size = self.size
        if (
            size > SHARED_LAYOUT_SIZE
            or self.initial is not None
            or Table in map(type, self.overrides.values())
        ):
            return None
        box = self.box and tuple(ends.tobytes() for ends in self.box)
        return (
            self.name,
            size,
            box,
            self.history,
            self.dense,
            self.has_jac,
            self.tests_answer,
            *self.overrides.items(),
        )

    def start(self, records: Records) -> None:
        self.place_starts(records, records.array("lbfgs.x"))
        if own := self.own_bounds(records):
            records.table("lower")[:], records.table("upper")[:] = own

    def adopt(self, records: Records, index: int, points: np.ndarray) -> None:
        if len(points):
            records.array("lbfgs.x")[index] = points[0]

    def report(self, records: Records, fields: dict[str, Any]) -> None:
        state, x = records.state["lbfgs"], records.array("lbfgs.x")
        # The gradient belongs to the iterate, so that is the answer wherever it is as good as any.
        is_answer = (fields["status"] == Status.CONVERGED) | (state["cost"] <= fields["fun"])
        is_answer |= self.answers_with_iterate & (fields["status"] != Status.UNBOUNDED)
        is_answer &= state["has_gradient"] != 0
        fields["jac"] = records.array("lbfgs.g").copy()
        if is_answer.all():
            fields["x"][:], fields["fun"][:] = x, state["cost"]
        else:
            fields["x"][is_answer], fields["fun"][is_answer] = x[is_answer], state["cost"][is_answer]
            fields["jac"][~(is_answer | self._best_is_a_sample(records))] = math.nan
        if (raced := records.state["repeats"]["is_done"] != 0).any():
            fields["x"][raced] = records.array("lbfgs.s")[raced, 0]
            fields["fun"][raced], fields["jac"][raced] = records.state["repeats"]["mean"][raced], math.nan
        marks = records.array("newton.undetermined")
        fields["undetermined"] = np.zeros(x.shape, bool)
        if marks.any():
            fields["undetermined"] = (marks != 0) & (fields["status"] == Status.CONVERGED)[:, None]
        self.report_bounds(records, fields)

    def _best_is_a_sample(self, records: Records) -> np.ndarray:
        """Whether the best point is within the steps of the finite differences at the iterate."""
        if records.stepper.fields["lbfgs"]["gradient"]:
            return np.zeros(records.count, bool)
        with np.errstate(all="ignore"):
            distance = np.abs(records.array("rules.best") - records.array("lbfgs.x"))
            is_near = (distance <= 2.5 * records.array("lbfgs.differences.steps")).all(axis=1)
        return np.asarray(is_near & (records.state["lbfgs"]["has_gradient"] != 0))

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        super().finish(records, fields)
        status = fields["status"]
        if status != Status.RUNNING:
            fields["hess_inv"] = self._measurement(records, fields) or self._estimate(records)
        if message := self._message(records, status):
            fields["message"] = message
        name_undetermined(fields, self.names)

    def _message(self, records: Records, status: Status) -> str | None:
        settings = records.stepper.fields["lbfgs"]
        if status == Status.STALLED and settings["gtol_alone"]:
            return (
                f"No step lowers the cost, yet the gradient exceeds gtol={settings['gtol']:g}. Rounding may "
                "put that out of reach; without gtol, Thalweg stops at the precision that the cost allows."
            )
        if status == Status.STALLED and settings["gradient"]:
            return f"{MESSAGES[status]} If you gave jac, check it."
        return MESSAGES.get(status)

    def _measurement(self, records: Records, fields: dict[str, Any]) -> InverseHessian | None:
        """From the basis that c/local/newton leaves, if that has every direction."""
        state, size = records.state["newton"][0], self.size
        is_whole = records.stepper.fields["newton"]["span"] == size
        if fields["status"] != Status.CONVERGED or not is_whole or state["rough"]:
            return None
        count = int(state["count"])
        variables, shapes, basis, rows = (
            records.array(f"newton.{name}")[0] for name in ("variables", "shapes", "basis", "rows")
        )
        return MeasuredInverseHessian(
            variables[:count].copy(),
            basis[:count, :count].copy(),
            rows[c_enum("NewtonRow")["NEWTON_CURVATURES"], :count].copy(),
            shapes[:count] == c_enum("NewtonShape")["NEWTON_ON_BOUND"],
            fields["undetermined"],
        )

    def _estimate(self, records: Records) -> InverseHessian:
        """The model of L-BFGS (c/local/lbfgs/memory.h). Variables on a bound are tied to no others."""
        state, size = records.state["lbfgs"][0], self.size
        if state["has_matrix"]:
            return InverseHessian(records.array("lbfgs.matrix")[0].astype(float), [], [], size)
        s, y, weights = (records.array(f"lbfgs.{name}")[0] for name in ("s", "y", "weights"))
        newest = int(state["newest"])
        slots = list(range(newest - int(state["pairs"]) + 1, newest + 1))
        if state["active_set"]:
            with np.errstate(all="ignore"):
                s, y = s * (weights > 0), y * (weights > 0)
                slots = [slot for slot in slots if s[slot] @ y[slot] > 0]
        base = np.array(1.0) if self.initial is None else self.initial
        if slots and state["metric"] == c_enum("LbfgsMetric")["LBFGS_SCALED"]:
            base = np.where(weights > 0, weights, weights.max() or 1)
        if s.size <= COPIED_NUMBERS:
            return InverseHessian(base, s.take(slots, 0), y.take(slots, 0), size, fits_base=True)
        return InverseHessian(base, [s[k] for k in slots], [y[k] for k in slots], size, fits_base=True)
