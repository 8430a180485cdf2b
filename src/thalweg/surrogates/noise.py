"""Finds whether a cost differs between calls at one point, and if so picks the answer by a race of repeats.

The least of many noisy costs is mostly luck. So the last calls go to a few contenders, and then to the winner
alone. Nothing was chosen by those last ones, so their mean is unbiased.
"""

from dataclasses import dataclass, field

import numpy as np

from thalweg.surrogates.exploration import evenly
from thalweg.surrogates.gaussian_process import GaussianProcess, fit_hyperparameters, usual_hyperparameters
from thalweg.surrogates.space import SampleSet, UnitCube

# Empirical.
LEAST_BUDGET = 10  # A smaller one has no call to spare.
RACE_SHARE, MAX_RACE = 0.2, 32  # Of the budget, and in calls.
CONTENDERS, LUCK = 4, 4.0  # A count, and the deviations by which a value may be off.
MARGINS = (0, 1, 2)  # In deviations, by which a contender had better be within its limits.
BLUR = 30  # Noise blurs a limit that most samples are within so many deviations of.
MAX_CHECKS = 3  # Where one doesn't settle it: it failed, or the cost is a count, and could tie by chance.
ROUNDING = 1e-12  # Of a value.
STEEPER = 100  # Than towards any other good sample, a smooth cost may be towards a neighbour.


def race_length(budget: int) -> int:
    return min(max(int(RACE_SHARE * budget), 2), MAX_RACE)


