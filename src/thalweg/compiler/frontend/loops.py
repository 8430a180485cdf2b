"""Running a loop: trip by trip while that is cheap or necessary, and otherwise rolled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from thalweg.compiler.arrays.elements import Index
from thalweg.compiler.errors import CompileError, FinalError
from thalweg.compiler.frontend.rolling import DataOnly, roll
from thalweg.compiler.ir.nodes import Node
from thalweg.compiler.limits import MAX_WHILE_TRIPS

# Empirical. A short loop is unrolled if the operations in all its trips come to no more than the last.
ALWAYS_UNROLLED = 4
SHORT_LOOP = 24
MAX_UNROLLED_WORK = 150
MAX_TRIPS_ON_DATA = 64  # A longer loop on data alone is rolled, as interpreting is slower than Python.
MAX_ATTEMPTS = 3  # The first trips often differ from the rest, as when a total starts as 0 or None.


@dataclass
class Stream:
    """Something to loop over."""

    length: Index
    item: Callable[[Index], Any]
    present: Callable[[Index], Node] | None = None  # For a selection: whether there is an item.


class _Schedule:
    """Decides, before each trip, whether to roll the trips that remain."""

    def __init__(self, run: Any) -> None:
        self.run = run
        self.start = run.work
        self.attempts = 0
        self.waiting_since: int | None = None  # For the parameters to come into a loop on data alone.
        self.failure: CompileError | None = None

    def is_due(self, done: int, remaining: int | None) -> bool:
        work = self.run.work - self.start
        if self.attempts >= MAX_ATTEMPTS or self.run.unrolls_all:
            return False
        if self.waiting_since == self.run.varying_work:
            return remaining is None and done > MAX_TRIPS_ON_DATA
        if remaining is None:
            return done >= ALWAYS_UNROLLED or work > MAX_UNROLLED_WORK / 4
        if remaining > SHORT_LOOP:
            return True
        return remaining >= ALWAYS_UNROLLED and done > 0 and work / done * remaining > MAX_UNROLLED_WORK

    def rolled(
        self, count: Index, trip: Callable[[Node], None], *, capped: bool = False, must: bool = False
    ) -> bool:
        run = self.run
        is_long = (
            self.waiting_since is not None
            if capped
            else not isinstance(count, int) or count > MAX_TRIPS_ON_DATA
        )
        try:
            roll(run, count, trip, capped=capped, if_data_only=must or is_long or run.scope.depth > 0)
        except DataOnly:
            self.waiting_since = run.varying_work
            return False
        except FinalError:
            raise
        except CompileError:
            self.attempts += 1
            if must and self.attempts >= MAX_ATTEMPTS:
                raise
            return False
        run.rolled_trips += count if isinstance(count, int) and not capped else 0
        return True


def run_for(run: Any, stream: Stream, body: Callable[[Any], None]) -> None:
    """Call `body` with each item. Returns for the points that don't jump out."""

    def trip(index: Index) -> None:
        if stream.present is None:
            body(stream.item(index))
        else:
            run.branch(stream.present(index), lambda: body(stream.item(index)))

    if isinstance(stream.length, Node):
        _run_counted(run, stream.length, trip)
        return
    schedule = _Schedule(run)
    for done in range(stream.length):
        remaining = stream.length - done
        if schedule.is_due(done, remaining) and schedule.rolled(
            remaining, lambda i, done=done: trip(i + done)
        ):  # type: ignore[misc]
            return
        trip(done)


def _run_counted(run: Any, count: Node, trip: Callable[[Index], None]) -> None:
    """A loop whose number of trips is known only at run time."""
    limit = min(count.high, MAX_WHILE_TRIPS)
    run.defer(count > limit)
    schedule, end = _Schedule(run), run.target()

    def trip_or_leave(index: Index) -> None:
        run.branch(count <= index, lambda: run.jump(end))
        trip(index)

    def trips() -> None:
        for done in range(limit):
            remaining: Index = limit - done if count.varying else count.apply("minimum", limit) - done
            each = trip_or_leave if count.varying else trip
            if limit > ALWAYS_UNROLLED and schedule.attempts < MAX_ATTEMPTS:
                if schedule.rolled(
                    remaining, lambda i, e=each, done=done: e(i + done), must=limit > SHORT_LOOP
                ):  # type: ignore[misc]
                    return
            trip_or_leave(done)

    run.until(end, trips)


def run_while(run: Any, test: Callable[[], Node], body: Callable[[], None]) -> None:
    """Returns for the points at which `test` has become false."""
    schedule, end = _Schedule(run), run.target()

    def trip(index: Any = None) -> None:
        run.branch(~test(), lambda: run.jump(end))
        body()

    def trips() -> None:
        done = 0
        while True:
            varies = run.path is not end.path
            is_due = varies or schedule.is_due(done, None)
            if is_due and schedule.rolled(MAX_WHILE_TRIPS, trip, capped=True, must=varies):
                return
            trip()
            done += 1

    run.until(end, trips)
