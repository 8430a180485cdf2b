"""The noise and the Jacobian of residuals at a point, by differences whose steps suit that noise."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from thalweg.surrogates.residuals.models import Calls, Evaluation, Round, SquaresProblem

EPSILON = float(np.finfo(float).eps)
PROBE_SPACING, LONGEST_STEP = 1e-4, 0.2  # In the variables' units.
PROBE_CALLS = 3
# Empirical. The least singular value of the Jacobian, in units of its own error: for a direction to count as
# determined, and for forward differences to be enough.
RESOLVED, WELL_RESOLVED = 3, 100
LEAST_SHARE = 1e-4  # Of a flat direction, that makes a parameter undetermined.


class NoiseProbe(NamedTuple):
    noise: float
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
    return NoiseProbe(noise, move, first - second / 2 + third / 3, bend, is_rough, is_staircase)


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
    """Arrays have a row for each variable."""

    centre: Evaluation
    calls: list[Evaluation]
    steps: np.ndarray
    slopes: np.ndarray  # Of all the outputs.
    errors: np.ndarray  # The likely norm of each row's error.
    bends: np.ndarray  # The residuals' second derivatives, or 0 where they weren't measured.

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
    halves = np.nan_to_num((chords[:size] - chords[-size:]) / (a - b), posinf=0, neginf=0)
    slopes, bends = chords[:size] - a * halves, 2 * halves[:, :count]
    norms = np.linalg.norm(slopes[:, :count], axis=1)
    # The next term of the series is taken to fall as the last did.
    last = np.linalg.norm(a * bends, axis=1)
    truncation = np.fmin(last**2 / norms, last) / 6 if is_central else abs(steps) / units * norms
    gains = np.where(a * b < 0, 0.5**0.5, 2.5)[:, 0] if is_central else 2**0.5
    return Stencil(centre, calls, abs(steps), slopes, np.hypot(gains * noise / steps, truncation), bends)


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
    padded = np.pad(slopes / errors[:, None], ((0, 0), (0, len(x))))
    axes, strengths, directions = np.linalg.svd(padded, full_matrices=False)
    is_flat = strengths < RESOLVED
    factor = axes[:, ~is_flat] / strengths[~is_flat] / errors[:, None]
    # The slopes' errors turn the flat directions a little.
    share = max(LEAST_SHARE, min(RESOLVED / strengths[~is_flat].min(initial=np.inf), 0.5 / len(x) ** 0.5))
    # A direction that is only half resolved counts for as much of its pull as chance can't explain.
    pulls, chance = directions[:, : len(r)] @ r, 2 * np.sqrt(r @ r / len(r))
    pulls -= is_flat * np.clip(pulls, -chance, chance)
    is_seen = strengths > RESOLVED / 2
    matrix, pulls = (axes * strengths).T[is_seen], pulls[is_seen]
    bends = problem.linearised(residuals, stencil.bends)[1] @ r / errors**2 * with_bends
    matrix = np.vstack([matrix, np.diag(np.sqrt(np.clip(bends, 1e-6, 1e100)))])
    pulls = np.append(pulls, 0 * x)
    ends = (problem.lower - x) * errors, (problem.upper - x) * errors
    step = lsq_linear(matrix, -pulls, ends, method="bvls", tol=1e-14).x
    gain = float(pulls @ pulls - np.sum((pulls + matrix @ step) ** 2))
    undetermined = np.linalg.norm(axes[:, is_flat], axis=1) > share
    return Curvature(factor @ factor.T, undetermined, step / errors, gain, np.sum(strengths[~is_flat] ** -2))
