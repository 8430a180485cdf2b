"""minimize with constraints beside SciPy's SLSQP: Hock and Schittkowski's problems, and a portfolio.

Both get the same Python functions with no derivatives, as most users write them.

- Solved: a success at a feasible point whose cost is within 1e-6 of the published least (relative, or
  absolute below 1). Rows may be missed by 1e-6.
- A false success is one at a point that is infeasible, or from beside which SLSQP, at a tight tolerance and
  in the published units, reaches a lower cost. Any other is at another local minimum.
- In random units, each variable and the rows are scaled by up to 1e6 either way, and the cost by 1e9.
"""

import time
import warnings
from functools import partial

import numpy as np
import scipy.optimize

import thalweg
from benchmarks.common import best_seconds, print_table
from benchmarks.hock_schittkowski import PROBLEMS

REPEATS = 20  # As in a loop of solves.
SOLVERS = {
    "SLSQP, defaults": partial(scipy.optimize.minimize, method="SLSQP"),
    "SLSQP, ftol=1e-10": partial(
        scipy.optimize.minimize, method="SLSQP", options={"ftol": 1e-10, "maxiter": 1000}
    ),
    "Thalweg": thalweg.minimize,
    "Thalweg, compile=False": partial(thalweg.minimize, compile=False),
}


def random_units(problem, seed):
    """Of the variables, the cost and the rows."""
    reach = np.r_[[6] * len(problem.start), 9, 6] * (seed is not None)
    units = 10 ** np.random.default_rng([seed or 0, problem.number]).uniform(-reach, reach)
    return units[:-2], units[-2, ...], units[-1, ...]


def feasible_cost(problem, x):
    """Infinite at a point that misses a row."""
    cost, constraints = problem.functions()
    misses = [-c["fun"](x) if c["type"] == "ineq" else abs(c["fun"](x)) for c in constraints]
    return cost(x) if np.concatenate(misses).max() <= 1e-6 else np.inf


def solving_cost(problem):
    return problem.best + 1e-6 * max(abs(problem.best), 1)


def is_solved(problem, x):
    return feasible_cost(problem, x) <= solving_cost(problem)


def is_local_minimum(problem, x):
    cost, constraints = problem.functions()
    here, size = feasible_cost(problem, x), np.maximum(abs(x), 1)
    lower, upper = problem.start_and_bounds()[1].T
    near = np.c_[np.maximum(x - size / 50, lower), np.minimum(x + size / 50, upper)]
    starts = np.random.default_rng(0).uniform(*near.T, (4, len(x)))
    scale = max(abs(here), 1)
    ends = (
        SOLVERS["SLSQP, ftol=1e-10"](lambda y: cost(y) / scale, start, bounds=near, constraints=constraints).x
        for start in starts
    )
    return here < np.inf and all(feasible_cost(problem, end) >= here - 2e-6 * scale for end in ends)


def call_of(solver, problem, units=(1.0, 1.0, 1.0)):
    (cost, constraints), (start, bounds) = problem.functions(*units), problem.start_and_bounds(units[0])
    bounds = None if problem.bounds is None else bounds
    return partial(solver, cost, start, bounds=bounds, constraints=constraints)


def score(solver, problems, seeds):
    solved = other = false = 0
    evaluations = []
    for problem in problems:
        for units in (random_units(problem, seed) for seed in seeds):
            result = call_of(solver, problem, units)()
            if result.success and is_solved(problem, x := result.x / units[0]):
                solved += 1
                evaluations.append(result.nfev)
            elif result.success:
                is_minimum = is_local_minimum(problem, x)
                other, false = other + is_minimum, false + (not is_minimum)
    return solved, other, false, len(problems) * len(seeds) - solved - other - false, np.median(evaluations)


def portfolio(size, seed):
    """The covariance of daily returns, and the weights of least variance that are at least 0 and sum to 1."""
    generator = np.random.default_rng(seed)
    factors = generator.normal(0, 0.006, (500, 3)) @ generator.normal(0.7, 0.5, (3, size))
    covariance = np.cov(
        factors + generator.normal(0, generator.uniform(0.005, 0.03, size), (500, size)), rowvar=False
    )
    # Scaled to sum to 1, the least of w'Cw - 2 sum(w) over w >= 0 is the answer.
    L = np.linalg.cholesky(covariance)
    weights = scipy.optimize.nnls(L.T, np.linalg.solve(L, np.ones(size)))[0]
    return covariance, weights / weights.sum()


def print_portfolios(quick):
    covariance, weights = portfolio(50, 0)
    rows = []
    for name, solver in SOLVERS.items():
        errors = []
        for unit in (1.0,) if quick else (1e-8, 1e-4, 1.0, 252.0, 1e4, 1e8):
            call = partial(
                solver,
                lambda w, covariance: w @ covariance @ w,
                np.full(50, 1 / 50),
                args=(unit * covariance,),
                bounds=[(0, 1)] * 50,
                constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            )
            w = call().x
            errors.append(
                [abs(w @ covariance @ w / (weights @ covariance @ weights) - 1), abs(w - weights).max()]
            )
        rows.append([name, *(f"{error:.0e}" for error in np.max(errors, axis=0))])
    print_table(
        ["50 assets, in the worst units", "Relative error of the variance", "Error of a weight"], rows
    )


def seconds_to_solve(problem):
    """In Python, from the call until the cost is first low enough. The evidence of a minimum comes after."""
    call, enough, times = call_of(SOLVERS["Thalweg, compile=False"], problem), solving_cost(problem), []

    def watched(x):
        if (value := call.args[0](x)) <= enough:
            times.append(time.perf_counter() - began)
        return value

    for _ in range(5):
        began = time.perf_counter()
        call.func(watched, *call.args[1:], **call.keywords)
    return min(times)


def print_times(problems):
    firsts, seconds = [], {name: [] for name in SOLVERS}
    for problem in problems:
        began = time.perf_counter()
        call_of(thalweg.minimize, problem)()
        firsts.append(time.perf_counter() - began)
        for name, solver in SOLVERS.items():
            seconds[name].append(best_seconds(call_of(solver, problem), REPEATS))
    rows = [
        [name, f"{1e6 * np.median(times):.0f}", f"{np.median(np.divide(times, seconds['Thalweg'])):.1f}"]
        for name, times in seconds.items()
    ]
    rows.append(["Thalweg's first call", f"{1e6 * np.median(firsts):.0f}", ""])
    print_table(["Later calls, medians", "Microseconds", "Over Thalweg's"], rows)
    ratios = [
        seconds_to_solve(problem) / slsqps
        for problem, slsqps in zip(problems, seconds["SLSQP, defaults"], strict=True)
        if all(is_solved(problem, call_of(solver, problem)().x) for solver in SOLVERS.values())
    ]
    print(
        f"\nWith compile=False, the time to the least cost over SLSQP's, on {len(ratios)} that all solve:"
        f" median {np.median(ratios):.2f}, most {max(ratios):.2f}, {np.sum(np.array(ratios) > 1.3)} over 1.3."
    )


def main(quick):
    problems = PROBLEMS[::8] if quick else PROBLEMS
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        print_times(problems)
        rows = [
            [f"{label} ({len(problems) * len(seeds)})", name, *score(solver, problems, seeds)]
            for label, seeds in {"Published": [None], "Random": [1, 2, 3]}.items()
            for name, solver in SOLVERS.items()
        ]
        outcomes = ["Solved", "Another minimum", "False successes", "Failures", "Median evaluations"]
        print_table(["Units", "Solver", *outcomes], rows)
        print_portfolios(quick)
