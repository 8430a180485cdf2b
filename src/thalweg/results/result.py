"""The outcome of a solve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.evaluators.region import FeasibleRegion
from thalweg.planning.plan import Plan
from thalweg.results.inverse_hessian import InverseHessian
from thalweg.results.result_file import VERSION, _read, result_document
from thalweg.results.trials import Trials, with_plain_floats
from thalweg.status import SENTENCES, Status
from thalweg.storage import StrPath, damaged, load_document, save_document
from thalweg.text import printable, printable_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def named(mask: np.ndarray, names: Sequence[str] | None) -> tuple[str | int, ...]:
    """The names, or else the flat indices, of the variables in a mask."""
    indices = mask.ravel().nonzero()[0].tolist()
    return tuple(map(names.__getitem__, indices) if names else indices)


def name_undetermined(values: dict[str, Any], names: Sequence[str] | None) -> None:
    """Turn a single problem's mask into names, and put them in its message."""
    if loose := named(values["undetermined"], names):
        message = values.get("message", SENTENCES[values["status"]])
        values["message"] = f"{message} The cost does not determine {listed(loose)}."
    values["undetermined"] = loose


def listed(variables: Sequence[str | int]) -> str:
    labels = [printable(name) if isinstance(name, str) else f"x[{name}]" for name in variables[:12]]
    return ", ".join(labels) + ", ..." * (len(variables) > 12)


def _shown(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float | np.floating) else printable(repr(value))


@dataclass(eq=False)
class History:
    """The best cost against the evaluations made. A long run is thinned to a few hundred entries."""

    evaluations: np.ndarray
    cost: np.ndarray  # The best so far.
    restart: np.ndarray  # Counted from 0.
    restart_cost: np.ndarray  # The best within that restart.

    def __len__(self) -> int:
        return len(self.evaluations)


