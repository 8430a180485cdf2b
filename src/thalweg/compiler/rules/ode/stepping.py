"""The loop over steps, in which each point has its own time, step and method."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from thalweg.compiler.arrays.trace import current
from thalweg.compiler.interpreter.control.loops import HEAVY_WORK
from thalweg.compiler.ir.graph import Region
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.limits import (
    MAX_ODE_STEPS,
    MAX_PROGRESS_GROWTH,
    MAX_STIFF_STEPS,
    MIN_FOLLOWED_STEPS,
    PROGRESS_WINDOW,
)
from thalweg.compiler.rules.formulas import cases, maximum, real
from thalweg.compiler.rules.ode.functions import TO_PYTHON
from thalweg.compiler.rules.ode.jumps import end_with_jumps
from thalweg.compiler.rules.ode.stages import Attempt, Stages
from thalweg.compiler.rules.ode.step_sizes import InitialValueProblem, StepSizes
from thalweg.compiler.rules.ode.vectors import control, reader

MAX_ATTEMPTS = 10**8  # The bound on a point's work comes first.

# All empirical. A stiffness is h times the dominant eigenvalue, as a share of the most that is stable.
MAX_RAISES = 8  # Our own steps are shortened where the function raises, but Python gets a point with many.
STIFF_ABOVE, MILD_BELOW = 0.6, 0.45
PATIENCE = 10  # Such steps before a change of method.
MIN_STEPS_LEFT = 20  # With fewer, a change to the implicit method doesn't pay.
# Derivatives follow the lengths of the steps too if the tolerance is so loose that a descent would see the
# difference. They cease to once stability limits an explicit method for good, as its steps are then chaotic.
LOOSE_ABOVE = 2e-7
CHAOTIC_ABOVE, CHAOTIC_STEPS = 0.8, 6


@dataclass
class TimeStep:
    """An attempt, as those who record the solution see it. They may change the last three."""

    t: Node
    h: Node
    is_accepted: Node
    number: Node  # Of steps accepted before it.
    end: Node
    is_last: Node
    gives_up: Node


class Recorder(Protocol):
    def record(self, step: TimeStep) -> None: ...


Observer = TypeVar("Observer", bound=Recorder)


class Integration:
    """`steps` emits the loop. Afterwards these attributes are its outcome, and so is row 0 of `state`."""

    t: Node
    count: Node
    has_failed: Node
    has_strayed: Node  # Whether any step was not SciPy's own.
    trouble: Node

    def __init__(self, problem: InitialValueProblem) -> None:
        self.problem, self.rates, self.size, trace = problem, problem.rates, problem.rates.size, current()
        self.sizes = StepSizes(problem)
        self.stages = Stages(problem.rates, problem.scheme, self.sizes.scale)
        self.state, self.is_past = self.stages.state, self.sizes.is_past
        self.state.fill(0, reader(problem.y0))
        self._home, self._before, self._within = trace.graph.region, list[object](), list[object]()
        trace.graph.statements.append(self._before)
        trace.work += HEAVY_WORK

    @contextmanager
    def steps(self) -> Iterator[TimeStep]:
        trace, problem, sizes = current(), self.problem, self.sizes
        graph, (first_step, first_trouble) = trace.graph, sizes.first(self.state.row(0))
        if not problem.follows_scipy:
            first_trouble = first_trouble.differs(0.0).select(TO_PYTHON, 0.0)
        is_wanted = control(real(trace.path & ~trace.raised)).differs(0.0) & first_trouble.equals(0.0)
        with graph.loop(MAX_ATTEMPTS) as region:
            region.loop.is_interpreted, self._region = True, region
            t, length, trouble, running = map(
                region.carry, (problem.t0, first_step, first_trouble, is_wanted)
            )
            is_retry, failed, strayed = (region.carry(graph.false) for _ in range(3))
            count = region.carry(graph.constant(0))
            count.current.low = count.result.low = 0
            count.current.high = count.result.high = MAX_ATTEMPTS
            method = _Method(region, problem)
            end, is_too_short = sizes.end(t.current, length.current, is_retry.current, method.ends_move)
            is_trying, h = running.current & ~is_too_short, end - t.current
            attempt = self.stages.attempt(t.current, h, method.is_implicit, is_trying)
            error, new_trouble = self._judged(attempt, method.error(attempt), is_trying)
            is_accepted = is_trying & (control(error) < 1.0) & new_trouble.equals(0.0)
            is_last = is_accepted & ~self.is_past(problem.t1, end)
            # A step that is NaN never gets too short, and SciPy would go on for ever.
            is_lost = is_trying & ~is_last & ~(abs(control(h)) >= problem.limits.shortest)
            is_lost |= is_trying & ~is_last & _is_endless(region, problem, t.current, method.most_steps)
            step = self._step = TimeStep(t.current, h, is_accepted, count.current, end, is_last, is_lost)
            yield step
            graph.statements.append(self._within)
            at_end = end_with_jumps(self.stages, t.current, h, step.end, is_accepted)
            self.state.fill(0, lambda i: is_accepted.select(at_end(i), self.state[0, i]))
            method.review(attempt.stiffness, is_accepted, count.current, control((problem.t1 - end) / h))
            t.next = is_accepted.select(step.end, t.current)
            length.next = abs(h) * sizes.factor(error, is_retry.current)
            is_retry.next, count.next = ~is_accepted, count.current + is_accepted
            failed.next = failed.current | (running.current & is_too_short)
            strayed.next = strayed.current | (running.current & method.is_implicit)
            trouble.next = cases(~is_trying, trouble.current, step.gives_up, TO_PYTHON, new_trouble)
            running.next = is_trying & ~step.is_last & trouble.next.equals(0.0)
            region.stop_unless(running.next)
        self.t, self.count, self.has_failed = t.result, count.result, failed.result
        self.has_strayed = strayed.result if problem.follows_scipy else graph.true
        self.trouble = running.result.select(TO_PYTHON, trouble.result)

    def observe(self, make: Callable[["Integration"], Observer]) -> Observer:
        """Add a recorder to the finished loop. It is made before the first step."""
        trace = current()
        with trace.back_in(self._home, self._before):
            recorder = make(self)
        with trace.back_in(self._region, self._within):
            recorder.record(self._step)
        return recorder

    def _judged(self, attempt: Attempt, error: Node, is_trying: Node) -> tuple[Node, Node]:
        """The squared error, and the trouble that ends the integration."""
        if self.problem.follows_scipy:
            return error, attempt.trouble
        raises, has_raised = self._region.carry(real(0.0)), attempt.trouble.differs(0.0)
        raises.next = raises.current + (has_raised & is_trying)
        return has_raised.select(math.inf, error), (raises.next > MAX_RAISES).select(TO_PYTHON, 0.0)


def _is_endless(region: Region, problem: InitialValueProblem, t: Node, most_steps: Node) -> Node:
    """Whether this attempt ends a window at whose pace too many more are needed."""
    zero, t = control(real(0.0)), control(t)
    attempts, mark, last_advance = map(region.carry, (zero, control(problem.t0), zero))
    is_due, advance = attempts.current >= PROGRESS_WINDOW, abs(t - mark.current)
    attempts.next, mark.next = is_due.select(0.0, attempts.current + 1.0), is_due.select(t, mark.current)
    last_advance.next = is_due.select(advance, last_advance.current)
    is_slow = advance * most_steps <= abs(control(problem.t1) - t) * PROGRESS_WINDOW
    return is_due & is_slow & (advance <= MAX_PROGRESS_GROWTH * last_advance.current)


class _Method:
    """Which method each point is using, and what follows from the stiffness of its steps."""

    def __init__(self, region: Region, problem: InitialValueProblem) -> None:
        self.scheme, graph = problem.scheme, region.graph
        self._least_count = MIN_FOLLOWED_STEPS if problem.follows_scipy else 0
        self._choice = region.carry(graph.false)
        self._evidence, self._unstable = region.carry(real(0.0)), region.carry(real(0.0))
        is_fixed = not (self.scheme.explicit and self.scheme.band)
        self.is_implicit = graph.constant(not self.scheme.explicit) if is_fixed else self._choice.current
        is_loose = problem.rates.is_smooth and bool(max(problem.rtol.max(), problem.atol.max()) > LOOSE_ABOVE)
        is_spared = bool(self.scheme.band) and not problem.follows_scipy
        self.ends_move = ((self._unstable.current < CHAOTIC_STEPS) | is_spared) & is_loose
        is_held_back = (self._unstable.current > PROGRESS_WINDOW / 4) & (not self.scheme.band)
        self.most_steps = is_held_back.select(real(float(MAX_STIFF_STEPS)), float(MAX_ODE_STEPS))

    def error(self, attempt: Attempt) -> Node:
        """Squared, against the tolerance."""
        if self.scheme.band or len(attempt.norms) == 1:
            return functools.reduce(maximum, attempt.norms)
        # From estimates of orders 5 and 3 (Hairer, Nørsett and Wanner 1993, section II.10).
        fifth, third = attempt.norms
        both = fifth + 0.01 * third
        return control(both).equals(0.0).select(0.0, fifth * (fifth / both))

    def review(self, stiffness: Node, is_accepted: Node, count: Node, steps_left: Node) -> None:
        self._unstable.next += is_accepted & (stiffness > CHAOTIC_ABOVE)
        is_stiff = (stiffness > STIFF_ABOVE) & (steps_left > MIN_STEPS_LEFT) & (count >= self._least_count)
        is_misplaced = self.is_implicit.select(stiffness < MILD_BELOW, is_stiff)
        before = self._evidence.current
        evidence = is_accepted.select(maximum(before + is_misplaced.select(1.0, -0.5), 0.0), before)
        changes = evidence >= PATIENCE
        self._choice.next, self._evidence.next = self.is_implicit ^ changes, changes.select(0.0, evidence)
