"""Whether the cost has kinks, jumps or an edge that make its curvature at the answer misleading.

A smooth cost is left alone however far it is from a parabola, so that its errors are the textbook's.
"""

import math
from enum import Enum

import numpy as np

from thalweg.fitting.nonsmooth.neighbourhood import Neighbourhood, crossing

# All are empirical. Rises are in units of chi-squared.
LEVEL = 4  # The rise at two standard errors.
FAR_LEVELS = (4e2, 4e4, 4e6)  # Along a ridge, only a jump this far up may limit a parameter.
LEAST_JUMP = 0.1  # As a share of the level.
*_, WIDE, FAR = STEPS = (0.25, 1.5, 4, 12)  # In errors. The last may leave one tooth of a saw.
# The factors by which the rises there may miss the curvature's: on the two sides together, and on one.
MISS, ONE_SIDED_MISS = 1.5, 2.5
SLACKS = (0.3, 0.5)  # Of the quick look at the last two, as shares of one parameter's part in the rise.
FAR_TOO_LOW = 0.25  # The share of the curvature's rise that suggests such teeth.
CELLS = 16  # Of the first look along a line.
DEPTH, SPAN = 10, 4  # Halvings of a cell; and the last so many, over which a bend's decay is judged.
JUMP_DECAY, KINK_DECAY = 2**0.5, 2**1.5
STRAIGHT_WITHIN = 0.15
JUMP_DEPTH = 32
ROUNDING = 1e-13  # Of the cost.


class Flaw(Enum):
    """The gravest first."""

    EDGE = "an edge"  # Beyond it the likelihood is zero.
    JUMPS = "jumps"
    KINKS = "kinks"


