"""Checking a fit's covariances against its cost, and replacing those that kinks, jumps or an edge spoil."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import monotonic

import numpy as np

from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import Program
from thalweg.driver.modes import compile_one_problem
from thalweg.evaluators.compiled import compile_cost
from thalweg.evaluators.limits.reach import Reach
from thalweg.evaluators.native import NativeCode
from thalweg.fitting.covariance import robust_unit
from thalweg.fitting.domain import hushed
from thalweg.fitting.formulation import Formulation
from thalweg.fitting.nonsmooth import sandwich
from thalweg.fitting.nonsmooth.detection import (
    Flaw,
    conditional_errors,
    flaw_along,
    is_as_predicted,
    is_far_too_small,
)
from thalweg.fitting.nonsmooth.neighbourhood import Limits, Neighbourhood
from thalweg.fitting.nonsmooth.sampling import Draws, draw
from thalweg.fitting.problem import FitProblem, answers_of, sum_of_squares
from thalweg.fitting.scales import scales_of
from thalweg.fitting.stages import Solution, cost_of

SCREENED = 24  # Problems of a compiled batch. Its flaws are the model's, so they show in many.
EXACT = 1e-13  # Errors below this share of the parameters, or noise below it of the data, are only rounding.
BETTER = 4  # A fall in chi-squared that shows the answer to be no estimate.
MOST_CORRECTED = 4000  # Draws that are put back on the equalities, one at a time.
INTERVAL_REPEATS = 4  # The ends of an interval need more draws than a variance does.
SANDWICH = {
    True: " They are a sandwich estimate.",
    False: " If it isn't the data's own, as in quantile regression, return a term for each datum.",
}


@dataclass(eq=False)
class Review:
    """It amends the solution's arrays in place."""

    form: Formulation
    solution: Solution
    dof: int | np.ndarray | None
    limits: Limits  # Its calls are for the whole of each problem's fit.
    calls: int = 0  # That it has made.
    sampled: dict[int, Flaw] = field(default_factory=dict)  # By the row, where the errors are the draws'.
    better: dict[int, np.ndarray] = field(default_factory=dict)  # Points that fit better than the answers.

    def __post_init__(self) -> None:
        result = self.solution.result
        self._flaws: dict[int, Flaw | None] = {}
        self._limited: FitProblem | None = None
        self._seconds_left = self.limits.deadline - monotonic()
        self.answers, self.costs = answers_of(result), np.ravel(result.fun)

    @cached_property
    def rows(self) -> np.ndarray:
        """The problems that have errors."""
        has_freedom = self.dof is None or self.dof >= (not self.form.is_absolute)
        return np.flatnonzero(np.ravel(self.solution.result.success) & has_freedom)

    @np.errstate(all="ignore")
    def is_needed(self) -> bool:
        """Whether any problem shows a flaw."""
        solution = self.solution
        if not np.any(solution.result.success) or self._compiles_smooth():
            return False
        rows = self.rows
        if solution.result.compiled:
            is_known = np.isfinite(solution.inverse_gram[:, 0, 0]) & ~solution.undetermined.any(axis=1)
            groups = rows[is_known[rows]], rows[~is_known[rows]]
            rows = np.concatenate([group[:: 1 + len(group) // SCREENED] for group in groups])
        with hushed():
            return any(self._flaw(row) for row in rows.tolist())

    def _compiles_smooth(self) -> bool:
        """Whether the residuals have an exact Jacobian and no way to jump. Kinks alone do J'J no harm."""
        is_exact = self.form.problem.residuals is not None and self.solution.result.plan.gradient == "exact"
        return is_exact and self._program is not None and not self._program.has_steps

    @cached_property
    def _program(self) -> Program | None:
        """What the compiler knows of the model, if it compiled."""
        problem, result = self.form.problem, self.solution.result
        if not result.compiled or problem.residuals is None:
            return None
        if problem.pilot:  # A deviance has choices of its own, which are smooth.
            problem = replace(problem, cost=sum_of_squares(problem.pilot), residuals=problem.pilot)
        example = problem.filled_starts()[0].astype(np.asarray(result.x).dtype)
        with suppress(CompileError):  # What the model reads has changed since.
            return compile_one_problem(cost_of(problem, example))[0].cost
        return None

    @np.errstate(all="ignore")
    @hushed()
    def amend(self) -> dict[int, str]:
        """Returns, by the row, a sentence for the message."""
        notes, self.limits = {}, self.limits._replace(deadline=monotonic() + self._seconds_left)
        for row in self.rows.tolist():
            if not (flaw := self._flaw(row)):
                continue
            draws = self._draw(near := self._neighbourhood(row), flaw, 1)
            self.calls += near.calls
            cause = f"The cost has {flaw.value} near the answer"
            inverse, undetermined = self.solution.inverse_gram[row], self.solution.undetermined[row]
            if draws is None or draws.least_rise < -BETTER:
                inverse[:], undetermined[:] = math.nan, False
                note = f"{cause}, so errors need thousands more calls than the limits leave."
                if draws is not None:
                    self.better[row] = near.points(draws.lowest[None])[0]
                    note = f"{cause} and a better fit beyond, so there are no errors. Start nearer to it."
            else:
                deviations, undetermined[:] = self._deviations(near, draws)
                inverse[:] = deviations.T @ deviations / len(deviations) / self._scale(row)
                self.sampled[row], note = flaw, f"{cause}, so the errors come from sampling the likelihood."
                if flaw is Flaw.KINKS and self.form.terms is not None:
                    note += SANDWICH[draws.is_sandwich]
            notes[row] = note
        return notes

    @np.errstate(all="ignore")
    @hushed()
    def intervals(self, row: int, level: float, stretch: float) -> np.ndarray:
        """[n, 2]: the shortest that hold the answer and this share of the draws, times `stretch`."""
        self.limits = self.limits._replace(calls=math.inf, deadline=math.inf)
        draws = self._draw(near := self._neighbourhood(row), self.sampled[row], INTERVAL_REPEATS)
        assert draws is not None
        deviations = np.sort(self._deviations(near, draws)[0], axis=0)
        count = min(math.ceil(level * len(deviations)), len(deviations) - 1)
        windows = np.stack([np.minimum(deviations[:-count], 0), np.maximum(deviations[count:], 0)], axis=-1)
        shortest = windows[np.diff(windows)[..., 0].argmin(axis=0), range(len(near.x))]
        box = np.stack([near.lower, near.upper], axis=-1)
        ends = np.clip(near.x[:, None] + stretch * shortest, box[:, :1], box[:, 1:])
        return np.where(self.solution.undetermined[row][:, None], box, ends)

    def _scale(self, row: int) -> float:
        """From the inverse Gram matrix to the covariance."""
        return 1.0 if self.form.is_absolute else float(self.costs[row] / _of_row(self.dof, row))

    def _neighbourhood(self, row: int) -> Neighbourhood:
        form, x, unit = self.form, self.answers[row], self._scale(row)
        if form.loss is not None:
            unit = robust_unit(form, row, x, _of_row(form.points, row), _of_row(self.dof, row))
        unit /= 2 if form.kind == "likelihood" else 1
        left = self.limits.calls - _of_row(self.solution.result.nfev, row) - self.calls * (not form.shape)
        may_not_end = self._program is None or self._program.open_loops or self._program.is_slow
        if may_not_end and self._limited is None and left > 0:
            # No probe may loop or integrate for very much longer than the answer does.
            cost, arguments = form.problem.cost, form.problem.arguments(row)
            reach = Reach.around(lambda p: cost(p, *arguments), x, *form.problem.box(row), deadline=0)
            self._limited = (
                form.problem if reach.is_unlimited else replace(form.problem, cost=reach.limiting(cost))
            )
            self.calls, left = self.calls + reach.calls, left - reach.calls
        return Neighbourhood(self._limited or form.problem, row, x, unit, self.limits._replace(calls=left))

    def _flaw(self, row: int) -> Flaw | None:
        if row not in self._flaws:
            self._flaws[row] = self._find_flaw(near := self._neighbourhood(row))
            self.calls += near.calls
        return self._flaws[row]

    def _find_flaw(self, near: Neighbourhood) -> Flaw | None:
        row, problem = near.row, self.form.problem
        axes, is_weighed = near.axes, problem.y is None or near.arguments[1] is not None
        if not (len(axes) and 0 < near.unit < math.inf and near.fun < math.inf):
            return None
        if not (is_weighed or near.unit**0.5 > EXACT * np.nanmax(abs(np.asarray(near.arguments[2])))):
            return None
        covariance = self.solution.inverse_gram[row][axes[:, None], axes] * self._scale(row)
        is_known, errors = ~self.solution.undetermined[row][axes], np.full(len(axes), math.nan)
        errors[is_known], curvature = conditional_errors(covariance[is_known][:, is_known])
        rounding = max(EXACT, 4 * float(np.finfo(np.asarray(self.solution.result.x).dtype).eps))
        if (errors < rounding * abs(near.x[axes])).any():
            return None
        if problem.residuals is not None and is_known.all() and is_as_predicted(near, errors, curvature):
            return None
        # A fit by models has measured its errors across the noise, which would only hinder the draws.
        doubted = [
            k for k, e in enumerate(errors) if not self.solution.observations or is_far_too_small(near, k, e)
        ]
        found = {flaw_along(near, k, errors, self._reaches(near)[k]) for k in doubted}
        return next((flaw for flaw in Flaw if flaw in found), None)

    @cached_property
    def _span(self) -> float:
        return max((high - low for low, high in scales_of(self.form.problem).ranges), default=0) or 1

    def _reaches(self, near: Neighbourhood) -> np.ndarray:
        """How far to look along each axis for the cost to rise."""
        return np.maximum(abs(near.x[near.axes]), self._span)

    @cached_property
    def _code(self) -> NativeCode | None:
        if not self.solution.result.compiled:
            return None
        try:
            programs, _ = compile_cost(cost_of(self.form.problem, self.answers[self.rows[0]]))
        except CompileError:  # Only with its exceptions caught did it compile.
            return None
        return None if programs.cost.replay else NativeCode(programs, plenty=True)

    def _draw(self, near: Neighbourhood, flaw: Flaw, repeats: int) -> Draws | None:
        near.compiled = self._code.costs if self._code else None
        reaches, terms, products = self._reaches(near), self.form.terms, None
        if terms is not None and flaw is Flaw.KINKS:
            products = sandwich.score_products(near, terms, reaches)
        draws = draw(near, reaches, repeats)
        if draws is not None and products is not None and not draws.has_run_away:
            kept = ~draws.is_loose
            offsets = sandwich.adjusted(draws.offsets[:, kept], products[kept][:, kept], near.unit)
            draws.offsets[:, kept], draws = offsets, draws._replace(is_sandwich=True)
        return draws

    def _deviations(self, near: Neighbourhood, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Of all n parameters from the answer; and which are undetermined."""
        offsets = draws.offsets[:: 1 + len(draws.offsets) // MOST_CORRECTED * bool(self.limits.equalities)]
        deviations, undetermined = near.points(offsets) - near.x, np.zeros(len(near.x), bool)
        if draws.is_loose.any():
            undetermined = near.points(offsets[-1:] * draws.is_loose)[0] != near.points(offsets[-1:] * 0)[0]
            undetermined[near.axes] = draws.is_loose
        if draws.has_run_away:  # It may have been along a ridge, which then frees all that lie on it.
            undetermined |= self.solution.undetermined[near.row]
        return deviations, undetermined


def _of_row(counts: int | np.ndarray | None, row: int) -> int:
    return int(np.ravel(counts)[row % np.size(counts)])  # type: ignore[arg-type]
