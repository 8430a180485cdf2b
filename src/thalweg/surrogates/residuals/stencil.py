"""The noise and the Jacobian of residuals at a point, by differences whose steps suit that noise."""

from typing import NamedTuple

import numpy as np
import scipy

from thalweg.surrogates.residuals.models import Calls, Evaluation, Round, SquaresProblem

EPSILON = float(np.finfo(float).eps)
PROBE_SPACING, LONGEST_STEP = 1e-4, 0.2  # In the variables' units.
PROBE_CALLS = 3
CENTRAL_NOISE, ONE_SIDED_NOISE = 0.5**0.5, 2.5  # Of a parabola's slope, times its step.
LEAST_NOISE = 1e-12  # As a share of the residuals' terms. More leaves forward differences too few digits.
# Empirical. The least singular value of the Jacobian, in units of its own error: for a direction to count as
# determined, and for forward differences to be enough.
RESOLVED, WELL_RESOLVED = 3, 100
CLEAR, MAX_GROWTH = 8, 30  # The same, for steps to be long enough; and the most that they grow at a time.
WORTHWHILE = 0.7  # The share of a slope's error that a longer step may leave.
LEAST_SHARE = 1e-4  # Of a flat direction, that makes a parameter undetermined.


class NoiseProbe(NamedTuple):
    noise: float
    roughness: np.ndarray  # A sample of it.
    move: np.ndarray
    rise: np.ndarray  # Of the residuals along the move, to first order.
    bend: float  # The second difference, as a share of the first.
    is_rough: bool  # Whether the differences have stopped falling. If not, `noise` is only a bound.
    is_staircase: bool  # Whether most residuals miss a step, as when a simulator prints few digits.


def probe_along(centre: Evaluation, move: np.ndarray) -> Calls[NoiseProbe | None]:
    """From the third difference along a line (Moré and Wild 2011). None if a call fails."""
    calls = yield Round(centre.x + np.arange(1, 1 + PROBE_CALLS)[:, None] * move)
    if any(call.cost == np.inf for call in calls):
        return None
    table = np.array([call.residuals for call in (centre, *calls)])
    first, second, third = (np.diff(table, order, axis=0)[0] for order in (1, 2, 3))
    noise, is_still = float(np.linalg.norm(third)) / 20**0.5, np.diff(table, axis=0) == 0
    is_rough = bool(10 * noise > np.linalg.norm(second))
    bend = float(np.linalg.norm(second) / np.linalg.norm(first))
    is_staircase = bool(np.sum(~is_still.any(axis=0)) <= np.sum(~is_still.all(axis=0)) / 2)
    return NoiseProbe(
        noise, third / 20**0.5, move, first - second / 2 + third / 3, bend, is_rough, is_staircase
    )


def probe_noise(
    problem: SquaresProblem, centre: Evaluation, units: np.ndarray, spacing: float = PROBE_SPACING
) -> Calls[NoiseProbe | None]:
    """Along a line that moves every variable, within the bounds."""
    x, signs = centre.x, np.where(problem.upper - centre.x >= centre.x - problem.lower, 1, -1)
    shares = (1 + np.cos(np.arange(len(x))) / 2) / len(x) ** 0.5
    for _ in range(3):
        room = np.where(signs > 0, problem.upper - x, x - problem.lower) / PROBE_CALLS
        probe = yield from probe_along(centre, signs * np.minimum(spacing * shares * units, room))
        if probe is None:
            signs = -signs
        elif probe.is_staircase and spacing <= 1e-3:
            spacing *= 30
        else:
            break
    return probe


class Stencil(NamedTuple):
    """Arrays have a row for each variable. The axes are the variables' own, until they are `lengthened`."""

    centre: Evaluation
    calls: list[Evaluation]
    steps: np.ndarray
    slopes: np.ndarray  # Of all the outputs.
    axes: np.ndarray
    errors: np.ndarray  # The likely norm of the error of the slopes along each axis.
    bends: np.ndarray  # The residuals' second derivatives along each, or 0 where they weren't measured.

    @property
    def jacobian(self) -> np.ndarray:
        return self.slopes[:, : len(self.centre.residuals)]


