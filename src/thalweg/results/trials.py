"""The table of a search's calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from thalweg.problem.choice import Discrete, named_point

_COLUMNS = ("cost", "outputs", "feasible", "error")


def with_plain_floats(point: dict[str, Any]) -> dict[str, Any]:
    """They print without NumPy's wrapping."""
    return {name: float(value) if type(value) is np.float64 else value for name, value in point.items()}


@dataclass(eq=False, repr=False)
class Trials(Sequence[dict[str, Any]]):
    """A dict for each call that finished, in the order asked, as `pandas.DataFrame` takes them.

    It has each variable under its name, or as "x[0]" and so on; "cost"; and "error", the text of a caught
    exception or None. With `output_bounds` there are "outputs", a tuple, and "feasible" too. A variable with
    one of those names becomes, say, "x[cost]".
    """

    points: np.ndarray  # [count, variables]
    costs: np.ndarray
    names: tuple[str, ...] | None
    discrete: Discrete
    errors: Mapping[int, str] = field(default_factory=dict)
    outputs: np.ndarray | None = None  # [count, outputs]
    feasible: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.costs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._row, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        chosen = range(len(self))[index]
        return self._row(chosen) if isinstance(chosen, int) else list(map(self._row, chosen))

    def __repr__(self) -> str:
        return f"<{len(self):,} trials>"

    def _row(self, index: int) -> dict[str, Any]:
        names = self.names or [f"x[{k}]" for k in range(self.points.shape[1])]
        names = [f"x[{name}]" if name in _COLUMNS else name for name in names]
        row = with_plain_floats(named_point(names, self.points[index], self.discrete))
        row["cost"] = float(self.costs[index])
        if self.outputs is not None and self.feasible is not None:
            row |= {"outputs": tuple(self.outputs[index].tolist()), "feasible": bool(self.feasible[index])}
        return row | {"error": self.errors.get(index)}
