"""Where every solve begins."""

from dataclasses import replace
from time import monotonic

import numpy as np

from thalweg.driver.batch_run import BatchRun
from thalweg.driver.job import prepare_job
from thalweg.driver.repeat import keep, repeat_key, repeated
from thalweg.driver.single_run import SingleProblemRun
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.limits.integrations import IntegrationLimit
from thalweg.methods.budgets import ModelPlan
from thalweg.methods.descent import Descent
from thalweg.methods.method import Solver
from thalweg.problem.constraints import Constraints
from thalweg.problem.options import RunOptions
from thalweg.results.result import Result
from thalweg.status import Status

SLICE_SECONDS = 0.1


def solve(solver: Solver, cost: Cost, options: RunOptions, models: ModelPlan | None = None) -> Result:
    """With `models`, a search is made by those, unless it is to resume a population."""
    with IntegrationLimit():
        if solver.constraints is None or models:
            return _solve(solver, cost, options, models)
        return _solve_constrained(solver, solver.constraints, cost, options)


def _solve_constrained(solver: Solver, rows: Constraints, cost: Cost, options: RunOptions) -> Result:
    """Inequalities that leave no room become equalities. A lone descent is tried first, being quicker."""
    began, failed, near = monotonic(), None, None
    if isinstance(solver, Descent) and options.problems is options.checkpoint is None:
        failed = _solve(solver, cost, options, None)
        if failed.status not in (Status.INFEASIBLE, Status.STALLED) or failed.nfev == options.max_evaluations:
            return failed
        options = replace(
            options,
            max_evaluations=options.max_evaluations and options.max_evaluations - failed.nfev,
            max_seconds=options.max_seconds and max(options.max_seconds + began - monotonic(), SLICE_SECONDS),
        )
        near = solver.region(cost).flat(failed.x) if isinstance(failed.x, dict) else np.ravel(failed.x)
    if (implicit := solver.region(cost).with_implicit_equalities(near)) is None:
        return failed or _solve(solver, cost, options, None)
    try:
        solver.constraints = implicit
        result = _solve(solver, cost, options, None)
    finally:
        solver.constraints = rows
    result.nfev += failed.nfev if failed else 0
    return result


def _solve(solver: Solver, cost: Cost, options: RunOptions, models: ModelPlan | None) -> Result:
    if (key := not models and repeat_key(solver, cost, options)) and (result := repeated(key, solver, cost)):
        return result
    began = monotonic()
    checkpoint = None
    if options.checkpoint is not None:
        from thalweg.driver.checkpoints.checkpoint import Checkpoint

        checkpoint = Checkpoint(options.checkpoint, solver, cost, options.problems)
        began -= checkpoint.seconds
    if models and (models.is_needed or not (checkpoint and checkpoint.is_of_population)):
        from thalweg.driver.study_run import StudyRun
        from thalweg.methods.study import Study

        job = prepare_job(solver, cost, replace(options, max_evaluations=models.limit), models.reason)
        study = (models.study or Study)(job.solver, job.cost, models.limit)  # type: ignore[arg-type]
        return StudyRun(job, study, checkpoint, began, SLICE_SECONDS).finish()
    job = prepare_job(solver, cost, options)
    if options.problems is not None:
        return BatchRun(job, checkpoint, began, SLICE_SECONDS).finish()
    run = SingleProblemRun(job, checkpoint, began, SLICE_SECONDS)
    result = run.finish()
    if key:
        keep(key, run.job, run.last_runner, result)
    return result