def forward_errors(noise: float, norms: np.ndarray, units: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(noise * norms / units)


def least_resolution(slopes: np.ndarray, errors: np.ndarray) -> float:
    if slopes.shape[1] < len(slopes) or not (errors > 0).all():
        return 0.0
    return float(np.linalg.svd(slopes / errors[:, None], compute_uv=False)[-1])


def differences(
    problem: SquaresProblem, centre: Evaluation, units: np.ndarray, norms: np.ndarray, is_central: bool
) -> Calls[Stencil | None]:
    """`norms` are those expected of the slopes, which are taken to change over about one unit."""
    x, noise, size = centre.x, problem.noise, len(centre.x)
    shares = np.fmin((2 * noise / (norms * units)) ** (1 / 3 if is_central else 1 / 2), LONGEST_STEP)
    above, below = problem.upper - x, x - problem.lower
    steps = np.maximum(np.maximum(shares, 1e-5 if is_central else 1e-8) * units, 100 * np.spacing(abs(x)))
    steps = np.minimum(steps, np.maximum(above, below) / 2) * np.where(above >= below, 1, -1)
    seconds = np.where(np.minimum(above, below) >= abs(steps), -steps, 2 * steps)
    moves = np.vstack([np.diag(steps), np.diag(seconds)]) if is_central else np.diag(steps)
    calls = yield Round(x + moves)
    for row in [row for row, call in enumerate(calls) if call.cost == np.inf]:
        (calls[row],) = yield Round(x - (2 if is_central else 1) * moves[[row]])
    offsets = np.array([call.x[row % size] - x[row % size] for row, call in enumerate(calls)])
    if any(call.cost == np.inf for call in calls) or not offsets.all():
        return None
    chords = (np.array([call.outputs for call in calls]) - centre.outputs) / offsets[:, None]
    a, b, count = offsets[:size, None], offsets[-size:, None], len(centre.residuals)
    slopes, halves = _parabolas(chords, a, b)
    bends, norms = 2 * halves[:, :count], np.linalg.norm(slopes[:, :count], axis=1)
    last = np.linalg.norm(a * bends, axis=1)
    truncation = _truncation(norms, last) if is_central else abs(steps) / units * norms
    gains = np.where(a * b < 0, CENTRAL_NOISE, ONE_SIDED_NOISE)[:, 0] if is_central else 2**0.5
    errors = np.hypot(gains * noise / steps, truncation)
    return Stencil(centre, calls, abs(steps), slopes, np.eye(size), errors, bends)


def lengthened(problem: SquaresProblem, stencil: Stencil, reach: np.ndarray) -> Calls[Stencil | None]:
    """With longer differences along the directions that noise hides. None if none can be, within `reach`.

    A step of one variable must be short, as it climbs the side of a valley. One along the floor need not be.
    """
    centre, errors, noise = stencil.centre, stencil.errors[:, None], problem.noise
    x, count = centre.x, len(centre.residuals)
    turn, strengths, effects = _singular(stencil.axes / errors @ stencil.jacobian)
    frame = turn.T @ (stencil.axes / errors)  # The slopes along each row have an error of 1.
    moves = frame * CENTRAL_NOISE * noise
    growths = np.minimum(2 * CLEAR / np.sqrt(np.maximum(strengths**2 - 1, 0)), MAX_GROWTH)
    growths = np.minimum(growths, 1 / abs(moves / reach).max(axis=1))
    ahead, behind = (_room(problem, x, sign * moves) for sign in (1, -1))
    both_ways = np.minimum(growths, np.minimum(ahead, behind))
    one_way = np.minimum(growths, np.maximum(ahead, behind) / 2)
    is_central = both_ways / CENTRAL_NOISE >= one_way / ONE_SIDED_NOISE
    growths = np.where(is_central, both_ways, one_way)
    blurs = np.where(is_central, 1, ONE_SIDED_NOISE / CENTRAL_NOISE) / growths  # The errors to be left.
    if not len(weak := np.flatnonzero((strengths < CLEAR) & (blurs < WORTHWHILE))):
        return None
    a = (growths * np.where(ahead >= behind, 1, -1) * CENTRAL_NOISE * noise)[weak, None]
    b = a * np.where(is_central[weak, None], -1, 2)
    calls = yield Round(x + np.vstack([a * frame[weak], b * frame[weak]]))
    has_value = np.array([call.cost < np.inf for call in calls])
    rises = [(call if call.cost < np.inf else centre).outputs - centre.outputs for call in calls]
    found, halves = _parabolas(np.array(rises) / np.vstack([a, b]), a, b)
    # What the other directions can make up for only bends the valley.
    others = effects[strengths >= CLEAR]
    news, halves = (part[:, :count] - part[:, :count] @ others.T @ others for part in (found, halves))
    first, last = np.linalg.norm(news, axis=1), np.linalg.norm(2 * a * halves, axis=1)
    doubts = np.hypot(blurs[weak], _truncation(first, np.maximum(last - 4 * blurs[weak], 0)))
    if not (is_better := (doubts < WORTHWHILE) & has_value.reshape(2, -1).all(axis=0)).any():
        return None
    slopes, bends = frame @ stencil.slopes, np.zeros_like(stencil.bends)
    rows, doubts = weak[is_better], doubts[is_better, None]
    slopes[rows], bends[rows] = found[is_better], 2 * halves[is_better] / doubts**2
    slopes = np.linalg.solve(frame * errors.T, slopes) * errors
    frame[rows] /= doubts
    calls = stencil.calls + [call for call in calls if call.cost < np.inf]
    return stencil._replace(calls=calls, slopes=slopes, axes=frame * errors, bends=bends * errors**2)


def _parabolas(chords: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their slopes and half their second derivatives, from the chords to `a` and then to `b`."""
    halves = np.nan_to_num((chords[: len(a)] - chords[-len(a) :]) / (a - b), posinf=0, neginf=0)
    return chords[: len(a)] - a * halves, halves


def _truncation(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The error of a parabola's slope, if the next term of the series falls as the last did."""
    return np.fmin(last**2 / first, last) / 6


def _room(problem: SquaresProblem, x: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The multiple of each move that reaches a bound."""
    ends = np.where(moves > 0, problem.upper, problem.lower)
    return np.min((ends - x) / moves, axis=1, initial=np.inf, where=moves != 0)


def _singular(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With a singular value for each variable, even if there are fewer residuals."""
    turn, strengths, effects = np.linalg.svd(np.pad(slopes, ((0, 0), (0, len(slopes)))), full_matrices=False)
    return turn, strengths, effects[:, : slopes.shape[1]]


class Curvature(NamedTuple):
    inverse: np.ndarray  # Of J'J, over the directions that the stencil resolves.
    undetermined: np.ndarray
    step: np.ndarray  # Of Gauss and Newton, within the bounds.
    gain: float  # That it predicts.
    blur: float  # What the slopes' errors alone would make of that, in variances of a residual.


def curvature_of(problem: SquaresProblem, stencil: Stencil, with_bends: bool = False) -> Curvature:
    """The bends bound the gain at a minimum with large residuals and a singular Jacobian."""
    x, residuals = stencil.centre.x, stencil.centre.residuals
    r, slopes = problem.linearised(residuals, stencil.jacobian)
    shrinkage = np.nan_to_num(
        np.linalg.norm(slopes, axis=1) / np.linalg.norm(stencil.jacobian, axis=1), nan=1
    )
    errors = np.maximum(stencil.errors * shrinkage, 1e-150)
    scales = np.maximum(stencil.errors, 1e-150)
    frame = stencil.axes * scales / scales[:, None]  # In variables that are scaled by their errors.
    turn, strengths, directions = _singular(frame @ (slopes / errors[:, None]))
    axes, unframe, is_flat = frame.T @ turn, np.linalg.inv(frame.T), strengths < RESOLVED
    factor = axes[:, ~is_flat] / strengths[~is_flat] / errors[:, None]
    # The slopes' errors turn the flat directions a little.
    share = max(LEAST_SHARE, min(RESOLVED / strengths[~is_flat].min(initial=np.inf), 0.5 / len(x) ** 0.5))
    # A direction that is only half resolved counts for as much of its pull as chance can't explain.
    pulls, chance = directions @ r, 2 * np.sqrt(r @ r / len(r))
    pulls -= is_flat * np.clip(pulls, -chance, chance)
    is_seen = strengths > RESOLVED / 2
    matrix, pulls = (turn * strengths).T[is_seen], pulls[is_seen]
    bends = problem.linearised(residuals, stencil.bends)[1] @ r / errors**2
    bends -= 5 * chance / problem.noise  # What noise could make of a second difference.
    matrix = np.vstack([matrix, np.diag(np.sqrt(np.clip(bends * with_bends, 1e-6, 1e100)))]) @ unframe
    pulls = np.append(pulls, 0 * x)
    ends = (problem.lower - x) * errors, (problem.upper - x) * errors
    step = scipy.optimize.lsq_linear(matrix, -pulls, ends, method="bvls", tol=1e-14).x
    gain = float(pulls @ pulls - np.sum((pulls + matrix @ step) ** 2))
    undetermined = np.linalg.norm(np.linalg.qr(axes[:, is_flat])[0], axis=1) > share
    return Curvature(factor @ factor.T, undetermined, step / errors, gain, np.sum(strengths[~is_flat] ** -2))
