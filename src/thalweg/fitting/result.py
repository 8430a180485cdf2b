"""The outcome of a fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from thalweg.fitting.covariance import Options, robust_unit
from thalweg.fitting.curvature import root_of_inverse
from thalweg.fitting.domain import forgiving
from thalweg.fitting.formulation import Formulation
from thalweg.fitting.inputs.data import CHUNK, read_x
from thalweg.fitting.nonsmooth.review import Review
from thalweg.fitting.output.propagation import propagate
from thalweg.fitting.problem import answers_of
from thalweg.fitting.profile import profile_end
from thalweg.problem.options import function as checked_function
from thalweg.problem.options import real_number
from thalweg.results.result import Result
from thalweg.storage import StrPath

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Value = float | np.ndarray  # A number, or in a batch a map.


class Estimate(NamedTuple):
    value: Value
    stderr: Value


class Alternative(NamedTuple):
    params: dict[str, float]
    fun: float


class Statistics(NamedTuple):
    """What a fit's members are computed from. The arrays have a first axis of [problems or 1]."""

    shape: tuple[int, ...]  # Of the batch.
    kind: str  # As in `Formulation`.
    is_absolute: bool
    inverse_gram: np.ndarray  # The covariance; if not absolute, but for the factor fun / dof.
    undetermined: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    points: int | np.ndarray | None
    varied: int | np.ndarray  # The parameters that aren't fixed, less the equality constraints.
    is_measured: bool = (
        False  # Whether a fit by models ended at a minimum, so it has errors even if it failed.
    )


