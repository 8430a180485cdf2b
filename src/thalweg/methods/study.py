"""A search by models, with its trials: what to call next, what came of each call, and the verdict."""

import math
from typing import Any

import numpy as np

from thalweg.engine.host import ASK_CONSTRAINTS
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.simulator import CallOutcome
from thalweg.methods.search import SearchSolver
from thalweg.methods.trial_log import Trial, TrialLog, history_of_trials
from thalweg.planning.plan import Plan
from thalweg.results.result import Result
from thalweg.results.trials import Trials
from thalweg.status import SENTENCES, SUCCESSES, Status
from thalweg.surrogates.model_search import ModelSearch
from thalweg.surrogates.noise import race_length
from thalweg.surrogates.repair import Repair
from thalweg.surrogates.search_state import SearchState
from thalweg.surrogates.space import UnitCube
from thalweg.text import printable

STATE_VERSION = 1  # A search whose stored state has another goes on from its trials alone.
_LIMITS = (Status.OUT_OF_EVALUATIONS, Status.OUT_OF_TIME, Status.STALLED)


class Study(TrialLog):
    def __init__(self, solver: SearchSolver, cost: Cost, limit: int) -> None:
        super().__init__(cost, limit)
        self.solver = solver
        self._first = 0  # Earlier trials are of a cost that has since changed.
        self._uncounted = 0
        self._region, self._space = solver.region(cost), UnitCube(solver.variables)
        limits, rows = self.simulator.limits, solver.constraints
        if rows is not None:  # Their values are modelled too, so that steps follow them.
            known = np.column_stack([rows.floors, rows.ceilings])
            limits = np.vstack([limits, np.where(rows.predicate[:, None], [-math.inf, math.inf], known)])
        self._limits = limits
        self._search = self._new_search(solver.starts)

    def _new_search(self, starts: np.ndarray | None) -> ModelSearch:
        solver, count = self.solver, int(np.isfinite(self._limits).sum())
        repair = Repair(self._space, self._region.is_feasible, starts) if solver.constraints else None
        assert solver.seed is not None
        return ModelSearch(self._space, count, self.limit - self._first, solver.seed, starts, repair)

    @property
    def asked(self) -> int:
        return len(self.trials) - self._uncounted

    @property
    def unlearnt(self) -> list[int]:
        return (self._first + np.flatnonzero(~self._search.samples.is_told)).tolist()

    @property
    def _is_noisy(self) -> bool:
        return self._search.state.repeats.is_noisy

    def hurry(self, calls: float) -> None:
        search = self._search
        if self._is_noisy and calls <= race_length(search.budget):
            search.budget = min(search.budget, len(search.samples) + int(calls))

    def ask(self) -> int | None:
        """The number of a new trial, unless there can be none."""
        if self.verdict or self.asked >= self.limit:
            return None
        if (point := self._search.ask()) is None:
            if not self.unlearnt:
                is_listed = self._search.state.has_listed_all
                self.verdict = (
                    Status.NOISY if self._is_noisy else Status.CONVERGED if is_listed else Status.STALLED
                )
            return None
        self.trials.append(Trial(point, restart=len(self._search.state.ends)))
        return len(self.trials) - 1

    def has_more(self) -> bool:
        """Whether `ask` would give a trial. Where points can run out, only a rehearsal shows that."""
        if self.verdict or self.asked >= self.limit:
            return False
        may_run_out = self._space.count <= self.asked or self.solver.constraints is not None or self._is_noisy
        return not (may_run_out and self._search.rehearsal().ask() is None and self.ask() is None)

    def learn(self, number: int) -> None:
        """Give the models an outcome that has been recorded."""
        outcome, target, agree = self.trials[number].outcome, self.solver.target, self.solver.agree
        assert outcome is not None
        self._search.tell(number - self._first, outcome.cost, self._excesses(self.trials[number]))
        if self._violations(outcome.outputs) == 0 and outcome.cost == -math.inf:
            self.verdict = Status.UNBOUNDED
        elif self._violations(outcome.outputs) == 0 and target is not None and outcome.cost <= target:
            self.verdict = Status.TARGET_REACHED
        elif agree is not None and not self.verdict and self._search.is_confirmed(agree):
            self._search.wind_up()
            self.verdict = Status.RUNNING if self._is_noisy else Status.CONVERGED

    def _excesses(self, trial: Trial) -> np.ndarray:
        assert trial.outcome is not None
        values = [trial.outcome.outputs]
        if (rows := self.solver.constraints) is not None:
            values.append(rows.matrix @ trial.point)
            values += [self._region.values(ASK_CONSTRAINTS, 0, trial.point)] if rows.nonlinear else []
        with np.errstate(invalid="ignore"):
            excesses = (np.concatenate(values)[:, None] - self._limits) * [-1, 1]
        known = excesses[len(trial.outcome.outputs) :]
        np.minimum(known, 0, out=known)  # The point passed them, however this sum has rounded.
        return excesses[np.isfinite(self._limits)]

    def _violations(self, outputs: np.ndarray) -> np.ndarray:
        """The farthest that any of outputs [..., count] is outside its bounds; NaN if one is NaN."""
        with np.errstate(invalid="ignore"):
            inside = np.clip(outputs, *self.simulator.limits.T)
            return np.max(np.where(outputs == inside, 0, abs(outputs - inside)), axis=-1, initial=0)

    def begin_afresh(self, point: np.ndarray, outcome: CallOutcome | None) -> None:
        """The cost has changed. Only this point's new outcome, if it has one, bears on the answer."""
        self.trials = [trial for trial in self.trials if trial.outcome is not None]
        self._first, self.verdict = len(self.trials), Status.RUNNING
        self._search = self._new_search(point[None])
        if outcome is not None:
            self.trials.append(Trial(point, outcome, is_counted=False))
            self._uncounted += 1
            self._search.add(point)
            self.learn(self._first)

    def ranked(self) -> list[Trial]:
        """The trials that have a cost, best first."""
        trials = [trial for trial in self.trials[self._first :] if trial.outcome is not None]
        _, costs, outputs = self._table(trials)
        violations = self._violations(outputs)
        has_cost = (costs < math.inf) & ~np.isnan(violations)
        return [trials[row] for row in np.lexsort((costs, violations)) if has_cost[row]]

    def _table(self, trials: list[Trial]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their points, costs and outputs."""
        blank, example = self.simulator.read(math.nan), self.cost.example
        outcomes = [trial.outcome or blank for trial in trials]
        return (
            np.array([trial.point for trial in trials], example.dtype).reshape(len(trials), example.size),
            np.array([outcome.cost for outcome in outcomes], float),
            np.array([outcome.outputs for outcome in outcomes]).reshape(len(trials), len(blank.outputs)),
        )

    def result(self, status: Status, plan: Plan) -> Result:
        """The best so far. `status` is why the run has halted, or RUNNING."""
        finished = [trial for trial in self.trials if trial.outcome is not None and trial.is_counted]
        points, costs, outputs = self._table(finished)
        is_feasible = (self._violations(outputs) == 0) & (costs < math.inf)
        errors = {row: t.outcome.error for row, t in enumerate(finished) if t.outcome and t.outcome.error}
        trials = Trials(points, costs, self.cost.names, self.cost.discrete, errors)
        if outputs.shape[1]:
            trials.outputs, trials.feasible = outputs, is_feasible
        x, fun, violation = np.full_like(self.cost.example, math.nan), math.nan, math.nan
        if (ranked := self.ranked()) and (best := ranked[0].outcome):
            x, fun, violation = ranked[0].point, best.cost, float(self._violations(best.outputs))
        repeats = [
            self.trials[self._first + k] for k in self._search.state.repeats.answer(self._search.samples)
        ]
        repeats *= status not in (Status.TARGET_REACHED, Status.UNBOUNDED)  # One call decides those.
        if repeats:
            at, draws, readings = self._table(repeats)
            # Outputs without noise must stay as they are, which a plain mean's rounding wouldn't leave them.
            x, fun = at[0], float(draws.mean())
            violation = float(self._violations(readings[0] + np.mean(readings - readings[0], axis=0)))
        status = self._judged(status, costs[is_feasible], violation)
        variables, agreed = self.solver.variables, self._search.agreement()[0]
        is_ordered = (variables.lower < variables.upper) & ~np.isin(range(len(x)), list(variables.choices))
        return Result(
            x=self.cost.argument(x),
            fun=fun,
            success=status in SUCCESSES,
            status=status,
            message=self._message(status, agreed, trials, len(repeats)),
            nfev=len(finished),
            nit=len(finished),
            restarts=len(self._search.state.ends),
            agreed=agreed,
            on_bound=is_ordered & ((x == variables.lower) | (x == variables.upper)),
            undetermined=(),
            violation=violation if len(self._limits) else None,
            seed=self.solver.seed,
            plan=plan,
            history=history_of_trials(np.where(is_feasible, costs, math.nan), [t.restart for t in finished]),
            trials=trials,
        )

    def _judged(self, status: Status, feasible_costs: np.ndarray, violation: float) -> Status:
        if status not in (*_LIMITS, Status.CONVERGED, Status.NOISY):
            return status
        if violation > 0 or (self.verdict and not self.trials):
            return Status.INFEASIBLE
        if math.isnan(violation):
            return Status.NO_FINITE_COST if any(trial.outcome for trial in self.trials) else status
        is_flat = len(feasible_costs) > 2 * self._space.size + 1 and np.ptp(feasible_costs) == 0
        return Status.FLAT if is_flat and not self._search.state.has_listed_all else status

    def _message(self, status: Status, agreed: int, trials: Trials, repeats: int) -> str:
        message = SENTENCES[status]
        if status == Status.CONVERGED and self._search.state.has_listed_all:
            message = "Converged: every point has been tried."
        elif status == Status.CONVERGED:
            message = f"Converged: {agreed} independent descents reached the same best point."
        elif status == Status.OUT_OF_EVALUATIONS:
            message = (
                f"Used all {self.limit:,} evaluations. A better point than x may exist;"
                " raise max_evaluations to go on."
            )
        elif status == Status.INFEASIBLE and not self.trials:
            message = "No random point met the constraints, so the cost was never called. Give a feasible x0."
        elif status == Status.INFEASIBLE and repeats:
            message = "On average, the outputs at x are outside their bounds."
        if self._is_noisy:
            message += " The cost is noisy." * (status != Status.NOISY)
            if repeats:
                message += f" x won a race of repeats, and fun is the mean of {repeats} more."
            else:
                message += " fun is a single draw, and probably a lucky one."
        if trials.errors:
            first = printable(next(iter(trials.errors.values())))
            message += f" {len(trials.errors):,} of {len(trials):,} calls failed, the first with {first}"
        return message

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As a part of a header, and as named arrays."""
        trials = self.trials
        points, costs, outputs = self._table(trials)
        columns = {
            "points": points,
            "costs": costs,
            "outputs": outputs,
            "finished": np.array([trial.outcome is not None for trial in trials], bool),
            "counted": np.array([trial.is_counted for trial in trials], bool),
            "restarts": np.array([trial.restart for trial in trials], np.int64),
            "learnt": np.append(np.ones(self._first, bool), self._search.samples.is_told),
        }
        study = {
            "errors": [trial.outcome and trial.outcome.error for trial in trials],
            "first": self._first,
            "verdict": self.verdict.name,
            "state_version": STATE_VERSION,
            "state": self._search.state.dumps(),
        }
        return {"study": study}, {f"trials/{name}": column for name, column in columns.items()}

    def unpack(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `pack`, for a new study."""
        study, names = header["study"], ("points", "costs", "outputs", "finished", "restarts", "counted")
        rows = zip(*(arrays[f"trials/{name}"] for name in names), study["errors"], strict=True)
        self.trials = [
            Trial(
                point,
                CallOutcome(float(cost), outputs, error) if finished else None,
                int(restart),
                bool(counted),
            )
            for point, cost, outputs, finished, restart, counted, error in rows
        ]
        self._uncounted = sum(not trial.is_counted for trial in self.trials)
        self._first, self.verdict = int(study["first"]), Status[study["verdict"]]
        if self._first:
            self._search = self._new_search(
                arrays["trials/points"][self._first :][:1] if self.trials[self._first :] else None
            )
        for index, trial in enumerate(self.trials[self._first :]):
            self._search.add(trial.point)
            if trial.outcome is not None and arrays["trials/learnt"][self._first + index]:
                self._search.samples.tell(index, trial.outcome.cost, self._excesses(trial))
        if study["state_version"] == STATE_VERSION:
            self._search.state = SearchState.loads(study["state"])
