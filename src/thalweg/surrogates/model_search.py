"""The search that shares a budget between exploring the box and descending, and restarts as that allows."""

import copy
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from thalweg.surrogates.bfgs import Bfgs
from thalweg.surrogates.exploration import Exploration
from thalweg.surrogates.noise import LEAST_BUDGET, MAX_CHECKS, race_length
from thalweg.surrogates.search_state import SearchState
from thalweg.surrogates.space import SampleSet, UnitCube
from thalweg.surrogates.trust_region import TrustRegion

# Tuned on BBOB instances 1 to 10.
FIRST_RADIUS, RESTART_RADIUS, MIXED_RADIUS, POLISH_RADIUS = 0.2, 0.15, 0.06, 0.01
EXPLORED_FIRST = 0.5  # The share of the budget before the first descent, where some variables are discrete.
# During a descent, one point in so many explores: the fewest while that pays, and the most once it hasn't.
EXPLORING_GAPS = {False: (3, 24), True: (2, 6)}  # By whether some variables are discrete.
CROWD, EARLY = 3, 0.3  # With so many points under way, descents begin after this share of the exploring.
ROUGHLY = 1e-3  # Of the spread of good costs. With discrete variables, only the last descent goes further.
LAST_STRETCH = 7  # Its points, for each real variable.
POLLED = 1e-2  # Of that spread. A descent whose step promises less has its integers' neighbours tried.
AFTER_POLL = 3  # The points for each real variable that are kept from that.
BETWEEN = {False: 2, True: 8}  # Points for each variable that explore between descents, by whether noisy.
# Two descents agree if they end at the same point, or nearby at the same cost. In the unit cube:
SAME_POINT, NEARBY, SAME_COST = 1e-8, 1e-2, 1e-8
# A descent turns to BFGS after so many points for each variable, if the budget has so many left. Each time
# that BFGS gets nowhere, the wait grows by the last factor.
BFGS_AFTER, BFGS_NEEDS, BFGS_DISTRUST = 3, 10, 3
CHECK_REACH = 3e-3  # Noise soon makes a region as small as this, so then it is looked for.
DRAWS = 1000  # Of random points, before a search concludes that none is left.

# Gives a feasible point in place of the one proposed, or None.
Repair = Callable[[np.ndarray], np.ndarray | None]