@dataclass(eq=False, repr=False)
class Result:
    """What `search` and `minimize` return, with SciPy's field names.

    `fun` is always the cost of `x`. In a batch, every field down to `multipliers` has a leading axis over
    the problems, and `status` is an array of integers that compare equal to members of `Status`. A field that
    doesn't apply is None. `result["x"]` is `result.x`.

    Attributes:
        x: The best feasible point seen, or NaN if no cost was finite. A dict if the variables have names.
        fun: The cost there. For a noisy cost, a mean of repeats.
        success: Whether there is evidence of convergence, or the target was reached.
        status: How the solve ended.
        message: The same in words.
        nfev: Points at which the cost was evaluated, those of finite differences too.
        nit: Generations of a search, or iterations of `minimize`.
        jac: From `minimize`, the gradient at `x`, where it is known.
        restarts: How many restarts began after the first.
        agreed: How many reached the best cost.
        on_bound: For each variable that isn't fixed, whether it ended on a bound.
        undetermined: Variables that can move with no effect on the cost: their names or flat indices, or in a
            batch a mask.
        violation: How far `x` is from meeting the constraints: the sum of its misses, with 1 for each false
            predicate.
        multipliers: From `minimize`, for each row of the constraints in the order given, how `fun` changes
            with the limit that holds it. By finite differences, an equality's has about six digits, and is
            NaN where rounding leaves no room for steps, as in float32.
        hess_inv: From `minimize`, the inverse Hessian as an operator: `hess_inv @ v`. If `hess_inv.measured`,
            `todense()` gives the matrix, whose diagonal is 0 for a variable that is fixed or on a bound, and
            infinite for an undetermined one. Otherwise it is an estimate, which is unfit for error bars.
        seed: Pass it again to repeat the run.
        compiled: Whether the cost ran as compiled code.
        plan: Where it ran and why. Print it, or read `compiled`, `device`, `threads`, `workers`, `chunk`,
            `gradient`, `reason`, and the predicted `seconds` and `memory_bytes`.
        history: Arrays `evaluations`, `cost` (the best so far), `restart` and `restart_cost`, thinned to at
            most 512 entries. A batch has none.
        trials: For a search whose cost ran as Python, a dict for each call with its variables, `cost` and
            `error`, and any `outputs` and `feasible`. An evolutionary search keeps none past 8 million
            coordinates.

    >>> import thalweg
    >>> result = thalweg.search(lambda x: (x[0] - 1) ** 2, [(-5, 5)], seed=1)
    >>> result.success, result.x.round(6)
    (True, array([1.]))
    """

    x: np.ndarray | dict[str, Any]
    fun: float | np.ndarray
    success: bool | np.ndarray
    status: Status | np.ndarray
    message: str | np.ndarray
    nfev: int | np.ndarray
    nit: int | np.ndarray
    jac: np.ndarray | dict[str, Any] | None = None
    restarts: int | np.ndarray | None = None
    agreed: int | np.ndarray | None = None
    on_bound: np.ndarray | None = None
    undetermined: tuple[str | int, ...] | np.ndarray | None = None
    violation: float | np.ndarray | None = None
    multipliers: np.ndarray | None = None
    hess_inv: InverseHessian | None = None
    seed: int | None = None
    compiled: bool = False
    plan: Plan = field(default_factory=Plan)
    history: History | None = None
    trials: Trials | None = None
    _region: FeasibleRegion | None = (
        None  # For plots of the cost itself. It holds user code, so it isn't saved.
    )

    def __post_init__(self) -> None:
        if type(self.x) is dict:
            self.x = with_plain_floats(self.x)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_region": None}

    def __getitem__(self, name: str) -> Any:
        if not (isinstance(name, str) and name[:1].isalpha() and hasattr(self, name)):
            raise KeyError(f"A result has no field {name!r}. It has {', '.join(self.keys())}.")
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def keys(self) -> list[str]:
        """The names of the fields that apply."""
        return [one.name for one in fields(self) if one.name[0] != "_" and self[one.name] is not None]

    def items(self) -> list[tuple[str, Any]]:
        return [(name, self[name]) for name in self.keys()]

    def get(self, name: str, default: object = None) -> Any:
        return default if (value := getattr(self, name, None)) is None else value

    def __repr__(self) -> str:
        lines = self._batch_lines() if self.plan.problems is not None else self._single_lines()
        lines["plan"] = self.plan._summary()
        if self.seed is not None:
            lines["seed"] = str(self.seed)
        rows = (f"{name:>9}: " + text.replace("\n", "\n" + " " * 11) for name, text in lines.items())
        return printable_lines("\n".join(rows))

    def _single_lines(self) -> dict[str, str]:
        if isinstance(self.x, dict):
            x = "\n".join(f"{printable(name)} = {_shown(value)}" for name, value in self.x.items())
        elif isinstance(self.x, np.ndarray):
            x = np.array2string(self.x, formatter={"float": "{:.8g}".format}, separator=", ", threshold=24)
        else:
            x = str(self.x)
        lines = {
            "success": f"{self.success} ({Status(int(self.status)).name})",
            "message": str(self.message),
            "fun": f"{float(self.fun):.10g}",
            "x": x,
        }
        if self.on_bound is not None and np.any(self.on_bound):
            names = list(self.x) if isinstance(self.x, dict) else None
            lines["on_bound"] = listed(named(self.on_bound, names))
        if self.violation:
            lines["violation"] = f"{self.violation:.3g}"
        return {**lines, "nfev": f"{self.nfev:,}", "nit": f"{self.nit:,}"}

    def _batch_lines(self) -> dict[str, str]:
        statuses, counts = np.unique(self.status, return_counts=True)
        costs = np.asarray(self.fun)
        costs = np.sort(costs[~np.isnan(costs)])
        return {
            "success": f"{np.sum(self.success):,} of {np.size(self.success):,} problems",
            "status": ", ".join(f"{n:,} {Status(s).name}" for s, n in zip(statuses, counts, strict=True)),
            "fun": f"{costs[0]:.6g} to {costs[-1]:.6g}, median {costs[len(costs) // 2]:.6g}"
            if len(costs)
            else "nan",
            "nfev": f"{np.sum(self.nfev):,} in all",
        }

    def save(self, path: StrPath) -> None:
        """Write the result as versioned JSON, which `Result.load` reads back exactly."""
        save_document(path, "result", VERSION, result_document(vars(self)))

    @classmethod
    def load(cls, path: StrPath) -> "Result":
        """Read a saved result. Raises ValueError, with the reason, for any other file."""
        document = load_document(path, "result", VERSION)
        with damaged(path):
            return cls(**_read(document, History))

    def plot(self, path: StrPath | None = None) -> "Figure":
        """Draw the convergence and, for a search made in this process, the cost around the answer.

        Returns the Matplotlib figure, and saves it if given a path. The cost is called anew, only at
        feasible points, for about ten seconds at most. After a search by surrogate models, or from a file,
        the trials are drawn instead and nothing is called.
        """
        from thalweg.results.plots import plot_result

        return plot_result(self, self._region, path)


if TYPE_CHECKING:

    class PlainResult(Result):
        """For type checkers: the result of one problem, whose variables have no names."""

        x: np.ndarray
        fun: float
        success: bool
        status: Status
        message: str
        nfev: int
        jac: np.ndarray | None
