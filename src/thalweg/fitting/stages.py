"""The methods that a fit may run, each on a `FitProblem` from its starts."""

import math
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

import numpy as np

from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.fitting.domain import singular
from thalweg.fitting.problem import FitProblem, Observations, VectorFunction, answers_of, sum_of_squares
from thalweg.fitting.scales import DataScales, scales_of
from thalweg.methods.descent import Descent
from thalweg.methods.feasible_sqp import FeasibleSqp, constrain
from thalweg.methods.least_squares import LevenbergMarquardt
from thalweg.methods.quasi_newton import QuasiNewton
from thalweg.methods.search import SearchSolver
from thalweg.problem.bounds import Box, box
from thalweg.problem.constraint_forms import read_constraints
from thalweg.problem.options import RunOptions
from thalweg.problem.variables import read_variables
from thalweg.results.result import Result

# How far a search reaches past its start towards an open end: in units of the start or the data, whichever is
# larger; of the start alone, with no data to be seen; and with no start either.
DATA_REACH, OPEN_REACH, BLIND_REACH = 10, 100, 1e6
# Of a multistart. The second is for each parameter too.
STARTS_PER_PARAMETER, EVALUATIONS_PER_START = 24, 100


@dataclass(eq=False)
class Setting:
    """What the user's options leave for a stage."""

    run: RunOptions
    dtype: np.dtype
    seed: int | None
    scales: DataScales | None = None  # Of the whole problem, for a global fit.
    began: float = field(default_factory=monotonic)

    def but(self, **options: Any) -> "Setting":
        return replace(self, run=replace(self.run, **options), began=monotonic())

    def after(self, evaluations: int, **options: Any) -> "Setting":
        """What is left, now that so many have been made. There must be some."""
        most, seconds = self.run.max_evaluations, self.run.max_seconds
        seconds = seconds and max(seconds - (monotonic() - self.began), 0)
        return self.but(max_evaluations=most and most - evaluations, max_seconds=seconds, **options)

    def halved(self, **options: Any) -> "Setting":
        """For a stage that only prepares another."""
        most, seconds = self.run.max_evaluations, self.run.max_seconds
        half = {"max_evaluations": most and most // 2, "max_seconds": seconds and seconds / 2}
        return self.but(**half | options, callback=None)


@dataclass(eq=False)
class Solution:
    """Its arrays are the caller's to change."""

    result: Result  # x is [n], or in a batch [problems, n], and fun is the problem's cost.
    # [problems or 1, n, n]: the inverse of J'J at the answer, or of a likelihood's Hessian. A fixed parameter
    # has 0, one on a bound counts as free, and constraints are ignored. If some parameters are undetermined,
    # their rows and columns may hold anything, and the rest are those of the pseudo-inverse.
    inverse_gram: np.ndarray
    undetermined: np.ndarray  # [problems or 1, n]
    minima: tuple[tuple[np.ndarray, float], ...] = ()  # Others that a single problem met, as (x, cost).
    observations: Observations | None = None  # Of a fit by models.
    has_jumps: bool = False  # Whether the model is known to integrate by adaptive steps.


def solver_of(problem: FitProblem, setting: Setting, is_global: bool) -> LevenbergMarquardt:
    box = _own_box(problem, setting.dtype)
    if not is_global:
        return LevenbergMarquardt(problem.filled_starts(), *box)
    sizes, ranges, _ = setting.scales or scales_of(problem)
    return LevenbergMarquardt(problem.starts, *box, True, seed=setting.seed, scales=sizes, ranges=ranges)


def levenberg_marquardt(problem: FitProblem, setting: Setting) -> Solution:
    return _least_squares(solver_of(problem, setting, False), problem, setting)


def redraw_terms(
    problem: FitProblem, setting: Setting, is_thorough: bool = False, trusts_guess: bool = True
) -> Solution:
    if problem.pilot and not is_thorough and np.isnan(problem.starts).any():
        return _after_pilot(problem, problem.pilot, setting)
    solver = solver_of(problem, setting, True)
    solver.is_thorough, solver.trusts_guess = is_thorough, trusts_guess
    return _least_squares(solver, problem, setting)


def _after_pilot(problem: FitProblem, pilot: VectorFunction, setting: Setting) -> Solution:
    """The pilot's best fit is the guess."""
    run, problem = setting.run, replace(problem, pilot=None)
    if run.max_evaluations == 1 or run.checkpoint is not None:  # A checkpoint knows its run by its guess.
        return redraw_terms(problem, setting)
    first = redraw_terms(
        replace(problem, cost=sum_of_squares(pilot), residuals=pilot), setting.halved()
    ).result
    left = replace(setting.after(int(np.max(first.nfev))), seed=first.seed)
    solution = redraw_terms(replace(problem, starts=answers_of(first)), left)
    solution.result.nfev += first.nfev
    return solution


def quasi_newton(problem: FitProblem, setting: Setting) -> Solution:
    """With constraints, that is the feasible SQP."""
    starts, size = problem.filled_starts().astype(setting.dtype), len(problem.names)
    ends = box(_pairs(problem.lower, problem.upper), setting.dtype, size, problem.names, problem.problems)
    solver: Descent = QuasiNewton(starts, (size,), box=ends)
    cost = cost_of(problem, starts[0])
    if rows := constrain(cost, problem.constraints, ends):
        solver = FeasibleSqp(starts, (size,), box=ends, constraints=rows)
    return _unmeasured(solve(solver, cost, setting.run))


def multistart(problem: FitProblem, setting: Setting) -> Solution:
    """For each problem, a descent from where the best of many random ones ended."""
    run, count = setting.run, STARTS_PER_PARAMETER * int(np.isnan(problem.starts).sum(axis=1).max())
    each = min(EVALUATIONS_PER_START * len(problem.names), (run.max_evaluations or math.inf) // (2 * count))
    if each < len(problem.names):
        return quasi_newton(problem, setting)
    starts, spent, seed = [], [], setting.seed
    for row in range(problem.problems or 1):
        start, lower, upper = (v[[row % len(v)]] for v in (problem.starts, problem.lower, problem.upper))
        batch = tuple(column[[row] * count] for column in problem.batch)
        own = replace(problem, starts=start, lower=lower, upper=upper, batch=batch)
        solver = solver_of(own, replace(setting, dtype=np.dtype(float), seed=seed), True)
        many = setting.after(0).halved(problems=count, max_evaluations=int(each))
        found, seed = quasi_newton(replace(own, starts=solver.draws(count)), many).result, solver.seed
        # One that ran off, as a mixture's does into a spike, loses to any that converged.
        is_ordinary = np.asarray(found.success) & ~singular(own, found, np.asarray(found.success))
        best = np.lexsort([np.asarray(found.fun), ~is_ordinary & is_ordinary.any()])[0]
        is_found = np.isfinite(np.asarray(found.fun)[best])
        starts.append(np.clip(answers_of(found)[[best]], lower, upper) if is_found else start)
        spent.append(int(np.sum(found.nfev)))
    solution = quasi_newton(replace(problem, starts=np.vstack(starts)), setting.after(max(spent)))
    solution.result.nfev += np.array(spent) if problem.batch else spent[0]
    solution.result.seed = seed
    return solution


def blind_multistart(problem: FitProblem, setting: Setting) -> Solution:
    starts = np.where(problem.lower < problem.upper, np.nan, problem.lower)
    return multistart(replace(problem, starts=starts), setting)


def search(problem: FitProblem, setting: Setting) -> Solution:
    starts = problem.filled_starts()
    if np.isnan(largest := (setting.scales or scales_of(problem)).largest):
        reach = np.where(np.isnan(problem.starts), BLIND_REACH, OPEN_REACH) * np.where(starts, abs(starts), 1)
    else:
        reach = DATA_REACH * np.maximum(abs(starts), largest)
    reach = np.minimum(reach, np.finfo(setting.dtype).max / 4)
    lower = np.where(np.isinf(problem.lower), starts - reach, problem.lower)
    upper = np.where(np.isinf(problem.upper), starts + reach, problem.upper)
    pairs = [(*pair, "log") if i in problem.log else pair for i, pair in enumerate(_pairs(lower, upper))]
    variables = read_variables(pairs, None, setting.dtype, problem.problems)
    rows, function = read_constraints(problem.constraints, variables)
    x0 = variables.starts(starts[:, None] if len(starts) > 1 else starts, problem.problems)
    cost = cost_of(problem, variables.middle())
    if rows is not None:
        cost.constraints, cost.constraint_count = function, rows.nonlinear
    solver = SearchSolver(variables, starts=x0, seed=setting.seed, constraints=rows)
    return _unmeasured(solve(solver, cost, setting.run))


def _least_squares(solver: LevenbergMarquardt, problem: FitProblem, setting: Setting) -> Solution:
    example = problem.filled_starts()[0] if solver.is_global else solver.starts[0]
    result = solve(solver, cost_of(problem, example.astype(setting.dtype)), setting.run)
    inverse = np.asarray(vars(result).pop("hess_inv"), float).reshape(-1, len(example), len(example))
    return Solution(
        result, inverse, np.isinf(inverse.diagonal(0, 1, 2)), solver.minima, has_jumps=solver.has_jumps
    )


def observed_solution(result: Result) -> Solution:
    """From the result of a fit by models."""
    seen: Observations = vars(result).pop("_observations")
    return Solution(result, seen.inverse_gram[None], seen.undetermined[None], seen.minima, seen)


def _unmeasured(result: Result) -> Solution:
    count, size = answers_of(result).shape
    result.hess_inv = result.jac = None
    loose = result.undetermined
    mask = loose if isinstance(loose, np.ndarray) else np.isin(range(size), loose or ())
    return Solution(
        result, np.full((count, size, size), np.nan), mask.reshape(-1, size) & np.ones((count, 1), bool)
    )


def cost_of(problem: FitProblem, example: np.ndarray) -> Cost:
    return Cost(
        problem.cost,
        example,
        problem.args,
        problem.batch,
        residuals=problem.residuals,
        residual_jacobian=problem.jac,
        uncompilable=problem.uncompilable,
        is_fit=True,
    )


def _pairs(lower: np.ndarray, upper: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Ends [problems or 1, n], as users write bounds."""
    return list(zip(*(ends.T if len(ends) > 1 else ends[0] for ends in (lower, upper)), strict=True))


def _own_box(problem: FitProblem, dtype: np.dtype) -> Box:
    """The problem's ends, rounded inwards."""
    if dtype == np.float64:
        return problem.lower, problem.upper
    pairs = _pairs(problem.lower, problem.upper)
    return np.atleast_2d(*box(pairs, dtype, len(pairs), problem.names, problem.problems))  # type: ignore[return-value]
