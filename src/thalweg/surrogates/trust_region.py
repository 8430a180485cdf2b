"""A descent in the real variables, by models within a trust region (Conn, Scheinberg and Vicente 2009).

The region is an ellipsoid, which is reshaped towards the Lagrangian's contours after each step. So a narrow
valley comes to look round, whatever the units. Points may be asked for before earlier ones have been told.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from thalweg.surrogates.quadratic import Quadratics, fit_quadratics
from thalweg.surrogates.space import SampleSet, UnitCube
from thalweg.surrogates.subproblem import HalfSpaces, best_step, multipliers, separating_wall

# Tuned on BBOB instances 1 to 10.
POINTS_PER_COEFFICIENT, MAX_POINTS = 1.5, 100  # In a model.
RESHAPING = 0.25  # The share of the way to the model's contours that one step goes.
MAX_STRETCH = 100.0  # The ratio of curvatures that one step takes note of.
MAX_CONDITION = 1e10  # Of the axes.
POISED = 0.05  # The least spread of the nearby points, in any direction, at which a model is to blame.
GROWTH, SHRINKAGE, DOUBTFUL_SHRINKAGE = 1.8, 0.72, 0.94
MAX_RADIUS, MIN_RADIUS = 0.6, 1e-13
RESOLUTION = 1e-12  # Of a cost, as a share of its size.
PENALTY_RATIO = 1e3  # Of the worst cost's height to the range of all others.
FARTHEST = 1e4  # In radii. Points beyond would only cost a model its digits.
# Tuned on the mock simulators.
OVERSHOOT = 0.1  # The share of an excess by which a step aims inside, lest steps only ever near the limit.
# In radii, how far off a model takes these to be: the next integer or a tenth of its range; another choice.
INTEGER_STEP, CHOICE_STEP = 0.1, 0.3
TRUSTED = 3  # Borrowed slopes aren't checked until a descent has more points than this.


@dataclass
class TrustRegion:
    centre: int  # The index of its best sample.
    first: int  # Earlier samples are left out of its models.
    radius: float
    axes: np.ndarray  # [n, n]: a step s in the unit ball moves by radius * axes @ s.
    hessians: np.ndarray  # [1 + limits, n, n], in units of the axes.
    margins: np.ndarray  # For each limit, the error that its model has lately made, over the step squared.
    wants_geometry: bool = False
    idle: int = 0  # Steps in a row at which the model saw nothing to gain.
    costs: list[float] = field(default_factory=list)  # The centre's, after each of its samples.
    # By the index of each step under way: the radius, its length, the centre then, and the predicted changes.
    steps: dict[str, list[float]] = field(default_factory=dict)
    multipliers: list[float] = field(default_factory=list)  # Of the limits, at the last step.
    promise: float = math.inf  # The last step's change in the cost, foreseen or found, if the radius let it.
    # Until it has enough points of its own, it borrows those with other integers, or this sample's choices.
    lender: int | None = None

    @classmethod
    def around(cls, centre: int, first: int, radius: float, size: int, limits: int) -> "TrustRegion":
        return cls(centre, first, radius, np.eye(size), np.zeros((1 + limits, size, size)), np.zeros(limits))

    @property
    def reach(self) -> float:
        """The farthest that a step can move any coordinate."""
        return self.radius * float((self.axes**2).sum(axis=1).max()) ** 0.5

    @property
    def has_converged(self) -> bool:
        return self.idle >= 3 or self.reach < MIN_RADIUS

    def propose(
        self, space: UnitCube, samples: SampleSet, left_out: list[int], rng: np.random.Generator
    ) -> np.ndarray:
        """The coordinates of the next point, which will be sample number `len(samples)`."""
        centre, n = samples.units[self.centre], len(space.reals)
        moves = (samples.units - centre)[:, space.reals]
        steps = moves @ np.linalg.inv(self.axes).T / self.radius
        lengths = np.linalg.norm(steps, axis=1)
        is_usable = space.is_alike(samples.units, centre) & (lengths < FARTHEST)
        is_usable[: self.first] = is_usable[left_out] = False
        is_usable[self.centre] = True
        rows = np.flatnonzero(is_usable)
        rows = rows[np.argsort(lengths[rows], kind="stable")]
        most = max(min(int(POINTS_PER_COEFFICIENT * (n + 1) * (n + 2) / 2), MAX_POINTS), 3 * n + 2)
        has_value = samples.has_value & ~_is_penalty(samples.costs, self.centre)
        known, awaited = rows[has_value[rows]][:most], rows[~samples.is_told[rows]]
        failed = rows[(samples.is_told & ~has_value & (lengths < 4))[rows]][:most]
        spread = _spread(steps[np.concatenate([known, awaited])])
        is_poised = bool(np.linalg.eigvalsh(spread)[0] > POISED)
        frame, origin = self.radius * self.axes, centre[space.reals]
        models, is_borrowing = None, self.lender is not None and len(known) <= 3 * n + 1
        if is_borrowing:
            is_kin = (samples.units == centre) | (samples.units == samples.units[self.lender])
            is_lent = has_value & is_kin[:, space.unordered].all(axis=1)
            rows, joint = _with_discrete(space, samples.units - centre, steps, is_lent)
            models = self._fit(joint[: 2 * most], samples, rows[: 2 * most])
        elif len(known) > n:
            models = self._fit(steps[known], samples, known)
        step, is_trusted = np.zeros(n), is_poised or (is_borrowing and len(known) <= TRUSTED)
        if models is not None and (is_trusted or not self.wants_geometry):
            walls, cautious = _box_walls(origin, frame), self._cautious(models)
            if len(failed):
                wall = separating_wall(steps[known[lengths[known] < 4]], steps[failed])
                walls = HalfSpaces(*map(np.concatenate, zip(walls, wall, strict=True)))
            excesses = samples.excesses[self.centre]
            step = best_step(cautious, excesses + OVERSHOOT * np.maximum(excesses, 0), walls)
            gaps = np.linalg.norm(steps[np.concatenate([awaited, failed])] - step, axis=1)
            if (gaps > 0.3 * np.linalg.norm(step)).all() and self._is_worth(step, models, samples, is_poised):
                self.multipliers = multipliers(cautious, excesses, step).tolist()
                self._reshape(np.tensordot([1, *self.multipliers], models.hessians, 1))
                return _moved(centre, space, frame @ step)
        self.wants_geometry = False
        step = _geometry_step(
            spread, step if len(awaited) else 0 * step, origin, frame, steps[failed], rng, models
        )
        return _moved(centre, space, frame @ step)

    def _fit(self, steps: np.ndarray, samples: SampleSet, rows: np.ndarray) -> Quadratics:
        """Any columns of `steps` beyond the real variables' are fitted too, and then left out."""
        n, values = len(self.axes), samples.values
        hessians = np.zeros((len(self.hessians), steps.shape[1], steps.shape[1]))
        hessians[:, :n, :n] = self.hessians * self.radius**2
        gradients, hessians = fit_quadratics(steps, values[rows] - values[self.centre], hessians)
        parts = gradients[:, :n], hessians[:, :n, :n]
        models = Quadratics(*(np.where(np.isfinite(part), part, 0) for part in parts))
        self.hessians = models.hessians / self.radius**2
        return models

    def _cautious(self, models: Quadratics) -> Quadratics:
        """A step along a limit must bend inwards by the model's error, or half would be infeasible."""
        bends = 2 * self.radius**2 * np.append(0, self.margins)
        return Quadratics(models.gradients, models.hessians + bends[:, None, None] * np.eye(len(self.axes)))

    def _is_worth(self, step: np.ndarray, models: Quadratics, samples: SampleSet, is_poised: bool) -> bool:
        """Whether the step promises a gain. If so it is noted, and otherwise the models get a closer look."""
        changes, length = models.at(step), float(np.linalg.norm(step))
        is_feasible = (samples.excesses[self.centre] <= 0).all()
        gains = -changes[0] > RESOLUTION * abs(samples.costs[self.centre]) or not is_feasible
        if gains and length * self.reach > MIN_RADIUS:
            self.idle = 0
            self.steps[str(len(samples))] = [self.radius, length, self.centre, is_poised, *changes.tolist()]
            return True
        self.idle += bool(is_poised or length < 1e-3)
        self.radius *= 0.3 if is_poised else 1
        return False

    def _reshape(self, hessian: np.ndarray) -> None:
        curvatures, directions = np.linalg.eigh(hessian)
        if (greatest := abs(curvatures).max()) > 0:
            stretches = np.maximum(abs(curvatures) / greatest, 1 / MAX_STRETCH) ** (-RESHAPING / 2)
            change = directions * (stretches / np.exp(np.log(stretches).mean()))
            axes = self.axes @ change
            if np.linalg.norm(axes) * np.linalg.norm(np.linalg.inv(axes)) < MAX_CONDITION:
                self.axes, self.hessians = axes, change.T @ self.hessians @ change

    def move_to(self, index: int, space: UnitCube, samples: SampleSet) -> None:
        """Go on from a better point that was found in another way."""
        move = (samples.units[index] - samples.units[self.centre])[space.reals]
        if (distance := max(float(np.linalg.norm(move)), 0.02)) > 4 * self.reach:
            self.axes, self.hessians, self.radius = (
                np.eye(len(move)),
                0 * self.hessians,
                min(distance / 2, 0.1),
            )
        self.centre, self.first, self.idle, self.costs = index, 0, 0, []
        self.promise, self.lender = math.inf, None

    def resume(self, step: np.ndarray | None) -> None:
        """Go on from another method, whose last step this was if it got anywhere."""
        self.idle, self.costs = 0, []
        if step is not None:
            length = float(np.linalg.norm(np.linalg.solve(self.axes, step)))
            self.radius = min(self.radius, max(3 * length, 1e-5 * self.radius))

    def follow(self, index: int, samples: SampleSet) -> None:
        """Take note of a sample of its descent that has been told."""
        violations, costs = samples.violations(), samples.costs
        is_better = (violations[index], costs[index]) < (violations[self.centre], costs[self.centre])
        if is_better and samples.has_value[index]:
            self.centre = index
        self.costs.append(float(violations[self.centre] or costs[self.centre]))

    def observe(self, index: int, samples: SampleSet) -> None:
        """The same for one that it proposed, which also bears on the radius."""
        self.follow(index, samples)
        violations, costs = samples.violations(), samples.costs
        patience = 4 * len(self.axes) + 10 + 3 * int(np.sum(~samples.is_told))
        if len(self.costs) > patience and self.costs[-1 - patience] == self.costs[-1]:
            self.radius /= 2  # Noise or a kink has stopped it. Only a close look shows that nothing is left.
        if (step := self.steps.pop(str(index), None)) is None:
            self.radius *= 1 if samples.has_value[index] else DOUBTFUL_SHRINKAGE
            return
        (radius, length, _, is_poised, predicted, *changes), base = step, int(step[2])
        ratio, self.promise = 0.0, math.inf
        if samples.has_value[index]:
            if length < 0.9:
                self.promise = max(abs(predicted), abs(float(costs[index] - costs[base])))
            errors = abs(samples.excesses[index] - samples.excesses[base] - changes)
            self.margins = (self.margins + errors / (radius * max(length, 0.1)) ** 2) / 2
            if violations[base] > 0:
                ratio = float(violations[index] < violations[base])
            elif violations[index] == 0:
                ratio = (costs[index] - costs[base]) / predicted
        if ratio > 0.6 and length > 0.6:
            self.radius = max(self.radius, GROWTH * length * radius)
        elif ratio > 0.1:
            self.radius = min(self.radius, radius * max(2 * length, 0.5))
        else:
            self.radius = min(self.radius, radius * (SHRINKAGE if is_poised else DOUBTFUL_SHRINKAGE))
            self.wants_geometry = True
        if self.lender is not None and len(self.costs) == 1:  # Its first radius was only a guess.
            self.radius = min(self.radius, 3 * radius * max(length, 0.05))
        self.radius *= min(1, MAX_RADIUS / self.reach)


