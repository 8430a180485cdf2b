"""scipy.optimize.minimize: the choice between Thalweg's methods and SciPy's."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, OptimizeWarning

from thalweg.compat.scipy._calls import Given, adapter, callers_level
from thalweg.compat.scipy._local import LocalProblem
from thalweg.compat.scipy._quasi_newton import BFGS, LBFGSB
from thalweg.compat.scipy._scipys import run_scipys
from thalweg.compat.scipy._slsqp import SLSQP
from thalweg.problem.arguments import Bounds, Function

TAKING_GRADIENTS = ("bfgs", "l-bfgs-b", "slsqp", "cg", "tnc", "trust-constr")
MAX_DENSE_BY_DEFAULT = 1000  # Variables. An iteration of BFGS grows as their square.
OURS = {"bfgs": BFGS, "l-bfgs-b": LBFGSB, "slsqp": SLSQP}


@adapter
def minimize(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str | Function | None = None,
    jac: Function | bool | str | None = None,
    hess: object = None,
    hessp: object = None,
    bounds: Bounds | None = None,
    constraints: object = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
) -> OptimizeResult:
    """`scipy.optimize.minimize`. BFGS, L-BFGS-B and SLSQP are Thalweg's, and the other methods SciPy's.

    Options keep SciPy's meaning. Without `tol`, `ftol` or `gtol`, Thalweg's methods stop by the test of
    `thalweg.minimize`, which is stricter. Without `jac`, the gradient is exact if the cost compiles.

    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [3, 3], bounds=[(2, 4), (-1, 1)])
    >>> result.success, result.x.round(6) + 0
    (True, array([2., 0.]))
    """
    return descend(**locals())


def descend(**given: Any) -> OptimizeResult:
    """`minimize`, as a part of another call. Any argument but `fun` and `x0` may be left out."""
    method, bounds, constraints = given.get("method"), given.get("bounds"), given.get("constraints")
    start = np.asarray(given["x0"])
    if method is None:
        is_dense = bounds is None and start.size <= MAX_DENSE_BY_DEFAULT
        method = "SLSQP" if constraints else "BFGS" if is_dense else "L-BFGS-B"
    name, options = method.lower() if isinstance(method, str) else "", dict(given.get("options") or {})
    ours = OURS.get(name)
    # With no iterations, as statsmodels asks for to describe a given point, SciPy's methods stay there.
    can_descend = (start.dtype.kind != "f" or np.isfinite(start).all()) and options.get("maxiter") != 0
    if ours and can_descend and ours.serves(given, options):
        _warn_of_unused(str(method), given, set(options).difference(ours.options))
        options = dict.fromkeys(ours.tolerances, given.get("tol")) | options
        known = {key: value for key, value in options.items() if key in ours.options and value is not None}
        return ours.solve(LocalProblem.read(given, known))
    # SciPy refuses to difference a Hessian from a gradient that it differenced, and that is its to say.
    takes_gradient = name in TAKING_GRADIENTS and not isinstance(given.get("hess"), str)
    return run_scipys("minimize", given, "jac" if takes_gradient else None)


def _warn_of_unused(method: str, given: Given, unknown: set[str]) -> None:
    for unused, what in (("hess", "Hessian"), ("hessp", "Hessian-vector product")):
        if given.get(unused) is not None:
            message = f"Method {method} does not use {what} information ({unused})."
            warnings.warn(message, RuntimeWarning, stacklevel=callers_level())
    if unknown:
        message = f"Unknown solver options: {', '.join(sorted(map(str, unknown)))}"
        warnings.warn(message, OptimizeWarning, stacklevel=callers_level())
