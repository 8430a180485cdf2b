"""Solving a `FitProblem`: the quickest method first, and a sturdier one for what that leaves in doubt."""

import math
import os
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from thalweg.evaluators.limits.reach import Reach
from thalweg.fitting import stages
from thalweg.fitting.by_models import by_models, if_noisy, python_reason, reason_for_models
from thalweg.fitting.curvature import measure, measure_likelihoods
from thalweg.fitting.domain import check_callable, forgiving, hushed, singular, within
from thalweg.fitting.misfit import may_have_pattern
from thalweg.fitting.problem import FitProblem, answers_of
from thalweg.fitting.scales import scales_of
from thalweg.fitting.stages import Setting, Solution
from thalweg.methods.budgets import small_budget
from thalweg.problem.options import RunOptions, read_seed, real_dtype
from thalweg.results.result import Result
from thalweg.status import SENTENCES, Status

Stage = Callable[[FitProblem, Setting], Solution]

REALLY_LOWER = 1e-7  # As a share of the cost. A later stage that gains less leaves the answer where it was.
SINGULARITY = (
    "The likelihood is infinite somewhere, as when a width shrinks onto a datum: that is no estimate."
)
MAX_WIDENINGS = 3  # Of a fit's reach.
WARNED_PROBLEMS = 8  # Of a batch: those with the highest costs.
_VERDICT = ("success", "status", "message", "violation", "restarts", "agreed")
_IN_DOUBT = (Status.STALLED, Status.BAD_GRADIENT)
_CUT_SHORT = (Status.OUT_OF_EVALUATIONS, Status.OUT_OF_TIME, Status.STOPPED)


def solve_fit(problem: FitProblem, method: str, **options: object) -> Solution:
    """`method` is "auto" or "local". The options are those of `search` from `seed` on, not yet checked."""
    is_global = method == "auto"
    dtype, seed = real_dtype(options.pop("dtype", None)), read_seed(options.pop("seed", None))  # type: ignore[arg-type]
    setting = Setting(RunOptions(problem.problems, **options), dtype, seed)  # type: ignore[arg-type]
    setting.scales = scales_of(problem) if is_global else None
    if reason := reason_for_models(problem, setting, is_global):
        return by_models(problem, setting, is_global, reason)
    if is_global and not problem.constraints:  # With them, a trial might be where no call is allowed.
        check_callable(problem)
        problem = forgiving(problem)
        problem.uncompilable = None if problem.batch else python_reason(problem, setting)
    with hushed() as held:
        solution = (
            _solve_within_reach(problem, setting)
            if problem.uncompilable
            else _solve(problem, is_global, setting)
        )
    if held:
        _warn_at_answers(problem, solution.result, setting.run.max_evaluations)
    return solution


def _warn_at_answers(problem: FitProblem, result: Result, limit: int | None) -> None:
    """What SciPy said at trial points is no news, but the user must hear what it says at the answer."""
    costs, answers = np.ravel(result.fun), answers_of(result)
    rows = np.flatnonzero(np.isfinite(costs) & (np.ravel(result.nfev) != limit))
    for row in rows[np.argsort(-costs[rows])][:WARNED_PROBLEMS].tolist():
        problem.cost(answers[row].copy(), *problem.arguments(row))


def _solve(problem: FitProblem, is_global: bool, setting: Setting) -> Solution:
    if problem.residuals is None or problem.constraints:
        return _solve_for_cost(problem, is_global, setting)
    return _solve_globally(problem, setting) if is_global else _solve_locally(problem, setting)


