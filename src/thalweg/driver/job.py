"""A solve as it is placed on this machine: compiled or not, planned, and laid out for the engine."""

import sys
import traceback
import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import Program
from thalweg.driver.modes import Compiled, InPython, Mode, OnKernel, choose_mode
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, ASK_GRADIENT, ASK_GRAM, ASK_JACOBIAN
from thalweg.engine.stepper import UNLIMITED, Stepper, rules
from thalweg.evaluators.compiled import Scales
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.native import Programs
from thalweg.methods.method import Solver
from thalweg.planning.plan import Plan
from thalweg.planning.planner import make_plan, pacing
from thalweg.planning.workload import Pacing, Workload
from thalweg.problem.options import RunOptions
from thalweg.text import printable_lines

if TYPE_CHECKING:
    from thalweg.devices.device import Device
    from thalweg.devices.eval_kernel import EvalKernel
    from thalweg.runners.placement import Placement

HISTORY_CAPACITY = 512
KEPT_STEPPERS = 32

_steppers: dict[Hashable, Stepper] = {}  # Laying one out is a fifth of a small compiled solve.


def make_stepper(solver: Solver, cost: Cost, options: RunOptions, gradient: bool) -> Stepper:
    solver.expect(gradient)
    no_limit = (
        options.max_evaluations is None and options.max_seconds is None and solver.max_iterations is None
    )
    limit = solver.default_max_evaluations if no_limit else options.max_evaluations
    dtype, is_batch, layout = cost.example.dtype, options.problems is not None, solver.layout_key()
    key = (
        layout,
        gradient,
        dtype,
        is_batch,
        cost.constraint_count,
        limit,
        solver.max_iterations,
        solver.target,
        solver.gram,
        solver.has_jacobian,
        solver.has_own_tables,
    )
    if layout is not None and (stepper := _steppers.get(key)):
        return stepper
    settings = solver.settings(gradient, is_batch)
    settings["rules"] = rules(
        cost.example.size,
        constraints=cost.constraint_count,
        max_evaluations=limit,
        max_iterations=solver.max_iterations,
        target=solver.target,
        history_capacity=0 if is_batch else HISTORY_CAPACITY,
        differenced="gram" if solver.gram == "differences" else None,
        own_tables=solver.has_own_tables,
    )
    stepper = Stepper(solver.name, dtype, settings)
    if layout is not None:
        if len(_steppers) >= KEPT_STEPPERS:
            _steppers.clear()
        _steppers[key] = stepper
    return stepper


def _within_region(solver: Solver, cost: Cost) -> Cost:
    """The cost, with what keeps finite differences of its residuals to the points that it may see."""
    region = solver.region(cost)
    if region.constraints is not None and cost.residual_jacobian is None:
        return replace(cost, residuals=None)
    return replace(cost, bounds=(region.variables.lower, region.variables.upper))


def _offer_gram(solver: Solver, cost: Cost, program: Program | None) -> None:
    """Tell a method how ASK_GRAM would be answered."""
    solver.structure = program.least_squares if program else None
    if program and Programs(program).serve_all([ASK_GRAM]):
        solver.gram = "exact"
    elif cost.residuals is not None and cost.evaluator is None:
        solver.gram = "differences" if cost.residual_jacobian is None else "exact"
    else:
        solver.gram = None


def _workload(
    solver: Solver,
    cost: Cost,
    problems: int | None,
    stepper: Stepper,
    program: Program | None,
    gradient: bool,
) -> Workload:
    """The solve as the planner sees it."""
    size, itemsize = cost.example.size, cost.example.itemsize
    method, usual = solver.forecast(size, gradient)
    evaluations = min(UNLIMITED if solver.is_endless else usual, stepper.fields["rules"]["max_evaluations"])
    work = (method, size, solver.width, 1e6 if evaluations == UNLIMITED else evaluations, problems, itemsize)
    if program is None:
        return Workload(*work, stepper.record_bytes)
    row_bytes = sum(8 * column[0].size for column in cost.batch)
    # A thread has one space for all its calls. A single descent with a gradient asks for one point at a time.
    is_single = problems is None
    scratch_bytes = program.scratch_bytes(
        lanes=not (is_single and gradient and method == "descent"), gradient=False
    )
    if gradient and cost.jac is None:
        scratch_bytes = max(scratch_bytes, program.scratch_bytes(lanes=not is_single, gradient=True))
    return Workload(*work, stepper.record_bytes, row_bytes, program.counts, scratch_bytes, program.data_bytes)


