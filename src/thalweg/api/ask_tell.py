"""A search that is handed its costs, for those that come from a lab or a job queue."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from thalweg.api.search import prepare
from thalweg.driver.checkpoints.checkpoint import damaged, identity_of
from thalweg.driver.checkpoints.file import read_checkpoint, write_checkpoint
from thalweg.driver.told_run import ToldPopulation, ToldRun, ToldStudy
from thalweg.evaluators.simulator import simulator_of
from thalweg.methods.budgets import plan_models
from thalweg.problem.arguments import Bounds, Constraint, Integrality, OutputBounds, Points, Seed
from thalweg.problem.choice import Choice, as_stored, is_plain
from thalweg.problem.hints import with_hints
from thalweg.problem.options import RunOptions, whole_number
from thalweg.results.result import Result
from thalweg.storage import StrPath

AskedPoints = np.ndarray | list[dict[str, Any]]

LOST_DIGITS = 1e-12  # Relative. Spreadsheets keep 15 digits, and pandas.read_csv sometimes only 13.


class Search:
    """`thalweg.search` turned inside out: it asks for points, and you tell it their costs.

    The arguments mean what they do there, and one seed asks for the same points. A search whose first
    `ask` says how many points it wants is made by models, whatever its limit, where its other options allow.

    >>> import thalweg
    >>> search = thalweg.Search([(-5, 5)], seed=1)
    >>> while not search.done:
    ...     search.tell([(x[0] - 1) ** 2 for x in search.ask()])
    >>> search.result.x.round(4)
    array([1.])
    """

    @with_hints
    def __init__(
        self,
        bounds: Bounds,
        *,
        x0: Points | None = None,
        constraints: Constraint | Sequence[Constraint] = (),
        output_bounds: OutputBounds | None = None,
        integrality: Integrality | None = None,
        strategy: str = "auto",
        population: int | None = None,
        polish: bool = True,
        agree: int | None = 2,
        seed: Seed = None,
        target: float | None = None,
        max_evaluations: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._solver, self._cost = prepare(
            None,
            bounds,
            x0=x0,
            constraints=constraints,
            output_bounds=output_bounds,
            integrality=integrality,
            strategy=strategy,
            population=population,
            polish=polish,
            agree=agree,
            seed=seed,
            target=target,
            max_evaluations=max_evaluations,
            dtype=dtype,
        )
        if implicit := self._solver.region(self._cost).with_implicit_equalities():
            self._solver.constraints = implicit
        self._strategy, self._options = strategy, RunOptions(max_evaluations=max_evaluations)
        self._run = self._study(is_dear=False) or ToldPopulation(self._solver, self._cost, self._options)
        self._is_new = True

    def _study(self, is_dear: bool) -> ToldRun | None:
        solver, limit = self._solver, self._options.max_evaluations or self._solver.default_max_evaluations
        assert limit is not None
        models = plan_models(solver, self._cost, self._options, self._strategy, is_dear)
        return ToldStudy(solver, self._cost, limit) if models else None

    @property
    def done(self) -> bool:
        """Whether the search has ended, with every point told. `result.success` says how."""
        return not (self._run.pending or self._run.has_more)

    @property
    def result(self) -> Result:
        """The best so far."""
        return self._run.result()

    @property
    def pending(self) -> AskedPoints:
        """The points that have been asked for and not yet told, in order."""
        return self._for_user(self._run.pending.values())

    def _for_user(self, points: Iterable[np.ndarray]) -> AskedPoints:
        if self._cost.names is None:
            return np.array(list(points), self._cost.example.dtype).reshape(-1, self._cost.example.size)
        return [self._cost.argument(point) for point in points]

    def ask(self, n: int | None = None) -> AskedPoints:
        """Points [count, variables], or a list of dicts for named variables.

        With `n`, that many new ones: fewer, or none, once the limit or a population's generation has no more.
        Without, those that are pending; or if none is, as many as suits the method.
        """
        count = None if n is None else whole_number("n", n)
        if self._is_new and count is not None:
            self._run = self._study(is_dear=True) or self._run
        self._is_new = False
        if self.done:
            raise RuntimeError("The search is done, and has no more points to ask for. See its result.")
        return self.pending if count is None and self._run.pending else self._for_user(self._run.ask(count))

    def tell(self, costs: object, points: Points | None = None) -> None:
        """Give the cost of each of these points, or else of each pending one in order.

        For a failure, give NaN or its exception. With `output_bounds`, each cost is `(value, outputs)`.
        If anything is wrong, nothing is told.
        """
        pending, simulator = self._run.pending, simulator_of(self._cost.fun)
        if points is None and not pending:
            raise RuntimeError("tell answers ask, and no points have been asked for since the last tell.")
        numbers = list(pending) if points is None else self._numbers_of(points, pending)
        given = list(costs) if isinstance(costs, Iterable) and np.iterable(costs) else [costs]
        if len(simulator.limits) and len(numbers) == 1 and len(given) == 2 and isinstance(given[0], Real):
            given = [given]
        outcomes = [
            simulator.failure(one) if isinstance(one, Exception) else simulator.read(one) for one in given
        ]
        if len(outcomes) != len(numbers):
            raise ValueError(
                f"tell needs a cost for each of the {len(numbers)} points, but got {len(outcomes)}."
            )
        for number, outcome in zip(numbers, outcomes, strict=True):
            self._run.tell(number, outcome)

    def _numbers_of(self, points: Points, pending: dict[int, np.ndarray]) -> list[int]:
        if isinstance(points, Sized) and not len(points):
            return []
        waiting, numbers = defaultdict(list), []
        for number, point in pending.items():
            waiting[tuple(point.tolist())].append(number)
        for point in self._solver.variables.table(points, option="points").astype(self._cost.example.dtype):
            if not (matches := waiting[tuple(point.tolist())] or _nearest(waiting, point)):
                raise ValueError(
                    f"The point {self._cost.argument(point)} was never asked for, or has been told already."
                    " Give points as ask or pending does, to at least 13 digits. Nothing was told."
                )
            numbers.append(matches.pop(0))
        return numbers

    def save(self, path: StrPath) -> None:
        """Write the search to a file, atomically. This may come between `ask` and `tell`."""
        solver, variables, (header, arrays) = self._solver, self._solver.variables, self._run.pack()
        header |= {"identity": identity_of(solver, self._cost, None), "seconds": 0, "is_new": self._is_new}
        header["arguments"] = {
            "bounds": np.stack([variables.lower, variables.upper], axis=1).tolist(),
            "log": variables.log.tolist(),
            "names": variables.names,
            "choices": {
                str(index): [*map(as_stored, values)] if all(map(is_plain, values)) else None
                for index, values in variables.choices.items()
            },
            "output_bounds": simulator_of(self._cost.fun).limits.astype(str).tolist(),
            "integrality": variables.integer.tolist(),
            "x0": None if solver.starts is None else solver.starts.tolist(),
            "strategy": self._strategy,
            "population": solver.members,
            "polish": solver.polish,
            "agree": solver.agree,
            "target": None if solver.target is None else repr(solver.target),
            "max_evaluations": self._options.max_evaluations,
            "dtype": variables.dtype.name,
        }
        write_checkpoint(Path(path), header, arrays)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        constraints: Constraint | Sequence[Constraint] = (),
        max_evaluations: int | None = None,
        bounds: Bounds | None = None,
    ) -> "Search":
        """Go on with a saved search. No code is saved, so give its `constraints` again.

        Give `bounds` too if a `Choice` holds more than strings, numbers, bools and None.
        `max_evaluations` replaces the saved limit. Raises ValueError, with the reason, for a damaged file.
        """
        header, arrays = read_checkpoint(Path(path))
        if "arguments" not in header:
            raise ValueError(f"{path} is a checkpoint of thalweg.search: pass it there as `checkpoint`.")
        with damaged(path):
            arguments, identity = _arguments(header), dict(header["identity"])
        arguments["bounds"] = arguments["bounds"] if bounds is None else bounds
        if arguments["bounds"] is None:
            raise ValueError(
                f"{path} has a Choice of objects that a file can't hold: give bounds to Search.load."
            )
        if max_evaluations is not None:
            arguments["max_evaluations"] = max_evaluations
        search = cls(**arguments, constraints=constraints)
        now = identity_of(search._solver, search._cost, None)
        if other := [name for name, value in identity.items() if now.get(name, value) != value]:
            what = "constraints" if other[0].startswith("constraint") else "bounds"
            raise ValueError(f"{path} was saved with other {what}: give the same ones to Search.load.")
        if header.get("is_new"):
            return search
        # It goes on by the method that it began with, whatever its limit now is.
        search._is_new, search._run = False, ToldPopulation(search._solver, search._cost, search._options)
        if "study" in header:
            search._run = search._study(is_dear=True) or search._run
        with damaged(path):
            search._run.unpack(header, arrays)
        return search


def _nearest(waiting: dict[tuple[float, ...], list[int]], point: np.ndarray) -> list[int]:
    """The numbers of the waiting point that this one would be, but for digits that a table has lost."""
    near = [key for key, numbers in waiting.items() if numbers and np.allclose(point, key, LOST_DIGITS, 0)]
    return waiting[min(near, key=lambda key: math.dist(key, point))] if near else []


def _arguments(header: dict[str, Any]) -> dict[str, Any]:
    saved = header["arguments"]
    bounds: list[object] = [
        (*ends, "log") if log else ends for ends, log in zip(saved["bounds"], saved["log"], strict=True)
    ]
    choices = saved.get("choices", {})
    for index, values in choices.items():
        bounds[int(index)] = values and Choice(*values)
    named = dict(zip(saved["names"], bounds, strict=True)) if saved["names"] else bounds
    plain = ("integrality", "x0", "strategy", "population", "polish", "agree", "max_evaluations", "dtype")
    return {
        "bounds": None if None in choices.values() else named,
        "output_bounds": saved.get("output_bounds"),
        "target": None if saved["target"] is None else float(saved["target"]),
        "seed": header["seed"],
        **{name: saved[name] for name in plain},
    }
