"""Problems solved, evaluations spent and false successes: minimize beside SciPy's L-BFGS-B. No clock is read.

Both solvers get the same Python functions. SciPy runs at tight tolerances, and again at its defaults.

- Solved: the cost is within 1e-6 (relative) of the best known, or within 1e-14 of the starting cost of it.
  The best known is NIST's certified value, or else the lowest that any solver here reached.
- Evaluations are geometric means. An answer is reached at the first point that counts as solved; the rest
  refine it and test it.
- A false success is one away from a stationary point. With f the cost and f0 that at the start: a variable
  that no bound blocks has a slope that, across its size, exceeds 1e-3 f + 1e-5 sqrt(f f0) + 1e-9 f0, and
  that moving it by 1e-8 of its size wouldn't cancel (by the Gauss-Newton curvature); or
  SciPy's least_squares, kept within 1% of the point, lowers the cost by more than 1e-4 f + 1e-12 f0.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.optimize

import thalweg
from benchmarks import mgh, nist
from benchmarks.common import print_table

TIGHT = {"ftol": 1e-15, "gtol": 1e-12, "maxiter": 100_000, "maxfun": 100_000}


@dataclass
class Case:
    name: str
    residuals: object
    start: np.ndarray
    bounds: object = None
    best: float = np.inf

    def cost(self, x):
        residuals = self.residuals(x)
        return residuals @ residuals

    def cost_and_gradient(self, x):
        steps = 1e-100j * np.eye(len(x))
        return self.cost(x), np.array([self.cost(x + step).imag for step in steps]) * 1e100

    def is_solved(self, cost):
        return cost - self.best <= 1e-6 * self.best + 1e-14 * self.cost(self.start)

    def is_stationary(self, x):
        lower, upper = (-np.inf, np.inf) if self.bounds is None else self.bounds.T
        (cost, slopes), first = self.cost_and_gradient(x), self.cost(self.start)
        size = np.maximum(np.abs(x), 1e-6)
        slopes[((x <= lower) & (slopes > 0)) | ((x >= upper) & (slopes < 0))] = 0
        columns = np.array([self.residuals(x + step).imag for step in 1e-100j * np.eye(len(x))]) * 1e100
        slopes[np.abs(slopes) <= 2 * np.sum(columns**2, axis=1) * 1e-8 * size] = 0
        if not np.max(np.abs(slopes) * size) <= 1e-3 * cost + 1e-5 * np.sqrt(cost * first) + 1e-9 * first:
            return False
        near = np.maximum(x - size / 100, lower), np.minimum(x + size / 100, upper)
        options = {"jac": "cs", "x_scale": size, "ftol": 1e-14, "xtol": 1e-14, "gtol": None, "max_nfev": 50}
        lowest = 2 * scipy.optimize.least_squares(self.residuals, x, bounds=near, **options).cost
        return cost - lowest <= 1e-4 * cost + 1e-12 * first


def mgh_cases():
    return [Case(f"{f.__name__} {len(x0)}", f, np.array(x0, float)) for f, x0 in mgh.PROBLEMS]


def bounded_cases():
    """Each box holds the start, and stops every second variable some fifths of the way to SciPy's answer.

    With one box for each problem, SciPy's mean count of evaluations moves by a fifth between BLAS kernels.
    """
    cases = []
    for case in mgh_cases():
        way = run_scipy(case, True, TIGHT).x - case.start
        way[np.abs(way) < 1e-6] = 1
        for share in (0.2, 0.4, 0.6, 0.8):
            reach = np.where(np.arange(len(way)) % 2, 2, share)
            bounds = np.sort([case.start - way / 2, case.start + reach * way], axis=0).T
            cases.append(replace(case, name=f"{case.name} to {share}", bounds=bounds))
    return cases


def nist_cases():
    return [
        Case(f"{p.name} {k + 1}", lambda b, p=p: p.y - p.model(b, p.x), start, best=p.certified_cost)
        for p in map(nist.load, nist.MODELS)
        for k, start in enumerate(p.starts)
    ]


def run_scipy(case, exact, options):
    fun = case.cost_and_gradient if exact else case.cost
    return scipy.optimize.minimize(
        fun, case.start, jac=exact, bounds=case.bounds, method="L-BFGS-B", options=options
    )


def run_thalweg(case, exact, **options):
    fun = case.cost_and_gradient if exact else case.cost
    return thalweg.minimize(
        fun, case.start, jac=exact, bounds=case.bounds, compile=False, progress=False, **options
    )


SOLVERS = {
    "SciPy, tight": lambda case, exact: run_scipy(case, exact, TIGHT),
    "SciPy, defaults": lambda case, exact: run_scipy(case, exact, {}),
    "Thalweg": run_thalweg,
    'Thalweg, "bfgs"': lambda case, exact: run_thalweg(case, exact, method="bfgs"),
}


class Score(NamedTuple):
    solved: int
    successes: int
    false_successes: int
    # Evaluations over tight SciPy's, for each problem that both solve: in all, and to reach the answer.
    in_all: np.ndarray
    to_reach: np.ndarray


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def recorded(solver, case, exact):
    """The solver's result, and the cost of each point that it evaluated."""
    costs = []

    def residuals(x):
        values = case.residuals(x)
        if not np.iscomplexobj(x):
            costs.append(values @ values)
        return values

    return solver(replace(case, residuals=residuals), exact), costs


