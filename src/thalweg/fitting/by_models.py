"""Which fits are made by a model of each residual, and the stage that makes them."""

import math
import os
from dataclasses import replace
from functools import partial

import numpy as np

from thalweg.driver.modes import InPython, choose_mode
from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.limits.integrations import MAX_DEFERRED_STEPS, EndlessIntegration, IntegrationLimit
from thalweg.fitting.domain import NO_VALUE, forgiving
from thalweg.fitting.problem import FitProblem, answers_of
from thalweg.fitting.stages import Setting, Solution, cost_of, observed_solution, solver_of
from thalweg.methods.budgets import LEAST_SMALL_BUDGET, MAX_VARIABLES, ModelPlan, small_budget
from thalweg.results.result import Result

DEFAULT_EVALUATIONS = 1000  # For each parameter, where no limit is given.
# Empirical. The spacings of probes for noise, as shares of the parameters. The longer find the jumps of an
# adaptive solver, unless the residuals would bend by more than this share over them.
SPACINGS, MAX_BEND = (1e-6, 1e-4, 3e-3), 0.03


def obstacle_to_models(problem: FitProblem, setting: Setting) -> str | None:
    count, most = np.count_nonzero(problem.lower[0] < problem.upper[0]), MAX_VARIABLES[True]
    obstacles = {
        "a likelihood": problem.residuals is None,
        "a batch": bool(problem.batch),
        "constraints": bool(problem.constraints),
        "jac": problem.jac is not None,
        "compile=True or a device": setting.run.must_compile,
        "float32": setting.dtype != np.float64,
        f"more than {most} parameters that vary, or none": not 0 < count <= most,
    }
    return next((name for name, applies in obstacles.items() if applies), None)


def reason_for_models(problem: FitProblem, setting: Setting, is_global: bool) -> str | None:
    """Why a fit is to be made by models alone, if it is. Raises ValueError for arguments that conflict."""
    if problem.catch:
        if obstacle := obstacle_to_models(problem, setting):
            raise ValueError(f"catch needs the fit by models, which can't be combined with {obstacle}.")
        return "catch"
    if (limit := setting.run.max_evaluations) is None or obstacle_to_models(problem, setting):
        return None
    small = small_budget(int(np.sum(problem.lower < problem.upper)))
    if limit > small or not (is_global or python_reason(problem, setting)):
        return None  # Compiled code gives a descent a whole Jacobian for one evaluation.
    return f"a budget of at most {small:,} calls"


def python_reason(problem: FitProblem, setting: Setting) -> str | None:
    """Why the stages will run the problem as Python, if they will."""
    mode = choose_mode(cost_of(problem, problem.filled_starts()[0].astype(setting.dtype)), setting.run, None)
    return mode.reason if isinstance(mode, InPython) else None


def if_noisy(
    problem: FitProblem, setting: Setting, is_global: bool, before: Result | None = None
) -> tuple[Solution | None, int]:
    """A fit by models, if noise would defeat plain differences; and the calls that were made to find out.

    It goes on from a result that has stalled, if given one.
    """
    spent, limit = 0 if before is None else int(before.nfev), setting.run.max_evaluations or math.inf
    if obstacle_to_models(problem, setting) or limit - spent < LEAST_SMALL_BUDGET / 2:
        return None, 0
    if before.compiled if before else problem.uncompilable is None:
        return None, 0
    x = problem.filled_starts()[0] if before is None else answers_of(before)[0]
    is_noisy, calls = _is_noisy(problem, x, SPACINGS if before else SPACINGS[:1])
    if not is_noisy:
        return None, calls
    if before is not None:
        problem, path = replace(problem, starts=x[None]), setting.run.checkpoint
        setting = replace(setting, run=replace(setting.run, checkpoint=path and os.fspath(path) + ".models"))
    solution = by_models(problem, setting.after(spent + calls), is_global, "its noise")
    solution.result.nfev += spent + calls
    return solution, calls


def _is_noisy(problem: FitProblem, x: np.ndarray, spacings: tuple[float, ...]) -> tuple[bool, int]:
    """Also returns the count of calls."""
    from thalweg.surrogates.residuals.models import Evaluation, SquaresProblem, answered
    from thalweg.surrogates.residuals.stencil import LEAST_NOISE, probe_noise

    (lower, upper), residuals, calls = problem.box(0), forgiving(problem).residuals, []

    def call(point: np.ndarray) -> Evaluation:
        assert residuals is not None
        with IntegrationLimit(MAX_DEFERRED_STEPS):
            r = np.array(residuals(np.clip(point, lower, upper), *problem.args), float)
        calls.append(Evaluation(point, r, float(np.fmin(r @ r, np.inf)), r))
        return calls[-1]

    centre, units = call(x), np.minimum(np.where(x == 0, 1, abs(x)), upper - lower)
    squares, longest = SquaresProblem(lower, upper, None, lambda: 0), math.inf
    for spacing in spacings if centre.cost < np.inf else ():
        spacing = min(spacing, longest)
        if (probe := answered(probe_noise(squares, centre, units, spacing), call)) is None:
            break
        terms = np.linalg.norm(probe.rise) / spacing + centre.cost**0.5
        if probe.is_rough and probe.noise > LEAST_NOISE * terms:
            return True, len(calls)
        longest = spacing * MAX_BEND / probe.bend if probe.bend > 0 else math.inf
    return False, len(calls)


def by_models(problem: FitProblem, setting: Setting, is_global: bool, reason: str) -> Solution:
    from thalweg.fitting.study import ResidualSimulator, ResidualStudy

    simulator = ResidualSimulator(
        problem.observed or problem.residuals,
        np.zeros((0, 2)),
        (*problem.catch, EndlessIntegration, *NO_VALUE * is_global),
        problem.loss,
        problem.has_means,
    )
    run, solver = setting.run, solver_of(problem, setting, is_global)
    limit = run.max_evaluations or (
        DEFAULT_EVALUATIONS * solver.size if run.max_seconds is None else math.inf
    )
    limit, study = int(min(limit, 2**62)), partial(ResidualStudy, problem)
    plan = ModelPlan(limit, True, f"it is fitted by models of its residuals, for {reason}.", study)
    cost = Cost(simulator, problem.filled_starts()[0], problem.args)
    return observed_solution(solve(solver, cost, replace(run, compile=False), plan))
