"""The curvature of a problem at its answer, by finite differences."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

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
LEAST_NOISE = 1e-3  # A second difference over the first. A smooth function's is a tenth of this at most.
CLEAR_OF_NOISE = 1e6  # The rise is this many times the cost's rounding, up to a whole error bar.
NOISE_IN_EIGENVALUE = 10  # Its bound, in units of the rounding over the rise. Empirical.
WEAK = 100  # An eigenvalue under this many resolutions is measured again, along its own axis.
MOST_STRETCH = 1e3  # Of a step along such an axis. Once it is reached, what is still flat stays so.
SMOOTH_WITHIN = 0.1  # How nearly the curvatures over two steps must agree. Empirical.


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


def slope_despite_noise(
    function: VectorFunction,
    x: np.ndarray,
    value: np.ndarray,
    i: int,
    steps: tuple[np.ndarray, np.ndarray],
    lower: np.ndarray,
    upper: np.ndarray,
) -> np.ndarray:
    """`slope` over the short steps; or over the wide ones, where rounding, a solver or a jump spoils those.

    `value` is the function's at x. Its last axes are those of x's problems.
    """
    seen = []

    def noted(point: np.ndarray) -> np.ndarray:
        seen.append(found := function(point))
        return found

    short, axes = slope(noted, x, i, steps[0], lower, upper), tuple(range(value.ndim - x.ndim + 1))
    first, second = (np.nansum(abs(d), axis=axes) for d in (seen[0] - seen[1], seen[0] - 2 * value + seen[1]))
    is_central = (lower <= x - steps[0])[..., i] & (x + steps[0] <= upper)[..., i]
    if (is_spoilt := is_central & (second >= LEAST_NOISE * first) & (steps[1] > steps[0])[..., i]).any():
        with suppress(ArithmeticError, ValueError):  # The function may have no value that far away.
            wide = slope(function, x, i, steps[1], lower, upper)
            return np.where(is_spoilt & np.isfinite(wide), wide, short)
    return short


def measure(
    problem: FitProblem, row: int, x: np.ndarray, stderr: np.ndarray, equalities: VectorFunction | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of J'J or of the Hessian, along the surface of the equalities, and what is undetermined.

    `stderr` is a rough one, which sets the steps. It may be infinite or NaN.
    """
    root, undetermined = root_of_inverse(problem, row, x, stderr, equalities)
    return root @ root.T, undetermined