def _is_penalty(costs: np.ndarray, centre: int) -> np.ndarray:
    """Users mark a failure by one vast cost, such as 1e10, which no quadratic should try to fit."""
    worst = np.nanmax(costs)
    others = costs[costs < worst]
    return (costs == worst) & (len(others) > 2 and worst - costs[centre] > PENALTY_RATIO * np.ptp(others))


def _with_discrete(
    space: UnitCube, moves: np.ndarray, steps: np.ndarray, is_usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Samples, nearest first, and their steps with a column more for each discrete variable."""
    offsets = np.where(
        space.unordered, CHOICE_STEP * (moves != 0), INTEGER_STEP * moves * np.minimum(space.levels, 10)
    )
    joint = np.hstack([steps, offsets[:, space.discrete]])
    lengths = np.linalg.norm(joint, axis=1)
    rows = np.flatnonzero(is_usable & (lengths < FARTHEST))
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    return rows, joint[rows]


def _spread(steps: np.ndarray) -> np.ndarray:
    """How well the points within a few radii cover each direction."""
    weighted = steps / (1 + np.sum(steps**2, axis=1, keepdims=True) / 4) ** 1.5
    return weighted.T @ weighted


def _box_walls(origin: np.ndarray, frame: np.ndarray) -> HalfSpaces:
    sizes = np.linalg.norm(frame, axis=1)
    normals = frame / sizes[:, None]
    return HalfSpaces(np.vstack([normals, -normals]), np.concatenate([(1 - origin) / sizes, origin / sizes]))


def _geometry_step(
    spread: np.ndarray,
    near: np.ndarray,
    origin: np.ndarray,
    frame: np.ndarray,
    failed: np.ndarray,
    rng: np.random.Generator,
    models: Quadratics | None,
) -> np.ndarray:
    """A step from `near` that covers what the points so far do not: downhill, and away from failures."""
    coverage, directions = np.linalg.eigh(spread)
    draws = (rng.standard_normal((8, len(near))) / (coverage + 0.01)) @ directions.T
    draws = np.vstack([draws, -draws]) / np.tile(np.linalg.norm(draws, axis=1), 2)[:, None]
    steps = np.linalg.solve(frame, (np.clip(origin + (near + 0.7 * draws) @ frame.T, 0, 1) - origin).T).T
    news = np.sum(((steps - near) @ directions) ** 2 / (coverage + 0.01), axis=1)
    news /= np.maximum(np.sum((steps - near) ** 2, axis=1), 0.5)
    if len(failed):
        news *= np.minimum(np.linalg.norm(steps[:, None] - failed, axis=2).min(axis=1), 1) ** 2
    if models is None:
        return steps[news.argmax()]
    steps = steps[news >= 0.7 * news.max()]
    return steps[np.sum((models.gradients[0] + steps @ models.hessians[0] / 2) * steps, axis=1).argmin()]


def _moved(centre: np.ndarray, space: UnitCube, move: np.ndarray) -> np.ndarray:
    units = centre.copy()
    ends = centre[space.reals] + move
    # The subproblem is solved only so exactly, and a bound that it reaches should be met.
    slack = 1e-6 * abs(move) + 1e-12
    units[space.reals] = np.where(ends <= slack, 0, np.where(ends >= 1 - slack, 1, ends))
    return units
