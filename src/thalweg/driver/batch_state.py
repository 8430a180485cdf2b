"""What is known so far of a solve's problems: their result fields, and the records needed to go on."""

import copy
import math
from typing import Any

import numpy as np

from thalweg.compiler.agreement import agrees
from thalweg.engine.host import ASK_COST
from thalweg.engine.stepper import Records, Stepper
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.region import FeasibleRegion
from thalweg.methods.method import Solver
from thalweg.planning.plan import Plan
from thalweg.problem.choice import named_point
from thalweg.results.result import History, Result
from thalweg.status import SENTENCES, SUCCESSES, Status

# A problem that ended in one of these ways goes on when a run is resumed.
RESUMABLE = (
    Status.RUNNING,
    Status.OUT_OF_EVALUATIONS,
    Status.OUT_OF_TIME,
    Status.STOPPED,
    Status.INTERRUPTED,
)
# Of the records that wait for a later pass over a batch. The rest go on from their best points.
MAX_KEPT_BYTES = 2**28
_MESSAGES = np.array([SENTENCES[status] for status in Status], object)


def halt(records: Records, status: Status) -> None:
    """Stop those records that are still running."""
    statuses = records.ledger["status"]
    statuses[statuses == Status.RUNNING] = status


def go_on_from(
    solver: Solver, records: Records, index: int, fields: dict[str, Any], others: np.ndarray
) -> None:
    """Give a record that was just started a problem's counts and best point, and `others` to begin among.

    `fields` are that one problem's, as `Solver.result_fields` names them.
    """
    ledger, best = records.ledger[index], records.array("rules.best")
    ledger["evaluations"], ledger["iterations"] = fields["nfev"], fields["nit"]
    ledger["restart"] = fields.get("restarts", 0)
    if fields["nfev"]:
        ledger["best_cost"] = ledger["restart_cost"] = fields["fun"]
        best[index] = fields["x"]
        others = np.concatenate([best[index : index + 1], others])
    solver.adopt(records, index, others[np.isfinite(others).all(axis=1)])


def cost_anew(region: FeasibleRegion, row: int, x: np.ndarray) -> float:
    """Python's cost of a point that was once feasible; NaN if it no longer is."""
    is_allowed = np.isfinite(x).all() and region.is_feasible(x)
    return float(region.values(ASK_COST, row, x)[0]) if is_allowed else math.nan


def _forget_costless_points(solver: Solver, fields: dict[str, np.ndarray]) -> None:
    """Where no cost was ever finite, no point is better than another. Other libraries still give theirs."""
    if not solver.answers_with_iterate:
        costless = (fields["nfev"] > 0) & ~(fields["fun"] < math.inf)
        fields["x"][costless] = math.nan
        if "on_bound" in fields:
            fields["on_bound"][costless] = False


def single_result(solver: Solver, cost: Cost, plan: Plan, records: Records) -> Result:
    columns = solver.result_fields(records)
    if not columns["fun"].item() < math.inf:
        _forget_costless_points(solver, columns)
    fields = {name: values[0] if values.ndim > 1 else values.item() for name, values in columns.items()}
    fields["status"] = Status(fields["status"])
    solver.finish(records, fields)
    status = fields["status"]
    fields.setdefault("message", SENTENCES[status])
    _shape_points(fields, cost, ())
    return Result(
        **fields,
        success=status in SUCCESSES,
        seed=solver.seed,
        compiled=plan.compiled,
        plan=plan,
        history=history_of(records),
    )


def history_of(records: Records) -> History:
    count = records.ledger["history_count"].item()
    counts = records.array("rules.history_counts")[0, :count].T.copy()
    costs = records.array("rules.history_costs")[0, :count].T.copy()
    return History(counts[0], costs[0], counts[1], costs[1])


def _shape_points(fields: dict[str, Any], cost: Cost, leading: tuple[int, ...]) -> None:
    for name in ("x", "jac"):
        if (values := fields.get(name)) is not None and cost.names is not None:
            fields[name] = named_point(cost.names, values.T, {} if leading else cost.discrete)
        elif values is not None:
            fields[name] = values.reshape(leading + cost.example.shape)


