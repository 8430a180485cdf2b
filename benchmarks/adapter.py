"""Small problems through thalweg.compat.scipy, beside scipy.optimize with the same arguments.

A first call is made in a new process, after the imports. SciPy's follows it there, and so finds NumPy warm.
"""

import multiprocessing
import os
import statistics
from functools import partial

import numpy as np
import scipy.optimize

import thalweg.compat.scipy
from benchmarks.common import best_by_turns, best_seconds, print_table

T = np.linspace(0, 4, 50)
Y = 3 * np.exp(-0.7 * T) + 0.5 + 0.05 * np.sin(40 * T)
START = [1.0, 1.0, 1.0]
BOX = [(0, 10)] * 3
MODULES = thalweg.compat.scipy, scipy.optimize


def decay(t, height, rate, offset):
    return height * np.exp(-rate * t) + offset


def uncompilable(t, height, rate, offset):
    return height * np.exp(-rate * t) + (offset if os.getpid() else 0)


def calls_for(model):
    def residuals(p):
        return model(T, *p) - Y

    def cost(p):
        return np.sum((model(T, *p) - Y) ** 2)

    limit = {"type": "ineq", "fun": lambda p: 3.4 - p[0] - p[2]}
    return {
        "minimize": lambda module: module.minimize(cost, START),
        "minimize with bounds": lambda module: module.minimize(cost, START, bounds=BOX),
        "minimize with a constraint": lambda module: module.minimize(cost, START, constraints=limit),
        "Nelder-Mead": lambda module: module.minimize(cost, START, method="Nelder-Mead"),
        "curve_fit": lambda module: module.curve_fit(model, T, Y),
        "curve_fit with bounds": lambda module: module.curve_fit(model, T, Y, START, bounds=(0, 10)),
        "least_squares": lambda module: module.least_squares(residuals, START),
        "leastsq": lambda module: module.leastsq(residuals, START),
        "basinhopping": lambda module: module.basinhopping(cost, START, niter=10, seed=1),
        "dual_annealing": lambda module: module.dual_annealing(cost, BOX, seed=1),
    }


def first_calls(model, name):
    call = calls_for(model)[name]
    return [best_seconds(partial(call, module), 1) for module in MODULES]


def measure(model, name, quick):
    """How much longer our first call takes than SciPy's; our later ones; and SciPy's."""
    if quick:
        ours, theirs = first_calls(model, name)
    else:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            ours, theirs = pool.apply(first_calls, (model, name))
    call = calls_for(model)[name]
    return ours - theirs, *best_by_turns([partial(call, module) for module in MODULES], 5 if quick else 25)


def sweep(module, count):
    """A ridge's weight changes at each call, as a float."""
    for weight in np.geomspace(1e-3, 10, count):
        module.minimize(lambda p, w: np.sum((decay(T, *p) - Y) ** 2) + w * p @ p, START, args=(weight,))


def main(quick: bool) -> None:
    for title, model in (("compiled", decay), ("in Python", uncompilable)):
        times = {name: measure(model, name, quick) for name in calls_for(model)}
        rows = [
            [name, *(f"{1e3 * seconds:.2f}" for seconds in row), f"{row[2] / row[1]:.1f}x"]
            for name, row in times.items()
        ]
        columns = ["first call over SciPy's, ms", "later, ms", "SciPy, ms", "speed-up"]
        print_table([f"a model {title}", *columns], rows)
        print(f"\nMedian speed-up: {statistics.median(row[2] / row[1] for row in times.values()):.1f}x")
    count = 20 if quick else 200
    ours, theirs = (best_seconds(partial(sweep, module, count), 1) for module in MODULES)
    print(
        f"\nA sweep over {count} weights, compiling included: {1e3 * ours:.0f} ms; SciPy, {1e3 * theirs:.0f}."
    )
