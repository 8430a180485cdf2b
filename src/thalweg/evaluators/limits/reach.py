"""How far from its start a global fit may take a function that runs as Python.

Such a function's work may depend on a parameter, as a filter's does on its width, and at a wild trial it
would then take hours or all the memory. A point that needs far more than the start does has no value. Work is
counted, never timed, so that one seed gives one result.
"""

import math
import re
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from linecache import getline
from time import monotonic
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np

from thalweg.evaluators.limits.integrations import Endless, IntegrationLimit, no_value_after
from thalweg.evaluators.limits.loops import MAX_TRIPS, LoopLimit

Value = TypeVar("Value")
Function = Callable[[np.ndarray], object]

# All empirical.
GROWTH = 24  # Of each kind of work, over the start's.
LEAST_ELEMENTS, LEAST_LINES, LEAST_STEPS, LEAST_TRIPS = 4096, 1024, 512, 20_000
MARGIN = 8  # An answer has room if it needs no more than this share of the steps and trips.
DECADES = 6  # That are scouted on each side of the start.
_WHILE = re.compile(r"\s*while\b")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _Survey(LoopLimit):
    """One call, traced: its lines and `while` loops outside libraries, its solvers' steps and its arrays."""

    def __init__(self, function: Function, x: np.ndarray, most_trips: int, steps: IntegrationLimit) -> None:
        self.loops: set[tuple[str, int]] = set()
        super().__init__(self.loops, most_trips)
        self.lines, self.is_endless, self._seen = 0.0, False, set[CodeType]()
        self._solver: FrameType | None = None  # SciPy's. What it calls back says only that it is in trouble.
        self.arrays: dict[tuple[CodeType, str], int] = {}  # The largest size of each function's variables.
        with suppress(Exception), steps, self:  # The fit may never come here, so this is no reason to end it.
            try:
                function(x.copy())
            except Endless:
                self.is_endless = True
            except MemoryError:
                self.lines = math.inf
        self.steps = steps.steps

    def outgrows(self, first: "_Survey") -> bool:
        """An array may grow to the size of the data, as one does that a mask selects."""
        data = max(first.arrays.values(), default=0)
        return self.lines > max(GROWTH * first.lines, LEAST_LINES) or any(
            size > max(GROWTH * first.arrays.get(name, data), data, LEAST_ELEMENTS)
            for name, size in self.arrays.items()
        )

    @property
    def _is_needed(self) -> bool:
        return True

    def _tracer_of(self, frame: FrameType) -> Callable[..., Any]:
        code, file = frame.f_code, frame.f_code.co_filename
        frame.f_trace_lines = is_own = not file.startswith(_LIBRARIES)
        if is_own and code not in self._seen:
            self._seen.add(code)
            self._files.add(file)
            self.loops |= {(file, n) for *_, n in code.co_lines() if n and _WHILE.match(getline(file, n))}
        if self._solver is None and frame.f_globals.get("__name__", "").startswith("scipy."):
            self._solver = frame
        count = super()._tracer_of(frame)

        def on_event(frame: FrameType, event: str, value: object) -> Callable[..., Any]:
            if count:
                count(frame, event, value)
            elif event == "line" and self._solver is None:
                self.lines += 1
            if event == "return" and frame is self._solver:
                self._solver = None
            for name, held in (("", value), *frame.f_locals.items()) if event == "return" else ():
                if type(held) is np.ndarray:
                    self.arrays[code, name] = max(self.arrays.get((code, name), 0), held.size)
            return on_event

        return on_event


@dataclass(eq=False)
class Reach:
    # For each variable, the sizes within which the function's arrays and loops stay short.
    smallest: np.ndarray
    largest: np.ndarray
    steps: int  # For an integration, or 0 if the start makes none.
    trips: int
    loops: frozenset[tuple[str, int]]
    calls: int = 1  # That were made to find this out.

    @classmethod
    def around(
        cls, function: Function, start: np.ndarray, lower: np.ndarray, upper: np.ndarray, deadline: float
    ) -> "Reach":
        """Each variable goes out by decades, so that no call needs very much more than the last."""
        first = _Survey(function, start, MAX_TRIPS, IntegrationLimit())
        steps = first.steps and max(GROWTH * first.steps, LEAST_STEPS)
        trips = max(GROWTH * first.trips, LEAST_TRIPS)
        reach = cls(np.zeros(len(start)), np.full(len(start), math.inf), steps, trips, frozenset(first.loops))
        for j in range(len(start)):
            for factor, sizes in ((10.0, reach.largest), (0.1, reach.smallest))[: 1 + bool(start[j])]:
                point = start.copy()
                for _ in range(DECADES):
                    last, point[j] = point[j], np.clip(point[j] * factor or 1, lower[j], upper[j])
                    if point[j] in (last, 0) or monotonic() >= deadline:
                        break
                    reach.calls += 1
                    if is_grown := (survey := reach._survey(function, point)).outgrows(first):
                        sizes[j] = math.sqrt(abs(last * point[j])) or abs(point[j]) / 2
                    if is_grown or survey.is_endless:
                        break
        return reach

    @property
    def is_unlimited(self) -> bool:
        return not (self.steps or self.loops or self.smallest.any() or np.isfinite(self.largest).any())

    def _integration_limit(self) -> IntegrationLimit:
        steps = self.steps or LEAST_STEPS
        return IntegrationLimit(steps, steps // MARGIN)

    def _survey(self, function: Function, x: np.ndarray) -> _Survey:
        return _Survey(function, x, self.trips, self._integration_limit())

    def has_room(self, function: Function, x: np.ndarray) -> bool:
        """Whether the limits are too far from this point to have held a descent back. It takes one call."""
        survey = self._survey(function, x)
        is_inside = ((abs(x) >= 1.5 * self.smallest) & (1.5 * abs(x) <= self.largest)).all()
        is_short = (
            MARGIN * survey.steps <= (self.steps or LEAST_STEPS) and MARGIN * survey.trips <= self.trips
        )
        return bool(is_inside and is_short)

    def limiting(self, function: Callable[..., Value]) -> Callable[..., Value]:
        """The function, raising Endless at a point out of reach."""

        def limited(p: np.ndarray, *data: object) -> Value:
            if (abs(p) < self.smallest).any() or (abs(p) > self.largest).any():
                raise Endless("The function would need far more work here than at the start.")
            with self._integration_limit(), LoopLimit(self.loops, self.trips):
                try:
                    return function(p, *data)
                except Exception as error:
                    no_value_after(error)  # Only within the limit is it known that a solver has failed.
                    raise Endless(str(error)) from error

        return limited
