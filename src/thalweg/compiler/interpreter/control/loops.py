"""Running a loop: trip by trip while that is cheap or necessary, and otherwise rolled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from thalweg.compiler.arrays.elements import Index
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.interpreter.control.rolling import DataOnly, roll
from thalweg.compiler.interpreter.control.run import Run
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.ir.trips import count_trips
from thalweg.compiler.limits import MAX_APPENDING_TRIPS, MAX_STATEMENTS, MAX_STEPS, MAX_WHILE_TRIPS

# Empirical. A short loop is unrolled if the operations in all its trips come to no more than the last.
ALWAYS_UNROLLED = 4
SHORT_LOOP = 24
MAX_UNROLLED_WORK = 100
WORK_OF_A_LOOP = 20  # What an inner loop costs LLVM, in operations.
HEAVY_WORK = 5000  # A trip with so much, as one that integrates has, is not unrolled again even once.
MAX_TRIPS_ON_DATA = 64  # A longer loop on data alone is rolled, as interpreting is slower than Python.
MAX_ATTEMPTS = 3  # The first trips often differ from the rest, as when a total starts as 0 or None.

Trip = Callable[[Index], None]


@dataclass(repr=False)
class Stream:
    """Something to loop over."""

    length: Index
    item: Callable[[Index], Any]
    present: Callable[[Index], Node] | None = None  # For a selection: whether there is an item.


class _Counted(Exception):
    """A while loop makes a number of trips that is known now."""


class _Schedule:
    """Decides, before each trip, whether to roll the trips that remain."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.start = self._work()
        self.failures: list[CompileError] = []
        self.waiting_since: int | None = None  # For the parameters to come into a loop on data alone.

    def _work(self) -> int:
        return self.run.work + WORK_OF_A_LOOP * self.run.graph.loops

    @property
    def has_given_up(self) -> bool:
        return len(self.failures) >= MAX_ATTEMPTS

    def is_due(self, done: int, remaining: int | None) -> bool:
        work = self._work() - self.start
        if self.has_given_up or self.run.unrolls_all:
            return False
        if self.waiting_since == self.run.varying_work:
            return remaining is None and done > MAX_TRIPS_ON_DATA
        if remaining is None:
            return done > 0 and (work > 0 or done >= ALWAYS_UNROLLED)
        if remaining > SHORT_LOOP or (remaining > 1 and work >= HEAVY_WORK):
            return True
        return remaining >= ALWAYS_UNROLLED and done > 0 and work / done * remaining > MAX_UNROLLED_WORK

    def rolled(self, count: Index, trip: Trip, *, if_data_only: bool, **options: Any) -> bool:
        run = self.run
        try:
            roll(run, count, trip, if_data_only=if_data_only or run.scope.depth > 0, **options)
        except DataOnly:
            self.waiting_since = run.varying_work
            return False
        except FinalError:
            raise
        except CompileError as error:
            self.failures.append(error.at(run.location))
            return False
        run.rolled_trips += count if isinstance(count, int) and not options else 0
        return True

    def unroll(self, trip: Trip, index: int, remaining: int) -> None:
        """Run one trip. If the loop won't roll and the rest would pass a limit, say so now."""
        run = self.run
        size, steps = run.graph.size, run.steps
        trip(index)
        is_too_long = (run.graph.size - size) * remaining > MAX_STATEMENTS
        if self.has_given_up and (is_too_long or (run.steps - steps) * remaining > MAX_STEPS):
            raise self.failures[-1]


def _shifted(trip: Trip, start: int, index: Index) -> None:
    trip(index + start)


def run_for(run: Run, stream: Stream, body: Callable[[Any], None]) -> None:
    """Call `body` with each item. Returns for the points that don't jump out."""

    def trip(index: Index) -> None:
        if stream.present is None:
            body(stream.item(index))
        else:
            run.branch(stream.present(index), lambda: body(stream.item(index)))

    if isinstance(stream.length, Node):
        _run_uncertain(run, stream.length, trip)
        return
    schedule = _Schedule(run)
    for done in range(stream.length):
        left = stream.length - done
        is_due = schedule.is_due(done, left)
        if is_due and schedule.rolled(
            left, partial(_shifted, trip, done), if_data_only=left > MAX_TRIPS_ON_DATA
        ):
            return
        schedule.unroll(trip, done, left)


def _run_uncertain(run: Run, count: Node, trip: Trip) -> None:
    """A loop whose number of trips is known only at run time."""
    limit = min(count.high, MAX_WHILE_TRIPS)
    run.defer(count > limit)
    if count.high > limit and run.location and not run.frame.is_a_rule:
        run.long_loops.add(run.location)
    schedule, end = _Schedule(run), run.target()

    def trip_or_leave(index: Index) -> None:
        run.branch(count <= index, lambda: run.jump(end))
        trip(index)

    def trips() -> None:
        for done in range(limit):
            left = limit - done if count.varying else count.apply("minimum", limit) - done
            each = partial(_shifted, trip_or_leave if count.varying else trip, done)
            may_roll = limit > ALWAYS_UNROLLED and not schedule.has_given_up
            if may_roll and schedule.rolled(left, each, if_data_only=True):
                return
            schedule.unroll(trip_or_leave, done, limit - done)

    run.until(end, trips)


def run_while(run: Run, test: Callable[[], Node], body: Callable[[], None]) -> None:
    """Returns for the points at which `test` has become false."""
    schedule, end, tests, head = _Schedule(run), run.target(), [], run.location

    def trip(index: Any = None) -> None:
        tests.append(test())
        run.branch(~tests[-1], lambda: run.jump(end))
        body()

    def review() -> None:
        if (count := count_trips(tests[-1], run.scope, MAX_WHILE_TRIPS)) is not None:
            raise _Counted(count)

    def trips() -> None:
        while True:
            varies = run.path is not end.path
            if varies and schedule.has_given_up:
                raise schedule.failures[-1]
            is_long = varies or schedule.waiting_since is not None
            if (varies or schedule.is_due(len(tests), None)) and schedule.rolled(
                MAX_WHILE_TRIPS, trip, if_data_only=is_long, review=review, appending_cap=MAX_APPENDING_TRIPS
            ):
                if head and not run.frame.is_a_rule:
                    run.open_loops.add(head)
                return
            trip()

    def whole() -> None:
        try:
            trips()
        except _Counted as counted:
            run_for(run, Stream(counted.args[0], lambda index: test()), lambda _: body())
            test()

    run.until(end, whole)
