"""The unit cube in which models are fitted, and what has been seen in it."""

import math
from collections.abc import Iterator

import numpy as np

from thalweg.problem.variables import Variables

VAST = 1e100


class UnitCube:
    """One coordinate from 0 to 1 for each free variable. The values of a discrete one have equal shares."""

    def __init__(self, variables: Variables) -> None:
        self.variables, free = variables, variables.free
        self.size, self.discrete = len(free), variables.integers | variables.all_fixed
        self.reals = np.flatnonzero(~self.discrete)
        self.unordered = np.isin(free, list(variables.choices))
        self.ordered = self.discrete & ~self.unordered
        lower, upper = (
            np.where(self.discrete, end[free].astype(float), 0) for end in (variables.lower, variables.upper)
        )
        self.levels = upper - lower + 1
        self.count = math.prod(self.levels.tolist()) if self.discrete.all() else math.inf
        self._low, self._high = variables.low.astype(float), variables.high.astype(float)
        self._width = np.where(self._high > self._low, self._high - self._low, 1)

    def points(self, units: np.ndarray) -> np.ndarray:
        """The user's points [..., variables] at these coordinates [..., size]. A face is exactly a bound."""
        variables = self.variables
        points = variables.points((1 - units) * self._low + units * self._high)
        for end, is_on in ((variables.lower, units <= 0), (variables.upper, units >= 1)):
            points[..., variables.free] = np.where(is_on, end[variables.free], points[..., variables.free])
        return points

    def units(self, points: np.ndarray) -> np.ndarray:
        return np.clip((self.variables.rows(points) - self._low) / self._width, 0, 1)

    def snapped(self, units: np.ndarray) -> np.ndarray:
        """The nearest coordinates that stand for a point."""
        units = np.clip(units, 0, 1)
        return self.units(self.points(units)) if self.discrete.any() else units

    def is_alike(self, units: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Whether coordinates [..., size] have the other's values of the discrete variables."""
        return (units == other)[..., self.discrete].all(axis=-1)

    def neighbours(self, point: np.ndarray, steps: int) -> Iterator[np.ndarray]:
        """The point with one real variable moved by so many units in the last place, away from its bounds."""
        units, variables = self.units(point), self.variables
        for j in self.reals[np.argsort(abs(units[self.reals] - 0.5), kind="stable")]:
            moved, k = point.copy(), variables.free[j]
            inwards = (variables.lower if units[j] > 0.5 else variables.upper)[k] - point[k]
            shift = steps * np.spacing(abs(point[k] or inwards))
            if shift <= abs(inwards):
                moved[k] += np.copysign(shift, inwards)
                yield moved

    def features(self, units: np.ndarray) -> np.ndarray:
        """Coordinates in which any two values of a `Choice` are one apart."""
        if not self.unordered.any():
            return units
        columns = [
            np.equal.outer((units[:, j] * self.levels[j]).astype(int), range(int(self.levels[j]))) / 2**0.5
            if self.unordered[j]
            else units[:, j, None]
            for j in range(self.size)
        ]
        return np.hstack(columns)

    @property
    def owners(self) -> np.ndarray:
        """The coordinate that each feature belongs to."""
        return np.repeat(np.arange(self.size), np.where(self.unordered, self.levels, 1).astype(int))


class SampleSet:
    """Every point asked for, in order. Its cost is NaN until it is told, and after that if the call failed.

    A point is feasible where none of its `excesses` over a limit is above 0.
    """

    def __init__(self, size: int, limits: int) -> None:
        self.units, self.excesses = np.zeros((0, size)), np.zeros((0, limits))
        self.costs, self.is_told = np.zeros(0), np.zeros(0, bool)
        self.size = size
        self._typical: np.ndarray | None = None  # These two are kept until the next is told.
        self._ranked: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.costs)

    def add(self, units: np.ndarray) -> None:
        self.units = np.concatenate([self.units, units[None]])
        self.excesses = np.concatenate([self.excesses, np.full((1, self.excesses.shape[1]), math.nan)])
        self.costs, self.is_told = np.append(self.costs, math.nan), np.append(self.is_told, False)

    def tell(self, index: int, cost: float, excesses: np.ndarray) -> None:
        self.is_told[index], self._typical, self._ranked = True, None, None
        if math.isfinite(cost) and np.isfinite(excesses).all():
            values = _tamed(np.append(cost, excesses))
            self.costs[index], self.excesses[index] = values[0], values[1:]

    @property
    def values(self) -> np.ndarray:
        """Each point's cost, and then its excesses."""
        return np.concatenate([self.costs[:, None], self.excesses], axis=1)

    @property
    def has_value(self) -> np.ndarray:
        return ~np.isnan(self.costs)

    @property
    def has_failed(self) -> np.ndarray:
        return self.is_told & np.isnan(self.costs)

    def violations(self) -> np.ndarray:
        """The sum of each point's excesses above 0, in units of their typical sizes."""
        if not self.excesses.size or not self.has_value.any():
            return np.zeros(len(self))
        if self._typical is None:
            typical = np.median(abs(self.excesses[self.has_value]), axis=0)
            self._typical = np.where(typical > 0, typical, 1)
        return np.sum(np.maximum(self.excesses, 0) / self._typical, axis=1)

    def ranked(self) -> np.ndarray:
        """The indices of the points that have a value, best first: by violation, then by cost (Deb 2000)."""
        if self._ranked is None:
            rows = np.flatnonzero(self.has_value)
            self._ranked = rows[np.lexsort((self.costs[rows], self.violations()[rows]))]
        return self._ranked


def _tamed(values: np.ndarray) -> np.ndarray:
    """Models square their data, so vast numbers are brought nearer, in the same order."""
    if abs(values).max() <= VAST:
        return values
    return np.clip(values, -VAST, VAST) * (1 + np.log(np.maximum(abs(values), VAST) / VAST))
