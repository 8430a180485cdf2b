"""A compiled cost that has side effects, which Python replays for each point in turn.

A call of the cost that the solve didn't need would show. So Python checks compiled code by taking some of
the solve's own points, in place of their replay.
"""

import math
from functools import partial
from time import monotonic

import numpy as np

from thalweg.compiler.agreement import NEAR_ULPS, agrees, reconcile
from thalweg.compiler.interpreter.effects.script import Intercepted
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, Block
from thalweg.engine.kinds import KINDS
from thalweg.engine.stepper import Records
from thalweg.evaluators.compiled import CompiledEvaluator, Mismatch, Scales
from thalweg.evaluators.native import NativeCode, Programs
from thalweg.evaluators.region import FeasibleRegion
from thalweg.planning.workload import Pacing

MAX_NUMBERS = 2**17  # That wait for their replay.
CHECK_SPACING = 4  # Python takes the points numbered 0, 1, 4, 16 and so on.


class ReplayingEvaluator(CompiledEvaluator):
    def __init__(
        self, region: FeasibleRegion, programs: Programs, pacing: Pacing, scales: Scales, records: Records
    ) -> None:
        super().__init__(region, programs, pacing, scales, records)
        assert programs.cost.replay is not None
        shown, self._script = programs.cost.replay
        self._shown = NativeCode(Programs(shown, shown))  # As for constraints, each point has many values.
        self._outputs = shown.outputs
        self._done = self._next_check = 0
        self._last: np.ndarray | None = None  # The numbers of the latest point, unless Python answered it.
        self._is_single = False  # The form that the last request used, which needs no more compiling.

    def _numbers(self, problem: int, points: np.ndarray, single: bool = False) -> np.ndarray:
        """Each point's cost, which is NaN if Python must answer it, and then what its effects read."""
        numbers = np.empty((len(points), self._outputs), points.dtype)
        self._shown.evaluate(
            Block(ASK_CONSTRAINTS, problem, np.ascontiguousarray(points), numbers, None), single
        )
        return numbers

    def evaluate(self, block: Block, deadline: float) -> None:
        about = KINDS[block.kind]
        if not about.is_cost or self.code.programs.serving(block.kind)[0] is None:
            super().evaluate(block, deadline)
            return
        single = self._is_single = about.has_derivatives and not self.is_batch
        costs = block if block.kind == ASK_COST else block.without_derivatives(self.cost.example.size)
        flagged = set(block.unvalued() if about.has_derivatives and self.code.evaluate(block, single) else ())
        length = max(1, MAX_NUMBERS // self._outputs)
        for start in range(0, len(block.points), length):
            part = slice(start, start + length)
            if about.has_derivatives and self._outputs == 1:  # A mere count needs no second program.
                numbers = costs.values[part, None]
            else:
                numbers = self._numbers(block.problem, costs.points[part], single)
            if not about.outputs:  # So the result is the very number that the effects saw.
                block.values[part] = numbers[:, 0]
            try:
                self._replay(block, numbers, flagged, deadline)
            except Intercepted as error:
                raise Mismatch(str(error)) from error
            if monotonic() >= deadline:
                return

    def _replay(self, block: Block, numbers: np.ndarray, flagged: set[int], deadline: float) -> None:
        play, skips, start = self._script.play, self._script.only_last_counts, block.answered
        last = start + len(numbers) - 1
        for row, value in enumerate(numbers[:, 0].tolist(), start):
            if value != value or row in flagged:
                block.values[row] = math.nan
                self.fill_in(block.rows(row, row + 1), math.inf)
            elif self._done >= self._next_check:
                self._next_check = max(1, self._done * CHECK_SPACING)
                self._check(block.problem, block.points[row, : self.cost.example.size], value)
            elif skips and row < last:
                block.answered, self._done = row + 1, self._done + 1
                continue
            else:
                play(numbers[row - start])
            self._last = numbers[row - start].copy() if skips and value == value else None
            block.answered, self._done = row + 1, self._done + 1
            if monotonic() >= deadline:
                return

    def _compiled_at(self, problem: int, point: np.ndarray) -> np.ndarray:
        return self._numbers(problem, point[None], self._is_single)[0, :1]

    def _check(self, problem: int, point: np.ndarray, compiled: float) -> None:
        values, scales = np.empty(1), self._scales
        self.python.evaluate(Block(ASK_COST, problem, point[None], values, None), math.inf)
        tolerance = self.tolerance
        if not agrees(compiled, values[0], point.dtype, scales.cost, tolerance):
            # The two round alike, so compiled code can show how much.
            around = self.region.of_problem(problem).surroundings(ASK_COST, problem)
            around = around._replace(values=partial(self._compiled_at, problem))
            if reconcile(values[0], compiled, point, around, scales.cost, tolerance) is None:
                raise Mismatch(
                    f"at x = {point}, the compiled cost gave {compiled} and Python gave {values[0]}"
                )
        if self._done <= 1 and 0 < abs(compiled) < (scales.cost or math.inf):
            scales.cost = abs(compiled)

    def confirm(self, problem: int, x: np.ndarray, value: float) -> float:
        """Python is called only for an answer on the edge of a jump, where it may be on the other side.

        It is also called in place of a solver that agrees only to a tolerance, if the call can be undone.
        """
        if self.code.programs.tolerance and self._last is not None:
            reference = super().confirm(problem, x, value)
            self._script.play(self._last)
            return reference
        shares = np.cos(np.arange(16 * x.size) ** 2).reshape(16, -1) * (NEAR_ULPS * np.finfo(x.dtype).eps)
        variables = self.region.of_problem(problem).variables
        near = np.clip(x * (1 + shares * ~variables.integer), variables.lower, variables.upper).astype(
            x.dtype
        )
        values = self._numbers(problem, near, self._is_single)[:, 0]
        if agrees(values[~np.isnan(values)], value, x.dtype, self._scales.cost, self.code.programs.tolerance):
            self.confirm_constraints(problem, x)
            return value
        return super().confirm(problem, x, value)
