"""least_squares and leastsq. Thalweg descends, and SciPy describes the answer in its own terms."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.linalg.lapack import dgeqp3, dormqr
from scipy.optimize import Bounds, OptimizeResult

from thalweg.api.fit import least_squares as thalwegs_least_squares
from thalweg.compat.scipy._calls import (
    ORIGINALS,
    Given,
    adapter,
    by_keyword,
    callers_level,
    changed,
    note,
)
from thalweg.compat.scipy._compiled import refusal
from thalweg.compat.scipy._scipys import run_scipys
from thalweg.compiler.ir.least_squares.gram import MAX_VARIABLES
from thalweg.driver.refit import BareDescent, descend_in_python
from thalweg.fitting.inputs.data import is_finite
from thalweg.fitting.inputs.losses import ROBUST, RobustLoss, read_loss
from thalweg.fitting.problem import filled
from thalweg.problem.arguments import Function
from thalweg.problem.options import extra_arguments
from thalweg.status import SENTENCES, Status

REDESCENDING = ("cauchy", "arctan")  # These losses give a far point no say.
LOOSEST_TOLERANCE = 1.5e-8  # SciPy's default. Thalweg goes on to rounding, which meets any that is no looser.
LEAST_EVALUATIONS = 100  # For each parameter: the default limit of least_squares.
LEAST_GAP = 1e-150  # From a bound of 0. Its square is not yet 0.
WITHIN_XTOL = 3  # A status of least_squares.
LIMITS = (Status.OUT_OF_EVALUATIONS, Status.OUT_OF_ITERATIONS)
# The residuals are rough here, as those of an ODE solver are. SciPy's method then solves from the start.
ROUGH = (Status.STALLED, Status.NOISY)

OPEN = (-np.inf, np.inf)
# LAPACK counts columns from 1, as leastsq did until SciPy 1.15.
_PIVOT_SHIFT = int(np.lib.NumpyVersion(scipy.__version__) >= "1.15.0")

Placed = tuple[np.ndarray, np.ndarray | None]  # A start, and any bounds as [size, 2].


class Descended(NamedTuple):
    x: np.ndarray
    status: Status
    nfev: int
    inverse: np.ndarray | None  # Of J'J, if it converged with every parameter determined.
    box: np.ndarray | None  # The bounds that it had.
    reason: str | None  # Why the residuals ran as Python.
    table: np.ndarray | None = None  # As in `BareDescent`.

    @property
    def success(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def message(self) -> str:
        return SENTENCES[self.status].replace("raise max_evaluations", "raise the limit")


def only_for_scipy(options: Given, size: int) -> bool:
    """Whether the options of `least_squares` or `leastsq` ask for something that only their methods have.

    That includes an early stop, by a loose tolerance or by a limit that is counted in SciPy's steps.
    """
    if not options:
        return False
    rest = changed("leastsq", changed("least_squares", options))
    tolerances = [rest.pop(name, 0) for name in ("ftol", "xtol", "gtol")]
    limits = [rest.pop(name, np.inf) for name in ("maxfev", "max_nfev")]
    loss, scale, method = rest.pop("loss", "linear"), rest.pop("x_scale", 1.0), rest.pop("method", "trf")
    return not (
        rest.keys() <= {"f_scale"}
        and all(tolerance is not None and 0 <= tolerance <= LOOSEST_TOLERANCE for tolerance in tolerances)
        and all(limit is not None and limit >= LEAST_EVALUATIONS * size for limit in limits)
        and np.isscalar(scale)
        and scale in (1, "jac")
        and (loss in ("linear", *ROBUST) if method == "trf" else method == "lm" and loss == "linear")
    )


def evaluation_limit(options: Given) -> int | None:
    limit = options.get("max_nfev") or options.get("maxfev")
    return int(min(limit, 2**62)) if limit else None


def read_start(x0: object) -> np.ndarray | None:
    """None unless it is a few finite real numbers."""
    start = np.atleast_1d(x0)  # type: ignore[call-overload]
    is_plain = start.dtype.kind in "iuf" and start.ndim == 1 and 0 < start.size <= MAX_VARIABLES
    return start.astype(float) if is_plain and is_finite(start) else None


def _read_box(bounds: Any, size: int) -> np.ndarray | None:
    """[size, 2], or None for what SciPy refuses."""
    ends = np.empty((size, 2))
    try:
        ends[:, 0], ends[:, 1] = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
        if not isinstance(bounds, Bounds) and {np.shape(end) for end in bounds} - {(), (size,)}:
            return None
    except (TypeError, ValueError):
        return None
    return ends if (ends[:, 0] < ends[:, 1]).all() else None


def placed(start: np.ndarray | None, size: int, bounds: object, method: object) -> Placed | None:
    """The start, or SciPy's choice of one, and the bounds. None for what SciPy refuses.

    Each is moved just inside the box: as in SciPy, the function never sees a bound itself.
    """
    if bounds is OPEN:
        return np.ones(size) if start is None else start, None
    if (box := _read_box(bounds, size)) is None:
        return None
    start = filled(np.full(size, np.nan), *box.T) if start is None else start
    if not np.isfinite(box).any():
        return start, None
    if method == "lm" or not ((box[:, 0] <= start) & (start <= box[:, 1])).all():
        return None
    inner = box + [1, -1] * np.fmax(np.spacing(abs(box)), LEAST_GAP)
    return (np.clip(start, *inner.T), inner) if (inner[:, 0] <= inner[:, 1]).all() else None


def descend_at_once(
    fun: Function,
    jac: Function | None,
    args: tuple[object, ...],
    start: Placed,
    first: np.ndarray,
    options: Given,
) -> BareDescent:
    """As `descend_in_python`, with the loss and the limit of these options."""
    loss, limit = robust_loss(options), evaluation_limit(options)
    if loss is None:
        return descend_in_python(fun, jac, args, start[0], first, start[1], limit)

    def residuals(p: np.ndarray) -> np.ndarray:
        return loss.residuals(fun(p, *args))

    def jacobian(p: np.ndarray) -> np.ndarray:
        return loss.derivatives(fun(p.copy(), *args))[:, None] * jac(p, *args)  # type: ignore[misc]

    return descend_in_python(
        residuals, jac and jacobian, (), start[0], loss.residuals(first), start[1], limit
    )


def approach(
    fun: Function, args: tuple[object, ...], start: Placed, first: np.ndarray, options: Given
) -> tuple[Placed, np.ndarray]:
    """A start and its residuals. Where most would count as outliers, a convex loss brings it nearer first."""
    loss, f_scale = _loss(options)
    if loss not in REDESCENDING or np.median(abs(first)) <= f_scale:
        return start, first
    x = descend_at_once(fun, None, args, start, first, {"loss": "soft_l1", "f_scale": f_scale}).x
    return (x, start[1]), np.array(fun(x.copy(), *args))


def _loss(options: Given) -> tuple[str, float]:
    return options.get("loss", "linear"), options.get("f_scale", 1.0)


def robust_loss(options: Given) -> RobustLoss | None:
    return read_loss(*_loss(options), ("linear",)) if options else None


def _descend(
    fun: Function, x0: object, args: tuple[object, ...], jac: Any, bounds: object, options: Given
) -> Descended | None:
    """None for a call that is SciPy's to answer or to refuse."""
    start = read_start(x0)
    if start is None or only_for_scipy(options, start.size) or not (jac is None or callable(jac)):
        return None
    if (inside := placed(start, start.size, bounds, options.get("method"))) is None:
        return None
    start, box = inside
    reason = refusal(fun, fun, start, args, vector=True)
    first = np.array(returned := fun(start.copy(), *args), ndmin=1)
    if first.dtype != float or first.ndim != 1 or first.size < start.size or not is_finite(first):
        return None
    if jac is not None:
        matrix, shape = jac(start.copy(), *args), (first.size, start.size)
        if not isinstance(matrix, np.ndarray | list) or np.atleast_2d(matrix).shape != shape:
            return None
    is_flat = type(returned) is np.ndarray and returned.ndim == 1
    flat = fun if is_flat else lambda *arguments: np.atleast_1d(fun(*arguments))
    inside, first = approach(flat, args, inside, first, options)
    start, limit, spent = inside[0], evaluation_limit(options), 0
    if reason:
        note("Thalweg", reason)
        start, spent, inverse, table = descend_at_once(flat, jac, args, inside, first, options)
        if inverse is not None or (limit and spent + start.size >= limit):
            status = Status.OUT_OF_EVALUATIONS if inverse is None else Status.CONVERGED
            return Descended(start, status, spent, inverse, box, reason, table)
    loss, f_scale = _loss(options)
    fit = thalwegs_least_squares(
        fun,
        start,
        bounds=box,
        args=args,
        jac=jac,
        loss=loss,
        f_scale=f_scale,
        method="local",
        max_evaluations=limit and limit - spent,
        compile=False if reason else "auto",
        progress=False,
    )
    note("Thalweg", reason := reason or fit.plan.reason)
    if fit.status in ROUGH:
        return None
    inverse = fit._statistics.inverse_gram[0] if fit.success and not fit.undetermined else None
    return Descended(fit.x, Status(int(fit.status)), spent + int(fit.nfev), inverse, box, reason)


