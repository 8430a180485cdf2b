"""What `solve_ivp` returns. Its attributes are made as the cost reads them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from thalweg.compiler.arrays.building import as_array
from thalweg.compiler.arrays.elementwise import anywhere
from thalweg.compiler.arrays.rules import rule
from thalweg.compiler.arrays.selections import leading
from thalweg.compiler.arrays.trace import FixedLengths, current
from thalweg.compiler.arrays.values import Array, LateSelection, Scalar, Selection, Shortfall, Transposed
from thalweg.compiler.errors import CompileError
from thalweg.compiler.interpreter.boundary import Concretion
from thalweg.compiler.interpreter.choices import by_cases
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.interpreter.values.objects import OneOf, Option
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.rules.arguments import inexact, require
from thalweg.compiler.rules.formulas import cases, minimum
from thalweg.compiler.rules.ode.events import Events, Occurrences
from thalweg.compiler.rules.ode.recorders import Ends, Interpolants, Samples
from thalweg.compiler.rules.ode.stepping import Integration
from thalweg.compiler.rules.stand_ins import stand_in

MESSAGES = (  # By status, from -1. They are SciPy's, as a cost may test them.
    "Required step size is less than spacing between numbers.",
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
)
END_SLACK = 1e-9  # Of the span. A time that rounding puts just beyond an end is still within it.


class Sampled:
    """`t` and the transpose of `y`, at the times of `t_eval` that were reached."""

    def __init__(self, samples: Samples, may_end: bool) -> None:
        self.scope, self.reached, self.total = current().scope, samples.count.get(), samples.total
        self.may_end, self.wholes = may_end, {"t": samples.own_times(), "y": samples.array()}
        self.selections = {name: leading(whole, self.reached) for name, whole in self.wholes.items()}

    def part(self, name: str) -> Array | Selection:
        trace, whole = current(), self.wholes[name]
        if name == "y":
            trace.defer(self.reached.equals(0))  # SciPy then has a list.
        if self.may_end and trace.fixed_lengths < FixedLengths.DESPITE_EVENTS:
            trace.varying_lengths.add(FixedLengths.DESPITE_EVENTS)
            return self.selections[name]
        where = self.reached < self.total
        if trace.scope is self.scope:  # The points that never took this attribute can't be reading it.
            earlier = whole.storage.shortfall
            where = (trace.path & where) | (earlier.where if earlier else False)
        whole.storage.shortfall = Shortfall(whole.size // self.total, self.reached, where)
        return whole


class Stepped:
    """`t` and the transpose of `y`, where there is no `t_eval`."""

    def __init__(self, integration: Integration) -> None:
        self.integration, self.scope = integration, current().scope
        self.selections: dict[str, Selection] = {}

    def part(self, name: str) -> Selection:
        integration = self.integration
        current().defer(integration.has_failed)  # Where it stopped is a matter of rounding.
        last = integration.rates.states(integration.state) if name == "y" else as_array(Scalar(integration.t))
        return LateSelection(lambda: self._every(name), last)

    def _every(self, name: str) -> Selection:
        integration, trace = self.integration, current()
        if not integration.problem.follows_scipy:
            raise CompileError(
                "reads the solution at solve_ivp's own steps, which compiles only for an explicit method "
                "in float64; t_eval or dense_output would compile"
            )
        if not self.selections:
            ends = integration.observe(Ends)
            with trace.back_in(self.scope):
                count = minimum(integration.count + 1, ends.room)
                self.selections["t"] = leading(ends.times.array(ends.room), count)
                self.selections["y"] = leading(integration.rates.states(ends.values, ends.room), count)
        trace.defer(integration.has_strayed | (integration.count >= len(self.selections[name].values)))
        return self.selections[name]


class Integrated(Option):
    """A finished integration."""

    def __init__(
        self, integration: Integration, samples: Samples | None, events: Events | None, is_dense: bool
    ) -> None:
        self.integration, self.is_dense, self.scope = integration, is_dense, current().scope
        has_ended = events.has_ended() if events else current().graph.false
        self.status = cases(integration.has_failed, -1, has_ended, 1, 0)
        self.occurrences = [(record, record.count.get()) for record in events.records] if events else None
        may_end = any(record.event.terminal < np.inf for record, _ in self.occurrences or ())
        self.path = Sampled(samples, may_end) if samples else Stepped(integration)
        self._interpolants: Interpolants | None = None

    def dense(self, times: Array) -> Array:
        """The solution as [time][state]."""
        integration, direction, trace = self.integration, self.integration.sizes.direction, current()
        trace.defer(integration.has_failed)
        # Beyond the ends, an interpolant of our own has no accuracy to share.
        slack, is_past = END_SLACK * (integration.t - integration.problem.t0), integration.is_past
        start, end = integration.problem.t0 - slack, integration.t + slack
        trace.defer(integration.has_strayed & anywhere(lambda t: is_past(start, t) | is_past(t, end), times))
        if direction.op != "const" or (known := times.known()) is None or np.isnan(known).any():
            self._interpolants = self._interpolants or integration.observe(Interpolants)
            return self._interpolants.at(times)
        order = np.argsort(direction.value * known, kind="stable")
        ordered = Array.of(known[order])
        values = integration.observe(lambda _: Samples(integration, ordered, extends=True)).array()
        return values if (np.diff(order) == 1).all() else as_array(values[np.argsort(order)])

    def end(self, op: str) -> Scalar:
        """The "minimum" or the "maximum" of the times that were passed."""
        current().defer(self.integration.has_failed)
        return Scalar(self.integration.t.apply(op, self.integration.problem.t0))

    def of_events(self, name: str) -> list[Selection] | None:
        if self.occurrences is None:
            return None
        return [self._of_event(name, record, count) for record, count in self.occurrences]

    def _of_event(self, name: str, record: Occurrences, count: Node) -> Selection:
        if record.event.terminal > record.room:
            current().defer(count > record.room)
        states = self.integration.rates.states
        rows = states(record.states, record.room) if name == "y" else record.times.array(record.room)
        found = leading(rows, minimum(count, record.room))
        found.is_flat_if_empty = name == "y"
        return found


@stand_in("a dense solution")
class DenseSolution(NamedTuple):
    outcome: Integrated

    @rule(mutates=True)
    def __call__(self, t: object) -> object:
        times = as_array(inexact(t))
        require(times.ndim < 2 and times.size and times.kind == "f", "evaluates a solution at such times")
        values = _of_each(self.outcome, lambda outcome: outcome.dense(times.ravel()))
        assert isinstance(values, Array)
        return values.T if times.ndim else values[0]

    def __getattr__(self, name: str) -> object:
        require(name in ("t_min", "t_max"), f"uses .{name} of a dense solution")
        return _of_each(
            self.outcome, lambda outcome: outcome.end("minimum" if name == "t_min" else "maximum")
        )


@stand_in("a result of solve_ivp")
class IvpResult(NamedTuple):
    outcome: Integrated

    def __getattr__(self, name: str) -> object:
        return _of_each(self.outcome, partial(_attribute, name))

    def __getitem__(self, name: str) -> object:  # type: ignore[override]
        return _of_each(self.outcome, partial(_attribute, name))


def _of_each(held: object, use: Callable[[Integrated], object]) -> object:
    """After a branch or a loop, a result holds one of several outcomes, or one that is out of reach."""
    run = cast(Run, current())
    if isinstance(held, OneOf):
        return by_cases(run, held, lambda outcome: Concretion(run).adopt(_of_each(outcome, use)))
    if not (isinstance(held, Integrated) and held.scope.encloses(run.graph.region)):
        raise CompileError("keeps a result of solve_ivp beyond a long loop; keeping its arrays would compile")
    return use(held)


def _attribute(name: str, outcome: Integrated) -> object:
    match name:
        case "t":
            return outcome.path.part("t")
        case "y":
            rows = outcome.path.part("y")
            if isinstance(rows, Selection):
                return Transposed(rows)
            return Array(rows.storage, rows.shape[::-1], rows.strides[::-1])
        case "t_events" | "y_events":
            return outcome.of_events(name[0])
        case "sol":
            return DenseSolution(outcome) if outcome.is_dense else None
        case "status":
            return Scalar(outcome.status, "python")
        case "success":
            return Scalar(~outcome.integration.has_failed, "python")
        case "message":
            options = OneOf.ordered(MESSAGES)
            failed, reached, ended = map(options.index, MESSAGES)
            code = cases(outcome.status < 0, failed, outcome.status > 0, ended, reached)
            return OneOf(options, Scalar(code, "python"))
    raise CompileError(f"uses .{name} of a result of solve_ivp, which can't be compiled")
