"""Steps anywhere in the box, to where the expected improvement is greatest (Jones, Schonlau and Welch 1998).

It is weighted by the chance that a call succeeds and is feasible (Gelbart, Snoek and Adams 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr

from thalweg.surrogates.gaussian_process import GaussianProcess, fit_hyperparameters, usual_hyperparameters
from thalweg.surrogates.space import SampleSet, UnitCube

# Empirical.
MAX_POINTS = 150  # In a model.
MAX_LIMITS = 6  # With a model each. More share one, of the greatest excess.
CELL = 0.01  # Of the points in a cell this wide, a model gets only the best.
REFIT_GROWTH = 1.15  # Hyperparameters are fitted again when the samples have grown by this factor.
NOISY_MARGIN = 2.0  # In deviations, by which a noisy output is to be within its limit.
CANDIDATES, SPREADS = 100, (0.2, 0.08, 0.03, 0.01)


@dataclass
class Exploration:
    hyperparameters: np.ndarray  # A row for the cost, for each limit, and for failure.
    fitted_at: int = 0  # The number of samples told by then.

    @classmethod
    def new(cls, size: int, limits: int) -> "Exploration":
        return cls(np.tile(usual_hyperparameters(size), (2 + min(limits, MAX_LIMITS), 1)))

    def propose(
        self, space: UnitCube, samples: SampleSet, rng: np.random.Generator, noise: list[float]
    ) -> np.ndarray:
        """Coordinates [count, size], the most promising first. `noise` is as `Repeats.deviations`."""
        rows = _thinned(samples, samples.ranked())
        promise = self._promise(space, samples, rows, noise)
        leaders = samples.units[rows[(len(rows) * rng.random(CANDIDATES) ** 4).astype(int)]]
        leaders[: CANDIDATES // 3] = samples.units[rows[0]]
        units = np.vstack([space.snapped(rng.random(leaders.shape)), _mutated(space, leaders, 0.1, rng)])
        scores = promise(units)
        for spread in SPREADS:
            parents = units[np.argsort(-scores)[rng.integers(5, size=CANDIDATES * 2 // 3)]]
            children = _mutated(space, parents, spread, rng)
            units, scores = np.vstack([units, children]), np.append(scores, promise(children))
        return units[np.argsort(-scores)]

    def _promise(
        self, space: UnitCube, samples: SampleSet, rows: np.ndarray, noise: list[float]
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The logarithm of the weighted expected improvement."""
        told = int(samples.is_told.sum())
        is_due = told >= REFIT_GROWTH * self.fitted_at
        self.fitted_at = told if is_due else self.fitted_at
        failures = _thinned(samples, np.flatnonzero(samples.has_failed)[::-1])[: MAX_POINTS // 2]
        awaited = space.features(samples.units[~samples.is_told][-MAX_POINTS:])

        def model(place: int, chosen: np.ndarray, values: np.ndarray, visited: np.ndarray) -> GaussianProcess:
            x, theta = space.features(samples.units[chosen]), self.hyperparameters[place]
            if is_due:
                theta[:] = fit_hyperparameters(x, space.owners, values, theta)
            return GaussianProcess(x, space.owners, values, theta, visited)

        costs, is_noisy = _compressed_costs(samples.costs[rows]), bool(noise)
        excesses = _compressed_excesses(samples.excesses[rows] + NOISY_MARGIN * np.array(noise[1:] or 0))
        cost = model(0, rows, costs, np.vstack([awaited, space.features(samples.units[failures])]))
        limits = [model(1 + k, rows, column, awaited) for k, column in enumerate(excesses.T)]
        if len(failures):
            labels = np.repeat([-1.0, 1.0], [len(rows), len(failures)])
            limits.append(model(-1, np.append(rows, failures), labels, awaited[:0]))
        is_any_feasible, best = (excesses <= 0).all(axis=1).any(), costs[0]
        rivals = np.vstack([awaited, space.features(samples.units[rows])]) if is_noisy else awaited
        if len(rivals):
            is_hopeful = np.all([limit.predict(rivals)[0] <= 0 for limit in limits], axis=0)
            # The least of noisy costs is luck, so there the model's least is the one to beat.
            best = np.min(
                cost.predict(rivals)[0], initial=costs.max() if is_noisy else best, where=is_hopeful
            )

        def promise(units: np.ndarray) -> np.ndarray:
            x = space.features(units)
            mean, deviation = cost.predict(x)
            scores = np.log(deviation) + (
                _log_improvement((best - mean) / deviation) if is_any_feasible else 0
            )
            for limit in limits:
                scores += log_ndtr(-np.divide(*limit.predict(x)))
            return scores

        return promise


def _log_improvement(z: np.ndarray) -> np.ndarray:
    """log(pdf(z) + z cdf(z)) of the normal distribution, less a constant (Ament and others 2023)."""
    z = np.clip(z, -1e5, 25)
    return np.log1p(z * (np.pi / 2) ** 0.5 * erfcx(-z / 2**0.5)) - z**2 / 2


def _thinned(samples: SampleSet, rows: np.ndarray) -> np.ndarray:
    """Some of these samples, in their order: at most one from each cell."""
    cells = np.rint(samples.units[rows] / CELL).astype(np.uint8)
    return evenly(rows[np.sort(np.unique(cells.view(f"V{cells.shape[1]}"), return_index=True)[1])])


def evenly(rows: np.ndarray) -> np.ndarray:
    """As many as a model takes: the first ones, and an even choice of the rest."""
    if len(rows) <= MAX_POINTS:
        return rows
    half = MAX_POINTS // 2
    return np.append(rows[:half], rows[np.linspace(half, len(rows) - 1, half).astype(int)])


def _compressed_costs(costs: np.ndarray) -> np.ndarray:
    """A few vast costs would otherwise hide all differences among the good ones."""
    above = costs - costs.min()
    return np.log1p(above / (np.median(above) or above.max() or 1))


def _compressed_excesses(excesses: np.ndarray) -> np.ndarray:
    typical = np.median(abs(excesses), axis=0)
    excesses = np.arcsinh(excesses / np.where(typical > 0, typical, 1))
    return excesses.max(axis=1, keepdims=True) if excesses.shape[1] > MAX_LIMITS else excesses


def _mutated(space: UnitCube, parents: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Each with some of its coordinates moved. A discrete one now and then moves by a whole value."""
    shape = parents.shape
    moves = spread * rng.standard_normal(shape) * (rng.random(shape) < rng.uniform(0.2, 1.2, (shape[0], 1)))
    jumps = space.discrete & (rng.random(shape) < 0.5 / max(space.discrete.sum(), 1))
    moves += jumps * rng.choice([-1, 1], shape) / space.levels
    return space.snapped(
        np.where(space.unordered, np.where(jumps, rng.random(shape), parents), parents + moves)
    )
