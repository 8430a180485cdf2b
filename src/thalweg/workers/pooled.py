"""The evaluator that spreads a block's points over a pool of workers."""

import math
from collections import deque
from collections.abc import Iterator
from time import monotonic
from typing import NamedTuple

import numpy as np

from thalweg.engine.host import ASK_GRAM, Block
from thalweg.engine.kinds import KINDS
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.limits.integrations import IntegrationLimit
from thalweg.evaluators.python import PythonEvaluator
from thalweg.workers.cross_check import CrossCheck
from thalweg.workers.pickling import Failure
from thalweg.workers.pools import Pool, Ticket

# Empirical: a task this long hides the cost of sending it, and still lets uneven points be shared out.
TASK_SECONDS = 0.05
POLL_SECONDS = 0.1


class Answers(NamedTuple):
    values: np.ndarray
    gradients: np.ndarray | None
    seconds: float
    failure: Failure | None
    last: tuple[int, bytes, np.ndarray] | None  # As in PythonEvaluator.


def _answer(cost: Cost, kind: int, points: np.ndarray, with_gradients: bool, is_probe: bool) -> Answers:
    """Runs in a worker."""
    gradients = np.empty_like(points) if with_gradients else None
    block = Block(kind, 0, points, np.empty(len(points), points.dtype), gradients, is_probe=is_probe)
    evaluator, began, failure = PythonEvaluator(cost), monotonic(), None
    try:
        with IntegrationLimit():
            evaluator.evaluate(block, math.inf)
    except BaseException as error:
        failure = Failure.of(error)
    if gradients is not None:
        gradients = gradients[: block.answered]
    return Answers(block.values[: block.answered], gradients, monotonic() - began, failure, evaluator.last)


def _residuals(cost: Cost, point: np.ndarray, forgiving: bool) -> np.ndarray | Failure:
    """Runs in a worker."""
    try:
        with IntegrationLimit():
            return next(PythonEvaluator(cost).residuals_at(0, point[None], forgiving))
    except BaseException as error:
        return Failure.of(error)


class PooledEvaluator:
    """Answers are taken in the order of the points, so a run is the same as without workers.

    When it returns early, the other tasks go on: the next block is always the rest of this one. It may then
    have answered nothing, so that a worker that hangs holds up no limit.
    """

    def __init__(self, cost: Cost, pool: Pool) -> None:
        self.pool, self.here = pool, PythonEvaluator(cost)
        self._point_seconds = math.inf
        self._check = CrossCheck(cost)
        self._queue: deque[Ticket] = deque()
        self._arrived: dict[Ticket, Answers] = {}

    def evaluate(self, block: Block, deadline: float) -> None:
        if block.kind == ASK_GRAM:
            self.here.evaluate_gram(block, deadline, self._residuals_at)
            return
        if not KINDS[block.kind].is_cost:
            self.here.evaluate(block, deadline)
            return
        if not self._queue:
            self._hand_out(block)
        while self._queue:
            if self._queue[0] in self._arrived:
                self._take(block, self._arrived.pop(self._queue.popleft()))
            elif block.answered and monotonic() >= deadline:
                break
            else:
                awaited = [ticket for ticket in self._queue if ticket not in self._arrived]
                self._arrived |= self.pool.collect(awaited, POLL_SECONDS)
                has_begun = self._point_seconds < math.inf or monotonic() >= self.pool.ready_by
                if has_begun and monotonic() >= deadline and self._queue[0] not in self._arrived:
                    break
        if self.pool.doubts and self._check.is_due(block.answered):
            self._compare(block)

    def _residuals_at(self, points: np.ndarray, forgiving: bool) -> Iterator[np.ndarray | None]:
        tickets = deque(self.pool.submit(_residuals, point, forgiving) for point in points)
        arrived: dict[Ticket, np.ndarray | Failure] = {}
        while tickets:
            if tickets[0] not in arrived:
                arrived |= self.pool.collect([t for t in tickets if t not in arrived], POLL_SECONDS)
            answer = arrived.pop(tickets.popleft()) if tickets[0] in arrived else None
            if isinstance(answer, Failure):
                raise answer.error()
            yield answer

    def _compare(self, block: Block) -> None:
        """The best point bears on the answer, and the worst shows a penalty that the caller doesn't have."""
        order, answered = np.argsort(block.values[: block.answered]), block.answered
        block.answered = 0  # So that answers that are wrong don't reach the result.
        for row in dict.fromkeys((order[0], order[-1])):
            self._check.compare(block.problem, block.points[row], float(block.values[row]), self.pool.doubts)
        block.answered = answered

    def _hand_out(self, block: Block) -> None:
        count, workers = len(block.points), self.pool.size
        rounds = math.ceil(min(count, count * self._point_seconds / TASK_SECONDS / workers))
        for points in np.array_split(block.points.copy(), min(count, max(rounds, 1) * workers)):
            task = block.kind, points, block.gradients is not None, block.is_probe
            self._queue.append(self.pool.submit(_answer, *task))

    def _take(self, block: Block, answers: Answers) -> None:
        rows = slice(block.answered, block.answered + len(answers.values))
        block.values[rows] = answers.values
        if block.gradients is not None:
            block.gradients[rows] = answers.gradients
        block.answered, self.here.last = rows.stop, answers.last
        if answers.failure is not None:
            raise answers.failure.error()
        self._point_seconds = answers.seconds / len(answers.values)
