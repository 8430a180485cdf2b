"""A few of the points that a run evaluated in Python, which later show whether the problem is the same."""

from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, Block
from thalweg.engine.stepper import Records
from thalweg.evaluators.cost import Evaluator

# How many are kept for each problem, by whether it is one of a batch.
KEPT = {False: {ASK_COST: 12, ASK_CONSTRAINTS: 48}, True: {ASK_COST: 2, ASK_CONSTRAINTS: 4}}
PENDING_NUMBERS = 2**14  # Coordinates that are gathered before a choice is made among them.


class Sample(NamedTuple):
    points: np.ndarray  # [count, size]
    values: np.ndarray  # [count, outputs]


class Witnesses:
    """Noting what was evaluated anyway costs a slow simulator no further calls."""

    def __init__(self, widths: np.ndarray, is_batch: bool) -> None:
        self._widths, self._most = widths, KEPT[is_batch]
        # By the kind of request and the row, in order of worth. The last is the nearest to the best point.
        self._chosen: dict[tuple[int, int], Sample] = {}
        self._pending: dict[int, list[Sample]] = {}  # By kind, all of one problem.
        self._numbers = 0
        self._problem: tuple[Records, int] | None = None

    def watching(self, evaluator: Evaluator, records: Records, with_costs: bool = True) -> Evaluator:
        return _Watching(self, evaluator, records, with_costs)

    def note(self, records: Records, block: Block) -> None:
        if self._problem is not None and (
            self._problem[0] is not records
            or self._problem[1] != block.problem
            or self._numbers > PENDING_NUMBERS
        ):
            self._choose()
        self._problem, count = (records, block.problem), block.answered
        block = block.without_derivatives(len(self._widths))
        sample = Sample(block.points[:count].copy(), block.values[:count].reshape(count, -1).astype(float))
        self._pending.setdefault(block.kind, []).append(sample)
        self._numbers += sample.points.size

    def add(self, kind: int, row: int, sample: Sample) -> None:
        self._chosen[kind, row] = sample

    def of_kind(self, kind: int) -> dict[int, Sample]:
        """By row."""
        self._choose()
        return {row: sample for (its_kind, row), sample in self._chosen.items() if its_kind == kind}

    def _choose(self) -> None:
        if self._problem is None:
            return
        records, index = self._problem
        row, best = records.first + index, records.array("rules.best")[index]
        for kind, samples in self._pending.items():
            earlier = [self._chosen[kind, row]] if (kind, row) in self._chosen else []
            points, values = map(np.concatenate, zip(*earlier, *samples, strict=True))
            chosen = self._order(points, values, best, self._most[kind])
            self._chosen[kind, row] = Sample(points[chosen], values[chosen])
        self._pending, self._numbers, self._problem = {}, 0, None

    def _order(self, points: np.ndarray, values: np.ndarray, best: np.ndarray, most: int) -> list[int]:
        """By turns: those that rise most steeply from the best point, as just past the edge of a penalty, and
        those far from all the others."""
        with np.errstate(all="ignore"):
            places = points / self._widths
            distances = abs(places - best / self._widths).max(axis=1)
            nearest = int(distances.argmin())
            rises = np.where(values == values[nearest], 0, abs(values - values[nearest])).max(axis=1)
            slopes = np.where(np.isnan(rises), np.inf, rises / distances)
            steep = np.lexsort((distances, -slopes))[:most].tolist()
            far = []
            for _ in range(-(-most // 2)):
                far.append(int(distances.argmax()))
                distances = np.minimum(distances, abs(places - places[far[-1]]).max(axis=1))
        turns = dict.fromkeys(chain.from_iterable(zip_longest(steep, far, fillvalue=nearest)))
        return [*[index for index in turns if index != nearest][:most], nearest]


class _Watching(NamedTuple):
    witnesses: Witnesses
    evaluator: Evaluator
    records: Records
    with_costs: bool

    def evaluate(self, block: Block, deadline: float) -> None:
        try:
            self.evaluator.evaluate(block, deadline)
        finally:
            if block.answered and not block.is_probe and (self.with_costs or block.kind == ASK_CONSTRAINTS):
                self.witnesses.note(self.records, block)
