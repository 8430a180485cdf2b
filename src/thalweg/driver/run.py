"""Runs a solve in short slices, and between them serves the clock, callbacks, progress and checkpoints."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from thalweg.compiler.errors import CompileError
from thalweg.driver.batch_state import BatchState
from thalweg.driver.chunk import Chunk
from thalweg.driver.job import Job, back_on_cpu, prepare_job, warn
from thalweg.driver.progress import Progress
from thalweg.engine.stepper import Records
from thalweg.evaluators.compiled import Mismatch
from thalweg.evaluators.cost import Evaluator
from thalweg.planning.plan import Plan
from thalweg.results.result import Result
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.driver.changes import Change, Watch
    from thalweg.driver.checkpoints.checkpoint import Checkpoint
    from thalweg.workers.pools import Pool

# Empirical. A callback that changes the cost's code this often makes compiling slower than Python.
MAX_COMPILATIONS = 8

Answer = TypeVar("Answer")


class SlicedRun:
    """A solve, from its first slice to its result, whichever way it ends.

    Its job is replaced when compiled code proves wrong, when a device fails, or when a callback changes what
    the cost reads.
    """

    def __init__(self, job: Job, checkpoint: "Checkpoint | None", began: float, slice_seconds: float) -> None:
        self.job, self.options, self.checkpoint, self.began = job, job.options, checkpoint, began
        self.deadline = math.inf if job.options.max_seconds is None else began + job.options.max_seconds
        self.longest_slice = slice_seconds
        self.state = BatchState(job.options.problems or 1, keeps_records=checkpoint is not None)
        self.notes = checkpoint.restore(self.state, job) if checkpoint else ()
        self.plan = self._plan_of(job)  # As things turn out, which workers may change.
        self.progress = Progress(job.options.progress)
        self.chunk: Chunk | None = None
        self.pool: Pool | None = None
        self.is_stopped = False  # By the callback.
        self.change: Change | None = None  # What user code has changed since the job was made.
        self._watch: Watch | None = None
        self._compilations = 0

    def _plan_of(self, job: Job) -> Plan:
        return replace(job.plan, notes=job.plan.notes + self.notes) if self.notes else job.plan

    def work(self) -> Status:
        """Run to the end. Returns the status of any problem that is then still running.

        That is RUNNING if there is more to do under another job.
        """
        raise NotImplementedError

    def carry_over(self, job: Job, change: "Change | None") -> None:
        """Make what the present job found fit this next one. With no change, its code or device failed."""
        raise NotImplementedError

    def result(self, halted: Status) -> Result:
        """The state of things now. Unless `halted` is RUNNING, this is the end."""
        raise NotImplementedError

    def store(self) -> None:
        """Bring the batch state up to date."""
        raise NotImplementedError

    def show_progress(self) -> None:
        raise NotImplementedError

    def finish(self) -> Result:
        try:
            result = self._conclude()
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
            self._release()

    def _conclude(self) -> Result:
        while True:
            try:
                if halted := self.work():
                    return self.result(halted)
                continue
            except self.job.device_errors as error:
                self._replace_job(back_on_cpu(self.job, error), None)
                continue
            except Mismatch as mismatch:
                reason = str(mismatch)
            # Out here, an exception of the user's doesn't seem to come from the mismatch.
            if self.options.must_compile:
                self._replace_job(self.job, None)
                raise CompileError(f"can't run as compiled code: {reason}")
            warn(f"Solving in Python, because {reason}.")
            self._replace_job(prepare_job(self.job.solver, self.job.cost, self.options, f"{reason}."), None)

    def follow_change(self) -> None:
        """Go on with the cost as user code has left it."""
        job, change, self.change = self.job, self.change, None
        assert change is not None
        self._compilations += change.is_code
        python_because = job.plan.reason
        if self._compilations > MAX_COMPILATIONS and not self.options.must_compile:
            python_because = "the callback keeps changing numbers that compiled code would hold fixed"
        self._replace_job(prepare_job(job.solver, job.cost, self.options, python_because), change)

    def _replace_job(self, job: Job, change: "Change | None") -> None:
        self.store()
        self._release()
        self.carry_over(job, change)
        if job is not self.job:
            self.job, self.plan = job, self._plan_of(job)
        if self.checkpoint is not None:
            self.checkpoint.evidence.forget()

    def _release(self) -> None:
        chunk, pool, self.chunk, self.pool = self.chunk, self.pool, None, None
        if chunk is not None:
            chunk.runner.close()
        if pool is not None:
            pool.close()

    def open_chunk(self, records: Records, row: int, evaluator: Evaluator | None = None) -> Chunk:
        solver, assist = self.job.solver, None
        if solver.consult:

            def assist(records: Records, index: int) -> None:
                self._watching(lambda: solver.assist(records, index))

        witnesses = self.checkpoint.evidence.witnesses if self.checkpoint else None
        self.chunk = Chunk(self.job, records, row, assist, witnesses, evaluator)
        if self.job.placement is not None:  # A kernel, once built, may have forced smaller teams.
            self.plan = replace(self.plan, team_size=self.job.placement.teams.size)
        return self.chunk

    def save(self) -> None:
        if self.checkpoint is not None:
            self.store()
            self.checkpoint.save(self.state, self.job, monotonic() - self.began)

    def slice_seconds(self) -> float:
        return min(self.longest_slice, self.deadline - monotonic())

    def between_slices(self) -> None:
        if self.progress.is_due():
            self.show_progress()
        if self.checkpoint is not None and self.checkpoint.is_due():
            self.save()

    def call_back(self) -> bool:
        """Returns whether the callback stopped the run or changed the cost."""
        if callback := self.options.callback:
            snapshot = self.result(Status.RUNNING)
            answer = self._watching(lambda: callback(snapshot))
            # Only True itself stops a run: a callback often returns whatever its last expression gave.
            self.is_stopped = answer is True or answer is np.True_
        return self.is_stopped or self.change is not None

    def _watching(self, call: Callable[[], Answer]) -> Answer:
        """Call user code, and note whether it changed anything that the cost or the constraints read."""
        if self._watch is None or self._watch.job is not self.job:
            from thalweg.driver.changes import Watch

            self._watch = Watch(self.job)
        self._watch.begin()
        answer = call()
        self.change = self._watch.end() or self.change
        return answer


def share_records(old: Job, new: Job) -> bool:
    return old.stepper.settings.tobytes() == new.stepper.settings.tobytes()
