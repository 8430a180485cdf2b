"""What is known so far of a solve's problems: their result fields, and the records needed to go on."""

import math
from typing import Any

import numpy as np

from thalweg.costs.plan import Plan
from thalweg.engine.status import SENTENCES, SUCCESSES, Status
from thalweg.engine.stepper import Records, Stepper
from thalweg.objectives.cost import Cost
from thalweg.solvers.result import History, Result
from thalweg.solvers.solver import Solver

# A problem that ended in one of these ways goes on when a run is resumed.
RESUMABLE = (
    Status.RUNNING,
    Status.OUT_OF_EVALUATIONS,
    Status.OUT_OF_TIME,
    Status.STOPPED,
    Status.INTERRUPTED,
)
_MESSAGES = np.array([SENTENCES[status] for status in Status], object)


def report(solver: Solver, records: Records) -> dict[str, Any]:
    """The result fields of these records, each with a leading axis over them."""
    ledger = records.ledger
    fields = {
        "x": records.array("rules.best").copy(),
        "fun": ledger["best_cost"].astype(records.stepper.dtype),
        "status": ledger["status"].copy(),
        "nfev": ledger["evaluations"].copy(),
        "nit": ledger["iterations"].copy(),
    }
    if not fields["nfev"].all():
        fields["x"][fields["nfev"] == 0] = fields["fun"][fields["nfev"] == 0] = math.nan
    solver.report(records, fields)
    return fields


def halt(records: Records, status: Status) -> None:
    """Stop those records that are still running."""
    statuses = records.ledger["status"]
    statuses[statuses == Status.RUNNING] = status


def lone_result(solver: Solver, cost: Cost, plan: Plan, records: Records) -> Result:
    fields = {}
    for name, values in report(solver, records).items():
        fields[name] = values[0] if values.ndim > 1 else values.item()
    fields["status"] = Status(fields["status"])
    solver.finish(records, fields)
    status = fields["status"] = Status(fields["status"])
    fields.setdefault("message", SENTENCES[status])
    _shape_points(fields, cost, ())

    count = records.ledger["history_count"].item()
    counts = records.array("rules.history_counts")[0, :count].T.copy()
    costs = records.array("rules.history_costs")[0, :count].T.copy()
    history = History(counts[0], costs[0], counts[1], costs[1])
    return Result(
        **fields,
        success=status in SUCCESSES,
        seed=solver.seed,
        compiled=plan.compiled,
        plan=plan,
        history=history,
    )


def _shape_points(fields: dict[str, Any], cost: Cost, leading: tuple[int, ...]) -> None:
    if cost.names is not None:
        fields["x"] = dict(zip(cost.names, fields["x"].T, strict=True))
        return
    for name in ("x", "jac"):
        if fields.get(name) is not None:
            fields[name] = fields[name].reshape(leading + cost.example.shape)


class Tally:
    """The problems `first` to `first + count` of a batch, or a lone one. Rows are counted from `first`."""

    def __init__(self, count: int, first: int = 0, keeps_records: bool = False) -> None:
        self.count, self.first, self.keeps_records = count, first, keeps_records
        self.fields: dict[str, np.ndarray] = {}
        self.settled = np.zeros(count, bool)  # Ended for good, with its record gone.
        self.kept: dict[int, np.ndarray] = {}  # By row, the bytes of the records that can go on.

    def open(self, solver: Solver, stepper: Stepper, row: int, count: int) -> Records:
        """Records for these rows, each at its start or where it was left."""
        records = Records.new(stepper, count, self.first + row)
        solver.start(records)
        if self.fields:
            statuses = records.ledger["status"]
            for index in range(count) if self.kept else ():
                if (record := self.kept.get(row + index)) is not None:
                    records.memory[index] = record
            statuses[np.isin(statuses, RESUMABLE)] = Status.RUNNING
            statuses[self.settled[row : row + count]] = Status.STOPPED
        return records

    def store(self, solver: Solver, records: Records, settle: bool) -> None:
        """Note the present state of records from `open`. With `settle`, let go of those that have ended."""
        row = records.first - self.first
        rows = slice(row, row + records.count)
        live = ~self.settled[rows]
        self._update(report(solver, records), rows, live)
        ledger = records.ledger
        if settle:
            self.settled[rows] |= ~np.isin(ledger["status"], RESUMABLE)
        if self.keeps_records:
            started = (ledger["request"]["count"] > 0) | ~np.isin(ledger["status"], RESUMABLE)
            for index in np.flatnonzero(live & started).tolist():
                if self.settled[row + index]:
                    self.kept.pop(row + index, None)
                else:
                    self.kept[row + index] = records.memory[index].copy()

    def _update(self, fields: dict[str, np.ndarray], rows: slice, chosen: Any = slice(None)) -> None:
        for name, values in fields.items():
            if name not in self.fields:
                blank = math.nan if values.dtype.kind == "f" else 0
                self.fields[name] = np.full((self.count, *values.shape[1:]), blank, values.dtype)
            self.fields[name][rows][chosen] = values[chosen]

    def part(self, row: int, count: int) -> "Tally":
        """A copy of some rows, for a worker to advance."""
        part = Tally(count, self.first + row, keeps_records=True)
        part.fields = {name: values[row : row + count].copy() for name, values in self.fields.items()}
        part.settled = self.settled[row : row + count].copy()
        part.kept = {index: self.kept[row + index] for index in range(count) if row + index in self.kept}
        return part

    def merge(self, part: "Tally") -> None:
        row = part.first - self.first
        self._update(part.fields, slice(row, row + part.count))
        self.settled[row : row + part.count] = part.settled
        if self.keeps_records:
            for index in np.flatnonzero(part.settled).tolist():
                self.kept.pop(row + index, None)
            self.kept.update({row + index: record for index, record in part.kept.items()})

    def result(self, solver: Solver, cost: Cost, plan: Plan, halted: Status) -> Result:
        """The result of a batch. Problems that have not ended get the status `halted`."""
        fields: dict[str, Any] = {name: values.copy() for name, values in self.fields.items()}
        status = fields["status"]
        status[status == Status.RUNNING] = halted
        _shape_points(fields, cost, (self.count,))
        success, message = np.isin(status, SUCCESSES), _MESSAGES[status]
        return Result(
            **fields, success=success, message=message, seed=solver.seed, compiled=plan.compiled, plan=plan
        )
