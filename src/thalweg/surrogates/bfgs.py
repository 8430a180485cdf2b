"""BFGS with forward differences and a close line search (Nocedal and Wright 2006, chapters 3, 6 and 8).

A quadratic model needs of the order of n squared points before it finds a narrow valley, and more if the cost
is far from quadratic. One exact gradient points straight across it. So a descent turns to this while the cost
proves smooth. The differences are taken along the Hessian's own axes, where they lose the fewest digits.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from thalweg.surrogates.space import SampleSet

# Tuned on BBOB instances 1 to 10.
FLATNESS = (
    1e4  # The first Hessian is too small by this factor, since BFGS soon mends that, and not the reverse.
)
TRUST = 0.35  # The power to which it takes the shape of the trust region.
DIFFERENCE = 1e-5  # As a share of the last step.
CLOSE, MAX_TRIALS = 0.3, 8  # A line search ends when the next length would differ by less than this share.
LADDER = (1, 0.3, 3, 0.1, 0.02)  # Multiples of a length that are tried together, where there are workers.
MAX_MOVE, MIN_MOVE, RESOLUTION = 0.3, 1e-12, 1e-12  # Of the unit cube, and of the cost.


@dataclass
class Bfgs:
    """All variables are real. Each iteration begins at the best sample of the descent, whoever found it."""

    root: np.ndarray  # The Hessian is root.T @ root.
    step: np.ndarray  # The last one.
    base: int = -1  # The sample that the last gradient was taken at.
    gradient: np.ndarray | None = None
    direction: np.ndarray | None = None  # During a line search.
    lengths: list[float] = field(default_factory=list)  # Of its trials.
    iterate: int = -1  # The sample that the present points start from.
    queue: list[list[float]] = field(default_factory=list)  # Coordinates that are still to be asked for.
    asked: list[int] = field(default_factory=list)  # The samples of this gradient, or of this line search.
    iterations: int = 0
    has_converged: bool = False
    has_failed: bool = False  # At a kink, a plateau or a failure, or in noise.

    @classmethod
    def within(cls, frame: np.ndarray) -> "Bfgs":
        """To go on from a trust region, which is this matrix times the unit ball."""
        axes, sizes, _ = np.linalg.svd(frame)
        typical = np.exp(np.log(sizes).mean())
        return cls((axes / (typical * (sizes / typical) ** TRUST)).T, sizes[-1] * axes[:, -1])

    def propose(self, samples: SampleSet, centre: int, is_crowded: bool) -> np.ndarray | None:
        """The coordinates of sample number `len(samples)`. None if it has to wait, or has ended."""
        if not self.queue and samples.is_told[self.asked].all():
            if self.direction is None and self.asked:
                self._begin_line_search(samples, is_crowded)
            elif not self.asked or not self._extend_line_search(samples, is_crowded):
                self._begin_gradient(samples, centre)
        if self.has_converged or self.has_failed or not self.queue:
            return None
        self.asked.append(len(samples))
        return np.array(self.queue.pop(0))

    def _begin_gradient(self, samples: SampleSet, centre: int) -> None:
        x = samples.units[centre]
        if self.iterate not in (-1, centre):
            self.step = x - samples.units[self.iterate]
        length = float(np.linalg.norm(self.step))
        is_inside = np.minimum(x, 1 - x) > DIFFERENCE * length + MIN_MOVE
        axes, roots = np.eye(len(x)), np.linalg.norm(self.root, axis=0)
        if is_inside.any():
            _, roots[is_inside], axes[np.ix_(is_inside, is_inside)] = np.linalg.svd(
                self.root[:, is_inside], full_matrices=False
            )
        sizes = DIFFERENCE * np.minimum(np.linalg.norm(self.root @ self.step) / roots, length)
        if self.gradient is not None:  # Any shorter would be lost in the cost's rounding.
            rounding = 2 * math.sqrt(np.spacing(abs(samples.costs[centre])))
            sizes = np.maximum(sizes, np.minimum(rounding / roots, 0.01 * length))
        moves = np.maximum(sizes, MIN_MOVE)[:, None] * axes
        moves[(abs(x + moves - 0.5) > 0.5).any(axis=1)] *= -1
        self.queue, self.asked = np.clip(x + moves, 0, 1).tolist(), []
        self.iterate, self.direction = centre, None

    def _begin_line_search(self, samples: SampleSet, is_crowded: bool) -> None:
        x, cost = samples.units[self.iterate], samples.costs[self.iterate]
        moves, rises = samples.units[self.asked] - x, samples.costs[self.asked] - cost
        if not (np.isfinite(rises).all() and rises.any()):
            self.has_failed = True
            return
        if self.gradient is not None:
            rises -= np.sum((moves @ self.root.T) ** 2, axis=1) / 2
        sizes = np.linalg.norm(moves, axis=1) + 1e-300
        gradient = np.linalg.lstsq(moves / sizes[:, None], rises / sizes, rcond=None)[0]
        gain = math.inf if self.gradient is None else samples.costs[self.base] - cost
        self._update(gradient)
        direction = _newton_direction(self.root, gradient, x)
        slope, reach = gradient @ direction, abs(direction).max()
        if not np.isfinite(slope):
            self.has_failed = True
        elif max(-slope, gain) <= RESOLUTION * abs(cost) or reach < MIN_MOVE:
            self.has_converged = True
        else:
            self.base, self.gradient = self.iterate, gradient
            self.direction, self.lengths, self.asked = direction, [], []
            farthest = min(MAX_MOVE / reach, 10 * np.linalg.norm(self.step) / np.linalg.norm(direction))
            self._try(x, min(1, farthest, 2 * gain / -slope), is_crowded)

    def _update(self, gradient: np.ndarray) -> None:
        """In the factored form of Dennis and Schnabel (1983, section 9.2)."""
        if self.gradient is None:
            self.root = self.root * math.sqrt(math.hypot(*np.linalg.solve(self.root.T, gradient)) / FLATNESS)
        elif (curvature := self.step @ (change := gradient - self.gradient)) > 0:
            v = self.root @ self.step
            v *= math.sqrt(curvature) / np.linalg.norm(v)
            root = self.root + np.outer(v / curvature, change - v @ self.root)
            self.root = root if np.isfinite(root).all() else self.root

    def _try(self, x: np.ndarray, length: float, is_crowded: bool) -> None:
        assert self.direction is not None
        for share in LADDER if is_crowded else LADDER[:1]:
            if (units := np.clip(x + share * length * self.direction, 0, 1).tolist()) not in self.queue:
                self.lengths.append(float(share * length))
                self.queue.append(units)

    def _extend_line_search(self, samples: SampleSet, is_crowded: bool) -> bool:
        """Returns whether it goes on."""
        assert self.gradient is not None and self.direction is not None
        order = np.argsort([0, *self.lengths])
        lengths, rows = np.array([0, *self.lengths])[order], np.array([self.iterate, *self.asked])[order]
        rises = np.where(samples.has_value[rows], samples.costs[rows] - samples.costs[self.iterate], math.inf)
        best, x = int(rises.argmin()), samples.units[self.iterate]
        length = _next_length(lengths, rises, self.gradient @ self.direction)
        is_close = (
            abs(length - lengths[best]) < CLOSE * lengths[best] or length <= 0 or (is_crowded and best > 0)
        )
        is_new = (
            abs(np.clip(x + length * self.direction, 0, 1) - samples.units[rows]).max(axis=1).min() > MIN_MOVE
        )
        if is_new and not is_close and len(self.lengths) < MAX_TRIALS:
            self._try(x, length, is_crowded)
            return True
        # Only the trust region can follow the edge of a region where calls fail.
        self.has_failed = best == 0 or not np.isfinite(rises[: best + 2]).all()
        self.iterations += not self.has_failed
        return False


def _newton_direction(root: np.ndarray, gradient: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A variable is held at its bound if the gradient or the step would take it outside."""
    direction, is_free = -gradient, np.ones(len(x), bool)
    for turn in range(len(x) + 1):
        is_leaving = ((x <= 0) & (direction < 0)) | ((x >= 1) & (direction > 0))
        if turn and not is_leaving.any():
            break
        is_free &= ~is_leaving
        direction = np.zeros(len(x))
        if is_free.any():
            _, roots, axes = np.linalg.svd(root[:, is_free], full_matrices=False)
            direction[is_free] = -(axes @ gradient[is_free] / roots**2) @ axes
    return direction


def _next_length(lengths: np.ndarray, rises: np.ndarray, slope: float) -> float:
    """The minimum of a parabola through the best trials, which are sorted by length from 0."""
    best = int(rises.argmin())
    if best == 0 or len(lengths) == 2:
        length = lengths[1]
        bend = (rises[1] - slope * length) / length**2
        return float(np.clip(-slope / (2 * bend), length / 100, 10 * length) if bend > 0 else 10 * length)
    first = min(best - 1, len(lengths) - 3)
    (a, b, c), (left, right) = (
        lengths[first : first + 3],
        (np.diff(rises) / np.diff(lengths))[first : first + 2],
    )
    bend = (right - left) / (c - a)
    return float(min((a + b - left / bend) / 2, 10 * lengths[best]) if bend > 0 else 10 * lengths[best])
