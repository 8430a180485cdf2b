"""How a checkpoint tells whether a later call has the same cost and constraints."""

import hashlib
import math
from collections.abc import Iterator
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from thalweg.compiler.agreement import FLOAT32_ROUNDING, agrees, reconcile
from thalweg.compiler.ir.analysis import data_buffers
from thalweg.driver.batch_state import BatchState
from thalweg.driver.checkpoints.witnesses import Sample, Witnesses
from thalweg.driver.chunk import CONFIRMED_PER_CHUNK
from thalweg.driver.job import Job
from thalweg.driver.modes import InPython, OnKernel
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST
from thalweg.evaluators.cost import Cost
from thalweg.methods.method import Solver
from thalweg.problem.variables import Variables
from thalweg.status import Status
from thalweg.version import __version__

# A stored best is the luckiest of many draws, so noise is given a wide margin: this many times the range of
# this many fresh ones. For Gaussian noise and a best 5 sigma low, about one resume in 100,000 is refused.
NOISE_DRAWS = 8
NOISE_MARGIN = 20

# Empirical. Beyond the first two, witnesses get no more than this share of the run's evaluations, nor of its
# time once they have taken a second.
WITNESS_SHARE = 0.05
WITNESS_SECONDS = 1.0
PROBES = 12  # Made where the run showed no witnesses.
NEARBY = 0.1  # As a share of each variable's size.
_KINDS = {ASK_COST: "cost", ASK_CONSTRAINTS: "constraints"}


class Refusal(Exception):
    """The file is sound, but not for this call."""


class StoredEvidence(NamedTuple):
    code: str | None  # The digest of the compiled code and its data, if this release can compare it.
    was_compiled: bool
    cost_scale: float  # How large the cost is elsewhere, where compiled code rounds unlike Python.
    constraints_at_best: np.ndarray | None
    witnesses: dict[int, dict[int, Sample]]  # By kind, and then by row.


def _digest(job: Job) -> str | None:
    """Of all that compiled code computes with, but for the rows of a batch."""
    if isinstance(mode := job.mode, InPython):
        return None
    source = mode.kernel.source._replace(folder="", name="") if isinstance(mode, OnKernel) else None
    digest = hashlib.sha256(repr(source).encode())
    for program in filter(None, mode.programs or ()):
        digest.update(program.source("c").encode())
        for buffer in data_buffers(program.kernel(gradient=False)):
            if buffer.source is None:
                digest.update(program.data(buffer).tobytes())
    return digest.hexdigest()