class Fit(Result):
    """What `fit`, `least_squares` and `maximum_likelihood` return: a `Result`, with uncertainties.

    `x` is an array in the order of `names`, and `fun` is the sum of squares, the robust cost, the deviance or
    the negative log-likelihood. In a batch, each number about a problem becomes a map in the batch's shape,
    and a problem that failed has NaN in `params` and `stderr`. A member that has no meaning is None.

    Where the cost isn't smooth across an error bar, as at a change point, the errors come from sampling the
    likelihood, and `message` says so. They then scatter by about 4%. A batch samples when its errors are
    first read, so its data must not change before then.

    >>> x = np.arange(5.0)
    >>> line = thalweg.fit(lambda x, slope, offset: slope * x + offset, x, [1.1, 2.9, 5.2, 6.8, 9.0])
    >>> round(line.params["slope"], 3), round(line.stderr["slope"], 3), line.dof
    (1.97, 0.055, 3)
    """

    x: np.ndarray
    names: tuple[str, ...]
    # Other minima that were met and fit about as well, as (params, fun), the best first. None in a batch.
    alternatives: tuple[Alternative, ...] | None
    _statistics: Statistics
    _plain_scale: float | None = None  # `_scale` for a single problem, if every error is finite.
    _form: Formulation | None = None  # It holds user code, so it isn't saved.
    _options: Options | None = None  # For further solves.
    _review: Review | None = None  # If the cost isn't smooth. A batch's waits until its errors are wanted.

    def __init__(self, fields: dict[str, object]) -> None:
        vars(self).update(fields)
        vars(self).pop("on_bound", None)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A Fit is not a pair (popt, pcov): those are fit.x and fit.covariance, and by name fit.params and"
            " fit.stderr. thalweg.compat.scipy.curve_fit returns the pair. fit.keys() lists the fields."
        )

    def __getstate__(self) -> dict[str, Any]:
        self._keep_residuals()
        self.undetermined  # noqa: B018
        return {**super().__getstate__(), "_form": None, "_options": None, "_review": None}

    @cached_property
    def params(self) -> dict[str, Value]:
        """The parameters by name."""
        if self._statistics.shape and not np.all(self.success):
            return self._by_name(np.where(np.expand_dims(self.success, -1), self.x, np.nan))
        return self._by_name(self.x)

    @cached_property
    def stderr(self) -> dict[str, Value]:
        """The standard errors by name: 0 if fixed, infinite if undetermined, and NaN short of a minimum."""
        return self._by_name(self._errors)

    @cached_property
    def covariance(self) -> np.ndarray:
        """[n, n], measured at the answer. An infinite variance has NaN in the rest of its row and column."""
        statistics, size = self._statistics, len(self.names)
        errors = self._errors.reshape(-1, size)
        with np.errstate(all="ignore"):
            matrix = statistics.inverse_gram * self._scale[:, None, None]
        for mask, value in ((~np.isfinite(errors), np.nan), (errors == 0, 0)):
            matrix[mask] = matrix.swapaxes(1, 2)[mask] = value
        np.einsum("pii->pi", matrix)[np.isinf(errors)] = np.inf
        return matrix.reshape(*statistics.shape, size, size)

    @cached_property
    def correlation(self) -> np.ndarray:
        """[n, n]. A fixed parameter is correlated only with itself."""
        errors, size = np.where(self._errors == 0, 1, self._errors), len(self.names)
        with np.errstate(all="ignore"):
            matrix = self.covariance / errors[..., None]
            matrix /= errors[..., None, :]
        matrix[..., range(size), range(size)] = np.where(np.isnan(errors), np.nan, 1)
        return np.clip(matrix, -1, 1, out=matrix)

    @cached_property
    def residuals(self) -> np.ndarray | None:
        """(y - model) / sigma in the shape of y, with NaN at omitted points, and before any robust loss.

        For counts they are deviance residuals, and for a covariance matrix they are whitened.
        """
        if self._statistics.kind == "likelihood":
            return None
        form, answers = self._formulation("residuals"), self._answers
        rows = np.flatnonzero(np.isfinite(np.ravel(self.fun))).tolist()
        first = form.residuals_at(rows[0] if rows else 0, answers[rows[0]] if rows else None)
        table = np.full((len(answers), *first.shape), np.nan, np.result_type(first, float))
        for row in rows:
            table[row] = form.residuals_at(row, answers[row])
        return table.reshape(form.shape + first.shape)

    @cached_property
    def undetermined(self) -> tuple[str | int, ...] | np.ndarray:  # type: ignore[override]
        """The names of the parameters that the data don't pin down, or in a batch a mask."""
        if self._review:  # Any other fit has had this since it was made.
            self._formulation("stderr")
            self.message = messages = np.array(self.message, object)
            for row, note in self._review.amend().items():
                messages.flat[row] += f" {note}"
        return self._statistics.undetermined.reshape(self.x.shape)

    @cached_property
    def on_bound(self) -> np.ndarray:  # type: ignore[override]
        """For each parameter that isn't fixed, whether it ended on a bound."""
        x, lower, upper = self._answers, self._statistics.lower, self._statistics.upper
        if self.x.dtype == np.float32:  # Its bounds were rounded inwards.
            reach = np.spacing(abs(self.x)).reshape(x.shape)
            x = np.where(x - lower < reach, lower, np.where(upper - x < reach, upper, x))
        return ((x == lower) ^ (x == upper)).reshape(self.x.shape)

    @cached_property
    def dof(self) -> int | np.ndarray | None:
        """Points, less the parameters that vary. A complex point counts twice."""
        points, varied = self._statistics.points, self._statistics.varied
        return None if points is None else self._as_map(points - varied)

    @property
    def chi2(self) -> Value | None:
        """The sum of the squared `residuals`, which for counts is the deviance. None for a robust loss."""
        return self.fun if self._statistics.kind in ("squares", "poisson") else None

    @property
    def aic(self) -> Value | None:
        """Akaike's criterion. Only its differences between fits to the same data have a meaning."""
        return self._criterion(2)

    @property
    def bic(self) -> Value | None:
        """The Bayesian criterion. None for `maximum_likelihood`, which doesn't know the count of points."""
        points = self._statistics.points
        return None if points is None else self._criterion(np.log(np.maximum(points, 1)))

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Value, Value]]:
        """Profile-likelihood intervals, as (low, high) by name. They needn't be symmetric.

        Each end takes a few local fits. One that the data don't limit is the parameter's bound, or infinite.
        Where the errors come from sampling the likelihood, these are the shortest with that share of it.
        """
        from scipy.special import ndtri

        if not 0 < real_number("level", level) < 1:
            raise ValueError(f"level must be between 0 and 1, as 0.95 is, not {level!r}.")
        form, answers = self._formulation("intervals"), self._answers
        quantile = self._quantile(level)
        fun, rise = np.ravel(self.fun).astype(float), quantile**2 * self._unit_rise
        steps = quantile[:, None] * self._errors.reshape(answers.shape)
        assert self._options is not None
        problem, options = replace(forgiving(form.problem), catch=()), self._options.placement()
        sampled = list(self._review.sampled) if self._review else []
        steps[sampled], ends = np.nan, np.empty((*answers.shape, 2))
        for i, side in np.ndindex(len(self.names), 2):
            ends[:, i, side] = profile_end(problem, answers, fun, rise, i, steps[:, i], 2 * side - 1, options)
        for row in sampled:
            assert self._review is not None
            ends[row] = self._review.intervals(
                row, level, quantile[row % len(quantile)] / ndtri((1 + level) / 2)
            )
        return {
            name: (self._as_map(ends[:, i, 0]), self._as_map(ends[:, i, 1]))
            for i, name in enumerate(self.names)
        }

    def derived(self, function: Callable[[dict[str, Any]], ArrayLike]) -> Estimate:
        """The value and standard error of `function(params)`, to first order. In a batch it gets the maps.

        >>> x = np.arange(5.0)
        >>> line = thalweg.fit(lambda x, a, b: a * x + b, x, [1.1, 2.9, 5.2, 6.8, 9.0])
        >>> np.round(line.derived(lambda p: -p["b"] / p["a"]), 2)
        array([-0.54,  0.08])
        """
        checked_function("function", function)
        point = np.stack(list(self.params.values()), axis=-1).astype(float)

        def of_array(p: np.ndarray) -> np.ndarray:
            return np.asarray(function(dict(zip(self.names, np.moveaxis(p, -1, 0), strict=True))))

        lower, upper = (
            np.broadcast_to(ends, self._answers.shape).reshape(point.shape)
            for ends in (self._statistics.lower, self._statistics.upper)
        )
        value, stderr = propagate(of_array, point, self.covariance, (lower, upper), self._roots)
        return Estimate(value, stderr) if value.ndim else Estimate(value.item(), stderr.item())

    def predict(self, x: object) -> Estimate:
        """The curve at `x` and its standard error, which leaves out the noise of a new measurement.

        A batch's axes come first. For a complex model the error is that of both parts in quadrature.
        """
        form = self._formulation("predict")
        if (model := form.model) is None:
            raise ValueError("predict needs a model of x, as thalweg.fit has. Use derived instead.")
        x, size = read_x(x), len(self.names)
        points = np.stack(list(self.params.values()), axis=-1).astype(float).reshape(-1, size)
        covariances = self.covariance.reshape(-1, size, size)
        if not len(good := np.flatnonzero(np.isfinite(points).all(axis=1))):
            raise ValueError("predict needs parameters, and this fit found none.")
        first = np.asarray(model(x, *points[good[0]]))
        shape = first.shape or (x.shape if isinstance(x, np.ndarray) else ())

        def curves(rows: np.ndarray) -> np.ndarray:
            """With the problems along the last axis."""
            table = np.empty((len(rows), *shape), np.result_type(first, float))
            for row, p in enumerate(rows):
                table[row] = model(x, *p)
            return np.moveaxis(table, 0, -1)

        values = np.full((len(points), *shape), np.nan, np.result_type(first, float))
        errors = np.full(values.shape, np.nan)
        least_steps = form.observations.steps if form.observations else None  # Shorter ones see only noise.
        for rows in np.array_split(good, min(len(good), 1 + values.size * size // CHUNK)):
            box = tuple(ends[rows % len(ends)] for ends in (form.problem.lower, form.problem.upper))
            pair = propagate(
                curves, points[rows], covariances[rows], box, partial(self._roots, rows), least_steps
            )
            values[rows], errors[rows] = (np.moveaxis(table, -1, 0) for table in pair)
        return Estimate(*(table.reshape(form.shape + shape)[()] for table in (values, errors)))

    def plot(self, path: StrPath | None = None) -> "Figure":
        """Draw the data, the curve with its 95% band, and the residuals; or for a batch, maps and error maps.

        Returns the Matplotlib figure, and saves it if given a path.
        """
        from thalweg.fitting.output.plots import plot_fit

        return plot_fit(self, path)

    def save(self, path: StrPath) -> None:
        """Write the fit as versioned JSON, for `Fit.load`. The model and a batch's residuals aren't kept."""
        from thalweg.fitting.output.fit_file import save_fit

        save_fit(self, path)

    @classmethod
    def load(cls, path: StrPath) -> "Fit":
        """Read a saved fit. Raises ValueError, with the reason, for any other file."""
        from thalweg.fitting.output.fit_file import load_fields

        return cls(load_fields(path, Statistics, Alternative))

    def __repr__(self) -> str:
        from thalweg.fitting.output.report import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from thalweg.fitting.output.report import as_html

        return as_html(self)

    @property
    def _answers(self) -> np.ndarray:
        return answers_of(self)

    @property
    def _has_errors(self) -> bool | np.ndarray:
        return self._statistics.is_measured or self.success

    @property
    def _dofs(self) -> np.ndarray:
        return np.asarray(self.dof).ravel()

    @property
    def _scale(self) -> np.ndarray:
        """[problems]: from the inverse Gram matrix to the covariance."""
        if self._statistics.is_absolute:
            return np.ones(len(self._answers))
        dof = self._dofs
        return np.where(dof > 0, np.ravel(self.fun) / np.maximum(dof, 1), np.inf)

    @property
    def _unit_rise(self) -> np.ndarray:
        """[problems]: how far the cost rises at one standard error."""
        form = self._form
        if form is None or form.loss is None:
            return self._scale / (2 if self._statistics.kind == "likelihood" else 1)
        answers, dof = self._answers, self._dofs
        rise, points = np.full(len(answers), np.inf), dof + self._statistics.varied
        for row in np.flatnonzero(np.ravel(self._has_errors) & ((dof > 0) | form.is_absolute)).tolist():
            rise[row] = robust_unit(form, row, answers[row], points[row], dof[row])
        return rise

    @cached_property
    def _errors(self) -> np.ndarray:
        statistics = self._statistics
        if self._plain_scale is not None:
            return np.sqrt(statistics.inverse_gram[0].diagonal() * self._plain_scale)
        self.undetermined  # noqa: B018
        with np.errstate(all="ignore"):
            errors = statistics.inverse_gram.diagonal(axis1=1, axis2=2) * self._scale[:, None]
            np.sqrt(errors, out=errors)
        errors[np.isinf(self._scale)] = np.inf
        np.copyto(errors, 0, where=statistics.lower == statistics.upper)
        errors[~np.ravel(self._has_errors)] = np.nan
        if not statistics.shape:
            errors[statistics.undetermined] = np.inf
        else:
            errors[statistics.undetermined & np.reshape(self.success, (-1, 1))] = np.inf
        return errors.reshape(self.x.shape)

    def _quantile(self, level: float) -> np.ndarray:
        """[problems or 1]: the standard errors to each side. Student's, if the noise was estimated."""
        from scipy.special import ndtri, stdtrit

        tail = (1 + level) / 2
        return np.ravel(
            ndtri(tail) if self._statistics.is_absolute else stdtrit(np.maximum(self._dofs, 1), tail)
        )

    def _roots(self, rows: np.ndarray | None = None) -> np.ndarray | None:
        """[problems, n, n]: square roots of plain covariances, measured anew. NaN where that fails."""
        form, answers = self._form, self._answers
        if (
            form is None
            or form.kind != "squares"
            or form.problem.constraints
            or form.observations
            or self._review
        ):
            return None
        if not form.still_gives(answers, np.ravel(self.fun)):
            return None
        errors, scale, roots = self._errors.reshape(answers.shape), self._scale, []
        for row in range(len(answers)) if rows is None else rows.tolist():
            root = np.full((len(self.names),) * 2, np.nan)
            if np.isfinite(errors[row]).all():
                root, undetermined = root_of_inverse(form.problem, row, answers[row], errors[row])
                root *= np.nan if undetermined.any() else scale[row] ** 0.5
            roots.append(root)
        return np.array(roots)

    def _by_name(self, values: np.ndarray) -> dict[str, Value]:
        entries = values.tolist() if values.ndim == 1 else np.moveaxis(values, -1, 0)
        return dict(zip(self.names, entries, strict=True))

    def _as_map(self, values: Any) -> Any:
        """A number for a single problem, from one for all problems or one for each."""
        if shape := self._statistics.shape:
            return np.broadcast_to(values, len(self._answers)).reshape(shape).copy()
        return values if type(values) is int else np.asarray(values).item()

    def _criterion(self, price: Value) -> Value | None:
        statistics, fun = self._statistics, np.ravel(self.fun)
        if statistics.kind == "robust":
            return None
        if statistics.is_absolute:
            deviance = fun * (2 if statistics.kind == "likelihood" else 1)
        else:
            with np.errstate(all="ignore"):
                deviance = statistics.points * np.log(fun / statistics.points)
        return self._as_map(deviance + price * statistics.varied)

    def _formulation(self, member: str) -> Formulation:
        """The model and its data, once they are seen to be what they were."""
        if self._form is None:
            raise ValueError(f"{member} needs the model and the data, which a saved or pickled fit lacks.")
        if not self._form.still_gives(self._answers, np.ravel(self.fun)):
            raise ValueError(
                f"{member} needs the model and the data as they were, but one has changed since."
            )
        return self._form

    def _keep_residuals(self) -> None:
        """Compute those of a single problem while the model is at hand."""
        form = self._form
        if form is None or form.shape or "residuals" in vars(self):
            return
        if form.still_gives(self._answers, np.ravel(self.fun)):
            self.residuals  # noqa: B018
