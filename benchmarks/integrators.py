"""A cost that integrates, in a population on one thread, beside the fast rewrites; and a batch of SIR fits.

Each solver gets the loosest tolerance at which its costs have a root-mean-square relative error of 1e-6.
A peer that isn't installed is left out. numbalsoda needs a Fortran compiler to build, and the C needs `cc`.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.integrate import ODEintWarning, odeint, solve_ivp
from scipy.optimize import curve_fit

import thalweg
from benchmarks.common import best_seconds, print_table
from thalweg.compiler.program import build_program
from thalweg.compiler.rules.ode import tableaus
from thalweg.engine.host import ASK_COST, Block
from thalweg.evaluators.native import NativeCode, Programs

ACCURACY = 1e-6
JUDGED = 16  # Points whose cost is known to many more digits.
TOLERANCES = 10 ** -np.arange(4, 12, 0.25)


def sir(t, y, p):
    return -p[0] * y[0] * y[1], p[0] * y[0] * y[1] - p[1] * y[1], p[1] * y[1]


def lotka_volterra(t, y, p):
    return y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])


def robertson(t, y, p):
    a, b = p[2] * y[1] * y[2] - p[0] * y[0], p[1] * y[1] * y[1]
    return a, -a - b, b


class Problem(NamedTuple):
    """The cost is the squared distance of the second state from data."""

    rates: object
    start: tuple
    truth: tuple
    times: np.ndarray
    smallest: float  # The absolute tolerance is this share of the relative one.
    is_stiff: bool = False

    def curve(self, p, method, rtol):
        tolerances = {"rtol": rtol, "atol": rtol * self.smallest}
        span = (0, self.times[-1])
        return solve_ivp(self.rates, span, self.start, method, self.times, args=(p,), **tolerances).y[1]

    def cost(self, p, data, method, rtol):
        return np.sum((self.curve(p, method, rtol) - data) ** 2)


PROBLEMS = {
    "SIR": Problem(sir, (0.999, 0.001, 0.0), (0.4, 0.1), np.linspace(2, 100, 50), 1e-3),
    "Lotka-Volterra": Problem(lotka_volterra, (1.0, 1.0), (1.5, 1, 3, 1), np.linspace(0.2, 10, 50), 1e-3),
    "Robertson": Problem(robertson, (1.0, 0.0, 0.0), (0.04, 3e7, 1e4), np.logspace(-2, 4, 50), 1e-6, True),
}

# Each of these gives, for its methods by name, a function of (points, rtol) that returns the costs.


def ours(problem, data):
    def costs(method, points, rtol):
        if (method, rtol) not in codes:
            program = build_program(problem.cost, points[0], args=(data, method, float(rtol)))
            codes[method, rtol] = NativeCode(Programs(program), plenty=True)
        values = np.empty(len(points))
        assert not codes[method, rtol].evaluate(Block(ASK_COST, 0, points, values, None), single=False)
        return values

    codes, methods = {}, ("BDF", "LSODA") if problem.is_stiff else ("RK45", "DOP853", "LSODA")
    return {f"Thalweg, {m}": lambda points, rtol, m=m: costs(m, points, rtol) for m in methods}


def by_hand(problem, data):
    def array(name, values):
        sizes = "".join(f"[{n}]" for n in values.shape)
        return f"static const double {name}{sizes} = {str(values.tolist()).translate({91: 123, 93: 125})};"

    def built(lanes):
        method = tableaus.ROSENBROCK if problem.is_stiff else tableaus.explicit("RK45")
        tables = {"A": method.a, "C": tableaus.COUPLING, "RESULTS": method.results, "ERROR": method.checks[0]}
        source = [*map(array, tables, tables.values()), Path(__file__).with_suffix(".c").read_text()]
        macros = f"-DLANES={lanes}", f"-D{problem.rates.__name__.upper()}", f"-DGAMMA={tableaus.GAMMA}"
        flags = [
            "-O3",
            "-march=native",
            "-mprefer-vector-width=512",
            "-ffast-math",
            "-fopenmp-simd",
            "-fPIC",
            "-c",
        ]
        with tempfile.TemporaryDirectory() as folder:
            compiler = ["cc", *flags, *macros, "-xc", "-", "-o", "costs.o"]
            subprocess.run(compiler, input="\n".join(source), text=True, check=True, cwd=folder)
            subprocess.run(["cc", "-shared", "costs.o", "-o", "costs.so", "-lm"], check=True, cwd=folder)
            library = ctypes.CDLL(f"{folder}/costs.so")

        def costs(points, rtol):
            values, tolerances = np.empty(len(points)), map(ctypes.c_double, (rtol, rtol * problem.smallest))
            observations = len(data), problem.times.ctypes, data.ctypes
            library.costs(len(points), points.ctypes, values.ctypes, *observations, *tolerances)
            return values

        return costs

    return {"C, scalar": built(1), "C, 8 lanes": built(8)}


def with_numbalsoda(problem, data):
    import numba
    import numbalsoda

    inner, start, times = (
        numba.njit(problem.rates, inline="always"),
        np.array(problem.start),
        np.append(0, problem.times),
    )

    @numba.cfunc(numbalsoda.lsoda_sig)
    def rates(t, y, f, p):
        for i, rate in enumerate(inner(t, y, p)):
            f[i] = rate

    def built(solve):
        @numba.njit
        def costs(address, points, rtol, atol):
            values = np.empty(len(points))
            for k in range(len(points)):
                y, _ = solve(address, start.copy(), times, points[k], rtol, atol)
                values[k] = np.sum((y[1:, 1] - data) ** 2)
            return values

        return lambda points, rtol: costs(rates.address, points, rtol, rtol * problem.smallest)

    methods = ("lsoda",) if problem.is_stiff else ("lsoda", "dop853")
    return {f"numbalsoda, {name}": built(getattr(numbalsoda, name)) for name in methods}


def with_diffrax(problem, data):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)

    def cost(p, rtol):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jax.numpy.stack(problem.rates(t, y, p))),
            solver,
            0.0,
            problem.times[-1],
            None,
            jax.numpy.array(problem.start),
            p,
            saveat=diffrax.SaveAt(ts=problem.times),
            stepsize_controller=diffrax.PIDController(rtol, rtol * problem.smallest),
            adjoint=diffrax.ForwardMode(),  # The plain loop, with nothing kept for a gradient.
            throw=False,
        )
        return ((solution.ys[:, 1] - data) ** 2).sum()

    solver = diffrax.Kvaerno5() if problem.is_stiff else diffrax.Tsit5()
    costs = jax.jit(jax.vmap(cost, (0, None)))
    return {f"diffrax, {type(solver).__name__}": lambda points, rtol: np.asarray(costs(points, rtol))}


def with_scipy(problem, data):
    def costs(points, rtol):
        times, options = np.append(0, problem.times), {"rtol": rtol, "atol": rtol * problem.smallest}
        curves = [odeint(problem.rates, problem.start, times, (p,), tfirst=True, **options) for p in points]
        return np.sum((np.array(curves)[:, 1:, 1] - data) ** 2, axis=1)

    return {"odeint": costs}


def race(problem, solvers, count):
    """Rows of a name, a tolerance, an error, and seconds: for the first call, and for one cost."""
    points = problem.truth * np.exp(np.random.default_rng(0).uniform(-0.5, 0.5, (count, len(problem.truth))))
    data = problem.curve(problem.truth, "LSODA", 1e-10)
    exact = with_scipy(problem, data)["odeint"](points[:JUDGED], 1e-12)
    for solver in solvers:
        for name, costs in solver(problem, data).items():
            start = time.perf_counter()
            costs(points[:JUDGED], 1e-3)
            first = time.perf_counter() - start
            for rtol in TOLERANCES:
                error = np.sqrt(np.mean((costs(points[:JUDGED], rtol) / exact - 1) ** 2))
                if error <= ACCURACY:
                    break
            some = points[:JUDGED] if solver is with_scipy else points
            yield name, rtol, error, first, best_seconds(lambda: costs(some, rtol), 3) / len(some)  # noqa: B023


def populations(quick):
    peers = {"numbalsoda": with_numbalsoda, "diffrax": with_diffrax}
    solvers = [
        ours,
        *[by_hand] * bool(shutil.which("cc")),
        with_scipy,
        *[peer for name, peer in peers.items() if find_spec(name) and not quick],
    ]
    for title, problem in list(PROBLEMS.items())[: 1 if quick else None]:
        rows = list(race(problem, solvers, 64 if quick else 1024))
        best = min(row[-1] for row in rows if row[0].startswith("Thalweg"))
        for name, rtol, error, first, seconds in rows:
            figures = f"{rtol:.1e}", f"{error:.1e}", f"{first:.2f} s", f"{seconds * 1e6:.2f} µs"
            yield title, name, *figures, f"{seconds / best:.2f}"


def infected(t, beta, gamma, first):
    return odeint(sir, (1 - first, first, 0), t, ((beta, gamma),), tfirst=True)[:, 1]


def fits(count, looped):
    """SciPy's loop is over the first `looped` problems, and its time is scaled up."""
    random, days, guess = np.random.default_rng(0), np.linspace(0, 100, 50), (0.4, 0.1, 1e-3)
    kinds = guess * np.exp(random.uniform(-0.3, 0.3, (looped, 3)))
    noise = random.normal(0, 0.005, (count, len(days)))
    curves = np.resize([infected(days, *p) for p in kinds], noise.shape) + noise
    at_truth, start = np.sum(noise**2, axis=1), time.perf_counter()
    answers = [curve_fit(infected, days, curve, guess)[0] for curve in curves[:looped]]
    theirs = (time.perf_counter() - start) * count / looped
    costs = np.sum((np.array([infected(days, *p) for p in answers]) - curves[:looped]) ** 2, axis=1)
    yield (
        f"curve_fit, scaled up from {looped}",
        f"{theirs:.2f} s",
        f"{np.mean(costs <= at_truth[:looped]):.2%}",
        "1.0",
    )
    # With no bounds some steps make the first cases negative. odeint then fails, and a shorter step follows.
    for name, bounds in {
        "thalweg.fit, with compiling": None,
        "The same, within bounds": [(0, 1)] * 3,
    }.items():
        start = time.perf_counter()
        fit = thalweg.fit(infected, days, curves, guess, bounds=bounds, method="local", progress=False)
        seconds = time.perf_counter() - start
        yield name, f"{seconds:.2f} s", f"{np.mean(fit.chi2 <= at_truth):.2%}", f"{theirs / seconds:.1f}"


def main(quick):
    if hasattr(os, "sched_setaffinity"):  # XLA has no setting for one thread.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    header = ["Problem", "Solver", "rtol", "Error", "First call", "One cost", "Time against Thalweg's best"]
    print_table(header, populations(quick))
    count = 100 if quick else 10_000
    header = [f"{count:,} SIR fits", "Time", "At or below the truth", "Times as fast as the loop"]
    warnings.simplefilter("ignore", ODEintWarning)
    print_table(header, fits(count, 20 if quick else 200))
