"""thalweg search"""

from pathlib import Path
from typing import Any

import click

from thalweg.cli.problem_file import Misuse, from_file, load_problem, read_bounds, read_start
from thalweg.cli.solving import OUTPUT, run, shared_flags
from thalweg.planning.plan import Plan
from thalweg.results.result import Result


@click.command()
@shared_flags
@click.option(
    "--dimension", "-d", type=click.IntRange(1, 10**6), metavar="N", help="Repeat one range N times."
)
@click.option("--x0", metavar="X,Y,...", help="A point to include at the start.")
@click.option(
    "--strategy", default="auto", help="auto, models, evolution, or a classic one such as rand1bin."
)
@click.option("--population", type=int, metavar="N", help="The number of members.")
@click.option("--polish/--no-polish", default=True, help="Finish with a local method.")
@click.option(
    "--agree", type=int, default=2, metavar="N", help="Restarts that must agree; 0 runs to a limit."
)
@click.option("--target", type=float, help="Stop at this cost or below.")
@click.option("--seed", type=int)
@click.option("--checkpoint", type=OUTPUT, help="Save the run here as it goes, and resume from here.")
@click.option("--dry-run", is_flag=True, help="Show the plan and its predictions, and don't solve.")
def search(problem: str, x0: str | None, checkpoint: Path | None, **flags: Any) -> None:
    """Search within bounds for the global minimum of a cost.

    FILE is a Python file, or an OpenCL kernel ending in .cl. FUNCTION may be left out if it is called `cost`
    or is the only one. The file may set `bounds`, `args`, `constraints`, `integrality` and `x0`.

    \b
      thalweg search fit.py
      thalweg search fit.py:misfit --bounds 0:10,1e-6:1:log
      thalweg search rastrigin.py --bounds=-5:5 --dimension 10
    """

    def solve(arguments: dict[str, Any]) -> Result | Plan:
        from thalweg.api.search import prepare
        from thalweg.driver import solve as driver
        from thalweg.driver.job import prepare_job
        from thalweg.methods.budgets import plan_models
        from thalweg.problem.options import RunOptions

        fun, names = load_problem(problem)
        usual = from_file(names, "bounds")
        bounds = read_bounds(flags["bounds"], usual, flags["dimension"])
        if isinstance(usual, dict) and isinstance(bounds, dict) and (new := bounds.keys() - usual.keys()):
            raise Misuse(f"--bounds has {min(new)}, but the file's variables are {', '.join(usual)}.")
        if bounds is None:
            raise Misuse(
                "A search needs bounds: set `bounds` in the file, or give --bounds LOW:HIGH,LOW:HIGH."
            )
        what = {name: flags[name] for name in ("strategy", "population", "polish", "target", "seed")}
        what |= {
            name: from_file(names, name, ()) for name in ("args", "constraints", "output_bounds", "catch")
        }
        solver, cost = prepare(
            fun,
            bounds,
            x0=read_start("--x0", x0, from_file(names, "x0"), bounds),
            integrality=from_file(names, "integrality"),
            agree=flags["agree"] or None,
            dtype=arguments.pop("dtype"),
            max_evaluations=arguments["max_evaluations"],
            **what,
        )
        options = RunOptions(checkpoint=checkpoint, **arguments)
        models = plan_models(solver, cost, options, flags["strategy"])
        if flags["dry_run"]:
            return prepare_job(solver, cost, options, models and models.reason).plan
        return driver.solve(solver, cost, options, models)

    run(solve, flags)
