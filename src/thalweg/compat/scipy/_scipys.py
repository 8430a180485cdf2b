"""SciPy's own algorithms, on the compiled cost."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.compat.scipy._calls import ORIGINALS, Given, adapter, by_keyword
from thalweg.compat.scipy._compiled import CompiledFunction
from thalweg.problem.options import extra_arguments

GIVEN_DERIVATIVES = "it comes with its own derivatives; leave them out to have it compiled"
DERIVATIVES = ("jac", "fprime", "Dfun", "hess", "hessp")
# Any of these says how to take finite differences, so SciPy is left to take them.
DIFFERENCING = ("eps", "epsilon", "epsfcn", "finite_diff_rel_step", "diff_step", "jac_sparsity", "workers")


def run_scipys(
    name: str,
    given: Given,
    derivative: str | None = None,
    vector: bool = False,
    reason: str | None = None,
    noted: bool = True,
) -> Any:
    """Call SciPy's function with its cost compiled.

    `derivative` names an argument that is to get exact derivatives, unless the caller has asked for others.
    `reason` is one not to compile. A call that only finishes a solve of Thalweg's isn't `noted`.
    """
    key = "fun" if "fun" in given else "func" if "func" in given else "f"
    settings = given | dict(given.get("options") or {})
    cost = CompiledFunction(given[key], reason or reason_for_python(settings), vector)
    if not cost.reason:
        given = given | {key: cost}
        if "callback" in given:
            given["callback"] = cost.watching(given["callback"])
    if derivative and leaves_derivatives(settings, derivative):
        start, args = np.ravel(given["x0"]), extra_arguments(given.get("args", ()))
        if start.dtype in (float, int) and cost.has_derivatives(start.astype(float), args):
            given[derivative] = cost.derivatives
    return cost.run(lambda: ORIGINALS[name](**given), noted)


def leaves_derivatives(settings: Given, derivative: str) -> bool:
    """Whether the caller has neither given derivatives nor said how to take them."""
    return not settings.get(derivative) and all(settings.get(name) is None for name in DIFFERENCING)


def reason_for_python(settings: Given) -> str | None:
    """Why a call with these arguments and options gains nothing from compiling, or can't be trusted to."""
    if callable(settings.get("method")):
        return "the method is the caller's own function"
    if settings.get("workers") not in (None, 1):
        return "workers call it"
    for within in (settings, settings.get("minimizer_kwargs") or {}):
        for name in within.keys() & DERIVATIVES:
            if callable(within[name]) or within[name] is True:
                return GIVEN_DERIVATIVES
    return None


def _on_compiled_cost(name: str, derivative: str | None = None) -> Callable[..., Any]:
    def function(**given: object) -> object:
        return run_scipys(name, given, derivative)

    function.__name__, function.__doc__ = name, f"`scipy.optimize.{name}` itself, on the compiled cost."
    return adapter(by_keyword(function))


brent = _on_compiled_cost("brent")
brute = _on_compiled_cost("brute")
direct = _on_compiled_cost("direct")
fmin = _on_compiled_cost("fmin")
fmin_cg = _on_compiled_cost("fmin_cg", "fprime")
fmin_cobyla = _on_compiled_cost("fmin_cobyla")
fmin_ncg = _on_compiled_cost("fmin_ncg")
fmin_powell = _on_compiled_cost("fmin_powell")
fminbound = _on_compiled_cost("fminbound")
golden = _on_compiled_cost("golden")
minimize_scalar = _on_compiled_cost("minimize_scalar")
shgo = _on_compiled_cost("shgo")


@adapter
@by_keyword
def fmin_tnc(**given: Any) -> object:
    """`scipy.optimize.fmin_tnc` itself, on the compiled cost."""
    return run_scipys("fmin_tnc", given, reason=None if given.get("approx_grad") else GIVEN_DERIVATIVES)
