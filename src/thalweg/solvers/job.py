"""A solve as it is placed on this machine: compiled or not, planned, and laid out for the engine."""

import warnings
from typing import Any

import numpy as np

from thalweg.compiler.errors import CompileError
from thalweg.costs.planner import Workload, make_plan
from thalweg.devices.cpu import CpuRunner
from thalweg.devices.runner import Programs, Raised, Runner
from thalweg.engine.host import Host
from thalweg.engine.stepper import Records, Stepper, rules
from thalweg.objectives.compiled import CompiledCost, Scales, compile_cost
from thalweg.objectives.cost import Cost, Evaluator
from thalweg.objectives.python import PythonEvaluator
from thalweg.objectives.stepping import EvaluatorRunner
from thalweg.problem.options import RunOptions, function
from thalweg.solvers.solver import Solver

HISTORY_CAPACITY = 512
CONFIRMED_PER_CHUNK = 2


def make_stepper(solver: Solver, cost: Cost, options: RunOptions, gradient: bool) -> Stepper:
    no_limit = (
        options.max_evaluations is None and options.max_seconds is None and solver.max_iterations is None
    )
    settings = solver.settings(gradient, options.problems is not None)
    settings["rules"] = rules(
        cost.example.size,
        constraints=cost.constraint_count,
        max_evaluations=solver.default_max_evaluations if no_limit else options.max_evaluations,
        max_iterations=solver.max_iterations,
        target=solver.target,
        history_capacity=HISTORY_CAPACITY if options.problems is None else 0,
    )
    return Stepper(solver.name, cost.example.dtype, settings)


def _reason_not_to_compile(cost: Cost, options: RunOptions) -> str | None:
    if options.compile is False:
        return "compile=False"
    if cost.uncompilable is not None or cost.evaluator is not None:
        return cost.uncompilable or "the caller evaluates whole blocks of points"
    if (
        cost.jac is not None
        and options.compile == "auto"
        and options.problems is None
        and not options.wants_device
    ):
        return "jac was given; without it, or with compile=True, the cost is compiled"
    return None


class Job:
    def __init__(
        self, solver: Solver, cost: Cost, options: RunOptions, python_because: str | None = None
    ) -> None:
        if cost.evaluator is None:
            function("fun", cost.fun)
        self.solver, self.cost, self.options = solver, cost, options
        self.programs: Programs | None = None
        self.evaluator: Evaluator | None = cost.evaluator
        self.scales = Scales()
        notes = self._compile(python_because or _reason_not_to_compile(cost, options))

        program = self.programs.cost if self.programs else None
        gradient = (
            "given" if cost.jac is not None else "exact" if program and program.differentiable else None
        )
        self.stepper = make_stepper(solver, cost, options, gradient is not None)
        workload = Workload(
            solver.name,
            cost.example.size,
            solver.width,
            options.problems,
            self.stepper.record_bytes,
            program.counts if program else None,
        )
        self.plan = make_plan(
            workload, options.device, options.workers if type(options.workers) is int else None
        )
        self.plan.gradient = gradient or "finite differences"
        self.plan.reason = self._reason
        self.plan.notes += notes

    def _compile(self, reason: str | None) -> tuple[str, ...]:
        """Set `programs`, or the reason that there are none. Returns notes for the plan."""
        must_compile = self.options.compile is True or self.options.wants_device
        self._reason = reason
        if reason is not None:
            if must_compile:
                needs = "compile=True" if self.options.compile is True else f'device="{self.options.device}"'
                raise CompileError(f"{needs} needs a compiled cost, and this one runs as Python: {reason}")
            return ()
        try:
            # A row of the batch is enough to learn whether it compiles, and at what cost.
            self.programs, constraints_error = compile_cost(
                self.cost.rows(0, 1) if self.cost.batch else self.cost
            )
        except CompileError as error:
            if must_compile:
                raise
            self._reason = str(error)
            return ()
        if constraints_error is None:
            return ()
        if must_compile:
            raise constraints_error
        return (f"The constraints run as Python: {constraints_error}",)


class Chunk:
    """Records under way: those of a lone problem, or of rows of `job.cost.batch` from `row`."""

    def __init__(self, job: Job, records: Records, row: int) -> None:
        self.records = records
        cost, programs, plan, assist = job.cost, job.programs, job.plan, job.solver.assist
        if cost.batch:
            cost = cost.rows(row, records.count)
            programs = programs and compile_cost(cost)[0]
        self.compiled = programs and CompiledCost(
            cost, programs, plan.threads, plan.problems is not None, job.scales
        )
        self.runner: Runner
        if programs is None or self.compiled is None:
            self.runner = EvaluatorRunner(records, job.evaluator or PythonEvaluator(cost), assist)
        elif cost.constraints is not None and programs.constraints is None:
            plan.threads = 1
            self.runner = EvaluatorRunner(records, self.compiled, assist)
        else:
            self.runner = CpuRunner(records, self.compiled.code, plan, assist, self.compiled.vet)

    def run(self, seconds: float, each_iteration: bool = False) -> bool:
        """Work for one slice. Returns whether work is left."""
        try:
            return self.runner.run(seconds, each_iteration)
        except Raised as raised:
            index = raised.index
        self.runner.fetch()
        host = Host(self.records)
        block = host.block(index)
        assert block is not None and self.compiled is not None
        try:
            self.compiled.replay(block)
        finally:
            host.advance(index, block.answered)

    def confirm(self, x: np.ndarray, fun: Any) -> float | None:
        """Compare a sample of answers x[count, size] with Python. Returns Python's cost of the last."""
        if self.compiled is None:
            return None
        reference = None
        rows = np.flatnonzero(np.isfinite(fun) & (self.records.ledger["evaluations"] > 0))
        for row in rows[:: -(-len(rows) // CONFIRMED_PER_CHUNK) or 1].tolist():
            reference = self.compiled.confirm(row, x[row], fun[row])
        return reference


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
