"""Fits within a small budget of calls, beside DFO-LS and SciPy's least_squares. No clock is read.

Each solver descends from the same start, and sees only the residuals. A budget is so many times n + 1 calls.
A problem is solved once a call's exact cost is within a tenth of a standard error of the minimum, or at
an exact fit 1e-12 of the first. "With errors" counts our fits that end in success within each budget, and
whose standard errors are right to 10%. Our constants were tuned on the first two sets. An
integrator's own error puts some of the third beyond any solver's reach.
"""

import warnings
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import thalweg
from benchmarks import mgh, nist
from benchmarks.common import print_table

BUDGETS = (5, 10, 20)


def epidemic(s, t, p):
    return [-p[0] * s[0] * s[1], p[0] * s[0] * s[1] - p[1] * s[1]]


def predators(s, t, p):
    return [p[0] * s[0] - p[1] * s[0] * s[1], p[2] * s[0] * s[1] - p[3] * s[1]]


def kinetics(c, t, k):
    return [
        k[2] * c[1] * c[2] - k[0] * c[0],
        k[0] * c[0] - k[2] * c[1] * c[2] - k[1] * c[1] ** 2,
        k[1] * c[1] ** 2,
    ]


def drug(s, t, p):
    return [
        -p[0] * s[0],
        p[0] * s[0] - p[1] * s[1] / (p[2] + s[1]) - p[3] * s[1] + p[4] * s[2],
        p[3] * s[1] - p[4] * s[2],
    ]


# The rates, the first state, the times and the true parameters.
ODES = [
    (epidemic, [1e6, 100], np.linspace(0, 100, 25), [3.5e-7, 0.1]),
    (predators, [30, 4], np.linspace(0, 12, 25), [0.55, 0.028, 0.026, 0.84]),
    (kinetics, [1, 0, 0], np.append(0, np.logspace(-3, 3, 19)), [0.04, 3e7, 1e4]),
    (drug, [500, 0, 0], np.linspace(0, 24, 25), [1.2, 60, 80, 0.4, 0.15]),
]


class Case:
    def __init__(self, residuals, start, near=None, exact=None):
        self.residuals, self.exact, self.start = (
            residuals,
            cache(lambda *p: (exact or residuals)(np.array(p))),
            start,
        )
        tight = {"ftol": 1e-13, "xtol": 1e-13, "gtol": 1e-13, "diff_step": 1e-5 if exact else None}
        best = least_squares(
            exact or residuals,
            start if near is None else near,
            "3-point",
            x_scale="jac",
            max_nfev=200,
            **tight,
        )
        least, first = 2 * best.cost, self.cost(start)
        self.variance = least / max(len(best.fun) - len(start), 1)
        self.target = least + (1e-12 * first if least < 1e-15 * first else 0.01 * self.variance)
        self.errors = None
        if near is not None and least > 1e-15 * first:
            sizes = np.linalg.norm(best.jac, axis=0)
            self.errors = (
                np.linalg.norm(np.linalg.pinv(best.jac / sizes), axis=1) / sizes * self.variance**0.5
            )

    def cost(self, p):
        return np.sum(self.exact(*p) ** 2)


def nist_cases(names):
    for problem in map(nist.load, names):
        for start in problem.starts:
            yield Case(lambda b, p=problem: p.y - p.model(b, p.x), start, problem.certified)


def ode_cases(starts, rtol):
    """With 2% of noise in the data, and starts that are wrong by a factor of up to 2."""
    rng = np.random.default_rng(0)
    for rates, first, times, truth in ODES:
        sizes = odeint(rates, first, times, (truth,)).max(axis=0)

        def curve(p, rtol, rates=rates, first=first, times=times, sizes=sizes):
            states = odeint(rates, first, times, (list(p),), rtol=rtol, atol=1e-2 * rtol * sizes, mxstep=3000)
            return (states[1:] / sizes).ravel()

        data = curve(truth, 1e-10)
        data += 0.02 * rng.standard_normal(len(data))
        rough, exact = (
            lambda p, tol=tol, data=data, curve=curve: curve(p, tol) - data for tol in (rtol, 1e-10)
        )
        for _ in range(starts):
            yield Case(rough, truth * 2 ** rng.uniform(-1, 1, len(truth)), truth, exact)


def ours(residuals, start, budget):
    return thalweg.least_squares(residuals, start, method="local", max_evaluations=budget, compile=False)


def dfols(residuals, start, budget, is_scaled=False, **options):
    import dfols

    units = np.where(start == 0, 1, abs(start)) if is_scaled else 1
    dfols.solve(lambda z: residuals(z * units), start / units, maxfun=budget, do_logging=False, **options)


def scipys(residuals, start, budget, **options):
    least_squares(residuals, start, max_nfev=budget, **options)


class Spent(Exception):
    pass


def calls_to_solve(solver, case):
    """In units of n + 1."""
    points, each = [], len(case.start) + 1

    def counted(p):
        if len(points) == BUDGETS[-1] * each or (points and case.cost(points[-1]) <= case.target):
            raise Spent
        points.append(p.copy())
        return case.residuals(p)

    with suppress(Spent, ValueError, OverflowError):
        solver(counted, case.start, BUDGETS[-1] * each)
    return len(points) / each if case.cost(points[-1]) <= case.target else np.inf


def has_errors(case, budget):
    fit = ours(case.residuals, case.start, budget * (len(case.start) + 1))
    is_right = case.errors is None or np.allclose(list(fit.stderr.values()), case.errors, rtol=0.1, atol=0)
    return fit.success and is_right and case.cost(fit.x) <= case.target + 0.25 * case.variance


def main(quick):
    solvers = {
        "Thalweg": ours,
        "SciPy, x_scale='jac'": partial(scipys, x_scale="jac"),
        "SciPy, and diff_step=1e-3": partial(scipys, x_scale="jac", diff_step=1e-3),
    }
    if find_spec("dfols"):
        solvers |= {"DFO-LS": dfols, "DFO-LS, scaled by the start": partial(dfols, is_scaled=True)}
    sets = {
        "NIST": nist_cases(list(nist.MODELS)[: 2 if quick else None] if nist.FOLDER.exists() else ()),
        "Moré, Garbow and Hillstrom": (
            Case(f, np.array(x, float)) for f, x in mgh.PROBLEMS[: 2 if quick else None]
        ),
        "ODEs at rtol 1e-4": ode_cases(1 if quick else 5, 1e-4),
    }
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for title, made in sets.items():
            cases, rows = list(made), []
            for name, solver in solvers.items():
                calls = np.array([calls_to_solve(solver, case) for case in cases])
                rows.append([name, *(np.count_nonzero(calls <= budget) for budget in BUDGETS)])
            rows.append(["Thalweg, with errors", *(sum(has_errors(c, b) for c in cases) for b in BUDGETS)])
            print_table(
                [f"{title}, of {len(cases)}", *(f"{budget} (n + 1) calls" for budget in BUDGETS)], rows
            )
