"""The curvature of a problem at its answer, by finite differences."""

from collections.abc import Callable

import numpy as np

from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.fitting.problem import FitProblem, VectorFunction
from thalweg.methods.quasi_newton import QuasiNewton
from thalweg.problem.arguments import Workers
from thalweg.problem.options import RunOptions

# The least singular value of a Jacobian with unit columns, and the least eigenvalue of a Hessian with a unit
# diagonal, that differences can tell from 0. Empirical.
JACOBIAN_RESOLUTION, HESSIAN_RESOLUTION = 1e-8, 1e-6
CLEARLY_CONCAVE = 1e-3  # For such an eigenvalue.
LEAST_SHARE = 1e-4  # Of a flat direction, that makes a parameter undetermined.
COST_RISE = 1e-4  # Of a negative log-likelihood over one step, which is then a hundredth of an error bar.
# How nearly half a step must give a quarter of the rise: for a smooth cost, and across many kinks. Empirical.
SMOOTH_WITHIN, ROUGH_WITHIN = 0.1, 0.99


def natural_steps(x: np.ndarray, stderr: np.ndarray) -> np.ndarray:
    """Steps that are small beside both a parameter and its error, and well above rounding."""
    size = abs(x)
    with np.errstate(all="ignore"):
        scale = np.where((stderr > 0) & (stderr < np.inf), np.clip(size, 1e-2 * stderr, 10 * stderr), size)
    return 1e-5 * np.where(scale > 0, np.maximum(scale, 1e-4 * size), 1)