def _solve_within_reach(problem: FitProblem, setting: Setting, widenings: int = MAX_WIDENINGS) -> Solution:
    """A global fit in Python. If the limits on its work may have held it back, it goes on from its answer."""
    run, start = setting.run, problem.filled_starts()[0]
    if (run.max_evaluations or math.inf) < small_budget(len(start)):
        return _solve(problem, True, setting)

    def call(p: np.ndarray) -> object:
        return problem.cost(p, *problem.args)

    deadline = setting.began + (math.inf if run.max_seconds is None else run.max_seconds / 4)
    reach = Reach.around(call, start, *problem.box(0), deadline)
    solution = _solve(within(problem, reach), True, setting.after(reach.calls))
    result, answers = solution.result, answers_of(solution.result)
    result.nfev += reach.calls
    is_spent = result.status in _CUT_SHORT or result.nfev + 2 > (run.max_evaluations or math.inf)
    if is_spent or reach.is_unlimited or not (widenings and np.isfinite(result.fun)):
        return solution
    result.nfev += 1
    if reach.has_room(call, answers[0]):
        return solution
    left = setting.after(int(result.nfev), checkpoint=run.checkpoint and os.fspath(run.checkpoint) + ".wider")
    problem = replace(problem, starts=np.clip(answers, problem.lower, problem.upper))
    later = _solve_within_reach(problem, replace(left, seed=result.seed), widenings - 1)
    later.result.nfev += result.nfev
    return later


def _despite_noise(problem: FitProblem, setting: Setting, solution: Solution, is_global: bool) -> Solution:
    """The solution; or where the noise of a model that runs as Python has stalled it, one by models."""
    if not problem.batch and solution.result.status in _IN_DOUBT:
        later, calls = if_noisy(problem, setting, is_global, solution.result)
        if later is not None and later.result.status != Status.STALLED:
            return later
        solution.result.nfev = solution.result.nfev + calls if later is None else later.result.nfev
    return solution


def _solve_locally(problem: FitProblem, setting: Setting) -> Solution:
    solution = _despite_noise(problem, setting, stages.levenberg_marquardt(problem, setting), False)
    is_plain = not problem.batch and solution.result.success and 1 not in solution.undetermined.tobytes()
    if is_plain or solution.observations:
        return solution
    # Where the Jacobian has lost rank, the descent may be on a plateau or a saddle.
    doubts = solution.undetermined.any(axis=1) & solution.result.success
    sequel = _Sequel(problem, solution, setting)
    rows = sequel.run(stages.quasi_newton, doubts | np.isin(solution.result.status, _IN_DOUBT))
    sequel.run(stages.levenberg_marquardt, rows, judges=False)
    return solution


def _solve_globally(problem: FitProblem, setting: Setting) -> Solution:
    solution, calls = if_noisy(problem, setting, True)
    if solution is None:
        solution = stages.redraw_terms(problem, setting.after(calls))
        solution.result.nfev += calls
        solution = _despite_noise(problem, setting, solution, True)
    if solution.observations:
        return solution
    result, sequel = solution.result, _Sequel(problem, solution, setting)

    def claimed_costs(chosen: np.ndarray | np.bool_ | bool) -> np.ndarray:
        return np.where(chosen & np.ravel(result.success), np.ravel(result.fun), np.nan)

    doubts = np.ravel(np.isin(result.status, _IN_DOUBT))
    if is_nonlinear := bool(np.any(result.restarts)):
        doubts |= may_have_pattern(problem, answers_of(result), claimed_costs(True))
        # A peak of endless width, or the like, is where many wrong descents end.
        doubts |= claimed_costs(solution.undetermined.any(axis=1)) > 0
    is_guessed = bool(np.any(~np.isnan(problem.starts) & (problem.lower < problem.upper)))
    rows = sequel.run(
        partial(stages.redraw_terms, is_thorough=True, trusts_guess=is_guessed), doubts, ".thorough"
    )
    # A search copes with kinks and steps, finds a small region with a finite cost, and leaves a plateau:
    # there a part of the model is idle, while the residuals show that something is left to fit.
    doubts = np.ravel(np.isin(result.status, (*_IN_DOUBT, Status.NO_FINITE_COST)))
    if solution.has_jumps:  # A search never settles among them, and an open box is slow to integrate.
        doubts &= np.ravel(result.status) != Status.STALLED
        is_nonlinear &= bool(np.isfinite(problem.upper - problem.lower).all())
    if is_nonlinear and (is_idle := rows & solution.undetermined.any(axis=1)).any():
        doubts |= may_have_pattern(problem, answers_of(result), claimed_costs(is_idle), unless_few=True)
    rows = sequel.run(stages.search, doubts, ".search")
    sequel.run(stages.levenberg_marquardt, rows, judges=False)
    return solution


