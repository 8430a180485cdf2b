"""The first step along each axis, which also finds how far each variable must move to matter.

A guess may be wrong by many decades, or be a place on a scale whose origin is far away, so a step that is a
share of its size may have no effect, or far too much.
"""

from dataclasses import dataclass

import numpy as np

from thalweg.surrogates.residuals.models import Calls, Evaluation, Round, SquaresProblem

# Empirical.
FIRST_STEP = 0.002  # As a share of the variable's size.
ATTEMPTS = 8
LOST, FAINT, LOUD = 1e-13, 1e-4, 0.3  # Changes of the residuals, as shares of them.
LINEAR = 0.05  # The most that a slope changes over a step that may be lengthened again.
OUTLYING = 50  # A change that is this many times the others' may have gone past all that the variable does.


@dataclass
class Axis:
    step: float  # The next, or 0 for none.
    size: float
    slopes: np.ndarray
    change: float = np.nan  # The norm of the residuals' change, over the last step that was kept.
    evaluation: Evaluation | None = None
    is_lengthened: bool = False
    misses: int = 0  # Steps that failed, or had no effect.

    def take(self, centre: Evaluation, moved: Evaluation) -> None:
        length, norm = float(np.sum(moved.x - centre.x)), np.linalg.norm(centre.residuals)
        if moved.cost == np.inf or length == 0:
            self.misses += 1
            self.step *= -(0.1 ** (self.misses - 1)) * (self.evaluation is None and self.misses < 4)
            return
        slopes = (moved.residuals - centre.residuals) / length
        change, step, self.step = float(np.linalg.norm(slopes) * abs(length)), self.step, 0
        if self.is_lengthened:
            is_linear = np.linalg.norm(slopes - self.slopes) * abs(length) < LINEAR * change
            if not (is_linear or self.change <= LOST * norm):
                return
            if is_linear or change > FAINT * norm:
                self.size = max(self.size, abs(length) * (10 if is_linear else 1))
        self.slopes, self.change, self.evaluation = slopes, change, moved
        self.misses += change <= LOST * norm
        if change < FAINT * norm * (100 if self.is_lengthened else 1) and self.misses < 4:
            self.step, self.is_lengthened = step * (1e4 if change <= LOST * norm else 100), True


def open_axes(problem: SquaresProblem, centre: Evaluation) -> Calls[list[Axis]]:
    x, widths, norm = centre.x, problem.upper - problem.lower, np.linalg.norm(centre.residuals)
    sizes = np.minimum(np.where(x == 0, 1, abs(x)), widths)
    steps = FIRST_STEP * sizes * np.where(x < 0, -1, 1)
    steps[(x + steps > problem.upper) | (x + steps < problem.lower)] *= -1
    axes = [Axis(step, size, 0 * centre.residuals) for step, size in zip(steps, sizes, strict=True)]
    for _ in range(ATTEMPTS):
        steps = np.array([axis.step for axis in axes])
        if not len(rows := np.flatnonzero(steps)):
            break
        for row, moved in zip(rows, (yield Round(x + np.diag(steps)[rows])), strict=True):
            axes[row].take(centre, moved)
        changes = np.nan_to_num([axis.change for axis in axes])
        for row in rows if len(x) > 1 else ():
            usual = np.median(np.delete(changes, row))
            if changes[row] > max(LOUD * norm, OUTLYING * usual) and usual and not axes[row].is_lengthened:
                axes[row].step, axes[row].size = steps[row] / 100, axes[row].size / 100
    return axes
