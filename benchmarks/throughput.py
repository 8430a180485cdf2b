"""DE/rand/1/bin with 256 members: nanoseconds for each evaluation, the optimiser's own work included."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
import scipy.optimize

import thalweg
from benchmarks.common import best_seconds, print_table

MEMBERS = 256
GRID = np.linspace(0, 10, 500)


def rosenbrock(x, xp=np):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)


def rastrigin(x, xp=np):
    return 10 * len(x) + xp.sum(x**2 - 10 * xp.cos(2 * np.pi * x), axis=0)


def peaks(p, grid, xp=np):
    return sum(p[k] * xp.exp(-0.5 * ((grid - p[k + 1]) / p[k + 2]) ** 2) for k in (0, 3, 6))


SIGNAL = peaks([2, 2.5, 0.3, 4, 5, 1.1, 3, 7.5, 0.15], GRID) + np.random.default_rng(0).normal(0, 0.1, 500)


def three_peaks(p, xp=np):
    return xp.sum((peaks(p, GRID, xp) - SIGNAL) ** 2)


def three_peaks_by_columns(p):
    return np.sum((peaks(p, GRID[:, None]) - SIGNAL[:, None]) ** 2, axis=0)


# Name: the cost, its form for SciPy's vectorized=True, the bounds, and pygmo's own C++ version.
PROBLEMS = {
    "Rosenbrock, 10-D": (rosenbrock, rosenbrock, [(-5, 10)] * 10, "rosenbrock"),
    "Rastrigin, 30-D": (rastrigin, rastrigin, [(-5.12, 5.12)] * 30, "rastrigin"),
    "three peaks, 500 points": (three_peaks, three_peaks_by_columns, [(0, 5), (0, 10), (0.1, 2)] * 3, None),
}


def ours(cost, bounds, generations, **options):
    evaluations = MEMBERS * (generations + 1)
    result = thalweg.search(
        cost,
        bounds,
        strategy="rand1bin",
        population=MEMBERS,
        polish=False,
        agree=None,
        seed=1,
        max_evaluations=evaluations,
        compile=True,
        progress=False,
        **options,
    )
    return result.nfev


def with_scipy(cost, bounds, generations, **options):
    low, high = np.transpose(bounds)
    result = scipy.optimize.differential_evolution(
        cost,
        bounds,
        strategy="rand1bin",
        init=np.random.default_rng(1).uniform(low, high, (MEMBERS, len(bounds))),
        maxiter=generations,
        tol=0,
        polish=False,
        **options,
    )
    return MEMBERS * (result.nit + 1)


def with_pygmo(name, size, generations):
    import pygmo

    members = pygmo.population(getattr(pygmo, name)(size), MEMBERS, seed=1)
    algorithm = pygmo.algorithm(pygmo.de(generations, F=0.75, CR=0.7, variant=7, ftol=0, xtol=0, seed=1))
    return lambda: algorithm.evolve(members).problem.get_fevals() - MEMBERS


def with_minion(by_columns, bounds, generations):
    """Its C++ engine calls a vectorised Python cost once a generation."""
    import minionpy

    options = {"population_size": MEMBERS, "mutation_strategy": "rand1bin", "x_tol": -1, "f_tol": -1}
    options |= {"mutation_rate": 0.75, "crossover_rate": 0.7}

    def costs(points):
        return by_columns(np.array(points).T).tolist()

    evaluations = MEMBERS * (generations + 1)
    return lambda: (
        minionpy.Minimizer(costs, bounds, None, "DE", evaluations, seed=1, options=options).optimize().nfev
    )


def with_jax(cost, bounds, generations):
    """Every generation inside one jitted loop, with the cheapest random numbers that JAX has."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    low, high = np.transpose(bounds).astype(float)
    costs = jax.vmap(lambda x: cost(x, jnp))

    def generation(state, key):
        x, f = state
        keys = jax.random.split(key, 3)
        a, b, c = x[jax.random.randint(keys[0], (3, MEMBERS), 0, MEMBERS)]
        forced = jax.random.randint(keys[1], (MEMBERS, 1), 0, len(low)) == jnp.arange(len(low))
        crossed = forced | (jax.random.uniform(keys[2], x.shape, jnp.float32) < 0.7)
        trials = jnp.clip(jnp.where(crossed, a + 0.75 * (b - c), x), low, high)
        f_trials = costs(trials)
        return (jnp.where((f_trials <= f)[:, None], trials, x), jnp.minimum(f_trials, f)), None

    @jax.jit
    def run(key):
        x = jax.random.uniform(key, (MEMBERS, len(low)), minval=low, maxval=high)
        return jax.lax.scan(generation, (x, costs(x)), jax.random.split(key, generations))[0][1].min()

    def call():
        run(jax.random.key(1)).block_until_ready()
        return MEMBERS * (generations + 1)

    return call


