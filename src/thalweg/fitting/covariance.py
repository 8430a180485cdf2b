"""From the curvature that the solver measured to the covariance of the parameters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.fitting.curvature import measure
from thalweg.fitting.formulation import Formulation, expected_counts
from thalweg.fitting.inputs.losses import TINY, RobustLoss
from thalweg.fitting.problem import FitProblem, VectorFunction, answers_of, flat, sum_of_squares
from thalweg.fitting.solving import solve_fit
from thalweg.fitting.stages import Solution


class Options(NamedTuple):
    """Those of a fit that `search` has too, not yet checked."""

    seed: object
    max_evaluations: object
    max_seconds: object
    compile: object
    device: object
    dtype: object
    workers: object
    callback: object
    progress: object
    checkpoint: object

    def placement(self) -> dict[str, object]:
        """Those that also serve the solves which follow the fit."""
        kept = {name: getattr(self, name) for name in ("compile", "device", "dtype", "workers")}
        return {"progress": False, **kept}


def remeasure(
    form: Formulation,
    solution: Solution,
    dof: int | np.ndarray | None,
    equalities: VectorFunction | None,
    options: dict[str, object],
) -> None:
    """Make the solution's `inverse_gram` the covariance, but for the factor fun / dof if that applies.

    The solver's is not that under equalities, nor for residuals that a loss has transformed.
    """
    problem, result = form.problem, solution.result
    answers = answers_of(result)
    if form.kind in ("poisson", "robust"):
        problem = _linearised(form, answers, dof)
        if form.shape and equalities is None:
            solution.inverse_gram = np.empty(0)  # A large batch has no room for two.
            again = solve_fit(problem, "local", **options)
            solution.inverse_gram = again.inverse_gram
            solution.undetermined |= again.undetermined
            return
    scales = np.ravel(result.fun) / np.maximum(0 if dof is None else dof, 1)
    for row in [0] if form.observations else np.flatnonzero(result.success).tolist():
        with np.errstate(all="ignore"):
            stderr = np.sqrt(np.diag(solution.inverse_gram[row]) * (1 if form.is_absolute else scales[row]))
        stderr[solution.undetermined[row]] = np.inf
        solution.inverse_gram[row], undetermined = measure(problem, row, answers[row], stderr, equalities)
        solution.undetermined[row] = undetermined | (solution.undetermined[row] & (equalities is None))


def _linearised(form: Formulation, answers: np.ndarray, dof: int | np.ndarray | None) -> FitProblem:
    """A problem whose residuals vanish at the answers, where its J'J is the information about them."""
    problem, loss, deviations, is_absolute = form.problem, form.loss, form.deviations, form.is_absolute
    values = expected_counts(form.model, form.gaps) if form.model and loss is None else deviations
    if (seen := form.observations) is not None:
        values = lambda p, *_: seen.values + (p - answers[0]) @ seen.slopes  # noqa: E731
    normal = _normal_moments(loss)[0] if loss and is_absolute else 1.0
    assert values is not None and form.points is not None and dof is not None

    def residuals(
        p: np.ndarray, answer: np.ndarray, points: int, dof: int, least: float, *data: object
    ) -> np.ndarray:
        there = flat(values(answer, *data))
        if loss is None:  # Fisher's information, in which a count's variance is its mean.
            weights = 1 / np.maximum(there, least)
        else:
            efficiency = _efficiency(loss, there, points, dof)
            if is_absolute:  # The noise is at least what sigma says, and outliers add to it.
                seen = efficiency * dof / np.maximum(np.sum(loss.residuals(there) ** 2), TINY)
                efficiency = np.where((seen > 0) & (seen < normal), seen, normal)
            weights = loss.weights(there) * efficiency
        return (flat(values(p, *data)) - there) * np.sqrt(weights)

    def of_row(p: np.ndarray, *data: object) -> np.ndarray:
        return residuals(p, *data[-4:], *data[:-4])  # type: ignore[arg-type]

    # A rate that has fallen to its bound of 0 would seem exactly known, so there one count is spread out.
    is_held = ((answers == problem.lower) ^ (answers == problem.upper)).any(axis=1)
    least = np.where(is_held, 1 / np.maximum(form.points, 1), TINY)
    counts = (np.broadcast_to(count, len(answers)) for count in (form.points, dof, least))
    return replace(
        problem,
        starts=answers,
        cost=sum_of_squares(of_row),
        residuals=of_row,
        batch=(*problem.batch, answers, *counts),
        jac=None,
        observed=None,
        loss=None,
        has_means=False,
        constraints=(),
    )


def _efficiency(loss: RobustLoss, r: np.ndarray, points: int, dof: int) -> np.ndarray:
    """The factor on the weights w for which (J'WJ)^-1 fun / dof is the sandwich estimate.

    That is E[psi^2] / E[psi']^2 (J'J)^-1 (Huber 1981, section 7.6). We put J'WJ / E[w] for J'J, so that
    an outlier tells nothing about the parameters that it alone would fix.
    """
    mean_weight = (np.sum(loss.weights(r)) - (len(r) - points)) / np.maximum(points, 1)
    spread, fun = np.sum(loss.psi(r) ** 2), np.sum(loss.residuals(r) ** 2)
    ratio = np.where(spread > 0, fun, 1.0) / np.where(spread > 0, spread, 1.0)
    return _mean_slope(loss, r, points, dof) ** 2 * ratio / mean_weight


def _normal_moments(loss: RobustLoss) -> tuple[float, float]:
    """`_efficiency` and `robust_unit` for standard normal noise, of which E[psi'] = E[r psi]."""
    r = np.geomspace(1e-4 * min(loss.f_scale, 1), 8, 400)
    shares, psi = r * np.exp(-(r**2) / 2), loss.psi(r)
    weight, slope, spread = np.array([loss.weights(r), r * psi, psi**2]) @ shares / shares.sum()
    return float(slope**2 / spread / weight), float(spread / slope)


def _mean_slope(loss: RobustLoss, r: np.ndarray, points: int, dof: int) -> float:
    """E[psi'], over a window that follows the residuals, as in Powell's estimate for quantile regression.

    With an f_scale far below the noise, psi' itself would see only the residuals that the fit has made 0.
    One of those for each parameter is left out, as are the zeros of the gaps.
    """
    median = np.sort(np.abs(r))[len(r) - 1 - points // 2]
    window = np.maximum(median * np.maximum(points, 1) ** -0.2, 1e-3 * loss.f_scale)
    slopes = (loss.psi(r + window) - loss.psi(r - window)) / (2 * window)
    return np.maximum(np.sum(slopes) - (len(r) - dof) * loss.weights(window), 0) / np.maximum(dof, 1)


def robust_unit(form: Formulation, row: int, x: np.ndarray, points: int, dof: int) -> float:
    """The cost's rise at one standard error, E[psi^2] / E[psi'] (Schrader and Hettmansperger 1980)."""
    assert form.loss is not None
    r = np.nan_to_num(flat(form.residuals_at(row, x)))
    with np.errstate(all="ignore"):
        seen = np.sum(form.loss.psi(r) ** 2) / dof / _mean_slope(form.loss, r, points, dof)
    return max(_normal_moments(form.loss)[1], seen if seen < np.inf else 0) if form.is_absolute else seen
