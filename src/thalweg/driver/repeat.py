"""Small compiled solves in a loop, where setting one up would take many times as long as solving it.

What the last run of the same code set up is kept: its plan, its record and its loaded machine code. A repeat
puts in the new data and start, runs one slice, and has Python confirm the answer. If anything else is needed,
it gives up and the usual run begins afresh, so the result is the same either way.
"""

import math
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from thalweg.compiler.agreement import agrees
from thalweg.compiler.cache.entries import code_of
from thalweg.compiler.ir.nodes import Procedure
from thalweg.compiler.program import Program, known_program
from thalweg.driver.batch_state import single_result
from thalweg.driver.job import Job
from thalweg.engine.host import LedgerHeader
from thalweg.engine.stepper import Records
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.native import NativeCode, Programs
from thalweg.evaluators.python import PythonEvaluator
from thalweg.methods.method import Solver
from thalweg.planning.profile import current_profile
from thalweg.problem.options import RunOptions
from thalweg.results.result import History, Result
from thalweg.runners.cpu import CpuRunner, Rerunner
from thalweg.runners.runner import Runner

MAX_KEPT = 16  # Of keys, and of programs for each.
MAX_BYTES = 2**19  # Of the data and the record.
SMALL_SECONDS = 2e-3  # Empirical: a run whose evaluations are predicted to take longer gains little.
SLICE_SECONDS = 2e-2  # The most that a repeat can lose by giving up.

Outcome = TypeVar("Outcome")


class Repeat:
    """It holds none of the user's objects, and serves one solve at a time."""

    def __init__(self, job: Job, code: NativeCode) -> None:
        self.stepper, self.plan, self.profile = job.stepper, job.plan, current_profile()
        self.offers = job.solver.gram, job.solver.structure
        self.has_jacobian = job.solver.has_jacobian
        self.is_differentiable = code.programs.cost.differentiable
        self._tolerance = code.programs.cost.tolerance
        self._code, self._point_seconds = code, job.pacing.point_seconds

    @cached_property
    def _set_up(self) -> tuple[Programs, Records, Rerunner]:
        """Made for the first repeat, as most runs have none."""
        cost, constraints, _ = self._code.programs
        programs = Programs(cost.with_own_data(), constraints and constraints.with_own_data())
        code = NativeCode(programs, 1, self._code.plenty, self._code.descends)
        records = Records.new(self.stepper)
        return programs, records, Rerunner(records, code, self._code.loaded, self._point_seconds)

    def run(self, program: Program, start: Callable[[Records], None]) -> Records | None:
        """The record, if it has ended. It is valid until the next run."""
        if program.differentiable != self.is_differentiable or current_profile() is not self.profile:
            return None
        own, records, runner = self._set_up
        own.cost.take_data(program)
        records.clear()
        start(records)
        return records if runner.run_to_end(SLICE_SECONDS) else None

    def take_constraints(self, cost: Cost) -> bool:
        """Put in the data of the constraint functions. Returns whether they have the code that is kept."""
        if (own := self._set_up[0].constraints) is None or cost.constraints is None:
            return own is cost.constraints is None
        program = known_program(cost.constraints, cost.example, (), vector=True)
        if program is None or program.kernel(gradient=False) is not own.kernel(gradient=False):
            return False
        own.take_data(program)
        return program.differentiable == self.has_jacobian

    def header(self) -> LedgerHeader:
        return self._set_up[2].host.header(0)

    def confirms(self, compiled: float, python: float, history: History) -> bool:
        """Whether these two costs of an answer agree."""
        scale = history.cost[0] if len(history.cost) else 0.0
        return agrees(compiled, python, self.stepper.dtype, scale, self._tolerance)


def _solve(solver: Solver, cost: Cost, repeat: Repeat, program: Program) -> Result | None:
    solver.gram, solver.structure = repeat.offers
    solver.has_jacobian = repeat.has_jacobian
    solver.expect(repeat.is_differentiable)
    if not repeat.take_constraints(cost) or (records := repeat.run(program, solver.start)) is None:
        return None
    result = single_result(solver, cost, repeat.plan, records)
    assert isinstance(result.x, np.ndarray) and result.history is not None
    if not math.isfinite(compiled := float(result.fun)):
        return None
    result._region, python = solver.region(cost), PythonEvaluator(cost)
    try:
        with np.errstate(all="ignore"):
            if cost.constraints is not None:
                assert solver.constraints is not None
                python.constraints_at(result.x, values := np.empty(cost.constraint_count))
                if not solver.constraints.admits(result.x.ravel(), values):
                    return None
            result.fun = python.cost_at(0, result.x)
    except Exception:  # The usual run will meet it too, and knows what to make of it.
        return None
    return result if repeat.confirms(compiled, result.fun, result.history) else None


_kept: dict[Hashable, dict[Procedure, Repeat]] = {}


def repeat_key(solver: Solver, cost: Cost, options: RunOptions) -> Hashable:
    """Equal for solves that the same program would set up alike. None for one that needs the usual run."""
    is_plain = (
        options.problems is options.max_seconds is options.callback is options.checkpoint is None
        and cost.names is cost.jac is cost.evaluator is cost.uncompilable is None
        and options.workers is solver.target is None
        and not solver.consult
    )
    if not is_plain or (layout := solver.layout_key()) is None:
        return None
    limits = options.max_evaluations, solver.max_iterations
    code = code_of(cost.fun), code_of(cost.constraints)
    return type(solver), layout, code, options.compile, options.device, limits


def repeated(key: Hashable, solver: Solver, cost: Cost) -> Result | None:
    """The result, if an earlier run has left all that this one needs."""
    return with_repeat(key, cost.fun, cost.example, cost.args, partial(_solve, solver, cost))


def with_repeat(
    key: Hashable,
    fun: Callable[..., object],
    example: np.ndarray,
    args: tuple[object, ...],
    use: Callable[[Repeat, Program], Outcome | None],
) -> Outcome | None:
    """Lend what is kept for this cost, if anything is. It is discarded unless `use` has an outcome."""
    if (repeats := _kept.get(key)) and (program := known_program(fun, example, args)):
        kernel = program.kernel(gradient=False)
        if (repeat := repeats.pop(kernel, None)) and (outcome := use(repeat, program)):
            repeats[kernel] = repeat
            return outcome
    return None


def keep(key: Hashable, job: Job, runner: Runner | None, result: Result) -> None:
    """Remember a finished run, if it was small and compiled code on one thread answered every request."""
    if type(runner) is not CpuRunner or runner.compiled.has_flagged or job.plan.threads > 1:
        return
    program, seconds = runner.code.programs.cost, result.nfev * runner.pacing.point_seconds
    if seconds < SMALL_SECONDS and program.data_bytes + job.stepper.record_bytes < MAX_BYTES:
        if len(_kept) >= MAX_KEPT or len(_kept.get(key, ())) >= MAX_KEPT:
            _kept.clear()
        _kept.setdefault(key, {})[program.kernel(gradient=False)] = Repeat(job, runner.code)