def _solve_for_cost(problem: FitProblem, is_global: bool, setting: Setting) -> Solution:
    """Without residuals. The start's own minimum comes first, so that an equal one can't displace it."""
    if not is_global:
        solution = stages.quasi_newton(problem, setting)
    else:
        # A checkpoint knows its search by its start, which must not change with a drawn seed.
        is_blind = not problem.batch and np.isnan(problem.starts).any() and setting.run.checkpoint is None
        first = stages.multistart if is_blind else stages.quasi_newton
        solution = first(problem, setting.but(checkpoint=None))
        sequel = _Sequel(problem, solution, setting)
        rows = sequel.run(stages.search, ~np.isin(solution.result.status, _CUT_SHORT), "")
        verdict = {name: copy(vars(solution.result)[name]) for name in ("success", "status", "message")}
        polished = sequel.run(stages.quasi_newton, rows & sequel.has_moved)  # The search closed any open end.
        # On the edge of the support a descent can only stall, so the search's verdict stands.
        is_edge = (
            polished
            & ~sequel.has_moved
            & verdict["success"]
            & np.equal(solution.result.status, Status.STALLED)
        )
        sequel.assign(np.arange(len(rows)), is_edge & ~singular(problem, solution.result, is_edge), verdict)
        if (has_met := sequel.has_met_singularity.copy()).any():  # It drew the search from ordinary minima.
            sequel.run(stages.blind_multistart, rows & has_met & (not is_blind))
            messages = np.array(solution.result.message, object) + f" {SINGULARITY}"
            sequel.assign(np.arange(len(rows)), has_met, {"message": messages})
    answers, unmeasured = answers_of(solution.result), np.isfinite(solution.result.fun)
    is_exact = solution.result.plan.gradient == "exact"
    if problem.batch and is_exact and problem.residuals is None and not problem.constraints:
        solution.inverse_gram, solution.undetermined = measure_likelihoods(
            problem, answers, setting.run.workers
        )
        is_flat = unmeasured & solution.undetermined.any(axis=1)
        unmeasured &= np.isnan(solution.inverse_gram[:, 0, 0])
        if is_flat[row := int(is_flat.argmax())]:  # The first shows whether a closer look finds a curvature.
            loose = measure(problem, row, answers[row], answers[row] * np.nan)[1]
            unmeasured |= is_flat & (loose.sum() < solution.undetermined[row].sum())
    for row in np.flatnonzero(unmeasured).tolist():
        for _ in range(2):  # The first sets the steps of the second.
            stderr = np.sqrt(np.diag(solution.inverse_gram[row]))
            solution.inverse_gram[row], solution.undetermined[row] = measure(
                problem, row, answers[row], stderr
            )
    return solution


