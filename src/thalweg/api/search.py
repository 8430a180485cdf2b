"""The global search, as users call it."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.driver.solve import solve
from thalweg.evaluators.cost import Cost
from thalweg.evaluators.kernel import Kernel
from thalweg.evaluators.simulator import Simulator, read_catch, read_output_bounds
from thalweg.methods.budgets import EVOLUTION, MODELS, need_for_models, plan_models, small_budget
from thalweg.methods.search import SearchSolver
from thalweg.methods.strategies import NAMES, Strategy
from thalweg.problem.arguments import (
    Bounds,
    Catch,
    Constraint,
    Function,
    Integrality,
    OutputBounds,
    Points,
    Seed,
    Switch,
    Workers,
)
from thalweg.problem.constraint_forms import read_constraints
from thalweg.problem.hints import with_hints
from thalweg.problem.options import (
    RunOptions,
    batch_columns,
    choice,
    extra_arguments,
    function,
    limit,
    read_seed,
    real_dtype,
    real_number,
    whole_number,
)
from thalweg.problem.variables import read_variables
from thalweg.results.result import Result
from thalweg.storage import StrPath


@with_hints
def search(
    fun: Function | Kernel,
    bounds: Bounds,
    *,
    args: object = (),
    x0: Points | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    output_bounds: OutputBounds | None = None,
    catch: Catch = (),
    integrality: Integrality | None = None,
    strategy: str = "auto",
    population: int | None = None,
    polish: bool = True,
    agree: int | None = 2,
    seed: Seed = None,
    target: float | None = None,
    max_evaluations: float | None = None,
    max_seconds: float | None = None,
    batch: tuple[ArrayLike, ...] | None = None,
    compile: Switch = "auto",
    device: str = "auto",
    dtype: DTypeLike | None = None,
    workers: Workers = None,
    callback: Callable[[Result], object] | None = None,
    progress: Switch = "auto",
    checkpoint: StrPath | None = None,
) -> Result:
    """Find the global minimum of `fun(x, *args)` in a box.

    It runs restarts of CMA-ES and of SHADE, an adaptive differential evolution, each polished by a local
    method, until enough of them agree.

    With a small budget, a `Choice`, `output_bounds` or `catch`, it fits models to the points seen instead.
    Every point that `fun` sees is finite, within bounds, whole where asked, feasible, and its own copy.
    `result.x` is the best point seen, and `result.fun` its cost. If the cost is noisy, they are the winner
    of a race of repeats, and the mean of further ones.

    Args:
        fun: Returns one real number, where NaN ranks last; or a `Kernel`.
        bounds: Finite `(low, high)` pairs, or SciPy's `Bounds`. Equal ends fix a variable, and
            `(low, high, "log")` searches on a log scale. A dict of names makes `x` a dict, and may
            hold a `Choice`. In a batch, an end may be an array with an entry for each problem.
        x0: A point, or a population of shape (members, variables), to open the first sample. In a batch,
            the shape (problems, members, variables) gives each problem its own.
        constraints: SciPy's constraint objects, or predicates of `x`.
        output_bounds: `fun` returns `(value, outputs)`, and a point is feasible only if each output is within
            its `(low, high)` pair here. None is an open end.
        catch: Exception types that mean that a point has no value. They are counted and reported.
        integrality: For each variable, whether it is an integer; or the names of those that are.
        strategy: "auto" picks "models" or "evolution" by the budget. Or one of SciPy's, such as "rand1bin".
        population: A count of members. Left out, "auto" starts small and grows at each restart.
        polish: Whether local methods finish, test and challenge what the population finds.
        agree: Stop when this many independent restarts reach the same best cost, or up to six more where
            there is reason for doubt. None goes on to a limit.
        seed: One seed gives one result. Without one, `result.seed` tells which was drawn.
        target: Stop as soon as the cost is this low.
        max_evaluations: A hard limit on points, for each problem. With no limit given it is 20,000 for each
            variable that isn't fixed, or 1,000 for each member if that is more. Up to 100 for each variable,
            or 300, is a small budget; that is also the default where only models will do.
        max_seconds: A limit for the whole call.
        batch: Arrays with one row for each problem. Problem i minimises `fun(x, *args, *rows_i)`.
        compile: True raises `CompileError` where `fun` can't be compiled; False calls it for every point.
        device: "auto", "cpu", "opencl", "cuda", or one of the last two with ":N".
        dtype: "float64", which is the default, or "float32".
        workers: A count of threads or processes, an `Executor`, or a Dask `Client`.
        callback: Called with a `Result` after each generation, or each call of a search by models.
            Returning True stops the run.
        progress: Whether to show a bar. "auto" shows one in a terminal or notebook, after a second.
        checkpoint: A file to save the run in, and to resume it from.

    >>> import thalweg
    >>> result = thalweg.search(lambda x: (x[0] - 1) ** 2 + abs(x[1] + 2), [(-5, 5)] * 2, seed=1)
    >>> result.success, result.x.round(3)
    (True, array([ 1., -2.]))
    """
    solver, cost = prepare(
        fun,
        bounds,
        args=args,
        x0=x0,
        constraints=constraints,
        output_bounds=output_bounds,
        catch=catch,
        integrality=integrality,
        strategy=strategy,
        population=population,
        polish=polish,
        agree=agree,
        seed=seed,
        target=target,
        max_evaluations=max_evaluations,
        batch=batch,
        dtype=dtype,
    )
    options = RunOptions(
        problems=len(cost.batch[0]) if cost.batch else None,
        max_evaluations=max_evaluations,  # type: ignore[arg-type]
        max_seconds=max_seconds,
        compile=compile,
        device=device,
        workers=workers,
        callback=callback,
        progress=progress,
        checkpoint=checkpoint,
    )
    return solve(solver, cost, options, plan_models(solver, cost, options, strategy))


def prepare(
    fun: Function | Kernel | None,
    bounds: Bounds,
    *,
    args: object = (),
    x0: Points | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    output_bounds: OutputBounds | None = None,
    catch: Catch = (),
    integrality: Integrality | None = None,
    strategy: str = "auto",
    population: int | None = None,
    polish: bool = True,
    agree: int | None = 2,
    seed: Seed = None,
    target: float | None = None,
    max_evaluations: float | None = None,
    batch: tuple[ArrayLike, ...] | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[SearchSolver, Cost]:
    """Check the arguments that say what to search, and how."""
    columns = batch_columns(batch)
    problems = len(columns[0]) if columns else None
    variables = read_variables(bounds, integrality, real_dtype(dtype), problems)
    rows, constraint_function = read_constraints(constraints, variables)
    limits, caught = read_output_bounds(output_bounds), read_catch(catch)
    if len(limits) or caught:
        fun = Simulator(fun and function("fun", fun), limits, caught)
    evolution = Strategy(
        strategy if choice("strategy", strategy, (*NAMES, MODELS, EVOLUTION)) in NAMES else "auto"
    )
    starts = None if x0 is None else variables.starts(x0, problems)
    is_small = (limit("max_evaluations", max_evaluations) or math.inf) <= small_budget(len(variables.free))
    may_use_models = (is_small and strategy == "auto") or need_for_models(variables, fun, strategy)
    if (
        may_use_models
        and starts is not None
        and not problems
        and 1 < len(starts) < evolution.least_population
    ):
        starts = starts[np.arange(evolution.least_population) % len(starts)]  # Models pass over repeats.
    solver = SearchSolver(
        variables,
        evolution,
        members=None if population is None else whole_number("population", population),
        starts=starts,
        polish=choice("polish", polish, (True, False)),
        agree=None if agree is None else whole_number("agree", agree, 1, 10**9),
        seed=read_seed(seed),
        target=None if target is None else real_number("target", target),
        constraints=rows,
    )
    cost = Cost(
        fun, variables.middle(), extra_arguments(args), columns, variables.names, discrete=variables.discrete
    )
    if rows is not None:
        cost.constraints, cost.constraint_count = constraint_function, rows.nonlinear
    return solver, cost
