"""L-BFGS beside SciPy's and PyTorch's: a small whole call, and the time and memory of long vectors.

- Whole call: Rosenbrock in 10-D from (-1.2, 1, ...), each solver at its defaults. SciPy is given a
  hand-written gradient. Thalweg is given the cost alone, and has compiled it in an earlier call.
- Long vectors: a diagonal quadratic of condition 1e6 that returns its gradient, with 10 pairs. An iteration's
  time includes the cost's own. "Whole call" is a run of 35 iterations, over 35. "Full history" is that run
  less one of 15, over 20.
- Memory is tracemalloc's peak over a call, the cost's own vector included. It doesn't see PyTorch's.
"""

import importlib.util
import tracemalloc
from functools import partial

import numpy as np
import scipy.optimize

import thalweg
from benchmarks.common import best_seconds, print_table

PAIRS = 10
SHORT_RUN, LONG_RUN = 15, 35  # Iterations.


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock_with_gradient(x):
    valley, along = x[1:] - x[:-1] ** 2, 1 - x[:-1]
    gradient = np.zeros_like(x)
    gradient[1:] = 200 * valley
    gradient[:-1] -= 400 * x[:-1] * valley + 2 * along
    return 100 * (valley @ valley) + along @ along, gradient


def print_whole_calls(repeats):
    x0 = np.tile([-1.2, 1], 5)
    calls = {
        "SciPy, gradient given": lambda: scipy.optimize.minimize(
            rosenbrock_with_gradient, x0, jac=True, method="L-BFGS-B"
        ),
        "Thalweg, compiled": lambda: thalweg.minimize(rosenbrock, x0, compile=True),
        "Thalweg, gradient given": lambda: thalweg.minimize(
            rosenbrock_with_gradient, x0, jac=True, compile=False
        ),
    }
    results = {name: call() for name, call in calls.items()}
    seconds = {name: best_seconds(call, repeats) for name, call in calls.items()}
    scipy_seconds = seconds["SciPy, gradient given"]
    rows = [
        [name, f"{seconds[name] * 1e3:.3f}", f"{scipy_seconds / seconds[name]:.1f}", r.nfev, f"{r.fun:.1e}"]
        for name, r in results.items()
    ]
    print_table(["Rosenbrock, 10-D", "ms", "Speed / SciPy's", "Evaluations", "Cost"], rows)


def stiff_bowl(size):
    curvatures = np.geomspace(1e-6, 1, size)

    def cost(x):
        gradient = curvatures * x
        return x @ gradient / 2, gradient

    return cost


def run_thalweg(cost, x0, iterations):
    return thalweg.minimize(cost, x0, jac=True, history=PAIRS, max_iterations=iterations, progress=False).nit


def run_scipy(cost, x0, iterations):
    options = {"maxcor": PAIRS, "maxiter": iterations, "ftol": 0, "gtol": 0}
    return scipy.optimize.minimize(cost, x0, jac=True, method="L-BFGS-B", options=options).nit


def run_torch(cost, x0, iterations):
    import torch

    x = torch.tensor(x0, requires_grad=True)
    limits = {"max_iter": iterations, "max_eval": 10 * iterations, "tolerance_grad": 0, "tolerance_change": 0}
    optimiser = torch.optim.LBFGS([x], history_size=PAIRS, line_search_fn="strong_wolfe", **limits)

    def closure():
        value, gradient = cost(x.detach().numpy())
        x.grad = torch.from_numpy(gradient)
        return value

    optimiser.step(closure)
    return optimiser.state[x]["n_iter"]


def milliseconds(run, size, repeats):
    """For each iteration: of a whole call, and with a full history."""
    cost, x0 = stiff_bowl(size), np.ones(size)

    def call(iterations):
        if run(cost, x0, iterations) != iterations:
            raise RuntimeError(f"{run.__name__} stopped early")

    call(1)
    short, long = (1e3 * best_seconds(partial(call, count), repeats) for count in (SHORT_RUN, LONG_RUN))
    return long / LONG_RUN, (long - short) / (LONG_RUN - SHORT_RUN)


def peak_vectors(run, size):
    cost, x0 = stiff_bowl(size), np.ones(size)
    tracemalloc.start()
    try:
        run(cost, x0, SHORT_RUN)
        return f"{tracemalloc.get_traced_memory()[1] / x0.nbytes:.1f}"
    finally:
        tracemalloc.stop()


def print_long_vectors(size, repeats):
    runs = {"Thalweg": run_thalweg, "SciPy": run_scipy}
    if importlib.util.find_spec("torch"):
        runs["PyTorch"] = run_torch
    times = {name: milliseconds(run, size, repeats) for name, run in runs.items()}
    rows = [
        [
            name,
            *(f"{ms:.2f} ({ms / ours:.1f}x)" for ms, ours in zip(times[name], times["Thalweg"], strict=True)),
            "" if run is run_torch else peak_vectors(run, size),
        ]
        for name, run in runs.items()
    ]
    print_table([f"{size:,} variables", "ms, whole call", "ms, full history", "Memory, in vectors"], rows)


def print_growth(sizes):
    rows = []
    for size in sizes:
        # The short run's time is unused, but it is the warm-up: without it, the largest size reads slower.
        whole_call, _ = milliseconds(run_thalweg, size, 1)
        rows.append([f"{size:,}", f"{whole_call * 1e6 / size:.1f}", peak_vectors(run_thalweg, size)])
    print_table(["Variables", "ns a variable, whole call", "Memory, in vectors"], rows)


def main(quick):
    print_whole_calls(3 if quick else 200)
    print_long_vectors(10_000 if quick else 1_000_000, 1 if quick else 2)
    print_growth([3000, 30_000] if quick else [100_000, 1_000_000, 10_000_000])