class BatchState:
    """The problems `first` to `first + count` of a batch, or a single one. Rows are counted from `first`."""

    def __init__(self, count: int, first: int = 0, keeps_records: bool = False) -> None:
        self.count, self.first, self.keeps_records = count, first, keeps_records
        self.fields: dict[str, np.ndarray] = {}
        self.settled = np.zeros(count, bool)  # With nothing more to do, in this pass over the batch at least.
        self.paused = np.zeros(count, bool)  # Settled only by a limit on evaluations.
        self.kept: dict[int, np.ndarray] = {}  # By row, the bytes of the records that can go on.
        self.allowance: int | None = None  # Of evaluations, where this pass gives fewer than the limit.

    def begin_pass(self, allowance: int | None) -> None:
        """Let the problems that used up the last allowance go on."""
        self.settled &= ~self.paused
        self.paused[:], self.allowance = False, allowance

    def open(self, solver: Solver, stepper: Stepper, row: int, count: int) -> Records:
        """Records for these rows, each at its start or where it was left."""
        if self.allowance is not None:
            stepper = copy.copy(stepper)
            stepper.settings = stepper.settings.copy()
            stepper.settings["rules"]["max_evaluations"] = self.allowance
        records = Records.new(stepper, count, self.first + row)
        solver.start(records)
        if self.fields:
            rows, statuses = slice(row, row + count), records.ledger["status"]
            may_have_begun = (self.fields["nfev"][rows] > 0) | bool(self.kept)
            for index in np.flatnonzero(may_have_begun & ~self.settled[rows]).tolist():
                if (record := self.kept.get(row + index)) is not None:
                    records.memory[index] = record
                elif self.fields["nfev"][row + index]:
                    fields = {name: values[row + index] for name, values in self.fields.items()}
                    go_on_from(solver, records, index, fields, self.fields["x"][:0])
            statuses[np.isin(statuses, RESUMABLE)] = Status.RUNNING
            statuses[self.settled[rows]] = Status.STOPPED
        return records

    def store(self, solver: Solver, records: Records, settle: bool) -> None:
        """Note the present state of records from `open`. With `settle`, let go of those that have ended."""
        row = records.first - self.first
        rows = slice(row, row + records.count)
        live, ledger = ~self.settled[rows], records.ledger
        is_spent = live & (ledger["status"] == Status.OUT_OF_EVALUATIONS)
        if self.allowance is not None:  # Only the clock can keep these from another pass.
            ledger["status"][is_spent] = Status.OUT_OF_TIME
        self._update(solver.result_fields(records), rows, live)
        has_ended = ~np.isin(ledger["status"], RESUMABLE)
        if settle:
            self.settled[rows] |= has_ended | is_spent
            self.paused[rows] |= is_spent
        if self.keeps_records or self.kept or self.allowance is not None:
            started = (ledger["request"]["count"] > 0) | (ledger["evaluations"] > 0) | has_ended
            matters = self.paused[rows] | ~self.settled[rows] | bool(self.kept)
            for index in np.flatnonzero(live & started & matters).tolist():
                self._keep(row + index, records.memory[index])

    def _keep(self, row: int, record: np.ndarray) -> None:
        self.kept.pop(row, None)
        has_room = self.allowance is not None and len(self.kept) * record.nbytes < MAX_KEPT_BYTES
        if (self.paused[row] or not self.settled[row]) and (self.keeps_records or has_room):
            self.kept[row] = record.copy()

    def drop_records(self) -> None:
        """They are of no use to another stepper. Their problems will go on from their best points."""
        self.begin_pass(self.allowance)
        self.kept.clear()

    def reopen(self, row: int | slice) -> None:
        """Take back the verdict on these rows, whose records must be gone."""
        self.settled[row] = self.paused[row] = False
        self.fields["status"][row] = Status.RUNNING
        if "jac" in self.fields:
            self.fields["jac"][row] = math.nan

    def revise(self, region: FeasibleRegion, scale: float, tolerance: float) -> bool:
        """Have Python cost each best point anew, and reopen the rows that differ. Returns whether any did."""
        x, fun, is_any = self.fields["x"], self.fields["fun"], False
        for row in np.flatnonzero(self.fields["nfev"]).tolist():
            cost = cost_anew(region, row, x[row])
            if not agrees(float(fun[row]), cost, x.dtype, scale, tolerance):
                self.kept.pop(row, None)
                self.reopen(row)
                with np.errstate(all="ignore"):
                    fun[row], is_any = cost, True
        return is_any

    def _update(
        self, fields: dict[str, np.ndarray], rows: slice, chosen: np.ndarray | slice = slice(None)
    ) -> None:
        for name, values in fields.items():
            if name not in self.fields:
                blank = math.nan if values.dtype.kind == "f" else 0
                self.fields[name] = np.full((self.count, *values.shape[1:]), blank, values.dtype)
            self.fields[name][rows][chosen] = values[chosen]

    def part(self, row: int, count: int) -> "BatchState":
        """A copy of some rows, for a worker to advance."""
        part = BatchState(count, self.first + row, keeps_records=True)
        part.fields = {name: values[row : row + count].copy() for name, values in self.fields.items()}
        part.settled = self.settled[row : row + count].copy()
        part.paused, part.allowance = self.paused[row : row + count].copy(), self.allowance
        part.kept = {index: self.kept[row + index] for index in range(count) if row + index in self.kept}
        return part

    def merge(self, part: "BatchState") -> None:
        row = part.first - self.first
        self._update(part.fields, slice(row, row + part.count))
        self.settled[row : row + part.count] = part.settled
        self.paused[row : row + part.count] = part.paused
        for index in np.flatnonzero(part.settled & ~part.paused).tolist() if self.kept else ():
            self.kept.pop(row + index, None)
        for index, record in part.kept.items():
            self._keep(row + index, record)

    def result(self, solver: Solver, cost: Cost, plan: Plan, halted: Status) -> Result:
        """The result of a batch. Problems that have not ended get the status `halted`."""
        # At the end only what is changed here is copied, as a large batch has no room for its results twice.
        copied = self.fields if halted == Status.RUNNING else ("status", "x", "on_bound")
        fields: dict[str, Any] = {name: v.copy() if name in copied else v for name, v in self.fields.items()}
        status = fields["status"]
        status[(status == Status.RUNNING) | (status == Status.OUT_OF_TIME)] = halted
        _forget_costless_points(solver, fields)
        _shape_points(fields, cost, (self.count,))
        success, message = np.isin(status, SUCCESSES), _MESSAGES[status]
        return Result(
            **fields, success=success, message=message, seed=solver.seed, compiled=plan.compiled, plan=plan
        )
