"""The cost around one answer, in units of chi-squared."""

import math
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import numpy as np

from thalweg.fitting.curvature import natural_steps, slope
from thalweg.fitting.problem import FitProblem, VectorFunction

CORRECTIONS = 8  # That bring a point back onto curved equalities.
GROWTH, MOST_RUNGS, HALVINGS = 4, 30, 12  # In looking for the distance at which the cost has risen.


class Limits(NamedTuple):
    """What a fit's constraints and options allow."""

    is_feasible: Callable[[np.ndarray], bool] | None
    equalities: VectorFunction | None
    calls: float = math.inf
    deadline: float = math.inf  # By `time.monotonic`.


class Crossing(NamedTuple):
    """Two distances along a line, with the cost below a level at the first and not at the second."""

    inner: float
    outer: float
    rise: float  # At `outer`: NaN if that is out of bounds, and below the level if the walk gave up.

    @property
    def end(self) -> float:
        """The farther of the two at which the cost has a value."""
        return self.outer if math.isfinite(self.rise) else self.inner


class Neighbourhood:
    """Offsets are [points, axes]. The axes are the parameters that vary, less one for each equality."""

    def __init__(self, problem: FitProblem, row: int, x: np.ndarray, unit: float, limits: Limits) -> None:
        self.problem, self.row, self.x, self.unit, self.limits = problem, row, x, unit, limits
        (self.lower, self.upper), self.arguments = problem.box(row), problem.arguments(row)
        self.axes, self.calls = np.flatnonzero(self.lower < self.upper), 0
        self.compiled: Callable[[int, np.ndarray], tuple[np.ndarray, list[int]]] | None = None
        if limits.equalities:
            self._eliminate(limits.equalities, natural_steps(x, x * math.nan))
        self.fun = self._costs(x[None])[0] if self.can_afford(1) else math.nan

    def _eliminate(self, equalities: VectorFunction, steps: np.ndarray) -> None:
        from scipy.linalg import qr

        columns = [slope(equalities, self.x, i, steps, self.lower, self.upper) for i in self.axes.tolist()]
        normals, is_inside = (
            np.nan_to_num(np.transpose(columns)),
            (self.lower < self.x) & (self.x < self.upper),
        )
        order = qr(normals * (steps * np.where(is_inside, 1, 1e-6))[self.axes], pivoting=True)[2]
        tied, rest = order[: len(normals)], np.sort(order[len(normals) :])
        self._tied, self.axes = self.axes[tied], self.axes[rest]
        self._correction, self._held = np.linalg.pinv(normals[:, tied]), equalities(self.x)

    def points(self, offsets: np.ndarray) -> np.ndarray:
        points = np.repeat(self.x[None], len(offsets), axis=0)
        points[:, self.axes] += offsets
        if equalities := self.limits.equalities:
            for point in [*points] * CORRECTIONS:
                if self._is_inside(point):
                    point[self._tied] -= self._correction @ (equalities(point) - self._held)
        return points

    def _is_inside(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((self.lower <= points) & (points <= self.upper)).all(axis=-1))

    def rises(self, offsets: np.ndarray) -> np.ndarray:
        """Infinite where the cost has no value, and NaN where the bounds or the limits forbid a call."""
        points, rises = self.points(offsets), np.full(len(offsets), math.nan)
        is_allowed = self._is_inside(points) & self.can_afford(len(points))
        if is_feasible := self.limits.is_feasible:
            is_allowed[is_allowed] = [is_feasible(point) for point in points[is_allowed]]
        rises[is_allowed] = (self._costs(points[is_allowed]) - self.fun) / self.unit
        return rises

    def can_afford(self, calls: int) -> bool:
        return self.calls + calls <= self.limits.calls and monotonic() < self.limits.deadline

    def _costs(self, points: np.ndarray) -> np.ndarray:
        self.calls += len(points)
        costs, left = np.empty(len(points)), list(range(len(points)))
        if self.compiled and left:
            costs, left = self.compiled(self.row, points)
        for k in left:
            try:
                costs[k] = self.problem.cost(points[k].copy(), *self.arguments)
            except Exception:  # The fit never came here, so this is no reason to end it.
                costs[k] = math.inf
        costs[~np.isfinite(costs)] = math.inf
        return costs

    def line(self, axis: int, start: np.ndarray | None = None) -> Callable[[float], float]:
        """The rise as a function of the distance along an axis, from the answer or from an offset."""
        direction = np.eye(1, len(self.axes), axis)
        origin, base = (0, 0) if start is None else (start, self.rises(start[None])[0])
        return lambda distance: float(self.rises(origin + distance * direction)[0] - base)


def crossing(line: Callable[[float], float], level: float, guess: float, reach: float) -> Crossing:
    """Walk from 0 in the direction of `guess`, and no farther than `reach`, until the rise is at the level.

    It ends far above the level only where a jump leaves nothing between.
    """
    most = GROWTH**2 * level
    inner, outer, rise = 0.0, guess, line(guess)
    for _ in range(MOST_RUNGS):
        if rise < level:
            if abs(outer) >= reach:
                break
            inner, outer = outer, math.copysign(min(GROWTH * abs(outer), reach), guess)
            rise = line(outer)
        elif inner or rise < most:
            break
        elif (nearer := line(outer / GROWTH)) < level:
            inner = outer / GROWTH
        else:
            outer, rise = outer / GROWTH, nearer
    for _ in range(HALVINGS):
        if rise < most or not inner:
            break
        if (found := line(middle := (inner + outer) / 2)) < level:
            inner = middle
        else:
            outer, rise = middle, found
    return Crossing(inner, outer, rise)
