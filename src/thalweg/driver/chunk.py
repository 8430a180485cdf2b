"""Records under way, with their evaluator and their runner."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from thalweg.driver.job import Job
from thalweg.driver.modes import OnKernel
from thalweg.engine.stepper import Records
from thalweg.evaluators.compiled import CompiledEvaluator, compile_cost
from thalweg.evaluators.cost import Evaluator
from thalweg.evaluators.python import PythonEvaluator
from thalweg.evaluators.region import FeasibleRegion
from thalweg.evaluators.replaying import ReplayingEvaluator
from thalweg.runners.cpu import CpuRunner
from thalweg.runners.residuals import ResidualRunner
from thalweg.runners.runner import Assist, Runner
from thalweg.runners.stepping import EvaluatorRunner
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.driver.checkpoints.witnesses import Witnesses

CONFIRMED_PER_CHUNK = 2


class Chunk:
    """The records of a single problem, or of rows of `job.cost.batch` from `row`."""

    def __init__(
        self,
        job: Job,
        records: Records,
        row: int,
        assist: Assist | None = None,
        witnesses: "Witnesses | None" = None,
        evaluator: Evaluator | None = None,
    ) -> None:
        """`assist` and `evaluator` stand in for the job's. `witnesses` are shown what Python answers."""
        self.records, self.job = records, job
        cost, programs, pacing, assist = job.cost, job.mode.programs, job.pacing, assist or job.solver.assist
        if cost.batch:
            cost = cost.rows(row, records.count)
            programs = programs and compile_cost(cost)[0]
        if job.solver.has_own_tables:
            cost = replace(cost, bounds=job.solver.own_bounds(records) or cost.bounds)
        kind = ReplayingEvaluator if programs and programs.cost.replay else CompiledEvaluator
        self.compiled = programs and kind(job.solver.region(cost), programs, pacing, job.scales, records)
        evaluator = self.compiled or evaluator or cost.evaluator or PythonEvaluator(cost)
        if isinstance(job.mode, OnKernel):
            from thalweg.evaluators.kernel_evaluator import KernelEvaluator

            evaluator, witnesses = KernelEvaluator(job.mode.kernel, evaluator), None

        self.runner: Runner
        if job.placement is not None:
            self.runner = job.placement.runner(records, evaluator, assist)
        elif isinstance(evaluator, CompiledEvaluator) and evaluator.code.programs.serve_all(job.kinds):
            self.runner = CpuRunner(records, evaluator, pacing, assist)
        elif job.solver.gram and cost.residuals and type(evaluator) is PythonEvaluator and not witnesses:
            self.runner = ResidualRunner(records, evaluator)
        else:
            watched = witnesses.watching(evaluator, records, programs is None) if witnesses else evaluator
            self.runner = EvaluatorRunner(records, watched, assist)

    def confirm(self, x: np.ndarray, fun: np.ndarray) -> float | None:
        """Compare a sample of answers x[count, size] with Python. Returns Python's cost of the last.

        An answer on the wrong side of a jump is moved, in place. Once one has been, all are compared.
        Where compiled code agrees only to a solver's tolerance, a batch's `fun` becomes Python's own.
        """
        if self.compiled is None or isinstance(self.job.mode, OnKernel):
            return None
        reference = None
        rows = np.flatnonzero(np.isfinite(fun) & (self.records.ledger["evaluations"] > 0)).tolist()
        sample = rows[:: -(-len(rows) // CONFIRMED_PER_CHUNK) or 1]
        for row in sample:
            reference = self.compiled.confirm(row, x[row], fun[row])
        for row in sorted({*rows} - {*sample}) if self.job.scales.has_edges else ():
            self.compiled.confirm(row, x[row], fun[row])
        if self.job.cost.batch and self.job.mode.tolerance and not self.compiled.code.programs.cost.replay:
            self._cost_in_python(self.compiled.region, rows, x, fun)
        return reference

    def _cost_in_python(
        self, region: FeasibleRegion, rows: list[int], x: np.ndarray, fun: np.ndarray
    ) -> None:
        """Only for the problems that have just ended, and never so as to undo a target."""
        statuses = self.records.ledger["status"].tolist()
        for row in rows:
            if statuses[row] not in (Status.RUNNING, Status.STOPPED):
                cost = region.cost_at(row, x[row])
                if cost <= (fun[row] if statuses[row] == Status.TARGET_REACHED else math.inf):
                    fun[row] = cost
