"""From a formulation, through the solver, to a `Fit`."""

import math
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from time import monotonic

import numpy as np

from thalweg.driver.refit import refit
from thalweg.fitting.constraints import feasibility, feasible_region, flat_constraints
from thalweg.fitting.covariance import Options, remeasure
from thalweg.fitting.curvature import independent
from thalweg.fitting.domain import forgiving
from thalweg.fitting.formulation import Formulation
from thalweg.fitting.inputs.data import is_finite
from thalweg.fitting.nonsmooth.neighbourhood import Limits
from thalweg.fitting.nonsmooth.review import Review
from thalweg.fitting.problem import FitProblem, answers_of, flat
from thalweg.fitting.result import Alternative, Fit, Statistics
from thalweg.fitting.solving import solve_fit
from thalweg.fitting.stages import Solution, observed_solution
from thalweg.problem.options import choice
from thalweg.results.result import Result, listed, named
from thalweg.status import SENTENCES, Status

# A minimum fits about as well if chi-squared is within this of the best. Beyond it a model has "essentially
# no support" (Burnham and Anderson 2002, section 2.6).
ALTERNATIVE_RISE = 10
SAME_CURVE = 1e-4  # The chi-squared between two curves that count as one.
MOST_MOVES = 3  # To better fits beyond jumps.
_UNSET = attrgetter("seed", "max_evaluations", "max_seconds", "dtype", "workers", "callback", "checkpoint")
_LIMITS = attrgetter("max_evaluations", "max_seconds")
_PLACED = attrgetter("compile", "device", "progress")
_MAPS = ("x", "fun", "success", "status", "message", "nfev", "nit", "jac", "restarts", "agreed", "violation")


@np.errstate(all="ignore")  # An overflow at a trial point is no news to the user.
def run_fit(form: Formulation, method: str, constraints: object, options: Options) -> Fit:
    problem, method = form.problem, choice("method", method, ("auto", "local"))
    if type(constraints) is not tuple or constraints:
        problem.constraints = flat_constraints(constraints, problem)
    began = monotonic()
    if method == "local" and (repeated := _repeated(problem, options)):
        return fit_of(form, repeated[0], options, began if repeated[1] else None)
    posed = problem.holding(form.points == 0) if isinstance(form.points, np.ndarray) else problem
    solution = None
    try:
        solution = solve_fit(posed, method, **options._asdict())
        fit = fit_of(form, solution, options, began)
        for _ in range(MOST_MOVES * (method == "auto")):
            if fit._review and fit._review.better:
                solution = _moved(fit, fit._review.better[0], solution, problem, options)
                fit = fit_of(form, solution, options, began)
    except BaseException as error:
        with suppress(Exception):  # Nothing may replace the user's exception.
            so_far = error.result if solution is None else solution.result  # type: ignore[attr-defined]
            error.result = fit_of(form, _unfinished(so_far, problem), options)  # type: ignore[attr-defined]
        raise
    return fit


def _moved(
    fit: Fit, start: np.ndarray, solution: Solution, problem: FitProblem, options: Options
) -> Solution:
    """Take the solution down from a better point, which the draws for its errors found beyond a jump."""
    left = options.max_evaluations and max(options.max_evaluations - fit.nfev, 1)  # type: ignore[operator]
    later = solve_fit(
        replace(forgiving(problem), starts=start[None]), "local", max_evaluations=left, **options.placement()
    )
    result = solution.result
    result.x, result.fun, result.nfev = later.result.x, later.result.fun, fit.nfev + later.result.nfev
    result.message = SENTENCES[Status(int(result.status))]
    return replace(later, result=result, minima=solution.minima)


def _repeated(problem: FitProblem, options: Options) -> tuple[Solution, bool] | None:
    """In a loop of plain fits, the short way to one that is well determined; and whether it may jump."""
    if problem.batch or problem.constraints or problem.jac or problem.catch or problem.residuals is None:
        return None
    placed = _PLACED(options)
    if _UNSET(options) != (None,) * 7 or not (placed == ("auto",) * 3 or {*map(type, placed)} <= {str, bool}):
        return None
    box = problem.filled_starts(), problem.lower, problem.upper
    found = refit(problem.cost, problem.residuals, problem.args, box, placed)
    if not (found and is_finite(found[1])):
        return None
    return Solution(found[0], found[1], np.zeros(box[0].shape, bool)), found[2]


def _unfinished(result: Result, problem: FitProblem) -> Solution:
    """Raises ValueError for the result of a later stage, which has only some of the problems."""
    if "_observations" in vars(result):
        return observed_solution(result)
    count, size = answers_of(result).reshape(problem.problems or 1, len(problem.names)).shape
    result.success, result.hess_inv = result.success & False, None
    return Solution(result, np.full((count, size, size), np.nan), np.zeros((count, size), bool))


