"""A Gauss-Newton descent within a trust region, on models that each call improves (Cartis and Roberts 2019).

No variable's unit is given, so each is found from its size and its effect, as in Moré (1978). The descent
ends with differences at its answer: they are the evidence that it has converged, and they give the errors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg.status import Status
from thalweg.surrogates.residuals.models import (
    Calls,
    Evaluation,
    ResidualModels,
    Round,
    SquaresProblem,
    boxed_step,
)
from thalweg.surrogates.residuals.opening import open_axes
from thalweg.surrogates.residuals.stencil import (
    EPSILON,
    LEAST_NOISE,
    PROBE_CALLS,
    WELL_RESOLVED,
    Curvature,
    NoiseProbe,
    Stencil,
    curvature_of,
    differences,
    forward_errors,
    least_resolution,
    lengthened,
    probe_along,
    probe_noise,
)

# Tuned on the benchmark `fits_by_models`. Lengths are in the variables' units.
FIRST_RADIUS, LEAST_RADIUS = 0.5, 1e-9
PROBED_RADIUS = 0.03  # Within it, several failures in a row may mean noise.
POINTS_PER_VARIABLE = 3  # In a model.
POISED = 2.0  # The doubt about the slopes, in radii, up to which the radius is to blame for a failure.
GEOMETRY_STEP = 0.03
GROWTH, SHRINKAGE, DOUBTFUL_SHRINKAGE = 2.5, 0.4, 0.7
WILD = 10.0  # A call whose residuals are this many times what the slopes allow would spoil the models.
# Gains, in variances of a residual: at a gain of g, the minimum is sqrt(g) standard errors away.
SETTLED, NEAR = 1e-4, 2.0  # At which to measure: usually, and when the budget is about to forbid it.
TIGHT, LOOSE, NOISY = 1e-4, 1e-2, 0.2  # That count as none: usually, with no way to do better, and in noise.
SHORT = 0.02  # A step after which the Jacobian needn't be measured again.
IDLE = 1e-2  # A variable has no say if its whole unit changes the residuals by less than this share.
LENGTHENINGS = 3  # Of differences in noise: so many within half a unit, and again within most of a size.
VALLEY_STEPS, CORRECTIONS = 4, 2  # On one measurement of the slopes, and for each of those steps.
EXACT = 1e-10  # Residuals that are this share of what the variables' units change count as 0.


class Minimum(NamedTuple):
    status: Status
    call: Evaluation
    stencil: Stencil | None = None
    curvature: Curvature | None = None


class GaussNewton:
    def __init__(self, problem: SquaresProblem, start: Evaluation) -> None:
        self.problem, self.centre, self.calls = problem, start, [start]
        self.radius, self.gain = FIRST_RADIUS, np.inf  # What the last step promised, if the radius let it.
        self.units = self._sizes = np.ones(len(start.x))
        self._slopes = np.zeros((len(start.x), len(start.residuals)))
        self._probed_at = np.inf  # The radius.
        self._roughness: np.ndarray | None = None  # If the last probe saw any.
        self._jump = 0.0, 0.0  # Noise that a probe may miss, and the cost where it was seen.
        self._suspect: tuple[Evaluation, np.ndarray] | None = None  # A short move that may cross a jump.

    @property
    def terms(self) -> float:
        """The size of what cancels in the residuals."""
        effects = np.linalg.norm(self._slopes, axis=1) * abs(self.centre.x)
        return max(float(effects.max()), float(np.linalg.norm(self.centre.residuals)), 1e-150)

    @property
    def noise(self) -> float:
        return max(self.problem.noise, EPSILON * self.terms)

    @property
    def is_noisy(self) -> bool:
        is_rough = self._jump[0] > 0 or self._roughness is not None
        return is_rough and self.problem.noise > LEAST_NOISE * self.terms

    @property
    def cost_noise(self) -> float:
        """Were the noise of each residual independent."""
        return self.noise * (self.noise + 2 * (self.centre.cost / len(self.centre.residuals)) ** 0.5)

    @property
    def variance(self) -> float:
        return self.centre.cost / max(len(self.centre.residuals) - len(self.centre.x), 1)

    @property
    def _negligible(self) -> float:
        """A norm of the residuals that counts as 0."""
        return EXACT * float(np.linalg.norm(self._slopes * self.units[:, None]))

    @property
    def _least_gain(self) -> float:
        """What rounding or noise would seem to offer at a minimum."""
        return self._negligible**2 + self.noise**2 * len(self.centre.x) / len(self.centre.residuals)

    @property
    def is_exact(self) -> bool:
        return self.centre.cost <= (self._negligible + 2 * self.noise) ** 2

    @property
    def has_idle_variable(self) -> bool:
        effects = np.linalg.norm(self._slopes, axis=1) * np.maximum(self.units, abs(self.centre.x))
        return bool((effects < IDLE * self.centre.cost**0.5).any())

    def begin(self) -> Calls[None]:
        axes = yield from open_axes(self.problem, self.centre)
        self._sizes, self._slopes = np.array([a.size for a in axes]), np.array([a.slopes for a in axes])
        self.calls += [axis.evaluation for axis in axes if axis.evaluation]
        self.centre = min(self.calls, key=lambda call: call.cost)

    def _rescale(self) -> None:
        """A variable's unit is its size: more near 0, and less where it has more effect than the others."""
        norms, x = np.linalg.norm(self._slopes, axis=1), self.centre.x
        telling = max(np.linalg.norm(self.centre.residuals), 0.01 * np.median(norms * abs(x))) / norms
        self._sizes = np.maximum(abs(x), np.fmin(self._sizes, telling))
        sizes = np.minimum(self._sizes, self.problem.upper - self.problem.lower)
        effects = norms * sizes
        usual = max(float(np.median(effects)), float(np.linalg.norm(self.centre.residuals)), 1e-150)
        self.units = sizes / np.hypot(1, effects / usual)

    def _models(self) -> ResidualModels | None:
        self._rescale()
        centre, units, size = self.centre, self.units, len(self.units)
        others = [call for call in self.calls if (call.x != centre.x).any()]
        if len(others) < size:
            return None
        steps = (np.array([call.x for call in others]) - centre.x) / units
        lengths = np.linalg.norm(steps, axis=1)
        doubts = lengths + self._noise_length**2 / lengths
        order = np.argsort(doubts)[: POINTS_PER_VARIABLE * (size + 1)]
        self.calls = [centre, *(others[row] for row in order)]
        rises = np.array([call.residuals for call in self.calls[1:]]) - centre.residuals
        models = ResidualModels(centre.residuals, steps[order], rises, self._noise_length**2)
        self._slopes = models.slopes / units[:, None]
        return models

    def descend(self, is_futile: Callable[[], bool] = lambda: False) -> Calls[None]:
        """Until nothing seems left to gain, or the budget has just enough left to show that."""
        problem, failures, patience = self.problem, 0, 10 + 2 * len(self.units)
        while self.radius > LEAST_RADIUS and failures < patience and (models := self._models()):
            centre, units, radius = self.centre, self.units, self.radius
            ends = (problem.lower - centre.x) / units, (problem.upper - centre.x) / units
            step, gain = models.best_step(problem, *ends, radius)
            length = float(np.linalg.norm(step))
            self.gain = gain if length < 0.9 * radius else np.inf
            is_last_chance = 0 <= problem.calls_left() - self._calls_to_measure() < 3
            negligible = (NEAR if is_last_chance else SETTLED) * self.variance + self._least_gain
            if self.gain <= negligible or gain <= 0 or is_futile():
                return
            spare = self._geometry(models, centre.x + step * units, length)
            trial, *others = yield Round(np.vstack([centre.x + step * units, spare]), 1)
            ratio = (centre.cost - trial.cost + self.cost_noise) / (gain + self.cost_noise)
            self._keep([trial, *others])
            if self.gain < self.cost_noise:  # No cost can confirm such a gain.
                self.centre = trial if ratio > -2 else self.centre
                return
            if ratio >= 0.1 and trial.cost < centre.cost:
                failures = 0
                self.radius = max(radius / 2, GROWTH * length) if ratio > 0.7 else max(radius / 2, length)
                continue
            failures += 1
            yield from self._after_failure(length, has_geometry=bool(others))
            if failures > 2 and self.radius < min(PROBED_RADIUS, self._probed_at / 30):
                before = self._noise_length
                yield from self._probe()
                if self._noise_length > max(3 * before, self.radius / 30):  # Noise was to blame.
                    self.radius, failures = max(self.radius, 5 * self._noise_length), 0
            if self.radius < self._noise_length / 3 and problem.noise:
                return

    def _after_failure(self, length: float, has_geometry: bool) -> Calls[None]:
        """Improve the slopes if they may be to blame, and otherwise shrink the region."""
        reach, models = min(self.radius, 2 * length), self._models()
        if models and models.doubts[0] > POISED * max(reach, self._noise_length) and not has_geometry:
            self.radius = reach * DOUBTFUL_SHRINKAGE
            self._keep((yield Round(self._geometry(models, self.centre.x, reach)[:1])))
        else:
            self.radius = min(self.radius, length) * SHRINKAGE

    @property
    def _noise_length(self) -> float:
        """Of a step whose slope is as wrong by curvature as by noise."""
        effect = np.linalg.norm(self._slopes * self.units[:, None]) / len(self.units) ** 0.5
        return float(np.fmin((self.noise / effect) ** 0.5, 0.3))

    def _geometry(self, models: ResidualModels, x: np.ndarray, reach: float) -> np.ndarray:
        """Points near x along the axes of most doubt: downhill, unless a bound is in the way."""
        r, slopes = self.problem.linearised(models.residuals, models.slopes)
        axes = models.doubtful_axes * np.where(models.doubtful_axes @ (slopes @ r) > 0, -1, 1)[:, None]
        moves = max(GEOMETRY_STEP * reach, 2 * self._noise_length) * axes * self.units
        ahead, behind = (np.clip(x + m, self.problem.lower, self.problem.upper) for m in (moves, -moves))
        along = [abs(np.sum((points - x) / self.units * axes, axis=1)) for points in (ahead, behind)]
        return np.where((along[0] >= 0.9 * along[1])[:, None], ahead, behind)

    def _keep(self, calls: list[Evaluation]) -> None:
        centre, effect = self.centre, np.linalg.norm(self._slopes * self.units[:, None])
        for call in calls:
            if call.cost == np.inf:
                continue
            length = np.linalg.norm((call.x - centre.x) / self.units)
            change = float(np.linalg.norm(call.residuals - centre.residuals))
            is_tame = change <= WILD * (effect * length + self.noise)
            if not is_tame and length < 1e-3:  # As when an integrator takes one step more.
                self._suspect = centre, call.x - centre.x
            if (
                is_tame
                or length < 0.05
                or change**2 <= centre.residuals @ centre.residuals
                or call.cost < centre.cost
            ):
                self.calls.append(call)
        self.centre = min([centre, *calls], key=lambda call: call.cost)

    def _probe(self) -> Calls[NoiseProbe | None]:
        self._probed_at, suspect, self._suspect = self.radius, self._suspect, None
        if suspect and (jump := (yield from probe_along(suspect[0], suspect[1] / PROBE_CALLS))):
            self._note_jump(2 * jump.noise * jump.is_rough)
        if probe := (yield from probe_noise(self.problem, self.centre, self.units)):
            self._roughness = probe.roughness if probe.is_rough else None
            self.problem.noise = max(probe.noise, self._jump[0] * (self._jump[1] < 4 * self.centre.cost))
        return probe

    def _note_jump(self, size: float) -> None:
        if size > self.problem.noise:
            self.problem.noise, self._jump = size, (size, self.centre.cost)

    def _is_forward_enough(self) -> bool:
        errors = forward_errors(self.noise, np.linalg.norm(self._slopes, axis=1), self.units)
        return least_resolution(self._slopes, errors) >= WELL_RESOLVED

    def _calls_to_measure(self) -> int:
        return PROBE_CALLS + len(self.units) * (1 if self._is_forward_enough() else 2)

    def _measure(self, is_central: bool) -> Calls[Stencil | None]:
        """Forward differences if they resolve every direction and agree with the probe; else central ones."""
        problem, centre = self.problem, self.centre
        probe = yield from self._probe()
        is_central |= not self._is_forward_enough()
        for _ in range(3):
            problem.noise, norms, units = self.noise, np.linalg.norm(self._slopes, axis=1), self.units
            if (stencil := (yield from differences(problem, centre, units, norms, is_central))) is None:
                return None
            self._slopes, excess = stencil.jacobian, 1.0
            self._rescale()
            if probe is not None:
                miss = np.linalg.norm(probe.move @ stencil.jacobian - probe.rise)
                excess = max(miss / (np.linalg.norm(probe.move * stencil.errors) + 5 * problem.noise), 1)
                stencil = stencil._replace(errors=stencil.errors * excess)
            resolution = least_resolution(stencil.jacobian, stencil.errors)
            # Where a slope changes within a unit, the next differences must be shorter.
            bends = np.linalg.norm(stencil.bends, axis=1) - 5 * problem.noise / stencil.steps**2
            self.units = np.fmin(self.units, np.linalg.norm(stencil.jacobian, axis=1) / np.maximum(bends, 0))
            self.units = np.maximum(self.units, units / 100)
            is_apt = is_central and excess < 3 and (abs(np.log(self.units / units)) < 1).all()
            if resolution >= WELL_RESOLVED / 3 or is_apt:
                break
            is_central = True
            self._note_jump(problem.noise * excess * (excess > 3))
        return (yield from self._lengthen(stencil)) if stencil and self.is_noisy else stencil

    def _lengthen(self, stencil: Stencil) -> Calls[Stencil]:
        for reach in (self.units / 2, 0.8 * self._sizes):
            for _ in range(LENGTHENINGS):
                if (longer := (yield from lengthened(self.problem, stencil, reach))) is None:
                    break
                stencil = longer
        return stencil

    def finish(self) -> Calls[Minimum]:
        """Measure at the centre, and descend again for as long as that shows something to gain."""
        problem, before, idle = self.problem, np.inf, 0
        while stencil := (yield from self._measure(self.centre.cost > before - self.variance)):
            centre, curvature = self.centre, curvature_of(problem, stencil)
            if not (curvature.inverse.any() or centre.cost <= self._negligible**2):
                return Minimum(Status.FLAT, centre)
            idle = idle + 1 if centre.cost > before - 1e-3 * self.variance - 2 * self.cost_noise else 0
            before, length = centre.cost, float(np.linalg.norm(curvature.step / self.units))
            gain = curvature.gain
            self.calls += stencil.calls
            if problem.calls_left() and 0 < length < SHORT + 3 * self._noise_length:
                gain = yield from self._last_step(stencil, curvature)
            floor = min(2 * (self.cost_noise + curvature.blur * self.variance), NOISY * self.variance)
            tolerance = TIGHT * self.variance + self._least_gain + floor
            if idle or problem.calls_left() <= self._calls_to_measure():
                tolerance += LOOSE * self.variance
            if idle:
                here = stencil._replace(centre=self.centre) if self.is_noisy else stencil
                gain = min(gain, curvature_of(problem, here, with_bends=True).gain)
                gain -= 4 * self._noise_gain(stencil)
            if gain <= tolerance:
                return Minimum(Status.CONVERGED, self.centre, stencil, curvature)
            if idle > 1:
                break
            if self.is_noisy and (yield from self._follow_valley(stencil, min(length, 1))):
                continue
            self.radius = max(min(2 * length, FIRST_RADIUS), 10 * LEAST_RADIUS, self._noise_length)
            yield from self.descend()
        return Minimum(Status.STALLED, self.centre)

    def _noise_gain(self, stencil: Stencil) -> float:
        """What the noise of one call would seem to offer. A solver's may lie wholly along the slopes."""
        share = len(self.units) / len(self.centre.residuals)
        if self._jump[0] or self._roughness is None:
            return self.noise**2
        span = np.linalg.qr(stencil.jacobian.T)[0]
        return max(share * self.noise**2, float(np.sum((self._roughness @ span) ** 2)))

    def _step_by(
        self, stencil: Stencil, call: Evaluation, radius: float, aim: np.ndarray | float = 0
    ) -> np.ndarray:
        """The move from a call that brings its residuals nearest to `aim`, by the measured slopes."""
        problem, units = self.problem, self.units
        r, slopes = problem.linearised(call.residuals, stencil.jacobian * units[:, None])
        ends = (problem.lower - call.x) / units, (problem.upper - call.x) / units
        return units * boxed_step(r - aim, slopes, *ends, radius)

    def _take_step(self, stencil: Stencil, move: np.ndarray) -> Calls[tuple[Evaluation, float]]:
        """From the centre. Returns where it ends, and the gain that the slopes promised.

        In noise a step must be long. If it leaves the floor of a curved valley, shorter ones lead back, as in
        Transtrum and Sethna (2012).
        """
        centre, length = self.centre, float(np.linalg.norm(move / self.units))
        r, slopes = self.problem.linearised(centre.residuals, stencil.jacobian)
        aim = r + move @ slopes
        gain, calls = float(centre.cost - aim @ aim), (yield Round((centre.x + move)[None]))
        for shorter in length / 4.0 ** np.arange(1, 1 + CORRECTIONS * self.is_noisy):
            if (last := calls[-1]).cost == np.inf or not self.problem.calls_left():
                break
            back = self._step_by(stencil, last, shorter, aim)
            if (
                np.sum((back @ slopes) ** 2)
                < gain / 10 + 2 * self._noise_gain(stencil) + NOISY * self.variance
            ):
                break
            calls += yield Round((last.x + back)[None])
        self._keep(calls)
        return calls[-1], gain

    def _follow_valley(self, stencil: Stencil, radius: float) -> Calls[bool]:
        """Noise spoils the measured slopes less than the models'. Returns whether steps by them gained."""
        first = self.centre
        for _ in range(VALLEY_STEPS):
            centre, move = self.centre, self._step_by(stencil, self.centre, radius)
            gain = (yield from self._take_step(stencil, move))[1]
            length = float(np.linalg.norm(move / self.units))
            if self.centre is centre and gain > 3 * self.cost_noise:
                radius = length / 3
            elif length < 0.9 * radius or self.centre.cost > centre.cost - gain / 2:
                break
        return self.centre.cost < first.cost - 2 * self.cost_noise

    def _last_step(self, stencil: Stencil, curvature: Curvature) -> Calls[float]:
        """Take the step of Gauss and Newton, unless the cost rises. Returns the gain that is then left."""
        centre, gain = self.centre, curvature.gain
        trial, _ = yield from self._take_step(stencil, curvature.step)
        if not trial.cost < centre.cost + 3 * self.cost_noise:
            return gain
        self.centre = trial
        # The cost's surprise tells how far the Jacobian has changed over the step.
        surprise = max(abs(centre.cost - trial.cost - gain) - 3 * self.cost_noise, 0)
        left = curvature_of(self.problem, stencil._replace(centre=trial)).gain
        left += self.is_noisy * gain * curvature.blur  # The same slopes can't show their own error.
        return left + (surprise**2 / gain if surprise < gain else gain)