def conditional_errors(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's error with the others held, or NaN; and the curvature in those units."""
    errors, size = np.sqrt(covariance.diagonal()), len(covariance)
    if (errors > 0).all() and np.isfinite(covariance).all():
        try:
            curvature = np.linalg.inv(covariance / errors / errors[:, None])
        except np.linalg.LinAlgError:
            curvature = np.full((size, size), math.nan)
        roots = np.sqrt(curvature.diagonal())
        return errors / roots, curvature / roots / roots[:, None]
    return np.full(size, math.nan), np.full((size, size), math.nan)


def is_as_predicted(near: Neighbourhood, errors: np.ndarray, curvature: np.ndarray) -> bool:
    """The quick look, in four calls: steps along every axis at once, in two patterns of signs."""
    signs, steps = np.array([[1.0], [-1.0]]) ** np.arange(len(errors)), np.array([WIDE, FAR])
    offsets, predicted = signs * errors * steps[:, None], (signs @ curvature * signs).sum(axis=1)
    ahead, behind = near.rises(np.concatenate([offsets, -offsets])).reshape(2, 2) / steps**2
    return bool(
        (
            np.maximum(abs((ahead + behind) / 2 - predicted), abs(ahead - behind) / (1 + predicted)) < SLACKS
        ).all()
    )


def is_far_too_small(near: Neighbourhood, axis: int, error: float) -> bool:
    line = near.line(axis)
    return math.isfinite(error) and any(line(side * FAR * error) < FAR_TOO_LOW * FAR**2 for side in (-1, 1))


def flaw_along(near: Neighbourhood, axis: int, errors: np.ndarray, reach: float) -> Flaw | None:
    """`errors` are the conditional ones that the curvature gave, or NaN."""
    if not math.isfinite(error := errors[axis]):
        return _without_curvature(near, axis, reach)
    line, is_likelihood = near.line(axis), near.problem.residuals is None
    ratios = np.array([[line(side * step * error) / step**2 for step in STEPS[:-1]] for side in (-1, 1)])
    misses = _misses(ratios.mean(axis=0), MISS)

    def ends(step: float) -> list[float]:
        return [crossing(line, LEVEL, side * step * error, step * error).end for side in (-1, 1)]

    # J'J is not the cost's own curvature, so very near the answer a kink may part them to no effect.
    if misses[not is_likelihood :].any() or _misses(ratios[:, 1:], ONE_SIDED_MISS).any():
        # Slight noise counts if it has misled. Beside an undetermined parameter, a miss doesn't show that.
        least_jump = 0 if misses[:2].all() and np.isfinite(errors).all() else LEAST_JUMP * LEVEL
        if flaw := _sharpest(near, axis, ends(WIDE), least_jump, heeds_kinks=True):
            return flaw
    return _sharpest(near, axis, ends(FAR), LEVEL, False) if is_far_too_small(near, axis, error) else None


def _without_curvature(near: Neighbourhood, axis: int, reach: float) -> Flaw | None:
    line, is_likelihood, x = near.line(axis), near.problem.residuals is None, near.x[near.axes[axis]]
    is_level = line(1e-9 * (x or reach)) == 0  # Then steps of any size are all that the cost is made of.
    guesses = [side * 1e-4 * (abs(x) or reach) for side in (-1, 1)]
    for level in (LEVEL, *FAR_LEVELS):
        sides, is_first = [crossing(line, level, guess, reach) for guess in guesses], level == LEVEL
        if is_first and is_likelihood and any(side.rise == math.inf for side in sides):
            return Flaw.EDGE
        if not any(side.rise >= level for side in sides):
            break
        if is_first and is_likelihood and x in (near.lower[near.axes[axis]], near.upper[near.axes[axis]]):
            # A straight rise from a bound is an edge too, as where a rate has no events.
            inwards = sides[0] if sides[0].rise >= level else sides[1]
            if abs(4 * line(inwards.outer / 4) / inwards.rise - 1) < STRAIGHT_WITHIN:
                return Flaw.EDGE
        least_jump = 0 if is_first and is_level else LEAST_JUMP * level
        heeds_kinks = is_first and (is_level or is_likelihood)
        if flaw := _sharpest(near, axis, [side.end for side in sides], least_jump, heeds_kinks):
            return flaw
        guesses = [side.outer for side in sides]
    return None


def _misses(ratios: np.ndarray, factor: float) -> np.ndarray:
    """Where there is no ratio, as beyond a bound, there is no miss."""
    return np.isfinite(ratios) & ((ratios > factor) | (ratios < 1 / factor))


def _sharpest(
    near: Neighbourhood, axis: int, ends: list[float], least_jump: float, heeds_kinks: bool
) -> Flaw | None:
    """Close in on the largest second difference between two distances, until it is too small to matter.

    Each halving of the interval divides it by four on a smooth curve, by two at a kink, and by one at a jump.
    """
    line, rounding = near.line(axis), ROUNDING * (abs(near.fun) / near.unit + LEVEL)
    floor = rounding if heeds_kinks else max(rounding, least_jump)
    grid, width = np.linspace(ends[0], ends[1], CELLS + 1, retstep=True)
    values = np.array([line(distance) for distance in grid])
    bends: list[float] = []
    k = int(abs(np.diff(values, 2) - np.median(np.diff(values, 2))).argmax())
    middle, values = grid[k + 1], values[k : k + 3]
    x, cell = near.x[near.axes[axis]], width
    # What looks like a jump is followed on, as it may be a smooth wall, like that of a rate turning negative.
    while len(bends) < DEPTH or (len(bends) < JUMP_DEPTH and bends[-1 - SPAN] < JUMP_DECAY**SPAN * bends[-1]):
        if len(bends) >= DEPTH and width < 16 * np.spacing(abs(x) + abs(middle)):
            break
        width /= 2
        five = np.array([values[0], line(middle - width), values[1], line(middle + width), values[2]])
        seconds = abs(five[:-2] - 2 * five[1:-1] + five[2:])
        k = int(seconds.argmax())
        bends.append(float(seconds[k]))
        if not floor < seconds[k] < math.inf:
            break
        middle, values = middle + (k - 1) * width, five[k : k + 3]
    decays, is_resolved = (np.array(bends[:-SPAN]) / bends[SPAN:]) ** (1 / SPAN), floor < bends[-1] < math.inf
    if is_resolved and decays[-1] < JUMP_DECAY:
        is_at_zero = abs(x + middle) < 4 * width  # From a parameter that ran off, all near zero is one point.
        return Flaw.JUMPS if bends[-1] >= least_jump and not is_at_zero else None
    if is_resolved and heeds_kinks and len(bends) == DEPTH and decays[-1] < KINK_DECAY:
        # A smooth curve decays so too, just as it sinks into its rounding.
        noise = abs(np.diff([line(middle + k * width / 100) for k in range(-2, 3)], 2)).max()
        return Flaw.KINKS if noise < bends[-1] / 10 else None
    # Where a likelihood's curvature has misled, a kink at the answer counts even if it is rounded off.
    has_misled = near.problem.residuals is None and heeds_kinks and not least_jump
    return Flaw.KINKS if has_misled and abs(middle) < cell and (decays < KINK_DECAY).any() else None
