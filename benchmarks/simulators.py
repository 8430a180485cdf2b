"""Eight mock simulators beside Optuna's TPE and GP samplers; our own time for each call; and eight workers.

Thalweg plans for its budget, so each is a run of its own. Optuna's samplers don't, so one run serves both.
They are told of a crash as a failed trial, and of the outputs as constraints.

    python -m benchmarks.simulators [--seeds 20] [--solvers thalweg tpe gp] [--mocks beam] [--parts costs]

runs a part of it: the GP sampler takes hours for all 20 seeds. Without options there are 3 seeds, and no GP.
"""

import argparse
import heapq
import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import thalweg
from benchmarks.common import print_table
from benchmarks.mock_simulators import MOCKS, Crash
from thalweg.driver.study_run import BACKLOG

BUDGETS = (100, 200)
UNEVENNESS = 0.5  # The deviation of the logarithm of a call's duration.
PARTS = ("costs", "overhead", "workers")


def run_thalweg(mock, seed, budgets):
    results = (
        thalweg.search(
            mock.cost, mock.bounds, **mock.options(), max_evaluations=budget, seed=seed, progress=False
        )
        for budget in budgets
    )
    return [math.inf if result.violation else result.fun for result in results]


def run_optuna(sampler, mock, seed, budgets):
    import optuna

    def suggest(trial, name, bounds):
        if isinstance(bounds, thalweg.Choice):
            return trial.suggest_categorical(name, bounds.values)
        kind = trial.suggest_int if name in mock.integers else trial.suggest_float
        return kind(name, *bounds[:2], log=len(bounds) == 3)

    def objective(trial):
        costs.append(math.inf)
        value, outputs = mock.run(
            {name: suggest(trial, name, bounds) for name, bounds in mock.bounds.items()}
        )
        pairs = list(zip(outputs, mock.output_bounds, strict=True))
        excesses = [output / high - 1 for output, (_, high) in pairs]
        excesses += [1 - output / low for output, (low, _) in pairs if low is not None]
        trial.set_user_attr("excesses", excesses)
        costs[-1] = value if max(excesses, default=0) <= 0 else math.inf
        return value

    costs = []
    constraints = (lambda trial: trial.user_attrs["excesses"]) if mock.output_bounds else None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(
            sampler=getattr(optuna.samplers, sampler)(seed=seed, constraints_func=constraints)
        )
        study.optimize(objective, max(budgets), catch=Crash)
    return [min(costs[:budget]) for budget in budgets]


SOLVERS = {
    "thalweg": ("Thalweg", run_thalweg),
    "tpe": ("Optuna's TPE", lambda *run: run_optuna("TPESampler", *run)),
    "gp": ("Optuna's GP", lambda *run: run_optuna("GPSampler", *run)),
}


def compare_costs(solvers, mocks, seeds, budgets):
    def medians(solver, mock):
        costs = [SOLVERS[solver][1](MOCKS[mock], seed, budgets) for seed in range(seeds)]
        return " / ".join(f"{median:.5g}" for median in np.median(costs, axis=0))

    header = f"Median cost of {seeds} seeds after {' / '.join(map(str, budgets))} calls"
    rows = ([mock, *(medians(solver, mock) for solver in solvers)] for mock in mocks)
    print_table([header, *(SOLVERS[solver][0] for solver in solvers)], rows)


def rugged(x):
    return float(np.sum((x - 1) ** 2 - 3 * np.cos(3 * x)))


def measure_overhead(calls):
    """The processor's time between calls, over the last tenth of a run in 10-D."""
    times = []

    def cost(x):
        times.append(time.process_time())
        return rugged(x)

    thalweg.search(
        cost,
        [(-5, 5)] * 10,
        max_evaluations=calls,
        strategy="models",
        agree=None,
        seed=0,
        compile=False,
        progress=False,
    )
    gaps = 1e3 * np.diff(times)[-calls // 10 :]
    print_table(
        [f"Own work after {calls:,} calls in 10-D", "Mean", "Longest"],
        [["ms", f"{gaps.mean():.1f}", f"{gaps.max():.1f}"]],
    )


def duration(p):
    """Of a call: lognormal with a mean of 1, and fixed by the point."""
    numbers = tuple(value for value in p.values() if not isinstance(value, str))
    return np.random.default_rng(abs(hash(numbers))).lognormal(-(UNEVENNESS**2) / 2, UNEVENNESS)


def timeline(mock, seed, budget, workers, target=None, seconds=0.0):
    """When each call's outcome would be learnt if our own work took no time, and the best cost by then.

    No clock bears on which points are asked for, so the times follow from the calls' durations.
    """

    def slow(p):
        time.sleep(seconds * duration(p))
        return mock.cost(p)

    with ThreadPoolExecutor(workers) as pool:
        options = {"max_evaluations": budget, "target": target, "seed": seed, "progress": False}
        result = thalweg.search(slow, mock.bounds, **mock.options(), **options, workers=pool)
    window, free, learnt, costs = int(BACKLOG * workers), [0.0] * workers, [0.0], []
    for number, trial in enumerate(result.trials):
        start = max(heapq.heappop(free), learnt[max(number - window + 1, 0)])
        heapq.heappush(free, end := start + duration({name: trial[name] for name in mock.bounds}))
        learnt.append(max(learnt[-1], end))
        costs.append(trial["cost"] if trial.get("feasible", not trial["error"]) else math.inf)
    return np.array(learnt[1:]), np.minimum.accumulate(costs)


def compare_workers(mocks, seeds, budget, seconds):
    """The target is within 0.1% of the cost that the median run of one worker ends with."""

    def reached(run, target):
        times, costs = run
        return times[np.argmax(costs <= target)] if costs[-1] <= target else math.inf

    def row(name):
        alone = [timeline(MOCKS[name], seed, budget, 1) for seed in range(seeds)]
        target = np.median([costs[-1] for _, costs in alone]) * 1.001 + 1e-4
        together = [timeline(MOCKS[name], seed, 2 * budget, 8, target) for seed in range(seeds)]
        whole = np.median([times[-1] for times, _ in alone])
        first, eight = (np.median([reached(run, target) for run in runs]) for runs in (alone, together))
        return [name, f"{eight:.1f}", *(f"{one:.0f} ({one / eight:.1f}x)" for one in (first, whole))]

    header = ["Mean calls' durations to one worker's answer", "8 workers", "1 worker", "Its whole run"]
    print_table(header, map(row, mocks))
    began = time.perf_counter()
    simulated = seconds * timeline(MOCKS[mocks[0]], 0, budget, 8, seconds=seconds)[0][-1]
    print_table(
        [f"{budget} calls that sleep for {seconds} s, on 8 workers", "Simulated", "Measured"],
        [["s", f"{simulated:.1f}", f"{time.perf_counter() - began:.1f}"]],
    )


def main(quick: bool, solvers=("thalweg", "tpe"), mocks=tuple(MOCKS), seeds=3, parts=PARTS, budgets=BUDGETS):
    if quick:
        mocks, seeds, budgets = mocks[:1], 1, (30,)
    if "costs" in parts:
        compare_costs(solvers, mocks, seeds, budgets)
    if "overhead" in parts:
        measure_overhead(100 if quick else 1100)
    if "workers" in parts:
        compare_workers(mocks, seeds, max(budgets), 0.01 if quick else 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=tuple(SOLVERS))
    parser.add_argument("--mocks", nargs="+", choices=MOCKS, default=tuple(MOCKS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--budgets", nargs="+", type=int, default=BUDGETS)
    main(False, **vars(parser.parse_args()))
