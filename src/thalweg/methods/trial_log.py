"""What the driver needs of a method that runs in NumPy, one call of the cost at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.evaluators.cost import Cost
from thalweg.evaluators.simulator import CallOutcome, Simulator, simulator_of
from thalweg.planning.plan import Plan
from thalweg.results.result import History, Result
from thalweg.status import Status

MAX_HISTORY = 512


@dataclass(eq=False)
class Trial:
    point: np.ndarray
    outcome: CallOutcome | None = None  # Until its call has finished.
    restart: int = 0
    is_counted: bool = True  # Not so the call that shows that the cost has changed.


class TrialLog(ABC):
    """Trials are numbered in the order asked. An outcome is recorded as it comes, and may be learnt later."""

    def __init__(self, cost: Cost, limit: int) -> None:
        self.cost, self.limit = cost, limit
        self.simulator: Simulator = simulator_of(cost.fun)
        self.trials: list[Trial] = []
        self.verdict = Status.RUNNING  # Once there is one, nothing more is asked for.
        self.workers = 1  # How many calls can be made at once.

    @property
    def asked(self) -> int:
        return sum(trial.is_counted for trial in self.trials)

    def record(self, number: int, outcome: CallOutcome) -> None:
        self.trials[number].outcome = outcome

    def hurry(self, calls: float) -> None:  # noqa: B027
        """Time is left for only so many more calls, which matters if the last have a use of their own."""

    @property
    @abstractmethod
    def unlearnt(self) -> list[int]: ...

    @abstractmethod
    def ask(self) -> int | None:
        """The number of a new trial, unless there can be none for now."""

    @abstractmethod
    def learn(self, number: int) -> None:
        """Give the models an outcome that has been recorded."""

    @abstractmethod
    def begin_afresh(self, point: np.ndarray, outcome: CallOutcome | None) -> None:
        """The cost has changed. Only this point's new outcome, if it has one, bears on the answer."""

    @abstractmethod
    def ranked(self) -> list[Trial]:
        """The trials that have a cost, best first."""

    @abstractmethod
    def result(self, status: Status, plan: Plan) -> Result:
        """The best so far. `status` is why the run has halted, or RUNNING."""

    @abstractmethod
    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As a part of a header, under "study", and as named arrays."""

    @abstractmethod
    def unpack(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `pack`, for a new log."""


def history_of_trials(costs: np.ndarray, restarts: list[int]) -> History:
    """From each trial's cost, which is NaN unless it is feasible."""
    restart = np.array(restarts, np.int64)
    parts = np.split(costs, np.flatnonzero(np.diff(restart)) + 1)
    within = np.concatenate([np.fmin.accumulate(part) for part in parts])
    rows = np.linspace(0, len(costs) - 1, min(len(costs), MAX_HISTORY)).round().astype(np.int64)
    return History(rows + 1, np.fmin.accumulate(costs)[rows], restart[rows], within[rows])
