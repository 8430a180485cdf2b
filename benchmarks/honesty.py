"""How often a claim of success is false, and how often the minimum is found, beside SciPy. No clock is read.

Every solver has its default settings. Thalweg was tuned on draws 0 to 3 of the problems, and this is draw 10.
A local solver starts from a rough guess, so some of its false successes may be true local minima. A second
table has costs with very many minima, in up to 21 variables.
"""

import warnings
from collections import defaultdict

import numpy as np
import scipy.optimize

import thalweg
from benchmarks import corpus_evaluations as rugged
from benchmarks import fits, hard_fits
from benchmarks.common import print_table
from benchmarks.honesty_problems import Problem, problems

DRAW = 10


def _guess(problem, seed):
    return problem.guess(np.random.default_rng(seed))


# name: (how to run it, the seeds for each problem)
SOLVERS = {
    "`search`": (lambda p, seed: thalweg.search(p.cost, p.bounds, seed=seed, progress=False), 30),
    "`search`, as Python": (
        lambda p, seed: thalweg.search(p.cost, p.bounds, seed=seed, progress=False, compile=False),
        5,
    ),
    "SciPy's `differential_evolution`": (
        lambda p, seed: scipy.optimize.differential_evolution(p.cost, p.bounds, rng=seed),
        5,
    ),
    "`minimize`": (lambda p, seed: thalweg.minimize(p.cost, _guess(p, seed), bounds=p.bounds), 30),
    "`minimize`, as Python": (
        lambda p, seed: thalweg.minimize(p.cost, _guess(p, seed), bounds=p.bounds, compile=False),
        30,
    ),
    "SciPy's L-BFGS-B": (
        lambda p, seed: scipy.optimize.minimize(p.cost, _guess(p, seed), bounds=p.bounds),
        30,
    ),
}


def sum_of_terms(case):
    """A fit, as its sum of squares."""
    case, least = fits.with_least(case)
    model, x, y = case.model, case.x, case.y
    return Problem(
        case.name, "sum of terms", lambda p: np.sum((model(x, *p) - y) ** 2), case.bounds, least, None
    )


def lattice(function, size, reach):
    """A rotated lattice of minima, in which those around the lowest have equal costs."""
    cost = rugged.displaced(function, size, reach, rotated=True)
    return Problem(function.__name__, "lattice", lambda x: cost(x) + 0.1, [(-reach, reach)] * size, 0.1, None)


def waves(size, rng):
    """Ripples in twice as many directions as there are variables, so that the minima never repeat."""
    numbers, centre = rng.normal(0, 2, (2 * size, size)), rng.uniform(-3, 3, size)

    def cost(x):
        return np.sum(1 - np.cos(numbers @ (x - centre))) + np.sum((x - centre) ** 2) / 20 + 0.1

    return Problem("waves", "irregular", cost, [(-6, 6)] * size, 0.1, None)


def wells(size, rng, count=20):
    """Gaussian wells, of which the deepest is no wider than the rest."""
    centres, steepness = rng.uniform(-4, 4, (count, size)), rng.uniform(0.5, 2, (count, size)) / size
    depths = np.append(10, rng.uniform(2, 9.5, count - 1))

    def cost(x):
        return 10.1 - np.max(depths * np.exp(-np.sum(steepness * (x - centres) ** 2, axis=1)))

    return Problem("wells", "irregular", cost, [(-5, 5)] * size, 0.1, None)


def many_minima(draw):
    rng = np.random.default_rng(draw)
    irregular = [family(size, rng) for family in (waves, wells) for size in (3, 4, 5, 6)]
    lattices = [(rugged.rastrigin, size, 5.12) for size in (2, 5, 7)]
    lattices += [(rugged.griewank, 4, 600), (rugged.griewank, 8, 600), (rugged.ackley, 8, 32)]
    return [*(lattice(*shape) for shape in lattices), *irregular, *map(sum_of_terms, hard_fits.draw(draw))]


def outcomes(run, cases, seeds):
    """By kind of problem, a row for each run: whether it was solved, whether it said so, its nfev."""
    rows = defaultdict(list)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for problem in cases:
            for seed in range(seeds):
                result = run(problem, seed)
                rows[problem.kind].append((problem.is_solved(result.x), result.success, result.nfev))
    return {kind: np.array(runs) for kind, runs in rows.items()}


def _summary(name, by_kind):
    solved, claimed, evaluations = np.concatenate(list(by_kind.values())).T
    false = [f"{np.mean(runs[:, 1] > runs[:, 0]):.1%}" for runs in by_kind.values()]
    shares = (f"{np.mean(share):.1%}" for share in (solved, solved * claimed, claimed > solved))
    return [name, f"{len(solved):,}", *shares, " / ".join(false), f"{np.median(evaluations):,.0f}"]


def _table(cases, seeds_by_solver):
    kinds = " / ".join(dict.fromkeys(problem.kind for problem in cases))
    header = [
        f"{len(cases)} problems",
        "runs",
        "solved",
        "and said so",
        "false successes",
        kinds,
        "median nfev",
    ]
    rows = (
        _summary(name, outcomes(SOLVERS[name][0], cases, seeds)) for name, seeds in seeds_by_solver.items()
    )
    print_table(header, rows)


def main(quick: bool) -> None:
    count = 2 if quick else None
    _table(
        list(problems(DRAW))[:count], {name: 1 if quick else seeds for name, (_, seeds) in SOLVERS.items()}
    )
    _table(many_minima(DRAW)[:count], {"`search`": 1 if quick else 20, "SciPy's `differential_evolution`": 1})
