"""Tries the neighbouring values of the discrete variables, each with the reals adjusted to suit it.

At a minimum the reals are tuned to the others, and often to a limit. A neighbour with the same reals is
then nearly always worse, whatever it could become. So each gets a short descent, as in the extended poll of
Audet and Dennis (2001). Ours borrows the points of other values, and so needs only a few calls.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from thalweg.surrogates.space import SampleSet, UnitCube
from thalweg.surrogates.trust_region import TrustRegion

# Empirical. Lengths are in the unit cube.
FIRST_REACH = 0.03  # Of a neighbour's descent.
LEAST_STEPS, PATIENCE = 2, 4  # Of that descent: the fewest, and the most beyond one for each real variable.
CALLS_PER_STEP = 4  # Calls that are under way together can't build on each other, so they count for less.
SETTLED = 0.5  # A neighbour that leads becomes home once a step promises less than this share of its lead.
RIVALS = 3  # The other values of a `Choice` that are tried: those with the best points.
LONG_MOVE = 0.05  # A shorter one that has gained is doubled.


@dataclass
class Poll:
    home: TrustRegion | None = None  # The descent at the best point, while it waits for its neighbours.
    start: int | None = None  # The present neighbour's first sample.
    behind: int | None = None  # The best sample of the home before this one.
    is_gaining: bool = False  # Whether the last neighbour won.
    losers: list[list[float]] = field(default_factory=list)  # Their discrete coordinates.

    def candidates(self, space: UnitCube, samples: SampleSet, centre: int) -> Iterator[np.ndarray]:
        """The last move again, reals too, if it gained; then each integer's next values; other choices."""
        here, behind = samples.units[[centre, centre if self.behind is None else self.behind]]
        ahead, point, variables, points = here - behind, space.points(here), space.variables, []
        if self.is_gaining and not ahead[space.unordered].any():
            is_short = abs(ahead[space.discrete]).max() < LONG_MOVE
            points.append(space.snapped(here + (1 + is_short) * ahead))
        for j in np.flatnonzero(space.ordered):
            for sign in (1, -1) if ahead[j] > 0 else (-1, 1):
                moved, k = point.copy(), variables.free[j]
                moved[k] = np.clip(point[k] + sign, variables.lower[k], variables.upper[k])
                points.append(np.where(space.discrete, space.units(moved), here))
        for j in np.flatnonzero(space.unordered):
            seen = dict.fromkeys(samples.units[samples.ranked(), j].tolist())
            for value in [value for value in seen if value != here[j]][:RIVALS]:
                points.append(np.where(np.arange(space.size) == j, value, here))
        known = [here[space.discrete].tolist(), behind[space.discrete].tolist()]
        return (units for units in points if units[space.discrete].tolist() not in known + self.losers)

    def descent(self) -> TrustRegion:
        """From the neighbour's first sample, with the shape and the curvature that were found at home."""
        home = self.home
        assert home is not None and self.start is not None
        radius = home.radius * FIRST_REACH / home.reach
        return TrustRegion(self.start, 0, radius, home.axes, home.hessians, home.margins, lender=home.centre)

    def is_decided(self, space: UnitCube, samples: SampleSet, region: TrustRegion) -> bool:
        """Whether a neighbour's descent has beaten home, or gains too slowly to."""
        assert self.home is not None and self.start is not None
        home, steps = self.home.centre, len(region.costs) / (1 + np.sum(~samples.is_told) / CALLS_PER_STEP)
        if region.has_converged or steps > len(space.reals) + PATIENCE:
            return True
        if region.centre == samples.ranked()[0]:
            return bool(region.promise <= SETTLED * (samples.costs[home] - samples.costs[region.centre]))
        # The Lagrangian tells what a point would cost once it had been moved to its limits.
        merits = samples.costs + samples.excesses @ (self.home.multipliers or 0 * samples.excesses[home])
        is_own = samples.has_value & space.is_alike(samples.units, samples.units[self.start])
        least = merits[self.start :][is_own[self.start :]].min()
        return bool(steps >= LEAST_STEPS and least - merits[home] > merits[self.start] - least)

    def lose(self, space: UnitCube, units: np.ndarray) -> None:
        self.losers.append(units[space.discrete].tolist())
        self.start, self.is_gaining = None, False

    def win(self, region: TrustRegion) -> None:
        assert self.home is not None
        self.behind, self.home, self.start, self.is_gaining = self.home.centre, region, None, True

    def end(self) -> TrustRegion | None:
        """Returns the descent that is to go on."""
        home, self.home, self.start, self.behind, self.is_gaining = self.home, None, None, None, False
        return home
