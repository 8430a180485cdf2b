"""The search's own work for each evaluation of a Python cost, beside SciPy's.

A run is timed, and the time of the cost alone, called in a plain loop as often, is taken off.
"""

import numpy as np
from scipy.optimize import differential_evolution

import thalweg
from benchmarks.common import best_seconds, print_table


def cost(x):
    """Cheap, so that it hides nothing, and rugged, so that the population does most of the work."""
    return sum((value * 7.3) % 1 + value * value for value in x.tolist())


def microseconds_each(solve, size):
    counts = []
    seconds = best_seconds(lambda: counts.append(solve().nfev), 3)
    points = list(np.random.default_rng(0).uniform(-5, 5, (counts[0], size)))
    return 1e6 * (seconds - best_seconds(lambda: [cost(point) for point in points], 3)) / counts[0]


def row(size, strategy, evaluations):
    bounds = [(-5, 5)] * size
    options = {
        "strategy": strategy,
        "agree": None,
        "max_evaluations": evaluations,
        "compile": False,
        "seed": 1,
    }
    ours = microseconds_each(lambda: thalweg.search(cost, bounds, **options), size)
    options_of_scipy = {
        "maxiter": max(evaluations // (75 * size), 1),
        "tol": 0,
        "updating": "deferred",
        "rng": 1,
    }
    peer = microseconds_each(
        lambda: differential_evolution(cost, bounds, polish=False, **options_of_scipy), size
    )
    return [size, strategy, f"{ours:.2f}", f"{peer:.1f}", f"{peer / ours:.0f}x"]


def main(quick: bool) -> None:
    evaluations = 500 if quick else 100_000
    rows = [row(size, strategy, evaluations) for size in (3, 10, 30) for strategy in ("auto", "rand1bin")]
    print_table(["variables", "strategy", "microseconds", "SciPy's, deferred", "ratio"], rows)
