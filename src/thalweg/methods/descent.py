"""What the methods behind minimize share: their starts, their bounds and their words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.engine.stepper import Records
from thalweg.methods.method import Solver
from thalweg.problem.bounds import Box, hull
from thalweg.status import Status

MESSAGES = {
    Status.STALLED: (
        "No step lowers the cost, but nothing shows that this point is a smooth minimum. The cost may have a "
        "kink, a cliff or ripples here, or stop being finite; thalweg.search copes with those."
    ),
    Status.UNBOUNDED: (
        "The cost seems unbounded below: it kept falling as x ran off, or reached minus infinity."
    ),
    Status.FLAT: "The cost is the same all around the start, so nothing leads to a minimum.",
    Status.NO_FINITE_COST: "No finite cost was seen: the cost at the start is NaN or infinite.",
}


def digest(*arrays: np.ndarray) -> str:
    import hashlib  # Only checkpoints need it, and it is slow to load.

    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


@dataclass(eq=False, repr=False)
class Descent(Solver):
    starts: np.ndarray  # [problems or 1, size]
    shape: tuple[int, ...]  # Of a point, as the user sees it.
    box: Box | None = None  # Given as [problems, size], it becomes `own_box`.
    max_iterations: int | None = None
    has_jac: bool = False
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.size = self.starts.shape[1]
        self.gradients = 0  # How many a single problem took, once it has ended.
        if self.box is not None:
            self.box, self.own_box = hull(self.box)
            self.has_own_tables |= self.own_box is not None

    def expect(self, gradient: bool) -> None:
        self.width = 1 if gradient else self.size
        self.default_max_evaluations = 10_000 + self.size * (100 if gradient else 4000)

    def identity(self) -> dict[str, Any]:
        return {
            "method": self.name,
            "dtype": self.starts.dtype.name,
            "names": self.names and list(self.names),
            "shape": list(self.shape),
            "the digest of the start": digest(self.starts),
            "the digest of the bounds": self.box and digest(*(self.own_box or self.box)),
        }

    def place_starts(self, records: Records, x: np.ndarray) -> None:
        """Put these problems' starts in x[count, size], within their bounds."""
        first = records.first if len(self.starts) > 1 else 0
        x[:] = self.starts[first : first + records.count]
        if ends := self.own_bounds(records) or self.box:
            np.minimum(np.maximum(x, ends[0]), ends[1], out=x)

    def report_bounds(self, records: Records, fields: dict[str, Any]) -> None:
        if ends := self.own_bounds(records) or self.box:
            fields["on_bound"] = (fields["x"] == ends[0]) | (fields["x"] == ends[1])

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        self.gradients = records.ledger["gradients"].item()
        if math.isnan(fields["jac"][0]) and np.isnan(fields["jac"]).all():
            fields["jac"] = None
        if "on_bound" in fields:
            fields["on_bound"] = fields["on_bound"].reshape(self.shape)