class ModelSearch:
    """Points may be asked for in any number, and told in any order. The same calls give the same points."""

    def __init__(
        self,
        space: UnitCube,
        limits: int,
        budget: int,
        seed: int,
        starts: np.ndarray | None = None,
        repair: Repair | None = None,
    ) -> None:
        self.space, self.budget, self.seed, self._repair = space, budget, seed, repair
        self.samples = SampleSet(space.size, limits)
        self.state = SearchState(Exploration.new(space.size, limits))
        self._is_mixed = bool(space.discrete.any())
        self._design = self._opening_design(starts)
        self._asked: set[bytes] = set()
        self._points: list[np.ndarray] = []

    def _opening_design(self, starts: np.ndarray | None) -> np.ndarray:
        """The user's points; then a step each way along each axis, or else a Latin hypercube."""
        space, n, rng = self.space, self.space.size, np.random.default_rng(self.seed)
        given = space.points(np.full((1, n), 0.5)) if starts is None else starts.astype(space.variables.dtype)
        if space.discrete.any():
            count = min(2 * n + 2, max(self.budget // 5, 2))
            units = (
                rng.permuted(np.tile(np.arange(count), (n, 1)), axis=1).T + rng.random((count, n))
            ) / count
        else:
            centre = space.units(given[0])
            moves = FIRST_RADIUS * rng.uniform(0.8, 1.2, n) * np.where(centre > 0.5, -1, 1)
            back = np.where(abs(centre - moves - 0.5) <= 0.5, -moves, 2 * moves)
            units = (
                centre + np.vstack([np.diag(moves), np.diag(back)]) if len(given) <= n else np.zeros((0, n))
            )
        return np.vstack([given, space.points(units)])

    def ask(self) -> np.ndarray | None:
        """The next point, or None if there is none until more are told. Only noise makes it repeat one."""
        if len(self.samples) == self.state.last:
            return None
        with np.errstate(all="ignore"):
            point = self._repeat()
            point = self._new_point() if point is None else point
            if point is None and self.state.has_listed_all:
                self.wind_up()
                point = self._repeat()
        if point is not None:
            self.add(point)
        return point

    def _new_point(self) -> np.ndarray | None:
        if self.state.has_listed_all:
            return None
        for proposed in self._proposals(np.random.default_rng([self.seed, len(self.samples)])):
            point = proposed if self._repair is None else self._repair(proposed)
            if point is not None and (point + 0).tobytes() not in self._asked:
                return point
        return None

    def wind_up(self) -> None:
        """Nothing more is to be found. If the cost is noisy, a race still has to pick the answer."""
        if self.state.repeats.is_noisy and self.state.last is None:
            self.state.last = len(self.samples) + race_length(self.budget)

    def _repeat(self) -> np.ndarray | None:
        """An earlier point, if this turn is for the race or for the check on noise."""
        samples, repeats, race = self.samples, self.state.repeats, race_length(self.budget)
        left = min(self.budget, self.state.last or self.budget) - len(samples)
        if repeats.is_noisy and left <= race:
            first = repeats.next_in_race(self.space, samples, 2 * left <= race)
        else:
            repeats.contenders = []  # A raised limit ends a race.
            if not self._is_check_due(left - race):
                return None
            checks = repeats.exact or repeats.neighbours
            first = checks[-1][1] if repeats.is_noisy else int(samples.ranked()[0])
            if not repeats.is_noisy and (neighbour := self._neighbour(first)) is not None:
                repeats.neighbours.append([len(samples), first])
                return neighbour
        repeats.exact.append([len(samples), first])
        return self._points[first]

    def _is_check_due(self, before_race: int) -> bool:
        """Noise is looked for once gains have paused, or while there is still time for a race."""
        samples, state, repeats = self.samples, self.state, self.state.repeats
        has_spare = state.has_listed_all or LEAST_BUDGET <= self.budget != self.space.count
        if not (has_spare and samples.has_value.any()):
            return False
        best, is_late = samples.ranked()[0], before_race <= 1 + np.sum(~samples.is_told)
        if repeats.is_noisy and len(repeats.exact) < MAX_CHECKS:  # These measure it.
            return not repeats.is_awaited(samples)
        if repeats.is_settled:  # One value of a Choice may be noisy, and another not.
            checked = samples.units[[first for _, first in repeats.neighbours]]
            is_same = (checked == samples.units[best])[:, self.space.unordered].all(axis=1)
            is_open = 0 < len(checked) < MAX_CHECKS and not (is_same.any() or repeats.exact)
            return bool(is_late and before_race >= 0 and is_open and not repeats.is_awaited(samples))
        has_paused = samples.is_told.sum() - max(best, len(self._design)) > 2 * self.space.size + 5
        has_paused |= state.region is not None and state.region.reach < CHECK_REACH
        is_due = is_late or has_paused or state.ends or state.has_listed_all or repeats.neighbours
        return bool(is_due) and not repeats.is_awaited(samples)

    def _neighbour(self, index: int) -> np.ndarray | None:
        """A new point that is a rounding error away from this sample, if there is one."""
        for point in self.space.neighbours(self._points[index], 1 + len(self.state.repeats.neighbours)):
            is_allowed = self._repair is None or self._repair(point) is point
            if is_allowed and (point + 0).tobytes() not in self._asked:
                return point
        return None

    def rehearsal(self) -> "ModelSearch":
        """A copy that can be asked without effect on this one."""
        twin = copy.copy(self)
        twin.samples, twin.state = copy.deepcopy((self.samples, self.state))
        twin._asked, twin._points = set(self._asked), list(self._points)
        return twin

    def add(self, point: np.ndarray) -> None:
        """Take a point as asked for."""
        self._asked.add((point + 0).tobytes())
        self._points.append(point)
        self.samples.add(self.space.units(point))

    def _proposals(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Points in order of preference. It is resumed only if the last was refused."""
        space, samples, state, index = self.space, self.samples, self.state, len(self.samples)
        while state.designed < len(self._design):
            state.designed += 1
            yield self._design[state.designed - 1]
        if samples.has_value.sum() >= 2:
            yield from map(space.points, self._next_neighbour())
            if (region := self._region_for(index, rng)) is not None:
                yield from map(space.points, self._descend(region, rng))
            yield from space.points(
                state.exploration.propose(space, samples, rng, state.repeats.deviations)[:50]
            )
        yield from space.points(rng.random((DRAWS, space.size)))
        if space.count <= 100 * (index + DRAWS):  # So few may be left that chance misses them.
            variables = space.variables
            for steps in itertools.product(
                *(range(int(width) + 1) for width in variables.upper - variables.lower)
            ):
                yield (variables.lower + steps).astype(variables.dtype)
            state.has_listed_all = True

    def _next_neighbour(self) -> Iterator[np.ndarray]:
        """If one is due. When none is left, the descent at the best point goes on."""
        poll = self.state.poll
        if poll.home is None or (poll.start is not None and self._may_poll):
            return
        for units in poll.candidates(self.space, self.samples, poll.home.centre) if self._may_poll else ():
            poll.start = len(self.samples)
            yield units
            poll.lose(self.space, units)
        self._end_poll()

    @property
    def _may_poll(self) -> bool:
        has_time = self.budget - len(self.samples) >= AFTER_POLL * len(self.space.reals)
        return has_time and self._is_mixed and not self.state.repeats.is_noisy

    def _end_poll(self) -> None:
        state = self.state
        home = state.poll.end()
        if state.region is None or state.region.centre != self.samples.ranked()[0]:
            state.region, state.descending = home, []

    def _descend(self, region: TrustRegion, rng: np.random.Generator) -> Iterator[np.ndarray]:
        samples, state, index = self.samples, self.state, len(self.samples)
        state.descending.append(index)
        if state.bfgs is None and self._is_bfgs_due():
            state.bfgs = Bfgs.within(region.radius * region.axes)
        if (bfgs := state.bfgs) is not None:
            if (units := bfgs.propose(samples, region.centre, self._is_crowded)) is not None:
                state.differences += [index] * (bfgs.direction is None)
                yield units
                state.differences, bfgs.has_failed = [k for k in state.differences if k != index], True
            if bfgs.has_converged:
                self._end_descent(region)
                return
            if bfgs.has_failed:
                state.bfgs, state.modelled = None, 0
                state.bfgs_failures += bfgs.iterations < 3
                region.resume(bfgs.step if bfgs.iterations >= 3 else None)
        state.modelled += 1
        for _ in range(3):
            yield region.propose(self.space, samples, state.differences, rng)
            region.steps.pop(str(index), None)
            region.radius, region.idle = region.radius / 2, region.idle + 1
        state.descending.pop()

    def _is_bfgs_due(self) -> bool:
        state, n = self.state, self.space.size
        is_plain = not (self._is_mixed or self.samples.excesses.shape[1] or self._repair)
        is_precise = self.space.variables.dtype == np.float64 and not state.repeats.is_noisy
        has_waited = state.modelled >= BFGS_AFTER * n * BFGS_DISTRUST**state.bfgs_failures
        return is_plain and is_precise and has_waited and self.budget - len(self.samples) >= BFGS_NEEDS * n

    def _end_descent(self, region: TrustRegion) -> None:
        state = self.state
        state.ends.append(region.centre)
        state.region, state.bfgs, state.descending, state.modelled = None, None, [], 0
        state.explore_until = len(self.samples) + BETWEEN[state.repeats.is_noisy] * self.space.size

    @property
    def _is_crowded(self) -> bool:
        return bool(np.sum(~self.samples.is_told) >= CROWD)

    def _region_for(self, index: int, rng: np.random.Generator) -> TrustRegion | None:
        """The descent, if this turn is one of its own."""
        space, state = self.space, self.state
        explored_first = min(EXPLORED_FIRST * self.budget, 20 * space.size) * self._is_mixed
        # A descent needs many turns, however many points each has. With several under way it starts sooner.
        is_early = self._is_crowded and index > EARLY * explored_first and index % 2
        if not len(space.reals) or (index < explored_first and not is_early):
            return None
        if state.repeats.blurs_limits(self.samples):
            return None
        if self._is_mixed and self._is_last_stretch and not (state.has_polished or state.poll.home):
            state.has_polished, state.explore_until = True, 0
            best = int(self.samples.ranked()[0])
            if state.region is None or state.region.centre != best:
                state.descending, state.region = [], self._region_around(best, 0, POLISH_RADIUS)
        if index < state.explore_until or (state.poll.home and not state.region):
            return None
        state.region = state.region or self._new_region(rng)
        is_busy = self._is_last_stretch or ((state.bfgs or state.poll.is_gaining) and not self._is_crowded)
        if index < max(state.explored_at + state.gap, explored_first) or is_busy:
            return state.region
        state.explored_at = index
        return None

    @property
    def _is_last_stretch(self) -> bool:
        return self.budget - len(self.samples) < min(LAST_STRETCH * len(self.space.reals), self.budget / 4)

    def _region_around(self, centre: int, first: int, radius: float) -> TrustRegion:
        return TrustRegion.around(
            centre, first, radius, len(self.space.reals), self.samples.excesses.shape[1]
        )

    def _new_region(self, rng: np.random.Generator) -> TrustRegion:
        """At the best point, unless a descent has ended there; else at a good one far from every end."""
        samples, ends = self.samples, self.state.ends
        ranked, first = samples.ranked(), 0
        centre, radius = (
            ranked[0],
            MIXED_RADIUS if self._is_mixed else RESTART_RADIUS if ends else FIRST_RADIUS,
        )
        if ends and self._agrees(centre, ends).any():
            # A near miss of the limits may be a better start than a poor feasible point.
            costs = samples.costs[ranked]
            ranked = ranked[
                np.argsort(costs + abs(np.median(costs) - costs[0]) * 4 * samples.violations()[ranked])
            ]
            gaps = np.min([self._distances(end, ranked) for end in ends], axis=0)
            far = ranked[gaps >= min(rng.uniform(0.15, 0.5), gaps.max())]
            centre, first = far[0], len(samples)
        return self._region_around(int(centre), first, radius)

    def _distances(self, index: int, others: np.ndarray | list[int]) -> np.ndarray:
        """The greatest difference in any coordinate, where any in a discrete one counts as 1."""
        gaps = abs(self.samples.units[others] - self.samples.units[index])
        return np.where(self.space.discrete, gaps > 0, gaps).max(axis=1)

    def tell(self, index: int, cost: float, excesses: np.ndarray) -> None:
        """The outcome of the point that was asked for as number `index`: NaN for a failure."""
        samples, state = self.samples, self.state
        samples.tell(index, cost, excesses)
        state.repeats.observe(index, samples)
        if state.repeats.includes(index) or not (state.region or state.poll.home):
            return
        with np.errstate(all="ignore"):
            best = int(samples.ranked()[0])
            if not self._is_for_poll(index, best) and state.region:
                self._learn(state.region, index, best)
                (self._judge_neighbour if state.poll.home else self._judge_descent)(state.region, best)

    def _is_for_poll(self, index: int, best: int) -> bool:
        """Whether the poll takes this outcome. One that beats it from elsewhere ends it."""
        space, samples, state, poll = self.space, self.samples, self.state, self.state.poll
        if index == poll.start:
            if samples.has_value[index]:
                state.region = poll.descent()
            else:
                poll.lose(space, samples.units[index])
            return True
        if poll.home and index == best and index not in state.descending:
            if space.is_alike(samples.units[index], samples.units[poll.home.centre]):
                poll.home.centre = index
                return True
            self._end_poll()
        return False

    def _learn(self, region: TrustRegion, index: int, best: int) -> None:
        samples, state = self.samples, self.state
        if index in state.descending:
            state.descending.remove(index)
            (region.follow if state.bfgs and index in state.bfgs.asked else region.observe)(index, samples)
            return
        least, most = EXPLORING_GAPS[self._is_mixed]
        state.gap = least if index == best else min(1.5 * state.gap, most)
        if index == best:  # Exploring has overtaken the descent.
            region.move_to(index, self.space, samples)
            state.bfgs, state.modelled = None, 0

    def _judge_neighbour(self, region: TrustRegion, best: int) -> None:
        state = self.state
        if state.poll.is_decided(self.space, self.samples, region):
            if region.centre == best:
                state.poll.win(region)
            else:
                state.poll.lose(self.space, self.samples.units[region.centre])
            state.region, state.descending = None, []

    def _judge_descent(self, region: TrustRegion, best: int) -> None:
        """One at the best point waits for a poll, once it has little left to gain."""
        samples, state = self.samples, self.state
        has_ended = region.has_converged or self._is_futile(region, best)
        if (
            region.centre == best
            and self._may_poll
            and list(state.poll.candidates(self.space, samples, best))
        ):
            spread = np.median(abs(samples.costs[samples.has_value] - samples.costs[best]))
            if has_ended or (region.promise <= POLLED * spread and not samples.violations()[best]):
                state.poll.home, state.region, state.descending = region, None, []
                return
        if has_ended:
            self._end_descent(region)

    def _is_futile(self, region: TrustRegion, best: int) -> bool:
        """Whether a descent has joined an earlier one, or gains too slowly to matter."""
        samples, window = self.samples, 4 * len(self.space.reals) + 10
        if region.centre != best and self._agrees(best, [region.centre])[0]:
            return True
        window = window // (2 if self._is_mixed else 1) + 2 * len(self.state.descending)
        if len(region.costs) <= window:
            return False
        gain = abs(region.costs[-1 - window] - region.costs[-1])
        if (repeats := self.state.repeats).is_noisy and gain <= repeats.deviations[0]:
            return True
        if region.centre != best:
            return bool(gain <= 0.2 * abs(samples.costs[region.centre] - samples.costs[best]))
        if self._is_mixed and not self._is_last_stretch:
            costs = samples.costs[samples.ranked()]
            return bool(gain <= ROUGHLY * abs(np.median(costs) - costs[0]))
        return gain == 0 and region.reach < SAME_POINT

    def _agrees(self, best: int, others: list[int]) -> np.ndarray:
        """Costs are the same within their noise, which shows among the samples right beside the best."""
        samples = self.samples
        valued = np.flatnonzero(samples.has_value)
        beside = samples.costs[valued[self._distances(best, valued) < 10 * SAME_POINT]]
        noise = max([float(np.ptp(beside)), *self.state.repeats.deviations[:1]])
        gaps, distances = abs(samples.costs[others] - samples.costs[best]), self._distances(best, others)
        is_level = gaps <= SAME_COST * abs(samples.costs[best]) + 3 * noise
        return (distances < SAME_POINT) | (is_level & (distances < NEARBY))

    def agreement(self) -> tuple[int, int]:
        """How many descents have ended at the best point, and how many have ended elsewhere."""
        if not (ends := self.state.ends):
            return 0, 0
        agreed = int(self._agrees(int(self.samples.ranked()[0]), ends).sum())
        return agreed, len(ends) - agreed

    def is_confirmed(self, agree: int) -> bool:
        """A descent is weaker evidence than a population, and weaker still where there are many minima.

        So it takes two to count as one restart, and one more for each that has ended elsewhere.
        """
        agreed, others = self.agreement()
        return agreed >= 2 * agree + others and self.state.repeats.is_settled
