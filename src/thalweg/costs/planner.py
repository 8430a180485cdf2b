"""Chooses the device, the threads and the chunk size of a solve."""

import os
from functools import cache
from typing import NamedTuple

from thalweg.costs.plan import Plan

# Empirical seconds for one operation of one point, in a vector lane.
OPERATION_SECONDS = {"arithmetic": 5e-11, "memory": 5e-11, "divide": 2e-10, "transcendental": 8e-10}
# A request shorter than this loses more to handing it over than a second thread gains.
SHARED_REQUEST_SECONDS = 1e-5
CHUNK_BYTES = 2**24


class Workload(NamedTuple):
    stepper: str
    size: int  # Variables.
    width: int  # Points in a usual request.
    problems: int | None
    record_bytes: int
    counts: dict[str, float] | None  # Operations in one evaluation; None for a cost that runs as Python.


@cache
def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_plan(workload: Workload, device: str, threads: int | None) -> Plan:
    """`device` may be "auto" and `threads` None, which leave the choice open."""
    plan = Plan(compiled=workload.counts is not None, problems=workload.problems)
    plan.device = "cpu" if device == "auto" else device
    plan.chunk = max(1, min(workload.problems or 1, CHUNK_BYTES // workload.record_bytes))
    if workload.counts is None:
        return plan
    plan.point_seconds = 1e-9 * workload.size + sum(
        OPERATION_SECONDS[kind] * count for kind, count in workload.counts.items()
    )
    plan.request_seconds = plan.point_seconds * workload.width
    if workload.problems is not None:
        plan.threads = min(threads or usable_cores(), plan.chunk)
    elif workload.width > 1:
        useful = min(
            usable_cores(), workload.width // 8, int(plan.request_seconds / SHARED_REQUEST_SECONDS) + 1
        )
        plan.threads = threads or useful or 1
    return plan
