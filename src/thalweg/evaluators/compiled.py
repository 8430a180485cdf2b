"""A cost as compiled programs, and the checks that hold them to what Python gives."""

import math
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from thalweg.compiler.agreement import agrees, reconcile
from thalweg.compiler.differences import finite_differences
from thalweg.compiler.errors import CompileError
from thalweg.compiler.program import Program, build_program
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_COST, Block
from thalweg.engine.kinds import KINDS
from thalweg.engine.stepper import Records
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.limits.deferrals import Deferrals
from thalweg.evaluators.limits.integrations import IntegrationLimit, tolerance_of_long_integrations
from thalweg.evaluators.native import NativeCode, Programs
from thalweg.evaluators.python import PythonEvaluator
from thalweg.evaluators.region import FeasibleRegion
from thalweg.planning.workload import Pacing
from thalweg.problem.arguments import Function

CHECKED_POINTS = 2
TRIED_POINTS = 4  # For a program that agrees only to a tolerance. One of them must.
PLENTY_OF_POINTS = 128  # Empirical.


class Mismatch(Exception):
    """Compiled code and Python disagree, so the compiled code can't be used."""


def _value_of(fun: Function) -> Function:
    def value(x: np.ndarray, *args: object) -> object:
        return fun(x, *args)[0]

    return value


def _joined(fun: Function, jac: Function) -> Function:
    def value_and_gradient(x: np.ndarray, *args: object) -> tuple[object, object]:
        return fun(x.copy(), *args), jac(x, *args)

    return value_and_gradient


def compile_cost(cost: Cost) -> tuple[Programs, CompileError | None]:
    """Raises CompileError for the cost. One for the constraints is returned, as they may run as Python."""

    def build(fun: Function, **options: Any) -> Program:
        return build_program(fun, cost.example, names=cost.names, dtype=cost.example.dtype, **options)

    data = {"args": cost.args, "batch": cost.batch}
    fun = _value_of(cost.fun) if cost.jac is True else cost.fun
    programs = Programs(build(fun, replays=cost.jac is None, **data))
    if cost.jac is not None:
        both = build(cost.fun if cost.jac is True else _joined(cost.fun, cost.jac), vector=True, **data)
        if both.outputs != 1 + cost.example.size:
            raise ValueError(
                f"The gradient has the wrong length: jac gives {both.outputs - 1} numbers, "
                f"and x has shape {cost.example.shape}."
            )
        programs = programs._replace(given_gradient=both)
    if cost.constraints is not None:
        try:
            programs = programs._replace(
                constraints=build(cost.constraints, vector=True, beside=programs.cost)
            )
        except CompileError as error:
            return programs, error
    return programs, None


def _blank_like(block: Block, count: int) -> Block:
    points = block.points[:count]
    gradients = None if block.gradients is None else np.empty_like(points)
    return Block(block.kind, block.problem, points, np.empty_like(block.values[:count]), gradients)


class Scales:
    """What the comparisons of one solve have learnt."""

    # Typical sizes, beside which the rounding of a value near zero is judged.
    cost = 0.0
    constraints = 0.0
    has_edges = False  # Whether an answer lay on a jump, with Python on its other side.


