"""Errors for a cost with kinks that may not be the data's true likelihood, as in quantile regression.

Draws at the temperature T scatter as T inv(H), where H is the mean curvature. The covariance of the answer is
inv(H) J inv(H), where J sums the outer products of the terms' gradients (Yang, Wang and He 2016).
"""

import math

import numpy as np

from thalweg.fitting.nonsmooth.detection import LEVEL
from thalweg.fitting.nonsmooth.neighbourhood import Neighbourhood, crossing
from thalweg.fitting.problem import VectorFunction

LEAST_TERMS = 10  # For each parameter.
LARGEST_SHARE = 0.4  # Of J. A term with more is no datum's, but a penalty or a normalising integral.
WARMTH = 2  # The draws' variance over the answer's. Wider draws average more kinks. Empirical.
MOST_ROUNDS = 20


def score_products(near: Neighbourhood, terms: VectorFunction, reaches: np.ndarray) -> np.ndarray | None:
    """J, or None if the terms aren't those of many data. With J, `near` gets a unit that suits the draws."""
    size, count = len(reaches), np.size(terms(near.x.copy(), *near.arguments))
    if count < LEAST_TERMS * size:
        return None
    widths, scores, unit = 1e-4 * reaches, np.zeros((size, count)), near.unit
    for _ in range(MOST_ROUNDS):  # The cost may be a loss in any units.
        widths = _widths(near, reaches, widths)
        for axis, step in enumerate(1e-3 * widths):
            offsets = np.outer([1, -1], step * np.eye(size)[axis])
            offsets[~np.isfinite(near.rises(offsets))] = 0
            ahead, behind = (np.ravel(terms(point, *near.arguments)) for point in near.points(offsets))
            scores[axis] = (ahead - behind) / (offsets[0, axis] - offsets[1, axis])
        products = scores @ scores.T * count / (count - size)
        if not ((scores**2).max(axis=1) <= LARGEST_SHARE * products.diagonal()).all():
            break
        near.unit *= (excess := WARMTH * np.median(widths**2 * products.diagonal()) / (2 * near.unit) ** 2)
        if 0.5 < excess < 2:
            return products
    near.unit = unit
    return None


def _widths(near: Neighbourhood, reaches: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Rough standard deviations of the draws along each axis, with the others held."""
    widths = reaches.copy()
    for axis, guess in enumerate(guesses):
        sides = [crossing(near.line(axis), LEVEL, side * guess, math.inf) for side in (-1, 1)]
        if found := [abs(side.outer) / side.rise**0.5 for side in sides if LEVEL <= side.rise < math.inf]:
            widths[axis] = np.mean(found)
    return widths


def adjusted(offsets: np.ndarray, products: np.ndarray, unit: float) -> np.ndarray:
    """The draws, centred on the answer and mapped linearly to have the sandwich as their covariance."""
    spreads = offsets.std(axis=0)
    scaled = (offsets - offsets.mean(axis=0)) / spreads
    root = np.linalg.cholesky(scaled.T @ scaled / len(scaled))
    ratios, turn = np.linalg.eigh(root.T @ (products * spreads * spreads[:, None]) @ root / (2 * unit) ** 2)
    stretch = root @ (turn * np.sqrt(np.maximum(ratios, 0))) @ turn.T @ np.linalg.inv(root)
    return np.asarray(scaled @ stretch.T * spreads)
