"""What the driver needs to know of a method: the Python half of a stepper."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from thalweg.engine.stepper import Records, Settings
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.region import FeasibleRegion
from thalweg.problem.bounds import Box
from thalweg.problem.constraints import Constraints
from thalweg.problem.variables import Variables


class Solver(ABC):
    """All that anything outside a method may use of it.

    An instance holds checked options and no user code, as it may be pickled and sent to a worker.
    """

    name: str  # Of the C stepper.
    seed: int | None = None
    seed_given = False  # A seed that was drawn gives way to a checkpoint's.
    target: float | None = None
    max_iterations: int | None = None
    default_max_evaluations: int | None = None  # Applies when the user gave no limit at all.
    width: int = 1  # How many points a usual request has, for the planner.
    has_own_tables = False  # Whether `start` gives each problem its own values, through `Records.table`.
    wants_gram: bool = False  # Whether to set the next two, before `expect` and `settings` are called.
    gram: Literal["exact", "differences"] | None = None  # How ASK_GRAM is answered, if it may be asked.
    structure: Any = None  # `Program.least_squares`, if the cost is compiled.
    wants_jacobian = False  # Likewise for the next.
    has_jacobian = False  # Whether ASK_JACOBIAN may be asked.
    box: Box | None = None  # It holds every problem's.
    own_box: Box | None = None  # Each [problems, size], where problems have their own bounds.
    constraints: Constraints | None = None
    consult = False  # Whether `assist` calls the user's code after each iteration.
    answers_with_iterate = False  # Even where a trial was lower, as other libraries do.

    @property
    def is_endless(self) -> bool:
        """Whether only a limit or the target ends a run."""
        return False

    @property
    def can_restart(self) -> bool:
        """Whether a run may begin afresh from its best point, when a callback has changed the cost."""
        return True

    def bounds(self) -> Variables | Box | None:
        """Where the cost may be called: Variables if all of that is searched, and a Box for a descent."""
        return self.box

    def region(self, cost: Cost) -> FeasibleRegion:
        if self.own_box is not None and cost.bounds is None:
            cost = replace(cost, bounds=self.own_box)
        return FeasibleRegion(cost, self.bounds(), self.constraints)

    def forecast(self, size: int, gradient: bool) -> tuple[str, float]:
        """Which of the planner's METHODS this is like, and the evaluations of a run that ends by itself.

        Empirical, and good to a factor of about 5.
        """
        return "descent", (20 + 8 * min(size, 100)) * (1 if gradient else size + 1)

    def identity(self) -> dict[str, Any]:
        """For a checkpoint: all that shapes the run but the seed and the limits, as JSON can hold it."""
        raise ValueError(f"A run of {self.name} can't be saved in a checkpoint.")

    def expect(self, gradient: bool) -> None:
        """Called first, for a solver whose width and default limit depend on having exact gradients."""
        return

    @abstractmethod
    def settings(self, gradient: bool, batch: bool) -> Settings:
        """The stepper's settings, but for its rules. `gradient` says whether it may ask for exact ones.

        In a batch, records should be small. No array's shape may depend on a limit.
        """

    def layout_key(self) -> Hashable:
        """Equal only for solvers with equal, small settings, which then share a Stepper. None shares none."""
        return None

    @abstractmethod
    def start(self, records: Records) -> None:
        """Write starting points, if any, into zeroed records."""

    def own_bounds(self, records: Records) -> Box | None:
        """The bounds [count, size] of these started records, where problems have their own."""
        if self.own_box is None:
            return None
        return self.own_box[0][records.ledger["problem"]], self.own_box[1][records.ledger["problem"]]

    def population(self, records: Records) -> np.ndarray:
        """Points [count, members, size] that are worth going on from, besides each problem's best."""
        return records.array("rules.best")[:, None][:, :0]

    def adopt(self, records: Records, index: int, points: np.ndarray) -> None:
        """Make a record that was just started go on from these points [count, size], best first."""
        return

    def forget(self, records: Records) -> None:
        """Drop any costs that are kept in place of calls, as the cost may have changed."""
        return

    def result_fields(self, records: Records) -> dict[str, Any]:
        """The fields of a Result, each with a leading axis over these records. Methods override `report`."""
        ledger = records.ledger
        fields = {
            "x": records.array("rules.best").copy(),
            "fun": ledger["best_cost"].astype(records.stepper.dtype),
            "status": ledger["status"].copy(),
            "nfev": ledger["evaluations"].copy(),
            "nit": ledger["iterations"].copy(),
        }
        if np.count_nonzero(fields["nfev"]) < records.count:
            fields["x"][fields["nfev"] == 0] = fields["fun"][fields["nfev"] == 0] = math.nan
        self.report(records, fields)
        return fields

    @abstractmethod
    def report(self, records: Records, fields: dict[str, Any]) -> None:
        """Add to the fields of a Result, or correct them, at any moment, even before the first answer.

        Each has a leading axis over the records and is not a view of them. The driver has filled in "x"
        (flat) and "fun" with the best point seen, and "status", "nfev" and "nit". "jac" is flat too.
        """

    @abstractmethod
    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        """Likewise for a single problem, after the axis is gone: the place for "message" and "hess_inv".

        A record of under 512 KiB may be used again, so no view of one may be kept.
        """

    def assist(self, records: Records, index: int) -> None:
        """Answer a record's ASK_DRIVER request."""
        raise NotImplementedError
