"""Runs a solve in short slices, and between them serves the clock, callbacks, progress and checkpoints."""

import math
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from thalweg.compiler.errors import CompileError
from thalweg.engine.status import Status
from thalweg.engine.stepper import Records
from thalweg.objectives.compiled import Mismatch
from thalweg.objectives.cost import Cost
from thalweg.problem.options import RunOptions
from thalweg.solvers.job import Chunk, Job, warn
from thalweg.solvers.progress import Progress
from thalweg.solvers.result import Result
from thalweg.solvers.solver import Solver
from thalweg.solvers.tally import Tally, halt, lone_result

if TYPE_CHECKING:
    from thalweg.objectives.pools import Pool
    from thalweg.solvers.checkpoint import Checkpoint

SLICE_SECONDS = 0.1


def solve(solver: Solver, cost: Cost, options: RunOptions) -> Result:
    began = monotonic()
    checkpoint = None
    if options.checkpoint is not None:
        from thalweg.solvers.checkpoint import Checkpoint

        checkpoint = Checkpoint(options.checkpoint, solver, cost, options.problems)
        began -= checkpoint.seconds
    run_type = LoneRun if options.problems is None else BatchRun
    try:
        return run_type(Job(solver, cost, options), checkpoint, began).finish()
    except Mismatch as mismatch:
        reason = f"{mismatch}."
    if options.compile is True or options.wants_device:
        raise CompileError(f"can't run as compiled code: {reason.rstrip('.')}")
    warn(f"Solving in Python, because {reason}")
    return run_type(Job(solver, cost, options, reason), checkpoint, began).finish()


class Run:
    """One attempt at a solve, from its first slice to its result, whichever way it ends."""

    def __init__(self, job: Job, checkpoint: "Checkpoint | None", began: float) -> None:
        self.job, self.options, self.checkpoint, self.began = job, job.options, checkpoint, began
        self.deadline = math.inf if job.options.max_seconds is None else began + job.options.max_seconds
        self.tally = Tally(job.options.problems or 1, keeps_records=checkpoint is not None)
        if checkpoint is not None and not checkpoint.restore(self.tally, job.stepper):
            job.plan.notes += (
                "Resumed from the population alone: another release or mode wrote the checkpoint.",
            )
        self.progress = Progress(job.options.progress)
        self.chunk: Chunk | None = None
        self.pool: Pool | None = None

    def work(self) -> Status:
        """Run to the end. Returns the status of any problem that is then still running."""
        raise NotImplementedError

    def result(self, halted: Status) -> Result:
        """The state of things now. Unless `halted` is RUNNING, this is the end."""
        raise NotImplementedError

    def store(self) -> None:
        """Bring the tally up to date."""
        if self.chunk is not None:
            self.chunk.runner.fetch()
            self.tally.store(self.job.solver, self.chunk.records, settle=self.options.problems is not None)

    def show_progress(self) -> None:
        raise NotImplementedError

    def finish(self) -> Result:
        try:
            result = self.result(self.work())
        except Mismatch:
            raise
        except BaseException as error:
            # The user's exception must arrive as it is, even if it refuses attributes or a device has failed.
            with suppress(Exception):
                error.result = self.result(Status.INTERRUPTED)  # type: ignore[attr-defined]
            with suppress(Exception):
                self.save()
            raise
        else:
            self.save()
            return result
        finally:
            self.progress.close()
            if self.chunk is not None:
                self.chunk.runner.close()
            if self.pool is not None:
                self.pool.close()

    def save(self) -> None:
        if self.checkpoint is not None:
            self.store()
            self.checkpoint.save(self.tally, self.job.stepper, monotonic() - self.began, self.job.scales.cost)

    def slice_seconds(self) -> float:
        return min(SLICE_SECONDS, self.deadline - monotonic())

    def between_slices(self) -> None:
        if self.progress.is_due():
            self.show_progress()
        if self.checkpoint is not None and self.checkpoint.is_due():
            self.save()

    def callback_stops(self) -> bool:
        # Only True itself stops a run: a callback often returns whatever its last expression gave.
        callback = self.options.callback
        answer = callback and callback(self.result(Status.RUNNING))
        return answer is True or answer is np.True_


