"""Descents from the guess and then from random points, for as long as the budget and the doubt last."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from thalweg.status import Status
from thalweg.surrogates.residuals.descent import GaussNewton, Minimum
from thalweg.surrogates.residuals.models import Calls, Evaluation, Round, SquaresProblem

# Empirical. For each variable: the draws whose best a descent starts from, at first and later; the calls that
# a restart needs to be of use; and the steps in which it must gain LEAST_PROGRESS of what it lacks.
FIRST_DRAWS, LATER_DRAWS, LEAST_CALLS, PATIENCE = 10, 4, 3, 3
LEAST_PROGRESS = 0.1
DRAWN_SHARE = 0.2  # The most that draws get of the calls that are left.
DRAWN_RESTARTS = 0.4  # The share that owe nothing to the answer.
MAX_FAILURES = 50  # Of the first calls, before there is taken to be no cost anywhere.
UNGUIDED = 12  # The least restarts that confirm an answer which isn't plausible, with no guess.
# With more noise, a direction that seems flat may hide a slope. As shares of the residuals, by whether those
# look like noise themselves.
TELLING_NOISE = {True: 1e-3, False: 1e-5}
UNBEATEN, MAX_RESTARTS = 4, 24  # The first confirm a plausible answer, even if none reaches it.


@dataclass
class Restarts:
    problem: SquaresProblem
    # Gives random points [count, variables]. Its flag says to keep what the user has guessed.
    draw: Callable[[int, bool], np.ndarray]
    has_pattern: Callable[[np.ndarray], bool]  # Whether residuals look unlike noise.
    rng: np.random.Generator
    is_global: bool
    answer: Minimum | None = None
    margin: float = 0.0  # Costs that are this near the answer's are the same.
    ends: list[Evaluation] = field(default_factory=list)  # Of each descent.
    minima: list[Evaluation] = field(default_factory=list)  # Those that converged.
    agreed: int = 0
    is_plausible: bool = False  # Whether the answer determines every variable, and leaves only noise.
    # Whether it is a minimum and no plateau, where equal costs would be no evidence of anything.
    _is_sound: bool = False
    _is_guided: bool = False  # Without a guess, a few restarts that agree show too little.
    _found_by: int = 0  # The number of its descent.

    def run(self, start: np.ndarray, is_guess: bool) -> Calls[Status]:
        """Unless all of `start` is a guess, random points vie with it."""
        self._is_guided = is_guess
        count = 0 if is_guess or not self.is_global else self._affordable(FIRST_DRAWS)
        calls = yield Round(np.vstack([start, self.draw(count, True)]))
        while (first := _lowest(calls)).cost == np.inf:
            if len(calls) >= MAX_FAILURES:
                return Status.NO_FINITE_COST
            calls += yield Round(self._candidates(start, 1, len(calls) / MAX_FAILURES))
        is_exact = yield from self._descend(first)
        while self.is_global and not (is_exact or self._is_confirmed):
            if self.problem.calls_left() < LEAST_CALLS * (len(start) + 1):
                return self.verdict_at_limit
            assert self.answer is not None
            if len(self.ends) > MAX_RESTARTS:
                return self.answer.status if self.agreed > 1 and self._is_sound else Status.STALLED
            calls = yield Round(self._candidates(self.answer.call.x, self._affordable(LATER_DRAWS), 1))
            if (first := _lowest(calls)).cost < np.inf:
                is_exact = yield from self._descend(first)
            else:
                self.ends.append(first)
        assert self.answer is not None
        return self.answer.status

    @property
    def _is_determined(self) -> bool:
        curvature = self.answer and self.answer.curvature
        return bool(curvature and not curvature.undetermined.any())

    @property
    def _is_confirmed(self) -> bool:
        """Agreement is worth less once other minima have been seen, unless the answer speaks for itself."""
        if self.is_plausible:
            return self.agreed >= 2 or len(self.ends) > self._found_by + UNBEATEN
        least = 0 if self._is_guided else UNGUIDED
        is_agreed = self.agreed >= 3 + min(len(self.ends) - self.agreed, 2)
        return self._is_sound and is_agreed and len(self.ends) > least

    @property
    def verdict_at_limit(self) -> Status:
        """For an answer that no call has beaten."""
        is_agreed = self._is_sound and self._is_determined and self._is_guided and self.agreed >= 3
        return Status.CONVERGED if self.is_plausible or is_agreed else Status.OUT_OF_EVALUATIONS

    def _affordable(self, draws: int) -> int:
        return max(min(draws * len(self.problem.lower), int(DRAWN_SHARE * self.problem.calls_left())), 1)

    def _candidates(self, x: np.ndarray, count: int, decades: float) -> np.ndarray:
        """Random points; or x with what it leaves undetermined drawn anew; or x times up to so many decades.

        They aren't mixed, as the lowest of a mixture would always be one near x.
        """
        drawn, curvature = self.draw(count, False), self.answer and self.answer.curvature
        if self.is_global and self.rng.random() < DRAWN_RESTARTS:
            return drawn
        if curvature and curvature.undetermined.any() and self.rng.random() < 0.7:
            return np.where(curvature.undetermined, drawn, x)
        powers = decades * self.rng.uniform(0.3, 1, drawn.shape) * self.rng.choice([-1, 1], drawn.shape)
        near = x * 10**powers
        return np.where((self.problem.lower <= near) & (near <= self.problem.upper) & (x != 0), near, drawn)

    def _descend(self, start: Evaluation) -> Calls[bool]:
        """Returns whether it has found an exact fit, which nothing could beat."""
        descent, costs = GaussNewton(self.problem, start), []
        least = np.inf if self.answer is None else self.answer.call.cost

        def is_futile() -> bool:
            """Whether it has joined the answer, or gains too slowly to beat it."""
            costs.append(cost := descent.centre.cost)
            if cost < least - self.margin:
                return False
            if cost <= least + self.margin and cost - descent.gain >= least - self.margin:
                return True
            window = PATIENCE * (len(start.x) + 1)
            return len(costs) > window and costs[-1 - window] - cost < LEAST_PROGRESS * (cost - least)

        yield from descent.begin()
        yield from descent.descend(is_futile)
        if descent.centre.cost >= least - self.margin:
            self.agreed += descent.centre.cost <= least + self.margin
            self.ends.append(descent.centre)
            self.minima += [descent.centre] * bool(descent.gain <= self.margin / 100)
            return False
        self.answer = answer = yield from descent.finish()
        self.agreed, self._found_by = 1, len(self.ends)
        self.ends.append(answer.call)
        self.margin = min(descent.variance / 2, answer.call.cost / 100) + 4 * descent.cost_noise
        if answer.curvature is None:
            self.is_plausible = self._is_sound = False
            return False
        self.minima.append(answer.call)
        r = self.problem.linearised(answer.call.residuals, answer.call.residuals)[0]
        is_noise = not self.has_pattern(r)
        self.is_plausible = self._is_determined and is_noise
        self._is_sound = is_noise or not descent.has_idle_variable
        if not self._is_determined:
            if descent.is_noisy and descent.noise > TELLING_NOISE[is_noise] * answer.call.cost**0.5:
                self.answer = answer._replace(status=Status.NOISY)
            elif not (self._is_sound or descent.is_exact):
                self.answer = answer._replace(status=Status.STALLED)
        return descent.is_exact


def _lowest(calls: list[Evaluation]) -> Evaluation:
    return min(calls, key=lambda call: call.cost)