class _Sequel:
    """Later stages, which go on from a solution's answers within what is left of the limits, and amend it."""

    def __init__(self, problem: FitProblem, solution: Solution, setting: Setting) -> None:
        self.problem, self.solution, seed = problem, solution, solution.result.seed
        self.setting = setting if seed is None else replace(setting, seed=seed)
        self.has_moved, self.has_met_singularity = np.zeros((2, problem.problems or 1), bool)

    def run(
        self, stage: Stage, chosen: np.ndarray, suffix: str | None = None, judges: bool = True
    ) -> np.ndarray:
        """Run it on the chosen problems. Returns a mask of those with an answer that may be taken further.

        A long stage has a checkpoint of its own, named by a suffix. One that `judges` gives the verdict.
        """
        problem, result, run = self.problem, self.solution.result, self.setting.run
        rows, goes_on = np.flatnonzero(chosen), np.zeros_like(self.has_moved)
        if not len(rows):
            return goes_on
        if (spent := int(np.ravel(result.nfev)[rows].max())) == run.max_evaluations:
            status = Status.OUT_OF_EVALUATIONS
            verdict = {"success": False, "status": status, "message": SENTENCES[status]}
            self.assign(rows, np.full(len(rows), judges), verdict)
            return goes_on
        answers, lower, upper, starts = (
            values[rows % len(values)]
            for values in (answers_of(result), problem.lower, problem.upper, problem.starts)
        )
        if stage is stages.search:  # Its box is set by its start, and an undetermined value may be anything.
            answers[self.solution.undetermined[rows]] = np.nan
        part = replace(
            problem,
            starts=np.where(np.isnan(answers), starts, np.clip(answers, lower, upper)),
            lower=lower,
            upper=upper,
            batch=tuple(column[rows] for column in problem.batch),
        )
        left = self.setting.after(
            spent,
            problems=part.problems,
            callback=run.callback if part.problems == problem.problems else None,  # It expects every row.
            checkpoint=None if suffix is None else run.checkpoint and os.fspath(run.checkpoint) + suffix,
        )
        self._merge(rows, part, stage(part, left), judges)
        goes_on[rows] = (np.isfinite(result.fun) & ~np.isin(result.status, _CUT_SHORT)).ravel()[rows]
        return goes_on

    def _merge(self, rows: np.ndarray, part: FitProblem, later: Solution, judges: bool) -> None:
        solution, fields, found = self.solution, vars(self.solution.result), vars(later.result)
        before, after = np.ravel(fields["fun"])[rows], np.ravel(found["fun"])
        # Beside an ordinary minimum, a singularity of the likelihood ranks last.
        was_singular = singular(self.problem, solution.result, np.isin(range(len(self.has_moved)), rows))[
            rows
        ]
        is_singular = singular(part, later.result, was_singular | (after < before))
        self.has_met_singularity[rows] |= was_singular | is_singular
        is_passed_over = is_singular & np.ravel(fields["success"])[rows] & ~was_singular
        after = np.where(is_passed_over, np.inf, after)
        before = np.where(was_singular & found["success"] & ~is_singular, np.inf, before)
        with np.errstate(invalid="ignore"):
            margin = REALLY_LOWER * abs(before)
            moves = ~(after >= before - margin) & ~np.isnan(after) if judges else after <= before + margin
        # A success at a higher cost says nothing of the answer.
        speaks = judges & ~(found["success"] & (after > before + margin)) & ~is_passed_over
        if self.problem.residuals is None:  # Nor does a stall there, which is how a multistart meets an edge.
            has_stalled = np.equal(found["status"], Status.STALLED) & (after > before + margin)
            speaks &= ~(has_stalled & np.ravel(fields["success"])[rows] & ~was_singular)
        if self.setting.run.max_evaluations is None:  # Nor does a search that gave up with nothing lower.
            has_given_up = np.equal(found["status"], Status.OUT_OF_EVALUATIONS)
            speaks &= ~(has_given_up & ~moves & np.ravel(fields["success"])[rows])
        if judges and not self.problem.batch and moves[0] and np.isfinite(before[0]):
            solution.minima += ((fields["x"], fields["fun"]),)
        self.has_moved[rows] = moves
        solution.inverse_gram[rows[moves]] = later.inverse_gram[moves]
        solution.undetermined[rows[moves]] = later.undetermined[moves]
        fields["seed"] = found["seed"] if fields["seed"] is None else fields["seed"]
        counts = {name: np.ravel(fields[name])[rows] + found[name] for name in ("nfev", "nit")}
        self.assign(rows, np.ones(len(rows), bool), counts)
        self.assign(rows, speaks, {name: found[name] for name in _VERDICT})
        self.assign(rows, moves, {name: found[name] for name in ("x", "fun")})

    def assign(self, rows: np.ndarray, chosen: np.ndarray, values: dict[str, Any]) -> None:
        """Each is as in the result of these rows, or one for them all. Only the chosen rows take it."""
        fields = vars(self.solution.result)
        for name, value in values.items():
            if value is None or not chosen.any():
                continue
            if not self.problem.batch:
                fields[name] = value.item() if name in ("nfev", "nit") else value
            elif fields[name] is not None:
                fields[name][rows[chosen]] = value[chosen] if np.ndim(value) else value
