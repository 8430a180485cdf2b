"""Points drawn in proportion to the likelihood, whose scatter about the answer stands for its error.

For a smooth cost that scatter is the inverse of the curvature. Unlike the curvature, it keeps its meaning at
kinks (Chernozhukov and Hong 2003), and at jumps and edges (Ibragimov and Has'minskii 1981, chapter 5).
The sampler is differential evolution as a Markov chain (ter Braak 2006), with half of the walkers moving at
a time. It needs no derivatives, and doesn't mind correlations.
"""

import math
from typing import NamedTuple

import numpy as np

from thalweg.fitting.nonsmooth.detection import LEVEL
from thalweg.fitting.nonsmooth.neighbourhood import Neighbourhood, crossing

# All are empirical.
LEAST_WALKERS, WALKERS_PER_AXIS = 48, 4
EPOCHS = (10, 20, 40, 80, 160)  # Sweeps for each axis. The draws are those of the first epoch that mixes.
SCATTERING_SWEEPS = 8  # Of a plain random walk, which gives the walkers their first differences.
MIXED = 0.2  # The share of the variance that may lie between walkers.
SETTLED = 1.3  # The factor by which the spread may change within an epoch.
FARTHEST = 100  # In reaches. A parameter that gets a tenth as far is running away.


class Draws(NamedTuple):
    offsets: np.ndarray  # [draws, axes]
    is_loose: np.ndarray  # For each axis, whether its draws never settled.
    has_run_away: bool  # Whether any such axis has an effect on the cost, or none has.
    lowest: np.ndarray  # The offset with the least rise,
    least_rise: float  # and that rise.
    is_sandwich: bool = False  # Whether they have been adjusted to such an estimate.


def draw(near: Neighbourhood, reaches: np.ndarray, repeats: int) -> Draws | None:
    """None if the limits don't allow enough. The last epoch is made `repeats` times in all."""
    size, rng = len(reaches), np.random.default_rng(0)
    half = max(LEAST_WALKERS, WALKERS_PER_AXIS * size) // 2
    if not near.can_afford(2 * half * sum(EPOCHS[:2]) * size):
        return None
    start, widths = _way_in(near, reaches)
    widths[is_idle := np.isinf(widths)] = 0
    farthest = FARTHEST * np.maximum(reaches, widths)
    walkers, rises = np.tile(start, (2, half, 1)), np.full((2, half), near.rises(start[None])[0])
    lowest, least_rise = np.zeros(size), 0.0

    def move(side: int, steps: np.ndarray) -> None:
        nonlocal lowest, least_rise
        trials = walkers[side] + steps
        np.copyto(trials, walkers[side], where=(abs(trials) > farthest).any(axis=1, keepdims=True))
        found = near.rises(trials)
        is_taken = found < rises[side] + 2 * rng.standard_exponential(half)
        walkers[side, is_taken], rises[side, is_taken] = trials[is_taken], found[is_taken]
        if rises[side, k := rises[side].argmin()] < least_rise:
            lowest, least_rise = walkers[side, k].copy(), float(rises[side, k])

    def epoch(sweeps: int) -> np.ndarray | None:
        first = rng.integers(half, size=(sweeps, 2, half))
        second = (first + rng.integers(1, half, first.shape)) % half
        # A whole difference leads from one peak to another, and short ones get along an edge.
        usual = 2.38 / math.sqrt(2 * max(size - is_idle.sum(), 1))
        factors = rng.choice([1, usual, usual / 3], (*first.shape, 1), p=[0.1, 0.7, 0.2])
        factors *= rng.uniform(0.9, 1.1, factors.shape)
        chain = np.empty((sweeps, 2 * half, size))
        for k in range(sweeps):
            if not near.can_afford(2 * half):
                return None
            for side, others in enumerate(walkers[::-1]):
                move(side, factors[k, side] * (others[first[k, side]] - others[second[k, side]]))
            chain[k] = walkers.reshape(-1, size)
        return chain

    for side in (0, 1) * SCATTERING_SWEEPS:
        move(side, widths * rng.normal(size=(half, size)) * 10 ** rng.uniform(-2, 0, (half, 1)))
    for sweeps in EPOCHS:
        if (chain := epoch(sweeps * size)) is None:
            return None
        is_loose = is_idle | (abs(chain).max(axis=(0, 1)) > farthest / 10)
        if (has_mixed := _has_mixed(chain))[~is_loose].all() and sweeps > EPOCHS[0]:
            break
    assert chain is not None
    if repeats > 1 and (more := epoch((repeats - 1) * len(chain))) is not None:
        chain = np.concatenate([chain, more])
    is_loose |= ~has_mixed
    has_run_away = bool((is_loose & ~is_idle).any() or is_idle.all())
    return Draws(chain.reshape(-1, size), is_loose, has_run_away, lowest, least_rise)


def _way_in(near: Neighbourhood, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An offset with room on every axis, and that room: infinite if the cost never rises.

    In a corner of the support, one axis may have none until a step has been taken along another.
    """
    start, widths = np.zeros(len(reaches)), np.zeros(len(reaches))
    for axis in [*range(len(reaches))] * 2:
        line, guess = near.line(axis, start), min(widths[axis] or math.inf, 1e-4 * reaches[axis])
        sides = [crossing(line, LEVEL, side * guess, FARTHEST * reaches[axis]) for side in (-1, 1)]
        closed = [side for side in sides if not side.rise < LEVEL]
        if not any(side.rise >= LEVEL for side in sides):
            widths[axis] = math.inf
            continue
        end = max((side.inner or side.outer / 4 for side in closed), key=abs)
        widths[axis] = abs(end)
        start[axis] += end / 4 * (line(end / 4) < LEVEL)
    return start, widths


def _has_mixed(chain: np.ndarray) -> np.ndarray:
    """For each axis of [sweeps, walkers, axes]. Tails are clipped, as a walker seldom visits a far peak."""
    low, middle, high = np.quantile(chain, [0.05, 0.5, 0.95], axis=(0, 1))
    scaled = (np.clip(chain, low, high) - middle) / (high - low)
    early, late = (abs(part).mean(axis=(0, 1)) for part in np.array_split(scaled, 2))
    is_settled = (late < SETTLED * early) & (early < SETTLED * late)
    return is_settled & (scaled.mean(axis=0).var(axis=0) < MIXED * scaled.var(axis=(0, 1)))