def compare(cases, exact, solvers=SOLVERS):
    """A Score for each solver."""
    results = {name: [recorded(solver, case, exact) for case in cases] for name, solver in solvers.items()}
    for k, case in enumerate(cases):
        case.best = np.nanmin([case.best, *(runs[k][0].fun for runs in results.values())])

    def counts(case, run, costs):
        return np.array([run.nfev, 1 + np.argmax(case.is_solved(np.array(costs)))])

    scores = {}
    for name, runs in results.items():
        triples = list(zip(cases, runs, results["SciPy, tight"], strict=True))
        ratios = [
            counts(case, *run) / counts(case, *peer)
            for case, run, peer in triples
            if case.is_solved(max(run[0].fun, peer[0].fun))
        ]
        scores[name] = Score(
            sum(case.is_solved(run.fun) for case, (run, _), _ in triples),
            sum(run.success for run, _ in runs),
            sum(run.success and not case.is_stationary(run.x) for case, (run, _), _ in triples),
            *np.reshape(ratios, (-1, 2)).T,
        )
    return scores


def _rational(a):
    return -a / (a * a + 2), (a * a - 2) / (a * a + 2) ** 2


def _quintic(a):
    t = a + 0.004
    return t**5 - 2 * t**4, 5 * t**4 - 8 * t**3


def _rippled(a, b=0.01):
    value, slope = (
        (abs(a - 1), np.sign(a - 1)) if abs(a - 1) >= b else ((a - 1) ** 2 / (2 * b) + b / 2, (a - 1) / b)
    )
    rate = 39 * np.pi / 2
    return value + (1 - b) * np.sin(rate * a) / rate, slope + (1 - b) * np.cos(rate * a)


def _nearly_flat(a, u, v):
    left, right = np.hypot(1, u) - u, np.hypot(1, v) - v
    far, near = np.hypot(1 - a, v), np.hypot(a, u)
    return left * far + right * near, left * (a - 1) / far + right * a / near


def more_thuente_searches():
    """The 24 line searches of Moré and Thuente (1994): phi(a) -> (value, slope), with the options for it."""
    functions = [(_rational, 0.001, 0.1), (_quintic, 0.1, 0.1), (_rippled, 0.1, 0.1)]
    for u, v in ((0.001, 0.001), (0.01, 0.001), (0.001, 0.01)):
        functions.append((partial(_nearly_flat, u=u, v=v), 0.001, 0.001))
    return [
        (phi, {"step": step, "c1": c1, "c2": c2})
        for phi, c1, c2 in functions
        for step in (1e-3, 0.1, 10, 1e3)
    ]


def print_line_searches():
    found = [
        thalweg.line_search(lambda x, phi=phi: phi(x[0]), [0.0], [1.0], jac=True, **options)
        for phi, options in more_thuente_searches()
    ]
    row = ["24", sum(f.success for f in found), sum(f.nfev - 1 for f in found), 179]
    print_table(["Moré and Thuente's searches", "Wolfe steps", "Trials", "Trials in their paper"], [row])


def main(quick):
    print_line_searches()
    rows = []
    with np.errstate(all="ignore"):
        suites = {"MGH": mgh_cases(), "MGH, bounded": bounded_cases()}
        if nist.FOLDER.exists():
            suites["NIST"] = nist_cases()
        for suite, cases in suites.items():
            cases = cases[::8] if quick else cases
            for gradient, exact in (("exact", True), ("differences", False)):
                for name, (*counts, in_all, to_reach) in compare(cases, exact).items():
                    ratios = [
                        f"{geometric_mean(r):.2f} ({r.max():.1f})" if r.size else ""
                        for r in (to_reach, in_all)
                    ]
                    excess = f"{np.sum(in_all > 1.5)} of {in_all.size}"
                    rows.append([f"{suite} ({len(cases)})", gradient, name, *counts, *ratios, excess])
    evaluations = ["Evaluations to reach it / tight SciPy's (worst)", "With those that prove it", "Over 1.5"]
    print_table(["Problems", "Gradient", "Solver", "Solved", "Successes", "False", *evaluations], rows)
