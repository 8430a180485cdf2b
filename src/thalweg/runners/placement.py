"""Fits a planned solve to a device: the sizes of its teams and chunks, and the runner of each chunk."""

from thalweg.devices.device import Device, DeviceError, TeamTooLarge
from thalweg.devices.eval_kernel import EvalKernel
from thalweg.engine.host import ASK_CONSTRAINTS, ASK_GRADIENT
from thalweg.engine.stepper import Records, Stepper
from thalweg.evaluators.compiled import CompiledEvaluator
from thalweg.evaluators.cost import Evaluator
from thalweg.evaluators.kernel_evaluator import KernelEvaluator
from thalweg.evaluators.native import Programs
from thalweg.planning.plan import Plan
from thalweg.planning.workload import Pacing
from thalweg.runners.batch import BatchRunner
from thalweg.runners.code import Code, DataBuffer, Load, Routine, compiled_routines, render
from thalweg.runners.kernel_runner import KernelRunner
from thalweg.runners.kernels import Teams
from thalweg.runners.resident import Launch, ResidentRunner, needs
from thalweg.runners.runner import Assist
from thalweg.runners.single import SingleRunner

WARP = 32  # The lanes that run as one on most GPUs, where a barrier among them is nearly free.
LARGE_TEAM = 256
# Empirical: the coordinates in a request from which a single problem's stepper gains by a large team.
LARGE_REQUEST = 8192
# A problem of a batch gets one lane up to so many variables, and coordinates in a request. Most lanes of a
# team would be idle on it, and each would need its own copy of the stepper's scalars.
SMALL_SIZE = 16
SMALL_REQUEST = 256
PARTS_PER_UNIT = 2  # Large teams, where they share one point.
CHUNK_SHARE = 0.5  # Of the device's free memory.


class Placement:
    """Making one finds `teams` and `chunk`, and refuses what the device can't do before any allocation.

    These `kinds` of request may come. With a user's `kernel`, the programs serve only for the constraints.
    """

    def __init__(
        self,
        device: Device,
        plan: Plan,
        stepper: Stepper,
        pacing: Pacing,
        programs: Programs | None,
        kinds: list[int],
        kernel: EvalKernel | None = None,
    ) -> None:
        if programs and programs.cost.replay:
            raise DeviceError(
                "The cost has side effects, such as a print or a count, which only the CPU replays."
            )
        self.device, self._width, self._kernel = device, pacing.width, kernel
        self._is_single, self._point_seconds = plan.problems is None, pacing.point_seconds
        self._kinds = [ASK_CONSTRAINTS] if kernel else kinds
        if stepper.name == "least_squares":  # It has no use for a gradient.
            self._kinds = [kind for kind in kinds if kind != ASK_GRADIENT]
        self.teams, self._sizes = self._team_sizes(plan.team_size, stepper)
        routines, arrays = compiled_routines(programs, self._kinds)
        one_problem = needs(stepper, 1, DataBuffer(arrays), self._code(routines).scratch_bytes)
        device.check_fit(one_problem)
        self.chunk = min(plan.chunk, self._most_problems(stepper, routines, max(one_problem.values())))

    def _team_sizes(self, asked: int, stepper: Stepper) -> tuple[Teams, list[int]]:
        """The stepper's, and those that the cost may choose from."""
        info = self.device.info
        if asked > info.largest_group:
            raise DeviceError(f"{info} allows work-groups of at most {info.largest_group}, not {asked}.")
        # A CPU's compiler is slow over barriers, and gains nothing.
        if info.kind == "cpu" or asked not in (0, 1, WARP):
            return Teams(asked or 1, asked or 1), [asked or 1]
        small, large = (min(size, info.largest_group) for size in (WARP, LARGE_TEAM))
        size = stepper.fields["rules"]["size"]
        if stepper.name == "least_squares":  # One lane does all of its work.
            lanes = 1
        elif self._is_single:
            lanes = asked or (large if size * self._width >= LARGE_REQUEST else small)
        else:
            lanes = asked or (1 if size <= SMALL_SIZE and size * self._width <= SMALL_REQUEST else small)
        return Teams(lanes, max(lanes, small)), [small, large] if self._is_single else [small]

    def _code(self, routines: tuple[Routine, ...]) -> Code:
        """Its form never depends on the size of a batch or a chunk, as the order of its sums would too."""
        device, sizes = self.device, self._sizes
        if not self._is_single:
            # Many problems fill a team's lanes. Sharing a point wins if it wastes less than half of them,
            # since the lanes then read adjacent data.
            half = -(-sizes[0] // 2)
            return render(routines, device.dialect, sizes[0], Load(max(self._width, half), half))
        load = Load(-(-self._width // device.teams_to_fill), 1)
        parts = PARTS_PER_UNIT * device.info.compute_units
        may_spread = sizes[-1] > 1 and self._width < parts
        large = render(routines, device.dialect, sizes[-1], load._replace(most_parts=parts * may_spread))
        small = render(routines, device.dialect, sizes[0], load) if len(sizes) > 1 else large
        return large if 2 * large.steps < small.steps else small

    def _most_problems(self, stepper: Stepper, routines: tuple[Routine, ...], first_bytes: int) -> int:
        info = self.device.info
        row_bytes = 8 * sum(
            b.size for routine in routines for b in routine.kernel.buffers if b.space == "problem"
        )
        by_allocation = (info.largest_allocation - first_bytes) // max(stepper.record_bytes, row_bytes)
        by_memory = (int(self.device.free_bytes() * CHUNK_SHARE) - first_bytes) // (
            stepper.record_bytes + row_bytes
        )
        return max(1, min(by_allocation, by_memory))

    def runner(self, records: Records, evaluator: Evaluator, assist: Assist) -> ResidentRunner:
        """The evaluator's programs are bound to the rows of these records."""
        while True:
            try:
                return self._runner(records, evaluator, assist)
            except TeamTooLarge as error:  # Only a built kernel tells its limit.
                most = 1 << error.largest.bit_length() - 1
                self.teams = Teams(*(min(size, most) for size in self.teams))
                self._sizes = [min(size, most) for size in self._sizes]

    def _runner(self, records: Records, evaluator: Evaluator, assist: Assist) -> ResidentRunner:
        inner = evaluator.constraints if isinstance(evaluator, KernelEvaluator) else evaluator
        compiled = inner if isinstance(inner, CompiledEvaluator) else None
        routines, arrays = compiled_routines(compiled.code.programs if compiled else None, self._kinds)
        sizes = self.teams, self._width, self._point_seconds
        launch = Launch(self.device, self._code(routines), DataBuffer(arrays), *sizes, compiled, assist)
        if self._kernel is not None:
            return KernelRunner(records, launch, self._kernel)
        return (SingleRunner if self._is_single else BatchRunner)(records, launch)
