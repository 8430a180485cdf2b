"""A solve as the planner sees it, and the terms of the models that predict its time and memory.

Each model is linear: a sum of non-negative coefficients times the terms below, in this order.
"""

from typing import NamedTuple

OPERATIONS = ("arithmetic", "divide", "transcendental", "memory")
METHODS = ("classic", "shade", "descent")
LANES = 16  # As many points as one call of compiled code takes, on the widest CPUs.


class Workload(NamedTuple):
    method: str
    size: int  # Variables.
    width: int  # Points in a usual request.
    evaluations: float  # Expected, for each problem.
    problems: int | None
    itemsize: int
    record_bytes: int
    row_bytes: int = 0  # Of one problem's data in a batch.
    # The rest describe compiled code. A cost that runs as Python has no counts.
    counts: dict[str, float] | None = None  # Operations in one evaluation.
    scratch_bytes: int = 0  # For one thread, with what a gradient needs.
    data_bytes: int = 0

    @property
    def mode(self) -> str:
        return "single" if self.problems is None else "batch"


class Pacing(NamedTuple):
    """What runners go by, in cutting up the work."""

    threads: int
    problems: int | None
    width: int
    point_seconds: float  # Predicted.
    descends: bool = False  # Whether it is one problem, whose usual request is for one derived gradient.


def engine_terms(work: Workload, chunk: int) -> tuple[float, ...]:
    """Set-up for each chunk and each problem; and the stepper's work for each request and each point."""
    problems = work.problems or 1
    points = problems * work.evaluations
    coordinates = points * work.size
    # A basis costs size^2 for each point, up to the size at which the search stops keeping one.
    squares = coordinates * work.size if work.size <= 100 else 0.0
    return (
        -(-problems // chunk),
        problems * work.record_bytes,
        points / work.width,
        points,
        coordinates,
        squares,
    )


def thread_terms(work: Workload, shared_seconds: float, threads: int) -> tuple[float, ...]:
    """What threads add to a perfect sharing of the work: waste, starting them, and handing over requests."""
    requests = work.evaluations / work.width if work.problems is None else 0.0
    return shared_seconds * (1 - 1 / threads), threads - 1, requests


def device_terms(work: Workload, cost_seconds: float, engine_seconds: float) -> tuple[float, ...]:
    """From the times of one CPU core: set-up, transfers, throughput, and the latency of one problem."""
    problems = work.problems or 1
    moved = problems * (work.record_bytes + work.row_bytes) + work.data_bytes
    latency = (
        work.evaluations / work.width if work.problems is None else (cost_seconds + engine_seconds) / problems
    )
    return 1, moved, cost_seconds, engine_seconds, latency


def memory_terms(work: Workload, chunk: int, threads: int) -> tuple[float, ...]:
    """Python's own objects, the records of a chunk, the results, and the compiled cost's data and scratch."""
    results = (work.problems or 1) * (2 * work.size * work.itemsize + 64)
    lanes = LANES if work.width > 1 or work.problems else 1
    scratch = 0 if work.counts is None else threads * (work.scratch_bytes + lanes * 16 * work.size)
    return 1, chunk * work.record_bytes, results, work.data_bytes + chunk * work.row_bytes + scratch