class LoneRun(Run):
    records: Records

    def work(self) -> Status:
        job, each_iteration = self.job, self.options.callback is not None
        self.records = self.tally.open(job.solver, job.stepper, 0, 1)
        if self.options.workers is not None:
            self._use_workers()
        self.chunk = chunk = Chunk(job, self.records, 0)
        ledger = self.records.ledger[0]
        iterations = ledger["iterations"]
        # Even with no time left, a new run gets a moment to find a point to return.
        grace = max(self.deadline, monotonic()) + SLICE_SECONDS
        while monotonic() < (self.deadline if ledger["evaluations"] else grace):
            more = chunk.run(self.slice_seconds(), each_iteration)
            if each_iteration and ledger["iterations"] != iterations:
                iterations = ledger["iterations"]
                if self.callback_stops():
                    return Status.STOPPED
            if not more:
                break
            self.between_slices()
        return Status.OUT_OF_TIME

    def _use_workers(self) -> None:
        job = self.job
        if job.plan.compiled and type(self.options.workers) is not int:
            job.plan.notes += ("The workers were not used: one compiled problem is quicker solved in place.",)
        elif not job.plan.compiled and job.evaluator is None and self.options.workers != 1:
            from thalweg.objectives.pooled import PooledEvaluator
            from thalweg.objectives.pools import open_pool

            self.pool = open_pool(self.options.workers, job.cost, job.cost.fun)
            job.evaluator, job.plan.workers = PooledEvaluator(job.cost, self.pool), self.pool.size

    def result(self, halted: Status) -> Result:
        job = self.job
        if self.chunk is not None:
            self.chunk.runner.fetch()
        if halted:
            halt(self.records, halted)
        result = lone_result(job.solver, job.cost, job.plan, self.records)
        result._landscape = (job.solver, job.cost)
        if (
            self.chunk is not None
            and job.plan.compiled
            and halted not in (Status.RUNNING, Status.INTERRUPTED)
        ):
            x = result.x if job.cost.names is None else np.array(list(result.x.values()))
            reference = self.chunk.confirm(x.reshape(1, -1), [result.fun])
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


class BatchRun(Run):
    def work(self) -> Status:
        job, tally, workers = self.job, self.tally, self.options.workers
        if not tally.fields:  # So that there is a result to give, however soon the run ends.
            tally.store(job.solver, tally.open(job.solver, job.stepper, 0, 1), settle=True)
        if workers not in (None, 1) and not (job.plan.compiled and type(workers) is int):
            return self._work_remotely()
        for row in range(0, tally.count, job.plan.chunk):
            count = min(job.plan.chunk, tally.count - row)
            if not tally.settled[row : row + count].all():
                if not self._work_on(row, count):
                    return Status.OUT_OF_TIME
                if self.callback_stops():
                    break
        return Status.STOPPED

    def _work_on(self, row: int, count: int) -> bool:
        """Returns whether the chunk was finished in time."""
        job = self.job
        self.chunk = chunk = Chunk(job, self.tally.open(job.solver, job.stepper, row, count), row)
        more = True
        while more and monotonic() < self.deadline:
            more = chunk.run(self.slice_seconds())
            self.between_slices()
        self.store()
        chunk.confirm(self.tally.fields["x"][row : row + count], self.tally.fields["fun"][row : row + count])
        self.chunk = None
        chunk.runner.close()
        return not more

    def _work_remotely(self) -> Status:
        from thalweg.objectives.pools import open_pool
        from thalweg.solvers.spread import shared_part, spread

        job = self.job
        self.pool = open_pool(self.options.workers, shared_part(job), job.cost.fun)
        for finished in spread(job, self.tally, self.pool, self.deadline):
            if not isinstance(finished, bool):
                raise finished.error()
            self.between_slices()
            if finished and self.callback_stops():
                return Status.STOPPED
        return Status.OUT_OF_TIME

    def result(self, halted: Status) -> Result:
        self.store()
        return self.tally.result(self.job.solver, self.job.cost, self.job.plan, halted)

    def show_progress(self) -> None:
        self.store()
        ended = int(np.count_nonzero(self.tally.fields["status"]))
        best = np.fmin.reduce(self.tally.fields["fun"])
        self.progress.show(ended, self.tally.count, "problems", best, self.deadline)