def with_evosax(cost, bounds, generations):
    import jax
    import jax.numpy as jnp
    from evosax.algorithms import DifferentialEvolution

    jax.config.update("jax_enable_x64", True)
    low, high = np.transpose(bounds).astype(float)
    costs = jax.vmap(lambda x: cost(x, jnp))
    method = DifferentialEvolution(population_size=MEMBERS, solution=jnp.zeros(len(low)))
    settings = method.default_params.replace(elitism=False, crossover_rate=0.7, differential_weight=0.75)

    def generation(state, key):
        trials, state = method.ask(key, state, settings)
        trials = jnp.clip(trials, low, high)
        return method.tell(key, trials, costs(trials), state, settings)[0], None

    @jax.jit
    def run(key):
        x = jax.random.uniform(key, (MEMBERS, len(low)), minval=low, maxval=high)
        state = method.init(key, x, costs(x), settings)
        return jax.lax.scan(generation, state, jax.random.split(key, generations))[0].best_fitness

    def call():
        run(jax.random.key(1)).block_until_ready()
        return MEMBERS * (generations + 1)

    return call


def nanoseconds(call, repeats=5):
    evaluations = call()  # Also compiles.
    return 1e9 * best_seconds(call, repeats) / evaluations


def peers(cost, by_columns, bounds, pygmo_name, generations):
    few = max(2, generations // 10)
    makers = {
        "SciPy": lambda: partial(with_scipy, cost, bounds, few),
        "SciPy, deferred": lambda: partial(with_scipy, cost, bounds, few, updating="deferred"),
        "SciPy, vectorized": lambda: partial(
            with_scipy, by_columns, bounds, few, updating="deferred", vectorized=True
        ),
        "pygmo": lambda: pygmo_name and with_pygmo(pygmo_name, len(bounds), generations),
        "Minion": lambda: with_minion(by_columns, bounds, few),
        "JAX by hand": lambda: with_jax(cost, bounds, generations),
        "evosax": lambda: with_evosax(cost, bounds, few),
    }
    for name, make in makers.items():
        try:
            call = make()
        except ImportError:
            yield name, "not installed"
        else:
            yield name, nanoseconds(call, 3) if call else "no C++ version"


def import_seconds(module):
    code = f"import time, numpy; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def main(quick):
    generations = 5 if quick else 500
    ours(lambda x: x[0] ** 2, [(0, 1)], 0)  # Starts LLVM.
    set_up = []
    for name, (cost, _, bounds, _) in PROBLEMS.items():
        start = time.perf_counter()
        ours(cost, bounds, 0)
        first = time.perf_counter() - start
        again = best_seconds(lambda cost=cost, bounds=bounds: ours(cost, bounds, 0))
        set_up.append([name, f"{1e3 * first:.0f} ms", f"{1e3 * again:.2f} ms"])

    rows = []
    for name, (cost, by_columns, bounds, pygmo_name) in PROBLEMS.items():
        mine = nanoseconds(lambda cost=cost, bounds=bounds: ours(cost, bounds, generations))
        others = dict(peers(cost, by_columns, bounds, pygmo_name, generations))
        cells = [ns if isinstance(ns, str) else f"{ns:,.0f} ({ns / mine:,.1f}x)" for ns in others.values()]
        rows.append([name, f"{mine:,.0f}", *cells])
    print_table(["ns (our speed-up)", "Thalweg", *others], rows)
    print_table(["A call of one generation", "first, with compiling", "repeated"], set_up)
    mine, theirs = import_seconds("thalweg"), import_seconds("scipy.optimize")
    print(f"\nAfter NumPy's, importing thalweg takes {mine:.3f} s, and scipy.optimize {theirs:.3f} s.")
