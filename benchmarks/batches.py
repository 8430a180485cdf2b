"""Many problems in one call, on the CPU: against Optimistix under jit and vmap, and a loop over SciPy."""

import time
import tracemalloc
from importlib.util import find_spec

import numpy as np

import thalweg
from benchmarks.common import best_seconds, print_table

TIMES = np.linspace(0, 6, 64)
BOUNDS = [(0.1, 5), (0, 2), (0.5, 8)]
HEADER = ["Task", "Solver", "First call", "Later calls", "Solved", "Time against the first row"]


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def misfit(p, y):
    return np.sum((p[0] * np.exp(-p[1] * TIMES) * np.cos(p[2] * TIMES) - y) ** 2)


def misfits(p, y):
    """Of the columns of p, as SciPy's vectorized=True passes them."""
    t = TIMES[:, None]
    return np.sum((p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t) - y.reshape(len(t), -1)) ** 2, axis=0)


def make_starts(count):
    return np.random.default_rng(1).uniform(-2, 2, (count, 10))


def make_curves(count):
    """Noisy damped cosines, and the cost of each at its true parameters."""
    random = np.random.default_rng(1)
    a, decay, frequency = random.uniform([1, 0.1, 1], [4, 0.8, 6], (count, 3)).T[:, :, None]
    noise = random.normal(0, 0.05, (count, len(TIMES)))
    return a * np.exp(-decay * TIMES) * np.cos(frequency * TIMES) + noise, np.sum(noise**2, axis=1)


def share_at_a_minimum(points):
    """Rosenbrock's function has a second minimum in 10-D, so the gradient is the judge."""
    from scipy.optimize import rosen_der

    return np.mean([abs(rosen_der(x)).max() < 1e-4 for x in np.asarray(points, float)])


def measure(call, judge, repeats=3):
    """Seconds for the first call, which compiles; for the best later one; and the share that was solved."""
    start = time.perf_counter()
    answer = call()
    first = time.perf_counter() - start
    return first, best_seconds(call, repeats), judge(answer)


def our_starts(starts, **options):
    return measure(
        lambda: thalweg.minimize(rosenbrock, starts=starts, progress=False, **options).x, share_at_a_minimum
    )


def our_fits(curves, true_costs, **options):
    return measure(
        lambda: thalweg.search(misfit, BOUNDS, batch=(curves,), seed=1, progress=False, **options).fun,
        lambda found: np.mean(found <= true_costs),
    )


def optimistix_starts(starts, platform):
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    solver = optimistix.LBFGS(rtol=1e-8, atol=1e-8)

    def descend(x):
        return optimistix.minimise(lambda y, _: rosenbrock(y), solver, x, max_steps=2000, throw=False).value

    solve, placed = jax.jit(jax.vmap(descend)), jax.device_put(starts, jax.devices(platform)[0])
    return measure(lambda: np.asarray(solve(placed)), share_at_a_minimum)


def scipy_fits(curves, true_costs, sample, cost, **options):
    """The whole loop would take minutes, so its time is scaled up from the first curves."""
    from scipy.optimize import differential_evolution

    start = time.perf_counter()
    found = [differential_evolution(cost, BOUNDS, args=(y,), seed=1, **options).fun for y in curves[:sample]]
    seconds = (time.perf_counter() - start) * len(curves) / sample
    return seconds, seconds, np.mean(found <= true_costs[:sample])


def rows_of(task, figures):
    """`figures` has the results of `measure` by solver."""
    base = next(iter(figures.values()))[1]
    return [
        [task, solver, f"{first:.3g} s", f"{later:.3g} s", f"{solved:.2%}", f"{later / base:.3g}x"]
        for solver, (first, later, solved) in figures.items()
    ]


def growth(count):
    curves, true_costs = make_curves(count)
    tracemalloc.start()
    start = time.perf_counter()
    result = thalweg.search(misfit, BOUNDS, batch=(curves,), seed=1, device="cpu", progress=False)
    seconds = time.perf_counter() - start
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    memory = [f"{size / 2**20:.1f} MiB" for size in (peak - kept, kept)]
    return [
        f"{count:,}",
        f"{1e6 * seconds / count:.1f} us",
        *memory,
        f"{np.mean(result.fun <= true_costs):.2%}",
    ]


def main(quick):
    count, sample = (50, 2) if quick else (2000, 50)
    starts, (curves, true_costs) = make_starts(count), make_curves(count)
    descents = {"Thalweg": our_starts(starts, device="cpu")}
    if find_spec("optimistix"):
        descents["Optimistix, jit and vmap"] = optimistix_starts(starts, "cpu")
    vectorized = {"vectorized": True, "updating": "deferred"}
    fits = {
        "Thalweg": our_fits(curves, true_costs, device="cpu"),
        f"SciPy's DE, from {sample} fits": scipy_fits(curves, true_costs, sample, misfit),
        "The same, vectorized": scipy_fits(curves, true_costs, sample, misfits, **vectorized),
    }
    print_table(
        HEADER, rows_of(f"{count:,} starts, 10-D Rosenbrock", descents) + rows_of(f"{count:,} fits", fits)
    )
    print_table(
        ["Fits", "Time for each", "Peak memory beyond the result", "The result", "As good as the truth"],
        [growth(10 * count), growth((20 if quick else 100) * count)],
    )
