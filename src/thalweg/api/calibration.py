"""Times small solves on this machine, for the planner's models."""

import random
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic, perf_counter
from typing import Any, NamedTuple

import numpy as np

from thalweg.api.search import prepare
from thalweg.devices.catalog import working_devices
from thalweg.devices.device import DeviceInfo
from thalweg.driver.job import prepare_job
from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.machine import usable_cores
from thalweg.methods.method import Solver
from thalweg.methods.quasi_newton import QuasiNewton
from thalweg.planning.profile import DeviceModel, Profile
from thalweg.planning.profile_fit import Timing, fit_cpu, fit_device
from thalweg.planning.workload import METHODS
from thalweg.problem.options import RunOptions

BUDGET_SECONDS = 25  # No build that can be done without is begun if it is expected to end after this.
SAMPLE_SECONDS = 0.008  # Long beside the clock's noise, and short enough for hundreds of samples.


def valley(x: np.ndarray, *_: object) -> np.floating:
    return np.sum((x[:-1] - 0.5) ** 2 + 30 * (x[1:] - x[:-1] ** 2) ** 2)


def ripples(x: np.ndarray, *_: object) -> np.floating:
    return np.sum((x - 0.3) ** 2 - 0.1 * np.cos(17 * x))


def cubic(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    return np.sum((((x[0] * t + x[1]) * t + x[2] * x[0]) * t + x[3] - y) ** 2)


def ratio(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    return np.sum((x[0] / (1 + (t - x[1]) ** 2) + x[2] / np.sqrt(t + x[3] ** 2 + 0.1) - y) ** 2)


def decay(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    return np.sum((x[0] * np.exp(-x[1] * t) + x[2] * np.exp(-3 * x[3] * t) - y) ** 2)


def wave(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    return np.sum((x[0] * np.sin(5 * x[1] * t + x[2]) + np.log(1 + t * x[3] ** 2) - y) ** 2)


def folded(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    """Much arithmetic for each access to memory, which tells their times apart."""
    u = x[0] * t + x[1]
    for _ in range(6):
        u = 0.1 * (u - x[2]) * (u + x[3]) * t + 0.1 * x[1]
    return np.sum((u - y) ** 2)


def running(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    """And the reverse."""
    totals = np.cumsum(x[0] * t + x[1]) / len(t)
    return np.sum((x[2] * totals + x[3] * totals[::-1] - y) ** 2)


def mixture(x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.floating:
    """Ill-conditioned, as most fits are, so that a search spends its usual share on polishing."""
    return np.sum((x[::2] @ np.exp(-np.outer(x[1::2], t)) - y) ** 2)


class Probe(NamedTuple):
    fun: Callable[..., Any]
    size: int
    points: int = 0  # Of data.


PROBES = [
    *(Probe(valley, size) for size in (2, 6, 16, 48)),
    *(Probe(ripples, size) for size in (3, 10, 28)),
    *(Probe(fun, 4, points) for fun in (cubic, ratio, decay, wave) for points in (40, 800)),
    *(Probe(fun, 4, 200) for fun in (folded, running)),
    *(Probe(mixture, size, points) for size, points in ((4, 12), (6, 24), (8, 100), (12, 16))),
]


Trial = Callable[[], tuple[Solver, Cost, RunOptions]]  # Makes the arguments of a solve.


def _trial(probe: Probe, method: str, problems: int | None, evaluations: int, **options: Any) -> Trial:
    t = np.linspace(0, 1, probe.points)
    y = np.exp(-t) + 0.1 * np.random.default_rng(0).normal(size=(problems or 1, probe.points))
    args, batch = ((t, y[0]), ()) if problems is None else ((t,), (y,))
    dtype, start = options.pop("dtype", None), np.linspace(-0.9, 0.7, probe.size)
    classic = {"strategy": "rand1bin", "population": options.pop("population", 32), "polish": False}
    run = RunOptions(problems, evaluations, compile=True, progress=False, **options)

    def trial() -> tuple[Solver, Cost, RunOptions]:
        if method == "descent":
            return QuasiNewton(start[None], start.shape), Cost(probe.fun, start, args, batch), run
        how = {"agree": None, "seed": 1, "dtype": dtype, **(classic if method == "classic" else {})}
        return *prepare(probe.fun, [(-2, 2)] * probe.size, args=args, batch=batch or None, **how), run

    return trial


def _time(trial: Trial) -> Timing:
    began = perf_counter()
    result = solve(*trial())
    seconds = perf_counter() - began
    work = prepare_job(*trial()).work._replace(evaluations=float(np.mean(result.nfev)))
    return Timing(work, result.plan.chunk, result.plan.threads, seconds)


def _peak_bytes(trial: Trial) -> int:
    tracemalloc.start()
    try:
        solve(*trial())
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _cpu_trials(probe: Probe, method: str, batch: bool, population: int) -> Iterator[tuple[Trial, Timing]]:
    """A small solve; and one scaled up from it, on one thread and on all. Each comes with a first timing."""

    def scaled(factor: int, workers: int = 1) -> Trial:
        evaluations = 150 * max(4, probe.size) * (1 if batch else factor)
        problems = factor * max(4, 64 // probe.size) if batch else None
        options = {"population": population} if method == "classic" else {}
        return _trial(probe, method, problems, evaluations, device="cpu", workers=workers, **options)

    solve(*scaled(1)())  # Compiles.
    yield scaled(1), (sample := _time(scaled(1)))
    if method == "descent" and not batch:
        return  # It ends when it has converged, whatever its budget.
    factor = 1
    while factor == 1 or (sample.seconds < SAMPLE_SECONDS and factor < 1000):
        factor *= max(2, int(1.5 * SAMPLE_SECONDS / sample.seconds))
        sample = _time(scaled(factor))
    yield scaled(factor), sample._replace(memory_bytes=_peak_bytes(scaled(factor)))
    if usable_cores() > 1 and (batch or sample.work.width >= 32):
        yield (shared := scaled(factor, usable_cores())), _time(shared)


def measure_cpu() -> Profile:
    """Each solve is timed twice, seconds apart, so that a busy spell of the machine seldom spoils both."""
    trials = [
        trial
        for number, probe in enumerate(PROBES)
        for method in METHODS
        # Batches take the longest to time, and a device's build needs the time more.
        for batch in ((False, True) if number % 2 else (False,))
        for trial in _cpu_trials(probe, method, batch, (32, 256, 64)[number % 3])
    ]
    return fit_cpu(
        [first._replace(seconds=min(first.seconds, _time(trial).seconds)) for trial, first in trials]
    )


def _measure_device(
    profile: Profile, info: DeviceInfo, mode: str, team_size: int, start: float
) -> DeviceModel:
    # A length that differs from run to run keeps every cache from hiding the time of a build.
    points = random.randrange(64, 128) if mode == "batch" else random.randrange(20_000, 30_000)
    dtype = None if info.has_float64 else "float32"
    on_device = partial(_trial, device=info.spec, team_size=team_size, dtype=dtype)
    make = partial(on_device, Probe(decay, 4, points), "shade")
    problems = 4 if mode == "batch" else None
    # The solver is built once for all costs, so only the cost's build is to be timed.
    solve(*on_device(Probe(decay, 4, 32), "shade", problems, 50)())
    began = perf_counter()
    solve(*make(problems, 50)())
    build = perf_counter() - began
    samples: list[Timing] = []
    for scale in (4**power for power in range(9)):
        for evaluations in (100, 600):
            samples.append(
                _time(make(4 * scale, evaluations) if mode == "batch" else make(None, evaluations * scale))
            )
        if samples[-1].seconds > 0.05 and scale > 1:
            break
    coefficients = fit_device(profile, samples)
    return DeviceModel(
        info.spec, info.name, mode, team_size, info.has_float64, info.memory_bytes, start, build, coefficients
    )


def calibrate(say: Callable[[str], None]) -> Profile:
    """Measure the CPU, and then the working devices, the most promising ways first, while time remains.

    A GPU's two modes are measured however long they take to build, or "auto" could never choose them.
    """
    deadline = monotonic() + BUDGET_SECONDS
    profile = measure_cpu()
    began = monotonic()
    devices = working_devices()
    start = monotonic() - began
    ways = [(info, "batch", 0) for info in devices] + [(info, "single", 0) for info in devices]
    ways += [(info, "batch", 32) for info in devices if info.kind == "gpu"]
    models, longest = [], 0.0
    for info, mode, team_size in ways:
        what = f"{info}, {'batches' if mode == 'batch' else 'one heavy cost'}"
        what += f" in groups of {team_size}" * bool(team_size)
        is_needed = info.kind == "gpu" and not team_size
        if (began := monotonic()) + longest > deadline and not is_needed:
            say(f"No time was left for {what}.")
            continue
        try:
            models.append(_measure_device(profile, info, mode, team_size, start))
        except Exception as error:  # Each driver has its own kinds, and none should cost the rest.
            say(f"Left out {what}: {error}")
        longest = max(longest, monotonic() - began)
    return profile._replace(devices=tuple(models))
