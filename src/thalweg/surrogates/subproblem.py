"""The step within the unit ball that quadratic models say is best."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy  # It loads each part on first use. A fit that only looks for noise uses none.

from thalweg.surrogates.quadratic import Quadratics

PENALTY = 100.0  # On a limit that can't be met within the ball, where each model varies by about 1.
MET = 0.01  # A step meets a limit that is within this share of the ball's radius.


class HalfSpaces(NamedTuple):
    """normals @ step <= offsets"""

    normals: np.ndarray
    offsets: np.ndarray


def ball_step(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """The minimum of a quadratic in the unit ball, by Newton's method (Moré and Sorensen 1983, section 3)."""
    curvatures, axes = np.linalg.eigh(hessian)
    slopes = gradient @ axes
    shift = max(0.0, float(np.max(abs(slopes) - curvatures))) + 1e-14
    for _ in range(20):
        step = -slopes / (curvatures + shift)
        if (length := np.linalg.norm(step)) < 1.001:
            break
        shift += (length - 1) * length**2 / np.sum(step**2 / (curvatures + shift))
    return axes @ step / max(length, 1)


def best_step(models: Quadratics, excesses: np.ndarray, walls: HalfSpaces) -> np.ndarray:
    """Minimise the first model, while each other one plus its excess at the origin stays at or below 0."""
    sizes = abs(models.gradients).max(axis=1) + abs(models.hessians).max(axis=(1, 2)) + 1e-300
    models = Quadratics(models.gradients / sizes[:, None], models.hessians / sizes[:, None, None])
    excesses = np.clip(excesses, -2 * sizes[1:], 2 * sizes[1:]) / sizes[1:]
    step = ball_step(models.gradients[0], models.hessians[0])
    if (models.at(step)[1:] + excesses <= 0).all() and (walls.normals @ step <= walls.offsets).all():
        return step
    near = walls.offsets < 1
    normals, offsets, n = walls.normals[near], walls.offsets[near], len(step)

    # The last variable is the greatest excess, so that there is always a solution (Fletcher's elastic form).
    def room(z: np.ndarray) -> np.ndarray:
        s = z[:n]
        return np.concatenate([z[n] - models.at(s)[1:] - excesses, offsets - normals @ s, [1 - s @ s, z[n]]])

    def room_slopes(z: np.ndarray) -> np.ndarray:
        slopes = np.zeros((len(excesses) + len(offsets) + 2, n + 1))
        slopes[:-1, :n] = -np.vstack([models.slopes(z[:n])[1:], normals, 2 * z[:n]])
        slopes[: len(excesses), n] = slopes[-1, n] = 1
        return slopes

    with warnings.catch_warnings(action="ignore"):
        found = scipy.optimize.minimize(
            lambda z: (models.at(z[:n])[0] + PENALTY * z[n], np.append(models.slopes(z[:n])[0], PENALTY)),
            np.append(np.zeros(n), excesses.max(initial=0)),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": room, "jac": room_slopes},
            options={"ftol": 1e-10, "maxiter": 30},
        ).x[:n]
    return found / max(np.linalg.norm(found), 1) if np.isfinite(found).all() else step


def multipliers(models: Quadratics, excesses: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Lagrange's, of each limit at a step: by least squares over those that it meets."""
    slopes, weights = models.slopes(step), np.zeros(len(excesses))
    sizes = np.linalg.norm(slopes[1:], axis=1)
    if (is_met := (excesses + models.at(step)[1:] > -MET * sizes) & (sizes > 0)).any():
        normals = slopes[1:][is_met] / sizes[is_met, None]
        weights[is_met] = np.maximum(np.linalg.lstsq(normals.T, -slopes[0], 1e-3)[0], 0) / sizes[is_met]
    return weights


def separating_wall(good: np.ndarray, bad: np.ndarray) -> HalfSpaces:
    """A plane between the steps that had a value, among them the origin, and those that failed, if any.

    Its normal joins the nearest points of their convex hulls, which gives the widest margin (Bennett and
    Bredensteiner 2000).
    """
    sums = 100.0 * np.repeat(np.eye(2), [len(good), len(bad)], axis=1)  # Each hull's weights add up to 1.
    matrix, n = np.vstack([np.hstack([-good.T, bad.T]), sums]), good.shape[1]
    try:
        normal = matrix[:n] @ scipy.optimize.nnls(matrix, np.append(np.zeros(n), [100.0, 100.0]))[0]
    except (RuntimeError, np.linalg.LinAlgError):  # It didn't converge.
        normal = np.zeros(n)
    normal /= np.linalg.norm(normal) + 1e-300
    inside, outside = np.max(good @ normal), np.min(bad @ normal)
    if inside >= outside:
        return HalfSpaces(np.zeros((0, n)), np.zeros(0))
    return HalfSpaces(normal[None], np.array([inside + 0.3 * (outside - inside)]))
