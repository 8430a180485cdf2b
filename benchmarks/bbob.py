"""Targets reached on COCO's 24 noiseless BBOB functions, beside SciPy's DE and BIPOP-CMA-ES.

Each solver is restarted until it has used 10,000 evaluations for each variable or come within 1e-8 of the
minimum. These are counts, so they are the same on any machine. The search was tuned on instances 1 to 10.

    python -m benchmarks.bbob [--solvers thalweg scipy cma] [--dimensions 2 5 10 20]

runs a part of it: the peers take most of an hour.
"""

import argparse
from contextlib import suppress

import cocoex
import numpy as np

import thalweg
from benchmarks.common import print_table

TARGETS = np.logspace(2, -8, 51)
BUDGETS = (100, 1000, 10_000)  # For each variable.
INSTANCES = range(11, 16)


class Finished(Exception):
    pass


class Recorder:
    """A BBOB function that notes the least error within each budget, and ends the run by raising."""

    def __init__(self, function, dimension, instance, budgets):
        self.problem = cocoex.BareProblem("bbob", function, dimension, instance)
        self.minimum = self.problem.best_value()
        self.marks = [budget * dimension for budget in budgets]
        self.errors, self.error, self.calls = [], np.inf, 0

    def __call__(self, x):
        cost = self.problem(x)
        self.calls += 1
        self.error = min(self.error, cost - self.minimum)
        if self.calls == self.marks[len(self.errors)]:
            self.errors.append(self.error)
        if self.error <= TARGETS[-1]:
            self.errors += [self.error] * (len(self.marks) - len(self.errors))
        if len(self.errors) == len(self.marks):
            raise Finished
        return cost


def run_thalweg(cost, dimension, seed):
    bounds = [(-5, 5)] * dimension
    thalweg.search(cost, bounds, agree=None, seed=seed, max_evaluations=np.inf, compile=False, progress=False)


def run_scipy(cost, dimension, seed):
    from scipy.optimize import differential_evolution

    generator = np.random.default_rng(seed)
    while True:
        # Its default tolerance is relative to the cost, which BBOB offsets, and would end every run too soon.
        differential_evolution(cost, [(-5, 5)] * dimension, tol=0, atol=1e-9, rng=generator)


def run_cma(cost, dimension, seed):
    import cma

    generator = np.random.default_rng(seed)
    while True:
        options = {"seed": int(generator.integers(1, 2**30)), "verbose": -9}
        cma.fmin2(cost, lambda: generator.uniform(-4, 4, dimension), 2, options, restarts=9, bipop=True)


SOLVERS = {
    "thalweg": ("Thalweg", run_thalweg),
    "scipy": ("SciPy's DE", run_scipy),
    "cma": ("BIPOP-CMA-ES", run_cma),
}


def percentages(run, dimension, instances, budgets):
    errors = []
    for function in range(1, 25):
        for instance in instances:
            cost = Recorder(function, dimension, instance, budgets)
            with suppress(Finished):
                run(cost, dimension, 100 * function + instance)
            errors.append(cost.errors)
    return 100 * np.mean(np.array(errors)[..., None] <= TARGETS, axis=(0, 2))


def main(
    quick: bool, solvers=tuple(SOLVERS), dimensions=(2, 5, 10, 20), instances=INSTANCES, budgets=BUDGETS
):
    if quick:
        dimensions, instances, budgets = (2,), instances[:1], budgets[:1]

    def rows():
        for name, run in map(SOLVERS.get, solvers):
            cells = (percentages(run, dimension, instances, budgets) for dimension in dimensions)
            yield [name, *(" / ".join(f"{share:.1f}" for share in cell) for cell in cells)]

    within = " / ".join(f"{budget:,} D" for budget in budgets)
    print_table([f"% of targets within {within}", *(f"{dimension}-D" for dimension in dimensions)], rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=tuple(SOLVERS))
    parser.add_argument("--dimensions", nargs="+", type=int, default=(2, 5, 10, 20))
    parser.add_argument("--instances", nargs="+", type=int, default=INSTANCES)
    parser.add_argument("--budgets", nargs="+", type=int, default=BUDGETS)
    main(False, **vars(parser.parse_args()))
