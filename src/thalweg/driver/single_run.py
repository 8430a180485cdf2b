"""The run of one problem."""

import math
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from thalweg.compiler.agreement import agrees
from thalweg.driver.batch_state import cost_anew, go_on_from, halt, single_result
from thalweg.driver.job import Job
from thalweg.driver.run import SlicedRun, share_records
from thalweg.engine.stepper import Records
from thalweg.evaluators.cost import Evaluator
from thalweg.evaluators.python import PythonEvaluator
from thalweg.evaluators.recording import RecordingEvaluator
from thalweg.evaluators.region import FeasibleRegion
from thalweg.methods.search import SearchSolver
from thalweg.results.result import Result
from thalweg.results.trials import Trials
from thalweg.runners.runner import Runner
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.driver.changes import Change
    from thalweg.driver.checkpoints.checkpoint import Checkpoint

# A search begins afresh at so many changes that leave its best point alone. At every one, it might never end.
MAX_FRESH_STARTS = 3
NOISE_MARGIN = 20  # Empirical: the best cost is the luckiest of many draws.


def is_noise(then: float, now: float, region: FeasibleRegion, x: np.ndarray) -> bool:
    """Whether two costs of one point differ by little more than two further calls there do."""
    draws = [now, region.cost_at(0, x), region.cost_at(0, x)]
    return abs(then - now) <= NOISE_MARGIN * (max(draws) - min(draws)) < math.inf


class SingleProblemRun(SlicedRun):
    def __init__(self, job: Job, checkpoint: "Checkpoint | None", began: float, slice_seconds: float) -> None:
        super().__init__(job, checkpoint, began, slice_seconds)
        self.records = self.state.open(job.solver, job.stepper, 0, 1)
        self.last_runner: Runner | None = None  # It outlives its chunk, closed.
        self._fresh_starts = 0
        self._recorder: RecordingEvaluator | None = None

    def work(self) -> Status:
        has_callback = self.options.callback is not None
        each_iteration = has_callback or self.job.solver.consult
        evaluator = None if self.options.workers is None else self._on_workers()
        evaluator = self._recorded(evaluator)
        chunk, ledger = self.open_chunk(self.records, 0, evaluator), self.records.ledger[0]
        iterations, self.last_runner = ledger["iterations"], chunk.runner
        # Even with no time left, a new run gets a moment to find a point to return.
        grace = max(self.deadline, monotonic()) + self.longest_slice
        while not self.is_stopped and monotonic() < (self.deadline if ledger["evaluations"] else grace):
            more = chunk.runner.run(self.slice_seconds(), each_iteration)
            if has_callback and ledger["iterations"] != iterations:
                iterations = ledger["iterations"]
                self.call_back()
            if self.change is not None:
                self.follow_change()
                return Status.RUNNING
            if not more:
                break
            self.between_slices()
        return Status.STOPPED if self.is_stopped else Status.OUT_OF_TIME

    def _recorded(self, evaluator: Evaluator | None) -> Evaluator | None:
        """A search of a cost that runs as Python keeps its trials."""
        cost = self.job.cost
        is_search = isinstance(self.job.solver, SearchSolver) and cost.residuals is None
        if not is_search or self.job.plan.compiled or cost.evaluator is not None:
            self._recorder = None
            return evaluator
        self._recorder = self._recorder or RecordingEvaluator(cost.example)
        self._recorder.evaluator = evaluator or PythonEvaluator(cost)
        return self._recorder

    def store(self) -> None:
        if self.chunk is not None:
            self.chunk.runner.fetch()
        self.state.store(self.job.solver, self.records, settle=False)

    def carry_over(self, job: Job, change: "Change | None") -> None:
        old, solver, records = self.job, self.job.solver, self.records
        fields = {name: values[0] for name, values in solver.result_fields(records).items()}
        region, others = solver.region(job.cost), solver.population(records)[0]
        best = fields["x"]
        if not fields["nfev"]:
            others, cost = others[:0], math.nan
        else:
            # If the constraints have changed, the best point may have to give way to another.
            candidates = (x for x in (best, *others) if np.isfinite(x).all() and region.is_feasible(x))
            fields["x"] = next(candidates, best)
            cost = cost_anew(region, 0, fields["x"])
        if change is not None and share_records(old, job):
            then = float(fields["fun"])
            is_same = fields["x"] is best and (
                agrees(then, cost, best.dtype, old.scales.cost, old.mode.tolerance)
                or (not job.plan.compiled and is_noise(then, cost, region, best))
            )
            self._fresh_starts += change.is_certain
            if is_same and (not change.is_certain or self._fresh_starts > MAX_FRESH_STARTS):
                solver.forget(records)
                return
            if not solver.can_restart:
                records.ledger["best_cost"], records.array("rules.best")[0] = cost, fields["x"]
                return
        self.state.drop_records()
        self.records = Records.new(job.stepper)
        solver.start(self.records)
        go_on_from(solver, self.records, 0, fields | {"fun": cost}, others)
        for name in ("history_count", "history_gap"):
            self.records.ledger[name] = records.ledger[name]
        for name in ("rules.history_counts", "rules.history_costs"):
            self.records.array(name)[:] = records.array(name)

    def _on_workers(self) -> Evaluator | None:
        plan, cost, workers = self.plan, self.job.cost, self.options.workers
        if plan.compiled and type(workers) is not int:
            note = "The workers were not used: one compiled problem is quicker solved in place."
            self.plan = replace(plan, notes=(*plan.notes, note))
        if plan.compiled or cost.evaluator is not None or workers == 1:
            return None
        from thalweg.workers.pooled import PooledEvaluator
        from thalweg.workers.pools import open_pool

        self.pool = open_pool(workers, cost, cost.fun)
        self.plan = replace(plan, workers=self.pool.size)
        return PooledEvaluator(cost, self.pool)

    def result(self, halted: Status) -> Result:
        job = self.job
        if self.chunk is not None:
            self.chunk.runner.fetch()
        if halted:
            halt(self.records, halted)
        result = single_result(job.solver, job.cost, self.plan, self.records)
        result._region = job.solver.region(job.cost)
        if halted and self._recorder is not None and (calls := self._recorder.calls()):
            result.trials = Trials(*calls, job.cost.names, job.cost.discrete)
        if (
            self.chunk is not None
            and job.plan.compiled
            and halted not in (Status.RUNNING, Status.INTERRUPTED)
        ):
            values = [*result.x.values()] if isinstance(result.x, dict) else result.x
            x = np.asarray(values, job.cost.example.dtype).reshape(1, -1)
            reference = self.chunk.confirm(x, np.array([result.fun]))
            if job.cost.names is not None and job.scales.has_edges:
                result.x = job.cost.argument(x[0])
            # Python's own last digits are what the user will compare with, unless they would undo a target.
            if reference is not None and not (
                result.status == Status.TARGET_REACHED and reference > result.fun
            ):
                result.fun = float(reference)
        return result

    def show_progress(self) -> None:
        assert self.chunk is not None
        self.chunk.runner.fetch()
        ledger, limit = self.records.ledger[0], self.job.stepper.fields["rules"]["max_evaluations"]
        self.progress.show(
            int(ledger["evaluations"]), limit, "evaluations", ledger["best_cost"], self.deadline
        )
