"""A limit on the user's loops.

A search goes to points that the user never chose, and at some an iteration never converges or a tank never
empties. Such a point has no value. Python offers no hook but the debugger's, so the loops' lines are traced.
"""

import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

from thalweg.evaluators.limits.integrations import Endless

MAX_TRIPS = 4 * 10**6  # Some seconds.
LEAST_TRIPS = 2000
SHRINKING = 32  # Each stop divides the limit by this, as the solve has been shown to stray to such points.
ROOM = 4  # The limit stays this far above the shortest loop that has ended, in case all are long.


class LoopLimit:
    """A context in which the loops that begin at these files and lines are stopped after too many trips."""

    def __init__(self, loops: Collection[tuple[str, int]], most_trips: int) -> None:
        self._loops, self._files = loops, {file for file, _ in loops}
        self._most, self._shortest = most_trips, 0
        self.trips = 0  # The most of any call that has ended.

    @property
    def _is_needed(self) -> bool:
        return bool(self._loops)

    def __enter__(self) -> None:
        self._outer = sys.gettrace()
        if self._is_needed:
            sys.settrace(self._on_call)

    def __exit__(self, *_: object) -> None:
        if self._is_needed:
            sys.settrace(self._outer)

    def _on_call(self, frame: FrameType, *_: object) -> Callable[..., Any] | None:
        return frame.f_trace or self._tracer_of(frame)  # A generator that resumes goes on with its count.

    def _tracer_of(self, frame: FrameType) -> Callable[..., Any] | None:
        code = frame.f_code
        if code.co_filename not in self._files:
            return None
        heads = {line for *_, line in code.co_lines() if (code.co_filename, line) in self._loops}
        trips, most = 0, max(self._most, min(ROOM * self._shortest, MAX_TRIPS))

        def on_line(frame: FrameType, event: str, _: object) -> Callable[..., Any]:
            nonlocal trips
            if event == "return":
                self._shortest, self.trips = min(self._shortest or trips, trips), max(self.trips, trips)
            elif frame.f_lineno in heads and (trips := trips + 1) > most:
                self._most = max(self._most // SHRINKING, LEAST_TRIPS)
                self._trace_again()
                raise Endless(f"The loop at {code.co_filename}:{frame.f_lineno} made {most:,} trips.")
            return on_line

        return on_line if heads else None

    def _trace_again(self) -> None:
        """Python ends a trace that raises. The profiler's hook hears of the next call or return."""

        def on_event(*_: object) -> None:
            if sys.gettrace() is None:
                sys.setprofile(outer if callable(outer) else None)
                sys.settrace(self._on_call)

        outer = sys.getprofile()
        sys.setprofile(on_event)
