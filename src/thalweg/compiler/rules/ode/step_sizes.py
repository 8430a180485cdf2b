"""The problem as the integrator takes it, and the length of each step.

The first step and the control of the error are those of Hairer, Nørsett and Wanner (1993), section II.4, with
SciPy's constants, so that an explicit method takes SciPy's steps.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from thalweg.compiler.arrays.trace import current
from thalweg.compiler.arrays.values import Array
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.rules.formulas import maximum, minimum, power, precision, real, sqrt, with_slopes
from thalweg.compiler.rules.ode.functions import Function
from thalweg.compiler.rules.ode.stages import Scheme
from thalweg.compiler.rules.ode.vectors import Rows, Vector, control, span, table, totals

SAFETY, MIN_FACTOR, MAX_FACTOR = 0.9, 0.2, 10.0


class StepLimits(NamedTuple):
    first: Node | None
    shortest: Node  # Python gets a point that needs a shorter one.
    longest: Node
    stops: tuple[float, ...] = ()  # Times that no step may cross.


class InitialValueProblem(NamedTuple):
    rates: Function
    t0: Node
    t1: Node
    y0: Array
    rtol: np.ndarray
    atol: np.ndarray
    scheme: Scheme
    limits: StepLimits
    follows_scipy: bool  # Whether its steps are SciPy's, and so its failures too.


class StepSizes:
    def __init__(self, problem: InitialValueProblem) -> None:
        self.problem, self.exponent = problem, 1 / (problem.scheme.tableaus[0].order + 1)
        self._rtol, self._atol = table(problem.rtol), table(problem.atol)
        self.direction = (control(problem.t1) < control(problem.t0)).select(-1.0, 1.0)

    def is_past(self, time: Node, mark: Node) -> Node:
        return self.direction * control(time) > self.direction * control(mark)

    def scale(self, i: Node, *states: Vector) -> Node:
        """The error that a component may have, so that the mean of the squared ratios is SciPy's norm."""
        if not self.problem.rates.is_complex:
            return self._atol(i) + functools.reduce(maximum, [abs(y(i)) for y in states]) * self._rtol(i)
        size = functools.reduce(maximum, [y(i).apply("hypot", y(i ^ 1)) for y in states])
        return (self._atol(i) + size * self._rtol(i)) * math.sqrt(0.5)

    def first(self, y: Vector) -> tuple[Node, Node]:
        """Its length, and the trouble in the two evaluations that choose it."""
        problem, n = self.problem, self.problem.rates.size
        if problem.limits.first is not None:
            return problem.limits.first, real(0.0)
        # Zeros, the rates at the start, and the rates after an Euler step.
        interval, rates = abs(problem.t1 - problem.t0), Rows(3, n)

        def squares(i: Node) -> list[Node]:
            scale = self.scale(i, y)
            return [
                (ratio := part / scale) * ratio for part in (y(i), rates[1, i], rates[2, i] - rates[1, i])
            ]

        for k in span(3 * n):
            rates[0, k] = 0.0
        with current().graph.loop(2) as region:
            trip, (h0, h1, trouble) = region.loop.index, (region.carry(real(0.0)) for _ in range(3))
            h = self.direction * h0.current
            keep = functools.partial(rates.set, trip + 1)
            found = problem.rates(problem.t0 + h, lambda i: y(i) + h * rates[trip, i], keep)
            d0, d1, change = (sqrt(total * (1 / n)) for total in totals("add", n, squares))
            is_slight = (control(d0) < 1e-5) | (control(d1) < 1e-5)
            h0.next = minimum(is_slight.select(1e-6, 0.01 * d0 / d1), interval)
            d2 = change / h0.next
            largest = (control(d2) > control(d1)).select(d2, d1)
            usual = power(0.01 / largest, self.exponent)
            h1.next = (control(largest) <= 1e-15).select(maximum(h0.next * 1e-3, 1e-6), usual)
            trouble.next = trouble.current.equals(0.0).select(found, trouble.current)
        return minimum(minimum(100.0 * h0.result, h1.result), interval), trouble.result

    def end(self, t: Node, length: Node, is_retry: Node, moves: Node) -> tuple[Node, Node]:
        """Where an attempt ends, and whether it would be shorter than ten spacings of the reals.

        Unless it `moves`, derivatives hold that end fixed.
        """
        limits, now, eps = self.problem.limits, abs(control(t)), float(precision().eps)
        # The spacing, with no call of nextafter (Rump et al. 2009).
        shortest = 10.0 * maximum((now + now * (eps / 2 * (1 + eps))) - now, float(precision().tiny))
        length = is_retry.select(length, minimum(maximum(length, shortest), limits.longest))
        end = t + self.direction * length
        end = (
            control(end)
            if moves.is_constant(False)
            else with_slopes(end, (end, real(moves))).apply("step_end")
        )
        for stop in map(real, limits.stops):
            end = (self.is_past(stop, t) & self.is_past(end, stop)).select(stop, end)
        is_short_of_t1 = self.is_past(self.problem.t1, end) | control(end).differs(control(end))
        return is_short_of_t1.select(end, self.problem.t1), control(length) < shortest

    def factor(self, squared_error: Node, is_retry: Node) -> Node:
        # NaN counts as large. Extremes would send the vector `pow` down its slow path.
        bounded = (control(squared_error) < 1e30).select(maximum(squared_error, 1e-30), 1e30)
        factor = SAFETY * power(bounded, -0.5 * self.exponent)
        return minimum(maximum(factor, MIN_FACTOR), is_retry.select(1.0, MAX_FACTOR))
