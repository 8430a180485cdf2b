"""The three ways in which a cost is evaluated, and the choice among them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import Program
from thalweg.evaluators.compiled import compile_cost
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.kernel import Kernel
from thalweg.evaluators.native import Programs
from thalweg.problem.options import RunOptions, function

if TYPE_CHECKING:
    from thalweg.devices.eval_kernel import EvalKernel


@dataclass(eq=False, repr=False)
class Mode:
    programs: Programs | None
    notes: tuple[str, ...]  # For the plan.

    @property
    def tolerance(self) -> float:
        return self.programs.tolerance if self.programs else 0.0

    def has_python_constraints(self, cost: Cost) -> bool:
        return cost.constraints is not None and not (self.programs and self.programs.constraints)


@dataclass(eq=False, repr=False)
class InPython(Mode):
    programs: None
    reason: str


@dataclass(eq=False, repr=False)
class Compiled(Mode):
    programs: Programs


@dataclass(eq=False, repr=False)
class OnKernel(Mode):
    """The cost is a user's OpenCL kernel. Any programs are only the constraints'."""

    kernel: "EvalKernel"


def choose_mode(cost: Cost, options: RunOptions, python_because: str | None) -> Mode:
    """Raises CompileError where the options rule Python out."""
    if cost.evaluator is None:
        function("fun", cost.fun)
    if isinstance(cost.fun, Kernel):
        from thalweg.evaluators.kernel_evaluator import compile_constraints, open_kernel

        kernel = open_kernel(cost, options.device)
        if cost.constraints is None or python_because or options.compile is False:
            return OnKernel(None, (), kernel)
        constraints, error = compile_constraints(cost)
        return OnKernel(constraints, _allow_python_constraints(error, options), kernel)
    if reason := python_because or _reason_not_to_compile(cost, options):
        if options.must_compile:
            needs = "compile=True" if options.compile is True else f'device="{options.device}"'
            raise CompileError(f"must be compiled for {needs}, but runs as Python: {reason.rstrip('.')}")
        return InPython(None, (), reason)
    try:
        programs, error = compile_one_problem(cost)
    except CompileError as refusal:
        if options.must_compile:
            raise
        return InPython(None, (), str(refusal))
    if (slower := _slower_than_python(programs.cost, options)) and not options.must_compile:
        return InPython(None, (), slower)
    return Compiled(programs, _allow_python_constraints(error, options))


def _slower_than_python(program: Program, options: RunOptions) -> str | None:
    if program.replay and options.workers not in (None, 1):
        return "The cost has side effects, such as a wait, that the workers may be there for."
    if program.replay and program.replay.script.takes_longer_than(sum(program.counts.values())):
        return "The cost is so quick that replaying its side effects would take as long as calling it."
    return program.slower_than_python


def compile_one_problem(cost: Cost) -> tuple[Programs, CompileError | None]:
    """A row of a batch is enough to learn whether it compiles, and at what cost."""
    return compile_cost(cost.rows(0, 1) if cost.batch else cost)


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


def _allow_python_constraints(error: CompileError | None, options: RunOptions) -> tuple[str, ...]:
    """A single problem on a device can wait for the host at each generation; thousands can't."""
    if error is not None and (options.compile is True or (options.wants_device and options.problems)):
        raise error
    return () if error is None else (f"The constraints run as Python: {error}",)
