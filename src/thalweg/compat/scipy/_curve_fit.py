"""scipy.optimize.curve_fit, on thalweg.fit."""

import inspect
import warnings
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import OptimizeWarning

from thalweg.api.fit import fit as thalwegs_fit
from thalweg.compat.scipy._calls import (
    ORIGINALS,
    Given,
    adapter,
    by_keyword,
    callers_level,
    note,
    why_not_compile,
)
from thalweg.compat.scipy._compiled import CompiledFunction, refusal
from thalweg.compat.scipy._least_squares import (
    LIMITS,
    OPEN,
    ROUGH,
    Placed,
    approach,
    descend_at_once,
    evaluation_limit,
    only_for_scipy,
    placed,
    read_start,
    robust_loss,
)
from thalweg.compat.scipy._scipys import leaves_derivatives, reason_for_python
from thalweg.compiler.ir.least_squares.gram import MAX_VARIABLES
from thalweg.fitting.formulation import cost_of_model
from thalweg.fitting.inputs.data import is_finite
from thalweg.fitting.result import Fit
from thalweg.problem.arguments import Function

NOT_FOUND = "Optimal parameters not found"
PLATEAU_ERROR = 100  # Empirical. An error of this many times its parameter may mean a plateau.
_DATA = {"f", "xdata", "ydata", "sigma", "absolute_sigma", "check_finite", "nan_policy"}


@adapter
@by_keyword
def curve_fit(**given: Any) -> tuple[Any, ...]:
    """`scipy.optimize.curve_fit`, by `thalweg.fit`.

    It descends from `p0`, and looks further only if that fails or leaves a parameter undetermined.

    >>> t = np.linspace(0, 4, 50)
    >>> curve_fit(lambda t, height, rate: height * np.exp(-rate * t), t, 3 * np.exp(-0.7 * t))[0].round(6)
    array([3. , 0.7])
    """
    options = {name: value for name, value in given.items() if name not in _DATA and value is not None}
    is_full, start = options.pop("full_output", False), _start(given["f"], options)
    if start is None or only_for_scipy(options, start[0].size) or (data := _data(given, start[0])) is None:
        return _by_scipy(given, None if start is None else start[0])
    f = given["f"]
    residuals, first = _residuals(f, data.pop("curve"), data["x"], data["y"], data["sigma"])
    start, first = approach(residuals, (), start, first, options)
    sigma = data["sigma"] if np.ndim(data["sigma"]) < 2 else None
    cost = cost_of_model(_without_names(f), sigma is not None, robust_loss(options))
    reason = refusal(f, cost, start[0], (data["x"], sigma, data["y"]), vector=False)
    is_described = is_full or options.get("loss", "linear") != "linear"
    if reason and (found := _at_once(residuals, start, first, options, data["absolute_sigma"])):
        note("Thalweg", reason)
        return _described(given, found[0], found[2], reason) if is_described else found[:2]
    fit = _fit(f, data | {"p0": start[0], "bounds": start[1]}, options, reason)
    if fit.status in LIMITS:
        raise RuntimeError(f"{NOT_FOUND}: Number of calls to function has reached maxfev = {fit.nfev}.")
    if fit.status in ROUGH:
        return _by_scipy(given, start[0])
    if not fit.success:
        raise RuntimeError(f"{NOT_FOUND}: {fit.message}")
    if is_described:
        return _described(given, fit.x, int(fit.nfev), fit.plan.reason)
    covariance = np.where(np.isnan(fit.covariance), np.inf, fit.covariance)
    if not np.isfinite(covariance).all():
        message = "Covariance of the parameters could not be estimated"
        warnings.warn(message, OptimizeWarning, stacklevel=callers_level())
    return fit.x, covariance


def _residuals(
    f: Function, curve: np.ndarray, x: object, y: np.ndarray, sigma: np.ndarray | None
) -> tuple[Function, np.ndarray]:
    """The weighted residuals as a function of the parameters, and those of this curve."""
    if sigma is None:
        return lambda p: f(x, *p) - y, curve - y
    if sigma.ndim < 2:
        return lambda p: (f(x, *p) - y) / sigma, (curve - y) / sigma
    whiten = partial(solve_triangular, np.linalg.cholesky(sigma), lower=True, check_finite=False)
    return lambda p: whiten(f(x, *p) - y), whiten(curve - y)


