"""A fit by models of its residuals, with its trials: what to call next, what came of it, and the verdict."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from thalweg.evaluators.cost import Cost
from thalweg.evaluators.simulator import CallOutcome, Simulator
from thalweg.fitting.inputs.losses import RobustLoss
from thalweg.fitting.misfit import has_pattern
from thalweg.fitting.problem import FitProblem, Observations, flat
from thalweg.methods.least_squares import LevenbergMarquardt
from thalweg.methods.trial_log import Trial, TrialLog, history_of_trials
from thalweg.planning.plan import Plan
from thalweg.results.result import Result
from thalweg.results.trials import Trials
from thalweg.status import SENTENCES, Status
from thalweg.surrogates.residuals.descent import Minimum
from thalweg.surrogates.residuals.models import Evaluation, SquaresProblem
from thalweg.surrogates.residuals.restarts import Restarts
from thalweg.text import printable

MAX_NUMBERS = 2**22  # Of the calls' outputs that are kept. A fit with more resumes from its best point.
PLENTY = (
    10  # Calls left for each variable and worker, below which an idle worker is better than a spare point.
)
_NONE = np.zeros(0)


@dataclass(eq=False)
class ResidualSimulator(Simulator):
    """Its function is a `FitProblem.observed`, and its outputs are what that returns."""

    loss: RobustLoss | None = None
    has_means: bool = False

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        return flat(outputs[0] if self.has_means else outputs)

    def read(self, returned: object) -> CallOutcome:
        outputs = np.array(returned)  # A copy, as the function may fill the same array at each call.
        if outputs.dtype.kind not in "fiubc":
            raise TypeError(f"The residuals must be numbers, but have the dtype {outputs.dtype}.")
        if not outputs.size:
            raise ValueError("There are no residuals: the function returned an empty array.")
        outputs = outputs.astype(np.result_type(outputs, float), copy=False)
        with np.errstate(all="ignore"):
            r = self.residuals(outputs)
            r = r if self.loss is None else self.loss.residuals(r)
            return CallOutcome(float(r @ r), outputs)


class ResidualStudy(TrialLog):
    """The method is a generator of rounds of calls. It resumes by running again on the outcomes it had."""

    simulator: ResidualSimulator

    def __init__(self, problem: FitProblem, solver: LevenbergMarquardt, cost: Cost, limit: int) -> None:
        super().__init__(cost, limit)
        self.problem, self.solver = problem, solver
        self._lower, self._upper = problem.box(0)
        self._free = self._lower < self._upper
        self._first = 0  # Earlier trials are of a cost that has since changed.
        self._numbers: dict[bytes, int] = {}  # Of the trials, by their points.
        self._waiting: list[int] = []
        self._kept, self._best = 0, -1  # How many outputs there are, and the number of the best trial.
        self._begin(None)

    def _begin(self, start: np.ndarray | None) -> None:
        """Start the method, at the user's guess unless given a point."""
        problem, free, drawn = self.problem, self._free, iter(range(0, 2**62, 2**20))
        squares = SquaresProblem(self._lower[free], self._upper[free], problem.loss, self._calls_left)

        def draw(count: int, keeps_guess: bool) -> np.ndarray:
            return self.solver.draws(count, next(drawn), keeps_guess)[:, free]

        rng, is_guess = np.random.default_rng(self.solver.seed or 0), not np.isnan(problem.starts).any()
        self._method = Restarts(squares, draw, partial(has_pattern, problem), rng, self.solver.is_global)
        self._start = problem.filled_starts()[0] if start is None else start
        self._rounds = self._method.run(self._start[free], is_guess or start is not None)
        self._unused = set(self._numbers.values())  # Stored trials that it has yet to come to.
        self._round = next(self._rounds)
        self._taken: list[int] = []  # The trials of this round.

    def _calls_left(self) -> int:
        return self.limit - self.asked + len(self._unused)

    @property
    def unlearnt(self) -> list[int]:
        return list(self._waiting)

    def ask(self) -> int | None:
        while not self.verdict:
            points, needed = self._round
            is_rich = self._calls_left() > PLENTY * (points.shape[1] + self.workers)
            if len(self._taken) < len(points[: needed and max(needed, self.workers * is_rich)]):
                point = self._start.copy()
                point[self._free] = np.nan_to_num(points[len(self._taken)])
                point = np.clip(point, self._lower, self._upper) + 0
                if (number := self._numbers.get(point.tobytes())) is not None:
                    self._taken.append(number)
                    self._unused.discard(number)
                elif not self._has_strayed():
                    return self._add(point) if self.asked < self.limit else None
            elif self._waiting:
                return None
            else:
                self._next_round()
        return None

    def _has_strayed(self) -> bool:
        """Whether a resumed fit has left its old path short of the best trial, from which it then starts."""
        has_strayed, self._unused = self._best in self._unused, set()
        if has_strayed:
            self._begin(self.trials[self._best].point)
            self._unused = set()
        return has_strayed

    def _add(self, point: np.ndarray) -> int:
        self._numbers[point.tobytes()] = number = len(self.trials)
        self.trials.append(Trial(point, restart=len(self._method.ends)))
        self._taken.append(number)
        self._waiting.append(number)
        return number

    def _next_round(self) -> None:
        trials, self._taken = [self.trials[number] for number in self._taken], []
        calls = [self._call(trial) for trial in trials]
        for trial in trials if self._kept > MAX_NUMBERS else ():
            if (
                trial.outcome is not None
                and trial is not self.trials[self._best]
                and trial.outcome.outputs.size
            ):
                trial.outcome = trial.outcome._replace(outputs=_NONE)
                self._numbers.pop(trial.point.tobytes(), None)
        try:
            self._round = self._rounds.send(calls)
        except StopIteration as end:
            self.verdict = end.value

    def _call(self, trial: Trial) -> Evaluation:
        assert trial.outcome is not None
        cost, outputs, _ = trial.outcome
        if not cost < math.inf:
            return Evaluation(trial.point[self._free], _NONE, math.inf, _NONE)
        return Evaluation(trial.point[self._free], self.simulator.residuals(outputs), cost, flat(outputs))

    def learn(self, number: int) -> None:
        self._waiting.remove(number)
        self._note(number)

    def _note(self, number: int) -> None:
        outcome, best = (
            self.trials[number].outcome,
            None if self._best < 0 else self.trials[self._best].outcome,
        )
        if outcome is None or not outcome.cost < math.inf:
            return
        if best is not None and outcome.outputs.size not in (0, best.outputs.size) and best.outputs.size:
            raise ValueError(f"There were {best.outputs.size} residuals, and then {outcome.outputs.size}.")
        self._kept += outcome.outputs.size
        self._best = number if best is None or outcome.cost < best.cost else self._best

    def begin_afresh(self, point: np.ndarray, outcome: CallOutcome | None) -> None:
        self.trials = [trial for trial in self.trials if trial.outcome is not None]
        self._first, self.verdict = len(self.trials), Status.RUNNING
        self.trials += [] if outcome is None else [Trial(point, outcome, is_counted=False)]
        self._resume(point)

    def _resume(self, start: np.ndarray | None) -> None:
        numbers, self._best, self._numbers = range(self._first, len(self.trials)), -1, {}
        self._waiting = [number for number in numbers if self.trials[number].outcome is None]
        for number in numbers:
            self._note(number)
            outcome = self.trials[number].outcome
            if outcome is None or outcome.outputs.size or not outcome.cost < math.inf:
                self._numbers[self.trials[number].point.tobytes()] = number
        self._begin(start)

    def ranked(self) -> list[Trial]:
        trials, costs = self.trials[self._first :], _costs(self.trials[self._first :])
        return [trials[row] for row in np.argsort(costs, kind="stable") if costs[row] < math.inf]

    def result(self, status: Status, plan: Plan) -> Result:
        """With the `Observations` as `_observations`."""
        finished = [trial for trial in self.trials if trial.outcome is not None and trial.is_counted]
        costs, method, answer = _costs(finished), self._method, self._method.answer
        errors = {row: t.outcome.error for row, t in enumerate(finished) if t.outcome and t.outcome.error}
        points = np.reshape([trial.point for trial in finished], (len(finished), len(self._start)))
        best = self._call(
            (self.ranked() or [Trial(self._start * math.nan, self.simulator.read(math.nan))])[0]
        )
        if answer is not None and best.cost < answer.call.cost - method.margin:
            answer, status = None, Status.STALLED if status == Status.CONVERGED else status
        if status == Status.OUT_OF_EVALUATIONS and answer is not None:
            status = method.verdict_at_limit
        elif status == Status.OUT_OF_EVALUATIONS and best.cost == math.inf:
            status = Status.NO_FINITE_COST
        best = best if answer is None else answer.call
        result = Result(
            x=self._whole(best.x),
            fun=best.cost if best.cost < math.inf else math.nan,
            success=status == Status.CONVERGED,
            status=status,
            message=self._message(status, answer, errors, len(finished)),
            nfev=len(finished),
            nit=len(finished),
            restarts=max(len(method.ends) - 1, 0) if method.is_global else None,
            agreed=method.agreed * (answer is not None) if method.is_global else None,
            seed=self.solver.seed,
            plan=plan,
            history=history_of_trials(costs, [trial.restart for trial in finished]),
            trials=Trials(points, costs, self.problem.names, {}, errors),
        )
        vars(result)["_observations"] = self._observations(best, answer)
        return result

    def _whole(self, x: np.ndarray) -> np.ndarray:
        point = self._start.copy()
        point[self._free] = x
        return point

    def _observations(self, best: Evaluation, answer: Minimum | None) -> Observations:
        free, size, known = self._free, len(self._free), {}
        if self._best >= 0 and (example := self.trials[self._best].outcome):
            for call in [best, *self._method.minima] if best.outputs.size else ():
                parts = call.outputs.reshape(-1, *example.outputs.shape)
                outputs = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
                known[self._whole(call.x).tobytes()] = outputs[0] if self.simulator.has_means else outputs
        minima = tuple((self._whole(call.x), call.cost) for call in self._method.minima if call is not best)
        found = Observations(known, minima, np.full((size, size), math.nan), np.zeros(size, bool))
        if answer is not None and answer.stencil is not None and answer.curvature is not None:
            found.inverse_gram[:] = 0
            found.inverse_gram[np.ix_(free, free)], found.undetermined[free] = answer.curvature[:2]
            last = slice(-len(best.residuals), None)  # Of counts, that is their means.
            found.values, found.slopes = best.outputs[last], np.zeros((size, len(best.residuals)))
            found.slopes[free], found.steps = answer.stencil.slopes[:, last], np.zeros(size)
            found.steps[free] = answer.stencil.steps
        return found

    def _message(self, status: Status, answer: Minimum | None, errors: dict[int, str], calls: int) -> str:
        method, message = self._method, SENTENCES[status]
        curvature = answer and answer.curvature
        if status == Status.CONVERGED and method.agreed > 1:
            message = f"Converged: {method.agreed} independent restarts reached the same best fit."
        elif status == Status.CONVERGED and self._calls_left() < self.limit / 2 and method.is_plausible:
            message = "Converged: the residuals look like noise, and no call found a better fit."
        elif answer and answer.status == Status.NOISY:
            share = method.problem.noise / (answer.call.cost**0.5 or method.problem.noise)
            message = "" if status == Status.NOISY else message + " "
            message += (
                f"The model's own noise, {share:.1g} of the residuals,"
                " hides whether the undetermined parameters could fit better."
            )
        elif status != Status.CONVERGED and answer and answer.status == Status.CONVERGED:
            message += " x is a local minimum, with its errors, but a better fit may exist."
        elif status != Status.RUNNING and not curvature:
            message += " No minimum was reached, so there are no errors."
        if errors:
            first = printable(next(iter(errors.values())))
            message += f" {len(errors):,} of {calls:,} calls failed, the first with {first}"
        return message

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        trials, outcomes = self.trials, [trial.outcome for trial in self.trials]
        valued = {
            row: o.outputs for row, o in enumerate(outcomes) if o and o.cost < math.inf and o.outputs.size
        }
        valued = {row: outputs for row, outputs in valued.items() if row >= self._first}
        columns = {
            "points": np.reshape([trial.point for trial in trials], (len(trials), len(self._start))),
            "costs": _costs(trials),
            "finished": np.array([outcome is not None for outcome in outcomes], bool),
            "counted": np.array([trial.is_counted for trial in trials], bool),
            "restarts": np.array([trial.restart for trial in trials], np.int64),
            "valued": np.array(list(valued), np.int64),
            "outputs": np.array(list(valued.values())),
        }
        study = {"errors": [outcome and outcome.error for outcome in outcomes], "first": self._first}
        return {"study": study}, {f"trials/{name}": column for name, column in columns.items()}

    def unpack(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        study, names = header["study"], ("points", "costs", "finished", "restarts", "counted")
        outputs = dict(zip(arrays["trials/valued"].tolist(), arrays["trials/outputs"], strict=True))
        rows = zip(*(arrays[f"trials/{name}"] for name in names), study["errors"], strict=True)
        for row, (point, cost, is_finished, restart, is_counted, error) in enumerate(rows):
            outcome = CallOutcome(float(cost), outputs.get(row, _NONE), error) if is_finished else None
            self.trials.append(Trial(point, outcome, int(restart), bool(is_counted)))
        self._first = int(study["first"])
        self._resume(self.trials[self._first].point if 0 < self._first < len(self.trials) else None)


def _costs(trials: list[Trial]) -> np.ndarray:
    return np.array([math.nan if trial.outcome is None else trial.outcome.cost for trial in trials])