class CompiledEvaluator:
    """Evaluates with machine code where there is some, and with Python elsewhere."""

    def __init__(
        self, region: FeasibleRegion, programs: Programs, pacing: Pacing, scales: Scales, records: Records
    ) -> None:
        self.region, self.cost, self.is_batch = region, (cost := region.cost), pacing.problems is not None
        plenty = pacing.width * (pacing.problems or 1) >= PLENTY_OF_POINTS
        self.code = NativeCode(programs, pacing.threads, plenty, pacing.descends)
        self.python = PythonEvaluator(cost)
        self._deferrals = Deferrals(programs.cost, records, cost.is_fit)
        self._vetted: set[int] = set()
        self._scales, self._sample_size = scales, TRIED_POINTS if programs.tolerance else CHECKED_POINTS
        self._constraints_single = self.has_flagged = False

    @property
    def tolerance(self) -> float:
        """How far beyond rounding compiled code may differ from the calls that Python has had."""
        return max(self.code.programs.tolerance, tolerance_of_long_integrations())

    def evaluate(self, block: Block, deadline: float) -> None:
        if self.code.programs.serving(block.kind)[0] is None:
            self.python.evaluate(block, deadline)
            return
        # Constraints leave blocks of any length, and always using the lanes keeps the sums in one order.
        single = KINDS[block.kind].has_derivatives and not self.is_batch
        self.vet(block, single)
        if self.code.evaluate(block, single):
            self.fill_in(block, deadline)
        else:
            block.answered = len(block.points)

    def vet(self, block: Block, single: bool) -> None:
        """Before a program's first use, compare it with Python at the first points of a block."""
        if block.kind == ASK_CONSTRAINTS:
            self._constraints_single = single
        # A gradient's value is the cost, so one comparison serves for both.
        kind = ASK_COST if KINDS[block.kind].has_gradient else block.kind
        if kind not in self._vetted:
            self._vetted.add(kind)
            sample = _blank_like(block, self._sample_size)
            if not self.code.evaluate(
                sample, single
            ):  # Else Python is to answer, and there is nothing to compare.
                self.vet_answers(sample)

    def vet_answers(self, block: Block) -> None:
        """Likewise for the first answers of a device, which are in the block."""
        sample = block.rows(0, self._sample_size).without_derivatives(self.cost.example.size)
        if block.kind not in (vetted := self.code.programs.cost.vetted) or block.kind == ASK_CONSTRAINTS:
            with IntegrationLimit.optional() as limit:
                try:
                    self._vet_sample(sample)
                except Mismatch:
                    if not limit.stops:  # Else the comparison at the answer must do.
                        raise
            vetted.add(block.kind)
        # Other programs are first used later, and perhaps near a minimum of zero.
        if block.kind == sample.kind or block.gradients is not None:
            # The least, because a penalty such as 1e9 would excuse any error.
            sizes = [abs(value) for value in sample.values.ravel().tolist() if 0 < abs(value) < math.inf]
            setattr(self._scales, KINDS[sample.kind].name, min(sizes, default=0.0))

    def _vet_sample(self, sample: Block) -> None:
        """Far from a good fit SciPy's own solution may be chaos or noise, so there one point is enough."""
        pairs, tolerance = list(zip(sample.points, sample.values, strict=True)), self.code.programs.tolerance
        for point, value in pairs if tolerance else ():
            if agrees(
                value, self.region.probe(sample.kind, sample.problem, point), point.dtype, 0.0, tolerance
            ):
                return
        for point, value in pairs[:1] if tolerance else pairs:
            self._compare(sample.kind, sample.problem, point, value)

    def confirm_constraints(self, problem: int, x: np.ndarray) -> None:
        if ASK_CONSTRAINTS in self._vetted:
            values = np.empty((1, self.cost.constraint_count), x.dtype)
            if not self.code.evaluate(
                Block(ASK_CONSTRAINTS, problem, x[None], values, None), self._constraints_single
            ):
                x[:] = self._compare(ASK_CONSTRAINTS, problem, x, values[0])[0]

    def confirm(self, problem: int, x: np.ndarray, value: float) -> float:
        """Compare an answer with Python, and return Python's cost. This may move `x` by a few ulp."""
        self.confirm_constraints(problem, x)
        if self.has_flagged and self.code.evaluate(
            Block(ASK_COST, problem, x[None], x[:1].copy(), None), False
        ):
            return value  # It is Python's own, and another call would repeat its side effects.
        x[:], reference = self._compare(ASK_COST, problem, x, value)
        return float(reference[0])

    def _compare(
        self, kind: int, problem: int, point: np.ndarray, compiled: float | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """This point or one beside it, and Python's values there, which agree with the compiled ones."""
        what = KINDS[kind].name
        try:
            values = self.region.values(kind, problem, point)
        except Exception as error:
            raise Mismatch(
                f"at x = {point}, Python raised {error!r} and the compiled {what} did not"
            ) from error
        reference, scale = values[0] if kind == ASK_COST else values, getattr(self._scales, what)
        tolerance = self.tolerance
        if agrees(compiled, reference, point.dtype, scale, tolerance):
            return point, values
        python = self.region.of_problem(problem).surroundings(kind, problem)
        found = reconcile(compiled, reference, point, python, scale, tolerance)
        if found is None:
            raise Mismatch(f"at x = {point}, the compiled {what} gave {compiled} and Python gave {reference}")
        self._scales.has_edges |= found[0] is not point
        return found

    def fill_in(self, block: Block, deadline: float) -> None:
        """Have Python answer the points that compiled code flagged. If it raises, that is the user's own."""
        self.has_flagged = True
        needs_differences = block.gradients is not None and self.cost.jac is None
        self._deferrals.answer(
            self._differentiate if needs_differences else self.python.evaluate, block, deadline
        )

    def _differentiate(self, block: Block, deadline: float) -> None:
        assert block.gradients is not None
        region = self.region.of_problem(block.problem)
        cost_at = partial(region.cost_at, block.problem)
        for row, point in enumerate(block.points):
            value = block.values[row : row + 1]
            alone = Block(ASK_COST, block.problem, point[None], value, None, is_probe=block.is_probe)
            self.python.evaluate(alone, math.inf)
            gradient = np.full(len(point), math.nan)
            if not math.isnan(value.item()):
                gradient = finite_differences(cost_at, point, value.item(), region.typical)
            with np.errstate(all="ignore"):
                block.gradients[row] = gradient
            block.answered = row + 1
            if monotonic() >= deadline:
                return