def _at_once(
    residuals: Function, start: Placed, first: np.ndarray, options: Given, is_absolute: bool
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """The parameters, covariance and calls of a model that runs as Python. None unless all are determined."""
    p, calls, covariance, table = descend_at_once(residuals, None, (), start, first, options)
    if covariance is None:
        return None
    if not is_absolute:
        r = residuals(p) if table is None else table[0]
        covariance *= r @ r / (r.size - p.size)
    is_level = 1 in (covariance.diagonal() > (PLATEAU_ERROR * p) ** 2).tobytes()
    return None if is_level else (p, covariance, calls)


def _described(given: Given, p: np.ndarray, calls: int, reason: str | None) -> tuple[Any, ...]:
    """From the answer SciPy stops at once, and describes it in its own terms."""
    outcome = _by_scipy(given | {"p0": p}, p, reason, noted=False)
    if given.get("full_output"):
        outcome[2]["nfev"] += calls
    return outcome


def _taking_an_array(f: Function) -> Function:
    return lambda p, x: f(x, *p)


def _without_names(f: Function) -> Function:
    return lambda x, *p: f(x, *p)


def _fit(f: Function, problem: Given, options: Given, reason: str | None) -> Fit:
    limit = evaluation_limit(options)
    loss = {name: options[name] for name in ("loss", "f_scale") if name in options}
    fit = partial(
        thalwegs_fit,
        _without_names(f),
        **problem,
        **loss,
        compile=False if reason else "auto",
        progress=False,
    )
    near = fit(method="local", max_evaluations=limit)
    note("Thalweg", reason or near.plan.reason)
    if (near.success and not near.undetermined) or near.status in ROUGH or (limit and near.nfev >= limit):
        return near
    # The model may never have been meant for points far from its start.
    with suppress(Exception), np.errstate(all="ignore"):
        far = fit(seed=0, max_evaluations=limit and limit - near.nfev)
        if far.success:
            return far
    return near


def _start(f: Function, options: Given) -> Placed | None:
    """The first point and the bounds, which it takes out of the options. None for what SciPy refuses."""
    p0, bounds = options.pop("p0", None), options.pop("bounds", OPEN)
    start = None if p0 is None else read_start(p0)
    size = _count_parameters(f) if p0 is None else 0 if start is None else start.size
    return placed(start, size, bounds, options.get("method")) if 0 < size <= MAX_VARIABLES else None


def _x(given: Given) -> Any:
    """As the model gets it from SciPy."""
    x = given["xdata"]
    return np.asarray(x, float) if isinstance(x, list | tuple | np.ndarray) else x


def _data(given: Given, start: np.ndarray) -> Given | None:
    """As arguments of `thalweg.fit`, and the start's curve. None for what is SciPy's to answer or refuse."""
    x, y = _x(given), np.asarray(given["ydata"], float)
    sigma = None if given.get("sigma") is None else np.asarray(given["sigma"], float)
    if y.ndim != 1 or given.get("nan_policy") not in (None, "raise", "omit"):
        return None
    if sigma is not None and sigma.size != 1 and sigma.shape not in (y.shape, 2 * y.shape):
        return None
    if given.get("nan_policy") == "omit" and not given.get("check_finite"):
        if np.shape(x)[-1:] != y.shape or not isinstance(x, np.ndarray):
            return None
        kept = ~(np.isnan(y) | np.isnan(x).reshape(-1, y.size).any(axis=0))
        x, y = x[..., kept], y[kept]
        if sigma is not None and sigma.size > 1:
            sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
    is_whole = is_finite(y) and (not isinstance(x, np.ndarray) or is_finite(x))
    if not (is_whole and _is_usable(sigma) and start.size < y.size):
        return None
    with np.errstate(all="ignore"):
        curve = np.asarray(given["f"](x, *start))
    if curve.shape != y.shape or curve.dtype != float:
        return None
    sigma = sigma if sigma is None or sigma.size > 1 else sigma.reshape(())
    is_absolute = bool(given.get("absolute_sigma"))
    return {"x": x, "y": y, "sigma": sigma, "absolute_sigma": is_absolute, "curve": curve}


def _is_usable(sigma: np.ndarray | None) -> bool:
    if sigma is None or not is_finite(sigma):
        return sigma is None
    if sigma.ndim < 2:
        return 0 not in (sigma > 0).tobytes()
    try:
        np.linalg.cholesky(sigma)
    except np.linalg.LinAlgError:
        return False
    return np.allclose(sigma, sigma.T, rtol=1e-10, atol=0)


def _count_parameters(f: Function) -> int:
    parameters = inspect.signature(f).parameters.values()
    return sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters) - 1


def _by_scipy(
    given: Given, start: np.ndarray | None, reason: str | None = None, noted: bool = True
) -> tuple[Any, ...]:
    """SciPy's own, on the compiled model."""
    f, x = given["f"], _x(given)
    reason = reason or reason_for_python(given) or why_not_compile(f)
    curve = CompiledFunction(_taking_an_array(f), reason, vector=True)

    @wraps(f)  # SciPy counts its parameters.
    def model(x: object, *p: float) -> object:
        return curve(np.array(p), x)

    if not reason:
        given = given | {"f": model, "xdata": x}
        if "callback" in given:
            given["callback"] = curve.watching(given["callback"])
    # To omit points, SciPy makes another x.
    is_open = leaves_derivatives(given, "jac") and given.get("nan_policy") != "omit"
    has_slopes = is_open and start is not None and curve.has_derivatives(start, (x,))
    if has_slopes and curve.size >= np.size(given["ydata"]):
        given["jac"] = lambda x, *p: curve.derivatives(np.array(p), x)
    return curve.run(lambda: ORIGINALS["curve_fit"](**given), noted)
