"""A fit as its solver sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from thalweg.fitting.inputs.losses import RobustLoss
from thalweg.results.result import Result

VectorFunction = Callable[..., np.ndarray]


@dataclass(eq=False)
class Observations:
    """What a fit by models has seen, so that its statistics need no further call."""

    deviations: dict[bytes, np.ndarray]  # At the answer and at each of the other minima, by the point.
    minima: tuple[tuple[np.ndarray, float], ...]
    inverse_gram: np.ndarray
    undetermined: np.ndarray
    # If it reached a minimum: the flat deviations there, or the means of counts; their slopes [n, points];
    # and the steps that those were measured over.
    values: np.ndarray | None = None
    slopes: np.ndarray | None = None
    steps: np.ndarray | None = None


@dataclass(eq=False)
class FitProblem:
    """Every function is called as `f(p, *args, *row of the batch)`, with all n parameters in the flat `p`."""

    names: tuple[str, ...]
    # Each is [problems or 1, n], and must not be written to.
    starts: np.ndarray  # NaN where there is no guess, and otherwise within the bounds.
    lower: np.ndarray  # Infinite where open. Equal ends fix a parameter, and may fix them all.
    upper: np.ndarray
    log: tuple[int, ...]  # The parameters whose bounds ask for a log scale.
    cost: Callable[..., float]  # Exactly the sum of the squared residuals, or a negative log-likelihood.
    residuals: VectorFunction | None  # Flat and real, with weights, gaps and the loss folded in.
    args: tuple[object, ...] = ()
    batch: tuple[np.ndarray, ...] = ()  # Empty for a single problem.
    jac: VectorFunction | None = None  # The [m, n] Jacobian of `residuals`.
    constraints: tuple[object, ...] = ()  # As `search` takes them, of the flat `p`.
    x_columns: tuple[np.ndarray, ...] = ()
    y: np.ndarray | None = None
    reader: object = None  # With no x and y, the user's function, which has the data within it.
    pilot: VectorFunction | None = None  # Residuals with nearly the same minimum, which is easier to find.
    # For a fit by models: the residuals before `loss`, in the user's shape. None stands for `residuals`.
    observed: VectorFunction | None = None
    loss: RobustLoss | None = None
    has_means: bool = False  # Whether `observed` stacks them with the means of the counts.
    catch: tuple[type[Exception], ...] = ()
    uncompilable: str | None = None  # As in `Cost`.

    @property
    def problems(self) -> int | None:
        return len(self.batch[0]) if self.batch else None

    def arguments(self, problem: int) -> tuple[object, ...]:
        """What follows `p` in a call for this problem."""
        return (*self.args, *[column[problem] for column in self.batch])

    def box(self, problem: int) -> tuple[np.ndarray, np.ndarray]:
        return self.lower[problem % len(self.lower)], self.upper[problem % len(self.upper)]

    def filled_starts(self) -> np.ndarray:
        return filled(self.starts, self.lower, self.upper)

    def holding(self, mask: np.ndarray) -> "FitProblem":
        """With every parameter fixed in these problems, which then take no search."""
        if not mask.any():
            return self
        held, point = mask[:, None], self.filled_starts()
        starts, lower, upper = (np.where(held, point, ends) for ends in (self.starts, self.lower, self.upper))
        return replace(self, starts=starts, lower=lower, upper=upper)

    def restarted(self, rows: np.ndarray, starts: np.ndarray, fixed: int) -> "FitProblem":
        """Some of the problems, from new starts [rows, n], with one parameter held at its start."""
        lower, upper = (ends[rows % len(ends)] for ends in (self.lower, self.upper))
        lower[:, fixed] = upper[:, fixed] = starts[:, fixed]
        batch = tuple(column if len(rows) == len(column) else column[rows] for column in self.batch)
        return replace(self, starts=starts, lower=lower, upper=upper, batch=batch)


def answers_of(result: Result) -> np.ndarray:
    """Its x, as [problems or 1, n] in float64."""
    x = np.asarray(result.x, float)
    return x.reshape(-1, x.shape[-1])


def filled(starts: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The starts, with a plain point within the bounds where there is no guess. It is SciPy's choice."""
    missing = np.isnan(starts)
    if 1 not in missing.tobytes():
        return starts
    with np.errstate(all="ignore"):
        plain = np.where(np.isinf(lower), np.where(np.isinf(upper), 1, upper - 1), lower + 1)
        plain = np.where(np.isfinite(lower) & np.isfinite(upper), lower / 2 + upper / 2, plain)
    return np.where(missing, plain, starts)


def flat(values: np.ndarray) -> np.ndarray:
    """Real numbers along one axis."""
    values = np.ravel(values)
    return np.concatenate([values.real, values.imag]) if np.iscomplexobj(values) else values


def sum_of_squares(residuals: VectorFunction) -> Callable[..., float]:
    def cost(p: np.ndarray, *data: object) -> float:
        return np.sum(residuals(p, *data) ** 2)

    return cost