class Evidence:
    """Each best point must cost what it did. Elsewhere there are witnesses, and compiled code's digest."""

    def __init__(self, solver: Solver, cost: Cost) -> None:
        self.region = solver.region(cost)
        self._noise = 0.0  # The widest range that was seen among calls at one point.
        self._tolerance = 0.0  # To which the stored run's compiled code agreed with Python.
        self.forget()

    def forget(self) -> None:
        """The cost has changed, or is evaluated in another way."""
        variables = self.region.variables
        with np.errstate(all="ignore"):
            widths = variables.upper.astype(float) - variables.lower
        self.witnesses = Witnesses(np.where(widths > 0, widths, 1), bool(self.region.cost.batch))
        self._code: str | None = None

    def _code_of(self, job: Job) -> str | None:
        self._code = self._code or _digest(job)
        return self._code

    def write(
        self, header: dict[str, Any], arrays: dict[str, np.ndarray], state: BatchState, job: Job
    ) -> None:
        header |= {"cost_scale": job.scales.cost, "code": self._code_of(job), "release": __version__}
        header["tolerance"] = job.mode.tolerance
        rows, count = _costed_rows(state), self.region.cost.constraint_count
        if count and rows:
            arrays["constraints_at_best"] = self.region.values(ASK_CONSTRAINTS, 0, state.fields["x"][rows[0]])
        for kind, name in _KINDS.items():
            if rows and (kind == ASK_COST or count) and not self.witnesses.of_kind(kind):
                self.witnesses.add(kind, rows[0], self._probes(kind, rows[0], state.fields["x"][rows[0]]))
            if samples := self.witnesses.of_kind(kind):
                points, values = map(np.concatenate, zip(*samples.values(), strict=True))
                owners = np.repeat(list(samples), [len(sample.points) for sample in samples.values()])
                parts = {"rows": owners, "points": points, "values": values}
                arrays |= {f"witnesses/{name}.{part}": array for part, array in parts.items()}

    def _probes(self, kind: int, row: int, best: np.ndarray) -> Sample:
        """Points all over the box, and by turns pairs on either side of the best, with Python's values."""
        variables, generator = self.region.of_problem(row).variables, np.random.default_rng(0)
        if not isinstance(self.region.bounds, Variables):  # A descent's cost may make sense only nearby.
            reach = NEARBY * np.fmax(abs(best), self.region.typical).astype(best.dtype)
            ends = np.maximum(best - reach, variables.lower), np.minimum(best + reach, variables.upper)
            variables = Variables(*ends, variables.integer, variables.log)
        with np.errstate(all="ignore"):
            shares = generator.random((PROBES, len(variables.free))).astype(variables.dtype)
            rows = (1 - shares) * variables.low + shares * variables.high
            centre = variables.rows(best)
            steps = (rows[::3] - centre) / 100
            rows[::3], rows[1::3] = centre + steps, centre - steps
        points, values, deadline = variables.points(rows), [], monotonic() + WITNESS_SECONDS
        for point in points:
            values.append(self.region.probe(kind, row, point))
            if len(values) >= 3 and monotonic() >= deadline:
                break
        return Sample(points[: len(values)], np.array(values))

    def read(self, header: dict[str, Any], arrays: dict[str, np.ndarray], is_exact: bool) -> StoredEvidence:
        """Files from the first release have no digest, no witnesses, and no word of whether they compiled."""
        witnesses: dict[int, dict[int, Sample]] = {}
        for kind, name in _KINDS.items():
            witnesses[kind] = {}
            if f"witnesses/{name}.rows" in arrays:
                rows, points, values = (arrays[f"witnesses/{name}.{p}"] for p in ("rows", "points", "values"))
                cuts = np.flatnonzero(np.diff(rows)) + 1
                for row, *sample in zip(*(np.split(a, cuts) for a in (rows, points, values)), strict=True):
                    witnesses[kind][int(row[0])] = Sample(*sample)
        code = header.get("code") if is_exact and header.get("release") == __version__ else None
        self._tolerance = float(header.get("tolerance", 0))
        scale, was_compiled = float(header.get("cost_scale", 0)), header.get("code", "") is not None
        return StoredEvidence(code, was_compiled, scale, arrays.get("constraints_at_best"), witnesses)

    def weigh(self, stored: StoredEvidence, state: BatchState, job: Job, seconds: float) -> str | None:
        """Raises Refusal for another problem. Returns any reason to doubt that it is the same.

        A doubt is no refusal, since a cost may have been reworded, or may fail now and then.
        """
        code = stored.code and self._code_of(job)
        rows, x, fun = _costed_rows(state), state.fields["x"], state.fields["fun"]
        # The constraints come first: if they have changed, the cost may not be called here.
        if rows and stored.constraints_at_best is not None:
            then = stored.constraints_at_best
            now = self.region.values(ASK_CONSTRAINTS, 0, x[rows[0]])
            if now.shape != then.shape or not self._is_rounding(then, now, ASK_CONSTRAINTS, 0, x[rows[0]]):
                raise Refusal("the constraints give other values at its best point")
        is_same_code = code and code == stored.code and not job.mode.has_python_constraints(job.cost)
        for row in rows[:: -(-len(rows) // CONFIRMED_PER_CHUNK) or 1] if is_same_code else rows:
            self._check_best(row, x[row], float(fun[row]), stored)

        doubt = self._hear_witnesses(stored, int(state.fields["nfev"].sum()), seconds)
        if code and code != stored.code:
            doubt = doubt or "the code or the data of the cost or the constraints has changed"
        if not is_same_code and self._knows_only_refusals(state):
            doubt = doubt or "no point was feasible, and a predicate may allow some now"
        if doubt is None:
            for kind, samples in stored.witnesses.items():
                for row, sample in samples.items():
                    self.witnesses.add(kind, row, sample)
            return None
        has_time = job.options.max_seconds is None or seconds < job.options.max_seconds
        if has_time and state.fields["nfev"].max() < job.stepper.fields["rules"]["max_evaluations"]:
            return doubt
        raise Refusal(f"{doubt}, and its limit is used up")

    def _knows_only_refusals(self, state: BatchState) -> bool:
        """Witnesses can't show that a predicate is false everywhere, and to look again calls no cost."""
        constraints = self.region.constraints
        is_infeasible = (state.fields["status"] == Status.INFEASIBLE).all()
        return bool(is_infeasible and constraints is not None and constraints.predicate.any())

    def _is_rounding(
        self,
        then: np.ndarray | float,
        now: np.ndarray | float,
        kind: int,
        row: int,
        x: np.ndarray,
        scale: float = 0.0,
    ) -> bool:
        if agrees(then, now, x.dtype, scale, self._tolerance):
            return True
        python = self.region.of_problem(row).surroundings(kind, row)
        return reconcile(then, now, x, python, scale, self._tolerance) is not None

    def _check_best(self, row: int, x: np.ndarray, fun: float, stored: StoredEvidence) -> None:
        place = f"the best point of row {row}" if self.region.cost.batch else "its best point"
        # Compiled code may have rounded a point on their very edge to the other side.
        if not self.region.is_feasible(x):
            python = self.region.of_problem(row).surroundings(ASK_COST, row)
            if not (stored.was_compiled and reconcile(fun, math.nan, x, python, stored.cost_scale)):
                raise Refusal(f"{place} breaks the constraints")
            return
        now = float(self.region.values(ASK_COST, row, x)[0])
        if self._is_noise(fun, now, row, x, stored.cost_scale):
            return
        # Python too may round otherwise, on another machine. But to measure that takes many calls.
        may_be_rounding = stored.was_compiled or abs(now - fun) < FLOAT32_ROUNDING * abs(fun)
        if not (may_be_rounding and self._is_rounding(fun, now, ASK_COST, row, x, stored.cost_scale)):
            raise Refusal(f"the cost at {place} was {fun:.12g}, and is now {now:.12g}")

    def _is_noise(self, then: float, now: float, row: int, x: np.ndarray, scale: float = 0.0) -> bool:
        """Whether two costs of one point differ by no more than further calls there do."""
        if agrees(then, now, x.dtype, scale) or abs(then - now) <= 2 * self._noise:
            return True
        # Two equal draws could be chance, as when the cost is a count, but three mean no noise.
        draws = [now]
        while len(draws) < (3 if max(draws) == min(draws) and not self._noise else NOISE_DRAWS):
            draws.append(self.region.cost_at(row, x))
            if agrees(then, draws[-1], x.dtype, scale):  # The first call failed by chance.
                return True
            finite = [draw for draw in draws if math.isfinite(draw)] or [math.nan]
            spread = max(finite) - min(finite)
            # Further draws could only widen the range, and each may take hours.
            if abs(then - sum(finite) / len(finite)) <= NOISE_MARGIN * spread < math.inf:
                self._noise = self._noise or spread
                return True
        return False

    def _hear_witnesses(self, stored: StoredEvidence, evaluations: int, seconds: float) -> str | None:
        for kind in (ASK_CONSTRAINTS, ASK_COST):
            deadline = monotonic() + max(WITNESS_SECONDS, WITNESS_SHARE * seconds)
            most = WITNESS_SHARE * evaluations if kind == ASK_COST else math.inf
            for heard, (row, point, then) in enumerate(_by_worth(stored.witnesses[kind])):
                if heard >= 2 and (heard >= most or monotonic() >= deadline):
                    break
                now = self.region.probe(kind, row, point)
                if kind == ASK_COST and self._is_noise(float(then[0]), float(now[0]), row, point):
                    continue
                if kind == ASK_COST or not agrees(then, now, point.dtype):
                    return f"at x = {point}, the {_KINDS[kind]} gave {then.squeeze()} and now {now.squeeze()}"
        return None


def _costed_rows(state: BatchState) -> list[int]:
    return np.flatnonzero(np.isfinite(state.fields["fun"]) & (state.fields["nfev"] > 0)).tolist()  # type: ignore[no-any-return]


def _by_worth(samples: dict[int, Sample]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Every row's first witness, then every row's second, and so on."""
    for rank in range(max((len(sample.points) for sample in samples.values()), default=0)):
        for row, (points, values) in samples.items():
            if rank < len(points):
                yield row, points[rank], values[rank]