def _describe(name: str, given: Given, derivative: str | None, reason: str | None) -> Any:
    """SciPy's own function, with arguments that stop it at once."""
    return (
        ORIGINALS[name](**given) if reason else run_scipys(name, given, derivative, vector=True, noted=False)
    )


@adapter
@by_keyword
def least_squares(**given: Any) -> OptimizeResult:
    """`scipy.optimize.least_squares`, by `thalweg.least_squares` from `x0`."""
    if keywords := given.pop("kwargs", None):
        given |= {
            name: partial(given[name], **keywords) for name in ("fun", "jac") if callable(given.get(name))
        }
    given["args"] = tuple(given.get("args", ()))
    if isinstance(given.get("jac"), str) and given["jac"] == "2-point":
        del given["jac"]
    options = dict(given)
    fun, x0, args, jac = (options.pop(name, None) for name in ("fun", "x0", "args", "jac"))
    if (fit := _descend(fun, x0, args, jac, options.pop("bounds", OPEN), options)) is None:
        return run_scipys("least_squares", given, "jac", vector=True)

    # This method starts from the very point, and this limit keeps it there.
    ends = OPEN if fit.box is None else tuple(fit.box.T)
    given |= {"x0": fit.x, "method": "dogbox", "max_nfev": 1, "bounds": ends}
    result = _describe("least_squares", given, "jac", fit.reason)
    result.status = (result.status or WITHIN_XTOL) if fit.success else 0
    result.update(nfev=fit.nfev, njev=fit.nfev, success=fit.success, message=fit.message)
    return result


