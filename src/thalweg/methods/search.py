"""The Python half of the search stepper: its settings, and what its records mean."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg.engine.declarations import c_enum
from thalweg.engine.lbfgs import lbfgs_settings
from thalweg.engine.lm import lm_settings
from thalweg.engine.newton import WHOLE_HESSIAN, newton_settings, repeats_settings
from thalweg.engine.stepper import RecordArray, Records, Settings, Table
from thalweg.methods.constraints import (
    box_tables,
    explain_violation,
    handler_settings,
    report_violation,
    sqp_settings,
)
from thalweg.methods.method import Solver
from thalweg.methods.strategies import Strategy
from thalweg.problem.constraints import Constraints
from thalweg.problem.options import draw_seed
from thalweg.problem.variables import Variables
from thalweg.results.result import name_undetermined
from thalweg.status import Status

EVALUATIONS_PER_VARIABLE = 20_000  # The default limit.
MAX_COORDINATES = 2**30  # In a population. A random draw is indexed by 32 bits.

# Tuned on BBOB instances 1 to 10 and the corpus. By whether this is a batch, whose records should be small:
GROWTH = {False: 16, True: 4}  # How many times its first size a population may grow to.
MAX_BASIS = {False: 100, True: 32}  # The most coordinates whose covariance is learnt.
POLISH_HISTORY = {False: 30, True: 10}
MAX_GROWN_COORDINATES = 2**18
MAX_GRID_POINTS = {False: 2**18, True: 2**9}  # Of a search of integers, whose costs are sure to be kept.
MAX_GRID_INTEGER = 2.0**61  # The engine hashes these, and counts those between two, in 64 bits.
LUCK = 30  # A draw may be this many times the spread of a few repeats below their mean.
MAX_LM_SIZE = 24  # Beyond this many variables, a Gram matrix costs more than it saves.
SPARE_ROWS = 3  # Crossover runs up to three coordinates past the end of a row.


class SingleRun(NamedTuple):
    """The rules of a run without restarts, which is polished only at its end."""

    generations: int
    # It has converged once std(costs) <= absolute + relative * |mean(costs)|. NaN for never.
    relative: float = math.nan
    absolute: float = 0.0


@dataclass(eq=False, repr=False)
class SearchSolver(Solver):
    variables: Variables
    strategy: Strategy = field(default_factory=Strategy)
    members: int | None = None  # None leaves the size to the strategy, and lets "auto" grow it.
    starts: np.ndarray | None = None  # They open the first sample: [count, size], or [problems, count, size].
    polish: bool = True
    agree: int | None = 2
    seed: int | None = None
    target: float | None = None
    single: SingleRun | None = None
    consult: bool = False  # Whether `assist` is called after each generation.
    constraints: Constraints | None = None

    name = "search"
    _without = 0  # The parts that the ablation benchmark has switched off: see Part in state.h.

    def __post_init__(self) -> None:
        self.seed_given = self.seed is not None
        self.wants_gram = self.polish and self.constraints is None and self.single is None
        self.wants_gram &= self.variables.size <= MAX_LM_SIZE and not self.variables.integers.all()
        if self.seed is None:
            self.seed = draw_seed()
        self.dimension = dimension = len(self.variables.free)
        given = 0 if self.starts is None else self.starts.shape[-2]
        self.own_box = self.variables.own
        self.has_own_tables = self.own_box is not None or (self.starts is not None and self.starts.ndim == 3)
        self.width = self.members or (given if given > 1 else self.strategy.usual_population(dimension))
        if self.width < (least := self.strategy.least_population):
            whose = "population" if self.members else "x0, as a population,"
            raise ValueError(
                f"{whose} must have at least {least} members for the strategy"
                f" {self.strategy.name!r}, not {self.width}."
            )
        if given > self.width:
            raise ValueError(f"x0 has {given} members, which is more than population={self.width}.")
        if self.width * dimension > MAX_COORDINATES:
            raise ValueError(
                f"A population of {self.width:,} members in {dimension:,} variables is too large:"
                f" their product can be at most {MAX_COORDINATES:,}. Pass a smaller population."
            )
        if self.single is None:
            self.default_max_evaluations = max(EVALUATIONS_PER_VARIABLE * dimension, 1000 * self.width)

    @property
    def is_endless(self) -> bool:
        return self.agree is None

    @property
    def can_restart(self) -> bool:
        return self.single is None  # Whose generations are counted.

    def bounds(self) -> Variables:
        return self.variables

    def forecast(self, size: int, gradient: bool) -> tuple[str, float]:
        if self.strategy.is_shade:
            return "shade", 200 * size**1.5
        return "classic", 60 * self.width * size

    def identity(self) -> dict[str, Any]:
        """All that shapes the run but the seed and the limits, as JSON can hold it."""
        variables = self.variables
        ends = np.stack(variables.own or [variables.lower, variables.upper], axis=-1)
        return {
            "dtype": variables.dtype.name,
            "names": variables.names and list(variables.names),
            "bounds": _listed(ends),
            "log": variables.log.tolist(),
            "integrality": variables.integer.tolist(),
            "strategy": {**asdict(self.strategy), "mutation": list(self.strategy.mutation)},
            "population": self.members,
            "x0": None if self.starts is None else _listed(self.starts),
            "polish": self.polish,
            "agree": self.agree,
            "constraints": self.constraints and self.constraints.identity(),
        }

    def settings(self, gradient: bool, batch: bool) -> Settings:
        n, is_shade = self.dimension, self.strategy.is_shade
        grows = is_shade and self.members is None and self.single is None
        capacity = self.width
        if grows:
            grown = min(GROWTH[batch] * self.strategy.usual_population(n), MAX_GROWN_COORDINATES // n)
            capacity = max(capacity, grown)
        basis = n if is_shade and 1 < n <= MAX_BASIS[batch] else 0
        polish = self._polish(gradient, batch)
        block = max(
            capacity, polish["lbfgs"]["block"], polish["newton"]["block"], *c_enum("SmallBlock").values()
        )
        starts = np.zeros((0, n)) if self.starts is None else self.variables.rows(self._starts_of(0))
        size, racers = self.variables.size, c_enum("RepeatsSize")["REPEATS_CANDIDATES"]
        kept = c_enum("MinimaSize")["KEPT_MINIMA"] if polish["enabled"] else 0
        return {
            "seed": self.seed,
            "without": self._without,
            "space": self._space(self.variables),
            "strategy": self.strategy.settings(),
            "population": self._population(capacity, block, grows),
            "start": {"given": len(starts), "rows": Table("real", starts)},
            "adaptation": _adaptation(capacity if is_shade else 0, basis),
            "basis": {
                "size": basis,
                "covariance": RecordArray("wide", (basis, _padded(basis))),
                "vectors": RecordArray("wide", (basis, _padded(basis))),
                "values": RecordArray("wide", (basis,)),
                "columns": RecordArray("wide", (basis, _padded(basis))),
            },
            "polish": polish,
            "minima": {"costs": RecordArray("real", (kept,)), "places": RecordArray("real", (kept, n))},
            "grid": self._grid(block, batch),
            "stopping": self._stopping(),
            "handler": handler_settings(self.constraints, block, batch),
            **dict.fromkeys(("minimum", "centre", "answer", "agreed"), RecordArray("real", (n,))),
            "repeats": repeats_settings(
                RecordArray("real", (racers, size)), RecordArray("real", (racers, size)), racers
            ),
            "undetermined": RecordArray("bits32", (n,)),
            "steadiest": RecordArray("real", (size,)),
        }

    def _starts_of(self, problems: int | np.ndarray) -> np.ndarray:
        assert self.starts is not None
        return self.starts[problems] if self.starts.ndim == 3 else self.starts

    def _space(self, variables: Variables) -> Settings:
        flags, width = c_enum("VariableFlag"), _widths(variables)
        return {
            "size": variables.size,
            "free": self.dimension,
            "mapped": variables.mapped,
            "integers": np.count_nonzero(variables.integers),
            "lower": Table("real", variables.lower),
            "upper": Table("real", variables.upper),
            "variable": Table("whole", variables.free),
            "flags": Table(
                "whole",
                variables.integers * flags["VARIABLE_INTEGER"] + variables.logs * flags["VARIABLE_LOG"],
            ),
            "scale": Table("real", variables.scale),
            "low": Table("real", variables.low),
            "high": Table("real", variables.high),
            "width": Table("real", width),
            "small": Table("real", np.minimum(width, 1)),
            "warps": Table("real", variables.warps),
        }

    def _population(self, capacity: int, block: int, grows: bool) -> Settings:
        n, variables = self.dimension, self.variables
        return {
            "first": self.width,
            "capacity": capacity,
            "grows": grows,
            "members": RecordArray("real", (capacity * (2 if self.strategy.is_shade else 1) + SPARE_ROWS, n)),
            "costs": RecordArray("real", (capacity,)),
            "violations": RecordArray("real", (capacity,)),
            "order": RecordArray("bits32", (capacity,)),
            "picks": RecordArray("bits32", (c_enum("Pick")["PICK_ROWS"], capacity)),
            "draws": RecordArray("real", (capacity + SPARE_ROWS, n)),
            "trials": RecordArray("real", (block + SPARE_ROWS, n)),
            "points": RecordArray(
                "real", (block if variables.mapped or not self.single else 0, variables.size)
            ),
            "trial_costs": RecordArray("real", (block,)),
            "trial_violations": RecordArray("real", (block,)),
            "gradient": RecordArray("real", (variables.size,)),
        }

    def _grid(self, block: int, batch: bool) -> Settings | int:
        variables = self.variables
        lower, upper = (ends[variables.free].tolist() for ends in (variables.lower, variables.upper))
        if self.single or not variables.integers.all() or max(-min(lower), *upper) > MAX_GRID_INTEGER:
            return 0
        points = math.prod(high - low + 1 for low, high in zip(lower, upper, strict=True))
        slots = 2 ** math.ceil(math.log2(max(2 * min(points, MAX_GRID_POINTS[batch]), 4 * block)))
        return {
            "slots": slots,
            "keys": RecordArray("bits64", (slots,)),
            "costs": RecordArray("real", (slots + c_enum("SmallBlock")["TOLERANCE_COPIES"],)),
            "points": RecordArray("real", (block, variables.size)),
            "values": RecordArray("real", (block,)),
            **dict.fromkeys(("sources", "targets"), RecordArray("whole", (block,))),
        }

    def polish_units(self, variables: Variables) -> np.ndarray:
        """L-BFGS does best in a box whose sides are of about one length. Powers of two scale exactly."""
        exponents, reach = np.frexp(_widths(variables))[1], np.finfo(variables.dtype).maxexp // 4
        exponents = np.maximum(exponents - exponents.max(axis=-1, keepdims=True), -reach)
        return np.ldexp(1.0, exponents - exponents.min(axis=-1, keepdims=True))

    def _polish(self, gradient: bool, batch: bool) -> Settings:
        n, constrained = self.dimension, self.constraints is not None
        enabled = self.polish and not self.variables.integers.all()
        tests = enabled and self.single is None and n <= WHOLE_HESSIAN[batch]
        # Costs alone serve the last test of a fit, which then has no gradient to compile.
        follows_gradient = gradient and not constrained and self.gram is None
        newton = newton_settings(n, gradient=follows_gradient, batch=batch, enabled=tests)
        linear = () if self.structure is None else self.structure.linear
        return {
            "enabled": enabled,
            "max_iterations": 400 + 20 * n,  # Empirical.
            "unit": Table("real", self.polish_units(self.variables)),
            "lower": RecordArray("real", (n,)),
            "upper": RecordArray("real", (n,)),
            "lbfgs": lbfgs_settings(n, gradient=gradient, batch=batch, history=POLISH_HISTORY[batch]),
            "newton": newton | {"constrained": constrained},
            "sqp": sqp_settings(self.constraints, gradient) if self.constraints else 0,
            "lm": lm_settings(
                self.variables.size if self.gram else 0,
                exact=self.gram == "exact",
                batch=batch,
                linear=linear,
            ),
        }

    def _stopping(self) -> Settings:
        single = self.single or SingleRun(-1)
        return {
            "agree": self.agree or 0,
            "thorough": self.agree is None,
            "patience": max(1000, 200 * self.dimension),
            "caution": EVALUATIONS_PER_VARIABLE * self.dimension // 3,
            "one_point": Table("whole", [self.variables.all_fixed]),
            **single._asdict(),
            "consult": self.consult,
        }

    def start(self, records: Records) -> None:
        """Bounds and starts are among the tables."""
        if not self.has_own_tables:
            return
        problems = records.ledger["problem"]
        own = self.variables.of(problems)
        tables = {f"space.{name}": value for name, value in self._space(own).items()}
        if self.constraints is not None:
            tables |= {f"handler.constraints.rows.{n}": t for n, t in box_tables(own, self.variables).items()}
        with np.errstate(all="ignore"):
            for path, table in tables.items():
                if type(table) is Table:
                    records.table(path)[:] = table.values
        records.table("polish.unit")[:] = self.polish_units(own)
        records.table("stopping.one_point")[:, 0] = (own.lower == own.upper).all(axis=-1)
        if self.starts is not None:
            records.table("start.rows")[:] = self.variables.of(problems[:, None]).rows(
                self._starts_of(problems)
            )

    def adopt(self, records: Records, index: int, points: np.ndarray) -> None:
        """Make these points [count, size], best first, open the first sample of a new record."""
        rows = self.variables.of(records.ledger["problem"][index]).rows(points[: self.width])
        records.array("population.members")[index, : len(rows)] = rows
        records.state["adopted"][index] = len(rows)

    def forget(self, records: Records) -> None:
        if records.stepper.fields["grid"]:
            records.array("grid.keys")[:] = records.state["grid"]["known"] = 0

    def population(self, records: Records) -> np.ndarray:
        """Points [count, members, size]: each problem's members, as many as the smallest population has."""
        state = records.state
        sampling = state["phase"] <= c_enum("SearchPhase")["SEARCH_SAMPLED"]
        count = int(state["restart"]["count"].min()) or self.width
        trials, members = (records.array(f"population.{name}")[:, :count] for name in ("trials", "members"))
        rows = np.where(sampling[:, None, None], trials, members)
        variables = self.variables.of(records.ledger["problem"][:, None])
        return variables.points(variables.unwarped(rows, state["restart"]["warp"]))

    def report(self, records: Records, fields: dict[str, Any]) -> None:
        state, status, fun = records.state, fields["status"], fields["fun"]
        # The stepper never gives up on a plateau, so only a limit ends such a run.
        ended = (status == Status.OUT_OF_EVALUATIONS) | (status == Status.OUT_OF_TIME)
        ended |= status == Status.OUT_OF_ITERATIONS
        with np.errstate(all="ignore"):
            level = np.isclose(fun, state["plateau"], rtol=32 * np.finfo(fun.dtype).eps, atol=0)
        status[ended & (state["flat"] != 0) & level] = Status.FLAT
        status[ended & (fields["nfev"] > 0) & ~(fun < math.inf)] = Status.NO_FINITE_COST
        if state["steadiest_noise"].any():
            self._report_repeats(records, fields)
        variables = self.variables.of(records.ledger["problem"])
        fields["undetermined"] = np.zeros(fields["x"].shape, bool)
        if (is_level := (state["agreed_is_level"] != 0) & (status == Status.CONVERGED)).any():
            marks = records.array("undetermined") != 0
            fields["undetermined"][:, variables.free] = marks & is_level[:, None]
            fields["undetermined"] &= variables.lower < variables.upper
        if self.constraints is not None:
            report_violation(records, fields)
        fields["restarts"] = records.ledger["restart"].copy()
        with np.errstate(all="ignore"):
            overtaken = state["agreed_cost"] - records.ledger["best_cost"] > state["agreed_tolerance"]
            fields["agreed"] = np.where(overtaken & (state["restarts"] > 0), 0, state["agreed"])
            fields["on_bound"] = self._on_bound(fields["x"], variables)

    def _report_repeats(self, records: Records, fields: dict[str, Any]) -> None:
        """A noisy cost's answer is the point with the lowest mean, unless a draw is too low to be luck."""
        mean, noise = records.state["steadiest_cost"], records.state["steadiest_noise"]
        with np.errstate(all="ignore"):
            is_luck = (noise > 0) & (mean - fields["fun"] <= LUCK * noise) | (
                fields["status"] == Status.NOISY
            )
        is_luck &= fields["status"] != Status.TARGET_REACHED
        fields["x"][is_luck], fields["fun"][is_luck] = records.array("steadiest")[is_luck], mean[is_luck]

    def _on_bound(self, x: np.ndarray, variables: Variables) -> np.ndarray:
        # Without a polish, a population only ever comes close to a bound.
        close = np.finfo(x.dtype).eps ** 0.5 * 4
        width = variables.upper - variables.lower
        small = np.where(variables.log, 0, np.minimum(width, 1))
        slack = np.where(variables.integer, 0, close * np.minimum(np.maximum(abs(x), small), width))
        return (np.minimum(x - variables.lower, variables.upper - x) <= slack) & (width > 0)

    def finish(self, records: Records, fields: dict[str, Any]) -> None:
        status, agreed = fields["status"], fields["agreed"]
        if status == Status.CONVERGED and self.variables.all_fixed:
            fields["message"] = "Every variable is fixed, so there is only one point."
        elif status == Status.CONVERGED and records.state["grid"]["is_exhausted"].item():
            fields["message"] = "Converged: every point has been tried."
        elif status == Status.CONVERGED and agreed > 1:
            fields["message"] = f"Converged: {agreed} independent restarts reached the same best cost."
        elif status == Status.FLAT:
            fields["message"] = "The cost is flat over much of the box, and nothing lower was found."
        elif status == Status.OUT_OF_EVALUATIONS and self.agree is None:
            fields["message"] = (
                "Used every evaluation allowed; with agree=None only a target counts as success."
            )
        elif status == Status.OUT_OF_EVALUATIONS and agreed:
            fields["message"] = (
                f"Ran out of evaluations when {agreed} of the restarts had reached the best cost, which is"
                " too few to be sure of it; raise max_evaluations to go on."
            )
        if self.constraints is not None:
            explain_violation(fields)
        name_undetermined(fields, self.variables.names)


def _listed(values: np.ndarray) -> object:
    """A table as it is; but a digest of one for each problem."""
    if values.ndim == 2:
        return values.tolist()
    import hashlib  # Only checkpoints need it, and it is slow to load.

    return f"one for each problem ({hashlib.sha256(values.tobytes()).hexdigest()[:32]})"


def _widths(variables: Variables) -> np.ndarray:
    with np.errstate(all="ignore"):
        width = variables.high - variables.low
    return np.where(width > 0, width, 1)


def _padded(length: int) -> int:
    return -(-length // 4) * 4


def _adaptation(capacity: int, basis: int) -> Settings:
    return {
        "F": RecordArray("real", (capacity,)),
        "CR": RecordArray("real", (capacity,)),
        "in_eigenbasis": RecordArray("bits32", (capacity,)),
        "gains": RecordArray("real", (capacity,)),
        "memories": RecordArray("Memory", (2,)),
        "steps": RecordArray("wide", (capacity + 1, _padded(basis))),
        "spare": RecordArray("wide", (capacity + 1, _padded(basis))),
        "weights": RecordArray("wide", (2, capacity + 1)),
        "vectors": RecordArray("wide", (6, _padded(basis))),
    }
