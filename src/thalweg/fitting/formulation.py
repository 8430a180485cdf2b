"""From the user's function and data to a `FitProblem`, and to what its statistics need.

The functions made here are compiled, so they close over nothing that changes with the data but float arrays.
"""

import math
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.fitting.constraints import by_name
from thalweg.fitting.domain import quick_point
from thalweg.fitting.inputs.data import (
    Data,
    columns_of,
    is_finite,
    plain_sigma,
    read_data,
    read_numbers,
    read_x,
    without_gaps,
)
from thalweg.fitting.inputs.losses import RobustLoss, deviance_residuals
from thalweg.fitting.inputs.parameters import (
    Bounds,
    Shape,
    Signature,
    Starts,
    is_named,
    read_parameters,
    signature_of,
)
from thalweg.fitting.problem import FitProblem, Observations, VectorFunction, filled, flat, sum_of_squares
from thalweg.problem.arguments import Function

_FLOAT64 = np.dtype(float)
CHECKED_PROBLEMS = 8
ROUNDING = 1e-13  # Of an imaginary part, as an inverse FFT leaves.
SAME_COST = 5e-3  # Compiled code may differ from Python by this much in float32.


@dataclass(eq=False)
class Formulation:
    """The functions are called as those of the problem are."""

    problem: FitProblem
    shape: Shape  # Of the batch.
    kind: str  # "squares", "robust", "poisson" or "likelihood".
    is_absolute: bool  # Whether the errors need no scale from the scatter of the residuals.
    points: int | np.ndarray | None = None  # None if only a call of `deviations` can tell.
    deviations: VectorFunction | None = None  # The residuals before a robust loss, in the user's shape.
    loss: RobustLoss | None = None
    model: Function | None = None
    gaps: VectorFunction | None = None  # Of (sigma, y): the points that are left out.
    observations: Observations | None = None  # Once a fit by models has run.
    terms: VectorFunction | None = None  # Of a likelihood: what its cost is the sum of.

    def residuals_at(self, row: int, p: np.ndarray | None) -> np.ndarray:
        """The deviations of one problem, with NaN in its gaps. With no point, only their shape counts."""
        assert self.deviations is not None
        arguments = self.problem.arguments(row)
        p = self.problem.filled_starts()[0] if p is None else p
        if (r := self.observations.deviations.get(p.tobytes()) if self.observations else None) is None:
            with np.errstate(all="ignore"):
                r = self.deviations(p.copy(), *arguments)
        return r if self.gaps is None else np.where(self.gaps(*arguments[1:]), np.nan, r)

    def still_gives(self, answers: np.ndarray, fun: np.ndarray) -> bool:
        """Whether the cost of an answer is what it was. A loop may have changed what the model reads."""
        rows = np.flatnonzero(np.isfinite(fun))
        for row in rows[:: 1 + len(rows) // CHECKED_PROBLEMS]:
            p, cost, arguments = answers[row], self.problem.cost, self.problem.arguments(row)
            with np.errstate(all="ignore"):
                now = cost(p.copy(), *arguments)
                if abs(now - fun[row]) <= SAME_COST * abs(fun[row]):
                    continue
                # A cost near 0 is all rounding, which a change in the point's last digits shows.
                near = np.clip(p * (1 + 1e-6 * np.cos(np.arange(len(p)))), *self.problem.box(row))
                if not abs(now - fun[row]) <= abs(cost(near, *arguments) - now):
                    return False
        return True


def _flattened(deviations: VectorFunction, loss: RobustLoss | None) -> VectorFunction:
    def residuals(p: np.ndarray, *data: object) -> np.ndarray:
        r = flat(deviations(p, *data))
        return r if loss is None else loss.residuals(r)

    return residuals


def of_model(
    model: Function,
    x: Any,
    y: Any,
    p0: Starts,
    bounds: Bounds,
    sigma: Any,
    is_absolute: bool,
    omit: bool,
    loss: RobustLoss | None,
    counts: bool,
    catch: tuple[type[Exception], ...] = (),
) -> Formulation:
    is_plain = loss is None and not counts and not catch
    if is_plain and (plain := _of_plain(model, x, y, p0, bounds, sigma, is_absolute)):
        return plain
    signature, x, y = signature_of(model), read_x(x), read_numbers("y", y)
    columns, shape, missing = tuple(columns_of(x).values()), y.shape, None
    is_whole, seen = all(map(is_finite, columns)), model
    # Otherwise the shape is checked at the first evaluation, which spares a small fit one call.
    may_be_real = y.dtype.kind == "c" and not (abs(y.imag) > ROUNDING * np.nanmax(abs(y))).any()
    if may_be_real or not (is_whole and (catch or (y.ndim == 1 and columns and columns[0].shape == shape))):
        first = read_parameters(signature, "p0", p0, bounds, None, len(y) if y.ndim > 1 else 0)
        start = filled(first.starts, first.lower, first.upper)[0]
        with np.errstate(all="ignore"):
            point, curve = quick_point(lambda p: model(x, *p), start, first.lower[0], first.upper[0])
            if may_be_real and np.asarray(curve).dtype.kind != "c":
                y = y.real  # Its zeros would pass for as many exact points.
            shape = _model_shape(curve, y, columns)
            seen = _remembering(model, point, curve) if is_whole else model
            if not is_whole:
                x, missing = without_gaps(x, shape, omit, lambda other: model(other, *point))
    leading = y.shape[: y.ndim - len(shape)]
    parameters = read_parameters(signature, "p0", p0, bounds, leading)
    data = read_data(y, sigma, shape, missing, omit, counts)

    gaps = _gaps(missing) if data.has_gaps else None
    deviations = _poisson_deviations(model, gaps) if counts else _deviations(model, data, gaps)
    is_flat = loss is None and len(shape) == 1 and y.dtype.kind != "c"
    residuals = deviations if is_flat else _flattened(deviations, loss)
    arguments: tuple[Any, ...] = (x, data.sigma if data.whitening is None else data.whitening, data.y)
    shared = 3 if not leading else 1 if data.sigma is not None and data.sigma.ndim > len(shape) else 2
    problem = FitProblem(
        *parameters,
        sum_of_squares(residuals),
        residuals,
        arguments[:shared],
        arguments[shared:],
        x_columns=columns,
        y=data.y,
        pilot=_count_differences(model, gaps) if counts else None,
        observed=_with_means(seen, gaps) if counts else _deviations(seen, data, gaps),
        loss=loss,
        has_means=counts,
        catch=catch,
    )
    kind = "poisson" if counts else "robust" if loss else "squares"
    gaps = gaps if gaps is None or data.whitening is None else _ignoring_sigma(gaps)
    return Formulation(
        problem, leading, kind, is_absolute or counts, data.points, deviations, loss, model, gaps
    )


def _of_plain(
    model: Function, x: Any, y: Any, p0: Starts, bounds: Bounds, sigma: Any, is_absolute: bool
) -> Formulation | None:
    """The same at half the price, for the usual case in a loop of small fits: rows of good float64."""
    if not (type(x) is type(y) is np.ndarray and x.dtype is y.dtype is _FLOAT64 and y.ndim == 1):
        return None
    if x.shape != y.shape or not (len(y) and math.isfinite(np.vdot(x, y))):
        return None
    if sigma is not None and (sigma := plain_sigma(sigma, y.shape)) is None:
        return None
    # Copies, as the caller may fill the same arrays again before reading the fit.
    x, y, parameters = x.copy(), y.copy(), read_parameters(signature_of(model), "p0", p0, bounds, ())
    residuals = _plain(model) if sigma is None else _weighted(model)
    cost = sum_of_squares(residuals)
    problem = FitProblem(*parameters, cost, residuals, (x, sigma, y), x_columns=(x,), y=y)
    return Formulation(problem, (), "squares", is_absolute, len(y), residuals, None, model)


def cost_of_model(model: Function, has_sigma: bool, loss: RobustLoss | None) -> Function:
    """The cost of (p, x, sigma, y) that `of_model` makes for one whole row, to learn whether it compiles."""
    deviations = _weighted(model) if has_sigma else _plain(model)
    return sum_of_squares(deviations if loss is None else _flattened(deviations, loss))


def _remembering(model: Function, point: np.ndarray, curve: object) -> Function:
    """So that the call which showed the model's shape is a simulator's first trial."""
    known, kept = tuple(point), np.array(curve)
    return lambda x, *p: kept if p == known else model(x, *p)


def _model_shape(value: object, y: np.ndarray, columns: tuple[np.ndarray, ...]) -> Shape:
    """The last axes of y, which make one problem. A constant stands for its value at every x."""
    curve = np.asarray(value)
    if curve.dtype.kind not in "biufc":
        hint = " Is a return statement missing?" * (value is None)
        raise ValueError(f"The model returned {reprlib.repr(value)}, not an array of numbers.{hint}")
    if curve.dtype.kind == "c" and y.dtype.kind != "c":
        raise ValueError("The model returned complex numbers, but y is real. Return .real or abs() of them.")
    shape = curve.shape or (columns[0].shape if columns and y.ndim > 1 else y.shape)
    if y.shape[max(y.ndim - len(shape), 0) :] != shape:
        raise ValueError(_wrong_shape(shape, y))
    return shape


def _wrong_shape(shape: Shape, y: np.ndarray) -> str:
    hint = " The axes of a batch come first." * (y.shape[: len(shape)] == shape)
    hint = " Drop the axes of length 1." if tuple(n for n in shape if n != 1) == y.squeeze().shape else hint
    return f"The model returned the shape {shape}, but y has the shape {y.shape}.{hint}"


def _curve(value: Any, y: np.ndarray) -> np.ndarray:
    curve = np.asarray(value)
    if value is None or curve.dtype.kind == "c" != y.dtype.kind:
        _model_shape(value, y, ())
    # The length of an ODE's solution varies. Any statement here but `raise` would compile as a side effect.
    if curve.shape not in (y.shape, ()):
        raise ValueError(_wrong_shape(curve.shape, y))
    return curve


def _gaps(missing: np.ndarray | None) -> VectorFunction:
    blanks = None if missing is None else np.where(missing, np.nan, 0)

    def gaps(sigma: np.ndarray | None, y: np.ndarray) -> np.ndarray:
        mask = np.isnan(y if blanks is None else y + blanks)
        return mask if sigma is None else mask | ~np.isfinite(sigma)

    return gaps


def _ignoring_sigma(gaps: VectorFunction) -> VectorFunction:
    return lambda _, y: gaps(None, y)


def _plain(model: Function) -> VectorFunction:
    def plain(p: np.ndarray, x: object, _: None, y: np.ndarray) -> np.ndarray:
        return y - _curve(model(x, *p), y)

    return plain


def _weighted(model: Function) -> VectorFunction:
    def weighted(p: np.ndarray, x: object, sigma: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - _curve(model(x, *p), y)) * (np.float64(1) / sigma)

    return weighted


def _deviations(model: Function, data: Data, gaps: VectorFunction | None) -> VectorFunction:
    """(y - model) / sigma, which is 0 in the gaps."""
    plain = _plain(model)

    def with_gaps(p: np.ndarray, x: object, sigma: np.ndarray | None, y: np.ndarray) -> np.ndarray:
        mask = gaps(sigma, y)  # type: ignore[misc]
        r = np.where(mask, 0, y - _curve(model(x, *p), y))
        return r if sigma is None else r * (np.float64(1) / np.where(mask, 1, sigma))

    def whitened(p: np.ndarray, x: object, whitening: np.ndarray, y: np.ndarray) -> np.ndarray:
        r = (plain if gaps is None else with_gaps)(p, x, None, y)
        return (whitening @ r.ravel()).reshape(y.shape)

    if data.whitening is not None:
        return whitened
    return with_gaps if gaps else plain if data.sigma is None else _weighted(model)


def expected_counts(model: Function, gaps: VectorFunction | None) -> VectorFunction:
    """The model, in the shape of y, and 1 in the gaps."""

    def mean(p: np.ndarray, x: object, _: None, y: np.ndarray) -> np.ndarray:
        curve = np.broadcast_to(_curve(model(x, *p), y), y.shape)
        return curve if gaps is None else np.where(gaps(None, y), 1.0, curve)

    return mean


def _deviance(y: np.ndarray, mean: np.ndarray, gaps: VectorFunction | None) -> np.ndarray:
    counts = y.astype(np.float64)
    return deviance_residuals(counts if gaps is None else np.where(gaps(None, y), 1.0, counts), mean)


def _poisson_deviations(model: Function, gaps: VectorFunction | None) -> VectorFunction:
    mean = expected_counts(model, gaps)

    def deviations(p: np.ndarray, x: object, _: None, y: np.ndarray) -> np.ndarray:
        return _deviance(y, mean(p, x, None, y), gaps)

    return deviations


def _with_means(model: Function, gaps: VectorFunction | None) -> VectorFunction:
    mean = expected_counts(model, gaps)

    def both(p: np.ndarray, x: object, _: None, y: np.ndarray) -> np.ndarray:
        return np.stack([_deviance(y, curve := mean(p, x, None, y), gaps), curve])

    return both


def _count_differences(model: Function, gaps: VectorFunction | None) -> VectorFunction:
    """Unlike the deviance they are linear in the amplitudes. The offset keeps their best model positive."""
    mean = expected_counts(model, gaps)

    def differences(p: np.ndarray, x: object, _: None, y: np.ndarray) -> np.ndarray:
        counts = y if gaps is None else np.where(gaps(None, y), 1.0, y)
        return np.ravel(counts.astype(np.float64) + 0.25 - mean(p, x, None, y))

    return differences


def of_residuals(
    function: Function,
    x0: Starts,
    bounds: Bounds,
    args: tuple[object, ...],
    batch: tuple[np.ndarray, ...],
    jac: Function | None,
    loss: RobustLoss | None,
    catch: tuple[type[Exception], ...] = (),
) -> Formulation:
    shape = batch[0].shape[:1] if batch else ()
    parameters = read_parameters(Signature(rest="p"), "x0", x0, bounds, shape)
    reader = function
    if _wants_names(parameters.names, x0, bounds):
        function, jac = by_name(function, parameters.names), jac and by_name(jac, parameters.names)

    def deviations(p: np.ndarray, *data: object) -> np.ndarray:
        value = function(p, *data)
        if value is None:
            raise ValueError("residuals returned None, not an array. Is a return statement missing?")
        return np.asarray(value)

    residuals = _flattened(deviations, loss)
    jacobian = jac and _jacobian(jac, deviations, loss)
    problem = FitProblem(
        *parameters, sum_of_squares(residuals), residuals, args, batch, jacobian, reader=reader
    )
    problem.observed, problem.loss, problem.catch = deviations, loss, catch
    return Formulation(problem, shape, "robust" if loss else "squares", False, None, deviations, loss)


def _wants_names(names: tuple[str, ...], x0: Starts, bounds: Bounds) -> bool:
    return (is_named(x0) or is_named(bounds)) and names[0] != "p[0]"


def _jacobian(jac: Function, deviations: VectorFunction, loss: RobustLoss | None) -> VectorFunction:
    def jacobian(p: np.ndarray, *data: object) -> np.ndarray:
        matrix = np.atleast_2d(jac(p.copy(), *data))
        if matrix.shape[-1] != len(p):
            raise ValueError(f"jac returned the shape {matrix.shape}, but needs {len(p)} columns.")
        matrix = flat(matrix).reshape(-1, len(p))
        return matrix if loss is None else matrix * loss.derivatives(flat(deviations(p, *data)))[:, None]

    return jacobian


def of_likelihood(
    function: Function, x0: Starts, bounds: Bounds, args: tuple[object, ...], batch: tuple[np.ndarray, ...]
) -> Formulation:
    shape = batch[0].shape[:1] if batch else ()
    parameters = read_parameters(Signature(rest="p"), "x0", x0, bounds, shape)
    terms = by_name(function, parameters.names) if _wants_names(parameters.names, x0, bounds) else function

    def cost(p: np.ndarray, *data: object) -> float:
        return np.sum(terms(p, *data))

    problem = FitProblem(*parameters, cost, None, args, batch, reader=function)
    return Formulation(problem, shape, "likelihood", True, terms=terms)
