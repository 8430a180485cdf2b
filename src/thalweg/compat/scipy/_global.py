"""dual_annealing and basinhopping."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from thalweg.api.search import search
from thalweg.compat.scipy._calls import ORIGINALS, Given, adapter, by_keyword, changed, note
from thalweg.compat.scipy._compiled import FLOAT
from thalweg.compat.scipy._differential_evolution import random_generator
from thalweg.compat.scipy._minimize import descend
from thalweg.compat.scipy._scipys import run_scipys
from thalweg.problem.arguments import Bounds, Function, Seed
from thalweg.problem.bounds import box
from thalweg.status import Status

FOR_ANY_SEARCH = {"func", "bounds", "args", "x0", "maxiter", "maxfun", "rng", "seed"}
# Empirical, both for each variable. The first makes SciPy's default `maxiter` the default limit of a search.
EVALUATIONS_FOR_AN_ITERATION = 20
LEAST_EVALUATIONS = 20_000  # Annealing that is cut short does better than a search that is.
NO_SMOOTH_MINIMUM = 2  # The status of BFGS and L-BFGS-B at a kink, in noise or on a plateau.


@adapter
@by_keyword
def dual_annealing(**given: Any) -> OptimizeResult:
    """`scipy.optimize.dual_annealing`, by `thalweg.search`. Any option of annealing gets SciPy's."""
    common = {name: value for name, value in given.items() if name in FOR_ANY_SEARCH}
    if changed("dual_annealing", given).keys() <= FOR_ANY_SEARCH and (result := _searched(**common)):
        return result
    return run_scipys("dual_annealing", given)


def _searched(
    func: Function,
    bounds: Bounds,
    args: Sequence[object] = (),
    x0: ArrayLike | None = None,
    maxiter: float = 1000,
    maxfun: float = 1e7,
    rng: Seed = None,
    seed: Seed = None,
) -> OptimizeResult | None:
    """None for a call that is SciPy's to answer, or to refuse in its own words."""
    try:
        lower, upper = box(bounds, FLOAT)
    except ValueError:
        return None
    limit = int(min(maxfun, EVALUATIONS_FOR_AN_ITERATION * maxiter * lower.size))
    is_box = np.all((lower < upper) & np.isfinite(upper - lower))
    is_inside = x0 is None or (np.shape(x0) == lower.shape and np.all((lower <= x0) & (x0 <= upper)))
    if not (is_box and is_inside and limit >= LEAST_EVALUATIONS * lower.size):
        return None
    generator, pairs = random_generator(rng, seed), np.c_[lower, upper]
    found = search(
        func,
        pairs,
        args=tuple(args),
        x0=x0,
        seed=generator,
        max_evaluations=limit,
        strategy="evolution",
        progress=False,
    )
    note("Thalweg", found.plan.reason)
    if found.status == Status.NO_FINITE_COST:
        raise ValueError("The objective function gave NaN or infinity at every point that was tried.")
    # As for differential_evolution, one population that converged on the best cost is enough.
    is_cut_short = found.status == Status.OUT_OF_EVALUATIONS
    return OptimizeResult(
        message=["The limit that maxiter and maxfun set was reached" if is_cut_short else found.message],
        success=found.success or (is_cut_short and bool(found.agreed)),
        status=0,
        fun=np.float64(found.fun),
        x=found.x,
        nit=1 + int(found.restarts or 0),
        nfev=found.nfev,
        njev=0,
        nhev=0,
    )


@adapter
@by_keyword
def basinhopping(func: Function, minimizer_kwargs: Given | None = None, **given: object) -> OptimizeResult:
    """`scipy.optimize.basinhopping`: SciPy's hops, with each descent by this package's `minimize`."""
    local = dict(minimizer_kwargs or {})

    def method(_: Function, x: np.ndarray, **unused: object) -> OptimizeResult:
        result = descend(fun=func, x0=x, **local)
        # SciPy's hops pass over a failed descent, however low. The lowest minimum may well be a kink.
        if "hess_inv" in result and result.status == NO_SMOOTH_MINIMUM and np.isfinite(result.fun):
            result.success = True
        return result

    result = ORIGINALS["basinhopping"](func, minimizer_kwargs={"method": method}, **given)
    if "hess_inv" in (lowest := result.lowest_optimization_result):
        result.success = lowest.success = lowest.status == 0
    return result