@adapter
@by_keyword
def leastsq(**given: Any) -> tuple[object, ...]:
    """`scipy.optimize.leastsq`, by `thalweg.least_squares` from `x0`."""
    options = {name: given[name] for name in given.keys() - {"func", "x0", "args", "Dfun", "full_output"}}
    args, start = extra_arguments(given.get("args", ())), np.ravel(given["x0"])
    fit = _descend(given["func"], start, args, given.get("Dfun"), OPEN, options)
    derivative = None if given.get("col_deriv") else "Dfun"
    if fit is None:
        return run_scipys("leastsq", given, derivative, vector=True)

    code = 1 if fit.success else 5 if fit.status in LIMITS else 6
    if not given.get("full_output"):
        if not fit.success:
            warnings.warn(fit.message, RuntimeWarning, stacklevel=callers_level())
        return fit.x, code
    if fit.table is None or fit.inverse is None:  # One step of MINPACK's leaves the factors at the answer.
        info = _describe("leastsq", given | {"x0": fit.x, "maxfev": 1}, derivative, fit.reason)[2]
        info["fvec"] = np.ravel(given["func"](fit.x.copy(), *args)).copy()
        info.pop("njev", None)
    else:
        factors, order, reflections = dgeqp3(fit.table[1:].T)[:3]
        rotated = dormqr("L", "T", factors, reflections, fit.table[0], len(start))[0]
        info = {
            "fvec": fit.table[0],
            "fjac": factors.T,
            "ipvt": order - _PIVOT_SHIFT,
            "qtf": rotated[: len(start)],
        }
    counts = ("nfev", "njev") if given.get("Dfun") else ("nfev",)
    return fit.x, fit.inverse, info | dict.fromkeys(counts, fit.nfev), fit.message, code