def slope(
    function: VectorFunction, x: np.ndarray, i: int, steps: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """The derivative along x[..., i], by a central difference that stays within the bounds."""
    ahead, behind = x.copy(), x.copy()
    ahead[..., i] = np.minimum(x[..., i] + steps[..., i], upper[..., i])
    behind[..., i] = np.maximum(x[..., i] - steps[..., i], lower[..., i])
    width = ahead[..., i] - behind[..., i]
    return (function(ahead) - function(behind)) / np.where(width > 0, width, np.inf)


def measure(
    problem: FitProblem, row: int, x: np.ndarray, stderr: np.ndarray, equalities: VectorFunction | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of J'J or of the Hessian, along the surface of the equalities, and what is undetermined.

    `stderr` is a rough one, which sets the steps. It may be infinite or NaN.
    """
    (lower, upper), arguments = problem.box(row), problem.arguments(row)
    free, steps = np.flatnonzero(lower < upper).tolist(), natural_steps(x, stderr)
    inverse, undetermined = np.zeros((len(x), len(x))), np.zeros(len(x), bool)
    if not free:
        return inverse, undetermined

    def jacobian(function: VectorFunction, point: np.ndarray = x) -> np.ndarray:
        return np.stack([slope(function, point, i, steps, lower, upper) for i in free], axis=-1)

    def cost(p: np.ndarray) -> np.ndarray:
        return np.reshape(problem.cost(p, *arguments), ())

    with np.errstate(all="ignore"):
        normals = jacobian(equalities) if equalities else np.zeros((0, len(free)))
        if (residuals := problem.residuals) is not None:
            matrix = jacobian(lambda p: residuals(p, *arguments))
            sizes = np.linalg.norm(matrix, axis=0)
        else:
            gradient = jacobian(cost)
            steps[free] = [_likelihood_step(cost, x, i, steps[i], lower[i], upper[i]) for i in free]
            function: VectorFunction = cost
            if equalities and np.isfinite(gradient).all() and np.isfinite(normals).all():
                multipliers = np.linalg.lstsq((normals * steps[free]).T, gradient * steps[free])[0]
                function = lambda p: cost(p) - multipliers @ equalities(p)  # noqa: E731
            matrix = jacobian(lambda p: jacobian(function, p))
            sizes = np.sqrt(abs(np.diag(matrix)))
    if not (np.isfinite(matrix).all() and np.isfinite(normals).all()):
        return inverse + np.nan, undetermined
    sizes[sizes == 0] = 1 / steps[free][sizes == 0]
    tangents = _null_space(normals / sizes)
    if residuals is not None:
        padded = np.vstack([matrix / sizes @ tangents, np.zeros((tangents.shape[1],) * 2)])
        _, roots, axes = np.linalg.svd(padded, full_matrices=False)
        curvatures, axes, is_flat = roots**2, tangents @ axes.T, roots < JACOBIAN_RESOLUTION
    else:
        curvatures, axes = np.linalg.eigh(tangents.T @ (matrix / sizes / sizes[:, None]) @ tangents)
        is_held = ((x == lower) | (x == upper))[free]
        if is_held.any() and (curvatures < -CLEARLY_CONCAVE).any():
            # Only a bound holds the answer there, as with a variance of zero. The rest are still determined.
            undetermined[free] = is_held
            tangents = _null_space(np.vstack([normals / sizes, np.eye(len(free))[is_held]]))
            curvatures, axes = np.linalg.eigh(tangents.T @ (matrix / sizes / sizes[:, None]) @ tangents)
        axes, is_flat = tangents @ axes, curvatures < HESSIAN_RESOLUTION
    factor = axes[:, ~is_flat] / np.sqrt(curvatures[~is_flat]) / sizes[:, None]
    inverse[np.ix_(free, free)] = factor @ factor.T
    undetermined[free] |= np.linalg.norm(axes[:, is_flat], axis=1) > LEAST_SHARE
    return inverse, undetermined


def _null_space(normals: np.ndarray) -> np.ndarray:
    """An orthonormal basis, as columns."""
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    _, values, axes = np.linalg.svd(normals / np.where(lengths > 0, lengths, 1))
    return axes[np.count_nonzero(values > JACOBIAN_RESOLUTION) :].T


def _likelihood_step(
    cost: Callable[[np.ndarray], np.ndarray], x: np.ndarray, i: int, step: float, low: float, high: float
) -> float:
    """One over which the second difference is about COST_RISE, or the given step if none is.

    A kink, such as Laplace's distribution has at each datum, would pass for a huge curvature or for none. So
    where the cost is no parabola at that scale, the step is as wide as the error bar.
    """

    def rise(width: float) -> float:
        point, middle, values = x.copy(), np.clip(x[i], low + width, high - width), []
        for offset in (-width, 0, width):
            point[i] = np.clip(middle + offset, low, high)
            values.append(cost(point.copy()))
        return float(abs(values[0] - 2 * values[1] + values[2]))

    def width_for(wanted: float, trial: float, slack: float) -> tuple[float, float] | None:
        short, long = 0.0, np.inf
        for _ in range(10):
            trial = min(trial, (high - low) / 2)
            if 1 / slack < (share := rise(trial) / wanted) < slack:
                return trial, share * wanted
            short, long = (trial, long) if share < 1 else (short, trial)
            trial *= np.clip(np.float64(share) ** -0.5, 1e-2, 1e2) if np.isfinite(share) else 1e-2
            trial = trial if short < trial < long else np.sqrt(short * long)
            if short == (high - low) / 2:
                break
        return None

    fine = width_for(COST_RISE, step, 10)
    if fine and abs(4 * rise(fine[0] / 2) / fine[1] - 1) < SMOOTH_WITHIN:
        return fine[0]
    wide = width_for(1.0, fine[0] if fine else step, 2)
    if wide and abs(4 * rise(wide[0] / 2) / wide[1] - 1) < ROUGH_WITHIN:
        return wide[0]
    return fine[0] if fine else step


def measure_likelihoods(
    problem: FitProblem, answers: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """`measure` for all problems of a batch at once, from differences of a compiled cost's exact gradient.

    The inverse is NaN where there is no answer, or the cost near it isn't smooth and convex.
    """
    size, has_answer = answers.shape[1], np.isfinite(answers).all(axis=1)
    x = np.where(has_answer[:, None], answers, problem.filled_starts())
    lower, upper = (np.broadcast_to(ends, x.shape) for ends in (problem.lower, problem.upper))
    cost, is_free = Cost(problem.cost, x[0], problem.args, problem.batch), lower < upper

    def gradients(points: np.ndarray) -> np.ndarray:
        options = RunOptions(len(x), max_evaluations=1, device="cpu", workers=workers, progress=False)
        return np.asarray(solve(QuasiNewton(points, (size,)), cost, options).jac).T

    stderr = np.full(x.shape, np.nan)
    with np.errstate(all="ignore"):
        for _ in range(2):  # The first sets the steps of the second.
            steps = natural_steps(x, stderr)
            hessians = np.array([slope(gradients, x, i, steps, lower, upper) for i in range(size)]).T
            stderr = abs(hessians.diagonal(0, 1, 2)) ** -0.5
        wider = np.array([slope(gradients, x, i, 4 * steps, lower, upper)[i] for i in range(size)]).T
        is_smooth = abs(wider / hessians.diagonal(0, 1, 2) - 1) < SMOOTH_WITHIN
        has_answer &= (is_smooth | ~is_free).all(axis=1)
        scales, is_pair = np.where(np.isfinite(stderr), stderr, steps), is_free[:, None] & is_free[..., None]
        scales = scales[:, None] * scales[..., None]
        scaled = np.where(is_pair, (hessians + hessians.swapaxes(1, 2)) / 2 * scales, np.eye(size))
        has_answer &= np.isfinite(scaled).all(axis=(1, 2))
        curvatures, axes = np.linalg.eigh(np.where(has_answer[:, None, None], scaled, np.eye(size)))
        has_answer &= curvatures[:, 0] > -CLEARLY_CONCAVE
        is_flat = curvatures[:, None] < HESSIAN_RESOLUTION
        inverses = np.where(is_flat, 0, axes / curvatures[:, None]) @ axes.swapaxes(1, 2)
        inverses = np.where(is_pair, inverses * scales, 0)
    inverses[~has_answer] = np.nan
    return inverses, is_free & (np.linalg.norm(axes * is_flat, axis=2) > LEAST_SHARE)
