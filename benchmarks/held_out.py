"""Fits, ODEs, images and searches that no default was tuned on, each beside the peers that a user would try.

Every solver has its defaults, but that curve_fit is scaled. Times are medians over the seeds. Our first call
is made in a new process, after the import, and includes compiling. A run is right if its cost is within a
ten-thousandth of the least that any run found, or that curve_fit finds from the truth. A problem's best peer
is the one that is right most often, and then the quickest; or the one that comes closest, if none ever is.
"""

import multiprocessing
import time
import warnings
from functools import partial

import numpy as np
from scipy.optimize import curve_fit, differential_evolution, dual_annealing

import thalweg
from benchmarks.common import best_seconds, print_table
from benchmarks.fits import squares, with_least
from benchmarks.held_out_problems import DESIGNS, FITS, IMAGES, ODES

RIGHT_WITHIN = 1e-4
PEER_SECONDS = 10  # Then a peer's search of a fit is stopped. Through an ODE it would take minutes.
LOOPED_PIXELS = 400  # The loop of curve_fit is scaled up from these.


def guess(case, seed):
    """Each parameter is off by up to a factor of two."""
    factors = 2 ** np.random.default_rng(seed).uniform(-1, 1, len(case.truth))
    return np.clip(case.truth * factors, *np.transpose(case.bounds))


def descend(case, start):
    """Its default steps for differences are absolute, and fail on a parameter such as 1e-12."""
    options = {"bounds": np.transpose(case.bounds), "x_scale": "jac", "diff_step": 1e-5}
    try:
        found, _ = curve_fit(case.model, case.x, case.y, start, **options)
    except (RuntimeError, ValueError):
        return np.inf
    return squares(case, found)


def fit_globally(method):
    """A search on the sum of squares, and then a local fit."""

    def solve(case, seed):
        deadline = time.perf_counter() + PEER_SECONDS
        found = method(
            partial(squares, case), case.bounds, rng=seed, callback=lambda *_: time.perf_counter() > deadline
        )
        return descend(case, found.x)

    return solve


def cma_es(design, seed):
    import cma

    low, high = np.transpose(design.bounds)
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9}
    start = np.random.default_rng(seed).random(len(low))
    return cma.fmin2(lambda u: design.cost(low + u * (high - low)), start, 0.3, options)[1].result.fbest


def fit(case, seed, start=None):
    return thalweg.fit(case.model, case.x, case.y, start, bounds=case.bounds, seed=seed, progress=False)


# By job: the problems, our call, and the peers' calls, which return a cost.
JOBS = {
    "Fits, from bounds alone": (
        FITS,
        fit,
        {
            "curve_fit": lambda case, _: descend(case, np.mean(case.bounds, axis=1)),
            "DE, then curve_fit": fit_globally(differential_evolution),
            "dual_annealing, then curve_fit": fit_globally(dual_annealing),
        },
    ),
    "ODEs, from a rough guess": (
        ODES,
        lambda case, seed: thalweg.fit(
            case.model, case.x, case.y, guess(case, seed), bounds=case.bounds, method="local", progress=False
        ),
        {"curve_fit": lambda case, seed: descend(case, guess(case, seed))},
    ),
    "ODEs, from bounds alone": (ODES, fit, {"DE, then curve_fit": fit_globally(differential_evolution)}),
    "Searches": (
        DESIGNS,
        lambda design, seed: thalweg.search(*design, seed=seed, progress=False),
        {
            "DE": lambda design, seed: differential_evolution(*design, rng=seed).fun,
            "dual_annealing": lambda design, seed: dual_annealing(*design, rng=seed).fun,
            "CMA-ES": cma_es,
        },
    ),
}


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def our_runs(job, index, seeds):
    """In a new process: the first call's seconds, and each later one's cost, seconds and success."""
    warnings.simplefilter("ignore")
    problems, solve, _ = JOBS[job]
    first = timed(solve, problems[index], 0)[1]
    runs = [timed(solve, problems[index], seed) for seed in range(seeds)]
    return first, np.array([(result.fun, seconds, result.success) for result, seconds in runs])


