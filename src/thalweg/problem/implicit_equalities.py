"""Finds inequalities that together leave no room, as do supplies that only just cover the demands.

No floating-point number need meet them all, and no step can aim inside them, so they are solved as
equalities. They show in weights, none negative, under which the limits' slacks sum to zero at every point:
then no slack can be positive unless another is negative (Farkas's lemma).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.problem.constraints import Constraints, equality_tolerance
from thalweg.problem.variables import Variables

# Empirical.
MAX_VARIABLES = 500
MAX_ENTRIES = 10**6  # Variables times rows.
SPARE_POINTS = 8  # Beyond those that determine a linear row. They keep out the curved rows that don't cancel.
TEST_POINTS = 3  # These take no part in finding the weights.
ROUNDINGS = 100  # The most that the weighted slacks may sum to.
LEAST_WEIGHT = 1e-3  # Of the largest. A smaller one may be rounding; if not, a later round finds it.
ROOM_SWEEPS, EQUALITY_STRESS = 30, 1e4

Values = Callable[[np.ndarray], np.ndarray]


class Slacks(NamedTuple):
    """The finite limits of the rows, and then of the variables as further rows."""

    rows: np.ndarray
    sides: np.ndarray  # 1 for a floor, and -1 for a ceiling.
    scales: np.ndarray  # The units of the next two, which are [points, limits].
    slacks: np.ndarray
    terms: np.ndarray  # What a slack's rounding is relative to.


def with_implicit_equalities(rows: Constraints, functions: Values, near: np.ndarray) -> Constraints | None:
    """None if there are none. `functions` gives the nonlinear rows at a point, and is called about `near`."""
    variables, count = rows.variables, len(rows.floors)
    is_inequality = rows.floors < rows.ceilings
    is_large = variables.size > MAX_VARIABLES or variables.size * count > MAX_ENTRIES
    if not is_inequality.any() or is_large or variables.integer.any() or rows.conflict is not None:
        return None
    limits = _limits(rows, functions, _points_about(near, variables))
    is_open = np.isin(limits.rows, np.flatnonzero(is_inequality))
    if not is_open.any() or _has_room(limits, ~is_open & (limits.rows < count), rows.rounding):
        return None
    floors, ceilings, tolerances = rows.floors.copy(), rows.ceilings.copy(), rows.tolerances.copy()
    dependence = np.zeros(count + variables.size)
    while is_open.any() and (weights := _weights(limits, is_open, rows.rounding)) is not None:
        for k in np.flatnonzero(is_open & (weights >= LEAST_WEIGHT * weights[is_open].max())):
            row, is_open[k] = limits.rows[k], False
            floors[row] = ceilings[row] = (rows.floors if limits.sides[k] > 0 else rows.ceilings)[row]
            tolerances[row] = equality_tolerance(floors[row], limits.scales[k], variables.dtype)
        np.add.at(dependence, limits.rows, limits.sides * weights / limits.scales)
    if not dependence.any():
        return None
    dependence = dependence[:count] * (floors == ceilings)
    return replace(
        rows, floors=floors, ceilings=ceilings, tolerances=tolerances, given=rows, dependence=dependence
    )


def _points_about(near: np.ndarray, variables: Variables) -> np.ndarray:
    """The first is all but `near` itself, where a gap may show that rounding hides at the others."""
    above, below = variables.upper - near, near - variables.lower
    reach = np.copysign(np.minimum(abs(near) + (near == 0), np.maximum(above, below)), above - below)
    shares = np.random.default_rng(0).random((TEST_POINTS + 1 + near.size + SPARE_POINTS, near.size))
    shares[0] *= np.finfo(variables.dtype).eps ** 2
    return np.clip((near + shares * reach).astype(variables.dtype), variables.lower, variables.upper)


def _limits(rows: Constraints, functions: Values, points: np.ndarray) -> Slacks:
    ends = np.array(
        [np.append(rows.floors, rows.variables.lower), np.append(rows.ceilings, rows.variables.upper)]
    )
    ends[:, np.flatnonzero(rows.predicate)] = np.nan
    curved = [functions(point) if rows.nonlinear else () for point in points]
    with np.errstate(all="ignore"):
        values = np.hstack([points @ rows.matrix.T, curved, points])
        changes = np.ptp(values, axis=0)
        is_ceiling, owners = np.nonzero(np.isfinite(ends + changes) & (changes > 0))
        values, ends, sides = values[:, owners], ends[is_ceiling, owners], 1 - 2 * is_ceiling
        sizes = np.fmax.reduce(abs(points) / abs(points).max(axis=0), axis=1, keepdims=True)
        terms = abs(values) + abs(ends) + sizes * changes[owners]
        scales = terms.max(axis=0)
        return Slacks(owners, sides, scales, sides * (values - ends) / scales, terms / scales)


def _has_room(limits: Slacks, is_equality: np.ndarray, rounding: float) -> bool:
    """Whether a combination of the points is found that meets the equalities, and has slack in all else.

    Then no weights can cancel, and most problems are spared the import of SciPy. The combination is sought
    by alternating projections (Ho and Kashyap 1965).
    """
    stressed = limits.slacks * np.where(is_equality, EQUALITY_STRESS, 1)
    _, sizes, axes = np.linalg.svd(stressed, full_matrices=False)
    axes, reached = axes[sizes > rounding**0.5 * sizes[0]], np.zeros(len(is_equality))
    for _ in range(ROOM_SWEEPS):
        reached = axes @ np.where(is_equality, 0, np.maximum(reached, 1)) @ axes
        if np.where(is_equality, abs(reached) < 0.1, reached > 0.1).all():
            return True
    return False


def _weights(limits: Slacks, is_open: np.ndarray, rounding: float) -> np.ndarray | None:
    """Those of the open limits sum to about 1."""
    from scipy.optimize import nnls

    matrix = np.vstack([limits.slacks[TEST_POINTS:], is_open])
    target = np.append(np.zeros(len(matrix) - 1), 1)
    try:
        weights = nnls(matrix, target)[0]
        # Again, without those that only rounding brought in.
        weights = nnls(matrix * (weights > rounding**0.5 * weights.max()), target)[0]
    except (RuntimeError, ValueError):  # It gave up.
        return None
    # The two slacks of one row sum to its width, which could make up for a conflict. So only one counts.
    net = np.bincount(limits.rows, limits.sides * weights / limits.scales)
    weights = np.maximum(limits.sides * net[limits.rows], 0) * limits.scales
    roundings = ROUNDINGS * rounding * limits.terms @ weights
    cancels = (abs(limits.slacks @ weights) <= roundings).all()
    return weights if cancels and roundings.max() < rounding**0.5 * weights[is_open].sum() else None