@dataclass
class Repeats:
    """Samples are known by their indices. Each pair is a sample and the earlier one that it repeats."""

    # A check is made one rounding error away where it can be, so a smooth cost never sees a point twice.
    neighbours: list[list[int]] = field(default_factory=list)
    exact: list[list[int]] = field(default_factory=list)
    is_settled: bool = False
    deviations: list[float] = field(default_factory=list)  # Of the cost and each excess, if there is noise.
    contenders: list[int] = field(default_factory=list)
    finals: list[int] = field(default_factory=list)  # The winner's repeats since it won.
    has_winner: bool = False  # Of the present race. Until then, `finals` are of an earlier one.

    @property
    def is_noisy(self) -> bool:
        return bool(self.deviations)

    def blurs_limits(self, samples: SampleSet) -> bool:
        """Whether the outputs are too noisy for a descent, which would follow its luckiest draws outside."""
        if not any(self.deviations[1:]):
            return False
        return bool(
            (
                np.median(abs(samples.excesses[samples.has_value]), axis=0)
                < BLUR * np.array(self.deviations[1:])
            ).any()
        )

    def includes(self, index: int) -> bool:
        return any(index == repeat for repeat, _ in self.neighbours + self.exact)

    def is_awaited(self, samples: SampleSet) -> bool:
        return any(not samples.is_told[index] for index, _ in self.neighbours + self.exact)

    def observe(self, index: int, samples: SampleSet) -> None:
        """Take note of a sample that has been told. A neighbour's difference stands until a repeat is."""
        if not self.includes(index):
            return
        values = samples.values
        if (first := next((of for repeat, of in self.neighbours if repeat == index), None)) is not None:
            gaps = abs(values[index] - values[first])
            is_apart = gaps > ROUNDING * abs(values[first]) + self._smooth_change(index, first, samples)
            may_be_chance = gaps[0] == 0 and _has_ties(samples)
            is_doubtful = (may_be_chance or not samples.has_value[index]) and len(
                self.neighbours
            ) < MAX_CHECKS
            self.deviations = (is_apart * gaps / 2**0.5).tolist() if is_apart.any() else []
            self.is_settled = not (self.is_noisy or is_doubtful)
        else:
            groups = [self._draws(first, samples) for first in sorted({first for _, first in self.exact})]
            if freedom := sum(len(draws) - 1 for draws in groups):
                squares = sum(len(draws) * np.var(draws - draws[0], axis=0) for draws in groups)
                is_apart = np.sqrt(squares) > ROUNDING * abs(groups[0][0])
                if is_apart.any():
                    self.deviations, self.is_settled = (is_apart * np.sqrt(squares / freedom)).tolist(), True
                elif not (self.is_noisy and _has_ties(samples) and freedom < MAX_CHECKS):
                    self.deviations, self.is_settled = [], True
            elif len(self.exact) >= MAX_CHECKS:
                self.deviations, self.is_settled = [], True

    def _smooth_change(self, index: int, first: int, samples: SampleSet) -> np.ndarray:
        """The most by which a neighbour's values can differ without noise."""
        distances = abs(samples.units - samples.units[first]).max(axis=1) + np.finfo(float).eps
        rows = [row for row in samples.ranked()[: 2 * samples.size + 4] if not self.includes(row)]
        slopes = abs(samples.values[rows] - samples.values[first]) / distances[rows, None]
        return STEEPER * distances[index] * slopes.max(axis=0, initial=0)

    def _draws(self, first: int, samples: SampleSet) -> np.ndarray:
        rows = np.array([first, *(index for index, of in self.exact if of == first)])
        return samples.values[rows[samples.has_value[rows]]]

    def next_in_race(self, space: UnitCube, samples: SampleSet, is_final: bool) -> int:
        """The sample to repeat."""
        if not self.contenders:
            self.contenders, self.has_winner = self._contenders(space, samples), False
        asked = np.array([1 + sum(of == first for _, of in self.exact) for first in self.contenders])
        means = np.array([self._draws(first, samples).mean(axis=0) for first in self.contenders])
        doubts = np.outer(asked**-0.5, self.deviations)
        # The race goes to whichever might be best, and the win to whichever is likeliest to hold up.
        hopes = means + (doubts if is_final else -2 * doubts)
        outside = np.sum(hopes[:, 1:] > 0, axis=1) + is_final * np.sum(means[:, 1:] > 0, axis=1)
        first = self.contenders[np.lexsort((hopes[:, 0], outside))[0]]
        if is_final:
            self.finals = [*self.finals * self.has_winner, len(samples)]
            self.contenders, self.has_winner = [first], True
        return first

    def _contenders(self, space: UnitCube, samples: SampleSet) -> list[int]:
        rows, deviations = samples.ranked(), np.array(self.deviations)
        rows = rows[~np.isin(rows, [index for index, _ in self.neighbours + self.exact])]
        values = _smoothed(space, samples, deviations)[rows]
        # A few repeats may understate the noise, which also shows in the scatter about the model.
        scatter = np.median(abs(samples.values[rows] - values), axis=0) / 0.6745
        deviations = np.maximum(deviations, scatter)
        # A point right at a noisy limit is as likely outside it as inside.
        outside = np.sum([(values[:, 1:] + k * deviations[1:] > 0).any(axis=1) for k in MARGINS], axis=0)
        order = np.lexsort((np.where(outside == len(MARGINS), np.arange(len(rows)), values[:, 0]), outside))
        return rows[order[:CONTENDERS]].tolist()

    def answer(self, samples: SampleSet) -> list[int]:
        """The samples, all of one point, whose mean is the result: none unless a race has been won."""
        return [index for index in self.finals if samples.has_value[index]] if self.is_noisy else []


def _smoothed(space: UnitCube, samples: SampleSet, deviations: np.ndarray) -> np.ndarray:
    """The samples' values [count, 1 + limits] as they would be without their noise, of about these sizes."""
    rows, values = evenly(samples.ranked()), samples.values
    x, everywhere = space.features(samples.units[rows]), space.features(samples.units)
    for k in np.flatnonzero(deviations):
        level = 0 if k else values[rows[0], k]  # What matters is near this, and the rest is compressed.
        scale = max(np.median(abs(values[rows, k] - level)), deviations[k])
        compressed = np.arcsinh((values[rows, k] - level) / scale)
        theta = fit_hyperparameters(
            x, space.owners, compressed, np.append(usual_hyperparameters(space.size)[:-1], -4)
        )
        means = GaussianProcess(x, space.owners, compressed, theta, x[:0]).predict(everywhere)[0]
        doubt = LUCK * deviations[k]  # A model can't overrule more than luck could explain.
        values[:, k] = np.clip(level + scale * np.sinh(means), values[:, k] - doubt, values[:, k] + doubt)
    return values


def _has_ties(samples: SampleSet) -> bool:
    costs = samples.costs[samples.has_value]
    return len(np.unique(costs)) + MAX_CHECKS < 0.9 * len(costs)