class Job(NamedTuple):
    solver: Solver
    cost: Cost
    options: RunOptions
    mode: Mode
    kinds: list[int]  # Of request, that the stepper may make.
    stepper: Stepper
    work: Workload
    plan: Plan
    scales: Scales
    placement: "Placement | None" = None  # Without one, the host steps the records.

    @property
    def pacing(self) -> Pacing:
        is_lone = self.work.problems is None and self.work.width == 1 and not self.solver.wants_gram
        return pacing(self.work, self.plan.threads)._replace(
            descends=is_lone and self.plan.gradient == "exact"
        )

    @property
    def device_errors(self) -> tuple[type[Exception], ...]:
        """Those after which the CPU takes over, as it was the planner that chose the device."""
        if self.placement is None or self.options.wants_device or isinstance(self.mode, OnKernel):
            return ()
        from thalweg.devices.device import BuildError, DeviceError

        return BuildError, DeviceError


def prepare_job(solver: Solver, cost: Cost, options: RunOptions, python_because: str | None = None) -> Job:
    """Compile, lay out, plan and place a solve. Nothing of `devices` is imported until one needs it."""
    if solver.wants_gram and cost.residuals is not None:
        cost = _within_region(solver, cost)
    mode = choose_mode(cost, options, python_because)
    if isinstance(mode, OnKernel):
        return _beside_kernel(_planned(solver, cost, options, mode, "cpu"), mode)
    job = _planned(solver, cost, options, mode, options.device)
    # The workers of an executor or a cluster each look for the device on their own machine.
    if job.plan.device == "cpu" or (options.problems and hasattr(options.workers, "submit")):
        return job
    from thalweg.devices.catalog import open_device
    from thalweg.devices.device import DeviceError

    try:
        if options.problems and mode.has_python_constraints(cost):
            raise DeviceError("its constraints run as Python")
        return _placed(job, open_device(job.plan.device, cost.example.dtype))
    except (CompileError, DeviceError) as error:
        if options.wants_device:
            raise
        return back_on_cpu(job, error)


def back_on_cpu(job: Job, why: Exception) -> Job:
    mode = replace(job.mode, notes=(*job.mode.notes, f"Not on {job.plan.device}: {why}"))
    return _planned(job.solver, job.cost, job.options, mode, "cpu")


def _planned(solver: Solver, cost: Cost, options: RunOptions, mode: Mode, device: str) -> Job:
    program = mode.programs.cost if isinstance(mode, Compiled) else None
    gradient = "given" if cost.jac is not None else "exact" if program and program.differentiable else None
    if solver.wants_gram:
        _offer_gram(solver, cost, program)
    if solver.wants_jacobian:
        is_compiled = mode.programs is not None and mode.programs.serve_all([ASK_JACOBIAN])
        solver.has_jacobian = is_compiled or cost.constraint_jacobian is not None
    offers = {
        ASK_GRADIENT: gradient,
        ASK_CONSTRAINTS: cost.constraints is not None,
        ASK_GRAM: solver.gram,
        ASK_JACOBIAN: solver.has_jacobian,
    }
    kinds = [ASK_COST, *(kind for kind, offer in offers.items() if offer)]
    stepper = make_stepper(solver, cost, options, gradient is not None)
    work = _workload(solver, cost, options.problems, stepper, program, gradient is not None)
    plan = make_plan(work, device, options.workers if type(options.workers) is int else None)
    plan = replace(
        plan,
        threads=plan.threads if isinstance(mode, Compiled) and mode.programs.serve_all(kinds) else 1,
        team_size=options.team_size or plan.team_size,
        gradient=gradient or "finite differences",
        reason=mode.reason if isinstance(mode, InPython) else None,
        notes=mode.notes,
    )
    return Job(solver, cost, options, mode, kinds, stepper, work, plan, Scales())


def _placed(job: Job, device: "Device", kernel: "EvalKernel | None" = None) -> Job:
    from thalweg.runners.placement import Placement

    stepper, info = job.stepper, device.info
    if not info.has_float64:
        stepper = Stepper(stepper.name, stepper.dtype, stepper.fields, narrow=True)
    placement = Placement(device, job.plan, stepper, job.pacing, job.mode.programs, job.kinds, kernel)
    plan = replace(job.plan, device=info.spec, device_name=info.name, threads=1)
    plan = replace(plan, team_size=placement.teams.size, chunk=placement.chunk)
    return job._replace(stepper=stepper, plan=plan, placement=placement)


def _beside_kernel(job: Job, mode: OnKernel) -> Job:
    kernel, info = mode.kernel, mode.kernel.device.info
    # A CPU's device memory is the host's, and the engine is built for the host already.
    if (
        (info.kind != "cpu" or job.plan.team_size)
        and job.plan.problems is None
        and kernel.point_dtype == job.cost.example.dtype
        and not mode.has_python_constraints(job.cost)
    ):
        job = _placed(job, kernel.device, kernel)
    return job._replace(plan=replace(job.plan, compiled=True, device=info.spec, device_name=info.name))


def warn(message: str) -> None:
    """Warn at the user's line, however deep in Thalweg this is."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    depth = next((k for k, module in enumerate(modules) if not module.startswith("thalweg.")), 0)
    warnings.warn(printable_lines(message), RuntimeWarning, stacklevel=depth + 1)
