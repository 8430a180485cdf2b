"""The run of a search by models."""

import math
from collections import deque
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from thalweg.driver.checkpoints.witnesses import Sample
from thalweg.driver.job import Job
from thalweg.driver.run import SlicedRun
from thalweg.driver.single_run import is_noise
from thalweg.engine.host import ASK_COST
from thalweg.evaluators.simulator import CallOutcome
from thalweg.methods.trial_log import Trial, TrialLog
from thalweg.results.result import Result
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.driver.checkpoints.checkpoint import Checkpoint
    from thalweg.workers.calls import PooledCalls

# Empirical: the trials under way for each worker. Those beyond one keep it busy while a slow call is awaited.
BACKLOG = 1.5


class StudyRun(SlicedRun):
    """Outcomes are learnt in the order asked, whenever they finish. So no clock bears on the result."""

    def __init__(
        self, job: Job, study: TrialLog, checkpoint: "Checkpoint | None", began: float, slice_seconds: float
    ) -> None:
        self.study = study
        if checkpoint is not None:
            checkpoint.attach(self.study)
        super().__init__(job, checkpoint, began, slice_seconds)
        self.plan = replace(self.plan, gradient="none")
        self._region = job.solver.region(job.cost)
        self._calls: PooledCalls | None = None
        self._caught: dict[int, BaseException] = {}  # The first, by its number.
        self._quiet_until = 0  # The number of the trial before which there is no callback.
        if checkpoint is not None and checkpoint.is_doubted:
            self._begin_afresh(even_if_same=True)

    def work(self) -> Status:
        study, queue = self.study, deque(self.study.unlearnt)
        window = self._open_workers()
        for number in queue:
            self._submit(number)
        # Even with no time left, a new run gets a moment to find a point to return.
        grace = max(self.deadline, self.pool.ready_by if self.pool else monotonic() + self.longest_slice)
        began, learnt = monotonic(), 0
        while not self.is_stopped:
            if monotonic() >= (grace if len(queue) == len(study.trials) else self.deadline):
                return self._unless_all_crashed(Status.OUT_OF_TIME)
            while len(queue) < window and (new := study.ask()) is not None:
                queue.append(new)
                self._submit(new)
            if not queue:
                return self._unless_all_crashed(study.verdict or Status.OUT_OF_EVALUATIONS)
            if study.trials[queue[0]].outcome is None:
                self._await(queue[0])
            if study.trials[queue[0]].outcome is not None:
                study.learn(number := queue.popleft())
                learnt, now = learnt + 1, monotonic()
                study.hurry((self.deadline - now) * learnt / max(now - began, 1e-9) - len(queue))
                if number >= self._quiet_until and self.call_back() and self.change is not None:
                    self.change = None
                    while any(study.trials[number].outcome is None for number in queue):
                        self._await(queue[0])
                    self._release()  # Workers have the cost as it was.
                    self._begin_afresh(even_if_same=False)
                    return Status.RUNNING
            self.between_slices()
        return Status.STOPPED

    def _open_workers(self) -> int:
        """Returns how many trials to keep under way."""
        if self.options.workers is None or self.options.workers == 1:
            return 1
        from thalweg.workers.calls import PooledCalls
        from thalweg.workers.pools import open_pool

        self.pool = open_pool(self.options.workers, self.job.cost, self.study.simulator.fun)
        self.plan, self._calls = (
            replace(self.plan, workers=self.pool.size),
            PooledCalls(self.job.cost, self.pool),
        )
        self.study.workers = self.pool.size
        return max(int(BACKLOG * self.pool.size), 1)

    def _submit(self, number: int) -> None:
        if self._calls is not None and self.study.trials[number].outcome is None:
            self._calls.submit(number, self.study.trials[number].point)

    def _call(self, point: np.ndarray) -> tuple[CallOutcome, Exception | None]:
        return self.study.simulator.run(self.job.cost.argument(point), *self.job.cost.args)

    def _await(self, number: int) -> None:
        """Make this trial's call; or with workers, record whichever calls finish within a slice."""
        if self._calls is None:
            self._record(number, *self._call(self.study.trials[number].point))
            return
        for finished in self._calls.collect(self.longest_slice):
            self._record(*finished)

    def _record(self, number: int, outcome: CallOutcome, caught: BaseException | None) -> None:
        self.study.record(number, outcome)
        if caught is not None and number < min(self._caught, default=math.inf):
            self._caught = {number: caught}
        self.save()

    def _unless_all_crashed(self, status: Status) -> Status:
        if self._caught and all(trial.outcome.error for trial in self.study.trials if trial.outcome):
            (error,) = self._caught.values()
            error.add_note("Every call of the cost raised an exception. This was the first.")
            raise error
        return status

    def _begin_afresh(self, even_if_same: bool) -> None:
        """After a change that the cost may have read: if its best point shows one, the models are void."""
        ranked = self.study.ranked()
        if not ranked or (then := ranked[0].outcome) is None:
            return
        point = next((trial.point for trial in ranked if self._region.is_feasible(trial.point)), None)
        now = None if point is None else self._call(point)[0]
        if point is ranked[0].point and now is not None and not even_if_same:
            if now.cost == then.cost and np.array_equal(now.outputs, then.outputs):
                return
            if now.cost != then.cost and is_noise(then.cost, now.cost, self._region, point):
                return
        self.study.begin_afresh(ranked[0].point if point is None else point, now)
        # A callback that changes the cost at every call must leave time to get somewhere.
        self._quiet_until = len(self.study.trials) + self.job.solver.width

    def store(self) -> None:
        """The fields let a checkpoint test the cost, and a population go on under a larger limit."""
        ranked, example = self.study.ranked(), self.job.cost.example
        count = sum(trial.is_counted and trial.outcome is not None for trial in self.study.trials)
        points, costs = (
            _sample(ranked[:1]) if ranked else (example[None] * math.nan, np.full((1, 1), math.nan))
        )
        fields = {"nfev": count, "nit": count, "status": Status.RUNNING}
        self.state.fields = {name: np.array([value], np.int64) for name, value in fields.items()}
        self.state.fields |= {"x": points, "fun": costs[0].astype(example.dtype)}
        if ranked and self.checkpoint is not None:
            self.checkpoint.evidence.witnesses.add(ASK_COST, 0, _sample(ranked[-1:]))

    def result(self, halted: Status) -> Result:
        return self.study.result(halted, self.plan)

    def show_progress(self) -> None:
        result = self.result(Status.RUNNING)
        self.progress.show(
            int(result.nfev), self.study.limit, "evaluations", float(result.fun), self.deadline
        )


def _sample(trials: list[Trial]) -> Sample:
    return Sample(
        np.array([t.point for t in trials]), np.array([[t.outcome.cost] for t in trials if t.outcome])
    )