def fit_of(form: Formulation, solution: Solution, options: Options, began: float | None = None) -> Fit:
    """Given the time at which the fit `began`, its errors are checked against the cost."""
    problem, seen = form.problem, solution.observations
    form.observations, is_measured = seen, seen is not None and seen.slopes is not None
    result, free = solution.result, problem.lower < problem.upper
    fit, varied = Fit(vars(result)), free.tobytes().count(1) if len(free) == 1 else free.sum(axis=1)
    if form.deviations is not None and (form.points is None or (seen and seen.deviations)):
        _count_residuals(form, fit)

    held = is_feasible = None
    if problem.constraints and np.any(result.success):
        point = answers_of(fit)[row := int(np.argmax(result.success))]
        region = feasible_region(problem, point)
        region.constraints = region.with_implicit_equalities(point) or region.constraints
        every, is_feasible = region.equalities(), feasibility(region)
        if every and (kept := independent(every, point, *problem.box(row))):
            held, varied = (lambda p: every(p)[kept]), varied - len(kept)
    dof = None if form.points is None else form.points - varied
    if (held or form.kind in ("poisson", "robust")) and (is_measured or np.any(result.success)):
        remeasure(form, solution, dof, held, options.placement())
    if dof is not None and (form.shape or dof < 0):
        solution.undetermined |= np.reshape(dof < 0, (-1, 1)) & free

    fit.names, fit._form, fit._options, fit._region = problem.names, form, options, None
    fit._statistics = Statistics(
        form.shape,
        form.kind,
        form.is_absolute,
        solution.inverse_gram,
        solution.undetermined,
        problem.lower,
        problem.upper,
        form.points,
        varied,
        is_measured,
    )
    review = None
    if began is not None and not (seen and (problem.catch or _LIMITS(options) != (None, None))):
        calls, seconds = (math.inf if limit is None else limit for limit in _LIMITS(options))
        review = Review(form, solution, dof, Limits(is_feasible, held, calls, began + seconds))
        fit._review = review if review.is_needed() else None
    if form.shape:
        _finish_batch(fit, form, solution)
        return fit
    notes = fit._review.amend() if fit._review else None
    _finish_single(fit, form, solution, dof)
    if notes:
        fit.message = f"{fit.message} {notes[0]}"
    if review:
        fit.nfev += review.calls
    return fit


def _count_residuals(form: Formulation, fit: Fit) -> None:
    """Those of a single problem are kept, as what the function reads may change."""
    row = int(np.argmax(has_cost := np.isfinite(np.ravel(fit.fun))))
    residuals = form.residuals_at(row, answers_of(fit)[row] if has_cost[row] else None)
    if form.points is None:
        form.points = residuals.size << (residuals.dtype.kind == "c")
    if has_cost[row] and not form.shape:
        fit.residuals = np.array(residuals)


def _finish_single(fit: Fit, form: Formulation, solution: Solution, dof: int | None) -> None:
    loose = named(solution.undetermined, fit.names) if 1 in solution.undetermined.tobytes() else ()
    if loose or fit.undetermined:
        fit.message = fit.message if solution.observations else SENTENCES[Status(int(fit.status))]
        fit.message += f" The data do not determine {listed(loose)}." * bool(loose)
    if dof is not None and dof < (not form.is_absolute):
        fit.message = (
            f"{fit.message} There are too few points to give errors: {form.points} for"
            f" {fit._statistics.varied} parameters."
        )
    elif fit.success and not loose:
        fit._plain_scale = 1.0 if form.is_absolute else float(fit.fun) / dof  # type: ignore[operator]
        fit.covariance = solution.inverse_gram[0] * fit._plain_scale
    fit.undetermined = loose
    fit.alternatives = _alternatives(fit, form, solution) if solution.minima else ()


def _finish_batch(fit: Fit, form: Formulation, solution: Solution) -> None:
    fields = vars(fit)
    if isinstance(form.points, np.ndarray) and (blank := form.points == 0).any():
        status = Status.NO_FINITE_COST
        fields["message"] = np.array(fit.message, object, copy=None)
        for name, value in (("x", np.nan), ("fun", np.nan), ("success", False), ("status", status)):
            fields[name][blank] = value
        fields["message"][blank] = "Every point is missing."
        solution.undetermined[blank] = False
    fit.undetermined, fit.alternatives = solution.undetermined, None
    for name in (*_MAPS, "undetermined"):
        if isinstance(values := fields.get(name), np.ndarray):
            fields[name] = values.reshape(form.shape + values.shape[1:])
    if fit._review:
        del fit.undetermined  # It waits for the review.


def _alternatives(fit: Fit, form: Formulation, solution: Solution) -> tuple[Alternative, ...]:
    """A likelihood has no curve, so there an equal cost stands for an equal curve."""
    unit, fun = float(fit._unit_rise[0]), float(fit.fun)

    def curve(x: np.ndarray, cost: float) -> np.ndarray:
        if form.deviations is None:
            return np.array(cost / unit**0.5)
        return np.nan_to_num(flat(form.residuals_at(0, x.astype(float))))

    near = [(x, cost) for x, cost in solution.minima if cost <= fun + ALTERNATIVE_RISE * unit]
    if not near or not np.isfinite(unit):
        return ()
    found, curves = [], [curve(fit.x, fun)]
    # In an exact fit the residuals are all rounding, and differ as much as they are large.
    tolerance = SAME_CURVE * unit if form.deviations is not None else SAME_CURVE**2 * unit
    if form.problem.y is not None and form.problem.args[1] is None:
        tolerance += (1e3 * np.finfo(fit.x.dtype).eps) ** 2 * np.nansum(abs(form.problem.y) ** 2)
    for x, cost in sorted(near, key=lambda minimum: minimum[1]):
        own = curve(x, cost)
        if all(np.sum((own - other) ** 2) > tolerance for other in curves):
            curves.append(own)
            found.append(Alternative(dict(zip(fit.names, x.tolist(), strict=True)), float(cost)))
    return tuple(found)
