"""One solve of each kind that a device runs, and how its answers are held against the CPU's.

Each takes a count of problems, which a single problem ignores, and the options that place it.
"""

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

import thalweg
from benchmarks.batches import BOUNDS, TIMES, make_curves, make_starts, misfit, rosenbrock

BOX = [(-5, 5)] * 3
IN_BALL = NonlinearConstraint(lambda x: np.sum(x * x), 0, 2)
ON_PLANE = LinearConstraint([[1, 1, 1]], 1.5, 1.5)


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def damped(t, height, rate, frequency):
    return height * np.exp(-rate * t) * np.cos(frequency * t)


def ripples(x):
    return np.sum((x - 0.3) ** 2 - 0.5 * np.cos(3 * x))


def make_decays(count):
    random = np.random.default_rng(1)
    truth = random.uniform([1, 0.5, 0], [4, 2, 1], (count, 3)).T[:, :, None]
    return decay(TIMES, *truth) + random.normal(0, 0.05, (count, len(TIMES)))


def descent(count, **place):
    return thalweg.minimize(rosenbrock, np.zeros(5), bounds=[(-2, 0.8)] * 5, **place)


def dense_descent(count, **place):
    return thalweg.minimize(rosenbrock, np.zeros(5), method="bfgs", **place)


def constrained_descent(count, **place):
    return thalweg.minimize(rosenbrock, np.zeros(3), constraints=[IN_BALL, ON_PLANE], **place)


def search(count, **place):
    return thalweg.search(misfit, BOUNDS, args=(make_curves(1)[0][0],), seed=1, **place)


def classic_search_with_integers(count, **place):
    return thalweg.search(ripples, BOX, strategy="best1bin", integrality=[1, 0, 0], seed=1, **place)


def constrained_search(count, **place):
    return thalweg.search(rosenbrock, BOX, constraints=IN_BALL, seed=1, **place)


def fit(count, **place):
    return thalweg.fit(decay, TIMES, make_decays(1)[0], [1, 1, 0], seed=1, **place)


def large_fit(count, **place):
    times = np.linspace(0, 6, 50_000)
    curve = decay(times, 2, 1.3, 0.5) + np.random.default_rng(1).normal(0, 0.05, len(times))
    return thalweg.fit(decay, times, curve, [1, 1, 0], method="local", **place)


def batch_of_descents(count, **place):
    # From these starts every descent ends in the lower of the two minima.
    return thalweg.minimize(rosenbrock, starts=1 + make_starts(count) / 4, **place)


def batch_of_larger_descents(count, **place):
    return thalweg.minimize(rosenbrock, starts=1 + np.tile(make_starts(count), 4) / 8, **place)


def batch_of_constrained_descents(count, **place):
    return thalweg.minimize(
        rosenbrock, starts=0.5 + make_starts(count)[:, :3] / 5, constraints=IN_BALL, **place
    )


def batch_of_searches(count, **place):
    return thalweg.search(misfit, BOUNDS, batch=(make_curves(count)[0],), seed=1, **place)


def batch_of_local_fits_in_float32(count, **place):
    return thalweg.fit(decay, TIMES, make_decays(count), [1, 1, 0], method="local", dtype="float32", **place)


def batch_of_global_fits(count, **place):
    return thalweg.fit(damped, TIMES, make_curves(count)[0], bounds=BOUNDS, seed=1, **place)


SINGLES = [
    descent,
    dense_descent,
    constrained_descent,
    search,
    classic_search_with_integers,
    constrained_search,
    fit,
    large_fit,
]
BATCHES = [
    batch_of_descents,
    batch_of_larger_descents,
    batch_of_constrained_descents,
    batch_of_searches,
    batch_of_local_fits_in_float32,
    batch_of_global_fits,
]


def as_good(result, reference):
    """For each problem: whether it claims success where the CPU does, at a cost that is no higher.

    Sums are taken in another order, so costs are compared to half of their digits.
    """
    cost, least = np.atleast_1d(result.fun), np.atleast_1d(reference.fun)
    tolerance = np.sqrt(np.finfo(np.float32 if result.x.dtype == np.float32 else float).eps)
    return (cost <= least + tolerance * (1 + abs(least))) & (result.success >= reference.success)