def root_of_inverse(
    problem: FitProblem, row: int, x: np.ndarray, stderr: np.ndarray, equalities: VectorFunction | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `measure`, but R for the inverse R R'. It keeps twice the digits where correlations are strong."""
    stencil, arguments = _Stencil(x, natural_steps(x, stderr), *problem.box(row)), problem.arguments(row)
    root, undetermined = np.zeros((len(x), len(x))), np.zeros(len(x), bool)
    if not (free := stencil.free):
        return root, undetermined
    with np.errstate(all="ignore"):
        normals = stencil.jacobian(equalities, x) if equalities else np.zeros((0, len(free)))
        if not np.isfinite(normals).all():
            found = None
        elif (residuals := problem.residuals) is not None:
            found = _of_residuals(lambda p: residuals(p, *arguments), stencil, stderr, normals)
        else:
            found = _of_likelihood(
                lambda p: np.reshape(problem.cost(p, *arguments), ()), stencil, equalities, normals
            )
    if found is None:
        return root + np.nan, undetermined
    sizes, is_held, (curvatures, axes, is_flat) = found
    root[free, : np.sum(~is_flat)] = axes[:, ~is_flat] / np.sqrt(curvatures[~is_flat]) / sizes[:, None]
    undetermined[free] = is_held | (np.linalg.norm(axes[:, is_flat], axis=1) > LEAST_SHARE)
    return root, undetermined


class _Stencil(NamedTuple):
    x: np.ndarray
    steps: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def free(self) -> list[int]:
        return np.flatnonzero(self.lower < self.upper).tolist()  # type: ignore[no-any-return]

    def jacobian(self, function: VectorFunction, point: np.ndarray) -> np.ndarray:
        return np.stack(
            [slope(function, point, i, self.steps, self.lower, self.upper) for i in self.free], -1
        )

    def hessian(self, cost: VectorFunction) -> np.ndarray:
        matrix = self.jacobian(lambda p: self.jacobian(cost, p), self.x)
        # A slope belongs to the middle of its step, and beside a bound those are nearer than their points.
        points = np.clip(self.x + [[1], [-1]] * self.steps, self.lower, self.upper)
        middles = np.clip(points[:, None] + [[1], [-1]] * self.steps, self.lower, self.upper) - self.x
        spans = np.subtract(*points) / np.subtract(*middles.mean(axis=1))
        return matrix * np.where(np.eye(len(matrix)), spans[self.free], 1)

    def sizes(self, roots: np.ndarray) -> np.ndarray:
        """The scales of the free parameters, from the roots of their curvatures."""
        return np.where(roots == 0, 1 / self.steps[self.free], roots)


class _Spectrum(NamedTuple):
    """Of a curvature, in parameters that are scaled to give it a unit diagonal."""

    curvatures: np.ndarray
    axes: np.ndarray  # As unit columns.
    is_flat: np.ndarray


# The scales of the free parameters, those that only a bound holds, and the spectrum. None if not finite.
_Measured = tuple[np.ndarray, np.ndarray | bool, _Spectrum] | None


def _of_residuals(
    residuals: VectorFunction, stencil: _Stencil, stderr: np.ndarray, normals: np.ndarray
) -> _Measured:
    x, short, lower, upper = stencil
    value, steps = residuals(x.copy()), (short, np.where(stderr < np.inf, stderr / 2, 0))
    matrix = np.stack(
        [slope_despite_noise(residuals, x, value, i, steps, lower, upper) for i in stencil.free], -1
    )
    if not np.isfinite(matrix).all():
        return None
    sizes = stencil.sizes(np.linalg.norm(matrix, axis=0))
    tangents = _null_space(normals / sizes)
    padded = np.vstack([matrix / sizes @ tangents, np.zeros((tangents.shape[1],) * 2)])
    _, roots, axes = np.linalg.svd(padded, full_matrices=False)
    return sizes, False, _Spectrum(roots**2, tangents @ axes.T, roots < JACOBIAN_RESOLUTION)


def _of_likelihood(
    cost: VectorFunction, stencil: _Stencil, equalities: VectorFunction | None, normals: np.ndarray
) -> _Measured:
    (x, steps, lower, upper), free, gradient = stencil, stencil.free, stencil.jacobian(cost, stencil.x)
    steps[free] = [_likelihood_step(cost, x, i, steps[i], lower[i], upper[i], COST_RISE) for i in free]
    noise = _rounding(cost, x, np.minimum(1e-11 * abs(x), steps), lower, upper)
    if (rise := min(max(COST_RISE, CLEAR_OF_NOISE * noise), 1)) > COST_RISE:
        steps[free] = [_likelihood_step(cost, x, i, steps[i], lower[i], upper[i], rise) for i in free]
    resolution, lagrangian = min(max(HESSIAN_RESOLUTION, NOISE_IN_EIGENVALUE * noise / rise), 0.1), cost
    if equalities and np.isfinite(gradient).all():
        multipliers = np.linalg.lstsq((normals * steps[free]).T, gradient * steps[free])[0]
        lagrangian = lambda p: cost(p) - multipliers @ equalities(p)  # noqa: E731
    matrix = stencil.hessian(lagrangian)
    if not np.isfinite(matrix).all():
        return None
    sizes = stencil.sizes(np.sqrt(abs(np.diag(matrix))))

    def spectrum(held: np.ndarray) -> _Spectrum:
        tangents = _null_space(np.vstack([normals / sizes, np.eye(len(free))[held]]))
        curvatures, axes = np.linalg.eigh(tangents.T @ (matrix / sizes / sizes[:, None]) @ tangents)
        return _Spectrum(curvatures, tangents @ axes, curvatures < resolution)

    def scaled(offset: np.ndarray) -> float:
        point = x.copy()
        point[free] += offset * rise**0.5 / sizes
        with suppress(ArithmeticError, ValueError):
            return float(lagrangian(point)) / rise if ((lower <= point) & (point <= upper)).all() else np.nan
        return np.nan

    found = spectrum(is_held := np.zeros(len(free), bool))
    if (found.curvatures < -max(CLEARLY_CONCAVE, resolution)).any():
        # Only a bound holds the answer there, as with a variance of zero. The rest are still determined.
        found = spectrum(is_held := ((x == lower) | (x == upper))[free])
    is_weak = (found.curvatures < WEAK * resolution).any()
    return sizes, is_held, _refined(scaled, found, resolution) if is_weak else found


def _rounding(
    cost: VectorFunction, x: np.ndarray, steps: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> float:
    """The noise in the cost, from third differences over steps too short to show anything else."""
    step = steps * np.where(upper - x > x - lower, 1, -1) * np.linspace(1, 2, len(x))
    step = (x + step) - x  # So that the points are evenly spaced to the last digit.
    values = np.array([cost(np.clip(x + k * step, lower, upper)) for k in range(8)], float)
    noise = np.sqrt(np.mean(np.diff(values, 3) ** 2) / 20)
    return float(max(noise, np.spacing(abs(values[0])) / 2)) if np.isfinite(noise) else 0.0


def _refined(cost: Callable[[np.ndarray], float], found: _Spectrum, resolution: float) -> _Spectrum:
    """The spectrum from longer steps along its weak axes, in the cost's units for one step.

    Strong correlation, as of a slope and an intercept far from the data, leaves a curvature that steps along
    the parameters lose in rounding. A ridge that bends would seem to have one too, but is no parabola.
    """
    (curvatures, axes, _), centre = found, cost(np.zeros(len(found.axes)))
    # If no weak axis is gained, the first look stands: a ridge that bends would only blur the second.
    strong = np.sum(curvatures > min(WEAK * resolution, 0.5))

    def bend(offset: np.ndarray) -> float:
        return cost(offset) - 2 * centre + cost(-offset)

    for _ in range(int(np.ceil(np.log(MOST_STRETCH**-2) / np.log(resolution) - 1e-9))):
        basis = (axes / np.sqrt(np.maximum(curvatures, resolution))).T
        matrix = np.zeros((len(basis),) * 2)
        for i, j in zip(*np.tril_indices(len(basis)), strict=True):
            matrix[i, j] = (bend(basis[i] + basis[j]) - bend(basis[i] - basis[j])) / 4
        if not np.isfinite(matrix).all():
            break
        curvatures, turn = np.linalg.eigh(matrix)
        axes, is_flat = basis.T @ turn, curvatures < resolution
        units = (axes[:, ~is_flat] / np.sqrt(curvatures[~is_flat])).T
        if not all(abs(bend(k * unit) / k**2 - 1) < SMOOTH_WITHIN for unit in units for k in (1, 3)):
            break
        if np.sum(~is_flat) > strong:
            lengths = np.linalg.norm(axes, axis=0)
            found = _Spectrum(curvatures / lengths**2, axes / lengths, is_flat)
        if (curvatures > min(WEAK * resolution, 0.5)).all():
            break
    return found


def independent(equalities: VectorFunction, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> list[int]:
    """The equalities that each take a degree of freedom, as they repeat no others and no bounds."""
    stencil = _Stencil(x, natural_steps(x, x * np.nan), lower, upper)
    kept: list[int] = []
    if stencil.free:
        normals = np.nan_to_num(stencil.jacobian(equalities, x)) * stencil.steps[stencil.free]
        for k in range(len(normals)):
            kept += [k] * (_null_space(normals[[*kept, k]]).shape[1] < len(stencil.free) - len(kept))
    return kept


def _null_space(normals: np.ndarray) -> np.ndarray:
    """An orthonormal basis, as columns."""
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    _, values, axes = np.linalg.svd(normals / np.where(lengths > 0, lengths, 1))
    return axes[np.count_nonzero(values > JACOBIAN_RESOLUTION) :].T


def _likelihood_step(
    cost: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    i: int,
    step: float,
    low: float,
    high: float,
    wanted: float,
) -> float:
    """One over which the second difference is about what is wanted, or the given step if none is."""

    def rise(width: float) -> float:
        point, middle, values = x.copy(), np.clip(x[i], low + width, high - width), []
        for offset in (-width, 0, width):
            point[i] = np.clip(middle + offset, low, high)
            values.append(cost(point.copy()))
        return float(abs(values[0] - 2 * values[1] + values[2]))

    trial, short, long = step, 0.0, np.inf
    for _ in range(10):
        trial = min(trial, (high - low) / 4)
        if 0.1 < (share := rise(trial) / wanted) < 10:
            return trial
        short, long = (trial, long) if share < 1 else (short, trial)
        trial *= np.clip(np.float64(share) ** -0.5, 1e-2, 1e2) if np.isfinite(share) else 1e-2
        trial = trial if short < trial < long else np.sqrt(short * long)
        if short == (high - low) / 4:
            break
    return step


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
