"""SLSQP as SciPy's minimize offers it, by Thalweg's feasible SQP."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint, OptimizeResult

from thalweg.compat.scipy._calls import Given
from thalweg.compat.scipy._local import SCHEMES, STOPPED, LocalProblem, ScipyMethod, print_counts
from thalweg.compat.scipy._scipys import DIFFERENCING, run_scipys
from thalweg.methods.descent import Descent
from thalweg.methods.feasible_sqp import FeasibleSqp, constrain
from thalweg.methods.quasi_newton import QuasiNewton
from thalweg.problem.constraint_forms import MAX_VARIABLES, named_constraints
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.results.result import PlainResult

LOOSEST_TOLERANCE = 1e-6  # SciPy's default. Thalweg goes on to rounding, which meets any that is no looser.
NO_DESCENT = 8
# SciPy's then solves from the start. It lets a constraint be missed by `ftol`, it steps across kinks, and to
# it any feasible point of a level cost is a minimum.
UNDECIDED = -1
ENDINGS = {
    Status.CONVERGED: (0, "Optimization terminated successfully"),
    Status.OUT_OF_ITERATIONS: (9, "Iteration limit reached"),
    Status.OUT_OF_EVALUATIONS: (9, "Evaluation limit reached"),
    **dict.fromkeys((Status.INFEASIBLE, Status.STALLED, Status.NOISY, Status.FLAT), (UNDECIDED, "")),
    Status.STOPPED: STOPPED,
}


def _serves(given: Given, options: Given) -> bool:
    constraints = given.get("constraints")
    return (
        isinstance(constraints, list | tuple | dict | LinearConstraint | NonlinearConstraint | None)
        and all(map(_is_plain, named_constraints(constraints).values()))
        and np.size(given["x0"]) <= MAX_VARIABLES
        and all(options.get(name) is None for name in (*DIFFERENCING, "return_all"))
        and given.get("jac") not in SCHEMES
        and (options.get("ftol", given.get("tol")) or 0) <= LOOSEST_TOLERANCE
        and not (options.get("disp") and options.get("iprint", 1) > 1)
    )


def _is_plain(constraint: object) -> bool:
    """Whether it is well formed, and says nothing of how to take its derivatives."""
    if isinstance(constraint, dict):
        return str(constraint.get("type")).lower() in ("eq", "ineq") and callable(constraint.get("fun"))
    if isinstance(constraint, NonlinearConstraint):
        steps, pattern = constraint.finite_diff_rel_step, constraint.finite_diff_jac_sparsity
        return steps is None and pattern is None and not callable(constraint.hess)
    return isinstance(constraint, LinearConstraint)


def _solve(problem: LocalProblem) -> OptimizeResult:
    if problem.fixed.all():
        return _by_scipy(problem)
    cost = problem.cost
    shared = cost.example[None], cost.example.shape, problem.box, problem.limit("maxiter"), bool(cost.jac)
    rows = constrain(cost, problem.given.get("constraints"), problem.box)
    solver = QuasiNewton(*shared) if rows is None else FeasibleSqp(*shared, constraints=rows)
    result = problem.run(solver, partial(_outcome, problem, solver))
    if result.status == UNDECIDED:
        return _by_scipy(problem)
    if problem.options.get("disp") and problem.options.get("iprint", 1) > 0:
        print(f"{result.message}    (Exit mode {result.status})")
        print_counts(result, 12, str(result.fun))
    return result


def _by_scipy(problem: LocalProblem) -> OptimizeResult:
    warned_of = {"options": problem.options, "hess": None, "hessp": None}
    return run_scipys("minimize", problem.given | warned_of, "jac")


SLSQP = ScipyMethod(_solve, _serves, ("maxiter", "ftol", "disp", "iprint", *DIFFERENCING), ("ftol",))


def _outcome(problem: LocalProblem, solver: Descent, result: "PlainResult") -> OptimizeResult:
    code, message = ENDINGS.get(result.status, (NO_DESCENT, result.message))
    jac = np.full_like(result.x, np.nan) if result.jac is None else result.jac
    if not solver.has_jac or solver.constraints is not None:  # Then their slopes were never taken.
        jac[problem.fixed] = np.nan
    is_differenced = result.plan.gradient == "finite differences"
    return OptimizeResult(
        x=result.x,
        fun=np.float64(result.fun),
        jac=jac,
        nit=result.nit,
        nfev=result.nfev,
        njev=problem.gradients(result.nfev, result.nit + 1 if is_differenced else solver.gradients),
        status=code,
        message=message,
        success=result.success,
        multipliers=_multipliers(problem, solver, result),
    )


def _multipliers(problem: LocalProblem, solver: Descent, result: "PlainResult") -> np.ndarray:
    """In SciPy's order: the equalities', and then one that is not negative for each limit of the rest."""
    if (rows := solver.constraints) is None or result.multipliers is None:
        return np.zeros(0)
    floors, ceilings, values = rows.floors[rows.order], rows.ceilings[rows.order], result.multipliers
    is_equal = floors == ceilings
    constraints = list(named_constraints(problem.given.get("constraints")).values())
    if all(isinstance(each, dict) for each in constraints):
        return np.concatenate([values[is_equal], values[~is_equal]])
    ends = np.cumsum([_count_rows(each, result.x) for each in constraints[:-1]], dtype=int)
    first = [values[is_equal]]
    last: list[np.ndarray] = []
    for part in np.split(np.arange(len(values)), ends):
        free = part[~is_equal[part]]
        below, above = free[floors[free] > -np.inf], free[ceilings[free] < np.inf]
        # Where one constraint has both kinds of row, SciPy moves its inequalities to the end.
        (last if len(free) < len(part) else first).extend([values[below].clip(0), (-values[above]).clip(0)])
    return np.concatenate(first + last)


def _count_rows(constraint: Any, x: np.ndarray) -> int:
    if isinstance(constraint, LinearConstraint):
        return int(constraint.A.shape[0])
    if isinstance(constraint, dict):
        return int(np.size(constraint["fun"](x.copy(), *constraint.get("args", ()))))
    return int(np.size(constraint.fun(x.copy())))
