"""BFGS and L-BFGS-B, as SciPy's minimize offers them."""

import math
import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import LbfgsInvHessProduct, OptimizeResult, OptimizeWarning

from thalweg.api.local_arguments import finite_array
from thalweg.compat.scipy._calls import Given, callers_level, changed
from thalweg.compat.scipy._compiled import FLOAT
from thalweg.compat.scipy._local import STOPPED, LocalProblem, ScipyMethod, print_counts
from thalweg.methods.lbfgsb import LbfgsB
from thalweg.methods.quasi_newton import MAX_HISTORY, check_dense_size
from thalweg.problem.options import real_number, whole_number
from thalweg.results.inverse_hessian import InverseHessian
from thalweg.status import Status

if TYPE_CHECKING:
    from thalweg.results.result import PlainResult

TINY = 1e-100  # For a variance of 0, and its inverse for infinity, which pairs can't hold.
SHARED_OPTIONS = ("gtol", "eps", "maxiter", "maxfun", "maxls", "finite_diff_rel_step", "workers", "disp")
ONLY_SCIPYS_BFGS = ("norm", "xrtol", "c1", "c2", "hess_inv0")
LBFGSB_ENDINGS = {
    Status.CONVERGED: (0, "CONVERGENCE: MINIMUM FOUND"),
    Status.OUT_OF_ITERATIONS: (1, "STOP: TOTAL NO. OF ITERATIONS REACHED LIMIT"),
    Status.OUT_OF_EVALUATIONS: (1, "STOP: TOTAL NO. OF F,G EVALUATIONS EXCEEDS LIMIT"),
    Status.STOPPED: STOPPED,
}
BFGS_ENDINGS = {
    Status.CONVERGED: (0, "Optimization terminated successfully."),
    Status.OUT_OF_ITERATIONS: (1, "Maximum number of iterations has been exceeded."),
    Status.OUT_OF_EVALUATIONS: (1, "Maximum number of function evaluations has been exceeded."),
    Status.NO_FINITE_COST: (3, "NaN result encountered."),
    Status.STOPPED: STOPPED,
}


def _lbfgsb(problem: LocalProblem) -> OptimizeResult:
    if problem.options.keys() & {"disp", "iprint"}:
        message = (
            "scipy.optimize: The `disp` and `iprint` options of the L-BFGS-B solver are deprecated,"
            " and print nothing."
        )
        warnings.warn(message, DeprecationWarning, stacklevel=callers_level())
    solver = _solver(problem, dense=False)
    return problem.run(solver, partial(_outcome, problem, solver))


def _bfgs(problem: LocalProblem) -> OptimizeResult:
    check_dense_size(problem.cost.example.size)
    solver = _solver(problem, dense=True)
    iterates = [problem.cost.example.copy()] if problem.options.get("return_all") else None
    result = problem.run(solver, partial(_outcome, problem, solver), iterates)
    if iterates is not None:
        result.allvecs = iterates
    if problem.options.get("disp"):
        if result.success:
            print(result.message)
        else:
            warnings.warn(result.message, OptimizeWarning, stacklevel=callers_level())
        print_counts(result, 9, f"{result.fun:f}")
    return result


def _lbfgsb_serves(given: Given, options: Given) -> bool:
    return not given.get("constraints") and not options.get("return_all")


def _bfgs_serves(given: Given, options: Given) -> bool:
    special = changed("fmin_bfgs", {name: options[name] for name in ONLY_SCIPYS_BFGS if name in options})
    return not (special or given.get("constraints")) and given.get("bounds") is None


LBFGSB = ScipyMethod(
    _lbfgsb,
    _lbfgsb_serves,
    (*SHARED_OPTIONS, "maxcor", "ftol", "iprint"),
    ("ftol", "gtol"),
)
BFGS = ScipyMethod(_bfgs, _bfgs_serves, (*SHARED_OPTIONS, *ONLY_SCIPYS_BFGS, "return_all"), ("gtol",))


def _solver(problem: LocalProblem, dense: bool) -> LbfgsB:
    options, start, has_jac = problem.options, problem.cost.example, problem.cost.jac is not None
    overrides: dict[str, float] = {
        name: real_number(name, options[name], -math.inf) for name in ("ftol", "gtol") if name in options
    }
    overrides["first_length"] = 1.01 if dense else 1.0  # SciPy's, so that it tends to find the same minimum.
    if "maxls" in options:
        overrides["max_trials"] = whole_number("maxls", options["maxls"])
    steps = "finite_diff_rel_step" if problem.scheme else "eps"
    solver = LbfgsB(
        start[None],
        start.shape,
        box=problem.box,
        history=min(whole_number("maxcor", options.get("maxcor", 10)), MAX_HISTORY),
        dense=dense,
        max_iterations=problem.limit("maxiter"),
        overrides=overrides,
        answers_with_iterate=True,
        has_jac=has_jac,
        insists_on_differences=not has_jac and (problem.scheme is not None or steps in options),
    )
    if steps in options and not has_jac:
        lengths = np.abs(finite_array(steps, options[steps], FLOAT))
        if lengths.shape not in ((), (1,), start.shape):
            raise ValueError(
                f"{steps} must be a number, or one for each variable, but has shape {lengths.shape}."
            )
        solver.use_steps(np.broadcast_to(lengths, start.size), relative=problem.scheme is not None)
    return solver


def _outcome(problem: LocalProblem, solver: LbfgsB, result: "PlainResult") -> OptimizeResult:
    if solver.dense:
        code, message = BFGS_ENDINGS.get(result.status, (2, result.message))
    else:
        code, message = LBFGSB_ENDINGS.get(result.status, (2, f"ABNORMAL: {result.message}"))
    jac = np.full_like(result.x, np.nan) if result.jac is None else result.jac
    if problem.box is not None and np.count_nonzero(fixed := problem.fixed):
        if not solver.has_jac:
            jac[fixed] = np.nan
        if result.success and fixed.all():
            message = "All independent variables were fixed by bounds."
    assert result.hess_inv is not None
    return OptimizeResult(
        fun=np.float64(result.fun),
        jac=jac,
        nfev=result.nfev,
        njev=problem.gradients(result.nfev, solver.gradients),
        nit=result.nit,
        status=code,
        message=message,
        x=result.x,
        success=result.success,
        hess_inv=result.hess_inv._matrix() if solver.dense else _as_scipys(result.hess_inv),
    )


def _as_scipys(operator: InverseHessian) -> LbfgsInvHessProduct:
    """A measurement becomes conjugate pairs, whose updates give it exactly. An estimate stays one."""
    with np.errstate(all="ignore"):
        if not operator.measured:
            pairs = operator._to_fields()
            return LbfgsInvHessProduct(pairs["s"], pairs["y"])
        matrix = operator.todense()
        diagonal = matrix.diagonal()
        variances = np.where(diagonal > 0, diagonal * (1 + 1e-12), TINY)  # It may be singular to rounding.
        variances[diagonal == np.inf] = 1 / TINY
        np.fill_diagonal(matrix, variances)
        root = np.linalg.cholesky(matrix)
        return LbfgsInvHessProduct(root.T, dtrtri(root, lower=True)[0])
