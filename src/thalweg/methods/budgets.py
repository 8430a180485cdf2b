"""Which searches are made by models, and which by a population."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from thalweg.engine.stepper import UNLIMITED
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.kernel import Kernel
from thalweg.evaluators.simulator import Simulator
from thalweg.methods.search import SearchSolver
from thalweg.problem.options import RunOptions
from thalweg.problem.variables import Variables

if TYPE_CHECKING:
    from thalweg.methods.trial_log import TrialLog

MODELS, EVOLUTION = "models", "evolution"  # As values of `strategy`, each overrides the budget.
EVALUATIONS_PER_VARIABLE, LEAST_SMALL_BUDGET = 100, 300
MAX_VARIABLES = {False: 30, True: 100}  # That aren't fixed; by whether only models will do.


class ModelPlan(NamedTuple):
    limit: int  # On evaluations.
    is_needed: bool  # Whether a population couldn't serve at all.
    reason: str  # Why the cost isn't compiled.
    study: Callable[..., "TrialLog"] | None = None  # Made as a `Study` is, to run in its place.


def plan_models(
    solver: SearchSolver, cost: Cost, options: RunOptions, strategy: str, is_dear: bool = False
) -> ModelPlan | None:
    """None where a population is to search. `is_dear` says that calls are costly whatever the limit.

    Raises ValueError for arguments that conflict.
    """
    need, small = (
        need_for_models(solver.variables, cost.fun, strategy),
        small_budget(len(solver.variables.free)),
    )
    if not (need or is_dear or (options.max_evaluations or math.inf) <= small):
        return None
    if not _can_use_models(solver, cost, options, strategy, need):
        return None
    limit = options.max_evaluations or (small if options.max_seconds is None else UNLIMITED)
    reason = f"it is searched by models, for {need or f'a budget of at most {small:,} calls'}."
    return ModelPlan(
        limit, need is not None, reason + f' strategy="{EVOLUTION}" tries to compile it.' * (not need)
    )


def small_budget(free_variables: int) -> int:
    return max(EVALUATIONS_PER_VARIABLE * free_variables, LEAST_SMALL_BUDGET)


def need_for_models(variables: Variables, fun: object, strategy: str) -> str | None:
    """The argument that only a search by models can serve, if there is one."""
    if isinstance(fun, Simulator):
        return "output_bounds" if len(fun.limits) else "catch"
    return "Choice" if variables.choices else f'strategy="{MODELS}"' if strategy == MODELS else None


def _can_use_models(
    solver: SearchSolver, cost: Cost, options: RunOptions, strategy: str, need: str | None
) -> bool:
    rows = solver.constraints
    most = MAX_VARIABLES[need is not None]
    obstacles = {
        "batch": options.problems is not None,
        "a Kernel": isinstance(cost.fun, Kernel),
        "compile=True or a device": options.must_compile,
        f"strategy={strategy!r}": strategy not in ("auto", MODELS),
        "population": solver.members is not None,
        "polish=False": not solver.polish,
        "an equality constraint": rows is not None
        and (~rows.predicate & (rows.floors == rows.ceilings)).any(),
        f"more than {most} variables": solver.dimension > most,
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if need is not None and obstacle is not None:
        raise ValueError(f"{need} needs the search by models, which can't be combined with {obstacle}.")
    if need is not None or obstacle is not None or rows is None:
        return obstacle is None
    from thalweg.surrogates.repair import Repair
    from thalweg.surrogates.space import UnitCube

    # A population can find a feasible region that random points miss.
    return Repair(UnitCube(solver.variables), solver.region(cost).is_feasible, None).is_roomy
