"""Which of the points that compiled code has given up go to Python, and how long it may work at each.

A solver fails, or a loop never ends, at thousands of points that the user never chose, and Python takes long
to say so. So after each answer in vain more points are passed over, until an answer is of use again.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import numpy as np

from thalweg.compiler.program import Program
from thalweg.engine.host import ASK_CONSTRAINTS, Block
from thalweg.engine.stepper import Records
from thalweg.evaluators.limits.integrations import MAX_DEFERRED_STEPS, IntegrationLimit
from thalweg.evaluators.limits.loops import LEAST_TRIPS, MAX_TRIPS, LoopLimit

Ask = Callable[[Block, float], None]

# All empirical.
TRUSTED_FAILURES = 24
REMOTE_FAILURES = 3  # Counted in advance: a descent gets past a few such points by shorter steps.
NEAR = 0.25  # As a share of each variable.


@dataclass
class _Streak:
    failures: int = 0  # Answers in a row that were in vain.
    passed_over: int = 0  # Points since the last answer.


class Deferrals:
    """For the records of one chunk. Each problem has its own counts, so chunks and deadlines change nothing.

    An answer is in vain if it has no value. A fit is stricter with a remote point, one far from a best point
    that compiled code did answer: Python gets little time there, and its cost must rival the best.
    """

    def __init__(self, program: Program, records: Records, is_fit: bool) -> None:
        self._records = records
        self._is_rationed, self._is_fit = program.is_slow or is_fit, is_fit
        self._streaks: defaultdict[tuple[int, bool], _Streak] = defaultdict(_Streak)
        self._least: dict[int, float] = {}  # Of Python's costs.
        loops = program.open_loops
        self._limits = {
            False: (IntegrationLimit(MAX_DEFERRED_STEPS, shrinks=True), LoopLimit(loops, MAX_TRIPS)),
            True: (IntegrationLimit.optional(), LoopLimit(loops | program.long_loops, LEAST_TRIPS)),
        }

    def answer(self, ask: Ask, block: Block, deadline: float) -> None:
        """Fill in the flagged points of the block."""
        may_pass = self._is_rationed and block.kind != ASK_CONSTRAINTS
        for start, stop in _spans(block.unvalued(), are_single=may_pass):
            part = block.rows(start, stop)
            try:
                if may_pass:
                    self._ration(ask, part, deadline, *self._best_after(block.rows(0, start)))
                else:
                    self._ask(ask, part, deadline, False)
            finally:
                block.answered = start + part.answered
            if monotonic() >= deadline:
                return
        block.answered = len(block.points)

    def _ask(self, ask: Ask, part: Block, deadline: float, is_remote: bool) -> None:
        steps, trips = self._limits[is_remote]
        with steps, trips:
            ask(part, deadline)

    def _best_after(self, answered: Block) -> tuple[np.ndarray, float]:
        """The best point and its cost, once the ledger has taken these answers."""
        ledger, centre = (
            self._records.ledger[answered.problem],
            self._records.array("rules.best")[answered.problem],
        )
        lowest = float(np.fmin(ledger["best_cost"], math.inf)) if ledger["evaluations"] else math.inf
        answered = answered.without_derivatives(len(centre))
        if not (answered.values < lowest).any():
            return centre, lowest
        row = np.nanargmin(answered.values)
        return answered.points[row], float(answered.values[row])

    def _ration(self, ask: Ask, point: Block, deadline: float, centre: np.ndarray, lowest: float) -> None:
        problem, least = point.problem, self._least.get(point.problem, math.inf)
        is_far = (abs(point.points[0, : len(centre)] - centre) > NEAR * abs(centre))[centre != 0].any()
        is_remote = bool(self._is_fit and lowest < least and is_far)
        streak = self._streaks[problem, is_remote]
        gap = (
            (streak.failures + REMOTE_FAILURES) ** 2
            if is_remote
            else (streak.failures - TRUSTED_FAILURES) // 2
        )
        if streak.passed_over < gap - 1:
            point.values[...] = math.nan
            if point.gradients is not None:
                point.gradients[...] = math.nan
            point.answered, streak.passed_over = 1, streak.passed_over + 1
            return
        self._ask(ask, point, deadline, is_remote)
        if point.answered:
            cost = point.values.item(0)
            is_of_use = cost <= lowest + abs(lowest) if is_remote else not math.isnan(cost)
            streak.failures, streak.passed_over = 0 if is_of_use else streak.failures + 1, 0
            self._least[problem] = min(least, cost)


def _spans(rows: list[int], are_single: bool) -> list[tuple[int, int]]:
    """Otherwise neighbours go together, as a block of one point costs more than a cheap call."""
    spans: list[tuple[int, int]] = []
    for row in rows:
        is_next = not are_single and spans and spans[-1][1] == row
        spans.append((spans.pop()[0] if is_next else row, row + 1))
    return spans
