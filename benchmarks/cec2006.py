"""CEC2006's constrained problems, solved with default settings. Every figure is a count.

g20 has no known feasible point and g22 almost none, so they are left out. Equalities hold to 1e-4, and a
problem is solved when the cost is within 1e-4 of the best known, as in the competition. Needs pygmo.
"""

from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint

import thalweg
from benchmarks.common import print_table

PROBLEMS = [number for number in range(1, 25) if number not in (20, 22)]
TOLERANCE = 1e-4
MAX_EVALUATIONS = 100_000


class Run(NamedTuple):
    solved_at: int | None  # The evaluation that first came within the tolerance.
    evaluations: int
    constraint_calls: int
    infeasible_evaluations: int
    error: float
    success: bool


def run(number: int, seed: int) -> Run:
    import pygmo

    definition = pygmo.cec2006(number)
    problem = pygmo.problem(definition)
    best = problem.fitness(definition.best_known())[0]
    equalities, inequalities = problem.get_nec(), problem.get_nic()
    lower = np.array([-TOLERANCE] * equalities + [-np.inf] * inequalities)
    upper = np.array([TOLERANCE] * equalities + [0.0] * inequalities)
    errors: list[float] = []
    calls = infeasible = 0

    def cost(x: np.ndarray) -> float:
        nonlocal infeasible
        values = problem.fitness(x)
        infeasible += not ((lower <= values[1:]) & (values[1:] <= upper)).all()
        errors.append(values[0] - best)
        return values[0]

    def rows(x: np.ndarray) -> np.ndarray:
        nonlocal calls
        calls += 1
        return problem.fitness(x)[1:]

    result = thalweg.search(
        cost,
        np.transpose(problem.get_bounds()),
        constraints=NonlinearConstraint(rows, lower, upper),
        max_evaluations=MAX_EVALUATIONS,
        compile=False,
        seed=seed,
        progress=False,
    )
    solved_at = next((count for count, error in enumerate(errors, 1) if error <= TOLERANCE), None)
    return Run(solved_at, result.nfev, calls, infeasible, result.fun - best, result.success)


def summary(name: str, runs: list[Run]) -> list[object]:
    solved = [run.solved_at for run in runs if run.solved_at is not None]
    return [
        name,
        f"{len(solved)} of {len(runs)}",
        f"{median(solved):,.0f}" if solved else "",
        f"{median(run.evaluations for run in runs):,.0f}",
        f"{median(run.constraint_calls for run in runs):,.0f}",
        f"{median(run.error for run in runs):.1e}",
        sum(run.success and run.solved_at is None for run in runs),
        sum(run.infeasible_evaluations for run in runs),
    ]


def main(quick: bool) -> None:
    problems, seeds = ([6, 11, 24], range(1)) if quick else (PROBLEMS, range(5))
    runs = {number: [run(number, seed) for seed in seeds] for number in problems}
    rows = [summary(f"g{number:02}", runs[number]) for number in problems]
    rows.append(summary("all", [run for number in problems for run in runs[number]]))
    header = ["Problem", "Solved", "At evaluation", "Stopped at", "Constraint calls", "Error"]
    print_table([*header, "Agreed on a local minimum", "Infeasible evaluations"], rows)