def in_new_process(call, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(call, arguments)


def compare(job, index, seeds, peer_seeds):
    problems, _, peers = JOBS[job]
    problem = problems[index]
    first, ours = in_new_process(our_runs, job, index, seeds)
    theirs = {
        name: np.array([timed(peer, problem, seed) for seed in range(peer_seeds)])
        for name, peer in peers.items()
    }
    least = np.nanmin(np.concatenate([runs[:, 0] for runs in (ours, *theirs.values())]))
    if problems is not DESIGNS:
        least = min(least, with_least(problem)[1])
    enough = least + RIGHT_WITHIN * abs(least)
    scores = {name: (np.mean(runs[:, 0] <= enough), np.median(runs[:, 1])) for name, runs in theirs.items()}
    best = min(scores, key=lambda name: (-scores[name][0], scores[name][1]))
    if scores[best][0] == 0:
        best = min(theirs, key=lambda name: np.median(theirs[name][:, 0]))
    is_right, (peer_right, peer_seconds) = ours[:, 0] <= enough, scores[best]
    figures = (
        is_right.mean(),
        np.mean(ours[:, 2] > is_right),
        peer_right,
        peer_seconds / first,
        peer_seconds / np.median(ours[:, 1]),
    )
    return problem[0] if problems is not DESIGNS else problem.cost.__name__, best, peer_seconds, figures


def shown(figures):
    return [*(f"{share:.0%}" for share in figures[:3]), *(f"{ratio:,.1f}x" for ratio in figures[3:])]


def job_rows(job, count, seeds, peer_seeds):
    table = []
    for index in range(len(JOBS[job][0][:count])):
        name, peer, seconds, figures = compare(job, index, seeds, peer_seeds)
        table.append(figures)
        yield [name, peer, f"{1e3 * seconds:,.0f}", *shown(figures)]
    yield ["**all**", "", "", *shown([*np.mean(table, axis=0)[:3], *np.median(table, axis=0)[3:]])]


def our_image(index, side):
    image = IMAGES[index]
    cube, start = image.cube(side)[0], np.add(image.least, image.most) / 2

    def call():
        return thalweg.fit(image.model, image.x, cube, start, method="local", progress=False)

    result, first = timed(call)
    return first, best_seconds(call, 3), result.x


def optimistix_image(image, rows, start):
    """Levenberg-Marquardt under jit and vmap, on variables scaled by the guess, with no covariance."""
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    solver = optimistix.LevenbergMarquardt(rtol=1e-6, atol=1e-6)

    def residuals(u, y):
        return (image.model(image.x, *(u * start), xp=jax.numpy) - y) / image.noise

    def solve(y):
        return start * optimistix.least_squares(residuals, solver, np.ones(len(start)), y, throw=False).value

    batch = jax.jit(jax.vmap(solve))
    found, first = timed(lambda: np.asarray(batch(rows)))
    return first, best_seconds(lambda: np.asarray(batch(rows)), 2), found


def image_row(index, side):
    image = IMAGES[index]
    cube, truths = image.cube(side)
    rows, start = cube.reshape(side**2, -1), np.add(image.least, image.most) / 2

    def share_right(found):
        """Of pixels that fit at least as well as their truth."""
        found = np.reshape(found, (-1, len(start)))
        both = (p.T[..., None] for p in (found, truths.reshape(side**2, -1)[: len(found)]))
        own, true = (np.sum((image.model(image.x, *p) - rows[: len(found)]) ** 2, axis=1) for p in both)
        return f"{np.mean(own <= true):.1%}"

    first, later, found = in_new_process(our_image, index, side)
    some = rows[:LOOPED_PIXELS]
    looped, seconds = timed(
        lambda: [curve_fit(image.model, image.x, y, start, maxfev=10**5)[0] for y in some]
    )
    loop = seconds * len(rows) / len(some)
    jax_first, jax_later, by_jax = optimistix_image(image, rows, start)
    return [
        image.model.__name__,
        f"{1e3 * first:,.0f} / {1e3 * later:,.0f}",
        f"{loop / first:,.1f}x / {loop / later:,.0f}x",
        f"{jax_first / first:,.1f}x / {jax_later / later:,.1f}x",
        " / ".join(map(share_right, (found, looped, by_jax))),
    ]


def main(quick: bool) -> None:
    warnings.simplefilter("ignore")
    count, side = (1, 10) if quick else (None, 200)
    for job in list(JOBS)[: 2 if quick else None]:
        header = [job, "best peer", "its ms", "right", "false successes", "peer right", "first call", "later"]
        peer_seeds = 1 if quick or job == "ODEs, from bounds alone" else 3
        print_table(header, job_rows(job, count, 1 if quick else 10, peer_seeds))
    header = [f"{side} x {side} pixels", "ms, first / later", "over curve_fit", "over Optimistix", "right"]
    print_table(header, (image_row(index, side) for index in range(len(IMAGES[:count]))))
